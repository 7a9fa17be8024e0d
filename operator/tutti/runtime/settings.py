"""The operator's settings."""

from dataclasses import dataclass, field

from tutti.model.health_signals import HealthSignals


@dataclass(frozen=True)
class Settings:
    namespace: str
    """Where the operator keeps its Lease, and where it sends its dry runs."""
    hold_devices: bool = True
    """Allocate a gang's DRA devices before ungating it. If false, pods are only pinned to their nodes."""
    restarts_per_minute: float = 10
    """Retries that may begin each minute in the whole cluster."""
    backstop_seconds: float = 6
    """How long the scheduler may refuse an ungated member before Tutti steps in."""
    prometheus_url: str = ""
    """The Prometheus that has dcgm-exporter's series. If empty, no telemetry is read."""
    health_signals: HealthSignals = field(default_factory=HealthSignals)
    """What reports a node's faults and maintenance."""
    placeholder_image: str = "registry.k8s.io/pause:3.10"
    """The image of placeholder pods. It must run as any user, and do nothing."""
    grace_period: str = "10m"
    """In observe mode: the grace period of gangs that state none."""
    usage_half_life_seconds: float = 0
    """In how long a queue's past use fades by half. With 0, only present use counts in the fair share."""
    history_retention_seconds: float = 400 * 86400
    """How long a record of history is kept after its end."""
