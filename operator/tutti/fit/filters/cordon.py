"""Cordoned nodes: kube-scheduler's NodeUnschedulable."""

from typing import Self

from tutti.fit.filters.base import (
    NodeFilter,
)
from tutti.fit.filters.pod_class import ResolvedPod
from tutti.model.nodes import Node
from tutti.model.selectors import Taint, untolerated

_CORDON = (Taint("node.kubernetes.io/unschedulable", "", "NoSchedule"),)


class Cordon(NodeFilter, frozen=True):
    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls() if untolerated(_CORDON, pod.needs.tolerations) else None

    def allows(self, node: Node) -> bool:
        return not node.cordoned

    def describe(self) -> str:
        return "cordons"
