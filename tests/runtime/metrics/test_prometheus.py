"""The alert rules, the dashboard and the docs against the real metrics, promtool and Prometheus."""

import json
import re
import shutil
import subprocess
from contextlib import closing

import aiohttp
import pytest
import yaml
from aiohttp import test_utils, web
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import ROOT
from tests.support.objects import (
    claim_template,
    device,
    device_class,
    dra_nodes,
    gang_job,
    node,
    pod,
    pod_group,
    resource_slice,
)
from tests.support.waiting import eventually
from tutti.cluster.informer import Informer
from tutti.model.group import PodGroup
from tutti.model.node_health import NodeHealth
from tutti.model.resources import NODE_HEALTHS, POD_GROUPS
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.telemetry import read_gpus
from tutti.sandbox.behaviour import Behaviour, index_of
from tutti.sandbox.pod_status import Stage
from tutti.sandbox.processes import Workspace, free_ports, loopback_environment

RULES = ROOT / "deploy/prometheus/rules.yaml"
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((ROOT / "deploy/grafana/tutti.json").read_text())
MANUAL = (ROOT / "docs/metrics.md").read_text()
QUERIES = [
    *(target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]),
    *(line for line in re.findall(r"```promql\n(.*?)```", MANUAL, re.S)[0].splitlines() if line[0] != "#"),
]


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH; install the package prometheus")


def promtool(*args):
    done = subprocess.run([program("promtool"), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def exported():
    metrics = Metrics()
    metrics.follow(
        Informer(POD_GROUPS, PodGroup.from_json), nodes=Informer(NODE_HEALTHS, NodeHealth.from_json)
    )
    metrics.set_fence_live(True)
    families = text_string_to_metric_families(metrics.render().decode())
    return [family for family in families if family.name.startswith("tutti_")]


@pytest.mark.prometheus
def test_the_rules_pass_their_unit_tests():
    tests = RULES.with_name("rules.test.yaml")
    assert [alert["alert"] for alert in ALERTS if alert["alert"] not in tests.read_text()] == []
    promtool("test", "rules", tests)


@pytest.mark.prometheus
def test_the_dashboards_queries_parse(tmp_path):
    expressions = (re.sub(r"\$__(rate_interval|range)", "5m", query) for query in QUERIES)
    rules = [{"record": f"query:{index}", "expr": query} for index, query in enumerate(expressions)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "queries", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.json")


def test_queries_name_only_real_metrics_and_labels():
    labels = {f"tutti_gang_{state}": {"namespace", "gang", "queue"} for state in ("stranded", "stalled")}
    labels["tutti_gang_order_failed"] = {"namespace", "gang", "queue", "pods", "fitting", "answer"}
    labels |= {sample.name: set(sample.labels) for family in exported() for sample in family.samples}
    for query in (*QUERIES, *(alert["expr"] for alert in ALERTS)):
        used = re.findall(r"\w+(?==~?\")", query) + re.findall(
            r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))
        )
        for name in re.findall(r"tutti_\w+", query):
            assert set(used) <= labels[name], query


def test_the_manual_lists_every_metric():
    names = {family.name + "_total" * (family.type == "counter") for family in exported()}
    assert set(re.findall(r"^\| `(tutti_\w+)`", MANUAL, re.M)) == names


def test_every_alert_has_its_runbook():
    sections = re.findall(r"^## (\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.M)
    assert sections == [alert["alert"] for alert in ALERTS]
    assert [a["annotations"]["runbook"] for a in ALERTS] == [
        f"docs/runbooks.md#{s.lower()}" for s in sections
    ]


async def start_prometheus(workspace, target):
    scrape = {"job_name": "tutti", "honor_labels": True, "static_configs": [{"targets": [target]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [scrape],
    }
    (workspace.folder / "prometheus.json").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = ("--config.file=prometheus.json", "--storage.tsdb.path=data", f"--web.listen-address={address}")
    server = workspace.spawn("prometheus", program("prometheus"), *flags, env=loopback_environment())

    async def ready():
        return "ready to receive web requests" in server.log()

    await server.wait_until(ready)
    return f"http://{address}"


def dcgm_series(namespace):
    """One busy GPU found by UUID, and an idle one by its pod's name. The gang's third has no series."""
    busy = 'UUID="GPU-busy",pod="exporter",namespace="gpu-operator"'
    idle = f'UUID="GPU-idle",pod="exporter",exported_namespace="{namespace}",exported_pod="plugin"'
    return f"""
DCGM_FI_DEV_GPU_UTIL{{{busy}}} 90
DCGM_FI_DEV_GPU_UTIL{{{idle}}} 0
DCGM_FI_DEV_GPU_UTIL{{UUID="GPU-other",namespace="elsewhere",pod="silent"}} 0
DCGM_FI_DEV_POWER_USAGE{{{busy}}} 600
DCGM_FI_DEV_POWER_USAGE{{{idle}}} NaN
DCGM_FI_DEV_XID_ERRORS{{{busy}}} 0
DCGM_FI_DEV_XID_ERRORS{{{idle}}} 79
"""


@pytest.mark.prometheus
async def test_telemetry_is_shown_and_counted_and_stops_nothing(cluster):
    gpu = device("gpu-0", attributes={"uuid": {"string": "GPU-busy"}})
    await cluster.apply(
        *(node("a"), resource_slice("a", [gpu]), device_class(), claim_template(), node("b", gpus=2)),
        pod_group("train", 3, stallTimeout="1s", onStall="Cancel"),
        pod("claim", group="train", template="gpu"),
        *(pod(name, group="train", gpus=1) for name in ("plugin", "silent")),
    )

    async def metrics(_):
        return web.Response(text=dcgm_series(cluster.namespace))

    exporter = web.Application()
    exporter.router.add_get("/metrics", metrics)
    async with test_utils.TestServer(exporter) as server:
        with closing(Workspace()) as workspace:
            url = await start_prometheus(workspace, f"127.0.0.1:{server.port}")
            await cluster.until("train", phase="Running")

            async def scraped():
                return not (await read_gpus(url)).empty

            await eventually(scraped)
            await cluster.operator.restart(f"--prometheus-url={url}/")

            async def counted():
                return await cluster.operator.metric("tutti_idle_gpu_seconds_total") > 0

            await eventually(counted)
    explained = " ".join((await cluster.tutti("explain", "train")).stdout.split())
    evidence = (await cluster.tutti("evidence", "train")).stdout
    for text in (explained, evidence):
        assert "Means of 2 GPUs" in text
        assert "utilization 45%, tensor cores unknown, memory activity unknown, power 600 W." in text
        assert "Idle: 1 GPU, in plugin." in text and "Last XID errors: plugin: 79." in text
    assert "is Running" in explained and "held idle GPUs" in explained


@pytest.mark.prometheus
async def test_prometheus_names_each_stranded_job(cluster):
    """The retried job runs whole again before Prometheus even starts, and is named all the same."""

    def stall_a_worker(pod):
        job = pod["metadata"]["labels"]["test/job"]
        stalls = index_of(pod) == 0 and job != "healthy" and not cluster.recorder.deleted(job)
        return Behaviour(stall=Stage.IMAGE_PULL) if stalls else None

    cluster.kubelet.behaviour = stall_a_worker
    await cluster.apply(
        *dra_nodes(1, 6),
        gang_job("retried", 2, {"grace-period": "3s", "backoff": "0s"}, template="gpu"),
        gang_job("left", 2, {"grace-period": "3s", "on-partial-start": "Alert"}, template="gpu"),
        gang_job("healthy", 2, template="gpu"),
    )
    assert (await cluster.until("retried", phase="Running"))["attempt"] > 1
    with closing(Workspace()) as workspace:
        url = await start_prometheus(workspace, cluster.operator.url.removeprefix("http://"))
        async with aiohttp.ClientSession() as http:

            async def firing():
                async with http.get(f"{url}/api/v1/alerts") as response:
                    alerts = (await response.json())["data"]["alerts"]
                ours = [alert for alert in alerts if alert["labels"].get("namespace") == cluster.namespace]
                assert sorted((a["labels"]["gang"], a["state"]) for a in ours) == [
                    ("left", "firing"),
                    ("retried", "firing"),
                ]
                return ours

            for alert in await eventually(firing):
                assert alert["labels"]["alertname"] == "TuttiGangStranded"
                assert f"{cluster.namespace}/{alert['labels']['gang']}" in alert["annotations"]["summary"]
