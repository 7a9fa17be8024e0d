"""Each level's GPU time: what it has spent of its budget, and what it has used recently.

Both follow from the GPUs that it holds, so a count is stored in the Queue's status only when their number
changes, and is carried forward from there. What a budget's period held before the count began is read from
history, beside the scheduler, and added once it is known.
"""

import math
from collections.abc import Iterable
from copy import copy

from tutti.model.local_time import budget_period
from tutti.model.quantity import UNIT
from tutti.model.queue_rules import Budget, GpuTime
from tutti.model.raw import format_time, parse_time
from tutti.model.updates import updated
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.world import World

_HOUR = 3600.0
# Stored times are rounded.
_TOLERANCE_SECONDS = 0.01


class GpuTimes:
    """Outlives the cycles. A new leader goes on from the stored counts."""

    def __init__(self, world: World, configs: QueueConfigs, queue_usage: QueueUsage) -> None:
        self._world, self._configs, self._queue_usage = world, configs, queue_usage
        self._levels: object = None
        self._counted: dict[str, Level] = {}
        self._recount_at: dict[str, float] = {}
        self._faded_at = math.inf
        self.counts: dict[str, GpuTime] = {}
        """By the name of the level."""
        self.exhausted: dict[str, float] = {}
        """The levels whose budget is spent, each with the end of its period."""
        self.version = 0
        """Rises whenever a count changes."""
        self.due_at = math.inf

    def advance(self, now: float) -> bool:
        """Count up to now. Returns whether a budget ran out or was renewed, or past use has faded."""
        world, levels, usage = self._world, self._configs.levels, self._queue_usage
        due = self._follow_levels() if levels is not self._levels else set()
        if not self._counted:
            self.due_at = math.inf
            return False
        usage.refresh()
        due |= usage.take_changed_gpus() | world.earlier_spending.keys()
        if now < self.due_at and not due:
            return False
        due.update(name for name, at in self._recount_at.items() if at <= now)
        before = dict(self.exhausted)
        for name in due & self._counted.keys():
            self._recount(self._counted[name], now)
        world.earlier_spending.clear()
        has_faded = now >= self._faded_at
        if world.usage_half_life and (has_faded or self._faded_at == math.inf):
            self._faded_at = now + max(1.0, world.usage_half_life * tuning.PAST_USE_REVIEW_FRACTION)
        self.due_at = min((self._faded_at, *self._recount_at.values()))
        return has_faded or before != self.exhausted

    def projected(self, changed: Iterable[str], now: float) -> "GpuTimes":
        """A copy that is counted up to a time in a projection, at which these levels' GPUs have changed."""
        new = copy(self)
        new.counts, new.exhausted, new._recount_at = (
            dict(self.counts),
            dict(self.exhausted),
            dict(self._recount_at),
        )
        for name in {
            *changed,
            *(name for name, at in self._recount_at.items() if at <= now),
        } & self._counted.keys():
            new._recount(self._counted[name], now)
        new.due_at = min(new._recount_at.values(), default=math.inf)
        return new

    def recent_gpus(self, level: Level, now: float) -> float:
        """How many GPUs the level has held on average, with the past fading. 0 if that does not count."""
        half_life = self._world.usage_half_life
        count = self.counts.get(level.name) if half_life else None
        return _recent_gpus(count, half_life, now) if count else 0.0

    def _follow_levels(self) -> set[str]:
        """Returns the names of the levels that are counted from now on."""
        levels = self._levels = self._configs.levels
        self._counted = {
            name: level
            for name, level in levels.by_name.items()
            if level.budget or self._world.usage_half_life
        }
        for index in (self.counts, self.exhausted, self._recount_at):
            for name in index.keys() - self._counted.keys():
                del index[name]
        return set(self._counted)

    def _recount(self, level: Level, now: float) -> None:
        gpus, old = self._queue_usage.gpus[level.name] / UNIT, self.counts.get(level.name)
        old = old or self._stored(level, gpus, now)
        count = updated(counted_up_to(old, level.budget, self._world.usage_half_life, now), gpus=gpus)
        earlier = self._world.earlier_spending.get(level.name)
        if earlier and count.spent_since and abs(earlier.until - count.spent_since) < _TOLERANCE_SECONDS:
            spent = count.spent_gpu_hours + earlier.gpu_hours
            count = updated(count, spent_since=earlier.since, spent_gpu_hours=spent)
        was_exhausted = self.exhausted.pop(level.name, None) is not None
        self._recount_at.pop(level.name, None)
        if budget := level.budget:
            left, ends = budget.gpu_hours - count.spent_gpu_hours, budget_period(budget, now).end
            runs_out = now + left * _HOUR / gpus if gpus and left > 0 else math.inf
            if left <= 0 or runs_out < now + _TOLERANCE_SECONDS:
                self.exhausted[level.name], runs_out = ends, math.inf
            self._recount_at[level.name] = min(runs_out, ends)
        is_news = (gpus, count.spent_since) != (old.gpus, old.spent_since)
        self.counts[level.name] = count if is_news or was_exhausted != (level.name in self.exhausted) else old
        self.version += 1

    def _stored(self, level: Level, gpus: float, now: float) -> GpuTime:
        """The count to go on from. GPUs that were given up while Tutti was down count until it went down."""
        queue, outages = self._world.queues.get(level.name), self._world.outages.latest
        count = queue and queue.status.gpu_time
        if not count:
            return GpuTime(counted_at=now)
        if gpus < count.gpus and outages and outages[-1].end > now - tuning.FIRST_PASS_SECONDS:
            went_down = min(now, max(count.counted_at, outages[-1].start))
            count = counted_up_to(count, level.budget, self._world.usage_half_life, went_down)
            count = updated(count, gpus=gpus)
        return count


def counted_up_to(count: GpuTime, budget: Budget | None, half_life: float, now: float) -> GpuTime:
    """The same count, with the time since it was made added in."""
    now = max(now, count.counted_at)
    since, spent = None, 0.0
    if budget:
        begins = budget_period(budget, now).start
        if count.spent_since is None or count.spent_since < begins <= count.counted_at:
            since = now  # The budget is new, or its period was changed.
        elif count.counted_at < begins:
            since, spent = begins, count.gpus * (now - begins) / _HOUR
        else:
            since = count.spent_since
            spent = count.spent_gpu_hours + count.gpus * (now - count.counted_at) / _HOUR
    recent = _recent_gpus(count, half_life, now) if half_life else 0.0
    return GpuTime(
        counted_at=_rounded(now),
        gpus=count.gpus,
        spent_since=since and _rounded(since),
        spent_gpu_hours=spent,
        recent_gpus=recent,
    )


def _rounded(at: float) -> float:
    """The time as it reads back from the API server, so that the stored status compares equal."""
    return parse_time(format_time(at, precise=True))


def _recent_gpus(count: GpuTime, half_life: float, now: float) -> float:
    faded = math.pow(0.5, max(0.0, now - count.counted_at) / half_life)
    return count.gpus + (count.recent_gpus - count.gpus) * faded


def describe_exhausted(queue: str, budget: Budget, renewed_at: float) -> str:
    period = budget.period.lower()
    return (
        f"Queue {queue} has spent its budget of {budget.gpu_hours:.12g} GPU-hours for this {period}; "
        f"the next {period} begins at {format_time(renewed_at)}."
    )
