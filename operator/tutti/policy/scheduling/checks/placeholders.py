"""A gang waits a moment for the placeholder pods on its nodes to go.

A cycle takes their room for free, since `provisioning` decides whom it is kept for. kube-scheduler and the
kubelet do not. One that is stuck terminating is not waited for: its room counts as used.
"""

from dataclasses import dataclass

from tutti.model import names
from tutti.model.phases import Reason
from tutti.policy.provisioning_index import nodes_of
from tutti.policy.scheduling.checks.base import AssignmentCheck, Proposal
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

_WAIT = Wait(
    Reason.WAITING_FOR_NODES, "It fits, and starts once the placeholder pods on its nodes have gone."
)


@dataclass(frozen=True)
class PlaceholdersInTheWay(Rejection):
    nodes: frozenset[str] = frozenset()
    """The nodes to clear."""


class PlaceholdersCheck(AssignmentCheck):
    transient = True

    def __init__(self) -> None:
        self._version = 0

    def has_changed(self, world: World, now: float) -> bool:
        seen, self._version = self._version, world.provisioning.version
        return seen != self._version

    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        index, assignment = context.world.provisioning, proposal.assignment
        order = proposal.request.gang.status.provisioning
        taken = frozenset[str]().union(*map(nodes_of, index.placeholders), *map(nodes_of, index.claims))
        # The gang's own pending placeholders would be bound to the very room that it has found.
        pending = order and any(not p.node and p.labels[names.ORDER] == order.id for p in index.placeholders)
        devices = {each for claim in index.claims if claim.allocation for each in claim.allocation.devices}
        if pending or taken & assignment.nodes or devices & assignment.devices:
            return PlaceholdersInTheWay(_WAIT, retry_at=index.next_stuck_at, nodes=assignment.nodes)
        return None
