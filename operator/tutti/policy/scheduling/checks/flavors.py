"""Turns quota on flavors into nodes to keep off or to try first, for the checks that bound flavor keys."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from tutti.model.selectors import NodeSelector
from tutti.policy.scheduling.amounts import (
    Amounts,
    beyond,
    is_flavor_key,
    main_resources,
    total,
    without_flavors,
)
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.queued_gang import Excess
from tutti.policy.scheduling.quota.affordable import unaffordable
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment


class AmountExcess(Excess, Protocol):
    """More of a resource or a flavor key is asked than is left."""

    @property
    def resource(self) -> str: ...

    @property
    def asked(self) -> int: ...

    @property
    def left(self) -> int: ...


def outside_unaffordable_flavors(
    context: CycleContext, need: Amounts, excesses: Callable[[Amounts], Iterable[AmountExcess]]
) -> Iterator[NodeSelector]:
    """Selectors that leave out each flavor on which the gang could not have all of `need`."""
    levels = context.configs.levels
    for flavor in levels.flavor_keys:
        found = excesses(levels.on_flavors(need, [flavor]))
        if any(is_flavor_key(each.resource) and each.resource not in need for each in found):
            yield NodeSelector.outside(flavor)


def off_flavor(
    context: CycleContext, request: Request, assignment: GangAssignment, excesses: Iterable[AmountExcess]
) -> Exclusion | None:
    """The nodes of one flavor that the gang cannot afford. None if no excess is on a flavor."""
    on_flavors = sorted((each for each in excesses if is_flavor_key(each.resource)), key=lambda e: -e.left)
    simulator = context.world.simulator
    for pool, keys in context.configs.levels.flavor_keys.items() if on_flavors else ():
        # The last of each resource is the tightest.
        found = {name: each for name, key in keys.items() for each in on_flavors if each.resource == key}
        spare = {
            name: assignment.usage[each.resource] - each.asked + each.left for name, each in found.items()
        }
        nodes = simulator.nodes_in(dict(pool))
        if found and (limited := unaffordable(simulator, assignment.assignments, nodes, spare)):
            worst = min(found.values(), key=lambda each: each.ever)
            return Exclusion(limited.nodes, worst.wait(request), worst.ever, limited)
    return None


def on_idle_guarantee(context: CycleContext, request: Request) -> frozenset[str]:
    """The nodes of the flavors on which a guarantee would cover the gang, at the lowest level that has any.

    What an ancestor has promised to its other children does not count, since those could reclaim it.
    """
    own, levels, usage = request.queue.levels, context.configs.levels, context.queue_usage
    if not any(level.guaranteed_flavors for level in own):
        return frozenset()
    need, names = without_flavors(usage.least_need(request)), {level.name for level in own}
    promised: list[Amounts] = []
    for level in own:
        others = (child for child in levels.below(level.name) if child.name not in names)
        promised += (beyond(child.promised, usage.used[child.name]) for child in others)
        taken, nodes = total([usage.used[level.name], *promised]), list[frozenset[str]]()
        for flavor in level.guaranteed_flavors:
            there = usage.added_by(request, levels.on_flavors(need, [flavor]))
            if any(level.flavors_holding(name, there) for name in main_resources(need)) and level.covers(
                taken, there
            ):
                nodes.append(context.world.simulator.nodes_in(dict(flavor)))
        if nodes:
            return frozenset[str]().union(*nodes)
    return frozenset()
