"""What one step of one gang works with, and the `Step` that it builds."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.gang_status import MAX_TIMELINE, PodGroupStatus, TimelineEntry
from tutti.model.history.status import MAX_DECISIONS, Action, Decision, History
from tutti.model.outages import Outages
from tutti.model.phases import TRANSITIONS, Stage, Trigger
from tutti.model.schema import MAX_MESSAGE
from tutti.model.updates import takes_fields_of, updated
from tutti.policy.lifecycle.steps import Announcement, Effect, Step
from tutti.policy.node_health.index import NodeIndex
from tutti.policy.quorum import Quorum, lacking_beside, missing_members
from tutti.policy.verdicts import Verdict
from tutti.policy.world import World


@dataclass
class AttemptState:
    """What is kept in memory between the steps of one attempt. Losing it only makes Tutti wait longer."""

    attempt: int = 0
    reached: dict[Stage, dict[str, float]] = field(default_factory=dict)
    """For each stage that the gang has not reached yet, when each pod did."""
    refused_since: float | None = None
    """Since when a member has been refused on its node, with no further member being bound."""
    provisioning_since: dict[str, float] = field(default_factory=dict)
    """By UID: since when a refused member has been excused, as its volume or device is being prepared."""
    bound_pods: int = 0
    """How many members were bound at the last step."""
    expected_from: float = float("inf")
    """Since when the gang's pods have been expected to be created."""
    quota_room_from: float = float("-inf")
    """Since when the ResourceQuota has had room for the gang's pods, if it ever had none."""
    asked_to_yield_at: float = float("inf")
    """Since when the gang has been asked to give up its share of the ResourceQuota."""
    heard_at: float | None = None
    """When the last heartbeat was seen, also of a member that has gone since."""
    failed_owner: str = ""
    """An owner that was to be resumed, and has failed for good."""


@dataclass(frozen=True, slots=True)
class StepInputs:
    """What the checks of an active gang may read, besides the gang."""

    world: World
    verdict: Verdict
    backstop_seconds: float
    """How long a member may be refused on its node before Tutti acts."""


class StepContext:
    """Builds one gang's `Step`. `gang.status` is the stored status, and `status` is the new one so far."""

    def __init__(
        self,
        gang: Gang,
        status: PodGroupStatus,
        state: AttemptState,
        now: float,
        outages: Outages,
        nodes: NodeIndex,
    ) -> None:
        self.outages, self.nodes = outages, nodes
        self.gang, self.spec, self.state, self.now = gang, gang.spec, state, now
        self.step = Step(status)
        self.gpus_before = status.usage.gpus

    @property
    def status(self) -> PodGroupStatus:
        return self.step.status

    @property
    def history(self) -> History:
        return self.status.history or History()

    @property
    def grace(self) -> float:
        """The gang's grace period, in seconds."""
        return parse_duration(self.spec.grace_period)

    @cached_property
    def missing(self) -> Quorum:
        """The members that the gang lacks for its minimum."""
        return missing_members(self.gang)

    @property
    def suspended_by_user(self) -> bool:
        workload = self.gang.workload
        return workload is not None and workload.suspended and not workload.stopped_by_tutti

    @takes_fields_of(PodGroupStatus)
    def set(self, **fields: Any) -> None:
        """Change fields of the status that this step will store."""
        self.step.status = updated(self.step.status, **fields)

    def transition(self, trigger: Trigger) -> None:
        self.set(phase=TRANSITIONS[self.status.phase][trigger], queue_position=None, blocked_by=())
        self.set(estimated_start=None)

    def set_reason(self, reason: str | None, message: str, *, warning: bool = False) -> None:
        """Set the reason and the message, and post an Event if the reason differs from the stored one."""
        message = message[:MAX_MESSAGE]
        if reason and reason != self.gang.status.reason:
            self.announce(reason, message, warning=warning)
        self.set(reason=reason, message=message)

    def announce(
        self, reason: str, message: str, *, warning: bool = False, audit: dict[str, object] | None = None
    ) -> None:
        """Post an Event once the status is stored. It replaces one of the same reason from this step."""
        kept = [earlier for earlier in self.step.announcements if earlier.reason != reason]
        self.step.announcements = [*kept, Announcement(str(reason), message, warning, audit)]

    def record_decision(self, action: Action, facts: Decision | None = None) -> None:
        """Add to the gang's history, in the same write that stores the decision."""
        earlier = self.history.decisions
        number = earlier[-1].number + 1 if earlier else 0
        decision = updated(
            facts or Decision(), number=number, attempt=self.status.attempt, at=self.now, action=action
        )
        self.set(history=updated(self.history, decisions=(*earlier, decision)[-MAX_DECISIONS:]))

    def add_effect(self, effect: Effect) -> None:
        self.step.effects.append(effect)

    def is_past(self, moment: float) -> bool:
        """Whether the moment has come. If not, the gang is stepped again when it does."""
        if self.now >= moment:
            return True
        self.step.wake_at = min(moment, self.step.wake_at or moment)
        return False

    def has_lasted(self, since: float, seconds: float, *, awaits_pods: bool = False) -> bool:
        """`is_past` for a deadline that stops members, towards which Tutti's outages do not count.

        With `awaits_pods`, neither does the time after one until the gang's controller has made its pods.
        """
        if not self.is_past(since + seconds):
            return False
        return self.is_past(self.outages.deadline(since, seconds, self._creating() if awaits_pods else None))

    def _creating(self) -> tuple[float, float] | None:
        """From when until when the gang's controller had pods to create. None if its pods are all bare."""
        gang = self.gang
        if gang.pods and not gang.workload and not any(pod.owner for pod in gang.pods):
            return None
        lacking = lacking_beside(gang, gang.live).size
        newest = max((pod.created for pod in gang.live), default=math.inf)
        # Creation times are cut down to the second.
        return gang.group.created + 1, math.inf if lacking else newest + 1

    def reached_at(self, stage: Stage) -> float | None:
        """When the current attempt reached this stage; None if it has not."""
        for entry in reversed(self.status.timeline):
            if entry.stage is stage and entry.attempt == self.status.attempt:
                return entry.at
        return None

    def record_stage(
        self,
        stage: Stage,
        at: float | None = None,
        *,
        first_at: float | None = None,
        slowest: str | None = None,
        detail: str | None = None,
    ) -> None:
        """Add an entry to the timeline, by default for the present moment."""
        entry = TimelineEntry(
            attempt=self.status.attempt,
            stage=stage,
            at=self.now if at is None else at,
            first_at=first_at,
            slowest=slowest,
            detail=detail,
        )
        self.set(timeline=(*self.status.timeline, entry)[-MAX_TIMELINE:])
