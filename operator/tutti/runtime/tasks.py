"""Small tools for running many API calls at once."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import structlog

from tutti.cluster.client import PARALLEL_REQUESTS, ApiError

log = structlog.get_logger()
T = TypeVar("T")

LONGEST_PAUSE_SECONDS = 2.0


async def for_each(
    items: Iterable[T], act: Callable[[T], Awaitable[object]], *, persist: bool = False
) -> None:
    """Act on all items, a few at a time, so that a large gang does not queue ahead of every small one.

    After a failure no more are begun, unless `persist`. The first is raised once nothing is under way.
    """
    work, failures = list(items), []
    remaining = iter(work)

    async def worker() -> None:
        for item in remaining:
            try:
                await act(item)
            except Exception as error:
                failures.append(error)
            if failures and not persist:
                return

    if len(work) == 1:
        await worker()
    else:
        await asyncio.gather(*(worker() for _ in range(min(len(work), PARALLEL_REQUESTS * 2 // 3))))
    if failures:
        raise failures[0]


async def retry_transient(attempt: Callable[[], Awaitable[T]], until: float = math.inf) -> T:
    """Repeat `attempt`, which must be idempotent, until a definite answer or this monotonic time."""
    pause = 0.05
    while True:
        try:
            return await attempt()
        except ApiError as error:
            if not error.transient or time.monotonic() > until:
                raise
        await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE_SECONDS)


async def retry_on_conflict(act: Callable[[T], Awaitable[None]], item: T) -> None:
    """Repeat a read-then-write while others get in between. An object that went meanwhile needs nothing."""
    for remaining in reversed(range(8)):
        try:
            await act(item)
        except ApiError as error:
            if error.status == 409 and remaining:
                continue
            if error.status != 404:
                raise
        return


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Wait for the event for at most this long. Returns whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def race(*coroutines: Coroutine[object, object, object]) -> None:
    """Run the coroutines until one ends, cancel the others, and raise what that one raised."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


class Background:
    """Tasks that end with their owner, and whose failures are logged and stop nothing else."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background task failed", exc_info=error)
