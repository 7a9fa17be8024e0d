"""The writes that hold a placement while its pods are gated, and those that undo a hold."""

import time
from collections import defaultdict
from collections.abc import Iterable

import msgspec
import structlog

from tutti.cluster.claim_bytes import update_claim
from tutti.cluster.client import STRATEGIC, ApiError
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.claims import MAX_RESERVATIONS, Allocation, Claim, Consumer
from tutti.model.placement import Assignment, Placement
from tutti.model.pods import Pod
from tutti.model.raw import NO_FIELD_MANAGERS, Json, needs_no_field_managers
from tutti.model.resources import CLAIMS, PODS
from tutti.runtime.tasks import for_each, retry_on_conflict

log = structlog.get_logger()


async def hold_devices(informers: Informers, placement: Placement, manager: str) -> None:
    """Allocate each claim and reserve it for its pods. `manager` tells the fence who is writing.

    The fence knows only from the watch what passed it by, or passed an earlier leader. So a claim is
    allocated only once the watch shows the write before, and with it every earlier allocation.
    """
    wanted: dict[str, tuple[Claim, Allocation, list[Pod]]] = {}
    for assignment in placement.assignments:
        for hold in assignment.claims:
            if hold.claim:
                wanted.setdefault(hold.claim.uid, (hold.claim, hold.allocation, []))[2].append(assignment.pod)

    async def hold_one(entry: tuple[Claim, Allocation, list[Pod]]) -> None:
        claim, allocation, pods = entry
        users = {user.uid: user for user in (*claim.reserved_for, *(Consumer(p.uid, p.name) for p in pods))}
        # Where a native group has more pods, the scheduler needs the last entry to reserve for the group.
        most = max(MAX_RESERVATIONS - 1, len(claim.reserved_for)) if claim.of_native_group else None
        status: Json = {"reservedFor": [user.to_json() for user in users.values()][:most]}
        if claim.allocation is None:
            # Kubernetes frees only a claim that has this finalizer when its last pod ends.
            finalizers = list(dict.fromkeys((*claim.finalizers, names.CLAIM_FINALIZER)))
            notes = {names.PLACEMENT: placement.id, names.POD_GROUP: pods[0].gang, names.UNDONE: None}
            metadata: Json = {"finalizers": finalizers, "annotations": notes}
            if claim.owner and claim.owner.uid == pods[0].uid:
                metadata |= NO_FIELD_MANAGERS
            claim = await _patch_claim(informers, claim, metadata)
            await informers.claims.reached(claim.version)
            status["allocation"] = allocation.to_json(time.time())
        versions.append((await _patch_claim(informers, claim, status=status, fieldManager=manager)).version)

    versions = [0]
    await for_each(wanted.values(), hold_one)
    # The recheck must see an allocation that passed the fence by between the two writes.
    await informers.claims.reached(max(versions))


async def nominate(informers: Informers, placement: Placement) -> dict[str, Json]:
    """Hold each pod's room on its node. Returns, by UID, what ungating needs of each stored pod."""
    stored: dict[str, Json] = {}

    async def nominate_one(assignment: Assignment) -> None:
        pod = assignment.pod
        patch = {
            "metadata": {
                "uid": pod.uid,
                "annotations": {names.PLACEMENT: placement.id, names.NODE: assignment.node},
            },
            "status": {"nominatedNodeName": assignment.node},
        }
        raw = await informers.client.patch(PODS.path(pod.namespace, pod.name, "status"), patch)
        stored[pod.uid] = {
            "untrack": needs_no_field_managers(raw["metadata"]),
            "metadata": {"resourceVersion": raw["metadata"]["resourceVersion"]},
            "spec": {key: raw["spec"].get(key) for key in ("affinity", "schedulingGates")},
        }

    await for_each(placement.assignments, nominate_one)
    return stored


async def hold_room(informers: Informers, pods: Iterable[tuple[Pod, str]]) -> None:
    """Nominate waiting members, or with an empty node withdraw that. The planner repeats what fails."""

    async def write(entry: tuple[Pod, str]) -> None:
        pod, node = entry
        # The version keeps this from overwriting the nomination of a placement.
        patch = {
            "metadata": {"resourceVersion": str(pod.version)},
            "status": {"nominatedNodeName": node or None},
        }
        try:
            await informers.client.patch(PODS.path(pod.namespace, pod.name, "status"), patch)
        except ApiError as error:
            if error.status not in (404, 409):
                log.warning("nomination not stored", pod=f"{pod.namespace}/{pod.name}", cause=error.message)

    await for_each(pods, write)


async def undo_holds(informers: Informers, pods: Iterable[Pod], *, stay_nominated: bool = False) -> None:
    """Undo whatever is held for those of these pods that are still gated. Safe to repeat.

    Everything is read afresh, because the API would let a stale view clear a running pod's allocation.
    A preemptor's members `stay_nominated`, or pending pods would take the room that was freed for them.
    """
    users: defaultdict[tuple[str, str], dict[str, Pod]] = defaultdict(dict)

    async def undo_pod(known: Pod) -> None:
        raw = await informers.client.get(PODS.path(known.namespace, known.name))
        if raw is None or raw["metadata"]["uid"] != known.uid:
            return
        pod = Pod.from_json(raw)
        if pod.gated:
            for name in pod.resource_claims:
                users[pod.namespace, name][pod.uid] = pod
            if pod.placement or pod.pinned or pod.nominated:
                raw = await _unpin(informers, pod, stay_nominated)
        informers.pods.observe(raw)

    async def undo_claim(key: tuple[str, str]) -> None:
        await _unreserve(informers, *key, users[key])

    await for_each(pods, lambda pod: retry_on_conflict(undo_pod, pod), persist=True)
    await for_each(users, lambda key: retry_on_conflict(undo_claim, key), persist=True)


async def _unreserve(informers: Informers, namespace: str, name: str, pods: dict[str, Pod]) -> None:
    """Remove these pods' reservations from a claim, and its allocation if none remain."""
    raw = await informers.client.get(CLAIMS.path(namespace, name))
    if raw is None:
        return
    informers.claims.observe(raw)
    claim = Claim.from_json(raw)
    others = [user.to_json() for user in claim.reserved_for if user.uid not in pods]
    if len(others) == len(claim.reserved_for):
        return
    if others or claim.allocation is None or names.CLAIM_FINALIZER not in claim.finalizers:
        await _patch_claim(informers, claim, status={"reservedFor": others})
        return
    # The scheduler can miss a claim going from one device to another, so for a while this one must not.
    undone = msgspec.json.encode({"at": time.time(), "devices": claim.allocation.devices}).decode()
    claim = await _patch_claim(informers, claim, {"annotations": {names.UNDONE: undone}})
    claim = await _patch_claim(
        informers, claim, status=dict.fromkeys(("reservedFor", "allocation", "devices"))
    )
    finalizers = [finalizer for finalizer in claim.finalizers if finalizer != names.CLAIM_FINALIZER]
    await _patch_claim(informers, claim, {"finalizers": finalizers})
    if claim.owner and claim.owner.uid in pods:
        try:
            await _replace_claim(informers, pods[claim.owner.uid], raw)
        except ApiError as error:
            log.info("undone claim is kept", claim=f"{namespace}/{name}", cause=error.message)


async def _replace_claim(informers: Informers, pod: Pod, old: Json) -> None:
    """Give the pod a copy of the claim that its template made, so that it need not wait for other devices.

    Deleting the claim alone would not do: Kubernetes' controller remembers what it made for an hour, and
    hands the pod the deleted claim again.
    """
    client, metadata = informers.client, old["metadata"]
    entry = next((entry for entry, name in pod.claim_names if name == metadata["name"]), None)
    if entry is None:
        return
    notes = {k: v for k, v in metadata.get("annotations", {}).items() if not k.startswith(names.PREFIX)}
    copy = {
        "namespace": pod.namespace,
        "generateName": metadata.get("generateName") or f"{metadata['name']}-",
        "labels": metadata.get("labels"),
        "annotations": notes,
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        ],
    }
    new = await client.create(CLAIMS, {"metadata": copy, "spec": old["spec"]})
    informers.claims.observe(new)
    link = {"resourceClaimStatuses": [{"name": entry, "resourceClaimName": new["metadata"]["name"]}]}
    path = PODS.path(pod.namespace, pod.name, "status")
    informers.pods.observe(
        await client.patch(path, {"metadata": {"uid": pod.uid}, "status": link}, STRATEGIC)
    )
    await client.delete(CLAIMS.path(pod.namespace, metadata["name"]), metadata["uid"])


async def _unpin(informers: Informers, pod: Pod, stay_nominated: bool) -> Json:
    patch = {
        "metadata": {
            "resourceVersion": str(pod.version),
            "annotations": {names.PLACEMENT: None, names.NODE: None},
        },
        "status": {} if stay_nominated else {"nominatedNodeName": None},
    }
    return await informers.client.patch(PODS.path(pod.namespace, pod.name, "status"), patch)


async def _patch_claim(
    informers: Informers,
    claim: Claim,
    metadata: Json | None = None,
    status: Json | None = None,
    **params: str,
) -> Claim:
    """Change the metadata or the status of exactly this version of the claim."""
    patch: Json = {"metadata": {"uid": claim.uid, "resourceVersion": str(claim.version), **(metadata or {})}}
    path = CLAIMS.path(claim.namespace, claim.name, "status" if status else "")
    try:
        raw = await informers.client.patch(path, patch | {"status": status} if status else patch, **params)
    except ApiError as error:
        respelled = error.status == 422 and "field is immutable" in error.message
        if not respelled or "allocation" in (status or {}):
            raise
        users = status["reservedFor"] if status else None
        raw = await update_claim(informers.client, path, patch["metadata"], users, **params)
    if status:
        informers.claims.observe(raw)
    return Claim.from_json(raw)
