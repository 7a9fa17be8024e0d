"""What could take a preemptor's room, or its right to it, is counted before anybody is evicted."""

import pytest

from tests.support.objects import GPU, pod, queue
from tests.support.virtual import VirtualCluster, gpu_nodes


def short_of_a_member(**options):
    """`first` waits for a replacement, as a pod has taken its member's GPU on n0. `low` fills n1.

    The replacement's reservation is on the node of `timed`, but it will take whatever is free first.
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
