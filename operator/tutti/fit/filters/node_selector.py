"""The pod's `nodeSelector`."""

from typing import Self

from tutti.fit.cache.nodes import NodeCache
from tutti.fit.filters.base import (
    NodeFilter,
)
from tutti.fit.filters.pod_class import ResolvedPod
from tutti.model.nodes import Node
from tutti.model.selectors import LabelSelector


class NodeLabels(NodeFilter, frozen=True):
    selector: LabelSelector

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls(pod.needs.node_selector) if pod.needs.node_selector.requirements else None

    def allows(self, node: Node) -> bool:
        return self.selector.matches(node.labels)

    def candidates(self, cache: NodeCache) -> list[str] | None:
        first = self.selector.requirements[0]
        return list(cache.domains(first.key).get(first.values[0], ()))

    def describe(self) -> str:
        return f"the node selector {self.selector}"
