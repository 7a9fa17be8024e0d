from tests.fit.bench import allocated, mig_slice, parse
from tests.support import objects as make
from tutti.fit.devices.allocations import DeviceAllocations
from tutti.model.claims import DeviceId


def grant(*devices, **result):
    return parse(allocated("claim", "n0", *devices, **result)).allocation


def allocations_of(raw=None):
    allocations = DeviceAllocations()
    allocations.update_slice(None, raw and parse(raw))
    return allocations


def test_a_device_has_one_claim_even_before_its_slice_is_seen():
    allocations, device = allocations_of(), DeviceId(make.DRIVER, "n0", "gpu-0")
    allocations.set("a", grant("gpu-0", "gpu-1"))
    assert allocations.conflict("b", grant("gpu-0")) == f"device {device} is allocated to another claim"
    assert allocations.conflict("a", grant("gpu-0")) is None
    assert not allocations.is_free(device)
    allocations.set("a", grant("gpu-1"))
    assert allocations.is_free(device)


def test_an_overlap_keeps_the_device_taken_until_both_let_go():
    allocations = allocations_of()
    for uid in "ab":
        allocations.set(uid, grant("gpu-0"))
    assert allocations.conflicting("c", grant("gpu-0")) == {"a", "b"}
    allocations.drop("a")
    assert allocations.conflicting("c", grant("gpu-0")) == {"b"}
    allocations.drop("b")
    allocations.drop("b")
    assert allocations.conflict("c", grant("gpu-0")) is None


def test_admin_access_conflicts_with_nothing():
    allocations = allocations_of()
    allocations.set("monitor", grant("gpu-0", adminAccess=True))
    assert allocations.conflict("a", grant("gpu-0")) is None
    allocations.set("a", grant("gpu-0"))
    assert allocations.conflict("second-monitor", grant("gpu-0", adminAccess=True)) is None


def test_partitions_conflict_through_their_counters():
    allocations = allocations_of(mig_slice("n0", cards=2))
    allocations.set("a", grant("c0-1g-0"))
    allocations.set("b", grant("c0-1g-5"))
    assert "card-0/slot-0" in allocations.conflict("c", grant("c0-3g-0"))
    assert allocations.conflicting("c", grant("c0-gp-0")) == {"a", "b"}
    assert allocations.conflict("c", grant("c0-1g-1", "c1-gp-0")) is None
    assert not allocations.is_free(DeviceId(make.DRIVER, "n0", "c0-gp-0"))


def test_shares_conflict_only_beyond_the_capacity():
    def share(memory):
        return grant("gpu-0", shareID="id", consumedCapacity={"memory": memory})

    allocations = allocations_of(
        make.resource_slice("n0", [make.device("gpu-0", allowMultipleAllocations=True)])
    )
    allocations.set("a", share("50Gi"))
    assert allocations.conflict("b", share("30Gi")) is None
    assert "too little memory" in allocations.conflict("b", share("31Gi"))
    assert allocations.conflict("b", grant("gpu-0"))
