"""When the search for a pending gang's assignment is repeated.

This does the work of kube-scheduler's backoff queue and queueing hints. A gang is searched for when it is
new, and after that only when its last answer may have changed. A search that could admit the gang is
"promising" and comes soon. One that could only reword its message is deferred, the longer the further the
gang is from the front, or until capacity has settled. Each cycle makes a limited number of each kind.
`costly_searches` limits their cost.
"""

import math
from collections.abc import Collection, Mapping

from tutti.fit.demand import NoFit, Unknown
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts, Pool
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.costly_searches import CostlySearches
from tutti.policy.scheduling.queued_gang import QueuedGang


class SearchThrottle:
    """Outlives the cycles. `place` is a gang's position among all pending gangs, from 1."""

    def __init__(self) -> None:
        self.costly = CostlySearches()
        self._searches_left = dict(tuning.SEARCHES_PER_CYCLE)
        self._free: dict[Pool, Amounts] = {}
        """Each pool's free resources, until the next admission or cycle."""
        self._hopeful: list[QueuedGang] = []
        """The gangs that this cycle has not yet shown to be unable to start."""
        self._whole_cycle_at = math.inf
        """From then on, no cycle leaves out the gangs that cannot start."""
        self._capacity: tuple[int, int] | None = None
        self._settled_at = math.inf
        """When `_capacity`, the last versions seen, will have lasted for `SETTLED_SECONDS`."""

    def begin_cycle(self, context: CycleContext, pending: Mapping[str, QueuedGang]) -> None:
        if (capacity := (context.versions.freed, context.versions.taken)) != self._capacity:
            self._capacity, self._settled_at = capacity, context.now + tuning.SETTLED_SECONDS
        self.costly.begin_cycle(context, pending)
        self._searches_left = dict(tuning.SEARCHES_PER_CYCLE)
        self._free.clear()
        self._hopeful = list(pending.values())

    def forget_free(self) -> None:
        """Called when the cycle has changed what is free."""
        self._free.clear()

    def ends_cycle(self, context: CycleContext, queued: QueuedGang, reached: Collection[str]) -> bool:
        """True if this gang, and so every later one, must wait for another cycle. Counts its first search.

        Far from the front, a cycle also ends once no later gang could start. What is left is to look for
        their victims and to reword their messages, which many changes in quick succession then share.
        """
        if queued.attempted is None and not self._take(
            "first", len(reached) // tuning.GANGS_PER_EXTRA_SEARCH
        ):
            context.wake(context.now)
            return True
        if len(reached) < tuning.FEW_PENDING_GANGS or context.now >= self._whole_cycle_at:
            return False
        while self._hopeful and (
            self._hopeful[-1].uid in reached or not self._may_start(context, self._hopeful[-1])
        ):
            self._hopeful.pop()
        if self._hopeful:
            return False
        self._whole_cycle_at = min(self._whole_cycle_at, context.now + tuning.REWORDING_SECONDS)
        context.wake(self._whole_cycle_at)
        return True

    def record_whole_cycle(self) -> None:
        self._whole_cycle_at = math.inf

    def begin_search(
        self, context: CycleContext, queued: QueuedGang, place: int, *, preempting: bool
    ) -> bool:
        """Whether to search now. False if the last answer stands for this cycle."""
        queued.early_by = 0.0
        is_retry = queued.retry_at is not None and self._retry_at(queued, context.now) <= context.now
        if not self._is_due(context, queued, place, is_retry) and not (
            preempting and queued.attempted != context.versions
        ):
            return False
        queued.stale_since = None
        if is_retry or not isinstance(queued.fit_failure, Unknown):
            queued.retry_at = None
        return True

    def record_failure(self, queued: QueuedGang, now: float) -> None:
        """Schedule the retry of an attempt that did not admit the gang, if it needs one by the clock."""
        failure = queued.fit_failure
        if failure is None or isinstance(failure, NoFit):
            if queued.rejection and queued.rejection.retry_at is not None:
                queued.retry_at = queued.rejection.retry_at
            if queued.closes_at < (math.inf if queued.retry_at is None else queued.retry_at):
                queued.retry_at = queued.closes_at
        elif queued.retry_at is None:
            queued.retry_at = now + tuning.INVALID_RETRY_SECONDS

    def record_error(self, context: CycleContext, queued: QueuedGang) -> None:
        """Schedule the retry of a gang whose scheduling raised an exception."""
        queued.attempted, queued.retry_at = context.versions, context.now + tuning.ERROR_RETRY_SECONDS
        context.wake(queued.retry_at)

    def wake_for_retry(self, context: CycleContext, queued: QueuedGang) -> None:
        context.wake(max(self._retry_at(queued, context.now), context.now + tuning.MIN_RETRY_SECONDS))

    def _retry_at(self, queued: QueuedGang, now: float) -> float:
        return math.inf if queued.retry_at is None else self.costly.retry_at(queued, queued.retry_at, now)

    def _is_due(self, context: CycleContext, queued: QueuedGang, place: int, is_retry: bool) -> bool:
        """True if the gang is to be searched for now. The search then counts against the cycle's limits."""
        last, versions = queued.attempted, context.versions
        if last is None:
            return True
        if is_retry and queued.exhaustions:
            return True
        if is_retry:
            return self._take("retry")
        same_capacity = last.freed == versions.freed and last.taken == versions.taken
        if queued.fit_failure is not None:
            promising = (
                last.freed != versions.freed
                and not queued.exhaustions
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
        is_settled = not promising and self._settled_at <= context.now
        if is_settled and self._take("settled", place // tuning.GANGS_PER_EXTRA_SEARCH):
            queued.early_by = max(0.0, due - context.now)
            return True
        context.wake(max(due if promising else min(due, self._settled_at), context.now + least))
        return False

    def _may_start(self, context: CycleContext, queued: QueuedGang) -> bool:
        if queued.attempted is None:
            return True
        return not (
            self._is_short(context, queued) or (queued.excess and context.excess(queued.request, queued.need))
        )

    def _take(self, kind: str, more: int = 0) -> bool:
        """Count one search of this kind. False if the cycle has none left, even with so many `more`."""
        self._searches_left[kind] -= 1
        return self._searches_left[kind] + more >= 0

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
