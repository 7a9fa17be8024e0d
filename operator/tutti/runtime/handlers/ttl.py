"""Deletes a finished PodGroup once its time to live has passed, as the TTL-after-finished controller does."""

import time

import kopf

from tutti.cluster import owners
from tutti.cluster.client import Client
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.phases import FINISHED, Phase
from tutti.model.pods import Pod
from tutti.model.resources import POD_GROUPS, PODS
from tutti.policy.expiry import earliest_expiry, expires_at
from tutti.policy.world import World
from tutti.runtime.handlers.registry import Context, Request, reconciler

# A field selector has no "or", and an absent field equals the empty string.
_FINISHED_WITH_TTL = ",".join(
    [
        "spec.ttlSecondsAfterFinished!=",
        "status.phase!=",
        *(f"status.phase!={phase}" for phase in Phase if phase not in FINISHED),
    ]
)


@reconciler(POD_GROUPS, field_selector=_FINISHED_WITH_TTL)
async def expire(context: Context, request: Request) -> float | None:
    informers, client = context.informers, context.informers.client
    await informers.groups.reached(request.version)
    group = informers.groups.get(request.namespace, request.name)
    if group is None or group.uid != request.uid or (earliest := earliest_expiry(group)) is None:
        return None
    if (wait := earliest - time.time()) > 0:
        return wait
    gang = await _read_gang(informers, group)
    deadline = expires_at(gang)
    if deadline is None or deadline > time.time() or await _has_more_to_run(client, gang):
        # What it waits for may change with no event on the PodGroup.
        raise kopf.TemporaryError("the PodGroup is still needed")
    if gang.workload:
        await owners.record_outcome(client, gang.workload, group.name, group.status.phase)
    # The version keeps a gang that has been retried, or given more time, in the meantime.
    unchanged = {"uid": group.uid, "resourceVersion": str(group.version)}
    await client.delete(POD_GROUPS.path(group.namespace, group.name), preconditions=unchanged)
    return None


async def _read_gang(informers: Informers, group: PodGroup) -> Gang:
    """The group with its workload, and with its pods as the API server has them now."""
    selector = f"{names.POD_GROUP}={group.name}"
    pods = await informers.client.items(PODS, group.namespace, labelSelector=selector)
    owner = group.owner
    workloads = [
        workload
        for informer in informers.all
        if owner and informer.resource.kind == owner.kind
        if (workload := informer.get(group.namespace, owner.name))
    ]
    return World.of([*workloads, group, *map(Pod.from_json, pods)]).gangs[group.uid]


async def _has_more_to_run(client: Client, gang: Gang) -> bool:
    """Whether an owner of the pods is unfinished: a gang looks finished between two waves of a Job."""
    if gang.roles or gang.status.reason:
        return False
    found = await owners.find_owners(client, gang)
    return not all([await owners.ending_of(client, gang.group.namespace, owner) for owner in found])
