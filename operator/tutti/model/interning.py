"""Sharing of what repeats: a cluster has many pods and devices, and few kinds of either."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

import msgspec

K = TypeVar("K")
V = TypeVar("V")

_LARGEST_KEY = 16_384


class FrozenMap(dict[K, V]):
    """A dict that is shared and used as a key, so nobody may change it."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def interned(parse: Callable[[Any], V]) -> Callable[[Any], V]:
    """Make a parser of JSON return the same object for the same input, without parsing it again."""

    @lru_cache(maxsize=2048)
    def parse_encoded(encoded: bytes) -> V:
        return parse(msgspec.json.decode(encoded))

    @wraps(parse)
    def parse_once(raw: Any) -> V:
        try:
            encoded = msgspec.json.encode(raw)
        except (TypeError, ValueError, OverflowError):
            return parse(raw)
        return parse_encoded(encoded) if len(encoded) <= _LARGEST_KEY else parse(raw)

    return parse_once
