"""One attempt to admit one pending gang: search, run the admission checks, and assume the placement."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from tutti.fit.demand import NoFit
from tutti.model.placement import Placement
from tutti.policy.scheduling.amounts import without_flavors
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.checks.base import Proposal
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.notices import PendingPreemption
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.growth import guaranteed_growth
from tutti.policy.scheduling.requests.held_capacity import still_held, still_reserved
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, reserved_capacity
from tutti.policy.verdicts import Admission


@dataclass
class Admitter:
    """Makes the attempts of one cycle."""

    context: CycleContext
    protections: Protections
    checks: AdmissionChecks
    new_id: Callable[[], str]
    alone: bool
    """No other gang is pending, so an elastic gang may take all that it can at once."""

    def attempt(
        self, queued: QueuedGang, budget: int, preemption: PendingPreemption | None
    ) -> Admission | None:
        """Admit the gang, or return None and record in `queued` why not."""
        proposal = self.propose(queued, budget, preemption)
        if proposal is None:
            return None
        queued.rejection = self.checks.delay(self.context, proposal)
        return None if queued.rejection else self._assume(proposal, preemption)

    def propose(
        self, queued: QueuedGang, budget: int, preemption: PendingPreemption | None
    ) -> Proposal | None:
        """An assignment that passes all but the transient checks. Else None, and `queued` says why."""
        context, request = self.context, queued.request
        least_need = context.queue_usage.least_need(request)
        queued.min_usage = without_flavors(least_need)
        queued.attempted, queued.rejection = context.versions, None
        queued.closes_at = self.checks.closes_next_at(context, request)

        # 1. Find nodes and devices. While others wait, a gang starts with its minimum and grows later.
        # So does a preemptor, as no more is held for it.
        only_minimum = request.purpose is Purpose.START and (not self.alone or preemption is not None)
        maximum = request.demand.minimum if only_minimum else request.demand.maximum
        if request.purpose is Purpose.GROW and not self.alone:
            # Only that much may come before the gangs that wait.
            unguaranteed = request.demand.minimum if preemption else maximum
            maximum = guaranteed_growth(context.world.simulator, context.quota, request) or unguaranteed
        answer = context.assign(request, budget, maximum=maximum)
        least = request.demand.minimum
        is_elastic = (maximum or len(request.demand.pods)) > least
        if isinstance(answer, NoFit) and is_elastic and self.checks.restricts_nodes(context, request):
            # Nodes that are closed to all of these pods may be open to a few.
            answer = context.assign(request, budget, maximum=least)
        if isinstance(answer, NoFit) and answer.ever:
            answer = self.checks.qualify(context, request, answer)
        if not isinstance(answer, GangAssignment):
            queued.fit_failure, queued.need = answer, least_need
            return None
        queued.fit_failure = None

        # 2. Run the checks, on fewer pods or other nodes where that helps.
        proposal = self._shrink_to_pass(request, answer, budget)
        queued.need = proposal.assignment.usage
        queued.rejection = proposal.rejection
        return proposal if proposal.passed else None

    def _shrink_to_pass(self, request: Request, assignment: GangAssignment, budget: int) -> Proposal:
        """Halve the pods beyond the gang's minimum until the checks pass. Returns the last proposal."""
        minimum = request.demand.minimum
        later = sum(len(stage.pods) for stage in request.later)
        while True:
            extra = len(assignment.assignments) - later - minimum
            proposal = self._evaluate_or_move(request, assignment, budget, minimum + extra)
            if proposal.passed or extra <= 0:
                return proposal
            fewer = self.context.assign(request, budget, maximum=minimum + extra // 2)
            if not isinstance(fewer, GangAssignment) or len(fewer.assignments) >= len(assignment.assignments):
                return proposal
            assignment = fewer

    def _evaluate_or_move(
        self, request: Request, assignment: GangAssignment, budget: int, size: int
    ) -> Proposal:
        """Run the checks. If one names nodes to avoid, prefer an assignment elsewhere that passes."""
        proposal = self.checks.evaluate(self.context, Proposal(request, assignment, self.protections))
        if proposal.better_without is None:
            return proposal
        elsewhere = self.context.assign(request, budget, maximum=size, except_nodes=proposal.better_without)
        if not isinstance(elsewhere, GangAssignment):
            return proposal
        moved = self.checks.evaluate(self.context, Proposal(request, elsewhere, self.protections))
        return moved if moved.passed else proposal

    def _assume(self, proposal: Proposal, preemption: PendingPreemption | None) -> Admission:
        """Assume the placement, hold capacity for later pods, and charge the queue: all of it or none."""
        context, request, gang = self.context, proposal.request, proposal.request.gang
        existing = proposal.assignment.existing
        if request.purpose is Purpose.START:
            held = [each for each in proposal.assignment.assignments if each.pod.planned]
            reserved = reserved_capacity(held)
        else:
            held = still_held(context.held_capacity.of(gang.uid), existing)
            reserved = still_reserved(gang, existing)
        rule = self._audit_rule(proposal, preemption)
        placement = Placement(f"{gang.status.attempt}-{self.new_id()}", gang.uid, existing)
        with ExitStack() as undo:
            undo.callback(self._recharge, gang.uid)
            undo.callback(context.world.end, placement)
            context.world.begin(placement)
            undo.callback(context.held_capacity.restorer(gang.uid))
            context.held_capacity.record_admission(gang, request.queue, held, context.now)
            self._recharge(gang.uid)
            promise = self.protections.promise(request, proposal.backfill)
            undo.pop_all()
        return Admission(placement, reserved, promise, rule, request.queue.generation)

    def _recharge(self, uid: str) -> None:
        """Bring the gang's usage up to date, if another gang will read it in this cycle."""
        self.context.queue_usage.invalidate(uid)
        if not self.alone:
            self.context.queue_usage.refresh()

    def _audit_rule(self, proposal: Proposal, preemption: PendingPreemption | None) -> str:
        """Why this gang is admitted now, for the audit record."""
        request, name = proposal.request, proposal.request.queue.name
        if preemption and preemption.evicted_at < math.inf:
            return "room was freed for it by eviction"
        if preemption:
            return "room came free while it waited for a preemption"
        if request.purpose is not Purpose.START:
            return {
                Purpose.REPLENISH: "members of an admitted gang go first",
                Purpose.CONTINUE: "the next pods of an admitted gang",
                Purpose.GROW: "elastic growth into spare room",
            }[request.purpose]
        if proposal.backfill.in_time:
            return "backfill, as it should end before the turn of a gang ahead of it"
        if self.protections.all():
            return "backfill, as it delays no protected gang"
        for level, _ in self.context.quota.covering(request.queue.levels, proposal.assignment.usage):
            return f"within the guarantee of queue {level.queue}"
        return f"its turn in queue {name}, at priority {request.priority}"
