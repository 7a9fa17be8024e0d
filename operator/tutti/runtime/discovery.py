"""Follows each workload kind and foreign PodGroup API for as long as the cluster serves it."""

import asyncio
from collections.abc import Callable
from functools import partial

import structlog

from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.cluster.workloads.adapter import Adapter
from tutti.cluster.workloads.catalog import ADAPTERS, GROUP_ADAPTERS
from tutti.cluster.workloads.delegation import DelegatingTable
from tutti.cluster.workloads.planning import read_workload
from tutti.model import names
from tutti.model.raw import Resource
from tutti.model.workload import Workload

log = structlog.get_logger()

PATIENCE_SECONDS = 20.0
_POLL_SECONDS = 0.5


class Kinds:
    def __init__(self, informers: Informers) -> None:
        self._informers = informers
        self._tables: dict[Resource, Informer[Workload]] = {}
        self._lock = asyncio.Lock()

    @property
    def followed(self) -> list[Resource]:
        return list(self._tables)

    async def refresh(self) -> None:
        """Raises ApiError, and changes nothing, if it cannot tell what is served."""
        async with self._lock:
            wanted = self._makers(await self._served())
            for resource in self._tables.keys() - wanted.keys():
                self._informers.remove(self._tables.pop(resource))
            for resource in wanted.keys() - self._tables.keys():
                self._tables[resource] = wanted[resource]()
                self._informers.add(self._tables[resource])
                self._await_listing(self._tables[resource], PATIENCE_SECONDS)

    def _await_listing(self, table: Informer[Workload], seconds_left: float) -> None:
        """Another project's broken CRD, as when its conversion webhook is down, must not stop all gangs."""
        if table.synced.is_set() or self._tables.get(table.resource) is not table:
            return
        if seconds_left <= 0:
            log.error("going on without a kind", kind=table.resource.kind, cause=table.problem)
            table.synced.set()
            return
        fails_alone = table.problem and self._informers.pods.connected
        left = seconds_left - _POLL_SECONDS if fails_alone else PATIENCE_SECONDS
        asyncio.get_running_loop().call_later(_POLL_SECONDS, self._await_listing, table, left)

    def _makers(self, served: set[Resource]) -> dict[Resource, Callable[[], Informer[Workload]]]:
        makers: dict[Resource, Callable[[], Informer[Workload]]] = {
            adapter.resource: partial(_table, adapter)
            for adapter in ADAPTERS
            if adapter.resource in served and (adapter.delegate or adapter).resource in served
        }
        for group_adapter in GROUP_ADAPTERS:
            if resource := next((r for r in group_adapter.resources if r in served), None):
                makers[resource] = partial(Informer, resource, group_adapter.workload)
        return makers

    async def _served(self) -> set[Resource]:
        known = [a.resource for a in ADAPTERS] + [r for a in GROUP_ADAPTERS for r in a.resources]
        roots = sorted({resource.root for resource in known})
        answers = await asyncio.gather(*(self._informers.client.get(root) for root in roots))
        listed = {
            (root, entry["name"])
            for root, answer in zip(roots, answers, strict=True)
            for entry in (answer or {}).get("resources") or ()
        }
        return {resource for resource in known if (resource.root, resource.plural) in listed}


def _table(adapter: Adapter) -> Informer[Workload]:
    if adapter.delegate:
        return DelegatingTable(adapter, adapter.delegate)
    return Informer(adapter.resource, partial(read_workload, adapter), labelSelector=names.WORKLOAD_ID)
