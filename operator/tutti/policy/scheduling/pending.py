"""The pending gangs, and the order in which a cycle takes them. The counterpart of kube-scheduler's queue."""

import heapq
import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tutti.fit.demand import NoFit
from tutti.model.phases import Reason
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts, add, beyond, main_resources
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.request import Purpose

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

    def retry_reserved(self) -> None:
        """Have the gangs that Reservations hold back tried as if they were new, so that none is passed."""
        for queued in self.by_uid.values():
            if isinstance(queued.fit_failure, NoFit) and queued.fit_failure.reason is Reason.RESERVED:
                queued.attempted = None

    def wanted(self, queue_usage: QueueUsage) -> dict[str, dict[str, int]]:
        """By lowest level, what its pending gangs could use, leaving out those that can never start."""
        wanted: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for queued in self.by_uid.values():
            if not queued.infeasible:
                add(wanted[queued.request.queue.levels[0].name], _need_of(queue_usage, queued))
        return wanted

    def in_order(
        self, context: CycleContext, preempting: Mapping[str, tuple[bool, float, int]]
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
            if ordered[0].request.queue.has_guarantee
            and all(each.infeasible for each in starting.get(name, ()))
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
        """Merge the queues by the gang at the front of each.

        First comes a gang within its own queue's guarantee, then within its parent's, and so on. Next decides
        the lowest load, from the top of the tree down, and then age.
        """
        loads: dict[tuple[str, tuple[str, ...]], float] = {}
        positions, admissions = dict.fromkeys(queues, 1), 0

        def entry(name: str, index: int, is_head: bool) -> tuple[object, ...]:
            front = queues[name][index : index + tuning.GANGS_LOOKED_AHEAD]
            key = _turn(context, front, is_head, loads) if len(queues) > 1 else ()
            return (key, name, index, is_head, admissions)

        heap: list[tuple] = sorted(entry(name, 0, True) for name in queues)  # type: ignore[type-arg]
        while heap:
            _, name, index, is_head, as_of = heapq.heappop(heap)
            queued = queues[name][index]
            # An admission in a related queue can only have put this gang further back.
            if as_of != admissions and len(queued.request.queue.levels) > 1:
                heapq.heappush(heap, entry(name, index, is_head))
                continue
            yield queued, positions[name]
            waits = queued.uid in self.by_uid
            if waits:
                positions[name] += 1
            else:
                admissions += 1
                loads.clear()
            if index + 1 < len(queues[name]):
                heapq.heappush(heap, entry(name, index + 1, is_head and not waits))


def _queue_key(queued: QueuedGang) -> tuple[Purpose, str]:
    purpose = queued.request.purpose
    return purpose, queued.request.queue.name if purpose >= Purpose.START else ""


def _sort_key(queued: QueuedGang) -> tuple[object, ...]:
    return (*queued.rank, queued.uid)


def _turn(
    context: CycleContext,
    front: Sequence[QueuedGang],
    is_head: bool,
    known: dict[tuple[str, tuple[str, ...]], float],
) -> tuple[object, ...]:
    """The sort key among other queues of the first of these gangs. `known` caches the levels' loads."""
    queued, *behind = front
    queue, need = queued.request.queue, _need_of(context.queue_usage, queued)
    covering = next(context.quota.covering(queue.levels, need), None) if queue.has_guarantee else None
    passed = _usage_that_passed(context, queued) if is_head else {}
    loads, wanted = [], main_resources(need) if context.world.usage_half_life else ()
    for level in reversed(queue.levels):
        used = context.queue_usage.used[level.name]
        if passed:
            loads.append(context.shares.load(level, beyond(used, passed), need))
            continue
        if (level.name, wanted) not in known:
            known[level.name, wanted] = context.shares.load(level, used, need)
        loads.append(known[level.name, wanted])
    # The lowest level stands for itself below the bottom, so that a shallow queue does not win each tie.
    loads += loads[-1:] * (context.configs.levels.depth - len(loads))
    # Or a borrower of equal load would start, only to be reclaimed by the gang that waits behind this one.
    may_be_owed = queue.has_guarantee and not (covering or loads[-1])
    is_owed = may_be_owed and any(_is_guaranteed(context, each) for each in behind)
    return (queue.levels.index(covering[0]) if covering else math.inf, loads, not is_owed, queued.rank[1:])


def _need_of(queue_usage: QueueUsage, queued: QueuedGang) -> Amounts:
    if not queued.need:
        queued.need = queue_usage.least_need(queued.request)
    return queued.need


def _is_guaranteed(context: CycleContext, queued: QueuedGang) -> bool:
    queue = queued.request.queue
    return queue.has_guarantee and context.quota.is_guaranteed(queue, _need_of(context.queue_usage, queued))


def _usage_that_passed(context: CycleContext, queued: QueuedGang) -> Amounts:
    """What the later gangs of its queue that passed the gang use. Counting that could starve it."""
    request, used = queued.request, dict[str, int]()
    if request.purpose is Purpose.START and not queued.infeasible and request.gang.status.attempt == 1:
        for holder in context.queue_usage.by_queue[request.queue.name].values():
            # A gang whose placement is under way has no such time yet.
            admitted_at = holder.gang and (holder.gang.status.admitted_at or (holder.assumed and math.inf))
            if admitted_at and admitted_at > queued.rank[1] and holder.rank > queued.rank:
                add(used, holder.usage)
    return used
