"""How many volumes of a CSI driver a node can attach: kube-scheduler's NodeVolumeLimits."""

from collections.abc import Hashable, Sequence
from typing import Self

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.filters.base import (
    CountingFilter,
    Load,
    Signature,
)
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass, ResolvedPod
from tutti.model.nodes import Node


class AttachLimits(CountingFilter, frozen=True):
    volumes: tuple[tuple[str, str], ...]
    """Each with its driver and its ID, which is empty if every pod has such a volume to itself."""

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        limited = pod.state.volumes.limited_drivers
        volumes = tuple((volume.driver, volume.id) for volume in pod.volumes.csi if limited[volume.driver])
        return cls(volumes) if volumes else None

    def pods_that_fit(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, most: int
    ) -> int:
        for driver, limit in fit.state.volumes.attach_limits.get(node.name, {}).items():
            if not (ids := self._ids(driver)):
                continue
            attached = _attached(fit, info, driver, pod_class.priority)
            for other, count in self.in_load(load):
                attached.update(filter(None, other._ids(driver)))
                limit -= other._ids(driver).count("") * count
            shared, own = set(filter(None, ids)) - attached, ids.count("")
            free = limit - len(attached) - len(shared)
            # A pod that attaches nothing new fits even on a node that is over its limit.
            if (shared or own) and free < own:
                return 0
            if own:
                most = min(most, free // own)
        return most

    def signature(self, fit: NodeFit, pod_classes: Sequence[PodClass]) -> Signature:
        drivers, shared = sorted({driver for driver, _ in self.volumes}), {each for _, each in self.volumes}

        def slots(info: NodeInfo, _: Node) -> Hashable:
            limits = fit.state.volumes.attach_limits.get(info.name, {})
            attached = {d: _attached(fit, info, d, pod_classes[0].priority) for d in drivers if d in limits}
            return tuple((d, limits[d] - len(ids), frozenset(ids & shared)) for d, ids in attached.items())

        return slots

    def describe(self) -> str:
        drivers = " and ".join(sorted({driver for driver, _ in self.volumes}))
        return f"a free attachment for each {drivers} volume"

    def _ids(self, driver: str) -> list[str]:
        return [volume_id for its_driver, volume_id in self.volumes if its_driver == driver]


def _attached(fit: NodeFit, info: NodeInfo, driver: str, priority: int) -> set[str]:
    """The IDs of the driver's volumes that the node's pods mount."""
    return {
        volume.id
        for occupant in fit.pods_on(info, priority)
        if occupant.pod.needs.volumes
        for volume in fit.state.volumes.csi_volumes(occupant.pod, occupant.key)
        if volume.driver == driver
    }
