"""A PodGroup's status. It is all that the operator remembers of a gang, so it survives a restart."""

from pydantic import Field

from tutti.model.gang_spec import Role
from tutti.model.history.status import History
from tutti.model.phases import ORDER_STAGES, Cause, Phase, Stage
from tutti.model.priority_grant import GrantInUse
from tutti.model.provisioning.api import OrderStatus
from tutti.model.room_status import GaveWay, Hold, HoldCause, PodPreemption
from tutti.model.schema import ApiType, Conditions, Message, Time

MAX_TIMELINE = 80
MAX_NAMED = 16
TELEMETRY_VALID_SECONDS = 900
MAX_REFUSING_NODES = 64


class Members(ApiType):
    minimum: int = 0
    """Members that the gang needs now."""
    created: int = 0
    """Pods that exist and have not failed."""
    placed: int = 0
    """Pods that were ungated for the scheduler and have not ended."""
    running: int = 0
    """Pods that are members by spec.membership and have not ended."""
    succeeded: int = 0
    """Pods that ended well."""


class TimelineEntry(ApiType):
    attempt: int
    """The attempt that this belongs to."""
    stage: Stage
    """The point that the gang's minimum reached."""
    at: Time
    """When it was reached."""
    first_at: Time | None = None
    """When the first member reached it."""
    slowest: str | None = None
    """The member that reached it last."""
    detail: Message | None = None
    """The cause, for a cancellation or an ending."""


class MissingMembers(ApiType):
    stage: str
    """Where they are stuck: Creation, Placement, ClaimAllocation, Binding, DevicePreparation, ImagePull,
    ContainerStart, Readiness or Rendezvous."""
    count: int
    """How many are stuck there."""
    pods: tuple[str, ...] = ()
    """The first few of them."""
    detail: Message | None = None
    """What Kubernetes says of the first."""


class Shortfall(ApiType):
    since: Time
    """When the gang was admitted, lost a member, or a later stage fell due."""
    stranded: bool = False
    """The shortfall has outlasted the grace period."""
    missing: tuple[MissingMembers, ...] = ()
    """Which members are missing, once it is stranded."""
    gpus_before: float = 0
    """GPUs that the gang held just before the shortfall."""
    checkpointed_at: Time | None = None
    """The last checkpoint before the shortfall, which outlives the pod that reported it."""
    gpu_seconds: float = 0
    """GPU time held during the shortfall, up to usage.countedAt, that is not yet counted as stranded."""
    lost_gpu_seconds: float = 0
    """The work of members that were evicted in this shortfall, which is counted as lost already."""


class EvictedMember(ApiType):
    attempt: int
    """The attempt that the member belonged to."""
    pod: str
    """Its name."""
    uid: str
    """Its UID."""
    node: str
    """The node that it was on."""
    at: Time
    """When it was evicted."""
    seen_at: Time
    """When Tutti saw that."""
    reason: str = ""
    """The reason of its DisruptionTarget condition, such as PreemptionByScheduler."""
    message: Message = ""
    """That condition's message."""
    preemptor: str | None = None
    """The namespace and name of the pod for which it was preempted. Empty if no Event names one."""
    lost_gpu_seconds: float = 0
    """The GPU time that this member worked since the last checkpoint."""


class Release(ApiType):
    cause: Cause
    """Why the attempt is stopped."""
    message: Message
    """The cause, as a sentence."""
    since: Time
    """When the stop was decided."""
    then: Phase
    """The phase that follows once the pods are gone and the devices are free."""


class StoppedOwner(ApiType):
    api_version: str
    """The owner's API version."""
    kind: str
    """The owner's kind."""
    name: str
    """The owner's name."""
    uid: str
    """The owner's UID."""


class Usage(ApiType):
    gpus: float = 0
    """GPUs held since countedAt."""
    counted_at: Time | None = None
    """The time up to which the other fields are counted."""
    allocated_gpu_seconds: float = 0
    """All GPU time that the gang held."""
    stranded_gpu_seconds: float = 0
    """GPU time held below the minimum, in shortfalls that outlasted the grace period or were cancelled."""
    lost_gpu_seconds: float = 0
    """GPU time worked since the last checkpoint, at each eviction, restart or failure."""
    stalled_gpu_seconds: float = 0
    """GPU time held from the last heartbeat before each stall until that stall ended."""
    awaiting_gpu_seconds: float = 0
    """GPU time that was kept idle for the gang while it awaited more nodes."""
    idle_gpu_seconds: float = 0
    """GPU time in which telemetry showed the GPU idle. It may overlap the other kinds."""
    waited_seconds: float = 0
    """Time spent Pending before each admission."""


class Notice(ApiType):
    id: str
    """Names this eviction, for its approval."""
    cause: Cause
    """Why the gang is to be evicted."""
    for_gang: str
    """The namespace and name of the gang that gets the room. Empty if the room is wanted at a set time."""
    for_uid: str
    """That gang's UID."""
    since: Time
    """When the eviction was proposed."""
    evict_at: Time | None = None
    """The deadline. Absent while the eviction awaits approval, or is only a dry run."""
    notified_at: Time | None = None
    """When the notice begins. Checkpoints after this end it early, unless it is for a set time."""
    pods: tuple[str, ...] | None = None
    """The surplus pods of an elastic gang that must go. Absent if the whole gang must."""
    rule: Message = ""
    """The rule that allows it."""
    queue_generation: int = 0
    """The generation of the victim's Queue that the rule was read from."""


class StopNotice(ApiType):
    cause: Cause
    """Why the attempt is to be stopped."""
    message: Message
    """The cause, as a sentence."""
    since: Time
    """When the notice was given."""
    stop_at: Time
    """The deadline."""
    drained: tuple[str, ...] = Field((), max_length=MAX_NAMED)
    """For NodeMaintenance: the nodes from which somebody has asked to evict a member."""
    cordoned: bool = False
    """All of them have been seen cordoned or tainted. If that ends, so has the drain."""


class EvictionCheckpoint(ApiType):
    at: Time
    """When the gang was evicted."""
    saved: bool
    """Whether it had stored a checkpoint since its notice."""


class Stall(ApiType):
    since: Time
    """When the silence began: at the last heartbeat that Tutti saw, or at the end of an outage after it."""


class Telemetry(ApiType):
    at: Time
    """When Prometheus was read. Values are means over the five minutes before, and over the GPUs."""
    gpus: int
    """The gang's GPUs whose utilization is known. Nothing is assumed of the others."""
    idle_gpus: int = 0
    """Those that stayed below 5 % utilization throughout."""
    idle_pods: tuple[str, ...] = Field((), max_length=MAX_NAMED)
    """The first few of the members that hold them."""
    utilization: float | None = None
    """DCGM_FI_DEV_GPU_UTIL, from 0 to 1."""
    tensor_active: float | None = None
    """DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, from 0 to 1."""
    memory_active: float | None = None
    """DCGM_FI_PROF_DRAM_ACTIVE, from 0 to 1."""
    power_watts: float | None = None
    """DCGM_FI_DEV_POWER_USAGE."""
    xid_errors: tuple[str, ...] = Field((), max_length=MAX_NAMED)
    """The last XID error of each GPU that has had one, as POD: CODE. It may be older than the gang."""


class Backfill(ApiType):
    passed: str
    """The namespace and name of the gang that this one passed."""
    passed_uid: str
    """That gang's UID."""
    until: Time
    """When this gang is expected to have ended."""
    overrun: bool = False
    """This gang has not ended, and keeps the gang that it passed waiting."""


class ReservedCapacity(ApiType):
    role: str
    """The role whose pods do not exist yet."""
    node: str
    """The node that is kept for them."""
    count: int
    """How many of them."""


class Service(ApiType):
    revision: str = ""
    """A hash of the pod templates, as of the last edit that Tutti has acted on."""
    revised_at: Time | None = None
    """When that was."""
    shape: str = ""
    """A hash of the workload's size, minimum and membership."""
    changing_since: Time | None = None
    """Set from an edit until the gang is whole and has no pod of an earlier revision."""
    min_member: int | None = None
    """The minimum that was admitted. It is below spec.minMember while the pods of a scale-up wait."""
    roles: tuple[Role, ...] | None = None
    """The same, for each role."""


class Completions(ApiType):
    count: int = 0
    """Pods of the gang's Jobs that have succeeded, in any attempt. Counting stops at the minimum."""
    pods: tuple[str, ...] = ()
    """The ends of the UIDs of those that still exist."""
    jobs: tuple[str, ...] = ()
    """The ends of the Jobs' UIDs. The count is void once another Job's pods wait for the gang to start."""


class Injected(ApiType):
    role: str
    """The role whose pods had more than their template."""
    requests: dict[str, str] = Field(default_factory=dict)
    """The further requests of each pod."""
    node_selector: dict[str, str] = Field(default_factory=dict)
    """The further labels that each pod asked of its node."""


class QuotaYield(ApiType):
    since: Time
    """When the gang gave up its pods."""
    count: int = 0
    """How often it has given up all its pods for another gang."""
    needs: dict[str, str] = Field(default_factory=dict)
    """What its minimum is charged, by QUOTA/RESOURCE."""
    priority: int = 0
    """Its priority, which may have come from those pods."""
    basis: str = ""
    """A hash of its spec, templates and queue. An edit of those outdates this record."""
    never_starts: bool = False
    """It could not have started even if every other pod had ended."""
    shown_by_templates: bool = False
    """Its templates show that too, so they will show when it ceases."""
    cause: Message | None = None
    """Why it could not."""
    resumed: bool = False
    """Its workload has been resumed since."""


class RefusingNode(ApiType):
    node: str
    """The node's name."""
    message: Message
    """What its kubelet said last."""
    refused_at: Time
    """When that pod came to the node."""
    backoffs: int = 0
    """How many backoffs in a row the node has had."""
    retry_at: Time | None = None
    """No pod of the gang is placed there before this. Absent once the backoff has ended."""


class NodeStrike(ApiType):
    node: str
    """The node on which a member failed."""
    at: Time
    """When Tutti saw that."""
    cause: Message
    """How it failed."""
    counts: bool = True
    """False if the failure is as likely the job's own, so that it is not held against the node."""


class PodGroupStatus(ApiType):
    """What Tutti has seen and decided. Only the operator writes it."""

    phase: Phase = Phase.PENDING
    """Pending, Admitted, Running, Releasing, Succeeded, Failed or Cancelled."""
    reason: str | None = None
    """Why the gang waits or was stopped, as one word."""
    message: Message | None = None
    """The same, as a sentence."""
    conditions: Conditions = ()
    """Admitted, Whole and Stranded; and Stalled, once the gang has been."""
    members: Members = Field(default_factory=Members)
    """Counts of the gang's pods."""
    service: Service | None = None
    """Set for a service, such as a Deployment: how its owner is changing it."""
    completions: Completions | None = None
    """Set for a written or adopted PodGroup: the pods that its Jobs will not run again."""
    attempt: int = 1
    """The current attempt, from 1."""
    first_attempt_of_run: int = 1
    """Rises when new pods reuse a finished PodGroup. Pods that succeeded before it are not members."""
    retries: int = 0
    """Retries spent, out of spec.maxRetries."""
    placements: tuple[str, ...] = ()
    """The placements that are committed and may still have gated pods."""
    abandoned_placements: int = 0
    """Placements that were found held but not committed, as after a crash, and were undone."""
    reserved: tuple[ReservedCapacity, ...] = ()
    """Room that is kept from other gangs for this attempt's later stages."""
    injected: tuple[Injected, ...] = ()
    """What webhooks added to the pods of later stages in an earlier attempt. The next plans with it."""
    quota_yield: QuotaYield | None = None
    """Set from when the gang gives up its pods under a ResourceQuota until it is admitted."""
    queue: str | None = None
    """The queue that the gang is in: spec.queue, or its namespace's. An attempt keeps it once admitted."""
    priority_grant: GrantInUse | None = None
    """The PriorityGrant that lifts the gang above its queue's maxPriority."""
    queue_position: int | None = None
    """The gang's place among the waiting gangs of its queue, from 1."""
    estimated_start: Time | None = None
    """By when the waiting gang should start, if gangs run as long as they say and no others arrive. Absent
    where that would be a guess."""
    blocked_by: tuple[str, ...] = ()
    """Gangs of the same namespace that hold what this one needs."""
    shortfall: Shortfall | None = None
    """Set while an admitted gang is below its minimum."""
    release: Release | None = None
    """Set while the gang is Releasing."""
    stopped: tuple[StoppedOwner, ...] = ()
    """The owners that Tutti stops, and will resume."""
    retry_at: Time | None = None
    """The next attempt does not start before this."""
    avoid_nodes: tuple[str, ...] = ()
    """Nodes on which members failed. Later attempts use them only if there is no other choice."""
    strikes: tuple[NodeStrike, ...] = Field((), max_length=MAX_NAMED)
    """The latest failures of members that may be their node's fault. Its NodeHealth adds them up."""
    evicted_members: tuple[EvictedMember, ...] = Field((), max_length=MAX_NAMED)
    """The latest members that kube-scheduler preempted, or that anything else but Tutti evicted."""
    refusing_nodes: tuple[RefusingNode, ...] = ()
    """Nodes whose kubelet has refused a member, each with its backoff."""
    notice: Notice | None = None
    """Set while the gang is to be evicted."""
    stop_notices: tuple[StopNotice, ...] = ()
    """The notices of stops that are not for another gang, such as at maxRuntime."""
    eviction_checkpoint: EvictionCheckpoint | None = None
    """How the save before its last eviction went. Absent if the gang reports no checkpoints."""
    stall: Stall | None = None
    """Set while the gang is stalled."""
    telemetry: Telemetry | None = None
    """What dcgm-exporter says of this attempt's GPUs, if the operator reads it."""
    backfill: Backfill | None = None
    """Set if the gang passed another on the promise of its expected duration."""
    hold: Hold | None = None
    """Set while room is held for the gang's waiting pods, against pods of their priority or less."""
    preemption: PodPreemption | None = None
    """Set while pods outside any gang are preempted for this one, or that awaits approval."""
    gave_way: GaveWay | None = None
    """Set once the gang has given way to a pending pod, until its waiting pods are placed."""
    provisioning: OrderStatus | None = None
    """The latest order for nodes, until the pods that it is for are bound."""
    admitted_at: Time | None = None
    """When the current attempt was admitted."""
    finished_at: Time | None = None
    """When the gang became Succeeded, Failed or Cancelled."""
    stranded_at: Time | None = None
    """When an attempt was last cancelled for running in part."""
    stalled_at: Time | None = None
    """When the gang was last found stalled."""
    runtime_seconds: float = 0
    """Time spent Running up to usage.countedAt, which maxRuntime limits. It starts anew if the gang is run
    again after it has finished."""
    interrupted_at: Time | None = None
    """When a running gang was interrupted, until it computes again."""
    recovery_seconds: float | None = None
    """The time from the last interruption to computing again."""
    handled_request: str | None = None
    """The last `tutti cancel` or `tutti retry` that was carried out."""
    handled_eviction: str | None = None
    """The last notice that was carried out."""
    usage: Usage = Field(default_factory=Usage)
    """GPU time, over all attempts."""
    timeline: tuple[TimelineEntry, ...] = Field((), max_length=MAX_TIMELINE)
    """The stages that the latest attempts reached."""
    history: History | None = None
    """What `tutti report` and `tutti history` keep after the PodGroup has gone."""

    @property
    def is_preemptor(self) -> bool:
        """Whether room is held for it that others were, or are being, evicted from."""
        return self.hold is not None and self.hold.cause is HoldCause.PREEMPTION

    @property
    def awaiting_gpus(self) -> float:
        """The GPUs that are kept idle for the gang while it awaits more nodes."""
        return self.provisioning.idle_gpus if self.provisioning else 0.0

    @property
    def last_stage_at(self) -> float:
        """When the gang reached its latest stage, which began the wait of a Pending one. Else 0."""
        return max((entry.at for entry in self.timeline if entry.stage not in ORDER_STAGES), default=0.0)

    def idle_gpu_seconds_until(self, now: float) -> float:
        """The idle GPU time since usage.countedAt. Once the telemetry is outdated, nothing is known."""
        if self.telemetry is None or self.usage.counted_at is None:
            return 0.0
        seconds = min(now, self.telemetry.at + TELEMETRY_VALID_SECONDS) - self.usage.counted_at
        return min(self.telemetry.idle_gpus, self.usage.gpus) * max(0.0, seconds)
