"""An Admitted or Running gang: is it whole, and what is done when it stays below its minimum."""

from tutti.model.duration import format_duration
from tutti.model.gang_spec import OnPartialStart
from tutti.model.gang_status import Shortfall
from tutti.model.phases import Cause, Phase, Trigger
from tutti.model.pods import PodPhase
from tutti.model.updates import updated
from tutti.policy.lifecycle import endings, timeline, usage
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.diagnosis import describe, diagnose, stuck_pods
from tutti.policy.quorum import due_quorum
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

# Long enough for a controller to replace the pods, or to say that the job has ended.
_EMPTY_SECONDS = 5.0
_STEADY_SECONDS = 60.0


def end_if_over(turn: StepContext) -> bool:
    """End an attempt that has ended by itself or at its owner's wish. Returns whether it has."""
    gang = turn.gang
    if turn.suspended_by_user and (turn.missing.size or not gang.placed):
        endings.begin_release(turn, Cause.SUSPENDED, "Its workload was suspended.", Phase.PENDING)
        return True
    if gang.placed or any(pod.deleting and not pod.finished and not pod.gated for pod in gang.pods):
        return False
    failed = [
        p for p in gang.pods if p.phase is PodPhase.FAILED and gang.of_this_attempt(p) and not p.deleting
    ]
    ends_with_pods = not gang.waiting and not (gang.workload and (gang.workload.finishes or gang.roles))
    if ends_with_pods and not turn.missing.size:
        endings.finish(turn, Phase.SUCCEEDED, "Its pods succeeded.")
    elif ends_with_pods and failed:
        endings.finish(turn, Phase.FAILED, f"All its pods have ended, and {failed[0].name} failed.")
    elif _is_scaled_to_nothing(turn):
        endings.begin_release(turn, Cause.SUSPENDED, "Its workload was scaled to zero.", Phase.PENDING)
    elif _has_been_empty(turn):
        endings.begin_release(turn, Cause.MEMBER_LOST, "None of its pods is left.", Phase.PENDING)
        turn.set(shortfall=None)
    else:
        return False
    return True


def track_membership(turn: StepContext, wait: Wait | None) -> None:
    gang, status = turn.gang, turn.status
    minimum = due_quorum(gang).size
    if turn.missing.size:
        if status.shortfall is None:
            turn.set(shortfall=Shortfall(since=turn.now, gpus_before=turn.gpus_before))
        if not (status.shortfall and status.shortfall.stranded):
            sentence = f"{max(0, minimum - turn.missing.size)} of {minimum} members are up"
            turn.say(wait.reason if wait else None, _with_wait(sentence, wait))
        return
    if status.phase is Phase.ADMITTED:
        turn.move(Trigger.ASSEMBLE)
    elif status.shortfall and _is_recovering(turn):
        return
    elif status.shortfall and status.interrupted_at is None and _all_upfront(turn):
        turn.set(interrupted_at=status.shortfall.since)
    if status.shortfall and status.shortfall.stranded:
        turn.announce("Whole", "It has its minimum of members again.")
    turn.set(shortfall=None)
    timeline.end_interruption(turn)
    sentence = f"{len(gang.running)} members are up, of a minimum of {minimum}"
    turn.say(wait.reason if wait else None, _with_wait(sentence, wait))


def enforce_grace_period(turn: StepContext, world: World) -> None:
    shortfall = turn.status.shortfall
    if shortfall is None or not turn.missing.size:
        return
    if not turn.is_past(max(shortfall.since, turn.memory.grace_from) + turn.grace):
        return
    gang = turn.gang
    missing, minimum = diagnose(gang, world), due_quorum(gang).size
    turn.set(shortfall=updated(shortfall, missing=missing))
    cause = Cause.PARTIAL_START if turn.status.phase is Phase.ADMITTED else Cause.MEMBER_LOST
    message = (
        f"Only {max(0, minimum - turn.missing.size)} of {minimum} members were up after "
        f"{format_duration(turn.grace)}: {describe(missing)}"
    )
    if turn.spec.on_partial_start is not OnPartialStart.ALERT:
        failed = [pod for pod in gang.pods if pod.phase is PodPhase.FAILED and gang.of_this_attempt(pod)]
        # Where some pods never started, the others miss the rendezvous through no fault of their nodes.
        unstarted = [pod for pod in stuck_pods(gang) if pod.phase is not PodPhase.RUNNING]
        endings.avoid_nodes_of(turn, [*unstarted, *failed] or stuck_pods(gang))
    act_on_partial_start(turn, cause, message)


def act_on_partial_start(turn: StepContext, cause: Cause, message: str) -> None:
    match turn.spec.on_partial_start:
        case OnPartialStart.RETRY:
            endings.stop_and_retry(turn, cause, message)
        case OnPartialStart.CANCEL:
            endings.stop(turn, cause, f"{message}; onPartialStart is Cancel.", Phase.CANCELLED)
        case OnPartialStart.ALERT:
            # Nothing is stopped, but the evidence is saved and a stale view raises no alert.
            turn.step.disrupts = not (turn.status.shortfall and turn.status.shortfall.stranded)
            usage.strand(turn)
            turn.say(cause, f"{message}; onPartialStart is Alert, so it is left as it is.", warning=True)


def _is_scaled_to_nothing(turn: StepContext) -> bool:
    roles = turn.gang.roles
    return bool(roles) and not (
        any(role.count for role in roles) or turn.gang.succeeded or turn.status.members.succeeded
    )


def _is_recovering(turn: StepContext) -> bool:
    """A member in a crash loop runs for a moment after each restart, which must not restart the clock."""
    gang = turn.gang
    starts = {pod.uid: pod.progress.started_at or 0 for pod in gang.running if pod.progress.recovering}
    steady = [
        pod
        for pod in gang.running
        if pod.uid not in starts or turn.is_past(starts[pod.uid] + _STEADY_SECONDS)
    ]
    return len(steady) < len(gang.running) and bool(due_quorum(gang).less((*steady, *gang.succeeded)).size)


def _has_been_empty(turn: StepContext) -> bool:
    gang, shortfall = turn.gang, turn.status.shortfall
    if not turn.missing.size or gang.succeeded or shortfall is None:
        return False
    rejected = any(
        pod.progress.rejected and gang.of_this_attempt(pod) for pod in (*gang.incidents, *gang.pods)
    )
    if rejected and turn.status.phase is Phase.ADMITTED:
        return False  # Starting over for free would go on for ever; the backstop spends a retry.
    return turn.is_past(shortfall.since + min(_EMPTY_SECONDS, turn.grace))


def _all_upfront(turn: StepContext) -> bool:
    """In a staged gang a shortfall may be only the next stage starting, which interrupts nothing."""
    return all(role.upfront >= role.count for role in turn.gang.roles)


def _with_wait(sentence: str, wait: Wait | None) -> str:
    return f"{sentence}; its other pods wait: {wait.message}" if wait else f"{sentence}."
