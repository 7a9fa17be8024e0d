"""A pod's heartbeat, as the pod writes it and as Tutti saw it."""

from dataclasses import dataclass
from typing import Self

from tutti.model import names

USUAL_SECONDS = 60
"""How often `progress.heartbeat` writes unless Tutti asks for another pace."""
PER_TIMEOUT = 3
"""How many heartbeats are to fit into a stall timeout."""
_LONGEST_SECONDS = 365 * 24 * 3600.0


@dataclass(frozen=True, slots=True)
class Heartbeat:
    value: str
    """Only its change counts, because the pod's clock may be wrong."""
    next_within: float = 0.0
    """For how many seconds the pod may be silent after this, if that is more than the stall timeout."""

    @classmethod
    def from_annotations(cls, annotations: dict[str, str]) -> Self | None:
        if not (value := annotations.get(names.HEARTBEAT_AT)):
            return None
        try:
            seconds = float(annotations.get(names.NEXT_HEARTBEAT_WITHIN, 0))
        except ValueError:
            seconds = 0.0
        return cls(value, min(seconds, _LONGEST_SECONDS) if seconds > 0 else 0.0)


@dataclass(frozen=True, slots=True)
class SeenHeartbeat:
    at: float
    """When Tutti saw it, by Tutti's clock."""
    next_within: float
    changed: bool
    """False if a new leader found it on the pod, so that it may be of any age."""
