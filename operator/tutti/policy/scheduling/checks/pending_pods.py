"""A gang gives way, for a bounded time, to an ordinary pod that is about to be bound to the same capacity.

Such a pod is one that kube-scheduler found unschedulable, and that would fit now.
"""

from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.policy.scheduling.checks.base import AssignmentCheck, Proposal
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.scheduling.requests.staged_fit import assumed
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

_DELAY_SECONDS = 12.0
_TRIAL = "pending-pods"


class PendingPodsCheck(AssignmentCheck):
    transient = True

    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}
        """By pod UID: when gangs stop waiting for the pod."""

    def has_changed(self, world: World, now: float) -> bool:
        """True if a pod that gangs were waiting for has been bound or deleted."""
        gone = [uid for uid in self._deadlines if uid not in world.pending_pods]
        for uid in gone:
            del self._deadlines[uid]
        return bool(gone)

    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        rivals = self._rivals(context, proposal)
        if not rivals:
            return None
        for pod in rivals:
            self._deadlines.setdefault(pod.uid, context.now + _DELAY_SECONDS)
        first = rivals[0]
        same_namespace = first.namespace == proposal.request.gang.group.namespace
        who = f"pod {first.name}" if same_namespace else "another namespace's pod"
        message = f"It fits, but {who} has been pending for the same room and goes first."
        return Rejection(Wait(Reason.BEHIND_OTHER_GANG, message), retry_at=self._deadlines[first.uid])

    def _rivals(self, context: CycleContext, proposal: Proposal) -> list[Pod]:
        """The unschedulable pods that would be bound now, and that compete with the proposal."""
        simulator, now = context.world.simulator, context.now
        unschedulable = [
            pod
            for uid, pod in context.world.pending_pods.items()
            if pod.refusal and self._deadlines.get(uid, now + 1) > now
        ]
        if not unschedulable:
            return []
        with assumed(simulator, _TRIAL, proposal.assignment.existing):
            contenders = simulator.contends(_TRIAL, unschedulable)
        binds: dict[object, bool] = {}
        rivals = []
        for pod in contenders:
            shape = (pod.namespace, pod.needs, pod.priority)
            if shape not in binds:
                binds[shape] = simulator.would_bind(pod)
            if binds[shape]:
                rivals.append(pod)
        return rivals
