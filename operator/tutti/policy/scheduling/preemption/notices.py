"""The eviction notices of each preemptor, from their proposal until the victims have ended."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_status import Notice
from tutti.model.phases import ACTIVE, Phase, Reason
from tutti.model.pods import Pod
from tutti.model.queue import EvictionMode
from tutti.model.raw import format_time
from tutti.model.updates import updated
from tutti.policy.lifecycle.notices import end_of_notice, has_saved, pods_under
from tutti.policy.scheduling.backfill.reservation import Reservation
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import Victim, notice_id_suffix
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Wait

# Watches lag behind each other, so no further victims are chosen for this long after the first have gone.
DEALLOCATION_GRACE_SECONDS = 10.0


@dataclass
class PendingPreemption:
    """The evictions that are under way for one preemptor."""

    notices: dict[str, Notice] = field(default_factory=dict)
    """By UID, the victims that have notice and are not evicted yet."""
    evicting: dict[str, Notice] = field(default_factory=dict)
    """By UID, the victims that are being evicted, until their pods have gone."""
    dry_run: bool = False
    """True if the notices only report what would be done."""
    grace_until: float = 0.0
    """No further victims are chosen before this."""
    reservation: Reservation | None = None
    evicted_at: float = math.inf
    """When the eviction of the first victim began."""

    @property
    def order(self) -> tuple[bool, float]:
        """The sort key among preemptors.

        One whose victims are evicted goes first, or another would take that capacity and spare its own
        victims.
        """
        return (bool(self.notices), self.evicted_at)


class Notices:
    """Every preemptor's notices. They are stored in the victims' status, through verdicts."""

    def __init__(self, verdicts: VerdictThrottle, new_id: Callable[[], str]) -> None:
        self._verdicts, self._new_id = verdicts, new_id
        self.preemptions: dict[str, PendingPreemption] = {}
        """By the preemptor's UID."""
        self.preemptor_of: dict[str, str] = {}
        """From a victim's UID to its preemptor's."""

    def restore(self, gang: Gang, dry_run: bool, now: float) -> None:
        """Take up the preemption that an earlier leader left in the gang's status."""
        status, notice = gang.status, gang.status.notice
        if status.reason == Reason.WAITING_FOR_PREEMPTION:
            self.preemptions.setdefault(gang.uid, PendingPreemption()).grace_until = (
                now + DEALLOCATION_GRACE_SECONDS
            )
        if notice is None or (status.phase not in ACTIVE and status.phase is not Phase.RELEASING):
            return
        preemption = self.preemptions.setdefault(notice.for_uid, PendingPreemption())
        self.preemptor_of[gang.uid] = notice.for_uid
        if status.phase is Phase.RELEASING or status.handled_eviction == notice.id:
            preemption.evicting[gang.uid] = notice
            preemption.evicted_at = min(preemption.evicted_at, notice.evict_at or now, now)
        else:
            preemption.notices[gang.uid] = notice
            preemption.dry_run |= dry_run and notice.evict_at is None
        self._verdicts.set_notice(gang.uid, notice)

    def observe(self, uid: str, gang: Gang | None, now: float) -> None:
        """Advance or withdraw the notice of a victim that has changed. `gang` is None if it was deleted."""
        preemption = self.preemptions[self.preemptor_of[uid]]
        phase = gang.status.phase if gang else None
        if uid in preemption.notices and phase is Phase.RELEASING:
            preemption.evicting[uid] = preemption.notices.pop(uid)
        notice = preemption.notices.get(uid) or preemption.evicting[uid]
        if gang and phase is Phase.RELEASING:
            self._verdicts.set_notice(uid, notice)
        elif (
            not gang
            or phase not in ACTIVE
            or (uid in preemption.evicting and not occupying_under(notice, gang))
        ):
            preemption.grace_until = now + DEALLOCATION_GRACE_SECONDS
            self.withdraw(preemption, uid)

    def pods_to_evict(self, context: CycleContext, apart_from: PendingPreemption | None) -> list[Pod]:
        """The pods that are to be evicted, except those that the preemption `apart_from` may still spare."""
        notices: dict[str, Notice] = {}
        for preemption in self.preemptions.values():
            notices |= preemption.evicting | (
                {} if preemption.dry_run or preemption is apart_from else preemption.notices
            )
        return [
            pod
            for uid, notice in notices.items()
            for pod in occupying_under(notice, context.world.gangs[uid])
        ]

    def withdraw(self, preemption: PendingPreemption, uid: str) -> None:
        preemption.notices.pop(uid, None)
        preemption.evicting.pop(uid, None)
        del self.preemptor_of[uid]
        self._verdicts.set_notice(uid, None)

    def withdraw_all(self, preemption: PendingPreemption) -> None:
        for uid in [*preemption.notices, *preemption.evicting]:
            self.withdraw(preemption, uid)

    def close(self, uid: str) -> None:
        """End the preemptor's preemption, and withdraw its notices."""
        if preemption := self.preemptions.pop(uid, None):
            self.withdraw_all(preemption)

    def issue(
        self, context: CycleContext, gang: Gang, victims: Sequence[Victim], *, dry_run: bool = False
    ) -> PendingPreemption:
        """Give these proven victims notice, and evict those whose notice has expired.

        A victim that has notice already keeps it. Notices to other gangs are withdrawn.
        """
        preemption = self.preemptions.setdefault(gang.uid, PendingPreemption())
        by_gang: dict[str, list[Victim]] = {}
        for victim in victims:
            by_gang.setdefault(victim.gang.uid, []).append(victim)
        for uid in [uid for uid in preemption.notices if uid not in by_gang or preemption.dry_run != dry_run]:
            self.withdraw(preemption, uid)
        preemption.dry_run = dry_run
        notices = {uid: self._notice(preemption, gang, parts, context.now) for uid, parts in by_gang.items()}
        # Evicting some victims while others may yet be spared would be for nothing.
        all_allowed = not dry_run and all(
            _is_allowed(by_gang[uid][0], notice) for uid, notice in notices.items()
        )
        for uid, notice in notices.items():
            victim = by_gang[uid][0]
            notice = _with_deadline(
                notice, victim.queue.spec.notice_seconds if all_allowed else None, context.now
            )
            evict = all_allowed and _has_expired(context, victim.gang, notice)
            preemption.evicted_at = (
                min(preemption.evicted_at, context.now) if evict else preemption.evicted_at
            )
            preemption.notices.pop(uid, None)
            (preemption.evicting if evict else preemption.notices)[uid] = notice
            self.preemptor_of[uid] = gang.uid
            self._verdicts.set_notice(uid, notice, evict=evict)
        return preemption

    def _notice(
        self, preemption: PendingPreemption, gang: Gang, parts: Sequence[Victim], now: float
    ) -> Notice:
        """The victim's existing notice if that covers these pods, or else a new one."""
        victim, old = parts[0], preemption.notices.get(parts[0].gang.uid)
        pods = None if victim.whole else tuple(sorted(part.holder.pods[0].name for part in parts))
        if old and old.pods == pods:
            return old
        if old and pods is not None and (old.pods is None or set(pods) < set(old.pods)):
            return updated(old, pods=pods)
        return Notice(
            id=self._new_id() + notice_id_suffix(gang),
            cause=victim.reason.cause,
            for_gang=gang.key,
            for_uid=gang.uid,
            since=now,
            pods=pods,
            rule=victim.reason.rule,
            queue_generation=victim.queue.generation,
        )


def occupying_under(notice: Notice, gang: Gang) -> list[Pod]:
    """The pods under a notice that still occupy a node."""
    return [pod for pod in pods_under(notice, gang.pods) if pod.occupies]


def waiting_for(context: CycleContext, gang: Gang, preemption: PendingPreemption) -> Wait:
    """The preemptor's reason and sentence."""
    notices = {**preemption.notices, **preemption.evicting}
    victims = sorted((v for uid in notices if (v := context.world.gangs.get(uid))), key=lambda v: v.key)
    names_here = tuple(v.group.name for v in victims if v.group.namespace == gang.group.namespace)[:16]
    if not victims:
        return Wait(
            Reason.WAITING_FOR_PREEMPTION, "The room that was freed for it is about to become usable."
        )
    who = mention(victims[0], context.configs.queue_of(victims[0]), gang)
    who = f"the surplus pods of {who}" if notices[victims[0].uid].pods else who
    who += f" and {len(victims) - 1} more" if victims[1:] else ""
    deadlines = [notice.evict_at for notice in preemption.notices.values()]
    if not deadlines:
        message = f"It waits for {who}, evicted for it, to end."
    elif None in deadlines:
        message = f"It waits for approval to evict {who}; `tutti approve` gives that."
    else:
        last = format_time(max(deadline or 0 for deadline in deadlines))
        message = f"It waits for the eviction of {who}, at {last} at the latest."
    return Wait(Reason.WAITING_FOR_PREEMPTION, message, blocked_by=names_here)


def _is_allowed(victim: Victim, notice: Notice) -> bool:
    """True if the victim's queue evicts automatically, or this very notice has been approved."""
    mode = victim.queue.spec.eviction_mode
    approved = victim.gang.group.annotations.get(names.APPROVAL) == notice.id
    return mode is EvictionMode.AUTOMATIC or (mode is EvictionMode.APPROVAL and approved)


def _with_deadline(notice: Notice, seconds: int | None, now: float) -> Notice:
    """The notice with a deadline, keeping any that it has. With `seconds` None, the notice without one."""
    if (seconds is None) == (notice.evict_at is None):
        return notice
    if seconds is None:
        return updated(notice, notified_at=None, evict_at=None)
    return updated(notice, notified_at=now, evict_at=now + seconds)


def _has_expired(context: CycleContext, gang: Gang, notice: Notice) -> bool:
    """True if the deadline has passed, or every running pod has saved a checkpoint since the notice.

    A notice runs only once it is stored, so that a crash cannot hide it.
    """
    stored, notified_at = gang.status.notice, notice.notified_at or notice.since
    if stored is None or stored.id != notice.id or stored.evict_at is None:
        return False
    saved = has_saved(gang, notified_at)
    ends = end_of_notice(context.world.outages, notified_at, notice.evict_at or notified_at, saved=saved)
    if context.now < ends:
        context.wake(ends)
    return context.now >= ends
