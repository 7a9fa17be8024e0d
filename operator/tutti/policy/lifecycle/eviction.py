"""Carries out the scheduler's notices: stores them, evicts when told to, and keeps the audit trail."""

from tutti.model import names
from tutti.model.gang_status import EvictionCheckpoint, Notice
from tutti.model.history.status import Action, Decision
from tutti.model.phases import Phase
from tutti.model.raw import format_time
from tutti.model.updates import updated
from tutti.model.wording import plural, subject
from tutti.policy.lifecycle import endings, usage
from tutti.policy.lifecycle.context import StepContext, StepInputs
from tutti.policy.lifecycle.notices import pods_under
from tutti.policy.lifecycle.steps import DeletePods
from tutti.policy.world import World


def follow_verdict(context: StepContext, inputs: StepInputs) -> None:
    """Store the scheduler's eviction notice, and evict the pods when the verdict says so."""
    verdict = inputs.verdict
    stored, notice = context.status.notice, verdict.notice
    _flag_overrun(context, verdict.overrun)
    if (
        stored
        and stored.id == context.status.handled_eviction
        and (surplus := pods_under(stored, context.gang.placed))
    ):
        context.add_effect(DeletePods(surplus))
        return
    if notice and verdict.evict and notice.id != context.status.handled_eviction:
        _announce_change(context, stored, notice)
        context.set(notice=notice, handled_eviction=notice.id)
        _evict(context, notice, inputs.world)
        return
    _announce_change(context, stored, notice)
    context.set(notice=notice)


def _audit(action: str, notice: Notice, **more: object) -> dict[str, object]:
    return {
        "action": action,
        "cause": str(notice.cause),
        "notice": notice.id,
        "for_gang": notice.for_gang,
        "rule": notice.rule,
        "queue_generation": notice.queue_generation,
        **more,
    }


def _facts(notice: Notice, message: str | None = None) -> Decision:
    for_gang, rule = notice.for_gang or None, notice.rule or None
    return Decision(cause=notice.cause, for_gang=for_gang, rule=rule, message=message)


def _approver(context: StepContext, notice: Notice) -> str | None:
    annotations = context.gang.group.annotations
    approved = annotations.get(names.APPROVAL) == notice.id
    return annotations.get(names.APPROVED_BY, "an unknown user") if approved else None


def _justification(notice: Notice) -> str:
    rule = f"({notice.rule.rstrip('.')}; Queue generation {notice.queue_generation})"
    return f"for {notice.for_gang} {rule}" if notice.for_gang else rule


def _deadline(notice: Notice) -> str | None:
    return None if notice.evict_at is None else format_time(notice.evict_at)


def _announce_change(context: StepContext, stored: Notice | None, notice: Notice | None) -> None:
    if notice is None:
        if stored and stored.id != context.status.handled_eviction:
            why = f"for {stored.for_gang}" if stored.for_gang else f"with the cause {stored.cause}"
            context.announce("EvictionWithdrawn", f"It is no longer to be evicted {why}.")
            context.record_decision(Action.WITHDRAWN, updated(_facts(stored), rule=None))
        return
    if stored and stored.id == notice.id and _deadline(stored) == _deadline(notice):
        return
    who = "The gang" if notice.pods is None else plural(len(notice.pods), "surplus pod")
    if notice.evict_at is None:
        message = (
            f"{who} would be evicted {_justification(notice)}, but its Queue's evictionMode holds that back."
        )
        context.announce("EvictionProposed", message, warning=True, audit=_audit("propose", notice))
        context.record_decision(Action.PROPOSED, _facts(notice))
        return
    if by := _approver(context, notice):
        context.record_decision(Action.APPROVED, updated(_facts(notice), by=by, rule=None))
        audit = _audit("approve", notice, approved_by=by)
        context.announce(
            "EvictionApproved", f"{by} approved its eviction {_justification(notice)}.", audit=audit
        )
    message = f"{who} will be evicted at {format_time(notice.evict_at)} {_justification(notice)}."
    context.announce("EvictionNotice", message, warning=True, audit=_audit("notify", notice))
    context.record_decision(
        Action.NOTICED, _facts(notice, f"{who} will be evicted at {format_time(notice.evict_at)}.")
    )


def _evict(context: StepContext, notice: Notice, world: World) -> None:
    victims = pods_under(notice, context.gang.placed)
    checkpoint = usage.last_checkpoint(context.gang.placed, context.now)
    # Checkpoint times may be cut down to the second.
    checkpointed = checkpoint is not None and checkpoint >= int(notice.notified_at or notice.since)
    saved = "after a checkpoint" if checkpointed else "with no checkpoint since the notice"
    if notice.pods is None:
        if checkpoint is not None or any(pod.progress.checkpoint_failed_at for pod in context.gang.pods):
            context.set(eviction_checkpoint=EvictionCheckpoint(at=context.now, saved=checkpointed))
        message = f"Evicted {_justification(notice)}, {saved}"
        lost = endings.stop(context, notice.cause, f"{message}.", Phase.PENDING)
    else:
        message = f"{subject(len(victims), 'surplus pod', 'were evicted')} {_justification(notice)}, {saved}"
        lost = usage.count_lost_work(context, world.simulator.gpus(victims))
        context.step.disrupts = True
    facts = _facts(notice, f"{plural(len(victims), 'surplus pod' if notice.pods else 'pod')}, {saved}.")
    context.record_decision(
        Action.EVICTED, updated(facts, by=_approver(context, notice), lost_gpu_seconds=lost or None)
    )
    audit = _audit(
        "evict", notice, pods=len(victims), checkpointed=checkpointed, lost_gpu_seconds=round(lost)
    )
    context.announce(
        notice.cause, f"{message}; {lost:.0f} GPU-seconds of work are lost.", warning=True, audit=audit
    )


def _flag_overrun(context: StepContext, overrun: bool) -> None:
    backfill = context.status.backfill
    if backfill and backfill.overrun != overrun:
        context.set(backfill=updated(backfill, overrun=overrun))
        if overrun:
            message = f"It has run past its expected duration, and keeps {backfill.passed} waiting."
            context.announce("BackfillOverrun", message, warning=True)
