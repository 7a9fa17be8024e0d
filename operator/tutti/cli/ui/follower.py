"""Keeps the page's state current with the user's own rights: one list of each kind, and then a watch."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Self

from tutti.cli.capacity.snapshot import essential_kinds, load_kind
from tutti.cli.common import Problem
from tutti.cli.output import note
from tutti.cli.ui.answers import problem_of
from tutti.cli.ui.state import ClusterState, Outage
from tutti.cluster.client import ApiError, Client
from tutti.cluster.informer import Informer
from tutti.model.resources import POD_GROUPS, PODS
from tutti.model.wording import some
from tutti.runtime.discovery import WorkloadDiscovery
from tutti.runtime.observing.informers import observing_informers

TICK_SECONDS = 0.5
DISCOVERY_SECONDS = 60.0
RELIST_SECONDS = 15.0
"""For a kind that the user may list but not watch."""


class Follower:
    def __init__(self, client: Client, state: ClusterState, namespace: str | None) -> None:
        """With no `namespace`, a kind that is denied cluster-wide is followed in the context's."""
        self._client, self._state, self._namespace = client, state, namespace
        self._informers, self._observed_workloads = observing_informers(client)
        self._managed_workloads = WorkloadDiscovery(self._informers)
        self._fixed = list(self._informers.all)
        self._followed: dict[Informer[Any], asyncio.Task[None] | None] = {}
        """None for a kind that the user may not list."""
        self._tasks: list[asyncio.Task[None]] = []
        state.essential = essential_kinds(self._informers)
        self._informers.subscribe(state.update)

    async def __aenter__(self) -> Self:
        """Returns once everything has been listed."""
        self._tasks = [asyncio.create_task(self._tick())]
        try:
            await self._informers.server_version.load(self._client)
            await self._discover()
            self._set_scope()
            await self._state.catch_up()
        except BaseException:
            await self.__aexit__()
            raise
        self._tasks.append(asyncio.create_task(self._rediscover()))
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [*self._tasks, *filter(None, self._followed.values())]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _discover(self) -> None:
        await self._observed_workloads.refresh()
        await self._start_and_stop()
        # These serve only the analysis of a gang, which needs the whole cluster.
        if PODS not in self._state.denied:
            await self._managed_workloads.refresh()
            await self._start_and_stop()

    async def _start_and_stop(self) -> None:
        for gone in self._followed.keys() - set(self._informers.all):
            if task := self._followed.pop(gone):
                task.cancel()
        new = [informer for informer in self._informers.all if informer not in self._followed]
        for result in await asyncio.gather(*map(self._start, new), return_exceptions=True):
            if result is not None:
                raise result

    async def _start(self, informer: Informer[Any]) -> None:
        try:
            listed = await self._list(informer)
        except ApiError:
            if informer in self._fixed:
                raise
            listed = True  # Another project's broken CRD is tried again, and must not keep the page down.
        informer.synced.set()
        self._followed[informer] = asyncio.create_task(self._follow(informer)) if listed else None

    async def _list(self, informer: Informer[Any]) -> bool:
        if await load_kind(self._client, informer):
            return True
        self._state.denied.add(informer.resource)
        informer.namespace = self._namespace or self._client.namespace
        return informer.resource.namespaced and await load_kind(self._client, informer)

    async def _follow(self, informer: Informer[Any]) -> None:
        if await self._may_watch(informer):
            await informer.run(self._client)
        took = 0.0
        while True:
            await asyncio.sleep(max(RELIST_SECONDS, 10 * took))
            began = time.monotonic()
            try:
                await informer.load(self._client)
                informer.problem, took = "", time.monotonic() - began
            except ApiError as error:
                informer.problem = str(error)

    async def _may_watch(self, informer: Informer[Any]) -> bool:
        params = {"watch": "true", "timeoutSeconds": "1", "resourceVersion": str(informer.version)}
        try:
            async with self._client.open("GET", informer.resource.path(informer.namespace), params=params):
                return True
        except ApiError as error:
            return error.status != 403

    def _set_scope(self) -> None:
        state, own = self._state, self._namespace or self._client.namespace
        unseen = {informer.resource for informer, task in self._followed.items() if task is None}
        if {PODS, POD_GROUPS} <= unseen:
            cause = f"you may list neither PodGroups nor pods in namespace {own}"
            raise Problem(cause, "name your namespace with -n, or ask an administrator for that right")
        # Where the CRD is missing, PodGroups are not denied, and pods alone say how far the rights go.
        listed_groups = any(each.resource == POD_GROUPS and each.version for each in self._followed)
        deciding = POD_GROUPS if listed_groups else PODS
        state.namespace = own if deciding in state.denied else self._namespace
        if POD_GROUPS in unseen:
            state.gaps.append("You may not list PodGroups, so Tutti's gangs are left out.")
        if PODS in unseen:
            state.gaps.append("You may not list pods, so jobs that Tutti did not admit are left out.")

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._state.outage = self._outage()
            try:
                await self._state.catch_up()
            except Exception as error:
                note(f"warning: a change is left out: {problem_of(error)}")

    def _outage(self) -> Outage | None:
        failing = [informer for informer in self._followed if informer.problem]
        if not failing:
            return None
        since = self._state.outage.since if self._state.outage else time.time()
        if main := [informer for informer in failing if informer.resource in (PODS, POD_GROUPS)]:
            return Outage(since, main[0].problem, whole=True)
        kinds = some(sorted({informer.resource.plural for informer in failing}))
        return Outage(since, f"{kinds}: {failing[0].problem}", whole=False)

    async def _rediscover(self) -> None:
        while True:
            await asyncio.sleep(DISCOVERY_SECONDS)
            with suppress(ApiError):  # The watches report an outage.
                await self._discover()
