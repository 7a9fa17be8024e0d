"""A kill before and after each write of an undo, a cancellation for good, and the eviction of a surplus."""

import pytest

from tests.support.crashing import Tripwire
from tests.support.invariants import holds
from tests.support.objects import dra_nodes, gang_job, pod, pod_group, priority_class, queue
from tests.support.proxy import failure
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("after", [False, True], ids=["before", "after"])


def on_node(number):
    return {"template": "gpu", "nodeSelector": {"kubernetes.io/hostname": f"node-{number}"}}


async def test_undo(tapped, after):
    # The second "withdraw" is the pod's link to the copy of its claim.
    undoing = ["withdraw", "patch resourceclaims", "deallocate", "patch resourceclaims"]
    writes = [*undoing, "withdraw", "delete resourceclaims"]
    count, wire, refused = len(writes), Tripwire(writes, after=after), set()

    async def refuse_the_commit(write):
        gang = write.name.partition("-")[0]
        if gang in refused:
            return await wire(write)
        if write.kind != "commit":
            return await write.send()
        refused.add(gang)
        return failure(403)

    await tapped.apply(*dra_nodes(count, 1))
    tapped.proxy.intercept = refuse_the_commit
    await tapped.apply(*(gang_job(f"g{n}", 1, **on_node(n)) for n in range(count)))

    await wire.kill_when_all_are_stopped(tapped)

    for number in range(count):
        await tapped.until(f"g{number}", phase="Running", attempt=1)
    await eventually(lambda: len(tapped.recorder.devices_held()) == count)
    assert not tapped.recorder.deleted()


async def test_cancellation_for_good(tapped, after):
    """The first gangs are Jobs, which are suspended. The others are bare pods, which are deleted."""
    of_jobs = ["post configmaps", "releasing", "suspend", "cancelled"]
    writes = [*of_jobs, "delete pods", "delete pods"]
    count, stall = len(writes), {"sandbox.tutti.dev/stall": "image-pull"}
    settings, one_stalls = (
        {"grace-period": "2s", "on-partial-start": "Cancel"},
        stall | {"sandbox.tutti.dev/indexes": "0"},
    )
    jobs = [gang_job(f"g{n}", 2, settings, pod_annotations=one_stalls, **on_node(n)) for n in range(4)]
    await tapped.apply(*dra_nodes(count, 2))
    tapped.proxy.intercept = wire = Tripwire(writes, after=after)
    await tapped.apply(*jobs)
    for n in range(len(jobs), count):
        await tapped.apply(
            pod(f"g{n}-0", group=f"g{n}", annotations=stall, **on_node(n)),
            pod(f"g{n}-1", group=f"g{n}", **on_node(n)),
            pod_group(f"g{n}", 2, gracePeriod="2s", onPartialStart="Cancel"),
        )

    await wire.kill_when_all_are_stopped(tapped)

    for number in range(count):
        await tapped.until(f"g{number}", phase="Cancelled", reason="PartialStart", attempt=1)
    await eventually(lambda: not tapped.recorder.pods() and not tapped.recorder.devices_held())
    assert all([(await tapped.get(job))["spec"]["suspend"] for job in jobs])


async def test_eviction_of_a_surplus(tapped, after):
    # The second "notice" records the eviction, and the second patch takes the pod off its Job's books.
    writes = ["notice", "patch pods", "post configmaps", "notice", "patch pods", "delete pods"]
    count, settings = len(writes), {"min-member": 1, "preemptible": "yes"}
    jobs = [gang_job(f"g{n}", 2, settings, **on_node(n)) for n in range(count)]
    await tapped.apply(priority_class("high", 1000), queue("default", noticeSeconds=3), *dra_nodes(count, 2))
    await tapped.apply(*jobs)
    await eventually(lambda: len(tapped.recorder.running()) == 2 * count)
    tapped.proxy.intercept = wire = Tripwire(writes, after=after)
    await tapped.apply(
        *(gang_job(f"urgent{n}", 1, priorityClassName="high", **on_node(n)) for n in range(count))
    )

    await wire.kill_when_all_are_stopped(tapped)

    for number, job in enumerate(jobs):
        await tapped.until(f"urgent{number}", phase="Running", attempt=1)
        await tapped.until(f"g{number}", phase="Running", attempt=1, notice=None)
        assert len(tapped.recorder.running(f"g{number}")) == len(tapped.recorder.deleted(f"g{number}")) == 1
        assert not (await tapped.get(job))["status"].get("failed")
    await eventually(lambda: len(tapped.recorder.gated()) == count and not holds(tapped.recorder))
