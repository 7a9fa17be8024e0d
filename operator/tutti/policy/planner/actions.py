"""What the planner asks of the runtime."""

from dataclasses import dataclass, field

from tutti.fit.long_searches import LongSearch
from tutti.model.gang import Gang
from tutti.model.gang_status import StoppedOwner
from tutti.model.history.ordinary_pods import GpuCount
from tutti.model.node_health import NodeHealthStatus
from tutti.model.phases import Phase
from tutti.model.placement import Assignment, HeldRoom
from tutti.model.pods import Pod
from tutti.model.priority_grant import PriorityGrantStatus
from tutti.model.provisioning.orders import Orders
from tutti.model.queue import QueueStatus
from tutti.model.reservation import ReservationStatus
from tutti.policy.lifecycle.steps import Effect, Step
from tutti.policy.verdicts import Admission


@dataclass(frozen=True)
class Admit:
    """Take a placement through the admission protocol, and report `PlacementEnded`."""

    admission: Admission
    generation: int
    """The generation of the PodGroup that the placement was made for."""


@dataclass(frozen=True)
class RecheckAnswered:
    """The answer to `RecheckRequested`."""

    placement_id: str
    result: Gang | str
    """The gang as it was checked, if the placement may be committed; otherwise why it may not."""


@dataclass(frozen=True)
class UndoUncommitted:
    """Undo the holds of the gang's waiting pods, and report `RepairEnded`."""

    gang: Gang


@dataclass(frozen=True)
class CarryThrough:
    """Ungate the gang's pods whose placement is committed, and report `RepairEnded`."""

    gang: Gang


@dataclass(frozen=True)
class UndoOrphanHolds:
    """Undo the holds of pods that have no PodGroup."""

    pods: tuple[Pod, ...]


@dataclass(frozen=True)
class ReserveCountedDevices:
    """Have the fence reserve devices by count for pods that an earlier leader ungated."""

    assignments: tuple[Assignment, ...]


@dataclass(frozen=True)
class Nominate:
    """Hold room for waiting members: nominate each to its node, or with an empty node withdraw that."""

    pods: tuple[tuple[Pod, str], ...]


@dataclass(frozen=True)
class HoldDevices:
    """Have the fence keep these devices for waiting gangs, in place of those that it kept so far."""

    rooms: tuple[HeldRoom, ...]


@dataclass(frozen=True)
class PlaceOrders:
    """Make the objects of these orders for nodes, in place of those that were asked for so far."""

    orders: Orders


@dataclass(frozen=True)
class DeferStatus:
    """Store a status that only informs within `seconds`, unless a later one overtakes it."""

    gang: Gang
    step: Step
    seconds: float


@dataclass(frozen=True)
class CarryOutStep:
    """Apply the effects, store the status if it cannot wait, and report `StepEnded`."""

    gang: Gang
    step: Step
    effects: tuple[Effect, ...]
    """The step's effects, less those that were applied a moment ago."""

    @property
    def cancels(self) -> bool:
        """Whether the gang becomes Cancelled, so that its stopped owners are to be ended."""
        return self.step.status.phase is Phase.CANCELLED and self.gang.status.phase is not Phase.CANCELLED


@dataclass(frozen=True)
class RunLongSearch:
    """Make the search beside the loop, in place of any that still runs, and report `LongSearchEnded`."""

    search: LongSearch


@dataclass(frozen=True)
class WriteQueueStatuses:
    by_name: dict[str, QueueStatus]


@dataclass(frozen=True)
class WriteReservationStatuses:
    by_name: dict[str, ReservationStatus]


@dataclass(frozen=True)
class WriteNodeHealth:
    by_node: dict[str, NodeHealthStatus | None]
    """None deletes the node's NodeHealth."""


@dataclass(frozen=True)
class WriteGrantStatuses:
    by_name: dict[str, PriorityGrantStatus]


@dataclass(frozen=True)
class BillOrdinaryPods:
    """Enter the GPUs that pods outside gangs hold in history and in the metrics."""

    count: GpuCount


@dataclass(frozen=True)
class EvictionAnswered:
    """The answer to `EvictionRequested`."""

    id: str
    refusal: str
    """Why the pod may not be evicted yet. Empty if it may."""


@dataclass(frozen=True)
class CleanUpGang:
    """A PodGroup was deleted: forget it, and resume the owners that wait for a retry that will not come."""

    gang: Gang
    resume: tuple[StoppedOwner, ...]


Action = (
    Admit
    | RecheckAnswered
    | UndoUncommitted
    | CarryThrough
    | UndoOrphanHolds
    | ReserveCountedDevices
    | Nominate
    | HoldDevices
    | PlaceOrders
    | DeferStatus
    | CarryOutStep
    | RunLongSearch
    | WriteQueueStatuses
    | WriteReservationStatuses
    | WriteNodeHealth
    | WriteGrantStatuses
    | BillOrdinaryPods
    | EvictionAnswered
    | CleanUpGang
)


@dataclass
class Outcome:
    """The result of one pass."""

    actions: list[Action] = field(default_factory=list)
    errors: list[tuple[str, Exception]] = field(default_factory=list)
    """For the log, each with its subject: a gang's key, or a part of the planner."""
    wake_at: float | None = None
    """When to run a pass even if no event comes. None if there is no need."""
