"""Assumed placements, imagined evictions, the two versions, and the reports."""

import pytest

from tests.fit.bench import (
    HOST,
    NIC,
    allocated,
    apart,
    dra_fleet,
    mig_slice,
    near,
    parse,
    plugin_fleet,
    pods,
    with_status,
)
from tests.support import objects as make
from tutti.fit.demand import Demand
from tutti.model import names
from tutti.model.claims import DeviceId

DEVICES = make.DRIVER + names.DEVICE_CLASS_SUFFIX
GATED = {"group": "g", "schedulingGates": [{"name": names.GATE}]}


def room(bench, **spec):
    return len(bench.assignments(pods(64, "probe", **spec), 0))


@pytest.fixture
def placed():
    """One pod with a CPU and a claim, assumed on n0, which has two of each."""
    bench = dra_fleet(2, cpu="2")
    bench.put(make.claim("mine"))
    bench.assume("1-a", bench.assignments([bench.put(make.pod("p", claim="mine", cpu=1, **GATED))]))
    return bench


def test_a_seat_counts_once_from_assumption_to_binding(placed):
    version, pinned = placed.room_version, {"group": "g", "annotations": {names.NODE: "n0"}}
    steps = [
        allocated("mine", "n0", "gpu-0", users=["p"]),
        with_status(make.pod("p", claim="mine", cpu=1, **GATED), nominatedNodeName="n0"),
        make.pod("p", claim="mine", cpu=1, **pinned),
        make.pod("p", claim="mine", cpu=1, nodeName="n0", **pinned),
    ]
    for number, step in enumerate(steps):
        placed.put(step)
        version += not number  # A claim that was named has changed, which may help others that name it.
        assert (room(placed, cpu=1), room(placed, template="gpu"), placed.verify("1-a")) == (1, 1, None)
    placed.forget("1-a")
    assert (room(placed, cpu=1), room(placed, template="gpu"), placed.room_version) == (1, 1, version)


def test_forgetting_gives_the_room_back(placed):
    with placed.without_assumed("1-a"):
        assert (room(placed, cpu=1), room(placed, template="gpu")) == (2, 2)
    assert room(placed, template="gpu") == 1
    version = placed.room_version
    placed.forget("1-a")
    assert room(placed, template="gpu") == 2 and placed.room_version > version


def cordoned():
    raw = make.node("n0", cpu="2")
    raw["spec"]["unschedulable"] = True
    return raw


def replaced_claim():
    raw = make.claim("mine")
    raw["metadata"]["uid"] = "another"
    return raw


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (cordoned(), "cordon"),
        (make.pod("thief", cpu=2, nodeName="n0"), "too little cpu"),
        (with_status(make.pod("nominee", cpu=2), nominatedNodeName="n0"), "too little cpu"),
        (allocated("thief", "n0", "gpu-0"), "allocated to another claim"),
        (allocated("mine", "n0", "gpu-1"), "allocation of ResourceClaim mine changed"),
        (replaced_claim(), "replaced"),
        (make.resource_slice("n0", [make.device("gpu-1")]), "no longer offered"),
        (
            make.resource_slice("n0", [make.device("gpu-0", taints=[{"key": "xid", "effect": "NoExecute"}])]),
            "xid",
        ),
        (make.device_class(cel="false"), "no longer matches"),
        (make.pod("loner", nodeName="n0", affinity=apart(HOST, "g")), "anti-affinity"),
    ],
)
def test_verify_says_what_broke(placed, change, words):
    placed.put(
        make.pod("bystander", cpu=1, nodeName="n0"), allocated("bystander", "n0", "gpu-1", adminAccess=True)
    )
    assert placed.verify("1-a") is None
    placed.put(change)
    assert words in placed.verify("1-a")


def test_verify_notices_a_node_that_left(placed):
    placed.remove("Node", "n0")
    assert placed.verify("1-a") == "node n0 is gone"


def test_only_pods_that_could_break_the_placement_contend(placed):
    small, second = pods(2, "small", cpu=1)
    large, huge = pods(1, "large", cpu=2)[0], pods(1, "huge", cpu=3)[0]
    loner = pods(1, "loner", affinity=apart(HOST, "g"))[0]
    assert placed.contends("1-a", [small, huge]) == []
    assert placed.contends("1-a", [small, second, huge]) == [small, second]
    assert placed.contends("1-a", [large]) == [large]
    assert placed.contends("1-a", [loner]) == [loner]
    assert placed.contends("1-a", pods(1, "one", template="gpu")) == []
    assert len(placed.contends("1-a", pods(2, "two", template="gpu"))) == 2
    assert [placed.would_bind(pod) for pod in (small, large)] == [True, False]


def test_without_frees_a_claim_only_with_its_last_pod():
    bench = dra_fleet(1)
    first, second = (bench.put(make.pod(name, claim="ours", nodeName="n0")) for name in "ab")
    bench.put(allocated("ours", "n0", "gpu-0", users="ab"))
    versions = bench.room_version, bench.taken_version
    with bench.without([first]):
        assert room(bench, template="gpu") == 0
        with bench.without([first, second]):
            assert room(bench, template="gpu") == 1
        assert room(bench, template="gpu") == 0
    assert (bench.room_version, bench.taken_version) == versions


def test_without_can_be_left_in_any_order():
    bench = plugin_fleet(3)
    first, second = (bench.without([bench.put(make.pod(n, gpus=1, nodeName="n0"))]) for n in "ab")
    first.__enter__()
    second.__enter__()
    bench.remove("Pod", "a")
    first.__exit__(None, None, None)
    assert room(bench, gpus=1) == 3
    second.__exit__(None, None, None)
    assert room(bench, gpus=1) == 2


def test_a_foreign_allocation_counts_until_it_is_forgotten():
    bench = dra_fleet(2)
    bench.assume_allocation("ResourceClaim-x", parse(allocated("x", "n0", "gpu-0")).allocation)
    assert room(bench, template="gpu") == 1
    bench.put(allocated("x", "n0", "gpu-0"))
    assert room(bench, template="gpu") == 1
    bench.remove("ResourceClaim", "x")
    assert room(bench, template="gpu") == 1
    bench.forget_allocation("ResourceClaim-x")
    assert room(bench, template="gpu") == 2


def test_room_version_moves_only_for_what_could_help():
    bench = dra_fleet(2)

    def helps(change):
        before = bench.room_version
        bench.put(change)
        return bench.room_version > before

    running = make.pod("a", cpu=1, nodeName="n0")
    for idle in (
        make.pod("pending"),
        make.claim("new"),
        running,
        with_status(running, phase="Running"),
        make.node("n0"),
    ):
        assert not helps(idle)
    assert not helps(allocated("new", "n0", "gpu-0"))
    assert helps(make.claim("new"))
    assert helps(with_status(running, phase="Succeeded"))
    assert helps(make.node("n1"))
    bench.refusal(pods(1, claim="late"))
    assert helps(make.claim("late"))
    assert bench.refusal(pods(1, affinity=near(HOST, "cache"))).ever
    assert not helps(make.pod("web", nodeName="n0"))
    assert helps(make.pod("cache", nodeName="n0"))


def test_quota_terms_count_a_shared_claim_once():
    bench = dra_fleet(4, cpu="8")
    bench.put(make.claim("ours", make.request(count=2)))
    members = pods(2, template="gpu", claim="ours", cpu="500m")
    assignments, expected = bench.assignments(members), {"pods": 2000, "cpu": 1000, DEVICES: 4000}
    assert bench.usage(assignments) == bench.asked(members) == expected
    assert (bench.capacity({})[DEVICES], bench.capacity({"no": "pool"})) == (4000, {})
    bench.assume("1-a", assignments)
    assert (bench.free({}).get(DEVICES, 0), bench.free({})["cpu"], bench.nodes_in({})) == (0, 7000, {"n0"})


def test_gpus_are_counted_whole_or_in_sevenths_and_nics_are_not():
    bench = dra_fleet(0, resources={make.GPU: 2, "nvidia.com/mig-2g.20gb": 2})
    bench.put(mig_slice("n0"), make.resource_slice("n0", 1, driver=NIC))
    bench.put(
        allocated("half", "n0", "c0-3g-0", users="ab"), allocated("nic", "n0", "gpu-0", users="a", driver=NIC)
    )
    sharers = [bench.put(make.pod(name, claim="half", nodeName="n0")) for name in "ab"]
    raw = make.pod("plugin", gpus=2, nodeName="n0")
    raw["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/mig-2g.20gb"] = "1"
    assert bench.gpus(sharers) == pytest.approx(3 / 7)
    assert bench.gpus([bench.put(raw)]) == pytest.approx(2 + 2 / 7)
    assert bench.gpus(pods(1, gpus=8)) == 0


def test_holders_are_on_nodes_that_the_gang_could_use():
    bench = plugin_fleet(8, 0)
    holder = bench.put(make.pod("here", gpus=8, nodeName="n0"))
    bench.put(make.pod("there", cpu=1, nodeName="n1"))
    assert bench.holders(Demand(tuple(pods(1, gpus=1, cpu=1)), 1)) == [holder]


def test_the_funnel_shows_what_each_constraint_removes():
    bench = dra_fleet(2, [make.device("small", memory="40Gi")], 2)
    bench.put(make.node("n2", taints=[{"key": "a", "effect": "NoSchedule"}]), allocated("x", "n0", "gpu-0"))
    (role,) = bench.funnel(Demand(tuple(pods(2, template="big")), 2))
    assert [(step.constraint, step.left) for step in role.nodes] == [
        ("all nodes", 3),
        ("taints", 2),
        ("free devices for its claims", 1),
    ]
    assert ([step.left for step in role.devices], role.fitting) == ([3, 2, 1], 1)


def test_the_inventory_shows_health_and_holders():
    broken = make.device(
        "gpu-1", attributes={"productName": "H100"}, taints=[{"key": "xid", "effect": "NoSchedule"}]
    )
    bench = dra_fleet(
        [make.device("gpu-0", attributes={"uuid": "GPU-7", "driverVersion": {"version": "5.1.0"}}), broken]
    )
    holder = bench.put(allocated("c", "n0", "gpu-0", users=["p"]), make.pod("p", claim="c", nodeName="n0"))
    bench.put(
        make.node("n1", gpus=8, taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    )
    assert [(s.node, s.device, s.model, s.count, s.health, s.holders) for s in bench.inventory()] == [
        ("n0", "gpu-0", "", 1, "", (holder,)),
        ("n0", "gpu-1", "H100", 1, "tainted xid:NoSchedule", ()),
        ("n1", "", "", 8, "not ready", ()),
    ]
    assert bench.describe(DeviceId(make.DRIVER, "n0", "gpu-0")) == {
        "type": "gpu",
        "driverVersion": "5.1.0",
        "uuid": "GPU-7",
    }
