"""Why a gang does not fit, in one true sentence."""

from collections import Counter
from dataclasses import replace

from tutti.fit.budget import OutOfBudget
from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.demand import Invalid, NoFit, Unknown
from tutti.fit.devices.claims import Match, ResolvedRequest, quoted
from tutti.fit.filters.inter_pod import PodAffinity, PodAntiAffinity
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import ANYWHERE, NodeFilters, PodClass, PodsByClass
from tutti.fit.search.bounds import Supply, shortage, whole_devices
from tutti.fit.search.problem import Problem, Shape
from tutti.fit.search.strategy import Search
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.quantity import format_quantity
from tutti.model.selectors import untolerated

_NEVER = "; it would not fit even if the cluster were idle"


def explain(search: Search, roster: PodsByClass) -> NoFit | Invalid | Unknown:
    problem, demand, minimum = search.problem, search.demand, search.problem.goal.minimum
    anywhere = replace(demand, only_nodes=None, except_nodes=frozenset(), avoid_nodes=frozenset())
    idle = Problem(problem.room.as_idle(), anywhere, roster)
    ever = _might_fit(idle)
    if not ever and (basic := _flaw(idle) or _absence(idle)):
        return basic
    if lonely := _nobody_to_follow(problem):
        return NoFit(Reason.NO_MATCHING_NODES, lonely, ever=ever)
    fitting = min(search.most(), minimum - 1)
    opening = f"{'Only ' if fitting else ''}{fitting} of {minimum} pods fit"
    if not ever and (too_small := shortage(idle)):
        scope = "the queue's pool" if demand.pool else "the whole cluster"
        if any(s.form.rules.selector.requirements or s.form.rules.affinity for s in problem.shapes):
            scope = f"the part of {scope} that it selects"
        message = f"{opening}: {scope} is too small, with {_share(*too_small)} that it needs, busy or idle."
        return NoFit(Reason.INSUFFICIENT_CAPACITY, message, fitting)
    if short := shortage(problem):
        countable = short[0].pick is not None or "/" in short[0].name or short[0].name == "pods"
        reason = Reason.INSUFFICIENT_CAPACITY
        cause = f"{_share(*short)} that it needs {'are' if countable else 'is'} free"
    else:
        reason, cause = _shape_trouble(search, idle)
    return NoFit(reason, f"{opening}: {cause}{'' if ever else _NEVER}.", fitting, ever)


def _might_fit(idle: Problem) -> bool:
    """Undecided counts as yes. So does affinity to other pods, which an idle cluster would lack."""
    for shape in idle.shapes:
        shape.filters = [bond for bond in shape.filters if not isinstance(bond.rule, PodAffinity)]
    try:
        return Search(idle).possible() or idle.budget.doubt
    except OutOfBudget:
        return True


def _nobody_to_follow(problem: Problem) -> str:
    sizes = list(problem.goal.sizes)
    for number, shape in enumerate(problem.shapes):
        for rule, owns, _ in shape.filters:
            if owns and isinstance(rule, PodAffinity) and not rule.total:
                sizes[number] = 0
                if not problem.goal.met(sizes):
                    return f"No node has a pod that matches its required pod affinity to {rule.selectors[0]}."
    return ""


def _share(supply: Supply, needed: int) -> str:
    noun = {"pods": "pod slots"}.get(supply.name, supply.name)
    if supply.pick is not None and supply.name == supply.pick.device_class.name:
        noun = f"{'matching ' if supply.pick.option.selectors else ''}{supply.name} devices"
    return f"{format_quantity(supply.total)} of {format_quantity(needed)} {noun}"


def _matches(room: NodeFit, rules: NodeFilters, pick: ResolvedRequest, part: str) -> dict[str, int]:
    """The nodes where that field of the pick's Match is set."""

    def measure(spot: NodeInfo, _: Node) -> int:
        return bool(getattr(pick.match(room.index.shelf(spot), room.budget), part))

    return room.tally(("match", part, rules, pick.key), rules, measure)


def _example(room: NodeFit, nodes: dict[str, int], pick: ResolvedRequest) -> Match:
    return pick.match(room.index.shelf(room.index.spots[min(nodes)]), room.budget)


def _flaw(idle: Problem) -> Invalid | Unknown | None:
    """A selector that fails, or a device that is not understood, where it might be the cause."""
    room = idle.room
    for form in dict.fromkeys(shape.form for shape in idle.shapes):
        for pick in (pick for want in form.all_wants for pick in want.picks):
            if nodes := _matches(room, form.rules, pick, "failed"):
                return Invalid(_example(room, nodes, pick).error)
            if nodes := _matches(room, form.rules, pick, "unknown"):
                feature = _example(room, nodes, pick).unknown
                message = (
                    f"Devices of class {pick.device_class.name} use {feature}, which Tutti does not model."
                )
                return Unknown(message, out_of_budget=False)
    return None


def _absence(idle: Problem) -> NoFit | None:
    """Nothing exists of a kind that pods ask for without which the minimum cannot be met."""
    key = idle.demand.required_topology
    sizes, first = list(idle.goal.sizes), None
    for number, shape in enumerate(idle.shapes):
        if absence := _lacks(idle, shape):
            sizes[number], first = 0, first or absence
            if not idle.goal.met(sizes):
                return first
    if key and not idle.room.index.domains(key):
        return NoFit(
            Reason.NO_MATCHING_NODES, f"No node has the label {key}, which its required topology names."
        )
    return None


def _lacks(idle: Problem, shape: Shape) -> NoFit | None:
    room, form, rules = idle.room, shape.form, shape.form.rules
    whose = f" for role {shape.role}" if shape.role and len(idle.shapes) > 1 else ""
    if not room.tally(("allowed", rules), rules, lambda *_: 1):
        return NoFit(Reason.NO_MATCHING_NODES, f"No node matches{whose}: {_objections(room, rules)}.")
    for rule, owns, _ in shape.bonds + shape.filters:
        for key in rule.keys if owns and not isinstance(rule, PodAntiAffinity) else ():
            if key and not room.index.domains(key):
                return NoFit(
                    Reason.NO_MATCHING_NODES, f"No node has the label {key}, which its {rule.what} needs."
                )
    for name in form.requests:
        served = form.served.get(name)
        if not _offers(room, rules, name) and not (
            served and _matches(room, rules, served.picks[0], "usable")
        ):
            reason = Reason.NO_MATCHING_DEVICES if served else Reason.NO_MATCHING_NODES
            return NoFit(reason, f"No node that it may use offers {name}{whose}.")
    for want in (*form.wants, *(want for _, want in form.shared)):
        for options in want.requests:
            if not any(_matches(room, rules, pick, "usable") for pick in options):
                return NoFit(Reason.NO_MATCHING_DEVICES, _no_devices(room, rules, options[0], whose))
    return None


def _offers(room: NodeFit, rules: NodeFilters, name: str) -> bool:
    return bool(room.tally(("offers", rules, name), rules, lambda _, node: node.allocatable.get(name, 0)))


def _no_devices(room: NodeFit, rules: NodeFilters, pick: ResolvedRequest, whose: str) -> str:
    option, subject = pick.option, f"device of class {pick.device_class.name}"
    (of_class,) = room.sources.catalog.plain(pick.device_class.name).picks
    if not _matches(room, rules, of_class, "selected"):
        return f"No {subject} exists on a node that it may use{whose}."
    if _matches(room, rules, pick, "selected"):
        lacks = "".join(f" or lacks {rule.attribute}" for _, rule in pick.constraints)
        return f"Every matching {subject} has a taint that it does not tolerate{lacks}."
    tests = [
        *map(quoted, option.selectors),
        *(f"{format_quantity(n)} of {name}" for name, n in option.capacity),
    ]
    return f"No {subject} matches {' and '.join(tests)}{whose}."


def describe_rule(rules: NodeFilters, objection: str) -> str:
    return {
        "pool": f"the queue's node selector {rules.pool}",
        "selector": f"the node selector {rules.selector}",
        "affinity": f"the node affinity {rules.affinity}",
        "volume": "where its volumes are",
        "claim": "where its allocated claims are",
        "cordon": "cordons",
        "taint": "taints",
    }[objection][:300]


def _objections(room: NodeFit, rules: NodeFilters) -> str:
    def first(objection: str) -> int:
        return len(
            room.tally(("objects", rules, objection), ANYWHERE, lambda _, n: rules.objection(n) == objection)
        )

    nodes = room.index.nodes
    counts = Counter(
        {name: first(name) for name in ("pool", "selector", "affinity", "volume", "claim", "cordon", "taint")}
    )
    parts = []
    for objection, count in (+counts).items():
        cause = describe_rule(rules, objection)
        if objection == "taint":
            node = min((n for n in nodes.values() if rules.objection(n) == "taint"), key=lambda n: n.name)
            cause = f"taints such as {untolerated(node.taints, rules.tolerations)}"
        parts.append(f"{count} by {cause}")
    return f"of {len(nodes)}, ruled out are {', '.join(parts)}" if parts else "the cluster has no nodes"


def _shape_trouble(search: Search, idle: Problem) -> tuple[Reason, str]:
    """Nothing that can be counted is short."""
    problem, room, key = search.problem, search.problem.room, search.demand.required_topology
    forms = [shape.form for shape in problem.shapes]
    totals = [sum(fitting.values()) for fitting in search.capacities]
    enough = "enough is free in total, but"
    if key and problem.goal.met([min(pair) for pair in zip(totals, problem.goal.sizes, strict=True)]):
        home = problem.home(key)
        where = f"in {key}={home}, where its other members are" if home else f"within one {key}"
        return Reason.FRAGMENTED, f"{enough} not {where}"
    alone = [
        min(size, sum(room.capacities(f).values())) for f, size in zip(forms, problem.goal.sizes, strict=True)
    ]
    causes = dict.fromkeys(bond.rule.what for shape in problem.shapes for bond in shape.bonds + shape.filters)
    if causes and problem.goal.met(alone):
        return Reason.FRAGMENTED, f"{enough} not in places that satisfy {' and '.join(causes)}"
    if uncounted := [name for form in forms for name in _uncounted_classes(room, form)]:
        return (
            Reason.INSUFFICIENT_CAPACITY,
            f"too little is free of the {uncounted[0]} devices that it can use",
        )
    if ports := [port.port for form in forms for port in form.ports]:
        return (
            Reason.FRAGMENTED,
            f"{enough} each pod needs a node with room and with host port {ports[0]} free",
        )
    if disks := [disk.storage_class for form in forms for disk in form.disks]:
        return Reason.FRAGMENTED, f"{enough} too few nodes with room have an available {disks[0]} volume"
    if tied := [rule for form in forms for want in form.all_wants for rule in want.spec.constraints]:
        sets = f"{'differ in' if tied[0].distinct else 'share one'} {tied[0].attribute}"
        return Reason.FRAGMENTED, f"{enough} not as sets of devices that {sets} on nodes with room"
    if any(not idle.room.capacities(form) for form in forms):
        return Reason.FRAGMENTED, f"{enough} no single node is large enough for one of its pods"
    return Reason.FRAGMENTED, f"{enough} it is scattered over nodes in pieces too small for its pods"


def _uncounted_classes(room: NodeFit, form: PodClass) -> list[str]:
    """The classes of requests that are not for a plain number of whole devices."""
    counted = whole_devices(room, form)
    picks = [pick for want in (*form.wants, *(want for _, want in form.shared)) for pick in want.picks]
    return [pick.device_class.name for pick in picks if pick not in counted]
