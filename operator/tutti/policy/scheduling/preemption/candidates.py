"""Which gangs may be evicted for a preemptor, under which rule, and at what cost."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tutti.fit.simulator import Simulator
from tutti.model.gang import Gang
from tutti.model.phases import Cause
from tutti.model.pods import Pod, PodPhase
from tutti.model.priorities import DisruptionBudget
from tutti.model.queue import EvictionMode
from tutti.model.raw import format_time
from tutti.policy.lifecycle.usage import last_checkpoint
from tutti.policy.quorum import essential_pods
from tutti.policy.scheduling.amounts import Amounts, beyond, describe, has_devices, main_resources
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.limits import overlap
from tutti.policy.scheduling.quota.usage import Holder, is_ending
from tutti.policy.scheduling.requests.queue_config import QueueConfig

BudgetKey = tuple[str, str]


@dataclass(frozen=True)
class EvictionReason:
    """The rule that lets a gang be evicted."""

    cause: Cause
    rule: str
    above: Amounts = field(default_factory=dict)
    """For a reclaim: the victim's queue must be above at least one of these amounts."""
    after_preempting: bool = False
    """True if the preemptor is within its guarantee only once gangs of its own queue are evicted too."""
    by_share: bool = False
    """True for a reclaim by fair share, and False for one by guarantee."""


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


class Eligibility:
    """Which gangs one preemptor may evict, by the usage in the trial that is open when this is made."""

    def __init__(self, context: CycleContext, queued: QueuedGang) -> None:
        self._context, self._queued = context, queued
        self._reclaims: dict[tuple[str, bool], EvictionReason | None] = {}

    def eviction_reason(self, holder: Holder) -> EvictionReason | None:
        """The rule that lets the preemptor evict the holder. None if there is none."""
        gang, queue, request = holder.gang, holder.queue, self._queued.request
        if gang is None or queue is None or not queue.exists or not gang.spec.preemptible:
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
        key = (queue.name, not has_devices(holder.usage))
        if key not in self._reclaims:
            self._reclaims[key] = self._reclaim(queue, deviceless=key[1])
        reason = self._reclaims[key]
        if reason is None or not any(holder.usage.get(name) for name in reason.above):
            return None
        return None if reason.by_share and self._is_within_guarantee(holder, queue) else reason

    def may_have_victims(self) -> bool:
        """False if neither priorities nor shares let any gang be evicted. Looks only at queues."""
        request, lowest = self._queued.request, self._context.lowest_preemptible
        if not request.is_extra and lowest.get(request.queue.name, request.priority) < request.priority:
            return True
        for name in lowest:
            other = self._context.configs.queues.get(name) if name != request.queue.name else None
            if other and other.spec.reclaimable and self._reclaim(other, deviceless=True):
                return True
        return False

    def whole(self, holder: Holder, reason: EvictionReason) -> GangVictim:
        """The holder's whole gang as one victim."""
        return self._victim(holder, reason, whole=True)

    def surplus(self, holder: Holder, reason: EvictionReason) -> list[GangVictim]:
        """One victim for each pod that the holder's gang can run without."""
        assert holder.gang is not None
        parts = (self._context.queue_usage.part([pod], holder) for pod in surplus_of(holder.gang))
        victims, spare = [], beyond(holder.usage, holder.min_resources)
        for part in parts:
            # Room within the gang's minResources would be kept for it all the same.
            kept = {name: amount for name, amount in part.usage.items() if name in holder.min_resources}
            if not beyond(kept, spare):
                spare = beyond(spare, kept)
                victims.append(self._victim(part, reason, whole=False))
        return victims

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
        weight = _gpus(self._context.world.simulator, holder.pods) + len(holder.pods) / 1000
        loss = weight * max(0.0, self._context.now - _saved_at(gang, holder.pods, self._context.now))
        budgets = self.budget_use(holder.pods) if self._budgets else {}
        return GangVictim(holder, reason, whole, loss, budgets, gang, queue)

    def _is_within_guarantee(self, holder: Holder, queue: QueueConfig) -> bool:
        """True if the holder runs on its queue's guarantee, which no fair share overrides."""
        names, used = main_resources(holder.usage), self._context.queue_usage.used[queue.name]
        promised = [name for name in names if name in queue.guaranteed]
        return bool(promised) and all(used.get(name, 0) <= queue.guaranteed[name] for name in promised)

    def _reclaim(self, other: QueueConfig, *, deviceless: bool) -> EvictionReason | None:
        """The rule that lets the preemptor reclaim from the `other` queue. None if there is none.

        Victims without devices also give back the guaranteed CPU and memory that a gang with devices needs.
        """
        context, need, own = self._context, self._queued.need, self._queued.request.queue
        if overlap(own.pool, other.pool) is None:
            return None
        guaranteed = context.quota.is_guaranteed(own, need)
        if self._queued.request.is_extra and not guaranteed:
            return None
        after_preempting = not guaranteed and not self._shares and self._is_guaranteed_after_preempting
        if guaranteed or after_preempting:
            what = "guarantee"
            wanted = need if deviceless else main_resources(need)
            bounds = {n: other.guaranteed.get(n, 0) for n in wanted if n in own.guaranteed}
        elif self._shares:
            what = "fair share"
            bounds = {name: shares[other.name] for name, shares in self._shares.items()}
        else:
            return None
        used = context.queue_usage.used[other.name]
        above = {name: bound for name, bound in bounds.items() if used.get(name, 0) > bound}
        if not above:
            return None
        name = min(above, key=lambda name: (deviceless and "/" in name, name))
        rule = (
            f"Queue {other.name} uses {describe(name, used[name])}, beyond its {what} of "
            f"{describe(name, above[name])}, and queue {own.name} stays within its own."
        )
        return EvictionReason(
            Cause.RECLAIMED, rule, above, after_preempting, by_share=not (guaranteed or after_preempting)
        )

    @cached_property
    def _is_guaranteed_after_preempting(self) -> bool:
        """True if the guarantee covers the preemptor once its queue's lower priorities have gone."""
        queue_usage, request = self._context.queue_usage, self._queued.request
        if not request.queue.guaranteed:
            return False
        own = queue_usage.by_queue[request.queue.name].items()
        with queue_usage.uncharged(
            [h for uid, h in own if uid in queue_usage.preemptible and h.priority < request.priority]
        ):
            return self._context.quota.is_guaranteed(request.queue, self._queued.need)

    @cached_property
    def _shares(self) -> dict[str, dict[str, int]]:
        """The fair shares by resource and queue. Empty unless the preemptor is within its queue's."""
        context, need, own = self._context, self._queued.need, self._queued.request.queue.name
        used, shares = (
            context.queue_usage.used[own],
            {name: context.shares.of(name) for name in main_resources(need)},
        )
        within = all(used.get(name, 0) + need[name] <= each.get(own, 0) for name, each in shares.items())
        return shares if within else {}


class EvictionLimits:
    """Keeps a set of victims within the disruption budgets, and within what their queues borrow."""

    def __init__(self, used: Mapping[str, Amounts], budgets: Mapping[BudgetKey, int]) -> None:
        self._used, self._budgets = used, budgets
        self._spent: Counter[BudgetKey] = Counter()
        self._taken: dict[tuple[str, str], tuple[int, int]] = {}
        """By queue and resource: the sum over its victims, and the largest of them."""

    def take(self, victim: Victim) -> bool:
        """Add the victim to the set. False, with nothing added, if that would exceed a limit."""
        if any(self._spent[key] + count > self._budgets[key] for key, count in victim.budgets.items()):
            return False
        queue, after = victim.queue.name if isinstance(victim, GangVictim) else "", {}
        for name in victim.reason.above:
            total, most = self._taken.get((queue, name), (0, 0))
            amount = victim.holder.usage.get(name, 0)
            after[queue, name] = (total + amount, max(most, amount))
        # Gangs go whole, so the last to go may take its queue below the bound.
        if after and not any(
            self._used[queue].get(name, 0) - (total - most) > victim.reason.above[name]
            for (_, name), (total, most) in after.items()
        ):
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


def surplus_of(gang: Gang) -> list[Pod]:
    """The pods that the gang can run without: of its largest role, those not started, then the last."""
    counts = Counter(pod.role for pod in gang.placed) if len(gang.placed) > gang.spec.min_member else None
    if not counts:
        return []
    role, size = max(counts.items(), key=lambda item: (item[1], item[0]))
    least = max(gang.role_minimums.get(role, 0), 1)
    spare = min(len(gang.placed) - gang.spec.min_member, size - least)
    running, kept = {pod.uid for pod in gang.running}, essential_pods(gang)
    pods = [
        pod for pod in reversed(gang.placed) if pod.role == role and pod.occupies and pod.name not in kept
    ]
    return sorted(pods, key=lambda pod: pod.uid in running)[: max(0, spare)]


def _gpus(simulator: Simulator, pods: Sequence[Pod]) -> float:
    """How many GPUs the pods use. Only one is measured if all ask for the same and share no claim."""
    first = pods[0].needs if pods else None
    if (
        first
        and not any(ref.claim_name for ref in first.claims)
        and all(
            p.needs is first or (p.needs.requests, p.needs.claims) == (first.requests, first.claims)
            for p in pods
        )
    ):
        return simulator.gpus(pods[:1]) * len(pods)
    return simulator.gpus(pods)


def _saved_at(gang: Gang, pods: Sequence[Pod], now: float) -> float:
    """The time up to which the pods' work is safe."""
    starts = [at for pod in pods if (at := pod.progress.started_at) is not None]
    return max(min(starts, default=gang.status.admitted_at or now), last_checkpoint(gang.placed, now) or 0.0)
