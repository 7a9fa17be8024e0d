"""A gang's timeline as attempts, each made of the spans that lead to its stages."""

from dataclasses import dataclass
from itertools import groupby

from tutti.model.gang_status import EvictedMember, TimelineEntry
from tutti.model.group import PodGroup
from tutti.model.phases import FINISHED, ORDER_STAGES, Stage

START_UP = (Stage.CLAIMS_ALLOCATED, Stage.BOUND, Stage.STARTED, Stage.RENDEZVOUS, Stage.COMPUTING)


@dataclass(frozen=True)
class Span:
    """The time from the stage before to this one."""

    stage: Stage | None
    """None for the span that has not ended yet."""
    start: float
    end: float
    lag: float = 0.0
    """How long after the first member the slowest one got there."""
    slowest: str | None = None
    detail: str | None = None

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Attempt:
    number: int
    spans: tuple[Span, ...]
    evicted_members: tuple[EvictedMember, ...] = ()

    @property
    def slowest_stage(self) -> Span | None:
        starting = [span for span in self.spans if span.stage in START_UP and span.seconds > 0]
        return max(starting, key=lambda span: span.seconds, default=None)


def attempts_of(group: PodGroup, now: float) -> list[Attempt]:
    status, attempts = group.status, []
    for number, entries in groupby(sorted(status.timeline, key=lambda e: e.attempt), lambda e: e.attempt):
        spans: list[Span] = []
        for entry in sorted(entries, key=_place):
            spans.append(_span(entry, spans[-1].end if spans else entry.at))
        if number == status.attempt and status.phase not in FINISHED:
            spans.append(Span(None, spans[-1].end, max(now, spans[-1].end), detail=status.message))
        evicted = tuple(entry for entry in status.evicted_members if entry.attempt == number)
        attempts.append(Attempt(number, tuple(spans), evicted))
    return attempts


def _place(entry: TimelineEntry) -> int:
    """The stages of orders repeat, so among themselves they stay as they were recorded."""
    return list(Stage).index(Stage.NODES_ORDERED if entry.stage in ORDER_STAGES else entry.stage)


def _span(entry: TimelineEntry, start: float) -> Span:
    # Nodes report whole seconds by their own clocks, so a stage can seem to precede the one before it.
    lag = max(0.0, entry.at - entry.first_at) if entry.first_at is not None else 0.0
    return Span(entry.stage, start, max(entry.at, start), lag, entry.slowest, entry.detail)
