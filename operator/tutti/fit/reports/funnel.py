"""For each role of a gang, how many nodes and devices each of its constraints removes."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.devices.claims import Match, ResolvedRequest, quoted
from tutti.fit.devices.node_devices import bits
from tutti.fit.filters.inter_pod import ConstraintRef, PodAntiAffinity
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass
from tutti.fit.reports.no_fit import describe_rule
from tutti.fit.search.problem import Problem, Shape
from tutti.model.claims import DeviceId, Option
from tutti.model.interning import FrozenMap
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.quantity import format_quantity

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
    index, holdings, demand = idle.index, idle.sources.holdings, problem.demand
    found: dict[int, Pod] = {}
    for form in dict.fromkeys(shape.form for shape in problem.shapes):
        for name in idle.capacities(form):
            if name in demand.except_nodes or (
                demand.only_nodes is not None and name not in demand.only_nodes
            ):
                continue
            found.update({id(o.pod): o.pod for o in index.spots[name].occupants.values()})
        shelf = index.wide_shelf()
        for pick in (pick for want in form.all_wants for pick in want.picks):
            for position in bits(pick.match(shelf, idle.budget).usable):
                device = shelf.ids[position]
                for uid, _ in index.ledger.users(device[:2]).get(device.device, ()):
                    found.update({id(pod): pod for pod in holdings.users(uid)})
    for shape in problem.shapes:
        for rule, owns, matches in shape.filters:
            if isinstance(rule, PodAntiAffinity):
                found.update({id(pod): pod for pod in rule.opponents(owns, matches)})
    return list(found.values())


def _node_steps(problem: Problem, shape: Shape) -> Iterator[Step]:
    form, nodes = shape.form, list(problem.nodes.values())
    yield Step("all nodes", 0, len(nodes))
    objections = Counter(map(form.rules.objection, nodes))
    left = len(nodes)
    for objection in ("pool", "selector", "affinity", "volume", "claim", "cordon", "taint"):
        if removed := objections[objection]:
            left -= removed
            yield Step(describe_rule(form.rules, objection), removed, left)
    nodes = [node for node in nodes if not form.rules.objection(node)]
    for constraint, passes in _node_tests(problem, shape):
        kept = [node for node in nodes if passes(problem.room.index.spots[node.name], node)]
        if len(kept) < len(nodes):
            yield Step(constraint, len(nodes) - len(kept), len(kept))
        nodes = kept


def _node_tests(problem: Problem, shape: Shape) -> Iterator[tuple[str, Callable[[NodeInfo, Node], object]]]:
    form, room, demand = shape.form, problem.room, problem.demand

    def takes(part: PodClass) -> Callable[[NodeInfo, Node], int]:
        return lambda spot, node: room.more(spot, node, part)

    def allows(bond: ConstraintRef) -> Callable[[NodeInfo, Node], bool]:
        return lambda _, node: bond.rule.allows(node, bond.owns, bond.matches)

    only, barred = demand.only_nodes, demand.except_nodes
    yield "kept for other gangs", lambda _, n: n.name not in barred and (only is None or n.name in only)
    if key := demand.required_topology:
        home = problem.home(key)
        yield f"the required topology {key}", lambda _, n: key in n.labels and home in (None, n.labels[key])
    for bond in shape.filters:
        yield bond.rule.what, allows(bond)
    one = FrozenMap({"pods": form.requests["pods"]})
    for name, amount in form.requests.items():
        served = FrozenMap({name: form.served[name]} if name in form.served else {})
        part = PodClass(form.rules, FrozenMap({**one, name: amount}), form.priority, served=served)
        yield "a free pod slot" if name == "pods" else f"{format_quantity(amount)} free {name}", takes(part)
    yield "free host ports", takes(PodClass(form.rules, one, form.priority, form.ports))
    yield "an available volume", takes(PodClass(form.rules, one, form.priority, disks=form.disks))
    yield "free devices for its claims", takes(form)


def _all_device_steps(problem: Problem, shape: Shape) -> Iterator[Step]:
    picks = [pick for want in shape.form.all_wants for pick in want.picks]
    for pick in picks:
        yield from _device_steps(problem, shape, pick, named=len(picks) > 1)


def _device_steps(problem: Problem, shape: Shape, pick: ResolvedRequest, *, named: bool) -> Iterator[Step]:
    room, option = problem.room, pick.option
    spots = [room.index.spots[n.name] for n in problem.nodes.values() if not shape.form.rules.objection(n)]

    def count(mask: Callable[[NodeInfo], int]) -> int:
        total, wide = 0, set[DeviceId]()
        for spot in spots:
            shelf, found = room.index.shelf(spot), mask(spot)
            total += (found & ~shelf.layout.wide).bit_count()
            wide.update(shelf.ids[position] for position in bits(found & shelf.layout.wide))
        return total + len(wide)

    def match(by: ResolvedRequest, spot: NodeInfo) -> Match:
        return by.match(room.index.shelf(spot), room.budget)

    def selected(selectors: tuple[str, ...]) -> int:
        partial = ResolvedRequest(Option(option.name, option.device_class, selectors), pick.device_class)
        return count(lambda spot: match(partial, spot).selected)

    left = selected(())
    yield Step(f"class {option.device_class}" + (f", for request {option.name}" if named else ""), 0, left)
    stages = [
        (f"the selector {quoted(s)}", selected(option.selectors[: n + 1]))
        for n, s in enumerate(option.selectors)
    ]
    stages.append(("the capacity that it asks for", count(lambda spot: match(pick, spot).selected)))
    stages.append(("device taints and missing attributes", count(lambda spot: match(pick, spot).usable)))
    if not option.admin:
        stages.append(("in use", count(lambda spot: match(pick, spot).usable & room.use(spot).free)))
    for constraint, kept in stages:
        if kept < left:
            yield Step(constraint, left - kept, kept)
            left = kept
