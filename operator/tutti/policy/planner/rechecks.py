"""The recheck before a commit: does a held placement still fit, once its rivals are decided?

A rival is a pending pod that kube-scheduler may have assigned to the same nodes before it saw the holds.
One that it has refused before shows no sign of being tried again, so it is only given a moment to be bound.
"""

import math
from dataclasses import dataclass

from tutti.fit.demand import Demand
from tutti.model import names
from tutti.model.placement import Placement, attempt_of
from tutti.policy.lifecycle.lifecycle import may_commit
from tutti.policy.planner.actions import RecheckAnswered
from tutti.policy.planner.events import RecheckRequested
from tutti.policy.planner.nominations import Nominations
from tutti.policy.scheduling.requests.queue_config import QueueConfigs, current_pool
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes
from tutti.policy.scheduling.requests.topology import topology_fields
from tutti.policy.world import World

# How long a rival is waited for. Another scheduler may not even be running.
RIVAL_SECONDS = 15.0
OTHER_SCHEDULERS_RIVAL_SECONDS = 2.0
REFUSED_RIVAL_SECONDS = 1.0


@dataclass
class _Recheck:
    request: RecheckRequested
    rivals: list[str] | None = None
    """The UIDs of the rivals that are still undecided. None until they have been looked for."""
    refused_until: float = math.inf
    """While rivals that were refused before are given time to be bound: until when."""
    obstructed_until: float = math.inf
    """While room that is held for another gang is in the way: when to stop waiting for its withdrawal."""


class Rechecks:
    def __init__(self, nominations: Nominations) -> None:
        self._nominations = nominations
        self._open: dict[str, _Recheck] = {}
        self._deadlines: dict[str, float] = {}
        """By pod UID: when to stop waiting for a rival, whichever gang asks."""

    @property
    def open(self) -> list[Placement]:
        return [check.request.placement for check in self._open.values()]

    @property
    def wake_at(self) -> float:
        rivals = (uid for check in self._open.values() for uid in check.rivals or ())
        deadlines = [self._deadlines.get(uid, math.inf) for uid in rivals]
        deadlines += [min(check.refused_until, check.obstructed_until) for check in self._open.values()]
        return min(deadlines, default=math.inf)

    def add(self, request: RecheckRequested) -> None:
        self._open[request.placement.id] = _Recheck(request)

    def close(self, placement_id: str) -> None:
        self._open.pop(placement_id, None)

    def answer(self, world: World, placement: Placement, now: float) -> RecheckAnswered | None:
        """None while a rival is undecided. The recheck stays open until `close`."""
        check = self._open[placement.id]
        if now < check.refused_until < math.inf:
            return None
        check.refused_until = math.inf
        if check.rivals is not None:
            check.rivals = [uid for uid in check.rivals if self._is_undecided(world, uid, now)]
            if check.rivals:
                return None
        if self._nominations.obstruct(world, placement):
            check.obstructed_until = min(check.obstructed_until, now + RIVAL_SECONDS)
            late = now >= check.obstructed_until
            return RecheckAnswered(placement.id, "its room is still held for another gang") if late else None
        check.obstructed_until = math.inf
        if problem := _problem(world, check.request, now):
            return RecheckAnswered(placement.id, problem)
        if check.rivals is None:
            check.rivals = self._find_rivals(world, placement, now)
            if _has_refused_rivals(world, placement):
                check.refused_until = now + REFUSED_RIVAL_SECONDS
                return None
        return None if check.rivals else RecheckAnswered(placement.id, world.gangs[placement.gang_uid])

    def _find_rivals(self, world: World, placement: Placement, now: float) -> list[str]:
        pending = world.pods.pending
        self._deadlines = {uid: until for uid, until in self._deadlines.items() if uid in pending}
        undecided = [pod for uid, pod in pending.items() if self._is_undecided(world, uid, now)]
        rivals = world.simulator.contends(placement.id, undecided) if undecided else []
        for pod in rivals:
            default = pod.scheduler == names.DEFAULT_SCHEDULER
            seconds = RIVAL_SECONDS if default else OTHER_SCHEDULERS_RIVAL_SECONDS
            self._deadlines.setdefault(pod.uid, now + seconds)
        return [pod.uid for pod in rivals]

    def _is_undecided(self, world: World, uid: str, now: float) -> bool:
        """Whether the pod is neither bound nor refused, and is still worth waiting for."""
        pod = world.pods.pending.get(uid)
        return pod is not None and pod.refusal is None and now < self._deadlines.get(uid, math.inf)


def _has_refused_rivals(world: World, placement: Placement) -> bool:
    """Whether a refused pod could use the room. Room that was held while the gang waited was never open."""
    if not world.pods.refused:
        return False
    held = {each.pod.nominated for each in placement.assignments}
    if all(each.node in held for each in placement.assignments):
        return False
    return bool(world.simulator.contends(placement.id, world.pods.refused.values()))


def _problem(world: World, request: RecheckRequested, now: float) -> str | None:
    """Why the placement must not be committed. None if it may be."""
    placement = request.placement
    gang = world.gangs.get(placement.gang_uid)
    if gang is None or not may_commit(gang, attempt_of(placement.id)):
        return "the gang no longer wants it"
    held = {pod.uid for pod in gang.waiting if pod.placement == placement.id}
    for assignment in placement.assignments:
        pod = assignment.pod
        if pod.uid not in held:
            return f"pod {pod.name} is gone"
        for claim in (hold.claim for hold in assignment.claims if hold.claim and request.devices_held):
            stored = world.claims.get((claim.namespace, claim.name))
            if not stored or stored.deleting or not stored.is_reserved_for(pod.uid):
                return f"claim {claim.name} is no longer held"
    if world.reservations.unended(now):
        reserved = ReservedNodes(world, gang, QueueConfigs(world).queue_of(gang), now)
        if closing := reserved.first_closing(frozenset(each.node for each in placement.assignments)):
            return f"Reservation {closing.name} has closed its nodes to it"
    topology = Demand((), 0, **topology_fields(gang))
    return world.simulator.verify(placement.id, current_pool(world, gang), topology)
