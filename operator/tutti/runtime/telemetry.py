"""Reads dcgm-exporter's series from Prometheus, with a few queries a minute for the whole cluster."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable

import aiohttp
import structlog

from tutti.model.raw import Json
from tutti.model.telemetry import GpuReading, Readings

log = structlog.get_logger()

INTERVAL_SECONDS = 60.0
_TIMEOUT = aiohttp.ClientTimeout(total=20)
# Unless the scrape honours labels, `pod` is the exporter's own, and the workload's is `exported_pod`.
_POD_LABELS = (("exported_namespace", "exported_pod"), ("namespace", "pod"))


def _query(function: str, metric: str, labels: str = "UUID") -> str:
    # `and` drops series that have ended within the window, such as those of a GPU's previous pod.
    return f"max by ({labels}) ({function}_over_time(DCGM_FI_{metric}[5m]) and DCGM_FI_{metric})"


_PEAK = _query("max", "DEV_GPU_UTIL", ", ".join(["UUID", *(name for pair in _POD_LABELS for name in pair)]))
_DETAILS = {
    "mean_percent": _query("avg", "DEV_GPU_UTIL"),
    "tensor_active": _query("avg", "PROF_PIPE_TENSOR_ACTIVE"),
    "memory_active": _query("avg", "PROF_DRAM_ACTIVE"),
    "power_watts": _query("avg", "DEV_POWER_USAGE"),
    "xid": _query("last", "DEV_XID_ERRORS"),
}


async def follow_telemetry(url: str, deliver: Callable[[Readings], None]) -> None:
    """Runs for ever. While Prometheus cannot be read, nothing is delivered, and so nothing is known."""
    reported = ""
    while True:
        try:
            readings = await read_gpus(url)
            problem = "it has no series DCGM_FI_DEV_GPU_UTIL with a label UUID" if readings.empty else ""
            deliver(readings)
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
            problem = f"{type(error).__name__}: {error}"
        if problem and problem != reported:
            log.warning("no telemetry from Prometheus", url=url, cause=problem)
        reported = problem
        await asyncio.sleep(INTERVAL_SECONDS)


async def read_gpus(url: str) -> Readings:
    async with aiohttp.ClientSession(timeout=_TIMEOUT, raise_for_status=True) as http:

        async def series(query: str) -> list[tuple[Json, float]]:
            async with http.get(f"{url.rstrip('/')}/api/v1/query", params={"query": query}) as response:
                result = (await response.json())["data"]["result"]
            found = ((each["metric"], float(each["value"][1])) for each in result)
            return [(labels, value) for labels, value in found if "UUID" in labels and math.isfinite(value)]

        at, peaks = time.time(), await series(_PEAK)
        details: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for field, query in _DETAILS.items():
            for labels, value in await series(query):
                details[labels["UUID"]][field] = value
    # A GPU that pods share has a series for each.
    peak: dict[str, float] = {}
    pods: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for labels, value in peaks:
        uuid = labels["UUID"]
        peak[uuid] = max(value, peak.get(uuid, value))
        pods[uuid].update((labels.get(space, ""), labels[pod]) for space, pod in _POD_LABELS if pod in labels)
    return Readings(
        at, (GpuReading(uuid, frozenset(pods[uuid]), peak[uuid], **details[uuid]) for uuid in peak)
    )
