"""When the search for a pending gang's assignment is repeated, and with what budget.

This does the work of kube-scheduler's backoff queue and queueing hints. A gang is searched for when it is
new, and after that only when its last answer may have changed. A search that could admit the gang is
"promising" and comes soon. One that could only reword its message is deferred, the longer the further the
gang is from the front. Each cycle makes a limited number of each kind.
"""

import math

from tutti.fit.demand import NoFit, Unknown
from tutti.fit.simulator import DEFAULT_BUDGET
from tutti.policy.backoff import doubled
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.queue_config import Pool


class SearchThrottle:
    """Outlives the cycles. `place` is a gang's position among all pending gangs, from 1."""

    def __init__(self) -> None:
        self._quiet_at = self._paused_until = 0.0
        self._searches_left = dict(tuning.SEARCHES_PER_CYCLE)
        self._free: dict[Pool, Amounts] = {}
        """Each pool's free resources, until the next admission or cycle."""

    def begin_cycle(self) -> None:
        self._searches_left = dict(tuning.SEARCHES_PER_CYCLE)
        self._free.clear()

    def record_activity(self, now: float) -> None:
        """Note that a gang has arrived or been admitted, which defers long searches."""
        self._quiet_at = now + tuning.QUIET_SECONDS
        self._free.clear()

    def ends_cycle(self, context: CycleContext) -> bool:
        """Count a gang's first search. True if it, and so every later gang, must wait for the next cycle."""
        if self._take("first"):
            return False
        context.wake(context.now)
        return True

    def begin_search(
        self, context: CycleContext, queued: QueuedGang, place: int, *, preempting: bool
    ) -> int | None:
        """The budget for a search now, or None if the last answer stands for this cycle."""
        is_retry = queued.retry_at is not None and self._retry_at(queued) <= context.now
        if not self._is_due(context, queued, place, is_retry) and not (
            preempting and queued.attempted != context.versions
        ):
            return None
        queued.stale_since = None
        if is_retry or not isinstance(queued.fit_failure, Unknown):
            queued.retry_at = None
        return DEFAULT_BUDGET * (_budget_factor(queued) if is_retry else 1)

    def record_failure(self, queued: QueuedGang, now: float) -> None:
        """Schedule the retry of an attempt that did not admit the gang, if it needs one by the clock."""
        failure = queued.fit_failure
        if failure is None or isinstance(failure, NoFit):
            queued.exhaustions = 0
            if queued.rejection and queued.rejection.retry_at is not None:
                queued.retry_at = queued.rejection.retry_at
        elif queued.retry_at is None and isinstance(failure, Unknown) and failure.out_of_budget:
            queued.exhaustions += 1
            queued.retry_at = now + doubled(1.0, queued.exhaustions, tuning.MAX_SEARCH_BACKOFF_SECONDS)
        elif queued.retry_at is None:
            queued.retry_at = now + tuning.INVALID_RETRY_SECONDS

    def record_error(self, context: CycleContext, queued: QueuedGang) -> None:
        """Schedule the retry of a gang whose scheduling raised an exception."""
        queued.attempted, queued.retry_at = context.versions, context.now + tuning.ERROR_RETRY_SECONDS
        context.wake(queued.retry_at)

    def wake_for_retry(self, context: CycleContext, queued: QueuedGang) -> None:
        context.wake(max(self._retry_at(queued), context.now + tuning.MIN_RETRY_SECONDS))

    def _retry_at(self, queued: QueuedGang) -> float:
        due = queued.retry_at
        if due is None:
            return math.inf
        if not queued.exhaustions:
            return due
        return max(due, self._paused_until, min(self._quiet_at, due + tuning.MAX_WAIT_FOR_QUIET_SECONDS))

    def _is_due(self, context: CycleContext, queued: QueuedGang, place: int, is_retry: bool) -> bool:
        """True if the gang is to be searched for now. The search then counts against the cycle's limits."""
        last, versions = queued.attempted, context.versions
        if last is None:
            return True
        if is_retry and queued.exhaustions:
            self._paused_until = context.now + _budget_factor(queued) * tuning.PAUSE_PER_BUDGET_SECONDS
            return True
        if is_retry:
            return self._take("retry")
        same_capacity = last.freed == versions.freed and last.taken == versions.taken
        if queued.fit_failure is not None:
            promising = (
                last.freed != versions.freed
                and queued.exhaustions < tuning.COSTLY_AFTER_EXHAUSTIONS
                and not self._is_short(context, queued)
            )
        elif queued.rejection is None or last != versions:
            promising = not context.excess(queued.request, queued.need)
        else:
            promising = False
        if not promising and same_capacity:
            return False
        if promising and self._take(
            "unpromising" if queued.fit_failure and queued.infeasible else "promising"
        ):
            return True
        return self._is_overdue(context, queued, place, promising)

    def _is_overdue(self, context: CycleContext, queued: QueuedGang, place: int, promising: bool) -> bool:
        """True if a deferred search has waited long enough. Otherwise a cycle is asked for when it has."""
        if queued.stale_since is None:
            queued.stale_since = context.now
        if promising:
            per_place, least = tuning.PROMISING_SECONDS_PER_PLACE, tuning.MIN_PROMISING_SECONDS
        else:
            per_place, least = tuning.REWORDING_SECONDS_PER_PLACE, tuning.MIN_REWORDING_SECONDS
        due = queued.stale_since + place * per_place
        if due <= context.now and self._take("overdue"):
            return True
        context.wake(max(due, context.now + least))
        return False

    def _take(self, kind: str) -> bool:
        """Count one search of this kind. False if the cycle has none left."""
        self._searches_left[kind] -= 1
        return self._searches_left[kind] >= 0

    def _is_short(self, context: CycleContext, queued: QueuedGang) -> bool:
        """True if the sums of free resources alone show that the gang still cannot fit."""
        pool = queued.request.queue.pool
        if pool not in self._free:
            self._free[pool] = context.world.simulator.free(dict(pool))
        free = self._free[pool]
        for name, amount in queued.min_usage.items():
            if amount > free.get(name, 0):
                return not context.held_capacity.of(queued.uid)
        return False


def _budget_factor(queued: QueuedGang) -> int:
    """How many ordinary budgets the gang's next retry may spend."""
    return int(doubled(1, queued.exhaustions, tuning.MAX_BUDGET_FACTOR))
