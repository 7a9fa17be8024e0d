"""The recheck of a placement before it is committed, and which pending pods could upset it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from tutti.fit.budget import OutOfBudget
from tutti.fit.cache.assumed import allocations_of
from tutti.fit.cache.nodes import reaches
from tutti.fit.demand import Demand
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.filters.classify import classify
from tutti.fit.filters.dra_devices import DraDevices, too_few_devices
from tutti.fit.filters.inter_pod import InterPodConstraints, selects
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass, PodsByClass
from tutti.fit.reports.no_fit import describe_filter
from tutti.fit.search.problem import Problem
from tutti.model.claims import MAX_RESERVATIONS, Allocation, ClaimSpec, Grant
from tutti.model.nodes import Node
from tutti.model.placement import Assignment, ClaimHold
from tutti.model.pods import Pod
from tutti.model.selectors import untolerated


def verify(
    fit: NodeFit, assignments: dict[str, Assignment], pool: Mapping[str, str], *, spread: bool = False
) -> str | None:
    """Why the assignments no longer fit; None if they do.

    The caller takes their pods off their nodes, and leaves their devices allocated.
    """
    ordered = list(assignments.values())
    if not ordered:
        return None
    try:
        by_class = classify(fit.state, [each.pod for each in ordered], pool, recheck=True)
        if by_class.absent:
            return by_class.absent[0][1].message.rstrip(".")
        loads: dict[str, dict[PodClass, int]] = {each.node: {} for each in ordered}
        for (pod_class, _), members in by_class.groups.items():
            for name, count in Counter([ordered[member.order].node for member in members]).items():
                loads[name][pod_class] = loads[name].get(pod_class, 0) + count
        with_claims = {each.node for each in ordered if each.claims}
        for name, load in loads.items():
            if why := _node_failure(fit, name, load, with_claims=name in with_claims):
                return why
        checked: set[str] = set()
        for key, assignment in assignments.items():
            for (claim_key, _), hold in zip(allocations_of(key, assignment), assignment.claims, strict=True):
                if claim_key not in checked and (why := _claim_failure(fit, assignment, claim_key, hold)):
                    return why
                checked.add(claim_key)
        return _constraint_failure(fit, ordered, by_class, spread)
    except Unanswerable as error:
        return error.answer.message.rstrip(".")
    except OutOfBudget:
        return "its devices could not be checked within the budget"


def _node_failure(fit: NodeFit, name: str, pods: dict[PodClass, int], *, with_claims: bool) -> str | None:
    """The message of the first filter that keeps these pods off the node; None if all pass."""
    node = fit.cache.nodes.get(name)
    if node is None:
        return f"node {name} is gone"
    info = fit.cache.node_infos[name]
    load: list[tuple[PodClass, int]] = []
    for pod_class, count in pods.items():
        if (failed := pod_class.node_filters.first_failure(node)) is not None:
            return f"node {name} is now ruled out by {describe_filter(failed)}"
        for each in pod_class.counting:
            if each.pods_that_fit(fit, info, node, pod_class, load, count) < count:
                if fit.budget.undecided:
                    raise OutOfBudget
                return each.failure(fit, info, node, pod_class, load, count)
        load.append((pod_class, count))
    # The placement's devices may be the ones that a pod on its way here was counting on.
    if with_claims and (pending := fit.pending_claims(info, node)) and fit.allocate(info, pending) is None:
        return too_few_devices(node, pending[0])
    return None


def _claim_failure(fit: NodeFit, assignment: Assignment, claim_key: str, hold: ClaimHold) -> str | None:
    assume_cache, node, seen = fit.state.assume_cache, fit.cache.nodes[assignment.node], hold.claim
    if seen is not None:
        claim, subject = assume_cache.claims.get((seen.namespace, seen.name)), f"ResourceClaim {seen.name}"
        if claim is None or claim.deleting or claim.uid != seen.uid:
            return f"{subject} was deleted or replaced"
        if (claim.allocation or seen.allocation) and _devices(claim.allocation) != _devices(hold.allocation):
            return f"the allocation of {subject} changed"
        if len(assume_cache.consumers(claim)) > MAX_RESERVATIONS and not claim.of_native_group:
            return f"{subject} is reserved for too many other pods"
    if hold.allocation.node_selector and not hold.allocation.node_selector.matches(node.name, node.labels):
        return f"node {node.name} can no longer reach the devices of pod {assignment.pod.name}"
    if seen is not None and seen.allocation is not None:
        return None  # The claim had its devices before the placement, whatever has become of them.
    for grant in hold.allocation.grants:
        if why := _device_failure(fit, node, grant, seen.spec if seen else None):
            return f"device {grant.device} {why}"
    return fit.cache.device_allocations.conflict(claim_key, hold.allocation)


def _devices(allocation: Allocation | None) -> object:
    return allocation and sorted((grant.device, grant.share_id) for grant in allocation.grants)


def _device_failure(fit: NodeFit, node: Node, grant: Grant, spec: ClaimSpec | None) -> str | None:
    pool = fit.cache.device_allocations.pool(grant.device[:2])
    device = pool.devices.get(grant.device.device)
    if (
        device is None
        or device.reach is None
        or not reaches(device.reach, node)
        or not pool.by_reach[device.reach]
    ):
        return "is no longer offered to its node"
    if taint := untolerated(device.kind.taints, grant.tolerations):
        return f"has the taint {taint}"
    if bool(grant.share_id) != device.kind.shareable:
        return "changed how it can be shared"
    for request in fit.state.catalog.resolve(spec, "Its claim").options if spec else ():
        if request.option.name == grant.request and (
            any(entry.test(device, fit.budget) is not True for entry in request.selectors)
            or ((request.option.capacity or grant.share_id) and request.share(device.kind) is None)
        ):
            return "no longer matches its request"
    return None


def _constraint_failure(
    fit: NodeFit, assignments: list[Assignment], by_class: PodsByClass, spread: bool
) -> str | None:
    """The message of a constraint across nodes that no longer holds; None if all do.

    The recheck leaves out `spread`: a pinned pod is never refused for it.
    """
    pod_sets = InterPodConstraints(fit, by_class, spread=spread).pod_sets
    refs = {member.order: refs for _, _, pod_set, refs in pod_sets if refs for member in pod_set}
    waiting = sorted(refs)
    while waiting:
        refused = {}
        for order in waiting:
            node = fit.cache.nodes[assignments[order].node]
            broken = [
                constraint
                for constraint, owns, matches in refs[order]
                if not constraint.allows(node, owns, matches)
            ]
            if broken:
                refused[order] = (
                    f"{broken[0].what} now keeps pod {assignments[order].pod.name} off node {node.name}"
                )
            for constraint, owns, matches in () if broken else refs[order]:
                constraint.count(node, owns, matches, 1)
        if len(refused) == len(waiting):
            return refused[waiting[0]]
        waiting = list(refused)
    return None


def _classify(fit: NodeFit, pod: Pod) -> PodsByClass:
    try:
        return classify(fit.state, [pod], {})
    except Unanswerable:
        # Its devices cannot be judged here, but the scheduler may know better. Its other needs still count.
        return (
            _classify(fit, replace(pod, needs=structs.replace(pod.needs, claims=())))
            if pod.needs.claims
            else PodsByClass()
        )


def _possible_nodes(fit: NodeFit, pod: Pod, by_class: PodsByClass, nodes: frozenset[str]) -> list[str]:
    """Those of the nodes on which the scheduler might put the pod now."""
    with suppress(OutOfBudget):
        problem = Problem(fit, Demand((pod,), 1, only_nodes=nodes), by_class)
        (fitting,) = problem.capacities()
        if not fit.budget.undecided:
            return [name for name in fitting if problem.shapes[0].allows(fit.cache.nodes[name])]
    return [name for name in nodes if name in fit.cache.nodes]


def overfills(fit: NodeFit, name: str, pod_classes: Iterable[PodClass], *, devices: bool) -> bool:
    """Whether these pods would not all fit on the node. Their claims count only with `devices`."""
    load: list[tuple[PodClass, int]] = []
    info, node = fit.cache.node_infos[name], fit.cache.nodes[name]
    for pod_class, count in Counter(c if devices else c.without([DraDevices]) for c in pod_classes).items():
        try:
            if fit.pods_that_fit(info, node, pod_class, load, count) < count:
                return True
        except OutOfBudget:
            return True
        load.append((pod_class, count))
    return False


def possible_arrivals(
    fit: NodeFit, assignments: list[Assignment], pods: list[Pod]
) -> tuple[set[str], dict[str, list[tuple[Pod, PodClass]]]]:
    """Where pending pods could land if the assignments were not there.

    Returns the UIDs of those whose anti-affinity could exclude a member, and the arrivals at each node.
    """
    nodes = frozenset(assignment.node for assignment in assignments)
    with_anti_affinity = [assignment for assignment in assignments if assignment.pod.needs.anti_affinity]
    rivals: set[str] = set()
    arrivals_by_node: dict[str, list[tuple[Pod, PodClass]]] = {}
    known: dict[Hashable, tuple[bool, frozenset[str]]] = {}
    for pod in pods:
        by_class = _classify(fit, pod)
        for pod_class, _ in by_class.groups:
            labels = (
                frozenset(pod.labels.items())
                if with_anti_affinity or by_class.constrained_pods or fit.cache.anti_affinity_pods
                else None
            )
            key = (pod_class, pod.namespace, pod.needs, labels)
            if key not in known:
                conflicting = _conflicting_nodes(
                    fit, pod, assignments if pod.needs.anti_affinity else with_anti_affinity
                )
                names = _possible_nodes(fit, pod, by_class, nodes | conflicting)
                known[key] = not conflicting.isdisjoint(names), nodes.intersection(names)
            if known[key][0]:
                rivals.add(pod.uid)
            for name in known[key][1]:
                arrivals_by_node.setdefault(name, []).append((pod, pod_class))
    return rivals, arrivals_by_node


def _conflicting_nodes(fit: NodeFit, pod: Pod, assignments: list[Assignment]) -> set[str]:
    domains = set()
    for assignment in assignments:
        labels = fit.cache.nodes[assignment.node].labels if assignment.node in fit.cache.nodes else {}
        for owner, other in ((pod, assignment.pod), (assignment.pod, pod)):
            for term in owner.needs.anti_affinity:
                if term.topology_key in labels and selects(fit.cache, owner.namespace, term, other):
                    domains.add((term.topology_key, labels[term.topology_key]))
    return {name for key, value in domains for name in fit.cache.domains(key)[value]}
