"""Weighted fair shares of one resource."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from tutti.policy.scheduling.amounts import Amounts, main_resources
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.queue_config import Pool, QueueConfig, QueueConfigs


class FairShares:
    """Made for one cycle. `waiting` gives, by queue, what its pending gangs could use."""

    def __init__(
        self,
        configs: QueueConfigs,
        queue_usage: QueueUsage,
        quota: Quota,
        waiting: Callable[[], Mapping[str, Amounts]],
    ) -> None:
        self._configs, self._queue_usage, self._quota, self._waiting = configs, queue_usage, quota, waiting
        self._known: dict[str, tuple[object, dict[str, int]]] = {}

    def of(self, resource: str) -> dict[str, int]:
        """Each queue's fair share of the resource, by the usage in the trial that is open."""
        queues = list(self._configs.queues.values())
        used = {queue.name: self._queue_usage.used[queue.name].get(resource, 0) for queue in queues}
        if resource not in self._known or self._known[resource][0] != used:
            waiting, pools = self._waiting(), {(), *(queue.pool for queue in queues)}
            wanted = {name: amount + waiting.get(name, {}).get(resource, 0) for name, amount in used.items()}
            sizes = {pool: self._quota.capacity(pool).get(resource, 0) for pool in pools}
            self._known[resource] = (used, fair_shares(queues, resource, wanted, sizes))
        return self._known[resource][1]

    def covers(self, queue: str, need: Amounts) -> bool:
        """Whether the queue's fair share covers `need` on top of what the queue uses."""
        used = self._queue_usage.used[queue]
        return all(used.get(n, 0) + need[n] <= self.of(n).get(queue, 0) for n in main_resources(need))


def fair_shares(
    queues: Sequence[QueueConfig], resource: str, wanted: Mapping[str, int], sizes: Mapping[Pool, int]
) -> dict[str, int]:
    """Each queue gets its guarantee, then more by weight until it wants no more or its pool is full."""
    caps = {q.name: min(wanted.get(q.name, 0), q.limit.get(resource, wanted.get(q.name, 0))) for q in queues}
    shares = {q.name: Fraction(min(caps[q.name], q.guaranteed.get(resource, 0))) for q in queues}
    pools = {pool: [queue for queue in queues if set(pool) <= set(queue.pool)] for pool in sizes}
    rising = {queue.name: queue.spec.weight for queue in queues if shares[queue.name] < caps[queue.name]}
    while rising:
        # Each bound is the step at which it is reached, and the queues that it then stops.
        bounds = [((caps[name] - shares[name]) / weight, [name]) for name, weight in rising.items()]
        for pool, members in pools.items():
            if inside := [queue.name for queue in members if queue.name in rising]:
                slack = max(Fraction(0), Fraction(sizes[pool]) - sum(shares[queue.name] for queue in members))
                bounds.append((slack / sum(rising[name] for name in inside), inside))
        step, stopped = min(bounds)
        for name, weight in rising.items():
            shares[name] += step * weight
        for name in stopped:
            del rising[name]
    return {name: int(share) for name, share in shares.items()}
