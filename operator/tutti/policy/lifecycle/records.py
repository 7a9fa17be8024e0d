"""A stored PodGroup as history records. The same status always gives the same keys."""

from collections.abc import Iterator

from msgspec.structs import replace

from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.history.records import DELETED, HELD, IDLE, WASTE, DecisionRecord, Record, UsageRecord
from tutti.model.history.status import Action, History, Interval
from tutti.model.phases import FINISHED, Phase
from tutti.policy.lifecycle.history import first_history, gpu_seconds
from tutti.policy.lifecycle.usage import counted_up_to

# After any number that a status can reach.
_DELETION = 2**31 - 1


def usage_records(group: PodGroup, now: float) -> list[UsageRecord]:
    """The gang's GPU time up to now. An attempt that has not been admitted has a record with none."""
    status, history = counted_up_to(group.status, now), _history_of(group)
    totals = gpu_seconds(status.usage)
    goes_on = status.phase not in FINISHED or bool(status.usage.gpus)
    end = max(now, group.status.usage.counted_at or now) if goes_on else status.finished_at or group.created
    intervals = [*history.intervals, *_awaited(group, history, totals, end)]
    waited = round(status.usage.waited_seconds + waiting_seconds(group, now), 1)
    records: list[UsageRecord] = []
    excess: dict[str, float] = {}
    for interval in reversed(intervals):
        amounts = {kind: total - interval.before.get(kind, 0) for kind, total in totals.items()}
        held, is_last = max(0.0, amounts.get(HELD, 0)), not records
        wasted = _wasted(held, amounts, excess)
        # A finished gang's last record ends with it, unless it held its GPUs for longer.
        until = max(end, interval.until or end) if is_last else end
        gpus = sum(interval.gpu_models.values())
        for part, (model, count) in enumerate(sorted(interval.gpu_models.items()) or [("", 0.0)]):
            share = count / gpus if gpus else 1.0
            records.append(
                UsageRecord(
                    uid=group.uid,
                    number=interval.number,
                    part=part,
                    written=round(now, 3),
                    namespace=group.namespace,
                    gang=group.name,
                    queue=interval.queue,
                    cost_center=interval.cost_center or "",
                    submitter=history.submitter or "",
                    gpu_model=model,
                    attempt=interval.attempt,
                    created=group.created,
                    queued=round(interval.queued_at, 1),
                    start=round(interval.since, 1),
                    end=round(max(interval.since, until), 1),
                    held=round(held * share, 1),
                    wasted={kind: round(seconds * share, 1) for kind, seconds in wasted.items()},
                    idle=round(amounts.get(IDLE, 0) * share, 1),
                    waited=waited,
                    phase=status.phase.value if is_last else "",
                    open=is_last and goes_on,
                    gpus=status.usage.gpus * share if is_last else 0,
                )
            )
        totals, end = interval.before, interval.queued_at
    return records


def decision_records(group: PodGroup) -> list[DecisionRecord]:
    history = _history_of(group)
    queues = {interval.attempt: interval.queue for interval in history.intervals}
    return [
        DecisionRecord(
            uid=group.uid,
            number=decision.number,
            at=round(decision.at, 2),
            namespace=group.namespace,
            gang=group.name,
            queue=queues.get(decision.attempt, group.queue),
            attempt=decision.attempt,
            action=str(decision.action),
            cause=str(decision.cause or ""),
            message=decision.message or "",
            by=decision.by or "",
            for_gang=decision.for_gang or "",
            rule=decision.rule or "",
            lost_gpu_seconds=round(decision.lost_gpu_seconds or 0, 1),
            recovery_seconds=round(decision.recovery_seconds or 0, 1),
        )
        for decision in history.decisions
    ]


def closed_by_deletion(record: UsageRecord, at: float, now: float) -> Iterator[Record]:
    """An open record's last version, for a gang that was deleted at this time, and the decision to match."""
    end, finished = round(max(at, record.end), 1), record.phase in FINISHED
    held = round(record.held + record.gpus * (end - record.end), 1)
    phase = record.phase if finished else DELETED
    yield replace(
        record, written=max(now, record.written + 0.001), end=end, held=held, phase=phase, open=False, gpus=0
    )
    if not finished and not record.part:
        about = record.namespace, record.gang, record.queue, record.attempt
        yield DecisionRecord(record.uid, _DELETION, max(at, end), *about, Action.ENDED.value, DELETED)


def waiting_seconds(group: PodGroup, now: float) -> float:
    """How long a Pending gang has waited for its current attempt."""
    if group.status.phase is not Phase.PENDING:
        return 0.0
    return max(0.0, now - (group.status.last_stage_at or group.created))


def _history_of(group: PodGroup) -> History:
    return group.status.history or first_history(group)


def _awaited(group: PodGroup, history: History, totals: dict[str, float], end: float) -> Iterator[Interval]:
    """The interval that the current attempt will have once it is admitted, and which will replace this."""
    status, last = group.status, history.intervals[-1] if history.intervals else None
    if not last or last.attempt != status.attempt:
        yield Interval(
            number=last.number + 1 if last else 0,
            attempt=status.attempt,
            queued_at=(last.until or _requeued_at(status, end)) if last else group.created,
            since=end,
            queue=group.queue,
            cost_center=group.spec.cost_center,
            before=totals if last else {},
        )


def _requeued_at(status: PodGroupStatus, default: float) -> float:
    return next((entry.at for entry in status.timeline if entry.attempt == status.attempt), default)


def _wasted(held: float, amounts: dict[str, float], excess: dict[str, float]) -> dict[str, float]:
    """The waste that fits into an interval. It is counted late, so `excess` belongs to the ones before."""
    wasted = {}
    for kind in WASTE:
        owed = amounts.get(kind, 0) + excess.get(kind, 0)
        taken = max(0.0, min(owed, held))
        held, excess[kind] = held - taken, owed - taken
        if taken >= 0.05:
            wasted[kind] = taken
    return wasted
