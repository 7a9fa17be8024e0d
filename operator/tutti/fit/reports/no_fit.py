"""Why a gang does not fit, in one true sentence."""

from contextlib import suppress
from dataclasses import replace

from tutti.fit.budget import OutOfBudget
from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.demand import Invalid, NoFit, Unknown
from tutti.fit.devices.claims import Match, ResolvedRequest, quoted
from tutti.fit.filters.base import ENOUGH_IN_TOTAL, Cause, NodeFilter
from tutti.fit.filters.inter_pod import PodAffinity, PodAntiAffinity
from tutti.fit.filters.node_affinity import NodeAffinity
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.node_health import InService
from tutti.fit.filters.node_selector import NodeLabels
from tutti.fit.filters.pod_class import ANYWHERE, NodeFilters, PodsByClass
from tutti.fit.filters.registry import FILTERS
from tutti.fit.search.bounds import Supply, shortage
from tutti.fit.search.problem import Problem, Shape
from tutti.fit.search.strategy import Search
from tutti.model.declared_features import OPTIONAL_NODE_OPERATIONS
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.quantity import UNIT, format_quantity
from tutti.model.wording import agreeing, out_of, plural, subject

_LONGEST_DESCRIPTION = 300
_NOUNS = {"cpu": "CPU", "pods": "pod slot"}
_NEVER = "; it would not fit even if the cluster were idle"


def explain(search: Search, by_class: PodsByClass) -> NoFit | Invalid | Unknown:
    """The answer for a gang that the search could not place, with the most basic cause that applies."""
    problem, demand, minimum = search.problem, search.demand, search.problem.goal.minimum
    anywhere = replace(demand, only_nodes=None, except_nodes=frozenset(), avoid_nodes=frozenset())
    idle = Problem(problem.fit.as_idle(), anywhere, by_class)
    ever = might_fit(idle)
    if not ever and (basic := _selector_problem(idle) or _absence(idle)):
        return basic
    if unmatched := _unmatched_affinity(problem):
        return NoFit(Reason.NO_MATCHING_NODES, unmatched, ever=ever)
    fitting = min(search.most(), minimum - 1)
    opening = f"{'Only ' if fitting else ''}{out_of(fitting, minimum, 'pod', 'fit')}"
    opening = "Its pod does not fit" if minimum == 1 else opening
    if not ever and (too_small := shortage(idle)):
        supply, needed = too_small
        scope = "the queue's pool is too small" if demand.pool else "the whole cluster is too small"
        if any(s.pod_class.node_filters.only(NodeLabels, NodeAffinity).filters for s in problem.shapes):
            scope = "too few nodes match its selectors"
        needs, has = _amount(supply, needed), _number(supply, supply.total)
        message = f"{opening}: {scope}. With nothing else running, it could get only {has} of {needs}."
        return NoFit(Reason.INSUFFICIENT_CAPACITY, message + _out_of_service(idle), fitting)
    if not ever and problem.segments and (lasting := _segment_cause(Search(idle), by_class)):
        reason, cause = lasting
    elif short := shortage(problem):
        reason, cause = Reason.INSUFFICIENT_CAPACITY, _too_little_free(*short)
    else:
        reason, cause = (
            _proven_cause(problem, by_class)
            or _segment_cause(search, by_class)
            or _placement_cause(search, idle)
        )
    return NoFit(reason, f"{opening}: {cause}{'' if ever else _NEVER}.{_out_of_service(idle)}", fitting, ever)


def _out_of_service(problem: Problem) -> str:
    """A sentence on the nodes that only Tutti keeps the gang off, since `kubectl` shows nothing of them."""
    fit, health = problem.fit, InService()
    if not fit.cache.out_of_service:
        return ""
    names: set[str] = set()
    for node_filters in {shape.pod_class.node_filters for shape in problem.shapes}:
        others = NodeFilters(tuple(each for each in node_filters.filters if each != health))
        names.update(
            fit.per_node(("out of service", others), others, lambda _, node: not health.allows(node))
        )
    if not names:
        return ""
    example = health.describe_with_example(fit.cache.nodes[min(names)])[:_LONGEST_DESCRIPTION]
    return f" It is kept off {plural(len(names), 'node')} by {example}."


def might_fit(idle: Problem) -> bool:
    """Whether the gang might fit an idle cluster. Undecided counts as yes, and pod affinity is ignored,
    since an idle cluster has no pods to match it."""
    for shape in idle.shapes:
        shape.fixed_refs = [ref for ref in shape.fixed_refs if not isinstance(ref.constraint, PodAffinity)]
    try:
        return Search(idle).possible() or idle.budget.undecided
    except OutOfBudget:
        return True


def _unmatched_affinity(problem: Problem) -> str:
    """A message if the minimum needs a pod whose affinity no pod matches; otherwise empty."""
    sizes = list(problem.goal.sizes)
    for number, shape in enumerate(problem.shapes):
        for constraint, owns, _ in shape.fixed_refs:
            if owns and isinstance(constraint, PodAffinity) and not constraint.total:
                sizes[number] = 0
                if not problem.goal.met(sizes):
                    selector = constraint.selectors[0]
                    return f"No node has a pod that matches its required pod affinity to {selector}."
    return ""


def _too_little_free(supply: Supply, needed: int) -> str:
    free, needs = _number(supply, supply.total), _amount(supply, needed)
    if not _is_countable(supply):
        return f"it needs {needs}, and {f'only {free}' if supply.total else 'none'} is free"
    return (
        f"{free} of {needs} that it needs {agreeing(min(supply.total or needed, needed) / UNIT, 'are free')}"
    )


def _amount(supply: Supply, amount: int) -> str:
    """`8 CPUs`, `64Gi of memory`, `4 nvidia.com/gpu`."""
    if supply.request is not None and supply.name == supply.request.device_class.name:
        return plural(
            amount / UNIT, f"{'matching ' * bool(supply.request.option.selectors)}{supply.name} device"
        )
    if supply.name in _NOUNS:
        return plural(amount / UNIT, _NOUNS[supply.name])
    return f"{format_quantity(amount)} {'' if _is_countable(supply) else 'of '}{supply.name}"


def _number(supply: Supply, amount: int) -> str:
    return f"{amount / UNIT:.12g}" if supply.name in _NOUNS else format_quantity(amount)


def _is_countable(supply: Supply) -> bool:
    return supply.request is not None or "/" in supply.name or supply.name in _NOUNS


def _matches(fit: NodeFit, node_filters: NodeFilters, request: ResolvedRequest, field: str) -> dict[str, int]:
    """The nodes where that field of the request's Match is set."""

    def measure(info: NodeInfo, _: Node) -> int:
        return bool(getattr(request.match(fit.cache.node_devices(info), fit.budget), field))

    return fit.per_node(("match", field, node_filters, request.key), node_filters, measure)


def _example(fit: NodeFit, nodes: dict[str, int], request: ResolvedRequest) -> Match:
    return request.match(fit.cache.node_devices(fit.cache.node_infos[min(nodes)]), fit.budget)


def _selector_problem(idle: Problem) -> Invalid | Unknown | None:
    """The answer if a selector fails or a device is not understood; None if neither is so."""
    fit = idle.fit
    for pod_class in dict.fromkeys(shape.pod_class for shape in idle.shapes):
        for request in (request for device_claim in pod_class.all_claims for request in device_claim.options):
            if nodes := _matches(fit, pod_class.node_filters, request, "failed"):
                return Invalid(_example(fit, nodes, request).error)
            if nodes := _matches(fit, pod_class.node_filters, request, "unknown"):
                feature = _example(fit, nodes, request).unknown
                message = (
                    f"Devices of class {request.device_class.name} use {feature}, which Tutti does not model."
                )
                return Unknown(message, out_of_budget=False)
    return None


def _absence(idle: Problem) -> NoFit | None:
    """The answer if the minimum needs a kind of node or device that does not exist; otherwise None."""
    key = idle.demand.required_topology
    sizes, first = list(idle.goal.sizes), None
    for number, shape in enumerate(idle.shapes):
        if absence := _lacks(idle, shape):
            sizes[number], first = 0, first or absence
            if not idle.goal.met(sizes):
                return first
    if key and not idle.fit.cache.domains(key):
        return NoFit(
            Reason.NO_MATCHING_NODES, f"No node has the label {key}, which its required topology names."
        )
    if idle.segments and not idle.fit.cache.domains(key := idle.demand.segment_topology):
        return NoFit(Reason.NO_MATCHING_NODES, f"No node has the label {key}, which its segments name.")
    return None


def _lacks(idle: Problem, shape: Shape) -> NoFit | None:
    fit, pod_class, node_filters = idle.fit, shape.pod_class, shape.pod_class.node_filters
    whose = f" for role {shape.role}" if shape.role and len(idle.shapes) > 1 else ""
    if not fit.per_node(("allowed", node_filters), node_filters, lambda *_: 1):
        return NoFit(
            Reason.NO_MATCHING_NODES, f"No node matches{whose}: {_filter_summary(fit, node_filters)}."
        )
    for constraint, owns, _ in shape.mutual_refs + shape.fixed_refs:
        for key in constraint.keys if owns and not isinstance(constraint, PodAntiAffinity) else ():
            if key and not fit.cache.domains(key):
                return NoFit(
                    Reason.NO_MATCHING_NODES,
                    f"No node has the label {key}, which its {constraint.what} needs.",
                )
    for name in pod_class.requests:
        extended = pod_class.extended.get(name)
        if not _offers(fit, node_filters, name) and not (
            extended and _matches(fit, node_filters, extended.options[0], "usable")
        ):
            reason = Reason.NO_MATCHING_DEVICES if extended else Reason.NO_MATCHING_NODES
            return NoFit(reason, f"No node that it may use offers {name}{whose}.")
    for device_claim in (*pod_class.device_claims, *(device_claim for _, device_claim in pod_class.shared)):
        for options in device_claim.requests:
            if not any(_matches(fit, node_filters, request, "usable") for request in options):
                return NoFit(Reason.NO_MATCHING_DEVICES, _no_devices(fit, node_filters, options[0], whose))
    return None


def _offers(fit: NodeFit, node_filters: NodeFilters, name: str) -> bool:
    return bool(
        fit.per_node(
            ("offers", node_filters, name), node_filters, lambda _, node: node.allocatable.get(name, 0)
        )
    )


def _no_devices(fit: NodeFit, node_filters: NodeFilters, request: ResolvedRequest, whose: str) -> str:
    option, subject = request.option, f"device of class {request.device_class.name}"
    (of_class,) = fit.state.catalog.claim_for_class(request.device_class.name).options
    if not _matches(fit, node_filters, of_class, "selected"):
        if _matches(fit, node_filters, of_class, "incomplete"):
            return f"No {subject} is usable{whose}: a driver's ResourceSlices are incomplete or invalid."
        return f"No {subject} exists on a node that it may use{whose}."
    if _matches(fit, node_filters, request, "selected"):
        lacks = "".join(f" or lacks {constraint.attribute}" for _, constraint in request.constraints)
        if _matches(fit, node_filters, request, "barred"):
            lacks += f" or is on a node that does not declare {OPTIONAL_NODE_OPERATIONS}"
        return f"Every matching {subject} has a taint that it does not tolerate{lacks}."
    tests = [
        *map(quoted, option.selectors),
        *(f"{format_quantity(n)} of {name}" for name, n in option.capacity),
    ]
    return f"No {subject} matches {' and '.join(tests)}{whose}."


def describe_filter(node_filter: NodeFilter) -> str:
    return node_filter.describe()[:_LONGEST_DESCRIPTION]


def _filter_summary(fit: NodeFit, node_filters: NodeFilters) -> str:
    """How many nodes each filter is the first to rule out."""

    def ruled_out(by: NodeFilter) -> dict[str, int]:
        key = ("ruled out", node_filters, by)
        return fit.per_node(key, ANYWHERE, lambda _, node: node_filters.first_failure(node) == by)

    nodes = fit.cache.nodes
    parts = [
        f"{subject(len(names), 'node', 'are ruled out')} by "
        f"{each.describe_with_example(nodes[min(names)])[:_LONGEST_DESCRIPTION]}"
        for each in node_filters.filters
        if (names := ruled_out(each))
    ]
    return "; ".join(parts) if parts else "the cluster has no nodes"


def _causes(problem: Problem, kinds: list[type]) -> list[Cause]:
    """What the gang's counting filters of these types have to say, in the order of the types."""
    return [
        cause
        for kind in kinds
        for shape in problem.shapes
        for each in shape.pod_class.counting
        if type(each) is kind and (cause := each.cause(problem.fit, shape.pod_class))
    ]


def _counting_kinds(problem: Problem, *, prove_cause: bool) -> list[type]:
    used = {
        type(f) for shape in problem.shapes for f in shape.pod_class.counting if f.prove_cause == prove_cause
    }
    return [kind for kind in FILTERS if kind in used]


def _proven_cause(problem: Problem, by_class: PodsByClass) -> Cause | None:
    """The cause of a filter without which the gang would fit; None if there is no such filter."""
    kinds = _counting_kinds(problem, prove_cause=True)
    for dropped in [[kind] for kind in kinds] + ([kinds] if len(kinds) > 1 else []):
        relaxed = PodsByClass()
        for (pod_class, role), members in by_class.groups.items():
            relaxed.groups.setdefault((pod_class.without(dropped), role), []).extend(members)
        with suppress(OutOfBudget):
            if Search(Problem(problem.fit, problem.demand, relaxed)).possible():
                return next(iter(_causes(problem, dropped)), None)
    return None


def _segment_cause(search: Search, by_class: PodsByClass) -> Cause | None:
    """The cause if the gang would fit but for its segments, or that is undecided; otherwise None."""
    problem, demand = search.problem, search.demand
    if not problem.segments:
        return None
    key, size = demand.segment_topology, demand.segment_size
    with suppress(OutOfBudget):
        undivided = Search(Problem(problem.fit, replace(demand, segment_topology=""), by_class))
        problem.budget.undecided = False
        if not undivided.possible() and not problem.budget.undecided:
            return None
        for segment in search.segment_search(search.capacities).without_room():
            ranks = f"ranks {segment.first.number} to {segment.first.number + size - 1}"
            where = f"{key}={segment.home}, where the others of that segment are"
            return Cause(Reason.FRAGMENTED, f"{ranks} must share {where}, and it has too little room")
    within = f" in any one {demand.required_topology}" if demand.required_topology else ""
    rule = f"each segment of {size} pods must lie within one {key}"
    return Cause(Reason.FRAGMENTED, f"{rule}, and too few of those{within} have room for one")


def _placement_cause(search: Search, idle: Problem) -> tuple[Reason, str]:
    """The likeliest cause when every total suffices."""
    problem, fit, key = search.problem, search.problem.fit, search.demand.required_topology
    pod_classes = [shape.pod_class for shape in problem.shapes]
    totals = [sum(fitting.values()) for fitting in search.capacities]
    enough = ENOUGH_IN_TOTAL
    if key and problem.goal.met([min(pair) for pair in zip(totals, problem.goal.sizes, strict=True)]):
        home = problem.home(key)
        where = f"in {key}={home}, where its other members are" if home else f"within one {key}"
        return Reason.FRAGMENTED, f"{enough} not {where}"
    alone = [
        min(size, sum(fit.capacities(f).values()))
        for f, size in zip(pod_classes, problem.goal.sizes, strict=True)
    ]
    causes = dict.fromkeys(
        ref.constraint.what for shape in problem.shapes for ref in shape.mutual_refs + shape.fixed_refs
    )
    if causes and problem.goal.met(alone):
        return Reason.FRAGMENTED, f"{enough} not in places that satisfy {' and '.join(causes)}"
    if suspected := _causes(problem, _counting_kinds(problem, prove_cause=False)):
        return min(suspected, key=lambda cause: cause.reason is Reason.FRAGMENTED)  # A shortage says more.
    if any(not idle.fit.capacities(pod_class) for pod_class in pod_classes):
        return Reason.FRAGMENTED, f"{enough} no single node is large enough for one of its pods"
    return Reason.FRAGMENTED, f"{enough} it is scattered over nodes in pieces too small for its pods"
