"""Which allocations of other writers the fence refuses."""

import pytest

from tests.support.objects import DRIVER, claim, request, resource_slice
from tests.support.virtual import value_of
from tutti.model import names
from tutti.policy.fencing import FenceState


def allocated(name, annotations):
    raw = claim(name, request())
    raw["metadata"]["annotations"] = annotations
    result = {"request": "gpu", "driver": DRIVER, "pool": "n0", "device": "gpu-0"}
    return value_of(raw | {"status": {"allocation": {"devices": {"results": [result]}}}})


@pytest.mark.parametrize("seen", [False, True])
@pytest.mark.parametrize(("annotations", "refused"), [({names.ORDER: "1"}, True), ({}, False)])
def test_a_placeholders_device_is_not_given_again_and_other_pools_are_left_alone(seen, annotations, refused):
    fence, first = FenceState(lambda *_: None), allocated("first", annotations)
    fence.update(None, value_of(resource_slice("n0", 2)))
    if seen:
        fence.update(None, first)
    else:
        fence.let_through(first, 1, now=0)
    assert bool(fence.conflict(allocated("second", annotations), own=False)) == refused
