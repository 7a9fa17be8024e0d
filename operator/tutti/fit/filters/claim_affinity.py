"""The nodes that can reach the devices of the pod's allocated ResourceClaims."""

from typing import Self

from tutti.fit.filters.node_affinity import NodeAffinity
from tutti.fit.filters.pod_class import ResolvedPod


class ClaimAffinity(NodeAffinity, frozen=True):
    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        allocations = [claim.allocation for claim in pod.claims if claim.allocation]
        selectors = tuple(each.node_selector for each in allocations if each.node_selector)
        return cls(selectors) if selectors else None

    def describe(self) -> str:
        return "where its allocated claims are"
