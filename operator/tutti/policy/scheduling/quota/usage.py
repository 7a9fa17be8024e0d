"""What each gang and each queue uses, and the trials that pretend otherwise."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from tutti.model.gang import Gang
from tutti.model.needs import Needs
from tutti.model.phases import ACTIVE, Phase
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import Amounts, add, beyond, freed_by, total
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.min_resources import keeps_min_resources, min_resources_of
from tutti.policy.scheduling.requests.queue_config import QueueConfig, QueueConfigs, is_unreclaimable
from tutti.policy.scheduling.requests.request import Request, rank_of
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, assumed, peak_usage
from tutti.policy.world import World


@dataclass(frozen=True, eq=False)
class Holder:
    """What uses capacity and can give it up: a gang, some of its pods, or pods outside any gang."""

    pods: tuple[Pod, ...]
    usage: Amounts
    gang: Gang | None = None
    queue: QueueConfig | None = None
    priority: int = 0
    assumed: tuple[str, ...] = ()
    """The IDs under which the simulator assumes `assignments`, which no pod occupies yet."""
    assignments: tuple[Assignment, ...] = ()
    min_resources: Amounts = field(default_factory=dict)
    """What the whole gang keeps whether or not its pods use it. `usage` is at least this."""
    unused: Amounts = field(default_factory=dict)
    """The part of `min_resources` that no pod or assignment uses."""
    keeps_devices: bool = False
    """In a trial without it, the claims of its pods stay allocated."""

    @cached_property
    def nodes(self) -> frozenset[str]:
        return frozenset(
            (*(assignment.node for assignment in self.assignments), *(pod.occupies for pod in self.pods))
        )

    @cached_property
    def frees(self) -> Amounts:
        """The most that is freed when the holder ends."""
        return freed_by(self.usage)

    @cached_property
    def unreclaimable(self) -> bool:
        """True if no other queue can take back what the holder uses."""
        return self.gang is None or self.queue is None or is_unreclaimable(self.gang, self.queue)

    @cached_property
    def rank(self) -> tuple[int, float, float, str]:
        assert self.gang is not None
        return rank_of(self.gang, self.priority)


class Kept(NamedTuple):
    """What one gang has yet to use of its minResources."""

    gang: Gang
    queue: QueueConfig
    amounts: Amounts

    @property
    def order(self) -> tuple[float, float, str]:
        """The sort key that puts the gang that was admitted first in front."""
        return (self.gang.status.admitted_at or math.inf, self.gang.group.created, self.gang.key)


class QueueUsage:
    """The usage of every gang and queue. Refreshed only before it is read, so a pod event costs little."""

    def __init__(self, world: World, configs: QueueConfigs, held_capacity: HeldCapacity) -> None:
        self._world, self._configs, self._held_capacity = world, configs, held_capacity
        self._stale: set[str] = set()
        self._gone_pods: set[str] = set()
        self._gone_assumed: set[str] = set()
        self._trials = 0
        self._keeping: dict[str, Holder] = {}
        self._kept_in_trials: list[Kept] = []
        self.holders: dict[str, Holder] = {}
        """By gang UID: its pods, its held capacity, and its placement in flight."""
        self.by_queue: defaultdict[str, dict[str, Holder]] = defaultdict(dict)
        self.preemptible: dict[str, Holder] = {}
        """By gang UID: the holders of admitted, preemptible gangs."""
        self.used: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self.unreclaimable: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """By queue, the part of `used` that no other queue can take back."""
        self.version = 0
        """Rises whenever `used` changes, also in a trial."""

    def invalidate(self, uid: str) -> None:
        """Have the next `refresh` measure the gang again."""
        if uid in self._world.gangs or uid in self.holders:
            self._stale.add(uid)
        else:
            self._stale.discard(uid)

    def forget_deleted_queues(self) -> None:
        for name in {*self.by_queue, *self.used, *self.unreclaimable} - self._configs.queues.keys():
            if not self.by_queue.get(name):
                for index in (self.by_queue, self.used, self.unreclaimable):
                    index.pop(name, None)

    def refresh(self) -> None:
        """Measure the invalidated gangs. Must not be called during a trial."""
        while self._stale:
            uid = self._stale.pop()
            gang = self._world.gangs.get(uid)
            # Measured first, so that an exception leaves the gang charged as it was.
            holder = self._holder(gang) if gang else None
            if (old := self.holders.pop(uid, None)) and old.queue:
                self._charge(old.queue, old.unreclaimable, old.usage, -1)
                del self.by_queue[old.queue.name][uid]
                self.preemptible.pop(uid, None)
                self._keeping.pop(uid, None)
            if gang and holder and holder.queue:
                self.holders[uid] = self.by_queue[holder.queue.name][uid] = holder
                self._charge(holder.queue, holder.unreclaimable, holder.usage, 1)
                if gang.spec.preemptible and gang.status.phase in ACTIVE:
                    self.preemptible[uid] = holder
                if holder.min_resources:
                    self._keeping[uid] = holder

    @property
    def any_kept(self) -> bool:
        """False if `kept` is certain to be empty."""
        if self._kept_in_trials or (self._keeping and self._gone_pods):
            return True
        return any(holder.unused for holder in self._keeping.values())

    def kept(self) -> list[Kept]:
        """The unused minResources in the trial that is open, in the order of admission."""
        found = list(self._kept_in_trials)
        for holder in self._keeping.values():
            if holder.gang and holder.queue and self._gone_assumed.isdisjoint(holder.assumed):
                unused = holder.unused
                if gone := [pod for pod in holder.pods if pod.uid in self._gone_pods]:
                    used = beyond(holder.usage, total([unused, self._world.simulator.held(gone)]))
                    unused = beyond(holder.min_resources, used)
                found.append(Kept(holder.gang, holder.queue, unused))
        return sorted((each for each in found if each.amounts), key=lambda each: each.order)

    def part(self, pods: Sequence[Pod], whole: Holder | None = None) -> Holder:
        """A holder for some pods of the gang `whole`, or for pods that belong to no gang."""
        usage = self._world.simulator.held(pods)
        if whole is None:
            return Holder(tuple(pods), usage)
        return Holder(tuple(pods), usage, whole.gang, whole.queue, whole.priority)

    def usage_on(self, nodes: frozenset[str], holders: Sequence[Holder]) -> Amounts:
        """What the holders use on these nodes, in the trial that is open."""
        near = [holder for holder in holders if not nodes.isdisjoint(holder.nodes)]
        assignments = [
            s
            for h in near
            if self._gone_assumed.isdisjoint(h.assumed)
            for s in h.assignments
            if s.node in nodes
        ]
        skipped = self._gone_pods | {assignment.pod.uid for assignment in assignments}
        pods = [pod for h in near for pod in h.pods if pod.occupies in nodes and pod.uid not in skipped]
        return total([self._world.simulator.held(pods), self._world.simulator.usage(assignments)])

    @contextmanager
    def uncharged(self, holders: Sequence[Holder]) -> Iterator[None]:
        """A trial in which the holders count against no queue, though they still occupy their nodes."""
        charges = [(h.queue, h.unreclaimable, self._usage_left(h)) for h in holders if h.queue]
        for queue, unreclaimable, usage in charges:
            self._charge(queue, unreclaimable, usage, -1)
        try:
            yield
        finally:
            for queue, unreclaimable, usage in charges:
                self._charge(queue, unreclaimable, usage, 1)

    @contextmanager
    def without(self, holders: Sequence[Holder]) -> Iterator[None]:
        """A trial in which the holders have ended. Trials nest, and may name the same pods."""
        simulator = self._world.simulator
        whole = (pod for holder in holders if not holder.keeps_devices for pod in holder.pods)
        pods = {pod.uid: pod for pod in whole if pod.uid not in self._gone_pods}
        assignments = {name for holder in holders for name in holder.assumed} - self._gone_assumed
        with ExitStack() as stack:
            stack.enter_context(self.uncharged(holders))
            stack.enter_context(simulator.without(list(pods.values())))
            if keeping := [pod for holder in holders if holder.keeps_devices for pod in holder.pods]:
                stack.enter_context(simulator.off_nodes(keeping))
            for name in sorted(assignments):
                stack.enter_context(simulator.without_assumed(name))
            self._gone_pods.update(pods)
            self._gone_assumed.update(assignments)
            stack.callback(self._gone_pods.difference_update, pods)
            stack.callback(self._gone_assumed.difference_update, assignments)
            yield

    @contextmanager
    def charged(self, request: Request, usage: Amounts) -> Iterator[None]:
        """A trial in which `usage` counts against the request's queue."""
        self._charge(request.queue, request.unreclaimable, usage, 1)
        try:
            yield
        finally:
            self._charge(request.queue, request.unreclaimable, usage, -1)

    @contextmanager
    def admitted(self, request: Request, assignment: GangAssignment) -> Iterator[None]:
        """A trial in which the request is admitted with this assignment."""
        self._trials += 1
        simulator = self._world.simulator
        with ExitStack() as stack:
            stack.enter_context(assumed(simulator, f"trial/{self._trials}", assignment.assignments))
            stack.enter_context(self.charged(request, assignment.usage))
            if request.min_resources:
                unused = beyond(request.min_resources, simulator.usage(assignment.assignments))
                self._kept_in_trials.append(Kept(request.gang, request.queue, unused))
                stack.callback(self._kept_in_trials.pop)
            yield

    def _usage_left(self, holder: Holder) -> Amounts:
        if not self._gone_pods and not self._gone_assumed:
            return holder.usage
        left = [pod for pod in holder.pods if pod.uid not in self._gone_pods]
        if len(left) == len(holder.pods) and self._gone_assumed.isdisjoint(holder.assumed):
            return holder.usage
        return self._world.simulator.held(left)

    def _charge(self, queue: QueueConfig, unreclaimable: bool, usage: Amounts, sign: int) -> None:
        self.version += 1
        add(self.used[queue.name], usage, sign)
        if unreclaimable:
            add(self.unreclaimable[queue.name], usage, sign)

    def _holder(self, gang: Gang) -> Holder | None:
        """None if the gang uses nothing."""
        flight, held = self._world.in_flight.get(gang.uid), self._held_capacity.of(gang.uid)
        assignments = (*(flight.assignments if flight else ()), *held)
        pods = tuple(pod for pod in gang.pods if pod.occupies)
        keeps = keeps_min_resources(gang) or flight is not None
        min_resources = min_resources_of(self._world.simulator, gang) if keeps else {}
        if not pods and not assignments and not min_resources:
            return None
        assigned_uids = {assignment.pod.uid for assignment in assignments}
        simulator, queue = self._world.simulator, self._configs.queue_of(gang)
        usage = peak_usage(
            simulator, gang, [pod for pod in pods if pod.uid not in assigned_uids], assignments
        )
        names = (
            *([flight.id] if flight else ()),
            *([self._held_capacity.name(gang.uid)] if held or min_resources else ()),
        )
        unused, priority = beyond(min_resources, usage), self._configs.priority(gang, queue)
        usage = total([usage, unused]) if unused else usage
        return Holder(pods, usage, gang, queue, priority, names, assignments, min_resources, unused)


class RemovalTrial:
    """A trial whose set of ended holders can change, so that similar sets cost only their difference.

    The holders of one set must not share pods.
    """

    def __init__(self, queue_usage: QueueUsage) -> None:
        self._queue_usage = queue_usage
        self._open: dict[Holder, ExitStack] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.of(())

    def of(self, holders: Sequence[Holder]) -> int:
        """Make exactly these holders the ended ones. Returns how many pods came or went."""
        wanted = set(holders)
        back = [holder for holder in self._open if holder not in wanted]
        gone = [holder for holder in holders if holder not in self._open]
        for holder in back:
            self._open.pop(holder).close()
        for holder in gone:
            self._open[holder] = ExitStack()
            self._open[holder].enter_context(self._queue_usage.without([holder]))
        return sum(len(holder.pods) for holder in (*back, *gone))


def lingering_claims(world: World) -> Holder:
    """A holder for the pods that have ended or gone, and whose claims are still allocated."""
    ended: set[str] = set()
    for claim in world.claims.values():
        if claim.allocation:
            for user in claim.reserved_for:
                if user.uid not in world.unfinished and user.resource == "pods":
                    ended.add(user.uid)
            if not claim.reserved_for and claim.owner and claim.owner.uid not in world.unfinished:
                ended.update([claim.owner.uid] if claim.owner.kind == "Pod" else ())
    return Holder(tuple(Pod(uid, "", "", {}, Needs(), deleting=True) for uid in sorted(ended)), {})


def is_ending(gang: Gang) -> bool:
    """Whether all of the gang's pods are about to go, with no further decision."""
    return gang.status.phase is Phase.RELEASING or bool(gang.workload and gang.workload.deleting)
