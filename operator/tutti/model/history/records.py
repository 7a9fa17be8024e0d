"""The records of history, and the selection of some of them.

Records are stored as arrays, so the order of their fields is a stored format: add only at the end.
"""

import math
from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec

HELD = "held"
IDLE = "idle"
WASTE = {
    "stranded": "stranded_gpu_seconds",
    "lost": "lost_gpu_seconds",
    "stalled": "stalled_gpu_seconds",
    "awaiting": "awaiting_gpu_seconds",
}
"""Each kind of time that is held and not useful, with the field of `status.usage` that counts it."""

DELETED = "Deleted"
"""In place of a phase, for a gang that was deleted before it finished."""

ORDINARY_PODS = "(ordinary pods)"
"""In place of a gang's name, for the pods of a namespace that are in no gang."""

Key = tuple[str, int, int]


class UsageRecord(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """GPU time on one model, spread evenly from `start` to `end`. With no `uid`, a roll-up of many gangs."""

    uid: str
    number: int
    part: int
    """Tells apart the GPU models of one interval, from 0."""
    written: float
    """When this version was made. The latest one counts."""
    namespace: str
    gang: str
    queue: str
    cost_center: str
    submitter: str
    gpu_model: str
    attempt: int
    created: float
    queued: float
    """Since when the record stands for its gang. It waits from then until `start`."""
    start: float
    end: float
    held: float
    """GPU-seconds."""
    wasted: dict[str, float] = {}
    """The parts of `held` that are of a kind in `WASTE`."""
    waited: float = 0
    """All the seconds that the gang has waited so far. In a roll-up, the longest such wait."""
    phase: str = ""
    """The gang's phase at `end`. Empty if a later record follows."""
    open: bool = False
    """The gang went on after `end`, and a later version will say how."""
    gpus: float = 0
    """What an open record held at `end`."""
    waits: dict[int, int] = {}
    """In a roll-up: how many gangs waited at least so many seconds, and less than the next step."""
    completed: int = 0
    """In a roll-up: how many of those succeeded."""
    idle: float = 0
    """The part of `held` in which telemetry showed the GPU idle. It may overlap any other part."""

    @property
    def key(self) -> Key:
        return self.uid, self.number, self.part

    def share(self, since: float, until: float) -> float:
        """The part of its GPU time that lies in the period, from 0 to 1."""
        if self.end <= self.start:
            return float(since <= self.start < until)
        return max(0.0, min(self.end, until) - max(self.start, since)) / (self.end - self.start)


class DecisionRecord(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A `status.Decision`, with the gang that it is about."""

    uid: str
    number: int
    at: float
    namespace: str
    gang: str
    queue: str
    attempt: int
    action: str
    cause: str = ""
    message: str = ""
    by: str = ""
    for_gang: str = ""
    rule: str = ""
    lost_gpu_seconds: float = 0
    recovery_seconds: float = 0

    @property
    def key(self) -> Key:
        return self.uid, self.number, -1

    @property
    def written(self) -> float:
        return self.at

    @property
    def queued(self) -> float:
        return self.at

    @property
    def end(self) -> float:
        return self.at


Record = UsageRecord | DecisionRecord
R = TypeVar("R", bound=Record)


class Selection(msgspec.Struct, frozen=True):
    """The records of a period. A field that is None selects all."""

    since: float = 0
    until: float = math.inf
    namespace: str | None = None
    queue: str | None = None
    gang: str | None = None
    """Decisions about gangs of this name, and evictions for them."""
    queued_from: float = 0
    """Leaves out all of a record that began earlier, where `since` would only split it."""

    def includes(self, record: Record) -> bool:
        return (
            self.queued_from <= record.queued < self.until
            and record.end >= self.since
            and self.namespace in (None, record.namespace)
            and self.queue in (None, record.queue)
            and (self.gang in (None, record.gang) or self._gains_by(record))
        )

    def _gains_by(self, record: Record) -> bool:
        if not isinstance(record, DecisionRecord):
            return False
        namespace, _, name = record.for_gang.partition("/")
        return name == self.gang and self.namespace in (None, namespace)


class Found(msgspec.Struct, Generic[R]):
    records: list[R]
    gaps: list[str] = []
    """What could not be read, as sentences. If there are any, the records are incomplete."""


def latest(records: Iterable[R]) -> list[R]:
    """The latest version of each record."""
    found: dict[Key, R] = {}
    for record in records:
        known = found.get(key := record.key)
        if known is None or known.written <= record.written:
            found[key] = record
    return list(found.values())


def overlaid(stored: Iterable[R], newer: Iterable[R], selection: Selection) -> list[R]:
    """The stored records and the selected newer ones, which replace them whatever the clocks say."""
    return list({each.key: each for each in (*stored, *filter(selection.includes, newer))}.values())
