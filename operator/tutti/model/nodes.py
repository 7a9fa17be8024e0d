"""A node, without anything that changes with its heartbeats."""

import sys
from dataclasses import dataclass, field
from typing import Self

from tutti.model.interning import FrozenMap, interned
from tutti.model.quantity import Amounts, capped_amounts
from tutti.model.raw import Json, parse_time
from tutti.model.selectors import Taint, taints_of

_allocatable = interned(capped_amounts)


@interned
def _conditions(pairs: list[list[str]]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((kind, status) for kind, status in pairs))


@interned
def _withdrawn(amounts: list[Json]) -> Amounts:
    capacity, allocatable = map(capped_amounts, amounts)
    gaps = {name: amount - allocatable.get(name, 0) for name, amount in capacity.items() if "/" in name}
    return FrozenMap({name: gap for name, gap in gaps.items() if gap > 0})


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    allocatable: Amounts = field(default_factory=FrozenMap)
    """In milli-units."""
    taints: tuple[Taint, ...] = ()
    """Only the taints that keep pods off the node."""
    cordoned: bool = False
    ready: bool = True
    """The Ready condition. A placement goes by the taints that follow from it."""
    soft_taints: tuple[Taint, ...] = ()
    declared_features: tuple[str, ...] = ()
    conditions: tuple[tuple[str, str], ...] = ()
    """The type and status of each."""
    out_of_service: str = ""
    """Why no gang may use it. Like `suspect`, this is not in the Node, but follows from its NodeHealth."""
    suspect: bool = False
    created: float = 0.0
    withdrawn: Amounts = field(default_factory=FrozenMap)
    """The devices that plugins report as unhealthy: in the capacity, but not allocatable."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        labels, conditions = metadata.get("labels") or {}, status.get("conditions") or ()
        allocatable = status.get("allocatable") or status.get("capacity")
        return cls(
            name=sys.intern(metadata["name"]),
            labels={sys.intern(key): sys.intern(value) for key, value in labels.items()},
            allocatable=_allocatable(allocatable),
            withdrawn=_withdrawn([status.get("capacity"), allocatable]),
            taints=taints_of(spec.get("taints")),
            soft_taints=taints_of(spec.get("taints"), ("PreferNoSchedule",)),
            declared_features=tuple(map(sys.intern, status.get("declaredFeatures") or ())),
            conditions=_conditions([[each.get("type", ""), each.get("status", "")] for each in conditions]),
            created=parse_time(created) if (created := metadata.get("creationTimestamp")) else 0.0,
            cordoned=bool(spec.get("unschedulable")),
            ready=not any(
                condition.get("type") == "Ready" and condition.get("status") != "True"
                for condition in conditions
            ),
        )
