"""Carries out the scheduler's notices: warns the pods, evicts when told to, and keeps the audit trail."""

from collections import defaultdict

from tutti.model import names
from tutti.model.gang_status import Notice
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.model.raw import format_time
from tutti.model.updates import updated
from tutti.policy.lifecycle import endings, usage
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.steps import DeletePods, WarnPods
from tutti.policy.verdicts import Verdict
from tutti.policy.world import World


def follow_verdict(turn: StepContext, verdict: Verdict, world: World) -> None:
    stored, notice = turn.status.notice, verdict.notice
    _flag_overrun(turn, verdict.overrun)
    if stored and stored.id == turn.status.handled_eviction and (surplus := _victims(turn, stored)):
        turn.do(DeletePods(surplus))
        return
    if notice and verdict.evict and notice.id != turn.status.handled_eviction:
        _announce_change(turn, stored, notice)
        turn.set(notice=notice, handled_eviction=notice.id)
        _evict(turn, notice, world)
        return
    _announce_change(turn, stored, notice)
    turn.set(notice=notice)
    # Pods hear of a deadline only once it is stored, so that a restart cannot move it.
    _warn_pods(turn, stored if _same_deadline(stored, notice) else None)


def _same_deadline(stored: Notice | None, notice: Notice | None) -> bool:
    return stored is not None and notice is not None and stored.id == notice.id


def _victims(turn: StepContext, notice: Notice) -> tuple[Pod, ...]:
    if notice.pods is None:
        return turn.gang.placed
    named = set(notice.pods)
    # A StatefulSet gives a replacement the same name.
    return tuple(pod for pod in turn.gang.placed if pod.name in named and pod.created <= notice.since)


def _warn_pods(turn: StepContext, notice: Notice | None) -> None:
    deadline = format_time(notice.evict_at) if notice and notice.evict_at is not None else ""
    doomed = {pod.uid for pod in _victims(turn, notice)} if notice else set()
    outdated: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in turn.gang.placed:
        wanted = deadline if pod.uid in doomed else ""
        if pod.node and pod.progress.evict_at != wanted:
            outdated[wanted].append(pod)
    for wanted, pods in outdated.items():
        turn.do(WarnPods(tuple(pods), wanted or None))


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


def _terms(notice: Notice) -> str:
    return f"for {notice.for_gang} ({notice.rule.rstrip('.')}; Queue generation {notice.queue_generation})"


def _announce_change(turn: StepContext, stored: Notice | None, notice: Notice | None) -> None:
    if notice is None:
        if stored and stored.id != turn.status.handled_eviction:
            turn.announce("EvictionWithdrawn", f"It is no longer to be evicted for {stored.for_gang}.")
        return
    if stored and stored.id == notice.id and (stored.evict_at is None) == (notice.evict_at is None):
        return
    who = "The gang" if notice.pods is None else f"{len(notice.pods)} surplus pod(s)"
    if notice.evict_at is None:
        message = f"{who} would be evicted {_terms(notice)}, but its Queue's evictionMode holds that back."
        turn.announce("EvictionProposed", message, warning=True, audit=_audit("propose", notice))
        return
    annotations = turn.gang.group.annotations
    if annotations.get(names.APPROVAL) == notice.id:
        by = annotations.get(names.APPROVED_BY, "an unknown user")
        audit = _audit("approve", notice, approved_by=by)
        turn.announce("EvictionApproved", f"{by} approved its eviction {_terms(notice)}.", audit=audit)
    message = f"{who} will be evicted at {format_time(notice.evict_at)} {_terms(notice)}."
    turn.announce("EvictionNotice", message, warning=True, audit=_audit("notify", notice))


def _evict(turn: StepContext, notice: Notice, world: World) -> None:
    victims = _victims(turn, notice)
    checkpoint = usage.last_checkpoint(turn.gang.placed, turn.now)
    # Checkpoint times may be cut down to the second.
    checkpointed = checkpoint is not None and checkpoint >= int(notice.notified_at or notice.since)
    saved = "after a checkpoint" if checkpointed else "with no checkpoint since the notice"
    if notice.pods is None:
        message = f"Evicted {_terms(notice)}, {saved}"
        lost = endings.stop(turn, notice.cause, f"{message}.", Phase.PENDING)
    else:
        message = f"{len(victims)} surplus pod(s) evicted {_terms(notice)}, {saved}"
        lost = usage.lose_work(turn, world.simulator.gpus(victims))
        turn.step.disrupts = True
    audit = _audit(
        "evict", notice, pods=len(victims), checkpointed=checkpointed, lost_gpu_seconds=round(lost)
    )
    turn.announce(
        notice.cause, f"{message}; {lost:.0f} GPU-seconds of work are lost.", warning=True, audit=audit
    )


def _flag_overrun(turn: StepContext, overrun: bool) -> None:
    backfill = turn.status.backfill
    if backfill and backfill.overrun != overrun:
        turn.set(backfill=updated(backfill, overrun=overrun))
        if overrun:
            message = f"It has run past its expected duration, and keeps {backfill.passed} waiting."
            turn.announce("BackfillOverrun", message, warning=True)
