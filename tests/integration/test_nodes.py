"""Drains and faulty nodes, with the real API server, scheduler and `kubectl drain`."""

import asyncio
import time

from tests.support.commands import tutti
from tests.support.objects import gang_job, node, pod, queue
from tests.support.waiting import eventually
from tutti.model import names
from tutti.model.raw import format_time
from tutti.model.resources import PODS

DRAIN = ("--force", "--ignore-daemonsets", "--timeout=60s")


def nodes_of(cluster, gang):
    return {member["spec"]["nodeName"] for member in cluster.recorder.running(gang)}


async def test_a_drain_waits_for_the_checkpoint_and_moves_the_gang_at_no_cost(cluster):
    job = gang_job("train", 2, {"queue": "team", "max-retries": "0"}, gpus=1, job_spec={"backoffLimit": 0})
    await cluster.apply(*(node(name, gpus=1) for name in "abc"), queue("team", noticeSeconds=600), job)
    await cluster.until("train", phase="Running")
    drained = min(nodes_of(cluster, "train"))
    await cluster.apply(pod("ordinary", nodeName=drained))

    drain = asyncio.create_task(cluster.kubectl("drain", drained, *DRAIN))

    def noticed():
        members = cluster.recorder.running("train")
        return [each for each in members if names.EVICT_AT in each["metadata"].get("annotations", {})][1:]

    await eventually(noticed)
    assert not drain.done()
    for member in cluster.recorder.running("train"):
        saved = {names.CHECKPOINTED_AT: format_time(time.time() + 1)}
        path = PODS.path(cluster.namespace, member["metadata"]["name"])
        await cluster.client.patch(path, {"metadata": {"annotations": saved}})

    assert f"node/{drained} drained" in await drain
    status = await cluster.until("train", phase="Running", attempt=2)
    assert not status.get("retries") and drained not in nodes_of(cluster, "train")
    assert not (await cluster.get(job))["status"].get("failed")


async def test_a_faulty_node_is_not_used_and_stays_suspect_until_it_is_cleared(cluster):
    async def report(status):
        condition = {"type": "AcceleratedHardwareReady", "status": status}
        now = (await cluster.get(node("a")))["status"]["conditions"]
        others = [each for each in now if each["type"] != condition["type"]]
        await cluster.patch(node("a"), {"status": {"conditions": [*others, condition]}}, "status")

    async def states():
        return {
            each["name"]: each["state"]
            for each in (await tutti(cluster, "nodes", "-o", "json")).data["nodes"]
        }

    async def until(expected):
        async def check():
            assert await states() == expected
            return True

        await eventually(check)

    await cluster.apply(node("a", gpus=1), node("b", gpus=1))
    await report("False")
    await until({"a": "Faulty"})
    await cluster.apply(gang_job("train", 2, gpus=1))
    status = await cluster.until("train", reason="InsufficientCapacity")
    assert "node health (a: condition AcceleratedHardwareReady is False)" in status["message"]

    await report("True")
    await cluster.until("train", phase="Running")
    await until({"a": "Suspect"})
    await cluster.operator.restart()

    async def counted():
        return await cluster.operator.metric("tutti_suspect_nodes") == 1

    await eventually(counted)
    assert "Suspect, and so used last: 1 GPU on a" in (await tutti(cluster, "inventory")).out

    await tutti(cluster, "nodes", "clear", "a")
    await until({})


async def test_a_drain_that_was_put_off_ends_once_the_operator_is_down(cluster):
    job = gang_job("train", 2, {"queue": "team"}, gpus=1)
    await cluster.apply(*(node(name, gpus=1) for name in "ab"), queue("team", noticeSeconds=600), job)
    await cluster.until("train", phase="Running")
    drain = asyncio.create_task(cluster.kubectl("drain", "a", *DRAIN))

    async def noticed():
        return (await cluster.status("train")).get("stopNotices")

    await eventually(noticed)
    cluster.operator.kill()
    assert "node/a drained" in await drain
