"""`tutti cancel` and `tutti retry`."""

from tutti.model import names
from tutti.model.group import PodGroup
from tutti.model.phases import ACTIVE, FINISHED, Cause, Phase
from tutti.model.updates import updated
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.finished import restart_with_full_retries

_MAX_TOKEN = 128


def open_request(group: PodGroup) -> tuple[str, str] | None:
    """The annotation and token of a request not yet carried out, or None. Cancel wins over retry."""
    for key in (names.CANCEL_REQUEST, names.RETRY_REQUEST):
        if token := group.annotations.get(key, "")[:_MAX_TOKEN]:
            return None if token == group.status.handled_request else (key, token)
    return None


def handle_request(context: StepContext) -> bool:
    """Carry out the gang's open request. Returns whether there was one."""
    request = open_request(context.gang.group)
    if request is None:
        return False
    key, token = request
    context.set(handled_request=token)
    if key == names.CANCEL_REQUEST:
        _cancel(context)
    elif not (context.gang.workload and context.gang.workload.finished):
        _retry(context)
    return True


def _cancel(context: StepContext) -> None:
    message = "It was cancelled on request."
    if release := context.status.release:
        context.set(release=updated(release, cause=Cause.REQUESTED, message=message, then=Phase.CANCELLED))
        context.set_reason(Cause.REQUESTED, message)
        context.step.stops_owners = True
    elif context.status.phase not in FINISHED:
        endings.stop(context, Cause.REQUESTED, message, Phase.CANCELLED)


def _retry(context: StepContext) -> None:
    context.set(refusing_nodes=tuple(updated(each, retry_at=None) for each in context.status.refusing_nodes))
    if release := context.status.release:
        context.set(release=updated(release, cause=Cause.REQUESTED, then=Phase.PENDING), retries=0)
        if release.then is not Phase.PENDING:
            context.set(runtime_seconds=0.0)
    elif context.status.phase in ACTIVE:
        endings.stop(context, Cause.REQUESTED, "It is restarted on request.", Phase.PENDING)
    elif context.status.phase in FINISHED:
        restart_with_full_retries(context)
    else:
        context.set(retry_at=None, injected=(), quota_yield=None)
