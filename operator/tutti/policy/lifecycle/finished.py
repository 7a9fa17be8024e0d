"""A Succeeded, Failed or Cancelled gang, which new pods may start again."""

from tutti.model.phases import Phase, Trigger
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.pending import resumed_by_user


def step_finished(context: StepContext) -> None:
    gang, status = context.gang, context.status
    if gang.waiting and not (gang.workload and gang.workload.finished) and _is_wanted_again(context):
        controllers = {pod.owner.uid for pod in gang.succeeded if pod.owner}
        goes_on = any(pod.owner and pod.owner.uid in controllers for pod in gang.waiting)
        if status.phase is Phase.SUCCEEDED and goes_on and not status.stopped:
            context.transition(Trigger.CONTINUE)
            context.set(finished_at=None, timeline=status.timeline[:-1])
        else:
            restart_with_full_retries(context)
            if status.phase is not Phase.CANCELLED and not status.stopped:
                context.set(first_attempt_of_run=context.status.attempt)


def restart_with_full_retries(context: StepContext) -> None:
    endings.requeue(context)
    context.set(retries=0, runtime_seconds=0.0)


def _is_wanted_again(context: StepContext) -> bool:
    """Whether the gated pods of a finished gang mean that its user wants it to run again."""
    status = context.status
    if status.stopped:
        return resumed_by_user(context)
    if status.phase is not Phase.CANCELLED and status.reason is None:
        return True
    # Tutti ended this job. A controller that it cannot stop makes pods anyway, so only bare pods count.
    return any(
        pod.owner is None and pod.created + 1 > (status.finished_at or 0) for pod in context.gang.waiting
    )
