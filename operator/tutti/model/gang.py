"""A gang: a PodGroup together with its pods and the workload that it was derived from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tutti.model import names
from tutti.model.gang_spec import Membership, PodGroupSpec
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.phases import Phase, Stage
from tutti.model.placement import attempt_of
from tutti.model.pods import Pod, PodPhase
from tutti.model.priorities import PriorityClass
from tutti.model.priority_grant import Lift, PriorityGrant
from tutti.model.workload import RolePlan, Workload


@dataclass(frozen=True)
class Gang:
    """A snapshot of one gang. A new one is made whenever a part changes, so `is` tells whether any did."""

    group: PodGroup
    pods: tuple[Pod, ...]
    workload: Workload | None = None
    roles: tuple[RolePlan, ...] = ()
    """What the workload will create for this gang, if it says."""
    incidents: tuple[Pod, ...] = ()
    """Pods as they were when they failed or were evicted. They may be gone a moment later."""
    grants: tuple[PriorityGrant, ...] = ()
    """Those that name it, in its queue or one above, whether or not they have lapsed."""
    lift: Lift | None = None
    """Set while one of them lifts it above its queue's ceiling."""

    @property
    def uid(self) -> str:
        return self.group.uid

    @property
    def key(self) -> str:
        return self.group.key

    @property
    def spec(self) -> PodGroupSpec:
        return self.group.spec

    @property
    def status(self) -> PodGroupStatus:
        return self.group.status

    @property
    def being_removed(self) -> bool:
        """Whether the PodGroup or its workload is being deleted, or that workload is gone or not seen yet."""
        if self.workload:
            return self.group.deleting or self.workload.deleting
        derived = self.group.owner is not None and names.WORKLOAD_ID in self.group.labels
        return self.group.deleting or derived

    @property
    def is_single_pod(self) -> bool:
        """Whether this is a gang of one: a pod that joined no gang, and only waits for quota as one."""
        return self.workload is not None and self.workload.ref.kind == "Pod"

    @cached_property
    def live(self) -> tuple[Pod, ...]:
        """Pods that have not ended and are not being deleted."""
        return tuple(pod for pod in self.pods if not pod.finished and not pod.deleting)

    @cached_property
    def waiting(self) -> tuple[Pod, ...]:
        """Live pods behind the gate that no committed placement covers."""
        committed = self.status.placements
        return tuple(pod for pod in self.live if pod.gated and pod.placement not in committed)

    @cached_property
    def placed(self) -> tuple[Pod, ...]:
        """Live pods that are ungated, or committed and about to be."""
        committed = self.status.placements
        return tuple(pod for pod in self.live if not pod.gated or pod.placement in committed)

    @cached_property
    def running(self) -> tuple[Pod, ...]:
        """Placed pods that are members by `spec.membership`."""
        return tuple(pod for pod in self.placed if self._is_member(pod))

    @cached_property
    def succeeded(self) -> tuple[Pod, ...]:
        """Pods that ended well in this attempt, or earlier under a controller that will not redo them."""
        controllers = {pod.owner.uid for pod in self.pods if pod.owner and not pod.finished}
        keeping = {role.name for role in self.roles if role.keeps_succeeded}

        def is_kept(pod: Pod) -> bool:
            if self.roles:
                return pod.role in keeping
            same_run = attempt_of(pod.placement) >= self.status.first_attempt_of_run
            return pod.owner is not None and (same_run or pod.owner.uid in controllers)

        done = (pod for pod in self.pods if pod.phase is PodPhase.SUCCEEDED)
        return tuple(pod for pod in done if self.of_this_attempt(pod) or is_kept(pod))

    @cached_property
    def role_minimums(self) -> dict[str, int]:
        minimums: Counter[str] = Counter()
        for role in self.spec.roles or ():
            minimums[role.name.lower()] += role.min_member
        return dict(minimums)

    @property
    def started_at(self) -> float | None:
        """Since when the members of this attempt have run. None if they do not yet."""
        status = self.status
        starts = (e.at for e in status.timeline if e.stage is Stage.STARTED and e.attempt == status.attempt)
        return next(starts, status.admitted_at if status.phase is Phase.RUNNING else None)

    def asked_priority(self, classes: Mapping[str, PriorityClass]) -> int:
        """That of its PriorityClass, or else of its highest pod."""
        if named := classes.get(self.spec.priority_class_name or ""):
            return named.value
        return max((pod.priority for pod in self.live or self.pods), default=0)

    def of_this_attempt(self, pod: Pod) -> bool:
        """Whether the pod was ungated in the current attempt. One that Tutti never placed is of the first."""
        return not pod.gated and (attempt_of(pod.placement) or 1) == self.status.attempt

    def _is_member(self, pod: Pod) -> bool:
        if pod.phase is not PodPhase.RUNNING or pod.progress.crashing:
            return False
        if self.spec.membership is Membership.READY:
            return pod.progress.ready
        if self.spec.membership is Membership.REPORTED:
            return pod.progress.reported in ("rendezvous", "computing")
        return True
