"""The room that a gang has so far, the room that is about to be freed, and the nodes that are starting."""

import re
from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

from tutti.fit.demand import Demand, Placed
from tutti.fit.simulator import Simulator
from tutti.model.nodes import Node
from tutti.model.placement import Assignment
from tutti.model.provisioning.orders import PodSet
from tutti.model.selectors import untolerated
from tutti.policy.scheduling.amounts import asks_for_devices
from tutti.policy.scheduling.backfill.protection import pods_in_the_way
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.provisioning.pod_sets import Wanted
from tutti.policy.scheduling.quota.holders import is_ending
from tutti.policy.scheduling.requests.queue_config import expected_end
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.world import World

# About what a new GPU node takes. Room that is freed sooner is worth waiting for.
SOON_SECONDS = 300.0
# As long as Cluster Autoscaler waits for a node.
STARTING_SECONDS = 900.0
# Only its key shows that a taint will be lifted. These are of Kubernetes, autoscalers and node agents.
_STARTUP_TAINT = re.compile(
    "not-?ready|readiness|startup|uninitialized|unregistered|network-unavailable|ignore-taint", re.IGNORECASE
)
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"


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

    if demand.required_topology and not demand.beside:
        demand = _in_best_domain(simulator, demand)
    if fails(1):
        return ()
    # A required topology takes the tightest domain that fits the minimum, which is seldom the largest.
    counts = range(1, len(demand.pods) + 1)
    least = max(1, bisect_left(counts, True, key=fails)) if demand.required_topology else 1
    answer = simulator.place(replace(demand, minimum=least))
    return answer.assignments if isinstance(answer, Placed) else ()


def _in_best_domain(simulator: Simulator, demand: Demand) -> Demand:
    """The demand, in the domain with most room for its pods with devices. A launcher fits almost anywhere."""
    main, key, nodes = tuple(filter(asks_for_devices, demand.pods)), demand.required_topology, simulator.nodes
    if len(main) in (0, len(demand.pods)):
        return demand
    found = most_that_fit(simulator, replace(demand, pods=main, segment_topology="", segment_size=1))
    domains = {nodes[each.node].labels.get(key) for each in found}
    others = {name for name, node in nodes.items() if node.labels.get(key) not in domains}
    return replace(demand, except_nodes=demand.except_nodes | others)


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
    """The new nodes that may have come for the gang's main pods, and cannot take them yet."""
    simulator = context.world.simulator
    names = new_nodes(context, max(since, context.now - STARTING_SECONDS + 1))
    return [
        node
        for node in map(simulator.nodes.__getitem__, names)
        if wanted.selects(node) and any(_is_starting_for(simulator, node, each) for each in wanted.main)
        if not _came_for_other_pods(context.world, node)
    ]


def _is_starting_for(simulator: Simulator, node: Node, pod_set: PodSet) -> bool:
    needs, offered = pod_set.needs, node.allocatable
    if any(0 < offered.get(name, 0) < needs.requests.get(name, 0) for name in ("cpu", "memory")):
        return False
    startup_taints = (taint for taint in node.taints if _STARTUP_TAINT.search(taint.key))
    return (
        not node.ready
        or untolerated(startup_taints, needs.tolerations) is not None
        or (pod_set.has_devices and not simulator.has_devices(node.name))
    )


def _came_for_other_pods(world: World, node: Node) -> bool:
    """Whether the node runs a pod that was waiting before it came, and is of no type that has devices."""
    simulator, kind = world.simulator, node.labels.get(_INSTANCE_TYPE)
    # A cycle hides placeholders from the simulator.
    placeholders = (pod for pod in world.provisioning.placeholders if pod.node == node.name)
    pods = (*simulator.pods_on([node.name]), *placeholders)
    if not any(pod.created <= node.created and not (pod.daemon or pod.static) for pod in pods):
        return False
    alike = (name for name, each in simulator.nodes.items() if each.labels.get(_INSTANCE_TYPE) == kind)
    return not kind or simulator.has_devices(node.name) or not any(map(simulator.has_devices, alike))
