"""Unbound claims that must each bind to one of the existing volumes, such as local disks."""

from collections.abc import Sequence
from typing import ClassVar, Self

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.cache.volumes import StaticClaim
from tutti.fit.filters.base import (
    ENOUGH_IN_TOTAL,
    Cause,
    CountingFilter,
    Load,
)
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass, ResolvedPod
from tutti.model.nodes import Node
from tutti.model.phases import Reason


class LocalVolumes(CountingFilter, frozen=True):
    claims: tuple[StaticClaim, ...]
    prove_cause: ClassVar[bool] = False

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls(pod.volumes.static_claims) if pod.volumes.static_claims else None

    def pods_that_fit(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, most: int
    ) -> int:
        others = self.in_load(load)
        reach = {claim: claim.within_reach(node) for each, _ in (*others, (self, 0)) for claim in each.claims}
        taken = [claim for claim in reach if claim.shared]
        taken += [claim for other, count in others for claim in other.claims * count if not claim.shared]
        owners: dict[str, Sequence[str]] = {}
        if not all(assign(reach[claim], owners) for claim in taken):
            return 0
        own = [reach[claim] for claim in self.claims if not claim.shared]
        for count in range(most) if own else ():
            if not all(assign(each, owners) for each in own):
                return count
        return most

    def describe(self) -> str:
        return "an available volume"

    def cause(self, fit: NodeFit, pod_class: PodClass) -> Cause | None:
        lack = f"too few nodes with room have an available {self.claims[0].storage_class} volume"
        return Cause(Reason.FRAGMENTED, f"{ENOUGH_IN_TOTAL} {lack}")


def assign(reach: Sequence[str], owners: dict[str, Sequence[str]]) -> bool:
    """Give a claim a volume in its reach, moving earlier claims to others of theirs. False if none is
    left."""
    before: dict[str, str | None] = dict.fromkeys(reach)
    queue = list(before)
    for name in queue:
        if name not in owners:
            while (previous := before[name]) is not None:
                owners[name], name = owners[previous], previous
            owners[name] = reach
            return True
        fresh = [other for other in owners[name] if other not in before]
        before.update(dict.fromkeys(fresh, name))
        queue += fresh
    return False
