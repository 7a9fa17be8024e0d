"""The pending pods that would get freed room before a preemptor.

They are ordinary pods of a higher priority, which no hold binds, and the members that admitted gangs lack.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tutti.fit.demand import Demand, Placed
from tutti.fit.simulator import Simulator
from tutti.model.pods import Pod
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.requests.preemption_rights import blocking_stand_ins
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import assumed
from tutti.policy.world import World

# Each trial of the search for victims places these pods, so only so many of them are counted.
_MOST_SHAPES_EXAMINED = 256
_MOST_SHAPES = 32
_MOST_PODS_PER_SHAPE = 1024


def pods_ahead(world: World, request: Request, in_the_way: Sequence[Pod]) -> list[Demand]:
    """One demand for each kind of ordinary pod that could use the room, highest priority first."""
    shapes = defaultdict[object, list[Pod]](list)
    blocking = blocking_stand_ins(world, request, world.pods.refused.values())
    for pod in world.pods.refused.values():
        # The simulator counts a nominated pod already.
        if (pod.priority > request.pod_priority or pod.uid in blocking) and not pod.nominated:
            shapes[pod.namespace, pod.needs, pod.priority].append(pod)
    if not shapes:
        return []
    ordered = sorted(shapes.values(), key=lambda pods: min((-p.priority, p.created, p.uid) for p in pods))
    demands = [Demand(tuple(pods[:_MOST_PODS_PER_SHAPE]), 1) for pods in ordered[:_MOST_SHAPES_EXAMINED]]
    with world.simulator.without(in_the_way):
        return [demand for demand in demands if world.simulator.fits(demand)][:_MOST_SHAPES]


def members_ahead(replenishing: Sequence[QueuedGang], ended: Sequence[Holder]) -> list[Demand]:
    """The demands of these gangs, except those whose placed pods are all among the `ended`."""
    if not replenishing:
        return []
    gone = {pod.uid for holder in ended for pod in holder.pods}
    return [
        each.request.demand
        for each in replenishing[:_MOST_SHAPES]
        if not (placed := each.request.gang.placed) or any(pod.uid not in gone for pod in placed)
    ]


@contextmanager
def served_first(simulator: Simulator, demands: Sequence[Demand]) -> Iterator[None]:
    """A trial in which as many of these pods are bound as fit."""
    with ExitStack() as stack:
        for number, demand in enumerate(demands):
            if simulator.fits(demand) and isinstance(answer := simulator.place(demand), Placed):
                stack.enter_context(assumed(simulator, f"ahead/{number}", answer.assignments))
        yield
