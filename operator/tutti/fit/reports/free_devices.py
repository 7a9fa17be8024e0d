"""The nodes on which a gang could gain from more CPU, memory or anything else that is not a device."""

from msgspec import structs

from tutti.fit.demand import Demand
from tutti.fit.filters.dra_devices import DraDevices
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass, PodsByClass
from tutti.fit.filters.resources import Resources
from tutti.model import names
from tutti.model.interning import FrozenMap
from tutti.model.needs import Needs, is_extended


def nodes_with_free_devices(fit: NodeFit, demand: Demand, by_class: PodsByClass) -> frozenset[str] | None:
    if by_class.absent or any(_spans_nodes(pod.needs) for _, pod in by_class.constrained_pods):
        return None
    found: set[str] = set()
    for pod_class in dict.fromkeys(pod_class for pod_class, _ in by_class.groups):
        if any(map(fit.is_multi_node, pod_class.all_claims)):
            return None
        devices = FrozenMap({name: n for name, n in pod_class.requests.items() if is_extended(name)})
        if devices or pod_class.all_claims:
            reduced = structs.replace(pod_class, requests=devices).counted_by(Resources(), DraDevices())
            found.update(fit.capacities(reduced))
        elif by_class.constrained_pods or not _has_spare_nodes(fit, demand, pod_class):
            return None
    return None if fit.budget.undecided else frozenset(found)


def _spans_nodes(needs: Needs) -> bool:
    """True if the pods on one node can decide whether this pod fits on another."""
    wide = any(term.topology_key != names.HOSTNAME for term in needs.anti_affinity)
    return bool(wide or needs.affinity or needs.spread)


def _has_spare_nodes(fit: NodeFit, demand: Demand, pod_class: PodClass) -> bool:
    """True if each pod of the class can have a node to itself, wherever the others go."""
    if demand.required_topology or demand.segment_topology or demand.only_nodes is not None:
        return False
    if pod_class.shared_volumes:
        return False
    return len(fit.capacities(pod_class).keys() - demand.except_nodes) >= len(demand.pods)
