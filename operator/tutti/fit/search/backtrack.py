"""Exact search, pod by pod, for gangs with constraints or devices that span nodes."""

from collections.abc import Hashable, Iterator

from tutti.fit.filters.base import ConstraintRef
from tutti.fit.filters.inter_pod import PodAffinity
from tutti.fit.search.bounds import infeasible
from tutti.fit.search.greedy import Ranking, shape_order
from tutti.fit.search.packing import node_classes
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Capacities, Problem


def backtrack(problem: Problem, capacities: Capacities, rank: Ranking | None) -> PartialPlacement | None:
    """A placement that meets the goal; None if there is none. Raises OutOfBudget."""
    search = _Backtracking(problem, capacities, rank)
    found = False
    try:
        found = search.run()
    finally:
        if not found:
            search.partial.clear()
    return search.partial if found else None


class _Backtracking:
    def __init__(self, problem: Problem, capacities: Capacities, rank: Ranking | None) -> None:
        self.problem, self.partial = problem, PartialPlacement(problem, capacities)
        self.order = shape_order(problem, capacities)
        self.affinities = [
            constraint for constraint in problem.constraints if isinstance(constraint, PodAffinity)
        ]
        self.any_order = not problem.goal.rigid or not all(c.only_forbids for c in problem.constraints)
        keys = {key for constraint in problem.constraints for key in constraint.keys if key}
        self.wider_keys = [k for k in keys if any(len(n) > 1 for n in problem.fit.cache.domains(k).values())]
        self.classes = {
            name: (number, self._signature(name))
            for number, names in enumerate(node_classes(problem, capacities, rank))
            for name in names
        }
        self.position = {name: position for position, name in enumerate(self.classes)}

    def run(self) -> bool:
        """Whether a placement was found. If so, it is in `partial`."""
        partial, seen = self.partial, set()
        stack = [self._moves()]
        while stack:
            move = next(stack[-1], None)
            if move is None:
                stack.pop()
                if stack:
                    partial.pop()
            elif partial.add(*move, rearrange=True):
                if self.problem.goal.met(partial.counts):
                    return True
                self.problem.budget.spend(2 + len(partial.loads) // 4)
                loads = frozenset(
                    (name, *entry) for name, load in partial.loads.items() for entry in load.items()
                )
                state = (loads, *(constraint.first_node is None for constraint in self.affinities))
                stack.append(iter(()) if state in seen else self._moves())
                seen.add(state)
        return False

    def _signature(self, name: str) -> Hashable:
        """Empty nodes of one class and signature are interchangeable."""
        problem, node = self.problem, self.problem.nodes[name]
        node_devices = (
            problem.fit.cache.node_devices(problem.fit.cache.node_infos[name]) if problem.multi_node else None
        )
        return (
            tuple(node.labels.get(key) for key in self.wider_keys),
            tuple(constraint.signature(node) for constraint in problem.constraints),
            node_devices
            and tuple(
                i
                for i, slot in zip(node_devices.ids, node_devices.layout.slots, strict=True)
                if slot.multi_node
            ),
        )

    def _moves(self) -> Iterator[tuple[int, str]]:
        problem, partial = self.problem, self.partial
        left = [self._capacity_left(shape) for shape in range(len(self.order))]
        if infeasible(problem, left, partial.counts):
            return
        for shape in self.order:
            if problem.goal.useful(partial.counts, shape) or (self.any_order and self._may_help(shape)):
                tried = set()
                for name in sorted(left[shape], key=self.position.__getitem__):
                    alike = name if name in partial.loads else self.classes[name]
                    if alike not in tried:
                        tried.add(alike)
                        yield shape, name
                if not self.any_order:
                    return

    def _may_help(self, shape: int) -> bool:
        """Whether a pod that the minimum does not need could still make way for one that it does."""
        refs = self.problem.shapes[shape].mutual_refs
        spare = self.problem.goal.maximum - len(self.partial.moves) - self.problem.goal.minimum
        spare += self.problem.goal.progress(self.partial.counts)
        return spare > 0 and any(ref.matches and not ref.constraint.only_forbids for ref in refs)

    def _capacity_left(self, shape: int) -> dict[str, int]:
        problem, partial = self.problem, self.partial
        if partial.counts[shape] == problem.goal.sizes[shape]:
            return {}
        final = [ref for ref in problem.shapes[shape].mutual_refs if self._is_final(ref)]
        problem.budget.spend(1 + len(partial.capacities[shape]) * (1 + len(problem.constraints)) // 4)
        return {
            name: count
            for name in partial.capacities[shape]
            if all(
                constraint.allows(problem.nodes[name], owns, matches) for constraint, owns, matches in final
            )
            and (count := partial.pods_that_fit(shape, name))
        }

    def _is_final(self, ref: ConstraintRef) -> bool:
        """Whether a node that the constraint forbids now stays forbidden, whatever else is placed."""
        constraint, counts, sizes = ref.constraint, self.partial.counts, self.problem.goal.sizes
        if not isinstance(constraint, PodAffinity):
            return constraint.only_forbids
        leaders_left = any(
            b.matches and not b.owns and counts[n] < sizes[n] for n, b in self.problem.constraints[constraint]
        )
        return bool(constraint.total) and not leaders_left
