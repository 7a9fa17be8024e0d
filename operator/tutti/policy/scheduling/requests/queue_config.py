"""What the Queues and PriorityClasses say about a gang."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tutti.model import names
from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Reason
from tutti.model.queue import QueueSpec, QueueState
from tutti.model.queue_tree import TreeQueue
from tutti.model.selectors import LabelSelector
from tutti.policy.scheduling.amounts import Pool, pool_of
from tutti.policy.scheduling.requests.levels import Level, Levels
from tutti.policy.verdicts import Wait
from tutti.policy.world import World


@dataclass(frozen=True)
class QueueConfig(TreeQueue):
    """A queue's rules, parsed."""

    levels: tuple[Level, ...] = ()
    """What its gangs count against, from the queue itself to the top of its tree."""
    exists: bool = True

    @property
    def has_known_rules(self) -> bool:
        """False if it is deleted or cut off from its ancestors. Then none of its gangs is evicted."""
        return self.exists and not self.fault

    @cached_property
    def has_guarantee(self) -> bool:
        """Whether it or an ancestor is guaranteed anything."""
        return any(level.guaranteed for level in self.levels)

    @cached_property
    def has_windows(self) -> bool:
        return any(level.windows for level in self.levels)

    @cached_property
    def pool(self) -> Pool:
        return pool_of(self.spec.node_selector)

    @cached_property
    def min_runtime(self) -> float:
        return parse_duration(self.spec.min_runtime or "0")

    def levels_apart_from(self, other: "QueueConfig") -> tuple[Level, ...]:
        """Its levels below those that it shares with the other queue. The two compete at the last of them."""
        shared = {level.name for level in other.levels}
        return tuple(level for level in self.levels if level.name not in shared)

    @cached_property
    def access(self) -> LabelSelector:
        selector = self.spec.namespace_selector
        return LabelSelector.from_json(None if selector is None else selector.to_json())


class QueueConfigs:
    """A snapshot of the Queues, PriorityClasses and Namespaces, which ignores changes to a status."""

    def __init__(self, world: World) -> None:
        self._version = -1
        self._namespaces = dict(world.namespaces)
        self._classes = dict(world.priority_classes)
        self._tree: dict[str, TreeQueue] = {}
        self.queues: dict[str, QueueConfig] = {}
        self.levels = Levels({})
        self.refresh(world)

    def refresh(self, world: World) -> set[str]:
        """Update the snapshot. Returns the UIDs of the gangs whose requests may have changed."""
        if self._version == world.config_version:
            return set()
        self._version = world.config_version
        old, self._namespaces = self._namespaces, dict(world.namespaces)
        if world.queue_tree is not self._tree or world.priority_classes != self._classes:
            self._tree, self._classes = world.queue_tree, dict(world.priority_classes)
            self.levels = Levels(self._tree)
            self.queues = {
                name: QueueConfig(**vars(queue), levels=self.levels.of(queue))
                for name, queue in self._tree.items()
            }
            return set(world.gangs)
        relabelled = {name for name, namespace in self._namespaces.items() if old.get(name) != namespace}
        return {uid for uid, gang in world.gangs.items() if gang.group.namespace in relabelled}

    def queue_of(self, gang: Gang) -> QueueConfig:
        """The gang's queue. If there is no such Queue, a placeholder with `exists` false."""
        return self.named(gang.group.queue_among(self.queues))

    def named(self, name: str) -> QueueConfig:
        if name in self.queues:
            return self.queues[name]
        # Deleting a queue must not expose the gangs that it protected.
        return QueueConfig(name, QueueSpec(reclaimable=False), (name,), levels=(Level(name),), exists=False)

    def rejection(self, gang: Gang, queue: QueueConfig) -> Wait | None:
        """Why the queue takes nothing new from this gang. None if it does."""
        name, namespace = queue.name, gang.group.namespace
        if not queue.exists:
            source = f", which the label {names.QUEUE} of its namespace names" * gang.group.inherits_queue
            return Wait(Reason.QUEUE_NOT_FOUND, f"There is no Queue named {name}{source}.")
        if queue.fault:
            is_missing = queue.fault.reason == "ParentNotFound"
            return Wait(Reason.QUEUE_NOT_FOUND if is_missing else Reason.INVALID_SPEC, queue.fault.message)
        known = self._namespaces.get(namespace)
        if not queue.access.matches(known.labels if known else {"kubernetes.io/metadata.name": namespace}):
            fault = "does not match it" if queue.spec.namespace_selector else "is not set; {} admits all"
            message = (
                f"Queue {name} takes no gangs from namespace {namespace}: its namespaceSelector {fault}."
            )
            return Wait(Reason.QUEUE_FORBIDDEN, message)
        if queue.spec.state is QueueState.CLOSED:
            top = [each for each in queue.path if self.queues[each].spec.state is QueueState.CLOSED][-1]
            return Wait(Reason.QUEUE_CLOSED, f"Queue {top} is closed and admits nothing new.")
        wanted = gang.spec.priority_class_name
        if wanted and wanted not in self._classes:
            return Wait(Reason.INVALID_SPEC, f"There is no PriorityClass named {wanted}.")
        return None

    def priority(self, gang: Gang, queue: QueueConfig) -> int:
        """That of the gang's PriorityClass or else of its highest pod, capped by the queue or by a grant."""
        if gang.lift:
            return gang.lift.priority
        value = gang.asked_priority(self._classes)
        return value if queue.spec.max_priority is None else min(value, queue.spec.max_priority)

    def may_preempt(self, gang: Gang) -> bool:
        """False if the gang's PriorityClass, or else any pod, has `preemptionPolicy: Never`."""
        if named := self._classes.get(gang.spec.priority_class_name or ""):
            return named.may_preempt
        return all(pod.may_preempt for pod in gang.live)


def current_pool(world: World, gang: Gang) -> Mapping[str, str]:
    """The node selector of the gang's queue, which may be newer than the one in a `QueueConfigs`."""
    return world.queue_spec_of(gang).node_selector or {}


def is_unreclaimable(gang: Gang, queue: QueueConfig) -> bool:
    """True if another queue could never take back what the gang holds."""
    return not (gang.spec.preemptible and queue.spec.reclaimable)


def expected_duration(gang: Gang) -> float | None:
    """For how many seconds the gang expects to run. None if it gives no duration, or zero."""
    return parse_duration(gang.spec.expected_duration or "0") or None


def expected_end(gang: Gang) -> float | None:
    """When the gang should end, which may have passed. None unless it is admitted and gives a duration."""
    duration, start = expected_duration(gang), gang.status.admitted_at
    if duration is None or start is None or gang.status.phase not in ACTIVE:
        return None
    return start + duration


def mention(other: Gang, queue: QueueConfig, reader: Gang) -> str:
    """How `other` is named to `reader`, whose owner may not be allowed to see other namespaces."""
    if other.group.namespace == reader.group.namespace:
        return f"gang {other.group.name}"
    return f"a gang of queue {queue.name}"
