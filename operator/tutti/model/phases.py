"""The phases of a gang, the moves between them, and the reasons it can give."""

from enum import StrEnum


class Phase(StrEnum):
    PENDING = "Pending"
    ADMITTED = "Admitted"
    RUNNING = "Running"
    RELEASING = "Releasing"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class Trigger(StrEnum):
    ADMIT = "admit"
    ASSEMBLE = "assemble"  # the minimum of members is reached
    SUCCEED = "succeed"
    FAIL = "fail"
    STOP = "stop"  # by Tutti, or by a user who suspends or cancels the job
    REQUEUE = "requeue"
    CANCEL = "cancel"
    CONTINUE = "continue"  # a finished gang's controller made further pods


_ENDINGS = {Trigger.SUCCEED: Phase.SUCCEEDED, Trigger.FAIL: Phase.FAILED}

TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.PENDING: {Trigger.ADMIT: Phase.ADMITTED, Trigger.STOP: Phase.RELEASING, **_ENDINGS},
    Phase.ADMITTED: {Trigger.ASSEMBLE: Phase.RUNNING, Trigger.STOP: Phase.RELEASING, **_ENDINGS},
    Phase.RUNNING: {Trigger.STOP: Phase.RELEASING, **_ENDINGS},
    Phase.RELEASING: {Trigger.REQUEUE: Phase.PENDING, Trigger.CANCEL: Phase.CANCELLED, **_ENDINGS},
    Phase.SUCCEEDED: {Trigger.REQUEUE: Phase.PENDING, Trigger.CONTINUE: Phase.RUNNING},
    Phase.FAILED: {Trigger.REQUEUE: Phase.PENDING},
    Phase.CANCELLED: {Trigger.REQUEUE: Phase.PENDING},
}

ACTIVE = frozenset({Phase.ADMITTED, Phase.RUNNING})
FINISHED = frozenset({Phase.SUCCEEDED, Phase.FAILED, Phase.CANCELLED})


class Reason(StrEnum):
    """Why a gang waits."""

    WAITING_FOR_MEMBERS = "WaitingForMembers"
    WAITING_FOR_CLAIMS = "WaitingForClaims"
    WAITING_FOR_VOLUMES = "WaitingForVolumes"
    NO_MATCHING_NODES = "NoMatchingNodes"
    NO_MATCHING_DEVICES = "NoMatchingDevices"
    INSUFFICIENT_CAPACITY = "InsufficientCapacity"
    FRAGMENTED = "Fragmented"
    QUOTA_EXCEEDED = "QuotaExceeded"
    BUDGET_EXHAUSTED = "BudgetExhausted"
    RESOURCE_QUOTA_EXCEEDED = "ResourceQuotaExceeded"
    QUEUE_CLOSED = "QueueClosed"
    QUEUE_NOT_FOUND = "QueueNotFound"
    QUEUE_FORBIDDEN = "QueueForbidden"
    RESERVED = "Reserved"
    BEHIND_OTHER_GANG = "BehindOtherGang"
    WAITING_FOR_PREEMPTION = "WaitingForPreemption"
    WAITING_FOR_NODES = "WaitingForNodes"
    BACKOFF = "Backoff"
    INVALID_SPEC = "InvalidSpec"
    SEARCH_BUDGET_EXCEEDED = "SearchBudgetExceeded"
    SUSPENDED = "Suspended"


BEING_CREATED = frozenset({Reason.WAITING_FOR_MEMBERS, Reason.WAITING_FOR_CLAIMS, Reason.WAITING_FOR_VOLUMES})


class Cause(StrEnum):
    """Why an attempt was stopped. It is also `status.reason` while the gang is Releasing or Cancelled."""

    PARTIAL_START = "PartialStart"
    MEMBER_LOST = "MemberLost"
    MEMBER_REFUSED = "MemberRefused"
    POLICY = "Policy"
    PREEMPTED = "Preempted"
    RECLAIMED = "Reclaimed"
    BACKFILL_OVERRUN = "BackfillOverrun"
    RESERVED = "Reserved"
    WINDOW_CLOSED = "WindowClosed"
    STALLED = "Stalled"
    TIME_LIMIT = "TimeLimit"
    NODE_FAULT = "NodeFault"
    NODE_MAINTENANCE = "NodeMaintenance"
    YIELDED = "Yielded"
    REVISED = "Revised"
    SUSPENDED = "Suspended"
    REQUESTED = "Requested"


EVICTIONS = frozenset(
    {Cause.PREEMPTED, Cause.RECLAIMED, Cause.BACKFILL_OVERRUN, Cause.RESERVED, Cause.WINDOW_CLOSED}
)


class Stage(StrEnum):
    """The points of an attempt that its timeline records."""

    SUBMITTED = "Submitted"
    NODES_ORDERED = "NodesOrdered"
    ORDER_WITHDRAWN = "OrderWithdrawn"
    NODES_ARRIVED = "NodesArrived"
    ADMITTED = "Admitted"
    CLAIMS_ALLOCATED = "ClaimsAllocated"
    BOUND = "Bound"
    STARTED = "Started"
    RENDEZVOUS = "Rendezvous"
    COMPUTING = "Computing"
    CANCELLED = "Cancelled"
    RELEASED = "Released"
    FINISHED = "Finished"


ORDER_STAGES = frozenset({Stage.NODES_ORDERED, Stage.ORDER_WITHDRAWN, Stage.NODES_ARRIVED})
"""These lie within the wait for admission, and may repeat."""
