"""Which gangs may be evicted for a preemptor, under which rule, and at what cost."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tutti.model.gang import Gang
from tutti.model.phases import Cause
from tutti.model.pods import Pod, PodPhase
from tutti.model.priorities import DisruptionBudget
from tutti.model.queue import EvictionMode
from tutti.model.raw import format_time
from tutti.policy.lifecycle.usage import last_checkpoint
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.reclaim import EvictionReason, Reclaim
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.holders import Holder, is_ending
from tutti.policy.scheduling.requests.queue_config import QueueConfig

BudgetKey = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Victim:
    """What may be evicted. Unless it is a `GangVictim`, it is one ordinary pod."""

    holder: Holder
    reason: EvictionReason
    whole: bool
    loss: float
    """GPU-seconds of work since its last checkpoint."""
    budgets: Mapping[BudgetKey, int]
    """How many of its pods each disruption budget covers."""

    @property
    def uid(self) -> str:
        """That of its gang, or of the ordinary pod."""
        return (self.holder.gang or self.holder.pods[0]).uid


@dataclass(frozen=True, eq=False)
class GangVictim(Victim):
    """A whole gang, or one pod of an elastic gang's surplus."""

    gang: Gang
    queue: QueueConfig

    def protected_until(self, now: float) -> float:
        """When its attempt will have run for its queue's minRuntime. Surplus pods may go at any time."""
        if not (self.whole and self.queue.min_runtime):
            return -math.inf
        return (self.gang.started_at or now) + self.queue.min_runtime


class Eligibility:
    """Which gangs one preemptor may evict, by the usage in the trial that is open when this is made."""

    def __init__(self, context: CycleContext, queued: QueuedGang) -> None:
        self._context, self._queued = context, queued
        self._reclaim = Reclaim(context, queued)

    def eviction_reason(self, holder: Holder) -> EvictionReason | None:
        """The rule that lets the preemptor evict the holder. None if there is none."""
        gang, queue, request = holder.gang, holder.queue, self._queued.request
        if gang is None or queue is None or not queue.has_known_rules or not gang.spec.preemptible:
            return None
        if gang.uid == self._queued.uid or is_ending(gang):
            return None
        same_queue = queue.name == request.queue.name
        if not same_queue and not queue.spec.reclaimable:
            return None
        if has_overrun(gang, self._queued.uid, self._context.now) and gang.status.backfill:
            until = format_time(gang.status.backfill.until)
            return EvictionReason(
                Cause.BACKFILL_OVERRUN, f"It passed that gang by promising to end at {until}."
            )
        if not request.may_preempt or _was_evicted_for(request.gang, gang):
            return None
        if same_queue:
            rule = f"In queue {queue.name}, priority {request.priority} preempts priority {holder.priority}."
            outranks = holder.priority < request.priority and not request.is_extra
            return EvictionReason(Cause.PREEMPTED, rule) if outranks else None
        return self._reclaim.reason(holder, queue)

    def may_have_victims(self) -> bool:
        """False if neither priorities nor shares let any gang be evicted. Looks only at queues."""
        request, lowest = self._queued.request, self._context.lowest_preemptible
        if not request.is_extra and lowest.get(request.queue.name, request.priority) < request.priority:
            return True
        return self._reclaim.is_possible()

    def whole(self, holder: Holder, reason: EvictionReason) -> GangVictim:
        """The holder's whole gang as one victim."""
        return self._victim(holder, reason, whole=True)

    def surplus(self, holder: Holder, reason: EvictionReason) -> list[GangVictim]:
        """One victim for each pod, or each segment, that the holder's gang can run without."""
        return [self._victim(part, reason, whole=False) for part in self._context.queue_usage.surplus(holder)]

    def budget_use(self, pods: Sequence[Pod]) -> Counter[BudgetKey]:
        """How many of the pods each PodDisruptionBudget covers."""
        return Counter(
            (budget.namespace, budget.name)
            for pod in pods
            for budget in self._budgets.get(pod.namespace, ())
            if pod.phase is PodPhase.RUNNING and not pod.deleting
            if budget.covers(pod)
        )

    @cached_property
    def _budgets(self) -> dict[str, list[DisruptionBudget]]:
        by_namespace = defaultdict(list)
        for budget in self._context.world.disruption_budgets.values():
            by_namespace[budget.namespace].append(budget)
        return by_namespace

    def _victim(self, holder: Holder, reason: EvictionReason, *, whole: bool) -> GangVictim:
        gang, queue = holder.gang, holder.queue
        assert gang is not None and queue is not None
        # Pods without GPUs lose work too; they count for a little, so that they break ties.
        weight = self._context.queue_usage.rough_gpus(holder) + len(holder.pods) / 1000
        loss = weight * max(0.0, self._context.now - _saved_at(gang, holder.pods, self._context.now))
        budgets = self.budget_use(holder.pods) if self._budgets else {}
        return GangVictim(holder, reason, whole, loss, budgets, gang, queue)


class EvictionLimits:
    """Keeps a set of victims within the disruption budgets, and within what their queues borrow."""

    def __init__(self, used: Mapping[str, Amounts], budgets: Mapping[BudgetKey, int]) -> None:
        self._used, self._budgets = used, budgets
        self._spent: Counter[BudgetKey] = Counter()
        self._taken: dict[tuple[str, str], tuple[int, int]] = {}
        """By level and resource: the sum over its victims, and the largest of them."""

    def take(self, victim: Victim) -> bool:
        """Add the victim to the set. False, with nothing added, if that would exceed a limit."""
        if not (victim.budgets or victim.reason.above):
            return True
        if any(self._spent[key] + count > self._budgets[key] for key, count in victim.budgets.items()):
            return False
        after = {}
        for level, bounds in victim.reason.above.items():
            is_above = False
            for name, bound in bounds.items():
                total, most = self._taken.get((level, name), (0, 0))
                amount = victim.holder.usage.get(name, 0)
                total, most = after[level, name] = (total + amount, max(most, amount))
                # Gangs go whole, so the last to go may take its queue below the bound.
                is_above |= self._used[level].get(name, 0) - (total - most) > bound
            if not is_above:
                return False
        self._taken.update(after)
        if victim.budgets:
            self._spent.update(victim.budgets)
        return True

    def take_all(self, victims: Iterable[Victim]) -> bool:
        """Add the victims in turn. False as soon as one would exceed a limit."""
        return all(self.take(victim) for victim in victims)


def allows_eviction(queue: QueueConfig | None) -> bool:
    """Whether evictions of the queue's gangs can be carried out."""
    return queue is not None and queue.spec.eviction_mode in (EvictionMode.AUTOMATIC, EvictionMode.APPROVAL)


def notice_id_suffix(gang: Gang) -> str:
    """The end of the ID of each notice for this preemptor. A victim's status stores that ID."""
    return f"-{zlib.crc32(gang.uid.encode()):08x}"


def _was_evicted_for(gang: Gang, other: Gang) -> bool:
    """True if `gang` was last evicted for `other`, and so must not evict it in turn."""
    last = gang.status.handled_eviction
    return last is not None and last.endswith(notice_id_suffix(other))


def has_overrun(gang: Gang, waiting_uid: str, now: float) -> bool:
    """True if the gang passed the waiting one by promising to end, and is past that time."""
    promise = gang.status.backfill
    return promise is not None and promise.passed_uid == waiting_uid and promise.until < now


def _saved_at(gang: Gang, pods: Sequence[Pod], now: float) -> float:
    """The time up to which the pods' work is safe."""
    starts = [at for pod in pods if (at := pod.progress.started_at) is not None]
    return max(min(starts, default=gang.status.admitted_at or now), last_checkpoint(gang.placed, now) or 0.0)
