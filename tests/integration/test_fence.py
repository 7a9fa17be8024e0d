"""No device is stored in two claims, and the cluster never depends on the fence."""

import pytest

from tests.support.invariants import allocation_of
from tests.support.objects import DRIVER, claim, dra_nodes, gang_job, manifest, pod
from tests.support.proxy import Pause
from tests.support.waiting import consistently, eventually
from tutti.cluster.client import JSON_PATCH, ApiError
from tutti.model.resources import CLAIMS, VALIDATING_WEBHOOKS
from tutti.runtime.protocol.fence import fence_problem

CONFIGURATION = VALIDATING_WEBHOOKS.path(None, "tutti")


async def allocate(cluster, name, pool, device, **params):
    """Write an allocation as a scheduler would."""
    await cluster.apply(claim(name))
    results = [{"request": "gpu", "driver": DRIVER, "pool": pool, "device": device}]
    status = {"status": {"allocation": {"devices": {"results": results}}}}
    await cluster.client.patch(await cluster.path(claim(name), "status"), status, **params)


async def remove_webhook(cluster, name):
    """The operator is then started anew for the next test, which registers it again."""
    cluster.operator.ordinary = False
    webhooks = (await cluster.client.get(CONFIGURATION))["webhooks"]
    index = [webhook["name"] for webhook in webhooks].index(name)
    await cluster.client.patch(CONFIGURATION, [{"op": "remove", "path": f"/webhooks/{index}"}], JSON_PATCH)
    await eventually(lambda: fence_problem(cluster.client, cluster.namespace))


async def test_a_device_is_refused_to_others_from_the_moment_it_is_placed(tapped):
    tapped.proxy.intercept = pause = Pause(lambda write: write.kind == "allocate")
    await tapped.apply(*dra_nodes(1, 1), gang_job("train", 1, template="gpu"))
    await pause.wait()

    with pytest.raises(ApiError, match="gpu-0"):
        await allocate(tapped, "rival", "node-0", "gpu-0")

    pause.go()
    await tapped.until("train", phase="Running")


async def test_an_allocation_that_was_let_through_counts_before_the_watch_shows_it(tapped):
    await tapped.apply(*dra_nodes(1, 2), gang_job("first", 1, template="gpu"))
    await tapped.until("first", phase="Running")
    (free,) = {"gpu-0", "gpu-1"} - set(allocation_of(tapped.recorder, "first"))
    tapped.proxy.stalled.add("resourceclaims")

    await allocate(tapped, "one", "node-0", free)

    with pytest.raises(ApiError, match=free):
        await allocate(tapped, "two", "node-0", free)


async def test_nothing_is_refused_in_a_pool_where_tutti_has_allocated_nothing(tapped):
    await tapped.apply(*dra_nodes(1, 1))

    await allocate(tapped, "one", "node-0", "gpu-0")
    await allocate(tapped, "two", "node-0", "gpu-0")

    await eventually(lambda: tapped.recorder.overlaps)
    tapped.recorder.overlaps.clear()


async def test_a_deposed_leaders_allocation_is_refused(tapped):
    await tapped.apply(*dra_nodes(1, 1))

    with pytest.raises(ApiError, match="no longer leads"):
        await allocate(tapped, "late", "node-0", "gpu-0", fieldManager="tutti-leader-an-earlier-term")


async def test_an_overlap_is_repaired_and_without_a_fence_gangs_are_only_pinned(tapped):
    await tapped.apply(*dra_nodes(1, 1))
    tapped.proxy.intercept = pause = Pause(lambda write: write.kind == "nominate")
    train = gang_job("train", 1, template="gpu")
    await tapped.apply(train)
    await pause.wait()
    await remove_webhook(tapped, "fence.tutti.dev")

    await allocate(tapped, "rival", "node-0", "gpu-0")

    await eventually(lambda: allocation_of(tapped.recorder, "tutti-placeholder") == ["gpu-0"])
    pause.go()
    assert allocation_of(tapped.recorder, "train") == []
    assert await tapped.operator.metric("tutti_device_overlaps_total") == 1
    third = pod("third", template="gpu")
    await tapped.apply(third)
    await consistently(lambda: not tapped.recorder.ever_bound(), seconds=2)

    async def fence_is_reported_down():
        return "tutti_fence_live 0" in await tapped.operator.metrics_text()

    await tapped.delete(third)
    await eventually(fence_is_reported_down)
    tapped.proxy.writes.clear()
    await tapped.delete(manifest(CLAIMS.api_version, CLAIMS.kind, "rival"))
    await tapped.until("train", phase="Running")
    assert allocation_of(tapped.recorder, "tutti-placeholder") == []
    assert "allocate" not in [write.kind for write in tapped.proxy.writes]
    tapped.recorder.overlaps.clear()


async def test_other_pods_get_their_devices_while_the_operator_is_down(tapped):
    await tapped.apply(*dra_nodes(1, 2), gang_job("train", 1, template="gpu"))
    await tapped.until("train", phase="Running")
    tapped.operator.kill()

    await tapped.apply(pod("other", template="gpu"))

    await eventually(lambda: tapped.recorder.running("other"))
