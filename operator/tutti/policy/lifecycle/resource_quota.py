"""A Pending gang that a ResourceQuota holds back: it waits, yields its pods, or stays stopped."""

import math

from tutti.model.phases import BEING_CREATED, Cause, Phase, Reason
from tutti.model.updates import updated
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.verdicts import QuotaVerdict, Wait


def track(context: StepContext, verdict: QuotaVerdict | None) -> None:
    """Time the verdicts. A gang that cannot yield is left to the rule for gangs that stop growing."""
    state = context.state
    blocked = verdict is not None and verdict.can_yield
    state.quota_room_from = math.inf if blocked else min(state.quota_room_from, context.now)
    asked = verdict is not None and verdict.record is not None
    state.asked_to_yield_at = min(state.asked_to_yield_at, context.now) if asked else math.inf


def report(context: StepContext, verdict: QuotaVerdict) -> None:
    context.set_reason(Reason.RESOURCE_QUOTA_EXCEEDED, verdict.message, warning=True)
    context.set(queue_position=None, blocked_by=())


def note_resumed(context: StepContext) -> None:
    if context.status.quota_yield and context.status.stopped:
        context.set(quota_yield=updated(context.status.quota_yield, resumed=True))


def follow(context: StepContext, verdict: QuotaVerdict, wait: Wait | None) -> bool:
    """Yield, or say that the quota is short. False if the scheduler's reason is the better one."""
    own = wait.message if wait and wait.reason not in BEING_CREATED else None
    if verdict.record and context.is_past(
        context.state.asked_to_yield_at + min(verdict.delay, context.grace)
    ):
        cause = own if verdict.record.never_starts else None
        context.set(quota_yield=updated(verdict.record, since=context.now, cause=cause))
        message = f"{verdict.message} It gives up its pods for now, and spends no retry."
        endings.stop(context, Cause.YIELDED, f"{cause} {message}" if cause else message, Phase.PENDING)
    elif own is None:
        report(context, verdict)
    else:
        return False
    return True
