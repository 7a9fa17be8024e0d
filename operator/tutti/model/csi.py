"""What CSI drivers publish for the scheduler: free storage, and how many volumes a node can attach."""

from dataclasses import dataclass, field
from typing import Self

from tutti.model.quantity import capped_quantity
from tutti.model.raw import Json
from tutti.model.selectors import LabelSelector


@dataclass(frozen=True, slots=True)
class CsiDriver:
    name: str
    publishes_capacity: bool = False
    required: bool = False
    """Its volumes' pods may go only to nodes that have the driver."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        spec = raw.get("spec") or {}
        return cls(
            name=raw["metadata"]["name"],
            publishes_capacity=bool(spec.get("storageCapacity")),
            required=bool(spec.get("preventPodSchedulingIfMissing")),
        )


@dataclass(frozen=True, slots=True)
class CsiNode:
    name: str
    attach_limits: dict[str, int] = field(default_factory=dict)
    """By driver. A driver that is not listed has no limit."""
    drivers: frozenset[str] = frozenset()

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        drivers = (raw.get("spec") or {}).get("drivers") or ()
        limits = {
            driver["name"]: count
            for driver in drivers
            if (count := (driver.get("allocatable") or {}).get("count")) is not None
        }
        return cls(raw["metadata"]["name"], limits, frozenset(driver["name"] for driver in drivers))


@dataclass(frozen=True, slots=True)
class StorageCapacity:
    """A CSIStorageCapacity: the free storage of one class in one topology segment, in milli-units."""

    namespace: str
    name: str
    storage_class: str
    topology: LabelSelector
    largest_volume: int = 0
    """`maximumVolumeSize`, or else `capacity`: the one figure that kube-scheduler compares a claim with."""
    total: int | None = None
    """What new volumes may add up to. None if the driver does not say, or lets one volume exceed it."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        total, largest = (
            None if raw.get(key) is None else capped_quantity(raw[key])
            for key in ("capacity", "maximumVolumeSize")
        )
        largest = (total or 0) if largest is None else largest
        return cls(
            namespace=raw["metadata"]["namespace"],
            name=raw["metadata"]["name"],
            storage_class=raw.get("storageClassName", ""),
            topology=LabelSelector.from_json(raw.get("nodeTopology")),
            largest_volume=largest,
            total=total if total is not None and total >= largest else None,
        )
