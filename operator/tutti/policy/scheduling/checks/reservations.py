"""A gang keeps off the nodes of a Reservation that it would be in the way of, and tries its own first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tutti.fit.budget import DEFAULT_BUDGET
from tutti.fit.demand import NoFit
from tutti.model import names
from tutti.model.phases import Reason
from tutti.model.reservation import Reservation
from tutti.model.selectors import NodeSelector
from tutti.policy.scheduling.amounts import Amounts, pool_of
from tutti.policy.scheduling.checks.base import AssignmentCheck, NodeRestriction, Proposal
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.scheduling.requests.endings import stopping_seconds
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, later_demand
from tutti.policy.scheduling.subsets import shortest_prefix
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

_ONLY_THERE = "For now it fits only on nodes that are"
_LACKS_ROOM = (Reason.INSUFFICIENT_CAPACITY, Reason.FRAGMENTED)
_REWORDING_BUDGET = DEFAULT_BUDGET // 10


class ReservationsCheck(NodeRestriction, AssignmentCheck):
    def __init__(self) -> None:
        self._seen: object = None

    def has_changed(self, world: World, now: float) -> bool:
        seen, self._seen = self._seen, (world.reservations.version, world.reservations.next_change(now))
        return seen is not None and seen != self._seen

    def applies_to(self, context: CycleContext, request: Request) -> bool:
        return bool(_reserved(context, request).closing)

    def avoided(self, context: CycleContext, request: Request) -> frozenset[str]:
        return _reserved(context, request).avoided

    def preferred(self, context: CycleContext, request: Request) -> frozenset[str]:
        return _reserved(context, request).own

    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        reserved = _reserved(context, request)
        if first := reserved.first_closing(assignment.nodes):
            return Exclusion(reserved.closed, _wait(_ONLY_THERE, reserved, first))
        return None

    def rules_out(self, context: CycleContext, request: Request) -> Wait | None:
        """Names the Reservation after whose end the gang would first have nodes enough."""
        reserved, world = _reserved(context, request), context.world
        by_end = sorted(reserved.closing, key=lambda each: each.spec.end)
        demands = [request.demand, *(later_demand(request.demand, stage, ()) for stage in request.later)]

        def suffices(ended: Sequence[Reservation]) -> bool:
            closed = world.reservations.nodes_of_all(by_end[len(ended) :])
            return all(world.simulator.might_ever_fit(replace(each, except_nodes=closed)) for each in demands)

        ended = shortest_prefix(by_end, suffices) if by_end else None
        return _wait("It needs nodes that are", reserved, ended[-1]) if ended else None

    def qualify(self, context: CycleContext, request: Request, refusal: NoFit) -> NoFit:
        """Leaves out what is free on closed nodes, and names the earliest Reservation that has any of it."""
        reserved, index = _reserved(context, request), context.world.reservations
        if refusal.reason not in _LACKS_ROOM or not reserved.closed:
            return refusal

        def without(some: Sequence[Reservation]) -> NoFit:
            narrowed = request.kept_off(index.nodes_of_all(some))
            answer = context.assign(narrowed, _REWORDING_BUDGET, maximum=request.demand.minimum)
            return answer if isinstance(answer, NoFit) and answer.reason in _LACKS_ROOM else refusal

        if (on_open_nodes := without(reserved.closing)) == refusal:
            return refusal
        *earlier, last = reserved.closing
        some = shortest_prefix(earlier, lambda some: without(some) != refusal, 1) if earlier else None
        why = reserved.why_closed(some[-1] if some else last)
        message = f"{on_open_nodes.message} That leaves out nodes that are {why}"
        return replace(on_open_nodes, message=message, ever=refusal.ever)

    def closes_next_at(self, context: CycleContext, request: Request) -> float:
        return _reserved(context, request).closes_next_at()

    def for_new_nodes(self, context: CycleContext, request: Request, need: Amounts) -> Iterable[NodeSelector]:
        covered = (each.spec.node_selector for each in _reserved(context, request).closing)
        return [NodeSelector.outside(pool_of(each)) for each in covered if names.HOSTNAME not in each]

    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        """Nobody is evicted from nodes that would be closed to the gang before it has had use of them."""
        request, nodes = proposal.request, proposal.assignment.nodes
        if not (proposal.evicting and context.world.reservations.unended(context.now)):
            return None
        near = (h for h in context.queue_usage.preemptible.values() if not nodes.isdisjoint(h.nodes))
        running = [pod for holder in near for pod in holder.pods if not pod.deleting]
        free_at = context.now + (stopping_seconds(running) if running else 0)
        reserved = ReservedNodes(context.world, request.gang, request.queue, free_at)
        first = reserved.first_closing(nodes)
        if not first and proposal.victims and not nodes.isdisjoint(reserved.avoided):
            # The gang would be evicted in its turn.
            at = proposal.worthwhile_from(context.now)
            reserved = ReservedNodes(context.world, request.gang, request.queue, at)
            first = reserved.first_closing(nodes)
        return Rejection(_wait(_ONLY_THERE, reserved, first)) if first else None


def _wait(opening: str, reserved: ReservedNodes, reservation: Reservation) -> Wait:
    return Wait(Reason.RESERVED, f"{opening} {reserved.why_closed(reservation)}")


def _reserved(context: CycleContext, request: Request) -> ReservedNodes:
    return ReservedNodes(context.world, request.gang, request.queue, context.now)
