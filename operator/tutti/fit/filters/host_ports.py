"""Host ports: kube-scheduler's NodePorts."""

from collections.abc import Sequence
from typing import ClassVar, Self

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.filters.base import (
    ENOUGH_IN_TOTAL,
    Cause,
    CountingFilter,
    Load,
    Signature,
)
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass, ResolvedPod
from tutti.model.needs import HostPort
from tutti.model.nodes import Node
from tutti.model.phases import Reason


class HostPorts(CountingFilter, frozen=True):
    ports: tuple[HostPort, ...]
    prove_cause: ClassVar[bool] = False

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls(pod.needs.ports) if pod.needs.ports else None

    def pods_that_fit(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, most: int
    ) -> int:
        return 0 if self._clash(_taken(fit, info, pod_class.priority), load) else min(most, 1)

    def signature(self, fit: NodeFit, pod_classes: Sequence[PodClass]) -> Signature:
        return lambda info, _: frozenset(_taken(fit, info, pod_classes[0].priority))

    def describe(self) -> str:
        return "free host ports"

    def cause(self, fit: NodeFit, pod_class: PodClass) -> Cause | None:
        need = f"each pod needs a node with room and with host port {self.ports[0].port} free"
        return Cause(Reason.FRAGMENTED, f"{ENOUGH_IN_TOTAL} {need}")

    def failure(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, count: int
    ) -> str:
        port = self._clash(_taken(fit, info, pod_class.priority), load) or self.ports[0]
        return f"host port {port.port} of node {node.name} is taken"

    def _clash(self, taken: list[HostPort], load: Load) -> HostPort | None:
        """The first of the pod's ports that is taken or in the load; None if all are free."""
        if load:
            taken = [*taken, *(port for other, _ in self.in_load(load) for port in other.ports)]
        return next((port for port in self.ports for other in taken if port.clashes(other)), None)


def _taken(fit: NodeFit, info: NodeInfo, priority: int) -> list[HostPort]:
    return [port for occupant in fit.pods_on(info, priority) for port in occupant.pod.needs.ports]
