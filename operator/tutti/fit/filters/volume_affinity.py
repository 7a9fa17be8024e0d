"""Where the pod's volumes are or may be made: node affinity, zone labels and `allowedTopologies`."""

from typing import Self

from tutti.fit.filters.node_affinity import NodeAffinity
from tutti.fit.filters.pod_class import ResolvedPod


class VolumeAffinity(NodeAffinity, frozen=True):
    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls(pod.volumes.node_selectors) if pod.volumes.node_selectors else None

    def describe(self) -> str:
        return "where its volumes are"
