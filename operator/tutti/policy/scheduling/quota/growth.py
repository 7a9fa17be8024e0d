"""How far a running gang may grow within its queue's guarantee.

That much comes before gangs that borrow, and may be reclaimed from them. The rest takes only spare room.
"""

from bisect import bisect_left
from dataclasses import replace

from tutti.fit.simulator import Simulator
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import least_usage


def guaranteed_growth(simulator: Simulator, quota: Quota, request: Request) -> int:
    """How many of the request's pods the guarantee covers. 0 if the request is not for further pods."""
    demand = request.demand
    if not request.is_extra or not request.queue.has_guarantee:
        return 0

    def exceeds(count: int) -> bool:
        return not quota.is_guaranteed(request.queue, least_usage(simulator, replace(demand, minimum=count)))

    most = min(len(demand.pods), demand.maximum or len(demand.pods))
    return bisect_left(range(1, most + 1), True, key=exceeds)
