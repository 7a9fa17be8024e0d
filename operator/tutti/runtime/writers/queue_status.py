"""Stores each Queue's status, at most once a second however fast it changes."""

import asyncio

import structlog

from tutti.cluster.client import JSON_PATCH, ApiError
from tutti.cluster.informers import Informers
from tutti.model.queue import QueueStatus
from tutti.model.resources import QUEUES

log = structlog.get_logger()

PAUSE_SECONDS = 1.0


class QueueStatuses:
    def __init__(self, informers: Informers) -> None:
        self._informers = informers
        self._unwritten: dict[str, QueueStatus] = {}
        self._changed = asyncio.Event()

    def update(self, statuses: dict[str, QueueStatus]) -> None:
        if statuses:
            self._unwritten.update(statuses)
            self._changed.set()

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            for name in list(self._unwritten):
                await self._write(name, self._unwritten.pop(name))
            await asyncio.sleep(PAUSE_SECONDS)

    async def _write(self, name: str, status: QueueStatus) -> None:
        patch = [{"op": "add", "path": "/status", "value": status.to_json()}]
        try:
            stored = await self._informers.client.patch(QUEUES.path(None, name, "status"), patch, JSON_PATCH)
            self._informers.queues.observe(stored)
        except ApiError as error:
            if error.status != 404:
                log.warning("queue status not stored", queue=name, cause=error.message)
                self.update({name: self._unwritten.get(name, status)})
