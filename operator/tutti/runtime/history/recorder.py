"""Writes the history of each PodGroup to the store, in batches, and holds it back while the store is down."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable

import structlog
from msgspec.structs import replace

from tutti.cluster.client import ApiError
from tutti.cluster.history.store import Position, Store, StoreError
from tutti.cluster.informer import Informer
from tutti.model.group import PodGroup
from tutti.model.history.ordinary_pods import LastLeader, OrdinaryPodAccounts
from tutti.model.history.records import ORDINARY_PODS, DecisionRecord, Key, Record, UsageRecord
from tutti.model.outages import Outages
from tutti.model.phases import FINISHED
from tutti.policy.lifecycle.records import closed_by_deletion, decision_records, usage_records
from tutti.runtime.metrics.history import HistoryMetrics

log = structlog.get_logger()

WRITE_SECONDS = 2.0
RETRY_SECONDS = 5.0
RECOUNT_SECONDS = 300.0
MAINTENANCE_SECONDS = 3600.0
MAX_BACKLOG = 100_000
_GANGS_AT_ONCE = 50
# The longest that a change waits for its write, in a burst.
_UNWRITTEN_SECONDS = 20.0


class Recorder:
    def __init__(
        self,
        store: Store,
        groups: Informer[PodGroup],
        metrics: HistoryMetrics,
        retention: float,
        outages: Callable[[], Outages] = Outages,
        give_way: Callable[[float], Awaitable[None]] | None = None,
        ordinary_pods: OrdinaryPodAccounts | None = None,
    ) -> None:
        """`retention` is in seconds. `give_way` delays a write while members are being started."""
        self.store, self._groups, self._metrics = store, groups, metrics
        self._retention, self._outages, self._give_way = retention, outages, give_way
        self._ordinary_pods = ordinary_pods or OrdinaryPodAccounts()
        self._changed: dict[str, PodGroup] = {}
        self._deleted: dict[str, float] = {}
        self._backlog: dict[Key, Record] = {}
        self._known: dict[str, set[int]] = {}
        """By gang UID: hashes of the records that are stored or in the backlog."""
        self._untouched: set[str] = set()
        """Finished gangs whose records an earlier leader has stored."""
        self._opened = self._overflowed = False

    def add(self, records: Iterable[Record]) -> None:
        """Have the records stored. An open one must be added again every `RECOUNT_SECONDS`."""
        for record in records:
            if len(self._backlog) < MAX_BACKLOG or record.key in self._backlog:
                self._backlog[record.key] = record
            else:
                self._known.pop(record.uid, None)
                self._overflowed = True
                self._metrics.dropped.inc()
        self._metrics.backlog.set(len(self._backlog))

    async def unwritten(self) -> list[Record]:
        """What the store may lack: the backlog, and the time that gangs have held since their last record."""
        await self._take_changes()
        now, records = time.time(), dict(self._backlog)
        records.update((record.key, record) for record in self._ordinary_pods.current(now))
        for count, group in enumerate(filter(_goes_on, self._groups.values())):
            records.update((record.key, record) for record in usage_records(group, now))
            if count % _GANGS_AT_ONCE == 0:
                await asyncio.sleep(0)
        return list(records.values())

    async def run(self) -> None:
        self._groups.listeners.append(self._on_change)
        recount_at = maintain_at = 0.0
        try:
            while True:
                await asyncio.sleep(WRITE_SECONDS)
                if self._give_way:
                    await self._give_way(time.monotonic())
                if (now := time.monotonic()) >= recount_at:
                    self._changed.update((g.uid, g) for g in self._groups.values() if _goes_on(g))
                    self._ordinary_pods.recount(time.time())
                    recount_at = now + RECOUNT_SECONDS
                if await self._try(self.write) and now >= maintain_at:
                    maintain_at = now + MAINTENANCE_SECONDS
                    await self._try(lambda: self.store.maintain(time.time(), self._retention))
        finally:
            self._groups.listeners.remove(self._on_change)
            self._metrics.reset()

    async def write(self) -> None:
        """Store all that is known now."""
        await self._take_changes()
        if not self._opened:
            await self._resume()
            await self._take_changes()
        if records := sorted(self._backlog.values(), key=lambda record: record.end):
            oldest = time.time() - self._retention
            await self.store.write([record for record in records if record.end >= oldest])
        for record in records:
            if self._backlog.get(record.key) is record:
                del self._backlog[record.key]
        if self._overflowed:
            self._overflowed, current = False, self._groups.values()
            self._changed.update(
                (g.uid, g) for g in current if g.uid not in self._known and g.uid not in self._untouched
            )
        self._metrics.backlog.set(len(self._backlog))

    async def _try(self, work: Callable[[], Awaitable[None]]) -> bool:
        try:
            await work()
        except (StoreError, ApiError) as error:
            log.warning("history not stored", cause=str(error), waiting=len(self._backlog))
        except Exception:
            log.exception("history not stored")
        else:
            self._metrics.failing.set(0)
            return True
        self._metrics.failing.set(1)
        await asyncio.sleep(RETRY_SECONDS)
        return False

    def _on_change(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and (not new or new.uid != old.uid):
            self._changed[old.uid], self._deleted[old.uid] = old, time.time()
        if new and (not old or _recorded_fields(old) != _recorded_fields(new)):
            self._changed[new.uid] = new
            self._untouched.discard(new.uid)

    async def _resume(self) -> None:
        """Take in what the last leader may not have written, and close the gangs that have gone since."""
        position, now = await self.store.open(), time.time()
        groups = {group.uid: group for group in self._groups.values()}
        unclosed = {record.uid for record in position.open}
        for uid, group in groups.items():
            changed_at = max(group.status.finished_at or now, group.status.usage.counted_at or 0)
            if uid in unclosed or changed_at >= position.until - RECOUNT_SECONDS:
                self._changed[uid] = group
            elif uid not in self._known:
                self._untouched.add(uid)
        for record in (each for each in position.open if each.gang != ORDINARY_PODS):
            if not (record.uid in groups or record.uid in self._changed or record.key in self._backlog):
                self.add(closed_by_deletion(record, self._last_watched(record.end), now))
        self._ordinary_pods.resume(self._last_leader(position))
        self._opened = True

    def _last_leader(self, position: Position) -> LastLeader:
        left_open = [record for record in position.open if record.gang == ORDINARY_PODS]
        # With no known outage there was no leader, and what ran before Tutti was installed is not billed.
        stopped = next((outage.start for outage in reversed(self._outages().latest)), 0) or math.inf
        return LastLeader(left_open, self._last_watched, max(stopped, position.until) - _UNWRITTEN_SECONDS)

    def _last_watched(self, counted_at: float) -> float:
        """Until when a gang that was counted at this time, and not again, is known to have existed."""
        starts = (outage.start for outage in self._outages().latest if outage.end > counted_at)
        return min(min(starts, default=counted_at), counted_at + RECOUNT_SECONDS)

    async def _take_changes(self) -> None:
        self.add(self._ordinary_pods.take_unwritten())
        while self._changed:
            uid, group = self._changed.popitem()
            deleted_at = self._deleted.pop(uid, None)
            if deleted_at is None:
                self._take(group)
            elif uid not in self._untouched:
                self._take_deleted(group, deleted_at)
            self._untouched.discard(uid)
            if len(self._changed) % _GANGS_AT_ONCE == 0:
                await asyncio.sleep(0)

    def _take(self, group: PodGroup) -> None:
        records = {_hash(r): r for r in _records_of(group, time.time())}
        known, self._known[group.uid] = self._known.get(group.uid, set()), set(records)
        self.add(record for code, record in records.items() if code not in known)

    def _take_deleted(self, group: PodGroup, at: float) -> None:
        known, now = self._known.pop(group.uid, None), time.time()
        for record in _records_of(group, at):
            if isinstance(record, UsageRecord) and record.open:
                self.add(closed_by_deletion(record, at, now))
            elif known is None or _hash(record) not in known:
                self.add([record])


def _records_of(group: PodGroup, now: float) -> list[Record]:
    return [*usage_records(group, now), *decision_records(group)]


def _goes_on(group: PodGroup) -> bool:
    return group.status.phase not in FINISHED or bool(group.status.usage.gpus)


def _recorded_fields(group: PodGroup) -> object:
    status = group.status
    return group.uid, status.phase, status.usage.gpus, status.usage.lost_gpu_seconds, status.history


def _hash(record: Record) -> int:
    """Equal for versions that differ only in when they were made."""
    return hash(record if isinstance(record, DecisionRecord) else repr(replace(record, written=0)))
