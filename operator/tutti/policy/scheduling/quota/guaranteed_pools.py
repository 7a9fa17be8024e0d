"""How much of a guaranteed queue's nodes the unreclaimable gangs of other queues may occupy.

Quota alone is not enough: a queue that may use any node stays within its numbers wherever its gangs land.
"""

from collections import defaultdict
from collections.abc import Sequence

from tutti.fit.simulator import Simulator
from tutti.model.placement import Assignment
from tutti.policy.scheduling.amounts import add, beyond, total
from tutti.policy.scheduling.quota.limits import Quota, overlap
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.queue_config import Pool, QueueConfigs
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
            {queue.pool for queue in configs.queues.values() if queue.guaranteed and queue.pool}
        )

    def affecting(self, request: Request) -> list[Pool]:
        """The guaranteed pools that the request could use although its queue is not confined to them."""
        if not self._pools or not request.unreclaimable or request.purpose is Purpose.REPLENISH:
            return []
        own = request.queue.pool
        return [pool for pool in self._pools if not set(pool) <= set(own) and overlap(pool, own) is not None]

    def nodes_to_exclude(self, request: Request, assignments: Sequence[Assignment]) -> frozenset[str]:
        """Empty if the assignments leave each guarantee its capacity.

        Otherwise the nodes of one pool, less those that the gang can afford.
        """
        for pool in self.affecting(request):
            nodes, by_node = self._simulator.nodes_in(dict(pool)), defaultdict[str, list[Assignment]](list)
            for assignment in assignments:
                if assignment.node in nodes:
                    by_node[assignment.node].append(assignment)
            spare, affordable = self._spare(pool) if by_node else {}, set[str]()
            for node, here in by_node.items():
                usage = {name: n for name, n in self._simulator.usage(here).items() if name in spare}
                if not beyond(usage, spare):
                    affordable.add(node)
                    spare = {name: left - usage.get(name, 0) for name, left in spare.items()}
            if len(affordable) < len(by_node):
                return nodes - affordable
        return frozenset()

    def _spare(self, pool: Pool) -> dict[str, int]:
        """For each resource that is guaranteed on the pool, what unreclaimable outsiders may still take."""
        queue_usage, nodes = self._queue_usage, self._simulator.nodes_in(dict(pool))
        inside = {name: queue for name, queue in self._configs.queues.items() if set(pool) <= set(queue.pool)}
        promised = total(queue.guaranteed for queue in inside.values())
        taken = dict(promised)
        for name, queue in inside.items():
            add(taken, beyond(queue_usage.unreclaimable[name], queue.guaranteed))
        outsiders = [
            h
            for h in queue_usage.holders.values()
            if h.unreclaimable and h.queue and h.queue.name not in inside
        ]
        add(taken, queue_usage.usage_on(nodes, outsiders))
        return {name: self._quota.capacity(pool).get(name, 0) - taken[name] for name in promised}
