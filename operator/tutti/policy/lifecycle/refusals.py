"""Members that the scheduler or kubelet refuses. They are pinned, so waiting will not move them."""

from tutti.model.gang_spec import OnPartialStart
from tutti.model.phases import Cause, Phase
from tutti.model.pods import Pod
from tutti.policy.lifecycle import node_failures
from tutti.policy.lifecycle.active import act_on_partial_start
from tutti.policy.lifecycle.context import StepContext, StepInputs
from tutti.policy.lifecycle.diagnosis import trouble_of
from tutti.policy.lifecycle.steps import DeletePods
from tutti.policy.quorum import lacking_beside
from tutti.policy.world import World

# kube-scheduler gives up binding a pod after this long, for volumes and for devices alike.
_PROVISIONING_SECONDS = 600.0


def handle_refusals(context: StepContext, inputs: StepInputs) -> None:
    """After `--backstop-seconds`, delete refused members, or apply `onPartialStart` if they are needed."""
    gang, state = context.gang, context.state
    unbound = [pod for pod in gang.placed if pod.refusal and pod.pinned and not pod.node]
    state.provisioning_since = {
        pod.uid: since for pod in unbound if (since := state.provisioning_since.get(pod.uid))
    }
    refused = [pod for pod in unbound if not _is_excused(context, inputs, pod)]
    rejected = _unreplaced_rejections(context)
    # Brief refusals are normal, and a scheduler that still binds members may just not be back to this one.
    bound = sum(bool(pod.node) for pod in gang.placed)
    if not refused and not rejected:
        state.refused_since = None
    elif state.refused_since is None or bound > state.bound_pods:
        state.refused_since = context.now
    state.bound_pods = bound
    if state.refused_since is None or not context.has_lasted(state.refused_since, inputs.backstop_seconds):
        return
    first = (*refused, *rejected)[0]
    message = f"{first.name} was refused on node {first.node or first.pinned}: {trouble_of(first)}"
    node_failures.avoid_nodes_of(context, (*refused, *rejected))
    if _can_go_on_without(context, refused):
        if refused:
            context.step.disrupts = True
            context.add_effect(DeletePods(tuple(refused)))
            context.set_reason(
                Cause.MEMBER_REFUSED, f"{message}; it is deleted, so that it can be replaced.", warning=True
            )
    else:
        act_on_partial_start(context, Cause.MEMBER_REFUSED, message)


def _is_excused(context: StepContext, inputs: StepInputs, pod: Pod) -> bool:
    """Whether the scheduler may be waiting for a volume or device, which leaves an old refusal on the pod."""
    if not _is_provisioning(pod, inputs.world):
        return False
    since = context.state.provisioning_since.setdefault(pod.uid, context.now)
    if context.is_past(since + _PROVISIONING_SECONDS):
        return False
    # A provisioner that gives up changes only the claim, which does not step the gang.
    context.is_past(context.now + max(1.0, inputs.backstop_seconds))
    return True


def _is_provisioning(pod: Pod, world: World) -> bool:
    volumes = (ref.claim_name(pod.name) for ref in pod.needs.volumes)
    grants = (
        grant for claim in world.claims_of(pod) if claim.allocation for grant in claim.allocation.grants
    )
    return any((pod.namespace, name) in world.provisioning_volumes for name in volumes) or any(
        grant.binding_conditions for grant in grants
    )


def _unreplaced_rejections(context: StepContext) -> list[Pod]:
    gang = context.gang
    if context.status.phase is not Phase.ADMITTED:
        return []
    rejected = [
        pod for pod in (*gang.incidents, *gang.pods) if pod.progress.rejected and gang.of_this_attempt(pod)
    ]
    return rejected if rejected and lacking_beside(gang, gang.placed).size else []


def _can_go_on_without(context: StepContext, refused: list[Pod]) -> bool:
    # A gang that has been whole keeps its grace period for finding a replacement.
    if context.status.phase is Phase.RUNNING or context.spec.on_partial_start is OnPartialStart.ALERT:
        return True
    gone = {pod.uid for pod in refused}
    others = [pod for pod in context.gang.placed if pod.uid not in gone]
    return not lacking_beside(context.gang, others).size
