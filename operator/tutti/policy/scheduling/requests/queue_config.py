"""What the Queues and PriorityClasses say about a gang."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tutti.model import names
from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Reason
from tutti.model.queue import Queue, QueueSpec, QueueState
from tutti.model.selectors import LabelSelector
from tutti.policy.scheduling.amounts import amounts_of
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

Pool = tuple[tuple[str, str], ...]
"""A queue's node selector, in a form that can be a key."""


@dataclass(frozen=True)
class QueueConfig:
    """A Queue's spec, parsed."""

    name: str
    spec: QueueSpec
    generation: int = 0
    exists: bool = True
    paused_itself: bool = False
    """Its checkpoints kept failing, and `spec` says Paused for that reason."""

    @cached_property
    def guaranteed(self) -> dict[str, int]:
        return {name: amount for name, amount in amounts_of(self.spec.guaranteed).items() if amount}

    @cached_property
    def limit(self) -> dict[str, int]:
        return amounts_of(self.spec.limit)

    @cached_property
    def pool(self) -> Pool:
        return tuple(sorted((self.spec.node_selector or {}).items()))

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
        self.queues: dict[str, QueueConfig] = {}
        self.refresh(world)

    def refresh(self, world: World) -> set[str]:
        """Update the snapshot. Returns the UIDs of the gangs whose requests may have changed."""
        if self._version == world.config_version:
            return set()
        self._version = world.config_version
        stored = {names.DEFAULT_QUEUE: Queue.implied_default(), **world.queues}
        queues = {
            name: QueueConfig(
                name, queue.spec_in_force, queue.generation, paused_itself=queue.evictions_paused
            )
            for name, queue in stored.items()
        }
        old, self._namespaces = self._namespaces, dict(world.namespaces)
        if queues != self.queues or world.priority_classes != self._classes:
            self.queues, self._classes = queues, dict(world.priority_classes)
            return set(world.gangs)
        relabelled = {name for name, namespace in self._namespaces.items() if old.get(name) != namespace}
        return {uid for uid, gang in world.gangs.items() if gang.group.namespace in relabelled}

    def queue_of(self, gang: Gang) -> QueueConfig:
        """The gang's queue. If there is no such Queue, a placeholder with `exists` false."""
        name = gang.group.queue_among(self.queues)
        if name in self.queues:
            return self.queues[name]
        # Deleting a queue must not expose the gangs that it protected.
        return QueueConfig(name, QueueSpec(reclaimable=False), exists=False)

    def rejection(self, gang: Gang, queue: QueueConfig) -> Wait | None:
        """Why the queue takes nothing new from this gang. None if it does."""
        name, namespace = queue.name, gang.group.namespace
        if not queue.exists:
            return Wait(Reason.QUEUE_NOT_FOUND, f"There is no Queue named {name}.")
        known = self._namespaces.get(namespace)
        if not queue.access.matches(known.labels if known else {"kubernetes.io/metadata.name": namespace}):
            fault = "does not match it" if queue.spec.namespace_selector else "is not set; {} admits all"
            message = (
                f"Queue {name} takes no gangs from namespace {namespace}: its namespaceSelector {fault}."
            )
            return Wait(Reason.QUEUE_FORBIDDEN, message)
        if queue.spec.state is QueueState.CLOSED:
            return Wait(Reason.QUEUE_CLOSED, f"Queue {name} is closed and admits nothing new.")
        wanted = gang.spec.priority_class_name
        if wanted and wanted not in self._classes:
            return Wait(Reason.INVALID_SPEC, f"There is no PriorityClass named {wanted}.")
        return None

    def priority(self, gang: Gang, queue: QueueConfig) -> int:
        """That of the gang's PriorityClass or else of its highest pod, capped by the queue."""
        if named := self._classes.get(gang.spec.priority_class_name or ""):
            value = named.value
        else:
            value = max((pod.priority for pod in gang.live or gang.pods), default=0)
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
