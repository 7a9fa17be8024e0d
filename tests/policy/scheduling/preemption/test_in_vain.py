"""What could take a preemptor's room, or its right to it, is counted before anybody is evicted."""

import pytest

from tests.support.objects import GPU, pod, queue
from tests.support.virtual import VirtualCluster, gpu_nodes, value_of


def short_of_a_member(**options):
    """`first` waits for a replacement, as a pod has taken its member's GPU on n0. `low` fills n1.

    The replacement's protection is on the node of `timed`, but it will take whatever is free first.
    """
    cluster = VirtualCluster(*gpu_nodes(2, 4, 1))
    cluster.submit("timed", 1, gpus=1, expected_duration="30m", nodeSelector={"kubernetes.io/hostname": "n2"})
    first = cluster.submit("first", 2, gpus=1, grace_period="1h", **options)
    cluster.submit("low", 4, gpus=1, preemptible=True)
    cluster.delete_pod(first, cluster.running("first")[0])
    cluster.apply(pod("taker", nodeName="n0", gpus=1, priority=1000) | {"status": {"phase": "Running"}})
    cluster.advance(5)
    assert (len(cluster.running("first")), cluster.nodes("low")) == (1, {"n1"})
    return cluster


@pytest.mark.parametrize(("size", "starts"), [(4, False), (3, True)])
def test_a_waiting_replacement_is_served_before_the_preemptor(size, starts):
    cluster = short_of_a_member()
    cluster.submit("urgent", size, gpus=1, priority=100)
    cluster.advance(300)
    assert (bool(cluster.evicted()), bool(cluster.running("urgent"))) == (starts, starts)
    assert starts or "would take the room first" in cluster.status("urgent").message


def test_a_victim_s_own_replacement_takes_no_room():
    cluster = short_of_a_member(preemptible=True)
    cluster.submit("urgent", 5, gpus=1, priority=100)
    cluster.advance(300)
    assert cluster.running("urgent")


@pytest.mark.parametrize(
    ("share", "weight"), [({"guaranteed": {GPU: "4"}}, 9), ({}, 1)], ids=["guarantee", "share"]
)
def test_no_later_gang_of_its_queue_uses_up_what_a_preemptor_reclaims(share, weight):
    cluster = VirtualCluster(*gpu_nodes(4, 2, 2), queue("a", **share), queue("b", weight=weight))
    cluster.submit("borrower", 1, gpus=4, queue="b", preemptible=True)
    cluster.submit("other", 1, gpus=2, queue="b", preemptible=True)
    cluster.submit("urgent", 1, gpus=4, queue="a", priority=100)
    assert cluster.status("urgent").reason == "WaitingForPreemption"
    cluster.submit("later", 1, gpus=2, queue="a")
    cluster.advance(300)
    assert cluster.running("urgent") and cluster.running("later")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("victims", ["pods", "gangs"])
def test_a_preemptor_that_counts_on_another_s_victim_does_not_keep_both_waiting(victims, restart):
    cluster = VirtualCluster(*gpu_nodes(4, 4), queue("default", noticeSeconds=10))
    for node in ("n0", "n1"):
        if victims == "gangs":
            cluster.submit(node, 1, gpus=4, preemptible=True)
        else:
            cluster.apply(pod(node, nodeName=node, gpus=4, priority=-10) | {"status": {"phase": "Running"}})
    cluster.submit("small", 1, gpus=1, priority=100)
    cluster.submit("large", 5, gpus=1, priority=1000)
    if restart:
        cluster.restart()
    cluster.advance(30)
    assert cluster.running("large") and cluster.running("small")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("dra", [False, True])
@pytest.mark.parametrize("elsewhere", [(3, 3), (3, 3, 3)])
@pytest.mark.parametrize("size", [3, 4])
def test_a_preemptor_starts_on_its_held_room_though_other_room_looks_better(size, elsewhere, dra, restart):
    """Pending pods may be taking the other room unseen, and would then get the held room too."""
    wants = (lambda count: {"template": f"gpu{count}"}) if dra else (lambda count: {"gpus": count})
    cluster = VirtualCluster(*gpu_nodes(8, 4, dra=dra), queue("default", noticeSeconds=0), termination=20)
    victim = cluster.submit("victim", 3, preemptible=True, **wants(4))
    urgent = cluster.submit("urgent", size, min_member=3, priority=100, **wants(3))
    cluster.advance(5)
    held = sorted(pod.nominated for pod in urgent.pods.values() if pod.nominated)
    assert held == ["n0", "n0", "n1"] and cluster.evicted() == {"victim"}
    if restart:
        cluster.restart()

    for raw in gpu_nodes(*elsewhere, dra=dra, prefix="new"):
        cluster.put((raw["kind"], raw["metadata"]["name"]), value_of(raw))
    for member in list(victim.pods.values()):
        cluster.remove("Pod", member.uid)
        cluster._remove_claims(member)
    cluster.advance(30)
    first = min(pod.placement for pod in cluster.running("urgent"))
    assert sorted(pod.node for pod in cluster.running("urgent") if pod.placement == first) == held


def test_a_preemptor_keeps_to_the_room_that_is_held_on_each_node():
    cluster = VirtualCluster(*gpu_nodes(4, 4), queue("default", noticeSeconds=0), termination=20)
    cluster.apply(pod("leaves", nodeName="n1", gpus=2, priority=1000) | {"status": {"phase": "Running"}})
    cluster.apply(pod("stays", nodeName="n0", gpus=1, priority=1000) | {"status": {"phase": "Running"}})
    cluster.submit("victim", 5, gpus=1, preemptible=True)
    cluster.submit("urgent", 5, gpus=1, priority=100)
    cluster.advance(5)
    cluster.remove("Pod", "leaves")
    cluster.advance(30)
    assert sorted(pod.node for pod in cluster.running("urgent")) == ["n0", "n0", "n0", "n1", "n1"]


def test_no_borrower_starts_just_before_a_guaranteed_gang_behind_a_larger_one_would_reclaim_it():
    cluster = VirtualCluster(*gpu_nodes(8), queue("owner", guaranteed={GPU: 4}), queue("other"))
    cluster.submit("first", 8, gpus=1, queue="owner")
    cluster.submit("borrower", 8, gpus=1, queue="other", preemptible=True)
    cluster.advance(10)
    cluster.submit("too-large", 9, gpus=1, queue="owner")
    cluster.submit("guaranteed", 4, gpus=1, queue="owner")
    cluster.finish("first")
    cluster.advance(600)
    assert cluster.running("guaranteed") and not cluster.evicted()
