"""Room that admitted gangs keep from other gangs: for their later stages, and for members that they lost.

Nothing in the cluster holds this room, so the assignments count as used only while a round is being planned.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tutti.fit.demand import Placed
from tutti.fit.simulator import Simulator
from tutti.model.gang import Gang
from tutti.model.gang_status import ReservedCapacity
from tutti.model.phases import ACTIVE
from tutti.model.placement import Assignment
from tutti.policy.quorum import due_counts
from tutti.policy.scheduling.requests.queue_config import QueueConfig
from tutti.policy.scheduling.requests.request import Request, demand_for
from tutti.policy.scheduling.requests.staged_fit import assumed, later_demand, stage_view
from tutti.policy.scheduling.requests.stages import lacking_now, plan_stages, stages_of

# Pods outside any gang may take a kept assignment, so the assignments are found anew now and then.
_RESEAT_SECONDS = 10.0


@dataclass
class _Keep:
    gang: Gang
    queue: QueueConfig
    counts: dict[str, int]
    assignments: tuple[Assignment, ...] = ()
    seated_at: float | None = None
    room_epoch: int = -1


class HeldCapacity:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._keeps: dict[str, _Keep] = {}

    @staticmethod
    def name(uid: str) -> str:
        """What the simulator knows the gang's kept assignments by."""
        return f"kept/{uid}"

    def of(self, uid: str) -> tuple[Assignment, ...]:
        return keep.assignments if (keep := self._keeps.get(uid)) else ()

    def follow(self, gang: Gang, queue: QueueConfig) -> bool:
        """Take note of a gang that is not in flight. Returns whether what it keeps has changed."""
        counts, old = _counts_to_keep(gang), self._keeps.get(gang.uid)
        if not counts:
            return self.drop(gang.uid)
        if old and old.counts == counts:
            old.gang, old.queue = gang, queue
            return False
        self._keeps[gang.uid] = _Keep(gang, queue, counts)
        return True

    def drop(self, uid: str) -> bool:
        return self._keeps.pop(uid, None) is not None

    def settle(self, gang: Gang, queue: QueueConfig, assignments: Sequence[Assignment], now: float) -> None:
        """During a round: the gang was admitted, and keeps these assignments from now on."""
        if self.of(gang.uid):
            self._simulator.forget(self.name(gang.uid))
        self.drop(gang.uid)
        if assignments:
            counts = dict(Counter(assignment.pod.role for assignment in assignments))
            self._keeps[gang.uid] = _Keep(gang, queue, counts, tuple(assignments), now)
            self._simulator.assume(self.name(gang.uid), tuple(assignments))

    @contextmanager
    def in_force(self, now: float, room_epoch: int, in_flight: Container[str]) -> Iterator[list[str]]:
        """Count the kept assignments as used. Gives the gangs whose assignments were found anew."""
        stale = [
            keep
            for uid, keep in self._keeps.items()
            if uid not in in_flight and _is_stale(keep, now, room_epoch)
        ]
        try:
            for keep in stale:
                keep.assignments = ()
            for uid, keep in self._keeps.items():
                if keep.assignments:
                    self._simulator.assume(self.name(uid), keep.assignments)
            # Assignments that were promised at admission go before those that are wanted for lost members.
            for keep in sorted(stale, key=lambda keep: (not keep.gang.status.reserved, keep.gang.key)):
                keep.seated_at, keep.room_epoch = now, room_epoch
                keep.assignments = self._find_seats(keep)
                if keep.assignments:
                    self._simulator.assume(self.name(keep.gang.uid), keep.assignments)
            yield [keep.gang.uid for keep in stale]
        finally:
            for uid, keep in self._keeps.items():
                if keep.assignments:
                    self._simulator.forget(self.name(uid))

    @contextmanager
    def opened_to(self, request: Request) -> Iterator[None]:
        """Let a gang's pods use what it keeps, except the room of other roles that will run beside them."""
        uid = request.gang.uid
        if not self.of(uid):
            yield
            return
        beside = set(stages_of(request.gang)[0].roles) - {pod.role for pod in request.demand.pods}
        staying = [assignment for assignment in self.of(uid) if assignment.pod.role in beside]
        with self._simulator.without_assumed(self.name(uid)), assumed(self._simulator, f"own/{uid}", staying):
            yield

    def _find_seats(self, keep: _Keep) -> tuple[Assignment, ...]:
        gang, assignments = keep.gang, tuple[Assignment, ...]()
        base = demand_for(gang, keep.queue, (), 0)
        for stage in plan_stages(gang, keep.counts):
            if not stage.pods:
                continue
            roles = {pod.role for pod in stage.pods}
            promised = frozenset(entry.node for entry in gang.status.reserved if entry.role in roles)
            whole = later_demand(base, stage, assignments)
            choices = [replace(whole, only_nodes=promised)] if promised else []
            with stage_view(self._simulator, gang, stage, assignments):
                for demand in (*choices, whole, replace(whole, minimum=1)):
                    if isinstance(answer := self._simulator.place(demand), Placed):
                        assignments += answer.assignments
                        break
        return assignments


def seats_left(kept: Sequence[Assignment], taken: Sequence[Assignment]) -> list[Assignment]:
    """The kept assignments less one for each pod being placed, on the same node where there is one."""
    same_node = Counter((assignment.pod.role, assignment.node) for assignment in taken)
    others = []
    for assignment in kept:
        if same_node[assignment.pod.role, assignment.node] > 0:
            same_node[assignment.pod.role, assignment.node] -= 1
        else:
            others.append(assignment)
    same_role = Counter(role for role, _ in same_node.elements())
    left = []
    for assignment in others:
        same_role[assignment.pod.role] -= 1
        if same_role[assignment.pod.role] < 0:
            left.append(assignment)
    return left


def still_reserved(gang: Gang, taken: Sequence[Assignment]) -> tuple[ReservedCapacity, ...]:
    """The gang's reserved assignments once these pods are placed too."""
    same_node = Counter((assignment.pod.role, assignment.node) for assignment in taken)
    wanted = Counter(_reserved_counts(gang)) - Counter(assignment.pod.role for assignment in taken)
    entries = [(entry, entry.count - same_node[entry.role, entry.node]) for entry in gang.status.reserved]
    left = []
    for entry, count in entries:
        if (count := min(count, wanted[entry.role])) > 0:
            wanted[entry.role] -= count
            left.append(ReservedCapacity(role=entry.role, node=entry.node, count=count))
    return tuple(left)


def _is_stale(keep: _Keep, now: float, room_epoch: int) -> bool:
    if keep.seated_at is None or now - keep.seated_at > _RESEAT_SECONDS:
        return True
    return len(keep.assignments) < sum(keep.counts.values()) and keep.room_epoch != room_epoch


def _reserved_counts(gang: Gang) -> dict[str, int]:
    reserved = Counter[str]()
    for entry in gang.status.reserved:
        reserved[entry.role] += entry.count
    here = Counter(pod.role for pod in (*gang.placed, *gang.succeeded))
    counts = {role.name: min(reserved[role.name], role.count - here[role.name]) for role in gang.roles}
    return {name: count for name, count in counts.items() if count > 0}


def _counts_to_keep(gang: Gang) -> dict[str, int]:
    workload = gang.workload
    if gang.status.phase not in ACTIVE or workload is None or gang.group.deleting:
        return {}
    if workload.suspended or workload.finished or workload.deleting:
        return {}
    counts = _reserved_counts(gang) if gang.status.reserved else {}
    lacking = lacking_now(gang)
    if not lacking.size:
        return counts
    here = Counter(pod.role for pod in (*gang.placed, *gang.succeeded))
    unassigned = lacking.size - sum(lacking.roles.values())
    for name, due in due_counts(gang).items():
        needed = lacking.roles.get(name, 0)
        lost = min(due - here[name], needed + unassigned)
        unassigned -= max(0, lost - needed)
        if lost > counts.get(name, 0):
            counts[name] = lost
    return counts
