"""Counters and histograms, taken from the differences between stored states of each PodGroup."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram

from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.names import DEFAULT_QUEUE
from tutti.model.phases import EVICTIONS, FINISHED, Cause, Phase, Stage

# Anybody may name a queue that does not exist, so the series of an unused one are dropped in the end.
FORGET_QUEUE_SECONDS = 3600
_WAIT_BUCKETS = (0.5, 1, 2.5, 5, 15, 30, 60, 300, 900, 1800, 3600, 4 * 3600, 12 * 3600, 24 * 3600, 72 * 3600)
_STEP_BUCKETS = (1, 2.5, 5, 10, 20, 30, 45, 60, 120, 300, 600, 1200, 1800, 3600)
_NEW = PodGroupStatus()

GpuSeconds = tuple[float, ...]
"""GPU seconds that were allocated, stranded, lost, stalled, idle, and kept while nodes were awaited."""


def gpu_seconds(status: PodGroupStatus, now: float) -> GpuSeconds:
    """The stored totals, and what has accrued since they were written."""
    usage = status.usage
    elapsed = max(0.0, now - usage.counted_at) if usage.counted_at is not None else 0.0
    accrued, awaiting = usage.gpus * elapsed, status.awaiting_gpus * elapsed
    stranded = accrued if status.shortfall and status.shortfall.stranded else 0.0
    return (
        usage.allocated_gpu_seconds + accrued + awaiting,
        usage.stranded_gpu_seconds + stranded,
        usage.lost_gpu_seconds,
        usage.stalled_gpu_seconds + (accrued if status.stall else 0.0),
        usage.idle_gpu_seconds + status.idle_gpu_seconds_until(now),
        usage.awaiting_gpu_seconds + awaiting,
    )


@dataclass(slots=True)
class _CountedGang:
    group: PodGroup
    counted: GpuSeconds
    """High-water marks: a scrape can count a little further than the write that follows it."""


class GangCounters:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._series: list[tuple[Counter | Histogram, list[tuple[str, ...]]]] = []
        self._registry = registry
        self._gangs: dict[str, _CountedGang] = {}
        self._used_at: dict[str, float | None] = {}
        self._since = 0.0

        self._gpu_seconds = (
            self._counter("allocated_gpu_seconds", "GPU time that gangs held."),
            self._counter("stranded_gpu_seconds", "GPU time held by gangs stranded below their minimum."),
            self._counter(
                "lost_gpu_seconds", "GPU time since the last checkpoint, at evictions and restarts."
            ),
            self._counter(
                "stalled_gpu_seconds", "GPU time held by stalled gangs since their last heartbeat."
            ),
            self._counter(
                "idle_gpu_seconds", "GPU time that gangs held while telemetry showed the GPU idle."
            ),
            self._counter("awaiting_gpu_seconds", "GPU time kept idle for gangs that awaited more nodes."),
        )
        self._finished = self._counter("gangs_finished", "Gangs that ended.", "outcome", FINISHED)
        self._stopped = self._counter("attempts_stopped", "Attempts that were stopped.", "cause", Cause)
        self._retries = self._counter("retries", "Retries that gangs spent.")
        self._evictions = self._counter(
            "evictions", "Evictions of gangs or their surplus.", "cause", EVICTIONS
        )
        self._unsaved = self._counter("evictions_without_checkpoint", "Evictions with no fresh checkpoint.")
        self._preempted = self._counter("preempted_pods", "Ordinary pods that were preempted for its gangs.")
        self._to_admission = self._histogram("time_to_admission", "The wait for admission.", _WAIT_BUCKETS)
        self._to_whole = self._histogram(
            "time_to_full_membership", "From admission until the minimum runs.", _STEP_BUCKETS
        )
        self._to_release = self._histogram(
            "cancel_to_release", "From a stop until the pods are gone and the devices free.", _STEP_BUCKETS
        )

    @property
    def queues(self) -> Collection[str]:
        return self._used_at.keys()

    def start(self, groups: Iterable[PodGroup], now: float) -> None:
        """Start counting from these states. What happened before was an earlier leader's to count."""
        self._since = now
        self._gangs = {group.uid: _CountedGang(group, gpu_seconds(group.status, now)) for group in groups}

    def stop(self, now: float) -> None:
        self.catch_up(now)
        self._gangs = {}

    def count(self, old: PodGroup | None, new: PodGroup | None, now: float) -> None:
        if new is None:
            if old and (gang := self._gangs.pop(old.uid, None)):
                self._accrue(gang, now)
            return
        self._use_series(new.queue)
        if gang := self._gangs.get(new.uid):
            before, gang.group = gang.group.status, new
        else:
            # An older gang that turns up late, as from a slow first listing, brings history with it.
            before = _NEW if new.created >= int(self._since) else new.status
            gang = self._gangs[new.uid] = _CountedGang(new, gpu_seconds(before, now))
        self._accrue(gang, now)
        self._count_start(new.queue, before, new.status, now)
        self._count_end(new.queue, before, new.status, now)

    def catch_up(self, now: float, stored_queues: Iterable[str] = ()) -> None:
        """Count the GPU time since the last writes, and drop the series of queues long unused."""
        for gang in self._gangs.values():
            self._accrue(gang, now)
        for queue in (DEFAULT_QUEUE, *stored_queues):
            self._use_series(queue)
        for queue, used_at in list(self._used_at.items()):
            if used_at is None:
                self._used_at[queue] = now
            elif now - used_at > FORGET_QUEUE_SECONDS:
                self._drop_series(queue)

    def count_preempted_pods(self, queue: str, pods: int) -> None:
        self._use_series(queue)
        self._preempted.labels(queue).inc(pods)

    def count_eviction(self, queue: str, cause: str, checkpointed: bool) -> None:
        self._use_series(queue)
        self._evictions.labels(queue, cause).inc()
        if not checkpointed:
            self._unsaved.labels(queue).inc()

    def _accrue(self, gang: _CountedGang, now: float) -> None:
        queue, totals = gang.group.queue, gpu_seconds(gang.group.status, now)
        self._use_series(queue)
        if totals != gang.counted:
            for counter, total, counted in zip(self._gpu_seconds, totals, gang.counted, strict=True):
                if total > counted:
                    counter.labels(queue).inc(total - counted)
            gang.counted = tuple(map(max, totals, gang.counted))

    def _count_start(self, queue: str, old: PodGroupStatus, new: PodGroupStatus, now: float) -> None:
        if new.admitted_at is None:
            return
        admitted = new.admitted_at != old.admitted_at
        if admitted:
            waited = new.usage.waited_seconds - old.usage.waited_seconds
            self._to_admission.labels(queue).observe(max(0.0, waited))
        if new.phase is Phase.RUNNING and (admitted or old.phase is Phase.ADMITTED):
            whole = (
                c.last_transition_time for c in new.conditions if (c.type, c.status) == ("Whole", "True")
            )
            self._to_whole.labels(queue).observe(max(0.0, next(whole, now) - new.admitted_at))

    def _count_end(self, queue: str, old: PodGroupStatus, new: PodGroupStatus, now: float) -> None:
        if (old.release and old.release.since) != (new.release and new.release.since):
            if old.release:
                since = old.release.since
                released = (e.at for e in new.timeline if e.stage is Stage.RELEASED and e.at >= since)
                self._to_release.labels(queue).observe(max(0.0, next(released, now) - since))
            if new.release:
                self._stopped.labels(queue, new.release.cause).inc()
        if new.retries > old.retries:
            self._retries.labels(queue).inc(new.retries - old.retries)
        if new.phase in FINISHED and new.phase is not old.phase:
            self._finished.labels(queue, new.phase).inc()

    def _counter(self, name: str, text: str, label: str = "", values: Iterable[str] = ()) -> Counter:
        labels = ["queue", label] if label else ["queue"]
        counter = Counter(f"tutti_{name}", text, labels, registry=self._registry)
        self._series.append((counter, [(value,) for value in sorted(values)] or [()]))
        return counter

    def _histogram(self, name: str, text: str, buckets: tuple[float, ...]) -> Histogram:
        histogram = Histogram(
            f"tutti_{name}_seconds", text, ["queue"], buckets=buckets, registry=self._registry
        )
        self._series.append((histogram, [()]))
        return histogram

    def _use_series(self, queue: str) -> None:
        """Create the queue's series at zero: `increase` misses the first step of one that starts higher."""
        if queue not in self._used_at:
            for metric, variants in self._series:
                for labels in variants:
                    metric.labels(queue, *labels)
        self._used_at[queue] = None

    def _drop_series(self, queue: str) -> None:
        del self._used_at[queue]
        for metric, variants in self._series:
            for labels in variants:
                metric.remove(queue, *labels)
