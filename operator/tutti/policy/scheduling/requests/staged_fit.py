"""Fitting a whole request, one stage after another, and measuring what the result uses."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tutti.fit.demand import Demand, Invalid, NoFit, Placed, Unknown
from tutti.fit.simulator import DEFAULT_BUDGET, Simulator
from tutti.model.claims import DeviceId
from tutti.model.gang import Gang
from tutti.model.gang_spec import DeviceModels
from tutti.model.gang_status import ReservedCapacity
from tutti.model.phases import Reason
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import Amounts, add, beyond, describe, largest, total
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.stages import PlannedStage, stages_of

FitFailure = NoFit | Invalid | Unknown
Preemptible = Callable[[Demand], Sequence[Pod]]
"""Gives the pods that will be preempted for these stand-ins, if still in the way when the members exist."""


@dataclass(frozen=True)
class GangAssignment:
    """A node and devices for each pod of a request, through all of its stages."""

    assignments: tuple[Assignment, ...]
    """Of the pods that exist, and of stand-ins for later ones."""
    usage: Amounts
    """The most that the pods use at one time, and at least the request's `min_resources`."""

    @property
    def existing(self) -> tuple[Assignment, ...]:
        """The assignments of pods that exist, without those of stand-ins."""
        return tuple(assignment for assignment in self.assignments if not assignment.pod.planned)

    @cached_property
    def nodes(self) -> frozenset[str]:
        return frozenset(assignment.node for assignment in self.assignments)

    @cached_property
    def devices(self) -> frozenset[DeviceId]:
        return frozenset(
            d
            for assignment in self.assignments
            for hold in assignment.claims
            for d in hold.allocation.devices
        )

    def is_apart_from(self, other: "GangAssignment") -> bool:
        """True if the two share no node and no device."""
        return self.nodes.isdisjoint(other.nodes) and self.devices.isdisjoint(other.devices)


def assign(
    simulator: Simulator,
    request: Request,
    budget: int = DEFAULT_BUDGET,
    preemptible: Preemptible | None = None,
    **changes: Any,
) -> GangAssignment | FitFailure:
    """Find an assignment for every stage, or say why there is none. `changes` replace demand fields."""
    demand = replace(request.demand, **changes) if changes else request.demand
    answer = simulator.place(demand, budget)
    if isinstance(answer, NoFit) and preemptible:
        answer = _place_over(simulator, demand, budget, preemptible) or answer
    if not isinstance(answer, Placed):
        return answer
    if short := _short_of_min_resources(simulator, request):
        return short
    assignments = answer.assignments
    for stage in request.later:
        with stage_view(simulator, request.gang, stage, assignments):
            later = later_demand(demand, stage, assignments)
            answer = simulator.place(later, budget)
            if isinstance(answer, NoFit) and preemptible:
                answer = _place_over(simulator, later, budget, preemptible) or answer
        if not isinstance(answer, Placed):
            return replace(answer, message=f"For the later role {stage.pods[0].role}: {answer.message}")
        assignments += answer.assignments
    usage = peak_usage(simulator, request.gang, (), assignments)
    return GangAssignment(assignments, _with_min_resources(usage, request))


def _place_over(simulator: Simulator, demand: Demand, budget: int, preemptible: Preemptible) -> Placed | None:
    """Place the pods that exist on free room, and the stand-ins also on that of preemptible pods."""
    if not (demand.pods and demand.pods[-1].planned):  # stand-ins come last
        return None
    stand_ins = PlannedStage(tuple(pod for pod in demand.pods if pod.planned))
    if not (victims := preemptible(later_demand(demand, stand_ins, ()))):
        return None
    with simulator.without(victims):
        whole = simulator.place(replace(demand, maximum=demand.minimum), budget)
    if not isinstance(whole, Placed):
        return None
    existing = PlannedStage(tuple(each.pod for each in whole.assignments if not each.pod.planned))
    if not existing.pods:
        return whole
    # Placed on its own, an existing pod could choose a topology domain that is too small for the rest.
    first = simulator.place(later_demand(demand, existing, whole.assignments), budget)
    if not isinstance(first, Placed):
        return None
    with simulator.without(victims), assumed(simulator, "existing", first.assignments):
        rest = simulator.place(later_demand(demand, stand_ins, first.assignments), budget)
    return Placed(first.assignments + rest.assignments) if isinstance(rest, Placed) else None


def fits(simulator: Simulator, request: Request, preemptible: Preemptible | None = None) -> bool:
    """Whether the request's minimum is proven to fit."""
    if request.later or request.min_resources:
        answer = assign(simulator, request, preemptible=preemptible, maximum=request.demand.minimum)
        return isinstance(answer, GangAssignment)
    if simulator.fits(request.demand) is True:
        return True
    return bool(preemptible and _place_over(simulator, request.demand, DEFAULT_BUDGET, preemptible))


def later_demand(first: Demand, stage: PlannedStage, earlier: Sequence[Assignment]) -> Demand:
    """The demand of a later stage, which lies in the same topology domain as the `earlier` pods."""
    beside = first.beside | {assignment.node for assignment in earlier}
    ranks = first.ranks and first.ranks.with_placed((each.pod, each.node) for each in earlier)
    whole = replace(first, pods=stage.pods, minimum=len(stage.pods), maximum=None, role_minimums={})
    return replace(whole, beside=beside, ranks=ranks)


def without_assigned(request: Request, assigned: Sequence[Assignment]) -> Request | None:
    """The request for the pods beyond these. None if its pods cannot be placed in two separate searches."""
    demand, gang = request.demand, request.gang
    is_coupled = gang.spec.topology or demand.device_models is DeviceModels.SAME or request.min_resources
    if not assigned or is_coupled or request.later or any(pod.planned for pod in demand.pods):
        return None
    taken, roles = {each.pod.uid for each in assigned}, Counter(each.pod.role for each in assigned)
    lacking = Counter(demand.role_minimums) - roles
    minimum = max(demand.minimum - len(assigned), lacking.total())
    pods = tuple(pod for pod in demand.pods if pod.uid not in taken)
    rest = replace(demand, pods=pods, minimum=minimum, maximum=minimum, role_minimums=dict(lacking))
    return replace(request, demand=rest)


@contextmanager
def stage_view(
    simulator: Simulator, gang: Gang, stage: PlannedStage, earlier: Sequence[Assignment]
) -> Iterator[None]:
    """A trial of the cluster as the stage will find it: with the earlier pods whose roles still run."""
    staying = [assignment for assignment in earlier if assignment.pod.role not in stage.ended]
    with (
        simulator.without([pod for pod in gang.placed if pod.role in stage.ended]),
        assumed(simulator, f"stage/{gang.uid}", staying),
    ):
        yield


@contextmanager
def assumed(simulator: Simulator, name: str, assignments: Sequence[Assignment]) -> Iterator[None]:
    """A trial in which the assignments count as used."""
    try:
        simulator.assume(name, tuple(assignments))
        yield
    finally:
        simulator.forget(name)


def peak_usage(
    simulator: Simulator, gang: Gang, pods: Sequence[Pod], assignments: Sequence[Assignment]
) -> Amounts:
    """The most that the gang's placed pods and assignments use in any one stage."""
    if not any(assignment.pod.planned for assignment in assignments):
        return total(
            [simulator.held(pods) if pods else {}, simulator.usage(assignments) if assignments else {}]
        )
    return largest(
        *(
            total(
                [
                    simulator.held([pod for pod in pods if pod.role not in stage.ended]),
                    simulator.usage([s for s in assignments if _runs_in(s.pod, stage.roles, stage.ended)]),
                ]
            )
            for stage in stages_of(gang)
        )
    )


def _runs_in(pod: Pod, roles: tuple[str, ...], ended: frozenset[str]) -> bool:
    return pod.role in roles if pod.planned else pod.role not in ended


def _with_min_resources(usage: Amounts, request: Request) -> Amounts:
    return largest(usage, request.min_resources) if request.min_resources else usage


def least_need(simulator: Simulator, request: Request) -> Amounts:
    """What admitting the request takes, at least."""
    return _with_min_resources(least_usage(simulator, request.demand), request)


def least_usage(simulator: Simulator, demand: Demand) -> Amounts:
    """What any placement of the demand's minimum uses, at least."""
    if demand.minimum >= len(demand.pods):
        return simulator.asked(demand.pods)
    counts = Counter(pod.needs for pod in demand.pods)
    if len(counts) == 1:
        return simulator.asked(demand.pods[: demand.minimum])
    samples = {pod.needs: pod for pod in demand.pods}
    # A named claim is shared, so it cannot be counted for each pod.
    each = {
        needs: needs.requests if any(ref.claim_name for ref in needs.claims) else simulator.asked([pod])
        for needs, pod in samples.items()
    }
    least: dict[str, int] = {}
    for name in total(each.values()):
        left = demand.minimum
        for amount, count in sorted((asked.get(name, 0), counts[needs]) for needs, asked in each.items()):
            add(least, {name: amount}, min(left, count))
            left -= min(left, count)
    return least


def reserved_capacity(assignments: Iterable[Assignment]) -> tuple[ReservedCapacity, ...]:
    """The assignments of stand-ins, in the form that `status.reserved` stores."""
    counts = Counter(
        (assignment.pod.role, assignment.node) for assignment in assignments if assignment.pod.planned
    )
    return tuple(
        ReservedCapacity(role=role, node=node, count=n) for (role, node), n in sorted(counts.items())
    )


def _short_of_min_resources(simulator: Simulator, request: Request) -> NoFit | None:
    """None if the queue's nodes have the gang's minResources free."""
    if not request.min_resources:
        return None
    free = simulator.free(request.demand.pool, cordoned=False)
    name = min(beyond(request.min_resources, free), default=None)
    if name is None:
        return None
    ever = not beyond(request.min_resources, simulator.capacity(request.demand.pool))
    message = (
        f"Its minResources ask for {describe(name, request.min_resources[name])}, and its queue's nodes have "
        f"{describe(name, free.get(name, 0))} free{'' if ever else '; they are too small even when idle'}."
    )
    return NoFit(Reason.INSUFFICIENT_CAPACITY, message, ever=ever)
