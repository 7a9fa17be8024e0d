"""Which protections are held in the cluster too, against pods outside any gang.

A protection binds only the gangs that Tutti admits. So the members are nominated to the protected nodes, as
kube-scheduler nominates its own preemptors, and the fence keeps the devices there. Both hold against pods
of the members' priority or less. A preemptor's room is always held. A protected gang's is held only where
there are ordinary pods that kube-scheduler would serve after the gang, so it costs no writes elsewhere.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping

from tutti.model.gang import Gang
from tutti.model.gang_status import MAX_NAMED
from tutti.model.needs import Needs
from tutti.model.placement import HeldRoom
from tutti.model.room_status import Hold, HoldCause
from tutti.model.updates import updated
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.backfill.protection import Protection
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, assumed
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.world import World

# A hold keeps room idle, and what the gang waits for may never end. So it lapses now and then, for long
# enough that pending pods can take what has gathered.
HOLD_SECONDS = 3600.0
LAPSE_SECONDS = 60.0
_TRIAL = "holds"


class Holds:
    """Outlives the cycles. Only the time at which a hold began is not derived anew, and that is stored."""

    def __init__(self, verdicts: VerdictThrottle) -> None:
        self._verdicts = verdicts
        self._holds: dict[str, Hold] = {}
        self.rooms: dict[str, HeldRoom] = {}
        """By gang UID. A hold that has lapsed has none."""

    def update(
        self,
        context: CycleContext,
        protections: Protections,
        pending: Collection[QueuedGang],
        evicting: Mapping[str, float],
    ) -> None:
        """After a cycle, outside any trial. `evicting` says when each preemptor's last victim goes."""
        world, held = context.world, set[str]()
        contested = {each.uid for each in pending if _has_pods_behind(world, each.request)}
        for protection in protections.all() if contested else protections.preempting:
            uid = protection.queued.uid
            if protection.preempting and uid in evicting:
                self._hold(context, protection, HoldCause.PREEMPTION, evicting[uid])
                held.add(uid)
            elif uid in contested and _goes_first(context, protection):
                self._hold(context, protection, HoldCause.PROTECTION)
                held.add(uid)
        for queued in pending if self._holds.keys() - held else ():
            if queued.uid not in held:
                self._release(queued.uid)

    def retain(self, *wanting: Container[str]) -> None:
        """Release the holds of the gangs that are in none of these."""
        for uid in [uid for uid in self._holds if not any(uid in each for each in wanting)]:
            self._release(uid)

    def _release(self, uid: str) -> None:
        self.rooms.pop(uid, None)
        if self._holds.pop(uid, None):
            self._verdicts.set_hold(uid, None)

    def _hold(self, context: CycleContext, protection: Protection, cause: HoldCause, due: float = 0) -> None:
        request, uid, now = protection.queued.request, protection.queued.uid, context.now
        gang = context.world.gangs[uid]
        hold = self._holds.get(uid) or gang.status.hold
        if hold is None or hold.cause is not cause or now >= hold.until + LAPSE_SECONDS:
            hold = Hold(cause=cause, since=math.floor(now), until=math.floor(now) + HOLD_SECONDS)
        # A hold must not lapse just as a victim ends.
        hold = updated(hold, until=max(hold.until, math.floor(due) + HOLD_SECONDS))
        if now < hold.until:
            room = self.rooms[uid] = _room(request, gang, protection.assignment)
            hold = updated(hold, nodes=tuple(sorted(set(room.nominations.values()))[:MAX_NAMED]))
            context.wake(hold.until)
        else:
            self.rooms.pop(uid, None)
            hold = updated(hold, nodes=())
            context.wake(hold.until + LAPSE_SECONDS)
        if self._holds.get(uid) != hold:
            self._holds[uid] = hold
            self._verdicts.set_hold(uid, hold)


def is_held(gang: Gang, assignment: GangAssignment) -> bool:
    """True if the cluster shows the gang's hold, on all of this assignment's room."""
    nominated = Counter((pod.needs, pod.nominated) for pod in gang.waiting)
    wanted = Counter((each.pod.needs, each.node) for each in assignment.existing)
    return gang.status.hold is not None and wanted <= nominated


def _has_pods_behind(world: World, request: Request) -> bool:
    """False if no ordinary pod could come after the gang. Cheap, as it is asked for every pending gang."""
    if world.has_ordinary_pods_below(request.pod_priority):
        return True
    if world.pods.refused and request.pod_priority in world.pods.ordinary_priorities:
        return True
    return world.pods.last_ordinary_pod.get(request.pod_priority, 0) > request.pods_created


def _goes_first(context: CycleContext, protection: Protection) -> bool:
    """True if a hold would keep off some pod that comes after the gang, and none that comes before it."""
    world, request = context.world, protection.queued.request
    if protection.assignment is None:
        return False
    equals = [pod for pod in world.pods.refused.values() if pod.priority == request.pod_priority]
    if equals:
        with (
            context.queue_usage.without(protection.holders(context)),
            assumed(world.simulator, _TRIAL, protection.assignment.existing),
        ):
            equals = world.simulator.contends(_TRIAL, equals)
    if any(map(request.comes_after, equals)):
        return False
    if equals or world.has_ordinary_pods_below(request.pod_priority):
        return True
    # Small pods that come one after another are never refused, and yet keep the room from gathering.
    awaited = (pod for holder in protection.others for pod in holder.pods if not (pod.gang or pod.deleting))
    return not all(map(request.comes_after, awaited))


def _room(request: Request, gang: Gang, assignment: GangAssignment | None) -> HeldRoom:
    """Without an assignment, as just after a restart, the members stay nominated where they are."""
    if assignment is None:
        return HeldRoom(request.pod_priority, {p.uid: p.nominated for p in gang.waiting if p.holds_room})
    claims = (hold for each in assignment.assignments for hold in each.claims)
    unallocated = (hold.allocation for hold in claims if not (hold.claim and hold.claim.allocation))
    return HeldRoom(
        request.pod_priority,
        _nominations(gang, ((each.pod.needs, each.node) for each in assignment.existing)),
        tuple(dict.fromkeys(unallocated)),
        tuple(count for each in assignment.assignments for count in each.counted),
    )


def _nominations(gang: Gang, places: Iterable[tuple[Needs, str]]) -> dict[str, str]:
    """A member for each place. Pods that are alike are interchangeable, so as few as possible move."""
    left, nominations = Counter(places), {}
    spare = defaultdict[Needs, list[str]](list)
    for pod in gang.waiting:
        if left[pod.needs, pod.nominated] > 0:
            left[pod.needs, pod.nominated] -= 1
            nominations[pod.uid] = pod.nominated
        elif len(pod.gates) == 1:
            spare[pod.needs].append(pod.uid)
    for needs, node in left.elements():
        if spare[needs]:
            nominations[spare[needs].pop()] = node
    return nominations
