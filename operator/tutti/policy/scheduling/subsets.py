"""Small sets that pass a test which only gets easier as the set grows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def shortest_prefix(
    items: Sequence[T], passes: Callable[[Sequence[T]], bool], start: int = 0
) -> list[T] | None:
    """The shortest prefix of at least `start` items that passes. None if not even all of them do.

    Short prefixes are tried first, as they are cheaper to test.
    """
    failed, size, step = start - 1, min(start, len(items)), 1
    while not passes(items[:size]):
        if size == len(items):
            return None
        failed, size, step = size, min(len(items), size + step), step * 2
    while size - failed > 1:
        middle = (size + failed) // 2
        if passes(items[:middle]):
            size = middle
        else:
            failed = middle
    return list(items[:size])


def pruned(items: Sequence[T], passes: Callable[[Sequence[T]], bool]) -> list[T]:
    """Drops, from the last to the first, each item that the rest pass without."""
    remaining = list(items)
    for index in reversed(range(len(remaining))):
        if passes(rest := remaining[:index] + remaining[index + 1 :]):
            remaining = rest
    return remaining
