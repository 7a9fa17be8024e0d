"""Sums of usage records by day, which keep every grouping of a report but the single gang."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tutti.model.history.records import UsageRecord
from tutti.model.phases import Phase

DAY = 86400
WAIT_STEPS = (0, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 28800, DAY, 3 * DAY, 7 * DAY)

Labels = tuple[str, str, str, str, str]
"""Namespace, queue, cost center, submitter and GPU model."""


@dataclass
class Sum:
    held: float = 0
    idle: float = 0
    wasted: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    waits: Counter[int] = field(default_factory=Counter)
    longest_wait: float = 0
    completed: int = 0

    def add_time(self, record: UsageRecord, share: float) -> None:
        self.held += record.held * share
        self.idle += record.idle * share
        for kind, seconds in record.wasted.items():
            self.wasted[kind] += seconds * share

    def as_record(self, labels: Labels, start: float, end: float) -> UsageRecord:
        namespace, queue, cost_center, submitter, gpu_model = labels
        return UsageRecord(
            *(
                "",
                0,
                0,
                0,
                namespace,
                "",
                queue,
                cost_center,
                submitter,
                gpu_model,
                0,
                start,
                start,
                start,
                end,
            ),
            held=round(self.held, 3),
            wasted={kind: round(seconds, 3) for kind, seconds in self.wasted.items() if seconds},
            waited=self.longest_wait,
            waits=dict(self.waits),
            completed=self.completed,
            idle=round(self.idle, 3),
        )


def labels_of(record: UsageRecord) -> Labels:
    return record.namespace, record.queue, record.cost_center, record.submitter, record.gpu_model


def shares_by_step(record: UsageRecord, step: int, since: float, until: float) -> Iterator[tuple[int, float]]:
    """The start of each UTC day, or other step, in which the record has time, with its share of that."""
    start, end = max(record.start, since), min(record.end, until)
    for at in range(int(start // step) * step, int(end) + 1, step):
        if share := record.share(max(at, since), min(at + step, until)):
            yield at, share


def roll_up(records: Iterable[UsageRecord]) -> list[UsageRecord]:
    """One record for each UTC day and set of labels. A gang is counted on the day that it ended."""
    sums: defaultdict[tuple[int, Labels], Sum] = defaultdict(Sum)
    for record in records:
        labels = labels_of(record)
        for day, share in shares_by_step(record, DAY, record.start, record.end + 1):
            sums[day, labels].add_time(record, share)
        if record.phase and not record.part:
            total = sums[int(record.end // DAY) * DAY, labels]
            total.waits[WAIT_STEPS[bisect_right(WAIT_STEPS, record.waited) - 1]] += 1
            total.longest_wait = max(total.longest_wait, record.waited)
            total.completed += record.phase == Phase.SUCCEEDED
    return [total.as_record(labels, day, day + DAY) for (day, labels), total in sorted(sums.items())]
