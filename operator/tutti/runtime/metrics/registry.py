"""The operator's Prometheus metrics."""

import time
from collections.abc import Callable, Mapping

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from tutti import __version__
from tutti.cluster.informer import Informer
from tutti.model.group import PodGroup
from tutti.model.node_health import NodeHealth
from tutti.model.queue import Queue
from tutti.runtime.metrics.counters import GangCounters
from tutti.runtime.metrics.gauges import GangGauges, node_gauges
from tutti.runtime.metrics.history import HistoryMetrics
from tutti.runtime.metrics.ordinary_pods import OrdinaryPodSeries

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PASS_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    """All of one replica's series, for the event loop only. Gang series exist only during `follow`."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._clock = clock
        self._replica = replica = CollectorRegistry()
        self._term = CollectorRegistry()
        self._counters = GangCounters(self._term)
        self._gauges: GangGauges | None = None
        self._queues: Informer[Queue] | None = None
        self._nodes: Informer[NodeHealth] | None = None
        self._ordinary_pods = OrdinaryPodSeries(clock)
        self._fence_live: bool | None = None

        ProcessCollector(registry=replica)
        build = Gauge("tutti_build_info", "The operator's version.", ["version"], registry=replica)
        build.labels(__version__).set(1)
        self._leader = Gauge("tutti_leader", "1 on the replica that leads.", registry=replica)
        self.history = HistoryMetrics(replica)
        self._fence = CollectorRegistry()
        Gauge(
            "tutti_fence_live", "1 while the API server calls the device fence.", registry=self._fence
        ).set_function(lambda: bool(self._fence_live))
        self._refusals = Counter(
            "tutti_fence_refusals", "Allocations that the fence refused as conflicting.", registry=replica
        )
        self._overlaps = Counter(
            "tutti_device_overlaps", "Times that two stored claims held one device.", registry=replica
        )
        self._undone = Counter(
            "tutti_undone_placements", "Placements given up before any pod was released.", registry=replica
        )
        self._passes = Histogram(
            "tutti_pass_seconds", "The length of a scheduling pass.", buckets=_PASS_BUCKETS, registry=replica
        )

    def render(self) -> bytes:
        """All series, in Prometheus' text format."""
        text = generate_latest(self._replica)
        if self._gauges is None:
            return text
        now = self._clock()
        stored = {queue.name: queue for queue in self._queues.values()} if self._queues else {}
        self._counters.catch_up(now, stored)
        gauges = self._gauges.at(now, {name: stored.get(name) for name in self._counters.queues})
        text += generate_latest(self._term) + generate_latest(gauges) + generate_latest(self._ordinary_pods)
        if self._nodes:
            text += generate_latest(node_gauges(self._nodes.values()))
        return text if self._fence_live is None else text + generate_latest(self._fence)

    def follow(
        self,
        groups: Informer[PodGroup],
        queues: Informer[Queue] | None = None,
        nodes: Informer[NodeHealth] | None = None,
    ) -> Callable[[], None]:
        """Count what happens to these PodGroups from now until the result is called."""
        gauges = self._gauges = GangGauges(groups)
        self._queues, self._nodes = queues, nodes
        self._ordinary_pods = OrdinaryPodSeries(self._clock)
        self._counters.start(groups.values(), self._clock())

        def changed(old: PodGroup | None, new: PodGroup | None) -> None:
            now = self._clock()
            self._counters.count(old, new, now)
            if old and not new:
                gauges.remember_deleted(old, now)

        def stop() -> None:
            if changed in groups.listeners:
                groups.listeners.remove(changed)
            if self._gauges is gauges:
                self._counters.stop(self._clock())
                self._gauges = self._fence_live = None

        groups.listeners.append(changed)
        return stop

    def set_leader(self, leading: bool) -> None:
        self._leader.set(leading)

    def set_fence_live(self, live: bool) -> None:
        """Set `tutti_fence_live`. The series is absent until then, and so wherever no devices are held."""
        self._fence_live = live

    def set_ordinary_gpus(self, by_queue: Mapping[str, float]) -> None:
        self._ordinary_pods.set(by_queue)

    def count_fence_refusal(self) -> None:
        self._refusals.inc()

    def count_overlap(self) -> None:
        self._overlaps.inc()

    def count_undone_placement(self) -> None:
        self._undone.inc()

    def count_preempted_pods(self, queue: str, pods: int) -> None:
        self._counters.count_preempted_pods(queue, pods)

    def count_eviction(self, queue: str, cause: str, checkpointed: bool) -> None:
        """Count the eviction of a whole gang, or of the surplus of an elastic one."""
        self._counters.count_eviction(queue, cause, checkpointed)

    def observe_pass(self, seconds: float) -> None:
        self._passes.observe(seconds)
