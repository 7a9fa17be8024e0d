"""Which ordinary pods a gang may preempt: those that kube-scheduler would have preempted for a member.

Only the members' own priority and `preemptionPolicy` give that right, as anybody may name any PriorityClass
in a PodGroup.
"""

from collections.abc import Collection, Iterable, Sequence

from tutti.fit.demand import Demand
from tutti.model.pods import Pod
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling.amounts import asks_for_devices
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.world import World

_NAME_LABEL = "app.kubernetes.io/name"


def outranks_ordinary_pods(world: World, request: Request) -> bool:
    """False if the request may preempt no ordinary pod in the cluster."""
    return _outranks_any(world, request, request.demand.pods, request.pod_priority)


def preemptible_now(world: World, request: Request, pods: Iterable[Pod]) -> list[Pod]:
    """Those of the pods that may be preempted for the request's pods that exist."""
    if not outranks_ordinary_pods(world, request):
        return []
    lowest = min(pod.priority for pod in request.demand.pods)
    below = _below(world, pods, min(request.pod_priority, request.priority))
    # A pod that only the members with devices outrank must not go for the sake of the others.
    return [pod for pod in below if pod.priority < lowest or asks_for_devices(pod)]


def preemptible_later(world: World, request: Request, stage: Demand) -> list[Pod]:
    """The pods in the way of these stand-ins that are sure to be preempted once the members exist.

    Preempting them sooner would be in vain: a stand-in cannot be nominated, so their replacements would take
    the room again.
    """
    if not _is_sure_to_preempt(world, request, stage.pods):
        return []
    return _preemptible_by(world, request, stage.pods, world.simulator.holders(stage))


def counts_on_preemption(world: World, request: Request) -> bool:
    """True if the stand-ins of the request's first stage may be planned on room that is not free."""
    pods = request.demand.pods
    if not (pods and pods[-1].planned):
        return False
    return _is_sure_to_preempt(world, request, [pod for pod in pods if pod.planned])


def blocking_stand_ins(world: World, request: Request, pending: Collection[Pod]) -> set[str]:
    """The UIDs of those pending pods that would keep any room they got from members that are yet to exist."""
    stand_ins = [pod for pod in request.demand.pods if pod.planned]
    stand_ins += [pod for stage in request.later for pod in stage.pods]
    if not stand_ins:
        return set()
    is_sure = _is_sure_to_preempt(world, request, stand_ins)
    harmless = _preemptible_by(world, request, stand_ins, pending) if is_sure else []
    return {pod.uid for pod in pending} - {pod.uid for pod in harmless}


def keeps_devices(pod: Pod) -> bool:
    """True if the pod is never preempted for its DRA devices.

    kube-scheduler preempts nobody for one, and their users count on that. A negative priority is how a pod
    says that it only fills idle room.
    """
    return pod.priority >= 0 and bool(pod.resource_claims)


def _is_sure_to_preempt(world: World, request: Request, members: Sequence[Pod]) -> bool:
    is_automatic = request.queue.spec.eviction_mode is EvictionMode.AUTOMATIC
    return is_automatic and _outranks_any(world, request, members, min(pod.priority for pod in members))


def _preemptible_by(world: World, request: Request, members: Sequence[Pod], pods: Iterable[Pod]) -> list[Pod]:
    priority = min(request.priority, *(pod.priority for pod in members))
    return [pod for pod in _below(world, pods, priority) if not keeps_devices(pod)]


def _outranks_any(world: World, request: Request, members: Sequence[Pod], priority: int) -> bool:
    # The gang's priority is within its queue's ceiling.
    if not request.may_preempt or not world.has_ordinary_pods_below(min(priority, request.priority)):
        return False
    return all(pod.may_preempt for pod in members)


def _below(world: World, pods: Iterable[Pod], priority: int) -> list[Pod]:
    return [
        pod
        for pod in pods
        # Most members have a placement, which is quicker to read than their labels.
        if pod.priority < priority
        and not (pod.placement or pod.gang or pod.deleting or pod.planned or pod.static)
        # Without the operator, nobody would start the gang or end its hold.
        if not (pod.namespace == world.home and pod.labels.get(_NAME_LABEL) == "tutti")
    ]
