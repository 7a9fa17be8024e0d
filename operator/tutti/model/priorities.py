"""PriorityClasses and PodDisruptionBudgets."""

from dataclasses import dataclass
from typing import Self

from tutti.model.pods import Pod
from tutti.model.raw import Json
from tutti.model.selectors import LabelSelector


@dataclass(frozen=True, slots=True)
class PriorityClass:
    name: str
    value: int
    may_preempt: bool = True
    global_default: bool = False

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        may_preempt = raw.get("preemptionPolicy") != "Never"
        return cls(raw["metadata"]["name"], raw.get("value", 0), may_preempt, bool(raw.get("globalDefault")))


@dataclass(frozen=True, slots=True)
class DisruptionBudget:
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: LabelSelector | None
    """None selects no pod."""
    allowed: int
    """How many of its pods may go now. None may while its controller has not seen the current spec."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata, status = raw["metadata"], raw.get("status") or {}
        selector = (raw.get("spec") or {}).get("selector")
        current = status.get("observedGeneration", 0) >= metadata.get("generation", 0)
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            selector=None if selector is None else LabelSelector.from_json(selector),
            allowed=status.get("disruptionsAllowed", 0) if current else 0,
        )

    def covers(self, pod: Pod) -> bool:
        if self.selector is None or self.namespace != pod.namespace:
            return False
        return self.selector.matches(pod.labels)
