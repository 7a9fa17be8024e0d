"""The cluster's GPUs and their states, added up by model, node label and queue."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tutti.fit.reports.inventory import Stock
from tutti.model import names
from tutti.model.devices import Slice
from tutti.model.gang import Gang
from tutti.model.quantity import UNIT
from tutti.model.queue import QueueState
from tutti.policy.scheduling.requests.queue_config import QueueConfig, QueueConfigs
from tutti.policy.world import World

# Kubernetes has no standard label for either; these are the endings that clouds and GPU vendors use.
_POOL_OR_RACK = re.compile(r"(pool|nodegroup|[-./_]rack|^rack|gpu\.clique)$", re.IGNORECASE)


@dataclass(frozen=True)
class Lot:
    """GPUs of one model on one node that share a state: one DRA device, one divisible GPU, or a plugin's."""

    node: str
    source: str
    model: str
    total: float
    unhealthy: float = 0
    held: float = 0
    stranded: float = 0
    free: float = 0
    whole_free: int = 0
    """Free GPUs that one pod can have all of."""
    by_queue: Mapping[str, float] = field(default_factory=dict)
    problem: str = ""


@dataclass(frozen=True)
class Tally:
    name: str
    lots: Sequence[Lot]
    allowance: Mapping[str, int] = field(default_factory=dict)
    """By source: the most GPUs that a queue may still take."""

    def sum(self, state: str) -> float:
        return round(float(sum(getattr(lot, state) for lot in self.lots)), 2)

    def largest_gang(self) -> list[tuple[int, int]]:
        """Pods, and GPUs for each, of one model: the most pods, then the pods with most GPUs."""
        free: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for lot in self.lots:
            free[lot.source, lot.model][lot.node] += lot.whole_free
        shapes = []
        for (source, _), by_node in free.items():
            most = min(by_node.total(), self.allowance.get(source, by_node.total()))
            if most > 0:
                width = min(most, max(by_node.values()))
                shapes += [(most, 1), (min(most // width, sum(n // width for n in by_node.values())), width)]
        return list(dict.fromkeys((max(shapes), max(shapes, key=lambda s: s[::-1])))) if shapes else []


class Census:
    def __init__(
        self, world: World, slices: Iterable[Slice], withdrawn: Mapping[tuple[str, str], int]
    ) -> None:
        """`withdrawn` counts, by node and resource, the devices that a plugin reports as unhealthy."""
        self._world, self._rules = world, QueueConfigs(world)
        self._gangs = {pod.uid: gang for gang in world.gangs.values() for pod in gang.pods}
        counter_sets = {
            (device.reach.node, each.driver, device.name): (each.pool, device.kind.counters[0][0][0])
            for each in slices
            for device in each.devices
            if device.reach and device.kind.counters
        }
        self.lots: list[Lot] = []
        overlapping: defaultdict[object, list[Lot]] = defaultdict(list)
        for stock in world.simulator.inventory():
            lot = self._lot(stock, withdrawn.get((stock.node, stock.source), 0))
            shared = counter_sets.get((stock.node, stock.source, stock.device))
            (overlapping[stock.source, shared] if shared else self.lots).append(lot)
        self.lots += map(_one_gpu, overlapping.values())

    def by_model(self) -> list[Tally]:
        return self._by(lambda lot: f"{lot.model} ({lot.source})" if lot.model else lot.source)

    def by_label(self, key: str) -> list[Tally]:
        """Nodes that lack the label are under the empty name."""
        return self._by(lambda lot: self._labels(lot).get(key, ""))

    def by_queue(self) -> list[Tally]:
        """Each with the GPUs of the nodes that it draws on, which queues may share."""
        return [
            Tally(
                name,
                [lot for lot in self.lots if set(queue.pool) <= self._labels(lot).items()],
                self._left(queue),
            )
            for name, queue in sorted(self._rules.queues.items())
        ]

    def held_by(self, queue: str) -> float:
        return round(float(sum(lot.by_queue.get(queue, 0) for lot in self.lots)), 2)

    def pool_and_rack_labels(self) -> list[str]:
        """Those that GPU nodes have and that look like a pool's or a rack's, or that queues and gangs use."""
        used = {key for queue in self._rules.queues.values() for key, _ in queue.pool}
        topologies = [gang.spec.topology for gang in self._world.gangs.values() if gang.spec.topology]
        used |= {key for topology in topologies for key in (topology.required, topology.preferred) if key}
        present = {key for lot in self.lots for key in self._labels(lot)} - {"kubernetes.io/hostname"}
        return sorted(key for key in present if key in used or _POOL_OR_RACK.search(key))

    def _labels(self, lot: Lot) -> Mapping[str, str]:
        node = self._world.simulator.nodes.get(lot.node)
        return node.labels if node else {}

    def _by(self, name: Callable[[Lot], str]) -> list[Tally]:
        lots = defaultdict(list)
        for lot in self.lots:
            lots[name(lot)].append(lot)
        return [Tally(key, found) for key, found in sorted(lots.items())]

    def _left(self, queue: QueueConfig) -> dict[str, int]:
        if queue.spec.state is QueueState.CLOSED:
            return {lot.source: 0 for lot in self.lots}
        pods = (
            pod for gang in self._world.gangs.values() if gang.spec.queue == queue.name for pod in gang.pods
        )
        used = self._world.simulator.held(pods) if queue.limit else {}
        # A driver's class for whole devices has, by convention, the driver's name.
        return {
            name.removesuffix(names.DEVICE_CLASS_SUFFIX): (limit - used.get(name, 0)) // UNIT
            for name, limit in queue.limit.items()
        }

    def _lot(self, stock: Stock, withdrawn: int) -> Lot:
        each, used = stock.gpus / stock.count, min(stock.used, stock.count)
        sick = stock.count if stock.health else withdrawn
        free = max(0, stock.count - sick - used)
        # Pods that share a device count once, for the first of them.
        holders = stock.holders[:1] if stock.device else stock.holders
        shares = [
            (
                self._gangs.get(pod.uid),
                each * (1 if stock.device else pod.needs.requests[stock.source] / UNIT),
            )
            for pod in holders
        ]
        by_queue: defaultdict[str, float] = defaultdict(float)
        for gang, share in shares:
            by_queue[gang.spec.queue if gang else ""] += share
        return Lot(
            node=stock.node,
            source=stock.source,
            model=stock.model,
            total=stock.gpus,
            unhealthy=each * sick,
            held=each * used,
            stranded=sum(share for gang, share in shares if _is_stranded(gang)),
            free=each * free,
            whole_free=free if each >= 1 else 0,
            by_queue=by_queue,
            problem=stock.health or ("reported unhealthy by its device plugin" if withdrawn else ""),
        )


def _is_stranded(gang: Gang | None) -> bool:
    return bool(gang and gang.status.shortfall and gang.status.shortfall.stranded)


def _one_gpu(parts: list[Lot]) -> Lot:
    """Devices that draw on one set of counters are ways to divide the same GPU."""
    largest = max(parts, key=lambda part: part.total)
    total = min(1.0, sum(part.total for part in parts))
    held = min(total, sum(part.held for part in parts))
    by_queue: defaultdict[str, float] = defaultdict(float)
    for queue, share in (item for part in parts for item in part.by_queue.items()):
        by_queue[queue] += share
    return replace(
        largest,
        total=total,
        unhealthy=total if largest.problem else 0,
        held=held,
        stranded=min(held, sum(part.stranded for part in parts)),
        free=0 if largest.problem else total - held,
        whole_free=0 if held else largest.whole_free,
        by_queue=by_queue,
    )
