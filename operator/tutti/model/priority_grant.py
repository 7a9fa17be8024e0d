"""A PriorityGrant: an approved exception to a queue's `maxPriority`, for a time or for some GPU-hours."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Self

from pydantic import ConfigDict, Field

from tutti.model import names
from tutti.model.raw import Json, parse_time
from tutti.model.schema import ApiType, ObjectName, Time, rules
from tutti.model.updates import updated

_HOUR = 3600
_MAX_USER_NAME = 512

_ShortName = Annotated[ObjectName, Field(max_length=63)]


class GrantPhase(StrEnum):
    ACTIVE = "Active"
    EXPIRED = "Expired"
    SPENT = "Spent"
    UNAPPROVED = "Unapproved"


class PriorityGrantSpec(ApiType):
    """Whose ceiling is lifted, how far, for how long, and why. It cannot be edited."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            ("self == oldSelf", "a PriorityGrant cannot be edited; create another, and delete this one")
        )
    )

    queue: ObjectName
    """The Queue whose maxPriority is lifted, for its gangs and those of the queues below it."""
    namespace: _ShortName
    """The namespace of the gangs."""
    gangs: tuple[_ShortName, ...] | None = Field(None, min_length=1, max_length=256)
    """The names of the gangs. Default: all of the namespace's."""
    max_priority: int = Field(ge=-(2**31), le=2**31 - 1)
    """Their ceiling while the grant is Active. They still need a PriorityClass that high."""
    expires: Time
    """When the grant lapses."""
    gpu_hours: float | None = Field(None, ge=0.001, le=1e9)
    """It also lapses once the gangs have held this much while it lifted them. Default: no limit."""
    reason: str = Field(pattern=r"\S", max_length=512)
    """Why it is granted. This goes into the gangs' history."""


class PriorityGrantStatus(ApiType):
    """Whether the grant holds, and what has been used of it. Only the operator writes it."""

    phase: GrantPhase | None = None
    """Active, Expired or Spent; or Unapproved, if nobody is recorded as having granted it."""
    granted_by: str | None = None
    """The user who created it."""
    gpu_hours: float = 0
    """What the gangs have held while it lifted them, up to countedAt."""
    counted_at: Time | None = None
    """When gpus last changed."""
    gpus: float = 0
    """What the gangs that it lifts hold now."""
    lapses_at: Time | None = None
    """When it lapsed, or will if gpus stays as it is."""


@dataclass(frozen=True, slots=True)
class PriorityGrant:
    name: str
    uid: str
    created: float
    granted_by: str
    spec: PriorityGrantSpec
    status: PriorityGrantStatus = field(default_factory=PriorityGrantStatus)

    @property
    def active(self) -> bool:
        """By its status, which `as_of` brings up to date."""
        return self.status.phase is GrantPhase.ACTIVE

    def names_gang(self, namespace: str, name: str) -> bool:
        return self.spec.namespace == namespace and (self.spec.gangs is None or name in self.spec.gangs)

    def as_of(self, now: float) -> Self:
        """The grant with the phase that it has at this time. One that has lapsed stays so."""
        if self.status.phase in (GrantPhase.EXPIRED, GrantPhase.SPENT):
            return self
        if not self.granted_by:
            return replace(self, status=PriorityGrantStatus(phase=GrantPhase.UNAPPROVED))
        at = min(self.spec.expires, self._spent_at())
        status = updated(self.status, phase=GrantPhase.ACTIVE, granted_by=self.granted_by, lapses_at=at)
        if at <= now:
            phase = GrantPhase.SPENT if at < self.spec.expires else GrantPhase.EXPIRED
            status = updated(self._counted(0, at), phase=phase, granted_by=self.granted_by, lapses_at=at)
        return self if status is self.status else replace(self, status=status)

    def with_gpus(self, gpus: float, now: float, uncounted_seconds: float = 0) -> Self:
        """The active grant once its gangs hold this many, and have held `uncounted_seconds` more."""
        return replace(self, status=self._counted(gpus, now, uncounted_seconds)).as_of(now)

    def _counted(self, gpus: float, now: float, more_seconds: float = 0) -> PriorityGrantStatus:
        status = self.status
        seconds = status.gpus * max(0.0, now - (status.counted_at or now)) + more_seconds
        return updated(
            status, gpu_hours=round(status.gpu_hours + seconds / _HOUR, 6), counted_at=now, gpus=gpus
        )

    def _spent_at(self) -> float:
        limit, status = self.spec.gpu_hours, self.status
        if limit is None or status.counted_at is None:
            return math.inf
        if status.gpu_hours >= limit:
            return status.counted_at
        return (
            round(status.counted_at + (limit - status.gpu_hours) * _HOUR / status.gpus, 3)
            if status.gpus
            else math.inf
        )

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata = raw["metadata"]
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            created=parse_time(metadata["creationTimestamp"]),
            granted_by=(metadata.get("annotations") or {}).get(names.GRANTED_BY, "")[:_MAX_USER_NAME],
            spec=PriorityGrantSpec.model_validate(raw["spec"]),
            status=PriorityGrantStatus.model_validate(raw.get("status") or {}),
        )


@dataclass(frozen=True, slots=True)
class Lift:
    """What a grant does for one gang."""

    grant: PriorityGrant
    ceiling: int
    """The gang's queue's, to which it falls back."""
    priority: int
    """The priority that the gang counts as having."""


class GrantInUse(ApiType):
    name: str
    """The PriorityGrant's name."""
    uid: str
    """Its UID."""
    granted_by: str
    """The user who created it."""
    priority: int
    """The priority that it lets the gang have."""
