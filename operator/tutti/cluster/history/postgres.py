"""History in PostgreSQL: every record is a row until its retention ends.

The files in `migrations/` are applied in the order of their names, each once. A released one is never edited.
"""

import hashlib
import itertools
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

import asyncpg
import msgspec

from tutti.cluster.history.batches import BatchStore
from tutti.cluster.history.store import Position, StoreError
from tutti.model.history.api import MAX_RECORDS
from tutti.model.history.records import (
    WASTE,
    DecisionRecord,
    Found,
    R,
    Record,
    Selection,
    UsageRecord,
    overlaid,
)
from tutti.model.history.roll_up import DAY, WAIT_STEPS, Labels, Sum

CONNECT_SECONDS = 10
STATEMENT_SECONDS = 60
LARGEST_GANGS = 2000
"""How many a summary keeps apart."""

_ROWS_AT_ONCE = 2000
_MIGRATION_LOCK = int.from_bytes(b"tutti")
_TABLES: dict[type, str] = {UsageRecord: "tutti_usage", DecisionRecord: "tutti_decisions"}
_LABELS = "namespace, queue, cost_center, submitter, gpu_model"

# $1 to $6 are the fields of a Selection.
_OF_WHOM = "($3::text IS NULL OR namespace = $3) AND ($4::text IS NULL OR queue = $4)"
_USAGE = f'"end" >= $1 AND queued < $2 AND queued >= $6 AND {_OF_WHOM} AND ($5::text IS NULL OR gang = $5)'
_DECISIONS = f"""at >= $1 AND at < $2 AND at >= $6 AND {_OF_WHOM} AND ($5::text IS NULL OR gang = $5
    OR for_gang <> '' AND split_part(for_gang, '/', 2) = $5 AND ($3 IS NULL OR for_gang = $3 || '/' || $5))"""
_THE_REST = f"{_USAGE} AND uid NOT IN (SELECT unnest($7::text[]))"
_WITHIN_A_DAY = f'start >= $1 AND "end" < $2 AND floor(start / {DAY}) = floor("end" / {DAY})'
_AMOUNTS = ("held", "idle", *(f"(wasted ->> '{kind}')::float8" for kind in WASTE))
_TIME_BY_DAY = f"""
    SELECT {_LABELS}, floor(start / {DAY})::int, {", ".join(f"sum({each})" for each in _AMOUNTS)}
    FROM tutti_usage WHERE {_THE_REST} AND {_WITHIN_A_DAY} GROUP BY 1, 2, 3, 4, 5, 6"""
_SPLIT_TIME_BY_DAY = f"""
    SELECT {_LABELS}, day, {", ".join(f"sum({each} * share)" for each in _AMOUNTS)}
    FROM tutti_usage,
        generate_series(floor(greatest(start, $1) / {DAY})::int, floor(least("end", $2) / {DAY})::int) AS day,
        LATERAL (SELECT day::float8 * {DAY} AS midnight) AS days,
        LATERAL (SELECT greatest(0, least("end", $2, midnight + {DAY}) - greatest(start, $1, midnight))
            / ("end" - start) AS share) AS shares
    WHERE {_THE_REST} AND NOT ({_WITHIN_A_DAY}) AND "end" > start GROUP BY 1, 2, 3, 4, 5, 6"""
# A gang is counted by its last record in the period.
_GANGS_BY_WAIT = f"""
    SELECT {_LABELS}, width_bucket(waited, ARRAY{list(WAIT_STEPS)}::float8[]), count(*), max(waited),
        count(*) FILTER (WHERE phase = 'Succeeded' AND "end" <= $2)
    FROM tutti_usage WHERE {_THE_REST} AND part = 0 AND (phase <> '' OR "end" >= $2)
    GROUP BY 1, 2, 3, 4, 5, 6"""


class PostgresStore:
    def __init__(self, url: str, earlier: BatchStore | None = None) -> None:
        """What `earlier` holds is moved here when the store is opened."""
        self._url, self._earlier = url.strip(), earlier

    async def open(self) -> Position:
        async with self._transaction() as connection:
            await _migrate(connection)
        if self._earlier:
            async for records in self._earlier.hand_over():
                await self.write(records)
        async with self._transaction() as connection:
            unclosed = await _select(connection, UsageRecord, "open")
            until = await connection.fetchval('SELECT coalesce(max("end"), 0) FROM tutti_usage')
        return Position(unclosed.records, until)

    async def write(self, records: Sequence[Record]) -> None:
        async with self._transaction() as connection:
            for kind, start in itertools.product(_TABLES, range(0, len(records), _ROWS_AT_ONCE)):
                if rows := [_row(r) for r in records[start : start + _ROWS_AT_ONCE] if isinstance(r, kind)]:
                    await connection.executemany(_upsert(kind), rows)

    async def maintain(self, now: float, retention: float) -> None:
        for table, column in (("tutti_usage", '"end"'), ("tutti_decisions", "at")):
            some = f"SELECT ctid FROM {table} WHERE {column} < $1 LIMIT 50000"
            deleted = ""
            while deleted != "DELETE 0":
                async with self._transaction() as connection:
                    statement = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({some}))"
                    deleted = await connection.execute(statement, now - retention)

    async def usage(
        self, selection: Selection, newer: Sequence[UsageRecord] = (), *, summary: bool = False
    ) -> Found[UsageRecord]:
        asked, sums = msgspec.structs.astuple(selection), []
        async with self._transaction(isolation="repeatable_read", readonly=True) as connection:
            many = f"SELECT true FROM tutti_usage WHERE {_USAGE} OFFSET {MAX_RECORDS // 2} LIMIT 1"
            if summary or await connection.fetchval(many, *asked):
                largest = (
                    f"SELECT uid FROM tutti_usage WHERE {_USAGE} ORDER BY held DESC LIMIT {LARGEST_GANGS}"
                )
                apart = [
                    "",
                    *{row[0] for row in await connection.fetch(largest, *asked)},
                    *{r.uid for r in newer},
                ]
                found = await _select(connection, UsageRecord, f"{_USAGE} AND uid = ANY($7)", *asked, apart)
                sums = await _roll_up(connection, selection, apart)
            else:
                found = await _select(connection, UsageRecord, _USAGE, *asked)
        sums += [record for record in found.records if not record.uid]
        single = overlaid((record for record in found.records if record.uid), newer, selection)
        return Found([*sums, *single], found.gaps)

    async def decisions(
        self, selection: Selection, newer: Sequence[DecisionRecord] = ()
    ) -> Found[DecisionRecord]:
        async with self._transaction(readonly=True) as connection:
            found = await _select(connection, DecisionRecord, _DECISIONS, *msgspec.structs.astuple(selection))
        return Found(overlaid(found.records, newer, selection), found.gaps)

    @asynccontextmanager
    async def _transaction(self, **options: object) -> AsyncIterator[Any]:
        """On a connection of its own: there is one every few seconds at most, and none can go stale."""
        try:
            # With no named statements, it also works through a pooler.
            connection = await asyncpg.connect(
                self._url, timeout=CONNECT_SECONDS, command_timeout=STATEMENT_SECONDS, statement_cache_size=0
            )
        except (ValueError, asyncpg.ClientConfigurationError):
            # The library's message may quote the password.
            raise StoreError(
                "the PostgreSQL URI cannot be read; write it like postgresql://USER:PASSWORD@HOST/DATABASE"
            ) from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise StoreError(f"cannot connect to PostgreSQL: {str(error) or 'timed out'}") from error
        try:
            async with connection.transaction(**options):
                yield connection
            await connection.close(timeout=CONNECT_SECONDS)
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise StoreError(f"PostgreSQL failed: {str(error) or 'timed out'}") from error
        finally:
            connection.terminate()


async def _migrate(connection: Any) -> None:
    await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
    await connection.execute("CREATE TABLE IF NOT EXISTS tutti_migrations (name text PRIMARY KEY)")
    applied = {row[0] for row in await connection.fetch("SELECT name FROM tutti_migrations")}
    known = {file.name: file for file in files(__package__).joinpath("migrations").iterdir()}
    if unknown := applied - known.keys():
        raise StoreError(f"a later version of Tutti has applied the migration {min(unknown)}")
    for name in sorted(known.keys() - applied):
        await connection.execute(known[name].read_text())
        await connection.execute("INSERT INTO tutti_migrations VALUES ($1)", name)


def _columns(kind: type[msgspec.Struct]) -> str:
    return ", ".join(f'"{name}"' for name in kind.__struct_fields__)


def _upsert(kind: type[msgspec.Struct]) -> str:
    table, fields = _TABLES[kind], kind.__struct_fields__
    values = ", ".join(f"${number}" for number in range(1, len(fields) + 1))
    insert = f"INSERT INTO {table} ({_columns(kind)}) VALUES ({values}) ON CONFLICT"
    if kind is DecisionRecord:
        return f"{insert} DO NOTHING"
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in fields)
    return f"{insert} (uid, number, part) DO UPDATE SET {changes} WHERE {table}.written <= excluded.written"


def _row(record: Record) -> list[object]:
    if not record.uid:
        # A roll-up has no key but its content.
        digest = hashlib.sha256(msgspec.json.encode(record)).digest()
        record = msgspec.structs.replace(record, part=int.from_bytes(digest[:7]))
    values = (
        msgspec.json.encode(v).decode() if isinstance(v, dict) else v for v in msgspec.structs.astuple(record)
    )
    # PostgreSQL's text cannot hold a NUL, and one such name would block all records behind it.
    return [value.replace("\0", "\ufffd") if isinstance(value, str) else value for value in values]


async def _select(connection: Any, kind: type[R], condition: str, *arguments: object) -> Found[R]:
    query = f"SELECT json_build_array({_columns(kind)}) FROM {_TABLES[kind]} WHERE {condition}"
    query += f" LIMIT {MAX_RECORDS + 1}"
    found: Found[R] = Found([])
    decoder, cursor = msgspec.json.Decoder(kind), await connection.cursor(query, *arguments)
    while rows := await cursor.fetch(_ROWS_AT_ONCE):
        for (text,) in rows:
            try:
                found.records.append(decoder.decode(text))
            except msgspec.ValidationError:
                uid, number, *_ = msgspec.json.decode(text)
                found.gaps.append(f"Row {uid}/{number} of {_TABLES[kind]} is damaged, and is left out.")
    return found


async def _roll_up(connection: Any, selection: Selection, apart: Iterable[str]) -> list[UsageRecord]:
    """What `model.history.roll_up` does, cut to the period, for all gangs but those that are kept `apart`."""
    asked = (*msgspec.structs.astuple(selection), apart)
    since, until = selection.since, min(selection.until, time.time())
    sums: defaultdict[tuple[Labels, float, float], Sum] = defaultdict(Sum)
    # Compiling these queries takes longer than it saves.
    await connection.execute("SET LOCAL jit = off; SET LOCAL work_mem = '64MB'")
    first: dict[Labels, tuple[Labels, float, float]] = {}
    for query in (_TIME_BY_DAY, _SPLIT_TIME_BY_DAY):
        for row in await connection.fetch(query, *asked):
            labels, (day, held, idle, *wasted) = row[:5], row[5:]
            key = labels, max(since, day * DAY), min(until, (day + 1) * DAY)
            if held and key[1] < key[2]:
                sums[key].held += held
                sums[key].idle += idle
                first.setdefault(labels, key)
                for kind, seconds in zip(WASTE, wasted, strict=True):
                    sums[key].wasted[kind] += seconds or 0
    for row in await connection.fetch(_GANGS_BY_WAIT, *asked):
        labels, (step, count, longest, completed) = row[:5], row[5:]
        total = sums[first.get(labels, (labels, max(since, until - 1), until))]
        total.waits[WAIT_STEPS[step - 1]] += count
        total.longest_wait, total.completed = max(total.longest_wait, longest), total.completed + completed
    return [total.as_record(*key) for key, total in sums.items()]
