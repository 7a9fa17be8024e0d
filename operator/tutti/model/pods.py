"""A pod: its identity, what it needs, and how far it has come."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from tutti.model import names
from tutti.model.heartbeats import Heartbeat
from tutti.model.needs import ClaimRef, Needs
from tutti.model.raw import Json, Owner, controller_of, parse_time, version_of

# What a kubelet sets when it turns a pod away; "OutOf" is followed by the resource's name.
_KUBELET_REFUSALS = (
    "OutOf",
    "UnexpectedAdmissionError",
    "NodeAffinity",
    "NodePorts",
    "TaintToleration",
    "TopologyAffinityError",
    "SMTAlignmentError",
)
# The reason of the DisruptionTarget condition that kube-scheduler gives its victims.
PREEMPTION = "PreemptionByScheduler"


class PodPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    UNKNOWN = "Unknown"


@dataclass(frozen=True, slots=True)
class Trouble:
    """What Kubernetes says is wrong with a pod."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Progress:
    """The details that Tutti keeps only for the pods of gangs."""

    ready: bool = False
    bound_at: float | None = None
    started_at: float | None = None
    sandbox_ready: bool | None = None
    waiting: Trouble | None = None
    """Why a container is not running."""
    crashing: bool = False
    """A container has exited badly and is not running again."""
    recovering: bool = False
    """A container has exited badly before, and was started again."""
    exit_codes: tuple[int, ...] = ()
    """The non-zero exit codes of containers that are not running now."""
    evicted: bool = False
    eviction: Trouble | None = None
    """Who evicts the pod, and why."""
    evicted_at: float | None = None
    rejected: Trouble | None = None
    """The kubelet's refusal to run the pod."""
    unhealthy_devices: tuple[str, ...] = ()
    """The IDs of its devices that their driver reports as unhealthy."""
    reported: str = ""
    checkpointed_at: float | None = None
    checkpoint_failed_at: float | None = None
    heartbeat: Heartbeat | None = None
    heartbeat_seconds: str = ""
    """How often Tutti has asked the pod to send one."""
    evict_at: str = ""


_NO_PROGRESS = Progress()


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    namespace: str
    name: str
    labels: dict[str, str]
    needs: Needs
    version: int = 0
    created: float = 0.0
    started: float | None = None
    """When its kubelet took it on."""
    owner: Owner | None = None
    phase: PodPhase = PodPhase.PENDING
    deleting: bool = False
    node: str = ""
    """The node that the pod is bound to."""
    nominated: str = ""
    scheduler: str = names.DEFAULT_SCHEDULER
    priority: int = 0
    may_preempt: bool = True
    endless: bool = False
    """The pod's containers are always restarted, so it never ends by itself."""
    termination_seconds: int = 30
    """For how long it may go on after it was deleted."""
    static: bool = False
    """It only mirrors a pod that a kubelet runs from a file, so deleting it stops nothing."""
    daemon: bool = False
    """It is a DaemonSet's."""
    native_group: str = ""
    """Kubernetes' own PodGroup, with whose other pods kube-scheduler queues this one."""
    gates: tuple[str, ...] = ()
    refusal: Trouble | None = None
    """The scheduler's last verdict, if it could not place the pod."""
    claim_names: tuple[tuple[str, str], ...] = ()
    """From the pod's own name for a claim to the ResourceClaim made from its template."""
    extended_claim: str = ""
    """The ResourceClaim that the scheduler made for extended resources that a DRA class serves."""
    placement: str = ""
    pinned: str = ""
    """The node of Tutti's placement. It may be withdrawn while the pod is gated, and is final after that."""
    progress: Progress = _NO_PROGRESS
    planned: bool = False
    """The pod does not exist yet: this value stands for one that a template will make."""
    written: Json | None = None
    """The spec as it was written, if the pod has not been through admission."""

    @property
    def gang(self) -> str:
        return self.labels.get(names.POD_GROUP, "")

    @property
    def role(self) -> str:
        return self.labels.get(names.ROLE, "").lower()

    @property
    def runtime_class(self) -> str:
        """The RuntimeClass that admission has yet to apply."""
        return str((self.written or {}).get("runtimeClassName") or "")

    @property
    def gated(self) -> bool:
        return names.GATE in self.gates

    @property
    def finished(self) -> bool:
        return self.phase is PodPhase.SUCCEEDED or self.phase is PodPhase.FAILED

    @property
    def was_evicted(self) -> bool:
        """Whether the pod is marked as disrupted and is ending. The mark alone may yet be taken back."""
        return self.progress.evicted and (self.deleting or self.finished)

    @property
    def occupies(self) -> str:
        """The node whose resources the pod takes, or will once the scheduler binds it; empty if none."""
        if self.finished:
            return ""
        if self.node or self.gated or self.deleting:
            return self.node
        return self.pinned or (self.nominated if self.nominated and self._may_be_binding else "")

    @property
    def _may_be_binding(self) -> bool:
        """Whether a nominated pod may have its node already, and only wait there for a device or a volume.

        If not, it is a preemptor, which any pod of higher priority may pass.
        """
        waits = bool(self.needs.claims or self.needs.volumes or self.extended_claim)
        return not self.gates and (self.refusal is None or not self.may_preempt or waits)

    @property
    def holds_room(self) -> bool:
        """Whether this is a waiting member that is nominated to a node without being placed there."""
        return bool(self.nominated) and self.gated and not (self.placement or self.pinned or self.deleting)

    def is_heartbeat_after(self, old: object) -> bool:
        """Whether this is the `old` pod with a new heartbeat, and no other change."""
        beat = self.progress.heartbeat
        if beat is None or not isinstance(old, Pod) or old.progress.heartbeat == beat:
            return False
        return self == replace(old, version=self.version, progress=replace(old.progress, heartbeat=beat))

    def claim_name(self, ref: ClaimRef) -> str | None:
        """The ResourceClaim that one of the pod's references stands for.

        None until the claim is made from its template; empty if Kubernetes found that none is needed.
        """
        return ref.claim_name or dict(self.claim_names).get(ref.name)

    @property
    def resource_claims(self) -> list[str]:
        """The names of all ResourceClaims that the pod refers to so far."""
        found = (*map(self.claim_name, self.needs.claims), self.extended_claim)
        return [name for name in found if name]

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
        conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
        scheduled = conditions.get("PodScheduled") or {}
        refused = scheduled.get("status") == "False" and scheduled.get("reason") != "SchedulingGated"
        # On any other pod, Tutti's annotations could have been written by anybody.
        member = names.POD_GROUP in labels
        created, owners = metadata.get("creationTimestamp"), metadata.get("ownerReferences")
        return cls(
            uid=metadata["uid"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            labels=labels,
            needs=Needs.from_pod(raw),
            version=version_of(metadata),
            created=parse_time(created) if created else 0.0,
            started=_time(status.get("startTime")),
            owner=controller_of(metadata) if member else None,
            phase=_PHASES.get(status.get("phase") or "Pending", PodPhase.UNKNOWN),
            deleting="deletionTimestamp" in metadata,
            node=spec.get("nodeName", ""),
            nominated=status.get("nominatedNodeName", ""),
            scheduler=spec.get("schedulerName") or names.DEFAULT_SCHEDULER,
            priority=spec.get("priority") or 0,
            may_preempt=spec.get("preemptionPolicy") != "Never",
            endless=spec.get("restartPolicy") == "Always",
            termination_seconds=spec.get("terminationGracePeriodSeconds", 30),
            static="kubernetes.io/config.mirror" in annotations,
            daemon=owners[0].get("kind") == "DaemonSet" if owners else False,
            native_group=(spec.get("schedulingGroup") or {}).get("podGroupName", ""),
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
            refusal=_trouble(scheduled) if refused else None,
            claim_names=tuple(
                (claim["name"], claim.get("resourceClaimName", ""))
                for claim in status.get("resourceClaimStatuses") or ()
            ),
            extended_claim=(status.get("extendedResourceClaimStatus") or {}).get("resourceClaimName", ""),
            placement=annotations.get(names.PLACEMENT, "") if member else "",
            pinned=annotations.get(names.NODE, "") if member else "",
            progress=_progress(annotations, status, conditions)
            if member and "nodeName" in spec
            else _NO_PROGRESS,
        )


_PHASES = {phase.value: phase for phase in PodPhase}


def _trouble(source: Json) -> Trouble:
    return Trouble(source.get("reason", ""), source.get("message", "")[:400])


def _time(text: str | None) -> float | None:
    try:
        return parse_time(text) if text else None
    except (ValueError, OverflowError):
        return None


def _succeeded_before(status: Json, condition: Json) -> bool:
    """Whether the pod had succeeded before the condition was set: a drain marks finished pods too."""
    marked = _time(condition.get("lastTransitionTime"))
    ends = [
        _time(((container.get("state") or {}).get("terminated") or {}).get("finishedAt"))
        for container in status.get("containerStatuses") or ()
    ]
    if status.get("phase") != PodPhase.SUCCEEDED or marked is None or not ends:
        return False
    return all(end is not None and end < marked for end in ends)


def _unhealthy_devices(containers: tuple[Json, ...]) -> tuple[str, ...]:
    found = {
        device.get("resourceID", "")
        for container in containers
        for resource in container.get("allocatedResourcesStatus") or ()
        for device in resource.get("resources") or ()
        if device.get("health") == "Unhealthy"
    }
    return tuple(sorted(found))


def _progress(annotations: dict[str, str], status: Json, conditions: dict[str, Json]) -> Progress:
    def holds(kind: str) -> bool:
        return kind in conditions and conditions[kind].get("status") == "True"

    waiting, exit_codes, starts, recovering = None, [], [], False
    containers = (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ()))
    for container in containers:
        state, earlier = container.get("state") or {}, container.get("lastState") or {}
        recovering = recovering or bool((earlier.get("terminated") or {}).get("exitCode"))
        if "waiting" in state:
            if waiting is None or waiting.reason == "PodInitializing":
                waiting = _trouble(state["waiting"])
            state = earlier
        if code := (state.get("terminated") or {}).get("exitCode"):
            exit_codes.append(code)
        if started := _time((state.get("running") or state.get("terminated") or {}).get("startedAt")):
            starts.append(started)
    reason, sandbox = status.get("reason", ""), "PodReadyToStartContainers"
    mark = conditions["DisruptionTarget"] if holds("DisruptionTarget") else {}
    # A kubelet that evicts a pod for exceeding its own storage limit sets no condition.
    evicted = reason == "Evicted" or (bool(mark) and not _succeeded_before(status, mark))
    rejected = _trouble(status) if reason.startswith(_KUBELET_REFUSALS) else None
    # A kubelet that refuses a pod drops its conditions, and leaves only a start time.
    refused_at = _time(status.get("startTime")) if rejected else None
    return Progress(
        ready=holds("Ready"),
        bound_at=_time(conditions["PodScheduled"].get("lastTransitionTime"))
        if holds("PodScheduled")
        else refused_at,
        started_at=max(starts, default=None),
        sandbox_ready=holds(sandbox) if sandbox in conditions else None,
        waiting=waiting,
        crashing=bool(exit_codes) and waiting is not None and waiting.reason == "CrashLoopBackOff",
        recovering=recovering,
        exit_codes=tuple(exit_codes),
        evicted=evicted,
        eviction=_trouble(mark or status) if evicted else None,
        evicted_at=_time(mark.get("lastTransitionTime")) if evicted else None,
        rejected=rejected,
        unhealthy_devices=_unhealthy_devices(containers),
        reported=annotations.get(names.PROGRESS, "").strip().lower(),
        checkpointed_at=_time(annotations.get(names.CHECKPOINTED_AT, "").strip()),
        checkpoint_failed_at=_time(annotations.get(names.CHECKPOINT_FAILED_AT, "").strip()),
        heartbeat=Heartbeat.from_annotations(annotations),
        heartbeat_seconds=annotations.get(names.HEARTBEAT_SECONDS, ""),
        evict_at=annotations.get(names.EVICT_AT, ""),
    )
