"""`spec.policies`: what a member's failure, eviction or completion does to the whole job."""

from tutti.model.gang import Gang
from tutti.model.gang_spec import LifecyclePolicy, PolicyAction, PolicyEvent
from tutti.model.phases import Cause, Phase
from tutti.model.pods import Pod, PodPhase
from tutti.policy.lifecycle import endings, node_failures, services
from tutti.policy.lifecycle.context import StepContext, StepInputs


def apply_policies(context: StepContext, inputs: StepInputs) -> None:
    """Carry out the first policy whose event has happened. None applies to a suspended workload."""
    if context.suspended_by_user:
        return
    for policy in context.spec.policies or ():
        event, pods = _match(policy, context)
        if not event:
            continue
        match policy.action:
            case PolicyAction.RESTART:
                node_failures.avoid_nodes_of(context, pods)
                endings.stop_and_retry(context, Cause.POLICY, f"{event}, and its policy is Restart")
            case PolicyAction.CANCEL:
                endings.stop(context, Cause.POLICY, f"{event}, and its policy is Cancel.", Phase.CANCELLED)
            case PolicyAction.COMPLETE:
                endings.stop(context, Cause.POLICY, f"{event}, and its policy is Complete.", Phase.SUCCEEDED)
        return


def _match(policy: LifecyclePolicy, context: StepContext) -> tuple[str, list[Pod]]:
    """The policy's event in words, and the pods at fault. The words are empty if it has not happened."""
    gang, role = context.gang, policy.role.lower() if policy.role else None
    pods = [
        pod for pod in (*gang.incidents, *gang.pods) if gang.of_this_attempt(pod) and role in (None, pod.role)
    ]
    if policy.event is PolicyEvent.ROLE_COMPLETED:
        done = next((name for name in sorted({pod.role for pod in pods}) if _has_completed(name, gang)), None)
        return ("" if done is None else f"Role {done} completed" if done else "Its pods completed"), []
    if policy.event is PolicyEvent.POD_EVICTED:
        evicted = [pod for pod in pods if pod.was_evicted]
        return (f"{evicted[0].name} was evicted" if evicted else ""), evicted
    for pod in pods:
        if services.came_with_change(context, pod):
            continue  # A broken revision must not stop the pods that serve.
        codes = [
            code for code in pod.progress.exit_codes if not policy.exit_codes or code in policy.exit_codes
        ]
        # A pod that is deleted or evicted fails too, but not by its own doing.
        failed = pod.phase is PodPhase.FAILED or pod.progress.crashing
        if failed and not pod.deleting and not pod.progress.evicted and (codes or not policy.exit_codes):
            return f"{pod.name} failed" + (f" with exit code {codes[0]}" if codes else ""), [pod]
    return "", []


def _has_completed(role: str, gang: Gang) -> bool:
    succeeded = sum(pod.role == role for pod in gang.succeeded)
    if not succeeded or any(pod.role == role for pod in gang.live):
        return False
    plan = next((plan for plan in gang.roles if plan.name == role), None)
    if plan:
        return plan.count == 0 if plan.counts_down else succeeded >= plan.count
    failed = any(p.role == role and p.phase is PodPhase.FAILED and gang.of_this_attempt(p) for p in gang.pods)
    return succeeded >= gang.role_minimums[role] if role in gang.role_minimums else not failed
