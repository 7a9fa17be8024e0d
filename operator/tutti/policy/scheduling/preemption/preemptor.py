"""Preemption for one pending gang: confirm its victims or find new ones, give notice, and protect it."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tutti.fit.budget import Slice
from tutti.model.gang import Gang
from tutti.model.queue import EvictionMode
from tutti.model.raw import format_time
from tutti.model.wording import and_more
from tutti.policy.lifecycle.ordinary_pods import mention_pods
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.backfill.protection import Protection, after_preemptions, pods_in_the_way
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import (
    Eligibility,
    EvictionLimits,
    GangVictim,
    Victim,
    allows_eviction,
)
from tutti.policy.scheduling.preemption.evaluator import PreemptionEvaluator
from tutti.policy.scheduling.preemption.notices import Notices, PendingPreemption, waiting_for
from tutti.policy.scheduling.preemption.overruns import Overruns
from tutti.policy.scheduling.preemption.terminating import DEALLOCATION_TIMEOUT_SECONDS, TerminatingPods
from tutti.policy.scheduling.preemption.throttle import PreemptionThrottle, proof_lifetime
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.requests.preemption_rights import outranks_ordinary_pods
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Wait

_OUTRUN = "Nothing is evicted for it, as pending pods would take the room first."


class Preemptor:
    """The cycle's way into preemption. Outlives the cycles."""

    def __init__(self, notices: Notices, verdicts: VerdictThrottle, checks: AdmissionChecks) -> None:
        self._notices, self._checks = notices, checks
        self._overruns = Overruns(verdicts)
        self._terminating = TerminatingPods()
        self._throttle = PreemptionThrottle()

    def observe(self, uid: str, gang: Gang | None) -> None:
        self._terminating.observe(uid, gang)
        self._overruns.observe(uid, gang)

    def begin_cycle(
        self, context: CycleContext, pending: Container[str], protections: Protections
    ) -> dict[str, tuple[bool, float, int]]:
        """Returns a sort key for each gang that others are being evicted for, by UID.

        One that is not pending, as its placement is being undone, gets its last protection back.
        """
        self._throttle.begin_cycle()
        preemptions = {uid: each for uid, each in self._notices.preemptions.items() if not each.dry_run}
        for uid in sorted(uid for uid in preemptions if uid not in pending):
            protection, flight = preemptions[uid].protection, context.world.in_flight.get(uid)
            if protection and not (flight and flight.assignments):
                protections.preempting.append(replace(protection, proven=False, others=[]))
        # A proof counts on the preemptors before it, so those that tie keep the order in which they began.
        return {uid: (*each.order, index) for index, (uid, each) in enumerate(preemptions.items())}

    def preempt(self, context: CycleContext, queued: QueuedGang, protections: Protections) -> Wait | None:
        """Start or continue evictions for the gang, and say what it waits for. None if there are none."""
        if queued.infeasible:
            self.cancel(queued.uid)
            return None
        if queued.uid not in self._notices.preemptions:
            lacks_nothing = queued.fit_failure is None and queued.excess is None
            if lacks_nothing or not self._throttle.may_search(queued):
                return None
            # The room of an earlier preemptor is not known yet, so a proof could count on it.
            if any(not each.proven and not each.assignment for each in protections.preempting):
                return None
        wait = self._preempt(context, queued, protections) if self._is_possible(context, queued) else None
        if wait is None:
            self._throttle.record_unhelped(queued)
        return wait

    def evictable(self, context: CycleContext, queued: QueuedGang) -> list[Holder]:
        """Whole gangs that could all be evicted for the gang now, wherever they run."""
        eligibility, usage, now = Eligibility(context, queued), context.queue_usage, context.now
        if not (queued.request.may_preempt and usage.preemptible and eligibility.may_have_victims()):
            return []
        budgets = {key: budget.allowed for key, budget in context.world.disruption_budgets.items()}
        held = {name: usage.held(name) for name in context.configs.levels.by_name}
        limits, found = EvictionLimits(held, budgets), []
        for uid, holder in usage.preemptible.items():
            is_taken = self._notices.preemptor_of.get(uid, queued.uid) != queued.uid
            reason = allows_eviction(holder.queue) and not is_taken and eligibility.eviction_reason(holder)
            if reason:
                victim = eligibility.whole(holder, reason)
                if (protected_until := victim.protected_until(now)) > now:
                    context.wake(protected_until)
                elif limits.take(victim):
                    found.append(holder)
        return found

    def preemption_of(self, uid: str) -> PendingPreemption | None:
        return self._notices.preemptions.get(uid)

    def freed_nodes(self) -> frozenset[str]:
        """The nodes on which room is being freed for preemptors."""
        protections = (each.protection for each in self._notices.preemptions.values() if not each.dry_run)
        return frozenset().union(*(each.assignment.nodes for each in protections if each and each.assignment))

    def note(self, uid: str) -> str:
        """A sentence on the evictions that only a queue's evictionMode prevents, or an empty string."""
        return self._throttle.note(uid)

    def record_admission(self, uid: str) -> None:
        """Withdraw the gang's notices. Its protection stays until the commit, in case that is undone."""
        self._forget(uid)
        if uid in self._notices.preemptions:
            self._notices.withdraw_all(uid)

    def cancel(self, uid: str) -> None:
        """End all preemption for the gang."""
        self._notices.close(uid)
        self._forget(uid)

    def _forget(self, uid: str) -> None:
        self._throttle.forget_failure(uid)
        self._overruns.unflag(uid)

    def _is_possible(self, context: CycleContext, queued: QueuedGang) -> bool:
        """False if a cheap test shows that there are no victims, which spares most gangs the search."""
        if queued.uid in self._notices.preemptions or self._overruns.was_passed(queued.uid):
            return True
        if queued.excess is None and outranks_ordinary_pods(context.world, queued.request):
            return True
        if (
            queued.request.may_preempt
            and context.queue_usage.preemptible
            and Eligibility(context, queued).may_have_victims()
        ):
            return True
        self._throttle.forget_failure(queued.uid)
        return False

    def _preempt(self, context: CycleContext, queued: QueuedGang, protections: Protections) -> Wait | None:
        gang, preemption = queued.request.gang, self._notices.preemptions.get(queued.uid)
        under_way = preemption if preemption and not preemption.dry_run else None

        # 1. Reuse a costly proof while it is recent. No victim is evicted without a new one.
        last = preemption.protection if preemption else None
        is_recent = (
            last and last.queued is queued and context.now + tuning.MIN_REUSE_SECONDS < last.valid_until
        )
        if preemption and last and is_recent:
            context.wake(last.valid_until)
            protections.preempting.append(last)
            return waiting_for(context, gang, preemption)
        overdue = self._overruns.overdue(context, queued)
        inputs = (context.versions, len(overdue))
        if not under_way and not self._throttle.is_due(context, queued, inputs):
            return None

        # 2. Prove that the victims which have notice are still needed and enough, or else find others.
        with self._after_terminations(context, queued, preemption, protections) as (evaluator, terminating):
            self._overruns.flag(context, queued, evaluator, overdue)
            chosen = under_way.chosen.pods if under_way and under_way.chosen else {}
            found = evaluator.confirm(under_way.notices, chosen) if under_way else None
            if found is None:
                self._notices.spare_pods(queued.uid)
            if found is None and under_way and _may_be_deallocating(under_way, context.now):
                return self._await_deallocation(context, queued, under_way, protections)
            found = found or self._search(context, queued, evaluator, inputs)
        self._throttle.pause(context.now, 0 if under_way else evaluator.steps)
        if found is None:
            return None

        # 3. Give notice, or evict where it has expired, and protect what the victims will free.
        victims, assignment = found
        preemption = self._notices.issue(context, gang, victims, assignment)
        preemption.protection = Protection(
            queued,
            others=[*terminating, *(victim.holder for victim in victims)],
            assignment=assignment,
            preempting=True,
            valid_until=context.now + proof_lifetime(evaluator.steps),
            after=tuple(protections.preempting),
        )
        protections.preempting.append(preemption.protection)
        return waiting_for(context, gang, preemption)

    def _await_deallocation(
        self,
        context: CycleContext,
        queued: QueuedGang,
        preemption: PendingPreemption,
        protections: Protections,
    ) -> Wait:
        """Keep the protection though the proof fails, as evicted pods go before their devices are free."""
        context.wake(max(preemption.grace_until, context.now + 1))
        assignment = preemption.protection.assignment if preemption.protection else None
        preemption.protection = Protection(queued, assignment=assignment, preempting=True, proven=False)
        protections.preempting.append(preemption.protection)
        return waiting_for(context, queued.request.gang, preemption)

    def _search(
        self, context: CycleContext, queued: QueuedGang, evaluator: PreemptionEvaluator, inputs: object
    ) -> tuple[list[Victim], GangAssignment] | None:
        """Find victims that may be evicted. If there are none, record what evictionMode prevents."""
        notices, gang = self._notices, queued.request.gang
        own = notices.preemptions.get(queued.uid) or PendingPreemption()
        taken = {uid for uid in notices.preemptor_of if uid not in own.notices}
        candidates = evaluator.candidates(taken, own.notices)
        pods = evaluator.pod_candidates()
        if (candidates or pods) and evaluator.fits_without([]):
            candidates, pods = [], evaluator.among(())  # pods that are terminating anyway free enough
        now = context.now
        unprotected = [victim for victim in candidates if victim.protected_until(now) <= now]
        evictable = [victim for victim in unprotected if allows_eviction(victim.queue)]
        # Ordinary pods have no queue, so the preemptor's says whether they may go.
        preemptible = pods if allows_eviction(queued.request.queue) else evaluator.among(())
        if found := evaluator.search(evictable, preemptible):
            self._throttle.forget_failure(queued.uid)
            return found
        withheld = len(unprotected) > len(evictable) or (pods and not preemptible)
        hypothetical = evaluator.search(unprotected, pods) if withheld else None
        victims = hypothetical[0] if hypothetical else []
        gangs = (victim for victim in victims if isinstance(victim, GangVictim))
        reported = [victim for victim in gangs if victim.queue.spec.eviction_mode is EvictionMode.DRY_RUN]
        if hypothetical and reported:
            notices.issue(context, gang, reported, hypothetical[1], dry_run=True)
        else:
            notices.close(queued.uid)
        note = _eviction_mode_note(queued.request, victims)
        if (
            not victims
            and len(candidates) > len(unprotected)
            and (later := evaluator.search(candidates, pods))
        ):
            note = _min_runtime_note(queued.request, later[0], now)
        elif not victims and evaluator.is_outrun(candidates, pods):
            note = _OUTRUN
        protection_ends = (at for victim in candidates if (at := victim.protected_until(now)) > now)
        expires_at = min((self._terminating.next_stuck_at, *protection_ends))
        context.wake(expires_at)
        self._throttle.record_failure(
            queued, inputs, now, steps=evaluator.steps, expires_at=expires_at, note=note
        )
        return None

    @contextmanager
    def _after_terminations(
        self,
        context: CycleContext,
        queued: QueuedGang,
        preemption: PendingPreemption | None,
        protections: Protections,
    ) -> Iterator[tuple[PreemptionEvaluator, list[Holder]]]:
        """A trial of the cluster as it will be once the evictions and terminations under way are over."""
        protections.all()  # computed now, so that they do not see the trial
        with context.world.simulator.meter.within(Slice(tuning.ATTEMPT_STEPS)):
            in_the_way = pods_in_the_way(context, queued.request)
        evicting = preemption.evicting if preemption else {}
        terminating = self._terminating.holders(context, queued.uid, evicting, in_the_way)
        context.wake(self._terminating.next_stuck_at)
        under_notice = self._notices.pods_to_evict(context, apart_from=preemption)
        with context.queue_usage.without(terminating), after_preemptions(context, protections.preempting):
            yield (
                PreemptionEvaluator(context, queued, self._checks, protections, in_the_way, under_notice),
                terminating,
            )


def _may_be_deallocating(preemption: PendingPreemption, now: float) -> bool:
    """True while the devices of the victims that were evicted may still be on their way to being free."""
    evicted_at = (notice.evict_at or notice.since for notice in preemption.evicting.values())
    return now < preemption.grace_until or any(now < at + DEALLOCATION_TIMEOUT_SECONDS for at in evicted_at)


def _eviction_mode_note(request: Request, victims: Sequence[Victim]) -> str:
    victim = next((v for v in victims if isinstance(v, GangVictim) and not allows_eviction(v.queue)), None)
    if victim:
        others, queue = len({v.uid for v in victims}) - 1, victim.queue
        who = and_more(mention(victim.gang, queue, request.gang), others)
    elif pods := [v.holder.pods[0] for v in victims if not v.holder.gang]:
        who, queue = mention_pods(pods, request.gang), request.queue
    else:
        return ""
    if queue.paused_itself:
        return f"Evicting {who} would make room, but failed checkpoints have paused queue {queue.name}."
    mode = queue.spec.eviction_mode
    return f"Evicting {who} would make room, but queue {queue.name}'s evictionMode is {mode}."


def _min_runtime_note(request: Request, victims: Sequence[Victim], now: float) -> str:
    gangs = (victim for victim in victims if isinstance(victim, GangVictim))
    last = max(gangs, key=lambda victim: victim.protected_until(now), default=None)
    if last is None or last.protected_until(now) <= now:
        return ""
    others = len({victim.uid for victim in victims}) - 1
    who = and_more(mention(last.gang, last.queue, request.gang), others)
    until = f" before {format_time(last.protected_until(now))}" if last.gang.started_at else " for now"
    return f"Evicting {who} would make room, but queue {last.queue.name}'s minRuntime forbids that{until}."
