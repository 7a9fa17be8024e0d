"""One walk through the waiting requests, in order. Most get the answer that they got last time."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

from tutti.fit.demand import NoFit, Unknown
from tutti.model.phases import Reason
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.attempt import Admitter, budgets_for
from tutti.policy.scheduling.blockers import Blockers
from tutti.policy.scheduling.context import QueuedGang
from tutti.policy.scheduling.pending import PendingGangs
from tutti.policy.scheduling.preemption.notices import Notices
from tutti.policy.scheduling.preemption.preemptor import Evictions
from tutti.policy.scheduling.requests.queue_config import Pool
from tutti.policy.scheduling.requests.request import Purpose
from tutti.policy.scheduling.search_throttle import SearchThrottle
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Plan, Wait

# How many searches of each sort one round makes. The rest follow in later rounds, so a round stays short.
_ALLOWANCES = {"first": 64, "promising": 16, "unpromising": 4, "retry": 8, "overdue": 16}
# A search that is put off is made after this long for each place from the front of the line.
_PROMISING_SECONDS_PER_PLACE = 0.05
_WORDING_SECONDS_PER_PLACE = 1.0
_PREEMPTORS_PER_QUEUE = 16
_PLACES_WITH_BLOCKERS = 32
_ERROR_RETRY_SECONDS = 30.0


class Cycle:
    def __init__(
        self,
        admitter: Admitter,
        waiting: PendingGangs,
        notices: Notices,
        evictions: Evictions,
        bulletin: VerdictThrottle,
        pacing: SearchThrottle,
    ) -> None:
        self._context, self._ahead, self._admitter = admitter.context, admitter.ahead, admitter
        self._waiting, self._notices, self._evictions, self._bulletin = waiting, notices, evictions, bulletin
        self._pacing = pacing
        self._allowances = dict(_ALLOWANCES)
        self._preemptors: Counter[str] = Counter()
        self._unserved: defaultdict[str, set[int]] = defaultdict(set)
        """By queue, the shapes of the entries for which no room is being made."""
        self._blockers = Blockers(self._context)
        self._free: dict[Pool, Amounts] = {}

    def run(self, plan: Plan) -> None:
        context, place = self._context, 1
        owed = {uid: case.turn for uid, case in self._notices.cases.items() if not case.dry}
        self._protect_absent(set(owed))
        for entry, position in self._waiting.in_order(context, owed):
            if entry.judged is None and entry.uid not in owed and not self._may("first"):
                context.wake(context.now)
                return
            try:
                place += self._serve(entry, place, position, entry.uid in owed, plan)
            except Exception as error:  # one gang must never stop the others
                plan.errors.append((entry.request.gang.key, error))
                entry.refusal = Unknown(fault(error).message, out_of_budget=False)
                entry.judged, entry.retry_at = context.epoch, context.now + _ERROR_RETRY_SECONDS
                context.wake(entry.retry_at)
                self._notices.close(entry.uid)
                self._post(entry, fault(error), place, position)

    def _protect_absent(self, owed: set[str]) -> None:
        """A gang whose placement was undone keeps the room that was freed for it, until it can try again."""
        for uid in sorted(owed - self._waiting.entries.keys()):
            reservation, flight = self._notices.cases[uid].reservation, self._context.world.in_flight.get(uid)
            if reservation and not (flight and flight.assignments):
                self._ahead.owed.append(replace(reservation, proven=False, others=[]))

    def _serve(self, entry: QueuedGang, place: int, position: int | None, owed: bool, plan: Plan) -> bool:
        """Returns whether it still waits."""
        context, request = self._context, entry.request
        retry = self._retry_at(entry) <= context.now
        if self._needs_search(entry, place, retry) or (owed and entry.judged != context.epoch):
            if admission := self._admitter.attempt(entry, harder=retry, owed=owed):
                plan.admissions.append(admission)
                self._admitted(entry)
                return False
            entry.blocked_by = self._blockers.of(entry) if place <= _PLACES_WITH_BLOCKERS else ()
        context.wake(max(self._retry_at(entry), context.now + 0.05))
        entry.excess = context.excess(request, entry.need) if context.world.queues else None
        wait = self._make_room(entry)
        has_turn = not entry.hopeless and (entry.paused or not entry.held_back)
        if wait is None and has_turn and request.purpose is not Purpose.GROW:
            self._ahead.add(entry)
        self._post(entry, wait, place, position)
        return True

    def _retry_at(self, entry: QueuedGang) -> float:
        if entry.retry_at is None:
            return math.inf
        return self._pacing.earliest(entry.retry_at) if entry.undecided else entry.retry_at

    def _admitted(self, entry: QueuedGang) -> None:
        self._pacing.stirred(self._context.now)
        self._waiting.remove(entry.uid)
        self._bulletin.hold(entry.uid)
        self._evictions.forget(entry.uid)
        self._free.clear()
        # The case stays open until the placement is committed, so that an undone one is still owed its room.
        if case := self._notices.cases.get(entry.uid):
            self._notices.withdraw_all(case)

    def _make_room(self, entry: QueuedGang) -> Wait | None:
        queue = entry.request.queue.name
        if entry.hopeless:
            self._notices.close(entry.uid)
            self._evictions.forget(entry.uid)
            return None
        needless = entry.refusal is None and entry.excess is None
        if (needless or not self._is_worth_a_search(entry)) and entry.uid not in self._notices.cases:
            return None
        possible = self._evictions.is_possible(self._context, entry)
        wait = self._evictions.pursue(self._context, entry, self._ahead) if possible else None
        if wait is None:
            self._preemptors[queue] += 1
            self._unserved[queue].add(entry.shape)
        if wait and entry.held_back and not wait.blocked_by:
            return replace(wait, message=entry.held_back.message)
        return wait

    def _is_worth_a_search(self, entry: QueuedGang) -> bool:
        """Behind many gangs of its queue that found no victims, only one that asks for something else is."""
        queue = entry.request.queue.name
        if self._preemptors[queue] < _PREEMPTORS_PER_QUEUE:
            return True
        shapes = self._unserved[queue]
        return len(shapes) < 2 * _PREEMPTORS_PER_QUEUE and entry.shape not in shapes

    def _needs_search(self, entry: QueuedGang, place: int, retry: bool) -> bool:
        context, judged = self._context, entry.judged
        if judged is None:
            return True
        if retry and entry.undecided:
            self._pacing.searched(context.now, budgets_for(entry))
            return True
        if retry:
            return self._may("retry")
        epoch, promising = context.epoch, False
        if entry.refusal is not None:
            if judged.room == epoch.room and judged.taken == epoch.taken:
                return False
            # A search that has twice run out of budget is too costly to repeat at every change.
            promising = judged.room != epoch.room and entry.undecided < 2 and not self._is_short(entry)
        elif entry.held_back is None or judged != epoch:
            promising = not context.excess(entry.request, entry.need)
            if not promising and judged.room == epoch.room and judged.taken == epoch.taken:
                return False
        else:
            return False
        if promising and self._may("unpromising" if entry.refusal and entry.hopeless else "promising"):
            return True
        if entry.stale_since is None:
            entry.stale_since = context.now
        due = entry.stale_since + place * (
            _PROMISING_SECONDS_PER_PLACE if promising else _WORDING_SECONDS_PER_PLACE
        )
        if due <= context.now and self._may("overdue"):
            return True
        context.wake(max(due, context.now + (0.1 if promising else 1.0)))
        return False

    def _may(self, sort: str) -> bool:
        self._allowances[sort] -= 1
        return self._allowances[sort] >= 0

    def _is_short(self, entry: QueuedGang) -> bool:
        """Whether plain arithmetic shows that it still cannot fit."""
        pool = entry.request.queue.pool
        if pool not in self._free:
            self._free[pool] = self._context.world.simulator.free(dict(pool))
        free = self._free[pool]
        for name, amount in entry.least.items():
            if amount > free.get(name, 0):
                return not self._context.kept.of(entry.uid)
        return False

    def _post(self, entry: QueuedGang, wait: Wait | None, place: int, position: int | None) -> None:
        note = self._evictions.note(entry.uid)
        state = (wait, entry.refusal, entry.excess, entry.held_back, entry.blocked_by, note, position)
        if state == entry.posted:
            return
        entry.posted = state
        wait = wait or why_it_waits(entry)
        message = f"{wait.message} {note}" if note else wait.message
        self._bulletin.post_wait(
            entry.uid, replace(wait, message=message, position=position), self._context.now, place
        )


def why_it_waits(entry: QueuedGang) -> Wait:
    """What can never be cured comes first, then the queue, then the cluster."""
    refusal, excess = entry.refusal, entry.excess
    if excess and (refusal is None or (isinstance(refusal, NoFit) and refusal.ever)):
        return excess.wait(entry.request)
    if refusal is None:
        return entry.held_back or Wait(Reason.BEHIND_OTHER_GANG, "Gangs ahead of it are being placed first.")
    if isinstance(refusal, Unknown):
        return Wait(
            Reason.SEARCH_BUDGET_EXCEEDED if refusal.out_of_budget else Reason.INVALID_SPEC, refusal.message
        )
    return Wait(refusal.reason, refusal.message, blocked_by=entry.blocked_by)


def fault(error: Exception) -> Wait:
    return Wait(Reason.INVALID_SPEC, f"Tutti failed to plan this gang and will try again: {error!r:.300}.")
