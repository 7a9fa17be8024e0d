"""Chooses the nodes' loads with the HiGHS solver, for tight packings that `packing`'s own search leaves open.

There is one variable for each load that a class of nodes can take: how many of its nodes take it. The loads
come from the filters, so the solver knows nothing of resources or devices, and sees only small whole numbers.

A call cannot be interrupted, and the library takes some 30 MiB. So only a long search makes one.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tutti.fit.budget import OutOfBudget
from tutti.fit.search.problem import Goal

Counts = tuple[int, ...]
"""A number of pods for each shape."""
_MOST_LOADS = 50_000
_STEPS_PER_BRANCH = 200
_MOST_SECONDS = 20.0


def choose_loads(
    goal: Goal, classes: Sequence[tuple[Sequence[str], Sequence[Counts]]], steps: int
) -> dict[str, Counts] | None:
    """Loads, by node, that meet the goal; None if there are none. Raises OutOfBudget.

    Each class is some nodes, with the loads that one of them can take.
    """
    columns = [(number, load) for number, (_, loads) in enumerate(classes) for load in loads]
    if len(columns) > _MOST_LOADS:
        raise OutOfBudget
    # After the loads' variables comes one for each shape: how many of its pods are placed.
    placed = range(len(columns), len(columns) + len(goal.sizes))
    nodes_used = defaultdict[int, dict[int, int]](dict)
    without_room = [{variable: 1} for variable in placed]
    for variable, (number, load) in enumerate(columns):
        nodes_used[number][variable] = 1
        for shape, count in enumerate(load):
            if count:
                without_room[shape][variable] = -count
    rows = [(row, len(classes[number][0])) for number, row in nodes_used.items()]
    rows += [(row, 0) for row in without_room]
    rows.append((dict.fromkeys(placed, -1), -goal.minimum))
    for role, minimum in goal.role_minimums.items():
        rows.append(({v: -1 for v, of in zip(placed, goal.roles, strict=True) if of == role}, -minimum))
    values = _solve([len(classes[number][0]) for number, _ in columns] + goal.sizes, rows, steps)
    if values is None:
        return None
    free = [iter(names) for names, _ in classes]
    return {
        next(free[number]): load
        for (number, load), count in zip(columns, values, strict=False)
        for _ in range(count)
    }


def _solve(
    most: Sequence[int], rows: Sequence[tuple[Mapping[int, int], int]], steps: int
) -> list[int] | None:
    """Whole numbers from 0 to `most` that keep each row's weighted sum within its limit, or None."""
    import highspy

    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.silent()
    solver.setOptionValue("threads", 1)
    solver.setOptionValue("mip_max_nodes", max(1, steps // _STEPS_PER_BRANCH))
    solver.setOptionValue("time_limit", _MOST_SECONDS)
    variables = solver.addIntegrals(len(most), lb=0, ub=list(most), out_array=True)
    for weights, limit in rows:
        solver.addConstr(solver.qsum(weight * variables[n] for n, weight in weights.items()) <= limit)
    solver.run()
    status = solver.getModelStatus()
    if status == highspy.HighsModelStatus.kInfeasible:
        return None
    values = [round(value) for value in solver.getSolution().col_value]
    # The solver works in floating point, so its answer is checked in whole numbers.
    if status != highspy.HighsModelStatus.kOptimal or any(
        sum(weight * values[n] for n, weight in weights.items()) > limit for weights, limit in rows
    ):
        raise OutOfBudget
    return values
