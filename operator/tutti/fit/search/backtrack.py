"""Exact search, pod by pod, for gangs whose pods are tied across nodes by rules or by shared devices."""

from collections.abc import Hashable, Iterator

from tutti.fit.filters.inter_pod import ConstraintRef, PodAffinity, PodAntiAffinity
from tutti.fit.search.bounds import hopeless
from tutti.fit.search.greedy import Ranking, shape_order
from tutti.fit.search.packing import node_classes
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Capacities, Problem


def backtrack(problem: Problem, capacities: Capacities, rank: Ranking | None) -> PartialPlacement | None:
    """A trial that meets the goal; None if there is none. Raises OutOfBudget."""
    search = _Backtracking(problem, capacities, rank)
    found = False
    try:
        found = search.run()
    finally:
        if not found:
            search.trial.clear()
    return search.trial if found else None


class _Backtracking:
    def __init__(self, problem: Problem, capacities: Capacities, rank: Ranking | None) -> None:
        self.problem, self.trial = problem, PartialPlacement(problem, capacities)
        self.order = shape_order(problem, capacities)
        self.attractions = [rule for rule in problem.rules if isinstance(rule, PodAffinity)]
        self.any_order = not problem.goal.rigid or not all(
            isinstance(r, PodAntiAffinity) for r in problem.rules
        )
        keys = {key for rule in problem.rules for key in rule.keys if key}
        self.wider_keys = [k for k in keys if any(len(n) > 1 for n in problem.room.index.domains(k).values())]
        self.classes = {
            name: (number, self._standing(name))
            for number, names in enumerate(node_classes(problem, capacities, rank))
            for name in names
        }
        self.position = {name: position for position, name in enumerate(self.classes)}

    def run(self) -> bool:
        trial, seen = self.trial, set()
        stack = [self._moves()]
        while stack:
            move = next(stack[-1], None)
            if move is None:
                stack.pop()
                if stack:
                    trial.pop()
            elif trial.add(*move, rearrange=True):
                if self.problem.goal.met(trial.counts):
                    return True
                self.problem.budget.spend(2 + len(trial.loads) // 4)
                loads = frozenset(
                    (name, *entry) for name, load in trial.loads.items() for entry in load.items()
                )
                state = (loads, *(rule.founder is None for rule in self.attractions))
                stack.append(iter(()) if state in seen else self._moves())
                seen.add(state)
        return False

    def _standing(self, name: str) -> Hashable:
        """Empty nodes of one class and standing are interchangeable."""
        problem, node = self.problem, self.problem.nodes[name]
        shelf = problem.room.index.shelf(problem.room.index.spots[name]) if problem.wide else None
        return (
            tuple(node.labels.get(key) for key in self.wider_keys),
            tuple(rule.standing(node) for rule in problem.rules),
            shelf and tuple(i for i, slot in zip(shelf.ids, shelf.layout.slots, strict=True) if slot.wide),
        )

    def _moves(self) -> Iterator[tuple[int, str]]:
        problem, trial = self.problem, self.trial
        left = [self._room_left(shape) for shape in range(len(self.order))]
        if hopeless(problem, left, trial.counts):
            return
        for shape in self.order:
            if problem.goal.useful(trial.counts, shape) or (self.any_order and self._may_help(shape)):
                tried = set()
                for name in sorted(left[shape], key=self.position.__getitem__):
                    alike = name if name in trial.loads else self.classes[name]
                    if alike not in tried:
                        tried.add(alike)
                        yield shape, name
                if not self.any_order:
                    return

    def _may_help(self, shape: int) -> bool:
        """Whether a pod that the minimum does not need could still make way for one that it does."""
        bonds = self.problem.shapes[shape].bonds
        spare = self.problem.goal.maximum - len(self.trial.moves) - self.problem.goal.minimum
        spare += self.problem.goal.progress(self.trial.counts)
        return spare > 0 and any(
            bond.matches and not isinstance(bond.rule, PodAntiAffinity) for bond in bonds
        )

    def _room_left(self, shape: int) -> dict[str, int]:
        problem, trial = self.problem, self.trial
        if trial.counts[shape] == problem.goal.sizes[shape]:
            return {}
        final = [bond for bond in problem.shapes[shape].bonds if self._is_final(bond)]
        problem.budget.spend(1 + len(trial.capacities[shape]) * (1 + len(problem.rules)) // 4)
        return {
            name: count
            for name in trial.capacities[shape]
            if all(rule.allows(problem.nodes[name], owns, matches) for rule, owns, matches in final)
            and (count := trial.room(shape, name))
        }

    def _is_final(self, bond: ConstraintRef) -> bool:
        """Whether a node that the rule forbids now stays forbidden, whatever else is seated."""
        rule, counts, sizes = bond.rule, self.trial.counts, self.problem.goal.sizes
        if not isinstance(rule, PodAffinity):
            return isinstance(rule, PodAntiAffinity)
        leaders_left = any(
            b.matches and not b.owns and counts[n] < sizes[n] for n, b in self.problem.rules[rule]
        )
        return bool(rule.total) and not leaders_left
