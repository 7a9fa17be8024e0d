"""Keeps the PodGroups of each workload as its annotations and its size say."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from typing import Protocol

import structlog

from tutti.cluster import owners
from tutti.cluster.client import JSON_PATCH, ApiError
from tutti.cluster.mirror import Mirror
from tutti.cluster.workloads.catalog import adapter_for, group_adapter_for
from tutti.cluster.workloads.planning import read_workload
from tutti.model import names
from tutti.model.group import PodGroup
from tutti.model.namespaces import Namespace
from tutti.model.queue import Queue
from tutti.model.raw import Json, Owner
from tutti.model.resources import POD_GROUPS
from tutti.model.workload import GangPlan, Workload
from tutti.runtime.gating_pods import ADOPT_MODES

log = structlog.get_logger()

LONGEST_RETRY_SECONDS = 15.0
GangName = tuple[str, str]


class Events(Protocol):
    def post(
        self, namespace: str, target: Owner, reason: str, message: str, warning: bool = False
    ) -> None: ...


async def derive_groups(mirror: Mirror, events: Events) -> None:
    """Run by the leader, until it is cancelled."""
    await mirror.synced()
    async with asyncio.TaskGroup() as tasks:
        unsubscribe = mirror.subscribe(_Deriver(mirror, events, tasks).changed)
        try:
            await asyncio.Event().wait()
        finally:
            unsubscribe()


class _Deriver:
    """Works on one PodGroup name at a time, since that is what two workloads may compete for."""

    def __init__(self, mirror: Mirror, events: Events, tasks: asyncio.TaskGroup) -> None:
        self._mirror, self._client, self._events, self._tasks = mirror, mirror.client, events, tasks
        self._workloads: dict[str, Workload] = {}
        self._wanted: defaultdict[GangName, dict[str, GangPlan]] = defaultdict(dict)
        """For each name, the plans that want it, by their workload's UID."""
        self._said: dict[str, set[str]] = {}
        self._dirty: set[GangName] = set()
        self._busy: set[GangName] = set()

    def changed(self, old: object, new: object) -> None:
        value = new or old
        if isinstance(value, Workload):
            self._index(
                old if isinstance(old, Workload) else None, new if isinstance(new, Workload) else None
            )
        elif isinstance(value, PodGroup):
            if not (isinstance(old, PodGroup) and new and _essence(old) == _essence(value)):
                self._touch((value.namespace, value.name))
        elif isinstance(value, Namespace) or (isinstance(value, Queue) and not (old and new)):
            for workload in self._workloads.values():
                if workload.adopted and (isinstance(value, Queue) or workload.namespace == value.name):
                    self._touch_all(workload)

    def _index(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._workloads.pop(old.uid, None)
            for plan in old.gangs:
                self._wanted[old.namespace, plan.name].pop(old.uid, None)
            self._touch_all(old)
            if not new:
                self._said.pop(old.uid, None)
        if new:
            self._workloads[new.uid] = new
            for plan in new.gangs:
                self._wanted[new.namespace, plan.name][new.uid] = plan
            self._touch_all(new)

    def _touch_all(self, workload: Workload) -> None:
        if workload.problem and self._is_welcome(workload):
            self._warn(workload, "InvalidSpec", f"No gang can be derived: {workload.problem}")
        for plan in workload.gangs:
            self._touch((workload.namespace, plan.name))

    def _touch(self, name: GangName) -> None:
        self._dirty.add(name)
        if name not in self._busy:
            self._busy.add(name)
            self._tasks.create_task(self._work(name))

    async def _work(self, name: GangName) -> None:
        delay = 0.05
        while name in self._dirty:
            self._dirty.discard(name)
            try:
                await self._reconcile(name)
            except Exception as error:
                self._report(name, error)
                self._dirty.add(name)
                await asyncio.sleep(delay)
                delay = min(delay * 2, LONGEST_RETRY_SECONDS)
        self._busy.discard(name)
        if not self._wanted.get(name):
            self._wanted.pop(name, None)

    async def _reconcile(self, name: GangName) -> None:
        group = self._mirror.groups.get(*name)
        wanted = [(self._workloads[uid], plan) for uid, plan in self._wanted.get(name, {}).items()]
        due = [
            (workload, self._resolve(workload, plan)) for workload, plan in wanted if self._is_due(workload)
        ]
        if group is None:
            if due:
                self._mirror.groups.observe(await self._client.create(POD_GROUPS, _manifest(*due[0])))
            return
        if group.deleting:
            return
        mine = next(((workload, plan) for workload, plan in wanted if _belongs(group, workload)), None)
        if mine:
            await self._update(group, mine[0], self._resolve(*mine))
        elif await self._is_abandoned(group):
            # The version guards against an owner reference that has been removed since, to keep the group.
            guard = {"uid": group.uid, "resourceVersion": str(group.version)}
            await self._client.delete(POD_GROUPS.path(*name), preconditions=guard)
            return
        for workload, _ in due:
            if not _belongs(group, workload):
                holder = f"the {group.owner.kind} {group.owner.name}" if group.owner else "something else"
                message = (
                    f"The PodGroup {group.name} belongs to {holder}, so the pods wait; rename one of the two"
                )
                self._warn(workload, "NameTaken", message)

    async def _update(self, group: PodGroup, workload: Workload, plan: GangPlan) -> None:
        labelled = group.labels.get(names.WORKLOAD_ID) == workload.id
        owned = group.owner is not None and group.owner.uid == workload.uid
        if not workload.deleting and not (labelled and owned and group.spec == plan.spec):
            manifest = _manifest(workload, plan)
            values = {
                "/metadata/resourceVersion": str(group.version),
                "/metadata/labels": group.labels | manifest["metadata"]["labels"],
                "/spec": manifest["spec"],
            } | ({} if owned else {"/metadata/ownerReferences": manifest["metadata"]["ownerReferences"]})
            patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
            path = POD_GROUPS.path(group.namespace, group.name)
            self._mirror.groups.observe(await self._client.patch(path, patch, JSON_PATCH))

    async def _is_abandoned(self, group: PodGroup) -> bool:
        """Whether Tutti derived it, from a workload that is gone or no longer has such a gang."""
        owner = group.owner
        if owner is None or names.WORKLOAD_ID not in group.labels:
            return False
        adapter = adapter_for(owner.api_version, owner.kind)
        foreign = group_adapter_for(owner.api_version, owner.kind)
        if not adapter and not foreign:
            return False
        # Deleting a running gang's record on a stale view would do harm, so ask the API server.
        raw = await owners.fetch(self._client, group.namespace, owner)
        if raw is None:
            return True
        workload = read_workload(adapter, raw) if adapter else foreign and foreign[0].workload(raw)
        if not workload:
            return adapter is not None and not adapter.finished(raw)
        return not workload.problem and all(plan.name != group.name for plan in workload.gangs)

    def _is_welcome(self, workload: Workload) -> bool:
        namespace = self._mirror.namespaces.get("", workload.namespace)
        return not workload.adopted or (
            namespace is not None and namespace.labels.get(names.ADOPT) in ADOPT_MODES
        )

    def _is_due(self, workload: Workload) -> bool:
        return self._is_welcome(workload) and not (workload.deleting or workload.outcome or workload.finished)

    def _resolve(self, workload: Workload, plan: GangPlan) -> GangPlan:
        if workload.adopted and self._mirror.queues.get("", plan.spec.queue) is None:
            return replace(plan, spec=plan.spec.model_copy(update={"queue": names.DEFAULT_QUEUE}))
        return plan

    def _report(self, name: GangName, error: Exception) -> None:
        if not isinstance(error, ApiError):
            log.exception("PodGroup cannot be derived", namespace=name[0], gang=name[1])
        elif error.status not in (404, 409):
            log.warning("PodGroup cannot be written", namespace=name[0], gang=name[1], cause=str(error))
            for uid in () if error.transient else self._wanted.get(name, ()):
                self._warn(
                    self._workloads[uid], "PodGroupRefused", f"Its PodGroup cannot be written: {error}"
                )

    def _warn(self, workload: Workload, reason: str, message: str) -> None:
        said = self._said.setdefault(workload.uid, set())
        if message not in said:
            said.add(message)
            self._events.post(workload.namespace, workload.ref, reason, message, warning=True)


def _essence(group: PodGroup) -> object:
    return group.uid, group.generation, group.owner, group.labels, group.deleting


def _belongs(group: PodGroup, workload: Workload) -> bool:
    if group.owner:
        return group.owner.uid == workload.uid
    return not workload.adopted and group.labels.get(names.WORKLOAD_ID) == workload.id


def _manifest(workload: Workload, plan: GangPlan) -> Json:
    ref = workload.ref
    owner = {
        "apiVersion": ref.api_version,
        "kind": ref.kind,
        "name": ref.name,
        "uid": ref.uid,
        "controller": True,
    }
    return {
        "apiVersion": POD_GROUPS.api_version,
        "kind": POD_GROUPS.kind,
        "metadata": {
            "namespace": workload.namespace,
            "name": plan.name,
            "labels": {names.WORKLOAD_ID: workload.id},
            "ownerReferences": [owner],
        },
        "spec": plan.spec.to_json(),
    }
