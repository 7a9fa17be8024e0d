"""Stopping and resuming whatever makes a gang's pods. Each call is safe to repeat, and raises ApiError."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tutti.cluster.client import STRATEGIC, ApiError, Client
from tutti.cluster.workloads.adapter import Adapter, label_safe
from tutti.cluster.workloads.catalog import (
    ADAPTERS,
    GROUP_ADAPTERS,
    REPLICA_SETS,
    adapter_for,
    group_adapter_for,
)
from tutti.cluster.workloads.paths import annotations_of, dig, labels_of
from tutti.cluster.workloads.planning import may_stop, outcomes_by_gang
from tutti.model import names, resources
from tutti.model.gang import Gang
from tutti.model.gang_status import StoppedOwner
from tutti.model.phases import Phase
from tutti.model.pods import Pod, PodPhase
from tutti.model.raw import Json, Owner, Resource, controller_of
from tutti.model.workload import Workload

CONFLICT_ATTEMPTS = 8
# The longest real chain is a LeaderWorkerSet's: StatefulSet, Pod, StatefulSet, itself.
LONGEST_CHAIN = 6
_LINKS = {(link.api_version, link.kind): link for link in (REPLICA_SETS, resources.PODS)}


async def find_owners(client: Client, gang: Gang) -> tuple[StoppedOwner, ...]:
    """The top owners that Tutti should stop to stop this gang, and nothing else."""
    workload = _derived_from(gang)
    if workload:
        return (_stopped_owner(workload.ref),) if workload.stoppable else ()
    controllers = {pod.owner for pod in gang.pods if pod.owner}
    tops = await asyncio.gather(*(_top_owner(client, gang, owner) for owner in controllers))
    found = {top for top in tops if top}
    return tuple(_stopped_owner(top) for top in sorted(found, key=lambda top: (top.kind, top.name)))


async def stop(client: Client, namespace: str, owner: StoppedOwner) -> None:
    """Stop a workload and mark it as stopped by Tutti, unless it is finished or stopped already."""

    async def change(adapter: Adapter, raw: Json) -> None:
        if not adapter.finished(raw) and "deletionTimestamp" not in raw["metadata"]:
            await adapter.stop(client, raw)

    await _update(client, namespace, owner, change)


async def resume(client: Client, namespace: str, owner: StoppedOwner) -> None:
    """Resume a workload, if Tutti stopped it."""

    async def change(adapter: Adapter, raw: Json) -> None:
        if names.STOPPED in annotations_of(raw):
            await adapter.resume(client, raw)

    await _update(client, namespace, owner, change)


async def give_up(client: Client, namespace: str, owner: StoppedOwner) -> None:
    """End a cancelled gang's workload, if Tutti stopped it and leaving it so would do harm."""

    async def change(adapter: Adapter, raw: Json) -> None:
        if names.STOPPED in annotations_of(raw):
            await adapter.give_up(client, raw)

    await _update(client, namespace, owner, change)


async def stopped_in(client: Client, namespace: str) -> list[tuple[tuple[str, str | None], StoppedOwner]]:
    """The workloads that Tutti has stopped in a namespace, each with its gang's name and workload-id."""
    found = []
    for adapter in ADAPTERS:
        with suppress(ApiError):  # Most kinds are not installed, and a broken one must not hide the others.
            for raw in await _marked(client, adapter, namespace):
                if len(named := _gangs_named_by(adapter, raw)) == 1:
                    found.append((named.pop(), _as_stopped(adapter, raw)))
    return found


async def _marked(client: Client, adapter: Adapter, namespace: str = "") -> list[Json]:
    pages = client.pages(adapter.resource.path(namespace))
    return [raw async for page in pages for raw in page.items if names.STOPPED in annotations_of(raw)]


def _as_stopped(adapter: Adapter, raw: Json) -> StoppedOwner:
    resource, metadata = adapter.resource, raw["metadata"]
    return _stopped_owner(Owner(resource.api_version, resource.kind, metadata["name"], metadata["uid"]))


async def ending_of(client: Client, namespace: str, owner: StoppedOwner) -> Phase | None:
    """Succeeded or Failed if the workload will never make pods again, and otherwise None."""
    adapter = adapter_for(owner.api_version, owner.kind)
    raw = await fetch(client, namespace, owner)
    return adapter.finished(raw) if adapter and raw else None


async def resume_all(client: Client) -> None:
    """Resume everything that Tutti has stopped. One failure does not keep the others stopped."""
    failures = []
    for adapter in ADAPTERS:
        try:
            marked = await _marked(client, adapter)
        except ApiError as error:
            failures += [] if error.status == 404 else [error]
            continue
        for raw in marked:
            try:
                await resume(client, raw["metadata"]["namespace"], _as_stopped(adapter, raw))
            except ApiError as error:
                failures.append(error)
    if failures:
        raise failures[0]


def pods_to_delete(gang: Gang) -> tuple[Pod, ...]:
    """The live pods that stopping `status.stopped` will not remove."""
    removers = [
        (owner, adapter)
        for owner in gang.status.stopped
        if (adapter := adapter_for(owner.api_version, owner.kind)) and adapter.stop_removes_pods
    ]
    uids = {owner.uid for owner, _ in removers}
    whole = gang.workload is not None and gang.workload.uid in uids
    # Controllers name what they make after themselves; the Jobs and ReplicaSets in between are not watched.
    prefixes = tuple(f"{owner.name}-" for owner, adapter in removers if not adapter.owns_pods)

    def is_removed(controller: Owner | None) -> bool:
        return controller is not None and (
            whole or controller.uid in uids or controller.name.startswith(prefixes)
        )

    return tuple(pod for pod in gang.live if not is_removed(pod.owner))


async def delete_pod(client: Client, pod: Pod) -> None:
    """Delete this very pod, with its grace period, and without counting as a failure of its Job."""
    path = resources.PODS.path(pod.namespace, pod.name)
    if pod.owner and pod.owner.api_version == "batch/v1" and pod.phase is not PodPhase.SUCCEEDED:
        untrack = {"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [names.JOB_TRACKING_FINALIZER]}
        try:
            await client.patch(path, {"metadata": untrack}, STRATEGIC)
        except ApiError as error:
            if error.status == 404 or (error.status in (409, 422) and "uid" in error.message.lower()):
                return
            raise
    await client.delete(path, pod.uid)


async def record_outcome(client: Client, workload: Workload, gang_name: str, phase: Phase) -> None:
    """Leave a gang's outcome on its workload, so that its PodGroup is not derived again once deleted."""
    adapter = adapter_for(workload.ref.api_version, workload.ref.kind)

    async def attempt() -> None:
        if raw := await fetch(client, workload.namespace, workload.ref):
            outcome = str(phase)
            if adapter and not adapter.single_gang:
                known = outcomes_by_gang(annotations_of(raw).get(names.OUTCOME, "")) | {gang_name: outcome}
                outcome = ",".join(f"{name}={ended}" for name, ended in known.items())
            guard = {"resourceVersion": raw["metadata"]["resourceVersion"]}
            resource = _resource_of(workload.ref)
            assert resource is not None
            path = resource.path(workload.namespace, workload.ref.name)
            await client.patch(path, {"metadata": {**guard, "annotations": {names.OUTCOME: outcome}}})

    await _retry_conflicts(attempt)


async def fetch(client: Client, namespace: str, owner: Owner | StoppedOwner) -> Json | None:
    """The object that a reference means. None if Tutti does not know its kind, or that UID is gone."""
    resource = _resource_of(owner)
    raw = await client.get(resource.path(namespace, owner.name)) if resource else None
    return raw if raw and raw["metadata"]["uid"] == owner.uid else None


def _resource_of(owner: Owner | StoppedOwner) -> Resource | None:
    if adapter := adapter_for(owner.api_version, owner.kind):
        return adapter.resource
    if found := group_adapter_for(owner.api_version, owner.kind):
        return found[1]
    return _LINKS.get((owner.api_version, owner.kind))


def _derived_from(gang: Gang) -> Workload | None:
    """The workload that the PodGroup was derived from, or None. A tenant can write any owner reference on a
    PodGroup, so the workload must name the gang too."""
    workload = gang.workload
    if workload and not workload.adopted and workload.id == gang.group.labels.get(names.WORKLOAD_ID):
        return workload if any(plan.name == gang.group.name for plan in workload.gangs) else None
    return None


async def _top_owner(client: Client, gang: Gang, controller: Owner) -> Owner | None:
    """The topmost workload above a pod's controller, or None if there is none that may be stopped. Stopping a
    lower one is no use: the one above would resume it."""
    top: tuple[Adapter, Owner, Json] | None = None
    owner: Owner | None = controller
    for _ in range(LONGEST_CHAIN):
        raw = owner and await fetch(client, gang.group.namespace, owner)
        if not owner or not raw:
            break
        if adapter := adapter_for(owner.api_version, owner.kind):
            top = adapter, owner, raw
        owner = controller_of(raw["metadata"])
    if top is None:
        return None
    adapter, ref, raw = top
    return ref if _names_only(adapter, raw, gang) and may_stop(adapter, raw) else None


def _names_only(adapter: Adapter, raw: Json, gang: Gang) -> bool:
    """Whether the workload puts its pods in this gang, and none in another, which a stop would kill."""
    return _gangs_named_by(adapter, raw) == {(gang.group.name, gang.group.labels.get(names.WORKLOAD_ID))}


def _gangs_named_by(adapter: Adapter, raw: Json) -> set[tuple[str, str | None]]:
    templates = [dig(raw, *path) for path in adapter.template_paths(raw)]
    templates += [{"metadata": dig(raw, *path)} for _, path in adapter.pod_metadata(raw)]
    return {named for template in templates if (named := _gang_named_by(template))}


def _gang_named_by(template: Json) -> tuple[str, str | None] | None:
    labels = labels_of(template)
    if names.POD_GROUP in labels:
        return labels[names.POD_GROUP], labels.get(names.WORKLOAD_ID)
    for adapter in GROUP_ADAPTERS:
        if name := adapter.group_of(template):
            return label_safe(name), adapter.id
    return None


async def _update(
    client: Client, namespace: str, owner: StoppedOwner, change: Callable[[Adapter, Json], Awaitable[None]]
) -> None:
    async def attempt() -> None:
        adapter = adapter_for(owner.api_version, owner.kind)
        if adapter and (raw := await fetch(client, namespace, owner)):
            await change(adapter, raw)

    await _retry_conflicts(attempt)


async def _retry_conflicts(attempt: Callable[[], Awaitable[None]]) -> None:
    """Repeat a guarded write that meets a conflict, because a busy controller writes its status often."""
    for left in reversed(range(CONFLICT_ATTEMPTS)):
        try:
            await attempt()
            return
        except ApiError as error:
            if error.status != 409 or not left:
                raise


def _stopped_owner(ref: Owner) -> StoppedOwner:
    return StoppedOwner(api_version=ref.api_version, kind=ref.kind, name=ref.name, uid=ref.uid)
