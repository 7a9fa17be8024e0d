"""The part of a PodGroup's status from which its history records are made."""

from enum import StrEnum

from pydantic import Field

from tutti.model.schema import ApiType, Message, Time

MAX_INTERVALS = 16
MAX_DECISIONS = 32


class Action(StrEnum):
    SUBMITTED = "Submitted"
    GRANTED = "Granted"
    GRANT_LAPSED = "GrantLapsed"
    ADMITTED = "Admitted"
    PROPOSED = "Proposed"
    APPROVED = "Approved"
    NOTICED = "Noticed"
    WITHDRAWN = "Withdrawn"
    EVICTED = "Evicted"
    MEMBER_EVICTED = "MemberEvicted"
    STOPPED = "Stopped"
    STRANDED = "Stranded"  # only in observe mode, where nothing is done about it
    RECOVERED = "Recovered"
    ENDED = "Ended"


class Decision(ApiType):
    number: int = 0
    """Its place among all of the gang's decisions."""
    attempt: int = 1
    """The attempt that it belongs to."""
    at: Time = 0
    """When it was made."""
    action: str = ""
    """Such as Submitted, Admitted, Approved, Noticed, Evicted, Stopped, Recovered or Ended."""
    cause: str | None = None
    """Why, as one word. For Ended, the phase."""
    message: Message | None = None
    """The same, as a sentence."""
    by: str | None = None
    """The user who submitted the gang, granted it a priority, or approved its eviction."""
    for_gang: str | None = None
    """The namespace and name of the gang that gets the room."""
    rule: Message | None = None
    """The rule that allows it."""
    lost_gpu_seconds: float | None = None
    """The work that it lost."""
    recovery_seconds: float | None = None
    """For Recovered, the time from the interruption to computing again."""


class Interval(ApiType):
    number: int
    """Its place among all of the gang's intervals."""
    attempt: int
    """The attempt that it belongs to."""
    queued_at: Time
    """When the interval before it ended, or else when the gang was created."""
    since: Time
    """When the attempt was admitted, or went on at another size."""
    until: Time | None = None
    """When the gang last held a GPU. Absent while it does."""
    resized_at: Time | None = None
    """When its number of GPUs changed. If that lasts, a new interval begins."""
    queue: str
    """The queue that the attempt was admitted in."""
    cost_center: str | None = None
    """The cost center that the attempt was admitted with."""
    gpu_models: dict[str, float] = Field(default_factory=dict)
    """The GPUs that it holds, by model."""
    before: dict[str, float] = Field(default_factory=dict)
    """The gang's GPU-seconds before this interval, by kind."""


class History(ApiType):
    submitter: str | None = None
    """The user who created the workload or the PodGroup."""
    intervals: tuple[Interval, ...] = Field((), max_length=MAX_INTERVALS)
    """The latest times in which the gang ran at one size."""
    decisions: tuple[Decision, ...] = Field((), max_length=MAX_DECISIONS)
    """The latest decisions."""
