"""The order in which waiting requests are served."""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tutti.fit.simulator import Simulator
from tutti.policy.scheduling.amounts import Amounts, add
from tutti.policy.scheduling.context import CycleContext, QueuedGang
from tutti.policy.scheduling.requests.request import Purpose
from tutti.policy.scheduling.requests.staged_fit import least_usage

Turn = tuple[QueuedGang, int | None]
"""An entry, and its position in its queue if it has yet to start."""


class PendingGangs:
    """The entries, each line kept in order of priority and then age."""

    def __init__(self) -> None:
        self.entries: dict[str, QueuedGang] = {}
        self._lines: defaultdict[tuple[Purpose, str], list[QueuedGang]] = defaultdict(list)

    def add(self, entry: QueuedGang) -> None:
        self.remove(entry.uid)
        self.entries[entry.uid] = entry
        insort(self._lines[_line_of(entry)], entry, key=_place)

    def remove(self, uid: str) -> bool:
        entry = self.entries.pop(uid, None)
        if entry is None:
            return False
        line = self._lines[_line_of(entry)]
        del line[bisect_left(line, _place(entry), key=_place)]
        if not line:
            del self._lines[_line_of(entry)]
        return True

    def wanted(self, simulator: Simulator) -> dict[str, dict[str, int]]:
        """By queue, what its waiting gangs could use."""
        wanted: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for entry in self.entries.values():
            if not entry.hopeless:
                add(wanted[entry.request.queue.name], _need_of(simulator, entry))
        return wanted

    def in_order(self, context: CycleContext, owed: Mapping[str, tuple[bool, float]]) -> Iterator[Turn]:
        """Lazy, so that each admission counts towards its queue's share before the next gang is chosen."""
        lines = {key: list(line) for key, line in self._lines.items()}
        yield from ((entry, None) for entry in lines.get((Purpose.REPLENISH, ""), ()))
        starting = {name: line for (purpose, name), line in lines.items() if purpose is Purpose.START}
        first = [e for uid in owed if (e := self.entries.get(uid)) and e.request.purpose is Purpose.START]
        for entry in sorted(first, key=lambda each: (owed[each.uid], _place(each))):
            yield entry, bisect_left(starting[entry.request.queue.name], _place(entry), key=_place) + 1
        yield from ((entry, None) for entry in lines.get((Purpose.CONTINUE, ""), ()))
        served = set(first)
        yield from (turn for turn in self._by_share(context, starting) if turn[0] not in served)
        growing = {name: line for (purpose, name), line in lines.items() if purpose is Purpose.GROW}
        yield from ((entry, None) for entry, _ in self._by_share(context, growing))

    def _by_share(self, context: CycleContext, lines: dict[str, list[QueuedGang]]) -> Iterator[Turn]:
        """Guarantees first, then the queue that uses least for its weight, then the oldest."""
        shares: dict[str, float] = {}
        positions = dict.fromkeys(lines, 1)

        def key(name: str, index: int, leading: bool) -> tuple[object, ...]:
            entry = lines[name][index]
            queue = entry.request.queue
            if len(lines) == 1:
                return (0, name, index, leading)
            if leading:
                share = context.quota.share(queue, _used_ahead_of(context, entry))
            elif (share := shares.get(name, -1.0)) < 0:
                share = shares[name] = context.quota.share(queue, context.ledger.used[name])
            guaranteed = bool(queue.guaranteed) and context.quota.is_guaranteed(
                queue, _need_of(context.world.simulator, entry)
            )
            return ((not guaranteed, share, entry.rank[1:]), name, index, leading)

        heap: list[tuple] = sorted(key(name, 0, True) for name in lines)  # type: ignore[type-arg]
        while heap:
            _, name, index, leading = heapq.heappop(heap)
            entry = lines[name][index]
            yield entry, positions[name]
            waits = entry.uid in self.entries
            if waits:
                positions[name] += 1
            else:
                shares.pop(name, None)
            if index + 1 < len(lines[name]):
                heapq.heappush(heap, key(name, index + 1, leading and not waits))


def _line_of(entry: QueuedGang) -> tuple[Purpose, str]:
    purpose = entry.request.purpose
    return purpose, entry.request.queue.name if purpose >= Purpose.START else ""


def _place(entry: QueuedGang) -> tuple[object, ...]:
    return (*entry.rank, entry.uid)


def _need_of(simulator: Simulator, entry: QueuedGang) -> Amounts:
    if not entry.need:
        entry.need = least_usage(simulator, entry.request.demand)
    return entry.need


def _used_ahead_of(context: CycleContext, entry: QueuedGang) -> Amounts:
    """What its queue uses, less the gangs that passed it: else they could keep it from ever being first."""
    name = entry.request.queue.name
    used = dict(context.ledger.used[name])
    if (
        entry.request.purpose is Purpose.START
        and not entry.hopeless
        and entry.request.gang.status.attempt == 1
    ):
        for holder in context.ledger.by_queue[name].values():
            admitted_at = holder.gang and holder.gang.status.admitted_at
            if admitted_at and admitted_at > entry.rank[1] and holder.rank > entry.rank:
                add(used, holder.usage, -1)
    return used
