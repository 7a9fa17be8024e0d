"""History in the cluster, as a log of HistoryBatch objects that are created and deleted, never changed.

Each write creates a small *fresh* batch. Once there are many, their closed records are merged into a large
*packed* batch, and their open ones into one fresh batch. Sources are deleted last, so a crash leaves only
duplicates, which readers drop by key.

When the packed batches outgrow their budget, the oldest days become a *rolled-up* batch. Its sums have no
keys, so it names a *horizon*: a record that ended before that is in the sums, and is ignored wherever else it
turns up. Each batch's period, size and horizon are annotations, so a reader fetches only those that it needs.
"""

import asyncio
import itertools
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import structlog

from tutti.cluster.client import METADATA_ONLY, ApiError, Client
from tutti.cluster.history.store import Position, StoreError
from tutti.model import names
from tutti.model.history.api import FORMAT, MAX_PACKED_BYTES, HistoryBatchSpec, pack, unpack
from tutti.model.history.records import (
    DecisionRecord,
    Found,
    R,
    Record,
    Selection,
    UsageRecord,
    latest,
    overlaid,
)
from tutti.model.history.roll_up import DAY, roll_up
from tutti.model.history.status import Action
from tutti.model.raw import Json, format_time, parse_time, version_of
from tutti.model.resources import HISTORY_BATCHES

log = structlog.get_logger()

BUDGET_BYTES = 44 * 1024 * 1024
MAX_FRESH = 32
IN_POSTGRES = "in-postgres"
"""The name of an empty batch which tells readers that the records are in PostgreSQL."""

_BATCH_RECORDS = 10_000
_FULL_BYTES = 150_000
_OBJECT_BYTES = 1000
_PARALLEL_READS = 4
_ROUTINE = frozenset({Action.SUBMITTED, Action.ADMITTED, Action.ENDED})
_SINCE, _UNTIL, _BYTES, _HORIZON = (names.PREFIX + key for key in ("since", "until", "bytes", "horizon"))


class Level(StrEnum):
    FRESH = "fresh"
    PACKED = "packed"
    ROLLED_UP = "rolled-up"


class InPostgres(StoreError):
    """The operator keeps history in PostgreSQL."""


class _Merged(StoreError):
    """A batch was merged into another after it was listed."""


@dataclass(frozen=True)
class Batch:
    name: str
    version: int
    since: float
    until: float
    size: int
    horizon: float

    @classmethod
    def of(cls, metadata: Json) -> Self:
        notes = metadata["annotations"]
        times = (parse_time(notes[key]) for key in (_SINCE, _UNTIL))
        horizon = parse_time(notes[_HORIZON]) if _HORIZON in notes else 0.0
        return cls(
            metadata["name"], version_of(metadata), next(times), next(times), int(notes[_BYTES]), horizon
        )

    def is_at(self, level: Level) -> bool:
        return self.name.startswith(level)


class BatchStore:
    def __init__(self, client: Client, budget: int = BUDGET_BYTES) -> None:
        self._client, self._budget = client, budget
        self._fresh = 0
        self._damaged: set[str] = set()
        """Batches that maintenance leaves as they are, for somebody to look at."""

    async def open(self) -> Position:
        await self._client.delete(HISTORY_BATCHES.path(name=IN_POSTGRES))
        batches = await self._list([])
        fresh = [batch for batch in batches if batch.is_at(Level.FRESH)]
        self._fresh = len(fresh)
        records = latest([record async for found in self._read(fresh, UsageRecord, []) for record in found])
        return Position([each for each in records if each.open], max((b.until for b in batches), default=0))

    async def write(self, records: Sequence[Record]) -> None:
        await self._create(Level.FRESH, records)
        if self._fresh >= MAX_FRESH:
            await self._merge()

    async def maintain(self, now: float, retention: float) -> None:
        for batch in await self._list([]):
            if batch.until < now - retention:
                await self._delete(batch)
        while True:
            batches = await self._list([])
            horizon = _horizon(batches)
            packed = [b for b in batches if b.is_at(Level.PACKED) and b.name not in self._damaged]
            for batch in packed:
                if batch.until < horizon:
                    await self._delete(batch)
            ends = [batch.until for batch in packed if horizon <= batch.until < now - 2 * DAY]
            kept = [batch for batch in batches if batch.until >= horizon or not batch.is_at(Level.PACKED)]
            if not ends or sum(batch.size + _OBJECT_BYTES for batch in kept) <= self._budget:
                return
            await self._roll_up(kept, horizon, (min(ends) // DAY + 1) * DAY)

    async def usage(
        self, selection: Selection, newer: Sequence[UsageRecord] = (), *, summary: bool = False
    ) -> Found[UsageRecord]:
        return await self.find(UsageRecord, selection, newer)

    async def decisions(
        self, selection: Selection, newer: Sequence[DecisionRecord] = ()
    ) -> Found[DecisionRecord]:
        return await self.find(DecisionRecord, selection, newer)

    async def hand_over(self) -> AsyncIterator[list[Record]]:
        """All records, for another store. Once they are taken, the batches make way for `IN_POSTGRES`."""
        batches = await self._list([], despite_postgres=True)
        horizon = _horizon(batches)
        for batch in batches:
            records = await self._records_of([batch], [])
            yield [record for record in records if batch.horizon or record.end >= horizon]
        if not await self._client.get(HISTORY_BATCHES.path(name=IN_POSTGRES)):
            await self._client.create(HISTORY_BATCHES, _manifest(IN_POSTGRES, {}, HistoryBatchSpec()))
        # The horizon goes last, or what it hides would be handed over after a crash.
        for batch in sorted(batches, key=lambda batch: batch.horizon):
            if batch.name not in self._damaged:
                await self._delete(batch)

    async def find(self, kind: type[R], selection: Selection, newer: Sequence[R]) -> Found[R]:
        for _ in range(5):
            try:
                return await self._find_once(kind, selection, newer)
            except _Merged:
                continue
        raise StoreError("the history keeps changing while it is read")

    async def _find_once(self, kind: type[R], selection: Selection, newer: Sequence[R]) -> Found[R]:
        gaps: list[str] = []
        batches = await self._list(gaps)
        horizon = _horizon(batches)
        wanted = [b for b in batches if b.since < selection.until and b.until >= selection.since]

        async def selected(these: list[Batch]) -> list[R]:
            return [
                r async for found in self._read(these, kind, gaps) for r in found if selection.includes(r)
            ]

        # Newest first, as those are the next to be merged away.
        single = await selected([batch for batch in reversed(wanted) if not batch.horizon])
        current = overlaid(latest(single), newer, selection)
        rolled_up = await selected([batch for batch in wanted if batch.horizon])
        return Found([*rolled_up, *(each for each in current if each.end >= horizon)], gaps)

    async def _merge(self) -> None:
        batches = [batch for batch in await self._list([]) if batch.name not in self._damaged]
        sources = [b for b in batches if b.is_at(Level.PACKED)][-1:]
        sources = [b for b in sources if b.size < _FULL_BYTES] + [b for b in batches if b.is_at(Level.FRESH)]
        records = sorted(latest(await self._records_of(sources, [])), key=lambda record: record.end)
        await self._create(Level.PACKED, [record for record in records if not _is_open(record)])
        await self._create(Level.FRESH, [record for record in records if _is_open(record)])
        self._fresh = 0
        # Oldest first, so that no open record outlasts the version that closed it.
        for batch in sources:
            if batch.name not in self._damaged:
                await self._delete(batch)

    async def _roll_up(self, batches: list[Batch], horizon: float, new_horizon: float) -> None:
        old: list[Record] = []
        for batch in batches:
            if not batch.horizon and batch.since < new_horizon:
                old += (each for each in await self._records_of([batch], []) if each.queued < new_horizon)
        due = [record for record in latest(old) if horizon <= record.end < new_horizon]
        sums = await asyncio.to_thread(roll_up, [each for each in due if isinstance(each, UsageRecord)])
        notable = [each for each in due if isinstance(each, DecisionRecord) and each.action not in _ROUTINE]
        # One object, so that the sums and their horizon appear together. The sums matter most.
        while _size(spec := await asyncio.to_thread(_spec, [*sums, *notable])) > MAX_PACKED_BYTES and notable:
            notable = notable[len(notable) // 2 + 1 :]
        since = min([new_horizon, *(each.queued for each in sums), *(each.at for each in notable)])
        notes = _annotations(since, new_horizon, spec) | {_HORIZON: format_time(new_horizon)}
        await self._client.create(HISTORY_BATCHES, _manifest(f"{Level.ROLLED_UP}-{horizon:.0f}", notes, spec))

    async def _create(self, level: Level, records: Sequence[Record]) -> None:
        for part, spec in await asyncio.to_thread(lambda: list(_in_parts(records))):
            notes = _annotations(min(each.queued for each in part), max(each.end for each in part), spec)
            await self._client.create(
                HISTORY_BATCHES, _manifest(f"{level}-{secrets.token_hex(8)}", notes, spec)
            )
            self._fresh += level is Level.FRESH

    async def _delete(self, batch: Batch) -> None:
        await self._client.delete(HISTORY_BATCHES.path(name=batch.name))

    async def _list(self, gaps: list[str], *, despite_postgres: bool = False) -> list[Batch]:
        """The batches in the order of their creation."""
        listing = await self._client.call("GET", HISTORY_BATCHES.path(), headers=METADATA_ONLY)
        batches = []
        for metadata in (item["metadata"] for item in listing["items"] or ()):
            if metadata["name"] == IN_POSTGRES:
                if not despite_postgres:
                    raise InPostgres("the history is in PostgreSQL")
                continue
            try:
                batches.append(Batch.of(metadata))
            except (KeyError, ValueError):
                gaps.append(f"HistoryBatch {metadata['name']} is damaged, and is left out.")
        return sorted(batches, key=lambda batch: batch.version)

    async def _records_of(self, batches: list[Batch], gaps: list[str]) -> list[Record]:
        records: list[Record] = []
        for batch in batches:
            raw = await self._get(batch)
            records += await self._unpack(raw, UsageRecord, gaps)
            records += await self._unpack(raw, DecisionRecord, gaps)
        return records

    async def _read(self, batches: list[Batch], kind: type[R], gaps: list[str]) -> AsyncIterator[list[R]]:
        async def read(batch: Batch) -> list[R]:
            return await self._unpack(await self._get(batch), kind, gaps)

        for start in range(0, len(batches), _PARALLEL_READS):
            for found in await asyncio.gather(*map(read, batches[start : start + _PARALLEL_READS])):
                yield found

    async def _get(self, batch: Batch) -> Json:
        try:
            return await self._client.call("GET", HISTORY_BATCHES.path(name=batch.name))
        except ApiError as error:
            if error.status == 404:
                raise _Merged(f"HistoryBatch {batch.name} has gone") from error
            raise

    async def _unpack(self, raw: Json, kind: type[R], gaps: list[str]) -> list[R]:
        name, spec = raw["metadata"]["name"], HistoryBatchSpec.model_validate(raw["spec"])
        try:
            if spec.format == FORMAT:
                return await asyncio.to_thread(
                    unpack, spec.usage if kind is UsageRecord else spec.decisions, kind
                )
            problem = f"has format {spec.format}, which this version of tutti cannot read"
        except ValueError:
            problem = "is damaged"
        gaps.append(f"HistoryBatch {name} {problem}, and is left out.")
        if name not in self._damaged:
            self._damaged.add(name)
            log.warning("history batch cannot be read", name=name, cause=problem)
        return []


def _horizon(batches: list[Batch]) -> float:
    return max((batch.horizon for batch in batches), default=0.0)


def _is_open(record: Record) -> bool:
    return isinstance(record, UsageRecord) and record.open


def _spec(records: Sequence[Record]) -> HistoryBatchSpec:
    return HistoryBatchSpec(
        usage=pack([record for record in records if isinstance(record, UsageRecord)]),
        decisions=pack([record for record in records if isinstance(record, DecisionRecord)]),
    )


def _size(spec: HistoryBatchSpec) -> int:
    return len(spec.usage) + len(spec.decisions)


def _in_parts(records: Sequence[Record]) -> Iterator[tuple[Sequence[Record], HistoryBatchSpec]]:
    """Halve the records until each part fits into one object."""
    if len(records) <= _BATCH_RECORDS and _size(spec := _spec(records)) <= MAX_PACKED_BYTES:
        yield from [(records, spec)] if records else ()
    else:
        middle = len(records) // 2
        yield from itertools.chain(_in_parts(records[:middle]), _in_parts(records[middle:]))


def _annotations(since: float, until: float, spec: HistoryBatchSpec) -> dict[str, str]:
    # Times are cut down to the second.
    return {_SINCE: format_time(since), _UNTIL: format_time(until + 1), _BYTES: str(_size(spec))}


def _manifest(name: str, annotations: dict[str, str], spec: HistoryBatchSpec) -> Json:
    return {
        "apiVersion": HISTORY_BATCHES.api_version,
        "kind": HISTORY_BATCHES.kind,
        "metadata": {"name": name, "annotations": annotations},
        "spec": spec.to_json(),
    }
