"""A gang waits a moment for the placeholder pods on its nodes to go.

A cycle takes their room for free, since `provisioning` decides whom it is kept for. kube-scheduler and the
kubelet do not.
"""

from dataclasses import dataclass

from tutti.model import names
from tutti.model.phases import Reason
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
        # The gang's own pending placeholders would be bound to the very room that it has found.
        pods = any(
            (pod.node or pod.nominated) in assignment.nodes
            or (order and not pod.node and pod.labels[names.ORDER] == order.id)
            for pod in index.placeholders
        )
        devices = any(
            not assignment.devices.isdisjoint(allocation.devices)
            or not assignment.nodes.isdisjoint(
                (allocation.node_selector and allocation.node_selector.named) or ()
            )
            for claim in index.claims
            if (allocation := claim.allocation)
        )
        return PlaceholdersInTheWay(_WAIT, nodes=assignment.nodes) if pods or devices else None
