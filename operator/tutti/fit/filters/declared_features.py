"""Features of the kubelet that a pod needs: kube-scheduler's NodeDeclaredFeatures."""

from typing import Self

from tutti.fit.filters.base import NodeFilter
from tutti.fit.filters.pod_class import ResolvedPod
from tutti.model.nodes import Node


class DeclaredFeatures(NodeFilter, frozen=True):
    features: tuple[str, ...]

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls(pod.needs.features) if pod.needs.features else None

    def allows(self, node: Node) -> bool:
        return all(feature in node.declared_features for feature in self.features)

    def describe(self) -> str:
        return f"its need for a node that declares {' and '.join(self.features)}"
