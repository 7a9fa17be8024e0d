"""Plays the scheduler's cycles forward in time, to see when each waiting gang starts."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace

from tutti.fit.budget import DEFAULT_BUDGET, Slice
from tutti.fit.demand import NoFit, Unknown
from tutti.model.phases import Phase, Reason
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts, beyond
from tutti.policy.scheduling.attempt import Admitter
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.backfill.protection import Protection
from tutti.policy.scheduling.checks.base import Proposal
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.cycle import deserves_protection
from tutti.policy.scheduling.estimates import future_gangs
from tutti.policy.scheduling.estimates.running_gangs import RunningGangs
from tutti.policy.scheduling.pending import PendingGangs
from tutti.policy.scheduling.preemption.candidates import Eligibility, allows_eviction
from tutti.policy.scheduling.queued_gang import QueuedGang, Versions
from tutti.policy.scheduling.quota.gpu_time import GpuTimes
from tutti.policy.scheduling.quota.windows import BorrowingWindows
from tutti.policy.scheduling.requests.request import Request

ContextAt = Callable[[PendingGangs, BorrowingWindows, GpuTimes, float], CycleContext]
"""Makes the context of a cycle at that time, with these in place of the scheduler's own."""

# Work that the simulator does not count, in its steps.
_STEPS_PER_GANG, _STEPS_PER_POD, _STEPS_PER_ATTEMPT, _NODES_PER_STEP = 2, 8, 60, 10


class _Unforeseeable(Exception):
    """What happens from here on is not known, or would take too long to work out."""


class Projection:
    """Made for one use, outside any other trial. It leaves the scheduler's caches as they were."""

    def __init__(self, context_at: ContextAt, checks: AdmissionChecks, steps: int) -> None:
        self._context_at, self._checks, self._steps = context_at, checks, steps
        self._pending, self._protections = PendingGangs(), dict[str, Protection]()
        self._cycles = 0
        self.starts: dict[str, float] = {}
        """By UID, for the gangs that start before the projection ends."""
        self.first_event_at = math.inf
        """If nothing has changed shortly after this time, the projection was wrong."""
        self.spent = 0

    def run(self, real: CycleContext, waiting: Iterable[QueuedGang]) -> None:
        """`real` is a context for the present."""
        for queued in waiting:
            self._pending.add(own := copy(queued))
            own.rejection = None if own.excess else own.rejection
        queued_gangs = self._pending.by_uid.items()
        wanted = {uid for uid, each in queued_gangs if each.request.gang.status.phase is Phase.PENDING}
        self._meter, self._counted = real.world.simulator.meter, real.world.simulator.meter.steps
        self._windows, self._gpu_times = BorrowingWindows(real.configs), real.gpu_times
        with ExitStack() as trial, suppress(_Unforeseeable):
            trial.enter_context(self._meter.within(Slice(self._steps)))
            self._running = RunningGangs(real, trial)
            context = self._context(real.now)
            again_at = real.now if self._is_unsettled(context) else math.inf
            while wanted - self.starts.keys() and (now := self._next_event(context, again_at)) < math.inf:
                context = self._move_to(now, context)
                again_at = self._cycle(context)
        self.starts = {uid: at for uid, at in self.starts.items() if uid in wanted}

    def _context(self, now: float) -> CycleContext:
        self._windows.advance(now)
        self._count_gpu_time(now)
        # No cached answer of the real cycles is taken for one of these.
        self._cycles += 1
        context = self._context_at(self._pending, self._windows, self._gpu_times, now)
        return replace(context, versions=Versions(-self._cycles))

    def _count_gpu_time(self, now: float) -> None:
        self._gpu_times = self._gpu_times.projected(self._running.take_changed_levels(), now)

    def _is_unsettled(self, context: CycleContext) -> bool:
        """Whether the real cycles have yet to try some gang on the cluster as it is."""
        free: dict[object, Amounts] = {}
        return any(not self._stands(context, each, free) for each in self._pending.by_uid.values())

    def _next_event(self, context: CycleContext, again_at: float) -> float:
        self._count_gpu_time(context.now)
        self._spend(len(context.queue_usage.holders) // 2 + len(context.configs.queues))
        reserved_at = context.world.reservations.next_change(context.now)
        leaves_at = self._running.next_leaving(context, min(reserved_at, self._windows.due_at))
        self.first_event_at = min(self.first_event_at, leaves_at)
        recurs_at = min(self._windows.due_at, self._gpu_times.due_at)
        at = min(reserved_at, leaves_at, again_at)
        # Windows and budgets come round for ever, so they alone go on only for a gang that waits for one.
        if at == math.inf and not any(map(_waits_for_a_time, self._pending.by_uid.values())):
            return math.inf
        return min(at, recurs_at)

    def _move_to(self, now: float, last: CycleContext) -> CycleContext:
        # A cycle that only repeats the last one changes little, so it may fall into such a time.
        if now > last.now + tuning.REWORDING_SECONDS and self._running.may_be_gone(now):
            raise _Unforeseeable
        for holder, leaving in self._running.end(now):
            assert holder.gang is not None
            self._spend(_STEPS_PER_POD * len(holder.pods))
            self._pending.remove(holder.gang.uid)
            request = future_gangs.requeued(last.configs, holder.gang, now) if leaving.requeues else None
            if not leaving.is_certain or (leaving.requeues and request is None):
                raise _Unforeseeable
            if request and not last.configs.rejection(request.gang, request.queue):
                self._pending.add(QueuedGang(request))
        if last.world.reservations.next_change(last.now) <= now:
            self._pending.retry_reserved()
        if self._windows.due_at <= now:
            for queued in filter(_waits_off_flavor, self._pending.by_uid.values()):
                queued.attempted = None
        return self._context(now)

    def _cycle(self, context: CycleContext) -> float:
        """What `cycle.Cycle` does, with no evictions and no verdicts. Returns when another cycle is due."""
        pending, protections = self._pending, Protections(context, self._protections)
        admitter = Admitter(context, protections, self._checks, str, alone=len(pending.by_uid) == 1)
        free: dict[object, Amounts] = {}
        admitted, is_stale, shapes = False, False, set[object]()
        is_passing = False
        self._spend(_STEPS_PER_GANG * len(pending.by_uid))
        for queued, _ in pending.in_order(context, {}):
            self._spend(_STEPS_PER_GANG * len(queued.request.queue.levels))
            stands = self._stands(context, queued, free)
            if not stands and (proposal := self._attempt(admitter, queued, is_passing=is_passing)):
                protections.promise(queued.request, proposal.backfill)
                self._admit(context, proposal)
                admitted, free, shapes = True, {}, set()
                continue
            request = queued.request
            queued.excess = context.excess(request, queued.need) if context.has_limits else None
            if (shape := (request.queue.name, request.priority, request.purpose, queued.shape)) not in shapes:
                shapes.add(shape)
                self._stop_at_preemption(context, queued)
            if deserves_protection(context, queued):
                protections.add(queued)
                is_passing = True
            if queued.excess and queued.rejection:
                queued.rejection, is_stale = None, True  # a real cycle finds that out a moment later
        fitting = (not each.fit_failure and not each.excess for each in pending.by_uid.values())
        if (admitted or is_stale) and any(fitting):
            return context.now + tuning.REWORDING_SECONDS
        passing = any(each.rejection for each in pending.by_uid.values())
        outdated = (each.outdated_at for each in protections.all()) if passing else ()
        return min((at for at in outdated if at > context.now + tuning.REWORDING_SECONDS), default=math.inf)

    def _stands(self, context: CycleContext, queued: QueuedGang, free: dict[object, Amounts]) -> bool:
        """True if sums alone show that the gang still waits. `free` caches what each pool has."""
        request, failure = queued.request, queued.fit_failure
        if queued.attempted is None:
            return False
        if failure is not None and not (isinstance(failure, NoFit) and failure.ever):
            return True
        if failure and not context.held_capacity.of(queued.uid) and self._is_short(context, queued, free):
            return True
        return context.has_limits and context.excess(request, queued.min_usage) is not None

    def _is_short(self, context: CycleContext, queued: QueuedGang, free: dict[object, Amounts]) -> bool:
        request = queued.request
        if request.queue.pool not in free:
            free[request.queue.pool] = context.world.simulator.free(request.demand.pool)
            self._spend(len(context.world.simulator.nodes) // _NODES_PER_STEP)
        return bool(beyond(queued.min_usage, free[request.queue.pool]))

    def _attempt(self, admitter: Admitter, queued: QueuedGang, *, is_passing: bool) -> Proposal | None:
        """`is_passing` says that a gang ahead waits, so that its protection may have to be found."""
        context, known = admitter.context, list(self._protections.values())
        self._spend(_search_steps(context, queued.request))
        # Finding a protection cannot be interrupted, and looks at every running pod.
        protecting = 4 * _search_steps(context, queued.request) + _STEPS_PER_POD * self._running.pods
        if is_passing and self.spent + protecting > self._steps:
            raise _Unforeseeable
        proposal = admitter.propose(queued, DEFAULT_BUDGET, None)
        found = sum(all(each is not old for old in known) for each in self._protections.values())
        self._spend(found * protecting)
        if isinstance(queued.fit_failure, Unknown) and queued.fit_failure.out_of_budget:
            raise _Unforeseeable
        return proposal

    def _admit(self, context: CycleContext, proposal: Proposal) -> None:
        request, assignment = proposal.request, proposal.assignment
        self.starts.setdefault(request.gang.uid, context.now)
        if request.min_resources:
            raise _Unforeseeable  # what it keeps beyond its pods is on no node, and cannot be given back here
        gang = self._running.start(request, assignment, context.now)
        self._pending.remove(gang.uid)
        if more := future_gangs.growth(request, gang, assignment.assignments):
            self._pending.add(QueuedGang(more))
        self._spend(_STEPS_PER_POD * len(assignment.assignments))

    def _stop_at_preemption(self, context: CycleContext, queued: QueuedGang) -> None:
        """Who is evicted depends on checkpoints, and each victim comes back as a new arrival."""
        usage, request = context.queue_usage, queued.request
        lacks = queued.fit_failure or queued.excess
        if not (lacks and request.may_preempt and usage.preemptible) or queued.infeasible:
            return
        self._spend(_STEPS_PER_GANG * len(context.lowest_preemptible))
        if not (eligibility := Eligibility(context, queued)).may_have_victims():
            return
        evictable = (holder for holder in usage.preemptible.values() if allows_eviction(holder.queue))
        victims = [holder for holder in evictable if eligibility.eviction_reason(holder)]
        self._spend(_search_steps(context, request) + _STEPS_PER_POD * sum(len(h.pods) for h in victims))
        with usage.without(victims):
            if victims and not context.excess(request, queued.need) and context.fits(request):
                raise _Unforeseeable

    def _spend(self, steps: int) -> None:
        self.spent += steps + self._meter.steps - self._counted
        self._counted = self._meter.steps
        if self.spent > self._steps:
            raise _Unforeseeable


def _waits_off_flavor(queued: QueuedGang) -> bool:
    """Whether quota keeps the gang off the only nodes that it fits on, which a window may change."""
    request, failure = queued.request, queued.fit_failure
    may_borrow = request.queue.has_windows and not request.unreclaimable
    return may_borrow and isinstance(failure, NoFit) and failure.reason is Reason.QUOTA_EXCEEDED


def _waits_for_a_time(queued: QueuedGang) -> bool:
    if _waits_off_flavor(queued):
        return True
    failure = queued.fit_failure
    if not queued.excess or not (failure is None or (isinstance(failure, NoFit) and failure.ever)):
        return False
    return queued.excess.wait(queued.request).until is not None


def _search_steps(context: CycleContext, request: Request) -> int:
    nodes = len(context.world.simulator.nodes) // _NODES_PER_STEP
    return _STEPS_PER_ATTEMPT + nodes + len(request.demand.pods)
