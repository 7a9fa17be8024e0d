"""Which pods an order is for, and whether more nodes could serve them at all."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from tutti.fit.demand import Demand
from tutti.model import names
from tutti.model.needs import Needs
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.provisioning.api import Method, Provisioning
from tutti.model.provisioning.manifests import fits_in_request
from tutti.model.provisioning.orders import PodSet
from tutti.model.ranks import Rank
from tutti.model.selectors import NodeSelector, Requirement
from tutti.policy.scheduling.amounts import Amounts, asks_for_devices, largest, main_resources
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes
from tutti.policy.scheduling.requests.staged_fit import least_need
from tutti.policy.world import World


@dataclass(frozen=True)
class Wanted:
    """The pods that an order asks room for."""

    demand: Demand
    """All of them, as the minimum."""
    pod_sets: tuple[PodSet, ...]
    asked: Amounts
    """What they request."""
    need: Amounts
    """What the gang's queue is charged for them. With `minResources`, that may be more."""
    labels: dict[str, str]
    """What the nodes of its main pods must have."""
    spec: Provisioning
    """The queue's, or with placeholders for pods that no ProvisioningRequest can describe."""
    basis: str

    @property
    def main(self) -> Sequence[PodSet]:
        return _main(self.pod_sets)

    def selects(self, node: Node) -> bool:
        """Whether the node has the labels that its main pods ask for."""
        return self.demand.pool.items() <= node.labels.items() and any(
            each.needs.node_selector.matches(node.labels)
            and all(selector.matches(node.name, node.labels) for selector in each.node_selectors)
            for each in self.main
        )


def wanted_by(context: CycleContext, request: Request, spec: Provisioning) -> Wanted:
    world, simulator, first = context.world, context.world.simulator, request.demand
    stages = [_minimum(first)]
    for stage in request.later:
        stages.append([*(pod for pod in stages[-1] if pod.role not in stage.ended), *stage.pods])
    uses = [simulator.asked(stage) for stage in stages]
    need = largest(least_need(simulator, request), *uses)
    # Stages use the same devices in turn, so only the largest counts. Pods with none may need other nodes.
    _, peak = max(
        zip(uses, stages, strict=True), key=lambda e: [e[0].get(n, 0) for n in main_resources(need)]
    )
    others = (pod for stage in stages for pod in stage if not asks_for_devices(pod))
    pods = tuple(
        {pod.uid: pod for pod in (*peak, *(others if any(map(asks_for_devices, peak)) else ()))}.values()
    )
    demand = replace(first, pods=pods, minimum=len(pods), maximum=None, role_minimums={})
    pod_sets = _grouped(world, demand)
    if spec.method is Method.REQUEST and not fits_in_request(pod_sets):
        spec = Provisioning(method=Method.PLACEHOLDERS, timeout=spec.timeout)
    # A ProvisioningRequest names the members' own claims.
    claims = [pod.resource_claims for pod in pods] if spec.method is Method.REQUEST else []
    facts = (spec.to_json(), sorted(first.pool.items()), [(s.needs, len(s.pods)) for s in pod_sets], claims)
    labels = dict(set.intersection(*map(_required_labels, _main(pod_sets)))) | dict(first.pool)
    levels = context.configs.levels
    need = levels.on_flavors(need, (f for f in levels.flavor_keys if dict(f).items() <= labels.items()))
    basis = hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
    return Wanted(demand, pod_sets, simulator.asked(pods), need, labels, spec, basis)


def why_nodes_cannot_help(world: World, request: Request, wanted: Wanted, now: float) -> str:
    """A sentence, or an empty string if new nodes might let the gang start."""
    demand = wanted.demand
    if demand.required_topology == names.HOSTNAME and demand.beside:
        return "More nodes would not help, as it must stay on the node of its other members."
    closing = ReservedNodes(world, request.gang, request.queue, now).closing
    if any(each.spec.node_selector.items() <= wanted.labels.items() for each in closing):
        return "More nodes would not help, as a Reservation would cover them too."
    for pod_set in wanted.pod_sets:
        selector = pod_set.needs.node_selector.requirements
        if any(each.key in demand.pool and not each.matches(demand.pool) for each in selector):
            return "More nodes would not help, as its nodeSelector contradicts its queue's."
    pinned = tuple(pod for pod_set in wanted.pod_sets if _is_pinned(pod_set) for pod in pod_set.pods)
    if pinned and world.simulator.fits(Demand(pinned, len(pinned), pool=demand.pool)) is False:
        return f"More nodes would not help, as pod {pinned[0].name} can run only on particular ones."
    return ""


def _main(pod_sets: tuple[PodSet, ...]) -> Sequence[PodSet]:
    """Those with devices, if any have some: a launcher says nothing about the nodes that are awaited."""
    return [each for each in pod_sets if each.has_devices] or pod_sets


def _required_labels(pod_set: PodSet) -> set[tuple[str, str]]:
    """The labels that the pods' nodeSelector, affinity and volumes leave no choice about."""
    required = set(pod_set.needs.node_selector.requirements)
    for selector in pod_set.node_selectors:
        if selector.terms:
            required |= set.intersection(*(set(term.labels) for term in selector.terms))
    return {
        (each.key, each.values[0]) for each in required if each.operator == "In" and len(each.values) == 1
    }


def _minimum(demand: Demand) -> list[Pod]:
    """The pods that make up the demand's minimum: those of the roles' minimums, and then the first."""
    lacking, chosen, spare = Counter(demand.role_minimums), list[Pod](), list[Pod]()
    for pod in demand.pods:
        lacking[pod.role] -= 1
        (chosen if lacking[pod.role] >= 0 else spare).append(pod)
    return chosen + spare[: max(0, demand.minimum - len(chosen))]


def _grouped(world: World, demand: Demand) -> tuple[PodSet, ...]:
    selectors = world.simulator.node_selectors(demand)
    size = demand.segment_size
    ranks = demand.ranks.assign(demand.pods, size).waiting if demand.ranks and demand.segment_topology else {}
    groups = defaultdict[tuple[Needs, tuple[NodeSelector, ...], Rank | None], list[Pod]](list)
    for position, pod in enumerate(demand.pods):
        segment = ranks[position].segment(size) if position in ranks else None
        allocated = {claim.name for claim in world.claims_of(pod) if claim.allocation}
        claims = tuple(ref for ref in pod.needs.claims if ref.claim_name not in allocated)
        needs = msgspec.structs.replace(pod.needs, volumes=(), claims=claims)
        groups[needs, selectors.get(pod.uid, ()), segment].append(pod)
    return tuple(PodSet(tuple(pods), *key, asks_for_devices(pods[0])) for key, pods in groups.items())


def _is_pinned(pod_set: PodSet) -> bool:
    """Whether the pods name their nodes, or have a volume or a claim that does."""

    def names_nodes(requirements: tuple[Requirement, ...]) -> bool:
        return any(r.key in (names.HOSTNAME, "metadata.name") and r.operator == "In" for r in requirements)

    return names_nodes(pod_set.needs.node_selector.requirements) or any(
        all(names_nodes(term.labels + term.fields) for term in selector.terms)
        for selector in pod_set.node_selectors
    )
