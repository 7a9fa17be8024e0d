"""Kubernetes quantities, as exact integers in thousandths of a unit."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from tutti.model.interning import FrozenMap

UNIT = 1000
LARGEST = (2**63 - 1) * UNIT

Amounts = FrozenMap[str, int]

_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE])?)", re.ASCII)
_BINARY = {f"{letter}i": 1024 ** (power + 1) for power, letter in enumerate("KMGTPE")}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_LONGEST = 100


class QuantityTooLarge(ValueError):
    pass


def parse_quantity(value: str | int | float) -> int:
    """`1.5` is 1500, rounded up as Kubernetes does. Raises ValueError if it is unreadable or absurd."""
    return _parse(str(value).strip())


@lru_cache(maxsize=4096)
def _parse(text: str) -> int:
    number = exact_quantity(text)
    milli = math.ceil(abs(number) * UNIT)
    if milli > LARGEST:
        raise QuantityTooLarge(f"{text[:40]!r} is larger than any real quantity")
    return -milli if number < 0 else milli


@lru_cache(maxsize=256)
def exact_quantity(text: str) -> Fraction:
    """In units, neither rounded nor capped. Raises ValueError if it is unreadable."""
    shown = repr(text[:40])
    form = _FORM.fullmatch(text) if len(text) <= _LONGEST else None
    if form is None:
        if text.isascii() and text.rstrip("numkKMGTPEi").isdigit() and len(text) > _LONGEST:
            raise QuantityTooLarge(f"{shown} is larger than any real quantity")
        raise ValueError(f"{shown} is not a quantity such as 2, 500m or 16Gi")
    number, exponent, suffix = Fraction(form[1]), form[2], form[3] or ""
    if suffix in _BINARY:
        number *= _BINARY[suffix]
    else:
        # Beyond these powers the answer no longer changes, and computing them would take for ever.
        power = max(-2 * _LONGEST, min(2 * _LONGEST, int(exponent))) if exponent else _DECIMAL[suffix]
        number *= Fraction(10) ** power
    return number


def capped_quantity(value: str | int | float) -> int:
    """For what a node or device offers, which must never fail: too large is the largest, unreadable is 0."""
    try:
        return parse_quantity(value)
    except QuantityTooLarge:
        return 0 if str(value).startswith("-") else LARGEST
    except ValueError:
        return 0


def capped_amounts(raw: Mapping[str, str] | None) -> Amounts:
    return FrozenMap({name: capped_quantity(value) for name, value in (raw or {}).items()})


def format_quantity(milli: int) -> str:
    """The short form that parses back to the same amount: `500m`, `8`, `1024`, `80Gi`, `2G`."""
    units, rest = divmod(milli, UNIT)
    if rest:
        return f"{milli}m"
    if abs(units) < 100_000:
        return str(units)
    scales = {**_BINARY, **{suffix: 10**power for suffix, power in _DECIMAL.items() if power >= 0}}
    return min(
        (f"{units // scale}{suffix}" for suffix, scale in scales.items() if not units % scale), key=len
    )
