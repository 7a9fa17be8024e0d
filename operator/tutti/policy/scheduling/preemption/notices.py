"""The eviction notices of each preemptor, from their proposal until the victims have ended."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tutti.model.gang import Gang
from tutti.model.gang_status import Notice
from tutti.model.phases import ACTIVE, Phase, Reason
from tutti.model.pods import Pod
from tutti.model.raw import format_time
from tutti.model.room_status import PodPreemption
from tutti.model.updates import updated
from tutti.model.wording import and_more, plural
from tutti.policy.lifecycle.notices import LEAST_NOTICE_SECONDS, end_of_notice, has_saved, pods_under
from tutti.policy.lifecycle.ordinary_pods import mention_pods
from tutti.policy.scheduling.backfill.holds import is_held
from tutti.policy.scheduling.backfill.protection import Protection
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import GangVictim, Victim, notice_id_suffix
from tutti.policy.scheduling.requests.eviction_modes import is_allowed
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Wait

# Watches lag behind each other, so no further victims are chosen for this long after the first have gone.
DEALLOCATION_GRACE_SECONDS = 10.0
# How soon a cycle looks again whether a hold, or the deletion of a pod, shows in the cluster.
_LOOK_AGAIN_SECONDS = 0.5


@dataclass
class PodVictims:
    """The ordinary pods that are chosen for one preemptor, and are not seen to be deleted yet."""

    pods: dict[str, Pod]
    """By UID."""
    id: str
    since: float
    allowed: bool = False
    """False while their preemption awaits approval."""


@dataclass
class PendingPreemption:
    """The evictions that are under way for one preemptor."""

    notices: dict[str, Notice] = field(default_factory=dict)
    """By UID, the victims that have notice and are not evicted yet."""
    evicting: dict[str, Notice] = field(default_factory=dict)
    """By UID, the victims that are being evicted, until their pods have gone."""
    chosen: PodVictims | None = None
    preempted: set[str] = field(default_factory=set)
    """The UIDs of the ordinary pods whose deletion was asked for."""
    dry_run: bool = False
    """True if the notices only report what would be done."""
    grace_until: float = 0.0
    """No further victims are chosen before this."""
    protection: Protection | None = None
    evicted_at: float = math.inf
    """When the eviction of the first victim began."""
    has_freed_room: bool = False
    """True from when a victim goes until further ones are chosen."""

    @property
    def has_victims(self) -> bool:
        return bool(self.notices or self.evicting or self.chosen)

    @property
    def is_decided(self) -> bool:
        """False for a dry run, and while any approval is missing."""
        notified = all(notice.evict_at is not None for notice in self.notices.values())
        return not self.dry_run and notified and (self.chosen is None or self.chosen.allowed)

    @property
    def last_due(self) -> float:
        """When the last of the present victims is to be stopped. 0 if there are none."""
        deadlines = (notice.evict_at or 0 for notice in (*self.notices.values(), *self.evicting.values()))
        return max((*deadlines, self.chosen.since if self.chosen else 0))

    @property
    def order(self) -> tuple[bool, float]:
        """The sort key among preemptors.

        One whose victims are evicted goes first, or another would take that capacity and spare its own
        victims. One that only counts on another's victims does not, or the two would change places for ever.
        """
        return (bool(self.notices) or not self.has_freed_room, self.evicted_at)


class Notices:
    """Every preemptor's notices. They are stored in the victims' status, through verdicts."""

    def __init__(self, verdicts: VerdictThrottle, new_id: Callable[[], str]) -> None:
        self._verdicts, self._new_id = verdicts, new_id
        self.preemptions: dict[str, PendingPreemption] = {}
        """By the preemptor's UID, in the order in which they began."""
        self.preemptor_of: dict[str, str] = {}
        """From a victim's UID to its preemptor's."""

    def decided(self) -> dict[str, float]:
        """The preemptors whose victims are sure to go, by UID, each with when the last of them does."""
        return {uid: each.last_due for uid, each in self.preemptions.items() if each.is_decided}

    def restore(self, gang: Gang, dry_run: bool, now: float) -> None:
        """Take up the preemption that an earlier leader left in the gang's status."""
        status, notice = gang.status, gang.status.notice
        # Pods that await approval are found again at once.
        proposed = status.preemption and not status.preemption.started
        held = status.is_preemptor
        if held or (status.reason == Reason.WAITING_FOR_PREEMPTION and not proposed):
            own = self.preemptions.setdefault(gang.uid, PendingPreemption())
            own.grace_until, own.has_freed_room = now + DEALLOCATION_GRACE_SECONDS, True
        holds_room = status.phase in ACTIVE or status.phase is Phase.RELEASING
        if notice is None or not notice.for_uid or not holds_room:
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
            preemption.has_freed_room = True
        notice = preemption.notices.get(uid) or preemption.evicting[uid]
        if gang and phase is Phase.RELEASING:
            self._verdicts.set_notice(uid, notice)
        elif (
            not gang
            or phase not in ACTIVE
            or (uid in preemption.evicting and not occupying_under(notice, gang))
        ):
            preemption.grace_until, preemption.has_freed_room = now + DEALLOCATION_GRACE_SECONDS, True
            self.withdraw(preemption, uid)

    def pods_to_evict(self, context: CycleContext, apart_from: PendingPreemption | None) -> list[Pod]:
        """The pods that are to be evicted, except those that the preemption `apart_from` may still spare."""
        notices: dict[str, Notice] = {}
        for preemption in self.preemptions.values():
            notices |= preemption.evicting | (
                {} if preemption.dry_run or preemption is apart_from else preemption.notices
            )
        chosen = (each.chosen for each in self.preemptions.values() if each is not apart_from)
        return [pod for victims in chosen if victims for pod in victims.pods.values()] + [
            pod
            for uid, notice in notices.items()
            for pod in occupying_under(notice, context.world.gangs[uid])
        ]

    def withdraw(self, preemption: PendingPreemption, uid: str) -> None:
        preemption.notices.pop(uid, None)
        preemption.evicting.pop(uid, None)
        del self.preemptor_of[uid]
        self._verdicts.set_notice(uid, None)

    def spare_pods(self, for_uid: str) -> None:
        """Preempt none of the ordinary pods that were chosen for this gang."""
        if (preemption := self.preemptions.get(for_uid)) and preemption.chosen:
            preemption.chosen = None
            self._verdicts.set_preemption(for_uid, None)

    def withdraw_all(self, for_uid: str) -> None:
        self.spare_pods(for_uid)
        preemption = self.preemptions.get(for_uid) or PendingPreemption()
        for uid in [*preemption.notices, *preemption.evicting]:
            self.withdraw(preemption, uid)

    def close(self, uid: str) -> None:
        """End the preemptor's preemption, and withdraw its notices."""
        if uid in self.preemptions:
            self.withdraw_all(uid)
            del self.preemptions[uid]

    def issue(
        self,
        context: CycleContext,
        gang: Gang,
        victims: Sequence[Victim],
        assignment: GangAssignment,
        *,
        dry_run: bool = False,
    ) -> PendingPreemption:
        """Give these proven victims notice, and evict those whose notice has expired.

        A victim that has notice already keeps it. Notices to other gangs are withdrawn. Nobody is evicted
        before the preemptor's `assignment` is held, and ordinary pods, which get no notice, go last.
        """
        preemption = self.preemptions.setdefault(gang.uid, PendingPreemption())
        by_gang: dict[str, list[GangVictim]] = {}
        for victim in victims:
            if isinstance(victim, GangVictim):
                by_gang.setdefault(victim.gang.uid, []).append(victim)
        chosen = self._choose_pods(context, gang, [v.holder.pods[0] for v in victims if not v.holder.gang])
        for uid in [uid for uid in preemption.notices if uid not in by_gang or preemption.dry_run != dry_run]:
            self.withdraw(preemption, uid)
        if preemption.dry_run and not dry_run:
            self.preemptions[gang.uid] = self.preemptions.pop(gang.uid)
        preemption.dry_run = dry_run
        notices = {uid: self._notice(preemption, gang, parts, context.now) for uid, parts in by_gang.items()}
        # Evicting some victims while others may yet be spared would be for nothing.
        all_allowed = not dry_run and all(
            is_allowed(by_gang[uid][0].queue, by_gang[uid][0].gang, notice.id)
            for uid, notice in notices.items()
        )
        all_allowed = all_allowed and (chosen is None or chosen.allowed)
        held = is_held(gang, assignment)
        if all_allowed and victims and not held:
            context.wake(context.now + _LOOK_AGAIN_SECONDS)
        for uid, notice in notices.items():
            victim = by_gang[uid][0]
            notice = _with_deadline(
                notice, victim.queue.spec.notice_seconds if all_allowed else None, context.now
            )
            evict = all_allowed and _has_expired(context, victim.gang, notice) and held
            preemption.evicted_at = (
                min(preemption.evicted_at, context.now) if evict else preemption.evicted_at
            )
            preemption.has_freed_room = evict
            preemption.notices.pop(uid, None)
            (preemption.evicting if evict else preemption.notices)[uid] = notice
            self.preemptor_of[uid] = gang.uid
            self._verdicts.set_notice(uid, notice, evict=evict)
        if chosen:
            self._preempt_pods(
                context, gang, chosen, may_start=all_allowed and held and not preemption.notices
            )
        return preemption

    def _choose_pods(self, context: CycleContext, gang: Gang, pods: Sequence[Pod]) -> PodVictims | None:
        """Record the ordinary victims. Some of those that were chosen before keep their ID and approval."""
        if not pods:
            self.spare_pods(gang.uid)
            return None
        preemption, by_uid = self.preemptions[gang.uid], {pod.uid: pod for pod in pods}
        chosen = preemption.chosen
        if chosen is None or not by_uid.keys() <= chosen.pods.keys():
            # The same pods give the same ID, so that an approval outlasts a restart.
            digest = zlib.crc32(" ".join(sorted(by_uid)).encode())
            chosen = preemption.chosen = PodVictims(by_uid, f"pods-{digest:08x}", context.now)
        chosen.pods = by_uid
        chosen.allowed = is_allowed(context.configs.queue_of(gang), gang, chosen.id)
        return chosen

    def _preempt_pods(
        self, context: CycleContext, gang: Gang, chosen: PodVictims, *, may_start: bool
    ) -> None:
        preemption, due = self.preemptions[gang.uid], chosen.since + LEAST_NOTICE_SECONDS
        started = preemption.has_freed_room = may_start and context.now >= due
        if may_start:
            context.wake(context.now + _LOOK_AGAIN_SECONDS if started else due)
        if started:
            preemption.preempted.update(chosen.pods)
            preemption.evicted_at = min(preemption.evicted_at, context.now)
            preemption.grace_until = context.now + DEALLOCATION_GRACE_SECONDS
        status = PodPreemption(id=chosen.id, pods=len(chosen.pods), started=started)
        victims = tuple(chosen.pods.values()) if started else ()
        self._verdicts.set_preemption(gang.uid, status if started or not chosen.allowed else None, victims)

    def _notice(
        self, preemption: PendingPreemption, gang: Gang, parts: Sequence[GangVictim], now: float
    ) -> Notice:
        """The victim's existing notice if that covers these pods, or else a new one."""
        victim, old = parts[0], preemption.notices.get(parts[0].gang.uid)
        pods = None if victim.whole else tuple(sorted(pod.name for part in parts for pod in part.holder.pods))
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
    if not victims or (preemption.chosen and not preemption.chosen.allowed):
        return Wait(Reason.WAITING_FOR_PREEMPTION, _waiting_for_pods(context, gang, preemption))
    who = mention(victims[0], context.configs.queue_of(victims[0]), gang)
    who = f"the surplus pods of {who}" if notices[victims[0].uid].pods else who
    who = and_more(who, len(victims) - 1)
    deadlines = [notice.evict_at for notice in preemption.notices.values()]
    if not deadlines:
        message = f"It waits for {who}, evicted for it, to end."
    elif None in deadlines:
        message = f"It waits for approval to evict {who}; `tutti approve` gives that."
    else:
        last = format_time(max(deadline or 0 for deadline in deadlines))
        message = f"It waits for the eviction of {who}, at {last} at the latest."
    return Wait(Reason.WAITING_FOR_PREEMPTION, message, blocked_by=names_here)


def _waiting_for_pods(context: CycleContext, gang: Gang, preemption: PendingPreemption) -> str:
    if chosen := preemption.chosen:
        who = mention_pods(list(chosen.pods.values()), gang)
        if chosen.allowed:
            return f"It waits for the preemption of {who}."
        return f"It waits for approval to preempt {who}; `tutti approve` gives that."
    if ending := len(preemption.preempted & context.world.pods.unfinished):
        return f"It waits for {plural(ending, 'pod')}, preempted for it, to end."
    return "The room that was freed for it is about to become usable."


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
