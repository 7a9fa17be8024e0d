"""When a queue's borrowing window closes, it must be back within its guarantee."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from tutti.model.phases import Cause, Phase
from tutti.policy.scheduling.amounts import Amounts, beyond, total
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.deadlines.base import Deadline, DeadlineSource
from tutti.policy.scheduling.quota.holders import Holder, is_ending
from tutti.policy.scheduling.quota.windows import borrowed, is_off_flavor
from tutti.policy.scheduling.requests.endings import limited_to
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import expected_end
from tutti.policy.world import World


class WindowDeadlines(DeadlineSource):
    def __init__(self) -> None:
        self._known: tuple[object, bool] = (None, False)

    def is_configured(self, world: World) -> bool:
        if self._known[0] is not (tree := world.queue_tree):
            self._known = tree, any(queue.spec.borrowing_windows for queue in tree.values())
        return self._known[1]

    def deadlines(self, context: CycleContext, horizon: float) -> Iterable[Deadline]:
        usage, configs = context.queue_usage, context.configs
        # A mistake in a Queue evicts nothing.
        levels = (x for x in configs.levels.with_windows if not context.quota.fault(configs.named(x.queue)))
        closing = [(context.windows.open_until(level, context.now), level) for level in levels]
        found: list[Deadline] = []
        gone: set[str] = set()
        with ExitStack() as trial:
            # What leaves for one level need not be made up for at another.
            for closes, level in sorted((each for each in closing if each[0] <= horizon), key=lambda e: e[0]):
                holders = [holder for holder in usage.gangs_of(level) if not gone.issuperset(_uids(holder))]
                ending = {holder for holder in holders if _ends_anyway(holder, context.now, closes)}
                rest = [_without(h, [usage.part([pod for pod in h.pods if pod.uid in gone])]) for h in ending]
                trial.enter_context(usage.uncharged(rest))
                others = [
                    h for h in holders if h not in ending and h.gang and h.gang.uid in usage.preemptible
                ]
                leaving = _borrowers(context, level, others, closes, gone)
                trial.enter_context(usage.uncharged(leaving))
                gone.update(pod.uid for holder in (*ending, *leaving) for pod in holder.pods)
                rule = f"Queue {level.queue} may hold more than its guarantee only in its borrowing windows."
                found += [
                    Deadline(h.gang, closes, Cause.WINDOW_CLOSED, rule, h.pods) for h in leaving if h.gang
                ]
        return found

    def next_after(self, context: CycleContext, horizon: float) -> float:
        spans = (span for x in context.configs.levels.with_windows for span in context.windows.spans(x))
        return min((span.end for span in spans if span.end > horizon), default=math.inf)


def _borrowers(
    context: CycleContext, level: Level, holders: Sequence[Holder], closes: float, gone: set[str]
) -> list[Holder]:
    """The gangs and surplus pods without which the level is within its guarantee, as far as it can be.

    Each that still fits stays, in turn, so no more leave than must. The first turn is for those within their
    own queue's guarantee, the next for those within its parent's, and so on.
    """
    usage, last_turn = context.queue_usage, context.configs.levels.depth - 1
    parts = [part for holder in holders for part in _parts(context, holder, gone)]
    parts.sort(key=lambda each: _precedence(each[0], each[1], closes))
    leaving, staying = dict(parts), set[str]()
    with usage.uncharged(list(leaving)), ExitStack() as trial:
        for turn in range(last_turn + 1):
            for part, is_surplus in list(leaving.items()):
                assert part.gang is not None and part.queue is not None
                below = part.queue.levels[: part.queue.levels.index(level)][turn : turn + 1]
                if (not below and turn < last_turn) or (is_surplus and part.gang.uid not in staying):
                    continue
                if not any(
                    _would_borrow(each, usage.used[each.name], part.usage) for each in (*below, level)
                ):
                    trial.enter_context(usage.charged(part, part.usage))
                    staying.add(part.gang.uid)
                    del leaving[part]
    return list(leaving)


def _would_borrow(level: Level, used: Amounts, part: Amounts) -> bool:
    return bool(borrowed(level, total([used, part]), part)) or is_off_flavor(level, part)


def _ends_anyway(holder: Holder, now: float, closes: float) -> bool:
    gang, queue = holder.gang, holder.queue
    assert gang is not None and queue is not None
    return is_ending(gang) or (gang.status.phase is Phase.RUNNING and limited_to(gang, queue, now) <= closes)


def _parts(context: CycleContext, holder: Holder, gone: set[str]) -> Iterator[tuple[Holder, bool]]:
    """The gang's minimum, and then each surplus pod or segment, with whether it is one."""
    surplus = context.queue_usage.surplus(holder)
    yield _without(holder, surplus), False
    yield from ((part, True) for part in reversed(surplus) if gone.isdisjoint(_uids(part)))


def _without(holder: Holder, parts: Sequence[Holder]) -> Holder:
    spare = {uid for part in parts for uid in _uids(part)}
    pods = tuple(pod for pod in holder.pods if pod.uid not in spare)
    return replace(holder, pods=pods, usage=beyond(holder.usage, total(part.usage for part in parts)))


def _precedence(holder: Holder, is_surplus: bool, closes: float) -> tuple[object, ...]:
    """Who keeps the guarantee: minimums, then those not due to go anyway, then by priority and age."""
    gang = holder.gang
    assert gang is not None
    has_notice = gang.status.notice is not None and gang.status.notice.pods is None
    ends_in_time = (expected_end(gang) or math.inf) <= closes
    return (is_surplus, has_notice or ends_in_time, -holder.priority, gang.status.admitted_at or 0, gang.key)


def _uids(holder: Holder) -> list[str]:
    return [pod.uid for pod in holder.pods]
