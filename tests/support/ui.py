"""`tutti ui` in this process, on a cluster or on model values, and scenes for it to show."""

import time
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp

from tests.support import objects
from tests.support.commands import recorded_group
from tests.support.history import BatchesInMemory
from tests.support.virtual import value_of
from tests.support.waiting import eventually
from tutti.cli.ui.command import listen
from tutti.cli.ui.follower import Follower
from tutti.cli.ui.server import serving
from tutti.cli.ui.state import ClusterState
from tutti.cluster.client import Client
from tutti.model import names
from tutti.model.fleet import parse_fleet
from tutti.model.node_health import NodeHealth, NodeHealthStatus, NodeState
from tutti.model.raw import format_time
from tutti.model.resources import PODS
from tutti.sandbox.behaviour import Behaviour, index_of
from tutti.sandbox.pod_status import Stage

POOL, RACK = "sandbox.tutti.dev/pool", "sandbox.tutti.dev/rack"
DRA_GPU = objects.DRIVER + names.DEVICE_CLASS_SUFFIX


@asynccontextmanager
async def page_of_cluster(kubeconfig, grace_period="10m", namespace=None):
    """Gives the address, and the client with which the page reads."""
    state = ClusterState(grace_period)
    with listen(0) as listener:
        async with (
            await Client.connect(str(kubeconfig)) as client,
            Follower(client, state, namespace),
            serving(listener, client, state) as address,
        ):
            yield address, client


@asynccontextmanager
async def page_of_values(values, history=None):
    """Gives the address, and the state, whose `update` changes the cluster."""
    state, client = ClusterState("10m"), history or BatchesInMemory()
    client.server = "https://127.0.0.1:6443"
    for value in values:
        state.update(None, value)
    await state.catch_up()
    with listen(0) as listener:
        async with serving(listener, client, state) as address:
            yield address, state


async def fetch(address, method="GET", **headers):
    """The response, with its text as `page`."""
    async with aiohttp.request(method, address, headers=headers) as response:
        response.page = await response.text()
        return response


def running_pod(name, node, **spec):
    raw = objects.pod(name, namespace="ml", nodeName=node, **spec)
    raw["metadata"]["creationTimestamp"] = format_time(0)
    return value_of(raw | {"status": {"phase": "Running"}})


def large_cluster(nodes, *, dra=False):
    """Racks of 20 nodes with 8 GPUs each. Of every 100 nodes, 80 run gangs of 10 pods."""
    now, values = time.time(), [value_of(objects.device_class())]
    troubles = {
        7: {"shortfall": {"since": now - 900, "stranded": True}},
        23: {"stall": {"since": now - 2400}},
    }
    for index in range(nodes):
        name, gang = f"gpu-{index}", f"train-{index // 10}"
        labels = {RACK: f"rack-{index // 20}", "nvidia.com/gpu.product": "H100"}
        node = value_of(objects.node(name, gpus=0 if dra else 8, labels=labels))
        values.append(replace(node, cordoned=index % 500 == 95))
        if dra:
            values.append(value_of(objects.resource_slice(name, 8)))
        if index % 500 == 92:
            values.append(
                NodeHealth(name, status=NodeHealthStatus(state=NodeState.SUSPECT, message="3 strikes"))
            )
        if index % 100 >= 80:
            continue
        if dra:
            values += _pod_with_claim(f"{gang}-{index}", name, gang)
        else:
            values.append(running_pod(f"{gang}-{index}", name, group=gang, gpus=8))
        if index % 10 == 0:
            status = {
                "phase": "Running",
                "admittedAt": now - 3600,
                "usage": {"gpus": 80, "countedAt": now - 3600},
            }
            values.append(
                recorded_group(gang, status | troubles.get(index // 10 % 250, {}), created=now - 4000)
            )
    upgrade = objects.reservation("upgrade", now - 60, now + 3600, nodeSelector={RACK: "rack-9"})
    return [*values, value_of(upgrade)]


def _pod_with_claim(name, node, gang):
    pod, claim = (
        running_pod(name, node, group=gang, claim=name),
        objects.claim(name, objects.request(count=8)),
    )
    claim["metadata"]["namespace"] = "ml"
    results = [
        {"request": "gpu", "driver": objects.DRIVER, "pool": node, "device": f"gpu-{n}"} for n in range(8)
    ]
    status = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": pod.uid}],
    }
    return [pod, value_of(claim | {"status": status})]


async def make_busy(cluster):
    """48 GPUs in every state, three teams, and gangs that run, wait, hang and have been evicted."""
    h100 = {"name": "h100", "nodes": 6, "nodesPerRack": 3, "gpus": {"model": "H100", "count": 4}}
    l40s = {
        "name": "l40s",
        "nodes": 3,
        "nodesPerRack": 3,
        "gpus": {"model": "L40S", "count": 8, "driver": "plugin"},
    }
    await cluster.add_fleet(parse_fleet([{"version": 1, "pools": [h100, l40s]}]))
    cluster.kubelet.behaviour = lambda pod: (
        Behaviour(stall=Stage.IMAGE_PULL)
        if pod["metadata"]["name"].startswith("detector") and index_of(pod) == 2
        else None
    )
    now, flavor = (
        time.time(),
        {"name": "l40s", "nodeSelector": {POOL: "l40s"}, "guaranteed": {objects.GPU: 8}},
    )
    await cluster.apply(
        objects.queue("research", limit={DRA_GPU: 20}),
        objects.queue("vision", parent="research", guaranteed={DRA_GPU: 4}),
        objects.queue("speech", parent="research", guaranteed={DRA_GPU: 12}),
        objects.queue("product", flavors=[flavor], budget={"gpuHours": 5000}, noticeSeconds=0),
        objects.priority_class("urgent", 100),
        objects.reservation("firmware", now - 60, now + 7200, "h100-5", reason="New firmware"),
    )
    await cluster.patch(objects.node("h100-4"), {"spec": {"unschedulable": True}})

    def job(name, size, queue, settings=(), node=None, **spec):
        selector = {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
        return objects.gang_job(name, size, {"queue": queue, **dict(settings)}, **selector, **spec)

    partial = {"grace-period": "1s", "on-partial-start": "Alert", "preemptible": "true"}
    await cluster.apply(
        job("recogniser", 8, "speech", {"expected-duration": "2h"}, template="gpu"),
        job("sweep", 2, "product", {"preemptible": "true"}, "l40s-0", gpus=4),
        job("embedder", 2, "product", {"stall-timeout": "1s", "preemptible": "true"}, "l40s-1", gpus=2),
    )
    for name in ("recogniser", "sweep", "embedder"):
        await cluster.until(name, phase="Running")
    await cluster.apply(
        job("detector", 6, "vision", partial, template="gpu"),
        job(
            "ranker", 2, "product", {"expected-duration": "3h"}, "l40s-0", gpus=4, priorityClassName="urgent"
        ),
    )

    async def has(name, condition):
        return any(
            c["type"] == condition and c["status"] == "True"
            for c in (await cluster.status(name)).get("conditions", ())
        )

    for pod in await cluster.items(PODS, labelSelector=f"{names.POD_GROUP}=embedder"):
        beat = {"metadata": {"annotations": {names.HEARTBEAT_AT: format_time(time.time())}}}
        await cluster.client.patch(PODS.path(cluster.namespace, pod["metadata"]["name"]), beat)
    await eventually(lambda: has("detector", "Stranded"), timeout=120)
    await cluster.apply(
        job("translator", 4, "speech", {"preemptible": "true"}, node="h100-5", template="gpu")
    )
    await cluster.until("ranker", phase="Running", timeout=120)
    await cluster.until("sweep", phase="Pending", attempt=2, timeout=120)
    await cluster.until("translator", reason="Reserved")
    await eventually(lambda: has("embedder", "Stalled"), timeout=120)
