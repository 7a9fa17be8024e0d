"""Gangs that passed another on the strength of their expected duration, and whether they kept to it."""

from collections.abc import Sequence

from tutti.model.gang import Gang
from tutti.policy.scheduling.context import CycleContext, QueuedGang
from tutti.policy.scheduling.preemption.candidates import has_overrun
from tutti.policy.scheduling.preemption.evaluator import Preemption
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle


class Overruns:
    def __init__(self, bulletin: VerdictThrottle) -> None:
        self._bulletin = bulletin
        self._passers: dict[str, dict[str, Gang]] = {}
        """By the UID of the gang that they passed, and their own."""
        self._passed: dict[str, str] = {}
        self._flagged: set[str] = set()

    def follow(self, uid: str, gang: Gang | None) -> None:
        if passed := self._passed.pop(uid, None):
            del self._passers[passed][uid]
            if not self._passers[passed]:
                del self._passers[passed]
        if gang and (promise := gang.status.backfill):
            self._passed[uid] = promise.passed_uid
            self._passers.setdefault(promise.passed_uid, {})[uid] = gang
        else:
            self._set_flag(uid, False)

    def was_passed(self, uid: str) -> bool:
        return uid in self._passers

    def overdue(self, context: CycleContext, entry: QueuedGang) -> list[Gang]:
        overdue = []
        for gang in self._passers.get(entry.uid, {}).values():
            if has_overrun(gang, entry.uid, context.now):
                overdue.append(gang)
            elif gang.status.backfill:
                context.wake(gang.status.backfill.until + 1)
        return overdue

    def flag(
        self, context: CycleContext, entry: QueuedGang, preemption: Preemption, overdue: Sequence[Gang]
    ) -> None:
        """Flag those that cannot be evicted, if the gang that they passed could otherwise start."""
        holders = {
            gang.uid: context.ledger.holders[gang.uid]
            for gang in overdue
            if gang.uid in context.ledger.holders
        }
        evictable = {uid: holder for uid, holder in holders.items() if preemption.may_evict(holder)}
        in_the_way = (
            len(evictable) < len(holders)
            and preemption.fits_without(list(holders.values()))
            and not preemption.fits_without(list(evictable.values()))
        )
        for uid in self._passers.get(entry.uid, ()):
            self._set_flag(uid, in_the_way and uid in holders and uid not in evictable)

    def unflag(self, passed_uid: str) -> None:
        for uid in self._passers.get(passed_uid, ()):
            self._set_flag(uid, False)

    def _set_flag(self, uid: str, flagged: bool) -> None:
        if flagged != (uid in self._flagged):
            self._flagged ^= {uid}
            self._bulletin.post_overrun(uid, flagged)
