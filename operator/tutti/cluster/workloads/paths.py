"""Reading and editing places deep inside raw objects, where any level may be missing or null."""

from collections.abc import Iterable, Iterator
from typing import Any

from tutti.model.raw import Json

Path = tuple[str | int, ...]
EACH = "*"
"""In a pattern: every item of a list."""
EACH_VALUE = "**"
"""In a pattern: every value of a map."""


def dig(value: Any, *path: str | int, default: Any = None) -> Any:
    for key in path:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return default
    return default if value is None else value


def expand(value: Any, pattern: Path, at: Path = ()) -> Iterator[Path]:
    """The paths that match the pattern and lead to something."""
    if not pattern:
        yield at
        return
    keys: Iterable[str | int] = pattern[:1]
    if pattern[0] == EACH and isinstance(value, list):
        keys = range(len(value))
    elif pattern[0] == EACH_VALUE and isinstance(value, dict):
        keys = sorted(value)
    for key in keys:
        if (inner := dig(value, key)) is not None:
            yield from expand(inner, pattern[1:], (*at, key))


def nest(path: Path, value: object) -> Any:
    """`value` inside one dictionary for each key, as in a merge patch."""
    return {path[0]: nest(path[1:], value)} if path else value


def dotted(path: Path) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def labels_of(raw: Json) -> dict[str, str]:
    labels: dict[str, str] = dig(raw, "metadata", "labels", default={})
    return labels


def annotations_of(raw: Json) -> dict[str, str]:
    annotations: dict[str, str] = dig(raw, "metadata", "annotations", default={})
    return annotations


class Edit:
    """Changes an object in place, and keeps the JSON Patch that does the same."""

    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self.patch: list[Json] = []

    def set(self, path: Path, value: object) -> None:
        parent: Any = self.raw
        depth = 0
        while depth < len(path) - 1 and (inner := dig(parent, path[depth])) is not None:
            parent, depth = inner, depth + 1
        if dig(parent, *path[depth:]) != value:
            # Made twice, so that a later change to the object does not reach into this operation.
            parent[path[depth]] = nest(path[depth + 1 :], value)
            added = nest(path[depth + 1 :], value)
            self.patch.append({"op": "add", "path": _pointer(path[: depth + 1]), "value": added})

    def remove(self, path: Path) -> None:
        parent = dig(self.raw, *path[:-1], default={})
        if path[-1] in parent:
            del parent[path[-1]]
            self.patch.append({"op": "remove", "path": _pointer(path)})


def _pointer(path: Path) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in path)
