"""A gang waits, for a bounded time, before it starts on a node where another gang's victims are terminating.

kube-scheduler would refuse its members while both those victims and their preemptor's nominations count, so
the nominations would have to be withdrawn. A victim that went in that moment would leave its room to any
pending pod.
"""

from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.policy.scheduling.checks.base import AssignmentCheck, Proposal
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.scheduling.requests.staged_fit import assumed
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

# Twice the usual grace period. A victim that takes longer is unlikely to go just as the gang starts.
_DELAY_SECONDS = 60.0
_TRIAL = "terminating victims"


class TerminatingVictimsCheck(AssignmentCheck):
    transient = True

    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}
        """By gang UID: when it stops waiting."""

    def has_changed(self, world: World, now: float) -> bool:
        for uid in [uid for uid in self._deadlines if uid not in world.gangs or not world.pods.nominees]:
            del self._deadlines[uid]
        return False

    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        uid = proposal.request.gang.uid
        node = _node_at_risk(context.world, proposal)
        if node is None or context.now >= self._deadlines.setdefault(uid, context.now + _DELAY_SECONDS):
            return None
        message = f"It fits, but first waits for pods on node {node} that were evicted for another gang."
        return Rejection(Wait(Reason.BEHIND_OTHER_GANG, message), retry_at=self._deadlines[uid])


def _node_at_risk(world: World, proposal: Proposal) -> str | None:
    if not world.pods.nominees:
        return None
    existing, own, simulator = proposal.assignment.existing, proposal.request.gang.uid, world.simulator
    nodes, nominees = {each.node for each in existing}, dict[str, list[Pod]]()
    for pod in world.pods.nominees.values():
        group = world.group_of(pod) if pod.nominated in nodes else None
        if group and group.status.is_preemptor and group.uid not in (own, *world.in_flight):
            nominees.setdefault(pod.nominated, []).append(pod)
    if not nominees:
        return None
    terminating = {pod.node for pod in simulator.holders(proposal.request.demand) if pod.deleting}
    starting = [*existing, *(each for flight in world.in_flight.values() for each in flight.assignments)]
    with assumed(simulator, _TRIAL, existing):
        for node in sorted(nominees.keys() & terminating):
            members = [each.pod for each in starting if each.node == node]
            if len(simulator.harmless_nominees(node, members, nominees[node])) < len(nominees[node]):
                return node
    return None
