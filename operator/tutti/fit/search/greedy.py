"""The first try: the hardest pods first, each on the best node that takes it."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, zip_longest

from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.filters.inter_pod import PodAffinity, TopologySpread
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Capacities, Problem

Ranking = Callable[[str], tuple[int, ...]]
"""Nodes of a lower rank are used first."""

_FREE_SHAPES = 16


def greedy(
    problem: Problem,
    capacities: Capacities,
    rank: Ranking | None,
    *,
    backwards: bool = False,
    scored: bool = False,
) -> PartialPlacement:
    """Place pods without ever taking one back. The result may fall short of the goal."""
    partial, goal = PartialPlacement(problem, capacities, scored=scored), problem.goal
    order = shape_order(problem, capacities, backwards=backwards)
    targets = _first_pods(problem)
    try:
        for shape in order:
            fill(partial, shape, targets[shape], rank)
        while not goal.met(partial.counts):
            before = len(partial.moves)
            for shape in order:
                fill(partial, shape, goal.useful(partial.counts, shape), rank)
            if len(partial.moves) == before or not problem.constraints:
                break
    except BaseException:
        partial.clear()
        raise
    return partial


def extend(partial: PartialPlacement, rank: Ranking | None) -> None:
    """Place as many pods beyond the minimum as readily fit."""
    goal = partial.problem.goal
    for shape in (
        shape_order(partial.problem, partial.capacities) if len(partial.moves) < goal.maximum else ()
    ):
        fill(
            partial,
            shape,
            min(goal.sizes[shape] - partial.counts[shape], goal.maximum - len(partial.moves)),
            rank,
        )


def shape_order(problem: Problem, capacities: Capacities, *, backwards: bool = False) -> list[int]:
    """The shapes with the least capacity first, but each after those that it has an affinity to."""
    order = sorted(range(len(capacities)), key=lambda n: sum(capacities[n].values()), reverse=backwards)
    leaders: dict[int, set[int]] = {}
    for constraint, concerned in problem.constraints.items():
        for number, ref in concerned if isinstance(constraint, PodAffinity) else ():
            if ref.owns:
                followed = {n for n, other in concerned if other.matches and not (other.owns and ref.matches)}
                leaders.setdefault(number, set()).update(followed)
    done: dict[int, None] = {}
    while leaders and len(done) < len(order):
        left = [number for number in order if number not in done]
        done.update(dict.fromkeys([n for n in left if leaders.get(n, set()) <= done.keys()] or left))
    return list(done) or order


def fill(partial: PartialPlacement, shape: int, count: int, rank: Ranking | None) -> None:
    problem = partial.problem
    spreads = [
        constraint
        for constraint, owns, _ in problem.shapes[shape].mutual_refs
        if owns and isinstance(constraint, TopologySpread)
    ]
    if count <= 0:
        return
    names: Iterable[str] = _tightest_first(partial, shape, count, rank)
    if spreads:
        names = _interleaved(
            problem, names, min(spreads, key=lambda constraint: len(constraint.counts)).keys[0]
        )
    while True:
        before = count
        for name in names:
            count -= partial.add(shape, name, min(count, partial.pods_that_fit(shape, name)))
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


def _tightest_first(partial: PartialPlacement, shape: int, count: int, rank: Ranking | None) -> Iterator[str]:
    fitting: Mapping[str, int] = partial.capacities[shape]
    if used := partial.loads.keys() & fitting.keys():
        fitting = {**fitting, **{name: partial.pods_that_fit(shape, name) for name in sorted(used)}}
    problem, demand, pod_class = (
        partial.problem,
        partial.problem.demand,
        partial.problem.shapes[shape].pod_class,
    )
    if len(problem.shapes) > _FREE_SHAPES:
        problem.budget.prepare(len(used) + len(fitting) // 8)
    criteria: list[Iterable[object]] = [map(rank, fitting)] if rank else []
    if pod_class.preferred or problem.fit.cache.softly_tainted:
        criteria.append([pod_class.preference_rank(problem.nodes[name]) for name in fitting])
    recommended = [map(demand.preference_rank, fitting)] if demand.prefer_nodes and partial.scored else []
    # A pod without GPUs must not strand those of the preferred nodes, so fragmentation decides first for it.
    if recommended and pod_class.may_use_gpus:
        criteria.append(recommended.pop())
    if demand.required_topology or demand.preferred_topology or demand.segment_topology:
        # A gang with a topology gets few nodes: the smallest that holds all, or else the largest.
        criteria.append(
            [free - count if free >= count else 2 * UNLIMITED - free for free in fitting.values()]
        )
    if partial.scored and len(fitting) > 1 and (losses := _losses(partial, shape, count, fitting)):
        criteria.append(losses)
    heap = list(zip(*criteria, *recommended, fitting.values(), fitting, strict=True))
    heapq.heapify(heap)
    while heap:
        yield heapq.heappop(heap)[-1]


def _losses(
    partial: PartialPlacement, shape: int, count: int, fitting: Mapping[str, int]
) -> list[int] | None:
    """For each node, the fragmentation that each pod causes if the node takes as many as it can."""
    shapes = partial.problem.shapes
    loads = {
        name: [(shapes[other].usage, pods) for other, pods in partial.loads[name].items()]
        for name in partial.loads.keys() & fitting.keys()
    }
    return partial.problem.fit.results.fragmentation.losses(shapes[shape].usage, count, fitting, loads)


def _interleaved(problem: Problem, names: Iterable[str], key: str) -> list[str]:
    domains: dict[str | None, list[str]] = {}
    for name in names:
        domains.setdefault(problem.nodes[name].labels.get(key), []).append(name)
    return [name for name in chain.from_iterable(zip_longest(*domains.values())) if name is not None]
