"""Where an order's nodes must be: in which topology domain, and not on which present nodes.

Tutti does not know which domains can grow. The first order asks for the one in which the gang's pods with
devices have most room. After a failure the next leaves that one out. Where they have no room at all, the
autoscaler chooses.
"""

from dataclasses import replace

from tutti.fit.demand import Demand
from tutti.model import names
from tutti.model.provisioning.api import OrderStatus
from tutti.model.provisioning.orders import Order
from tutti.model.selectors import NodeSelector, NodeTerm, Requirement
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.provisioning.allowed_nodes import Selectors
from tutti.policy.scheduling.provisioning.pod_sets import Wanted
from tutti.policy.scheduling.provisioning.room import Room, most_that_fit
from tutti.policy.scheduling.requests.request import Request

# Each placeholder carries the list.
_MOST_AVOIDED = 256


def demand_of(context: CycleContext, wanted: Wanted, status: OrderStatus, taken: frozenset[str]) -> Demand:
    """The wanted pods, on the nodes that the order counts on."""
    demand, nodes = wanted.demand, context.world.simulator.nodes
    key = demand.required_topology
    if key == names.HOSTNAME:
        taken |= {name for name, node in nodes.items() if node.created < status.since}
    elif key and status.domain:
        taken |= {name for name, node in nodes.items() if node.labels.get(key) != status.domain}
    elif key and not demand.beside:
        taken |= {name for name, node in nodes.items() if node.labels.get(key) in status.failed_domains}
    demand = replace(demand, except_nodes=demand.except_nodes | taken)
    if demand.segment_topology:
        # Of the present nodes only whole segments count. New ones are kept as they come.
        whole = {each.node for each in most_that_fit(context.world.simulator, demand)}
        old = {name for name, node in nodes.items() if node.created < status.since}
        return replace(
            demand, segment_topology="", segment_size=1, except_nodes=demand.except_nodes | (old - whole)
        )
    return demand


def domain_of(context: CycleContext, wanted: Wanted, found: Room) -> str | None:
    """The domain that a new order asks for. None if any will do."""
    key, nodes = wanted.demand.required_topology, context.world.simulator.nodes
    there = (nodes[name] for name in sorted(wanted.demand.beside or found.nodes) if name in nodes)
    return next((node.labels.get(key) for node in there), None) if key != names.HOSTNAME else None


def order_of(
    context: CycleContext,
    request: Request,
    wanted: Wanted,
    status: OrderStatus,
    found: Room,
    allowed: Selectors,
) -> Order:
    group = request.gang.group
    key, pool = wanted.demand.required_topology, dict(wanted.demand.pool)
    selectors = list(allowed)
    if key and status.domain:
        pool[key] = status.domain
    elif key and status.failed_domains:
        selectors.append(NodeSelector((NodeTerm((Requirement(key, "NotIn", status.failed_domains),)),)))
    return Order(
        status.id,
        group.namespace,
        group.name,
        group.uid,
        wanted.spec,
        wanted.pod_sets,
        pool,
        tuple(selectors),
        same_value_of="" if status.domain else key,
        paused=bool(status.starting_nodes) and any(each.needs.claims for each in wanted.pod_sets),
        segment_label=wanted.demand.segment_topology,
        avoided_hosts=_avoided_hosts(context, request, pool, found),
    )


def _avoided_hosts(
    context: CycleContext, request: Request, pool: dict[str, str], found: Room
) -> tuple[str, ...]:
    nodes = context.world.simulator.nodes
    held = (
        each.node
        for gang, _, assignments in context.held_capacity.all()
        if gang.uid != request.gang.uid
        for each in assignments
    )
    faulty = (name for name, node in nodes.items() if node.out_of_service)
    avoided = (nodes[name] for name in {*found.closed, *held, *faulty} - found.nodes if name in nodes)
    hosts = {node.labels.get(names.HOSTNAME, "") for node in avoided if pool.items() <= node.labels.items()}
    return tuple(sorted(hosts - {""})[:_MOST_AVOIDED])
