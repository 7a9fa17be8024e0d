"""Who is admitted, and the reason that each of the others is given."""

import json
from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.virtual import VirtualCluster, gpu_nodes, role, value_of
from tutti.model import names
from tutti.model.pods import Trouble
from tutti.model.raw import Owner
from tutti.policy.scheduling.forecast import demands_of, expected_end, forecast


def waits(cluster, name):
    status = cluster.status(name)
    assert not cluster.running(name)
    return status.reason, status.message


@pytest.mark.parametrize("dra", [False, True])
def test_a_gang_waits_whole_and_starts_when_room_appears(dra):
    cluster, want = VirtualCluster(*gpu_nodes(4, 4, dra=dra)), {"template": "gpu1"} if dra else {"gpus": 1}
    cluster.submit("other", 4, **want)
    cluster.submit("train", 8, **want)
    reason, message = waits(cluster, "train")
    assert reason == "InsufficientCapacity" and "4 of 8" in message
    assert cluster.status("train").blocked_by == ("other",)
    assert cluster.status("train").queue_position == 1
    cluster.finish("other")
    cluster.advance()
    assert len(cluster.running("train")) == 8


def test_a_gang_that_can_never_fit_reserves_nothing():
    cluster = VirtualCluster(*gpu_nodes(4, 4))
    cluster.submit("huge", 9, gpus=1)
    cluster.submit("elsewhere", 1, gpus=1, nodeSelector={"model": "b200"})
    cluster.submit("fine", 8, gpus=1)
    assert [waits(cluster, name)[0] for name in ("huge", "elsewhere")] == [
        "InsufficientCapacity",
        "NoMatchingNodes",
    ]
    assert len(cluster.running("fine")) == 8


def test_other_gates_and_missing_claims_are_each_named():
    cluster = VirtualCluster(*gpu_nodes(8, dra=True))
    cluster.submit("kueue", 2, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    cluster.submit("typo", 2, template="gpus")
    cluster.submit("named", 2, claim="shared")
    assert waits(cluster, "kueue")[0] == "WaitingForMembers"
    assert "kueue.x-k8s.io/admission" in waits(cluster, "kueue")[1]
    assert waits(cluster, "typo")[0] == "WaitingForClaims" and "gpus" in waits(cluster, "typo")[1]
    assert "ResourceClaim shared does not exist" in waits(cluster, "named")[1]
    cluster.apply(objects.claim("shared"))
    cluster.advance()
    assert len(cluster.running("named")) == 2


def test_the_count_of_pods_that_exist_is_given():
    cluster = VirtualCluster(*gpu_nodes(2))
    job = cluster.submit("train", 8, gpus=1)
    job.frozen = True
    for pod in list(job.pods.values())[3:]:
        cluster.delete_pod(job, pod)
    cluster.advance()
    assert waits(cluster, "train") == ("WaitingForMembers", "3 of 8 pods exist.")


def test_priority_and_then_age_order_a_queue():
    cluster = VirtualCluster(*gpu_nodes(1))
    cluster.submit("first", 1, gpus=1, runs=10)
    for name, priority in [("z-old", 0), ("a-new", 0), ("urgent", 5)]:
        cluster.submit(name, 1, gpus=1, runs=10, priority=priority)
    cluster.advance(5)
    assert [cluster.status(name).queue_position for name in ("urgent", "z-old", "a-new")] == [1, 2, 3]
    cluster.advance(60)
    assert sorted(cluster.jobs, key=lambda name: cluster.jobs[name].starts) == [
        "first",
        "urgent",
        "z-old",
        "a-new",
    ]


def test_an_elastic_gang_grows_but_never_delays_a_waiting_gang():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("a", 2, gpus=1)
    cluster.submit("b", 2, gpus=1)
    cluster.submit("elastic", 12, gpus=1, min_member=2)
    assert len(cluster.running("elastic")) == 4
    cluster.submit("next", 4, gpus=1)
    cluster.finish("a")
    cluster.advance(5)
    assert len(cluster.running("elastic")) == 4
    cluster.finish("b")
    cluster.advance(5)
    assert (len(cluster.running("next")), len(cluster.running("elastic"))) == (4, 4)


def test_a_lost_members_capacity_is_held_for_its_replacement():
    cluster = VirtualCluster(*gpu_nodes(4))
    train = cluster.submit("train", 4, gpus=1)
    cluster.submit("rival", 1, gpus=1, priority=100)
    train.frozen = True
    cluster.delete_pod(train, cluster.running("train")[0])
    cluster.advance(20)
    assert not cluster.running("rival")
    train.frozen = False
    cluster.delete_pod(train, cluster.running("train")[0])
    cluster.advance()
    assert len(cluster.running("train")) == 4 and len(train.starts) == 1


def test_replacements_are_placed_together_or_not_at_all():
    cluster = VirtualCluster(*gpu_nodes(2, 2))
    train = cluster.submit("train", 4, gpus=1)
    cluster.apply(objects.node("n1", gpus=1))
    for pod in cluster.running("train"):
        if pod.node == "n1":
            cluster.delete_pod(train, pod)
    cluster.advance(5)
    assert len(cluster.running("train")) == 2
    assert cluster.status("train").reason == "InsufficientCapacity"


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("dra", [False, True])
def test_a_later_stage_is_placed_with_the_first_and_keeps_its_room(dra, restart):
    cluster, want = VirtualCluster(*gpu_nodes(2, dra=dra)), {"template": "gpu1"} if dra else {"gpus": 1}
    roles = [role("worker", 2, **want), role("launcher", 1, after_running=["worker"], **want)]
    train = cluster.submit("train", roles=roles)
    assert waits(cluster, "train")[0] == "InsufficientCapacity"
    train.frozen = True
    cluster.apply(*gpu_nodes(1, dra=dra, prefix="extra"))
    cluster.advance()
    assert len(cluster.running("train")) == 2
    assert [(each.role, each.count) for each in cluster.status("train").reserved] == [("launcher", 1)]
    if restart:
        cluster.restart()
    cluster.submit("rival", 1, **want)
    cluster.advance(30)
    assert not cluster.running("rival")
    train.frozen = False
    cluster.checkpoint("train")
    cluster.advance()
    assert len(cluster.running("train")) == 3 and cluster.status("train").reserved == ()


@pytest.mark.parametrize("minimum", [4, 6])
def test_a_stage_that_ends_first_is_not_counted_beside_the_next(minimum):
    cluster = VirtualCluster(*gpu_nodes(4), objects.queue("q", limit={objects.GPU: "4"}))
    roles = [role("init", 2, gpus=1), role("worker", 4, after_completed=["init"], gpus=1)]
    cluster.submit("train", roles=roles, min_member=minimum, queue="q")
    cluster.submit("rival", 1, gpus=1)
    assert len(cluster.running("train")) == 2 and not cluster.running("rival")
    cluster.finish("train", "init")
    cluster.advance()
    assert [pod.role for pod in cluster.running("train")] == ["worker"] * 4


def test_the_first_stage_waits_if_a_later_one_does_not_fit():
    cluster = VirtualCluster(*gpu_nodes(3))
    cluster.submit("train", roles=[role("init", 1), role("worker", 4, after_completed=["init"], gpus=1)])
    reason, message = waits(cluster, "train")
    assert reason == "InsufficientCapacity" and "worker" in message


def test_pods_that_appear_one_by_one_are_placed_as_a_whole():
    cluster = VirtualCluster(*gpu_nodes(3))
    cluster.submit("set", roles=[role("pod", 4, upfront=1, after_running=["pod"], gpus=1)])
    assert waits(cluster, "set")[0] == "InsufficientCapacity"
    cluster.apply(objects.node("extra", gpus=1))
    cluster.advance()
    assert len(cluster.running("set")) == 4


def test_a_required_topology_also_binds_replacements():
    racks = [objects.node(f"n{i}", gpus=2, labels={"rack": rack}) for i, rack in enumerate("abb")]
    cluster = VirtualCluster(*racks)
    train = cluster.submit("train", 4, gpus=1, topology={"required": "rack"})
    assert cluster.nodes("train") == {"n1", "n2"}
    cluster.apply(objects.node("n2", gpus=1, labels={"rack": "b"}))
    cluster.delete_pod(train, next(pod for pod in cluster.running("train") if pod.node == "n2"))
    cluster.advance(5)
    assert len(cluster.running("train")) == 3


@pytest.mark.parametrize("binds", [True, False])
def test_a_refused_pod_that_would_now_fit_goes_first_for_a_while(binds):
    cluster = VirtualCluster(*gpu_nodes(2))
    solo = replace(value_of(objects.pod("solo", gpus=1)), refusal=Trouble("Unschedulable", ""))
    cluster.put(("Pod", "solo"), solo)
    cluster.submit("train", 2, gpus=1)
    reason, message = waits(cluster, "train")
    assert reason == "BehindOtherGang" and "solo" in message
    cluster.submit("later", 1, gpus=1)
    assert not cluster.running("later")
    if binds:
        cluster.put(("Pod", "solo"), replace(solo, node="n0", refusal=None))
    cluster.advance(13)
    assert bool(cluster.running("train")) is not binds


def test_an_undone_claim_is_not_given_other_devices_for_a_minute():
    cluster = VirtualCluster(*gpu_nodes(1, dra=True))
    claim = objects.claim("shared")
    record = {"at": cluster.now, "devices": [[objects.DRIVER, "gone", "gpu-0"]]}
    claim["metadata"]["annotations"] = {names.UNDONE: json.dumps(record)}
    cluster.apply(claim)
    cluster.submit("train", 1, claim="shared")
    cluster.advance(55)
    assert waits(cluster, "train")[0] == "WaitingForClaims"
    cluster.advance(6)
    assert cluster.running("train")


def test_an_adopted_group_whose_queue_is_unknown_goes_to_default():
    cluster = VirtualCluster(*gpu_nodes(2))
    cluster.submit("own", 1, gpus=1, queue="research")
    cluster.submit("adopted", 1, gpus=1, queue="research")
    owner = Owner("scheduling.volcano.sh/v1beta1", "PodGroup", "adopted", "job/adopted")
    cluster.put(("PodGroup", "adopted"), replace(cluster.world.gangs["adopted"].group, owner=owner))
    cluster.advance()
    assert waits(cluster, "own")[0] == "QueueNotFound" and cluster.running("adopted")


def test_one_pod_ending_replans_few_gangs_and_writes_little(monkeypatch):
    cluster = VirtualCluster(*gpu_nodes(*[8] * 4))
    for index in range(32):
        cluster.submit(f"small{index}", 1, gpus=1, settle=False)
    cluster.advance(1)
    for index in range(300):
        cluster.submit(f"big{index}", 2 + index % 3, gpus=1, settle=False)
    cluster.advance(3600)
    place, searches, writes = cluster.world.simulator.place, [], cluster.status_writes
    monkeypatch.setattr(cluster.world.simulator, "place", lambda *a: searches.append(a) or place(*a))
    cluster.advance(3600)
    assert (searches, cluster.status_writes) == ([], writes)
    cluster.finish("small0")
    cluster.advance(5)
    assert len(searches) < 10 and cluster.status_writes - writes < 10


def test_a_forecast_names_the_victims_and_leaves_the_world_as_it_was():
    cluster = VirtualCluster(*gpu_nodes(4), objects.queue("q", noticeSeconds=600))
    low = cluster.submit("low", 4, gpus=1, queue="q", preemptible=True, expected_duration="1h")
    cluster.submit("high", 2, gpus=1, queue="q", priority=9)
    world = cluster.world
    outlook = forecast(world, "high", cluster.now)
    assert outlook.admission is None and list(outlook.evictions) == ["low"]
    assert [demand.minimum for demand in demands_of(world, world.gangs["high"], cluster.now)] == [2]
    assert expected_end(world.gangs["low"]) == low.starts[0] + 3600
    world.update(None, value_of(objects.node("extra", gpus=2)))
    assert {
        assignment.node for assignment in forecast(world, "high", cluster.now).admission.placement.assignments
    } == {"extra"}
    assert not world.in_flight
