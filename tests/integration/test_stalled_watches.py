"""A silent watch proves nothing: no device is held on it, and it is replaced."""

import pytest

from tests.integration.test_fence import CONFIGURATION, allocate, remove_webhook
from tests.support.invariants import allocation_of
from tests.support.objects import dra_nodes, gang_job, node, pod_group, queue, resource_slice
from tests.support.waiting import eventually
from tutti.model.resources import QUEUES
from tutti.runtime.protocol.fence import fence_problem

# Python imports this at start.
SHORT_TIMES = """
from tutti.cluster import informer
from tutti.policy import fencing

fencing.REQUEST_TIMEOUT_SECONDS = 0.5
informer.STALL_SECONDS = 2.0
"""


async def fence_is_live(cluster):
    return not await fence_problem(cluster.client, cluster.namespace)


async def submit_to_a_missing_queue(tapped, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SHORT_TIMES)
    await tapped.apply(*dra_nodes(1, 1))
    await tapped.operator.start(env={"PYTHONPATH": str(tmp_path)})
    await tapped.apply(gang_job("train", 1, {"queue": "late"}, template="gpu"))
    await tapped.until("train", reason="QueueNotFound")


@pytest.mark.parametrize("fence_sees_it", [True, False])
async def test_a_device_that_was_taken_during_a_stall_is_not_given_to_a_gang(tapped, tmp_path, fence_sees_it):
    await submit_to_a_missing_queue(tapped, tmp_path)
    tapped.proxy.stalled.add("resourceclaims")
    if fence_sees_it:
        await allocate(tapped, "plain", "node-0", "gpu-0")
        # The fence reads the claim, finds the watch behind, and has it replaced.
        await eventually(lambda: "the watch has stalled" in tapped.operator.log())
    else:
        webhooks = (await tapped.client.get(CONFIGURATION))["webhooks"]
        await remove_webhook(tapped, "fence.tutti.dev")
        await allocate(tapped, "plain", "node-0", "gpu-0")
        await tapped.client.patch(CONFIGURATION, {"webhooks": webhooks})
        await eventually(lambda: fence_is_live(tapped))

    await tapped.apply(
        {
            "apiVersion": QUEUES.api_version,
            "kind": "Queue",
            "metadata": {"name": "late"},
            "spec": {"namespaceSelector": {}},
        }
    )

    await tapped.until("train", reason="InsufficientCapacity")
    assert allocation_of(tapped.recorder, "train") == []
    assert not tapped.recorder.overlaps


@pytest.mark.parametrize("resource", ["nodes", "resourceslices"])
async def test_no_gang_starts_on_what_was_withdrawn_during_a_stall(tapped, tmp_path, resource):
    await submit_to_a_missing_queue(tapped, tmp_path)
    tapped.proxy.stalled.add(resource)
    if resource == "nodes":
        await tapped.patch(node("node-0"), {"spec": {"unschedulable": True}})
    else:
        await tapped.delete(resource_slice("node-0", 1))

    await tapped.apply(queue("late"))

    async def waits_for_room():
        assert (await tapped.status("train"))["reason"] in ("NoMatchingNodes", "NoMatchingDevices")
        return True

    await eventually(waits_for_room)
    assert tapped.recorder.gated("train") and (await tapped.status("train"))["attempt"] == 1
    assert "admittedAt" not in await tapped.status("train")


async def test_no_job_is_stopped_for_a_size_that_it_no_longer_has(tapped, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SHORT_TIMES)
    await tapped.apply(node("n", gpus=2))
    await tapped.operator.start(env={"PYTHONPATH": str(tmp_path)})
    train = gang_job("train", 2, {"grace-period": "5m", "on-partial-start": "Cancel"}, gpus=1)
    await tapped.apply(train)
    await tapped.until("train", phase="Running")
    await tapped.patch(train, {"metadata": {"annotations": {"tutti.dev/grace-period": "1s"}}})

    async def has_short_grace():
        return (await tapped.get(pod_group("train", 2)))["spec"]["gracePeriod"] == "1s"

    await eventually(has_short_grace)
    tapped.proxy.stalled.add("jobs")

    await tapped.patch(train, {"spec": {"parallelism": 1, "completions": 1}})

    await eventually(lambda: "the watch has stalled" in tapped.operator.log())
    await tapped.until("train", phase="Running", attempt=1, shortfall=None)
    assert not (await tapped.get(train))["spec"]["suspend"]
