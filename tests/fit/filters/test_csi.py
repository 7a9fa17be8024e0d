"""CSI storage capacity and attach limits."""

import itertools
import random
from dataclasses import replace

import pytest

from tests.fit import storage
from tests.fit.bench import Bench, plugin_fleet, pods
from tests.support import objects as make
from tutti.fit.demand import Demand, NoFit, Placed
from tutti.model.phases import Reason


def fleet(*objects, gpus=(8, 8)):
    bench = plugin_fleet(*gpus)
    bench.put(storage.driver(), storage.storage_class(), *objects)
    return bench


def zoned(*objects, zones="aabb", gpus=1):
    nodes = [make.node(f"n{n}", gpus=gpus, labels={"zone": zone}) for n, zone in enumerate(zones)]
    return Bench(*nodes, storage.driver(), storage.storage_class(), *objects)


def planned(count, size="100Gi", name="worker", **more):
    made = pods(count, name, gpus=1, volumes=storage.ephemeral(size, **more))
    return [replace(pod, planned=True) for pod in made]


def mounting(*claims, count=1):
    return pods(count, "-".join(claims), gpus=1, volumes=storage.mounts(*claims))


def test_a_gang_does_not_overfill_a_nodes_storage_and_is_told_so():
    bench = fleet(storage.segment("n0", "1Gi"), storage.segment("n1", "250Gi"))
    assert bench.where(planned(2)) == ["n1", "n1"]
    refusal = bench.refusal(planned(3))
    assert refusal.reason is Reason.INSUFFICIENT_CAPACITY
    assert (
        "2 of 3 pods fit: too few nodes with room have enough free storage of class scratch"
        in refusal.message
    )
    (role,) = bench.funnel(Demand(tuple(planned(3)), 3))
    assert (role.nodes[-1].constraint, role.nodes[-1].removed) == ("enough free storage of class scratch", 1)
    bench.put(storage.segment("n0", "100Gi"))
    assert bench.where(planned(3)) == ["n0", "n1", "n1"]


def test_storage_is_not_blamed_for_scattered_gpus():
    bench = fleet(storage.segment("n0", "1Ti"), storage.segment("n1", "1Ti"), gpus=(3, 3))
    members = [replace(pod, planned=True) for pod in pods(3, gpus=2, volumes=storage.ephemeral())]
    assert "scattered" in bench.refusal(members).message


def test_a_gang_does_not_overfill_a_zone():
    bench = zoned(storage.segment("a", "150Gi", "zone"), storage.segment("b", "250Gi", "zone"))
    assert bench.where(planned(3)) == ["n0", "n2", "n3"]
    assert "free storage" in bench.refusal(planned(4)).message


def test_a_large_gang_that_overfills_its_zones_is_refused_and_not_left_undecided():
    bench = zoned(*(storage.segment(zone, "5000Gi", "zone") for zone in "ab"), zones="ab" * 100)
    assert bench.refusal(planned(101)).fitting == 100


@pytest.mark.parametrize("node", ["n0", "n1"])
def test_volumes_that_are_yet_to_be_made_count_against_the_next_gang(node):
    bench = zoned(storage.segment("a", "150Gi", "zone"), zones="aa", gpus=8)
    bench.assume("1-a", bench.assignments(planned(1), only_nodes=frozenset({node})))
    assert bench.refusal(planned(1, name="next"), only_nodes=frozenset({"n0"})).ever
    bench.forget("1-a")
    assert bench.where(planned(1, name="next")) == ["n0"]


def test_storage_that_a_running_pods_ephemeral_volume_has_may_come_free():
    running = make.pod("old", volumes=storage.ephemeral(), nodeName="n0")
    bench = fleet(storage.segment("n0", "1Gi"), running, *storage.bound("old-tmp"))
    assert bench.refusal(planned(1)).ever
    assert not bench.refusal(planned(1, "1Ti")).ever


def test_a_shared_claim_takes_storage_once():
    bench = fleet(storage.segment("n1", "100Gi"), storage.claim("data"))
    assert bench.where(mounting("data", count=3)) == ["n1"] * 3


def test_a_template_without_a_class_gets_the_default():
    default = storage.storage_class(annotations={"storageclass.kubernetes.io/is-default-class": "true"})
    bench = fleet(default, storage.segment("n1", "1Ti"))
    assert bench.where(planned(1, class_name=None)) == ["n1"]
    assert bench.where(planned(1, class_name="")) == ["n0"]


@pytest.mark.parametrize("change", [storage.driver(capacity=False), storage.storage_class("Immediate")])
def test_capacity_counts_only_if_published_and_the_volume_waits_for_its_pod(change):
    bench = fleet()
    assert bench.refusal(planned(1))
    bench.put(change)
    assert bench.where(planned(1)) == ["n0"]


def test_mixed_sizes_in_zones_agree_with_trying_every_placement():
    chance, outcomes = random.Random(3), set()
    for _ in range(150):
        zones = chance.choices("ab", k=3)
        free = {zone: chance.randint(1, 8) for zone in "ab"}
        sizes = [chance.randint(1, 4) for _ in range(chance.randint(2, 5))]

        def valid(nodes, zones=zones, free=free, sizes=sizes):
            taken = dict.fromkeys(free, 0)
            for node, size in zip(nodes, sizes, strict=True):
                taken[zones[node]] += size
            return max(map(nodes.count, nodes)) <= 2 and all(taken[zone] <= free[zone] for zone in free)

        bench = zoned(*(storage.segment(z, f"{n}Gi", "zone") for z, n in free.items()), zones=zones, gpus=2)
        answer = bench.ask([planned(1, f"{size}Gi", f"p{n}")[0] for n, size in enumerate(sizes)])
        possible = any(map(valid, itertools.product(range(3), repeat=len(sizes))))
        assert isinstance(answer, Placed if possible else NoFit), (zones, free, sizes)
        if possible:
            assert valid([int(a.node[1]) for a in sorted(answer.assignments, key=lambda a: a.pod.name)])
        outcomes.add(possible)
    assert outcomes == {True, False}


def limited(*objects):
    limits = storage.attach_limit("n0", 1), storage.attach_limit("n1", 2)
    return fleet(storage.driver(capacity=False), *limits, *objects)


def test_a_gang_keeps_within_attach_limits_and_is_told_so():
    bench = limited()
    assert bench.where(planned(3)) == ["n0", "n1", "n1"]
    assert f"a free attachment for each {storage.CSI} volume" in bench.refusal(planned(4)).message
    bench.put(storage.attach_limit("n0", 2))
    assert len(bench.where(planned(4))) == 4


@pytest.mark.parametrize("members", [lambda: planned(2), lambda: mounting("data", count=2)])
def test_a_driver_can_keep_pods_off_nodes_that_lack_it(members):
    bench = fleet(storage.driver(capacity=False), *storage.bound("data"))
    assert bench.where(members()) == ["n0", "n0"]
    bench.put(storage.driver(capacity=False, preventPodSchedulingIfMissing=True))
    assert f"the CSI driver {storage.CSI}" in bench.refusal(members()).message
    bench.put(storage.attach_limit("n1", None))
    assert bench.where(members()) == ["n1", "n1"]


def test_a_volume_is_attached_once_however_many_pods_mount_it():
    bench = limited(*storage.bound("data"))
    assert bench.where(mounting("data", count=16)) == ["n0"] * 8 + ["n1"] * 8


def test_running_pods_attachments_count_from_when_their_claims_are_seen_until_they_end():
    bench, only = limited(), {"only_nodes": frozenset({"n0"})}
    running = bench.put(make.pod("old", volumes=storage.mounts("data"), nodeName="n0"))
    assert bench.where(planned(1)) == ["n0"]
    bench.put(*storage.bound("data"))
    assert bench.where(planned(1)) == ["n1"]
    assert bench.where(mounting("data"), **only) == ["n0"]
    with bench.without([running]):
        assert bench.where(planned(1), **only) == ["n0"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            storage.segment("a", "150Gi", "zone"),
            "the free storage capacity now keeps pod worker-1 off node n1",
        ),
        (storage.segment("a", "1Gi", "zone"), "node n0 no longer has enough free storage of class scratch"),
        (
            storage.attach_limit("n1", 0),
            f"node n1 no longer has a free attachment for each {storage.CSI} volume",
        ),
    ],
)
def test_the_recheck_notices(change, message):
    bench = zoned(storage.segment("a", "200Gi", "zone"))
    bench.assume("1-a", bench.assignments(planned(2)))
    assert bench.verify("1-a") is None
    bench.put(change)
    assert bench.verify("1-a") == message
