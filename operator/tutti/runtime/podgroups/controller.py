"""Keeps the PodGroups of each workload as its annotations and its size say."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from typing import TypeVar

import structlog

from tutti.cluster import owners
from tutti.cluster.client import JSON_PATCH, ApiError
from tutti.cluster.events import Events
from tutti.cluster.informers import Informers
from tutti.cluster.workloads import gang_of_one
from tutti.cluster.workloads.adapter import label_safe
from tutti.cluster.workloads.catalog import adapter_for, group_adapter_for
from tutti.cluster.workloads.planning import outcomes_by_gang, read_workload
from tutti.model import names
from tutti.model.group import PodGroup
from tutti.model.namespaces import Namespace
from tutti.model.phases import ACTIVE
from tutti.model.pods import Pod
from tutti.model.queue import Queue
from tutti.model.raw import Json, Owner
from tutti.model.resources import POD_GROUPS
from tutti.model.updates import updated
from tutti.model.workload import GangPlan, Workload
from tutti.policy.backoff import doubled
from tutti.runtime.podgroups.adopted import Adoptions
from tutti.runtime.podgroups.unmanaged import UnmanagedWorkloads
from tutti.runtime.webhooks.pods import ADOPT_MODES

log = structlog.get_logger()

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.05, 15.0
GROUP_AWAITED_SECONDS = 30.0
GangName = tuple[str, str]
V = TypeVar("V")


async def derive_groups(informers: Informers, events: Events) -> None:
    """Run the controller until cancelled."""
    await informers.synced()
    async with asyncio.TaskGroup() as tasks:
        unsubscribe = informers.subscribe(_Controller(informers, events, tasks).changed)
        try:
            await asyncio.Event().wait()
        finally:
            unsubscribe()


class _Controller:
    """Reconciles each PodGroup name in a task of its own, since two workloads may compete for a name."""

    def __init__(self, informers: Informers, events: Events, tasks: asyncio.TaskGroup) -> None:
        self._informers, self._client, self._events, self._tasks = informers, informers.client, events, tasks
        self._adoptions = Adoptions(informers, events, tasks)
        self._workloads: dict[str, Workload] = {}
        self._adopted: dict[str, Workload] = {}
        self._wanted: defaultdict[GangName, dict[str, GangPlan]] = defaultdict(dict)
        """For each name, the plans that want it, by their workload's UID."""
        self._warned: dict[str, set[str]] = {}
        self._dirty: set[GangName] = set()
        self._processing: set[GangName] = set()
        self._just_deleted: set[GangName] = set()
        self._awaiting_group: dict[GangName, Pod] = {}
        self._gated: dict[GangName, dict[str, str]] = {}
        """For each name, the workload-id of each live pod behind the gate, by the pod's UID."""
        self._unmanaged = UnmanagedWorkloads(
            informers, events, tasks, lambda group: (group.namespace, group.name) in self._gated
        )

    def changed(self, old: object, new: object) -> None:
        value = new or old
        if isinstance(value, Pod):
            self._count_gated(_as(Pod, old), _as(Pod, new))
            if not old and value.gated and value.gang:
                self._expect_group(value)
            if self._adoptions.pod_changed(_as(Pod, old), _as(Pod, new)):
                self._enqueue((value.namespace, value.gang))
        elif isinstance(value, Workload):
            self._index(_as(Workload, old), _as(Workload, new))
        elif isinstance(value, PodGroup):
            if not old:
                self._unmanaged.expect_pods(value)
            if not new:
                self._just_deleted.add((value.namespace, value.name))
            if not (
                isinstance(old, PodGroup) and new and _reconciled_fields(old) == _reconciled_fields(value)
            ):
                self._enqueue((value.namespace, value.name))
        elif isinstance(value, Namespace) or (isinstance(value, Queue) and not (old and new)):
            for workload in self._adopted.values():
                if isinstance(value, Queue) or workload.namespace == value.name:
                    self._enqueue_workload(workload)

    def _count_gated(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.gated and (name := (old.namespace, old.gang)) in self._gated:
            self._gated[name].pop(old.uid, None)
            if not self._gated[name]:
                del self._gated[name]
        if new and new.gated and new.gang and not (new.deleting or new.finished):
            name = (new.namespace, new.gang)
            self._gated.setdefault(name, {})[new.uid] = new.labels.get(names.WORKLOAD_ID, "")
            if name in self._wanted and not self._informers.groups.get(*name):
                self._enqueue(name)

    def _needs_group(self, workload: Workload, name: str) -> bool:
        """Whether the workload still needs the PodGroup of this name.

        A recorded outcome keeps an expired gang from coming back, but not once pods wait for it again.
        """
        if workload.deleting or workload.finished:
            return False
        by_gang = outcomes_by_gang(workload.outcome)
        if not workload.outcome or (by_gang and name not in by_gang):
            return True
        return (
            not workload.suspended and workload.id in self._gated.get((workload.namespace, name), {}).values()
        )

    def _expect_group(self, pod: Pod) -> None:
        """Post a warning if the pod's PodGroup does not appear: nothing else would say why the pod waits."""
        name = (pod.namespace, pod.gang)

        async def warn_if_missing() -> None:
            await asyncio.sleep(GROUP_AWAITED_SECONDS)
            latest = self._awaiting_group.pop(name)
            if not self._informers.groups.get(*name) and self._informers.pods.get(
                latest.namespace, latest.name
            ):
                target = latest.owner or Owner("v1", "Pod", latest.name, latest.uid)
                message = f"Pods wait for the PodGroup {latest.gang}, which does not exist"
                self._events.post(latest.namespace, target, "PodGroupNotFound", message, warning=True)

        if not self._informers.groups.get(*name):
            if name not in self._awaiting_group:
                self._tasks.create_task(warn_if_missing())
            self._awaiting_group[name] = pod

    def _index(self, old: Workload | None, new: Workload | None) -> None:
        if old:
            self._workloads.pop(old.uid, None)
            self._adopted.pop(old.uid, None)
            for plan in old.gangs:
                self._wanted[old.namespace, plan.name].pop(old.uid, None)
                self._enqueue((old.namespace, plan.name))
            if not new:
                self._warned.pop(old.uid, None)
        if new:
            self._workloads[new.uid] = new
            if new.adopted:
                self._adopted[new.uid] = new
            for plan in new.gangs:
                self._wanted[new.namespace, plan.name][new.uid] = plan
            self._enqueue_workload(new)
        if new and not old and not new.adopted:
            self._unmanaged.expect_delegate(new, lambda: self._workloads.get(new.uid))
            for child in [each for each in self._adopted.values() if each.parent_uid == new.uid]:
                self._enqueue_workload(child)

    def _enqueue_workload(self, workload: Workload) -> None:
        if workload.adopted:
            self._adoptions.unblock_controller(workload, self._workloads.get(workload.parent_uid))
        if workload.problem and self._is_managed(workload):
            self._warn(workload, "InvalidSpec", f"No gang can be derived: {workload.problem}")
        for plan in workload.gangs:
            self._enqueue((workload.namespace, plan.name))

    def _enqueue(self, name: GangName) -> None:
        self._dirty.add(name)
        if name not in self._processing:
            self._processing.add(name)
            self._tasks.create_task(self._work(name))

    async def _work(self, name: GangName) -> None:
        failures = 0
        while name in self._dirty:
            self._dirty.discard(name)
            try:
                await self._reconcile(name)
            except Exception as error:
                self._report(name, error)
                self._dirty.add(name)
                await asyncio.sleep(doubled(FIRST_RETRY_SECONDS, failures, LONGEST_RETRY_SECONDS))
                failures += 1
        self._processing.discard(name)
        self._just_deleted.discard(name)
        if not self._wanted.get(name):
            self._wanted.pop(name, None)

    async def _reconcile(self, name: GangName) -> None:
        group = self._informers.groups.get(*name)
        wanted = [(self._workloads[uid], plan) for uid, plan in self._wanted.get(name, {}).items()]
        wanted = [(w, self._adoptions.resolve(w, plan) if w.adopted else plan) for w, plan in wanted]
        due = [(w, plan) for w, plan in wanted if self._is_managed(w) and self._needs_group(w, plan.name)]
        if group is None:
            if due:
                await self._create(*due[0])
            return
        if group.deleting:
            return
        owned = next(((w, plan) for w, plan in wanted if _belongs(group, w)), None)
        gives_way = bool(due) and self._is_left_over(group)
        if self._is_duplicate(owned[0]) if owned else gives_way or await self._is_abandoned(group):
            # The version guards against an owner reference that has been removed since, to keep the group.
            guard = {"uid": group.uid, "resourceVersion": str(group.version)}
            await self._client.delete(POD_GROUPS.path(*name), preconditions=guard)
            return
        if owned:
            await self._update(group, *owned)
        holder = f"the {group.owner.kind} {group.owner.name}" if group.owner else "something else"
        for workload in (w for w, _ in due if not _belongs(group, w)):
            message = f"The PodGroup {group.name} belongs to {holder}; the pods wait until that name is free"
            self._warn(workload, "NameTaken", message)

    async def _create(self, workload: Workload, plan: GangPlan) -> None:
        if (workload.namespace, plan.name) in self._just_deleted:
            # Its outcome, or its own deletion, may be on the way through another watch.
            fresh = await self._read(workload.namespace, workload.ref)
            if not fresh or not self._needs_group(fresh, plan.name) or not _has_gang(fresh, plan.name):
                return
        self._informers.groups.observe(await self._client.create(POD_GROUPS, _manifest(workload, plan)))
        if workload.adopted:
            self._adoptions.warn_of_lost_cap(workload, plan.name)

    async def _update(self, group: PodGroup, workload: Workload, plan: GangPlan) -> None:
        if group.status.phase in ACTIVE:
            # The gang was admitted on these terms, and keeps them until the attempt ends.
            preemptible = group.spec.preemptible or plan.spec.preemptible
            plan = replace(plan, spec=updated(plan.spec, queue=group.spec.queue, preemptible=preemptible))
        labelled = group.labels.get(names.WORKLOAD_ID) == workload.id
        if group.owner is None:
            # The watch may not show yet that this is the very workload that is being deleted.
            fresh = await self._read(workload.namespace, workload.ref)
            if fresh is None or fresh.deleting:
                return
        current = group.owner and labelled and group.spec.to_json() == plan.spec.to_json()
        if not workload.deleting and not current:
            values: Json = {
                "/metadata/resourceVersion": str(group.version),
                "/metadata/labels": group.labels | {names.WORKLOAD_ID: workload.id},
                "/spec": plan.spec.to_json(),
            }
            if group.owner is None:
                values["/metadata/ownerReferences"] = [_reference(workload.ref)]
            patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
            path = POD_GROUPS.path(group.namespace, group.name)
            self._informers.groups.observe(await self._client.patch(path, patch, JSON_PATCH))

    def _is_left_over(self, group: PodGroup) -> bool:
        """Whether a derived group has lost its owner, and has no pod that runs or waits."""
        workload_id = group.labels.get(names.WORKLOAD_ID)
        idle = group.status.phase not in ACTIVE and group.status.release is None
        waited_for = workload_id in self._gated.get((group.namespace, group.name), {}).values()
        return group.orphaned and idle and not waited_for

    async def _is_abandoned(self, group: PodGroup) -> bool:
        """Whether Tutti derived the group from a workload that is gone or no longer has such a gang."""
        owner = group.owner
        if owner is None or names.WORKLOAD_ID not in group.labels:
            return False
        kind = owner.api_version, owner.kind
        if not (adapter_for(*kind) or group_adapter_for(*kind) or gang_of_one.is_pod(owner)):
            return False
        # Deleting a running gang's record on a stale view would do harm, so ask the API server.
        fresh = await self._read(group.namespace, owner)
        return fresh is None or not (fresh.problem or _has_gang(fresh, group.name))

    async def _read(self, namespace: str, owner: Owner) -> Workload | None:
        raw = await owners.fetch(self._client, namespace, owner)
        if raw and (adapter := adapter_for(owner.api_version, owner.kind)):
            return read_workload(adapter, raw)
        if raw and gang_of_one.is_pod(owner):
            return gang_of_one.read_pod(raw)
        foreign = group_adapter_for(owner.api_version, owner.kind)
        return foreign[0].workload(raw) if raw and foreign else None

    def _is_duplicate(self, workload: Workload) -> bool:
        """Whether this is another scheduler's group for a workload that has a gang of its own."""
        return workload.parent_uid in self._workloads and workload.parent_uid not in self._adopted

    def _is_managed(self, workload: Workload) -> bool:
        """Whether Tutti derives gangs from the workload. An adopted one needs its namespace's opt-in."""
        if not workload.adopted:
            return True
        return self._adoptions.mode(workload.namespace) in ADOPT_MODES and not self._is_duplicate(workload)

    def _report(self, name: GangName, error: Exception) -> None:
        if not isinstance(error, ApiError):
            log.exception("PodGroup cannot be derived", namespace=name[0], gang=name[1])
        elif error.status not in (404, 409):
            log.warning("PodGroup cannot be written", namespace=name[0], gang=name[1], cause=str(error))
            for uid in () if error.transient else self._wanted.get(name, ()):
                self._warn(self._workloads[uid], "PodGroupRefused", f"Its PodGroup is refused: {error}")

    def _warn(self, workload: Workload, reason: str, message: str) -> None:
        warned = self._warned.setdefault(workload.uid, set())
        if message not in warned:
            warned.add(message)
            self._events.post(workload.namespace, workload.ref, reason, message, warning=True)


def _as(kind: type[V], value: object) -> V | None:
    return value if isinstance(value, kind) else None


def _reconciled_fields(group: PodGroup) -> object:
    """The parts of a PodGroup whose change calls for a reconcile."""
    return (
        group.uid,
        group.generation,
        group.owner,
        group.labels,
        group.deleting,
        group.status.phase in ACTIVE,
        group.orphaned and group.status.phase,
    )


def _has_gang(workload: Workload, name: str) -> bool:
    adapter = adapter_for(workload.ref.api_version, workload.ref.kind)
    if adapter and adapter.single_gang:
        # Read by itself, a workload whose templates are in a delegate shows no plans.
        return name == label_safe(workload.ref.name)
    return any(plan.name == name for plan in workload.gangs)


def _belongs(group: PodGroup, workload: Workload) -> bool:
    """Whether the workload owns the group, or is to take it back because it has the group's pods."""
    if group.owner is None:
        return group.labels.get(names.WORKLOAD_ID) == workload.id
    return group.owner.uid == workload.uid


def _reference(ref: Owner) -> Json:
    return {
        "apiVersion": ref.api_version,
        "kind": ref.kind,
        "name": ref.name,
        "uid": ref.uid,
        "controller": True,
    }


def _manifest(workload: Workload, plan: GangPlan) -> Json:
    return {
        "apiVersion": POD_GROUPS.api_version,
        "kind": POD_GROUPS.kind,
        "metadata": {
            "namespace": workload.namespace,
            "name": plan.name,
            "labels": {names.WORKLOAD_ID: workload.id},
            "ownerReferences": [_reference(workload.ref)],
        },
        "spec": plan.spec.to_json(),
    }
