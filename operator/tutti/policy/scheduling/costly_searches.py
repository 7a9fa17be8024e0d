"""Keeps costly searches from delaying other gangs, however many there are.

An attempt gets a slice of the simulator's steps. A costly one is followed by a pause in proportion to its
steps, for its namespace, and a shorter one for all. During a pause the slice is empty, which leaves enough
for counting and a greedy try. So most gangs never notice, and the others are tried again after the pause.

A gang that a whole slice leaves undecided gets long searches, which run beside the loop with ever more
budget. One runs at a time, and namespaces take turns.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tutti.fit.budget import DEFAULT_BUDGET, Slice
from tutti.fit.demand import NoFit, Unknown
from tutti.policy.backoff import doubled
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang


class CostlySearches:
    """Outlives the cycles."""

    def __init__(self) -> None:
        self._all_paused_until = 0.0
        self._paused_until: dict[str, float] = {}
        """By namespace."""
        self._undecided: dict[str, QueuedGang] = {}
        """By UID: the gangs that need a long search."""
        self._served_at: dict[str, float] = {}
        """By namespace: when one of its gangs was last chosen for a long search."""
        self._chosen: QueuedGang | None = None
        """The gang whose next attempt may begin a long search."""
        self._searching: QueuedGang | None = None
        self._answered: set[QueuedGang] = set()
        """The gangs whose long search has an answer that no attempt has read yet."""

    def begin_cycle(self, context: CycleContext, pending: Mapping[str, QueuedGang]) -> None:
        """Take note of a long search that has ended, and choose the gang for the next."""
        now, long_searches = context.now, context.world.simulator.long_searches
        forgotten_at = now - tuning.UNPAUSED_SECONDS
        self._paused_until = {name: at for name, at in self._paused_until.items() if at > forgotten_at}
        self._chosen = None
        if long_searches.running:
            return
        ended, self._searching = self._searching, None
        if ended and ended.uid in self._undecided:
            if long_searches.was_decided:
                self._answered.add(ended)
                ended.retry_at = now
            else:
                self._back_off(ended, now)
        self._answered = {each for each in self._answered if pending.get(each.uid) is each}
        self._undecided = {uid: each for uid, each in self._undecided.items() if pending.get(uid) is each}
        namespaces = set(map(_namespace, self._undecided.values()))
        self._served_at = {name: at for name, at in self._served_at.items() if name in namespaces}
        due = (each for each in self._undecided.values() if (each.retry_at or 0) <= now)
        self._chosen = min(
            (each for each in due if each not in self._answered),
            key=lambda each: (self._served_at.get(_namespace(each), 0), each.exhaustions, each.rank),
            default=None,
        )

    def retry_at(self, queued: QueuedGang, due: float, now: float) -> float:
        """When a retry that is `due` may be made. Infinite if it waits for the end of a long search."""
        if queued is self._chosen or queued in self._answered:
            return due
        if queued.exhaustions:
            return math.inf if self._searching else max(due, now + tuning.MIN_RETRY_SECONDS)
        return max(due, self._pause_ends(queued)) if queued.cut_short else due

    @contextmanager
    def limiting(self, context: CycleContext, queued: QueuedGang, *, preempting: bool) -> Iterator[None]:
        """A context for one attempt. If that ends undecided, its retry is scheduled."""
        simulator, now, last = context.world.simulator, context.now, queued.fit_failure
        # Gangs have been evicted for a preemptor, so it must not lose its claim to a pause.
        is_whole = (
            preempting
            or queued in self._answered
            or (not queued.exhaustions and self._pause_ends(queued) <= now)
        )
        self._answered.discard(queued)
        own = Slice(steps := tuning.ATTEMPT_STEPS if is_whole else 0)
        if is_chosen := queued is self._chosen:
            self._chosen, self._served_at[_namespace(queued)] = None, now
            factor = doubled(tuning.FIRST_BUDGET_FACTOR, queued.exhaustions - 1, tuning.MAX_BUDGET_FACTOR)
            simulator.long_searches.offered = DEFAULT_BUDGET * int(factor)
        try:
            with simulator.meter.within(own):
                yield
        finally:
            simulator.long_searches.offered = 0
            if is_chosen and simulator.long_searches.running:
                self._searching = queued
        self._pause_after(queued, steps - own.left, now)
        failure, queued.cut_short = queued.fit_failure, False
        if not (isinstance(failure, Unknown) and failure.out_of_budget):
            queued.exhaustions = 0
            self._undecided.pop(queued.uid, None)
        elif is_whole and queued is not self._searching:
            self._undecided[queued.uid] = queued
            self._back_off(queued, now)
        else:
            queued.retry_at, queued.cut_short = queued.retry_at or now, not queued.exhaustions
            if isinstance(last, NoFit):
                queued.fit_failure = last  # which keeps its protection

    def _pause_ends(self, queued: QueuedGang) -> float:
        return max(self._all_paused_until, self._paused_until.get(_namespace(queued), 0))

    def _pause_after(self, queued: QueuedGang, steps: float, now: float) -> None:
        if steps >= (tuning.COSTLY_FAILURE_STEPS if queued.fit_failure else tuning.COSTLY_SUCCESS_STEPS):
            namespace, since = _namespace(queued), now - tuning.UNPAUSED_SECONDS
            own = max(self._paused_until.get(namespace, 0), since)
            self._paused_until[namespace] = own + steps * tuning.NAMESPACE_PAUSE_PER_STEP_SECONDS
            shared = max(self._all_paused_until, since)
            self._all_paused_until = shared + steps * tuning.PAUSE_PER_STEP_SECONDS

    @staticmethod
    def _back_off(queued: QueuedGang, now: float) -> None:
        seconds = doubled(1.0, queued.exhaustions, tuning.MAX_SEARCH_BACKOFF_SECONDS)
        queued.retry_at = now + (seconds if queued.exhaustions else 0)
        queued.exhaustions += 1


def _namespace(queued: QueuedGang) -> str:
    return queued.request.gang.group.namespace
