"""Members that the scheduler or the kubelet turns away. They are pinned, so waiting will not move them."""

from tutti.model.gang_spec import OnPartialStart
from tutti.model.gang_status import MAX_NAMED
from tutti.model.phases import Cause, Phase
from tutti.model.pods import Pod
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.active import act_on_partial_start
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.diagnosis import trouble_of
from tutti.policy.lifecycle.steps import DeletePods
from tutti.policy.quorum import due_quorum
from tutti.policy.world import World


def handle_refusals(turn: StepContext, world: World, seconds: float) -> None:
    gang, memory = turn.gang, turn.memory
    unbound = (pod for pod in gang.placed if pod.refusal and pod.pinned and not pod.node)
    refused = [pod for pod in unbound if not _binds_slowly(pod, world)]
    rejected = _unreplaced_rejections(turn)
    # Brief refusals are normal, and a scheduler that still binds members may just not be back to this one.
    bound = sum(bool(pod.node) for pod in gang.placed)
    if not refused and not rejected:
        memory.refused_since = None
    elif memory.refused_since is None or bound > memory.bound:
        memory.refused_since = turn.now
    memory.bound = bound
    if memory.refused_since is None or not turn.is_past(memory.refused_since + seconds):
        return
    first = (*refused, *rejected)[0]
    message = f"{first.name} was refused on node {first.node or first.pinned}: {trouble_of(first)}"
    endings.avoid_nodes_of(turn, (*refused, *rejected))
    if _can_go_on_without(turn, refused):
        if refused:
            turn.step.disrupts = True
            turn.do(DeletePods(tuple(refused)))
            turn.say(
                Cause.MEMBER_REFUSED, f"{message}; it is deleted, so that it can be replaced.", warning=True
            )
    else:
        act_on_partial_start(turn, Cause.MEMBER_REFUSED, message)


def avoid_rejecting_nodes(turn: StepContext) -> None:
    """At once, since a controller may replace a rejected pod long before the backstop acts."""
    pods = (*turn.gang.incidents, *turn.gang.pods)
    nodes = {pod.node for pod in pods if pod.progress.rejected and turn.gang.of_this_attempt(pod)}
    if len(turn.status.avoid_nodes) < MAX_NAMED or nodes.isdisjoint(turn.status.avoid_nodes):
        endings.avoid(turn, nodes.difference(turn.status.avoid_nodes))


def _binds_slowly(pod: Pod, world: World) -> bool:
    """An old refusal stays on a pod while the scheduler waits for its volume or its device to be attached."""
    volumes = (f"{pod.name}-{ref.name}" if ref.ephemeral else ref.name for ref in pod.needs.volumes)
    grants = (
        grant for claim in world.claims_of(pod) if claim.allocation for grant in claim.allocation.grants
    )
    return any((pod.namespace, name) in world.unbound_volumes for name in volumes) or any(
        grant.binding_conditions for grant in grants
    )


def _unreplaced_rejections(turn: StepContext) -> list[Pod]:
    gang = turn.gang
    if turn.status.phase is not Phase.ADMITTED:
        return []
    rejected = [
        pod for pod in (*gang.incidents, *gang.pods) if pod.progress.rejected and gang.of_this_attempt(pod)
    ]
    return rejected if rejected and due_quorum(gang).less((*gang.placed, *gang.succeeded)).size else []


def _can_go_on_without(turn: StepContext, refused: list[Pod]) -> bool:
    # A gang that has been whole keeps its grace period for finding a replacement.
    if turn.status.phase is Phase.RUNNING or turn.spec.on_partial_start is OnPartialStart.ALERT:
        return True
    gone = {pod.uid for pod in refused}
    others = [pod for pod in turn.gang.placed if pod.uid not in gone]
    return not due_quorum(turn.gang).less((*others, *turn.gang.succeeded)).size
