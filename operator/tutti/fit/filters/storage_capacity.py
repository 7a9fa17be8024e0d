"""Free storage for volumes that are made once a pod has a node: VolumeBinding's check of CSIStorageCapacity.

kube-scheduler compares each claim by itself with a segment's published figure, so it binds pods whose volumes
cannot all be made. This filter also adds up the gang's volumes, and those of pods that are placed but not yet
bound. `FreeStorage` does so for one node, and `_SharedSegments` where a segment, such as a zone, has several.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Self

from tutti.fit.cache.nodes import NodeInfo, Occupant
from tutti.fit.cache.volumes import CsiVolume
from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.filters.base import (
    Constraint,
    CountingFilter,
    Load,
    Signature,
)
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass, ResolvedPod
from tutti.model.csi import StorageCapacity
from tutti.model.nodes import Node


class FreeStorage(CountingFilter, frozen=True):
    volumes: tuple[CsiVolume, ...]

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        volumes = tuple(volume for volume in pod.volumes.csi if volume.size)
        return cls(volumes) if volumes else None

    def pods_that_fit(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, most: int
    ) -> int:
        usage = _Usage(fit)
        usage.load((info.occupants if fit.idle else info.unbound).values())
        for other, count in self.in_load(load):
            usage.add(other.volumes, node, count)
        return min(most, usage.pods_that_fit(self.volumes, node))

    def signature(self, fit: NodeFit, pod_classes: Sequence[PodClass]) -> Signature:
        def free(info: NodeInfo, node: Node) -> Hashable:
            if info.unbound or (fit.idle and info.occupants):
                return info.name
            found = [
                (v.size_on(node), fit.state.volumes.segment(v.storage_class, node)) for v in self.volumes
            ]
            return tuple(
                (size, segment and (segment.largest_volume, segment.total)) for size, segment in found
            )

        return free

    def describe(self) -> str:
        return f"enough free storage of class {' and '.join(sorted({v.storage_class for v in self.volumes}))}"

    @classmethod
    def across_nodes(cls, fit: NodeFit, pods: Mapping[Self, int]) -> Mapping[Self, Constraint]:
        usage, needed = _Usage(fit), Counter[str]()
        usage.load(
            o for o in (fit.cache.occupants if fit.idle else fit.cache.unbound).values() if not o.nominee
        )
        for each, count in pods.items():
            for volume in each.volumes:
                needed[volume.storage_class] += volume.size * count
        # A constraint slows the search, so there is none unless the gang could overfill a shared segment.
        scarce = any(
            segment.total is not None
            and segment.total - usage.taken[segment] < size
            and len(fit.cache.matching(segment.topology)) > 1
            for storage_class, size in needed.items()
            for segment in fit.state.volumes.segments(storage_class)
        )
        return {each: _SharedSegments(each, usage) for each in pods} if scarce else {}


class _Usage:
    """What is taken of each segment beyond what its driver has published."""

    def __init__(self, fit: NodeFit) -> None:
        self.fit, self.segment = fit, fit.state.volumes.segment
        self.taken: Counter[StorageCapacity] = Counter()
        self._mounts: Counter[tuple[StorageCapacity, str]] = Counter()

    def load(self, occupants: Iterable[Occupant]) -> None:
        """Count the volumes that are yet to be made. In an idle cluster, give back ephemeral ones instead."""
        volumes = self.fit.state.volumes
        for occupant in occupants:
            pod = occupant.pod
            if not pod.needs.volumes or (node := self.fit.cache.nodes.get(occupant.node)) is None:
                continue
            if not self.fit.idle:
                self.add(volumes.csi_volumes(pod, occupant.key), node, 1)
                continue
            for claim in (volumes.claim_of(pod, ref) for ref in pod.needs.volumes if ref.ephemeral):
                if claim and claim.volume and (segment := self.segment(claim.storage_class, node)):
                    self.taken[segment] -= claim.size

    def add(self, volumes: Iterable[CsiVolume], node: Node, pods: int) -> None:
        """Count the volumes of this many more pods, or fewer. A shared volume counts once."""
        for volume in volumes:
            if (size := volume.size_on(node)) and (segment := self.segment(volume.storage_class, node)):
                copies = pods
                if volume.id:
                    before = self._mounts[segment, volume.id]
                    self._mounts[segment, volume.id] += pods
                    copies = bool(before + pods) - bool(before)
                self.taken[segment] += size * copies

    def pods_that_fit(self, volumes: Iterable[CsiVolume], node: Node) -> int:
        own, shared = Counter[StorageCapacity](), Counter[StorageCapacity]()
        for volume in volumes:
            if size := volume.size_on(node):
                segment = self.segment(volume.storage_class, node)
                if segment is None or size > segment.largest_volume - min(0, self.taken[segment]):
                    return 0
                if not volume.id:
                    own[segment] += size
                elif not self._mounts[segment, volume.id]:
                    shared[segment] += size
        most = UNLIMITED
        for segment in own | shared:
            if segment.total is not None:
                free = segment.total - self.taken[segment] - shared[segment]
                if free < own[segment]:
                    return 0
                if own[segment]:
                    most = min(most, free // own[segment])
        return most


class _SharedSegments(Constraint):
    """Keeps pods on different nodes from overfilling one segment. A gang's instances share one `_Usage`."""

    what = "the free storage capacity"
    only_forbids = True

    def __init__(self, of: FreeStorage, usage: _Usage) -> None:
        self._volumes, self._usage = of.volumes, usage

    def load(self, fit: NodeFit, priority: int) -> None:
        """`FreeStorage.across_nodes` has loaded the usage."""

    def allows(self, node: Node, owns: bool, matches: bool) -> bool:
        return self._usage.pods_that_fit(self._volumes, node) > 0

    def count(self, node: Node, owns: bool, matches: bool, change: int) -> None:
        self._usage.add(self._volumes, node, change)

    def signature(self, node: Node) -> Hashable:
        return tuple((self._usage.segment(v.storage_class, node), v.size_on(node)) for v in self._volumes)

    def upper_bound(self, capacity: Mapping[str, int]) -> int:
        nodes, alike = self._usage.fit.cache.nodes, dict[Hashable, list[str]]()
        for name in capacity:
            alike.setdefault(self.signature(nodes[name]), []).append(name)
        return sum(
            min(
                sum(capacity[name] for name in names),
                self._usage.pods_that_fit(self._volumes, nodes[names[0]]),
            )
            for names in alike.values()
        )
