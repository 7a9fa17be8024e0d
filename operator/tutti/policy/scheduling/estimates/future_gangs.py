"""Gangs as they will be once they have started, or have been evicted and queued again."""

from collections.abc import Sequence
from dataclasses import replace

from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus
from tutti.model.phases import Phase
from tutti.model.placement import Assignment
from tutti.model.pods import PodPhase
from tutti.model.updates import updated
from tutti.policy.lifecycle.usage import counted_up_to
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Purpose, Request, demand_for
from tutti.policy.scheduling.requests.stages import lacking_now, plan_stages


def started(gang: Gang, assignments: Sequence[Assignment], at: float) -> Gang:
    """The gang with these pods running too, from that time."""
    running = (
        replace(each.pod, node=each.node, gates=(), planned=False, phase=PodPhase.RUNNING)
        for each in assignments
    )
    status = counted_up_to(gang.status, at)
    status = updated(status, phase=Phase.RUNNING, admitted_at=status.admitted_at or at)
    return replace(_with_status(gang, status), pods=(*gang.placed, *running))


def growth(request: Request, gang: Gang, assignments: Sequence[Assignment]) -> Request | None:
    """The request for the pods that were left over when `gang` got these assignments. None if none were."""
    placed = {each.pod.uid for each in assignments}
    left = tuple(pod for pod in request.demand.pods if pod.uid not in placed)
    least = gang.spec.segment.size if gang.spec.segment else 1
    if len(left) < least:
        return None
    demand = demand_for(gang, request.queue, left, least)
    return Request(gang, request.queue, Purpose.GROW, demand, (), request.priority, request.may_preempt)


def requeued(configs: QueueConfigs, gang: Gang, at: float) -> Request | None:
    """The request of the gang's next attempt. None unless templates show what its pods will be."""
    if not gang.roles or any(role.upfront < role.count for role in gang.roles):
        return None
    attempt, queue = gang.status.attempt + 1, configs.queue_of(gang)
    stand_ins = plan_stages(gang, {role.name: role.count for role in gang.roles})[0].pods
    pods = tuple(replace(pod, uid=f"{pod.uid}/{attempt}") for pod in stand_ins)
    status = updated(
        counted_up_to(gang.status, at), phase=Phase.PENDING, attempt=attempt, admitted_at=None, notice=None
    )
    waiting = replace(_with_status(gang, status), pods=())
    lacking = lacking_now(waiting)
    demand = demand_for(waiting, queue, pods, max(1, lacking.size), role_minimums=dict(lacking.roles))
    priority, may_preempt = configs.priority(gang, queue), configs.may_preempt(gang)
    return Request(waiting, queue, Purpose.START, demand, (), priority, may_preempt)


def _with_status(gang: Gang, status: PodGroupStatus) -> Gang:
    return replace(gang, group=replace(gang.group, status=status))
