"""A namespace."""

from dataclasses import dataclass
from typing import Self

from tutti.model.raw import Json


@dataclass(frozen=True, slots=True)
class Namespace:
    name: str
    labels: dict[str, str]

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        return cls(raw["metadata"]["name"], raw["metadata"].get("labels") or {})
