"""What is set aside for each level: its guarantee, or what its unreclaimable gangs hold if that is more."""

from collections import defaultdict
from collections.abc import Callable

from tutti.policy.scheduling.amounts import Amounts, Pool, overlap
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.levels import Level, Levels
from tutti.policy.scheduling.requests.queue_config import QueueConfig

UNBOUNDED = 1 << 100


class _Sums:
    """Amounts of one resource on one pool, by the name of the level."""

    def __init__(self) -> None:
        self.of: dict[str, int] = {}
        self.below: defaultdict[str, int] = defaultdict(int)
        """The sum over a level's children."""

    def beside(self, level: Level) -> int:
        """The sum over its siblings."""
        return self.below[level.parent] - self.of.get(level.name, 0)


class SetAside:
    """Made for one cycle. Its answers follow the trial that is open."""

    def __init__(self, levels: Levels, queue_usage: QueueUsage, capacity: Callable[[Pool], Amounts]) -> None:
        self._levels, self._queue_usage, self._capacity = levels, queue_usage, capacity
        self._idle: dict[tuple[Pool, str], _Sums] = {}
        self._now: dict[tuple[Pool, str], _Sums] = {}
        self._headroom: dict[tuple[str, str], tuple[int, int]] = {}
        self._version = -1

    def of(self, level: Level, name: str) -> int:
        return self._sums((), name, idle=False).of[level.name]

    def headroom(self, queue: QueueConfig, name: str) -> tuple[int, int]:
        """What the queue's unreclaimable gangs may still take, and what they could if no gang ran."""
        self._forget_if_outdated()
        if (queue.name, name) not in self._headroom:
            pools = [pool for pool in self._levels.pools if set(pool) <= set(queue.pool)]
            now, idle = (
                min(self._room(queue, pool, name, idle=idle) for pool in pools) for idle in (False, True)
            )
            held = self._queue_usage.unreclaimable[queue.levels[0].name].get(name, 0)
            self._headroom[queue.name, name] = (now - held, idle)
        return self._headroom[queue.name, name]

    def _room(self, queue: QueueConfig, pool: Pool, name: str, *, idle: bool) -> int:
        """What the other levels leave of the pool, from the top of the tree down to the queue."""
        promised = self._sums(pool, name, idle=True)
        # With no guarantee to leave room for, a gang lacks capacity or exceeds a limit, and is told so.
        if not any(promised.beside(level) for level in queue.levels):
            return UNBOUNDED
        sums, room = self._sums(pool, name, idle=idle), self._capacity(pool).get(name, 0)
        for level in reversed(queue.levels):
            own = level.promised.get(name, 0)
            own = own if set(pool) <= set(level.pool) else self._part_on(pool, level, name, own)
            room = max(own, room - sums.beside(level))
            if level is not queue.levels[0] and set(pool) <= set(level.pool):
                room = min(room, level.limit.get(name, room))
        return room

    def _sums(self, pool: Pool, name: str, *, idle: bool) -> _Sums:
        self._forget_if_outdated()
        known = self._idle if idle else self._now
        if (pool, name) not in known:
            sums = known[pool, name] = _Sums()
            for level in self._levels.by_name.values():
                is_leaf = level.name not in self._levels.children
                held = self._queue_usage.unreclaimable[level.name].get(name, 0) if is_leaf and not idle else 0
                amount = self._part_on(pool, level, name, max(held, level.promised.get(name, 0)))
                sums.of[level.name] = max(amount, sums.below[level.name])
                sums.below[level.parent] += sums.of[level.name]
        return known[pool, name]

    def _part_on(self, pool: Pool, level: Level, name: str, amount: int) -> int:
        """How much of an amount that the level holds cannot be anywhere but on the pool's nodes."""
        shared = overlap(pool, level.pool) if amount else None
        if shared is None:
            return 0
        whole = self._capacity(level.pool).get(name, 0)
        return max(0, min(amount, whole) - (whole - self._capacity(shared).get(name, 0)))

    def _forget_if_outdated(self) -> None:
        if self._version != self._queue_usage.unreclaimable_version:
            self._version = self._queue_usage.unreclaimable_version
            self._now.clear()
            self._headroom.clear()
