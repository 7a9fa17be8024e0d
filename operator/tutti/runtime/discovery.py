"""Runs an informer for each workload kind and foreign PodGroup API while the cluster serves it."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog

from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.cluster.workloads import gang_of_one
from tutti.cluster.workloads.adapter import Adapter
from tutti.cluster.workloads.catalog import ADAPTERS, GROUP_ADAPTERS
from tutti.cluster.workloads.delegation import DelegatingInformer
from tutti.cluster.workloads.planning import read_workload
from tutti.model import names
from tutti.model.raw import Resource
from tutti.model.resources import PODS
from tutti.model.workload import Workload

log = structlog.get_logger()

LIST_TIMEOUT_SECONDS = 20.0
_POLL_SECONDS = 0.5

Factories = dict[Resource, Callable[[], Informer[Any]]]


class WorkloadDiscovery:
    def __init__(
        self, informers: Informers, factories: Callable[[set[Resource]], Factories] | None = None
    ) -> None:
        """`factories` says what to follow among the served kinds. Default: the workloads that opted in."""
        self._informers, self._factories = informers, factories or _opted_in
        self._running: dict[Resource, Informer[Any]] = {}
        self._lock = asyncio.Lock()

    async def refresh(self) -> None:
        """Start and stop informers to match API discovery. If that fails, raise ApiError and change none."""
        async with self._lock:
            wanted = self._factories(await self._served())
            for resource in self._running.keys() - wanted.keys():
                self._informers.remove(self._running.pop(resource))
            for resource in wanted.keys() - self._running.keys():
                self._running[resource] = wanted[resource]()
                self._informers.add(self._running[resource])
                self._await_listing(self._running[resource], LIST_TIMEOUT_SECONDS)

    def _await_listing(self, informer: Informer[Any], seconds_left: float) -> None:
        """Count the informer as synced once it alone has failed to list for too long.

        Another project's broken CRD, as when its conversion webhook is down, must not stop all gangs.
        """
        if informer.synced.is_set() or self._running.get(informer.resource) is not informer:
            return
        if seconds_left <= 0:
            log.error("going on without a kind", kind=informer.resource.kind, cause=informer.problem)
            informer.synced.set()
            return
        fails_alone = informer.problem and self._informers.pods.connected
        left = seconds_left - _POLL_SECONDS if fails_alone else LIST_TIMEOUT_SECONDS
        asyncio.get_running_loop().call_later(_POLL_SECONDS, self._await_listing, informer, left)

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


def _opted_in(served: set[Resource]) -> Factories:
    factories: Factories = {
        adapter.resource: partial(_informer, adapter)
        for adapter in ADAPTERS
        if adapter.resource in served and (adapter.delegate or adapter).resource in served
    }
    factories[PODS] = partial(Informer, PODS, gang_of_one.read_pod, labelSelector=names.GANG_OF_ONE)
    for group_adapter in GROUP_ADAPTERS:
        if resource := next((r for r in group_adapter.resources if r in served), None):
            factories[resource] = partial(Informer, resource, group_adapter.workload)
    return factories


def _informer(adapter: Adapter) -> Informer[Workload]:
    if adapter.delegate:
        return DelegatingInformer(adapter, adapter.delegate)
    return Informer(adapter.resource, partial(read_workload, adapter), labelSelector=names.WORKLOAD_ID)
