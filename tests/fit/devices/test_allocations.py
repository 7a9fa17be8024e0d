from tests.fit.bench import allocated, mig_slice, parse
from tests.support import objects as make
from tutti.fit.devices.allocations import DeviceAllocations
from tutti.model.claims import DeviceId


def grant(*devices, **result):
    return parse(allocated("claim", "n0", *devices, **result)).allocation


def ledger_of(raw=None):
    ledger = DeviceAllocations()
    ledger.update_slice(None, raw and parse(raw))
    return ledger


def test_a_device_has_one_claim_even_before_its_slice_is_seen():
    ledger, device = ledger_of(), DeviceId(make.DRIVER, "n0", "gpu-0")
    ledger.set("a", grant("gpu-0", "gpu-1"))
    assert ledger.conflict("b", grant("gpu-0")) == f"device {device} is allocated to another claim"
    assert ledger.conflict("a", grant("gpu-0")) is None
    assert not ledger.is_free(device)
    ledger.set("a", grant("gpu-1"))
    assert ledger.is_free(device)


def test_an_overlap_keeps_the_device_taken_until_both_let_go():
    ledger = ledger_of()
    for uid in "ab":
        ledger.set(uid, grant("gpu-0"))
    assert ledger.conflicting("c", grant("gpu-0")) == {"a", "b"}
    ledger.drop("a")
    assert ledger.conflicting("c", grant("gpu-0")) == {"b"}
    ledger.drop("b")
    ledger.drop("b")
    assert ledger.conflict("c", grant("gpu-0")) is None


def test_admin_access_conflicts_with_nothing():
    ledger = ledger_of()
    ledger.set("monitor", grant("gpu-0", adminAccess=True))
    assert ledger.conflict("a", grant("gpu-0")) is None
    ledger.set("a", grant("gpu-0"))
    assert ledger.conflict("second-monitor", grant("gpu-0", adminAccess=True)) is None


def test_partitions_conflict_through_their_counters():
    ledger = ledger_of(mig_slice("n0", cards=2))
    ledger.set("a", grant("c0-1g-0"))
    ledger.set("b", grant("c0-1g-5"))
    assert "card-0/slot-0" in ledger.conflict("c", grant("c0-3g-0"))
    assert ledger.conflicting("c", grant("c0-gp-0")) == {"a", "b"}
    assert ledger.conflict("c", grant("c0-1g-1", "c1-gp-0")) is None
    assert not ledger.is_free(DeviceId(make.DRIVER, "n0", "c0-gp-0"))


def test_shares_conflict_only_beyond_the_capacity():
    def share(memory):
        return grant("gpu-0", shareID="id", consumedCapacity={"memory": memory})

    ledger = ledger_of(make.resource_slice("n0", [make.device("gpu-0", allowMultipleAllocations=True)]))
    ledger.set("a", share("50Gi"))
    assert ledger.conflict("b", share("30Gi")) is None
    assert "too little memory" in ledger.conflict("b", share("31Gi"))
    assert ledger.conflict("b", grant("gpu-0"))
