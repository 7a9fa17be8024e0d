"""What the scheduler would do, for commands. They run the real scheduler on a `World` of their own."""

import math
from dataclasses import dataclass

from tutti.fit.demand import Demand, Unknown
from tutti.fit.long_searches import Findings
from tutti.fit.simulator import Simulator
from tutti.model.gang import Gang
from tutti.model.gang_status import Notice
from tutti.policy.scheduling.requests.queue_config import QueueConfigs, expected_end
from tutti.policy.scheduling.requests.request import Request, request_of
from tutti.policy.scheduling.requests.staged_fit import later_demand
from tutti.policy.scheduling.scheduler import Scheduler
from tutti.policy.verdicts import Admission, Verdict, Wait
from tutti.policy.world import World

__all__ = ["Forecast", "demands_of", "expected_end", "forecast"]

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


def demands_of(world: World, gang: Gang) -> list[Demand]:
    """What the gang asks to have placed, one for each stage. Empty if it cannot ask yet, or needs nothing."""
    request = request_of(world, QueueConfigs(world), gang)
    if not isinstance(request, Request):
        return []
    return [request.demand, *(later_demand(request.demand, stage, ()) for stage in request.later)]


def forecast(world: World, uid: str, now: float, *, thoroughly: bool = False) -> Forecast:
    """What the operator would do next with this gang. The world is left as it was.

    With `thoroughly`, the gang gets its first long search, if it needs one.
    """
    scheduler, verdicts, admissions = Scheduler("forecast"), dict[str, Verdict](), list[Admission]()
    at = now
    try:
        for _ in range(_MOST_PASSES):
            plan = scheduler.plan(world, set(), at)
            verdicts |= plan.verdicts
            admissions += plan.admissions
            if search := world.simulator.long_searches.to_send():
                pods = {pod.uid for pod in world.gangs[uid].pods}
                is_own = search.demand.pods[0].uid in pods or search.demand.pods[0].uid.startswith(f"{uid}/")
                findings = Simulator.answer(search) if thoroughly and is_own else Findings(Unknown(""))
                world.simulator.end_long_search(search, findings)
                thoroughly &= not is_own or world.simulator.long_searches.was_decided
                plan.wake_at = at
            at = max(at, math.inf if plan.wake_at is None else plan.wake_at)
            if at > now + _HORIZON_SECONDS or any(each.placement.gang_uid == uid for each in admissions):
                break
    finally:
        for admission in admissions:
            world.end(admission.placement)
    notices = {victim: v.notice for victim, v in verdicts.items() if v.notice and v.notice.for_uid == uid}
    own = next((admission for admission in admissions if admission.placement.gang_uid == uid), None)
    return Forecast(own, None if own else verdicts.get(uid, Verdict()).wait, notices)
