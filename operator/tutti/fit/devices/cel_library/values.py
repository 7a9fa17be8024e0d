"""Values of Kubernetes' own types, such as a quantity. The runtime has no custom types, so each is a map."""

from collections.abc import Callable
from typing import Any

from cel_expr_python import cel

BOOL, DOUBLE, DYN, INT = cel.Type.BOOL, cel.Type.DOUBLE, cel.Type.DYN, cel.Type.INT
LIST, MAP, STRING = cel.Type.LIST, cel.Type.MAP, cel.Type.STRING
ANY = (
    BOOL,
    DOUBLE,
    INT,
    LIST,
    MAP,
    STRING,
    cel.Type.BYTES,
    cel.Type.DURATION,
    cel.Type.NULL,
    cel.Type.TIMESTAMP,
    cel.Type.UINT,
)
"""The runtime matches no argument to a parameter of type DYN, so each type needs an overload."""

Custom = dict[str, Any]
Table = list[tuple[str, list[Any], Any, Callable[..., Any]]]
"""Each function's name, with a dot before a method's; its parameters; its result; and its code."""


def custom(kind: str, text: str) -> Custom:
    """Equal values must have equal texts. No selector can read these keys as fields."""
    return {"@": kind, "@text": text}


def kind_of(value: object) -> str | None:
    return value.get("@") if isinstance(value, dict) else None


def text_of(value: Custom, kind: str) -> str:
    if kind_of(value) != kind:
        raise ValueError(f"no such overload: expected a {kind}")
    return str(value["@text"])


def succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def attempt(*arguments: Any) -> bool:
        try:
            function(*arguments)
        except ValueError:
            return False
        return True

    return attempt


def _plain(value: object) -> object:
    if kind := kind_of(value):
        raise ValueError(f"no such overload: a {kind} is not a string or a number")
    return value


def _text(value: Any) -> object:
    return value["@text"] if kind_of(value) in ("network address", "CIDR") else _plain(value)


def _result(kind: Any) -> Any:
    """The checker believes the first overload that could apply, and a time converts only to its own type."""
    return kind if kind in (cel.Type.DURATION, cel.Type.TIMESTAMP) else DYN


FUNCTIONS: Table = [
    *((".plain_", [kind], _result(kind), _plain) for kind in ANY),
    *(("text_", [kind], _result(kind), _text) for kind in ANY),
]
