"""The gangs that run in a projection, and when each will be gone."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from tutti.model.gang import Gang
from tutti.model.phases import Cause, Phase
from tutti.model.quantity import UNIT
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling.amounts import total
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.deadlines import registry
from tutti.policy.scheduling.deadlines.base import Deadline
from tutti.policy.scheduling.deadlines.evictions import longest_eviction
from tutti.policy.scheduling.deadlines.victims import Budgets, as_surplus
from tutti.policy.scheduling.estimates import future_gangs
from tutti.policy.scheduling.preemption.candidates import allows_eviction
from tutti.policy.scheduling.quota.holders import Holder, is_ending
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.endings import ends_by, notice_seconds, stopping_seconds
from tutti.policy.scheduling.requests.queue_config import QueueConfig, expected_duration
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, assumed


class Leaving(NamedTuple):
    at: float
    stopping: float = 0
    """If it is stopped, it may be gone up to this many seconds sooner."""
    requeues: bool = False
    is_certain: bool = True
    """False if it takes an approval, or only some of the pods go."""


class RunningGangs:
    """Changes the simulator and the queues' usage, all of which closing the `trial` undoes."""

    def __init__(self, context: CycleContext, trial: ExitStack) -> None:
        self._usage, self._simulator, self._trial = context.queue_usage, context.world.simulator, trial
        self._sources = [source() for source in registry.SOURCES]
        self._longest_eviction = longest_eviction(context.configs)
        self._names = (f"projection/{number}" for number in count())
        self._ends = {uid: _leaving(holder, context.now) for uid, holder in self._usage.holders.items()}
        self._leaving = dict(self._ends)
        """By UID: its own end, or else an eviction that comes sooner."""
        self.pods = sum(len(holder.pods) for holder in self._usage.holders.values())
        """How many pods they have."""
        self._changed_levels: set[str] = set()
        self._started_gpus: dict[str, float] = {}
        self._counts_gpus = bool(context.gpu_times.counts)
        trial.enter_context(_own_indexes(self._usage))
        trial.enter_context(self._usage.without([context.lingering]))

    def next_leaving(self, context: CycleContext, changes_at: float) -> float:
        """When the next gang will be gone, if no rule changes before that. The next does at `changes_at`."""
        earlier, self._leaving = self._leaving, dict(self._ends)
        for source in self._sources if changes_at < math.inf else ():
            if source.is_configured(context.world):
                for deadline in source.deadlines(context, changes_at + self._longest_eviction):
                    if leaving := _eviction(context, deadline):
                        # A notice that an earlier cycle has given does not begin anew.
                        uid = deadline.gang.uid
                        self._leaving[uid] = min(self._leaving[uid], earlier[uid], leaving)
        return min((each.at for each in self._leaving.values()), default=math.inf)

    def may_be_gone(self, now: float) -> bool:
        """Whether some gang is being stopped at that time, so that it is not known if it is still there."""
        return any(each.at - each.stopping <= now < each.at for each in self._leaving.values())

    def take_changed_levels(self) -> set[str]:
        """The names of the levels whose GPUs have changed since the last call."""
        changed, self._changed_levels = self._changed_levels, set()
        return changed

    def end(self, now: float) -> list[tuple[Holder, Leaving]]:
        """End the gangs that are gone by now."""
        ended = [(self._usage.holders[uid], each) for uid, each in self._leaving.items() if each.at <= now]
        for holder, _ in ended:
            assert holder.gang is not None and holder.queue is not None
            self.pods -= len(holder.pods)
            self._count_gpus(holder.queue, -self._gpus(holder))
            own = self._usage.by_queue[holder.queue.name]
            for index in (self._ends, self._leaving, self._usage.holders, own):
                del index[holder.gang.uid]
            self._usage.preemptible.pop(holder.gang.uid, None)
        self._trial.enter_context(self._usage.without([holder for holder, _ in ended]))
        return ended

    def start(self, request: Request, assignment: GangAssignment, now: float) -> Gang:
        """Count the assignment as running, beside what its gang has. Returns the gang as it then is."""
        usage, uid, name = self._usage, request.gang.uid, next(self._names)
        self._trial.enter_context(assumed(self._simulator, name, assignment.assignments))
        self._trial.enter_context(usage.charged(request, assignment.usage))
        old = usage.holders.get(uid) or Holder((), {}, request.gang, request.queue, request.priority)
        gang = future_gangs.started(request.gang, assignment.assignments, now)
        holder = usage.holders[uid] = usage.by_queue[request.queue.name][uid] = replace(
            old,
            gang=gang,
            pods=(*old.pods, *gang.pods[-len(assignment.assignments) :]),
            usage=total([old.usage, assignment.usage]),
            assumed=(*old.assumed, name),
            assignments=(*old.assignments, *assignment.assignments),
        )
        if gang.spec.preemptible:
            usage.preemptible[uid] = holder
        gpus = self._simulator.assigned_gpus(assignment.assignments) if self._counts_gpus else 0
        self._started_gpus[uid] = self._gpus(old) + gpus
        self._count_gpus(request.queue, gpus)
        self.pods += len(assignment.assignments)
        self._leaving.setdefault(uid, self._ends.setdefault(uid, _leaving(holder, now)))
        return gang

    def _gpus(self, holder: Holder) -> float:
        """0 unless some queue's GPU time is counted."""
        if not (self._counts_gpus and holder.gang and holder.pods):
            return 0
        return self._started_gpus.pop(holder.gang.uid, 0) or self._simulator.gpus(holder.pods)

    def _count_gpus(self, queue: QueueConfig, gpus: float) -> None:
        for level in queue.levels if gpus else ():
            self._usage.gpus[level.name] += round(gpus * UNIT)
            self._changed_levels.add(level.name)


@contextmanager
def _own_indexes(usage: QueueUsage) -> Iterator[None]:
    """A trial in which holders may be added to and removed from the indexes, and their GPUs counted."""
    real = usage.holders, usage.by_queue, usage.preemptible, usage.gpus
    usage.holders, usage.preemptible, usage.gpus = (
        dict(usage.holders),
        dict(usage.preemptible),
        usage.gpus.copy(),
    )
    usage.by_queue = defaultdict(dict, {name: dict(own) for name, own in usage.by_queue.items()})
    try:
        yield
    finally:
        usage.holders, usage.by_queue, usage.preemptible, usage.gpus = real


def _leaving(holder: Holder, now: float) -> Leaving:
    gang, queue = holder.gang, holder.queue
    assert gang is not None and queue is not None
    if not is_ending(gang):
        ends = ends_by(gang, queue, now)
        expected = (gang.status.admitted_at or now) + (expected_duration(gang) or math.inf)
        return Leaving(ends, 0 if ends == expected else stopping_seconds(gang.live))
    release, stopping = gang.status.release, stopping_seconds(holder.pods)
    gone_at = (release.since if release else now) + stopping
    requeues = release is not None and release.then is Phase.PENDING and release.cause is not Cause.SUSPENDED
    return Leaving(gone_at if now < gone_at else math.inf, stopping, requeues)


def _eviction(context: CycleContext, deadline: Deadline) -> Leaving | None:
    """None if the gang will not be evicted for the deadline."""
    gang, world = deadline.gang, context.world
    queue, notice = context.configs.queue_of(gang), gang.status.notice
    surplus = as_surplus(world, gang, deadline.pods or gang.placed)
    if not (gang.spec.preemptible and queue.has_known_rules and allows_eviction(queue)) or is_ending(gang):
        return None
    if Budgets(world.disruption_budgets.values()).take(surplus or gang.placed):
        return None
    evict_at = (notice and notice.evict_at) or context.now + notice_seconds(queue)
    stopping = stopping_seconds(gang.placed)
    gone_at = max(deadline.gone_by, evict_at + stopping)
    is_allowed = queue.spec.eviction_mode is EvictionMode.AUTOMATIC or bool(notice and notice.evict_at)
    return Leaving(gone_at, stopping, requeues=True, is_certain=is_allowed and not surplus)
