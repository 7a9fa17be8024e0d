"""One scheduling cycle: a walk through the pending gangs, in order. Compare Kueue's `Scheduler.schedule`."""

from dataclasses import replace
from functools import partial

from tutti.fit.budget import DEFAULT_BUDGET
from tutti.fit.demand import Unknown
from tutti.policy.scheduling.attempt import Admitter
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.pending import PendingGangs
from tutti.policy.scheduling.preemption.preemptor import Preemptor
from tutti.policy.scheduling.provisioning.ordering import Ordering
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.request import Purpose
from tutti.policy.scheduling.search_throttle import SearchThrottle
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.scheduling.wait_reasons import WaitReporter, internal_error
from tutti.policy.verdicts import Admission, Plan


class Cycle:
    """Made for one cycle. `place` counts among all pending gangs, and `position` within a gang's queue."""

    def __init__(
        self,
        admitter: Admitter,
        pending: PendingGangs,
        preemptor: Preemptor,
        ordering: Ordering,
        verdicts: VerdictThrottle,
        throttle: SearchThrottle,
    ) -> None:
        self._context, self._protections, self._admitter = admitter.context, admitter.protections, admitter
        self._pending, self._preemptor, self._verdicts = pending, preemptor, verdicts
        self._ordering, self._throttle = ordering, throttle
        self._reporter = WaitReporter(self._context, verdicts)
        self._freed_nodes = preemptor.freed_nodes()

    def run(self, plan: Plan) -> list[QueuedGang]:
        """Add the cycle's admissions and errors to the plan. Returns the waiting gangs that it reached."""
        context, place, reached = self._context, 1, dict[str, QueuedGang]()
        self._throttle.begin_cycle(context, self._pending.by_uid)

        # 1. Protect the capacity that was freed for preemptors which cannot ask for it in this cycle.
        preempting = self._preemptor.begin_cycle(context, self._pending.by_uid, self._protections)

        # 2. Take the gangs in order: by purpose, then by their queue's share, then by priority and age.
        for queued, position in self._pending.in_order(context, preempting):
            is_preempting = queued.uid in preempting
            if not is_preempting and self._throttle.ends_cycle(context, queued, reached):
                break
            reached[queued.uid] = queued
            try:
                admission = self._schedule(queued, place, position, is_preempting)
            except Exception as error:  # one gang must never stop the others
                plan.errors.append((queued.request.gang.key, error))
                self._back_off(queued, error, place, position)
                continue
            if admission:
                plan.admissions.append(admission)
                self._dequeue(queued)
            else:
                place += 1
        else:
            self._throttle.record_whole_cycle()
        return [queued for uid, queued in reached.items() if uid in self._pending.by_uid]

    def _schedule(
        self, queued: QueuedGang, place: int, position: int | None, preempting: bool
    ) -> Admission | None:
        """The steps for one gang. None if the gang stays pending."""
        context, request, throttle, ordering = self._context, queued.request, self._throttle, self._ordering

        # 3. Try to admit the gang, unless its last answer still stands, as most do.
        if ordering.begin_turn(queued, self._freed_nodes):
            throttle.forget_free()
        if throttle.begin_search(context, queued, place, preempting=preempting):
            preemption = self._preemptor.preemption_of(queued.uid) if preempting else None
            with throttle.costly.limiting(context, queued, preempting=preempting):
                admission = self._admitter.attempt(queued, DEFAULT_BUDGET, preemption)
            if admission:
                return ordering.admitted(admission)
            throttle.record_failure(queued, context.now)
            self._reporter.find_blockers(queued, place)
        if queued.retry_at is not None:
            throttle.wake_for_retry(context, queued)
        queued.excess = context.excess(request, queued.need) if context.has_limits else None

        # 4. Preempt for the gang, if it may and if that would let it start, unless nodes are on their way.
        may_preempt = ordering.may_preempt(queued)
        wait = self._preemptor.preempt(context, queued, self._protections) if may_preempt else None
        if wait and queued.rejection and not wait.blocked_by:
            wait = replace(wait, message=queued.rejection.wait.message)

        # 5. Otherwise order nodes for it, if its queue does so.
        evictable = partial(self._preemptor.evictable, context, queued)
        for_nodes = ordering.decide(queued, evictable, preempting=wait is not None)

        # 6. Protect it from the gangs that come after it.
        if wait is None and ordering.expects_nodes(queued):
            self._preemptor.cancel(queued.uid)
        elif wait is None and (deserves_protection(context, queued) or ordering.awaits_quota(queued)):
            self._protections.add(queued)
        if ordering.end_turn(queued):
            throttle.forget_free()

        # 7. Say why it waits.
        note = self._preemptor.note(queued.uid) or for_nodes.note
        self._reporter.report(queued, wait or for_nodes.wait, note, place, position)
        return None

    def _dequeue(self, queued: QueuedGang) -> None:
        """Stop tracking a gang that was admitted."""
        self._throttle.forget_free()
        self._pending.remove(queued.uid)
        self._verdicts.cancel_deferred(queued.uid)
        self._preemptor.record_admission(queued.uid)

    def _back_off(self, queued: QueuedGang, error: Exception, place: int, position: int | None) -> None:
        """After an exception, drop the gang's claims on others. The attempt has undone its own changes."""
        wait = internal_error(error)
        queued.fit_failure = Unknown(wait.message, out_of_budget=False)
        self._throttle.record_error(self._context, queued)
        self._preemptor.cancel(queued.uid)
        self._protections.discard(queued)
        self._ordering.withdraw(queued, wait.message)
        self._reporter.report(queued, wait, "", place, position)


def deserves_protection(context: CycleContext, queued: QueuedGang) -> bool:
    """False for growth beyond a guarantee, a gang that can never start, and one that a check rejects."""
    request = queued.request
    if queued.infeasible:
        return False
    if request.purpose is Purpose.GROW and not context.quota.is_guaranteed(request.queue, queued.need):
        return False
    return queued.rejection is None or queued.rejection.transient
