"""A PodGroup's spec: what a user asks of a gang."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from tutti.model.names import DEFAULT_QUEUE
from tutti.model.schema import (
    MAX_MEMBERS,
    ApiType,
    Duration,
    LabelKey,
    LabelKeys,
    LabelValue,
    ObjectName,
    ResourceList,
    rules,
)

MAX_ROLES = 64
_NO_MULTIPLE = (
    "minMember must be a multiple of topology.segment.size; if some pods are in no segment, name the roles "
    "of the others in topology.segment.roles"
)


class Membership(StrEnum):
    RUNNING = "Running"
    READY = "Ready"
    REPORTED = "Reported"


class OnPartialStart(StrEnum):
    RETRY = "Retry"
    CANCEL = "Cancel"
    ALERT = "Alert"


class OnStall(StrEnum):
    ALERT = "Alert"
    RETRY = "Retry"
    CANCEL = "Cancel"


class DeviceModels(StrEnum):
    PREFER_SAME = "PreferSame"
    SAME = "Same"
    ANY = "Any"


class PolicyEvent(StrEnum):
    POD_FAILED = "PodFailed"
    POD_EVICTED = "PodEvicted"
    ROLE_COMPLETED = "RoleCompleted"


class PolicyAction(StrEnum):
    RESTART = "Restart"
    CANCEL = "Cancel"
    COMPLETE = "Complete"


class Role(ApiType):
    name: LabelValue
    """The pod label tutti.dev/role, or one of the workload's own roles. Letter case is ignored."""
    min_member: int = Field(ge=0, le=MAX_MEMBERS)
    """Pods of this role that must run."""


class LifecyclePolicy(ApiType):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra=rules(
            (
                "!has(self.exitCodes) || self.event == 'PodFailed'",
                "exitCodes go only with the event PodFailed",
            )
        ),
    )

    event: PolicyEvent
    """What happens to a member."""
    role: LabelValue | None = None
    """Only members of this role count. Default: every role."""
    exit_codes: tuple[Annotated[int, Field(ge=1, le=255)], ...] | None = Field(None, max_length=255)
    """Only these exit codes count, for PodFailed. Default: any failure."""
    action: PolicyAction
    """What is then done to the whole job. Restart spends a retry."""


class Segment(ApiType):
    label: LabelKey
    """A node label; the pods of each segment run on nodes that share one value of it."""
    size: int = Field(ge=1, le=MAX_MEMBERS)
    """Pods in a segment."""
    roles: tuple[LabelValue, ...] | None = Field(None, min_length=1, max_length=MAX_ROLES)
    """The roles that are divided into segments. Default: those that ask for GPUs or have claims."""


class Topology(ApiType):
    required: LabelKey | None = None
    """A node label; all members run on nodes that share one value of it."""
    preferred: LabelKeys | None = None
    """Up to 8 node labels with commas, the narrowest first; members share one value of the first where they
    fit, or else of the next."""
    segment: Segment | None = None
    """Divides the ranks into runs of equal size, each of which starts whole and within one domain."""

    @property
    def preferred_labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.preferred.replace(",", " ").split())) if self.preferred else ()

    @property
    def labels(self) -> set[str]:
        """Every node label that the topology names."""
        of_segments = self.segment.label if self.segment else None
        return set(filter(None, (self.required, *self.preferred_labels, of_segments)))


class PodGroupSpec(ApiType):
    """What the gang needs, and what is done when it does not get it."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(self.roles) || self.roles.map(r, r.minMember).sum() <= 20000",
                "the roles' minimums add up to more than 20000 pods",
            ),
            (
                "has(self.roles) || !has(self.topology) || !has(self.topology.segment) || "
                "has(self.topology.segment.roles) || self.minMember % self.topology.segment.size == 0",
                _NO_MULTIPLE,
            ),
        )
    )

    min_member: int = Field(ge=1, le=MAX_MEMBERS)
    """Pods that must run together. More may join as room appears."""
    roles: tuple[Role, ...] | None = Field(
        None,
        max_length=MAX_ROLES,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """A minimum for each role, which holds as well as minMember."""
    min_resources: ResourceList | None = None
    """The gang is not admitted until its queue can grant at least this."""
    queue: ObjectName = DEFAULT_QUEUE
    """The Queue that the gang draws on. In a namespace with the label tutti.dev/queue, default stands for
    the queue that the label names."""
    priority_class_name: ObjectName | None = None
    """Orders the gang in its queue. Default: the priority of its pods."""
    grace_period: Duration = "10m"
    """How long the gang may stay below its minimum: from admission, from when a later stage is due, or
    from losing a member."""
    membership: Membership = Membership.RUNNING
    """What makes a pod a member: it is Running, it is Ready, or it has Reported its rendezvous. A pod that
    succeeded stays one."""
    on_partial_start: OnPartialStart = OnPartialStart.RETRY
    """What is done when the grace period ends: Retry or Cancel the whole job, or only Alert."""
    stall_timeout: Duration = "30m"
    """An attempt that has sent a heartbeat, and then none from any member for this long, is stalled. 0 means
    never."""
    on_stall: OnStall = OnStall.ALERT
    """What is done about a stall: only Alert, or Retry or Cancel the whole job."""
    max_runtime: Duration | None = None
    """The time that the gang may be Running, over all attempts. It gets its queue's notice before the end,
    and is then Cancelled. Default, and at most: its queue's."""
    max_retries: int = Field(3, ge=0, le=1000)
    """Attempts after the first. Preemption spends none."""
    backoff: Duration = "30s"
    """The wait before the first retry. It doubles each time, with jitter, up to 10m."""
    policies: tuple[LifecyclePolicy, ...] | None = Field(None, max_length=32)
    """What a member's failure, eviction or completion does to the whole job. The first match applies."""
    ttl_seconds_after_finished: int | None = Field(None, ge=0, le=2**31 - 1)
    """Deletes the PodGroup this long after it finishes. Default: it is kept."""
    topology: Topology | None = None
    """Keeps the members close together."""
    device_models: DeviceModels = DeviceModels.PREFER_SAME
    """Whether the pods of a role get GPUs of one model: PreferSame where that fits, always the Same, or
    Any."""
    preemptible: bool = False
    """The job can recover from eviction. Only such gangs are evicted, and only they borrow capacity."""
    max_wait: Duration | None = None
    """Waiting longer than this raises an alert."""
    cost_center: str | None = Field(None, max_length=253)
    """Carried into audit records and reports."""
    expected_duration: Duration | None = None
    """How long the job runs. Lets it backfill, and tells others when its devices come free."""

    @property
    def segment(self) -> Segment | None:
        return self.topology.segment if self.topology else None

    @model_validator(mode="after")
    def _minimum_is_whole_segments(self) -> Self:
        """The API server's rule, for specs that it has not seen."""
        segment = self.segment
        if segment and self.roles is None and not segment.roles and self.min_member % segment.size:
            raise ValueError(_NO_MULTIPLE)
        return self
