"""The series of the GPUs that pods outside gangs hold, by the queue that their namespace names."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class OrdinaryPodSeries(Collector):
    """For one leader's term."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._counted_at = clock, clock()
        self._gpus: Mapping[str, float] = {}
        self._seconds: dict[str, float] = {}

    def set(self, gpus: Mapping[str, float]) -> None:
        now = self._clock()
        for queue in {*self._gpus, *gpus}:
            held = self._gpus.get(queue, 0) * max(0.0, now - self._counted_at)
            self._seconds[queue] = self._seconds.get(queue, 0) + held
        self._gpus, self._counted_at = gpus, now

    def collect(self) -> Iterator[Metric]:
        self.set(self._gpus)
        gpus = GaugeMetricFamily(
            "tutti_ordinary_pod_gpus", "GPUs that pods outside gangs hold.", labels=["queue"]
        )
        seconds = CounterMetricFamily(
            "tutti_ordinary_pod_gpu_seconds", "GPU time that pods outside gangs held.", labels=["queue"]
        )
        for queue, total in self._seconds.items():
            gpus.add_metric([queue], self._gpus.get(queue, 0))
            seconds.add_metric([queue], total)
        yield from (gpus, seconds)
