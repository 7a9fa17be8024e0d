"""The version of Kubernetes, for the few rules that differ between the supported ones."""

import re
from dataclasses import dataclass
from typing import Self

from tutti.model.raw import Json


@dataclass(frozen=True, slots=True)
class KubernetesVersion:
    minor: int

    @classmethod
    def from_json(cls, raw: Json) -> Self | None:
        """Reads the API server's `/version`. Managed clusters give minors such as `35+`."""
        digits = re.match(r"\d+", raw.get("emulationMinor") or raw.get("minor") or "")
        return cls(int(digits[0])) if digits else None

    @property
    def uses_incomplete_pools(self) -> bool:
        """Whether the scheduler allocates from a pool that lacks some of its slices."""
        return self.minor < 35

    @property
    def has_counter_slices(self) -> bool:
        """Whether counter sets must be in slices without devices. Before, they must be with their devices."""
        return self.minor >= 35

    @property
    def has_declared_features(self) -> bool:
        """Whether a node's status has the field `declaredFeatures`."""
        return self.minor >= 35
