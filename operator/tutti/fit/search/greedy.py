"""The first try: the hardest pods first, each on the fullest node that takes it."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, zip_longest

from tutti.fit.filters.inter_pod import PodAffinity, TopologySpread
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Capacities, Problem

Ranking = Callable[[str], tuple[int, ...]]
"""Nodes of a lower rank are used first."""

_FREE_SHAPES = 16


def greedy(
    problem: Problem, capacities: Capacities, rank: Ranking | None, *, backwards: bool = False
) -> PartialPlacement:
    """The trial may fall short of the goal."""
    trial, goal = PartialPlacement(problem, capacities), problem.goal
    order = shape_order(problem, capacities, backwards=backwards)
    targets = _first_pods(problem)
    try:
        for shape in order:
            fill(trial, shape, targets[shape], rank)
        while not goal.met(trial.counts):
            before = len(trial.moves)
            for shape in order:
                fill(trial, shape, goal.useful(trial.counts, shape), rank)
            if len(trial.moves) == before or not problem.rules:
                break
    except BaseException:
        trial.clear()
        raise
    return trial


def extend(trial: PartialPlacement, rank: Ranking | None) -> None:
    """Seat as many more as readily fit."""
    goal = trial.problem.goal
    for shape in shape_order(trial.problem, trial.capacities) if len(trial.moves) < goal.maximum else ():
        fill(
            trial, shape, min(goal.sizes[shape] - trial.counts[shape], goal.maximum - len(trial.moves)), rank
        )


def shape_order(problem: Problem, capacities: Capacities, *, backwards: bool = False) -> list[int]:
    """Those with the least room first, but followers after those they follow."""
    order = sorted(range(len(capacities)), key=lambda n: sum(capacities[n].values()), reverse=backwards)
    leaders: dict[int, set[int]] = {}
    for rule, concerned in problem.rules.items():
        for number, bond in concerned if isinstance(rule, PodAffinity) else ():
            if bond.owns:
                followed = {
                    n for n, other in concerned if other.matches and not (other.owns and bond.matches)
                }
                leaders.setdefault(number, set()).update(followed)
    done: dict[int, None] = {}
    while leaders and len(done) < len(order):
        left = [number for number in order if number not in done]
        done.update(dict.fromkeys([n for n in left if leaders.get(n, set()) <= done.keys()] or left))
    return list(done) or order


def fill(trial: PartialPlacement, shape: int, count: int, rank: Ranking | None) -> None:
    problem = trial.problem
    spreads = [
        rule for rule, owns, _ in problem.shapes[shape].bonds if owns and isinstance(rule, TopologySpread)
    ]
    if count <= 0:
        return
    names: Iterable[str] = _tightest_first(trial, shape, count, rank)
    if spreads:
        names = _interleaved(problem, names, min(spreads, key=lambda rule: len(rule.counts)).keys[0])
    while True:
        before = count
        for name in names:
            count -= trial.add(shape, name, min(count, trial.room(shape, name)))
            if not count:
                return
        # A pod in one domain may have made room, under the skew, in another.
        if count == before or not spreads:
            return


def _first_pods(problem: Problem) -> list[int]:
    """By shape, the earliest pods that meet the goal."""
    goal = problem.goal
    if goal.rigid:
        return goal.sizes
    counts, lacking = [0] * len(goal.sizes), dict(goal.role_minimums)
    unreserved = goal.minimum - sum(lacking.values())
    for _, number in sorted((m.order, n) for n, shape in enumerate(problem.shapes) for m in shape.members):
        if lacking.get(goal.roles[number]):
            lacking[goal.roles[number]] -= 1
        elif unreserved:
            unreserved -= 1
        else:
            continue
        counts[number] += 1
    return counts


def _tightest_first(trial: PartialPlacement, shape: int, count: int, rank: Ranking | None) -> Iterator[str]:
    fitting: Mapping[str, int] = trial.capacities[shape]
    if trial.loads:
        fitting = {**fitting, **{name: trial.room(shape, name) for name in trial.loads if name in fitting}}
    problem, demand, form = trial.problem, trial.problem.demand, trial.problem.shapes[shape].form
    if len(problem.shapes) > _FREE_SHAPES:
        problem.budget.prepare(len(trial.loads) + len(fitting) // 8)
    sizes: Iterable[object] = fitting.values()
    if demand.required_topology or demand.preferred_topology:
        # It cares about distance, so it gets few nodes: the smallest that holds all, or else the largest.
        sizes = [(room < count, abs(room - count)) for room in fitting.values()]
    if form.preferred or problem.room.index.softly_tainted:
        sizes = zip([form.reluctance(problem.nodes[name]) for name in fitting], sizes, strict=True)
    if rank:
        sizes = zip(map(rank, fitting), sizes, strict=True)
    heap = list(zip(sizes, fitting, strict=True))
    heapq.heapify(heap)
    while heap:
        yield heapq.heappop(heap)[1]


def _interleaved(problem: Problem, names: Iterable[str], key: str) -> list[str]:
    domains: dict[str | None, list[str]] = {}
    for name in names:
        domains.setdefault(problem.nodes[name].labels.get(key), []).append(name)
    return [name for name in chain.from_iterable(zip_longest(*domains.values())) if name is not None]
