"""Making room for a gang that waits, where the rules allow it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tutti.model.gang import Gang
from tutti.model.pods import Pod
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling.backfill.check import Reservations
from tutti.policy.scheduling.backfill.reservation import Reservation, once_served, pods_in_the_way
from tutti.policy.scheduling.context import CycleContext, QueuedGang
from tutti.policy.scheduling.preemption.candidates import Eligibility, Victim, proceeds
from tutti.policy.scheduling.preemption.evaluator import Preemption
from tutti.policy.scheduling.preemption.notices import Notices, PendingPreemption, pods_under, waiting_for
from tutti.policy.scheduling.preemption.overruns import Overruns
from tutti.policy.scheduling.quota.usage import Holder, is_ending
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Wait

# A pod may be saving a large checkpoint as it ends. After this long it is taken to hang, and is given up.
_TERMINATION_SECONDS = 3600.0
# How long devices may take to come free, and how long a proof that fails is put down to that.
PATIENCE_SECONDS = 600.0
# A pause in proportion to its steps follows each search, so searches take a bounded part of the time.
_REST_PER_STEP = 5e-6


@dataclass
class _Failure:
    entry: QueuedGang
    epoch: object
    count: int
    retry_at: float
    note: str = ""
    """What evictions would achieve, if a queue's mode did not hold them back."""
    lapses_at: float = math.inf
    """When a terminating pod that the search counted on is given up."""


class Evictions:
    def __init__(self, notices: Notices, bulletin: VerdictThrottle) -> None:
        self._notices = notices
        self._failures: dict[str, _Failure] = {}
        self._overruns = Overruns(bulletin)
        self._leaving: set[str] = set()
        self._leaving_since: dict[str, float] = {}
        self._rested_at = 0.0
        self._patient_until = math.inf
        """When the first of the latest outlook's terminating pods is given up."""

    def follow(self, uid: str, gang: Gang | None) -> None:
        if gang and (is_ending(gang) or any(pod.deleting and pod.occupies for pod in gang.pods)):
            self._leaving.add(uid)
        else:
            self._leaving.discard(uid)
        self._overruns.follow(uid, gang)

    def forget(self, uid: str) -> None:
        """The gang waits no more."""
        self._failures.pop(uid, None)
        self._overruns.unflag(uid)

    def note(self, uid: str) -> str:
        return failure.note if (failure := self._failures.get(uid)) else ""

    def is_possible(self, context: CycleContext, entry: QueuedGang) -> bool:
        """A cheap test that spares most gangs the search."""
        if entry.uid in self._notices.cases or self._overruns.was_passed(entry.uid):
            return True
        if not (
            entry.request.may_preempt
            and context.ledger.preemptible
            and Eligibility(context, entry).is_hopeful()
        ):
            self._failures.pop(entry.uid, None)
            return False
        return True

    def pursue(self, context: CycleContext, entry: QueuedGang, ahead: Reservations) -> Wait | None:
        """Returns why the gang waits if room is being made for it. It is then owed that room."""
        case = self._notices.cases.get(entry.uid)
        owed = case is not None and not case.dry
        if (
            case
            and (last := case.reservation)
            and last.entry is entry
            and context.now + 0.1 < last.lasts_until
        ):
            # The last proof was costly and is recent. Nobody is told to go without a new one.
            context.wake(last.lasts_until)
            ahead.owed.append(last)
            return waiting_for(context, entry.request.gang, case)
        overdue = self._overruns.overdue(context, entry)
        epoch = (context.epoch, len(overdue))
        if not owed and not self._is_time_to_search(context, entry, epoch):
            return None
        with self._outlook(context, entry, case, ahead) as (preemption, leaving):
            self._overruns.flag(context, entry, preemption, overdue)
            found = preemption.confirm(case.notices) if case and owed else None
            if found is None and case and owed and _is_settling(case, context.now):
                return self._let_settle(context, entry, case, ahead)
            found = found or self._search(context, entry, preemption, epoch)
        self._rested_at = max(self._rested_at, context.now + preemption.spent * _REST_PER_STEP * (not owed))
        if found is None:
            return None
        victims, seating = found
        case = self._notices.serve(context, entry.request.gang, victims)
        case.reservation = Reservation(
            entry,
            others=[*leaving, *(v.holder for v in victims)],
            seating=seating,
            owed=True,
            lasts_until=context.now + preemption.spent * _REST_PER_STEP * 4,
            after=tuple(ahead.owed),
        )
        ahead.owed.append(case.reservation)
        return waiting_for(context, entry.request.gang, case)

    def _let_settle(
        self, context: CycleContext, entry: QueuedGang, case: PendingPreemption, ahead: Reservations
    ) -> Wait:
        """The proof fails, probably only because evicted pods are gone before their devices are free."""
        context.wake(max(case.settles_at, context.now + 1))
        seating = case.reservation.seating if case.reservation else None
        case.reservation = Reservation(entry, seating=seating, owed=True, proven=False)
        ahead.owed.append(case.reservation)
        return waiting_for(context, entry.request.gang, case)

    def _is_time_to_search(self, context: CycleContext, entry: QueuedGang, epoch: object) -> bool:
        failure, at = self._failures.get(entry.uid), self._rested_at
        if failure and failure.entry is entry:
            if failure.epoch == epoch and context.now < failure.lapses_at:
                context.wake(failure.lapses_at)
                return False
            at = max(at, failure.retry_at)
        # Short rests add up within a round before they end it.
        if at > context.now + 0.02:
            context.wake(at)
        return at <= context.now + 0.02

    def _search(
        self, context: CycleContext, entry: QueuedGang, preemption: Preemption, epoch: object
    ) -> tuple[list[Victim], GangAssignment] | None:
        notices, gang = self._notices, entry.request.gang
        own = notices.cases.get(entry.uid) or PendingPreemption()
        taken = {uid for uid in notices.warned if uid not in own.notices}
        candidates = preemption.candidates(taken, own.notices)
        if candidates and preemption.fits_without([]):
            candidates = []  # pods that are ending anyway leave room enough
        proceeding = [victim for victim in candidates if proceeds(victim.queue)]
        if proceeding and (found := preemption.search(proceeding)):
            self._failures.pop(entry.uid, None)
            return found
        held_back = preemption.search(candidates) if len(candidates) > len(proceeding) else None
        victims = held_back[0] if held_back else []
        if reported := [v for v in victims if v.queue.spec.eviction_mode is EvictionMode.DRY_RUN]:
            notices.serve(context, gang, reported, dry=True)
        else:
            notices.close(entry.uid)
        count = last.count + 1 if (last := self._failures.get(entry.uid)) else 1
        rest = min(60.0, preemption.spent * _REST_PER_STEP * 2 ** min(count, 8))
        note = _held_back(gang, victims)
        self._failures[entry.uid] = _Failure(
            entry, epoch, count, context.now + rest, note, self._patient_until
        )
        return None

    @contextmanager
    def _outlook(
        self, context: CycleContext, entry: QueuedGang, case: PendingPreemption | None, ahead: Reservations
    ) -> Iterator[tuple[Preemption, list[Holder]]]:
        """A trial of the cluster as it will be once the evictions and endings under way are over."""
        ahead.reservations()
        in_the_way = pods_in_the_way(context, entry.request)
        self._patient_until = math.inf
        leaving = self._leaving_holders(context, entry, case, in_the_way)
        context.wake(self._patient_until)
        under_notice = self._notices.doomed_pods(context, apart_from=case)
        with context.ledger.without(leaving), once_served(context, ahead.owed):
            yield Preemption(context, entry, ahead, in_the_way, under_notice), leaving

    def _leaving_holders(
        self, context: CycleContext, entry: QueuedGang, case: PendingPreemption | None, pods: Sequence[Pod]
    ) -> list[Holder]:
        ledger, holders, seen = context.ledger, [], set[str]()
        departing = case.departing if case else {}
        gone = self._leaving_since.keys() - {pod.uid for pod in context.lingering.pods}
        for uid in gone - context.world.unfinished:
            del self._leaving_since[uid]
        for uid in sorted({*self._leaving, *departing}):
            if (holder := ledger.holders.get(uid)) is None or holder.gang is None:
                continue
            seen.update(pod.uid for pod in holder.pods)
            if uid in departing:
                going = pods_under(departing[uid], holder.gang)
            else:
                going = [pod for pod in holder.pods if pod.deleting or is_ending(holder.gang)]
            if going := self._not_stuck(context, going):
                holders.append(
                    holder
                    if len(going) == len(holder.pods) and uid != entry.uid
                    else ledger.part(going, holder)
                )
        if strays := self._not_stuck(context, [pod for pod in pods if pod.deleting and pod.uid not in seen]):
            holders.append(ledger.part(strays))
        if ended := self._not_stuck(context, context.lingering.pods, PATIENCE_SECONDS):
            holders.append(Holder(tuple(ended), {}))
        return holders

    def _not_stuck(
        self, context: CycleContext, pods: Sequence[Pod], patience: float = _TERMINATION_SECONDS
    ) -> list[Pod]:
        ends = [self._leaving_since.setdefault(pod.uid, context.now) + patience for pod in pods]
        self._patient_until = min([self._patient_until, *(end for end in ends if context.now < end)])
        return [pod for pod, end in zip(pods, ends, strict=True) if context.now < end]


def _is_settling(case: PendingPreemption, now: float) -> bool:
    told_at = (notice.evict_at or notice.since for notice in case.departing.values())
    return now < case.settles_at or any(now < at + PATIENCE_SECONDS for at in told_at)


def _held_back(gang: Gang, victims: Sequence[Victim]) -> str:
    victim = next((v for v in victims if not proceeds(v.queue)), None)
    if victim is None:
        return ""
    others = len({v.gang.uid for v in victims}) - 1
    who = mention(victim.gang, victim.queue, gang) + (f" and {others} more" if others else "")
    mode = victim.queue.spec.eviction_mode
    return f"Evicting {who} would make room, but queue {victim.queue.name}'s evictionMode is {mode}."
