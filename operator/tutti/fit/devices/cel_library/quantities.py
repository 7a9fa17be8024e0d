"""Quantities, and the comparisons that they share with versions."""

import math
import re
from collections.abc import Callable
from typing import Any

from tutti.fit.devices.cel_library.values import (
    BOOL,
    DOUBLE,
    DYN,
    INT,
    MAP,
    STRING,
    Custom,
    Table,
    custom,
    kind_of,
    succeeds,
    text_of,
)
from tutti.fit.devices.cel_library.versions import precedence
from tutti.model.quantity import exact_quantity

NANO = 10**9
_LARGEST_BINARY = 2**63 - 1
_WITHOUT_DIGITS = re.compile(r"^([+-]?+\.?+)(?!\d)")
"""Kubernetes reads `Gi` as zero."""
_WRITTEN_AS_FRACTION = re.compile(r"[num]$|[eE]-|\.\d+(?:.i)?$")


def quantity(nanos: int, fractional: bool = False) -> Custom:
    # To Kubernetes `1000m` equals 1 and is no integer. 0.0 equals 0 too, so it can carry that difference.
    return custom("quantity", str(nanos)) | {"@form": 0.0 if fractional else 0}


def _parse(text: str) -> Custom:
    amount = exact_quantity(_WITHOUT_DIGITS.sub(r"\g<1>0", text) if text else text)
    if text.endswith("i") and abs(amount) > _LARGEST_BINARY:
        return quantity(_LARGEST_BINARY * (NANO if amount > 0 else -NANO), fractional=True)
    nanos = math.ceil(abs(amount) * NANO)
    return quantity(-nanos if amount < 0 else nanos, bool(_WRITTEN_AS_FRACTION.search(text)))


def _nanos(value: Custom | int) -> int:
    return value * NANO if isinstance(value, int) else int(text_of(value, "quantity"))


def _is_fractional(value: Custom | int) -> bool:
    return isinstance(value, dict) and isinstance(value.get("@form"), float)


def _as_integer(value: Custom) -> int:
    units, rest = divmod(_nanos(value), NANO)
    if rest or _is_fractional(value) or abs(units) >= 2**63:
        raise ValueError("cannot convert value to integer")
    return units


def _add(left: Custom, right: Custom | int, sign: int = 1) -> Custom:
    return quantity(_nanos(left) + sign * _nanos(right), _is_fractional(left) or _is_fractional(right))


def _compare(left: Custom, right: Custom) -> int:
    read: Callable[[Custom], Any] = _nanos if kind_of(left) == "quantity" else precedence
    first, second = read(left), read(right)
    return int(first > second) - int(first < second)


FUNCTIONS: Table = [
    ("quantity", [STRING], DYN, _parse),
    ("isQuantity", [STRING], BOOL, succeeds(_parse)),
    *((name, [MAP], INT, lambda value: -_compare(quantity(0), value)) for name in ("sign", ".sign")),
    (".isInteger", [MAP], BOOL, succeeds(_as_integer)),
    (".asInteger", [MAP], INT, _as_integer),
    (".asApproximateFloat", [MAP], DOUBLE, lambda value: _nanos(value) / NANO),
    (".add", [MAP, (MAP, INT)], DYN, _add),
    (".sub", [MAP, (MAP, INT)], DYN, lambda left, right: _add(left, right, -1)),
    (".compareTo", [MAP, MAP], INT, _compare),
    (".isGreaterThan", [MAP, MAP], BOOL, lambda left, right: _compare(left, right) > 0),
    (".isLessThan", [MAP, MAP], BOOL, lambda left, right: _compare(left, right) < 0),
]
