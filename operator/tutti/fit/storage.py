"""Where a pod's volumes let it run."""

from dataclasses import dataclass

from tutti.model.selectors import NodeSelector, NodeTerm, Requirement
from tutti.model.volumes import StorageClass, Volume, VolumeClaim

_ZONE_LABELS = tuple(
    f"{domain}/{name}"
    for domain in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for name in ("zone", "region")
)
_UNZONED = NodeTerm(tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS))


@dataclass(frozen=True, slots=True)
class Mount:
    """What one PersistentVolumeClaim means for a pod."""

    missing: str = ""
    """Why the pod must wait."""
    where: tuple[NodeSelector, ...] = ()
    choices: tuple[NodeSelector, ...] | None = None
    """If it must take one of the existing volumes: where each of them can be used."""
    storage_class: str = ""
    single_pod: bool = False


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
        choices = tuple(volume.node_affinity for volume in volumes if volume.claim is None)
        if storage_class.provisions:
            choices = (storage_class.topology, *choices)
        elif not choices:
            return Mount(f"{subject} has no available volume of class {claim.storage_class}.")
        limited = tuple(choice for choice in choices if choice is not None)
        if len(limited) < len(choices):
            return Mount(single_pod=single_pod)
        if storage_class.provisions:
            anywhere = NodeSelector(tuple(term for choice in limited for term in choice.terms))
            return Mount(where=(anywhere,), single_pod=single_pod)
        return Mount(choices=limited, storage_class=claim.storage_class, single_pod=single_pod)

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
