"""Storage classes, volumes, their claims and what CSI drivers publish, indexed for the volume filters."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from tutti.model.csi import CsiDriver, CsiNode, StorageCapacity
from tutti.model.needs import VolumeRef
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.selectors import NodeSelector, NodeTerm, Requirement
from tutti.model.volumes import StorageClass, Volume, VolumeClaim

K = TypeVar("K")
V = TypeVar("V")
StorageValue = StorageClass | Volume | VolumeClaim | CsiDriver | CsiNode | StorageCapacity

_ZONE_LABELS = tuple(
    f"{domain}/{name}"
    for domain in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for name in ("zone", "region")
)
_UNZONED = NodeTerm(tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS))
_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class StaticClaim(NamedTuple):
    """An unbound claim whose class provisions nothing, so that it must bind to an existing volume."""

    storage_class: str
    choices: tuple[tuple[str, NodeSelector | None], ...]
    """Each volume, and where it can be used."""
    shared: str = ""
    """The claim's name, if several pods mount it."""

    @property
    def is_local(self) -> bool:
        """Whether each volume is on one node, so that counting node by node is exact."""
        return all(
            at and len(at.terms) == 1 and any(map(_names_one_host, at.terms[0].labels))
            for _, at in self.choices
        )

    def within_reach(self, node: Node) -> list[str]:
        return [name for name, at in self.choices if at is None or at.matches(node.name, node.labels)]


class CsiVolume(NamedTuple):
    """A claim's volume, existing or not, whose driver limits where its pods may go."""

    driver: str
    id: str
    """Equal for claims of one volume. In a pod class it is empty if each pod has such a volume to itself."""
    storage_class: str = ""
    size: int = 0
    """What it will take of the published capacity: 0 if it exists already, or none is published."""
    existing: tuple[NodeSelector | None, ...] = ()
    """Where there are available volumes that the claim would bind to instead."""

    def size_on(self, node: Node) -> int:
        return (
            0 if any(at is None or at.matches(node.name, node.labels) for at in self.existing) else self.size
        )


@dataclass(frozen=True, slots=True)
class Mount:
    """What one PersistentVolumeClaim means for a pod."""

    missing: str = ""
    """Why the pod must wait."""
    where: tuple[NodeSelector, ...] = ()
    static_claim: StaticClaim | None = None
    single_pod: bool = False
    follows_pod: bool = False
    """The claim's volume will be wherever the first pod goes, and serves only that node."""


class VolumeCache:
    def __init__(self) -> None:
        self.classes: dict[str, StorageClass] = {}
        self.volumes: dict[str, Volume] = {}
        self.claims: dict[tuple[str, str], VolumeClaim] = {}
        self.drivers: dict[str, CsiDriver] = {}
        self.node_drivers: dict[str, frozenset[str]] = {}
        self.attach_limits: dict[str, dict[str, int]] = {}
        """By node and driver."""
        self.limited_drivers: Counter[str] = Counter()
        """How many nodes have an attach limit for each driver."""
        self._capacities: dict[
            str, dict[tuple[str, ...], dict[tuple[str | None, ...], set[StorageCapacity]]]
        ] = {}
        """By class, by the label keys that the topology fixes, and by their values."""
        self._candidates: dict[object, list[Volume]] = {}

    def update(self, old: StorageValue | None, new: StorageValue | None) -> None:
        for value, present in ((old, False), (new, True)):
            match value:
                case StorageClass():
                    _store(self.classes, value.name, value, present)
                case Volume():
                    self._candidates.clear()
                    _store(self.volumes, value.name, value, present)
                case VolumeClaim():
                    _store(self.claims, (value.namespace, value.name), value, present)
                case CsiDriver():
                    _store(self.drivers, value.name, value, present)
                case CsiNode():
                    self.limited_drivers.subtract(self.attach_limits.get(value.name, {}).keys())
                    self.limited_drivers.update(value.attach_limits.keys() if present else ())
                    _store(self.attach_limits, value.name, value.attach_limits, present)
                    _store(self.node_drivers, value.name, value.drivers, present)
                case StorageCapacity():
                    self._index_capacity(value, present)

    def claim_of(self, pod: Pod, ref: VolumeRef) -> VolumeClaim | None:
        """The claim that the pod mounts, or will get from its template. None if a named claim is missing."""
        name = ref.claim_name(pod.name)
        if ref.template is None:
            return self.claims.get((pod.namespace, name))
        if not (pod.planned or ref.planned) and (claim := self.claims.get((pod.namespace, name))):
            return claim
        storage_class = self._default_class() if ref.default_class else ref.template.storage_class
        return replace(ref.template, namespace=pod.namespace, name=name, storage_class=storage_class)

    def is_required(self, driver: str) -> bool:
        return driver in self.drivers and self.drivers[driver].required

    def csi_volume(self, claim: VolumeClaim) -> CsiVolume | None:
        """None if the claim's driver is unknown, or sets no limit that concerns it."""
        if volume := self.volumes.get(claim.volume):
            return CsiVolume(volume.driver, volume.handle) if self._limits_nodes(volume.driver) else None
        storage_class = self.classes.get(claim.storage_class)
        if storage_class is None:
            return None
        found = CsiVolume(storage_class.provisioner, f"{claim.namespace}/{claim.name}")
        driver = self.drivers.get(found.driver)
        if driver and driver.publishes_capacity and storage_class.waits_for_pod and not claim.volume:
            existing = dict.fromkeys(
                volume.node_affinity
                for volume in self._matching(claim)
                if volume.claim in (None, (claim.namespace, claim.name))
            )
            return found._replace(
                storage_class=claim.storage_class, size=claim.size, existing=tuple(existing)
            )
        return found if self._limits_nodes(found.driver) else None

    def csi_volumes(self, pod: Pod, key: str) -> Iterator[CsiVolume]:
        """The volumes of a pod that is on a node. `key` tells apart planned pods, which may share a name."""
        for ref in pod.needs.volumes:
            if (claim := self.claim_of(pod, ref)) and (volume := self.csi_volume(claim)):
                yield volume._replace(id=f"{key}/{ref.name}") if ref.ephemeral else volume

    def segments(self, storage_class: str) -> Iterator[StorageCapacity]:
        for by_values in self._capacities.get(storage_class, {}).values():
            for segments in by_values.values():
                yield from segments

    def segment(self, storage_class: str, node: Node) -> StorageCapacity | None:
        """The largest segment of the class that the node is in; None if it is in none."""
        found = [
            segment
            for keys, by_values in self._capacities.get(storage_class, {}).items()
            for segment in by_values.get(tuple(map(node.labels.get, keys)), ())
            if segment.topology.matches(node.labels)
        ]
        return max(found, key=lambda s: (s.largest_volume, s.total or 0, s.namespace, s.name), default=None)

    def mount(self, claim: VolumeClaim) -> Mount:
        """What the claim means for a pod, by the rules of kube-scheduler's VolumeBinding."""
        namespace, name, subject = claim.namespace, claim.name, f"PersistentVolumeClaim {claim.name}"
        if claim.deleting:
            return Mount(f"{subject} is being deleted.")
        single_pod = "ReadWriteOncePod" in claim.access_modes
        if claim.bound:
            if claim.volume not in self.volumes:
                return Mount(f"{subject} is bound to volume {claim.volume}, which does not exist.")
            return Mount(where=_where(self.volumes[claim.volume]), single_pod=single_pod)
        storage_class = self.classes.get(claim.storage_class)
        if storage_class is None or not storage_class.waits_for_pod or claim.volume:
            return Mount(f"{subject} is not bound to a volume yet.")
        if claim.selected_node:
            return Mount(where=(NodeSelector.only(claim.selected_node),), single_pod=single_pod)
        volumes = self._matching(claim)
        if prebound := [volume for volume in volumes if volume.claim == (namespace, name)]:
            return Mount(where=_where(prebound[0]), single_pod=single_pod)
        choices = tuple((volume.name, volume.node_affinity) for volume in volumes if volume.claim is None)
        follows = not claim.access_modes & _MANY_NODES
        if not storage_class.provisions:
            if not choices:
                return Mount(f"{subject} has no available volume of class {claim.storage_class}.")
            return Mount(
                static_claim=StaticClaim(claim.storage_class, choices),
                single_pod=single_pod,
                follows_pod=follows,
            )
        places = (storage_class.topology, *(at for _, at in choices))
        anywhere = NodeSelector(tuple(term for at in places if at for term in at.terms))
        return Mount(where=() if None in places else (anywhere,), single_pod=single_pod, follows_pod=follows)

    def _limits_nodes(self, driver: str) -> bool:
        return bool(self.limited_drivers[driver]) or self.is_required(driver)

    def _default_class(self) -> str:
        defaults = [each for _, each in sorted(self.classes.items()) if each.default_since is not None]
        return max(defaults, key=lambda each: each.default_since or "").name if defaults else ""

    def _index_capacity(self, segment: StorageCapacity, present: bool) -> None:
        fixed = [r for r in segment.topology.requirements if r.operator == "In" and len(r.values) == 1]
        by_values = self._capacities.setdefault(segment.storage_class, {}).setdefault(
            tuple(r.key for r in fixed), {}
        )
        values = tuple(r.values[0] for r in fixed)
        segments = by_values.setdefault(values, set())
        (segments.add if present else segments.discard)(segment)
        if not segments:
            del by_values[values]

    def _matching(self, claim: VolumeClaim) -> list[Volume]:
        key = (claim.storage_class, claim.size, claim.access_modes, claim.block, claim.selector)
        if key not in self._candidates:
            if len(self._candidates) > 256:
                self._candidates.clear()
            self._candidates[key] = [
                volume
                for _, volume in sorted(self.volumes.items())
                if volume.available
                and (volume.storage_class, volume.block) == (claim.storage_class, claim.block)
                and volume.size >= claim.size
                and volume.access_modes >= claim.access_modes
                and (claim.selector is None or claim.selector.matches(volume.labels))
            ]
        return self._candidates[key]


def _store(table: dict[K, V], key: K, value: V, present: bool) -> None:
    if present:
        table[key] = value
    else:
        table.pop(key, None)


def _names_one_host(requirement: Requirement) -> bool:
    return requirement[:2] == ("kubernetes.io/hostname", "In") and len(requirement.values) == 1


def _where(volume: Volume) -> tuple[NodeSelector, ...]:
    """A volume's node affinity, and its zone labels, which bind only nodes that have such labels."""
    found = [volume.node_affinity] if volume.node_affinity else []
    for key in _ZONE_LABELS:
        if key in volume.labels:
            values, current = (
                tuple(volume.labels[key].split("__")),
                "topology.kubernetes.io/" + key.split("/")[1],
            )
            terms = (NodeTerm((Requirement(name, "In", values),)) for name in dict.fromkeys((key, current)))
            found.append(NodeSelector((*terms, _UNZONED)))
    return tuple(found)
