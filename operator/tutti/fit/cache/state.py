"""The caches, gathered in one value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from tutti.fit.cache.assumed import AssumeCache
from tutti.fit.cache.volumes import StorageValue, VolumeCache
from tutti.fit.devices.claims import Catalog, ResolvedClaim
from tutti.model.claims import Claim, ClaimTemplate
from tutti.model.csi import CsiNode, StorageCapacity
from tutti.model.interning import FrozenMap
from tutti.model.needs import ClaimRef
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.volumes import Volume, VolumeClaim


@dataclass
class ClusterState:
    """Everything in the cluster that a filter may read."""

    assume_cache: AssumeCache
    catalog: Catalog = field(default_factory=Catalog)
    volumes: VolumeCache = field(default_factory=VolumeCache)
    templates: dict[tuple[str, str], ClaimTemplate] = field(default_factory=dict)

    def claims_of(self, pod: Pod) -> Iterator[tuple[ClaimRef, str, Claim | None]]:
        """Each claim that the pod needs: its reference, its name if it has one yet, and the object."""
        seen = set()
        for ref in pod.needs.claims:
            name = pod.claim_name(ref)
            if name is None:
                yield ref, "", None
            elif name and name not in seen:
                seen.add(name)
                yield ref, name, self.assume_cache.claims.get((pod.namespace, name))

    def extended(self, requests: Mapping[str, int]) -> FrozenMap[str, ResolvedClaim]:
        """Those of the requests that a DRA class serves, each as a claim on that class."""
        serving = self.catalog.serving
        return FrozenMap(
            {
                name: self.catalog.claim_for_class(serving[name].name, amount // UNIT)
                for name, amount in requests.items()
                if name in serving
            }
        )

    def update_storage(self, old: StorageValue | None, new: StorageValue | None) -> None:
        """Store the change, and invalidate the nodes whose volume counts it may alter."""
        self.volumes.update(old, new)
        cache = self.assume_cache.cache
        for value in filter(None, (old, new)):
            match value:
                case StorageCapacity():
                    cache.invalidate_matching(value.topology)
                case CsiNode():
                    cache.invalidate([value.name])
                case Volume() | VolumeClaim():
                    claim = value.claim if isinstance(value, Volume) else (value.namespace, value.name)
                    users = cache.volume_users.get(claim, {}) if claim else {}
                    cache.invalidate({user.node for user in users.values()})
                case _:
                    cache.invalidate()
