"""Which pod gets which of the places that were found for its shape: consecutive ranks lie close together."""

from collections.abc import Sequence

from tutti.fit.filters.pod_class import Member
from tutti.fit.search.problem import Problem


def members_for(problem: Problem, moves: Sequence[tuple[int, str]]) -> list[Member]:
    """A member for each move, which is a shape and a node. Pods of one shape are interchangeable."""
    if problem.demand.ranks is None:
        waiting = [iter(shape.members) for shape in problem.shapes]
        return [next(waiting[shape]) for shape, _ in moves]
    ranks = problem.ranks.waiting

    def by_rank(member: Member) -> tuple[object, ...]:
        return member.order not in ranks, ranks.get(member.order, ()), member.order

    members = [sorted(shape.members, key=by_rank) for shape in problem.shapes]
    lowest = [by_rank(its_members[0]) for its_members in members]
    # The walk begins where the lowest ranks are, and leaves each domain only once it has seen all of it.
    first_seen: dict[tuple[str, str | None], int] = {}
    paths: dict[str, list[int]] = {}
    for name in [*problem.neighbours, *(name for _, name in sorted(moves, key=lambda m: lowest[m[0]]))]:
        if name not in paths:
            labels = problem.nodes[name].labels
            steps = [*((key, labels.get(key)) for key in problem.demand.preferred_topology[::-1]), ("", name)]
            paths[name] = [first_seen.setdefault(step, len(first_seen)) for step in steps]
    waiting = [iter(its_members) for its_members in members]
    walk = sorted(range(len(moves)), key=lambda number: paths[moves[number][1]])
    chosen = {number: next(waiting[moves[number][0]]) for number in walk}
    return [chosen[number] for number in range(len(moves))]
