"""What one scheduling pass decides."""

from dataclasses import dataclass, field

from tutti.model.gang_status import Backfill, Notice, QuotaYield, ReservedCapacity
from tutti.model.phases import Reason
from tutti.model.placement import HeldRoom, Placement
from tutti.model.pods import Pod
from tutti.model.provisioning.api import OrderStatus
from tutti.model.provisioning.orders import Orders
from tutti.model.queue import QueueStatus
from tutti.model.reservation import ReservationStatus
from tutti.model.room_status import GaveWay, Hold, PodPreemption


@dataclass(frozen=True)
class Wait:
    """Why a gang's pods are not placed, as its status will say."""

    reason: Reason
    message: str
    position: int | None = None
    blocked_by: tuple[str, ...] = ()
    gave_way: GaveWay | None = None
    """Set while the gang gives way to a pending pod."""
    until: float | None = None
    """When the rule that holds the gang lifts by itself, if it does so by the clock."""


@dataclass(frozen=True)
class QuotaVerdict:
    """A ResourceQuota holds the gang back, or the gang holds quota that it is to give up."""

    message: str
    record: QuotaYield | None = None
    """Set if the gang is to yield: what to store when it does."""
    delay: float = 0.0
    """For how many seconds it must have been asked to yield before it does."""
    can_yield: bool = True


@dataclass(frozen=True)
class Verdict:
    """The scheduler's decision on one gang, which holds until a later pass replaces it."""

    wait: Wait | None = None
    """Why the gang's waiting pods are not placed."""
    estimated_start: float | None = None
    """When the gang is expected to start. It counts only while the gang is Pending and has a `wait`."""
    notice: Notice | None = None
    """The notice of the gang's eviction. None withdraws one."""
    evict: bool = False
    """The notice has ended and the eviction is proven again: carry it out."""
    overrun: bool = False
    """The gang was backfilled, has run past its expected duration, and cannot be evicted."""
    quota: QuotaVerdict | None = None
    """While this is set, a stopped workload is not resumed."""
    hold: Hold | None = None
    """The room that is held for the gang's waiting pods."""
    preemption: PodPreemption | None = None
    """The preemption of ordinary pods for the gang, if that awaits approval or has started."""
    victims: tuple[Pod, ...] = ()
    """The ordinary pods to delete now."""
    order: OrderStatus | None = None
    """The gang's order for nodes."""


@dataclass(frozen=True)
class Admission:
    """A placement to carry through the admission protocol. The world already counts it as used."""

    placement: Placement
    """Assignments for pods that exist."""
    reserved: tuple[ReservedCapacity, ...] = ()
    """All room that the gang's later stages keep from now on."""
    backfill: Backfill | None = None
    rule: str = ""
    """For the audit record: why this gang, now."""
    queue_generation: int = 0
    order: OrderStatus | None = None
    """The order for nodes that the placement uses."""


@dataclass
class Plan:
    admissions: list[Admission] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """By gang UID; only those that differ from the last pass."""
    holds: dict[str, HeldRoom] = field(default_factory=dict)
    """By gang UID; all that are wanted."""
    orders: Orders = field(default_factory=Orders)
    queues: dict[str, QueueStatus] = field(default_factory=dict)
    """By name; the status of each stored Queue whose own is out of date."""
    reservations: dict[str, ReservationStatus] = field(default_factory=dict)
    """The same for Reservations."""
    wake_at: float | None = None
    """When to plan again even if nothing changes."""
    errors: list[tuple[str, Exception]] = field(default_factory=list)
    """For the log: the gangs that could not be planned, by key. Each has a Wait that says so."""
