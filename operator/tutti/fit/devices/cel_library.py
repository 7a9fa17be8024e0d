"""The functions that Kubernetes adds to CEL.

The runtime has no custom types, so a quantity or a version is a byte string with a one-letter tag. Equal
values have equal bytes, and neither equals a string.
"""

import re
from collections.abc import Callable
from typing import Any

from cel_expr_python import cel

from tutti.model.quantity import UNIT, parse_quantity

_NUMBER = r"(0|[1-9][0-9]*)"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_SHORT_VERSION = re.compile(r"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+)([-+].*)?)?")


def quantity(milli: int) -> bytes:
    return b"q%d" % milli


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (short := _SHORT_VERSION.fullmatch(text)):
        text = ".".join(str(int(part or 0)) for part in short.groups()[:3]) + (short[4] or "")
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version")
    return b"v" + text.partition("+")[0].encode()


def _milli(value: bytes | int) -> int:
    if isinstance(value, int):
        return value * UNIT
    if value[:1] != b"q":
        raise ValueError("no such overload: expected a quantity")
    return int(value[1:])


def _version(value: bytes) -> tuple[Any, ...]:
    parts = _SEMVER.fullmatch(value[1:].decode()) if value[:1] == b"v" else None
    if parts is None:
        raise ValueError("no such overload: expected a version")
    tags = [(0, int(tag), "") if tag.isdigit() else (1, 0, tag) for tag in (parts[4] or "").split(".")]
    return int(parts[1]), int(parts[2]), int(parts[3]), parts[4] is None, tags


def _compare(left: bytes, right: bytes) -> int:
    read: Callable[[bytes], Any] = _milli if left[:1] == b"q" else _version
    return int(read(left) > read(right)) - int(read(left) < read(right))


def _as_integer(value: bytes) -> int:
    units, rest = divmod(_milli(value), UNIT)
    if rest:
        raise ValueError("cannot convert value to integer")
    return units


def _succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def attempt(*arguments: Any) -> bool:
        try:
            function(*arguments)
        except ValueError:
            return False
        return True

    return attempt


def _sign(value: bytes) -> int:
    return _compare(value, quantity(0))


def declarations() -> list[Any]:
    kind = cel.Type
    tagged, text, integer, truth, items = kind.BYTES, kind.STRING, kind.INT, kind.BOOL, kind.LIST
    functions: list[tuple[str, Any, list[Any], Callable[..., Any]]] = [
        ("quantity", tagged, [text], lambda value: quantity(parse_quantity(value))),
        ("isQuantity", truth, [text], _succeeds(parse_quantity)),
        ("sign", integer, [tagged], _sign),
        *(("semver", tagged, takes, semver) for takes in ([text], [text, truth])),
        *(("isSemver", truth, takes, _succeeds(semver)) for takes in ([text], [text, truth])),
        ("sets.contains", truth, [items, items], lambda a, b: all(item in a for item in b)),
        ("sets.intersects", truth, [items, items], lambda a, b: any(item in a for item in b)),
        ("sets.equivalent", truth, [items, items], lambda a, b: all(i in a and i in b for i in a + b)),
    ]
    methods: list[tuple[str, Any, list[Any], Callable[..., Any]]] = [
        ("compareTo", integer, [tagged, tagged], _compare),
        ("isGreaterThan", truth, [tagged, tagged], lambda a, b: _compare(a, b) > 0),
        ("isLessThan", truth, [tagged, tagged], lambda a, b: _compare(a, b) < 0),
        ("sign", integer, [tagged], _sign),
        ("isInteger", truth, [tagged], lambda value: not _milli(value) % UNIT),
        ("asInteger", integer, [tagged], _as_integer),
        ("asApproximateFloat", kind.DOUBLE, [tagged], lambda value: _milli(value) / UNIT),
        *(
            ("add", tagged, [tagged, b], lambda a, b: quantity(_milli(a) + _milli(b)))
            for b in (tagged, integer)
        ),
        *(
            ("sub", tagged, [tagged, b], lambda a, b: quantity(_milli(a) - _milli(b)))
            for b in (tagged, integer)
        ),
        ("major", integer, [tagged], lambda value: _version(value)[0]),
        ("minor", integer, [tagged], lambda value: _version(value)[1]),
        ("patch", integer, [tagged], lambda value: _version(value)[2]),
        ("isSorted", truth, [items], lambda values: values == sorted(values)),
        ("sum", kind.DYN, [items], sum),
        ("min", kind.DYN, [items], min),
        ("max", kind.DYN, [items], max),
        ("includes", truth, [kind.DYN, kind.DYN], lambda a, b: b in a if isinstance(a, list) else a == b),
    ]
    overloads: dict[str, list[Any]] = {}
    for is_member, table in ((False, functions), (True, methods)):
        for name, returns, takes, function in table:
            known = overloads.setdefault(name, [])
            known.append(cel.Overload(f"{name}_{len(known)}", returns, takes, is_member, function))
    return [cel.FunctionDecl(name, known) for name, known in overloads.items()]
