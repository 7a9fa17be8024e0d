"""Storage, as far as it decides where a pod can run."""

from dataclasses import dataclass, field
from typing import Self

from tutti.model.quantity import capped_quantity
from tutti.model.raw import Json
from tutti.model.selectors import LabelSelector, NodeSelector, NodeTerm, Requirement

_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


@dataclass(frozen=True, slots=True)
class StorageClass:
    name: str
    waits_for_pod: bool = False
    """WaitForFirstConsumer: the class's volumes are bound or made only once a pod has a node."""
    provisions: bool = True
    topology: NodeSelector | None = None
    provisioner: str = ""
    default_since: str | None = None
    """The class's creation time, if it is marked as the default. Of several defaults the newest counts."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        terms = tuple(
            NodeTerm(
                tuple(
                    Requirement(entry["key"], "In", tuple(entry.get("values") or ()))
                    for entry in term.get("matchLabelExpressions") or ()
                )
            )
            for term in raw.get("allowedTopologies") or ()
        )
        metadata = raw["metadata"]
        default = any((metadata.get("annotations") or {}).get(key) == "true" for key in _DEFAULT_ANNOTATIONS)
        return cls(
            name=metadata["name"],
            provisioner=raw.get("provisioner", ""),
            default_since=(metadata.get("creationTimestamp") or "") if default else None,
            waits_for_pod=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
            provisions=raw.get("provisioner", "") not in ("", "kubernetes.io/no-provisioner"),
            topology=NodeSelector(terms) if terms else None,
        )


@dataclass(frozen=True, slots=True)
class Volume:
    """A PersistentVolume."""

    name: str
    labels: dict[str, str] = field(default_factory=dict)
    node_affinity: NodeSelector | None = None
    storage_class: str = ""
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    block: bool = False
    available: bool = False
    claim: tuple[str, str] | None = None
    """The namespace and name of the claim that it is bound or promised to."""
    driver: str = ""
    """Empty unless it is a CSI volume."""
    handle: str = ""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata, spec = raw["metadata"], raw.get("spec") or {}
        claim, phase = spec.get("claimRef"), (raw.get("status") or {}).get("phase")
        return cls(
            name=metadata["name"],
            labels=metadata.get("labels") or {},
            node_affinity=NodeSelector.from_json((spec.get("nodeAffinity") or {}).get("required")),
            storage_class=_class_of(raw),
            size=capped_quantity((spec.get("capacity") or {}).get("storage", 0)),
            access_modes=frozenset(spec.get("accessModes") or ()),
            block=spec.get("volumeMode") == "Block",
            available=phase == "Available" and "deletionTimestamp" not in metadata,
            claim=(claim.get("namespace", ""), claim.get("name", "")) if claim else None,
            driver=(spec.get("csi") or {}).get("driver", ""),
            handle=(spec.get("csi") or {}).get("volumeHandle", ""),
        )


@dataclass(frozen=True, slots=True)
class VolumeClaim:
    """A PersistentVolumeClaim."""

    namespace: str
    name: str
    volume: str = ""
    bound: bool = False
    storage_class: str = ""
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    block: bool = False
    selector: LabelSelector | None = None
    selected_node: str = ""
    """The node that its volume is being made for."""
    deleting: bool = False

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata, spec = raw["metadata"], raw.get("spec") or {}
        annotations, volume = metadata.get("annotations") or {}, spec.get("volumeName") or ""
        requests = (spec.get("resources") or {}).get("requests") or {}
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            volume=volume,
            bound=bool(volume) and "pv.kubernetes.io/bind-completed" in annotations,
            storage_class=_class_of(raw),
            size=capped_quantity(requests.get("storage", 0)),
            access_modes=frozenset(spec.get("accessModes") or ()),
            block=spec.get("volumeMode") == "Block",
            selector=LabelSelector.from_json(spec["selector"]) if spec.get("selector") else None,
            selected_node=annotations.get("volume.kubernetes.io/selected-node", ""),
            deleting="deletionTimestamp" in metadata,
        )


def _class_of(raw: Json) -> str:
    annotated = (raw["metadata"].get("annotations") or {}).get(_CLASS_ANNOTATION)
    return str(annotated or (raw.get("spec") or {}).get("storageClassName") or "")
