"""Idle GPU time, and how seldom telemetry is stored."""

import pytest

from tests.support.virtual import VirtualCluster, gpu_nodes
from tutti.cli.report.data import as_data
from tutti.model.heartbeats import Heartbeat
from tutti.model.history.roll_up import roll_up
from tutti.model.telemetry import GpuReading, Readings
from tutti.policy.explaining.gpu_time import GpuTimeReport
from tutti.policy.lifecycle.records import usage_records
from tutti.policy.planner.events import TelemetryRead


def read_for(cluster, minutes, *peaks):
    for minute in range(minutes):
        gpus = [
            GpuReading(pod.uid, frozenset({(pod.namespace, pod.name)}), peak, power_watts=100 + minute)
            for pod, peak in zip(cluster.running("train"), peaks, strict=False)
        ]
        cluster.post(TelemetryRead(Readings(cluster.now, gpus)))
        cluster.advance(60)


@pytest.fixture
def cluster():
    cluster = VirtualCluster(*gpu_nodes(4))
    cluster.submit("train", 4, gpus=1, on_stall="Cancel")
    cluster.advance(60)
    return cluster


def test_only_gpus_known_to_be_idle_count_and_means_are_stored_every_ten_minutes(cluster):
    writes = cluster.status_writes
    read_for(cluster, 60, 0, 4, 100)
    assert (cluster.status_writes - writes, len(cluster.running("train"))) == (6, 4)
    read_for(cluster, 5)
    status = cluster.status("train")
    assert (status.telemetry, status.usage.idle_gpu_seconds) == (None, pytest.approx(2 * 3600))


@pytest.mark.parametrize("stored_as", [list, roll_up])
def test_the_report_has_goodput_without_stalled_time_and_idle_time_beside_it(cluster, stored_as):
    cluster.advance(5340)
    cluster.set_progress("train", heartbeat=Heartbeat("1"), checkpointed_at=cluster.now)
    read_for(cluster, 31, 0)
    assert cluster.status("train").reason == "Stalled"
    records = stored_as(usage_records(cluster.world.gangs["train"].group, cluster.now))
    total = as_data(GpuTimeReport(records, 0, cluster.now + 86400))["total"]
    figures = [total[key] for key in ("usefulGpuHours", "stalledGpuHours", "idleGpuHours", "goodput")]
    assert figures == pytest.approx([6, 2, 0.5, 0.75], abs=0.01)


def test_nothing_is_counted_long_after_prometheus_was_last_read(cluster):
    read_for(cluster, 1, 0)
    cluster.advance(86400)
    cluster.finish("train")
    cluster.advance()
    assert cluster.status("train").usage.idle_gpu_seconds == pytest.approx(900)
