"""What heartbeats cost the real operator."""

import asyncio

from tests.support.objects import gang_job, node
from tutti.model import names
from tutti.model.resources import PODS

BEATS = 30


async def test_a_heartbeat_starts_no_pass(cluster):
    await cluster.apply(node("a", gpus=1), gang_job("train", 1, gpus=1))
    await cluster.until("train", phase="Running")
    (pod,) = await cluster.items(PODS)
    path = PODS.path(cluster.namespace, pod["metadata"]["name"])
    before = await cluster.operator.metric("tutti_pass_seconds_count")
    for step in range(BEATS):
        await cluster.client.patch(path, {"metadata": {"annotations": {names.HEARTBEAT_AT: str(step)}}})
        await asyncio.sleep(0.05)
    # The gang's start and the operator's own timers may still bring a few.
    assert await cluster.operator.metric("tutti_pass_seconds_count") - before < BEATS / 3
