"""What each gang and each queue uses, and the trials that pretend otherwise."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from weakref import WeakKeyDictionary

from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.policy.ordinary_pods import PodSet
from tutti.policy.quorum import surplus_of
from tutti.policy.scheduling.amounts import Amounts, Pool, add, beyond, largest, total
from tutti.policy.scheduling.quota.holders import Holder, Kept, rough_gpus
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.min_resources import keeps_min_resources, min_resources_of
from tutti.policy.scheduling.requests.queue_config import QueueConfig, QueueConfigs
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, assumed, least_need, peak_usage
from tutti.policy.scheduling.requests.topology import by_segment
from tutti.policy.world import World


class QueueUsage:
    """The usage of every gang and queue. Refreshed only before it is read, so a pod event costs little."""

    def __init__(self, world: World, configs: QueueConfigs, held_capacity: HeldCapacity) -> None:
        self._world, self._configs, self._held_capacity = world, configs, held_capacity
        self._stale: set[str] = set()
        self._gone_pods: set[str] = set()
        self._gone_assumed: set[str] = set()
        self._trials = 0
        self._flavor_nodes: dict[Pool, frozenset[str]] = {}
        self._gpus_of: dict[Holder, int] = {}
        self._rough_gpus: WeakKeyDictionary[Holder, float] = WeakKeyDictionary()
        self._changed_gpus: set[str] = set()
        self._keeping: dict[str, Holder] = {}
        self._kept_in_trials: list[Kept] = []
        self._on_order: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self.holders: dict[str, Holder] = {}
        """By gang UID: its pods, its held capacity, and its placement in flight."""
        self.by_queue: defaultdict[str, dict[str, Holder]] = defaultdict(dict)
        self.preemptible: dict[str, Holder] = {}
        """By gang UID: the holders of admitted, preemptible gangs."""
        self.ordinary: dict[PodSet, Holder] = {}
        """The pods outside gangs that count in a queue. `OrdinaryUsage` keeps them current."""
        self.used: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """By level, so a queue's usage includes that of its descendants."""
        self.unreclaimable: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """By level, the part of `used` that no other queue can take back."""
        self.gpus: Counter[str] = Counter()
        """By level, the thousandths of a GPU that its pods hold. Counted only where GPU time is."""
        self.unreclaimable_version = 0
        self.version = 0
        """Rises whenever `used` changes, also in a trial."""
        self.measured_version = 0
        """Rises whenever `used` changes outside a trial."""

    def invalidate(self, uid: str) -> None:
        """Have the next `refresh` measure the gang again."""
        if uid in self._world.gangs or uid in self.holders:
            self._stale.add(uid)
        else:
            self._stale.discard(uid)

    def forget_deleted_queues(self) -> None:
        for name in {*self.by_queue, *self.used, *self.unreclaimable} - self._configs.levels.by_name.keys():
            if not self.by_queue.get(name) and not self.used.get(name):
                for index in (self.by_queue, self.used, self.unreclaimable):
                    index.pop(name, None)

    def refresh(self) -> None:
        """Measure the invalidated gangs. Must not be called during a trial."""
        self._follow_flavor_nodes()
        while self._stale:
            uid = self._stale.pop()
            gang = self._world.gangs.get(uid)
            # Measured first, so that an exception leaves the gang charged as it was.
            holder = self._holder(gang) if gang else None
            if (old := self.holders.pop(uid, None)) and old.queue:
                self._enter(old, old.queue, -1)
                del self.by_queue[old.queue.name][uid]
                self.preemptible.pop(uid, None)
                self._keeping.pop(uid, None)
            if gang and holder and holder.queue:
                self.holders[uid] = self.by_queue[holder.queue.name][uid] = holder
                self._enter(holder, holder.queue, 1)
                if gang.spec.preemptible and gang.status.phase in ACTIVE:
                    self.preemptible[uid] = holder
                if holder.min_resources:
                    self._keeping[uid] = holder

    def set_ordinary(self, key: PodSet, holder: Holder | None) -> None:
        """Charge this holder for a set of ordinary pods, in place of the last. Not during a trial."""
        for each, sign in ((self.ordinary.pop(key, None), -1), (holder, 1)):
            if each and each.queue:
                self._enter(each, each.queue, sign)
        if holder:
            self.ordinary[key] = holder

    def take_changed_gpus(self) -> set[str]:
        """The names of the levels whose `gpus` may have changed since the last call."""
        changed, self._changed_gpus = self._changed_gpus, set()
        return changed

    def gangs_of(self, level: Level) -> Iterator[Holder]:
        """The holders of the gangs that count against the level."""
        children = self._configs.levels.below(level.name)
        if not children:
            yield from self.by_queue.get(level.queue, {}).values()
        for child in children:
            yield from self.gangs_of(child)

    def held(self, level: str) -> Amounts:
        """What the level uses, less what it has on order. Only this makes it a borrower."""
        on_order = self._on_order.get(level)
        return beyond(self.used[level], on_order) if on_order else self.used[level]

    def least_need(self, request: Request) -> Amounts:
        """What admitting the request takes at least, with the keys of the flavors that its selectors name."""
        need, levels = least_need(self._world.simulator, request), self._configs.levels
        if not levels.flavor_keys:
            return need
        selectors = {pod.needs.node_selector for pod in request.demand.pods}
        labels = [
            {*request.queue.pool, *((r.key, *r.values) for r in each.requirements)} for each in selectors
        ]
        return levels.on_flavors(
            need, (f for f in levels.flavor_keys if all(set(f) <= each for each in labels))
        )

    def with_flavors(self, request: Request, assignment: GangAssignment) -> GangAssignment:
        """The assignment, with flavor keys in its usage."""
        if not self._configs.levels.flavor_keys:
            return assignment
        measure = partial(peak_usage, self._world.simulator, request.gang)
        usage = self._with_flavors(assignment.usage, (), assignment.assignments, measure)
        return GangAssignment(assignment.assignments, usage)

    def added_by(self, request: Request, usage: Amounts) -> Amounts:
        """The part of a request's usage that is not charged yet, as held capacity or as minResources."""
        if held := self._held_capacity.of(request.gang.uid):
            roles = {pod.role for pod in request.demand.pods}
            usage = beyond(usage, self._usage_of((), [each for each in held if each.pod.role in roles]))
        if (holder := self.holders.get(request.gang.uid)) and holder.unused:
            usage = beyond(usage, holder.unused)
        return largest(usage, request.min_resources) if request.min_resources else usage

    @property
    def may_keep_in_a_trial(self) -> bool:
        """False if `kept` is certain to stay empty, whichever holders end."""
        return bool(self._kept_in_trials or self._keeping)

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
        usage = self._usage_of(pods)
        if whole is None:
            return Holder(tuple(pods), usage)
        return Holder(tuple(pods), usage, whole.gang, whole.queue, whole.priority)

    def surplus(self, whole: Holder) -> list[Holder]:
        """A holder for each pod, or each segment, that the gang can run without. The first goes first."""
        assert whole.gang is not None
        parts, spare = [], beyond(whole.usage, whole.min_resources)
        for pods in by_segment(self._world.simulator.nodes, whole.gang, surplus_of(whole.gang)):
            part = self.part(pods, whole)
            # Room within the gang's minResources would be kept for it all the same.
            kept = {name: amount for name, amount in part.usage.items() if name in whole.min_resources}
            if not beyond(kept, spare):
                spare = beyond(spare, kept)
                parts.append(part)
        return parts

    def rough_gpus(self, holder: Holder) -> float:
        """About how many GPUs its pods use. Measured once, as each search for victims weighs every gang."""
        if (count := self._rough_gpus.get(holder)) is None:
            count = self._rough_gpus[holder] = rough_gpus(self._world.simulator, holder.pods)
        return count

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
    def charged(self, user: Request | Holder, usage: Amounts) -> Iterator[None]:
        """A trial in which `usage` counts against the queue of a request or a holder."""
        assert user.queue is not None
        self._charge(user.queue, user.unreclaimable, usage, 1)
        try:
            yield
        finally:
            self._charge(user.queue, user.unreclaimable, usage, -1)

    @contextmanager
    def ordered(self, request: Request, usage: Amounts) -> Iterator[None]:
        """As `charged`, for what the request has on order and does not hold yet."""
        with self.charged(request, usage), ExitStack() as stack:
            for level in request.queue.levels:
                add(self._on_order[level.name], usage, 1)
                stack.callback(add, self._on_order[level.name], usage, -1)
            yield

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
        return self._usage_of(left)

    def _usage_of(self, pods: Sequence[Pod], assignments: Sequence[Assignment] = ()) -> Amounts:
        def measure(pods: Sequence[Pod], assignments: Sequence[Assignment]) -> Amounts:
            held = self._world.simulator.held(pods)
            return total([held, self._world.simulator.usage(assignments)]) if assignments else held

        return self._with_flavors(measure(pods, assignments), pods, assignments, measure)

    def _with_flavors(
        self,
        usage: Amounts,
        pods: Sequence[Pod],
        assignments: Sequence[Assignment],
        measure: Callable[[Sequence[Pod], Sequence[Assignment]], Amounts],
    ) -> Amounts:
        """The usage of these pods and assignments, with flavor keys. `measure` gives that of some of them."""
        levels = self._configs.levels
        for flavor in levels.flavor_keys:
            nodes = self._world.simulator.nodes_in(dict(flavor))
            inside = [pod for pod in pods if pod.occupies in nodes]
            assigned = [assignment for assignment in assignments if assignment.node in nodes]
            if inside or assigned:
                is_all = (len(inside), len(assigned)) == (len(pods), len(assignments))
                usage = levels.on_flavors(usage if is_all else measure(inside, assigned), [flavor]) | dict(
                    usage
                )
        return usage

    def _follow_flavor_nodes(self) -> None:
        """Invalidate the gangs on nodes that have joined or left a flavor."""
        for flavor in self._configs.levels.flavor_keys:
            old, nodes = self._flavor_nodes.get(flavor), self._world.simulator.nodes_in(dict(flavor))
            if old is not None and old is not nodes and (moved := old ^ nodes):
                self._stale.update(uid for uid, h in self.holders.items() if not moved.isdisjoint(h.nodes))
            self._flavor_nodes[flavor] = nodes

    def _enter(self, holder: Holder, queue: QueueConfig, sign: int) -> None:
        """Charge a holder that was measured, or take that back."""
        self._charge(queue, holder.unreclaimable, holder.usage, sign)
        self.measured_version += 1
        if sign > 0 and (self._configs.levels.has_budgets or self._world.usage_half_life):
            self._gpus_of[holder] = round(self._world.simulator.gpus(holder.pods) * UNIT)
        if gpus := self._gpus_of.get(holder, 0) if sign > 0 else self._gpus_of.pop(holder, 0):
            self.gpus.update({level.name: gpus * sign for level in queue.levels})
            self._changed_gpus.update(level.name for level in queue.levels)

    def _charge(self, queue: QueueConfig, unreclaimable: bool, usage: Amounts, sign: int) -> None:
        self.version += 1
        self.unreclaimable_version += unreclaimable
        for level in queue.levels:
            add(self.used[level.name], usage, sign)
            if unreclaimable:
                add(self.unreclaimable[level.name], usage, sign)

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
        unassigned = [pod for pod in pods if pod.uid not in assigned_uids]
        usage = peak_usage(simulator, gang, unassigned, assignments)
        names = (
            *([flight.id] if flight else ()),
            *([self._held_capacity.name(gang.uid)] if held or min_resources else ()),
        )
        unused, priority = beyond(min_resources, usage), self._configs.priority(gang, queue)
        usage = total([usage, unused]) if unused else usage
        usage = self._with_flavors(usage, unassigned, assignments, partial(peak_usage, simulator, gang))
        return Holder(pods, usage, gang, queue, priority, names, assignments, min_resources, unused)
