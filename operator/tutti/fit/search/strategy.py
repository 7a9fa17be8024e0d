"""The order in which things are tried: preferences first, then greedy, then the exact searches."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tutti.fit.budget import OutOfBudget
from tutti.fit.filters.inter_pod import PodAffinity
from tutti.fit.search.backtrack import backtrack
from tutti.fit.search.bounds import infeasible, limits, shortage
from tutti.fit.search.greedy import Ranking, extend, greedy, shape_order
from tutti.fit.search.packing import Counts, pack
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Capacities, Problem


class Search:
    """Solves one problem. Finding nothing proves that nothing fits, unless `budget.undecided` is set."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.demand, self.budget = problem, problem.demand, problem.budget
        self.capacities = problem.capacities()
        self._simple = len(problem.shapes) == 1 and not problem.coupled
        self._short: bool | None = None

    def possible(self) -> bool:
        """Whether some placement of the minimum was found, preferences aside."""
        for capacities in self._required(self.capacities):
            if self._simple:
                return True  # For one shape, counting is exact.
            if partial := self._solve(capacities, None):
                partial.clear()
                return True
        return False

    def best(self) -> PartialPlacement | None:
        """The minimum on the nodes that it prefers, then as many more as fit. None if none was found."""
        avoid = self.demand.avoid_nodes
        if avoid:
            with self._optional():
                if partial := self._best(_without(self.capacities, avoid)):
                    return partial
        return self._best(self.capacities)

    def most(self) -> int:
        """How much of the minimum was found to fit together."""
        problem, best = self.problem, 0
        nothing = [0] * len(self.capacities)
        domains = sorted(self._domains(self.capacities), key=lambda c: -sum(limits(problem, c, nothing)))
        for capacities in domains[:3]:
            if self._simple:
                return problem.goal.progress(limits(problem, capacities, nothing))
            for start in (capacities, *list(self._starts(capacities, check=False))[:1]):
                for backwards in (False, True) if len(capacities) > 1 else (False,):
                    with suppress(OutOfBudget):
                        partial = greedy(problem, start, None, backwards=backwards)
                        best = max(best, problem.goal.progress(partial.counts))
                        partial.clear()
        return best

    def _best(self, everywhere: Capacities) -> PartialPlacement | None:
        key = self.demand.preferred_topology
        required = list(self._required(everywhere))
        for capacities in required if key else ():
            home = self.problem.home(key)
            for near in self._tightest(self._domain(capacities, key, home)):
                with self._optional():
                    if partial := self._solve(near, self._ranking(near)):
                        return self._extended(partial, capacities)
        for capacities in required:
            if partial := self._solve(capacities, self._ranking(capacities)):
                return self._extended(partial, capacities)
        return None

    def _extended(self, partial: PartialPlacement, capacities: Capacities) -> PartialPlacement:
        if len(partial.moves) < min(self.problem.goal.maximum, sum(self.problem.goal.sizes)):
            partial.capacities = _without(capacities, self.demand.avoid_nodes)
            with suppress(OutOfBudget):
                extend(partial, self._ranking(partial.capacities, partial))
        return partial

    def _domains(self, capacities: Capacities) -> list[Capacities]:
        key = self.demand.required_topology
        return self._domain(capacities, key, self.problem.home(key)) if key else [capacities]

    def _domain(self, capacities: Capacities, key: str, home: str | None) -> list[Capacities]:
        domains = self.problem.split(capacities, key)
        return [domains[value] for value in sorted(domains) if home in (None, value)]

    def _required(self, capacities: Capacities) -> list[Capacities]:
        """The parts of the cluster that the gang might fit in."""
        if infeasible(self.problem, capacities):
            return []
        if not self.demand.required_topology:
            return [capacities]
        nothing: Capacities = [{} for _ in capacities]
        return self._tightest(self._domains(capacities) or [nothing])

    def _tightest(self, domains: list[Capacities]) -> list[Capacities]:
        """The domains that might do: first by how much of an elastic gang they hold, then the smallest."""
        problem, nothing = self.problem, [0] * len(self.capacities)
        main = max(range(len(nothing)), key=problem.goal.sizes.__getitem__, default=0)

        def size(capacities: Capacities) -> tuple[int, int]:
            held = min(problem.goal.maximum, sum(limits(problem, capacities, nothing)))
            return -held, sum(capacities[main].values()) if capacities else 0

        return sorted((capacities for capacities in domains if not infeasible(problem, capacities)), key=size)

    def _ranking(self, capacities: Capacities, partial: PartialPlacement | None = None) -> Ranking | None:
        """Nodes to avoid come last. Where a preferred domain cannot hold all, few domains are used."""
        key, avoid, nodes = self.demand.preferred_topology, self.demand.avoid_nodes, self.problem.nodes
        if not key:
            return (lambda name: (name in avoid,)) if avoid else None
        used = {
            self.problem.home(key),
            *(nodes[name].labels.get(key) for name in (partial.loads if partial else ())),
        }
        sizes = {v: sum(sum(f.values()) for f in c) for v, c in self.problem.split(capacities, key).items()}
        ordered = sorted(sizes, key=lambda value: (value not in used, -sizes[value], value))
        places: dict[str | None, int] = {value: place for place, value in enumerate(ordered)}
        return lambda name: (name in avoid, places.get(nodes[name].labels.get(key), len(places)))

    def _starts(self, capacities: Capacities, *, check: bool = True) -> Iterator[Capacities]:
        """For pods that must be near one another: each domain in which they could all be."""
        problem = self.problem
        for constraint, concerned in problem.constraints.items():
            if isinstance(constraint, PodAffinity):
                related = {number for number, _ in concerned}
                starts = [
                    [inside[n] if n in related else capacities[n] for n in range(len(capacities))]
                    for inside in self._domain(capacities, constraint.keys[0], None)
                ]
                largest = sorted(starts, key=lambda start: -sum(sum(start[n].values()) for n in related))
                yield from (s for s in reversed(largest) if not infeasible(problem, s)) if check else largest
                return

    def _solve(self, capacities: Capacities, rank: Ranking | None) -> PartialPlacement | None:
        try:
            return self._greedy(capacities, rank) or self._exact(capacities, rank)
        except OutOfBudget:
            self.budget.undecided = True
            return None

    def _greedy(self, capacities: Capacities, rank: Ranking | None) -> PartialPlacement | None:
        problem = self.problem
        for start in (*self._first_starts(capacities), capacities):
            for backwards in (False, True) if len(capacities) > 1 else (False,):
                partial = greedy(problem, start, rank, backwards=backwards)
                if problem.goal.met(partial.counts):
                    partial.capacities = capacities
                    return partial
                wasted = len(partial.loads)
                partial.clear()
                problem.budget.prepare(wasted)
        return None

    def _first_starts(self, capacities: Capacities) -> list[Capacities]:
        """A few of the smallest and a few of the largest of `_starts`."""
        starts = list(self._starts(capacities))
        return starts if len(starts) <= 8 else starts[:4] + starts[-4:]

    def _exact(self, capacities: Capacities, rank: Ranking | None) -> PartialPlacement | None:
        problem = self.problem
        if self._short is None:
            self._short = shortage(problem) is not None
        if self._short:
            return None
        if not problem.coupled:
            loads = pack(problem, capacities, rank)
            return None if loads is None else self._replay(capacities, loads)
        if len(capacities) > 1:
            undecided = self.budget.undecided
            with self._optional():
                loads = pack(problem, capacities, rank)
                if loads is None and self.budget.undecided == undecided:
                    return None
                if loads is not None and (partial := self._replay(capacities, loads)):
                    return partial
        return backtrack(problem, capacities, rank)

    def _replay(self, capacities: Capacities, loads: dict[str, Counts]) -> PartialPlacement | None:
        partial, goal = PartialPlacement(self.problem, capacities), self.problem.goal
        try:
            for shape in shape_order(self.problem, capacities):
                for name, load in loads.items():
                    if load[shape]:
                        partial.add(shape, name, min(load[shape], goal.useful(partial.counts, shape)))
        finally:
            if not (met := goal.met(partial.counts)):
                partial.clear()
        return partial if met else None

    @contextmanager
    def _optional(self) -> Iterator[None]:
        """An attempt that may use a third of what is left, and whose failure proves nothing either way."""
        budget = self.budget
        undecided, kept = budget.undecided, max(0, budget.left) * 2 // 3
        budget.left -= kept
        try:
            yield
        except OutOfBudget:
            pass
        finally:
            budget.left, budget.undecided = max(0, budget.left) + kept, undecided


def _without(capacities: Capacities, names: frozenset[str]) -> Capacities:
    if not names:
        return capacities
    return [{name: count for name, count in fitting.items() if name not in names} for fitting in capacities]
