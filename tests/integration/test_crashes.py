"""A kill before and after each write of admission, cancellation and eviction."""

import pytest

from tests.support.crashing import Tripwire
from tests.support.invariants import holds
from tests.support.objects import dra_nodes, gang_job, node, priority_class, queue
from tests.support.waiting import eventually
from tutti.model.resources import CONFIG_MAPS
from tutti.sandbox.pod_status import Stage

pytestmark = pytest.mark.parametrize("after", [False, True], ids=["before", "after"])


HOLDING = ["patch resourceclaims", "allocate", "nominate"]
STOPPING = ["post configmaps", "releasing", "suspend", "requeued", "resume", "resumed"]
RESTART_ON_FAILURE = '[{"event": "PodFailed", "action": "Restart"}]'


async def test_admission(tapped, after):
    writes = ["post podgroups", *HOLDING, *HOLDING, "commit", "ungate", "ungate", "running"]
    count = len(writes)
    await tapped.apply(*dra_nodes(count, 2))
    tapped.proxy.intercept = wire = Tripwire(writes, after=after)
    await tapped.apply(*(gang_job(f"g{n}", 2, template="gpu") for n in range(count)))

    await wire.kill_when_all_are_stopped(tapped)

    for number in range(count):
        await tapped.until(f"g{number}", phase="Running", attempt=1)
    assert len(tapped.recorder.ever_bound()) == 2 * count
    assert not tapped.recorder.deleted()


async def test_cancellation(tapped, after):
    count = len(STOPPING)
    await tapped.apply(*dra_nodes(count, 2))
    settings = {"backoff": "10ms", "policies": RESTART_ON_FAILURE}
    jobs = [gang_job(f"g{n}", 2, settings, template="gpu") for n in range(count)]
    await tapped.apply(*jobs)
    await eventually(lambda: len(tapped.recorder.running()) == 2 * count)
    tapped.proxy.intercept = wire = Tripwire(STOPPING, after=after)
    for pod in tapped.recorder.running()[::2]:
        await tapped.kubelet.stall(pod, Stage.CRASH_LOOP)

    await wire.kill_when_all_are_stopped(tapped)

    for job in jobs:
        await tapped.until(job["metadata"]["name"], phase="Running", attempt=2, retries=1, stopped=[])
        assert not (await tapped.get(job))["status"].get("failed")
    assert len(tapped.recorder.ever_bound()) == 4 * count
    assert len(await tapped.items(CONFIG_MAPS, labelSelector="tutti.dev/evidence-of")) == count


async def test_eviction(tapped, after):
    writes = ["notice", "patch pods", "patch pods", *STOPPING]
    count = len(writes)
    # On a busy machine a shorter notice can end before its annotations are written.
    await tapped.apply(priority_class("high", 1000), queue("default", noticeSeconds=10))
    await tapped.apply(*(node(f"n{n}", gpus=2) for n in range(count)))

    def on_its_node(name, number, settings=None, **spec):
        return gang_job(
            name, 2, settings, gpus=1, nodeSelector={"kubernetes.io/hostname": f"n{number}"}, **spec
        )

    await tapped.apply(*(on_its_node(f"g{n}", n, {"preemptible": "yes"}) for n in range(count)))
    for number in range(count):
        await tapped.until(f"g{number}", phase="Running")
    tapped.proxy.intercept = wire = Tripwire(writes, after=after)
    await tapped.apply(*(on_its_node(f"urgent{n}", n, priorityClassName="high") for n in range(count)))

    await wire.kill_when_all_are_stopped(tapped)

    for number in range(count):
        await tapped.until(f"urgent{number}", phase="Running", attempt=1)
        await tapped.until(f"g{number}", phase="Pending", attempt=2, retries=0, stopped=[])
    await eventually(lambda: len(tapped.recorder.gated()) == 2 * count and not holds(tapped.recorder))
    assert len(tapped.recorder.ever_bound()) == 4 * count
