"""Proofs by counting that a gang cannot fit, which spare the search."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.devices.claims import ResolvedRequest
from tutti.fit.filters.inter_pod import PodAffinity, PodAntiAffinity, Rule, TopologySpread, domain
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import ANYWHERE, NodeFilters, PodClass
from tutti.fit.search.problem import Capacities, Problem
from tutti.model.nodes import Node
from tutti.model.quantity import UNIT

_MOST_GROUPS = 16


def limits(problem: Problem, capacities: Capacities, counts: Sequence[int]) -> list[int]:
    """For each shape, the most that could be added."""
    sizes = problem.goal.sizes
    return [min(sizes[n] - counts[n], sum(fitting.values())) for n, fitting in enumerate(capacities)]


def hopeless(problem: Problem, capacities: Capacities, counts: Sequence[int] | None = None) -> bool:
    """Whether the goal is out of reach, given what is seated and the room that is left."""
    counts = counts or [0] * len(capacities)
    more, goal = limits(problem, capacities, counts), problem.goal
    if not goal.met([count + extra for count, extra in zip(counts, more, strict=True)]):
        return True
    for rule, concerned in problem.rules.items():
        followers = isinstance(rule, PodAffinity)
        bound = [number for number, bond in concerned if bond.owns and (bond.matches or followers)]
        for group in [bound, *([number] for number in bound if 1 < len(bound) <= _MOST_GROUPS)]:
            needed = goal.cheapest(counts, more, [number in group for number in range(len(more))])
            if needed is None or (needed and needed > _most(problem, rule, group, capacities, more)):
                return True
    return False


def _most(problem: Problem, rule: Rule, group: list[int], room: Capacities, more: list[int]) -> int:
    """How many more pods, of these shapes that own the rule, it could allow."""
    concerned = problem.rules[rule]

    def by_domain(shapes: list[int], key: str) -> Counter[str | None]:
        total: Counter[str | None] = Counter()
        for number in shapes:
            for name, count in room[number].items():
                total[domain(problem.nodes[name], key)] += count
        return total

    own = by_domain(group, rule.keys[0])
    unlabelled = own.pop(None, 0)
    if isinstance(rule, PodAntiAffinity):
        return len(own) + unlabelled
    if isinstance(rule, TopologySpread):
        helping = by_domain([number for number, bond in concerned if bond.matches], rule.keys[0])
        lowest = 0 if rule.floored else min(count + helping[value] for value, count in rule.counts.items())
        top = lowest + rule.spread.max_skew
        return sum(min(count, max(0, top - rule.counts.get(value or "", 0))) for value, count in own.items())
    assert isinstance(rule, PodAffinity)
    # A new domain is opened by a pod that is followed and does not follow, or by the first of its kind.
    openers = sum(more[number] for number, bond in concerned if bond.matches and not bond.owns)
    openers = max(openers, not rule.total and any(bond.matches and bond.owns for _, bond in concerned))
    opened = sum(own.pop(value) for value in list(own) if rule.matched.get((rule.keys[0], value or "")))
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
    pick: ResolvedRequest | None = None

    @property
    def total(self) -> int:
        return sum(self.by_node.values()) + self.elsewhere


def supplies(problem: Problem, shapes: Sequence[int] | None = None) -> Iterator[Supply]:
    """What some shapes, by default all, need, and how much is free on the nodes that their rules allow."""
    room = problem.room
    forms = [s.form if shapes is None or n in shapes else None for n, s in enumerate(problem.shapes)]
    picks = {pick.key: pick for form in forms if form for pick in whole_devices(room, form)}
    for pick in list(picks.values()):
        (of_class,) = room.sources.catalog.plain(pick.device_class.name).picks
        if not pick.option.tolerations:
            picks.setdefault(of_class.key, of_class)
    for pick in picks.values():
        yield _supply(problem, forms, "", pick)
    served = {name: want.picks[0] for form in forms if form for name, want in form.served.items()}
    names = {name for form in forms if form for name in form.requests}
    for name in sorted(names, key=lambda name: ("/" not in name, name == "pods", name)):
        if name not in served or not is_divisible(room, served[name]):
            yield _supply(problem, forms, name, served.get(name))


def whole_devices(room: NodeFit, form: PodClass) -> list[ResolvedRequest]:
    """The requests for which each pod surely takes a known number of devices for itself."""
    picks = [options[0] for want in form.wants for options in want.requests if len(options) == 1]
    return [p for p in picks if p.option.count and not p.option.admin and not is_divisible(room, p)]


def is_divisible(room: NodeFit, pick: ResolvedRequest) -> bool:
    """Whether some device that it selects can be shared."""

    def shareable(spot: NodeInfo, _: Node) -> int:
        shelf = room.index.shelf(spot)
        return bool(
            shelf.layout.shareable and pick.match(shelf, room.budget).selected & shelf.layout.shareable
        )

    return bool(room.as_idle().tally(("shareable", pick.key), ANYWHERE, shareable))


def _supply(
    problem: Problem, forms: list[PodClass | None], resource: str, pick: ResolvedRequest | None
) -> Supply:
    room = problem.room
    prices = [
        form.requests.get(resource, 0) + (_devices_within(room, form, pick) if pick else 0) if form else 0
        for form in forms
    ]
    users = [form for form, price in zip(forms, prices, strict=True) if form and price]
    by_node: dict[str, int] = {}
    for rules in dict.fromkeys(form.rules for form in users):
        free = _free(room, rules, users[0].priority, resource, pick)
        by_node = {**by_node, **free} if by_node else free
    only, barred = problem.demand.only_nodes, problem.demand.except_nodes
    if only is not None or barred:
        by_node = {k: n for k, n in by_node.items() if k not in barred and (only is None or k in only)}
    elsewhere = 0
    if pick is not None and (wide := room.index.wide_shelf()).devices:
        elsewhere = (pick.match(wide, room.budget).usable & room.wide_use().free).bit_count() * UNIT
    return Supply(resource or (pick.device_class.name if pick else ""), prices, by_node, elsewhere, pick)


def _devices_within(room: NodeFit, form: PodClass, outer: ResolvedRequest) -> int:
    return UNIT * sum(pick.option.count or 0 for pick in whole_devices(room, form) if _within(pick, outer))


def _within(pick: ResolvedRequest, outer: ResolvedRequest) -> bool:
    """Whether every device that one request can take is one that the other can."""
    (selectors, tolerations, capacity, attributes), wider = pick.key, outer.key
    return (
        set(wider[0]) <= set(selectors)
        and set(tolerations) <= set(wider[1])
        and wider[2] in ((), capacity)
        and set(wider[3]) <= set(attributes)
    )


def _free(
    room: NodeFit, rules: NodeFilters, priority: int, resource: str, pick: ResolvedRequest | None
) -> dict[str, int]:
    def measure(spot: NodeInfo, node: Node) -> int:
        free = max(0, node.allocatable.get(resource, 0) - room.used(spot, priority).get(resource, 0))
        if pick is not None:
            shelf = room.index.shelf(spot)
            devices = pick.match(shelf, room.budget).usable & room.use(spot).free & ~shelf.layout.wide
            promised = [] if shelf.layout.wide else [want.picks[0] for want in room.promised(spot, node)]
            owed = sum(other.option.count or 0 for other in promised if _within(other, pick))
            free += max(0, devices.bit_count() - owed) * UNIT
        return free

    return room.tally(("free", rules, priority, resource, pick and pick.key), rules, measure)


def shortage(problem: Problem) -> tuple[Supply, int] | None:
    """Something of which too little is free in total, and how much of it the minimum needs."""
    by_rules: dict[NodeFilters, list[int]] = {}
    for number, shape in enumerate(problem.shapes):
        by_rules.setdefault(shape.form.rules, []).append(number)
    nothing, goal = [0] * len(problem.shapes), problem.goal
    for shapes in (None, *(by_rules.values() if 1 < len(by_rules) <= 16 else ())):
        for supply in supplies(problem, shapes):
            needed = goal.cheapest(nothing, goal.sizes, supply.prices) or 0
            if needed > supply.total:
                return supply, needed
    return None
