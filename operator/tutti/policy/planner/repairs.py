"""What a crash, a lost answer or a deleted PodGroup has left half done, as the stored objects show it."""

from collections.abc import Iterable

from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, FINISHED
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.policy.planner.actions import (
    CarryThrough,
    CleanUpGang,
    ReserveCountedDevices,
    UndoOrphanHolds,
    UndoUncommitted,
)
from tutti.policy.world import World


def repair_for(world: World, gang: Gang) -> CarryThrough | UndoUncommitted | None:
    """Holds with a commit are carried through, and holds without one are undone. None if there are none."""
    if gang.status.phase in ACTIVE and any(pod.gated for pod in gang.placed):
        return CarryThrough(gang)
    return UndoUncommitted(gang) if _held(world, gang.waiting) else None


def clean_up_after(gang: Gang) -> CleanUpGang:
    return CleanUpGang(gang, resume=() if gang.status.phase in FINISHED else gang.status.stopped)


def undo_orphan_holds(world: World, orphans: list[Pod]) -> list[UndoOrphanHolds]:
    """A placement in flight undoes its own holds, so its pods are left to it."""
    in_flight = {each.pod.uid for placement in world.in_flight.values() for each in placement.assignments}
    pods = tuple(pod for pod in _held(world, orphans) if pod.uid not in in_flight)
    return [UndoOrphanHolds(pods)] if pods else []


def reserve_counted_devices(world: World) -> list[ReserveCountedDevices]:
    """An earlier leader's reservations by count were only in its memory."""
    pods = (pod for gang in world.gangs.values() for pod in gang.placed if pod.pinned and not pod.node)
    assignments = tuple(
        Assignment(pod, pod.pinned, counted=world.simulator.counted(pod, pod.pinned)) for pod in pods
    )
    return [ReserveCountedDevices(assignments)] if assignments else []


def _held(world: World, pods: Iterable[Pod]) -> list[Pod]:
    """The gated pods among these that have a placement or a reserved claim."""

    def is_held(pod: Pod) -> bool:
        if pod.placement or pod.pinned:
            return True
        claims = world.claims_of(pod) if pod.needs.claims else ()
        return any(user.uid == pod.uid for claim in claims for user in claim.reserved_for)

    return [pod for pod in pods if pod.gated and not pod.deleting and is_held(pod)]
