"""What the scheduler would do, for commands. They run the real scheduler on a `World` of their own."""

import math
from dataclasses import dataclass, replace

from tutti.fit.demand import Demand, Unknown
from tutti.fit.long_searches import Findings
from tutti.fit.simulator import Simulator
from tutti.model.duration import format_duration
from tutti.model.gang import Gang
from tutti.model.gang_status import Notice
from tutti.policy.scheduling.provisioning import progress
from tutti.policy.scheduling.quota.ordinary_usage import OrdinaryUsage
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.queue_config import QueueConfigs, expected_end
from tutti.policy.scheduling.requests.request import Request, request_of
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes
from tutti.policy.scheduling.requests.staged_fit import later_demand
from tutti.policy.scheduling.scheduler import Scheduler
from tutti.policy.verdicts import Admission, Verdict, Wait
from tutti.policy.world import World

__all__ = ["Forecast", "demands_of", "expected_end", "forecast", "queue_usage_of", "request_on_open_nodes"]

# The operator spreads many gangs, and costly searches, over several passes.
_MOST_PASSES = 1000
_HORIZON_SECONDS = 2.0


@dataclass(frozen=True)
class Forecast:
    """The scheduler's next decision on one gang."""

    admission: Admission | None
    """Set if the gang would start now."""
    wait: Wait | None
    """Why the gang would wait. None if it would start, or has nothing to place."""
    evictions: dict[str, Notice]
    """By victim UID: the notices that would be given for the gang."""
    estimated_start: float | None = None
    """By when the gang should start, if it would wait. Only a thorough forecast has this."""


def request_on_open_nodes(world: World, gang: Gang, now: float) -> Request | None:
    """The gang's request, kept off the nodes that Reservations close to it. None if it asks for nothing."""
    request = request_of(world, QueueConfigs(world), gang)
    if not isinstance(request, Request):
        return None
    return request.kept_off(ReservedNodes(world, gang, request.queue, now).closed)


def demands_of(world: World, gang: Gang, now: float) -> list[Demand]:
    """What the gang asks to have placed, one for each stage. Empty if it cannot ask yet, or needs nothing."""
    if (request := request_on_open_nodes(world, gang, now)) is None:
        return []
    return [request.demand, *(later_demand(request.demand, stage, ()) for stage in request.later)]


def queue_usage_of(world: World, configs: QueueConfigs) -> QueueUsage:
    """What the pods of each queue hold now."""
    usage = QueueUsage(world, configs, HeldCapacity(world))
    for uid in world.gangs:
        usage.invalidate(uid)
    usage.refresh()
    OrdinaryUsage(world, configs, usage).refresh()
    return usage


def forecast(world: World, uid: str, now: float, *, thoroughly: bool = False) -> Forecast:
    """What the operator would do next with this gang. The world is left as it was.

    With `thoroughly`, the gang gets its first long search, if it needs one, and an estimate of its start.
    """
    scheduler, verdicts, admissions = (
        Scheduler("forecast", estimating=False),
        dict[str, Verdict](),
        list[Admission](),
    )
    at, may_search, estimate = now, thoroughly, None
    try:
        for _ in range(_MOST_PASSES):
            plan = scheduler.plan(world, set(), at)
            verdicts |= plan.verdicts
            admissions += plan.admissions
            if search := world.simulator.long_searches.to_send():
                pods = {pod.uid for pod in world.gangs[uid].pods}
                is_own = search.demand.pods[0].uid in pods or search.demand.pods[0].uid.startswith(f"{uid}/")
                findings = Simulator.answer(search) if may_search and is_own else Findings(Unknown(""))
                world.simulator.end_long_search(search, findings)
                may_search &= not is_own or world.simulator.long_searches.was_decided
                plan.wake_at = at
            at = max(at, math.inf if plan.wake_at is None else plan.wake_at)
            if at > now + _HORIZON_SECONDS or any(each.placement.gang_uid == uid for each in admissions):
                break
        if thoroughly and all(each.placement.gang_uid != uid for each in admissions):
            estimate = scheduler.estimate(uid, now)
    finally:
        for admission in admissions:
            world.end(admission.placement)
    notices = {victim: v.notice for victim, v in verdicts.items() if v.notice and v.notice.for_uid == uid}
    own = next((admission for admission in admissions if admission.placement.gang_uid == uid), None)
    wait = None if own or uid not in verdicts else _wait_of(world.gangs[uid], verdicts[uid], now)
    return Forecast(own, wait, notices, estimate)


def _wait_of(gang: Gang, verdict: Verdict, now: float) -> Wait | None:
    """Why the gang would wait. An order that only the forecast has placed has no deadline or answer yet."""
    wait, order, stored = verdict.wait, verdict.order, gang.status.provisioning
    if not (wait and order and order.is_open) or (stored and stored.since == order.since):
        return wait
    timeout = format_duration(order.until - order.since)
    would = f"It would order nodes {order.describe_request()}, and wait up to {timeout} for them."
    if order.fitting:
        would += f" There is room for {order.fitting} of those pods already."
    return replace(wait, message=wait.message.replace(progress.wait_of(order, now).message, would))
