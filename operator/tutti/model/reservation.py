"""A Reservation: nodes that are kept for some queues, or for maintenance, during a set time."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Self

from pydantic import ConfigDict, Field

from tutti.model.raw import Json
from tutti.model.schema import ApiType, Conditions, Message, ObjectName, Time, rules

MAX_OBSTACLES = 32


class ReservationSpec(ApiType):
    """Which nodes are reserved, when, and for whom."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            ("self.end > self.start", "end must be after start"),
            ("self.start >= timestamp('1970-01-01T00:00:00Z')", "start must not be before 1970"),
        )
    )

    node_selector: dict[str, Annotated[str, Field(max_length=63)]] = Field(max_length=64)
    """Labels of the nodes. {} is all of them."""
    start: Time
    """From when the nodes are reserved."""
    end: Time
    """When they are open to all again."""
    queues: tuple[ObjectName, ...] | None = Field(None, max_length=64)
    """The queues that may use the nodes in that time, each with its descendants. Without any, the nodes are
    reserved for maintenance."""
    reason: str | None = Field(None, max_length=256)
    """Why, in a few words. The owners of the gangs that it holds back or evicts see this."""


class ReservationPhase(StrEnum):
    UPCOMING = "Upcoming"
    ACTIVE = "Active"
    ENDED = "Ended"


class Obstacle(ApiType):
    kind: str
    """PodGroup or Pod."""
    namespace: str
    """Its namespace."""
    name: str
    """Its name."""
    node: str
    """One of the reserved nodes that it is on."""
    reason: str
    """Why it will not be gone: NotPreemptible, QueueForbids, AwaitsApproval, DisruptionBudget,
    InvalidReservation, LeavesLate or OrdinaryPod."""
    message: Message
    """The same, as a sentence."""


class ReservationStatus(ApiType):
    """What is in the way. Only the operator writes it."""

    phase: ReservationPhase | None = None
    """Upcoming, Active or Ended."""
    nodes: int = 0
    """How many nodes the selector matches."""
    obstacle_count: int = 0
    """How many gangs and ordinary pods will still be on the nodes at the start, or are there after it."""
    obstacles: tuple[Obstacle, ...] = Field((), max_length=MAX_OBSTACLES)
    """The first of them, gangs before pods."""
    conditions: Conditions = ()
    """Valid is False while a queue does not exist or the selector matches no node. Clear is False while there
    are obstacles."""
    observed_generation: int = 0
    """The generation of the spec that this is about."""


@dataclass(frozen=True, slots=True)
class Reservation:
    name: str
    spec: ReservationSpec
    generation: int = 0
    status: ReservationStatus = field(default_factory=ReservationStatus)

    def phase_at(self, now: float) -> ReservationPhase:
        if now < self.spec.start:
            return ReservationPhase.UPCOMING
        return ReservationPhase.ACTIVE if now < self.spec.end else ReservationPhase.ENDED

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        return cls(
            name=raw["metadata"]["name"],
            spec=ReservationSpec.model_validate(raw.get("spec") or {}),
            generation=raw["metadata"].get("generation", 0),
            status=ReservationStatus.model_validate(raw.get("status") or {}),
        )
