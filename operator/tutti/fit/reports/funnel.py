"""For each role of a gang, how many nodes and devices each of its constraints removes."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.demand import Demand
from tutti.fit.devices.claims import Match, ResolvedRequest, quoted
from tutti.fit.devices.node_devices import bits
from tutti.fit.filters.base import ConstraintRef
from tutti.fit.filters.inter_pod import PodAntiAffinity
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass
from tutti.fit.reports.no_fit import describe_filter
from tutti.fit.search.problem import Problem, Shape
from tutti.model.claims import DeviceId, Option
from tutti.model.nodes import Node
from tutti.model.pods import Pod

_MOST_SHAPES = 16


@dataclass(frozen=True, slots=True)
class Step:
    constraint: str
    removed: int
    left: int


@dataclass(frozen=True, slots=True)
class RoleFunnel:
    role: str
    pods: int
    nodes: tuple[Step, ...]
    """The first step is all nodes. Later ones that remove nothing are left out."""
    devices: tuple[Step, ...]
    """For each request in turn, starting from the devices of its class on the nodes that it may use."""
    fitting: int
    """How many such pods the nodes that are left have room for, each node taken by itself."""


def funnel(problem: Problem) -> list[RoleFunnel]:
    capacities = problem.capacities()
    return [
        RoleFunnel(
            shape.role,
            len(shape.members),
            tuple(_node_steps(problem, shape)),
            tuple(_all_device_steps(problem, shape)),
            sum(fitting.values()),
        )
        for shape, fitting in zip(problem.shapes[:_MOST_SHAPES], capacities, strict=False)
    ]


def holders(problem: Problem, idle: NodeFit) -> list[Pod]:
    """The pods on nodes that could take one of the gang, and those whose claims or rules are in its way."""
    cache, assume_cache, demand = idle.cache, idle.state.assume_cache, problem.demand
    nodes: dict[str, int] = {}
    others: list[Pod] = []
    for pod_class in dict.fromkeys(shape.pod_class for shape in problem.shapes):
        nodes |= idle.capacities(pod_class)
        node_devices = cache.multi_node_devices()
        for request in (request for device_claim in pod_class.all_claims for request in device_claim.options):
            for position in bits(request.match(node_devices, idle.budget).usable):
                device = node_devices.ids[position]
                for uid, _ in cache.device_allocations.users(device[:2]).get(device.device, ()):
                    others += assume_cache.users(uid)
    for shape in problem.shapes:
        for constraint, owns, matches in shape.fixed_refs:
            if isinstance(constraint, PodAntiAffinity):
                others += constraint.conflicting_pods(owns, matches)
    allowed = [name for name in nodes if _is_allowed(demand, name)]
    found = [each.pod for name in allowed for each in cache.node_infos[name].occupants.values()]
    return list({id(pod): pod for pod in (*found, *others)}.values()) if others else found


def _is_allowed(demand: Demand, node: str) -> bool:
    return node not in demand.except_nodes and (demand.only_nodes is None or node in demand.only_nodes)


def _node_steps(problem: Problem, shape: Shape) -> Iterator[Step]:
    pod_class, nodes = shape.pod_class, list(problem.nodes.values())
    yield Step("all nodes", 0, len(nodes))
    failures = [pod_class.node_filters.first_failure(node) for node in nodes]
    left, counts = len(nodes), Counter(failures)
    for each in pod_class.node_filters.filters:
        if removed := counts[each]:
            left -= removed
            yield Step(describe_filter(each), removed, left)
    nodes = [node for node, failure in zip(nodes, failures, strict=True) if failure is None]
    for constraint, passes in _node_tests(problem, shape):
        kept = [node for node in nodes if passes(problem.fit.cache.node_infos[node.name], node)]
        if len(kept) < len(nodes):
            yield Step(constraint, len(nodes) - len(kept), len(kept))
        nodes = kept


def _node_tests(problem: Problem, shape: Shape) -> Iterator[tuple[str, Callable[[NodeInfo, Node], object]]]:
    pod_class, fit, demand = shape.pod_class, problem.fit, problem.demand

    def takes(reduced: PodClass) -> Callable[[NodeInfo, Node], int]:
        return lambda info, node: fit.pods_that_fit(info, node, reduced)

    def allows(ref: ConstraintRef) -> Callable[[NodeInfo, Node], bool]:
        return lambda _, node: ref.constraint.allows(node, ref.owns, ref.matches)

    yield "kept off reserved nodes", lambda _, n: _is_allowed(demand, n.name)
    if key := demand.required_topology:
        home = problem.home(key)
        yield f"the required topology {key}", lambda _, n: key in n.labels and home in (None, n.labels[key])
    if problem.segments and shape.members[0].order in problem.ranks.waiting:
        label, homes = demand.segment_topology, {segment.home for segment in problem.segments}
        yield (
            f"the {label} of its segments",
            lambda _, n: label in n.labels and not homes.isdisjoint((None, n.labels[label])),
        )
    for ref in shape.fixed_refs:
        yield ref.constraint.what, allows(ref)
    for each in pod_class.counting:
        for label, reduced in each.funnel_steps(pod_class):
            yield label, takes(reduced)


def _all_device_steps(problem: Problem, shape: Shape) -> Iterator[Step]:
    requests = [request for device_claim in shape.pod_class.all_claims for request in device_claim.options]
    for request in requests:
        yield from _device_steps(problem, shape, request, named=len(requests) > 1)


def _device_steps(problem: Problem, shape: Shape, request: ResolvedRequest, *, named: bool) -> Iterator[Step]:
    fit, option = problem.fit, request.option
    node_infos = [
        fit.cache.node_infos[n.name]
        for n in problem.nodes.values()
        if shape.pod_class.node_filters.first_failure(n) is None and _is_allowed(problem.demand, n.name)
    ]

    def count(mask: Callable[[NodeInfo], int]) -> int:
        total, multi_node = 0, set[DeviceId]()
        for info in node_infos:
            node_devices, found = fit.cache.node_devices(info), mask(info)
            total += (found & ~node_devices.layout.multi_node).bit_count()
            multi_node.update(
                node_devices.ids[position] for position in bits(found & node_devices.layout.multi_node)
            )
        return total + len(multi_node)

    def match(by: ResolvedRequest, info: NodeInfo) -> Match:
        return by.match(fit.cache.node_devices(info), fit.budget)

    def selected(selectors: tuple[str, ...]) -> int:
        partial = ResolvedRequest(Option(option.name, option.device_class, selectors), request.device_class)
        return count(lambda info: match(partial, info).selected)

    left = selected(())
    yield Step(f"class {option.device_class}" + (f", for request {option.name}" if named else ""), 0, left)
    stages = [
        (f"the selector {quoted(s)}", selected(option.selectors[: n + 1]))
        for n, s in enumerate(option.selectors)
    ]
    stages.append(("the capacity that it asks for", count(lambda info: match(request, info).selected)))
    stages.append(("device taints and missing attributes", count(lambda info: match(request, info).usable)))
    if not option.admin:
        stages.append(
            ("in use", count(lambda info: match(request, info).usable & fit.device_usage(info).free))
        )
    for constraint, kept in stages:
        if kept < left:
            yield Step(constraint, left - kept, kept)
            left = kept
