"""A gang must stay within the limits of its queue's levels, and may borrow only if it can be reclaimed.

A flavor's quota holds on its nodes only, so a gang that would exceed it is placed elsewhere if it can be.
A flavor on which its guarantee would cover the gang is tried first.
"""

from collections.abc import Iterable
from functools import partial

from tutti.model.selectors import NodeSelector
from tutti.policy.scheduling.amounts import Amounts, is_flavor_key
from tutti.policy.scheduling.checks.base import NodeRestriction, UsageLimit
from tutti.policy.scheduling.checks.flavors import off_flavor, on_idle_guarantee, outside_unaffordable_flavors
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.quota.limits import QuotaExcess
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment


class QueueQuotaCheck(UsageLimit, NodeRestriction):
    def is_configured(self, context: CycleContext) -> bool:
        return bool(context.world.queues)

    def excess(self, context: CycleContext, request: Request, usage: Amounts) -> QuotaExcess | None:
        return context.quota.excess(request, context.queue_usage.added_by(request, usage))

    def applies_to(self, context: CycleContext, request: Request) -> bool:
        levels = context.configs.levels
        if not levels.flavor_keys:
            return False
        limited = (name for level in request.queue.levels for name in level.limit)
        return any(map(is_flavor_key, (*limited, *(levels.promised if request.unreclaimable else ()))))

    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        if not context.configs.levels.flavor_keys:
            return None
        added = context.queue_usage.added_by(request, assignment.usage)
        return off_flavor(context, request, assignment, context.quota.excesses(request, added))

    def preferred(self, context: CycleContext, request: Request) -> frozenset[str]:
        return on_idle_guarantee(context, request)

    def for_new_nodes(self, context: CycleContext, request: Request, need: Amounts) -> Iterable[NodeSelector]:
        return outside_unaffordable_flavors(context, need, partial(context.quota.excesses, request))
