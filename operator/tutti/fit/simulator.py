"""The one simulator that admission, preemption, backfill and the commands all ask."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from tutti.fit.budget import DEFAULT_BUDGET, Budget, OutOfBudget
from tutti.fit.cache.assumed import AssumeCache
from tutti.fit.cache.nodes import NodeCache
from tutti.fit.demand import Answer, Demand, Invalid, NoFit, Placed, Unknown
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.filters.node_fit import FitCache, NodeFit
from tutti.fit.filters.pod_class import PodsByClass, Sources
from tutti.fit.reports import accounting, verify
from tutti.fit.reports.funnel import RoleFunnel, funnel, holders
from tutti.fit.reports.inventory import Stock, describe, inventory
from tutti.fit.reports.no_fit import explain
from tutti.fit.search.bounds import shortage
from tutti.fit.search.partial import PartialPlacement, counted
from tutti.fit.search.problem import Goal, Problem
from tutti.fit.search.strategy import Search
from tutti.model.claims import Allocation, Claim, ClaimTemplate, DeviceId
from tutti.model.devices import DeviceClass, Slice
from tutti.model.namespaces import Namespace
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.placement import Assignment, DeviceCount
from tutti.model.pods import Pod
from tutti.model.volumes import StorageClass, Volume, VolumeClaim

__all__ = ["DEFAULT_BUDGET", "MAX_PODS", "Simulator"]

MAX_PODS = 20_000
_REPORT_BUDGET = 20 * DEFAULT_BUDGET
_REMEMBERED_REFUSALS = 4096
_REMEMBERED_POOLS = 256


class Simulator:
    """One incremental index of the cluster. Use it from one thread at a time."""

    def __init__(self) -> None:
        self._index = NodeCache()
        self._holdings = AssumeCache(self._index)
        self._sources = Sources(self._holdings)
        self._memory = FitCache()
        self._last: tuple[tuple[Pod, ...], dict[str, str], PodsByClass] | None = None
        self._asked: tuple[tuple[Pod, ...], set[str]] = ((), set())
        self._refusals: dict[Hashable, NoFit | Invalid | Unknown] = {}
        self._refusals_at: Hashable = None
        self._pools: dict[Hashable, tuple[frozenset[str], dict[str, int]]] = {}
        self._free: tuple[Hashable, dict[str, int]] | None = None

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._index.nodes

    @property
    def room_version(self) -> int:
        """Rises when something happens that could turn an earlier no into a yes."""
        return self._holdings.room_version

    @property
    def taken_version(self) -> int:
        """Rises when something happens that could turn a yes into a no."""
        return self._holdings.taken_version

    def update(self, old: object | None, new: object | None) -> None:
        """A value was added (`old` is None), changed, or removed. Other kinds than fit reads are ignored."""
        value = old if new is None else new
        if isinstance(value, Pod):
            if isinstance(old, Pod) and (new is None or old.uid != value.uid):
                self._holdings.set_pod(old.uid, None)
            if new is not None:
                self._holdings.set_pod(value.uid, value)
        elif isinstance(value, Claim):
            self._last = None
            self._holdings.set_claim(old if isinstance(old, Claim) else None, None if new is None else value)
        elif old != new and self._update_setting(old, new):
            self._last = None
            if isinstance(value, Node | Slice | DeviceClass):
                self._pools, self._free = {}, None
            # Whatever goes may be an obstacle too: the newest slice of a pool, or an empty spread domain.
            self._holdings.freed()
            self._holdings.taken_version += 1

    def assume(self, placement_id: str, assignments: Iterable[Assignment]) -> None:
        """Count the assignments and their allocations as used, whether or not there is room."""
        self._last = None
        self._holdings.assume(placement_id, assignments)

    def forget(self, placement_id: str) -> None:
        self._holdings.forget(placement_id)

    def assume_allocation(self, claim_uid: str, allocation: Allocation) -> None:
        """Count an allocation that somebody else is writing."""
        self._last = None
        self._holdings.set_foreign(claim_uid, allocation)

    def forget_allocation(self, claim_uid: str) -> None:
        self._holdings.set_foreign(claim_uid, None)

    def without(self, pods: Iterable[Pod]) -> AbstractContextManager[None]:
        """Within it these pods, and the claims that only they hold, are gone."""
        return self._holdings.hiding(pod.uid for pod in pods)

    def without_assumed(self, placement_id: str) -> AbstractContextManager[None]:
        return self._holdings.hiding(self._holdings.placements.get(placement_id, ()))

    def place(self, demand: Demand, budget: int = DEFAULT_BUDGET) -> Answer:
        """Assignments come in an order in which the scheduler can bind them. Nothing is counted as used."""
        with self._lifting(demand):
            try:
                roster = self._roster(demand)
                return _absence(demand, roster) or self._place(demand, roster, Budget(budget))
            except Unanswerable as error:
                return error.answer
            except OutOfBudget:
                return _undecided(budget)

    def fits(self, demand: Demand, budget: int = DEFAULT_BUDGET) -> bool | None:
        """Whether the minimum fits, without assignments or reasons. None if it is undecided or invalid."""
        with self._lifting(demand):
            try:
                roster = self._roster(demand)
                if _absence(demand, roster):
                    return False
                problem = Problem(self._room(budget), demand, roster)
                return Search(problem).possible() or (None if problem.budget.doubt else False)
            except (Unanswerable, OutOfBudget):
                return None

    def verify(self, placement_id: str) -> str | None:
        """Why the assumed assignments no longer fit. Assignments whose pods are bound are not checked."""
        assignments = self._holdings.placements.get(placement_id)
        if assignments is None:
            return "the placement is not assumed"
        pods = self._holdings.pods
        unbound = {
            key: assignment
            for key, assignment in assignments.items()
            if key not in pods or not pods[key].node
        }
        with self._holdings.lifting(unbound):
            return verify.verify(self._room(_REPORT_BUDGET), unbound)

    def contends(self, placement_id: str, pods: Iterable[Pod]) -> list[Pod]:
        """Those pending pods that the scheduler may be placing where they would break the placement."""
        assignments, pods = list(self._holdings.placements.get(placement_id, {}).values()), list(pods)
        if not assignments or not pods:
            return []
        with self._holdings.lifting(pod.uid for pod in pods):
            with self.without_assumed(placement_id):
                rivals, landings = verify.approaches(self._room(), assignments, pods)
            room = self._room()
            for name, arrivals in landings.items():
                if verify.crowded(room, name, [form for _, form in arrivals]):
                    rivals.update(pod.uid for pod, _ in arrivals)
        return [pod for pod in pods if pod.uid in rivals]

    def would_bind(self, pod: Pod) -> bool:
        """Whether the scheduler has a node for this pending pod now."""
        return self.fits(Demand((pod,), 1)) is True

    def usage(self, assignments: Iterable[Assignment]) -> dict[str, int]:
        """In milli-units, by the names that a quota uses."""
        return accounting.usage(self._sources, assignments)

    def held(self, pods: Iterable[Pod]) -> dict[str, int]:
        """The same, for those of the pods that are released or still have devices."""
        return accounting.held(self._sources, pods)

    def asked(self, pods: Iterable[Pod]) -> dict[str, int]:
        """The same, for pods without assignments: the least that they must take of what is free."""
        return accounting.asked(self._sources, pods)

    def capacity(self, pool_labels: Mapping[str, str]) -> dict[str, int]:
        """The same, for all nodes with these labels."""
        return dict(self._pool(pool_labels)[1])

    def free(self, pool_labels: Mapping[str, str]) -> dict[str, int]:
        """The same, as an upper bound on what is unused there."""
        resources, index = self._pool(pool_labels)[1], self._index
        key = (index.changes.stamp, index.wide_stamp, frozenset(pool_labels.items()))
        if self._free is None or self._free[0] != key:
            self._free = key, accounting.free(self._room(UNLIMITED), pool_labels, resources)
        return dict(self._free[1])

    def nodes_in(self, pool_labels: Mapping[str, str]) -> frozenset[str]:
        return self._pool(pool_labels)[0]

    def gpus(self, pods: Iterable[Pod]) -> float:
        """How many GPUs the pods hold now."""
        return accounting.gpus(self._sources, pods)

    def counted(self, pod: Pod, node: str) -> tuple[DeviceCount, ...]:
        """The pod's extended resources that a DRA class serves on this node."""
        with suppress(Unanswerable, OutOfBudget):
            if node in self.nodes and (served := self._sources.served(pod.needs.requests)):
                return counted(self._room(_REPORT_BUDGET), self._index.spots[node], self.nodes[node], served)
        return ()

    def holders(self, demand: Demand) -> list[Pod]:
        """The pods that occupy what the demand could use."""
        with self._lifting(demand), suppress(Unanswerable, OutOfBudget):
            room = self._room(_REPORT_BUDGET)
            return holders(Problem(room, demand, self._roster(demand)), room.as_idle())
        return []

    def funnel(self, demand: Demand) -> list[RoleFunnel]:
        """Empty if the pods cannot be judged; `place` says why."""
        with self._lifting(demand), suppress(Unanswerable, OutOfBudget):
            return funnel(Problem(self._room(_REPORT_BUDGET), demand, self._roster(demand)))
        return []

    def inventory(self) -> list[Stock]:
        return inventory(self._holdings)

    def describe(self, device_id: DeviceId) -> dict[str, str]:
        """The device's attributes, such as `uuid` and `driverVersion`; empty if it is not published."""
        device = self._index.ledger.device(device_id)
        return describe(device_id.driver, device) if device else {}

    def _update_setting(self, old: Any, new: Any) -> bool:
        value, index = old if new is None else new, self._index
        match value:
            case Node():
                index.set_node(value.name, new)
            case Slice():
                index.set_slice(old, new)
            case DeviceClass():
                self._sources.catalog.update(old, new)
                self._memory.clear()
            case ClaimTemplate():
                self._sources.templates[value.namespace, value.name] = value
                if new is None:
                    del self._sources.templates[value.namespace, value.name]
            case Namespace():
                index.namespaces[value.name] = value.labels
                if new is None:
                    del index.namespaces[value.name]
            case StorageClass() | Volume() | VolumeClaim():
                self._sources.storage.set(value, present=new is not None)
            case _:
                return False
        return True

    def _room(self, budget: int = DEFAULT_BUDGET) -> NodeFit:
        return NodeFit(self._sources, self._memory, Budget(budget))

    def _pool(self, labels: Mapping[str, str]) -> tuple[frozenset[str], dict[str, int]]:
        self._index.settle()
        key = frozenset(labels.items())
        if key not in self._pools:
            if len(self._pools) > _REMEMBERED_POOLS:
                self._pools.clear()
            room = self._room(UNLIMITED)
            self._pools[key] = (
                frozenset(accounting.pool_nodes(room, labels)),
                accounting.capacity(room, labels),
            )
        return self._pools[key]

    def _lifting(self, demand: Demand) -> AbstractContextManager[None]:
        """A pod's own nomination does not stand in its way."""
        if self._asked[0] is not demand.pods:
            self._asked = demand.pods, {pod.uid for pod in demand.pods if not pod.planned}
        return self._holdings.lifting(
            self._index.unbound.keys() & self._asked[1] if self._index.unbound else ()
        )

    def _roster(self, demand: Demand) -> PodsByClass:
        if len(demand.pods) > MAX_PODS:
            raise Unanswerable(Invalid(f"It has {len(demand.pods)} pods, and a gang can have {MAX_PODS}."))
        # Choosing victims asks about the same pods many times.
        if self._last and self._last[0] is demand.pods and self._last[1] == demand.pool:
            roster = self._last[2]
        else:
            roster = self._sources.roster(demand.pods, demand.pool)
            self._last = None if roster.volatile else (demand.pods, dict(demand.pool), roster)
        self._holdings.wait_for(roster.awaited)
        return roster

    def _place(self, demand: Demand, roster: PodsByClass, budget: Budget) -> Answer:
        steps, room = budget.left, NodeFit(self._sources, self._memory, budget)
        problem = Problem(room, demand, roster)
        key = self._refusal_key(problem, steps)
        if key in self._refusals:
            return self._refusals[key]
        search = Search(problem)
        trial = _first_choices(room, demand, roster) or search.best()
        if trial is not None:
            trial.problem.budget.renew(max(steps, _REPORT_BUDGET) + 100 * len(trial.moves))
            return Placed(trial.assignments())
        budget.renew(DEFAULT_BUDGET // 10)
        if budget.doubt and shortage(problem) is None:
            return _undecided(steps)
        budget.doubt = False
        refusal = explain(search, roster)
        if key is not None:
            self._refusals[key] = refusal
        return refusal

    def _refusal_key(self, problem: Problem, steps: int) -> Hashable:
        """Equal for gangs that are refused in the same words, as long as nothing changes."""
        now = (self._index.changes.stamp, self._index.wide_stamp, self.room_version, self.taken_version)
        if now != self._refusals_at or len(self._refusals) > _REMEMBERED_REFUSALS:
            self._refusals, self._refusals_at = {}, now
        if any(shape.bonds or shape.filters for shape in problem.shapes):
            return None
        demand, goal = problem.demand, problem.goal
        return (
            tuple((shape.form, shape.role, len(shape.members)) for shape in problem.shapes),
            (goal.minimum, frozenset(goal.role_minimums.items()), steps),
            (demand.only_nodes, demand.except_nodes, demand.required_topology, demand.beside),
        )


def _absence(demand: Demand, roster: PodsByClass) -> NoFit | Invalid | None:
    """Why there are not even enough pods to look for room for."""
    roles, sizes = [role for _, role in roster.groups], [len(members) for members in roster.groups.values()]
    goal = Goal(demand, roles, sizes)
    if goal.met(sizes):
        return None
    lacking = {role for role, count in goal.lacking(sizes).items() if count}
    for pod, answer in roster.absent:
        if pod.role in lacking or sum(sizes) < goal.minimum:
            return answer
    if lacking and sum(sizes) >= goal.minimum:
        role = min(lacking)
        needed = goal.role_minimums[role]
        message = f"Only {needed - goal.lacking(sizes)[role]} of {needed} pods of role {role} exist."
        return NoFit(Reason.WAITING_FOR_MEMBERS, message)
    return NoFit(Reason.WAITING_FOR_MEMBERS, f"Only {sum(sizes)} of {goal.minimum} pods exist.")


def _first_choices(room: NodeFit, demand: Demand, roster: PodsByClass) -> PartialPlacement | None:
    """If the gang uses `firstAvailable`: a placement that gives each request its first option."""
    if all(want.first_choice is want for form, _ in roster.groups for want in form.all_wants):
        return None
    groups = {(form.first_choice(), role): members for (form, role), members in roster.groups.items()}
    hasty = NodeFit(room.sources, room.memory, Budget(room.budget.left // 3))
    wary = replace(demand, except_nodes=demand.except_nodes | demand.avoid_nodes)
    with suppress(OutOfBudget):
        return Search(Problem(hasty, wary, PodsByClass(groups))).best()
    return None


def _undecided(steps: int) -> Unknown:
    return Unknown(f"The search for a placement was still undecided after {steps} steps.")
