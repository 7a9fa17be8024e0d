"""Leaving out the ordinary pods on nodes without free devices changes no choice of victims."""

import random

import pytest

from tests.support.objects import JOB_LABEL, pod
from tests.support.virtual import VirtualCluster, gpu_nodes, role
from tutti.policy.scheduling.preemption import ordinary_pods


def apart_from(job, key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {JOB_LABEL: job}}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def victims(seed):
    """The gangs and pods that go for an urgent gang, on nodes that are short of both GPUs and CPU."""
    rng = random.Random(seed)
    dra, count = rng.random() < 0.5, rng.randint(3, 7)
    nodes = gpu_nodes(*[4] * count, dra=dra, cpu=12)
    for index, node in enumerate(nodes[:count]):
        node["metadata"]["labels"]["rack"] = f"r{index // 2}"

    def gpus(number):
        return {"template": f"gpu{number}"} if dra else {"gpus": number}

    cluster = VirtualCluster(*nodes)
    for index in range(count * 2):
        node = f"n{index // 2}"
        spec = {"cpu": rng.randint(1, 4), "priority": rng.choice([-5, 0, 0, 20])}
        spec |= rng.choices([{}, {} if dra else gpus(1), apart_from("urgent", "rack")], [10, 2, 1])[0]
        cluster.apply(pod(f"p{index}", nodeName=node, **spec) | {"status": {"phase": "Running"}})
    for index in range(count + 1):
        size = rng.randint(1, 3)
        spec = {"min_member": rng.randint(1, size), "priority": rng.choice([0, 10]), "cpu": 1}
        cluster.submit(f"low{index}", size, preemptible=rng.random() < 0.8, **spec, **gpus(rng.randint(1, 2)))
        cluster.advance(rng.randint(1, 3))
    rule = rng.choices(
        [{}, apart_from("urgent", "kubernetes.io/hostname"), apart_from("p1", "rack")], [4, 1, 1]
    )
    spec = {"cpu": rng.randint(2, 9), "priority": 100, **gpus(rng.choice([2, 4])), **rule[0]}
    launcher = [role("launcher", 1, cpu=rng.choice([1, 8]), priority=100)] if rng.random() < 0.3 else []
    cluster.submit("urgent", roles=[role("worker", rng.randint(1, 3), **spec), *launcher])
    cluster.advance(70)
    return sorted(cluster.evicted()), sorted(cluster.preempted), len(cluster.running("urgent"))


@pytest.mark.parametrize("seed", range(4))
def test_the_victims_are_those_of_a_search_among_all_pods(seed, monkeypatch):
    found = victims(seed)
    monkeypatch.setattr(ordinary_pods, "_counts_room_elsewhere", lambda *_: True)
    assert found == victims(seed)


@pytest.mark.parametrize("stage", [{}, {"after_running": ["worker"]}], ids=["at once", "later"])
def test_a_pod_on_a_node_without_gpus_makes_room_for_a_launcher(stage):
    cluster = VirtualCluster(*gpu_nodes(4, 0, cpu=8))
    cluster.apply(pod("p", nodeName="n1", cpu=6) | {"status": {"phase": "Running"}})
    roles = [
        role("worker", 1, gpus=4, cpu=8, priority=100),
        role("launcher", 1, cpu=6, priority=100, **stage),
    ]
    cluster.submit("urgent", roles=roles)
    cluster.advance(120)
    assert list(cluster.preempted) == ["p"] and len(cluster.running("urgent")) == 2


@pytest.mark.parametrize("keeper", ["urgent", "other"])
def test_a_pod_on_a_node_whose_gpus_are_taken_makes_room_for_min_resources(keeper):
    cluster = VirtualCluster(*gpu_nodes(4, 4, cpu=8))
    cluster.apply(pod("p", nodeName="n1", cpu=6) | {"status": {"phase": "Running"}})
    cluster.submit("stays", 1, gpus=4, cpu=1, nodeSelector={"kubernetes.io/hostname": "n1"})
    if keeper == "other":
        cluster.submit("other", 1, gpus=1, cpu=1, priority=100, min_resources={"cpu": "9"})
    kept = {"min_resources": {"cpu": "12"}} if keeper == "urgent" else {}
    cluster.submit("urgent", 1, gpus=2, cpu=4, priority=100, **kept)
    cluster.advance(120)
    assert list(cluster.preempted) == ["p"] and cluster.running("urgent")


def test_only_the_pods_beside_the_victims_are_looked_at(monkeypatch):
    cluster = VirtualCluster(*gpu_nodes(4, 4, 4, cpu=8))
    for index in range(3):
        cluster.apply(pod(f"p{index}", nodeName=f"n{index}", cpu=6) | {"status": {"phase": "Running"}})
        place = {"nodeSelector": {"kubernetes.io/hostname": f"n{index}"}}
        cluster.submit(f"low{index}", 1, gpus=4, preemptible=index == 1, **place)
    seen, victim = set(), ordinary_pods.PodCandidates._victim
    monkeypatch.setattr(
        ordinary_pods.PodCandidates, "_victim", lambda self, each: seen.add(each.name) or victim(self, each)
    )
    cluster.submit("urgent", 1, gpus=4, cpu=4, priority=100)
    cluster.advance(70)
    assert cluster.running("urgent") and list(cluster.preempted) == ["p1"] and seen == {"p1"}
