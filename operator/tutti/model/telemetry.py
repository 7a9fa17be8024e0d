"""What dcgm-exporter says of each GPU, and its summary for a gang."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from tutti.model.gang_status import MAX_NAMED, Telemetry

IDLE_BELOW_PERCENT = 5.0


@dataclass(frozen=True, slots=True)
class GpuReading:
    """One GPU over the last five minutes. None is unknown."""

    uuid: str
    pods: frozenset[tuple[str, str]]
    """The namespace and name of the pods that the exporter's labels name."""
    peak_percent: float
    mean_percent: float | None = None
    tensor_active: float | None = None
    memory_active: float | None = None
    power_watts: float | None = None
    xid: float | None = None


class Readings:
    """All GPUs at one time."""

    def __init__(self, at: float, gpus: Iterable[GpuReading]) -> None:
        self.at = at
        self._by_uuid = {gpu.uuid: gpu for gpu in gpus}
        self.empty = not self._by_uuid
        self._by_pod: defaultdict[tuple[str, str], list[GpuReading]] = defaultdict(list)
        for gpu in self._by_uuid.values():
            for pod in gpu.pods:
                self._by_pod[pod].append(gpu)

    def summary(self, namespace: str, uuids_by_pod: Mapping[str, list[str]]) -> Telemetry | None:
        """A pod's GPUs are found by UUID if its claims give any, and else by its name. None if none is."""
        held: dict[GpuReading, str] = {}
        for pod, uuids in uuids_by_pod.items():
            known = [self._by_uuid[uuid] for uuid in uuids if uuid in self._by_uuid]
            held |= dict.fromkeys(known or self._by_pod.get((namespace, pod), []), pod)
        if not held:
            return None
        idle = [pod for gpu, pod in held.items() if gpu.peak_percent < IDLE_BELOW_PERCENT]
        return Telemetry(
            at=self.at,
            gpus=len(held),
            idle_gpus=len(idle),
            idle_pods=tuple(dict.fromkeys(idle))[:MAX_NAMED],
            utilization=_mean(gpu.mean_percent and gpu.mean_percent / 100 for gpu in held),
            tensor_active=_mean(gpu.tensor_active for gpu in held),
            memory_active=_mean(gpu.memory_active for gpu in held),
            power_watts=_mean(gpu.power_watts for gpu in held),
            xid_errors=tuple(f"{pod}: {gpu.xid:.0f}" for gpu, pod in held.items() if gpu.xid)[:MAX_NAMED],
        )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 3) if known else None
