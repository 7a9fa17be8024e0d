"""Claims that are bound only once a pod has a node, by the rules of the scheduler's VolumeBinding."""

import itertools
import random

import pytest

from tests.fit.bench import HOST, plugin_fleet, pods
from tests.support import objects as make
from tutti.fit.filters.local_volumes import assign
from tutti.model.phases import Reason


def fleet(*gpus, provisioner="kubernetes.io/no-provisioner"):
    bench = plugin_fleet(*gpus)
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    bench.put(make.manifest("storage.k8s.io/v1", "StorageClass", "local", **fields))
    return bench


def claim(name, size="1Gi", mode="ReadWriteOnce"):
    spec = {"storageClassName": "local", "accessModes": [mode], "resources": {"requests": {"storage": size}}}
    return make.manifest("v1", "PersistentVolumeClaim", name, spec=spec)


def volume(name, node=None, size="1Gi"):
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}
    if node:
        term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return make.manifest("v1", "PersistentVolume", name, spec=spec, status={"phase": "Available"})


def mounting(*claims, count=1):
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    return pods(count, "-".join(claims), gpus=1, volumes=volumes)


def test_pods_that_share_a_volume_still_to_be_made_share_a_node():
    bench = fleet(1, 1, 1, provisioner="csi.example.com")
    bench.put(claim("data"))
    assert "shared ReadWriteOnce volume data" in bench.refusal(mounting("data", count=2)).message
    bench.put(make.node("big", gpus=2))
    assert bench.where(mounting("data", count=2)) == ["big", "big"]


def test_a_volume_for_many_nodes_ties_nothing():
    bench = fleet(1, 1, provisioner="csi.example.com")
    bench.put(claim("data", mode="ReadWriteMany"))
    assert bench.where(mounting("data", count=2)) == ["n0", "n1"]


def test_a_shared_claim_takes_whichever_volume_has_room_beside_it():
    bench = fleet(0, 2)
    bench.put(claim("data"), volume("a", "n0"), volume("b", "n1"))
    assert bench.where(mounting("data", count=2)) == ["n1", "n1"]


def test_two_shared_claims_need_two_volumes_on_the_node():
    bench = fleet(2, 2)
    bench.put(claim("x"), claim("y"), volume("a", "n0"), volume("b", "n1"))
    assert bench.refusal(mounting("x", "y", count=2)).fitting == 0
    bench.put(volume("c", "n1"))
    assert bench.where(mounting("x", "y", count=2)) == ["n1", "n1"]


def test_a_volume_that_all_nodes_reach_serves_one_claim():
    bench = fleet(1, 1)
    bench.put(claim("x"), claim("y"), volume("a"))
    members = mounting("x") + mounting("y")
    assert bench.refusal(members).reason is Reason.WAITING_FOR_VOLUMES
    bench.put(volume("b"))
    assert bench.where(members) == ["n0", "n1"]


@pytest.mark.parametrize(
    "members", [mounting("small", "large"), mounting("small") + mounting("large")], ids=["one pod", "two"]
)
def test_the_large_volume_is_left_to_the_claim_that_needs_it(members):
    bench = fleet(2)
    bench.put(claim("small"), claim("large", "9Gi"), volume("a", "n0", "9Gi"), volume("b", "n0"))
    assert bench.where(members) == ["n0"] * len(members)


def test_assignment_agrees_with_trying_every_one():
    chance = random.Random(7)
    for _ in range(300):
        claims = [chance.sample("abcde", chance.randint(1, 3)) for _ in range(chance.randint(1, 5))]
        owners = {}
        possible = any(len(set(choice)) == len(claims) for choice in itertools.product(*claims))
        assert all(assign(reach, owners) for reach in claims) == possible, claims


def test_the_recheck_counts_the_volumes_that_are_left_on_the_node():
    bench = fleet(2)
    bench.put(claim("x"), claim("y"), volume("a", "n0"), volume("b", "n0"), volume("c", "n1"))
    bench.assume("1-a", bench.assignments(mounting("x") + mounting("y")))
    assert bench.verify("1-a") is None
    bench.remove("PersistentVolume", "b")
    assert bench.verify("1-a") == "node n0 no longer has an available volume"
