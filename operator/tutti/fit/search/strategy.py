"""The order in which things are tried: preferences first, then greedy, then the exact searches."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product

from tutti.fit.budget import OutOfBudget
from tutti.fit.filters.inter_pod import PodAffinity
from tutti.fit.search.backtrack import backtrack
from tutti.fit.search.bounds import infeasible, limits, shortage
from tutti.fit.search.greedy import Ranking, extend, greedy, shape_order
from tutti.fit.search.integer_program import Counts
from tutti.fit.search.packing import pack
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Capacities, Problem, most_common_domain
from tutti.fit.search.segments import SegmentSearch


class Search:
    """Solves one problem. Finding nothing proves that nothing fits, unless `budget.undecided` is set."""

    def __init__(self, problem: Problem, capacities: Capacities | None = None) -> None:
        self.problem, self.demand, self.budget = problem, problem.demand, problem.budget
        self.capacities = problem.capacities() if capacities is None else capacities
        self._simple = len(problem.shapes) == 1 and not problem.coupled and not problem.segments
        self._short: bool | None = None
        self._scored = False

    def possible(self) -> bool:
        """Whether some placement of the minimum was found, preferences aside."""
        for capacities in self._required(self.capacities):
            if self._simple:
                return True  # For one shape, counting is exact.
            if partial := self._solve(capacities, None, only_minimum=True):
                partial.clear()
                return True
        return False

    def best(self) -> PartialPlacement | None:
        """The minimum on the nodes that it prefers, then as many more as fit. None if none was found."""
        avoid = self.demand.avoid_nodes
        self._scored = bool(self.demand.prefer_nodes or self.problem.fit.results.fragmentation.mix.kinds())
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
            if problem.segments:
                with suppress(OutOfBudget):
                    best = max(best, self.segment_search(capacities).most())
                continue
            for start in (capacities, *list(self._starts(capacities, check=False))[:1]):
                for backwards in (False, True) if len(capacities) > 1 else (False,):
                    with suppress(OutOfBudget):
                        partial = greedy(problem, start, None, backwards=backwards)
                        best = max(best, problem.goal.progress(partial.counts))
                        partial.clear()
        return best

    def segment_search(self, capacities: Capacities, rank: Ranking | None = None) -> SegmentSearch:
        def solve(part: Problem, its_capacities: Capacities) -> PartialPlacement | None:
            search = Search(part, its_capacities)
            search._scored = self._scored
            search._short = False  # Totals over the whole cluster say nothing new about a part of the gang.
            return None if infeasible(part, its_capacities) else search._solve(its_capacities, rank)

        return SegmentSearch(self.problem, capacities, rank, solve)

    def _best(self, everywhere: Capacities) -> PartialPlacement | None:
        required = list(self._required(everywhere))
        for key, capacities in product(self.demand.preferred_topology, required):
            for near in self._tightest(self._domain(capacities, key, self._preferred_home(key))):
                with self._optional():
                    if partial := self._solve(near, self._ranking(near)):
                        return self._extended(partial, capacities)
        for capacities in required:
            if partial := self._solve(capacities, self._ranking(capacities)):
                return self._extended(partial, capacities)
        return None

    def _extended(self, partial: PartialPlacement, capacities: Capacities) -> PartialPlacement:
        goal = partial.problem.goal
        if len(partial.moves) < min(goal.maximum, sum(goal.sizes)):
            # Segments have been added already, and their placement has shapes of its own.
            usable = partial.capacities if self.problem.segments else capacities
            partial.capacities = _without(usable, self.demand.avoid_nodes)
            with suppress(OutOfBudget):
                extend(partial, self._ranking(_without(capacities, self.demand.avoid_nodes), partial))
        return partial

    def _preferred_home(self, key: str) -> str | None:
        """The domain of the nearest placed rank, or else of most placed members."""
        return most_common_domain(self.problem.nodes, self.problem.neighbours or self.demand.beside, key)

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
        """The domains that might do: by how much of the gang they hold, on any and on preferred nodes.

        Among equals the smallest is first.
        """
        problem, nothing = self.problem, [0] * len(self.capacities)
        main = max(range(len(nothing)), key=problem.goal.sizes.__getitem__, default=0)

        def size(capacities: Capacities) -> tuple[int, ...]:
            held = min(problem.goal.maximum, sum(limits(problem, capacities, nothing)))
            fitting = capacities[main] if capacities else {}
            wanted = min(held, problem.goal.sizes[main]) if fitting else 0
            preferred = (sum(fitting[n] for n in fitting if n in nodes) for nodes in self.demand.prefer_nodes)
            return -held, *(-min(wanted, room) for room in preferred), sum(fitting.values())

        return sorted((capacities for capacities in domains if not infeasible(problem, capacities)), key=size)

    def _ranking(self, capacities: Capacities, partial: PartialPlacement | None = None) -> Ranking | None:
        """Nodes to avoid come last. Where a preferred domain cannot hold all, few domains are used."""
        keys, avoid, nodes = self.demand.preferred_topology, self.demand.avoid_nodes, self.problem.nodes
        if not keys:
            return (lambda name: (name in avoid,)) if avoid else None
        used = [*(nodes.keys() & self.demand.beside), *(partial.loads if partial else ())]
        levels = [(key, self._places(capacities, key, used)) for key in reversed(keys)]
        return lambda name: (
            name in avoid,
            *[places.get(nodes[name].labels.get(key), len(places)) for key, places in levels],
        )

    def _places(self, capacities: Capacities, key: str, used: list[str]) -> dict[str | None, int]:
        """The order of one level's domains: those that the gang is in already, then the largest."""
        home, begun = self._preferred_home(key), {self.problem.nodes[name].labels.get(key) for name in used}
        sizes = {v: sum(sum(f.values()) for f in c) for v, c in self.problem.split(capacities, key).items()}
        ordered = sorted(sizes, key=lambda value: (value != home, value not in begun, -sizes[value], value))
        return {value: place for place, value in enumerate(ordered)}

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

    def _solve(
        self, capacities: Capacities, rank: Ranking | None, *, only_minimum: bool = False
    ) -> PartialPlacement | None:
        try:
            if self.problem.segments:
                return self._in_segments(capacities, rank, only_minimum)
            return self._greedy(capacities, rank) or self._exact(capacities, rank)
        except OutOfBudget:
            self.budget.undecided = True
            return None

    def _in_segments(
        self, capacities: Capacities, rank: Ranking | None, only_minimum: bool
    ) -> PartialPlacement | None:
        problem, goal = self.problem, self.problem.goal
        if len(capacities) > 1 and self._is_short():
            return None
        search = self.segment_search(capacities, rank)
        if not (only_minimum or goal.rigid) and goal.maximum > goal.minimum:
            with self._optional():
                if partial := search.run(goal.maximum):
                    return partial
        if (partial := search.run(0)) or goal.rigid:
            return partial
        # More segments may make up for unranked pods that do not fit, or satisfy an affinity or a spread.
        has_unranked = len(problem.ranks.waiting) < len(self.demand.pods)
        if has_unranked or not all(constraint.only_forbids for constraint in problem.constraints):
            return search.run(goal.maximum, with_unranked=False)
        return None

    def _is_short(self) -> bool:
        if self._short is None:
            self._short = shortage(self.problem) is not None
        return self._short

    def _greedy(self, capacities: Capacities, rank: Ranking | None) -> PartialPlacement | None:
        problem = self.problem
        starts = (*self._first_starts(capacities), capacities)
        tries = list(product(starts, (False, True) if len(capacities) > 1 else (False,), (False,)))
        # The other tries follow all the same, so that scoring never loses a placement that `possible` finds.
        for start, backwards, scored in [(starts[0], False, True)] * self._scored + tries:
            partial = greedy(problem, start, rank, backwards=backwards, scored=scored)
            if problem.goal.met(partial.counts):
                partial.capacities = capacities
                return partial
            wasted = 0 if scored else len(partial.loads)
            partial.clear()
            problem.budget.prepare(wasted)
        return None

    def _first_starts(self, capacities: Capacities) -> list[Capacities]:
        """A few of the smallest and a few of the largest of `_starts`."""
        starts = list(self._starts(capacities))
        return starts if len(starts) <= 8 else starts[:4] + starts[-4:]

    def _exact(self, capacities: Capacities, rank: Ranking | None) -> PartialPlacement | None:
        problem = self.problem
        if self._is_short():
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
