"""`tutti cancel` and `tutti retry`."""

from tutti.model import names
from tutti.model.group import PodGroup
from tutti.model.phases import ACTIVE, FINISHED, Cause, Phase
from tutti.model.updates import updated
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.finished import start_afresh

_MAX_TOKEN = 128


def open_request(group: PodGroup) -> tuple[str, str] | None:
    """The annotation and token of a request that has not been carried out. Cancelling wins over retrying."""
    for key in (names.CANCEL_REQUEST, names.RETRY_REQUEST):
        if token := group.annotations.get(key, "")[:_MAX_TOKEN]:
            return None if token == group.status.handled_request else (key, token)
    return None


def handle_request(turn: StepContext) -> bool:
    """Returns whether there was one."""
    request = open_request(turn.gang.group)
    if request is None:
        return False
    key, token = request
    turn.set(handled_request=token)
    if key == names.CANCEL_REQUEST:
        _cancel(turn)
    elif not (turn.gang.workload and turn.gang.workload.finished):
        _retry(turn)
    return True


def _cancel(turn: StepContext) -> None:
    message = "It was cancelled on request."
    if release := turn.status.release:
        turn.set(release=updated(release, cause=Cause.REQUESTED, message=message, then=Phase.CANCELLED))
        turn.say(Cause.REQUESTED, message)
        turn.step.stops_owners = True
    elif turn.status.phase not in FINISHED:
        endings.stop(turn, Cause.REQUESTED, message, Phase.CANCELLED)


def _retry(turn: StepContext) -> None:
    if release := turn.status.release:
        turn.set(release=updated(release, cause=Cause.REQUESTED, then=Phase.PENDING), retries=0)
    elif turn.status.phase in ACTIVE:
        endings.stop(turn, Cause.REQUESTED, "It is restarted on request.", Phase.PENDING)
    elif turn.status.phase in FINISHED:
        start_afresh(turn)
    else:
        turn.set(retry_at=None)
