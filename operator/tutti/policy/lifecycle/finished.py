"""A Succeeded, Failed or Cancelled gang: it may be started again, or expire."""

from tutti.model.phases import Phase, Trigger
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.pending import resumed_by_user
from tutti.policy.lifecycle.steps import Expire

_REMAKING_SECONDS = 30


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
        return
    time_to_live = _time_to_live(context)
    if time_to_live is not None and context.is_past((status.finished_at or context.now) + time_to_live):
        context.add_effect(Expire())


def _time_to_live(context: StepContext) -> int | None:
    """Pods behind the gate need their PodGroup: it says why they wait, and `tutti retry` starts them."""
    seconds, workload = context.spec.ttl_seconds_after_finished, context.gang.workload
    if seconds is None or (workload and workload.finished):
        return seconds
    if context.gang.waiting:
        return None
    # Tutti ended it and could not stop its controller, so such pods may be about to come.
    unstopped = workload and not workload.stoppable and context.status.reason and not context.status.stopped
    return max(seconds, _REMAKING_SECONDS) if unstopped else seconds


def restart_with_full_retries(context: StepContext) -> None:
    endings.requeue(context)
    context.set(retries=0)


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
