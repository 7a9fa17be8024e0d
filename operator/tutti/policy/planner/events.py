"""What the runtime tells the planner. A pass takes the events in the order in which they were posted."""

from dataclasses import dataclass
from enum import Enum, auto

from tutti.fit.long_searches import Findings, LongSearch
from tutti.model.claims import Allocation
from tutti.model.outages import Outages
from tutti.model.placement import Placement
from tutti.model.pods import Pod
from tutti.model.queue_rules import EarlierSpending
from tutti.model.telemetry import Readings
from tutti.policy.lifecycle.steps import Effect


@dataclass(slots=True)
class ObjectChanged:
    """A model value was added (`old` is None), changed, or removed (`new` is None).

    `old` is the very object that an earlier event had as `new`.
    """

    old: object | None
    new: object | None
    seen_at: float | None = None
    """When the watch showed it, if the pass may come much later."""


@dataclass(frozen=True)
class AllocationInFlight:
    """The fence let an allocation through that the watch does not show yet. None: that has ended."""

    claim_uid: str
    allocation: Allocation | None


@dataclass(frozen=True)
class RecheckRequested:
    """The watch shows a placement's holds. The planner answers with `RecheckAnswered`."""

    placement: Placement
    devices_held: bool
    """False if the pods are only pinned, and kube-scheduler is left to allocate their devices."""


@dataclass(frozen=True)
class Failure:
    """Why a placement or a repair did not complete."""

    cause: str
    refused: bool = False
    """The API server rejected a write, and is likely to reject it again."""


@dataclass(frozen=True)
class PlacementEnded:
    """An `Admit` is over: its pods are ungated, or its holds are undone."""

    placement: Placement
    failure: Failure | None = None
    devices_unallocated: bool = False
    """The placement was committed without holding its devices, so no claim shows them as taken yet."""


@dataclass(frozen=True)
class RepairEnded:
    """An `UndoUncommitted` or a `CarryThrough` is over."""

    gang_uid: str
    failure: Failure | None = None


class StepResult(Enum):
    DONE = auto()
    STALE = auto()
    """The step rested on a view that was outdated, or not yet proven current."""
    CONFLICT = auto()
    UNAVAILABLE = auto()
    """The API server gave no definite answer."""
    FAILED = auto()


@dataclass(frozen=True)
class StepEnded:
    """A `CarryOutStep` is over."""

    gang_uid: str
    result: StepResult
    applied: tuple[Effect, ...] = ()
    failed_owner: str = ""
    """The kind and name of an owner that was to be resumed, and has failed for good."""


@dataclass(frozen=True)
class LongSearchEnded:
    """A `RunLongSearch` is over. One that failed has found Unknown."""

    search: LongSearch
    findings: Findings


@dataclass(frozen=True)
class OrphanSweepDue:
    """The timer for looking after held pods that have no PodGroup."""


@dataclass(frozen=True)
class OutagesChanged:
    """Tutti has had an outage, or is having one. A leader's first pass always has this event."""

    outages: Outages


@dataclass(frozen=True)
class PreemptorFound:
    """The search for the pod for which kube-scheduler preempted a member is over."""

    victim: Pod
    preemptor: str
    """Its namespace and name. Empty if it was not found."""


@dataclass(frozen=True)
class SpendingRead:
    spending: EarlierSpending


@dataclass(frozen=True)
class TelemetryRead:
    readings: Readings


@dataclass(frozen=True)
class EvictionRequested:
    """Somebody asks to evict a member. The planner answers with `EvictionAnswered`."""

    id: str
    pod: Pod


Event = (
    ObjectChanged
    | AllocationInFlight
    | RecheckRequested
    | PlacementEnded
    | RepairEnded
    | StepEnded
    | LongSearchEnded
    | OrphanSweepDue
    | OutagesChanged
    | PreemptorFound
    | SpendingRead
    | TelemetryRead
    | EvictionRequested
)
