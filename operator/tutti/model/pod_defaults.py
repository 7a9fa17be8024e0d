"""What the API server's own admission plugins add to a pod, and the objects that they take it from."""

from dataclasses import dataclass, replace
from typing import Self

import msgspec

from tutti.model.needs import Needs, is_extended
from tutti.model.pods import Pod
from tutti.model.priorities import PriorityClass
from tutti.model.raw import Json
from tutti.model.selectors import Toleration, tolerations_of

_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{state}", "Exists", effect="NoExecute", seconds=300)
    for state in ("not-ready", "unreachable")
)


@dataclass(frozen=True, slots=True)
class LimitRange:
    """The requests and limits that a namespace gives to containers that state none."""

    namespace: str
    name: str
    requests: Json
    limits: Json

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        requests: Json = {}
        limits: Json = {}
        for item in (raw.get("spec") or {}).get("limits") or ():
            if item.get("type") == "Container":
                # The API server fills in a stored LimitRange in this order. One from a file lacks that.
                default = {**(item.get("max") or {}), **(item.get("default") or {})}
                requests |= {**(item.get("min") or {}), **default, **(item.get("defaultRequest") or {})}
                limits |= default
        return cls(raw["metadata"]["namespace"], raw["metadata"]["name"], requests, limits)


@dataclass(frozen=True, slots=True)
class RuntimeClass:
    name: str
    overhead: Json
    node_selector: Json
    tolerations: tuple[Toleration, ...] = ()

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        scheduling = raw.get("scheduling") or {}
        return cls(
            name=raw["metadata"]["name"],
            overhead=(raw.get("overhead") or {}).get("podFixed") or {},
            node_selector=scheduling.get("nodeSelector") or {},
            tolerations=tolerations_of(scheduling.get("tolerations")),
        )


class PodDefaults:
    """Turns a pod as it was written into the pod that the API server would store."""

    def __init__(self) -> None:
        self._limit_ranges: dict[str, dict[str, LimitRange]] = {}
        self._runtime_classes: dict[str, RuntimeClass] = {}
        self._priority_classes: dict[str, PriorityClass] = {}
        self.tolerates_extended = False
        """The plugin ExtendedResourceToleration is known to be on. No API object says so."""

    def set(self, value: LimitRange | RuntimeClass | PriorityClass, *, present: bool = True) -> None:
        match value:
            case LimitRange():
                ranges = self._limit_ranges.pop(value.namespace, {})
                ranges.pop(value.name, None)
                if ranges := ranges | ({value.name: value} if present else {}):
                    self._limit_ranges[value.namespace] = ranges
            case RuntimeClass() if present:
                self._runtime_classes[value.name] = value
            case RuntimeClass():
                self._runtime_classes.pop(value.name, None)
            case PriorityClass() if present:
                self._priority_classes[value.name] = value
            case PriorityClass():
                self._priority_classes.pop(value.name, None)

    def admitted(self, pod: Pod) -> Pod:
        """The pod after admission. One that would be refused gets the cause as its `needs.problem`."""
        if pod.written is None or pod.needs.problem:
            return pod
        spec = dict(pod.written)
        for _, limit_range in sorted(self._limit_ranges.get(pod.namespace, {}).items()):
            for key in ("containers", "initContainers"):
                spec[key] = [_with_defaults(container, limit_range) for container in spec.get(key) or ()]
        problem, tolerations = "", pod.needs.tolerations
        if runtime := self._runtime_classes.get(pod.runtime_class):
            own = spec.get("nodeSelector") or {}
            if clashes := [
                key for key, value in runtime.node_selector.items() if own.get(key, value) != value
            ]:
                problem = f"its nodeSelector and RuntimeClass {runtime.name} disagree on {clashes[0]}"
            spec |= {"overhead": runtime.overhead, "nodeSelector": own | runtime.node_selector}
            tolerations += runtime.tolerations
        elif pod.runtime_class:
            problem = f"there is no RuntimeClass {pod.runtime_class}"
        if ranked := self._priority_class(pod.needs.priority_class):
            spec["priorityClassName"] = ranked.name
            pod = replace(pod, priority=ranked.value, may_preempt=ranked.may_preempt)
        needs = Needs.from_pod({"metadata": {"labels": pod.labels}, "spec": spec})
        tolerations += _DEFAULT_TOLERATIONS + (extended_tolerations(needs) if self.tolerates_extended else ())
        needs = msgspec.structs.replace(
            needs,
            tolerations=tuple(dict.fromkeys(tolerations)),
            spread=pod.needs.spread,
            problem=needs.problem or problem,
        )
        return replace(pod, needs=needs, written=None)

    def _priority_class(self, name: str) -> PriorityClass | None:
        if name:
            return self._priority_classes.get(name)
        defaults = (each for each in self._priority_classes.values() if each.global_default)
        return min(defaults, key=lambda each: each.value, default=None)


def extended_tolerations(needs: Needs) -> tuple[Toleration, ...]:
    """What ExtendedResourceToleration gives a pod: a toleration for each of its extended resources."""
    return tuple(
        Toleration(name, "Exists", effect="NoSchedule") for name in needs.requests if is_extended(name)
    )


def _with_defaults(container: Json, limit_range: LimitRange) -> Json:
    resources = container.get("resources") or {}
    limits = resources.get("limits") or {}
    # A container's own limit has become its request before any LimitRange is applied.
    requests = {**limit_range.requests, **limits, **(resources.get("requests") or {})}
    return container | {
        "resources": resources | {"requests": requests, "limits": limit_range.limits | limits}
    }
