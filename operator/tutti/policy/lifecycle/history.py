"""Keeps `status.history`: starts it, and divides the gang's GPU time into intervals.

An interval's time is taken to be spread evenly, so that a report can split it at any moment. Each attempt
begins one, and so does a change of size that lasts. A start-up or a wind-down is shorter, and begins none.
"""

from tutti.model import names
from tutti.model.gang_status import PodGroupStatus, Usage
from tutti.model.group import PodGroup
from tutti.model.history.records import HELD, IDLE, WASTE
from tutti.model.history.status import MAX_DECISIONS, MAX_INTERVALS, Action, Decision, History, Interval
from tutti.model.phases import FINISHED, Stage
from tutti.model.updates import updated
from tutti.model.workload import Workload
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.world import World

SETTLE_SECONDS = 300.0
_MAX_USER_NAME = 512
_ACTIONS = {Stage.ADMITTED: Action.ADMITTED, Stage.CANCELLED: Action.STOPPED, Stage.FINISHED: Action.ENDED}


def gpu_seconds(usage: Usage) -> dict[str, float]:
    """The gang's GPU time so far, by kind."""
    amounts = {HELD: usage.allocated_gpu_seconds, IDLE: usage.idle_gpu_seconds}
    amounts |= {kind: getattr(usage, f) for kind, f in WASTE.items()}
    return {kind: amount for kind, amount in amounts.items() if amount}


def first_history(group: PodGroup, workload: Workload | None = None) -> History:
    """The history of a gang that has none: one that is new, or that release 0.1 stored."""
    user = workload.submitter if workload else group.annotations.get(names.SUBMITTED_BY, "")
    submitter = user[:_MAX_USER_NAME] or None
    decisions = [Decision(at=group.created, action=Action.SUBMITTED, by=submitter)]
    for entry in (entry for entry in group.status.timeline if entry.stage in _ACTIONS):
        cause, _, message = (entry.detail or "").partition(": ")
        decisions.append(
            Decision(
                number=len(decisions),
                attempt=entry.attempt,
                at=entry.at,
                action=_ACTIONS[entry.stage],
                cause=cause or None,
                message=message or None,
            )
        )
    kept = tuple(decisions[-MAX_DECISIONS:])
    return History(submitter=submitter, intervals=_interval_so_far(group), decisions=kept)


def _interval_so_far(group: PodGroup) -> tuple[Interval, ...]:
    status, usage = group.status, group.status.usage
    if status.admitted_at is None and not (usage.allocated_gpu_seconds or usage.gpus):
        return ()
    # The timeline may have lost its first attempts.
    admitted = (e.at for e in status.timeline if e.stage is Stage.ADMITTED and e.attempt == 1)
    waits_again = status.admitted_at is None and status.phase not in FINISHED
    interval = Interval(
        number=0,
        attempt=status.attempt - waits_again,
        queued_at=group.created,
        since=next(admitted, group.created),
        until=None if usage.gpus or not usage.allocated_gpu_seconds else _last_held(status),
        queue=group.spec.queue,
        cost_center=group.spec.cost_center,
    )
    return (interval,)


def _last_held(status: PodGroupStatus) -> float | None:
    ends = (entry.at for entry in status.timeline if entry.stage in (Stage.RELEASED, Stage.FINISHED))
    return max(ends, default=status.usage.counted_at)


def open_attempt(context: StepContext) -> None:
    """Begin the interval of an attempt that was just admitted. It keeps this queue and cost center."""
    status, intervals = context.status, context.history.intervals
    last = intervals[-1] if intervals else None
    if status.admitted_at is None or (last and last.attempt == status.attempt):
        return
    submitted = context.reached_at(Stage.SUBMITTED) or context.now
    interval = Interval(
        number=last.number + 1 if last else 0,
        attempt=status.attempt,
        queued_at=(last.until or submitted) if last else context.gang.group.created,
        since=context.now,
        queue=context.spec.queue,
        cost_center=context.spec.cost_center,
        before=gpu_seconds(status.usage) if last else {},
    )
    _store(context, *intervals, interval)


def follow_size(context: StepContext, world: World) -> None:
    """Note the models of the gang's GPUs and when it lets go of them, and begin an interval at a new size."""
    if not context.history.intervals:
        return
    *earlier, last = context.history.intervals
    gpus, now = context.status.usage.gpus, context.now
    if not gpus:
        if context.gpus_before:
            _store(context, *earlier, updated(last, until=now, resized_at=None))
        return
    starting = now < last.since + SETTLE_SECONDS
    if not last.gpu_models or (starting and gpus > context.gpus_before):
        last = updated(last, gpu_models=_models(context, world))
    if gpus != context.gpus_before and not starting:
        last = updated(last, resized_at=last.resized_at or now)
    last = updated(last, until=None)
    if last.resized_at is not None and context.is_past(last.resized_at + SETTLE_SECONDS):
        earlier.append(last := updated(last, resized_at=None))
        last = updated(last, number=last.number + 1, queued_at=now, since=now)
        last = updated(last, gpu_models=_models(context, world), before=gpu_seconds(context.status.usage))
    _store(context, *earlier, last)


def _models(context: StepContext, world: World) -> dict[str, float]:
    return world.simulator.gpus_by_model(pod for pod in context.gang.pods if not (pod.gated or pod.finished))


def _store(context: StepContext, *intervals: Interval) -> None:
    context.set(history=updated(context.history, intervals=intervals[-MAX_INTERVALS:]))
