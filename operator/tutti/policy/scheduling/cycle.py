"""One scheduling cycle: a walk through the pending gangs, in order. Compare Kueue's `Scheduler.schedule`."""

from dataclasses import replace

from tutti.fit.budget import DEFAULT_BUDGET
from tutti.fit.demand import Unknown
from tutti.policy.scheduling.attempt import Admitter
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.pending import PendingGangs
from tutti.policy.scheduling.preemption.preemptor import Preemptor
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
        verdicts: VerdictThrottle,
        throttle: SearchThrottle,
    ) -> None:
        self._context, self._reservations, self._admitter = admitter.context, admitter.reservations, admitter
        self._pending, self._preemptor, self._verdicts = pending, preemptor, verdicts
        self._throttle = throttle
        self._reporter = WaitReporter(self._context, verdicts)

    def run(self, plan: Plan) -> None:
        """Add the cycle's admissions and errors to the plan."""
        context, place = self._context, 1
        self._throttle.begin_cycle(context, self._pending.by_uid)

        # 1. Reserve the capacity that was freed for preemptors which cannot ask for it in this cycle.
        preempting = self._preemptor.begin_cycle(context, self._pending.by_uid, self._reservations)

        # 2. Take the gangs in order: by purpose, then by their queue's share, then by priority and age.
        for queued, position in self._pending.in_order(context, preempting):
            is_preempting = queued.uid in preempting
            if queued.attempted is None and not is_preempting and self._throttle.ends_cycle(context):
                return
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

    def _schedule(
        self, queued: QueuedGang, place: int, position: int | None, preempting: bool
    ) -> Admission | None:
        """The steps for one gang. None if the gang stays pending."""
        context, request, throttle = self._context, queued.request, self._throttle

        # 3. Try to admit the gang, unless its last answer still stands, as most do.
        if throttle.begin_search(context, queued, place, preempting=preempting):
            preemption = self._preemptor.preemption_of(queued.uid) if preempting else None
            with throttle.costly.limiting(context, queued, preempting=preempting):
                admission = self._admitter.attempt(queued, DEFAULT_BUDGET, preemption)
            if admission:
                return admission
            throttle.record_failure(queued, context.now)
            self._reporter.find_blockers(queued, place)
        if queued.retry_at is not None:
            throttle.wake_for_retry(context, queued)
        queued.excess = context.excess(request, queued.need) if context.has_limits else None

        # 4. Preempt for the gang, if it may and if that would let it start.
        wait = self._preemptor.preempt(context, queued, self._reservations)
        if wait and queued.rejection and not wait.blocked_by:
            wait = replace(wait, message=queued.rejection.wait.message)

        # 5. Otherwise protect it from the gangs that come after it.
        if wait is None and _deserves_reservation(context, queued):
            self._reservations.add(queued)

        # 6. Say why it waits.
        self._reporter.report(queued, wait, self._preemptor.note(queued.uid), place, position)
        return None

    def _dequeue(self, queued: QueuedGang) -> None:
        """Stop tracking a gang that was admitted."""
        self._throttle.record_admission()
        self._pending.remove(queued.uid)
        self._verdicts.cancel_deferred(queued.uid)
        self._preemptor.record_admission(queued.uid)

    def _back_off(self, queued: QueuedGang, error: Exception, place: int, position: int | None) -> None:
        """After an exception, drop the gang's claims on others. The attempt has undone its own changes."""
        wait = internal_error(error)
        queued.fit_failure = Unknown(wait.message, out_of_budget=False)
        self._throttle.record_error(self._context, queued)
        self._preemptor.cancel(queued.uid)
        self._reservations.discard(queued)
        self._reporter.report(queued, wait, "", place, position)


def _deserves_reservation(context: CycleContext, queued: QueuedGang) -> bool:
    """False for growth beyond a guarantee, a gang that can never start, and one that a check rejects."""
    request = queued.request
    if queued.infeasible:
        return False
    if request.purpose is Purpose.GROW and not context.quota.is_guaranteed(request.queue, queued.need):
        return False
    return queued.rejection is None or queued.rejection.transient
