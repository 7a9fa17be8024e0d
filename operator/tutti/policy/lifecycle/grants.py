"""Records in a gang's status and history when a PriorityGrant begins and ceases to lift it."""

from tutti.model.gang import Gang
from tutti.model.history.status import Action, Decision
from tutti.model.phases import FINISHED
from tutti.model.priority_grant import GrantInUse, GrantPhase, Lift, PriorityGrant
from tutti.model.raw import format_time
from tutti.policy.lifecycle.context import StepContext


def follow_grant(context: StepContext) -> None:
    gang, in_use, lift = context.gang, context.status.priority_grant, context.gang.lift
    if context.status.phase in FINISHED or not (in_use or lift):
        return
    if in_use and lift and (in_use.uid, in_use.priority) == (lift.grant.uid, lift.priority):
        return
    grant = next((each for each in gang.grants if in_use and each.uid == in_use.uid), None)
    if in_use and not (grant and grant.active):
        cause = grant.status.phase if grant else "Withdrawn"
        message = (
            _lapse(grant) if grant else f"PriorityGrant {in_use.name} is deleted or no longer covers it."
        )
        _record(context, Action.GRANT_LAPSED, Decision(cause=cause, message=message))
        context.set(priority_grant=None)
    if lift:
        by = lift.grant.granted_by
        _record(context, Action.GRANTED, Decision(by=by, message=_terms(lift)))
        context.set(
            priority_grant=GrantInUse(
                name=lift.grant.name, uid=lift.grant.uid, granted_by=by, priority=lift.priority
            )
        )
    elif gang.live:
        # Between two attempts it has no pods, which may be all that says what priority it asks for.
        context.set(priority_grant=None)


def with_lapse(gang: Gang, message: str) -> str:
    """A waiting gang's message, followed by the end of its last grant if it has no other."""
    if not gang.grants or any(grant.active for grant in gang.grants):
        return message
    return f"{message} {_lapse(max(gang.grants, key=lambda grant: grant.status.lapses_at or 0))}"


def _terms(lift: Lift) -> str:
    spec = lift.grant.spec
    hours = f" or for {spec.gpu_hours:g} GPU-hours" if spec.gpu_hours else ""
    return (
        f"PriorityGrant {lift.grant.name} lifts its priority from {lift.ceiling} to {lift.priority} "
        f"until {format_time(spec.expires)}{hours}. Reason: {' '.join(spec.reason.split())}"
    )


def _lapse(grant: PriorityGrant) -> str:
    at = format_time(grant.status.lapses_at or grant.spec.expires)
    if grant.status.phase is GrantPhase.UNAPPROVED:
        return f"PriorityGrant {grant.name} was approved by nobody."
    how = "was spent" if grant.status.phase is GrantPhase.SPENT else "expired"
    return f"PriorityGrant {grant.name} {how} at {at}."


def _record(context: StepContext, action: Action, facts: Decision) -> None:
    context.record_decision(action, facts)
    audit: dict[str, object] = (
        {"action": "grant", "granted_by": facts.by} if facts.by else {"action": "lapse"}
    )
    context.announce(action, facts.message or "", audit=audit)
