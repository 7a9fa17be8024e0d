"""Makes the cluster show the room that the scheduler wants held for waiting gangs, and no other.

The wanted nominations are compared with those that the pods have, so the same code sets a hold, moves it, and
undoes one that a crash or a deleted PodGroup has left.

kube-scheduler would also keep other gangs' members off held room, though Tutti has let them pass. So while
a member is on its way to a node, the nominations that would get it refused are withdrawn, and its commit
waits for that. The others stay, or pending pods would take the room in that moment.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tutti.model.gang import Gang
from tutti.model.placement import HeldRoom, Placement
from tutti.model.pods import Pod
from tutti.policy.planner.actions import HoldDevices, Nominate
from tutti.policy.world import World

# A write is repeated if the watch has not shown any change to its pod by then.
_REPEAT_SECONDS = 5.0
# Enough for an undo, and for the scheduler to place the gang again.
_UNDO_SECONDS = 15.0


class _Write(NamedTuple):
    pod: Pod
    node: str
    repeat_at: float


class Nominations:
    def __init__(self) -> None:
        self._writes: dict[str, _Write] = {}
        """By pod UID: the writes that the watch does not show yet."""
        self._fenced: tuple[HeldRoom, ...] = ()
        self._undone: dict[str, tuple[HeldRoom, float]] = {}
        """By gang UID: the room of an earlier leader's placement, and until when it is held."""

    @property
    def wake_at(self) -> float:
        repeats = (write.repeat_at for write in self._writes.values())
        return min((*repeats, *(until for _, until in self._undone.values())), default=math.inf)

    def hold_through_undo(self, world: World, gang: Gang, now: float) -> HoldDevices:
        """Keep the room of a preemptor whose placement an earlier leader left uncommitted."""
        pods = [pod for pod in gang.waiting if pod.nominated]
        claims = (claim for pod in gang.waiting for claim in world.claims_of(pod))
        room = HeldRoom(
            min(pod.priority for pod in gang.waiting),
            {pod.uid: pod.nominated for pod in pods},
            tuple(dict.fromkeys(claim.allocation for claim in claims if claim.allocation)),
            tuple(count for pod in pods for count in world.simulator.counted(pod, pod.nominated)),
        )
        self._undone[gang.uid] = room, now + _UNDO_SECONDS
        return HoldDevices((*self._fenced, *(each for each, _ in self._undone.values())))

    def forget_finished(self, world: World, now: float) -> None:
        """Forget the writes that have landed, that can no longer land, or that are to be repeated."""
        self._undone = {
            uid: (room, until)
            for uid, (room, until) in self._undone.items()
            if now < until and uid in world.gangs and world.gangs[uid].status.is_preemptor
        }
        if self._writes:
            gangs = {(write.pod.namespace, write.pod.gang) for write in self._writes.values()}
            current = {id(pod) for name in gangs for pod in world.pods_labelled(name)}
            self._writes = {
                uid: write
                for uid, write in self._writes.items()
                if id(write.pod) in current
                if now < write.repeat_at
            }

    def decide(self, world: World, rooms: Mapping[str, HeldRoom]) -> list[HoldDevices | Nominate]:
        actions: list[HoldDevices | Nominate] = []
        for uid, (room, _) in self._undone.items():
            # Until the scheduler has proven the gang's room again, it knows only the nominations.
            if uid not in rooms or (_has_devices(room) and not _has_devices(rooms[uid])):
                rooms = {**rooms, uid: room}
        fenced = tuple(room for room in rooms.values() if _has_devices(room))
        if fenced != self._fenced:
            actions.append(HoldDevices(fenced))
        changes = _changes(world, rooms) if rooms or world.pods.nominees else []
        if due := tuple((pod, node) for pod, node in changes if pod.uid not in self._writes):
            actions.append(Nominate(due))
        return actions

    def started(self, action: HoldDevices | Nominate, now: float) -> None:
        if isinstance(action, HoldDevices):
            self._fenced = action.rooms
        else:
            self._writes |= {pod.uid: _Write(pod, node, now + _REPEAT_SECONDS) for pod, node in action.pods}

    def obstruct(self, world: World, placement: Placement) -> bool:
        """True if a nomination, stored or on its way, could make kube-scheduler refuse one of its pods."""
        if not world.pods.nominees and not self._writes:
            return False
        nodes = {each.node for each in placement.assignments}
        own = {each.pod.uid for each in placement.assignments}
        nominations = (
            *((pod, pod.nominated) for pod in world.pods.nominees.values()),
            *((write.pod, write.node) for write in self._writes.values()),
        )
        there = ((pod, node) for pod, node in nominations if node in nodes and pod.uid not in own)
        return bool(_in_the_way(world, there))


def _has_devices(room: HeldRoom) -> bool:
    return bool(room.allocations or room.counted)


def _changes(world: World, rooms: Mapping[str, HeldRoom]) -> list[tuple[Pod, str]]:
    """Each pod whose nomination is not the wanted one, with that. An empty node withdraws it."""
    # A placement writes its own pods' nominations.
    in_flight = {each.pod.uid for flight in world.in_flight.values() for each in flight.assignments}
    holding = [
        (pod, node)
        for uid, room in rooms.items()
        for pod in (world.gangs[uid].waiting if uid in world.gangs else ())
        if (node := room.nominations.get(pod.uid))
        if not (pod.placement or pod.pinned or pod.uid in in_flight)
    ]
    withdrawn = _in_the_way(world, holding)
    wanted = {uid: (pod, "") for uid, pod in world.pods.nominees.items() if uid not in in_flight}
    wanted |= {pod.uid: (pod, node) for pod, node in holding if pod.uid not in withdrawn}
    return [(pod, node) for pod, node in wanted.values() if pod.nominated != node]


def _in_the_way(world: World, nominations: Iterable[tuple[Pod, str]]) -> set[str]:
    """The UIDs of those nominees that could get a member refused which is on its way to their node."""
    in_flight = ((each.pod, each.node) for flight in world.in_flight.values() for each in flight.assignments)
    starting = _by_node([*in_flight, *((pod, pod.pinned) for pod in world.pods.unbound_members.values())])
    found = set()
    for node, pods in _by_node(each for each in nominations if each[1] in starting).items():
        ordered = sorted(pods.values(), key=lambda pod: (-pod.priority, pod.nominated != node, pod.uid))
        kept = world.simulator.harmless_nominees(node, list(starting[node].values()), ordered)
        found |= pods.keys() - {pod.uid for pod in kept}
    return found


def _by_node(places: Iterable[tuple[Pod, str]]) -> dict[str, dict[str, Pod]]:
    by_node: dict[str, dict[str, Pod]] = {}
    for pod, node in places:
        by_node.setdefault(node, {})[pod.uid] = pod
    return by_node
