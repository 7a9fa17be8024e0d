"""What a pod asks of a node, read from a stored pod or a template alike, with the API's defaults."""

import json
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from tutti.model import names
from tutti.model.declared_features import required_features
from tutti.model.interning import FrozenMap, interned
from tutti.model.quantity import UNIT, Amounts, parse_quantity
from tutti.model.raw import Json
from tutti.model.selectors import LabelSelector, NodeSelector, Requirement, Toleration, tolerations_of
from tutti.model.volumes import VolumeClaim

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError)
_NOTHING: Json = {}


class Labelled(Protocol):
    @property
    def labels(self) -> Mapping[str, str]: ...


class ClaimRef(NamedTuple):
    name: str
    claim_name: str = ""
    template_name: str = ""


class VolumeRef(NamedTuple):
    name: str
    """The name of the PersistentVolumeClaim or, for an ephemeral volume, of the volume."""
    template: VolumeClaim | None = None
    """The claim that an ephemeral volume will get, without a name."""
    default_class: bool = False
    """The template names no storage class, so the API server will fill in the default."""
    planned: bool = False
    """The ephemeral volume's pod is only imagined, so its claim will not appear."""

    @property
    def ephemeral(self) -> bool:
        return self.template is not None

    def claim_name(self, pod_name: str) -> str:
        """The name of the PersistentVolumeClaim that the pod mounts."""
        return self.name if self.template is None else f"{pod_name}-{self.name}"


class HostPort(NamedTuple):
    port: int
    protocol: str = "TCP"
    address: str = ""
    """Empty means every address."""

    def clashes(self, other: "HostPort") -> bool:
        same_address = not self.address or not other.address or self.address == other.address
        return self.port == other.port and self.protocol == other.protocol and same_address


class PodTerm(Struct, frozen=True, cache_hash=True):
    """A required affinity or anti-affinity. If it names no namespaces, it means the pod's own."""

    topology_key: str
    selector: LabelSelector
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class Spread(Struct, frozen=True, cache_hash=True):
    """A topology spread constraint with `DoNotSchedule`."""

    topology_key: str
    selector: LabelSelector
    max_skew: int = 1
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


class Needs(Struct, frozen=True, cache_hash=True):
    requests: Amounts = FrozenMap()
    """Effective requests in milli-units, none of them zero."""
    limits: Amounts = FrozenMap()
    """Effective limits, which matter only to a ResourceQuota, as does `has_deadline`."""
    has_deadline: bool = False
    claims: tuple[ClaimRef, ...] = ()
    priority_class: str = ""
    node_selector: LabelSelector = LabelSelector()
    node_affinity: NodeSelector | None = None
    preferred_nodes: tuple[tuple[int, NodeSelector], ...] = ()
    """The terms of preferred node affinity, each with its weight."""
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    volumes: tuple[VolumeRef, ...] = ()
    features: tuple[str, ...] = ()
    """What its node must declare."""
    problem: str = ""
    """Why the pod cannot be judged."""

    @staticmethod
    def from_pod(raw: Json) -> "Needs":
        try:
            needs = _needs(_source(raw))
            hash(needs)
        except _MALFORMED:
            # A template inside a custom resource need not have been validated.
            return Needs(problem="its spec has a field of the wrong type")
        return needs

    def follows(self, other: Labelled) -> bool:
        """Whether this pod has a required affinity to `other`, a pod of the same namespace."""
        return bool(self.affinity) and all(term.selector.matches(other.labels) for term in self.affinity)


def is_extended(resource: str) -> bool:
    """Whether the resource is named by a device plugin or an administrator, and not by Kubernetes."""
    return "/" in resource and "kubernetes.io/" not in resource


_COPIED = (
    "activeDeadlineSeconds",
    "overhead",
    "resources",
    "resourceClaims",
    "priorityClassName",
    "nodeSelector",
    "tolerations",
    "hostNetwork",
)


def _essentials(container: Json) -> list[Any]:
    return [container.get(key) for key in ("name", "resources", "restartPolicy", "ports")]


def _resized(spec: Json, status: Json) -> Json | None:
    """What a running pod and its containers hold, which differs from the spec during a resize."""
    if "nodeName" not in spec:
        return None
    held = {
        entry.get("name"): [entry["resources"].get("requests"), entry.get("allocatedResources")]
        for entry in (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
        if entry.get("resources")
    }
    whole = status.get("resources") and [
        status["resources"].get("requests"),
        status.get("allocatedResources"),
    ]
    infeasible = (held or whole) and any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )
    return {"held": held, "whole": whole, "infeasible": infeasible} if held or whole else None


def _claimed(status: Json) -> list[Json]:
    """The node's own resources, such as CPU, that came with the pod's devices."""
    found = []
    for claim in status.get("nodeAllocatableResourceClaimStatuses") or ():
        found += [{each["name"]: each.get("quantity", 0)} for each in claim.get("mapping") or ()]
        for each in claim.get("overhead") or ():
            found.append({each["name"]: each.get("perPod", 0)})
            found += [{each["name"]: each.get("perContainer", 0)}] * len(claim.get("containers") or ())
    return found


def _volume(volume: Json) -> list[Any] | None:
    if volume.get("persistentVolumeClaim"):
        return [volume["persistentVolumeClaim"].get("claimName", ""), None]
    if volume.get("ephemeral"):
        return [
            volume.get("name", ""),
            (volume["ephemeral"].get("volumeClaimTemplate") or {}).get("spec") or {},
        ]
    return None


def _volume_ref(name: str, claim_spec: Json | None) -> VolumeRef:
    if claim_spec is None:
        return VolumeRef(name)
    template = VolumeClaim.from_json({"metadata": {"namespace": "", "name": ""}, "spec": claim_spec})
    return VolumeRef(name, template, default_class=claim_spec.get("storageClassName") is None)


def _inter_pod_source(
    affinity: Json, spread: list[Json] | None, annotated_spread: str | None, metadata: Json
) -> Json:
    """The rules about other pods, with only those of the pod's labels that they read."""
    source = {
        "affinity": (affinity.get("podAffinity") or _NOTHING).get(_REQUIRED) or [],
        "anti": (affinity.get("podAntiAffinity") or _NOTHING).get(_REQUIRED) or [],
        "spread": spread or [],
    }
    keys = [
        key
        for rules in source.values()
        for rule in rules
        for key in (*(rule.get("matchLabelKeys") or ()), *(rule.get("mismatchLabelKeys") or ()))
    ]
    labels = metadata.get("labels") or _NOTHING
    read = {
        key: value
        for key, value in labels.items()
        if key in keys or (annotated_spread and f'"{key}"' in annotated_spread)
    }
    return {**source, "annotated_spread": annotated_spread, "labels": read}


def _source(raw: Json) -> Json:
    """The parts of a pod that bear on placement, which are equal for all pods of one template."""
    spec, metadata = raw.get("spec") or _NOTHING, raw.get("metadata") or _NOTHING
    annotated_spread = (metadata.get("annotations") or _NOTHING).get(names.SPREAD)
    affinity, spread = spec.get("affinity") or _NOTHING, spec.get("topologySpreadConstraints")
    inter_pod = annotated_spread or spread or "podAffinity" in affinity or "podAntiAffinity" in affinity
    return {
        "containers": [_essentials(container) for container in spec.get("containers") or ()],
        "init": [_essentials(container) for container in spec.get("initContainers") or ()],
        "resized": _resized(spec, raw.get("status") or _NOTHING),
        "claimed": _claimed(raw.get("status") or _NOTHING),
        "features": required_features(spec),
        "volumes": [ref for volume in spec.get("volumes") or () if (ref := _volume(volume))],
        "nodeAffinity": affinity.get("nodeAffinity"),
        "inter_pod": _inter_pod_source(affinity, spread, annotated_spread, metadata) if inter_pod else None,
        **{key: spec[key] for key in _COPIED if key in spec},
    }


@interned
def _needs(source: Json) -> Needs:
    sizes = {
        key: source.get(key) for key in ("containers", "init", "resized", "claimed", "overhead", "resources")
    }
    requests, problem = _requests(sizes)
    inter_pod = source["inter_pod"] or {
        "affinity": (),
        "anti": (),
        "spread": (),
        "annotated_spread": None,
        "labels": {},
    }
    spread = _spreads(inter_pod["spread"], inter_pod["labels"])
    try:
        spread += _spreads(json.loads(inter_pod["annotated_spread"] or "[]"), inter_pod["labels"])
        hash(spread)
    except _MALFORMED:
        spread, problem = (), f"annotation {names.SPREAD} is not a JSON list of topology spread constraints"
    nodes = source["nodeAffinity"] or {}
    return Needs(
        requests=requests,
        limits=_limits(sizes),
        has_deadline=source.get("activeDeadlineSeconds") is not None,
        claims=tuple(
            ClaimRef(
                ref.get("name", ""),
                ref.get("resourceClaimName") or "",
                ref.get("resourceClaimTemplateName") or "",
            )
            for ref in source.get("resourceClaims") or ()
        ),
        priority_class=source.get("priorityClassName") or "",
        node_selector=LabelSelector.of(source.get("nodeSelector") or {}),
        node_affinity=NodeSelector.from_json(nodes.get(_REQUIRED)),
        preferred_nodes=tuple(
            (int(entry.get("weight") or 1), selector)
            for entry in nodes.get(_PREFERRED) or ()
            if (selector := NodeSelector.from_json({"nodeSelectorTerms": [entry.get("preference") or {}]}))
        ),
        tolerations=_tolerations(source.get("tolerations")),
        ports=_ports(source),
        affinity=tuple(_term(term, inter_pod["labels"]) for term in inter_pod["affinity"]),
        anti_affinity=tuple(_term(term, inter_pod["labels"]) for term in inter_pod["anti"]),
        spread=spread,
        volumes=tuple(_volume_ref(*ref) for ref in source["volumes"]),
        features=tuple(source["features"]),
        problem=problem,
    )


_tolerations = interned(tolerations_of)


@interned
def _requests(source: Json) -> tuple[Amounts, str]:
    problems: list[str] = []
    resized = source["resized"] or {"held": {}}

    def amounts(raw: Json | None) -> dict[str, int]:
        found = {}
        for name, value in (raw or {}).items():
            try:
                found[name] = max(0, parse_quantity(value))
            except ValueError as error:
                problems.append(f"the request for {name} is not usable: {error}")
        return found

    def while_resized(asked: dict[str, int], statuses: list[Json | None] | None) -> dict[str, int]:
        if not statuses:
            return asked
        held = _larger(*map(amounts, statuses))
        return {**asked, **held} if resized["infeasible"] else _larger(asked, held)

    def of_container(name: str, resources: Json | None) -> dict[str, int]:
        resources = resources or {}
        asked = amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})
        return while_resized(asked, resized["held"].get(name))

    total: dict[str, int] = {}
    peak: dict[str, int] = {}
    for name, resources, restart_policy, _ in source["init"]:
        running = _plus(total, of_container(name, resources))
        peak = _larger(peak, running)
        if restart_policy == "Always":
            total = running
    for name, resources, _, _ in source["containers"]:
        total = _plus(total, of_container(name, resources))
    total = reduce(_plus, map(amounts, source.get("claimed") or ()), _larger(total, peak))
    whole_pod = source["resources"] or {}
    total = {**amounts(whole_pod.get("limits")), **total, **amounts(whole_pod.get("requests"))}
    total = _plus(while_resized(total, resized.get("whole")), amounts(source["overhead"]))
    # The scheduler counts all but CPU in whole units.
    rounded = {name: n if name == "cpu" else -(-n // UNIT) * UNIT for name, n in sorted(total.items()) if n}
    return FrozenMap(rounded), problems[0] if problems else ""


@interned
def _limits(source: Json) -> Amounts:
    """Limits add up as requests do, except that the overhead counts only where there is a limit."""

    def only_limits(resources: Json | None) -> Json:
        return {"requests": (resources or {}).get("limits")}

    containers = {
        key: [[name, only_limits(resources), *rest] for name, resources, *rest in source[key]]
        for key in ("containers", "init")
    }
    bare = {**containers, "resized": None, "overhead": None, "resources": only_limits(source["resources"])}
    limited = _requests(bare)[0]
    total = _requests(bare | {"overhead": source["overhead"]})[0]
    return FrozenMap({name: total[name] for name in limited})


def _plus(left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
    return {name: left.get(name, 0) + right.get(name, 0) for name in left | right}


def _larger(left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
    return {name: max(left.get(name, 0), right.get(name, 0)) for name in left | right}


def _ports(source: Json) -> tuple[HostPort, ...]:
    sidecars = [container for container in source["init"] if container[2] == "Always"]
    found = []
    for _, _, _, ports in (*sidecars, *source["containers"]):
        for port in ports or ():
            if number := port.get("hostPort") or (source.get("hostNetwork") and port.get("containerPort")):
                address = port.get("hostIP") or ""
                protocol = port.get("protocol") or "TCP"
                found.append(HostPort(number, protocol, "" if address == "0.0.0.0" else address))
    return tuple(dict.fromkeys(found))


def _selector(rule: Json, labels: Mapping[str, str]) -> LabelSelector:
    """The rule's selector with its label keys merged in, unless the API server has done that already."""
    requirements = LabelSelector.from_json(rule.get("labelSelector")).requirements
    merged = tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in rule.get(field) or ()
        if key in labels and not any(r.key == key and r.operator == operator for r in requirements)
    )
    return LabelSelector(requirements + merged)


def _term(raw: Json, labels: Mapping[str, str]) -> PodTerm:
    namespaces = raw.get("namespaceSelector")
    return PodTerm(
        topology_key=raw.get("topologyKey", ""),
        selector=_selector(raw, labels),
        namespaces=tuple(raw.get("namespaces") or ()),
        namespace_selector=None if namespaces is None else LabelSelector.from_json(namespaces),
    )


def _spreads(raw: Iterable[Json], labels: Mapping[str, str]) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            topology_key=str(rule.get("topologyKey", "")),
            selector=_selector(rule, labels),
            max_skew=int(rule.get("maxSkew") or 1),
            min_domains=int(rule.get("minDomains") or 1),
            honors_affinity=rule.get("nodeAffinityPolicy") != "Ignore",
            honors_taints=rule.get("nodeTaintsPolicy") == "Honor",
        )
        for rule in raw
        if rule.get("whenUnsatisfiable") != "ScheduleAnyway"
    )
