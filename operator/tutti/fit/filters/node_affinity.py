"""The pod's required node affinity."""

from typing import Self

from tutti.fit.cache.nodes import NodeCache
from tutti.fit.filters.base import (
    NodeFilter,
)
from tutti.fit.filters.pod_class import ResolvedPod, matching_steps
from tutti.model.nodes import Node
from tutti.model.selectors import NodeSelector


class NodeAffinity(NodeFilter, frozen=True):
    selectors: tuple[NodeSelector, ...]
    """A node must match all of them."""

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return None if pod.needs.node_affinity is None else cls((pod.needs.node_affinity,))

    def allows(self, node: Node) -> bool:
        return all(selector.matches(node.name, node.labels) for selector in self.selectors)

    def steps(self) -> int:
        return matching_steps(self.selectors)

    def candidates(self, cache: NodeCache) -> list[str] | None:
        for selector in self.selectors:
            if (named := selector.named) is not None:
                return sorted(named)
            listed = [next((r for r in term.labels if r.operator == "In"), None) for term in selector.terms]
            if all(listed):
                return list(
                    {n: None for r in listed if r for v in r.values for n in cache.domains(r.key).get(v, ())}
                )
        return None

    def describe(self) -> str:
        return f"the node affinity {self.selectors[0]}"
