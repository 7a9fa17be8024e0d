"""Gauges, read from the stored objects at each scrape."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tutti.cluster.informer import Informer
from tutti.model.duration import parse_duration
from tutti.model.group import PodGroup
from tutti.model.node_health import NodeHealth, NodeState
from tutti.model.phases import ACTIVE, Phase, Reason
from tutti.model.queue import EvictionMode, Queue
from tutti.runtime.metrics.orders import order_gauges

STRANDED_LINGER_SECONDS = 300


def _is_stranded(group: PodGroup) -> bool:
    return bool(group.status.shortfall and group.status.shortfall.stranded)


def _is_recent(at: float | None, now: float) -> bool:
    """A gang is named for a while after it was stopped, as its retry may run before the next scrape."""
    return at is not None and now - at < STRANDED_LINGER_SECONDS


@dataclass(frozen=True)
class _GangGauge:
    """A series for each gang that is in trouble, or has just been."""

    name: str
    text: str
    holds: Callable[[PodGroup], object]
    last_at: Callable[[PodGroup], float | None]


_GANG_GAUGES = (
    _GangGauge(
        "gang_stranded",
        "1 while a gang is below its minimum past the grace period, and 5 minutes after a cancellation.",
        _is_stranded,
        lambda group: group.status.stranded_at,
    ),
    _GangGauge(
        "gang_stalled",
        "1 while a gang is stalled, and for at least 5 minutes after it was found so.",
        lambda group: group.status.stall,
        lambda group: group.status.stalled_at,
    ),
)


def _wait(group: PodGroup, now: float) -> float:
    status = group.status
    if status.phase is not Phase.PENDING or status.reason == Reason.SUSPENDED:
        return 0.0
    return now - max(group.created, status.last_stage_at)


def _is_overdue(group: PodGroup, now: float) -> bool:
    return group.spec.max_wait is not None and _wait(group, now) > parse_duration(group.spec.max_wait)


def _release_age(group: PodGroup, now: float) -> float:
    release = group.status.release
    return now - release.since if release and group.status.phase is Phase.RELEASING else 0.0


def _overruns(group: PodGroup, _: float) -> bool:
    return group.status.phase in ACTIVE and bool(group.status.backfill and group.status.backfill.overrun)


@dataclass(frozen=True)
class _QueueGauge:
    name: str
    text: str
    value: Callable[[PodGroup, float], float]
    combine: Callable[[list[float]], float] = sum


_QUEUE_GAUGES = (
    _QueueGauge("allocated_gpus", "GPUs that gangs hold.", lambda group, _: group.status.usage.gpus),
    _QueueGauge(
        "stranded_gpus",
        "GPUs held by gangs that are below their minimum past the grace period.",
        lambda group, _: group.status.usage.gpus * _is_stranded(group),
    ),
    _QueueGauge(
        "awaiting_gpus",
        "GPUs kept idle for gangs that await more nodes.",
        lambda group, _: group.status.awaiting_gpus,
    ),
    _QueueGauge("overdue_gangs", "Gangs that have waited longer than their maxWait.", _is_overdue),
    _QueueGauge("overrunning_gangs", "Backfilled gangs that keep the gang they passed waiting.", _overruns),
    _QueueGauge("longest_wait_seconds", "The wait so far of the gang that has waited longest.", _wait, max),
    _QueueGauge("longest_release_seconds", "The age of the oldest unfinished release.", _release_age, max),
)


@dataclass(frozen=True)
class _Scrape(Collector):
    families: list[GaugeMetricFamily]

    def collect(self) -> list[GaugeMetricFamily]:
        return self.families


class GangGauges:
    def __init__(self, groups: Informer[PodGroup]) -> None:
        self._groups = groups
        self._deleted: list[PodGroup] = []

    def remember_deleted(self, group: PodGroup, now: float) -> None:
        """Keep a deleted group that was just cancelled, so that a short TTL does not hide it from scrapes."""
        self._deleted = [
            known
            for known in (*self._deleted, group)
            if any(_is_recent(gauge.last_at(known), now) for gauge in _GANG_GAUGES)
        ]

    def at(self, now: float, queues: Mapping[str, Queue | None]) -> Collector:
        groups = self._groups.values()
        by_queue: dict[str, list[PodGroup]] = {queue: [] for queue in queues}
        for group in groups:
            by_queue.setdefault(group.queue, []).append(group)
        families = [*_counts(by_queue), *_queue_gauges(by_queue, now), _approvals(by_queue, queues)]
        return _Scrape(
            [
                *families,
                _paused(queues),
                *order_gauges(groups, queues),
                *(self._troubled(gauge, groups, now) for gauge in _GANG_GAUGES),
            ]
        )

    def _troubled(self, gauge: _GangGauge, groups: list[PodGroup], now: float) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"tutti_{gauge.name}", gauge.text, labels=["namespace", "gang", "queue"])
        named = [group for group in (*self._deleted, *groups) if _is_recent(gauge.last_at(group), now)]
        named += filter(gauge.holds, groups)
        for labels in {(group.namespace, group.name, group.queue) for group in named}:
            family.add_metric(labels, 1)
        return family


def node_gauges(records: list[NodeHealth]) -> Collector:
    states = Counter(record.status.state for record in records)
    faulty = states[NodeState.FAULTY]
    return _Scrape(
        [
            GaugeMetricFamily(
                "tutti_suspect_nodes", "Nodes that are suspect or faulty.", states[NodeState.SUSPECT] + faulty
            ),
            GaugeMetricFamily(
                "tutti_faulty_nodes", "Nodes that no gang gets, as they report a fault.", faulty
            ),
        ]
    )


def _counts(by_queue: dict[str, list[PodGroup]]) -> tuple[GaugeMetricFamily, GaugeMetricFamily]:
    gangs = GaugeMetricFamily("tutti_gangs", "Gangs in each phase.", labels=["queue", "phase"])
    waiting = GaugeMetricFamily(
        "tutti_waiting_gangs", "Pending gangs, by reason.", labels=["queue", "reason"]
    )
    for queue, groups in by_queue.items():
        phases = Counter(group.status.phase for group in groups)
        reasons = Counter(group.status.reason for group in groups if group.status.phase is Phase.PENDING)
        for phase in Phase:
            gangs.add_metric([queue, phase.value], phases[phase])
        for reason in Reason:
            waiting.add_metric([queue, reason.value], reasons[reason])
    return gangs, waiting


def _queue_gauges(by_queue: dict[str, list[PodGroup]], now: float) -> Iterator[GaugeMetricFamily]:
    for gauge in _QUEUE_GAUGES:
        family = GaugeMetricFamily(f"tutti_{gauge.name}", gauge.text, labels=["queue"])
        for queue, groups in by_queue.items():
            family.add_metric([queue], gauge.combine([0.0, *(gauge.value(group, now) for group in groups)]))
        yield family


def _approvals(by_queue: dict[str, list[PodGroup]], queues: Mapping[str, Queue | None]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(
        "tutti_evictions_awaiting_approval", "Evictions that somebody must approve.", labels=["queue"]
    )
    for name, groups in by_queue.items():
        # A dry run's notice has no deadline either.
        asks = (queue := queues.get(name)) is not None and queue.spec.eviction_mode is EvictionMode.APPROVAL
        notices = [group.status.notice for group in groups if asks and group.status.notice]
        pods = sum(not group.status.preemption.started for group in groups if group.status.preemption)
        family.add_metric([name], pods + sum(notice.evict_at is None for notice in notices))
    return family


def _paused(queues: Mapping[str, Queue | None]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(
        "tutti_evictions_paused",
        "1 while failed checkpoints keep a queue's evictions paused.",
        labels=["queue"],
    )
    for name, queue in queues.items():
        family.add_metric([name], queue is not None and queue.evictions_paused)
    return family
