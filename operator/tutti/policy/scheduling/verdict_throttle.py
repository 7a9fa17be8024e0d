"""When verdicts are published. Each costs a status write, so minor changes are spread over time."""

import heapq
from dataclasses import replace

from tutti.model.gang_status import Notice
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.model.provisioning.api import OrderStatus
from tutti.model.room_status import Hold, PodPreemption
from tutti.policy.scheduling import tuning
from tutti.policy.verdicts import Verdict, Wait

# A gang moves between these whenever capacity comes and goes, with no news for its owner.
_QUEUEING = frozenset(
    {
        Reason.INSUFFICIENT_CAPACITY,
        Reason.FRAGMENTED,
        Reason.QUOTA_EXCEEDED,
        Reason.BEHIND_OTHER_GANG,
        Reason.RESERVED,
    }
)
_NOTHING = Verdict()


class VerdictThrottle:
    """Keeps each gang's latest verdict, and the last one that was published."""

    def __init__(self) -> None:
        self._latest: dict[str, Verdict] = {}
        self._published: dict[str, Verdict] = {}
        self._deadline_notices: dict[str, tuple[Notice, bool]] = {}
        """Each with whether to evict now. A status has one notice, so these compete with the preemptors'."""
        self._urgent: set[str] = set()
        self._due: dict[str, float] = {}
        self._schedule: list[tuple[float, str]] = []

    def set_wait(self, uid: str, wait: Wait | None, now: float, place: int = 1) -> None:
        """Set why the gang waits. The further back its `place`, the longer a minor change is deferred."""
        self._latest[uid] = replace(self._latest.get(uid, _NOTHING), wait=wait)
        published = self._published.get(uid)
        if published is None or not _is_minor(published.wait, wait):
            self._urgent.add(uid)
        elif published.wait != wait:
            self._defer(uid, now + place * tuning.VERDICT_SECONDS_PER_PLACE)
        elif published.estimated_start == self._latest[uid].estimated_start:
            self._due.pop(uid, None)

    def set_estimate(self, uid: str, start: float | None, due: float | None) -> None:
        """Set when the gang should start. That is published when it is `due`, or with any other change."""
        self._latest[uid] = replace(self._latest.get(uid, _NOTHING), estimated_start=start)
        if due is not None:
            self._defer(uid, due)

    def _defer(self, uid: str, due: float) -> None:
        if due < self._due.get(uid, due + 1):
            self._due[uid] = due
            heapq.heappush(self._schedule, (due, uid))

    def set_notice(self, uid: str, notice: Notice | None, *, evict: bool = False) -> None:
        self._latest[uid] = replace(self._latest.get(uid, _NOTHING), notice=notice, evict=evict)
        self._urgent.add(uid)

    def set_deadline_notice(self, uid: str, notice: Notice | None, *, evict: bool = False) -> None:
        if notice:
            self._deadline_notices[uid] = (notice, evict)
        else:
            self._deadline_notices.pop(uid, None)
        self._latest.setdefault(uid, _NOTHING)
        self._urgent.add(uid)

    def set_overrun(self, uid: str, overrun: bool) -> None:
        self._latest[uid] = replace(self._latest.get(uid, _NOTHING), overrun=overrun)
        self._urgent.add(uid)

    def set_hold(self, uid: str, hold: Hold | None) -> None:
        self._latest[uid] = replace(self._latest.get(uid, _NOTHING), hold=hold)
        self._urgent.add(uid)

    def set_order(self, uid: str, order: OrderStatus | None) -> None:
        self._latest[uid] = replace(self._latest.get(uid, _NOTHING), order=order)
        self._urgent.add(uid)

    def set_preemption(
        self, uid: str, preemption: PodPreemption | None, victims: tuple[Pod, ...] = ()
    ) -> None:
        self._latest[uid] = replace(self._latest.get(uid, _NOTHING), preemption=preemption, victims=victims)
        self._urgent.add(uid)

    def cancel_deferred(self, uid: str) -> None:
        """Do not publish the gang's deferred change."""
        self._due.pop(uid, None)

    def drop(self, uid: str) -> None:
        for index in (self._latest, self._published, self._due, self._deadline_notices):
            index.pop(uid, None)
        self._urgent.discard(uid)

    def publish(self, now: float) -> dict[str, Verdict]:
        """The verdicts that are due and differ from the published ones, by gang UID."""
        while (due := self.next_due()) is not None and due <= now:
            self._urgent.add(heapq.heappop(self._schedule)[1])
        changed = {}
        for uid in self._urgent:
            self._due.pop(uid, None)
            verdict, (notice, evict) = self._latest[uid], self._deadline_notices.get(uid, (None, False))
            if notice and (verdict.notice is None or _urgency(notice) < _urgency(verdict.notice)):
                verdict = replace(verdict, notice=notice, evict=evict)
            if self._published.get(uid) != verdict:
                changed[uid] = self._published[uid] = verdict
        self._urgent.clear()
        return changed

    def next_due(self) -> float | None:
        """When the next deferred change is due. None if there is none."""
        while self._schedule and self._due.get(self._schedule[0][1]) != self._schedule[0][0]:
            heapq.heappop(self._schedule)
        return self._schedule[0][0] if self._schedule else None


def _urgency(notice: Notice) -> tuple[bool, bool, float]:
    """Of two notices the lower is published: one that runs, then one for the whole gang, then the earlier."""
    if notice.evict_at is None:
        return (True, False, 0)
    return (False, notice.pods is not None, notice.evict_at)


def _is_minor(old: Wait | None, new: Wait | None) -> bool:
    """True if the change tells the gang's owner nothing new but figures."""
    if old is None or new is None:
        return old is new
    if new.gave_way and new.gave_way != old.gave_way:
        return False
    return old.reason is new.reason or (old.reason in _QUEUEING and new.reason in _QUEUEING)
