"""A Succeeded, Failed or Cancelled gang: it may be started again, or expire."""

from tutti.model.phases import Phase, Trigger
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.pending import resumed_by_user
from tutti.policy.lifecycle.steps import Expire

_REMAKING_SECONDS = 30


def step_finished(turn: StepContext) -> None:
    gang, status = turn.gang, turn.status
    if gang.waiting and not (gang.workload and gang.workload.finished) and _is_wanted_again(turn):
        controllers = {pod.owner.uid for pod in gang.succeeded if pod.owner}
        goes_on = any(pod.owner and pod.owner.uid in controllers for pod in gang.waiting)
        if status.phase is Phase.SUCCEEDED and goes_on and not status.stopped:
            turn.move(Trigger.CONTINUE)
            turn.set(finished_at=None, timeline=status.timeline[:-1])
        else:
            start_afresh(turn)
            if status.phase is not Phase.CANCELLED and not status.stopped:
                turn.set(first_attempt_of_run=turn.status.attempt)
        return
    time_to_live = _time_to_live(turn)
    if time_to_live is not None and turn.is_past((status.finished_at or turn.now) + time_to_live):
        turn.do(Expire())


def _time_to_live(turn: StepContext) -> int | None:
    """Pods behind the gate need their PodGroup: it says why they wait, and `tutti retry` starts them."""
    seconds, workload = turn.spec.ttl_seconds_after_finished, turn.gang.workload
    if seconds is None or (workload and workload.finished):
        return seconds
    if turn.gang.waiting:
        return None
    # Tutti ended it and could not stop its controller, so such pods may be about to come.
    unstopped = workload and not workload.stoppable and turn.status.reason and not turn.status.stopped
    return max(seconds, _REMAKING_SECONDS) if unstopped else seconds


def start_afresh(turn: StepContext) -> None:
    endings.requeue(turn)
    turn.set(retries=0)


def _is_wanted_again(turn: StepContext) -> bool:
    status = turn.status
    if status.stopped:
        return resumed_by_user(turn)
    if status.phase is not Phase.CANCELLED and status.reason is None:
        return True
    # Tutti ended this job. A controller that it cannot stop makes pods regardless; a user's own are a wish.
    return any(pod.owner is None and pod.created + 1 > (status.finished_at or 0) for pod in turn.gang.waiting)
