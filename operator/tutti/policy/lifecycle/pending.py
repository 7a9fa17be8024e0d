"""A Pending gang: why it waits, the end of its backoff, and its admission."""

import math

from tutti.model.duration import format_duration
from tutti.model.gang_status import Shortfall, StoppedOwner
from tutti.model.history.status import Action, Decision
from tutti.model.phases import BEING_CREATED, Cause, Phase, Reason, Stage, Trigger
from tutti.model.placement import attempt_of
from tutti.model.raw import format_time
from tutti.model.wording import plural
from tutti.policy.lifecycle import endings, grants, resource_quota, usage
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.steps import ResumeOwners
from tutti.policy.quorum import due_quorum, lacking_beside
from tutti.policy.verdicts import Admission, QuotaVerdict, Verdict, Wait

_NORMAL_REASONS = BEING_CREATED | {
    Reason.BEHIND_OTHER_GANG,
    Reason.WAITING_FOR_PREEMPTION,
    Reason.WAITING_FOR_NODES,
}
_CREATION_RETRY_SECONDS = 60.0
_STOP_NOTICED_SECONDS = 5.0
_MIN_CREATION_SECONDS = 60.0
_OVERDUE = ", after more than its grace period."


def step_pending(context: StepContext, wait: Wait | None, quota: QuotaVerdict | None) -> None:
    status, workload = context.status, context.gang.workload
    if context.gang.placed:
        _recognise_as_admitted(context)
        return
    resource_quota.track(context, quota)
    if status.retry_at is not None and not context.is_past(status.retry_at) and not resumed_by_user(context):
        message = f"Attempt {status.attempt} begins at {format_time(status.retry_at)}"
        context.set_reason(
            Reason.BACKOFF, f"{message} at the earliest. {quota.message}" if quota else f"{message}."
        )
        return
    if quota and status.stopped and not resumed_by_user(context):
        resource_quota.report(context, quota)
        return
    if status.stopped or status.retry_at is not None:
        context.add_effect(ResumeOwners(status.stopped))
        resource_quota.note_resumed(context)
        context.set(stopped=(), retry_at=None)
        context.state.expected_from = context.now
        wait = quota = None
    elif workload and workload.stopped_by_tutti and not workload.outcome and workload.stoppable:
        # The PodGroup that stopped the workload was deleted, and this one was derived in its place.
        ref = workload.ref
        owner = StoppedOwner(api_version=ref.api_version, kind=ref.kind, name=ref.name, uid=ref.uid)
        context.add_effect(ResumeOwners((owner,)))
    if workload and context.suspended_by_user:
        context.set_reason(
            Reason.SUSPENDED, f"Its {workload.ref.kind} is suspended, and Tutti did not suspend it."
        )
        context.set(queue_position=None, blocked_by=())
        context.state.expected_from = math.inf
    elif _is_left_empty(context):
        endings.finish(context, Phase.FAILED, "Its workload was deleted, and none of its pods is left.")
    elif _has_stopped_growing(context):
        have, need = len(context.gang.live), due_quorum(context.gang).size
        message = (
            f"Only {have} of {need} pods were created in {format_duration(context.grace)}, "
            "so it gives them up for others' sake; check the namespace's ResourceQuota "
            "and the workload's Events."
        )
        endings.stop(context, Cause.YIELDED, message, Phase.PENDING)
    elif quota and resource_quota.follow(context, quota, wait):
        pass
    elif wait:
        _report_wait(context, wait)
        context.set(queue_position=wait.position, blocked_by=wait.blocked_by)
    elif context.status.reason in (None, Reason.BACKOFF, Reason.SUSPENDED, Reason.RESOURCE_QUOTA_EXCEEDED):
        context.set(reason=Reason.WAITING_FOR_MEMBERS, message="Its pods are being created.")


def set_estimate(context: StepContext, verdict: Verdict) -> None:
    """The scheduler's estimate holds only while its reason is the one that the gang waits for."""
    status, wait = context.status, verdict.wait
    holds = status.phase is Phase.PENDING and wait is not None and wait.reason == status.reason
    start = verdict.estimated_start or 0
    context.set(estimated_start=start if holds and context.now < start else None)


def _report_wait(context: StepContext, wait: Wait) -> None:
    context.state.expected_from = min(context.state.expected_from, context.now)
    # A backoff or a suspension may lie between the submission and the making of the pods.
    submitted = max((pod.created for pod in context.gang.live), default=context.state.expected_from)
    if wait.reason not in BEING_CREATED or not context.is_past(
        submitted + max(context.grace, _MIN_CREATION_SECONDS)
    ):
        context.set_reason(
            wait.reason,
            grants.with_lapse(context.gang, wait.message),
            warning=wait.reason not in _NORMAL_REASONS,
        )
        return
    message = wait.message.removesuffix(".") + _OVERDUE
    context.set_reason(wait.reason, message, warning=True)
    if not (context.gang.status.message or "").endswith(_OVERDUE):
        context.announce(wait.reason, message, warning=True)


def resumed_by_user(context: StepContext) -> bool:
    """Whether an owner that Tutti stopped is making pods again."""
    gang = context.gang
    if not context.status.stopped or not gang.waiting:
        return False
    if gang.workload and gang.roles:
        return not gang.workload.suspended
    # Other owners are not watched. A controller that is slow to notice a stop removes its pods soon after.
    released_at = context.status.timeline[-1].at
    return context.is_past(max(released_at, min(pod.created for pod in gang.waiting)) + _STOP_NOTICED_SECONDS)


def admit(context: StepContext, admission: Admission) -> None:
    """Commit a placement: the gang's first, or a later one for more of its pods."""
    status, assignments = context.status, admission.placement.assignments
    context.set(placements=(*status.placements, admission.placement.id), reserved=admission.reserved)
    if status.phase is not Phase.PENDING:
        return
    waited = max(0.0, context.now - (context.reached_at(Stage.SUBMITTED) or context.now))
    nodes = len({assignment.node for assignment in assignments})
    message = f"Placed {plural(len(assignments), 'pod')} on {plural(nodes, 'node')}."
    context.transition(Trigger.ADMIT)
    context.set(reason=None, message=message, admitted_at=context.now, shortfall=Shortfall(since=context.now))
    context.set(backfill=admission.backfill, retry_at=None, quota_yield=None)
    usage.add(context, waited_seconds=waited)
    context.record_stage(Stage.ADMITTED)
    context.record_decision(Action.ADMITTED, Decision(message=message, rule=admission.rule or None))
    audit: dict[str, object] = {
        "action": "admit",
        "rule": admission.rule,
        "queue_generation": admission.queue_generation,
        "pods": len(assignments),
        "waited_seconds": round(waited, 3),
    }
    rule = f" Rule: {admission.rule.rstrip('.')} (Queue generation {admission.queue_generation})."
    context.announce(Phase.ADMITTED, message + (rule if admission.rule else ""), audit=audit)


def _recognise_as_admitted(context: StepContext) -> None:
    """Admit a gang whose pods are ungated already, as when a running job's PodGroup is made again."""
    context.transition(Trigger.ADMIT)
    context.set(
        attempt=max(context.status.attempt, *(attempt_of(pod.placement) for pod in context.gang.placed))
    )
    context.set(reason=None, message="Its pods were released already.", retry_at=None)
    context.set(admitted_at=context.now, shortfall=Shortfall(since=context.now))
    context.record_stage(Stage.ADMITTED)
    context.record_decision(Action.ADMITTED, Decision(message=context.status.message))


def _is_left_empty(context: StepContext) -> bool:
    """Whether a derived PodGroup has outlived its workload, and no pod has come for a grace period."""
    gang = context.gang
    if not gang.group.orphaned:
        return False
    if gang.live:
        context.state.expected_from = math.inf
        return False
    context.state.expected_from = min(context.state.expected_from, context.now)
    return context.has_lasted(context.state.expected_from, context.grace, awaits_pods=True)


def _has_stopped_growing(context: StepContext) -> bool:
    """Whether the gang has only some of its pods, and none was created for a whole grace period."""
    gang = context.gang
    if not gang.waiting or not lacking_beside(gang, gang.live).size:
        return False
    # Creation times are cut down to the second.
    grew = max(max(pod.created for pod in gang.live) + 1, gang.group.created)
    # A controller that the quota has refused takes as long to try again.
    had_room = context.state.quota_room_from + _CREATION_RETRY_SECONDS
    return (
        had_room < math.inf
        and context.is_past(had_room)
        and context.has_lasted(grew, context.grace, awaits_pods=True)
    )
