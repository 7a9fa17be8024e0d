"""What DRA drivers publish: slices of devices. And the classes and taint rules that select among them."""

import re
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from tutti.model.interning import FrozenMap, interned
from tutti.model.quantity import capped_quantity
from tutti.model.raw import Json, parse_time
from tutti.model.selectors import NodeSelector, Taint, taints_of

IMPLICIT_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"

# Attributes that differ between devices of one model. Keeping them apart lets the rest be shared; a wrong
# guess costs only memory and time.
_IDENTIFYING = re.compile(r"uuid|guid|serial|busid|address$|^mac$", re.IGNORECASE)
_BOOLEAN_FORMS = frozenset({"bool", "bools"})
_KNOWN_FIELDS = frozenset(
    {
        *("name", "attributes", "capacity", "consumesCounters", "taints", "allowMultipleAllocations"),
        *("nodeName", "nodeSelector", "allNodes"),
        *("bindsToNode", "bindingConditions", "bindingFailureConditions"),
    }
)


class Version(Struct, frozen=True):
    text: str

    def __str__(self) -> str:
        return self.text


Scalar = str | int | bool | Version
Attribute = Scalar | tuple[Scalar, ...]
CounterKey = tuple[str, str]
"""The name of a counter set, and of a counter in it."""


class Capacity(NamedTuple):
    """One capacity of a device, in milli-units, with the policy that rounds a request for a share of it."""

    value: int
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    minimum: int | None = None
    maximum: int | None = None
    step: int | None = None


class Reach(NamedTuple):
    """The nodes that can use a device: one node, those that match a selector, or, with neither set, all."""

    node: str = ""
    selector: NodeSelector | None = None


class DeviceKind(Struct, frozen=True, cache_hash=True):
    """All that devices of one model have in common."""

    driver: str
    attributes: FrozenMap[str, Attribute] = FrozenMap()
    """By `domain/name`."""
    capacity: FrozenMap[str, Capacity] = FrozenMap()
    """By the name as published, which may lack a domain."""
    counters: tuple[tuple[CounterKey, int], ...] = ()
    groups: tuple[tuple[str, frozenset[str]], ...] = ()
    """The compatibility groups that it names, by counter set."""
    taints: tuple[Taint, ...] = ()
    shareable: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    skipped_operations: tuple[str, ...] = ()
    booleans: frozenset[str] = frozenset()
    """The attributes that hold booleans. In Python True equals 1, and such kinds must not be equal."""
    unknown: str = ""
    """A field that Tutti does not model."""

    @property
    def counter_sets(self) -> set[str]:
        return {name for (name, _), _ in self.counters}

    def groups_in(self, counter_set: str) -> frozenset[str]:
        """Devices in use on one counter set must have one of these in common. Naming none is a group too."""
        return dict(self.groups).get(counter_set) or frozenset([""])


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    kind: DeviceKind
    reach: Reach | None = None
    """The nodes that can use the device; None if no node can."""
    identity: tuple[tuple[str, Attribute], ...] = ()
    """Attributes of this one device, such as its UUID."""

    @property
    def attributes(self) -> dict[str, Attribute]:
        return {**self.kind.attributes, **dict(self.identity)}

    def attribute(self, name: str) -> Attribute | None:
        for key, value in self.identity:
            if key == name:
                return value
        return self.kind.attributes.get(name)


@dataclass(frozen=True, slots=True)
class Slice:
    name: str
    driver: str
    pool: str
    generation: int = 0
    slice_count: int = 1
    devices: tuple[Device, ...] = ()
    counters: FrozenMap[CounterKey, int] = field(default_factory=FrozenMap)
    reach: Reach | None = None
    """None if each device has its own."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        spec = raw["spec"]
        driver, pool, reach = sys.intern(spec["driver"]), spec["pool"], _reach(spec)
        skipped = spec.get("skipNodeOperations") or []
        return cls(
            name=raw["metadata"]["name"],
            driver=driver,
            pool=sys.intern(pool["name"]),
            generation=pool.get("generation", 0),
            slice_count=pool.get("resourceSliceCount", 1),
            devices=tuple(_device(device, driver, reach, skipped) for device in spec.get("devices") or ()),
            counters=_shared_counters(spec.get("sharedCounters") or ()),
            reach=reach,
        )


@dataclass(frozen=True, slots=True)
class DeviceClass:
    name: str
    selectors: tuple[str, ...] = ()
    config: tuple[str, ...] = ()
    """Each entry's `opaque`, as JSON."""
    extended_resource: str = ""
    created: float = 0.0

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        spec, created = raw.get("spec") or {}, raw["metadata"].get("creationTimestamp")
        return cls(
            name=raw["metadata"]["name"],
            selectors=expressions_of(spec),
            config=tuple(opaque_of(entry) for entry in spec.get("config") or ()),
            extended_resource=spec.get("extendedResourceName") or "",
            created=parse_time(created) if created else 0.0,
        )


@dataclass(frozen=True, slots=True)
class TaintRule:
    """A DeviceTaintRule. It taints the devices that match all of its criteria that are not None."""

    name: str
    taints: tuple[Taint, ...] = ()
    """Empty if the rule has no selector, or its taint has no effect."""
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class: str | None = None
    """Like `selectors`, only in Kubernetes 1.34."""
    selectors: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        name, spec = raw["metadata"]["name"], raw.get("spec") or {}
        where = spec.get("deviceSelector")
        if where is None:
            return cls(name)
        driver, pool, device, device_class = map(where.get, ("driver", "pool", "device", "deviceClassName"))
        taints = taints_of([spec.get("taint") or {}])
        return cls(name, taints, driver, pool, device, device_class, expressions_of(where))

    def covers(self, driver: str, pool: str) -> bool:
        return bool(self.taints) and self.driver in (None, driver) and self.pool in (None, pool)


def expressions_of(raw: Json) -> tuple[str, ...]:
    """The CEL of each selector; an empty string for a selector of another type."""
    return tuple((selector.get("cel") or {}).get("expression", "") for selector in raw.get("selectors") or ())


def opaque_of(config: Json) -> str:
    return sys.intern(msgspec.json.encode(config.get("opaque"), order="sorted").decode())


@lru_cache(maxsize=4096)
def qualified(driver: str, name: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


@lru_cache(maxsize=4096)
def is_identifying(name: str) -> bool:
    """Whether an attribute of this name is kept in `Device.identity`."""
    return bool(_IDENTIFYING.search(name.rpartition("/")[2]))


def _reach(raw: Json) -> Reach | None:
    if raw.get("nodeName") or raw.get("allNodes") or raw.get("nodeSelector") is not None:
        return Reach(sys.intern(raw.get("nodeName") or ""), NodeSelector.from_json(raw.get("nodeSelector")))
    return None


def _device(raw: Json, driver: str, reach: Reach | None, skipped: list[str]) -> Device:
    common, identity = {}, []
    for name, value in (raw.get("attributes") or {}).items():
        if is_identifying(name) and not value.keys() & _BOOLEAN_FORMS:
            identity.append((qualified(driver, name), _attribute(value)))
        else:
            common[name] = value
    kind = _kind([driver, skipped, {**raw, "name": None, "nodeName": None, "attributes": common}])
    return Device(sys.intern(raw["name"]), kind, reach or _reach(raw), tuple(identity))


def _attribute(raw: Json) -> Attribute:
    for form, value in raw.items():
        if isinstance(value, list):
            return tuple(map(Version, value)) if form == "versions" else tuple(value)
        if isinstance(value, str | int):
            return Version(str(value)) if form == "version" else value
    return ()


@interned
def _kind(source: tuple[str, list[str], Json]) -> DeviceKind:
    driver, skipped, raw = source
    draws = raw.get("consumesCounters") or ()
    return DeviceKind(
        driver=driver,
        attributes=FrozenMap({qualified(driver, k): _attribute(v) for k, v in raw["attributes"].items()}),
        capacity=FrozenMap({name: _capacity(entry) for name, entry in (raw.get("capacity") or {}).items()}),
        counters=tuple(_counters(draws, "counterSet").items()),
        groups=tuple(
            (draw["counterSet"], frozenset(named))
            for draw in draws
            if (named := draw.get("compatibilityGroups"))
        ),
        taints=taints_of(raw.get("taints")),
        shareable=bool(raw.get("allowMultipleAllocations")),
        binds_to_node=bool(raw.get("bindsToNode")),
        binding_conditions=tuple(raw.get("bindingConditions") or ()),
        binding_failure_conditions=tuple(raw.get("bindingFailureConditions") or ()),
        skipped_operations=tuple(skipped),
        booleans=frozenset(
            name for name, value in raw["attributes"].items() if value.keys() & _BOOLEAN_FORMS
        ),
        unknown=min((key for key, value in raw.items() if value and key not in _KNOWN_FIELDS), default=""),
    )


def _capacity(raw: Json) -> Capacity:
    policy = raw.get("requestPolicy") or {}
    valid_range = policy.get("validRange") or {}
    default, minimum, maximum, step = (
        None if value is None else capped_quantity(value)
        for value in (policy.get("default"), *map(valid_range.get, ("min", "max", "step")))
    )
    valid_values = tuple(map(capped_quantity, policy.get("validValues") or ()))
    return Capacity(capped_quantity(raw.get("value", 0)), default, valid_values, minimum, maximum, step)


def _counters(sets: list[Json] | tuple[()], name_key: str) -> FrozenMap[CounterKey, int]:
    return FrozenMap(
        {
            (entry[name_key], name): capped_quantity(counter.get("value", 0))
            for entry in sets
            for name, counter in (entry.get("counters") or {}).items()
        }
    )


@interned
def _shared_counters(sets: list[Json]) -> FrozenMap[CounterKey, int]:
    return _counters(sets, "name")
