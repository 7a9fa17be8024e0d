"""The nodes with their health, and the evictions that have been asked for on them."""

from dataclasses import replace
from typing import NamedTuple

from tutti.model.node_health import NodeHealth, NodeHealthStatus, NodeState
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.selectors import untolerated


class EvictionRequest(NamedTuple):
    pod: Pod
    since: float


class NodeIndex:
    def __init__(self, predecessor: "NodeIndex | None" = None) -> None:
        self.health: dict[str, NodeHealthStatus] = {}
        self.evictions: dict[str, EvictionRequest] = predecessor.evictions if predecessor else {}
        """By UID: the members whose eviction was put off, until they go or their node is opened again."""
        self._nodes: dict[str, Node] = {}

    def update(self, value: Node | NodeHealth, *, present: bool) -> Node | None:
        """Returns the node as the simulator is to see it; None if there is no such node."""
        name = value.name
        closed = [each.pod for each in self.evictions.values() if self.is_closed_to(each.pod)]
        if not present:
            (self._nodes if isinstance(value, Node) else self.health).pop(name, None)
        elif isinstance(value, Node):
            self._nodes[name] = value
        else:
            self.health[name] = value.status
        for pod in closed:
            if not self.is_closed_to(pod):
                del self.evictions[pod.uid]
        node, status = self._nodes.get(name), self.health.get(name)
        if node is None or status is None or status.state is NodeState.HEALTHY:
            return node
        if status.state is NodeState.SUSPECT:
            return replace(node, suspect=True)
        return replace(node, out_of_service=status.message)

    def is_closed_to(self, pod: Pod) -> bool:
        """Whether the pod's node is cordoned or tainted against it, as it is for a drain."""
        node = self._nodes.get(pod.node)
        return node is None or node.cordoned or untolerated(node.taints, pod.needs.tolerations) is not None

    def maintenance_at(self, name: str) -> float | None:
        """The announced time, once the node is out of service for it."""
        status = self.health.get(name)
        return status.maintenance_at if status and status.state in _OUT_OF_SERVICE else None

    def fault_of(self, name: str, since: float) -> str:
        """What is wrong with the node, or has been at some time since then. Empty if nothing."""
        node, status = self._nodes.get(name), self.health.get(name)
        if node is None or not node.ready:
            return "it has gone" if node is None else "it is not ready"
        if status is None:
            return ""
        if status.state is NodeState.FAULTY:
            return status.message
        return next((each.cause for each in status.strikes if not each.gang_uid and each.at >= since), "")


_OUT_OF_SERVICE = (NodeState.FAULTY, NodeState.MAINTENANCE)
