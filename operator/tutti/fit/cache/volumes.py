"""Where a pod's volumes let it run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tutti.model.nodes import Node
from tutti.model.selectors import NodeSelector, NodeTerm, Requirement
from tutti.model.volumes import StorageClass, Volume, VolumeClaim

_ZONE_LABELS = tuple(
    f"{domain}/{name}"
    for domain in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for name in ("zone", "region")
)
_UNZONED = NodeTerm(tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS))
_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class Disk(NamedTuple):
    """A claim that must take one of the existing volumes."""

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


@dataclass(frozen=True, slots=True)
class Mount:
    """What one PersistentVolumeClaim means for a pod."""

    missing: str = ""
    """Why the pod must wait."""
    where: tuple[NodeSelector, ...] = ()
    disk: Disk | None = None
    single_pod: bool = False
    follows_pod: bool = False
    """Its volume will be wherever the first pod goes, and serves only that node."""


class Storage:
    def __init__(self) -> None:
        self.classes: dict[str, StorageClass] = {}
        self.volumes: dict[str, Volume] = {}
        self.claims: dict[tuple[str, str], VolumeClaim] = {}
        self._candidates: dict[object, list[Volume]] = {}

    def set(self, value: StorageClass | Volume | VolumeClaim, *, present: bool) -> None:
        match value:
            case StorageClass():
                self.classes[value.name] = value
                if not present:
                    del self.classes[value.name]
            case Volume():
                self._candidates.clear()
                self.volumes[value.name] = value
                if not present:
                    del self.volumes[value.name]
            case VolumeClaim():
                self.claims[value.namespace, value.name] = value
                if not present:
                    del self.claims[value.namespace, value.name]

    def mount(self, namespace: str, name: str) -> Mount:
        claim, subject = self.claims.get((namespace, name)), f"PersistentVolumeClaim {name}"
        if claim is None or claim.deleting:
            return Mount(f"{subject} {'is being deleted' if claim else 'does not exist'}.")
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
        if promised := [volume for volume in volumes if volume.claim == (namespace, name)]:
            return Mount(where=_where(promised[0]), single_pod=single_pod)
        choices = tuple((volume.name, volume.node_affinity) for volume in volumes if volume.claim is None)
        follows = not claim.access_modes & _MANY_NODES
        if not storage_class.provisions:
            if not choices:
                return Mount(f"{subject} has no available volume of class {claim.storage_class}.")
            return Mount(disk=Disk(claim.storage_class, choices), single_pod=single_pod, follows_pod=follows)
        places = (storage_class.topology, *(at for _, at in choices))
        anywhere = NodeSelector(tuple(term for at in places if at for term in at.terms))
        return Mount(where=() if None in places else (anywhere,), single_pod=single_pod, follows_pod=follows)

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


def assign(reach: Sequence[str], owners: dict[str, Sequence[str]]) -> bool:
    """Give a claim one of the volumes in its reach, moving earlier claims to others of theirs if need be."""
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


def _names_one_host(requirement: Requirement) -> bool:
    return requirement[:2] == ("kubernetes.io/hostname", "In") and len(requirement.values) == 1


def _where(volume: Volume) -> tuple[NodeSelector, ...]:
    """Its node affinity, and its zone labels, which bind only nodes that have such labels."""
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
