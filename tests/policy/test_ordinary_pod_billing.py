"""The history records of the pods outside gangs, through changes, kills and outages."""

import math
import random

import pytest

from tests.support.objects import manifest, node, pod, queue
from tests.support.virtual import START, VirtualCluster
from tutti.cli.report import data, tables
from tutti.model import names
from tutti.model.history.ordinary_pods import LastLeader
from tutti.model.history.records import ORDINARY_PODS, latest
from tutti.model.raw import format_time
from tutti.policy.explaining.gpu_time import GpuTimeReport

MODEL = "nvidia.com/gpu.product"


class Billed(VirtualCluster):
    """Stores records as the recorder does."""

    def __init__(self):
        nodes = (node(model, gpus=64, labels={MODEL: model}) for model in ("H100", "L4"))
        super().__init__(*nodes, queue("team"))
        self.records = []
        self.label("team")
        self.ordinary_pods.resume(LastLeader([], lambda at: at, math.inf))

    def label(self, name):
        self.apply(manifest("v1", "Namespace", "default", labels={names.QUEUE: name} if name else {}))

    def start(self, name, gpus, model="H100", **more):
        status = {"phase": "Running", "startTime": format_time(self.now)}
        self.apply(pod(name, gpus=gpus, nodeName=model, **more) | {"status": status})

    def run(self, seconds):
        self.advance(seconds)
        self.records += (written := self.ordinary_pods.take_unwritten())
        return written

    def come_back(self, killed_at):
        self.restart()
        left_open = [record for record in latest(self.records) if record.open]
        self.ordinary_pods.resume(LastLeader(left_open, lambda at: max(at, killed_at), killed_at - 20))

    def report(self, since=None, until=None):
        self.ordinary_pods.recount(self.now)
        self.run(0)
        return GpuTimeReport(latest(self.records), since, until or self.now)

    def seconds(self, grouping, **period):
        return {total.name: round(total.held * 3600, 1) for total in self.report(**period).by(grouping)}


def test_gpus_are_billed_by_model_to_the_queue_that_the_namespace_named_at_the_time():
    cluster = Billed()
    cluster.start("a", 2)
    cluster.start("b", 1, "L4")
    cluster.start("cpu", 0)
    cluster.start("elsewhere", 8, namespace="other")
    cluster.run(1000)
    cluster.label("next")
    cluster.run(500)
    cluster.remove("Pod", "a")
    cluster.run(500)
    cluster.label(None)
    cluster.run(500)
    assert cluster.seconds("queue") == {"team": 3000, "next": 2000}
    assert cluster.seconds("gpu_model") == {"H100": 3000, "L4": 2000}
    assert cluster.seconds("namespace", since=START + 1500) == {"default": 500}
    assert not any(record.open for record in latest(cluster.records))


def test_the_report_has_a_row_for_them_and_counts_no_job(capsys):
    cluster = Billed()
    cluster.start("a", 2)
    cluster.run(3600)
    report = cluster.report()
    (row,) = data.as_data(report)["jobs"]
    assert (row["name"], row["heldGpuHours"], row["jobs"], report.total.jobs) == (ORDINARY_PODS, 2, 0, 0)
    tables.show(report)
    assert f"default/{ORDINARY_PODS}" in capsys.readouterr().out


def test_a_thousand_short_pods_make_few_records_and_steady_ones_none():
    cluster = Billed()
    for index in range(1000):
        cluster.start(f"short-{index}", 1)
        cluster.run(2)
        cluster.remove("Pod", f"short-{index}")
        cluster.run(1)
    assert cluster.seconds("queue") == {"team": 2000} and len(latest(cluster.records)) == 10
    cluster.start("steady", 1)
    cluster.run(1)
    cluster.start("cpu", 0)
    assert not cluster.run(3600)


@pytest.mark.parametrize("seed", range(10))
def test_kills_and_outages_neither_lose_nor_double_time(seed):
    """A pod that ends in an outage is billed until the kill, as nothing shows for how long it ran on."""
    cluster, dice, running, expected = Billed(), random.Random(seed), {}, 0.0

    def start(name):
        running[name] = dice.randint(1, 4), cluster.now
        cluster.start(name, running[name][0], dice.choice(["H100", "L4"]))

    def end(at):
        name = dice.choice(sorted(running))
        cluster.remove("Pod", name)
        gpus, since = running.pop(name)
        return gpus * (at - since)

    for step in range(40):
        if running and dice.random() < 0.4:
            expected += end(cluster.now)
        else:
            start(f"pod-{step}")
        cluster.run(dice.randint(1, 400))
        if dice.random() < 0.3:
            killed_at = cluster.now
            expected += end(killed_at) if running else 0
            cluster.now += dice.randint(1, 2000)
            start(f"unseen-{step}")
            cluster.now += dice.randint(1, 2000)
            cluster.come_back(killed_at)
            cluster.run(1)
    expected += sum(gpus * (cluster.now - since) for gpus, since in running.values())
    assert cluster.seconds("queue") == {"team": pytest.approx(expected, abs=1)}
