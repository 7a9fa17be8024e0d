"""The fixtures and the recorder, on which every other test's verdict rests."""

import pytest

from tests.support import objects as make
from tests.support.waiting import consistently, eventually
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
