"""The ordered list of admission checks, and the code that runs it."""

from dataclasses import replace

from tutti.fit.demand import NoFit
from tutti.model.selectors import NodeSelector
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.checks.backfill import BackfillCheck
from tutti.policy.scheduling.checks.base import (
    AdmissionCheck,
    AssignmentCheck,
    NodeRestriction,
    Proposal,
    UsageLimit,
)
from tutti.policy.scheduling.checks.borrowing_windows import BorrowingWindowsCheck
from tutti.policy.scheduling.checks.budget import BudgetCheck
from tutti.policy.scheduling.checks.guaranteed_pools import GuaranteedPoolsCheck
from tutti.policy.scheduling.checks.min_resources import MinResourcesCheck
from tutti.policy.scheduling.checks.pending_pods import PendingPodsCheck
from tutti.policy.scheduling.checks.placeholders import PlaceholdersCheck
from tutti.policy.scheduling.checks.queue_quota import QueueQuotaCheck
from tutti.policy.scheduling.checks.refusing_nodes import RefusingNodesCheck
from tutti.policy.scheduling.checks.reservations import ReservationsCheck
from tutti.policy.scheduling.checks.resource_quota import ResourceQuotaCheck
from tutti.policy.scheduling.checks.terminating_victims import TerminatingVictimsCheck
from tutti.policy.scheduling.checks.undone_claims import UndoneClaimsCheck
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.queued_gang import Excess, Rejection, worst
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.world import World

CHECKS: tuple[type[AdmissionCheck], ...] = (
    ReservationsCheck,
    RefusingNodesCheck,
    GuaranteedPoolsCheck,
    MinResourcesCheck,
    BudgetCheck,
    QueueQuotaCheck,
    BorrowingWindowsCheck,
    ResourceQuotaCheck,
    BackfillCheck,
    PlaceholdersCheck,
    UndoneClaimsCheck,
    PendingPodsCheck,
    TerminatingVictimsCheck,
)


class AdmissionChecks:
    """One instance of each check in `CHECKS`. Each method gives the answer of the first that objects."""

    def __init__(self) -> None:
        self._all = [check() for check in CHECKS]
        self._restrictions = [check for check in self._all if isinstance(check, NodeRestriction)]
        self._limits = [check for check in self._all if isinstance(check, UsageLimit)]
        on_assignments = [check for check in self._all if isinstance(check, AssignmentCheck)]
        self._lasting = [check for check in on_assignments if not check.transient]
        self._transient = [check for check in on_assignments if check.transient]

    def changed(self, world: World, now: float) -> list[AdmissionCheck]:
        """The checks whose own inputs have changed since the last call."""
        return [check for check in self._all if check.has_changed(world, now)]

    def restricts_nodes(self, context: CycleContext, request: Request) -> bool:
        """True if any node restriction applies to the request."""
        return any(check.applies_to(context, request) for check in self._restrictions)

    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        """None if every node restriction accepts the assignment."""
        for check in self._restrictions:
            if exclusion := check.exclusion(context, request, assignment):
                return exclusion
        return None

    def avoided(self, context: CycleContext, request: Request) -> frozenset[str]:
        """The nodes that any node restriction would rather keep the gang off."""
        return frozenset().union(*(check.avoided(context, request) for check in self._restrictions))

    def preferred(self, context: CycleContext, request: Request) -> tuple[frozenset[str], ...]:
        """The nodes that each node restriction would have the gang try first, the most important first."""
        # Quota comes before Reservations, since a gang outside its guarantee may be evicted.
        return tuple(filter(None, (check.preferred(context, request) for check in self._restrictions[::-1])))

    def qualify(self, context: CycleContext, request: Request, refusal: NoFit) -> NoFit:
        """The refusal of a gang that would fit an idle cluster, as the node restrictions change it."""
        for check in self._restrictions:
            if wait := check.rules_out(context, request):
                return NoFit(wait.reason, wait.message)
        for check in self._restrictions:
            refusal = check.qualify(context, request, refusal)
        return refusal

    def closes_next_at(self, context: CycleContext, request: Request) -> float:
        """When time alone makes any node restriction close more nodes to the gang. Infinite if never."""
        return min(check.closes_next_at(context, request) for check in self._restrictions)

    def for_new_nodes(self, context: CycleContext, request: Request, need: Amounts) -> list[NodeSelector]:
        """What all node restrictions ask of nodes that are ordered for the gang."""
        return [each for check in self._restrictions for each in check.for_new_nodes(context, request, need)]

    def has_limits(self, context: CycleContext) -> bool:
        """True if any usage limit is configured."""
        return any(check.is_configured(context) for check in self._limits)

    def excess(self, context: CycleContext, request: Request, usage: Amounts) -> Excess | None:
        """None if the usage is within every limit. One that no gang's end can cure is preferred."""
        return worst(check.excess(context, request, usage) for check in self._limits)

    def evaluate(self, context: CycleContext, proposal: Proposal) -> Proposal:
        """Run the usage limits and the lasting assignment checks, and record the outcome in the proposal.

        The node restrictions have been met already, as `CycleContext.assign` found the assignment.
        """
        proposal.excess = self.excess(context, proposal.request, proposal.assignment.usage)
        for check in self._lasting:
            if proposal.passed:
                proposal.rejection = check.check(context, proposal)
        return proposal

    def delay(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        """Run the transient checks on a proposal that has passed the others. None if it may start now."""
        for check in self._transient:
            if rejection := check.check(context, proposal):
                return replace(rejection, transient=True)
        return None
