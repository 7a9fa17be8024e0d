"""Proofs by counting that a gang cannot fit, which spare the search."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.devices.claims import ResolvedRequest
from tutti.fit.filters.base import Constraint
from tutti.fit.filters.dra_devices import is_divisible, whole_devices
from tutti.fit.filters.inter_pod import NODE, PodAffinity, PodAntiAffinity, TopologySpread, domain
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import NodeFilters, PodClass
from tutti.fit.search.problem import Capacities, Problem
from tutti.model.nodes import Node
from tutti.model.quantity import UNIT

_MOST_GROUPS = 16


def limits(problem: Problem, capacities: Capacities, counts: Sequence[int]) -> list[int]:
    """For each shape, the most that could be added."""
    sizes = problem.goal.sizes
    return [min(sizes[n] - counts[n], sum(fitting.values())) for n, fitting in enumerate(capacities)]


def infeasible(problem: Problem, capacities: Capacities, counts: Sequence[int] | None = None) -> bool:
    """Whether counting proves that the goal cannot be met with what is placed and the capacity left."""
    counts = counts or [0] * len(capacities)
    more, goal = limits(problem, capacities, counts), problem.goal
    if not goal.met([count + extra for count, extra in zip(counts, more, strict=True)]):
        return True
    for constraint, concerned in problem.constraints.items():
        followers = isinstance(constraint, PodAffinity)
        bound = [number for number, ref in concerned if ref.owns and (ref.matches or followers)]
        for group in [bound, *([number] for number in bound if 1 < len(bound) <= _MOST_GROUPS)]:
            needed = goal.cheapest(counts, more, [number in group for number in range(len(more))])
            if needed is None or (
                needed and needed > most_allowed(problem, constraint, group, capacities, more)
            ):
                return True
    return False


def most_allowed(
    problem: Problem,
    constraint: Constraint,
    group: list[int],
    capacities: Capacities | Mapping[int, dict[str, int]],
    more: Sequence[int],
) -> int:
    """At most how many more pods the constraint allows of these shapes, which own it."""
    concerned = problem.constraints[constraint]

    def by_domain(shapes: list[int], key: str) -> Counter[str | None]:
        total: dict[str | None, int] = {}
        for number in shapes:
            for name, count in capacities[number].items():
                value = domain(problem.nodes[name], key)
                total[value] = total.get(value, 0) + count
        return Counter(total)

    if not constraint.keys:
        by_node = by_domain(group, NODE)
        return constraint.upper_bound({name: count for name, count in by_node.items() if name})
    own = by_domain(group, constraint.keys[0])
    unlabelled = own.pop(None, 0)
    if isinstance(constraint, PodAntiAffinity):
        return len(own) + unlabelled
    if isinstance(constraint, TopologySpread):
        helping = by_domain([number for number, ref in concerned if ref.matches], constraint.keys[0])
        lowest = (
            0
            if constraint.floored
            else min(count + helping[value] for value, count in constraint.counts.items())
        )
        top = lowest + constraint.spread.max_skew
        return sum(
            min(count, max(0, top - constraint.counts.get(value or "", 0))) for value, count in own.items()
        )
    assert isinstance(constraint, PodAffinity)
    # A new domain is opened by a pod that is followed and does not follow, or by the first of its kind.
    openers = sum(more[number] for number, ref in concerned if ref.matches and not ref.owns)
    openers = max(openers, not constraint.total and any(ref.matches and ref.owns for _, ref in concerned))
    opened = sum(
        own.pop(value) for value in list(own) if constraint.matched.get((constraint.keys[0], value or ""))
    )
    return opened + sum(count for _, count in own.most_common(openers))


@dataclass(frozen=True)
class Supply:
    """One thing that pods use up: a resource, or devices of one description. In milli-units."""

    name: str
    prices: list[int]
    """What one pod of each shape takes at least."""
    by_node: dict[str, int]
    elsewhere: int = 0
    """Devices that belong to no one node."""
    request: ResolvedRequest | None = None

    @property
    def total(self) -> int:
        return sum(self.by_node.values()) + self.elsewhere


def supplies(problem: Problem, shapes: Sequence[int] | None = None) -> Iterator[Supply]:
    """What some shapes, by default all, need, and how much is free on the nodes that they may use."""
    fit = problem.fit
    pod_classes = [
        s.pod_class if shapes is None or n in shapes else None for n, s in enumerate(problem.shapes)
    ]
    requests = {
        request.key: request
        for pod_class in pod_classes
        if pod_class
        for request in whole_devices(fit, pod_class)
    }
    for request in list(requests.values()):
        (of_class,) = fit.state.catalog.claim_for_class(request.device_class.name).options
        if not request.option.tolerations:
            requests.setdefault(of_class.key, of_class)
    for request in requests.values():
        yield _supply(problem, pod_classes, "", request)
    extended = {
        name: device_claim.options[0]
        for pod_class in pod_classes
        if pod_class
        for name, device_claim in pod_class.extended.items()
    }
    names = {name for pod_class in pod_classes if pod_class for name in pod_class.requests}
    for name in sorted(names, key=lambda name: ("/" not in name, name == "pods", name)):
        if name not in extended or not is_divisible(fit, extended[name]):
            yield _supply(problem, pod_classes, name, extended.get(name))


def _supply(
    problem: Problem, pod_classes: list[PodClass | None], resource: str, request: ResolvedRequest | None
) -> Supply:
    fit = problem.fit
    prices = [
        pod_class.requests.get(resource, 0) + (_devices_within(fit, pod_class, request) if request else 0)
        if pod_class
        else 0
        for pod_class in pod_classes
    ]
    users = [pod_class for pod_class, price in zip(pod_classes, prices, strict=True) if pod_class and price]
    by_node: dict[str, int] = {}
    for node_filters in dict.fromkeys(pod_class.node_filters for pod_class in users):
        free = _free(fit, node_filters, users[0].priority, resource, request)
        by_node = {**by_node, **free} if by_node else free
    only, barred = problem.demand.only_nodes, problem.demand.except_nodes
    if only is not None or barred:
        by_node = {k: n for k, n in by_node.items() if k not in barred and (only is None or k in only)}
    elsewhere = 0
    if request is not None and (multi_node := fit.cache.multi_node_devices()).devices:
        elsewhere = (
            request.match(multi_node, fit.budget).usable & fit.multi_node_usage().free
        ).bit_count() * UNIT
    return Supply(
        resource or (request.device_class.name if request else ""), prices, by_node, elsewhere, request
    )


def _devices_within(fit: NodeFit, pod_class: PodClass, outer: ResolvedRequest) -> int:
    return UNIT * sum(
        request.option.count or 0 for request in whole_devices(fit, pod_class) if _within(request, outer)
    )


def _within(request: ResolvedRequest, outer: ResolvedRequest) -> bool:
    """Whether every device that one request can take is one that the other can."""
    (selectors, tolerations, capacity, attributes, model), wider = request.key, outer.key
    return (
        set(wider[0]) <= set(selectors)
        and set(tolerations) <= set(wider[1])
        and wider[2] in ((), capacity)
        and set(wider[3]) <= set(attributes)
        and wider[4] in (None, model)
    )


def _free(
    fit: NodeFit, node_filters: NodeFilters, priority: int, resource: str, request: ResolvedRequest | None
) -> dict[str, int]:
    counts: dict[Hashable, int] = {}

    def measure(info: NodeInfo, node: Node) -> int:
        free = node.allocatable.get(resource, 0) - fit.used(info, priority).get(resource, 0)
        if request is None:
            return free
        node_devices, usage = fit.cache.node_devices(info), fit.device_usage(info)
        key = node_devices if request.per_device else usage
        if key not in counts:
            usable = request.match(node_devices, fit.budget).usable
            counts[key] = (usable & usage.free & ~usage.layout.multi_node).bit_count()
        devices = counts[key]
        if info.unbound and not usage.layout.multi_node:
            pending = [device_claim.options[0] for device_claim in fit.pending_claims(info, node)]
            owed = sum(other.option.count or 0 for other in pending if _within(other, request))
            devices = max(0, devices - owed)
        return (free if free > 0 else 0) + devices * UNIT

    return fit.per_node(
        ("free", node_filters, priority, resource, request and request.key), node_filters, measure
    )


def shortage(problem: Problem) -> tuple[Supply, int] | None:
    """A supply of which too little is free in total, and how much the minimum needs. None if all suffice."""
    by_filters: dict[NodeFilters, list[int]] = {}
    for number, shape in enumerate(problem.shapes):
        by_filters.setdefault(shape.pod_class.node_filters, []).append(number)
    nothing, goal = [0] * len(problem.shapes), problem.goal
    for shapes in (None, *(by_filters.values() if 1 < len(by_filters) <= 16 else ())):
        for supply in supplies(problem, shapes):
            needed = goal.cheapest(nothing, goal.sizes, supply.prices) or 0
            if needed > supply.total:
                return supply, needed
    return None
