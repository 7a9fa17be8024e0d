"""The pending gangs, and the order in which a cycle takes them. The counterpart of kube-scheduler's queue."""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tutti.fit.simulator import Simulator
from tutti.policy.scheduling.amounts import Amounts, add
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.request import Purpose
from tutti.policy.scheduling.requests.staged_fit import least_need

Positioned = tuple[QueuedGang, int | None]
"""A gang and its position in its queue, from 1. The position is None if the gang is admitted already."""


class PendingGangs:
    """The pending gangs, grouped by purpose and queue, and each group sorted by priority and then age."""

    def __init__(self) -> None:
        self.by_uid: dict[str, QueuedGang] = {}
        self._queues: defaultdict[tuple[Purpose, str], list[QueuedGang]] = defaultdict(list)

    def add(self, queued: QueuedGang) -> None:
        self.remove(queued.uid)
        self.by_uid[queued.uid] = queued
        insort(self._queues[_queue_key(queued)], queued, key=_sort_key)

    def remove(self, uid: str) -> bool:
        """Returns whether the gang was pending."""
        queued = self.by_uid.pop(uid, None)
        if queued is None:
            return False
        ordered = self._queues[_queue_key(queued)]
        del ordered[bisect_left(ordered, _sort_key(queued), key=_sort_key)]
        if not ordered:
            del self._queues[_queue_key(queued)]
        return True

    def wanted(self, simulator: Simulator) -> dict[str, dict[str, int]]:
        """By queue, what its pending gangs could use, leaving out those that can never start."""
        wanted: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for queued in self.by_uid.values():
            if not queued.infeasible:
                add(wanted[queued.request.queue.name], _need_of(simulator, queued))
        return wanted

    def in_order(
        self, context: CycleContext, preempting: Mapping[str, tuple[bool, float]]
    ) -> Iterator[Positioned]:
        """The gangs in the order in which they are served. `preempting` gives the preemptors' sort keys.

        Replacement members go first, then preemptors, then the next pods of admitted gangs, then new gangs,
        and elastic growth last. Growth within a guarantee goes before the first new gang that borrows, unless
        a gang of its own queue waits. The order is lazy, so each admission counts towards its queue's share
        before the next gang is chosen.
        """
        queues = {key: list(ordered) for key, ordered in self._queues.items()}
        yield from ((queued, None) for queued in queues.get((Purpose.REPLENISH, ""), ()))
        starting = {name: ordered for (purpose, name), ordered in queues.items() if purpose is Purpose.START}
        preemptors = (self.by_uid[uid] for uid in preempting if uid in self.by_uid)
        first = [each for each in preemptors if each.request.purpose is not Purpose.REPLENISH]
        for queued in sorted(first, key=lambda each: (preempting[each.uid], _sort_key(each))):
            if queued.request.is_extra:
                yield queued, None
            else:
                ordered = starting[queued.request.queue.name]
                yield queued, bisect_left(ordered, _sort_key(queued), key=_sort_key) + 1
        served = set(first)
        yield from ((each, None) for each in queues.get((Purpose.CONTINUE, ""), ()) if each not in served)
        growing = {name: ordered for (purpose, name), ordered in queues.items() if purpose is Purpose.GROW}
        early = [
            queued
            for name, ordered in growing.items()
            if ordered[0].request.queue.guaranteed and all(each.infeasible for each in starting.get(name, ()))
            for queued in ordered
        ]
        for queued, position in self._by_share(context, starting):
            if early and not _is_guaranteed(context, queued):
                for grower in early:
                    if grower not in served and _is_guaranteed(context, grower):
                        served.add(grower)
                        yield grower, None
                early = []
            if queued not in served:
                yield queued, position
        yield from ((each, None) for each, _ in self._by_share(context, growing) if each not in served)

    def _by_share(self, context: CycleContext, queues: dict[str, list[QueuedGang]]) -> Iterator[Positioned]:
        """Merge the queues: first a gang within its guarantee, then the lowest share, then the oldest."""
        shares: dict[str, float] = {}
        positions = dict.fromkeys(queues, 1)

        def key(name: str, index: int, is_head: bool) -> tuple[object, ...]:
            queued = queues[name][index]
            queue = queued.request.queue
            if len(queues) == 1:
                return (0, name, index, is_head)
            if is_head:
                share = context.quota.share(queue, _usage_before(context, queued))
            elif (share := shares.get(name, -1.0)) < 0:
                share = shares[name] = context.quota.share(queue, context.queue_usage.used[name])
            return ((not _is_guaranteed(context, queued), share, queued.rank[1:]), name, index, is_head)

        heap: list[tuple] = sorted(key(name, 0, True) for name in queues)  # type: ignore[type-arg]
        while heap:
            _, name, index, is_head = heapq.heappop(heap)
            queued = queues[name][index]
            yield queued, positions[name]
            waits = queued.uid in self.by_uid
            if waits:
                positions[name] += 1
            else:
                shares.pop(name, None)
            if index + 1 < len(queues[name]):
                heapq.heappush(heap, key(name, index + 1, is_head and not waits))


def _queue_key(queued: QueuedGang) -> tuple[Purpose, str]:
    purpose = queued.request.purpose
    return purpose, queued.request.queue.name if purpose >= Purpose.START else ""


def _sort_key(queued: QueuedGang) -> tuple[object, ...]:
    return (*queued.rank, queued.uid)


def _need_of(simulator: Simulator, queued: QueuedGang) -> Amounts:
    if not queued.need:
        queued.need = least_need(simulator, queued.request)
    return queued.need


def _is_guaranteed(context: CycleContext, queued: QueuedGang) -> bool:
    queue, simulator = queued.request.queue, context.world.simulator
    return bool(queue.guaranteed) and context.quota.is_guaranteed(queue, _need_of(simulator, queued))


def _usage_before(context: CycleContext, queued: QueuedGang) -> Amounts:
    """What the gang's queue uses, less the later gangs that passed it, which could otherwise starve it."""
    name = queued.request.queue.name
    used = dict(context.queue_usage.used[name])
    if (
        queued.request.purpose is Purpose.START
        and not queued.infeasible
        and queued.request.gang.status.attempt == 1
    ):
        for holder in context.queue_usage.by_queue[name].values():
            admitted_at = holder.gang and holder.gang.status.admitted_at
            if admitted_at and admitted_at > queued.rank[1] and holder.rank > queued.rank:
                add(used, holder.usage, -1)
    return used
