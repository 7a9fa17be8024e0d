"""When a queue's borrowing window closes, it must be back within its guarantee."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from tutti.model.phases import Cause
from tutti.model.resource_names import name_problem
from tutti.policy.scheduling.amounts import resource_of
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.deadlines.base import Deadline, DeadlineSource
from tutti.policy.scheduling.deadlines.borrowers import Borrowers
from tutti.policy.scheduling.deadlines.reservations import ReservationDeadlines
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.requests.endings import notice_seconds
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.world import World


class WindowDeadlines(DeadlineSource):
    def __init__(self) -> None:
        self._known: tuple[object, bool] = (None, False)

    def is_configured(self, world: World) -> bool:
        if self._known[0] is not (tree := world.queue_tree):
            self._known = tree, any(queue.spec.borrowing_windows for queue in tree.values())
        return self._known[1]

    def deadlines(self, context: CycleContext, horizon: float) -> Iterable[Deadline]:
        if not (closing := _closing(context, horizon)):
            return []
        found: list[Deadline] = []
        reserved = deque(sorted(ReservationDeadlines().deadlines(context, horizon), key=lambda d: d.gone_by))
        with ExitStack() as trial:
            borrowers = Borrowers(context, trial)
            for closes, level in closing:
                while reserved and reserved[0].gone_by <= closes:
                    borrowers.count_eviction(reserved.popleft())
                chosen = borrowers.choose(level, closes)
                leaving = [holder for holder in chosen if not _reopens_first(context, level, holder, closes)]
                # What leaves for one level need not be made up for at another.
                borrowers.count_as_gone(leaving)
                rule = f"Queue {level.queue} may hold more than its guarantee only in its borrowing windows."
                found += [
                    Deadline(h.gang, closes, Cause.WINDOW_CLOSED, rule, h.pods) for h in leaving if h.gang
                ]
        return found

    def next_after(self, context: CycleContext, horizon: float) -> float:
        spans = (span for x in context.configs.levels.with_windows for span in context.windows.spans(x))
        return min((span.end for span in spans if span.end > horizon), default=math.inf)


def _closing(context: CycleContext, horizon: float) -> Sequence[tuple[float, Level]]:
    """The levels that must be within their guarantee by `horizon`, each with when, the earliest first."""
    configs = context.configs
    times = ((context.windows.open_until(level, context.now), level) for level in configs.levels.with_windows)
    near = [(closes, level) for closes, level in times if closes <= horizon]
    cut_off = _cut_off_guarantees(configs)
    sound = (each for each in near if not _may_be_mistaken(context, each[1], cut_off))
    return sorted(sound, key=lambda each: each[0])


def _cut_off_guarantees(configs: QueueConfigs) -> set[str]:
    """The resources that are guaranteed to queues which a mistake has taken out of their tree."""
    levels = (configs.levels.by_name[name] for name, queue in configs.queues.items() if queue.fault)
    return {resource_of(name) for level in levels for name in level.promised}


def _may_be_mistaken(context: CycleContext, level: Level, cut_off: set[str]) -> bool:
    """Whether a mistake in a Queue may have shrunk the level's guarantee. A mistake evicts nothing."""
    queue = context.configs.named(level.queue)
    if context.quota.fault(queue) or any(name_problem(resource_of(name)) for name in level.promised):
        return True
    offered = context.quota.capacity(level.pool)
    if not queue.spec.provisioning and not all(offered.get(name) for name in level.promised):
        return True
    # Of what a parent does not state it is guaranteed its children's sum, which may now lack one of them.
    is_parent = level.name in context.configs.levels.children
    return is_parent and not cut_off.issubset(queue.spec.guaranteed or ())


def _reopens_first(context: CycleContext, level: Level, holder: Holder, closes: float) -> bool:
    """Whether a later window is open when the gang's notice ends, so that an eviction would be in vain."""
    assert holder.gang is not None and holder.queue is not None
    notice = holder.gang.status.notice
    ends = (notice and notice.evict_at) or context.now + notice_seconds(holder.queue)
    return any(closes < span.start <= ends < span.end for span in context.windows.spans(level))
