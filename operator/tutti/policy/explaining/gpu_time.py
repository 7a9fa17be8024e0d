"""Where the GPU time of a period went, from history records."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from msgspec.structs import replace

from tutti.model.history.records import ORDINARY_PODS, WASTE, UsageRecord
from tutti.model.history.roll_up import DAY, Labels, labels_of, shares_by_step
from tutti.model.phases import Phase

HOUR = 3600
GROUPINGS = ("namespace", "queue", "cost_center", "submitter", "gpu_model")
"""In the order of `Labels`."""


@dataclass(frozen=True)
class Rates:
    """The prices of a GPU-hour."""

    default: float | None = None
    by_model: Mapping[str, float] = field(default_factory=dict)
    """By a model's name, or by some words of it: H100 prices NVIDIA-H100-80GB-HBM3."""

    def __bool__(self) -> bool:
        return self.default is not None or bool(self.by_model)

    def name_for(self, model: str) -> str | None:
        return max((name for name in self.by_model if _words(name) in _words(model)), key=len, default=None)

    def of(self, model: str) -> float | None:
        name = self.name_for(model)
        return self.default if name is None else self.by_model[name]


def _words(name: str) -> str:
    return "-" + re.sub(r"[-_\s]+", "-", name.strip().lower()) + "-"


@dataclass(slots=True)
class Total:
    """GPU-hours, what they cost, and the gangs that held them."""

    name: str = ""
    held: float = 0
    idle: float = 0
    wasted_by_kind: dict[str, float] = field(default_factory=dict)
    cost: float = 0
    wasted_cost: float = 0
    gangs: dict[str, UsageRecord] = field(default_factory=dict)
    """By UID, each gang's last record in the period."""
    roll_ups: list[UsageRecord] = field(default_factory=list)

    @property
    def useful(self) -> float:
        return max(0.0, self.held - sum(self.wasted_by_kind.values()))

    @property
    def goodput(self) -> float | None:
        """Useful time over time held. None if none was held."""
        return self.useful / self.held if self.held else None

    def by_kind(self) -> dict[str, float]:
        return {"useful": self.useful} | {kind: self.wasted_by_kind.get(kind, 0.0) for kind in WASTE}

    @property
    def jobs(self) -> int:
        return len(self.gangs) + sum(sum(record.waits.values()) for record in self.roll_ups)

    @property
    def completed(self) -> int:
        succeeded = sum(record.phase == Phase.SUCCEEDED for record in self.gangs.values())
        return succeeded + sum(record.completed for record in self.roll_ups)

    @property
    def waits(self) -> Counter[float]:
        """How many gangs waited for so many seconds."""
        waits = Counter([record.waited for record in self.gangs.values()])
        for record in self.roll_ups:
            waits.update(record.waits)
        return waits

    @property
    def median_wait(self) -> float:
        waits = self.waits
        seconds, count = sorted(waits), waits.total()
        ranks = list(zip(accumulate(map(waits.__getitem__, seconds)), seconds, strict=True))
        middle = (
            next((wait for rank, wait in ranks if rank > at), 0) for at in ((count - 1) // 2, count // 2)
        )
        return sum(middle) / 2

    @property
    def longest_wait(self) -> float:
        return max((record.waited for record in (*self.gangs.values(), *self.roll_ups)), default=0.0)

    def add(self, record: UsageRecord, share: float, rate: float) -> None:
        self.held += (held := record.held * share / HOUR)
        self.idle += record.idle * share / HOUR
        self.cost += held * rate
        for kind, seconds in record.wasted.items():
            self.wasted_by_kind[kind] = self.wasted_by_kind.get(kind, 0) + seconds * share / HOUR
            self.wasted_cost += seconds * share / HOUR * rate

    def merge(self, other: "Total") -> None:
        self.held += other.held
        self.idle += other.idle
        self.cost += other.cost
        self.wasted_cost += other.wasted_cost
        for kind, hours in other.wasted_by_kind.items():
            self.wasted_by_kind[kind] = self.wasted_by_kind.get(kind, 0) + hours
        self.gangs.update(other.gangs)
        self.roll_ups += other.roll_ups


@dataclass(slots=True)
class Job:
    """A gang's time under one queue and cost center. With no `record.uid`, that of all rolled-up gangs."""

    record: UsageRecord
    total: Total
    gpu_models: set[str]


class GpuTimeReport:
    def __init__(
        self,
        records: Iterable[UsageRecord],
        since: float | None,
        until: float,
        namespace: str | None = None,
        rates: Rates | None = None,
        gaps: Sequence[str] = (),
    ) -> None:
        """With no `since`, the period begins with the oldest record."""
        self.namespace, self.rates, self.gaps = namespace, rates or Rates(), gaps
        records = sorted(records, key=lambda record: record.number)
        self.start = min((until, *(record.queued for record in records))) if since is None else since
        self.end = until
        self._shares = [(record, record.share(self.start, until)) for record in records]
        self._shares = [(record, share) for record, share in self._shares if record.uid or share]
        self._last = {record.uid: self._as_of_end(record) for record, _ in self._shares}
        models = {record.gpu_model for record, _ in self._shares}
        self._rate = {model: self.rates.of(model) or 0.0 for model in models}
        self._cells: defaultdict[Labels, Total] = defaultdict(Total)
        for record, share in self._shares:
            self._count(self._cells[labels_of(record)], record, share)
        self.total = Total("(total)")
        for cell in self._cells.values():
            self.total.merge(cell)

    def by(self, grouping: str) -> list[Total]:
        """The totals for each value of one of `GROUPINGS`, largest first. An unknown value is empty."""
        totals: dict[str, Total] = {}
        for labels, cell in self._cells.items():
            name = labels[GROUPINGS.index(grouping)]
            totals.setdefault(name, Total(name)).merge(cell)
        return sorted(totals.values(), key=lambda total: (-total.held, total.name))

    def jobs(self, limit: int | None = None) -> list[Job]:
        """Largest first. With a limit, only so many, and none that is rolled up."""
        shares = self._shares
        if limit is not None:
            held: Counter[str] = Counter()
            for record, share in shares:
                held[record.uid] += record.held * share  # type: ignore[assignment]
            del held[""]
            largest = dict(held.most_common(limit))
            shares = [(record, share) for record, share in shares if record.uid in largest]
        jobs: dict[object, Job] = {}
        for record, share in shares:
            key = (record.uid, record.queue, record.cost_center) if record.uid else labels_of(record)
            if (job := jobs.get(key)) is None:
                job = jobs[key] = Job(record, Total(f"{record.namespace}/{record.gang}"), set())
            self._count(job.total, record, share)
            job.gpu_models.add(record.gpu_model)
        return sorted(jobs.values(), key=lambda job: (-job.total.held, job.total.name))[:limit]

    @cached_property
    def step(self) -> int:
        """The seconds of each point of the trend: an hour, or days that make at most 100 points."""
        length = self.end - self._trend_start
        return HOUR if length <= 2 * DAY else DAY * math.ceil(length / DAY / 100)

    def trend(self) -> dict[int, Total]:
        """The GPU time of each step, by its start."""
        first = int(self._trend_start // self.step) * self.step
        steps = {at: Total() for at in range(first, math.ceil(self.end), self.step)}
        for record, _ in self._shares:
            for at, share in shares_by_step(record, self.step, self.start, self.end):
                steps[at].add(record, share, self._rate[record.gpu_model])
        return steps

    def rate_warnings(self) -> list[str]:
        held = {total.name: total.held for total in self.by("gpu_model") if total.held}
        used = {self.rates.name_for(model) for model in held}
        unpriced = [
            model or "an unknown model" for model in held if self.rates and self.rates.of(model) is None
        ]
        return [
            *(
                f"No GPU time in this period is priced by the rate for {n}."
                for n in self.rates.by_model
                if n not in used
            ),
            *(f"There is no rate for {model}, so its time costs nothing here." for model in unpriced),
        ]

    @cached_property
    def _trend_start(self) -> float:
        """A period may begin years before its first record."""
        oldest = min((record.start for record, _ in self._shares), default=self.end)
        return self.start if self.end - self.start <= 400 * DAY else max(self.start, min(oldest, self.end))

    def _as_of_end(self, record: UsageRecord) -> UsageRecord:
        if record.phase and (record.open or record.end <= self.end):
            return record
        return replace(record, phase=(Phase.RUNNING if record.start <= self.end else Phase.PENDING).value)

    def _count(self, total: Total, record: UsageRecord, share: float) -> None:
        total.add(record, share, self._rate[record.gpu_model])
        if record.gang == ORDINARY_PODS:
            return  # They are no job, and have no wait.
        if record.uid:
            total.gangs[record.uid] = self._last[record.uid]
        else:
            total.roll_ups.append(record)
