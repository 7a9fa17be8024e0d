"""The ways in which an attempt ends, and how the next one begins."""

from tutti.model.gang_status import Release
from tutti.model.history.status import Action, Decision
from tutti.model.phases import ACTIVE, EVICTIONS, Cause, Phase, Stage, Trigger
from tutti.model.schema import MAX_MESSAGE
from tutti.model.stand_ins import injected_into
from tutti.model.updates import updated
from tutti.policy.lifecycle import evicted_members, node_failures, usage
from tutti.policy.lifecycle.context import StepContext

_PARTIAL = frozenset({Cause.PARTIAL_START, Cause.MEMBER_LOST, Cause.MEMBER_REFUSED})
_ENDINGS = {Phase.SUCCEEDED: Trigger.SUCCEED, Phase.FAILED: Trigger.FAIL, Phase.CANCELLED: Trigger.CANCEL}


def stop(context: StepContext, cause: Cause, message: str, then: Phase) -> float:
    """Stop the whole job. Returns the GPU time that this loses."""
    lost = 0.0 if then is Phase.SUCCEEDED else usage.count_lost_attempt(context)
    if _is_partial(context, cause):
        usage.mark_stranded(context)
        context.set(stranded_at=context.now)
    elif context.status.shortfall and then is not Phase.SUCCEEDED:
        usage.add(context, stranded_gpu_seconds=context.status.shortfall.gpu_seconds)
    context.set(injected=() if cause is Cause.REQUESTED else injected_into(context.gang))
    context.step.disrupts = context.step.stops_owners = True
    begin_release(context, cause, message, then, lost)
    return lost


def stop_and_retry(context: StepContext, cause: Cause, message: str) -> None:
    """Stop the whole job, and spend a retry on it if one is left. A node's fault spends none."""
    if fault := node_failures.node_fault(context):
        stop(context, Cause.NODE_FAULT, f"{message}; {fault}, so no retry is spent.", Phase.PENDING)
        return
    if context.status.retries >= context.spec.max_retries:
        stop(context, cause, f"{message}; no retries are left.", Phase.CANCELLED)
        return
    context.set(retries=context.status.retries + 1)
    stop(
        context,
        cause,
        f"{message}; retry {context.status.retries} of {context.spec.max_retries} follows.",
        Phase.PENDING,
    )


def begin_release(context: StepContext, cause: Cause, message: str, then: Phase, lost: float = 0) -> None:
    """Enter Releasing, where the gang waits for its pods to go and their devices to come free."""
    status = context.status
    if status.phase is Phase.RUNNING and then is Phase.PENDING and status.interrupted_at is None:
        context.set(interrupted_at=status.shortfall.since if status.shortfall else context.now)
    partial = _is_partial(context, cause)
    if partial or cause is Cause.POLICY:
        message = evicted_members.with_latest(context, message)[: MAX_MESSAGE - len(cause) - 2]
    release = Release(cause=cause, message=message, since=context.now, then=then)
    context.transition(Trigger.STOP)
    context.set(release=release, placements=(), reserved=(), backfill=None, retry_at=None)
    context.set(stall=None, stop_notices=())
    if not partial:
        context.set(shortfall=None)
    context.record_stage(Stage.CANCELLED, detail=f"{cause}: {message}")
    if cause not in EVICTIONS:
        context.record_decision(
            Action.STOPPED, Decision(cause=cause, message=message, lost_gpu_seconds=lost or None)
        )
    intended = cause in (Cause.SUSPENDED, Cause.REQUESTED, Cause.REVISED) or then is Phase.SUCCEEDED
    context.set_reason(cause, message, warning=not intended)


def finish(context: StepContext, phase: Phase, message: str, reason: str | None = None) -> None:
    """Enter Succeeded, Failed or Cancelled."""
    lost = 0.0
    if phase is Phase.FAILED and context.status.phase in ACTIVE:
        lost = usage.count_lost_attempt(context)
        usage.mark_stranded(context)
    why = None if phase is Phase.SUCCEEDED else message
    context.record_decision(Action.ENDED, Decision(cause=phase, message=why, lost_gpu_seconds=lost or None))
    context.transition(_ENDINGS[phase])
    context.state.failed_owner = ""
    context.set(finished_at=context.now, placements=(), reserved=(), retry_at=None, interrupted_at=None)
    context.set(shortfall=None, release=None, notice=None, backfill=None, reason=reason, message=message)
    context.set(stall=None, stop_notices=())
    context.record_stage(Stage.FINISHED, detail=str(phase))
    context.announce(phase, message, warning=phase is not Phase.SUCCEEDED)


def requeue(context: StepContext) -> None:
    """Enter Pending again. An attempt that was never admitted keeps its number."""
    status = context.status
    context.transition(Trigger.REQUEUE)
    if status.admitted_at is None:
        context.set(timeline=tuple(entry for entry in status.timeline if entry.attempt != status.attempt))
    else:
        context.set(attempt=status.attempt + 1)
    context.set(admitted_at=None, finished_at=None, shortfall=None, release=None, notice=None, telemetry=None)
    context.set(reason=None, message="Queued again.", members=updated(status.members, succeeded=0))
    context.record_stage(Stage.SUBMITTED)


def _is_partial(context: StepContext, cause: Cause) -> bool:
    """Whether the attempt is stopped for running in part, so that its shortfall counts as stranded."""
    return cause in _PARTIAL or (cause is Cause.NODE_FAULT and context.status.shortfall is not None)
