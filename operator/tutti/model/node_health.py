"""A NodeHealth: what Tutti holds against one node. A node with a clean record has none."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from pydantic import Field

from tutti.model.raw import Json
from tutti.model.schema import ApiType, Message, Time

MAX_STRIKES = 16


class NodeState(StrEnum):
    HEALTHY = "Healthy"
    SUSPECT = "Suspect"
    FAULTY = "Faulty"
    MAINTENANCE = "Maintenance"


class Strike(ApiType):
    at: Time
    """When it was given."""
    cause: Message
    """What happened."""
    gang: str | None = None
    """The namespace and name of the gang that failed here. Absent for a fault that has been repaired."""
    gang_uid: str | None = None
    """That gang's UID."""


class NodeHealthSpec(ApiType):
    clear: str | None = Field(None, max_length=64)
    """Each new value makes Tutti forget the node's strikes. `tutti nodes clear` sets it."""


class NodeHealthStatus(ApiType):
    """Only the operator writes it."""

    state: NodeState = NodeState.HEALTHY
    """A Suspect node is used last. One that is Faulty or in Maintenance is not used."""
    message: Message = ""
    """Why, as a sentence."""
    faults: tuple[Message, ...] = Field((), max_length=MAX_STRIKES)
    """The conditions, labels and devices that report a fault now."""
    down: bool = False
    """The node stopped being ready without having been cordoned, and is not back."""
    maintenance_at: Time | None = None
    """The time that is announced for maintenance. 1970 if the announcement gives none."""
    unreadable_maintenance: Message | None = None
    """A label or taint that announces maintenance at a time that cannot be read. It stops no gang."""
    strikes: tuple[Strike, ...] = Field((), max_length=MAX_STRIKES)
    """The latest failures of gangs here, one for each gang, and the latest repairs."""
    cleared_at: Time | None = None
    """Strikes from before this do not count."""
    handled_clear: str | None = None
    """The last spec.clear that was carried out."""


@dataclass(frozen=True, slots=True)
class NodeHealth:
    name: str
    """The node's."""
    spec: NodeHealthSpec = field(default_factory=NodeHealthSpec)
    status: NodeHealthStatus = field(default_factory=NodeHealthStatus)

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        return cls(
            raw["metadata"]["name"],
            NodeHealthSpec.model_validate(raw.get("spec") or {}),
            NodeHealthStatus.model_validate(raw.get("status") or {}),
        )
