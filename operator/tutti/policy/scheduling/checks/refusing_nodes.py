"""A gang keeps off the nodes whose kubelet has just refused its pods."""

from tutti.model.gang_status import MAX_REFUSING_NODES
from tutti.model.phases import Reason
from tutti.model.raw import format_time
from tutti.policy.scheduling.checks.base import NodeRestriction
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.verdicts import Wait


class RefusingNodesCheck(NodeRestriction):
    def applies_to(self, context: CycleContext, request: Request) -> bool:
        return bool(request.refusing_nodes)

    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        refusing = request.refusing_nodes
        if len(refusing) >= MAX_REFUSING_NODES:
            # The status could record no more, and the fault is hardly that of single nodes.
            message = f"{len(refusing)} nodes have refused its pods ({refusing[0].message}), so it backs off."
            return Exclusion(frozenset(context.world.simulator.nodes), Wait(Reason.BACKOFF, message))
        used = next((each for each in refusing if each.node in assignment.nodes), None)
        if used is None:
            return None
        when = f"at {format_time(used.retry_at)}" if used.retry_at else "shortly"
        message = (
            f"Node {used.node} refused its pods ({used.message}), and the other nodes have too little room. "
            f"That node is tried again {when}."
        )
        return Exclusion(frozenset(each.node for each in refusing), Wait(Reason.BACKOFF, message))
