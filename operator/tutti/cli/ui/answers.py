"""Answers that are slow, or are read from the cluster. A page that refreshes must not repeat that work."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tutti.cli.common import Problem, as_problem
from tutti.cluster.client import ApiError

T = TypeVar("T")

PATIENCE_SECONDS = 1.5
KEPT_SECONDS = 60.0
RETRY_SECONDS = 10.0
# An answer is kept for so many times as long as it took, which bounds the load on a large cluster.
_REST_FACTOR = 5


@dataclass(frozen=True)
class Answer(Generic[T]):
    """It has neither a value nor a problem while the first is worked out."""

    value: T | None = None
    problem: Problem | None = None


@dataclass
class _Entry:
    answer: Answer[Any] = Answer()
    task: asyncio.Task[None] | None = None
    asked_at: float = 0.0
    due_at: float = -math.inf


class Answers:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}

    async def get(self, key: Hashable, seconds: float, work: Callable[[], Awaitable[T]]) -> Answer[T]:
        """The last answer. Once that is `seconds` old, `work` makes the next in the background."""
        now = time.monotonic()
        self._entries = {
            name: each
            for name, each in self._entries.items()
            if each.task or now < each.asked_at + KEPT_SECONDS
        }
        entry = self._entries.setdefault(key, _Entry())
        entry.asked_at = now
        if entry.task is None and now >= entry.due_at:
            entry.task = asyncio.create_task(_renew(entry, seconds, work))
        if entry.task and entry.due_at == -math.inf:
            await asyncio.wait([entry.task], timeout=PATIENCE_SECONDS)
        return entry.answer

    def close(self) -> None:
        for entry in self._entries.values():
            if entry.task:
                entry.task.cancel()


async def _renew(entry: _Entry, seconds: float, work: Callable[[], Awaitable[Any]]) -> None:
    began = time.monotonic()
    try:
        entry.answer = Answer(await work())
    except Exception as error:
        entry.answer, seconds = Answer(problem=problem_of(error)), RETRY_SECONDS
    ended = time.monotonic()
    entry.task, entry.due_at = None, ended + max(seconds, _REST_FACTOR * (ended - began))


def problem_of(error: Exception) -> Problem:
    if isinstance(error, ApiError):
        return as_problem(error)
    return error if isinstance(error, Problem) else Problem(repr(error), "please report this as a bug")
