"""The cluster's GPUs and their states, added up by model, node label and queue."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from tutti.fit.reports.inventory import Stock
from tutti.model import names
from tutti.model.devices import Slice
from tutti.model.gang import Gang
from tutti.model.interning import FrozenMap
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.queue import QueueState
from tutti.policy.scheduling.amounts import total, without_flavors
from tutti.policy.scheduling.forecast import queue_usage_of
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.queue_config import QueueConfig, QueueConfigs
from tutti.policy.world import World

# Kubernetes has no standard label for either; these are the endings that clouds and GPU vendors use.
_POOL_OR_RACK = re.compile(r"(pool|nodegroup|[-./_]rack|^rack|gpu\.clique)$", re.IGNORECASE)


def at_capacity(value: object) -> object:
    """A node with its withdrawn devices put back, so that they are counted. Any other value as it is."""
    if isinstance(value, Node) and value.withdrawn:
        return replace(value, allocatable=FrozenMap(total([value.allocatable, value.withdrawn])))
    return value


class Share(NamedTuple):
    """What one pod holds of a group of GPUs."""

    pod: Pod
    gang: Gang | None
    gpus: float


class GpuGroup(Struct, frozen=True):
    """GPUs of one model on one node: one DRA device, one partitionable GPU, or all of a device plugin's."""

    node: str
    source: str
    model: str
    total: float
    unhealthy: float = 0
    suspect: float = 0
    """On a node that gangs use last. They also count as held or free."""
    held: float = 0
    stranded: float = 0
    free: float = 0
    whole_free: int = 0
    """Free GPUs that one pod can have all of."""
    by_queue: Mapping[str, float] = {}
    problem: str = ""
    device: str = ""
    """Empty for a device plugin."""
    shares: tuple[Share, ...] = ()


@dataclass(frozen=True)
class GpuTotals:
    """The sums of some groups of GPUs, under one name."""

    name: str
    groups: Sequence[GpuGroup]
    allowance: Mapping[str, int] = field(default_factory=dict)
    """By source: the most GPUs that a queue may still take."""

    def sum(self, state: str) -> float:
        return round(float(sum(getattr(group, state) for group in self.groups)), 2)

    def largest_gang(self) -> list[tuple[int, int]]:
        """The largest gangs of one model that the free GPUs allow, as pods and GPUs for each.

        The first has the most pods, and the second, if it differs, the most GPUs in a pod.
        """
        free: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for group in self.groups:
            free[group.source, group.model][group.node] += group.whole_free
        shapes = []
        for (source, _), by_node in free.items():
            most = min(by_node.total(), self.allowance.get(source, by_node.total()))
            if most > 0:
                width = min(most, max(by_node.values()))
                shapes += [(most, 1), (min(most // width, sum(n // width for n in by_node.values())), width)]
        return list(dict.fromkeys((max(shapes), max(shapes, key=lambda s: s[::-1])))) if shapes else []


class GpuInventory:
    def __init__(self, world: World, slices: Iterable[Slice], observed: Iterable[Gang] = ()) -> None:
        """The world has its nodes `at_capacity`. `observed` are gangs that Tutti did not admit."""
        self._world, self._queue_configs = world, QueueConfigs(world)
        self._gangs = {pod.uid: gang for gang in (*world.gangs.values(), *observed) for pod in gang.pods}
        counter_sets = {
            (device.reach.node, each.driver, device.name): (each.pool, device.kind.counters[0][0][0])
            for each in slices
            for device in each.devices
            if device.reach and device.kind.counters
        }
        self.groups: list[GpuGroup] = []
        overlapping: defaultdict[object, list[GpuGroup]] = defaultdict(list)
        for stock in world.simulator.inventory():
            group = self._group(stock)
            shared = counter_sets.get((stock.node, stock.source, stock.device))
            (overlapping[stock.source, shared] if shared else self.groups).append(group)
        self.groups += map(_one_gpu, overlapping.values())

    def by_model(self) -> list[GpuTotals]:
        return self._by(lambda group: f"{group.model} ({group.source})" if group.model else group.source)

    def by_label(self, key: str) -> list[GpuTotals]:
        """Totals for each value of a node label. Nodes that lack the label are under the empty name."""
        return self._by(lambda group: self._labels(group).get(key, ""))

    def by_queue(self) -> list[GpuTotals]:
        """For each queue, the GPUs of the nodes that it draws on. Queues may share nodes."""
        return [
            GpuTotals(
                name,
                [group for group in self.groups if set(queue.pool) <= self._labels(group).items()],
                self._left(queue),
            )
            for name, queue in sorted(self._queue_configs.queues.items())
        ]

    def held_by(self, queue: str) -> float:
        return round(float(sum(group.by_queue.get(queue, 0) for group in self.groups)), 2)

    def pool_and_rack_labels(self) -> list[str]:
        """Labels of GPU nodes that look like a pool's or a rack's, or that queues and gangs use."""
        used = {key for queue in self._queue_configs.queues.values() for key, _ in queue.pool}
        topologies = [gang.spec.topology for gang in self._world.gangs.values() if gang.spec.topology]
        used |= {key for topology in topologies for key in topology.labels}
        by_node = {group.node: group for group in self.groups}
        present = set[str]().union(*map(self._labels, by_node.values())) - {"kubernetes.io/hostname"}
        return sorted(key for key in present if key in used or _POOL_OR_RACK.search(key))

    def _labels(self, group: GpuGroup) -> Mapping[str, str]:
        node = self._world.simulator.nodes.get(group.node)
        return node.labels if node else {}

    def _by(self, name: Callable[[GpuGroup], str]) -> list[GpuTotals]:
        groups = defaultdict(list)
        for group in self.groups:
            groups[name(group)].append(group)
        return [GpuTotals(key, found) for key, found in sorted(groups.items())]

    def _left(self, queue: QueueConfig) -> dict[str, int]:
        if queue.spec.state is QueueState.CLOSED:
            return {group.source: 0 for group in self.groups}
        left: dict[str, int] = {}
        for level in (level for level in queue.levels if level.limit):
            used = self._queue_usage.used[level.name]
            for name, limit in without_flavors(level.limit).items():
                # A driver's class for whole devices has, by convention, the driver's name.
                source, units = (
                    name.removesuffix(names.DEVICE_CLASS_SUFFIX),
                    (limit - used.get(name, 0)) // UNIT,
                )
                left[source] = min(units, left.get(source, units))
        return left

    @cached_property
    def _queue_usage(self) -> QueueUsage:
        return queue_usage_of(self._world, self._queue_configs)

    def _group(self, stock: Stock) -> GpuGroup:
        each, used = stock.gpus / stock.count, min(stock.used, stock.count)
        node = self._world.simulator.nodes.get(stock.node)
        withdrawn = node.withdrawn.get(stock.source, 0) // UNIT if node else 0
        unhealthy = stock.count if stock.health else withdrawn
        free = max(0, stock.count - unhealthy - used)
        # Pods that share a device count once, for the first of them.
        holders = stock.holders[:1] if stock.device else stock.holders
        shares: list[Share] = []
        by_queue: dict[str, float] = {}
        stranded = 0.0
        for pod in holders:
            gang = self._gangs.get(pod.uid)
            gpus = each * (1 if stock.device else pod.needs.requests[stock.source] / UNIT)
            queue = gang.spec.queue if gang else self._world.ordinary_pods.queue_of(pod.namespace)
            shares.append(Share(pod, gang, gpus))
            by_queue[queue] = by_queue.get(queue, 0) + gpus
            stranded += gpus if _is_stranded(gang) else 0
        return GpuGroup(
            node=stock.node,
            source=stock.source,
            model=stock.model,
            total=stock.gpus,
            unhealthy=each * unhealthy,
            suspect=each * (stock.count - unhealthy) if node and node.suspect else 0,
            held=each * used,
            stranded=stranded,
            device=stock.device,
            shares=tuple(shares),
            free=each * free,
            whole_free=free if each >= 1 else 0,
            by_queue=by_queue,
            problem=stock.health or ("reported unhealthy by its device plugin" if withdrawn else ""),
        )


def _is_stranded(gang: Gang | None) -> bool:
    return bool(gang and gang.status.shortfall and gang.status.shortfall.stranded)


def _one_gpu(parts: list[GpuGroup]) -> GpuGroup:
    """Merge devices that draw on one counter set, which are ways to divide the same GPU."""
    largest = max(parts, key=lambda part: part.total)
    total = min(1.0, sum(part.total for part in parts))
    held = min(total, sum(part.held for part in parts))
    by_queue: defaultdict[str, float] = defaultdict(float)
    for queue, share in (item for part in parts for item in part.by_queue.items()):
        by_queue[queue] += share
    return structs.replace(
        largest,
        total=total,
        unhealthy=total if largest.problem else 0,
        suspect=total if largest.suspect else 0,
        held=held,
        stranded=min(held, sum(part.stranded for part in parts)),
        free=0 if largest.problem else total - held,
        whole_free=0 if held else largest.whole_free,
        by_queue=by_queue,
        shares=tuple(share for part in parts for share in part.shares),
    )
