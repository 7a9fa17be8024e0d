"""A Pending gang: why it waits, the end of its backoff, and its admission."""

import math

from tutti.model.duration import format_duration
from tutti.model.gang_status import Shortfall, StoppedOwner
from tutti.model.phases import BEING_CREATED, Cause, Phase, Reason, Stage, Trigger
from tutti.model.placement import attempt_of
from tutti.model.raw import format_time
from tutti.policy.lifecycle import endings, usage
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.steps import ResumeOwners
from tutti.policy.quorum import due_quorum
from tutti.policy.verdicts import Admission, Wait

_ORDINARY = BEING_CREATED | {Reason.BEHIND_OTHER_GANG, Reason.WAITING_FOR_PREEMPTION}
# While Tutti was away no member could be created, and controllers take a while to try again.
_CREATION_RETRY_SECONDS = 60.0
_NOTICING_SECONDS = 5.0
_YOUNG_SECONDS = 60.0
_OVERDUE = ", after more than its grace period."


def step_pending(turn: StepContext, wait: Wait | None) -> None:
    status, workload = turn.status, turn.gang.workload
    if turn.gang.placed:
        _recognise_as_admitted(turn)
        return
    if status.retry_at is not None and not turn.is_past(status.retry_at) and not resumed_by_user(turn):
        turn.say(Reason.BACKOFF, f"Attempt {status.attempt} begins at {format_time(status.retry_at)}.")
        return
    if status.stopped or status.retry_at is not None:
        turn.do(ResumeOwners(status.stopped))
        turn.set(stopped=(), retry_at=None)
        turn.memory.expected_from = turn.now
        wait = None
    elif workload and workload.stopped_by_tutti and not workload.outcome and workload.stoppable:
        # The PodGroup that stopped it was deleted, and this one was derived in its place.
        ref = workload.ref
        owner = StoppedOwner(api_version=ref.api_version, kind=ref.kind, name=ref.name, uid=ref.uid)
        turn.do(ResumeOwners((owner,)))
    if workload and turn.suspended_by_user:
        turn.say(Reason.SUSPENDED, f"Its {workload.ref.kind} is suspended, and Tutti did not suspend it.")
        turn.set(queue_position=None, blocked_by=())
        turn.memory.expected_from = math.inf
    elif _has_stopped_growing(turn):
        have, need = len(turn.gang.live), due_quorum(turn.gang).size
        message = (
            f"Only {have} of {need} pods were created in {format_duration(turn.grace)}, so it gives them up "
            "for others' sake; check the namespace's ResourceQuota and the workload's Events."
        )
        endings.stop(turn, Cause.YIELDED, message, Phase.PENDING)
    elif wait:
        _say_why(turn, wait)
        turn.set(queue_position=wait.position, blocked_by=wait.blocked_by)
    elif turn.status.reason in (None, Reason.BACKOFF, Reason.SUSPENDED):
        turn.set(reason=Reason.WAITING_FOR_MEMBERS, message="Its pods are being created.")


def _say_why(turn: StepContext, wait: Wait) -> None:
    turn.memory.expected_from = min(turn.memory.expected_from, turn.now)
    # A backoff or a suspension may lie between the submission and the making of the pods.
    submitted = max((pod.created for pod in turn.gang.live), default=turn.memory.expected_from)
    if wait.reason not in BEING_CREATED or not turn.is_past(submitted + max(turn.grace, _YOUNG_SECONDS)):
        turn.say(wait.reason, wait.message, warning=wait.reason not in _ORDINARY)
        return
    message = wait.message.removesuffix(".") + _OVERDUE
    turn.say(wait.reason, message, warning=True)
    if not (turn.gang.status.message or "").endswith(_OVERDUE):
        turn.announce(wait.reason, message, warning=True)


def resumed_by_user(turn: StepContext) -> bool:
    """Whether an owner that Tutti stopped is making pods again."""
    gang = turn.gang
    if not turn.status.stopped or not gang.waiting:
        return False
    if gang.workload and gang.roles:
        return not gang.workload.suspended
    # Other owners are not watched. A controller that is slow to notice a stop removes its pods soon after.
    released = turn.status.timeline[-1].at
    return turn.is_past(max(released, min(pod.created for pod in gang.waiting)) + _NOTICING_SECONDS)


def admit(turn: StepContext, admission: Admission) -> None:
    """Commit a placement: the gang's first, or a later one for more of its pods."""
    status, assignments = turn.status, admission.placement.assignments
    turn.set(placements=(*status.placements, admission.placement.id), reserved=admission.reserved)
    if status.phase is not Phase.PENDING:
        return
    waited = max(0.0, turn.now - (turn.reached_at(Stage.SUBMITTED) or turn.now))
    nodes = len({assignment.node for assignment in assignments})
    message = f"Placed {_count(len(assignments), 'pod')} on {_count(nodes, 'node')}."
    turn.move(Trigger.ADMIT)
    turn.set(reason=None, message=message, admitted_at=turn.now, shortfall=Shortfall(since=turn.now))
    turn.set(backfill=admission.backfill, retry_at=None)
    usage.add(turn, waited_seconds=waited)
    turn.mark(Stage.ADMITTED)
    audit: dict[str, object] = {
        "action": "admit",
        "rule": admission.rule,
        "queue_generation": admission.queue_generation,
        "pods": len(assignments),
        "waited_seconds": round(waited, 3),
    }
    rule = f" Rule: {admission.rule.rstrip('.')} (Queue generation {admission.queue_generation})."
    turn.announce(Phase.ADMITTED, message + (rule if admission.rule else ""), audit=audit)


def _recognise_as_admitted(turn: StepContext) -> None:
    """Its pods are past the gate already, as when the PodGroup of a running job is deleted and made again."""
    turn.move(Trigger.ADMIT)
    turn.set(attempt=max(turn.status.attempt, *(attempt_of(pod.placement) for pod in turn.gang.placed)))
    turn.set(reason=None, message="Its pods were released already.", retry_at=None)
    turn.set(admitted_at=turn.now, shortfall=Shortfall(since=turn.now))
    turn.mark(Stage.ADMITTED)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _has_stopped_growing(turn: StepContext) -> bool:
    gang = turn.gang
    if not gang.waiting or not due_quorum(gang).less((*gang.live, *gang.succeeded)).size:
        return False
    # Creation times are cut down to the second.
    grew = max(max(pod.created for pod in gang.live) + 1, gang.group.created)
    watched = turn.memory.first_turn + min(turn.grace, _CREATION_RETRY_SECONDS)
    return turn.is_past(max(grew + turn.grace, watched))
