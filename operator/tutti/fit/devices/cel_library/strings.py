"""Searching in strings."""

from functools import cache
from itertools import count
from typing import Any

from cel_expr_python import cel

from tutti.fit.devices.cel_library.values import INT, LIST, STRING, Table

_PRIVATE_USE = 0xF0000


@cache
def _replacement() -> Any:
    config = cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]")
    variables = dict.fromkeys(("text", "pattern", "by"), STRING)
    return cel.NewEnv(config=config, variables=variables).compile("regex.replace(text, pattern, by)")


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    """Uses the runtime's RE2, as Python's patterns have another syntax and no bound on their time.

    Only its `replace` sees whole matches, empty ones too, so each is put between two marks.
    """
    present = set(text)
    mark = next(chr(code) for code in count(_PRIVATE_USE) if chr(code) not in present)
    marked = _replacement().eval(data={"text": text, "pattern": pattern, "by": rf"{mark}\0{mark}"})
    if marked.type() != STRING:
        raise ValueError(f"{pattern!r} is not a regular expression")
    found: list[str] = marked.value().split(mark)[1::2]
    return found if limit < 0 else found[:limit]


def _checked(offset: int) -> int:
    if offset < 0:
        raise ValueError(f"index out of range: {offset}")
    return offset


def _index(text: str, part: str, offset: int) -> int:
    return text.find(part, min(_checked(offset), len(text)))


def _last_index(text: str, part: str, offset: int) -> int:
    return text.rfind(part, 0, offset + len(part)) if _checked(offset) < len(text) or not part else -1


FUNCTIONS: Table = [
    (".find", [STRING, STRING], STRING, lambda text, pattern: "".join(_find_all(text, pattern, 1))),
    (".findAll", [STRING, STRING], LIST, _find_all),
    (".findAll", [STRING, STRING, INT], LIST, _find_all),
    (".indexOf_", [STRING, STRING], INT, str.find),
    (".indexOf_", [STRING, STRING, INT], INT, _index),
    (".lastIndexOf_", [STRING, STRING], INT, str.rfind),
    (".lastIndexOf_", [STRING, STRING, INT], INT, _last_index),
]
