"""Chooses the gangs and surplus pods that leave, so that a level is back within its guarantee."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling.amounts import Amounts, beyond, total
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.deadlines.base import Deadline
from tutti.policy.scheduling.deadlines.victims import Budgets, as_surplus, may_be_evicted
from tutti.policy.scheduling.quota.holders import Holder, is_ending
from tutti.policy.scheduling.quota.windows import borrowed, is_off_flavor
from tutti.policy.scheduling.requests.endings import limited_to
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import expected_end


class _Part(NamedTuple):
    """A gang's minimum, or one of its surplus pods or segments."""

    holder: Holder
    is_surplus: bool
    is_evictable: bool


class Borrowers:
    """A trial in which pods that will be gone count against no queue, so that none leave in their place.

    It lasts until `trial` is closed. Levels are to be asked about in the order in which their windows close.
    """

    def __init__(self, context: CycleContext, trial: ExitStack) -> None:
        self._context, self._usage, self._trial = context, context.queue_usage, trial
        self._budgets = Budgets(context.world.disruption_budgets.values())
        self._live: dict[str, Holder] = {}
        """By gang UID, its holder without the pods that are terminating."""
        self._gone = defaultdict[str, list[Holder]](list)
        """By gang UID, the parts of its live holder that will be gone."""
        terminating = [holder for key, holder in self._usage.ordinary.items() if key.deleting]
        trial.enter_context(self._usage.uncharged(terminating))

    def count_as_gone(self, parts: Sequence[Holder]) -> None:
        self._trial.enter_context(self._usage.uncharged(parts))
        for part in parts:
            assert part.gang is not None
            self._gone[part.gang.uid].append(part)

    def count_eviction(self, deadline: Deadline) -> None:
        """Count as gone what another rule's deadline is going to evict."""
        gang, holder = deadline.gang, self._usage.preemptible.get(deadline.gang.uid)
        if not (holder and holder.queue) or holder.queue.spec.eviction_mode is EvictionMode.DRY_RUN:
            return
        surplus = as_surplus(self._context.world, gang, deadline.pods or gang.placed)
        if self._is_evictable(holder, surplus or gang.placed):
            rest, uids = self._rest(holder), _uids(surplus or ())
            pods = [pod for pod in rest.pods if pod.uid in uids]
            self.count_as_gone([self._usage.part(pods, rest) if surplus else rest])

    def choose(self, level: Level, closes: float) -> list[Holder]:
        """The gangs and surplus pods without which the level is within its guarantee, as far as it can be.

        Each that still fits stays, in turn, so no more leave than must. The first turn is for those within
        their own queue's guarantee, the next for those within its parent's, and so on.
        """
        usage, last_turn = self._usage, self._context.configs.levels.depth - 1
        parts = [part for holder in self._candidates(level, closes) for part in self._parts(holder)]
        parts.sort(key=lambda part: _precedence(part, closes))
        leaving, staying = {part.holder: part.is_surplus for part in parts}, set[str]()
        with usage.uncharged(list(leaving)), ExitStack() as trial:
            for turn in range(last_turn + 1):
                for part, is_surplus in list(leaving.items()):
                    assert part.gang is not None and part.queue is not None
                    below = part.queue.levels[: part.queue.levels.index(level)][turn : turn + 1]
                    if (not below and turn < last_turn) or (is_surplus and part.gang.uid not in staying):
                        continue
                    if not any(_would_borrow(x, usage.used[x.name], part.usage) for x in (*below, level)):
                        trial.enter_context(usage.charged(part, part.usage))
                        staying.add(part.gang.uid)
                        del leaving[part]
        return list(leaving)

    def _candidates(self, level: Level, closes: float) -> Iterator[Holder]:
        """What is left of the level's preemptible gangs. Those that end by themselves are counted as gone."""
        for holder in self._usage.gangs_of(level):
            assert holder.gang is not None
            if not (rest := self._rest(holder)).usage:
                continue
            if _ends_anyway(holder, self._context.now, closes):
                self.count_as_gone([rest])
            elif holder.gang.uid in self._usage.preemptible:
                yield rest

    def _rest(self, holder: Holder) -> Holder:
        """The part of a gang's holder that still counts."""
        assert holder.gang is not None
        if (uid := holder.gang.uid) not in self._live:
            self._live[uid] = holder
            if pods := [pod for pod in holder.pods if pod.deleting]:
                terminating = [self._usage.part(pods, holder)]
                self._trial.enter_context(self._usage.uncharged(terminating))
                self._live[uid] = _without(holder, terminating)
        return _without(self._live[uid], self._gone[uid])

    def _parts(self, rest: Holder) -> Iterator[_Part]:
        """The gang's minimum, and then its surplus, with what goes first at the end."""
        assert rest.gang is not None
        surplus = self._surplus(rest.gang.uid)
        is_evictable, evictable = self._is_evictable(rest, rest.gang.placed), len(surplus)
        if not is_evictable:
            evictable = bisect_left(
                range(len(surplus)), True, key=lambda n: not self._is_evictable(rest, _pods(surplus[: n + 1]))
            )
        yield _Part(_without(rest, surplus), False, is_evictable)
        yield from (_Part(surplus[n], True, n < evictable) for n in reversed(range(len(surplus))))

    def _surplus(self, uid: str) -> list[Holder]:
        """What the gang can still run without, once the parts that will be gone are. The first goes first."""
        surplus, gone = self._usage.surplus(self._live[uid]), _pods(self._gone[uid])
        if not (surplus and gone):
            return surplus
        role, uids = surplus[0].pods[0].role, _uids(gone)
        spare = len(_pods(surplus)) - sum(pod.role == role for pod in gone)
        left = [part for part in surplus if uids.isdisjoint(_uids(part.pods))]
        while left and len(_pods(left)) > spare:
            left.pop()
        return left

    def _is_evictable(self, holder: Holder, pods: Sequence[Pod]) -> bool:
        assert holder.gang is not None and holder.queue is not None
        return may_be_evicted(holder.gang, holder.queue) and not self._budgets.forbidding(pods)


def _would_borrow(level: Level, used: Amounts, part: Amounts) -> bool:
    return bool(borrowed(level, total([used, part]), part)) or is_off_flavor(level, part)


def _ends_anyway(holder: Holder, now: float, closes: float) -> bool:
    gang, queue = holder.gang, holder.queue
    assert gang is not None and queue is not None
    return is_ending(gang) or (gang.status.phase is Phase.RUNNING and limited_to(gang, queue, now) <= closes)


def _precedence(part: _Part, closes: float) -> tuple[object, ...]:
    """Who keeps the guarantee: what cannot be evicted, minimums, those not due to go, by priority, by age."""
    gang = part.holder.gang
    assert gang is not None
    has_notice = gang.status.notice is not None and gang.status.notice.pods is None
    is_due_to_go = has_notice or (expected_end(gang) or math.inf) <= closes
    rank = (-part.holder.priority, gang.status.admitted_at or 0, gang.key)
    return (part.is_evictable, part.is_surplus, is_due_to_go, *rank)


def _without(holder: Holder, parts: Sequence[Holder]) -> Holder:
    if not parts:
        return holder
    spare = _uids(_pods(parts))
    pods = tuple(pod for pod in holder.pods if pod.uid not in spare)
    return replace(holder, pods=pods, usage=beyond(holder.usage, total(part.usage for part in parts)))


def _pods(parts: Iterable[Holder]) -> list[Pod]:
    return [pod for part in parts for pod in part.pods]


def _uids(pods: Iterable[Pod]) -> set[str]:
    return {pod.uid for pod in pods}
