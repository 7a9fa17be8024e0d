"""Runs each object's reconcile on the leader, again when it asks, and with backoff when it fails."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

import kopf
import structlog

from tutti.cluster.client import ApiError
from tutti.policy.backoff import doubled

log = structlog.get_logger()

# Few, so that a wave of expiries does not queue ahead of admissions for the client's connections.
WORKERS = 4
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.1, 30.0

Attempt = Callable[[], Awaitable[float | None]]
"""Returns the seconds until it is due again, or None if it is done until the object's next event."""


class WorkQueue:
    def __init__(self, leading: asyncio.Event) -> None:
        self._leading = leading
        self._workers = asyncio.Semaphore(WORKERS)
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    def add(self, key: Hashable, attempt: Attempt) -> None:
        """Replace the key's earlier attempt. That one may be cancelled midway, so it must be idempotent."""
        self.forget(key)
        self._tasks[key] = asyncio.create_task(self._run(key, attempt))

    def forget(self, key: Hashable) -> None:
        if task := self._tasks.pop(key, None):
            task.cancel()

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for key in list(self._tasks):
            self.forget(key)
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, key: Hashable, attempt: Attempt) -> None:
        failures = 0
        while True:
            try:
                async with self._workers:
                    await self._leading.wait()
                    delay, failures = await attempt(), 0
            except Exception as error:
                _report(key, error)
                delay = doubled(FIRST_RETRY_SECONDS, failures, LONGEST_RETRY_SECONDS)
                failures += 1
            if delay is None:
                break
            await asyncio.sleep(delay)
        if self._tasks.get(key) is asyncio.current_task():
            del self._tasks[key]


def _report(key: Hashable, error: Exception) -> None:
    if isinstance(error, ApiError):
        if error.status not in (404, 409):
            log.warning("reconcile failed", key=key, cause=error.message)
    elif not isinstance(error, kopf.TemporaryError):
        log.error("reconcile failed", key=key, exc_info=error)
