"""Named formats, such as `format.dns1123Label()`. A verdict is Kubernetes'; the wording of a fault is not."""

import re
from collections.abc import Callable
from datetime import date
from functools import partial

from tutti.fit.devices.cel_library.network import url
from tutti.fit.devices.cel_library.values import (
    DYN,
    LIST,
    MAP,
    STRING,
    Custom,
    Table,
    custom,
    succeeds,
    text_of,
)

Test = Callable[[str], object]

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"


def _matching(pattern: str, longest: int | None = None) -> Test:
    return lambda text: (longest is None or len(text) <= longest) and re.fullmatch(pattern, text)


def _as_prefix(test: Test) -> Test:
    return lambda text: test(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


def _is_qualified_name(text: str) -> object:
    prefix, slash, name = text.rpartition("/")
    return (not slash or _FORMATS["dns1123Subdomain"](prefix)) and _matching(_NAME, 63)(name)


def _is_date(text: str) -> object:
    return re.fullmatch(r"\d{4}-\d\d-\d\d", text) and succeeds(date.fromisoformat)(text)


def _is_datetime(text: str) -> object:
    day, _, time = text.lower().partition("t")
    return _is_date(day) and re.fullmatch(r"([01]\d|2[0-3])(:[0-5]\d){2}(.\d+)?(z|[+-]\d\d:\d\d)", time)


_NAMES = {
    "dns1123Label": _matching(_LABEL, 63),
    "dns1123Subdomain": _matching(rf"{_LABEL}(?:\.{_LABEL})*", 253),
    "dns1035Label": _matching(rf"(?=[a-z]){_LABEL}", 63),
}
_FORMATS: dict[str, Test] = {
    **_NAMES,
    **{f"{name}Prefix": _as_prefix(test) for name, test in _NAMES.items()},
    "qualifiedName": _is_qualified_name,
    "labelValue": _matching(f"(?:{_NAME})?", 63),
    "uri": succeeds(url),
    "uuid": _matching(r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
    "byte": _matching(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/]=|[A-Za-z0-9+/]{2})"),
    "date": _is_date,
    "datetime": _is_datetime,
}


def _validate(named: Custom, text: str) -> list[list[str]]:
    name = text_of(named, "format")
    return [] if _FORMATS[name](text) else [[f"is not a valid {name}"]]


# A function here cannot return an optional value. It returns a list, of which `cel_source` takes the first.
FUNCTIONS: Table = [
    *((f"format.{name}", [], DYN, partial(custom, "format", name)) for name in _FORMATS),
    ("format.named", [STRING], LIST, lambda name: [custom("format", name)] if name in _FORMATS else []),
    (".validate", [MAP, STRING], LIST, _validate),
]
