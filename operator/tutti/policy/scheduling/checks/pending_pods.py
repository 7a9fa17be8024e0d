"""A gang gives way, for a bounded time, to a pending pod that kube-scheduler would have served first.

Such a pod is one that kube-scheduler found unschedulable, that would fit now, and that has a higher priority
than the gang's pods, or the same and is older. A pod that another scheduler has refused is none: nothing says
that it waits for room.
"""

import math

from tutti.model.gang import Gang
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.model.room_status import GaveWay
from tutti.policy.scheduling.checks.base import AssignmentCheck, Proposal
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.scheduling.requests.staged_fit import assumed
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

# kube-scheduler's longest backoff is 10 seconds.
_DELAY_SECONDS = 12.0
_MOST_TIMES = 3
_TRIAL = "pending-pods"


class PendingPodsCheck(AssignmentCheck):
    transient = True

    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}
        """By pod UID: when gangs stop waiting for the pod."""
        self._unstored: dict[str, GaveWay] = {}
        """By gang UID: a time of giving way that is running, and that its status may not show yet."""

    def has_changed(self, world: World, now: float) -> bool:
        """True if a pod that gangs were waiting for has been bound or deleted."""
        for uid in [uid for uid, each in self._unstored.items() if each.until <= now]:
            del self._unstored[uid]
        gone = [uid for uid in self._deadlines if uid not in world.pods.pending]
        for uid in gone:
            del self._deadlines[uid]
        return bool(gone)

    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        gang, now = proposal.request.gang, context.now
        gave_way = self._next_time(gang, now) if context.world.pods.refused else None
        rivals = self._rivals(context, proposal) if gave_way else []
        if gave_way is None or not rivals:
            return None
        self._unstored[gang.uid] = gave_way
        for pod in rivals:
            self._deadlines.setdefault(pod.uid, now + _DELAY_SECONDS)
        first = rivals[0]
        who = f"pod {first.name}" if first.namespace == gang.group.namespace else "another namespace's pod"
        why = "has a higher priority" if first.priority > proposal.request.pod_priority else "is older"
        message = f"It fits, but {who} has been pending for the same room and goes first, as it {why}."
        return Rejection(
            Wait(Reason.BEHIND_OTHER_GANG, message, gave_way=gave_way),
            retry_at=min(self._deadlines[first.uid], gave_way.until),
        )

    def _next_time(self, gang: Gang, now: float) -> GaveWay | None:
        """The time of giving way that is running, or else a new one. None if the gang has none left."""
        last = self._unstored.get(gang.uid) or gang.status.gave_way
        if last and now < last.until:
            return last
        times = last.times + 1 if last else 1
        return GaveWay(times=times, until=math.floor(now + _DELAY_SECONDS)) if times <= _MOST_TIMES else None

    def _rivals(self, context: CycleContext, proposal: Proposal) -> list[Pod]:
        """The unschedulable pods that would be bound now and first, and that compete with the proposal."""
        simulator, request, now = context.world.simulator, proposal.request, context.now
        # Held room is closed to pods of the same priority, so waiting for one would be in vain.
        is_held = any(pod.holds_room for pod in request.demand.pods)
        unschedulable = [
            pod
            for uid, pod in context.world.pods.refused.items()
            if request.comes_after(pod) and self._deadlines.get(uid, math.inf) > now
            if not is_held or pod.priority > request.pod_priority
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
