"""A gang that cannot be reclaimed must leave other queues the nodes that their guarantees need."""

from tutti.model.phases import Reason
from tutti.policy.scheduling.checks.base import NodeRestriction
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.verdicts import Wait

_ONLY_BY_BORROWING = Wait(
    Reason.QUOTA_EXCEEDED,
    "It fits only on nodes that are guaranteed to another queue, which only a preemptible gang of a "
    "reclaimable queue may borrow.",
)


class GuaranteedPoolsCheck(NodeRestriction):
    def applies_to(self, context: CycleContext, request: Request) -> bool:
        return bool(context.pools.affecting(request))

    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        found = context.pools.unaffordable(request, assignment.assignments)
        return found and Exclusion(found.nodes, _ONLY_BY_BORROWING, in_part=found)
