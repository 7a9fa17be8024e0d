"""What a queue may take: its limit, its guarantee, and what the others' guarantees leave it."""

from typing import NamedTuple

from tutti.fit.simulator import Simulator
from tutti.model.phases import Reason
from tutti.model.quantity import format_quantity
from tutti.policy.scheduling.amounts import Amounts, describe, main_resources
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.queue_config import Pool, QueueConfig, QueueConfigs
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.verdicts import Wait


class QuotaExcess(NamedTuple):
    """Why a queue cannot grant a request."""

    resource: str
    asked: int
    left: int
    most: int
    """What would be left if every gang ended."""
    borrowing: bool
    """True if other queues' guarantees are in the way, and False if the queue's own limit is."""

    @property
    def ever(self) -> bool:
        """True if the request would be granted once every other gang has ended."""
        return self.asked <= self.most

    def wait(self, request: Request) -> Wait:
        name, asked = request.queue.name, describe(self.resource, self.asked)
        left, most = format_quantity(max(0, self.left)), format_quantity(self.most)
        if self.borrowing:
            who = "a preemptible gang" if request.queue.spec.reclaimable else "a reclaimable queue"
            message = (
                f"It needs {asked}, and queue {name} has {left} left without borrowing what is guaranteed "
                f"to other queues, which only {who} may do."
            )
        elif self.ever:
            message = f"It needs {asked}, and queue {name} has {left} left of its limit of {most}."
        else:
            message = f"It needs {asked}, which is more than queue {name}'s whole limit of {most}."
        return Wait(Reason.QUOTA_EXCEEDED, message)


class Quota:
    """Made for one cycle, in which the queues and the cluster's size stay as they are."""

    def __init__(self, simulator: Simulator, configs: QueueConfigs, queue_usage: QueueUsage) -> None:
        self._simulator, self._configs, self._queue_usage = simulator, configs, queue_usage
        self._guaranteed = {name for queue in configs.queues.values() for name in queue.guaranteed}
        self._capacities: dict[Pool, Amounts] = {}
        self._headroom: dict[tuple[str, str], tuple[int, int, int]] = {}

    def capacity(self, pool: Pool) -> Amounts:
        if pool not in self._capacities:
            self._capacities[pool] = self._simulator.capacity(dict(pool))
        return self._capacities[pool]

    def excess(self, request: Request, need: Amounts) -> QuotaExcess | None:
        """None if the queue may add `need` to its usage. An excess that can never end is preferred."""
        queue, min_resources, found = request.queue, request.min_resources, None
        used = self._queue_usage.used[queue.name]
        for name, limit in queue.limit.items():
            asked = max(need.get(name, 0), min_resources.get(name, 0))
            if asked and asked > (left := limit - used.get(name, 0)) and (not found or asked > limit):
                found = QuotaExcess(name, asked, left, limit, borrowing=False)
        if not self._guaranteed or not request.unreclaimable or (found and not found.ever):
            return found
        for name in sorted(self._guaranteed):
            if asked := max(need.get(name, 0), min_resources.get(name, 0)):
                left, most = self._unreclaimable_headroom(queue, name)
                if asked > left and (not found or asked > most):
                    found = QuotaExcess(name, asked, left, most, borrowing=True)
        return found

    def is_guaranteed(self, queue: QueueConfig, need: Amounts) -> bool:
        """Whether the queue's guarantee covers `need` on top of what the queue uses."""
        if not queue.guaranteed:
            return False
        used = self._queue_usage.used[queue.name]
        return any(name in queue.guaranteed for name in main_resources(need)) and all(
            used.get(name, 0) + need[name] <= amount
            for name, amount in queue.guaranteed.items()
            if name in need
        )

    def share(self, queue: QueueConfig, used: Amounts) -> float:
        """The largest fraction of a resource that the queue uses beyond its guarantee, over its weight."""
        capacity = self.capacity(())
        fractions = (
            max(0, used[name] - queue.guaranteed.get(name, 0)) / capacity[name]
            for name in main_resources(used)
            if capacity.get(name)
        )
        return max(fractions, default=0.0) / queue.spec.weight

    def part_on(self, pool: Pool, queue: QueueConfig, name: str, amount: int) -> int:
        """How much of an amount that the queue holds cannot be anywhere but on the pool's nodes."""
        shared = overlap(pool, queue.pool)
        if shared is None:
            return 0
        whole = self.capacity(queue.pool).get(name, 0)
        return max(0, min(amount, whole) - (whole - self.capacity(shared).get(name, 0)))

    def _unreclaimable_headroom(self, queue: QueueConfig, name: str) -> tuple[int, int]:
        """What the queue's unreclaimable gangs may still take, and what they could if no gang ran."""
        known = self._headroom.get((queue.name, name))
        if known and known[0] == self._queue_usage.version:
            return known[1:]
        unreclaimable, queues = self._queue_usage.unreclaimable, self._configs.queues.values()
        now, idle = [], []
        for pool in {(), *(other.pool for other in queues if set(other.pool) <= set(queue.pool))}:
            others = [(other, other.guaranteed.get(name, 0)) for other in queues if other.name != queue.name]
            promised = sum(self.part_on(pool, other, name, amount) for other, amount in others)
            if promised:
                size = self.capacity(pool).get(name, 0)
                held = (
                    (other, max(amount, unreclaimable[other.name].get(name, 0))) for other, amount in others
                )
                now.append(size - sum(self.part_on(pool, other, name, amount) for other, amount in held))
                idle.append(size - promised)
        own, unbounded = queue.guaranteed.get(name, 0), 1 << 100
        left = max(own, min(now, default=unbounded)) - unreclaimable[queue.name].get(name, 0)
        most = max(own, min(idle, default=unbounded))
        self._headroom[queue.name, name] = (self._queue_usage.version, left, most)
        return left, most


def overlap(one: Pool, other: Pool) -> Pool | None:
    """The pool of the nodes that are in both, or None if no node can be."""
    merged = tuple(sorted({*one, *other}))
    return merged if len(dict(merged)) == len(merged) else None
