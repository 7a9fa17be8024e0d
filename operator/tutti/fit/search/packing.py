"""Exact packing, node by node. Constraints across nodes are ignored, so only a "no" holds for every gang.

Each node gets a load to which no pod could be added. All that the later nodes need to know is how many pods
of each shape are placed, so a count that failed once is never tried again.
"""

from collections.abc import Hashable, Iterator
from itertools import accumulate, product
from math import gcd
from operator import mul

from tutti.fit.budget import OutOfBudget
from tutti.fit.filters.base import CountingFilter
from tutti.fit.filters.pod_class import PodClass
from tutti.fit.search.bounds import supplies
from tutti.fit.search.greedy import Ranking, shape_order
from tutti.fit.search.integer_program import Counts, choose_loads
from tutti.fit.search.problem import Capacities, Problem

_MOST_SHAPES_ON_A_NODE = 300
_WEIGHTS = {2: range(9), 3: range(4)}
"""By the number of shapes."""
_MOST_WEIGHED_CLASSES = 64


def node_classes(problem: Problem, capacities: Capacities, rank: Ranking | None) -> list[list[str]]:
    """The usable nodes, grouped where they take the same loads. The largest come first."""
    fit, pod_classes = problem.fit, list(dict.fromkeys(shape.pod_class for shape in problem.shapes))
    users: dict[CountingFilter, list[PodClass]] = {}
    for pod_class in pod_classes:
        for each in pod_class.counting:
            users.setdefault(each, []).append(pod_class)
    signatures = [each.signature(fit, its_users) for each, its_users in users.items()]
    names = sorted({name for fitting in capacities for name in fitting})
    problem.budget.prepare(len(names) * len(pod_classes) // 2)
    classes: dict[tuple[tuple[int, ...], Counts, Hashable], list[str]] = {}
    for name in names:
        alone = tuple([fitting.get(name, 0) for fitting in capacities])
        info, node = fit.cache.node_infos[name], problem.nodes[name]
        signature = tuple([of(info, node) for of in signatures])
        classes.setdefault((rank(name) if rank else (), alone, signature), []).append(name)
    return [classes[key] for key in sorted(classes, key=lambda key: (key[0], -sum(key[1])))]


def pack(problem: Problem, capacities: Capacities, rank: Ranking | None) -> dict[str, Counts] | None:
    """Loads, by node, that meet the goal; None if there are none. Raises OutOfBudget."""
    packing, budget = _Packing(problem, capacities, rank), problem.budget
    steps = budget.left
    try:
        return packing.run()
    except OutOfBudget:
        if not budget.meter.is_long_search:
            raise
    # The solver gets as many steps again, so that it takes none from a search that would have ended.
    budget.left = steps
    loads = packing.all_loads()
    budget.left //= 2  # So that a gang which is tried in many domains does not start afresh in each.
    return choose_loads(problem.goal, loads, steps)


class _Packing:
    def __init__(self, problem: Problem, capacities: Capacities, rank: Ranking | None) -> None:
        self.problem, self.goal, self.capacities = problem, problem.goal, capacities
        self.order = shape_order(problem, capacities)
        classes = self._classes = node_classes(problem, capacities, rank)
        self.nodes = [(name, names[0]) for names in classes for name in names[: self.goal.minimum]]
        """Each with the node that stands for its class."""
        self.capacity_from = [
            self._from_each([fitting.get(n, 0) for n, _ in self.nodes]) for fitting in capacities
        ]
        self.supplies = []
        for supply in supplies(problem):
            if not supply.elsewhere:
                usable = {
                    names[0]: sum(
                        p * f.get(names[0], 0) for p, f in zip(supply.prices, capacities, strict=True)
                    )
                    for names in classes
                }
                free = [min(supply.by_node.get(name, 0), usable[like]) for name, like in self.nodes]
                self.supplies.append((supply.prices, self._from_each(free)))
        self._counts: dict[tuple[str, int, Counts], int] = {}
        if len(capacities) in _WEIGHTS and len(classes) <= _MOST_WEIGHED_CLASSES:
            self.supplies += self._weighted_bounds(classes)

    def run(self) -> dict[str, Counts] | None:
        failed_at: dict[Counts, int] = {}
        stack: list[tuple[Counts, Iterator[Counts]]] = []
        loads: list[Counts] = []
        placed: Counts = (0,) * len(self.order)
        while not self.goal.met(placed):
            depth = len(stack)
            if depth < failed_at.get(placed, len(self.nodes)) and self._promising(depth, placed):
                stack.append((placed, self._loads(self.nodes[depth][1], placed)))
            while stack and (load := next(stack[-1][1], None)) is None:
                failed_at[stack[-1][0]] = len(stack) - 1
                stack.pop()
            if not stack or load is None:
                return None
            loads[len(stack) - 1 :] = [load]
            placed = tuple([before + added for before, added in zip(stack[-1][0], load, strict=True)])
        return {name: load for (name, _), load in zip(self.nodes, loads, strict=False)}

    def all_loads(self) -> list[tuple[list[str], list[Counts]]]:
        """Each class of nodes, with every load that one of them can take."""
        nothing = (0,) * len(self.order)
        return [(names, list(self._loads(names[0], nothing))) for names in self._classes]

    @staticmethod
    def _from_each(amounts: list[int]) -> list[int]:
        return list(accumulate(reversed(amounts)))[::-1]

    def _weighted_bounds(self, classes: list[list[str]]) -> list[tuple[list[int], list[int]]]:
        """Made-up resources that also count waste: give each shape a weight, and each node its heaviest load.

        The scarcest few are kept. They show, say, that no node holds both a pod of four GPUs and one of five.
        """
        nothing = (0,) * len(self.order)
        loads = {names[0]: list(self._loads(names[0], nothing)) for names in classes}
        found = []
        for weights in product(_WEIGHTS[len(nothing)], repeat=len(nothing)):
            if gcd(*weights) == 1:
                heaviest = {n: max(sum(map(mul, weights, load)) for load in loads[n]) for n in loads}
                offered = sum(heaviest[names[0]] * len(names) for names in classes)
                needed = self.goal.cheapest(nothing, self.goal.sizes, weights) or 0
                found.append((needed / (offered or 0.5), weights, heaviest))
        found.sort(key=lambda entry: -entry[0])
        return [
            (list(weights), self._from_each([heaviest[like] for _, like in self.nodes]))
            for _, weights, heaviest in found[:3]
        ]

    def _promising(self, depth: int, placed: Counts) -> bool:
        self.problem.budget.spend(1 + len(placed) * len(self.supplies) // 6)
        more = [totals[depth] for totals in self.capacity_from]
        for prices, free in self.supplies:
            cost = self.goal.cheapest(placed, more, prices)
            if cost is None or cost > free[depth]:
                return False
        return True

    def _loads(self, name: str, placed: Counts) -> Iterator[Counts]:
        left = [size - count for size, count in zip(self.goal.sizes, placed, strict=True)]
        shapes = [shape for shape in self.order if left[shape] and name in self.capacities[shape]]
        if len(shapes) > _MOST_SHAPES_ON_A_NODE:
            raise OutOfBudget
        load = [0] * len(left)

        def from_shape(position: int) -> Iterator[Counts]:
            self.problem.budget.spend()
            if position == len(shapes):
                if not any(
                    load[shape] < left[shape] and self._pods_that_fit(name, shape, load)
                    for shape in shapes[:-1]
                ):
                    yield tuple(load)
                return
            shape = shapes[position]
            most = min(left[shape], self._pods_that_fit(name, shape, load))
            for count in range(most, -1, -1) if position + 1 < len(shapes) else (most,):
                load[shape] = count
                yield from from_shape(position + 1)
            load[shape] = 0

        return from_shape(0)

    def _pods_that_fit(self, name: str, shape: int, load: list[int]) -> int:
        key = (name, shape, tuple(load))
        if key not in self._counts:
            problem = self.problem
            problem.budget.spend()
            there = [(problem.shapes[number].pod_class, count) for number, count in enumerate(load) if count]
            info, pod_class = problem.fit.cache.node_infos[name], problem.shapes[shape].pod_class
            most = min(self.capacities[shape][name], self.goal.sizes[shape]) - load[shape]
            self._counts[key] = problem.fit.pods_that_fit(info, problem.nodes[name], pod_class, there, most)
        return self._counts[key]
