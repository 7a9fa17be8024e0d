"""The state that every step of one scheduling cycle works with."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

from tutti.fit.budget import Slice
from tutti.fit.demand import NoFit
from tutti.fit.simulator import DEFAULT_BUDGET
from tutti.model.placement import Assignment
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts, beyond
from tutti.policy.scheduling.queued_gang import Excess, QueuedGang, Versions
from tutti.policy.scheduling.quota.affordable import Unaffordable
from tutti.policy.scheduling.quota.fair_share import FairShares
from tutti.policy.scheduling.quota.gpu_time import GpuTimes
from tutti.policy.scheduling.quota.guaranteed_pools import GuaranteedPools
from tutti.policy.scheduling.quota.holders import Holder, lingering_claims
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.ordinary_usage import OrdinaryUsage
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.quota.windows import BorrowingWindows
from tutti.policy.scheduling.requests import staged_fit
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.held_room import on_held_room
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.preemption_rights import counts_on_preemption, preemptible_later
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import FitFailure, GangAssignment
from tutti.policy.verdicts import Wait
from tutti.policy.world import World


class Exclusion(NamedTuple):
    """Nodes that a gang must keep off."""

    nodes: frozenset[str]
    wait: Wait
    """Why the gang waits if it fits nowhere else."""
    ever: bool = False
    """True if the nodes would be open to the gang once other gangs have ended."""
    in_part: Unaffordable | None = None
    """Set if some of the gang's pods may stay on these nodes."""


class Constraints(Protocol):
    """The admission checks that bind every search and trial. `checks.registry` implements and explains it."""

    def restricts_nodes(self, context: "CycleContext", request: Request) -> bool: ...

    def exclusion(
        self, context: "CycleContext", request: Request, assignment: GangAssignment
    ) -> Exclusion | None: ...

    def avoided(self, context: "CycleContext", request: Request) -> frozenset[str]: ...

    def preferred(self, context: "CycleContext", request: Request) -> tuple[frozenset[str], ...]: ...

    def has_limits(self, context: "CycleContext") -> bool: ...

    def excess(self, context: "CycleContext", request: Request, usage: Amounts) -> Excess | None: ...


@dataclass
class CycleContext:
    """Made for one cycle. Its answers take account of the trials that are open when they are asked for."""

    world: World
    configs: QueueConfigs
    queue_usage: QueueUsage
    ordinary_usage: OrdinaryUsage
    held_capacity: HeldCapacity
    quota: Quota
    pools: GuaranteedPools
    shares: FairShares
    windows: BorrowingWindows
    gpu_times: GpuTimes
    constraints: Constraints
    versions: Versions
    now: float
    wake_at: float | None = field(default=None, init=False)
    protection_slice: Slice = field(default_factory=lambda: Slice(tuning.PROTECTION_STEPS), init=False)
    """For finding and moving protections, which happens during the attempts of other gangs."""

    @cached_property
    def lowest_preemptible(self) -> dict[str, int]:
        """By queue, the lowest priority among its running preemptible gangs."""
        lowest: dict[str, int] = {}
        for holder in self.queue_usage.preemptible.values():
            if holder.queue:
                lowest[holder.queue.name] = min(
                    holder.priority, lowest.get(holder.queue.name, holder.priority)
                )
        return lowest

    @cached_property
    def with_preemptible(self) -> dict[str, list[Level]]:
        """By parent, the levels that have gangs which another queue could reclaim."""
        queues = (self.configs.named(name) for name in self.lowest_preemptible)
        levels = {level.name: level for queue in queues if queue.spec.reclaimable for level in queue.levels}
        by_parent: dict[str, list[Level]] = {}
        for level in levels.values():
            by_parent.setdefault(level.parent, []).append(level)
        return by_parent

    @cached_property
    def lingering(self) -> Holder:
        """The pods that have ended and whose claims are still allocated."""
        return lingering_claims(self.world)

    @cached_property
    def has_limits(self) -> bool:
        """False if `excess` is None for every request."""
        return self.constraints.has_limits(self)

    def wake(self, at: float) -> None:
        """Ask for another cycle, no later than `at`."""
        if at < (math.inf if self.wake_at is None else self.wake_at):
            self.wake_at = at

    def assign(
        self, request: Request, budget: int = DEFAULT_BUDGET, **changes: Any
    ) -> GangAssignment | FitFailure:
        """Search for an assignment on the nodes that the gang may use. `changes` replace demand fields."""
        if avoided := self.constraints.avoided(self, request):
            changes["avoid_nodes"] = request.demand.avoid_nodes | avoided
        if preferred := self.constraints.preferred(self, request):
            changes["prefer_nodes"] = preferred
        search = partial(self._search, request, budget, **changes)
        with self.held_capacity.available_to(request):
            answer = search()
            if isinstance(answer, GangAssignment):
                return on_held_room(self.world, request, answer, search)
            return answer

    def _search(self, request: Request, budget: int, **changes: Any) -> GangAssignment | FitFailure:
        answer, ever = self._search_anywhere(request, budget, changes), False
        while isinstance(answer, GangAssignment) and (
            exclusion := self.constraints.exclusion(self, request, answer)
        ):
            closed, ever = changes.get("except_nodes", request.demand.except_nodes), ever or exclusion.ever
            changes["except_nodes"] = closed | exclusion.nodes
            answer = self._search_anywhere(request, budget, changes)
            if isinstance(answer, NoFit):
                divided = exclusion.in_part and self._search_divided(
                    request, budget, changes, exclusion.in_part
                )
                return divided or NoFit(
                    exclusion.wait.reason, exclusion.wait.message, ever=ever or answer.ever
                )
        return answer

    def _search_anywhere(self, request: Request, budget: int, changes: Any) -> GangAssignment | FitFailure:
        preemptible = partial(preemptible_later, self.world, request)
        answer = staged_fit.assign(self.world.simulator, request, budget, preemptible, **changes)
        return (
            self.queue_usage.with_flavors(request, answer) if isinstance(answer, GangAssignment) else answer
        )

    def _search_divided(
        self, request: Request, budget: int, changes: Any, limited: Unaffordable
    ) -> GangAssignment | None:
        """An assignment with the pods that the gang can afford on the limited nodes, and others elsewhere."""
        simulator, kept = self.world.simulator, limited.affordable
        rest = staged_fit.without_assigned(replace(request, demand=replace(request.demand, **changes)), kept)
        if rest is None:
            return None
        first = self.queue_usage.with_flavors(request, GangAssignment(kept, simulator.usage(kept)))
        others: tuple[Assignment, ...] = ()
        if rest.demand.minimum:
            with self.queue_usage.admitted(request, first):
                found = self._search(rest, budget, except_nodes=rest.demand.except_nodes | limited.everywhere)
            if not isinstance(found, GangAssignment):
                return None
            others = found.assignments
        whole = GangAssignment(kept + others, simulator.usage(kept + others))
        whole = self.queue_usage.with_flavors(request, whole)
        return None if self.constraints.exclusion(self, request, whole) else whole

    def assign_minimum(self, request: Request) -> GangAssignment | None:
        """An assignment of the gang's minimum, or None if none is found."""
        answer = self.assign(request, maximum=request.demand.minimum)
        return answer if isinstance(answer, GangAssignment) else None

    def fits(self, request: Request) -> bool:
        """True if the gang's minimum is proven to fit. Usually cheaper than `assign_minimum`."""
        if self.constraints.restricts_nodes(self, request):
            return self.assign_minimum(request) is not None
        with self.held_capacity.available_to(request):
            return staged_fit.fits(
                self.world.simulator, request, partial(preemptible_later, self.world, request)
            )

    def excess(self, request: Request, usage: Amounts) -> Excess | None:
        """The first usage limit that the request would exceed by using this much. None if there is none."""
        return self.constraints.excess(self, request, usage)

    def shortage(self, queued: QueuedGang) -> dict[str, int]:
        """What must be freed, at least, before the gang can fit. Empty proves nothing."""
        if self.held_capacity.of(queued.uid) or counts_on_preemption(self.world, queued.request):
            return {}
        return beyond(queued.min_usage, self.world.simulator.free(queued.request.demand.pool))
