"""Holds and the preemption of ordinary pods, against the real API server and scheduler."""

import pytest

from tests.support.invariants import holds
from tests.support.objects import dra_nodes, gang_job, node, pod, priority_class
from tests.support.waiting import eventually


@pytest.mark.parametrize("dra", [False, True])
async def test_a_pod_is_preempted_and_no_other_gets_its_room(cluster, dra):
    want = {"template": "gpu"} if dra else {"gpus": 1}
    fleet = dra_nodes(1, 2) if dra else [node("n0", gpus=2)]
    await cluster.apply(*fleet, priority_class("high", 1000), priority_class("filler", -10))
    filler = {"priorityClassName": "filler", **want}
    await cluster.apply(*(pod(f"low-{index}", job="low", **filler) for index in range(2)))
    await eventually(lambda: len(cluster.recorder.running("low")) == 2)
    await cluster.apply(*(pod(f"filler-{index}", job="filler", **filler) for index in range(2)))
    before = await cluster.operator.metric("tutti_preempted_pods_total")
    await cluster.apply(gang_job("urgent", 2, priorityClassName="high", **want))
    await cluster.until("urgent", phase="Running")
    assert not cluster.recorder.ever_bound("filler") and not holds(cluster.recorder)
    assert await cluster.operator.metric("tutti_preempted_pods_total") == before + 2

    async def told():
        events = await cluster.events("low-0")
        return [event["message"] for event in events if event["reason"] == "Preempted"]

    assert "/urgent" in (await eventually(told))[0]
