"""The node selector of the gang's queue."""

from typing import Self

from tutti.fit.cache.nodes import NodeCache
from tutti.fit.filters.base import (
    NodeFilter,
)
from tutti.fit.filters.pod_class import ResolvedPod
from tutti.model.nodes import Node
from tutti.model.selectors import LabelSelector


class QueuePool(NodeFilter, frozen=True):
    selector: LabelSelector

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls(pod.pool) if pod.pool.requirements else None

    def allows(self, node: Node) -> bool:
        return self.selector.matches(node.labels)

    def candidates(self, cache: NodeCache) -> list[str] | None:
        return cache.matching(self.selector)

    def describe(self) -> str:
        return f"the queue's node selector {self.selector}"
