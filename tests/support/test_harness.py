"""The fixtures and the recorder, on which every other test's verdict rests."""

import pytest

from tests.support import objects as make
from tests.support.recorder import Recorder
from tests.support.waiting import consistently, eventually
from tutti.model.names import CLAIM_FINALIZER
from tutti.model.resources import CLAIMS, DEVICE_CLASSES, NODES, PODS, PRIORITY_CLASSES, SLICES


@pytest.mark.parametrize("turn", [1, 2])
async def test_each_test_starts_with_an_empty_cluster(plane, turn):
    for resource in (NODES, SLICES, DEVICE_CLASSES, PODS, CLAIMS):
        assert await plane.client.items(resource) == []
    assert len(await plane.client.items(PRIORITY_CLASSES)) == 2

    await plane.apply(*make.dra_nodes(2, 2), make.priority_class("high", 9), make.job("j", 8, template="gpu"))
    await eventually(lambda: len(plane.recorder.running("j")) == 4 and len(plane.recorder.pods("j")) == 8)
    await consistently(lambda: len(plane.recorder.ever_bound("j")) == 4, seconds=0.2)
    assert len(plane.recorder.devices_held()) == 4


async def allocate(plane, name, **result):
    (claim,) = await plane.apply(make.claim(name))
    result = {"request": "gpu", "driver": make.DRIVER, "pool": "node-0", "device": "gpu-0", **result}
    await plane.patch(claim, {"metadata": {"finalizers": [CLAIM_FINALIZER]}})
    await plane.patch(claim, {"status": {"allocation": {"devices": {"results": [result]}}}}, "status")


async def test_the_recorder_sees_a_device_given_twice_but_allows_admin_access(plane):
    namespace = make.manifest("v1", "Namespace", plane.namespace)
    await plane.patch(namespace, {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    await allocate(plane, "first")
    await allocate(plane, "monitor", adminAccess=True)
    await allocate(plane, "second")
    await eventually(lambda: plane.recorder.overlaps)
    assert plane.recorder.overlaps == ["gpu.nvidia.com/node-0/gpu-0 is in ['first', 'second']"]
    plane.recorder.overlaps.clear()


def test_the_recorder_allows_shares_up_to_a_devices_capacity():
    recorder = Recorder(client=None)
    recorder._on_slice(make.resource_slice("n", 1), gone=False)
    for name, overlaps in (("a", 0), ("b", 0), ("c", 1)):
        share = {"shareID": name, "consumedCapacity": {"memory": "40Gi"}}
        results = [{"driver": make.DRIVER, "pool": "n", "device": "gpu-0", **share}]
        status = {"allocation": {"devices": {"results": results}}}
        recorder._on_claim({"metadata": {"uid": name, "name": name}, "status": status}, gone=False)
        assert len(recorder.overlaps) == overlaps


async def test_waiting_fails_when_it_should():
    with pytest.raises(AssertionError, match="never"):
        await eventually(lambda: False, "never", timeout=0.1)
    values = iter([True, True, False])
    with pytest.raises(AssertionError, match="stopped holding"):
        await consistently(lambda: next(values), seconds=60)
