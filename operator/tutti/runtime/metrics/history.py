"""The series that say whether history is being stored."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class HistoryMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.backlog = Gauge("tutti_history_backlog", "Records that wait to be stored.", registry=registry)
        self.failing = Gauge("tutti_history_failing", "1 while history cannot be stored.", registry=registry)
        self.dropped = Counter(
            "tutti_history_dropped_records", "Records that found the backlog full.", registry=registry
        )

    def reset(self) -> None:
        """This replica no longer leads."""
        self.backlog.set(0)
        self.failing.set(0)
