"""Lists, and the maps that a comprehension builds from them."""

from datetime import timedelta
from functools import reduce
from operator import add
from typing import Any

from tutti.fit.devices.cel_cost import MOST_ITERATIONS
from tutti.fit.devices.cel_library.values import ANY, BOOL, INT, LIST, MAP, Table


def _positions(items: list[Any], wanted: object) -> list[int]:
    # In Python, True equals 1.
    is_boolean = isinstance(wanted, bool)
    return [at for at, item in enumerate(items) if item == wanted and isinstance(item, bool) == is_boolean]


def _includes(target: object, wanted: object) -> bool:
    return bool(_positions(target if isinstance(target, list) else [target], wanted))


def _is_sorted(items: list[Any]) -> bool:
    if any(isinstance(item, list | dict) for item in items):
        raise ValueError("no such overload: the list's elements have no order")
    return items == sorted(items)


def _sum(items: list[Any]) -> list[object]:
    """A list of the sum. A duration cannot be returned as such, so it is text that `cel_source` converts."""
    if any(isinstance(item, str | bytes | bool | list | dict) for item in items):
        raise ValueError("no such overload: the list's elements have no sum")
    total = reduce(add, items) if items else 0
    return [f"{total.total_seconds():f}s" if isinstance(total, timedelta) else total]


def _range(count: int) -> list[int]:
    if not 0 <= count <= MOST_ITERATIONS:
        raise ValueError(f"lists.range takes a number from 0 to {MOST_ITERATIONS}")
    return list(range(count))


def _merged(maps: list[dict[Any, Any]]) -> dict[Any, Any]:
    merged = {key: value for each in maps for key, value in each.items()}
    if len(merged) < sum(map(len, maps)):
        raise ValueError("insert failed: a key already exists")
    return merged


FUNCTIONS: Table = [
    (".includes", [ANY, ANY], BOOL, _includes),
    (".indexOf_", [LIST, ANY], INT, lambda items, wanted: min(_positions(items, wanted), default=-1)),
    (".lastIndexOf_", [LIST, ANY], INT, lambda items, wanted: max(_positions(items, wanted), default=-1)),
    (".isSorted", [LIST], BOOL, _is_sorted),
    (".sum_", [LIST], LIST, _sum),
    (".merged_", [LIST], MAP, _merged),
    ("range_", [INT], LIST, _range),
]
