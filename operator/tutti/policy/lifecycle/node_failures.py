"""Members that fail on a node: the gang avoids that node, and may give it a strike.

Most failures are the job's own, so a strike takes more than a failure. An image that cannot be pulled gives
none. A container that exits gives one only if it is the first of its gang to do so, while members on other
nodes run. And a gang that soon fails on another node takes its strikes back.
"""

from collections.abc import Iterable

from tutti.model.gang import Gang
from tutti.model.gang_status import MAX_NAMED, NodeStrike
from tutti.model.history.status import Action
from tutti.model.phases import Cause
from tutti.model.pods import Pod, PodPhase
from tutti.model.updates import updated
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.diagnosis import is_being_prepared, trouble_of

_SAME_FAILURE_SECONDS = 3600.0
# A fault that is reported wrongly, or that returns wherever the gang goes, must not restart it for ever.
_MOST_FREE_RESTARTS, _FREE_RESTARTS_SECONDS = 8, 6 * 3600.0


def nodes_to_avoid(gang: Gang) -> frozenset[str]:
    """The scheduler sees a replacement before the failure that led to it is stored."""
    return frozenset((*gang.status.avoid_nodes, *(pod.node for pod in _failed_members(gang))))


def note_failed_members(context: StepContext) -> None:
    """Avoid a node as soon as a member fails or is rejected there, as a controller may replace it at once."""
    pods, avoided = _failed_members(context.gang), context.status.avoid_nodes
    new = [pod for pod in pods if pod.node not in avoided]
    # In a full list, each would push out another.
    if new and (len(avoided) < MAX_NAMED or len(new) == len(pods)):
        avoid_nodes_of(context, new)
        avoid(context, {pod.node for pod in new if pod.progress.rejected})


def avoid_nodes_of(context: StepContext, pods: Iterable[Pod]) -> None:
    """Have replacements and later attempts avoid the nodes of these faulty pods."""
    pods = tuple(pods)
    nodes = {pod.node or pod.pinned for pod in pods} - {""}
    # A fault on every node of a gang says nothing about the nodes.
    if len(nodes) == 1 or not nodes >= {pod.node or pod.pinned for pod in context.gang.placed}:
        _strike(context, [pod for pod in pods if pod.node and pod.node not in context.status.avoid_nodes])
        avoid(context, nodes)


def avoid(context: StepContext, nodes: set[str]) -> None:
    earlier = [node for node in context.status.avoid_nodes if node not in nodes]
    context.set(avoid_nodes=(*earlier, *sorted(nodes))[-MAX_NAMED:])


def node_fault(context: StepContext) -> str:
    """Names a fault of one of the attempt's nodes, which excuses its failure. Empty if there is none."""
    gang, status = context.gang, context.status
    excused = [
        decision
        for decision in context.history.decisions
        if (decision.action, decision.cause) == (Action.STOPPED, Cause.NODE_FAULT)
        and decision.at > context.now - _FREE_RESTARTS_SECONDS
    ]
    if len(excused) >= _MOST_FREE_RESTARTS:
        return ""
    since = (
        status.shortfall.since if status.shortfall else status.stall.since if status.stall else context.now
    )
    pods = [pod for pod in gang.pods if gang.of_this_attempt(pod) and pod.phase is not PodPhase.SUCCEEDED]
    lost = (
        each for each in status.evicted_members if each.attempt == status.attempt and each.seen_at >= since
    )
    for node in sorted({pod.node for pod in pods if pod.node} | {each.node for each in lost}):
        if fault := context.nodes.fault_of(node, since):
            return f"node {node} is at fault ({fault})"
    return ""


def _failed_members(gang: Gang) -> list[Pod]:
    return [
        pod
        for pod in (*gang.incidents, *gang.pods)
        if (pod.progress.rejected or (pod.phase is PodPhase.FAILED and not _was_removed(pod)))
        and pod.node
        and gang.of_this_attempt(pod)
    ]


def _was_removed(pod: Pod) -> bool:
    return pod.deleting or pod.progress.evicted


def _strike(context: StepContext, pods: list[Pod]) -> None:
    earlier, shortfall, now = context.status.strikes, context.status.shortfall, context.now
    culprits = {pod.node: pod for pod in pods if _never_started(pod) or _ran_and_failed(pod)}
    # The other ranks fail after the first, wherever they are.
    if not culprits or (shortfall and any(strike.at >= shortfall.since for strike in earlier)):
        return
    recent = [each for each in earlier if each.at > now - _SAME_FAILURE_SECONDS and each.node not in culprits]
    alone = len(culprits) == 1 and any(pod.node not in culprits for pod in context.gang.running)
    new = [
        NodeStrike(
            node=node,
            at=now,
            cause=trouble_of(pod) or ("it did not start" if _never_started(pod) else "it did not join"),
            counts=not recent and (alone or _never_started(pod)),
        )
        for node, pod in sorted(culprits.items())
    ]
    kept = [updated(each, counts=False) if each in recent else each for each in earlier]
    context.set(strikes=(*(each for each in kept if each.node not in culprits), *new)[-MAX_NAMED:])


def _never_started(pod: Pod) -> bool:
    """Whether the node failed before anything of the job's own was needed."""
    return bool(pod.progress.rejected) or is_being_prepared(pod)


def _ran_and_failed(pod: Pod) -> bool:
    return not _was_removed(pod) and (pod.phase is not PodPhase.PENDING or pod.progress.crashing)
