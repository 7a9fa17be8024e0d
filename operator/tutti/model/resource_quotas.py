"""A ResourceQuota, and what Kubernetes charges to it for pods and their claims."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from tutti.model.claims import MAX_DEVICES, ClaimSpec
from tutti.model.needs import Needs
from tutti.model.quantity import UNIT, Amounts, capped_amounts
from tutti.model.raw import Json, Owner, parse_time
from tutti.model.selectors import Requirement

_REFUSED = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: ")
_WITH_BARE_NAMES = ("cpu", "memory", "ephemeral-storage", "hugepages-")


class FinishedPod(NamedTuple):
    """A pod that has ended, which counts only as a stored object."""


class Storage(NamedTuple):
    """A PersistentVolumeClaim, as far as it is charged."""

    storage_class: str
    size: int


Charged = Needs | FinishedPod | ClaimSpec | Storage
"""An object that counts against quota. `Needs` stands for a pod that has not ended."""


@dataclass(frozen=True, slots=True)
class ResourceQuota:
    """`status.used` is left out: it changes with every pod, and is out of step with the watch of pods."""

    namespace: str
    name: str
    hard: Amounts
    scopes: tuple[Requirement, ...] = ()

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        spec = raw.get("spec") or {}
        expressions = (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
        scopes = (
            *(Requirement(scope, "Exists", ()) for scope in spec.get("scopes") or ()),
            *(Requirement(e["scopeName"], e["operator"], tuple(e.get("values") or ())) for e in expressions),
        )
        return cls(
            raw["metadata"]["namespace"], raw["metadata"]["name"], capped_amounts(spec.get("hard")), scopes
        )

    def charge(self, item: Charged) -> dict[str, int]:
        """What the object uses of each resource that this quota limits."""
        if self.scopes:
            scopes = _scopes_of(item) if isinstance(item, Needs) else None
            if scopes is None or not all(scope.matches(scopes) for scope in self.scopes):
                return {}
        return {name: amount for name, amount in _usage(item).items() if name in self.hard}


def _scopes_of(pod: Needs) -> dict[str, str]:
    """The scopes that a pod is in, as labels for a scope selector."""
    sized = any(name in amounts for name in ("cpu", "memory") for amounts in (pod.requests, pod.limits))
    scopes = {
        "Terminating" if pod.has_deadline else "NotTerminating": "",
        "NotBestEffort" if sized else "BestEffort": "",
    }
    if any(term.namespaces or term.namespace_selector for term in (*pod.affinity, *pod.anti_affinity)):
        scopes["CrossNamespacePodAffinity"] = ""
    return scopes | ({"PriorityClass": pod.priority_class} if pod.priority_class else {})


def _usage(item: Charged) -> dict[str, int]:
    match item:
        case Needs():
            return {
                "pods": UNIT,
                "count/pods": UNIT,
                **{name: n for name, n in item.requests.items() if name.startswith(_WITH_BARE_NAMES)},
                **{f"requests.{name}": n for name, n in item.requests.items()},
                **{f"limits.{name}": n for name, n in item.limits.items()},
            }
        case ClaimSpec():
            return {"count/resourceclaims.resource.k8s.io": UNIT, **_devices(item)}
        case Storage():
            usage = {"persistentvolumeclaims": UNIT, "requests.storage": item.size}
            by_class = {f"{item.storage_class}.storageclass.storage.k8s.io/{k}": n for k, n in usage.items()}
            return {"count/persistentvolumeclaims": UNIT, **usage, **by_class}
        case FinishedPod():
            return {"count/pods": UNIT}


def _devices(claim: ClaimSpec) -> Counter[str]:
    """By class, the most devices that the claim could get."""
    total = Counter[str]()
    for options in claim.requests:
        most = Counter[str]()
        for option in options:
            name = f"{option.device_class}.deviceclass.resource.k8s.io/devices"
            most[name] = max(most[name], (option.count or MAX_DEVICES) * UNIT)
        total += most
    return total


class Refusal(NamedTuple):
    """A pod or claim that a ResourceQuota refused, as its controller's Event tells."""

    at: float
    subject: Owner
    quota: str
    requested: Amounts
    """Of the resources that had too little left."""
    used: Amounts


@dataclass(frozen=True, slots=True)
class QuotaRefusals:
    """The latest refusal for each controller or pod of one namespace."""

    namespace: str
    refusals: tuple[Refusal, ...]

    @classmethod
    def from_events(cls, namespace: str, events: Iterable[Json]) -> Self:
        found = sorted(filter(None, map(_refusal, events)), key=lambda refusal: refusal.at)
        return cls(namespace, tuple({refusal.subject: refusal for refusal in found}.values()))


def _refusal(event: Json) -> Refusal | None:
    match, at = _REFUSED.search(event.get("message") or ""), event.get("lastTimestamp")
    if not match or not at:
        return None
    about = event.get("involvedObject") or {}
    subject = Owner(*(about.get(key, "") for key in ("apiVersion", "kind", "name", "uid")))
    requested, used = (
        capped_amounts(dict(pair.partition("=")[::2] for pair in text.split(",")))
        for text in match.group(2, 3)
    )
    return Refusal(parse_time(at), subject, match[1], requested, used)
