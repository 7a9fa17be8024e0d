"""Stores the status of each Queue, Reservation or PriorityGrant, at most once a second."""

import asyncio
from collections.abc import Mapping
from typing import Any

import structlog

from tutti.cluster.client import JSON_PATCH, ApiError, Client
from tutti.cluster.informer import Informer
from tutti.model.schema import ApiType

log = structlog.get_logger()

PAUSE_SECONDS = 1.0


class Statuses:
    """For the objects of one cluster-scoped kind."""

    def __init__(self, client: Client, informer: Informer[Any]) -> None:
        self._client, self._informer = client, informer
        self._unwritten: dict[str, ApiType] = {}
        self._changed = asyncio.Event()

    def update(self, statuses: Mapping[str, ApiType]) -> None:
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

    async def _write(self, name: str, status: ApiType) -> None:
        patch = [{"op": "add", "path": "/status", "value": status.to_json()}]
        kind = self._informer.resource
        try:
            self._informer.observe(
                await self._client.patch(kind.path(None, name, "status"), patch, JSON_PATCH)
            )
        except ApiError as error:
            if error.status != 404:
                log.warning("status not stored", kind=kind.kind, name=name, cause=error.message)
                self.update({name: self._unwritten.get(name, status)})
