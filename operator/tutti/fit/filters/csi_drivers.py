"""CSI drivers that keep pods off the nodes that lack them: `preventPodSchedulingIfMissing`."""

from collections.abc import Sequence
from typing import Self

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.filters.base import Cause, CountingFilter, Load, Signature
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass, ResolvedPod
from tutti.model.nodes import Node
from tutti.model.phases import Reason


class CsiDrivers(CountingFilter, frozen=True):
    """Nothing is used up, but a NodeFilter could not see the node's CSINode."""

    drivers: frozenset[str]

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        drivers = [each.driver for each in pod.volumes.csi if pod.state.volumes.is_required(each.driver)]
        return cls(frozenset(drivers)) if drivers else None

    def pods_that_fit(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, most: int
    ) -> int:
        return most if self._are_on(fit, node) else 0

    def signature(self, fit: NodeFit, pod_classes: Sequence[PodClass]) -> Signature:
        return lambda _, node: self._are_on(fit, node)

    def describe(self) -> str:
        return f"the CSI driver {' and '.join(sorted(self.drivers))}"

    def cause(self, fit: NodeFit, pod_class: PodClass) -> Cause | None:
        return Cause(Reason.NO_MATCHING_NODES, f"too few nodes with room have {self.describe()}")

    def _are_on(self, fit: NodeFit, node: Node) -> bool:
        return self.drivers <= fit.state.volumes.node_drivers.get(node.name, frozenset())
