"""What every part of one round works with."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tutti.fit.demand import NoFit
from tutti.fit.simulator import DEFAULT_BUDGET
from tutti.model.phases import Reason
from tutti.policy.scheduling.amounts import Amounts, beyond
from tutti.policy.scheduling.quota.fair_share import Shares
from tutti.policy.scheduling.quota.guaranteed_pools import PromisedPools
from tutti.policy.scheduling.quota.limits import Excess, Quota
from tutti.policy.scheduling.quota.usage import Holder, QueueUsage, lingering_claims
from tutti.policy.scheduling.requests import staged_fit
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Request, rank_of
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, Refusal
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

_ONLY_BY_BORROWING = (
    "It fits only on nodes that are guaranteed to another queue, which only a preemptible gang of a "
    "reclaimable queue may borrow."
)


class Epoch(NamedTuple):
    """Counters that tell what has changed since an answer was found."""

    room: int = 0
    """Room may have appeared."""
    taken: int = 0
    """Room was taken."""
    turns: int = 0
    """The gangs that wait, or the standing of those that run, have changed."""


class QueuedGang:
    """A request that waits, and what is remembered about it. All of that can be found again."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.uid = request.gang.uid
        self.signature = request.signature()
        self.rank = rank_of(request.gang, request.priority)
        self.least: Amounts = {}
        """What it uses at least."""
        self.need: Amounts = {}
        """What it used when it last fitted, or else `least`."""
        self.judged: Epoch | None = None
        self.refusal: Refusal | None = None
        """None if it fitted when it was last judged."""
        self.held_back: Wait | None = None
        """Why it was not admitted although it fitted and its queue had room."""
        self.paused = False
        """It is held back only for a moment, and keeps its turn."""
        self.excess: Excess | None = None
        self.blocked_by: tuple[str, ...] = ()
        self.stale_since: float | None = None
        self.retry_at: float | None = None
        self.undecided = 0
        """Searches in a row that ran out of budget."""
        self.posted: object = None

    @cached_property
    def shape(self) -> int:
        """Equal for entries that the same evictions would probably serve."""
        request, demand = self.request, self.request.demand
        needs = frozenset(pod.needs for pod in demand.pods)
        return hash(
            (
                request.gang.group.namespace,
                request.may_preempt,
                demand.minimum,
                demand.required_topology,
                needs,
            )
        )

    @property
    def hopeless(self) -> bool:
        """Nothing shows that it could run, even if everything else ended."""
        if self.excess and not self.excess.ever:
            return True
        return self.refusal is not None and not (isinstance(self.refusal, NoFit) and self.refusal.ever)


@dataclass
class CycleContext:
    world: World
    rules: QueueConfigs
    ledger: QueueUsage
    kept: HeldCapacity
    quota: Quota
    pools: PromisedPools
    shares: Shares
    epoch: Epoch
    now: float
    wake_at: float | None = field(default=None, init=False)

    @cached_property
    def lowest_preemptible(self) -> dict[str, int]:
        """By queue, the lowest priority among its running preemptible gangs."""
        lowest: dict[str, int] = {}
        for holder in self.ledger.preemptible.values():
            if holder.queue:
                lowest[holder.queue.name] = min(
                    holder.priority, lowest.get(holder.queue.name, holder.priority)
                )
        return lowest

    @cached_property
    def lingering(self) -> Holder:
        return lingering_claims(self.world)

    def wake(self, at: float) -> None:
        """Ask for another round, at the latest then."""
        if at < (math.inf if self.wake_at is None else self.wake_at):
            self.wake_at = at

    def assign(
        self, request: Request, budget: int = DEFAULT_BUDGET, **changes: Any
    ) -> GangAssignment | Refusal:
        with self.kept.opened_to(request):
            answer = staged_fit.assign(self.world.simulator, request, budget, **changes)
            while isinstance(answer, GangAssignment) and (
                shun := self.pools.nodes_to_shun(request, answer.assignments)
            ):
                changes["except_nodes"] = changes.get("except_nodes", frozenset()) | shun
                answer = staged_fit.assign(self.world.simulator, request, budget, **changes)
                if isinstance(answer, NoFit):
                    return NoFit(Reason.QUOTA_EXCEEDED, _ONLY_BY_BORROWING, ever=answer.ever)
            return answer

    def assign_minimum(self, request: Request) -> GangAssignment | None:
        answer = self.assign(request, maximum=request.demand.minimum)
        return answer if isinstance(answer, GangAssignment) else None

    def fits(self, request: Request) -> bool:
        if self.pools.bearing_on(request):
            return self.assign_minimum(request) is not None
        with self.kept.opened_to(request):
            return staged_fit.fits(self.world.simulator, request)

    def excess(self, request: Request, need: Amounts) -> Excess | None:
        """Assignments that the gang has kept for these pods are paid for already."""
        if kept := self.kept.of(request.gang.uid):
            roles = {pod.role for pod in request.demand.pods}
            need = beyond(need, self.world.simulator.usage([s for s in kept if s.pod.role in roles]))
        return self.quota.excess(request, need)

    def shortage(self, entry: QueuedGang) -> dict[str, int]:
        """What must come free at least, before the entry can fit."""
        if self.kept.of(entry.uid):
            return {}
        return beyond(entry.least, self.world.simulator.free(entry.request.demand.pool))
