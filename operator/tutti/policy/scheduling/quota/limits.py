"""What a queue may take: the limit of each of its levels, and what the others' guarantees leave it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from tutti.fit.simulator import Simulator
from tutti.model.phases import Reason
from tutti.model.quantity import format_quantity
from tutti.model.queue_tree import Fault
from tutti.policy.scheduling.amounts import Amounts, Pool, describe, is_flavor_key, overlap, pool_of
from tutti.policy.scheduling.queued_gang import worst
from tutti.policy.scheduling.quota.set_aside import SetAside
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import QueueConfig, QueueConfigs
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.verdicts import Wait


class QuotaExcess(NamedTuple):
    """Why a queue cannot grant a request."""

    resource: str
    """A resource or a flavor key."""
    asked: int
    left: int
    most: int
    """What would be left if every gang ended."""
    limited: str | None
    """The queue whose limit is in the way. None if other queues' guarantees are."""

    @property
    def ever(self) -> bool:
        """True if the request would be granted once every other gang has ended."""
        return self.asked <= self.most

    def wait(self, request: Request) -> Wait:
        name, asked = self.limited or request.queue.name, describe(self.resource, self.asked)
        left, most = format_quantity(max(0, self.left)), format_quantity(self.most)
        if self.limited is None:
            who = "a preemptible gang" if request.queue.spec.reclaimable else "a reclaimable queue"
            message = (
                f"It needs {asked}, and queue {name} has {left} left without borrowing what is guaranteed "
                f"to other queues, which only {who} may do."
            )
        elif self.ever:
            message = f"It needs {asked}, and queue {name} has {left} left of its limit of {most}."
        else:
            message = f"It needs {asked}, which is more than queue {name}'s whole limit of {most}."
        return Wait(Reason.QUOTA_EXCEEDED, f"{message}{part_of(request.queue, name)}")


class Quota:
    """Made for one cycle, in which the queues and the cluster's size stay as they are."""

    def __init__(self, simulator: Simulator, configs: QueueConfigs, queue_usage: QueueUsage) -> None:
        self._simulator, self._configs, self._queue_usage = simulator, configs, queue_usage
        self._capacities: dict[Pool, Amounts] = {}
        self._faults: dict[str, Fault | None] = {}
        self.set_aside = SetAside(configs.levels, queue_usage, self.capacity)

    def capacity(self, pool: Pool) -> Amounts:
        """What the pool's nodes offer, with flavor keys."""
        if pool not in self._capacities:
            found = self._capacities[pool] = self._simulator.capacity(dict(pool))
            for flavor, keys in self._configs.levels.flavor_keys.items():
                both = overlap(pool, flavor)
                offered = {} if both is None else self._simulator.capacity(dict(both))
                found.update({key: offered.get(name, 0) for name, key in keys.items()})
        return self._capacities[pool]

    def excess(self, request: Request, need: Amounts) -> QuotaExcess | None:
        """None if the queue may add `need` to its usage. An excess that can never end is preferred."""
        return worst(self.excesses(request, need))

    def excesses(self, request: Request, need: Amounts) -> Iterator[QuotaExcess]:
        """Each way in which `need` is more than the queue may add to its usage."""
        for level in request.queue.levels:
            for name, limit in level.limit.items():
                if (asked := need.get(name)) and asked > (left := limit - self._used(level).get(name, 0)):
                    yield QuotaExcess(name, asked, left, limit, level.queue)
        for name in self._configs.levels.promised if request.unreclaimable else ():
            if asked := need.get(name):
                left, most = self.set_aside.headroom(request.queue, name)
                if asked > left:
                    yield QuotaExcess(name, asked, left, most, None)

    def is_guaranteed(self, queue: QueueConfig, need: Amounts, against: QueueConfig | None = None) -> bool:
        """Whether the guarantee of the queue or an ancestor covers `need` on top of what that uses.

        A guarantee that the queue shares with the one that it is `against` does not count.
        """
        levels = queue.levels_apart_from(against) if against else queue.levels
        return queue.has_guarantee and any(self.covering(levels, need))

    def covering(self, levels: Iterable[Level], need: Amounts) -> Iterator[tuple[Level, Amounts]]:
        """The levels whose guarantee covers `need`, each with what is needed where it does.

        A need that is on no flavor yet may come to lie on any that the level is guaranteed.
        """
        used = self._queue_usage.used
        for level in levels:
            if level.covers(used[level.name], need):
                yield level, need
            if level.guaranteed_flavors and not any(map(is_flavor_key, need)):
                for flavor in level.guaranteed_flavors:
                    there = self._configs.levels.on_flavors(need, [flavor])
                    if len(there) > len(need) and level.covers(self._used(level), there):
                        yield level, there

    def covers_exactly(self, levels: Sequence[Level], usage: Amounts) -> bool:
        """Whether any of the levels' guarantees covers an assignment's usage, on the nodes where it lies."""
        return any(level.covers(self._used(level), usage) for level in levels)

    def fault(self, queue: QueueConfig) -> Fault | None:
        """What is wrong with the queue or an ancestor. While anything is, nothing is reclaimed for it."""
        if queue.name not in self._faults:
            overlaps = (self._overlapping_flavors(name) for name in queue.path)
            self._faults[queue.name] = (
                queue.fault or queue.levels[0].fault or next(filter(None, overlaps), None)
            )
        return self._faults[queue.name]

    def _overlapping_flavors(self, name: str) -> Fault | None:
        queue = self._configs.queues.get(name)
        for one, other in combinations((queue and queue.spec.flavors) or (), 2):
            both = overlap(pool_of(one.node_selector), pool_of(other.node_selector))
            if both is not None and (nodes := self._simulator.nodes_in(dict(both))):
                message = (
                    f"Node {min(nodes)} belongs to two of queue {name}'s flavors: {one.name}, {other.name}."
                )
                return Fault("FlavorsOverlap", message)
        return None

    def _used(self, level: Level) -> Amounts:
        return self._queue_usage.used[level.name]


def part_of(queue: QueueConfig, ancestor: str) -> str:
    """A sentence to add to one about `ancestor`, if that is not the gang's own queue."""
    return "" if ancestor == queue.name else f" Its queue, {queue.name}, is a part of {ancestor}."
