"""Pins each pod of a committed placement to its node and lifts its gate, in one patch."""

import time
from collections.abc import Mapping, Sequence

from tutti.cluster.client import MERGE, STRATEGIC, ApiError
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.model.provisioning.api import OrderState
from tutti.model.provisioning.manifests import order_name
from tutti.model.raw import NO_FIELD_MANAGERS, Json
from tutti.model.resources import PODS
from tutti.runtime.tasks import for_each, retry_transient

_PATIENCE_SECONDS = 20.0
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


async def ungate(informers: Informers, assignments: Sequence[Assignment], stored: Mapping[str, Json]) -> None:
    """`stored` has the pods that need not be read again. One pod's refusal does not keep back the others."""
    # After this the gang is stepped again, and a repair ungates the remaining pods.
    deadline = time.monotonic() + _PATIENCE_SECONDS

    async def ungate_one(assignment: Assignment) -> None:
        if raw := stored.get(assignment.pod.uid):
            try:
                return await _patch(informers, assignment, raw["spec"], untrack=raw["untrack"])
            except ApiError:
                pass  # The pod changed or went, or the answer was lost: look at it.
        return await retry_transient(lambda: _ungate_afresh(informers, assignment), until=deadline)

    for wave in _waves(assignments):
        await for_each(wave, ungate_one, persist=True)


def ungate_patch(uid: str, node: str, spec: Json) -> tuple[Json, str]:
    """Returns the patch and its type. The API allows only additions to a gated pod's own affinity terms."""
    pin = {"key": "metadata.name", "operator": "In", "values": [node]}
    own = (((spec.get("affinity") or {}).get("nodeAffinity") or {}).get(_REQUIRED) or {}).get(
        "nodeSelectorTerms"
    )
    # An empty term matches no node, and must go on matching none.
    terms = [
        term | {"matchFields": [*term.get("matchFields", ()), pin]} if term else term for term in own or ()
    ]
    affinity = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms or [{"matchFields": [pin]}]}}}
    # Gates can only ever be removed, so if ours is the only one it stays the only one.
    alone = len(spec.get("schedulingGates") or ()) == 1
    gates = None if alone else [{"name": names.GATE, "$patch": "delete"}]
    patch = {"metadata": {"uid": uid}, "spec": {"schedulingGates": gates, "affinity": affinity}}
    return patch, MERGE if alone else STRATEGIC


async def _patch(informers: Informers, assignment: Assignment, spec: Json, *, untrack: bool = False) -> None:
    patch, kind = ungate_patch(assignment.pod.uid, assignment.node, spec)
    if untrack and kind == MERGE:
        patch["metadata"] |= NO_FIELD_MANAGERS
    if consumer := _consumer_annotations(informers, assignment.pod):
        patch["metadata"]["annotations"] = consumer
    informers.pods.observe(
        await informers.client.patch(PODS.path(assignment.pod.namespace, assignment.pod.name), patch, kind)
    )


def _consumer_annotations(informers: Informers, pod: Pod) -> dict[str, str]:
    """What tells an autoscaler that the pod uses the nodes of a ProvisioningRequest, and needs no others."""
    group = informers.groups.get(pod.namespace, pod.gang)
    order = group.status.provisioning if group else None
    if order is None or order.state is not OrderState.USED or order.class_name is None:
        return {}
    return {names.CONSUMES_REQUEST: order_name(pod.gang, order.id), names.REQUEST_CLASS: order.class_name}


async def _ungate_afresh(informers: Informers, assignment: Assignment) -> None:
    raw = await informers.client.get(PODS.path(assignment.pod.namespace, assignment.pod.name))
    if raw is None or raw["metadata"]["uid"] != assignment.pod.uid:
        return
    informers.pods.observe(raw)
    still_held = (raw["metadata"].get("annotations") or {}).get(names.NODE) == assignment.node
    if still_held and {"name": names.GATE} in (raw["spec"].get("schedulingGates") or ()):
        try:
            await _patch(informers, assignment, raw["spec"])
        except ApiError as error:
            if error.status == 409:
                raise ApiError(429, error.message) from error
            if error.status != 404:
                raise


def _waves(assignments: Sequence[Assignment]) -> list[Sequence[Assignment]]:
    """Pods that others have affinity to go first: the scheduler would refuse the others until then."""
    followers = {assignment.pod.needs for assignment in assignments if assignment.pod.needs.affinity}
    if not followers:
        return [assignments]
    leaders = [
        assignment
        for assignment in assignments
        if not assignment.pod.needs.affinity and any(needs.follows(assignment.pod) for needs in followers)
    ] or [assignments[0]]
    first = {assignment.pod.uid for assignment in leaders}
    return [leaders, [assignment for assignment in assignments if assignment.pod.uid not in first]]
