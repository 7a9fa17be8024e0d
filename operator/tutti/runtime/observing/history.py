"""The leading observer's part in history. It has one writer, so an observer gives way to an operator."""

import asyncio

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.cluster.history.store import StoreError
from tutti.cluster.informer import Informer
from tutti.cluster.served import serves
from tutti.model.group import PodGroup
from tutti.model.history.records import UsageRecord
from tutti.model.resources import HISTORY_BATCHES
from tutti.runtime.history.keeping import store_for
from tutti.runtime.history.queries import Queries
from tutti.runtime.history.recorder import Recorder
from tutti.runtime.metrics.history import HistoryMetrics
from tutti.runtime.webhooks import registration

log = structlog.get_logger()

OPEN_SECONDS, CHECK_SECONDS = 10, 30


class ObservedHistory:
    def __init__(
        self, client: Client, groups: Informer[PodGroup], metrics: HistoryMetrics, retention: float
    ) -> None:
        self._client = client
        self._recorder = Recorder(store_for(client), groups, metrics, retention)

    async def open_records(self) -> list[UsageRecord] | None:
        """The records that the last leader left open. None if that cannot be known."""
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                return None if await self._obstacle() else (await self._recorder.store.open()).open
        except (StoreError, ApiError, TimeoutError) as error:
            log.warning("history cannot be read, so time is counted from now", cause=str(error))
            return None

    async def run(self) -> None:
        while obstacle := await self._obstacle():
            log.warning("no history is kept", cause=obstacle)
            while await self._obstacle() == obstacle:
                await asyncio.sleep(CHECK_SECONDS)
        async with asyncio.TaskGroup() as loops:
            loops.create_task(self._recorder.run())
            loops.create_task(Queries(self._client, self._recorder).run())

    async def _obstacle(self) -> str:
        try:
            if not await serves(self._client, HISTORY_BATCHES):
                return "the cluster does not have Tutti's CRDs"
            return "another Tutti admits gangs, and keeps it" if await registration.home(self._client) else ""
        except ApiError as error:
            return str(error)
