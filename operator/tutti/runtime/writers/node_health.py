"""Stores each node's NodeHealth."""

import asyncio
from collections.abc import Mapping

import structlog

from tutti.cluster.client import JSON_PATCH, ApiError, Client
from tutti.model.node_health import NodeHealthStatus
from tutti.model.resources import NODE_HEALTHS

log = structlog.get_logger()

_RETRY_SECONDS = 5.0


class NodeHealthWriter:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._unwritten: dict[str, NodeHealthStatus | None] = {}
        self._changed = asyncio.Event()

    def update(self, by_node: Mapping[str, NodeHealthStatus | None]) -> None:
        self._unwritten.update(by_node)
        self._changed.set()

    async def run(self) -> None:
        reported = ""
        while True:
            await self._changed.wait()
            self._changed.clear()
            for name in list(self._unwritten):
                status = self._unwritten.pop(name)
                try:
                    await self._write(name, status)
                except ApiError as error:
                    if error.message != reported:
                        log.warning("node health not stored", node=name, cause=error.message)
                    reported = error.message
                    self.update({name: self._unwritten.get(name, status)})
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _write(self, name: str, status: NodeHealthStatus | None) -> None:
        path = NODE_HEALTHS.path(name=name)
        if status is None:
            await self._client.delete(path)
            return
        try:
            await self._client.patch(
                path, [{"op": "add", "path": "/status", "value": status.to_json()}], JSON_PATCH
            )
        except ApiError as error:
            if error.status != 404:
                raise
            kind = {"apiVersion": NODE_HEALTHS.api_version, "kind": NODE_HEALTHS.kind}
            body = {**kind, "metadata": {"name": name}, "spec": {}, "status": status.to_json()}
            await self._client.create(NODE_HEALTHS, body)
