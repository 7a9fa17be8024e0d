"""Nodes that Tutti keeps gangs off, because they are faulty or about to be maintained."""

from typing import Self

from tutti.fit.filters.base import NodeFilter
from tutti.fit.filters.pod_class import ResolvedPod
from tutti.model.nodes import Node


class InService(NodeFilter, frozen=True):
    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        # kube-scheduler puts any other pod there.
        return cls() if pod.is_member else None

    def allows(self, node: Node) -> bool:
        return not node.out_of_service

    def describe(self) -> str:
        return "node health"

    def describe_with_example(self, node: Node) -> str:
        return f"node health ({node.name}: {node.out_of_service})"
