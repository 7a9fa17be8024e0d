"""One attempt to admit one waiting request."""

from collections.abc import Callable
from dataclasses import dataclass

from tutti.fit.demand import NoFit, Unknown
from tutti.fit.simulator import DEFAULT_BUDGET
from tutti.model.placement import Placement
from tutti.policy.scheduling.backfill.check import Ahead, Passage, behind
from tutti.policy.scheduling.context import Entry, Scene
from tutti.policy.scheduling.delays import PendingPods, undone_claim_pause
from tutti.policy.scheduling.requests.held_capacity import seats_left, still_reserved
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.requests.staged_fit import Seating, least_usage, reserved_seats
from tutti.policy.verdicts import Admission

_MOST_BUDGETS = 16
_LONGEST_REST = 300.0
# Not all that makes a gang invalid is an event that frees room.
_INVALID_RETRY_SECONDS = 60.0


def budgets_for(entry: Entry) -> int:
    """How many ordinary searches the entry's next retry may cost."""
    return min(_MOST_BUDGETS, 1 << entry.undecided)


@dataclass
class Admitter:
    scene: Scene
    ahead: Ahead
    pending_pods: PendingPods
    new_id: Callable[[], str]
    alone: bool
    """No other gang waits, so an elastic gang may take all it can at once."""

    def attempt(self, entry: Entry, *, harder: bool, owed: bool) -> Admission | None:
        """If it is not admitted, the entry says why. `harder` allows a longer search than the last."""
        scene, request = self.scene, entry.request
        entry.least = least_usage(scene.world.simulator, request.demand)
        entry.judged, entry.stale_since, entry.held_back, entry.paused = scene.epoch, None, None, False
        if harder or not isinstance(entry.refusal, Unknown):
            entry.retry_at = None
        budget = DEFAULT_BUDGET * (budgets_for(entry) if harder else 1)
        modest = request.purpose is Purpose.START and not self.alone
        answer = scene.seat(
            request, budget, maximum=request.demand.minimum if modest else request.demand.maximum
        )
        if not isinstance(answer, Seating):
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
            if passage.blocker.epoch != scene.epoch and not passage.blocker.owed:
                entry.retry_at = passage.blocker.lasts_until
            return None
        if pause := undone_claim_pause(seating, scene.now) or self.pending_pods.pause(
            request, seating, scene.now
        ):
            entry.held_back, entry.retry_at, entry.paused = pause.wait, pause.until, True
            return None
        return self._admit(request, seating, passage, owed)

    def _plan_retry(self, entry: Entry) -> None:
        if isinstance(entry.refusal, NoFit):
            entry.undecided = 0
        if entry.retry_at is not None or isinstance(entry.refusal, NoFit):
            return
        if isinstance(entry.refusal, Unknown) and entry.refusal.out_of_budget:
            entry.undecided = min(entry.undecided + 1, 20)
            entry.retry_at = self.scene.now + min(_LONGEST_REST, 2.0**entry.undecided)
        else:
            entry.retry_at = self.scene.now + _INVALID_RETRY_SECONDS

    def _permitted(self, request: Request, seating: Seating, budget: int) -> tuple[Seating, Passage | None]:
        """Gives up seats beyond the minimum until nothing objects. No passage means that its quota does."""
        demand = request.demand
        later = sum(len(stage.pods) for stage in request.later)
        while True:
            extra = len(seating.seats) - later - demand.minimum
            passage = None
            if not self.scene.excess(request, seating.usage):
                seating, passage = self._passing(request, seating, budget, demand.minimum + extra)
                if not passage.blocker:
                    return seating, passage
            fewer = (
                self.scene.seat(request, budget, maximum=demand.minimum + extra // 2) if extra > 0 else None
            )
            if not isinstance(fewer, Seating) or len(fewer.seats) >= len(seating.seats):
                return seating, passage
            seating = fewer

    def _passing(self, request: Request, seating: Seating, budget: int, size: int) -> tuple[Seating, Passage]:
        """If these seats would delay somebody, others may not."""
        passage = self.ahead.passage(request, seating)
        if not passage.in_time and not (passage.blocker and passage.blocker.seating):
            return seating, passage
        awaited = frozenset().union(*(r.seating.nodes for r in self.ahead.reservations() if r.seating))
        elsewhere = self.scene.seat(request, budget, maximum=size, except_nodes=awaited)
        if isinstance(elsewhere, Seating) and not self.scene.excess(request, elsewhere.usage):
            other = self.ahead.passage(request, elsewhere)
            if not other.blocker:
                return elsewhere, other
        return seating, passage

    def _admit(self, request: Request, seating: Seating, passage: Passage, owed: bool) -> Admission:
        scene, gang = self.scene, request.gang
        real = tuple(seat for seat in seating.seats if not seat.pod.planned)
        if request.purpose is Purpose.START:
            kept = [seat for seat in seating.seats if seat.pod.planned]
            reserved = reserved_seats(kept)
        else:
            kept, reserved = seats_left(scene.kept.of(gang.uid), real), still_reserved(gang, real)
        rule = self._rule(request, seating, passage, owed)
        placement = Placement(f"{gang.status.attempt}-{self.new_id()}", gang.uid, real)
        scene.world.begin(placement)
        scene.kept.settle(gang, request.queue, kept, scene.now)
        scene.ledger.touch(gang.uid)
        if not self.alone:
            scene.ledger.settle()
        return Admission(
            placement, reserved, self.ahead.promise(request, passage), rule, request.queue.generation
        )

    def _rule(self, request: Request, seating: Seating, passage: Passage, owed: bool) -> str:
        name = request.queue.name
        if request.purpose is not Purpose.START:
            return {
                Purpose.MEND: "members of an admitted gang go first",
                Purpose.CONTINUE: "the next pods of an admitted gang",
                Purpose.GROW: "elastic growth into spare room",
            }[request.purpose]
        if owed:
            return "room was freed for it by eviction"
        if passage.in_time:
            return "backfill, as it should end before the turn of a gang ahead of it"
        if self.ahead.reservations():
            return "backfill, as it delays no protected gang"
        if self.scene.quota.is_guaranteed(request.queue, seating.usage):
            return f"within the guarantee of queue {name}"
        return f"its turn in queue {name}, at priority {request.priority}"
