"""Drains and announced maintenance: a gang that needs the members on such a node gets notice, and moves."""

from collections.abc import Collection

from tutti.model.gang import Gang
from tutti.model.gang_status import MAX_NAMED, StopNotice
from tutti.model.phases import Cause, Phase
from tutti.model.updates import updated
from tutti.policy.lifecycle import node_failures, notices
from tutti.policy.lifecycle.context import StepContext, StepInputs
from tutti.policy.node_health.monitor import MAINTENANCE_MARGIN_SECONDS
from tutti.policy.quorum import lacking_beside
from tutti.policy.world import World


def move_off_nodes(context: StepContext, inputs: StepInputs) -> None:
    notice = notices.notice_for(context, Cause.NODE_MAINTENANCE)
    if not (notice or context.nodes.evictions or context.nodes.health):
        return
    seconds = notice_seconds(inputs.world, context.gang)
    drained, announced = _drained_nodes(context, notice), _announced_nodes(context, seconds)
    if not drained and not announced:
        notices.withdraw(context, Cause.NODE_MAINTENANCE)
        return
    why = f"Node {min(drained)} is being drained" if drained else f"Node {min(announced)} is to be maintained"
    message = notice.message if notice else f"{why}, so the gang moves. No retry is spent."
    notices.stop_after_notice(context, Cause.NODE_MAINTENANCE, message, Phase.PENDING, seconds)
    if context.status.release:
        # Whoever asked for the eviction may not have cordoned the node.
        node_failures.avoid(context, drained)
    else:
        _note_drain(context, drained)


def notice_seconds(world: World, gang: Gang) -> float:
    """A gang that has not been whole has nothing to save."""
    seconds = world.queue_spec_of(gang).notice_seconds if gang.status.phase is Phase.RUNNING else 0
    return max(seconds, notices.LEAST_NOTICE_SECONDS)


def can_do_without(gang: Gang, uids: Collection[str]) -> bool:
    """Whether these pods belong to a service, are a gang of one, or are an elastic gang's surplus."""
    if gang.status.service or gang.is_single_pod or all(pod.endless for pod in gang.placed):
        return True
    return is_surplus(gang, uids)


def is_surplus(gang: Gang, uids: Collection[str]) -> bool:
    """Whether the gang keeps its minimum without these pods."""
    placed, running = ([pod for pod in pods if pod.uid not in uids] for pods in (gang.placed, gang.running))
    if not placed or lacking_beside(gang, placed).size:
        return False
    return lacking_beside(gang, running).size <= lacking_beside(gang, gang.running).size


def _drained_nodes(context: StepContext, notice: StopNotice | None) -> set[str]:
    index, placed = context.nodes, context.gang.placed
    nodes = {pod.node for pod in placed if pod.uid in index.evictions}
    if notice:
        # A new leader knows of the requests only from the notice.
        staying = (pod for pod in placed if pod.node in notice.drained)
        nodes |= {pod.node for pod in staying if not notice.cordoned or index.is_closed_to(pod)}
    return nodes


def _announced_nodes(context: StepContext, seconds: float) -> set[str]:
    times = {pod.node: context.nodes.maintenance_at(pod.node) for pod in context.gang.placed}
    due = {
        node
        for node, at in times.items()
        if at is not None and context.is_past(at - seconds - MAINTENANCE_MARGIN_SECONDS)
    }
    there = {pod.uid for pod in context.gang.placed if pod.node in due}
    return set() if not due or can_do_without(context.gang, there) else due


def _note_drain(context: StepContext, drained: set[str]) -> None:
    closed = [context.nodes.is_closed_to(pod) for pod in context.gang.placed if pod.node in drained]
    context.set(
        stop_notices=tuple(
            updated(each, drained=tuple(sorted(drained))[:MAX_NAMED], cordoned=bool(closed) and all(closed))
            if each.cause is Cause.NODE_MAINTENANCE
            else each
            for each in context.status.stop_notices
        )
    )
