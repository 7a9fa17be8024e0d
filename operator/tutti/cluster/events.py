"""Kubernetes Events, posted in the background so that no decision waits for one."""

import asyncio
import secrets
import time

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.cluster.write_throttle import WriteThrottle
from tutti.model.raw import Json, Owner, format_time
from tutti.model.resources import EVENTS
from tutti.model.schema import MAX_MESSAGE

log = structlog.get_logger()

BACKLOG = 10_000
PAUSE_SECONDS = 0.02
TRIES = 5


class Events:
    def __init__(self, client: Client, throttle: WriteThrottle) -> None:
        self._client, self._throttle = client, throttle
        self._backlog: asyncio.Queue[tuple[float, Json]] = asyncio.Queue(BACKLOG)

    def post(self, namespace: str, target: Owner, reason: str, message: str, warning: bool = False) -> None:
        now = format_time(time.time())
        event = {
            "metadata": {"namespace": namespace, "name": f"{target.name[:200]}.{secrets.token_hex(8)}"},
            "involvedObject": {
                "apiVersion": target.api_version,
                "kind": target.kind,
                "namespace": namespace,
                "name": target.name,
                "uid": target.uid,
            },
            "reason": reason,
            "message": message[:MAX_MESSAGE],
            "type": "Warning" if warning else "Normal",
            "source": {"component": "tutti"},
            "reportingComponent": "tutti",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._backlog.put_nowait((time.monotonic(), event))
        except asyncio.QueueFull:
            log.warning("event dropped: too many are waiting", reason=reason, name=target.name)

    async def run(self) -> None:
        while True:
            posted, event = await self._backlog.get()
            await self._throttle.give_way(posted)
            await self._send(event)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _send(self, event: Json) -> None:
        for attempt in range(TRIES):
            try:
                await self._client.create(EVENTS, event)
                return
            except ApiError as error:
                # 409: an earlier try did land. 403 and 404: the namespace is going.
                if not error.transient or attempt == TRIES - 1:
                    if error.status != 409:
                        log.info("event not posted", reason=event["reason"], cause=error.message)
                    return
                await asyncio.sleep(2**attempt)
