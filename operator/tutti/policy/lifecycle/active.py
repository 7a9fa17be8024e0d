"""Checks of an Admitted or Running gang: has it ended, is it whole, has its grace period run out."""

from tutti.model.duration import format_duration
from tutti.model.gang_spec import OnPartialStart
from tutti.model.gang_status import Shortfall
from tutti.model.phases import Cause, Phase, Trigger
from tutti.model.pods import PodPhase
from tutti.model.updates import updated
from tutti.model.wording import out_of, subject
from tutti.policy.lifecycle import endings, evicted_members, node_failures, services, timeline, usage
from tutti.policy.lifecycle.context import StepContext, StepInputs
from tutti.policy.lifecycle.diagnosis import describe, diagnose, stuck_pods
from tutti.policy.quorum import due_quorum, lacking_beside
from tutti.policy.verdicts import Wait

# Long enough for a controller to replace the pods, or to say that the job has ended.
_EMPTY_SECONDS = 5.0
_STEADY_SECONDS = 60.0


def end_if_over(context: StepContext, inputs: StepInputs) -> None:
    """End an attempt whose pods have all ended or gone, or whose workload was suspended."""
    gang = context.gang
    if context.suspended_by_user and (context.missing.size or not gang.placed):
        endings.begin_release(context, Cause.SUSPENDED, "Its workload was suspended.", Phase.PENDING)
        return
    if gang.placed or any(pod.deleting and not pod.finished and not pod.gated for pod in gang.pods):
        return
    failed = [
        p for p in gang.pods if p.phase is PodPhase.FAILED and gang.of_this_attempt(p) and not p.deleting
    ]
    ends_with_pods = not gang.waiting and not (gang.workload and (gang.workload.finishes or gang.roles))
    if ends_with_pods and not context.missing.size:
        endings.finish(context, Phase.SUCCEEDED, "Its pods succeeded.")
    elif ends_with_pods and failed:
        endings.finish(context, Phase.FAILED, f"All its pods have ended, and {failed[0].name} failed.")
    elif _is_scaled_to_nothing(context):
        endings.begin_release(context, Cause.SUSPENDED, "Its workload was scaled to zero.", Phase.PENDING)
    elif _has_been_empty(context):
        lost = usage.count_lost_attempt(context)
        endings.begin_release(context, Cause.MEMBER_LOST, "None of its pods is left.", Phase.PENDING, lost)
        context.set(shortfall=None)


def track_membership(context: StepContext, inputs: StepInputs) -> None:
    """Open a shortfall when the gang is below its minimum, and close it when the gang is whole."""
    gang, status = context.gang, context.status
    wait = inputs.verdict.wait if gang.waiting else None
    minimum = due_quorum(gang).size
    if context.missing.size:
        if status.shortfall is None:
            saved = usage.last_checkpoint((*gang.incidents, *gang.pods), context.now)
            context.set(
                shortfall=Shortfall(since=context.now, gpus_before=context.gpus_before, checkpointed_at=saved)
            )
        if not (status.shortfall and status.shortfall.stranded):
            sentence = out_of(max(0, minimum - context.missing.size), minimum, "member", "are up")
            message = evicted_members.with_latest(context, _with_wait(sentence, wait))
            context.set_reason(wait.reason if wait else None, message)
        return
    if status.phase is Phase.ADMITTED:
        context.transition(Trigger.ASSEMBLE)
    elif status.shortfall and _is_recovering(context):
        return
    elif status.shortfall and status.interrupted_at is None and _all_upfront(context):
        context.set(interrupted_at=status.shortfall.since)
    if status.shortfall and status.shortfall.stranded:
        context.announce("Whole", "It has its minimum of members again.")
    context.set(shortfall=None)
    timeline.end_interruption(context)
    sentence = f"{subject(len(gang.running), 'member', 'are up')}; its minimum is {minimum}"
    context.set_reason(wait.reason if wait else None, _with_wait(sentence, wait))


def enforce_grace_period(context: StepContext, inputs: StepInputs) -> None:
    """Apply `onPartialStart` to a gang whose shortfall has outlasted the grace period."""
    shortfall = context.status.shortfall
    if shortfall is None or not context.missing.size:
        return
    since = max(shortfall.since, services.last_advance(context))
    if not context.has_lasted(since, context.grace, awaits_pods=True):
        return
    gang = context.gang
    missing, minimum = diagnose(gang, inputs.world), due_quorum(gang).size
    context.set(shortfall=updated(shortfall, missing=missing))
    cause = Cause.PARTIAL_START if context.status.phase is Phase.ADMITTED else Cause.MEMBER_LOST
    message = (
        f"Only {out_of(max(0, minimum - context.missing.size), minimum, 'member', 'were up')} after "
        f"{format_duration(context.grace)}: {describe(missing)}"
    )
    if services.is_changing(context):
        _alert(context, cause, f"{message}; its workload is being changed, so it is left as it is.")
        return
    if context.spec.on_partial_start is not OnPartialStart.ALERT:
        failed = [pod for pod in gang.pods if pod.phase is PodPhase.FAILED and gang.of_this_attempt(pod)]
        # Where some pods never started, the others miss the rendezvous through no fault of their nodes.
        unstarted = [pod for pod in stuck_pods(gang) if pod.phase is not PodPhase.RUNNING]
        node_failures.avoid_nodes_of(context, [*unstarted, *failed] or stuck_pods(gang))
    act_on_partial_start(context, cause, message)


def act_on_partial_start(context: StepContext, cause: Cause, message: str) -> None:
    match context.spec.on_partial_start:
        case OnPartialStart.RETRY:
            endings.stop_and_retry(context, cause, message)
        case OnPartialStart.CANCEL:
            endings.stop(context, cause, f"{message}; onPartialStart is Cancel.", Phase.CANCELLED)
        case OnPartialStart.ALERT:
            _alert(context, cause, f"{message}; onPartialStart is Alert, so it is left as it is.")


def _alert(context: StepContext, cause: Cause, message: str) -> None:
    # Nothing is stopped, but the evidence is saved and a stale view raises no alert.
    context.step.disrupts = not (context.status.shortfall and context.status.shortfall.stranded)
    usage.mark_stranded(context)
    context.set_reason(cause, evicted_members.with_latest(context, message), warning=True)


def _is_scaled_to_nothing(context: StepContext) -> bool:
    roles = context.gang.roles
    return bool(roles) and not (
        any(role.count for role in roles) or context.gang.succeeded or context.status.members.succeeded
    )


def _is_recovering(context: StepContext) -> bool:
    """Whether the gang has its minimum only by counting members that restarted a moment ago.

    A member in a crash loop runs briefly after each restart, which must not restart the grace period.
    """
    gang = context.gang
    starts = {pod.uid: pod.progress.started_at or 0 for pod in gang.running if pod.progress.recovering}
    steady = [
        pod
        for pod in gang.running
        if pod.uid not in starts or context.is_past(starts[pod.uid] + _STEADY_SECONDS)
    ]
    return len(steady) < len(gang.running) and bool(lacking_beside(gang, steady).size)


def _has_been_empty(context: StepContext) -> bool:
    """Whether a gang with no placed pod has waited long enough for its controller to replace them."""
    gang, shortfall = context.gang, context.status.shortfall
    if not context.missing.size or gang.succeeded or shortfall is None:
        return False
    rejected = any(
        pod.progress.rejected and gang.of_this_attempt(pod) for pod in (*gang.incidents, *gang.pods)
    )
    if rejected and context.status.phase is Phase.ADMITTED:
        return False  # A free restart would repeat for ever; `refusals` spends a retry.
    if services.is_changing(context):
        # It keeps its room while the controller goes from the old pods to the new.
        return context.has_lasted(
            max(shortfall.since, services.last_advance(context)), context.grace, awaits_pods=True
        )
    return context.has_lasted(shortfall.since, min(_EMPTY_SECONDS, context.grace), awaits_pods=True)


def _all_upfront(context: StepContext) -> bool:
    """Whether all pods are created at once. If not, a shortfall may be only the next stage starting."""
    return all(role.upfront >= role.count for role in context.gang.roles)


def _with_wait(sentence: str, wait: Wait | None) -> str:
    return f"{sentence}; its other pods wait: {wait.message}" if wait else f"{sentence}."
