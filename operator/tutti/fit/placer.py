"""From a demand to its answer: classes, the search, one GPU model, and the cause of a refusal."""

from collections import Counter
from collections.abc import Hashable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from tutti.fit.budget import DEFAULT_BUDGET, REPORT_BUDGET, Budget, OutOfBudget
from tutti.fit.cache.state import ClusterState
from tutti.fit.demand import Answer, Demand, Invalid, NoFit, Placed, Unknown
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.filters.classify import classify
from tutti.fit.filters.node_fit import FitCache, NodeFit
from tutti.fit.filters.pod_class import PodsByClass
from tutti.fit.reports.no_fit import explain
from tutti.fit.search.bounds import shortage
from tutti.fit.search.one_model import OneModel
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Goal, Problem
from tutti.fit.search.strategy import Search
from tutti.model.gang_spec import DeviceModels
from tutti.model.phases import Reason
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.model.wording import out_of

MAX_PODS = 20_000
_REMEMBERED_REFUSALS = 4096


class Placer:
    def __init__(self, state: ClusterState, results: FitCache, models: Counter[str]) -> None:
        self._state, self._results, self._models = state, results, models
        self._assume_cache, self._cache = state.assume_cache, state.assume_cache.cache
        self._last: tuple[tuple[Pod, ...], dict[str, str], PodsByClass] | None = None
        self._asked: tuple[tuple[Pod, ...], set[str]] = ((), set())
        self._refusals: dict[Hashable, NoFit | Invalid | Unknown] = {}
        self._refusals_at: Hashable = None

    def forget_classes(self) -> None:
        """Something has changed that the last demand's classes may depend on."""
        self._last = None

    def own_nominations_ignored(self, demand: Demand) -> AbstractContextManager[None]:
        """A context in which the demand's pods do not stand in their own way by being nominated."""
        if self._asked[0] is not demand.pods:
            self._asked = demand.pods, {pod.uid for pod in demand.pods if not pod.planned}
        return self._assume_cache.off_nodes(
            self._cache.unbound.keys() & self._asked[1] if self._cache.unbound else ()
        )

    def classify(self, demand: Demand) -> PodsByClass:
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

    def fits(self, demand: Demand, budget: Budget) -> bool | None:
        """None if it is undecided. Raises Unanswerable and OutOfBudget."""
        by_class = self.classify(demand)
        if absence(demand, by_class):
            return False
        problem = Problem(NodeFit(self._state, self._results, budget), demand, by_class)
        if demand.device_models is DeviceModels.SAME and len(self._models) > 1:
            possible = OneModel(problem.fit, demand, by_class, self._models).possible(problem.fit)
        else:
            possible = Search(problem).possible()
        return possible or (None if problem.budget.undecided else False)

    def place(self, demand: Demand, by_class: PodsByClass, budget: Budget) -> Answer:
        steps, answer = budget.left, self._place_on_any_model(demand, by_class, budget)
        if len(self._models) < 2 or demand.device_models is DeviceModels.ANY:
            return answer
        fit = NodeFit(self._state, self._results, Budget(steps, budget.meter))
        if isinstance(answer, Placed):
            return OneModel(fit, demand, by_class, self._models).improve(answer, _solve)
        if isinstance(answer, NoFit) and demand.device_models is DeviceModels.SAME:
            return OneModel(fit, demand, by_class, self._models).qualify(answer)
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
            return undecided(steps)
        budget.undecided = False
        refusal = explain(search, by_class)
        if key is not None:
            self._refusals[key] = refusal
        return refusal

    def _refusal_key(self, problem: Problem, steps: int) -> Hashable:
        """A key that is equal for gangs refused in the same words; None if the refusal must not be kept."""
        now = (
            self._cache.changes.stamp,
            self._cache.multi_node_stamp,
            self._assume_cache.room_version,
            self._assume_cache.taken_version,
        )
        if now != self._refusals_at or len(self._refusals) > _REMEMBERED_REFUSALS:
            self._refusals, self._refusals_at = {}, now
        if any(shape.mutual_refs or shape.fixed_refs for shape in problem.shapes):
            return None
        demand, goal = problem.demand, problem.goal
        return (
            tuple((shape.pod_class, shape.role, len(shape.members)) for shape in problem.shapes),
            (goal.minimum, frozenset(goal.role_minimums.items()), steps),
            (demand.only_nodes, demand.except_nodes, demand.required_topology, demand.beside),
            (demand.segment_topology, demand.segment_size),
            tuple((segment.first, segment.home, segment.counts) for segment in problem.segments),
        )


def absence(demand: Demand, by_class: PodsByClass) -> NoFit | Invalid | None:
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
        message = (
            f"Only {out_of(needed - goal.lacking(sizes)[role], needed, 'pod', 'exist', f'of role {role}')}."
        )
        return NoFit(Reason.WAITING_FOR_MEMBERS, message)
    return NoFit(Reason.WAITING_FOR_MEMBERS, f"Only {out_of(sum(sizes), goal.minimum, 'pod', 'exist')}.")


def _solve(fit: NodeFit, demand: Demand, by_class: PodsByClass) -> tuple[Assignment, ...] | None:
    steps = fit.budget.left
    partial = _first_choices(fit, demand, by_class) or Search(Problem(fit, demand, by_class)).best()
    return None if partial is None else _assignments(partial, steps)


def _assignments(partial: PartialPlacement, steps: int) -> tuple[Assignment, ...]:
    partial.problem.budget.finish(max(steps, REPORT_BUDGET) + 100 * len(partial.moves))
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


def undecided(steps: int) -> Unknown:
    return Unknown(f"The search for a placement was still undecided after {steps} steps.")
