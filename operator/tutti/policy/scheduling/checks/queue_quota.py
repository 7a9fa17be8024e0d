"""A gang must stay within its queue's limit, and may borrow guarantees only if it can be reclaimed."""

from tutti.policy.scheduling.amounts import Amounts, beyond
from tutti.policy.scheduling.checks.base import UsageLimit
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.quota.limits import QuotaExcess
from tutti.policy.scheduling.requests.request import Request


class QueueQuotaCheck(UsageLimit):
    def is_configured(self, context: CycleContext) -> bool:
        return bool(context.world.queues)

    def excess(self, context: CycleContext, request: Request, usage: Amounts) -> QuotaExcess | None:
        # Capacity that the gang holds for these pods is charged to the queue already.
        if held := context.held_capacity.of(request.gang.uid):
            roles = {pod.role for pod in request.demand.pods}
            charged = context.world.simulator.usage([each for each in held if each.pod.role in roles])
            usage = beyond(usage, charged)
        if (holder := context.queue_usage.holders.get(request.gang.uid)) and holder.unused:
            usage = beyond(usage, holder.unused)
        return context.quota.excess(request, usage)
