"""One attempt to admit one waiting request."""

from collections.abc import Callable
from dataclasses import dataclass

from tutti.fit.demand import NoFit, Unknown
from tutti.fit.simulator import DEFAULT_BUDGET
from tutti.model.placement import Placement
from tutti.policy.scheduling.backfill.check import BackfillResult, Reservations, behind
from tutti.policy.scheduling.context import CycleContext, QueuedGang
from tutti.policy.scheduling.delays import PendingPods, undone_claim_pause
from tutti.policy.scheduling.requests.held_capacity import seats_left, still_reserved
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, least_usage, reserved_seats
from tutti.policy.verdicts import Admission

_MOST_BUDGETS = 16
_LONGEST_REST = 300.0
# Not all that makes a gang invalid is an event that frees room.
_INVALID_RETRY_SECONDS = 60.0


def budgets_for(entry: QueuedGang) -> int:
    """How many ordinary searches the entry's next retry may cost."""
    return min(_MOST_BUDGETS, 1 << entry.undecided)


@dataclass
class Admitter:
    context: CycleContext
    ahead: Reservations
    pending_pods: PendingPods
    new_id: Callable[[], str]
    alone: bool
    """No other gang waits, so an elastic gang may take all it can at once."""

    def attempt(self, entry: QueuedGang, *, harder: bool, owed: bool) -> Admission | None:
        """If it is not admitted, the entry says why. `harder` allows a longer search than the last."""
        context, request = self.context, entry.request
        entry.least = least_usage(context.world.simulator, request.demand)
        entry.judged, entry.stale_since, entry.held_back, entry.paused = context.epoch, None, None, False
        if harder or not isinstance(entry.refusal, Unknown):
            entry.retry_at = None
        budget = DEFAULT_BUDGET * (budgets_for(entry) if harder else 1)
        modest = request.purpose is Purpose.START and not self.alone
        answer = context.assign(
            request, budget, maximum=request.demand.minimum if modest else request.demand.maximum
        )
        if not isinstance(answer, GangAssignment):
            entry.refusal, entry.need = answer, entry.least
            self._plan_retry(entry)
            return None
        entry.refusal, entry.undecided = None, 0
        seating, passage = self._permitted(request, answer, budget)
        entry.need = seating.usage
        if passage is None:
            return None
        if passage.blocker:
            entry.held_back = behind(request, passage.blocker)
            if passage.blocker.epoch != context.epoch and not passage.blocker.owed:
                entry.retry_at = passage.blocker.lasts_until
            return None
        if pause := undone_claim_pause(seating, context.now) or self.pending_pods.pause(
            request, seating, context.now
        ):
            entry.held_back, entry.retry_at, entry.paused = pause.wait, pause.until, True
            return None
        return self._admit(request, seating, passage, owed)

    def _plan_retry(self, entry: QueuedGang) -> None:
        if isinstance(entry.refusal, NoFit):
            entry.undecided = 0
        if entry.retry_at is not None or isinstance(entry.refusal, NoFit):
            return
        if isinstance(entry.refusal, Unknown) and entry.refusal.out_of_budget:
            entry.undecided = min(entry.undecided + 1, 20)
            entry.retry_at = self.context.now + min(_LONGEST_REST, 2.0**entry.undecided)
        else:
            entry.retry_at = self.context.now + _INVALID_RETRY_SECONDS

    def _permitted(
        self, request: Request, seating: GangAssignment, budget: int
    ) -> tuple[GangAssignment, BackfillResult | None]:
        """Gives up pods beyond the minimum until nothing objects. No result means that its quota does."""
        demand = request.demand
        later = sum(len(stage.pods) for stage in request.later)
        while True:
            extra = len(seating.assignments) - later - demand.minimum
            passage = None
            if not self.context.excess(request, seating.usage):
                seating, passage = self._passing(request, seating, budget, demand.minimum + extra)
                if not passage.blocker:
                    return seating, passage
            fewer = (
                self.context.assign(request, budget, maximum=demand.minimum + extra // 2)
                if extra > 0
                else None
            )
            if not isinstance(fewer, GangAssignment) or len(fewer.assignments) >= len(seating.assignments):
                return seating, passage
            seating = fewer

    def _passing(
        self, request: Request, seating: GangAssignment, budget: int, size: int
    ) -> tuple[GangAssignment, BackfillResult]:
        """If these assignments would delay somebody, others may not."""
        passage = self.ahead.passage(request, seating)
        if not passage.in_time and not (passage.blocker and passage.blocker.seating):
            return seating, passage
        awaited = frozenset().union(*(r.seating.nodes for r in self.ahead.reservations() if r.seating))
        elsewhere = self.context.assign(request, budget, maximum=size, except_nodes=awaited)
        if isinstance(elsewhere, GangAssignment) and not self.context.excess(request, elsewhere.usage):
            other = self.ahead.passage(request, elsewhere)
            if not other.blocker:
                return elsewhere, other
        return seating, passage

    def _admit(
        self, request: Request, seating: GangAssignment, passage: BackfillResult, owed: bool
    ) -> Admission:
        context, gang = self.context, request.gang
        real = tuple(assignment for assignment in seating.assignments if not assignment.pod.planned)
        if request.purpose is Purpose.START:
            kept = [assignment for assignment in seating.assignments if assignment.pod.planned]
            reserved = reserved_seats(kept)
        else:
            kept, reserved = seats_left(context.kept.of(gang.uid), real), still_reserved(gang, real)
        rule = self._rule(request, seating, passage, owed)
        placement = Placement(f"{gang.status.attempt}-{self.new_id()}", gang.uid, real)
        context.world.begin(placement)
        context.kept.settle(gang, request.queue, kept, context.now)
        context.ledger.touch(gang.uid)
        if not self.alone:
            context.ledger.settle()
        return Admission(
            placement, reserved, self.ahead.promise(request, passage), rule, request.queue.generation
        )

    def _rule(self, request: Request, seating: GangAssignment, passage: BackfillResult, owed: bool) -> str:
        name = request.queue.name
        if request.purpose is not Purpose.START:
            return {
                Purpose.REPLENISH: "members of an admitted gang go first",
                Purpose.CONTINUE: "the next pods of an admitted gang",
                Purpose.GROW: "elastic growth into spare room",
            }[request.purpose]
        if owed:
            return "room was freed for it by eviction"
        if passage.in_time:
            return "backfill, as it should end before the turn of a gang ahead of it"
        if self.ahead.reservations():
            return "backfill, as it delays no protected gang"
        if self.context.quota.is_guaranteed(request.queue, seating.usage):
            return f"within the guarantee of queue {name}"
        return f"its turn in queue {name}, at priority {request.priority}"
