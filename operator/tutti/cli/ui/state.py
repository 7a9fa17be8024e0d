"""What the page knows of the cluster. One worker thread owns it, as one owns the operator's `World`."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from tutti.cli.capacity.snapshot import PartialView
from tutti.cli.gangs.listing import order
from tutti.model.devices import Slice
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.nodes import Node
from tutti.model.observed import ObservedWorkload
from tutti.model.raw import Resource
from tutti.model.workload import Workload
from tutti.policy.explaining.gpu_inventory import GpuInventory, at_capacity
from tutti.policy.observing.observer import Finding, Observer

T = TypeVar("T")

# Time alone makes an observed job stranded.
_SNAPSHOT_SECONDS = 5.0


@dataclass(frozen=True)
class Outage:
    since: float
    cause: str
    whole: bool
    """False if only some kinds cannot be read."""


class Snapshot:
    """The cluster at one time. Use it only inside `ClusterState.read`."""

    def __init__(self, observer: Observer, values: Iterable[object], namespace: str | None) -> None:
        self.world, self.values, self.at = observer.world, list(values), time.time()
        self._namespace = namespace
        findings = observer.look(self.at)
        self.observed: dict[str, tuple[Finding, Gang]] = {
            uid: (finding, gang) for uid, finding in findings.items() if (gang := observer.gang_of(uid))
        }
        """By the UID of their findings: the jobs that hold GPUs and that Tutti did not admit."""

    @cached_property
    def pod_groups(self) -> list[PodGroup]:
        """Those of the namespaces that the page shows."""
        return [v for v in self.values if isinstance(v, PodGroup) and self._namespace in (None, v.namespace)]

    @cached_property
    def groups(self) -> list[PodGroup]:
        """The same with the observed jobs, in the order of `tutti list`."""
        observed = (finding.group for finding, _ in self.observed.values())
        shown = [group for group in observed if self._namespace in (None, group.namespace)]
        return sorted([*self.pod_groups, *shown], key=order)

    @cached_property
    def inventory(self) -> GpuInventory:
        observed = [replace(gang, group=finding.group) for finding, gang in self.observed.values()]
        return GpuInventory(self.world, [v for v in self.values if isinstance(v, Slice)], observed)


class ClusterState:
    def __init__(self, grace_period: str) -> None:
        self.namespace: str | None = None
        """The only namespace whose gangs are shown."""
        self.denied: set[Resource] = set()
        """The kinds that the user may not list cluster-wide."""
        self.essential: set[Resource] = set()
        """The kinds without which no gang is analysed."""
        self.gaps: list[str] = []
        """What the list of gangs lacks for want of rights, as sentences."""
        self.outage: Outage | None = None
        self._observer = Observer(grace_period, decides=False, pod_groups=False)
        self._changes: deque[tuple[object, object]] = deque()
        self._values: dict[int, object] = {}
        self._nodes: dict[str, object] = {}
        self._snapshot: Snapshot | None = None
        self._worker = ThreadPoolExecutor(1)

    def update(self, old: object, new: object) -> None:
        """An informer's listener."""
        self._changes.append((old, new))

    def require(self, kinds: Iterable[Resource]) -> None:
        if missing := self.denied.intersection(kinds):
            raise PartialView(missing)

    async def catch_up(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._worker, self._apply_changes)

    async def read(self, reader: Callable[[Snapshot], T]) -> T:
        """Call `reader` on the worker. Its result must not refer to the snapshot's `world`, which changes."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, lambda: reader(self._current()))

    def _current(self) -> Snapshot:
        self._apply_changes()
        if self._snapshot is None or time.time() > self._snapshot.at + _SNAPSHOT_SECONDS:
            self._snapshot = Snapshot(self._observer, self._values.values(), self.namespace)
        return self._snapshot

    def _apply_changes(self) -> None:
        for _ in range(len(self._changes)):
            old, new = self._changes.popleft()
            self._snapshot = None
            self._values.pop(id(old), None)
            if new is not None:
                self._values[id(new)] = new
            self._observe(old, new)

    def _observe(self, old: object, new: object) -> None:
        value = new or old
        if isinstance(value, Workload) and not isinstance(value, ObservedWorkload):
            return  # The operator's reading of a workload is only for `explain`.
        if isinstance(value, Node):
            old, new = self._nodes.pop(value.name, None), at_capacity(new)
            if new:
                self._nodes[value.name] = new
        self._observer.update(old, new)
