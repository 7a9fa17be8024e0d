"""Weighted fair shares, divided from the top of the queue tree down, and the order that follows from use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tutti.model.quantity import UNIT
from tutti.policy.scheduling.amounts import Amounts, Pool, main_keys, main_resources, resource_of
from tutti.policy.scheduling.quota.gpu_time import GpuTimes
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.quota.windows import BorrowingWindows
from tutti.policy.scheduling.requests.levels import Level, Levels


@dataclass
class _Division:
    """The shares of one resource, by the name of the level. They are filled in as they are asked for."""

    version: int
    used: dict[str, int]
    caps: dict[str, int]
    """The most that each level has a use for and may hold."""
    shares: dict[str, int] = field(default_factory=dict)


@dataclass
class FairShares:
    """Made for one cycle. Its answers follow the trial that is open."""

    levels: Levels
    queue_usage: QueueUsage
    quota: Quota
    windows: BorrowingWindows
    gpu_times: GpuTimes
    waiting: Callable[[], Mapping[str, Amounts]]
    """Gives what the pending gangs could use, by their lowest level."""
    now: float
    _divisions: dict[str, _Division] = field(default_factory=dict)

    def of(self, level: Level, key: str) -> int:
        """The level's fair share of a resource or a flavor key."""
        division = self._division(key)
        if level.name not in division.shares:
            siblings, parent = self.levels.below(level.parent), self.levels.by_name.get(level.parent)
            pools = {parent.pool if parent else (), *(each.pool for each in siblings)}
            sizes = {pool: self.quota.capacity(pool).get(key, 0) for pool in pools}
            if parent:
                sizes[parent.pool] = self.of(parent, key)
            division.shares |= fair_shares(siblings, key, division.caps, sizes)
        return division.shares.get(level.name, 0)

    def covers(self, levels: Sequence[Level], need: Amounts) -> bool:
        """Whether the fair share of each of the levels covers `need` on top of what the level uses."""
        for key in main_keys(need):
            for level in levels:
                if self.queue_usage.used[level.name].get(key, 0) + need[key] > self.of(level, key):
                    return False
        return True

    def owed_beside(self, levels: Sequence[Level], key: str) -> int:
        """How much of their guarantees the levels' siblings wait for."""
        division = self._division(key)
        siblings = (
            each for level in levels for each in self.levels.below(level.parent) if each.name != level.name
        )
        return sum(
            max(0, min(division.caps[each.name], each.promised.get(key, 0)) - division.used[each.name])
            for each in siblings
        )

    def load(self, level: Level, used: Amounts, need: Amounts) -> float:
        """The largest fraction of a resource that the level uses beyond its guarantee, over its weight.

        Its past use of GPUs counts on top, in the devices that the gang with this `need` competes for.
        """
        capacity, promised = self.quota.capacity(()), level.promised
        fractions = (
            max(0, used[name] - promised.get(name, 0)) / capacity[name]
            for name in main_resources(used)
            if capacity.get(name)
        )
        load = max(fractions, default=0.0)
        if recent := self.gpu_times.recent_gpus(level, self.now) * UNIT:
            devices = [name for name in main_resources(need) if "/" in name and capacity.get(name)]
            load += min((max(0, recent - promised.get(n, 0)) / capacity[n] for n in devices), default=0.0)
        return load / level.weight

    def _division(self, key: str) -> _Division:
        known, usage = self._divisions.get(key), self.queue_usage
        if known is None or known.version != usage.version:
            used = {name: usage.used[name].get(key, 0) for name in self.levels.by_name}
            if known is None or known.used != used:
                known = self._divisions[key] = _Division(usage.version, used, self._caps(key, used))
            known.version = usage.version
        return known

    def _caps(self, key: str, used: Mapping[str, int]) -> dict[str, int]:
        waiting, caps = self.waiting(), dict[str, int]()
        for name, level in self.levels.by_name.items():
            if children := self.levels.children.get(name):
                wanted = sum(caps[child] for child in children)
            else:
                wanted = used[name] + waiting.get(name, {}).get(key, 0)
            caps[name] = min(wanted, level.limit.get(key, wanted))
            if level.windows and self.windows.open_until(level, self.now) <= self.now:
                most = level.promised.get(key, level.promised.get(resource_of(key), 0))
                caps[name] = min(caps[name], max(used[name], most))
        return caps


def fair_shares(
    levels: Sequence[Level], key: str, caps: Mapping[str, int], sizes: Mapping[Pool, int]
) -> dict[str, int]:
    """Each sibling gets its guarantee, then more by weight until it reaches its cap or its pool is full."""
    shares = {each.name: float(min(caps[each.name], each.promised.get(key, 0))) for each in levels}
    pools = {pool: [each.name for each in levels if set(pool) <= set(each.pool)] for pool in sizes}
    slack = {pool: sizes[pool] - sum(shares[name] for name in names) for pool, names in pools.items()}
    rising = {each.name: each.weight for each in levels if shares[each.name] < caps[each.name]}
    while rising:
        weights = {pool: sum(rising.get(name, 0) for name in names) for pool, names in pools.items()}
        # Each bound is the step at which it is reached, and the levels that it then stops.
        bounds = [((caps[name] - shares[name]) / weight, [name]) for name, weight in rising.items()]
        bounds += [(slack[pool] / weight, pools[pool]) for pool, weight in weights.items() if weight]
        step = max(0.0, min(bounds)[0])
        for name, weight in rising.items():
            shares[name] += step * weight
        for pool, weight in weights.items():
            slack[pool] -= step * weight
        for name in {name for reached, stopped in bounds if reached <= step for name in stopped}:
            rising.pop(name, None)
    return {name: round(share) for name, share in shares.items()}
