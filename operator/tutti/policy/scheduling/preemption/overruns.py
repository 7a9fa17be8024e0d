"""Backfilled gangs, which passed another by promising to end in time, and whether they have overrun."""

from collections.abc import Sequence

from tutti.model.gang import Gang
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import has_overrun
from tutti.policy.scheduling.preemption.evaluator import PreemptionEvaluator
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle


class Overruns:
    """Tracks the backfilled gangs by the gang that each passed."""

    def __init__(self, verdicts: VerdictThrottle) -> None:
        self._verdicts = verdicts
        self._backfilled: dict[str, dict[str, Gang]] = {}
        """The backfilled gangs, by the UID of the gang that they passed and then by their own."""
        self._passed_gang: dict[str, str] = {}
        self._flagged: set[str] = set()

    def observe(self, uid: str, gang: Gang | None) -> None:
        if passed := self._passed_gang.pop(uid, None):
            del self._backfilled[passed][uid]
            if not self._backfilled[passed]:
                del self._backfilled[passed]
        if gang and (promise := gang.status.backfill):
            self._passed_gang[uid] = promise.passed_uid
            self._backfilled.setdefault(promise.passed_uid, {})[uid] = gang
        else:
            self._set_flag(uid, False)

    def was_passed(self, uid: str) -> bool:
        """True if any gang was backfilled past this one."""
        return uid in self._backfilled

    def overdue(self, context: CycleContext, queued: QueuedGang) -> list[Gang]:
        """The gangs that passed this one and have overrun. Asks for a cycle when the next will have."""
        overdue = []
        for gang in self._backfilled.get(queued.uid, {}).values():
            if has_overrun(gang, queued.uid, context.now):
                overdue.append(gang)
            elif gang.status.backfill:
                context.wake(gang.status.backfill.until + 1)
        return overdue

    def flag(
        self,
        context: CycleContext,
        queued: QueuedGang,
        evaluator: PreemptionEvaluator,
        overdue: Sequence[Gang],
    ) -> None:
        """Flag the overdue gangs that cannot be evicted, if they alone keep the passed gang waiting."""
        holders = {
            gang.uid: context.queue_usage.holders[gang.uid]
            for gang in overdue
            if gang.uid in context.queue_usage.holders
        }
        evictable = {uid: holder for uid, holder in holders.items() if evaluator.may_evict(holder)}
        in_the_way = (
            len(evictable) < len(holders)
            and evaluator.fits_without(list(holders.values()))
            and not evaluator.fits_without(list(evictable.values()))
        )
        for uid in self._backfilled.get(queued.uid, ()):
            self._set_flag(uid, in_the_way and uid in holders and uid not in evictable)

    def unflag(self, passed_uid: str) -> None:
        for uid in self._backfilled.get(passed_uid, ()):
            self._set_flag(uid, False)

    def _set_flag(self, uid: str, flagged: bool) -> None:
        if flagged != (uid in self._flagged):
            self._flagged ^= {uid}
            self._verdicts.set_overrun(uid, flagged)
