"""Which nominations can stay on a node while members are on their way to it.

kube-scheduler filters a pod as if the nominees of its priority or more were on the node already. It looks
only at the resources that the pod asks for, and at no nominee's DRA devices.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from tutti.fit.filters.node_fit import NodeFit
from tutti.model.needs import Needs
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT


def harmless(fit: NodeFit, name: str, members: Sequence[Pod], nominees: Iterable[Pod]) -> list[Pod]:
    """As many of the nominees, in their order, as get no member refused. The members count as used."""
    node, lowest = fit.cache.nodes.get(name), min(pod.priority for pod in members)
    if node is None:
        return []
    used, needs = fit.used(fit.cache.node_infos[name], lowest), {pod.needs for pod in members}
    asked = {"pods"}.union(*(each.requests for each in needs))
    spare = Counter({key: offered - used.get(key, 0) for key, offered in node.allocatable.items() if offered})
    kept = []
    for pod in nominees:
        if pod.priority >= lowest:
            requests = {**pod.needs.requests, "pods": UNIT}
            taken = {key: amount for key, amount in requests.items() if key in asked and key in spare}
            if any(spare[key] < amount for key, amount in taken.items()):
                continue
            if any(_may_conflict(pod.needs, each) for each in needs):
                continue
            spare.subtract(taken)
        kept.append(pod)
    return kept


def _may_conflict(one: Needs, other: Needs) -> bool:
    """Errs towards yes, as a refused member means a partial start."""
    return bool(
        one.anti_affinity
        or other.anti_affinity
        or (one.ports and other.ports)
        or (one.volumes and other.volumes)
    )
