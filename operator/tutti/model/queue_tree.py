"""The tree that Queues form by their `parent`, and what each takes over from its ancestors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tutti.model.duration import parse_duration
from tutti.model.local_time import is_time_zone
from tutti.model.names import DEFAULT_QUEUE
from tutti.model.queue import EvictionMode, Queue, QueueSpec, QueueState
from tutti.model.updates import updated

_BY_STRICTNESS = (EvictionMode.AUTOMATIC, EvictionMode.APPROVAL, EvictionMode.DRY_RUN, EvictionMode.PAUSED)


class Fault(NamedTuple):
    """What is wrong with a Queue, as a condition's reason and message."""

    reason: str
    message: str


@dataclass(frozen=True)
class TreeQueue:
    """A Queue in its place in the tree."""

    name: str
    spec: QueueSpec
    """Its own spec, made as strict as its ancestors' are."""
    path: tuple[str, ...]
    """Its name, its parent's, and so on."""
    generation: int = 0
    paused_itself: bool = False
    """Its checkpoints kept failing, and `spec` says Paused for that reason."""
    fault: Fault | None = None
    """Set if its rules or an ancestor's cannot be known. Then it stands alone, and admits nothing new."""


def queue_tree(stored: Iterable[Queue]) -> dict[str, TreeQueue]:
    """Every queue by name, the implied default one too. Parents come before their children."""
    queues = {DEFAULT_QUEUE: Queue.implied_default()} | {queue.name: queue for queue in stored}
    tree: dict[str, TreeQueue] = {}
    for name in queues:
        unplaced, fault = _ancestors_to_place(name, queues, tree)
        for queue in reversed(unplaced):
            tree[queue.name] = _placed(queue, tree.get(queue.spec.parent or ""), fault)
    return tree


def _ancestors_to_place(
    name: str | None, queues: dict[str, Queue], tree: dict[str, TreeQueue]
) -> tuple[list[Queue], Fault | None]:
    """The queue and those of its ancestors that are not in the tree yet, and the fault that they share."""
    chain: dict[str, Queue] = {}
    fault = None
    while name and name not in tree and not fault:
        if name in chain:
            cycle = " → ".join([*list(chain)[list(chain).index(name) :][:16], name])
            fault = Fault("ParentCycle", f"The queues' parents form a cycle: {cycle}.")
        elif name not in queues:
            child = next(reversed(chain))
            fault = Fault("ParentNotFound", f"Queue {child}'s parent, {name}, does not exist.")
        else:
            chain[name] = queues[name]
            name = queues[name].spec.parent
    return list(chain.values()), fault


def _placed(queue: Queue, parent: TreeQueue | None, fault: Fault | None) -> TreeQueue:
    spec, above = queue.spec_in_force, parent.path if parent else ()
    fault = fault or (parent and parent.fault) or next(_faults(queue, parent), None)
    if fault:
        # A mistake in a Queue must not expose the gangs that it protected.
        # Its budget is still counted, or correcting the mistake would start the count afresh.
        budget = spec.budget if spec.budget and is_time_zone(spec.budget.time_zone) else None
        spec, above = updated(spec, reclaimable=False, budget=budget, borrowing_windows=None), ()
    elif parent:
        spec = _inherit(spec, parent.spec)
    return TreeQueue(queue.name, spec, (queue.name, *above), queue.generation, queue.evictions_paused, fault)


def _faults(queue: Queue, parent: TreeQueue | None) -> Iterator[Fault]:
    spec = queue.spec
    zones = [window.time_zone for window in spec.borrowing_windows or ()]
    for zone in [*zones, *([spec.budget.time_zone] if spec.budget else ())]:
        if not is_time_zone(zone):
            yield Fault("UnknownTimeZone", f"Queue {queue.name} names the unknown time zone {zone}.")
    for key, value in (spec.node_selector or {}).items():
        if parent and (parent.spec.node_selector or {}).get(key, value) != value:
            message = f"Queue {queue.name} selects nodes with {key}={value}, which its parent rules out."
            yield Fault("OutsideParent", message)


def _inherit(own: QueueSpec, parent: QueueSpec) -> QueueSpec:
    priorities = [each for each in (own.max_priority, parent.max_priority) if each is not None]
    runtimes = [each for each in (own.max_runtime, parent.max_runtime) if each and parse_duration(each)]
    return updated(
        own,
        node_selector={**(parent.node_selector or {}), **(own.node_selector or {})} or None,
        reclaimable=own.reclaimable and parent.reclaimable,
        min_runtime=own.min_runtime or parent.min_runtime,
        max_runtime=min(runtimes, key=parse_duration, default=None),
        max_priority=min(priorities, default=None),
        eviction_mode=max(own.eviction_mode, parent.eviction_mode, key=_BY_STRICTNESS.index),
        state=own.state if parent.state is QueueState.OPEN else parent.state,
    )
