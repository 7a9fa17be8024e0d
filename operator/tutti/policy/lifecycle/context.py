"""One gang's turn: what is known, and the step that is being put together."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.gang_status import MAX_TIMELINE, PodGroupStatus, TimelineEntry
from tutti.model.phases import TRANSITIONS, Stage, Trigger
from tutti.model.schema import MAX_MESSAGE
from tutti.model.updates import takes_fields_of, updated
from tutti.policy.lifecycle.steps import Announcement, Effect, Step
from tutti.policy.quorum import Quorum, missing_members


@dataclass
class Memory:
    """What is noted of a gang between turns. Losing it in a restart only makes Tutti wait longer."""

    first_turn: float
    attempt: int = 0
    reached: dict[Stage, dict[str, float]] = field(default_factory=dict)
    """For each stage that the gang has not reached yet, when each pod did."""
    refused_since: float | None = None
    bound: int = 0
    grace_from: float = 0.0
    """Set if Tutti's own absence kept members from starting."""
    expected_from: float = float("inf")
    """Since when its pods have been expected."""
    failed_owner: str = ""
    """An owner that was to be resumed, and has failed for good."""


class StepContext:
    def __init__(self, gang: Gang, status: PodGroupStatus, memory: Memory, now: float) -> None:
        self.gang, self.spec, self.memory, self.now = gang, gang.spec, memory, now
        self.step = Step(status)
        self.gpus_before = status.usage.gpus

    @property
    def status(self) -> PodGroupStatus:
        return self.step.status

    @property
    def grace(self) -> float:
        return parse_duration(self.spec.grace_period)

    @cached_property
    def missing(self) -> Quorum:
        return missing_members(self.gang)

    @property
    def suspended_by_user(self) -> bool:
        workload = self.gang.workload
        return workload is not None and workload.suspended and not workload.stopped_by_tutti

    @takes_fields_of(PodGroupStatus)
    def set(self, **fields: Any) -> None:
        """Change fields of the status that this step will store."""
        self.step.status = updated(self.step.status, **fields)

    def move(self, trigger: Trigger) -> None:
        self.set(phase=TRANSITIONS[self.status.phase][trigger], queue_position=None, blocked_by=())

    def say(self, reason: str | None, message: str, *, warning: bool = False) -> None:
        """Set the reason and its sentence, and announce the reason if it is a new one."""
        message = message[:MAX_MESSAGE]
        if reason and reason != self.gang.status.reason:
            self.announce(reason, message, warning=warning)
        self.set(reason=reason, message=message)

    def announce(
        self, reason: str, message: str, *, warning: bool = False, audit: dict[str, object] | None = None
    ) -> None:
        """A later word on the same reason replaces an earlier one."""
        kept = [earlier for earlier in self.step.announcements if earlier.reason != reason]
        self.step.announcements = [*kept, Announcement(str(reason), message, warning, audit)]

    def do(self, effect: Effect) -> None:
        self.step.effects.append(effect)

    def is_past(self, moment: float) -> bool:
        """Whether the moment has come. If not, the gang gets another turn when it does."""
        if self.now >= moment:
            return True
        self.step.wake_at = min(moment, self.step.wake_at or moment)
        return False

    def reached_at(self, stage: Stage) -> float | None:
        """When the current attempt reached this stage."""
        for entry in reversed(self.status.timeline):
            if entry.stage is stage and entry.attempt == self.status.attempt:
                return entry.at
        return None

    def mark(
        self,
        stage: Stage,
        at: float | None = None,
        *,
        first_at: float | None = None,
        slowest: str | None = None,
        detail: str | None = None,
    ) -> None:
        entry = TimelineEntry(
            attempt=self.status.attempt,
            stage=stage,
            at=self.now if at is None else at,
            first_at=first_at,
            slowest=slowest,
            detail=detail,
        )
        self.set(timeline=(*self.status.timeline, entry)[-MAX_TIMELINE:])
