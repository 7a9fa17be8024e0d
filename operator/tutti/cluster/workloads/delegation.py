"""Workloads whose pod templates are in a second object of the same name, as a TrainJob's are in a JobSet."""

import asyncio

from tutti.cluster.client import Client
from tutti.cluster.informer import Informer
from tutti.cluster.workloads.adapter import DELEGATE, Adapter
from tutti.cluster.workloads.paths import labels_of
from tutti.cluster.workloads.planning import own_id, read_workload
from tutti.model import names
from tutti.model.raw import Json
from tutti.model.workload import Workload


class DelegatingInformer(Informer[Workload]):
    """Reads each workload together with its delegate, and again whenever that changes."""

    def __init__(self, adapter: Adapter, delegate: Adapter) -> None:
        super().__init__(adapter.resource, self._read, labelSelector=names.WORKLOAD_ID)
        self._adapter = adapter
        self._raws: dict[tuple[str, str], Json] = {}
        self._delegates: Informer[Json] = Informer(
            delegate.resource,
            lambda raw: raw if own_id(adapter, raw) else None,
            labelSelector=names.WORKLOAD_ID,
        )
        self._delegates.listeners.append(self._delegate_changed)

    async def load(self, client: Client) -> None:
        if not self._delegates.synced.is_set():
            await self._delegates.load(client)
        await super().load(client)

    async def run(self, client: Client) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._delegates.run(client))
            await self._delegates.synced.wait()
            await super().run(client)

    def _read(self, raw: Json) -> Workload | None:
        key = _key(raw)
        self._raws[key] = raw
        delegate = self._delegates.get(*key)
        belongs = delegate is not None and labels_of(delegate)[names.WORKLOAD_ID] == own_id(
            self._adapter, raw
        )
        return read_workload(self._adapter, raw | {DELEGATE: delegate if belongs else None})

    def _drop(self, key: tuple[str, str]) -> None:
        self._raws.pop(key, None)
        super()._drop(key)

    def _delegate_changed(self, _: Json | None, delegate: Json | None) -> None:
        if delegate and (stored := self._store.get(_key(delegate))):
            old, stored.value = stored.value, self._read(self._raws[_key(delegate)])
            if old != stored.value:
                self._notify(old, stored.value)


def _key(raw: Json) -> tuple[str, str]:
    return raw["metadata"]["namespace"], raw["metadata"]["name"]
