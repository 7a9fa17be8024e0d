"""Pods go where they take the least from the usual pods, which are learned from those that exist."""

import random
from dataclasses import replace

from tests.fit.bench import BIG, Bench, allocated, devices_of, dra_fleet, parse, pods
from tests.support import objects as make
from tutti.fit.demand import Placed
from tutti.model.names import GATE
from tutti.model.placement import Assignment
from tutti.model.pods import PodPhase

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def waiting(count, name="usual", **spec):
    return [make.pod(f"{name}-{n}", **spec) for n in range(count)]


def models():
    return Bench(
        make.node("scarce", gpus=2, labels={"model": "h100"}),
        make.node("common", gpus=4, labels={"model": "t4"}),
    )


def test_a_model_that_others_need_is_spared_for_as_long_as_they_exist():
    bench, any_model = models(), pods(1, gpus=1)
    assert bench.where(any_model) == ["scarce"]
    picky = bench.put(*waiting(1, gpus=1, nodeSelector={"model": "h100"}))
    assert bench.where(any_model) == ["common"]
    bench.update(picky, replace(picky, phase=PodPhase.SUCCEEDED))
    assert bench.where(any_model) == ["scarce"]


def test_the_users_preferences_come_first():
    bench = models()
    bench.put(*waiting(4, gpus=1, nodeSelector={"model": "h100"}))
    wish = {"matchExpressions": [{"key": "model", "operator": "In", "values": ["h100"]}]}
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": wish}]}}
    assert bench.where(pods(1, gpus=1, affinity=affinity)) == ["scarce"]
    assert bench.where(pods(1, gpus=1), preferred_topology=("model",)) == ["scarce"]
    assert bench.where(pods(1, gpus=1), avoid_nodes=frozenset({"common"})) == ["scarce"]


def test_a_nodes_last_cpus_are_not_taken_while_its_gpus_are_free():
    bench = Bench(make.node("lean", gpus=4, cpu=16), make.node("rich", gpus=4, cpu=96))
    assert bench.where(pods(1, cpu=16)) == bench.where(pods(1, cpu=16, gpus=1)) == ["lean"]
    bench.put(*waiting(4, gpus=1, cpu=4))
    assert bench.where(pods(1, cpu=16)) == bench.where(pods(1, cpu=16, gpus=1)) == ["rich"]


def test_an_idle_node_stays_whole_though_no_large_pod_is_seen():
    bench = Bench(make.node("a-idle", gpus=4), make.node("b-used", gpus=8))
    bench.put(*waiting(1, gpus=1, nodeName="b-used"))
    assert bench.where(pods(2, gpus=1)) == ["b-used", "b-used"]


def test_a_nearly_idle_node_is_left_to_drain_while_pods_wait_for_whole_nodes():
    bench = Bench(make.node("emptier", gpus=8), make.node("fuller", gpus=8))
    bench.put(*waiting(1, "one", gpus=1, nodeName="emptier"), *waiting(1, "four", gpus=4, nodeName="fuller"))
    whole = bench.put(*waiting(1, "eight", gpus=8, nodeName="elsewhere"))
    assert bench.where(pods(1, gpus=1)) == ["emptier"]  # The other keeps room for four.
    bench.update(whole, gated := replace(whole, node="", gates=(GATE,)))
    bench.put(*waiting(1, "also-eight", gpus=8, schedulingGates=[{"name": GATE}]))
    assert bench.where(pods(1, gpus=1)) == ["fuller"]
    bench.update(gated, whole)
    bench.remove("Pod", "also-eight-0")
    assert bench.where(pods(1, gpus=1)) == ["emptier"]


def test_a_pinned_member_counts_for_its_kind_and_not_for_its_node():
    bench = models()
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["other"]}]}
    term = pin | {"matchExpressions": [{"key": "model", "operator": "In", "values": ["h100"]}]}
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    bench.put(*waiting(1, gpus=1, nodeName="other", affinity=affinity))
    assert bench.where(pods(1, gpus=1)) == ["common"]


def test_claims_count_once_their_template_exists():
    bench = dra_fleet([make.device("big")], [make.device(f"small-{n}", memory="40Gi") for n in range(2)])
    bench.put(*waiting(2, template="later"))
    assert bench.where(pods(1, template="gpu")) == ["n0"]
    bench.put(make.claim_template("later", make.request(cel=BIG)))
    assert bench.where(pods(1, template="gpu")) == ["n1"]


def test_a_share_takes_the_device_with_the_least_room():
    bench = dra_fleet([make.device(f"gpu-{n}", allowMultipleAllocations=True) for n in range(3)])
    for n, used in enumerate(("10Gi", "60Gi")):
        share = {"shareID": f"share-{n}", "consumedCapacity": {"memory": used}}
        bench.put(allocated(f"busy-{n}", "n0", f"gpu-{n}", users=["x"], **share))
    bench.put(make.claim_template("part", make.request(capacity={"requests": {"memory": "20Gi"}})))
    assert devices_of(bench.assignments(pods(1, template="part"))[0]) == ["gpu-1"]


def test_a_new_leader_places_as_one_that_saw_every_pod_come_and_go():
    """There are more kinds than the mix keeps, and some are equally common."""
    rng = random.Random(1)
    nodes = [
        make.node(f"n{n}", gpus=rng.choice([2, 4, 8]), cpu=rng.choice([16, 48, 96]), labels={"m": str(n % 5)})
        for n in range(20)
    ]
    bench, stored, differed = Bench(*nodes), {}, 0
    for number in range(150):
        selector = {"m": str(rng.randrange(5))} if rng.random() < 0.7 else {}
        spec = {"gpus": rng.randint(1, 4), "cpu": rng.randint(1, 16), "nodeSelector": selector}
        member = [parse(make.pod(f"p{number}", **spec))]
        answer = bench.ask(member)
        assert answer == Bench(*rng.sample([*nodes, *stored.values()], len(nodes) + len(stored))).ask(member)
        if isinstance(answer, Placed):
            spec["nodeName"] = answer.assignments[0].node
            differed += [spec["nodeName"]] != fullest(nodes, stored, member)
        stored[f"p{number}"] = make.pod(f"p{number}", **spec)
        bench.put(stored[f"p{number}"])
        if len(stored) > 30:
            bench.remove("Pod", name := rng.choice(sorted(stored)))
            del stored[name]
    assert differed > 10


def fullest(nodes, stored, member):
    """Where the pod would go without a mix: assumed pods take room, but are not counted in it."""
    bench = Bench(*nodes)
    bound = (parse(raw) for raw in stored.values() if "nodeName" in raw["spec"])
    bench.assume("bound", [Assignment(pod, pod.node) for pod in bound])
    return bench.where(member)
