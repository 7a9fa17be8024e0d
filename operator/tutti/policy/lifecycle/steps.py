"""What the lifecycle asks of the runtime."""

from dataclasses import dataclass, field

from tutti.model.gang_status import PodGroupStatus, StoppedOwner
from tutti.model.pods import Pod


@dataclass(frozen=True)
class StopOwners:
    owners: tuple[StoppedOwner, ...]


@dataclass(frozen=True)
class ResumeOwners:
    owners: tuple[StoppedOwner, ...]


@dataclass(frozen=True)
class DeletePods:
    pods: tuple[Pod, ...]


@dataclass(frozen=True)
class PreemptPods:
    """Delete pods outside any gang as kube-scheduler does, and tell them which gang it is for."""

    pods: tuple[Pod, ...]


@dataclass(frozen=True)
class AnnotatePods:
    pods: tuple[Pod, ...]
    key: str
    value: str | None
    """None removes the annotation."""


Effect = StopOwners | ResumeOwners | DeletePods | PreemptPods | AnnotatePods


@dataclass(frozen=True)
class Announcement:
    """An Event on the PodGroup and its workload, and a log line, once the status is stored."""

    reason: str
    message: str
    warning: bool = False
    audit: dict[str, object] | None = None
    """The fields of an audit record, if this is one."""


@dataclass
class Step:
    """The outcome of one step. Its effects come first, then the status is stored, then Events are posted."""

    status: PodGroupStatus
    effects: list[Effect] = field(default_factory=list)
    announcements: list[Announcement] = field(default_factory=list)
    write_within: float | None = None
    """Seconds that storing the status may wait. None if there is nothing new in it."""
    wake_at: float | None = None
    """When to step the gang again even if nothing changes."""
    disrupts: bool = False
    """The step stops pods: the runtime first proves that its view is current, and saves evidence."""
    stops_owners: bool = False
    """`status.stopped` is to be filled with the gang's top owners, which takes API calls to find."""
