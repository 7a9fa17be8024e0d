"""Which part of an assignment a gang can afford, where a quota holds on some nodes only."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tutti.fit.simulator import Simulator
from tutti.model.placement import Assignment
from tutti.policy.scheduling.amounts import Amounts, beyond


class Unaffordable(NamedTuple):
    """An assignment that takes more of some nodes than the gang may have there."""

    nodes: frozenset[str]
    """Those nodes, less the ones on which the gang can afford all that it is assigned."""
    affordable: tuple[Assignment, ...]
    """As many of the assignments on those nodes as it can afford, one by one."""
    everywhere: frozenset[str]
    """All of those nodes."""


def unaffordable(
    simulator: Simulator, assignments: Sequence[Assignment], nodes: frozenset[str], spare: Amounts
) -> Unaffordable | None:
    """None if the assignments on these nodes use no more than is `spare`, of the resources that it names."""
    inside = [assignment for assignment in assignments if assignment.node in nodes]
    by_node = defaultdict[str, list[Assignment]](list)
    for assignment in inside:
        by_node[assignment.node].append(assignment)
    whole = _within(simulator, list(by_node.values()), spare)
    if len(whole) == len(inside):
        return None
    single = _within(simulator, [[assignment] for assignment in inside], spare)
    return Unaffordable(nodes - {assignment.node for assignment in whole}, single, nodes)


def _within(
    simulator: Simulator, groups: Sequence[Sequence[Assignment]], spare: Amounts
) -> tuple[Assignment, ...]:
    taken: list[Assignment] = []
    for group in groups:
        usage = {name: amount for name, amount in simulator.usage(group).items() if name in spare}
        if not beyond(usage, spare):
            taken += group
            spare = {name: left - usage.get(name, 0) for name, left in spare.items()}
    return tuple(taken)
