"""Why one gang does not start, worked out afresh from the whole cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from tutti.fit.demand import NoFit, Placed
from tutti.fit.reports.funnel import RoleFunnel
from tutti.model.devices import Slice
from tutti.model.gang import Gang
from tutti.policy.explaining.holders import Holder, ending, holders_of
from tutti.policy.explaining.suggestions import suggest
from tutti.policy.explaining.what_if import Suggestion, WhatIf
from tutti.policy.scheduling.forecast import Forecast, demands_of, forecast
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import is_schedulable
from tutti.policy.world import World


@dataclass(frozen=True)
class Analysis:
    gang: Gang
    forecast: Forecast
    needed: int | None = None
    """How many pods must fit together; None if the gang cannot ask for capacity yet."""
    fitting: int | None = None
    """How many of them fit; None if the search ended undecided."""
    has_room: bool = False
    """The gang's pods fit, so what it waits for is its queue."""
    roles: Sequence[RoleFunnel] = ()
    holders: Sequence[Holder] = ()
    suggestions: Sequence[Suggestion] = ()

    @property
    def starts(self) -> bool:
        return self.forecast.admission is not None


def analyse(
    world: World, slices: Sequence[Slice], uid: str, now: float, *, briefly: bool = False
) -> Analysis:
    """Explain the gang of this UID. With `briefly`, stop at the scheduler's verdict."""
    gang, simulator = world.gangs[uid], world.simulator
    expected = forecast(world, uid, now, thoroughly=True)
    if briefly or expected.admission or not is_schedulable(gang):
        return Analysis(gang, expected)
    what_if, demands = WhatIf(world, gang, now), demands_of(world, gang, now)
    if not demands:
        return Analysis(gang, expected, suggestions=suggest(what_if, expected.wait, None, (), slices))
    answers = [simulator.place(demand) for demand in demands]
    demand, answer = next(
        (
            (demand, answer)
            for demand, answer in zip(demands, answers, strict=True)
            if not isinstance(answer, Placed)
        ),
        (demands[0], answers[0]),
    )
    if what_if.has_room:
        queues = _sharing_quota(world, gang)
        rivals = [other for other in world.gangs.values() if other.spec.queue in queues]
        holding = [pod for other in rivals for pod in other.pods if pod.occupies]
        holding += [pod for name in queues for pod in world.ordinary_pods.of_queue(name)]
    else:
        holding = simulator.holders(demand)
    holders = holders_of(world, holding, but=gang)
    if any(holder.gpus for holder in holders) or not what_if.helps(ending(world, holders)):
        # Daemons run on every node, and are not what keeps a gang off GPUs or makes it need more nodes.
        holders = [h for h in holders if h.gpus or h.gang or not all(pod.endless for pod in h.pods)]
    fitting = (
        demand.minimum
        if isinstance(answer, Placed)
        else answer.fitting
        if isinstance(answer, NoFit)
        else None
    )
    return Analysis(
        gang=gang,
        forecast=expected,
        needed=demand.minimum,
        fitting=fitting,
        has_room=what_if.has_room,
        roles=simulator.funnel(demand) if isinstance(answer, NoFit) else (),
        holders=holders,
        suggestions=suggest(what_if, expected.wait, demand, holders, slices),
    )


def _sharing_quota(world: World, gang: Gang) -> set[str]:
    """The gang's queue, and all others under the highest of its ancestors that bounds their use."""
    configs = QueueConfigs(world)
    levels = configs.queue_of(gang).levels
    top = next((x for x in reversed(levels) if x.limit or x.windows or x.budget), levels[0]).queue
    return {gang.spec.queue, *(name for name, queue in configs.queues.items() if top in queue.path)}
