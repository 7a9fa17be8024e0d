"""The evictions under way for each waiting gang, from proposal to the victims' departure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_status import Notice
from tutti.model.phases import ACTIVE, Phase, Reason
from tutti.model.pods import Pod, PodPhase
from tutti.model.queue import EvictionMode
from tutti.model.raw import format_time
from tutti.policy.scheduling.backfill.reservation import Reservation
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import Victim, mark_of
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Wait

# Watches lag behind each other. Nobody is evicted sooner than this after a notice, so that the second proof
# rests on a later view than the first.
LEAST_NOTICE_SECONDS = 1.0
# For the same reason, no further victims are chosen for this long after the first have gone.
SETTLING_SECONDS = 10.0


@dataclass
class PendingPreemption:
    """The evictions for one gang."""

    notices: dict[str, Notice] = field(default_factory=dict)
    """By victim UID, for those that have not been told to go."""
    departing: dict[str, Notice] = field(default_factory=dict)
    """... and for those that have, until their room is free."""
    dry: bool = False
    """Its notices only report what would be done."""
    settles_at: float = 0.0
    reservation: Reservation | None = None
    evicted_at: float = math.inf
    """When its first victim was told to go."""

    @property
    def turn(self) -> tuple[bool, float]:
        """Gangs whose victims have gone choose first, or another would take that room and spare its own."""
        return (bool(self.notices), self.evicted_at)


class Notices:
    def __init__(self, bulletin: VerdictThrottle, new_id: Callable[[], str]) -> None:
        self._bulletin, self._new_id = bulletin, new_id
        self.cases: dict[str, PendingPreemption] = {}
        """By the UID of the gang that gets the room."""
        self.warned: dict[str, str] = {}
        """From a victim's UID to that gang's."""

    def recall(self, gang: Gang, dry: bool, now: float) -> None:
        """Take up what an earlier process left in the gang's status."""
        status, notice = gang.status, gang.status.notice
        if status.reason == Reason.WAITING_FOR_PREEMPTION:
            self.cases.setdefault(gang.uid, PendingPreemption()).settles_at = now + SETTLING_SECONDS
        if notice is None or (status.phase not in ACTIVE and status.phase is not Phase.RELEASING):
            return
        case = self.cases.setdefault(notice.for_uid, PendingPreemption())
        self.warned[gang.uid] = notice.for_uid
        if status.phase is Phase.RELEASING or status.handled_eviction == notice.id:
            case.departing[gang.uid] = notice
            case.evicted_at = min(case.evicted_at, notice.evict_at or now, now)
        else:
            case.notices[gang.uid] = notice
            case.dry |= dry and notice.evict_at is None
        self._bulletin.post_notice(gang.uid, notice)

    def follow(self, uid: str, gang: Gang | None, now: float) -> None:
        """A victim has changed."""
        case = self.cases[self.warned[uid]]
        phase = gang.status.phase if gang else None
        if uid in case.notices and phase is Phase.RELEASING:
            case.departing[uid] = case.notices.pop(uid)
        notice = case.notices.get(uid) or case.departing[uid]
        if gang and phase is Phase.RELEASING:
            self._bulletin.post_notice(uid, notice)
        elif not gang or phase not in ACTIVE or (uid in case.departing and not pods_under(notice, gang)):
            case.settles_at = now + SETTLING_SECONDS
            self.withdraw(case, uid)

    def doomed_pods(self, context: CycleContext, apart_from: PendingPreemption | None) -> list[Pod]:
        """The pods that are to be evicted, except those that this case may still spare."""
        notices: dict[str, Notice] = {}
        for case in self.cases.values():
            notices |= case.departing | ({} if case.dry or case is apart_from else case.notices)
        return [
            pod for uid, notice in notices.items() for pod in pods_under(notice, context.world.gangs[uid])
        ]

    def withdraw(self, case: PendingPreemption, uid: str) -> None:
        case.notices.pop(uid, None)
        case.departing.pop(uid, None)
        del self.warned[uid]
        self._bulletin.post_notice(uid, None)

    def withdraw_all(self, case: PendingPreemption) -> None:
        for uid in [*case.notices, *case.departing]:
            self.withdraw(case, uid)

    def close(self, uid: str) -> None:
        if case := self.cases.pop(uid, None):
            self.withdraw_all(case)

    def serve(
        self, context: CycleContext, gang: Gang, victims: Sequence[Victim], *, dry: bool = False
    ) -> PendingPreemption:
        """Make these proven victims the gang's. Those that were warned already keep their notice."""
        case = self.cases.setdefault(gang.uid, PendingPreemption())
        by_gang: dict[str, list[Victim]] = {}
        for victim in victims:
            by_gang.setdefault(victim.gang.uid, []).append(victim)
        for uid in [uid for uid in case.notices if uid not in by_gang or case.dry != dry]:
            self.withdraw(case, uid)
        case.dry = dry
        notices = {uid: self._notice(case, gang, parts, context.now) for uid, parts in by_gang.items()}
        # Evicting some victims while others may yet be spared would be for nothing.
        armed = not dry and all(_is_allowed(by_gang[uid][0], notice) for uid, notice in notices.items())
        for uid, notice in notices.items():
            victim = by_gang[uid][0]
            notice = _with_deadline(notice, victim.queue.spec.notice_seconds if armed else None, context.now)
            evict = armed and _is_over(context, victim.gang, notice)
            case.evicted_at = min(case.evicted_at, context.now) if evict else case.evicted_at
            case.notices.pop(uid, None)
            (case.departing if evict else case.notices)[uid] = notice
            self.warned[uid] = gang.uid
            self._bulletin.post_notice(uid, notice, evict=evict)
        return case

    def _notice(self, case: PendingPreemption, gang: Gang, parts: Sequence[Victim], now: float) -> Notice:
        victim, old = parts[0], case.notices.get(parts[0].gang.uid)
        pods = None if victim.whole else tuple(sorted(part.holder.pods[0].name for part in parts))
        if old and old.pods == pods:
            return old
        if old and pods is not None and (old.pods is None or set(pods) < set(old.pods)):
            return old.model_copy(update={"pods": pods})
        return Notice(
            id=self._new_id() + mark_of(gang),
            cause=victim.ground.cause,
            for_gang=gang.key,
            for_uid=gang.uid,
            since=now,
            pods=pods,
            rule=victim.ground.rule,
            queue_generation=victim.queue.generation,
        )


def pods_under(notice: Notice, gang: Gang) -> list[Pod]:
    """The pods that a notice is about, while they take room."""
    if notice.pods is None:
        return [pod for pod in gang.pods if pod.occupies]
    named = set(notice.pods)
    return [pod for pod in gang.pods if pod.name in named and pod.occupies and pod.created <= notice.since]


def waiting_for(context: CycleContext, gang: Gang, case: PendingPreemption) -> Wait:
    notices = {**case.notices, **case.departing}
    victims = sorted((v for uid in notices if (v := context.world.gangs.get(uid))), key=lambda v: v.key)
    names_here = tuple(v.group.name for v in victims if v.group.namespace == gang.group.namespace)[:16]
    if not victims:
        return Wait(
            Reason.WAITING_FOR_PREEMPTION, "The room that was freed for it is about to become usable."
        )
    who = mention(victims[0], context.rules.queue_of(victims[0]), gang)
    who = f"the surplus pods of {who}" if notices[victims[0].uid].pods else who
    who += f" and {len(victims) - 1} more" if victims[1:] else ""
    deadlines = [notice.evict_at for notice in case.notices.values()]
    if not deadlines:
        message = f"It waits for {who}, evicted for it, to end."
    elif None in deadlines:
        message = f"It waits for approval to evict {who}; `tutti approve` gives that."
    else:
        last = format_time(max(deadline or 0 for deadline in deadlines))
        message = f"It waits for the eviction of {who}, at {last} at the latest."
    return Wait(Reason.WAITING_FOR_PREEMPTION, message, blocked_by=names_here)


def _is_allowed(victim: Victim, notice: Notice) -> bool:
    mode = victim.queue.spec.eviction_mode
    approved = victim.gang.group.annotations.get(names.APPROVAL) == notice.id
    return mode is EvictionMode.AUTOMATIC or (mode is EvictionMode.APPROVAL and approved)


def _with_deadline(notice: Notice, seconds: int | None, now: float) -> Notice:
    if (seconds is None) == (notice.evict_at is None):
        return notice
    times = (None, None) if seconds is None else (now, now + seconds)
    return notice.model_copy(update=dict(zip(("notified_at", "evict_at"), times, strict=True)))


def _is_over(context: CycleContext, gang: Gang, notice: Notice) -> bool:
    """A notice runs only once it is stored, so that a crash cannot hide it."""
    stored, notified_at = gang.status.notice, notice.notified_at or notice.since
    if stored is None or stored.id != notice.id or stored.evict_at is None:
        return False
    running = [pod for pod in gang.placed if pod.phase is PodPhase.RUNNING]
    # Checkpoint times may be cut down to the second.
    saved = bool(running) and all((pod.progress.checkpointed_at or 0) >= int(notified_at) for pod in running)
    ends = max(notified_at + LEAST_NOTICE_SECONDS, 0 if saved else notice.evict_at or 0)
    if context.now < ends:
        context.wake(ends)
    return context.now >= ends
