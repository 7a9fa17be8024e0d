"""The room that a gang has so far, the room that is about to be freed, and the nodes that are starting."""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

from tutti.fit.demand import Demand, Placed
from tutti.fit.simulator import Simulator
from tutti.model.nodes import Node
from tutti.model.placement import Assignment
from tutti.policy.scheduling.amounts import has_devices
from tutti.policy.scheduling.backfill.protection import pods_in_the_way
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.provisioning.pod_sets import Wanted
from tutti.policy.scheduling.quota.holders import is_ending
from tutti.policy.scheduling.requests.queue_config import expected_end
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment

# About what a new GPU node takes. Room that is freed sooner is worth waiting for.
SOON_SECONDS = 300.0
# As long as Cluster Autoscaler waits for a node.
STARTING_SECONDS = 900.0


class Room(NamedTuple):
    assignments: tuple[Assignment, ...]
    """Of as many of the wanted pods as fit."""
    closed: frozenset[str]
    """The nodes that were left out, with those that a node restriction keeps the gang off."""

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset(each.node for each in self.assignments)


def room_so_far(context: CycleContext, request: Request, demand: Demand) -> Room:
    simulator = context.world.simulator
    with context.held_capacity.available_to(request):
        while found := most_that_fit(simulator, demand):
            assignment = context.queue_usage.with_flavors(
                request, GangAssignment(found, simulator.usage(found))
            )
            if not (exclusion := context.constraints.exclusion(context, request, assignment)):
                break
            demand = replace(demand, except_nodes=demand.except_nodes | exclusion.nodes)
    return Room(found, demand.except_nodes)


def most_that_fit(simulator: Simulator, demand: Demand) -> tuple[Assignment, ...]:
    def fails(count: int) -> bool:
        return not simulator.fits(replace(demand, minimum=count))

    if fails(1):
        return ()
    # A required topology takes the tightest domain that fits the minimum, which is seldom the largest.
    counts = range(1, len(demand.pods) + 1)
    least = max(1, bisect_left(counts, True, key=fails)) if demand.required_topology else 1
    answer = simulator.place(replace(demand, minimum=least))
    return answer.assignments if isinstance(answer, Placed) else ()


def room_freed_soon(context: CycleContext, request: Request, taken: frozenset[str]) -> frozenset[str]:
    """The nodes, other than those `taken`, that will serve the gang soon. Empty if there are none."""
    usage, now = context.queue_usage, context.now
    ending = [
        holder
        for uid, holder in usage.holders.items()
        if (gang := holder.gang) and uid != request.gang.uid
        if is_ending(gang) or now < (expected_end(gang) or now) <= now + SOON_SECONDS
    ]
    terminating = usage.part([pod for pod in pods_in_the_way(context, request) if pod.deleting])
    if not (ending or terminating.pods or context.lingering.pods):
        return frozenset()
    with usage.without(ending), usage.without([terminating]), usage.without([context.lingering]):
        answer = context.assign(request, maximum=request.demand.minimum, except_nodes=taken)
    return answer.nodes if isinstance(answer, GangAssignment) else frozenset()


def new_nodes(context: CycleContext, since: float) -> frozenset[str]:
    nodes = context.world.simulator.nodes
    return frozenset(name for name, node in nodes.items() if node.created >= since)


def starting_nodes(context: CycleContext, wanted: Wanted, since: float) -> list[Node]:
    """The empty new nodes that the gang selects, and that are not ready or have no devices yet."""
    simulator, needs_devices = context.world.simulator, has_devices(wanted.need)
    names = new_nodes(context, max(since, context.now - STARTING_SECONDS + 1))
    selected = filter(wanted.selects, map(simulator.nodes.__getitem__, names))
    found = [n for n in selected if not n.ready or (needs_devices and not simulator.has_devices(n.name))]
    # A node without devices that runs pods was most likely added for those.
    in_use = simulator.nodes_in_use() if found else set()
    return [node for node in found if node.name not in in_use]
