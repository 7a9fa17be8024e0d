"""The usage records of the pods outside gangs: one account for each namespace and GPU model.

They have no status in which a count could be kept, so the stored records are that count. A new leader goes
on from those that were left open, and works out what was held in between from when each present pod started.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from tutti.model.history.records import ORDINARY_PODS, UsageRecord

# A record's time counts as spread evenly, so only changes this close to its start are merged into it.
_MERGED_SECONDS = 300.0

_Account = tuple[str, str]
"""A namespace and a GPU model."""


@dataclass(frozen=True)
class NamespaceGpus:
    """What the ordinary pods of one namespace hold."""

    queue: str
    by_model: Mapping[str, float]


@dataclass(frozen=True)
class GpuCount:
    at: float
    by_namespace: Mapping[str, NamespaceGpus]
    """Those that have changed since the last count."""
    starts: Mapping[_Account, list[tuple[float, float]]] | None = None
    """Set if the count is of all namespaces: when each pod started, and its GPUs."""


@dataclass(frozen=True)
class LastLeader:
    open: list[UsageRecord]
    watched_until: Callable[[float], float]
    """Until when a pod that was counted at this time, and has gone since, is known to have run."""
    unrecorded_from: float
    """A pod that started later is in no record, unless its account is open."""


@dataclass
class OrdinaryPodAccounts:
    _records: dict[str, dict[str, UsageRecord]] = field(default_factory=dict)
    """By namespace and model, each account's latest record."""
    _unwritten: dict[int, UsageRecord] = field(default_factory=dict)
    _first: GpuCount | None = None
    _last_leader: LastLeader | None = None
    _resumed: bool = False
    _number: int = 0

    def count(self, count: GpuCount) -> None:
        if not self._resumed:
            self._first = self._first or count
        gone = self._records.keys() - count.by_namespace.keys() if count.starts is not None else ()
        for namespace, held in {**dict.fromkeys(gone, NamespaceGpus("", {})), **count.by_namespace}.items():
            for model in {*self._records.get(namespace, ()), *held.by_model}:
                self._set((namespace, model), held.queue, held.by_model.get(model, 0.0), count.at)

    def resume(self, last_leader: LastLeader) -> None:
        self._last_leader = last_leader

    def gpus_by_queue(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for record in self._open():
            found[record.queue] = found.get(record.queue, 0) + record.gpus
        return found

    def current(self, now: float) -> list[UsageRecord]:
        """The open records, counted up to now."""
        return [counted_until(record, now) for record in self._open()]

    def recount(self, now: float) -> None:
        """Have the open records written again, and forget the accounts that no pod will go on with."""
        for record in self.current(now):
            self._records[record.namespace][record.gpu_model] = self._unwritten[record.number] = record
        kept = {
            namespace: {model: each for model, each in records.items() if each.open or _is_young(each, now)}
            for namespace, records in self._records.items()
        }
        self._records = {namespace: records for namespace, records in kept.items() if records}

    def take_unwritten(self) -> list[UsageRecord]:
        """Empty until both the first count and the last leader's records are known."""
        if self._first and self._last_leader:
            self._unwritten.update(
                (each.number, each) for each in self._bridge(self._first, self._last_leader)
            )
            self._first, self._last_leader, self._resumed = None, None, True
        if not self._resumed:
            return []
        records, self._unwritten = list(self._unwritten.values()), {}
        return records

    def _open(self) -> Iterable[UsageRecord]:
        return (each for records in self._records.values() for each in records.values() if each.open)

    def _set(self, account: _Account, queue: str, gpus: float, now: float) -> None:
        namespace, model = account
        last = self._records.get(namespace, {}).get(model)
        if (last.gpus if last else 0) == gpus and (not gpus or (last and last.queue == queue)):
            return
        goes_on = last is not None and last.queue == queue and _is_young(last, now)
        record = counted_until(last, now) if last and (last.open or goes_on) else None
        if record and gpus and not goes_on:
            self._unwritten[record.number] = replace(record, open=False, gpus=0)
            record = None
        record = replace(record or self._new(account, queue, now, now), open=bool(gpus), gpus=gpus)
        self._records.setdefault(namespace, {})[model] = self._unwritten[record.number] = record

    def _bridge(self, first: GpuCount, last_leader: LastLeader) -> Iterable[UsageRecord]:
        """Close the last leader's records, and record the time from their end to the first count."""
        starts, left_open = first.starts or {}, {(r.namespace, r.gpu_model): r for r in last_leader.open}
        for record in last_leader.open:
            stayed = sum(
                n for at, n in starts.get((record.namespace, record.gpu_model), ()) if at <= record.end
            )
            gone = max(0.0, record.gpus - stayed)
            end = min(last_leader.watched_until(record.end), first.at) if gone > 1e-6 else record.end
            closed = counted_until(replace(record, gpus=gone), end)
            yield replace(closed, written=max(first.at, closed.written), open=False, gpus=0)
        for account, pods in starts.items():
            if last := left_open.get(account):
                queue, spans = last.queue, [(max(at, last.end), gpus) for at, gpus in pods]
            else:
                queue = first.by_namespace[account[0]].queue
                spans = [(at, gpus) for at, gpus in pods if at >= last_leader.unrecorded_from]
            if held := sum(gpus * max(0.0, first.at - at) for at, gpus in spans):
                yield replace(self._new(account, queue, min(spans)[0], first.at), held=round(held, 3))

    def _new(self, account: _Account, queue: str, start: float, end: float) -> UsageRecord:
        # By the clock, so that no leader uses a number of an earlier one's.
        self._number = max(self._number + 1, int(end * 1000))
        namespace, model = account
        return UsageRecord(
            uid=f"pods/{namespace}",
            number=self._number,
            part=0,
            written=end,
            namespace=namespace,
            gang=ORDINARY_PODS,
            queue=queue,
            cost_center="",
            submitter="",
            gpu_model=model,
            attempt=0,
            created=start,
            queued=start,
            start=start,
            end=end,
            held=0,
        )


def counted_until(record: UsageRecord, at: float) -> UsageRecord:
    """The record's next version, if its GPUs stay as they are until then."""
    end = max(at, record.end)
    held = round(record.held + record.gpus * (end - record.end), 3)
    return replace(record, written=max(at, record.written + 0.001), end=end, held=held)


def _is_young(record: UsageRecord, now: float) -> bool:
    return now < record.start + _MERGED_SECONDS
