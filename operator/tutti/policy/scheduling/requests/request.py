"""What a gang asks to have placed now, or why it cannot ask yet."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

from tutti.fit.demand import Demand
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_status import RefusingNode
from tutti.model.phases import ACTIVE, Phase, Reason, Stage
from tutti.model.pods import Pod
from tutti.model.revisions import is_recreated
from tutti.model.wording import out_of, plural
from tutti.policy.lifecycle.node_failures import nodes_to_avoid
from tutti.policy.lifecycle.refusing_nodes import nodes_in_backoff
from tutti.policy.quorum import Quorum, due_counts
from tutti.policy.scheduling.requests import services
from tutti.policy.scheduling.requests.min_resources import covered_pods, min_resources_of
from tutti.policy.scheduling.requests.queue_config import (
    QueueConfig,
    QueueConfigs,
    expected_duration,
    is_unreclaimable,
)
from tutti.policy.scheduling.requests.stages import PlannedStage, counts_to_come, lacking_now, plan_stages
from tutti.policy.scheduling.requests.topology import in_whole_segments, topology_fields
from tutti.policy.verdicts import Wait
from tutti.policy.world import World


class Purpose(IntEnum):
    """Why a gang asks for capacity, in the order in which requests are served."""

    REPLENISH = 0  # replacements, and stages that have fallen due
    CONTINUE = 1  # the next pods of a job with more completions than parallelism, or within minResources
    START = 2  # also the new pods of a service that is scaled up
    GROW = 3


@dataclass(frozen=True)
class Request:
    """The pods that a gang asks to have placed now, with its queue and priority."""

    gang: Gang
    queue: QueueConfig
    purpose: Purpose
    demand: Demand
    later: tuple[PlannedStage, ...] = ()
    """Stages that begin only when some of the demand's roles have ended."""
    priority: int = 0
    may_preempt: bool = False
    min_resources: dict[str, int] = field(default_factory=dict)
    """The gang's minResources, if this is its start."""
    is_covered: bool = False
    """True if the pods take only what the gang keeps already, as its minResources."""

    @cached_property
    def refusing_nodes(self) -> tuple[RefusingNode, ...]:
        """The nodes that the gang keeps off for now, because their kubelet refused a member."""
        return nodes_in_backoff(self.gang)

    @property
    def unreclaimable(self) -> bool:
        """True if no other queue could take back what the request is given."""
        return is_unreclaimable(self.gang, self.queue)

    @property
    def is_extra(self) -> bool:
        """True if the gang runs without these pods. Then they may evict only to reclaim a guarantee."""
        return self.purpose in (Purpose.CONTINUE, Purpose.GROW)

    @cached_property
    def pod_priority(self) -> int:
        """The lowest of its pods' own priorities, which is all that kube-scheduler goes by."""
        return min((pod.priority for pod in self.demand.pods if not pod.planned), default=0)

    @cached_property
    def pods_created(self) -> float:
        """When the oldest of its pods was created."""
        return min((pod.created for pod in self.demand.pods if not pod.planned), default=math.inf)

    def comes_after(self, pod: Pod) -> bool:
        """True if kube-scheduler would serve this pending pod before the request's pods."""
        return (-pod.priority, pod.created) <= (-self.pod_priority, self.pods_created)

    @property
    def duration(self) -> float | None:
        """For how many seconds the gang expects to run. None if unknown, or if this is not its start."""
        return expected_duration(self.gang) if self.gang.status.phase is Phase.PENDING else None

    def kept_off(self, nodes: frozenset[str]) -> "Request":
        """The same request, for the nodes other than these."""
        barred = self.demand.except_nodes | nodes
        return replace(self, demand=replace(self.demand, except_nodes=barred)) if nodes else self

    def signature(self) -> object:
        """A value that is equal for requests that must get the same answer."""
        demand = self.demand
        return (
            (self.gang.spec, self.queue, self.purpose, self.priority, self.may_preempt, self.is_covered),
            (demand.minimum, demand.maximum, demand.role_minimums, demand.avoid_nodes, demand.beside),
            (self.refusing_nodes, demand.ranks),
            [(pod.uid, pod.needs) for pod in demand.pods],
            [(pod.uid, pod.needs) for stage in self.later for pod in stage.pods],
        )


def rank_of(gang: Gang, priority: int) -> tuple[int, float, float, str]:
    """The sort key within a queue. The age is the PodGroup's, so an evicted gang keeps its place."""
    first = gang.status.timeline[0] if gang.status.timeline else None
    # Creation times are whole seconds.
    seen = first.at if first and first.stage is Stage.SUBMITTED and first.attempt == 1 else math.inf
    return (-priority, gang.group.created, seen, gang.key)


def is_schedulable(gang: Gang) -> bool:
    """Whether pods of the gang may be placed at all. If not, the lifecycle says why."""
    status, workload = gang.status, gang.workload
    if gang.being_removed or (status.phase is not Phase.PENDING and status.phase not in ACTIVE):
        return False
    if workload and (workload.suspended or workload.finished):
        return False
    # The lifecycle clears both when the backoff ends.
    return not status.stopped and status.retry_at is None


def request_of(world: World, configs: QueueConfigs, gang: Gang) -> Request | Wait | None:
    """The gang's request, or a `Wait` if it cannot ask yet. None if it has nothing to place."""
    starting = gang.status.phase is Phase.PENDING
    if not starting and not gang.waiting:
        return None
    if services.awaits_revision(gang):
        return Wait(Reason.WAITING_FOR_MEMBERS, "Its pods are being replaced by those of a new revision.")
    queue, lacking = configs.queue_of(gang), lacking_now(gang)
    purpose = Purpose.START if starting else _purpose_while_running(gang, lacking)
    planned_as = gang if starting or is_recreated(gang) else None
    if not lacking.size and (larger := services.scaled_up(gang)):
        purpose, lacking, planned_as = Purpose.START, lacking_now(larger), larger
    elif lacking.size and services.replaces_singly(gang):
        lacking = Quorum(1, {})
    is_whole = not starting and purpose is not Purpose.REPLENISH
    if is_whole and (covered := _covered(world, configs, gang, queue)):
        return covered
    if purpose >= Purpose.START and (wait := configs.rejection(gang, queue)):
        return wait
    if not lacking.size:
        if not gang.waiting:
            return None if gang.placed else _too_few_pods(gang, Quorum(1, {}), ())
        lacking = Quorum(1, {})
    lacking = _with_native_groups(gang, lacking)
    ungated = tuple(pod for pod in gang.waiting if len(pod.gates) == 1)
    if lacking.less(ungated).size:
        return _too_few_pods(gang, lacking, ungated)
    ready = tuple(pod for pod in ungated if not _missing_claim(world, pod))
    if lacking.less(ready).size:
        return _too_few_claims(world, ungated, len(ready))
    whole = in_whole_segments(world.simulator.nodes, gang, ready, lacking)
    if isinstance(whole, Wait):
        return whole
    ready, lacking = whole
    planned, *later = plan_stages(gang, counts_to_come(planned_as, lacking) if planned_as else {})
    return Request(
        gang=gang,
        queue=queue,
        purpose=purpose,
        demand=_demand(gang, queue, purpose, lacking, ready, planned.pods),
        later=tuple(stage for stage in later if stage.pods),
        priority=configs.priority(gang, queue),
        may_preempt=configs.may_preempt(gang),
        min_resources=min_resources_of(world.simulator, gang) if starting else {},
    )


def _with_native_groups(gang: Gang, lacking: Quorum) -> Quorum:
    """kube-scheduler starts no pod of a native PodGroup while another is gated, so all go together."""
    if not any(pod.native_group for pod in gang.waiting):
        return lacking
    to_come = sum(due_counts(gang).values()) - len(gang.placed) - len(gang.succeeded)
    return replace(lacking, total=max(lacking.total, len(gang.waiting), to_come))


def _covered(world: World, configs: QueueConfigs, gang: Gang, queue: QueueConfig) -> Request | None:
    """The request for the waiting pods that the gang's minResources cover. None if there are none."""
    if not gang.spec.min_resources or any(pod.native_group for pod in gang.waiting):
        return None
    ready = [pod for pod in gang.waiting if len(pod.gates) == 1 and not _missing_claim(world, pod)]
    if not (pods := covered_pods(world.simulator, gang, ready)):
        return None
    demand = demand_for(gang, queue, pods, 1)
    return Request(
        gang, queue, Purpose.CONTINUE, demand, priority=configs.priority(gang, queue), is_covered=True
    )


def demand_for(gang: Gang, queue: QueueConfig, pods: tuple[Pod, ...], minimum: int, **more: Any) -> Demand:
    """A demand for these pods, limited by the gang's queue, its topology and the nodes that it avoids."""
    return Demand(
        pods=pods,
        minimum=minimum,
        pool=dict(queue.pool),
        avoid_nodes=nodes_to_avoid(gang),
        device_models=gang.spec.device_models,
        running=tuple(gang.placed),
        **topology_fields(gang),
        **more,
    )


def _purpose_while_running(gang: Gang, lacking: Quorum) -> Purpose:
    if lacking.size:
        return Purpose.REPLENISH
    return Purpose.CONTINUE if len(gang.placed) < gang.spec.min_member else Purpose.GROW


def _demand(
    gang: Gang,
    queue: QueueConfig,
    purpose: Purpose,
    lacking: Quorum,
    ready: tuple[Pod, ...],
    planned: tuple[Pod, ...],
) -> Demand:
    minimum = lacking.size + len(planned)
    next_wave = max(minimum, gang.spec.min_member - len(gang.placed))
    maximum = {Purpose.REPLENISH: minimum, Purpose.CONTINUE: next_wave}.get(purpose)
    roles = Counter(lacking.roles) + Counter(pod.role for pod in planned)
    return demand_for(gang, queue, ready + planned, minimum, role_minimums=dict(roles), maximum=maximum)


def _too_few_pods(gang: Gang, lacking: Quorum, ungated: tuple[Pod, ...]) -> Wait:
    absent, have = lacking.less(gang.waiting), len(gang.placed) + len(gang.succeeded)
    if absent.total or (absent.size and not absent.roles):
        message = f"{out_of(have + len(gang.waiting), have + lacking.size, 'pod', 'exist')}."
    elif absent.essential:
        message = f"The pod {min(absent.essential)}, at which the others meet, does not exist."
    elif absent.roles:
        role = min(absent.roles)
        made = sum(pod.role == role for pod in gang.live)
        message = f"{out_of(made, made + absent.roles[role], 'pod', 'exist', f'of role {role}')}."
    else:
        gate = min(gate for pod in gang.waiting for gate in pod.gates if gate != names.GATE)
        held = len(gang.waiting) - len(ungated)
        message = (
            f"{out_of(held, len(gang.waiting), 'pod', 'are still held')} by another scheduling gate, {gate}."
        )
    return Wait(Reason.WAITING_FOR_MEMBERS, message)


def _missing_claim(world: World, pod: Pod) -> str:
    """Describes a claim that the pod needs and does not have. Empty if it has them all."""
    for ref in pod.needs.claims:
        name = pod.claim_name(ref)
        if name == "":
            continue  # Kubernetes found that it needs none
        claim = world.claims.get((pod.namespace, name or ""))
        if claim and not claim.deleting:
            continue
        if ref.claim_name:
            return f"ResourceClaim {name} {'is being deleted' if claim else 'does not exist'}"
        return f"none has been made yet from ResourceClaimTemplate {ref.template_name}; check that it exists"
    return ""


def _too_few_claims(world: World, pods: tuple[Pod, ...], ready: int) -> Wait:
    cause = next(missing for pod in pods if (missing := _missing_claim(world, pod)))
    return Wait(
        Reason.WAITING_FOR_CLAIMS, f"Claims are ready for {ready} of {plural(len(pods), 'pod')}: {cause}."
    )
