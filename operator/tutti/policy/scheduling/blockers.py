"""Which gangs of its own namespace hold what a waiting gang needs."""

from collections import defaultdict
from functools import cached_property
from itertools import islice

from tutti.fit.demand import NoFit
from tutti.model.gang_status import MAX_NAMED
from tutti.policy.scheduling.amounts import main_resources
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.holders import Holder


class Blockers:
    """Made for one cycle. Goes by resources and node labels alone, which is cheap."""

    def __init__(self, context: CycleContext) -> None:
        self._context = context

    def of(self, queued: QueuedGang) -> tuple[str, ...]:
        """The names of the gangs in the way. Empty unless the gang would fit once others have ended."""
        if not isinstance(queued.fit_failure, NoFit) or not queued.fit_failure.ever:
            return ()
        simulator, group, demand = (
            self._context.world.simulator,
            queued.request.gang.group,
            queued.request.demand,
        )
        resources, pool = main_resources(queued.need), simulator.nodes_in(demand.pool)
        selectors = {(pod.needs.node_selector, pod.needs.node_affinity) for pod in demand.pods}

        def is_wanted(name: str) -> bool:
            labels = simulator.nodes[name].labels
            return any(
                selector.matches(labels) and (affinity is None or affinity.matches(name, labels))
                for selector, affinity in selectors
            )

        found = (
            name
            for name, holder in self._by_namespace[group.namespace]
            if name != group.name and any(resource in holder.usage for resource in resources)
            if any(node in pool and is_wanted(node) for node in holder.nodes)
        )
        return tuple(islice(found, MAX_NAMED))

    @cached_property
    def _by_namespace(self) -> defaultdict[str, list[tuple[str, Holder]]]:
        found = defaultdict[str, list[tuple[str, Holder]]](list)
        for holder in self._context.queue_usage.holders.values():
            if holder.gang:
                found[holder.gang.group.namespace].append((holder.gang.group.name, holder))
        for holders in found.values():
            holders.sort(key=lambda item: item[0])
        return found
