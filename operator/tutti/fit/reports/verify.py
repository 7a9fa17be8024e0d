"""Questions about a placement that has been made: does it still stand, and who could upset it?"""

from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from tutti.fit.budget import OutOfBudget
from tutti.fit.cache.assumed import allocations_of
from tutti.fit.cache.nodes import reaches
from tutti.fit.demand import Demand
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.filters.inter_pod import selects
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import Member, NodeFilters, PodClass, PodsByClass
from tutti.fit.filters.society import InterPodConstraints
from tutti.fit.reports.no_fit import describe_rule
from tutti.fit.search.problem import Problem
from tutti.model.claims import MAX_RESERVATIONS, Allocation, ClaimSpec, Grant
from tutti.model.interning import FrozenMap
from tutti.model.nodes import Node
from tutti.model.placement import Assignment, ClaimHold
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.selectors import untolerated


def verify(room: NodeFit, assignments: dict[str, Assignment]) -> str | None:
    """The assignments must be lifted from their nodes, with their allocations still in the ledger."""
    by_node: dict[str, list[Assignment]] = {}
    for assignment in assignments.values():
        by_node.setdefault(assignment.node, []).append(assignment)
    priority = min((assignment.pod.priority for assignment in assignments.values()), default=0)
    try:
        for name, here in by_node.items():
            node = room.index.nodes.get(name)
            if why := f"node {name} is gone" if node is None else _node_trouble(room, node, here, priority):
                return why
        checked: set[str] = set()
        for key, assignment in assignments.items():
            for (claim_key, _), hold in zip(allocations_of(key, assignment), assignment.claims, strict=True):
                if claim_key not in checked and (why := _claim_trouble(room, assignment, claim_key, hold)):
                    return why
                checked.add(claim_key)
        return _social_trouble(room, list(assignments.values()), priority)
    except Unanswerable as error:
        return error.answer.message.rstrip(".")
    except OutOfBudget:
        return "its devices could not be checked within the budget"


def _node_trouble(room: NodeFit, node: Node, assignments: list[Assignment], priority: int) -> str | None:
    spot, sources = room.index.spots[node.name], room.sources
    used, ports = dict(room.used(spot, priority)), room.ports(spot, priority)
    counted = []
    for assignment in assignments:
        pod, needs = assignment.pod, assignment.pod.needs
        anchors = []
        for volume in needs.volumes:
            if not (volume.ephemeral and pod.planned):
                name = f"{pod.name}-{volume.name}" if volume.ephemeral else volume.name
                mount = sources.storage.mount(pod.namespace, name)
                if mount.missing:
                    return mount.missing.rstrip(".")
                if mount.single_pod and (pod.namespace, name) in room.index.volume_users:
                    return f"another pod uses PersistentVolumeClaim {name}"
                anchors += [("volume", where) for where in mount.where]
        rules = NodeFilters(
            NodeFilters().pool, needs.node_selector, needs.node_affinity, needs.tolerations, tuple(anchors)
        )
        if objection := rules.objection(node):
            return f"node {node.name} is now ruled out by {describe_rule(rules, objection)}"
        served = sources.served(needs.requests)
        for name, amount in (*needs.requests.items(), ("pods", UNIT)):
            used[name] = used.get(name, 0) + amount
            if name in served and not node.allocatable.get(name):
                counted.append(served[name])
            elif used[name] > node.allocatable.get(name, 0):
                return f"node {node.name} has too little {name} left"
        for port in needs.ports:
            if any(port.clashes(other) for other in ports):
                return f"host port {port.port} of node {node.name} is taken"
        ports += needs.ports
    if counted or any(assignment.claims for assignment in assignments):
        counted += room.promised(spot, node)
    if counted and room.allocate(spot, counted) is None:
        return f"node {node.name} has too few {counted[0].picks[0].device_class.name} devices left"
    return None


def _claim_trouble(room: NodeFit, assignment: Assignment, claim_key: str, hold: ClaimHold) -> str | None:
    holdings, node, seen = room.sources.holdings, room.index.nodes[assignment.node], hold.claim
    if seen is not None:
        claim, subject = holdings.claims.get((seen.namespace, seen.name)), f"ResourceClaim {seen.name}"
        if claim is None or claim.deleting or claim.uid != seen.uid:
            return f"{subject} was deleted or replaced"
        if (claim.allocation or seen.allocation) and _devices(claim.allocation) != _devices(hold.allocation):
            return f"the allocation of {subject} changed"
        if len(holdings.consumers(claim)) > MAX_RESERVATIONS:
            return f"{subject} is reserved for too many other pods"
    if hold.allocation.node_selector and not hold.allocation.node_selector.matches(node.name, node.labels):
        return f"node {node.name} can no longer reach the devices of pod {assignment.pod.name}"
    if seen is not None and seen.allocation is not None:
        return None  # It had its devices before the placement, whatever has become of them.
    for grant in hold.allocation.grants:
        if why := _device_trouble(room, node, grant, seen.spec if seen else None):
            return f"device {grant.device} {why}"
    return room.index.ledger.conflict(claim_key, hold.allocation)


def _devices(allocation: Allocation | None) -> object:
    return allocation and sorted((grant.device, grant.share_id) for grant in allocation.grants)


def _device_trouble(room: NodeFit, node: Node, grant: Grant, spec: ClaimSpec | None) -> str | None:
    pool = room.index.ledger.pool(grant.device[:2])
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
    for pick in room.sources.catalog.want(spec, "Its claim").picks if spec else ():
        if pick.option.name == grant.request and (
            any(entry.test(device, room.budget) is not True for entry in pick.selectors)
            or ((pick.option.capacity or grant.share_id) and pick.share(device.kind) is None)
        ):
            return "no longer matches its request"
    return None


def _social_trouble(room: NodeFit, assignments: list[Assignment], priority: int) -> str | None:
    """Spread is left out: a pinned pod is never refused for it."""
    form = PodClass(NodeFilters(), FrozenMap(), priority)
    members = [Member(order, assignment.pod, ()) for order, assignment in enumerate(assignments)]
    parts = InterPodConstraints(room, PodsByClass({(form, ""): members}), spread=False).parts
    bonds = {member.order: bonds for _, _, part, bonds in parts if bonds for member in part}
    waiting = sorted(bonds)
    while waiting:
        refused = {}
        for order in waiting:
            node = room.index.nodes[assignments[order].node]
            broken = [rule for rule, owns, matches in bonds[order] if not rule.allows(node, owns, matches)]
            if broken:
                refused[order] = (
                    f"{broken[0].what} now keeps pod {assignments[order].pod.name} off node {node.name}"
                )
            for rule, owns, matches in () if broken else bonds[order]:
                rule.count(node, owns, matches, 1)
        if len(refused) == len(waiting):
            return refused[waiting[0]]
        waiting = list(refused)
    return None


def _roster(room: NodeFit, pod: Pod) -> PodsByClass:
    try:
        return room.sources.roster([pod], {})
    except Unanswerable:
        # Its devices cannot be judged here, but the scheduler may know better. Its other needs still count.
        return (
            _roster(room, replace(pod, needs=structs.replace(pod.needs, claims=())))
            if pod.needs.claims
            else PodsByClass()
        )


def _landing(room: NodeFit, pod: Pod, roster: PodsByClass, nodes: frozenset[str]) -> list[str]:
    """Those of the nodes on which the scheduler might put the pod now."""
    with suppress(OutOfBudget):
        problem = Problem(room, Demand((pod,), 1, only_nodes=nodes), roster)
        (fitting,) = problem.capacities()
        if not room.budget.doubt:
            return [name for name in fitting if problem.shapes[0].allows(room.index.nodes[name])]
    return [name for name in nodes if name in room.index.nodes]


def crowded(room: NodeFit, name: str, forms: Iterable[PodClass]) -> bool:
    """Whether these pods would not all fit on the node."""
    load: list[tuple[PodClass, int]] = []
    spot, node = room.index.spots[name], room.index.nodes[name]
    for form, count in Counter(forms).items():
        try:
            if room.more(spot, node, form, load, count) < count:
                return True
        except OutOfBudget:
            return True
        load.append((form, count))
    return False


def approaches(
    room: NodeFit, assignments: list[Assignment], pods: list[Pod]
) -> tuple[set[str], dict[str, list[tuple[Pod, PodClass]]]]:
    """Where pending pods could land if the assignments were not there.

    Returns the UIDs of those whose anti-affinity could exclude a member, and the arrivals at each node.
    """
    nodes = frozenset(assignment.node for assignment in assignments)
    wary = [assignment for assignment in assignments if assignment.pod.needs.anti_affinity]
    rivals: set[str] = set()
    landings: dict[str, list[tuple[Pod, PodClass]]] = {}
    known: dict[Hashable, tuple[bool, frozenset[str]]] = {}
    for pod in pods:
        roster = _roster(room, pod)
        for form, _ in roster.groups:
            labels = (
                frozenset(pod.labels.items()) if wary or roster.sociable or room.index.repellers else None
            )
            key = (form, pod.namespace, pod.needs, labels)
            if key not in known:
                hostile = _hostile_nodes(room, pod, assignments if pod.needs.anti_affinity else wary)
                names = _landing(room, pod, roster, nodes | hostile)
                known[key] = not hostile.isdisjoint(names), nodes.intersection(names)
            if known[key][0]:
                rivals.add(pod.uid)
            for name in known[key][1]:
                landings.setdefault(name, []).append((pod, form))
    return rivals, landings


def _hostile_nodes(room: NodeFit, pod: Pod, assignments: list[Assignment]) -> set[str]:
    domains = set()
    for assignment in assignments:
        labels = room.index.nodes[assignment.node].labels if assignment.node in room.index.nodes else {}
        for owner, other in ((pod, assignment.pod), (assignment.pod, pod)):
            for term in owner.needs.anti_affinity:
                if term.topology_key in labels and selects(room.index, owner.namespace, term, other):
                    domains.add((term.topology_key, labels[term.topology_key]))
    return {name for key, value in domains for name in room.index.domains(key)[value]}
