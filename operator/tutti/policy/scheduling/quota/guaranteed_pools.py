"""How much of a guaranteed queue's nodes the unreclaimable gangs of other queues may occupy.

Quota alone is not enough: a queue that may use any node stays within its numbers wherever its gangs land.
"""

from collections.abc import Sequence

from tutti.fit.simulator import Simulator
from tutti.model.placement import Assignment
from tutti.policy.scheduling.amounts import Pool, overlap, total, without_flavors
from tutti.policy.scheduling.quota.affordable import Unaffordable, unaffordable
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Purpose, Request


class GuaranteedPools:
    """The pools of the queues that have both a guarantee and a node selector. Made for one cycle."""

    def __init__(
        self, simulator: Simulator, configs: QueueConfigs, queue_usage: QueueUsage, quota: Quota
    ) -> None:
        self._simulator, self._configs, self._queue_usage, self._quota = (
            simulator,
            configs,
            queue_usage,
            quota,
        )
        self._pools = sorted(
            {level.pool for level in configs.levels.by_name.values() if level.promised and level.pool}
        )

    def affecting(self, request: Request) -> list[Pool]:
        """The guaranteed pools that the request could use although its queue is not confined to them."""
        if not self._pools or not request.unreclaimable or request.purpose is Purpose.REPLENISH:
            return []
        own = request.queue.pool
        return [pool for pool in self._pools if not set(pool) <= set(own) and overlap(pool, own) is not None]

    def unaffordable(self, request: Request, assignments: Sequence[Assignment]) -> Unaffordable | None:
        """None if the assignments leave each guarantee its capacity."""
        for pool in self.affecting(request):
            nodes = self._simulator.nodes_in(dict(pool))
            if any(assignment.node in nodes for assignment in assignments) and (
                found := unaffordable(self._simulator, assignments, nodes, self._spare(pool))
            ):
                return found
        return None

    def _spare(self, pool: Pool) -> dict[str, int]:
        """For each resource that is guaranteed on the pool, what unreclaimable outsiders may still take."""
        queue_usage, nodes = self._queue_usage, self._simulator.nodes_in(dict(pool))
        inside = self._configs.levels.confined_to(pool)
        promised = without_flavors(total(level.promised for level in inside))
        holders = [h for h in queue_usage.holders.values() if h.unreclaimable]
        holders += (h for h in queue_usage.ordinary.values() if not h.usage.keys().isdisjoint(promised))
        outsiders = [h for h in holders if h.queue and not set(pool) <= set(h.queue.pool)]
        taken, capacity = queue_usage.usage_on(nodes, outsiders), self._quota.capacity(pool)
        return {
            name: capacity.get(name, 0)
            - taken.get(name, 0)
            - sum(self._quota.set_aside.of(level, name) for level in inside)
            for name in promised
        }
