"""Capacity that admitted gangs hold against other gangs: for later stages, and to replace lost members.

Nothing in the cluster occupies this capacity, so it is assumed only while a cycle runs.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tutti.fit.budget import Slice
from tutti.fit.demand import Placed
from tutti.model.gang import Gang
from tutti.model.gang_status import ReservedCapacity
from tutti.model.phases import ACTIVE
from tutti.model.placement import Assignment
from tutti.policy.quorum import due_counts
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.requests.min_resources import keeps_min_resources
from tutti.policy.scheduling.requests.queue_config import QueueConfig
from tutti.policy.scheduling.requests.request import Request, demand_for
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes
from tutti.policy.scheduling.requests.staged_fit import assumed, later_demand, stage_view
from tutti.policy.scheduling.requests.stages import lacking_now, plan_stages, stages_of
from tutti.policy.world import World


@dataclass
class _HeldForGang:
    """How many pods of each role one gang holds capacity for, and where."""

    gang: Gang
    queue: QueueConfig
    counts: dict[str, int]
    assignments: tuple[Assignment, ...] = ()
    placed_at: float | None = None
    freed_version: int = -1


class HeldCapacity:
    """The held capacity of every gang, derived from `status.reserved` and the members that are missing."""

    def __init__(self, world: World) -> None:
        self._world, self._simulator = world, world.simulator
        self._by_gang: dict[str, _HeldForGang] = {}
        self._min_resources: dict[str, object] = {}

    @staticmethod
    def name(uid: str) -> str:
        """The ID under which the simulator assumes the gang's held capacity."""
        return f"held/{uid}"

    def of(self, uid: str) -> tuple[Assignment, ...]:
        return held.assignments if (held := self._by_gang.get(uid)) else ()

    def all(self) -> list[tuple[Gang, QueueConfig, tuple[Assignment, ...]]]:
        """Each gang that holds some capacity now, in a stable order."""
        holding = (held for _, held in sorted(self._by_gang.items()) if held.assignments)
        return [(held.gang, held.queue, held.assignments) for held in holding]

    def observe(self, gang: Gang, queue: QueueConfig) -> bool:
        """Update a gang that is not busy. Returns whether what it holds capacity for changed."""
        return self._observe_min_resources(gang) | self._observe_pods(gang, queue)

    def _observe_min_resources(self, gang: Gang) -> bool:
        old = self._min_resources.pop(gang.uid, None)
        if keeps_min_resources(gang):
            self._min_resources[gang.uid] = (gang.spec.min_resources, gang.spec.queue)
        return old is not None and old != self._min_resources.get(gang.uid)

    def _observe_pods(self, gang: Gang, queue: QueueConfig) -> bool:
        counts, old = _counts_to_hold(gang), self._by_gang.get(gang.uid)
        if not counts:
            return self._by_gang.pop(gang.uid, None) is not None
        if old and old.counts == counts:
            old.gang, old.queue = gang, queue
            return False
        self._by_gang[gang.uid] = _HeldForGang(gang, queue, counts)
        return True

    def drop(self, uid: str) -> bool:
        """Returns whether the gang held any capacity."""
        return any([self._by_gang.pop(uid, None), self._min_resources.pop(uid, None)])

    def record_admission(
        self, gang: Gang, queue: QueueConfig, assignments: Sequence[Assignment], now: float
    ) -> None:
        """During a cycle: the gang was admitted, and holds these assignments from now on."""
        if self.of(gang.uid):
            self._simulator.forget(self.name(gang.uid))
        self._by_gang.pop(gang.uid, None)
        if assignments:
            counts = dict(Counter(assignment.pod.role for assignment in assignments))
            self._by_gang[gang.uid] = _HeldForGang(gang, queue, counts, tuple(assignments), now)
            self._simulator.assume(self.name(gang.uid), tuple(assignments))

    def restorer(self, uid: str) -> Callable[[], None]:
        """During a cycle: a function that makes the gang hold again what it holds now."""
        before = self._by_gang.get(uid)

        def restore() -> None:
            self._simulator.forget(self.name(uid))
            self._by_gang.pop(uid, None)
            if before:
                self._by_gang[uid] = before
                if before.assignments:
                    self._simulator.assume(self.name(uid), before.assignments)

        return restore

    @contextmanager
    def assume_all(self, now: float, freed_version: int, busy: Container[str]) -> Iterator[list[str]]:
        """Count all held capacity as used. Yields the UIDs of the gangs whose assignments are new."""
        stale = [
            held
            for uid, held in self._by_gang.items()
            if uid not in busy and _is_stale(held, now, freed_version)
        ]
        try:
            for held in stale:
                held.assignments = ()
            for uid, held in self._by_gang.items():
                if held.assignments:
                    self._simulator.assume(self.name(uid), held.assignments)
            shared = Slice(tuning.HELD_CAPACITY_STEPS)
            # Assignments that were promised at admission go before those that are wanted for lost members.
            for held in sorted(stale, key=lambda held: (not held.gang.status.reserved, held.gang.key)):
                held.placed_at, held.freed_version = now, freed_version
                with self._simulator.meter.within(shared):
                    held.assignments = self._find_assignments(held, now)
                if held.assignments:
                    self._simulator.assume(self.name(held.gang.uid), held.assignments)
            yield [held.gang.uid for held in stale]
        finally:
            for uid, held in self._by_gang.items():
                if held.assignments:
                    self._simulator.forget(self.name(uid))

    @contextmanager
    def available_to(self, request: Request) -> Iterator[None]:
        """A trial in which a gang may use what it holds, except for other roles of the current stage."""
        uid = request.gang.uid
        if not self.of(uid):
            yield
            return
        beside = set(stages_of(request.gang)[0].roles) - {pod.role for pod in request.demand.pods}
        staying = [assignment for assignment in self.of(uid) if assignment.pod.role in beside]
        with self._simulator.without_assumed(self.name(uid)), assumed(self._simulator, f"own/{uid}", staying):
            yield

    def _find_assignments(self, held: _HeldForGang, now: float) -> tuple[Assignment, ...]:
        """Prefer the nodes in `status.reserved`, then any nodes, then hold as many pods as fit."""
        gang, assignments = held.gang, tuple[Assignment, ...]()
        closed = ReservedNodes(self._world, gang, held.queue, now).closed
        base = demand_for(gang, held.queue, (), 0, except_nodes=closed)
        for stage in plan_stages(gang, held.counts):
            if not stage.pods:
                continue
            roles = {pod.role for pod in stage.pods}
            promised = frozenset(capacity.node for capacity in gang.status.reserved if capacity.role in roles)
            whole = later_demand(base, stage, assignments)
            choices = [replace(whole, only_nodes=promised)] if promised else []
            with stage_view(self._simulator, gang, stage, assignments):
                for demand in (*choices, whole, replace(whole, minimum=1)):
                    if isinstance(answer := self._simulator.place(demand), Placed):
                        assignments += answer.assignments
                        break
        return assignments


def still_held(held: Sequence[Assignment], taken: Sequence[Assignment]) -> list[Assignment]:
    """The held assignments less one for each pod being placed, on the same node where there is one."""
    same_node = Counter((assignment.pod.role, assignment.node) for assignment in taken)
    others = []
    for assignment in held:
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
    """The gang's `status.reserved` once these pods are placed too."""
    same_node = Counter((assignment.pod.role, assignment.node) for assignment in taken)
    wanted = Counter(_reserved_counts(gang)) - Counter(assignment.pod.role for assignment in taken)
    remaining = [
        (capacity, capacity.count - same_node[capacity.role, capacity.node])
        for capacity in gang.status.reserved
    ]
    left = []
    for capacity, count in remaining:
        if (count := min(count, wanted[capacity.role])) > 0:
            wanted[capacity.role] -= count
            left.append(ReservedCapacity(role=capacity.role, node=capacity.node, count=count))
    return tuple(left)


def _is_stale(held: _HeldForGang, now: float, freed_version: int) -> bool:
    """True if the assignments are old, or are incomplete and capacity has been freed since."""
    if held.placed_at is None or now - held.placed_at > tuning.REASSIGN_SECONDS:
        return True
    return len(held.assignments) < sum(held.counts.values()) and held.freed_version != freed_version


def _reserved_counts(gang: Gang) -> dict[str, int]:
    reserved = Counter[str]()
    for capacity in gang.status.reserved:
        reserved[capacity.role] += capacity.count
    here = Counter(pod.role for pod in (*gang.placed, *gang.succeeded))
    counts = {role.name: min(reserved[role.name], role.count - here[role.name]) for role in gang.roles}
    return {name: count for name, count in counts.items() if count > 0}


def _counts_to_hold(gang: Gang) -> dict[str, int]:
    """By role, the pods of later stages and the lost members that the gang holds capacity for."""
    workload = gang.workload
    if gang.status.phase not in ACTIVE or workload is None or gang.group.deleting:
        return {}
    if workload.suspended or workload.finished or workload.deleting:
        return {}
    counts = _reserved_counts(gang) if gang.status.reserved else {}
    lacking = lacking_now(gang)
    # Replacements that have not been created in a whole grace period may never be.
    shortfall = gang.status.shortfall
    if not lacking.size or (shortfall and shortfall.stranded and not gang.waiting):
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
