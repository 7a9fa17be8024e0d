"""`NoSchedule` and `NoExecute` taints: kube-scheduler's TaintToleration."""

from typing import Self

from tutti.fit.filters.base import (
    NodeFilter,
)
from tutti.fit.filters.pod_class import ResolvedPod
from tutti.model.nodes import Node
from tutti.model.selectors import Toleration, untolerated


class Taints(NodeFilter, frozen=True):
    tolerations: tuple[Toleration, ...]

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls(pod.needs.tolerations)

    def allows(self, node: Node) -> bool:
        return not (node.taints and untolerated(node.taints, self.tolerations))

    def describe(self) -> str:
        return "taints"

    def describe_with_example(self, node: Node) -> str:
        return f"taints such as {untolerated(node.taints, self.tolerations)}"
