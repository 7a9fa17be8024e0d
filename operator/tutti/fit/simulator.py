"""The one simulator that admission, preemption, backfill and the commands all ask."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from tutti.fit.budget import DEFAULT_BUDGET, Budget, Meter, OutOfBudget
from tutti.fit.budget import Slice as StepSlice
from tutti.fit.cache.assumed import AssumeCache
from tutti.fit.cache.nodes import NodeCache
from tutti.fit.cache.state import ClusterState
from tutti.fit.cache.volumes import StorageValue
from tutti.fit.demand import Answer, Demand, Invalid, NoFit, Placed, Unknown
from tutti.fit.devices import cel
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.filters.classify import classify
from tutti.fit.filters.node_fit import FitCache, NodeFit
from tutti.fit.filters.pod_class import PodsByClass
from tutti.fit.long_searches import Basis, Findings, LongSearch, LongSearches
from tutti.fit.reports import accounting, nominees, verify
from tutti.fit.reports.funnel import RoleFunnel, funnel, holders
from tutti.fit.reports.inventory import Stock, describe, inventory
from tutti.fit.reports.no_fit import explain
from tutti.fit.search.bounds import shortage
from tutti.fit.search.one_model import OneModel, models_in
from tutti.fit.search.partial import PartialPlacement, counted
from tutti.fit.search.problem import Goal, Problem
from tutti.fit.search.strategy import Search
from tutti.model.claims import Allocation, Claim, ClaimTemplate, DeviceId
from tutti.model.devices import DeviceClass, Slice, TaintRule
from tutti.model.gang_spec import DeviceModels
from tutti.model.namespaces import Namespace
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.placement import Assignment, DeviceCount
from tutti.model.pods import Pod
from tutti.model.version import KubernetesVersion

__all__ = ["DEFAULT_BUDGET", "MAX_PODS", "Simulator"]

MAX_PODS = 20_000
_REPORT_BUDGET = 20 * DEFAULT_BUDGET
_RIVAL_STEPS = 5_000
_REMEMBERED_REFUSALS = 4096
_REMEMBERED_POOLS = 256
_LONG_SEARCH = "long search"


class Simulator:
    """Answers questions about fit from caches that `update` keeps current. Not thread-safe."""

    def __init__(self) -> None:
        self.meter = Meter()
        self.long_searches = LongSearches()
        self._settings: dict[tuple[type, str, str], object] = {}
        self._settings_version = 0
        self._models: Counter[str] = Counter()
        """How many nodes and ResourceSlices have each GPU model."""
        self._cache = NodeCache()
        self._assume_cache = AssumeCache(self._cache)
        self._state = ClusterState(self._assume_cache)
        self._results = FitCache()
        self._last: tuple[tuple[Pod, ...], dict[str, str], PodsByClass] | None = None
        self._asked: tuple[tuple[Pod, ...], set[str]] = ((), set())
        self._refusals: dict[Hashable, NoFit | Invalid | Unknown] = {}
        self._refusals_at: Hashable = None
        self._pools: dict[Hashable, tuple[frozenset[str], dict[str, int]]] = {}
        self._free: tuple[Hashable, dict[str, int]] | None = None

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._cache.nodes

    @property
    def room_version(self) -> int:
        """Rises when something happens that could turn an earlier no into a yes."""
        return self._assume_cache.room_version

    @property
    def taken_version(self) -> int:
        """Rises when something happens that could turn a yes into a no."""
        return self._assume_cache.taken_version

    def update(self, old: object | None, new: object | None) -> None:
        """A value was added (`old` is None), changed, or removed. Other kinds than fit reads are ignored."""
        value = old if new is None else new
        if isinstance(value, Pod):
            if isinstance(old, Pod) and (new is None or old.uid != value.uid):
                self._assume_cache.set_pod(old.uid, None)
            if new is not None:
                self._assume_cache.set_pod(value.uid, value)
        elif isinstance(value, Claim):
            self._last = None
            self._assume_cache.set_claim(
                old if isinstance(old, Claim) else None, None if new is None else value
            )
        elif old != new and self._update_setting(old, new):
            self._last = None
            self._keep_setting(old, new)
            if isinstance(value, Node | Slice | DeviceClass | TaintRule | KubernetesVersion):
                self._pools, self._free = {}, None
            # Whatever goes may be an obstacle too: the newest slice of a pool, or an empty spread domain.
            self._assume_cache.freed()
            self._assume_cache.taken_version += 1

    def assume(self, placement_id: str, assignments: Iterable[Assignment]) -> None:
        """Count the assignments and their allocations as used, whether or not there is room."""
        self._last = None
        self._assume_cache.assume(placement_id, assignments)

    def forget(self, placement_id: str) -> None:
        self._assume_cache.forget(placement_id)

    def assume_allocation(self, claim_uid: str, allocation: Allocation) -> None:
        """Count an allocation that somebody else is writing."""
        self._last = None
        self._assume_cache.set_foreign(claim_uid, allocation)

    def forget_allocation(self, claim_uid: str) -> None:
        self._assume_cache.set_foreign(claim_uid, None)

    def without(self, pods: Iterable[Pod]) -> AbstractContextManager[None]:
        """A context in which these pods, and the claims that only they hold, do not exist."""
        return self._assume_cache.hiding(pod.uid for pod in pods)

    def off_nodes(self, pods: Iterable[Pod]) -> AbstractContextManager[None]:
        """A context in which these pods are on no node, though their claims keep their devices."""
        return self._assume_cache.off_nodes(pod.uid for pod in pods)

    def without_assumed(self, placement_id: str) -> AbstractContextManager[None]:
        """A context in which the assumed placement does not count."""
        return self._assume_cache.hiding(self._assume_cache.placements.get(placement_id, ()))

    def place(self, demand: Demand, budget: int = DEFAULT_BUDGET) -> Answer:
        """Place the demand, counting nothing as used. kube-scheduler can bind the assignments in order."""
        if self._cache.suspect:
            demand = replace(demand, avoid_nodes=demand.avoid_nodes | self._cache.suspect)
        with self._own_nominations_ignored(demand):
            try:
                by_class = self._classify(demand)
                answer = (
                    _absence(demand, by_class)
                    or self._found_beside(demand, by_class)
                    or self._place(demand, by_class, Budget(budget, self.meter))
                )
            except Unanswerable as error:
                return error.answer
            except OutOfBudget:
                answer = _undecided(budget)
            if self.long_searches.offered and isinstance(answer, Unknown) and answer.out_of_budget:
                self._begin_long_search(demand)
            return answer

    @classmethod
    def answer(cls, search: LongSearch, in_time: Callable[[], bool] | None = None) -> Findings:
        """Make a long search, on a new simulator. Selectors are evaluated for as long as it is `in_time`."""
        simulator, contents = cls(), search.contents
        simulator.meter = Meter(longest_call=math.inf, in_time=in_time)
        cel.add_verdicts(search.verdicts)
        for value in (*search.settings, *contents.claims, *contents.pods):
            simulator.update(None, value)
        for claim_uid, allocation in contents.foreign.items():
            simulator.assume_allocation(claim_uid, allocation)
        for placement_id, assignments in contents.placements.items():
            simulator.assume(placement_id, assignments)
        with simulator._assume_cache.hiding(contents.hidden):
            answer = simulator.place(search.demand, search.budget)
        return Findings(answer, cel.verdicts_of(simulator._expressions(search.demand)))

    def end_long_search(self, search: LongSearch, findings: Findings) -> None:
        """Keep what the search found. `room_version` rises, so that its gang is tried again."""
        answer, known = findings.answer, cel.verdicts_of({key[0] for key in findings.verdicts})
        cel.add_verdicts(findings.verdicts)
        if len(known) < len(findings.verdicts):
            self._pools, self._free = {}, None
        used = {each.node for each in answer.assignments} if isinstance(answer, Placed) else ()
        labels = {n.name: n.labels for n in search.settings if isinstance(n, Node) and n.name in used}
        undecided = isinstance(answer, Unknown) and answer.out_of_budget
        self.long_searches.end(search, None if undecided else answer, labels)
        self._assume_cache.freed()

    def fits(self, demand: Demand, budget: int = DEFAULT_BUDGET) -> bool | None:
        """Whether the minimum fits, without assignments or reasons. None if it is undecided or invalid."""
        with self._own_nominations_ignored(demand):
            try:
                by_class = self._classify(demand)
                if _absence(demand, by_class):
                    return False
                problem = Problem(self._node_fit(budget), demand, by_class)
                if demand.device_models is DeviceModels.SAME and len(self._models) > 1:
                    possible = OneModel(problem.fit, demand, by_class, self._models).possible(problem.fit)
                else:
                    possible = Search(problem).possible()
                return possible or (None if problem.budget.undecided else False)
            except (Unanswerable, OutOfBudget):
                return None

    def verify(self, placement_id: str, pool: Mapping[str, str] | None = None) -> str | None:
        """Why the assumed assignments no longer fit; None if they do. Bound pods are not checked.

        `pool` is the labels that their queue requires of a node now.
        """
        assignments = self._assume_cache.placements.get(placement_id)
        if assignments is None:
            return "the placement is not assumed"
        pods = self._assume_cache.pods
        unbound = {
            key: assignment
            for key, assignment in assignments.items()
            if key not in pods or not pods[key].node
        }
        with self._assume_cache.off_nodes(unbound):
            return verify.verify(self._unsliced_fit(), unbound, pool or {})

    def contends(self, placement_id: str, pods: Iterable[Pod]) -> list[Pod]:
        """Those pending pods that the scheduler may be placing where they would break the placement."""
        assignments, pods = list(self._assume_cache.placements.get(placement_id, {}).values()), list(pods)
        if not assignments or not pods:
            return []
        with (
            self._assume_cache.off_nodes(pod.uid for pod in pods),
            self.meter.within(StepSlice(_RIVAL_STEPS)),
        ):
            with self.without_assumed(placement_id):
                rivals, arrivals_by_node = verify.possible_arrivals(self._node_fit(), assignments, pods)
            fit, devices = self._node_fit(), any(each.claims or each.counted for each in assignments)
            for name, arrivals in arrivals_by_node.items():
                if verify.overfills(fit, name, [pod_class for _, pod_class in arrivals], devices=devices):
                    rivals.update(pod.uid for pod, _ in arrivals)
        return [pod for pod in pods if pod.uid in rivals]

    def harmless_nominees(self, node: str, members: Sequence[Pod], pods: Iterable[Pod]) -> list[Pod]:
        """Those of the pods that can be nominated to the node while these assumed members are bound there."""
        return nominees.harmless(self._node_fit(), node, members, pods)

    def would_bind(self, pod: Pod) -> bool:
        """Whether the scheduler has a node for this pending pod now."""
        return self.fits(Demand((pod,), 1)) is True

    def usage(self, assignments: Iterable[Assignment]) -> dict[str, int]:
        """What the assignments use, in milli-units, by the names that a quota uses."""
        return accounting.usage(self._state, assignments)

    def held(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Like `usage`, for those of the pods that are ungated or still have devices."""
        return accounting.held(self._state, pods)

    def asked(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Like `usage`, for pods without assignments: the least that they must take of what is free."""
        return accounting.asked(self._state, pods)

    def capacity(self, pool_labels: Mapping[str, str]) -> dict[str, int]:
        """What all nodes with these labels offer, in the units of `usage`."""
        return dict(self._pool(pool_labels)[1])

    def free(self, pool_labels: Mapping[str, str], *, cordoned: bool = True) -> dict[str, int]:
        """An upper bound on what is unused on nodes with these labels, in the units of `usage`.

        `cordoned` says whether cordoned nodes count.
        """
        resources, cache = self._pool(pool_labels)[1], self._cache
        key = (cache.changes.stamp, cache.multi_node_stamp, frozenset(pool_labels.items()), cordoned)
        if self._free is None or self._free[0] != key:
            fit = self._unsliced_fit(UNLIMITED)
            self._free = key, accounting.free(fit, pool_labels, resources, cordoned=cordoned)
        return dict(self._free[1])

    def nodes_in(self, pool_labels: Mapping[str, str]) -> frozenset[str]:
        return self._pool(pool_labels)[0]

    def gpus(self, pods: Iterable[Pod]) -> float:
        """How many GPUs the pods hold now."""
        return accounting.gpus(self._state, pods)

    def gpus_by_model(self, pods: Iterable[Pod]) -> dict[str, float]:
        """The same for each GPU model. One that is not known has the empty name."""
        return accounting.gpus_by_model(self._state, pods)

    def counted(self, pod: Pod, node: str) -> tuple[DeviceCount, ...]:
        """The pod's extended resources that a DRA class serves on this node."""
        with suppress(Unanswerable, OutOfBudget):
            if node in self.nodes and (extended := self._state.extended(pod.needs.requests)):
                return counted(self._unsliced_fit(), self._cache.node_infos[node], self.nodes[node], extended)
        return ()

    def holders(self, demand: Demand) -> list[Pod]:
        """The pods that occupy what the demand could use."""
        with self._own_nominations_ignored(demand), suppress(Unanswerable, OutOfBudget):
            fit = self._node_fit(_REPORT_BUDGET)
            return holders(Problem(fit, demand, self._classify(demand)), fit.as_idle())
        return []

    def funnel(self, demand: Demand) -> list[RoleFunnel]:
        """How many nodes each filter removes. Empty if the pods cannot be judged; `place` says why."""
        with self._own_nominations_ignored(demand), suppress(Unanswerable, OutOfBudget):
            return funnel(Problem(self._node_fit(_REPORT_BUDGET), demand, self._classify(demand)))
        return []

    def inventory(self) -> list[Stock]:
        return inventory(self._assume_cache)

    def gpu_nodes(self) -> frozenset[str]:
        return frozenset(stock.node for stock in self.inventory())

    def describe(self, device_id: DeviceId) -> dict[str, str]:
        """The device's attributes, such as `uuid` and `driverVersion`; empty if it is not published."""
        device = self._cache.device_allocations.device(device_id)
        return describe(device_id.driver, device) if device else {}

    def _keep_setting(self, old: Any, new: Any) -> None:
        value = old if new is None else new
        key = (type(value), getattr(value, "namespace", ""), getattr(value, "name", ""))
        self._models -= Counter(models_in(self._settings.pop(key, None)))
        self._models.update(models_in(new))
        self._settings_version += 1
        if new is not None:
            self._settings[key] = new

    def _expressions(self, demand: Demand) -> set[str]:
        """The selectors that a search for the demand may evaluate."""
        specs = set()
        for pod in demand.pods:
            for ref, _, claim in self._state.claims_of(pod):
                if source := claim or self._state.templates.get((pod.namespace, ref.template_name)):
                    specs.add(source.spec)
        options = (option for spec in specs for options in spec.requests for option in options)
        classes = self._state.catalog.classes.values()
        return {
            text
            for selectors in (*(o.selectors for o in options), *(c.selectors for c in classes))
            for text in selectors
        }

    def _basis(self) -> Basis:
        allocations = self._cache.device_allocations.allocations
        return Basis(self._settings_version, frozenset(self._cache.occupants), frozenset(allocations))

    def _begin_long_search(self, demand: Demand) -> None:
        search = LongSearch(
            replace(demand, maximum=demand.minimum),
            self.long_searches.offered,
            tuple(self._settings.values()),
            self._assume_cache.contents(),
            cel.verdicts_of(self._expressions(demand)),
        )
        self.long_searches.begin(search, self._basis())

    def _found_beside(self, demand: Demand, by_class: PodsByClass) -> Answer | None:
        """The answer of a long search for this demand, if there was one and it still holds."""
        result = self.long_searches.result(demand)
        if result is None:
            return None
        answer = result.answer
        if not isinstance(answer, Placed):
            now = self._basis()
            # With affinity or spread, a pod that arrives can help.
            holds = (
                now == result.basis if by_class.constrained_pods else now.has_no_more_room_than(result.basis)
            )
            if holds:
                return answer
        elif all(
            name in self.nodes and self.nodes[name].labels == was for name, was in result.labels.items()
        ):
            pods = {(pod.uid, pod.name): pod for pod in demand.pods}
            assignments = [
                replace(each, pod=pods[each.pod.uid, each.pod.name]) for each in answer.assignments
            ]
            if self._still_fit(assignments, demand.pool):
                return Placed(tuple(map(self._with_current_claims, assignments)))
        self.long_searches.discard(demand)
        return None

    def _still_fit(self, assignments: list[Assignment], pool: Mapping[str, str]) -> bool:
        self.assume(_LONG_SEARCH, assignments)
        try:
            keyed = self._assume_cache.placements[_LONG_SEARCH]
            with self._assume_cache.off_nodes(keyed):
                return verify.verify(self._unsliced_fit(), keyed, pool, spread=True) is None
        finally:
            self.forget(_LONG_SEARCH)

    def _with_current_claims(self, assignment: Assignment) -> Assignment:
        current = self._assume_cache.claims_by_uid
        holds = (replace(hold, claim=hold.claim and current[hold.claim.uid]) for hold in assignment.claims)
        return replace(assignment, claims=tuple(holds))

    def _update_setting(self, old: Any, new: Any) -> bool:
        """Store a change to anything but a pod or a ResourceClaim. False if fit does not read that kind."""
        value, cache = old if new is None else new, self._cache
        match value:
            case Node():
                cache.set_node(value.name, new)
            case Slice():
                cache.set_slice(old, new)
            case DeviceClass():
                self._state.catalog.update(old, new)
                self._results.clear()
                cache.invalidate_pools(cache.device_allocations.update_classes(self._state.catalog.classes))
            case TaintRule():
                cache.invalidate_pools(cache.device_allocations.update_rule(old, new))
            case KubernetesVersion():
                cache.invalidate_pools(cache.device_allocations.update_version(new))
            case ClaimTemplate():
                self._state.templates[value.namespace, value.name] = value
                if new is None:
                    del self._state.templates[value.namespace, value.name]
            case Namespace():
                cache.namespaces[value.name] = value.labels
                if new is None:
                    del cache.namespaces[value.name]
            case _ if isinstance(value, StorageValue):
                self._state.update_storage(old, new)
            case _:
                return False
        return True

    def _node_fit(self, budget: int = DEFAULT_BUDGET) -> NodeFit:
        return NodeFit(self._state, self._results, Budget(budget, self.meter))

    def _unsliced_fit(self, budget: int = _REPORT_BUDGET) -> NodeFit:
        """For questions that must not go short because others took long."""
        return NodeFit(
            self._state, self._results, Budget(budget, Meter(longest_call=self.meter.longest_call))
        )

    def _pool(self, labels: Mapping[str, str]) -> tuple[frozenset[str], dict[str, int]]:
        self._cache.refresh()
        key = frozenset(labels.items())
        if key not in self._pools:
            if len(self._pools) > _REMEMBERED_POOLS:
                self._pools.clear()
            fit = self._unsliced_fit(UNLIMITED)
            found = frozenset(accounting.pool_nodes(fit, labels)), accounting.capacity(fit, labels)
            if fit.budget.undecided:
                return found
            self._pools[key] = found
        return self._pools[key]

    def _own_nominations_ignored(self, demand: Demand) -> AbstractContextManager[None]:
        """A context in which the demand's pods do not stand in their own way by being nominated."""
        if self._asked[0] is not demand.pods:
            self._asked = demand.pods, {pod.uid for pod in demand.pods if not pod.planned}
        return self._assume_cache.off_nodes(
            self._cache.unbound.keys() & self._asked[1] if self._cache.unbound else ()
        )

    def _classify(self, demand: Demand) -> PodsByClass:
        if len(demand.pods) > MAX_PODS:
            raise Unanswerable(Invalid(f"It has {len(demand.pods)} pods, and a gang can have {MAX_PODS}."))
        # Choosing victims asks about the same pods many times.
        if self._last and self._last[0] is demand.pods and self._last[1] == demand.pool:
            by_class = self._last[2]
        else:
            by_class = classify(self._state, demand.pods, demand.pool)
            self._last = None if by_class.volatile else (demand.pods, dict(demand.pool), by_class)
        self._assume_cache.wait_for(by_class.awaited)
        return by_class

    def _place(self, demand: Demand, by_class: PodsByClass, budget: Budget) -> Answer:
        steps, answer = budget.left, self._place_on_any_model(demand, by_class, budget)
        if len(self._models) < 2 or demand.device_models is DeviceModels.ANY:
            return answer
        if isinstance(answer, Placed):
            return OneModel(self._node_fit(steps), demand, by_class, self._models).improve(answer, _solve)
        if isinstance(answer, NoFit) and demand.device_models is DeviceModels.SAME:
            return OneModel(self._node_fit(steps), demand, by_class, self._models).qualify(answer)
        return answer

    def _place_on_any_model(self, demand: Demand, by_class: PodsByClass, budget: Budget) -> Answer:
        steps, fit = budget.left, NodeFit(self._state, self._results, budget)
        problem = Problem(fit, demand, by_class)
        key = self._refusal_key(problem, steps)
        if key in self._refusals:
            return self._refusals[key]
        search = Search(problem)
        partial = _first_choices(fit, demand, by_class) or search.best()
        if partial is not None:
            return Placed(_assignments(partial, steps))
        budget.renew(DEFAULT_BUDGET // 10)
        if budget.undecided and shortage(problem) is None:
            return _undecided(steps)
        budget.undecided = False
        refusal = explain(search, by_class)
        if key is not None:
            self._refusals[key] = refusal
        return refusal

    def _refusal_key(self, problem: Problem, steps: int) -> Hashable:
        """A key that is equal for gangs refused in the same words; None if the refusal must not be kept."""
        now = (self._cache.changes.stamp, self._cache.multi_node_stamp, self.room_version, self.taken_version)
        if now != self._refusals_at or len(self._refusals) > _REMEMBERED_REFUSALS:
            self._refusals, self._refusals_at = {}, now
        if any(shape.mutual_refs or shape.fixed_refs for shape in problem.shapes):
            return None
        demand, goal = problem.demand, problem.goal
        return (
            tuple((shape.pod_class, shape.role, len(shape.members)) for shape in problem.shapes),
            (goal.minimum, frozenset(goal.role_minimums.items()), steps),
            (demand.only_nodes, demand.except_nodes, demand.required_topology, demand.beside),
        )


def _absence(demand: Demand, by_class: PodsByClass) -> NoFit | Invalid | None:
    """The answer if too few pods exist, or are ready to be placed, for the minimum; otherwise None."""
    roles, sizes = (
        [role for _, role in by_class.groups],
        [len(members) for members in by_class.groups.values()],
    )
    goal = Goal(demand, roles, sizes)
    if goal.met(sizes):
        return None
    lacking = {role for role, count in goal.lacking(sizes).items() if count}
    for pod, answer in by_class.absent:
        if pod.role in lacking or sum(sizes) < goal.minimum:
            return answer
    if lacking and sum(sizes) >= goal.minimum:
        role = min(lacking)
        needed = goal.role_minimums[role]
        message = f"Only {needed - goal.lacking(sizes)[role]} of {needed} pods of role {role} exist."
        return NoFit(Reason.WAITING_FOR_MEMBERS, message)
    return NoFit(Reason.WAITING_FOR_MEMBERS, f"Only {sum(sizes)} of {goal.minimum} pods exist.")


def _solve(fit: NodeFit, demand: Demand, by_class: PodsByClass) -> tuple[Assignment, ...] | None:
    steps = fit.budget.left
    partial = _first_choices(fit, demand, by_class) or Search(Problem(fit, demand, by_class)).best()
    return None if partial is None else _assignments(partial, steps)


def _assignments(partial: PartialPlacement, steps: int) -> tuple[Assignment, ...]:
    partial.problem.budget.finish(max(steps, _REPORT_BUDGET) + 100 * len(partial.moves))
    return partial.assignments()


def _first_choices(fit: NodeFit, demand: Demand, by_class: PodsByClass) -> PartialPlacement | None:
    """A placement that gives each `firstAvailable` its first option. None if there is none, or no choice."""
    if all(
        device_claim.first_choice is device_claim
        for pod_class, _ in by_class.groups
        for device_claim in pod_class.all_claims
    ):
        return None
    groups = {
        (pod_class.first_choice(), role): members for (pod_class, role), members in by_class.groups.items()
    }
    limited = NodeFit(fit.state, fit.results, Budget(fit.budget.left // 3, fit.budget.meter))
    narrowed = replace(demand, except_nodes=demand.except_nodes | demand.avoid_nodes)
    with suppress(OutOfBudget):
        return Search(Problem(limited, narrowed, PodsByClass(groups))).best()
    return None


def _undecided(steps: int) -> Unknown:
    return Unknown(f"The search for a placement was still undecided after {steps} steps.")
