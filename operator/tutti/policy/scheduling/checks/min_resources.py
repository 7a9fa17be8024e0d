"""A gang must leave free what admitted gangs have yet to use of their minResources."""

from tutti.model.phases import Reason
from tutti.model.wording import and_more
from tutti.policy.scheduling.amounts import Amounts, Pool, describe, overlap, total
from tutti.policy.scheduling.checks.base import NodeRestriction
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.quota.holders import Kept
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.verdicts import Wait


class MinResourcesCheck(NodeRestriction):
    def applies_to(self, context: CycleContext, request: Request) -> bool:
        # A running job must not be stopped for the sake of pods that may never come.
        return request.purpose is not Purpose.REPLENISH and context.queue_usage.any_kept

    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        if not self.applies_to(context, request):
            return None
        simulator, own_pool, kept = context.world.simulator, request.queue.pool, context.queue_usage.kept()
        for pool in sorted({(), own_pool, *(each.queue.pool for each in kept)}, reverse=True):
            inside = [each for each in kept if set(pool) <= set(each.queue.pool)]
            if not inside or overlap(pool, own_pool) is None:
                continue
            nodes, taken = simulator.nodes_in(dict(pool)), assignment.usage
            if not set(pool) <= set(own_pool):
                taken = simulator.usage([each for each in assignment.assignments if each.node in nodes])
            if wait := _shortage(context, request, pool, taken, inside):
                return Exclusion(nodes, wait)
        return None


def _shortage(
    context: CycleContext, request: Request, pool: Pool, taken: Amounts, kept: list[Kept]
) -> Wait | None:
    """None if the pool still has what is `kept` on it once the request has `taken` its part."""
    own = next((each for each in kept if each.gang.uid == request.gang.uid), None)
    for name in sorted(taken.keys() & total(each.amounts for each in kept).keys()):
        others = [each for each in kept if each is not own and name in each.amounts]
        if own and taken[name] <= own.amounts.get(name, 0):
            # If a node or other pods have taken room away, the gangs must not wait for each other.
            others = [each for each in others if each.order < own.order]
        amount = sum(each.amounts[name] for each in others)
        free = context.world.simulator.free(dict(pool), cordoned=False).get(name, 0)
        if others and free - taken[name] < amount:
            who = mention(others[0].gang, others[0].queue, request.gang)
            who = and_more(who, len(others) - 1)
            return Wait(
                Reason.INSUFFICIENT_CAPACITY,
                f"It needs {describe(name, taken[name])}, and what is free is kept for the minResources of "
                f"{who}: {describe(name, min(amount, free))} of {describe(name, free)}.",
            )
    return None
