"""Gives an observed gang the `status.history` from which its records are made.

Its time is divided where it becomes stranded and where it recovers, and at a change of size. Intervals and
decisions are numbered by their time, because nothing stored remembers the last number.
"""

from collections.abc import Sequence

from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus, Usage
from tutti.model.group import PodGroup
from tutti.model.history.records import HELD, WASTE, UsageRecord
from tutti.model.history.status import MAX_DECISIONS, MAX_INTERVALS, Action, Decision, History, Interval
from tutti.model.phases import Phase
from tutti.model.schema import MAX_MESSAGE
from tutti.model.updates import updated
from tutti.policy.lifecycle.history import SETTLE_SECONDS, gpu_seconds
from tutti.policy.observing import dating, decisions
from tutti.policy.world import World

# Beyond the numbers that the gang may have had while Tutti admitted it.
_FIRST_NUMBER = 100_000
_STRANDED = "stranded"


def first_status(
    gang: Gang, world: World, earlier: Sequence[UsageRecord], since: float, now: float
) -> PodGroupStatus:
    """The status of a gang that is seen for the first time, counted from `since` at the earliest.

    `earlier` are the parts of a record that the last leader left open. The status goes on with it.
    """
    if earlier:
        record, since = earlier[0], earlier[0].end
        interval = Interval(
            number=record.number,
            attempt=record.attempt,
            queued_at=record.queued,
            since=record.start,
            queue=record.queue,
            cost_center=record.cost_center or None,
            gpu_models={each.gpu_model: each.gpus for each in earlier if each.gpus},
        )
    else:
        # A gang that Tutti once admitted has counted the time until then itself.
        since = max(since, dating.first_held(gang, world, now), gang.status.usage.counted_at or 0)
        interval = Interval(
            number=_number(gang.group, since),
            attempt=1,
            queued_at=since,
            since=since,
            queue=gang.spec.queue,
            cost_center=gang.spec.cost_center,
        )
    held = sum(each.held for each in earlier) + dating.gpu_seconds(gang, world, since, now)
    wasted = {field: sum(each.wasted.get(kind, 0) for each in earlier) for kind, field in WASTE.items()}
    usage = Usage.model_validate(
        {
            "gpus": sum(each.gpus for each in earlier),
            "counted_at": now,
            "allocated_gpu_seconds": held,
            **wasted,
        }
    )
    history = History(submitter=(earlier[0].submitter or None) if earlier else None, intervals=(interval,))
    return PodGroupStatus(phase=Phase.ADMITTED, attempt=interval.attempt, usage=usage, history=history)


def is_stranded(record: UsageRecord) -> bool:
    return _STRANDED in record.wasted


def uncounted_since(status: PodGroupStatus, earlier: Sequence[UsageRecord]) -> float:
    """From when a first status may count time as stranded."""
    return earlier[0].end if _in_stranded_interval(status) else _history(status).intervals[-1].since


def _in_stranded_interval(status: PodGroupStatus) -> bool:
    before = _history(status).intervals[-1].before
    return status.usage.stranded_gpu_seconds > before.get(_STRANDED, 0)


def divided(gang: Gang, world: World, old: PodGroupStatus, new: PodGroupStatus, now: float) -> PodGroupStatus:
    """`new`, with the intervals that follow from what has changed since `old`. Both are counted up to now."""
    *intervals, last = _history(new).intervals
    was_stranded = _in_stranded_interval(old) or bool(old.shortfall and old.shortfall.stranded)
    stranded = new.shortfall if new.shortfall and new.shortfall.stranded else None
    resized = new.usage.gpus != old.usage.gpus
    at, before = None, gpu_seconds(new.usage)
    if stranded and not was_stranded:
        before = gpu_seconds(old.usage)
        shortfall_seconds = new.usage.stranded_gpu_seconds - old.usage.stranded_gpu_seconds
        at, before[HELD] = stranded.since, before.get(HELD, 0) - shortfall_seconds
    elif was_stranded and not new.shortfall:
        at = now
        new = _with(new, gang.group, Decision(at=now, action=Action.RECOVERED, message=new.message))
    elif resized and not new.shortfall and now > last.since + SETTLE_SECONDS:
        at = now
    models = world.simulator.gpus_by_model(gang.live) if resized or not last.gpu_models else last.gpu_models
    if at is not None and _number(gang.group, at) > last.number and at > last.since:
        intervals.append(last)
        last = updated(
            last, number=_number(gang.group, at), queued_at=at, since=at, before=before, gpu_models=models
        )
    elif not last.gpu_models or now <= last.since + SETTLE_SECONDS:
        last = updated(last, gpu_models=last.gpu_models | models)
    return updated(new, history=updated(_history(new), intervals=(*intervals, last)[-MAX_INTERVALS:]))


def with_decision(
    gang: Gang, status: PodGroupStatus, decision: decisions.Decision, now: float
) -> PodGroupStatus:
    message = f"{status.message}. {decision.message}"[:MAX_MESSAGE]
    return _with(
        status, gang.group, Decision(at=now, action=Action.STRANDED, cause=decision.reason, message=message)
    )


def with_ending(group: PodGroup, status: PodGroupStatus, now: float) -> PodGroupStatus:
    return _with(status, group, Decision(at=now, action=Action.ENDED, cause=status.phase))


def _with(status: PodGroupStatus, group: PodGroup, decision: Decision) -> PodGroupStatus:
    history = _history(status)
    number = max([_number(group, decision.at), *(each.number + 1 for each in history.decisions[-1:])])
    decision = updated(decision, number=number, attempt=status.attempt)
    return updated(
        status, history=updated(history, decisions=(*history.decisions, decision)[-MAX_DECISIONS:])
    )


def _history(status: PodGroupStatus) -> History:
    assert status.history is not None
    return status.history


def _number(group: PodGroup, at: float) -> int:
    return _FIRST_NUMBER + max(0, int(at - group.created))
