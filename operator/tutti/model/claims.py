"""ResourceClaims: what they ask for, what they were given, and who uses them."""

import sys
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from tutti.model import names
from tutti.model.devices import expressions_of, opaque_of
from tutti.model.interning import interned
from tutti.model.quantity import capped_amounts, format_quantity, parse_quantity
from tutti.model.raw import Json, Owner, controller_of, format_time, version_of
from tutti.model.selectors import NodeSelector, Toleration, tolerations_of

MAX_RESERVATIONS = 256
MAX_DEVICES = 32

_NATIVE_GROUPS = "scheduling.k8s.io"
_EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"
_OPTION_FIELDS = frozenset(
    {
        "name",
        "deviceClassName",
        "selectors",
        "allocationMode",
        "count",
        "adminAccess",
        "tolerations",
        "capacity",
    }
)


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str

    def __str__(self) -> str:
        return "/".join(self)


class Option(Struct, frozen=True, cache_hash=True):
    """One way to satisfy a request: its `exactly`, or an entry of its `firstAvailable`."""

    name: str
    """The option's name in an allocation: `request` or `request/subrequest`."""
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int | None = 1
    """How many devices; None asks for all that match."""
    admin: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[tuple[str, int], ...] = ()

    def is_among(self, requests: tuple[str, ...]) -> bool:
        """Whether a constraint or configuration that lists these requests applies to this option."""
        return not requests or self.name in requests or self.name.partition("/")[0] in requests


class Constraint(NamedTuple):
    attribute: str
    distinct: bool = False
    requests: tuple[str, ...] = ()


class Config(NamedTuple):
    source: str
    requests: tuple[str, ...]
    opaque: str
    """The driver's opaque configuration, as JSON."""

    def to_json(self) -> Json:
        requests = {"requests": list(self.requests)} if self.requests else {}
        return {"source": self.source, **requests, "opaque": msgspec.json.decode(self.opaque)}


class ClaimSpec(Struct, frozen=True, cache_hash=True):
    requests: tuple[tuple[Option, ...], ...] = ()
    """For each request, its options in order of preference."""
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Config, ...] = ()
    problem: str = ""
    """Why no allocation is possible."""
    unknown: str = ""
    """A field that Tutti does not model."""

    @staticmethod
    def from_json(raw: Json | None) -> "ClaimSpec":
        return _spec((raw or {}).get("devices") or {})


class Grant(NamedTuple):
    """One device of an allocation."""

    request: str
    device: DeviceId
    admin: bool = False
    share_id: str = ""
    consumed: tuple[tuple[str, int], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    skipped_operations: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        return cls(
            sys.intern(raw.get("request", "")),
            DeviceId(*(sys.intern(raw.get(key, "")) for key in DeviceId._fields)),
            bool(raw.get("adminAccess")),
            raw.get("shareID") or "",
            tuple(sorted(capped_amounts(raw.get("consumedCapacity")).items())),
            tolerations_of(raw.get("tolerations")),
            tuple(raw.get("bindingConditions") or ()),
            tuple(raw.get("bindingFailureConditions") or ()),
            tuple(raw.get("skipNodeOperations") or ()),
        )

    def to_json(self) -> Json:
        optional = {
            "adminAccess": self.admin,
            "shareID": self.share_id,
            "consumedCapacity": {name: format_quantity(amount) for name, amount in self.consumed},
            "tolerations": [toleration.to_json() for toleration in self.tolerations],
            "bindingConditions": list(self.binding_conditions),
            "bindingFailureConditions": list(self.binding_failure_conditions),
            "skipNodeOperations": list(self.skipped_operations),
        }
        return {"request": self.request, **self.device._asdict(), **{k: v for k, v in optional.items() if v}}


_node_selector = interned(NodeSelector.from_json)


@dataclass(frozen=True, slots=True)
class Allocation:
    """A claim's `status.allocation`. What was written compares equal to what is read back."""

    grants: tuple[Grant, ...] = ()
    node_selector: NodeSelector | None = None
    config: tuple[Config, ...] = ()

    @property
    def devices(self) -> tuple[DeviceId, ...]:
        return tuple(grant.device for grant in self.grants)

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        devices = raw.get("devices") or {}
        return cls(
            grants=tuple(map(Grant.from_json, devices.get("results") or ())),
            node_selector=_node_selector(raw.get("nodeSelector")),
            config=tuple(_config(entry, entry.get("source", "")) for entry in devices.get("config") or ()),
        )

    def to_json(self, now: float) -> Json:
        parts = {"results": [g.to_json() for g in self.grants], "config": [c.to_json() for c in self.config]}
        return {
            "devices": {key: part for key, part in parts.items() if part},
            **({"nodeSelector": self.node_selector.to_json()} if self.node_selector else {}),
            "allocationTimestamp": format_time(now),
        }


class Consumer(NamedTuple):
    """An entry of `status.reservedFor`."""

    uid: str
    name: str
    resource: str = "pods"
    api_group: str = ""

    def to_json(self) -> Json:
        group = {"apiGroup": self.api_group} if self.api_group else {}
        return {**group, "resource": self.resource, "name": self.name, "uid": self.uid}


@dataclass(frozen=True, slots=True)
class Claim:
    uid: str
    namespace: str
    name: str
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    version: int = 0
    deleting: bool = False
    finalizers: tuple[str, ...] = ()
    annotations: dict[str, str] = field(default_factory=dict, hash=False)
    """Tutti's own annotations; no others are kept."""
    owner: Owner | None = None
    reserved_for: tuple[Consumer, ...] = ()
    allocation: Allocation | None = None
    extended: bool = False
    """The scheduler made this claim, for a pod's extended resources."""

    @property
    def of_native_group(self) -> bool:
        """Whether it belongs to one of Kubernetes' own PodGroups, and so can serve any number of its pods."""
        owned = self.owner is not None and self.owner.api_version.startswith(f"{_NATIVE_GROUPS}/")
        return owned or any(user.api_group == _NATIVE_GROUPS for user in self.reserved_for)

    def is_reserved_for(self, pod_uid: str) -> bool:
        """A native group's claim lists only some of its pods, or only the group."""
        if self.of_native_group:
            return bool(self.reserved_for)
        return any(user.uid == pod_uid for user in self.reserved_for)

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata, status = raw["metadata"], raw.get("status") or {}
        annotations, allocation = metadata.get("annotations") or {}, status.get("allocation")
        return cls(
            uid=metadata["uid"],
            namespace=sys.intern(metadata["namespace"]),
            name=metadata["name"],
            spec=ClaimSpec.from_json(raw.get("spec")),
            version=version_of(metadata),
            deleting="deletionTimestamp" in metadata,
            finalizers=tuple(map(sys.intern, metadata.get("finalizers") or ())),
            annotations={key: value for key, value in annotations.items() if key.startswith(names.PREFIX)},
            owner=controller_of(metadata),
            reserved_for=tuple(
                Consumer(
                    entry["uid"], entry["name"], sys.intern(entry["resource"]), entry.get("apiGroup", "")
                )
                for entry in status.get("reservedFor") or ()
            ),
            allocation=None if allocation is None else Allocation.from_json(allocation),
            extended=annotations.get(_EXTENDED_CLAIM) == "true",
        )


@dataclass(frozen=True, slots=True)
class ClaimTemplate:
    namespace: str
    name: str
    spec: ClaimSpec

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        spec = ClaimSpec.from_json((raw.get("spec") or {}).get("spec"))
        return cls(raw["metadata"]["namespace"], raw["metadata"]["name"], spec)


def _config(raw: Json, source: str) -> Config:
    return Config(source, tuple(raw.get("requests") or ()), opaque_of(raw))


@interned
def _spec(raw: Json) -> ClaimSpec:
    unknown = [key for key in raw if key not in ("requests", "constraints", "config")]
    requests, constraints = [], []
    try:
        for request in raw.get("requests") or ():
            unknown += [key for key in request if key not in ("name", "exactly", "firstAvailable")]
            requests.append(_options(request, unknown))
    except ValueError as error:
        return ClaimSpec(problem=str(error))
    for entry in raw.get("constraints") or ():
        unknown += [key for key in entry if key not in ("requests", "matchAttribute", "distinctAttribute")]
        attribute = entry.get("matchAttribute") or entry.get("distinctAttribute") or ""
        if not attribute:
            unknown.append("a constraint of another type")
        constraints.append(
            Constraint(attribute, "distinctAttribute" in entry, tuple(entry.get("requests") or ()))
        )
    least = sum(min((option.count or 1 for option in options), default=0) for options in requests)
    return ClaimSpec(
        requests=tuple(requests),
        constraints=tuple(constraints),
        config=tuple(_config(entry, "FromClaim") for entry in raw.get("config") or ()),
        problem=f"it asks for {least} devices, and a claim can hold {MAX_DEVICES}"
        if least > MAX_DEVICES
        else "",
        unknown=unknown[0] if unknown else "",
    )


def _options(request: Json, unknown: list[str]) -> tuple[Option, ...]:
    name = request.get("name", "")
    forms = [(f"{name}/{form.get('name', '')}", form) for form in request.get("firstAvailable") or ()]
    if request.get("exactly") is not None:
        forms = [(name, request["exactly"])]
    if not forms:
        unknown.append("a request with neither exactly nor firstAvailable")
    options = []
    for full_name, form in forms:
        mode, selectors = form.get("allocationMode") or "ExactCount", expressions_of(form)
        unknown += [key for key in form if key not in _OPTION_FIELDS]
        unknown += [f"allocationMode {mode}"] if mode not in ("ExactCount", "All") else []
        unknown += ["a selector that is not CEL"] if "" in selectors else []
        capacity = (form.get("capacity") or {}).get("requests") or {}
        options.append(
            Option(
                name=full_name,
                device_class=form.get("deviceClassName", ""),
                selectors=selectors,
                count=None if mode == "All" else max(1, int(form.get("count") or 1)),
                admin=bool(form.get("adminAccess")),
                tolerations=tolerations_of(form.get("tolerations")),
                capacity=tuple(sorted((key, parse_quantity(value)) for key, value in capacity.items())),
            )
        )
    return tuple(options)
