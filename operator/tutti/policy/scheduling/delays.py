"""Reasons to hold a placement back for a moment, for kube-scheduler's sake."""

import json
from typing import NamedTuple

from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, assumed
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

PENDING_POD_SECONDS = 12.0
UNDONE_SECONDS = 60.0


class Pause(NamedTuple):
    wait: Wait
    until: float


class PendingPods:
    """A pod that the scheduler refused, and that would fit now, is about to be bound: it goes first."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._awaited: dict[str, float] = {}
        """By UID: when the wait for it ends."""

    def have_moved(self) -> bool:
        """Whether a pod that was being waited for has been bound or deleted."""
        gone = [uid for uid in self._awaited if uid not in self._world.pending_pods]
        for uid in gone:
            del self._awaited[uid]
        return bool(gone)

    def pause(self, request: Request, seating: GangAssignment, now: float) -> Pause | None:
        simulator = self._world.simulator
        refused = [
            pod
            for uid, pod in self._world.pending_pods.items()
            if pod.refusal and self._awaited.get(uid, now + 1) > now
        ]
        if not refused:
            return None
        with assumed(
            simulator,
            "courtesy",
            [assignment for assignment in seating.assignments if not assignment.pod.planned],
        ):
            rivals = simulator.contends("courtesy", refused)
        binds: dict[object, bool] = {}
        first: Pod | None = None
        for pod in rivals:
            shape = (pod.namespace, pod.needs, pod.priority)
            if shape not in binds:
                binds[shape] = simulator.would_bind(pod)
            if binds[shape]:
                self._awaited.setdefault(pod.uid, now + PENDING_POD_SECONDS)
                first = first or pod
        if first is None:
            return None
        who = (
            f"pod {first.name}"
            if first.namespace == request.gang.group.namespace
            else "another namespace's pod"
        )
        message = f"It fits, but {who} has been pending for the same room and goes first."
        return Pause(Wait(Reason.BEHIND_OTHER_GANG, message), self._awaited[first.uid])


def undone_claim_pause(seating: GangAssignment, now: float) -> Pause | None:
    """The scheduler can miss a claim that goes straight from one device to another."""
    for assignment in seating.assignments:
        for hold in assignment.claims:
            if hold.claim is None or hold.claim.allocation or names.UNDONE not in hold.claim.annotations:
                continue
            at, devices = _undone(hold.claim)
            if -UNDONE_SECONDS < now - at < UNDONE_SECONDS and devices != set(hold.allocation.devices):
                message = (
                    f"ResourceClaim {hold.claim.name} has just given up other devices, and can be given new "
                    "ones after a minute."
                )
                return Pause(Wait(Reason.WAITING_FOR_CLAIMS, message), at + UNDONE_SECONDS)
    return None


def _undone(claim: Claim) -> tuple[float, set[tuple[str, ...]]]:
    try:
        record = json.loads(claim.annotations[names.UNDONE])
        return float(record["at"]), {tuple(device) for device in record["devices"]}
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return float("-inf"), set()
