"""No gang starts or grows while the GPU time of its queue, or of an ancestor, is spent."""

from typing import NamedTuple

from tutti.model.phases import Reason
from tutti.model.queue_rules import Budget
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.checks.base import UsageLimit
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.quota.gpu_time import describe_exhausted
from tutti.policy.scheduling.quota.limits import part_of
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.verdicts import Wait


class BudgetExcess(NamedTuple):
    queue: str
    budget: Budget
    renewed_at: float

    @property
    def ever(self) -> bool:
        """No gang's end would help, so nothing is kept or evicted for this one meanwhile."""
        return False

    def wait(self, request: Request) -> Wait:
        message = describe_exhausted(self.queue, self.budget, self.renewed_at)
        until = self.renewed_at if self.budget.gpu_hours else None
        return Wait(Reason.BUDGET_EXHAUSTED, message + part_of(request.queue, self.queue), until=until)


class BudgetCheck(UsageLimit):
    def is_configured(self, context: CycleContext) -> bool:
        return bool(context.gpu_times.exhausted)

    def excess(self, context: CycleContext, request: Request, usage: Amounts) -> BudgetExcess | None:
        exhausted = context.gpu_times.exhausted
        # A gang that others are being evicted for must start, or they would go in vain.
        if not exhausted or request.purpose < Purpose.START or request.gang.status.is_preemptor:
            return None
        found = (
            BudgetExcess(level.queue, level.budget, exhausted[level.name])
            for level in request.queue.levels
            if level.budget and level.name in exhausted
        )
        return max(found, key=lambda excess: excess.renewed_at, default=None)
