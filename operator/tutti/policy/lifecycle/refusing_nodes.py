"""Nodes whose kubelet has refused a member. The gang keeps off each for a backoff that doubles.

A controller replaces a refused pod at once, and the node still looks free, so the gang would otherwise leave
failed pods behind as fast as they can be made.
"""

import math

from tutti.model.gang import Gang
from tutti.model.gang_status import MAX_REFUSING_NODES, PodGroupStatus, RefusingNode
from tutti.model.updates import updated
from tutti.policy.backoff import doubled
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.diagnosis import trouble_of
from tutti.policy.lifecycle.retries import LONGEST_BACKOFF

# A refusal may only be a lost race, so the first backoff ends before the default backstop does.
_FIRST_BACKOFF = 5.0
# A refusal this long after the one before starts again from the first backoff.
_FORGOTTEN_SECONDS = 6 * LONGEST_BACKOFF


def nodes_in_backoff(gang: Gang) -> tuple[RefusingNode, ...]:
    """The nodes that the gang must keep off now. The scheduler sees a refusal before it is stored."""
    stored = {each.node: each for each in gang.status.refusing_nodes if each.retry_at is not None}
    return tuple((_new_refusals(gang, gang.status) | stored).values())


def track_refusing_nodes(context: StepContext) -> None:
    """Begin a backoff for each new refusal, and end those that are over."""
    new = _new_refusals(context.gang, context.status)
    if not new and not context.status.refusing_nodes:
        return
    entries = {each.node: each for each in context.status.refusing_nodes}
    for node, refusal in new.items():
        entries[node] = _after(entries.get(node), refusal, context.now)
    latest = sorted(entries.values(), key=lambda each: (each.refused_at, each.node))[-MAX_REFUSING_NODES:]
    context.set(
        refusing_nodes=tuple(
            updated(each, retry_at=None) if each.retry_at and context.is_past(each.retry_at) else each
            for each in latest
        )
    )


def _after(earlier: RefusingNode | None, refusal: RefusingNode, now: float) -> RefusingNode:
    if earlier and earlier.retry_at is not None:
        # This pod was placed before the backoff began.
        return updated(refusal, backoffs=earlier.backoffs, retry_at=earlier.retry_at)
    before = (
        earlier.backoffs if earlier and refusal.refused_at - earlier.refused_at < _FORGOTTEN_SECONDS else 0
    )
    return updated(
        refusal, backoffs=before + 1, retry_at=now + doubled(_FIRST_BACKOFF, before, LONGEST_BACKOFF)
    )


def _new_refusals(gang: Gang, status: PodGroupStatus) -> dict[str, RefusingNode]:
    """By node, the latest refusal that the status does not count yet. Refused pods stay around for long."""
    counted = {each.node: each.refused_at for each in status.refusing_nodes}
    dropped = min(counted.values()) if len(counted) >= MAX_REFUSING_NODES else -math.inf
    found = {}
    for pod in (*gang.incidents, *gang.pods):
        if pod.progress.rejected and (at := pod.progress.bound_at or pod.created) > counted.get(
            pod.node, dropped
        ):
            counted[pod.node] = at
            found[pod.node] = RefusingNode(node=pod.node, message=trouble_of(pod) or "", refused_at=at)
    return found
