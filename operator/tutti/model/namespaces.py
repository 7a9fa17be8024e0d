"""A namespace."""

from dataclasses import dataclass
from typing import Self

from tutti.model import names
from tutti.model.raw import Json


@dataclass(frozen=True, slots=True)
class Namespace:
    name: str
    labels: dict[str, str]

    @property
    def queue(self) -> str:
        """The queue of its ordinary pods, and of its gangs that name none. Empty if it has none."""
        return self.labels.get(names.QUEUE, "").lower()

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        return cls(raw["metadata"]["name"], raw["metadata"].get("labels") or {})
