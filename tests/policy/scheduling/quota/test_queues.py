"""Access, limits, guarantees, borrowing, fair share, and a Queue's status."""

import pytest

from tests.support.objects import GPU, manifest, node, priority_class, queue
from tests.support.sharing import either_kind
from tests.support.virtual import VirtualCluster, gpu_nodes


def test_a_queue_admits_only_its_namespaces_and_only_while_open():
    team = {"matchLabels": {"team": "vision"}}
    cluster = VirtualCluster(
        *gpu_nodes(8),
        manifest("v1", "Namespace", "vision", labels={"team": "vision"}),
        queue("vision", namespaceSelector=team),
        queue("nobody", namespaceSelector=None),
        queue("closed", state="Closed"),
    )
    for name in ("vision", "nobody", "closed", "absent"):
        cluster.submit(name, 1, gpus=1, queue=name)
    cluster.submit("member", 1, gpus=1, queue="vision", namespace="vision")
    reasons = [cluster.status(name).reason for name in ("vision", "nobody", "closed", "absent")]
    assert reasons == ["QueueForbidden", "QueueForbidden", "QueueClosed", "QueueNotFound"]
    assert cluster.running("member")
    cluster.apply(queue("closed"), queue("absent"))
    cluster.advance()
    assert cluster.running("closed") and cluster.running("absent")


def test_a_closed_queue_still_replaces_members():
    cluster = VirtualCluster(*gpu_nodes(2), queue("q"))
    train = cluster.submit("train", 2, gpus=1, queue="q")
    cluster.apply(queue("q", state="Closed", limit={GPU: "1"}))
    cluster.delete_pod(train, cluster.running("train")[0])
    cluster.advance()
    assert len(cluster.running("train")) == 2


@either_kind
def test_a_limit_holds_a_gang_back_from_idle_gpus(dra, resource, want):
    cluster = VirtualCluster(*gpu_nodes(8, 8, dra=dra), queue("dev", limit={resource: "8"}))
    cluster.submit("first", 6, queue="dev", **want)
    cluster.submit("second", 4, queue="dev", **want)
    cluster.submit("too-big", 9, queue="dev", **want)
    cluster.submit("wrong-model", 4, queue="dev", nodeSelector={"model": "b200"}, **want)
    assert cluster.status("second").reason == "QuotaExceeded"
    assert "2 left of its limit of 8" in cluster.status("second").message
    assert "whole limit" in cluster.status("too-big").message
    assert cluster.status("wrong-model").reason == "NoMatchingNodes"
    cluster.finish("first")
    cluster.advance()
    assert len(cluster.running("second")) == 4


def test_small_gangs_cannot_use_up_the_quota_that_an_older_one_waits_for():
    cluster = VirtualCluster(*gpu_nodes(8, 8), queue("dev", limit={GPU: "8"}))
    cluster.submit("first", 4, gpus=1, queue="dev")
    cluster.submit("big", 8, gpus=1, queue="dev")
    cluster.submit("small", 2, gpus=1, queue="dev")
    cluster.submit("other-queue", 12, gpus=1)
    assert cluster.status("small").reason == "BehindOtherGang"
    assert cluster.running("other-queue")


def test_an_elastic_gang_grows_up_to_the_limit():
    cluster = VirtualCluster(*gpu_nodes(8, 8), queue("dev", limit={GPU: "7"}))
    cluster.submit("elastic", 16, gpus=1, min_member=2, queue="dev")
    assert len(cluster.running("elastic")) == 7


def test_min_resources_must_be_within_the_limit_and_free():
    cluster = VirtualCluster(*gpu_nodes(8), queue("dev", limit={GPU: "4"}))
    cluster.submit("over-limit", 1, gpus=1, queue="dev", min_resources={GPU: "5"})
    cluster.submit("over-cluster", 1, gpus=1, min_resources={GPU: "9"})
    cluster.submit("within", 1, gpus=1, queue="dev", min_resources={GPU: "4", "count/pods": "1"})
    assert cluster.status("over-limit").reason == "QuotaExceeded"
    assert cluster.status("over-cluster").reason == "InsufficientCapacity"
    assert cluster.running("within")


def test_a_queue_draws_only_on_its_pool():
    pools = [node("a", gpus=2, labels={"pool": "a"}), node("b", gpus=8, labels={"pool": "b"})]
    cluster = VirtualCluster(*pools, queue("a", nodeSelector={"pool": "a"}))
    cluster.submit("fits", 2, gpus=1, queue="a")
    cluster.submit("waits", 1, gpus=1, queue="a")
    assert cluster.nodes("fits") == {"a"} and not cluster.running("waits")


@either_kind
def test_only_what_can_be_taken_back_may_borrow(dra, resource, want):
    share = {"guaranteed": {resource: "4"}}
    cluster = VirtualCluster(
        *gpu_nodes(8, 6, dra=dra),
        queue("a", **share),
        queue("b", **share),
        queue("c", reclaimable=False, **share),
    )
    cluster.submit("not-preemptible", 7, queue="b", **want)
    cluster.submit("unreclaimable", 7, queue="c", preemptible=True, **want)
    assert {cluster.status(name).reason for name in ("not-preemptible", "unreclaimable")} == {"QuotaExceeded"}
    cluster.submit("unpromised", 6, queue="c", **want)
    cluster.submit("borrower", 7, queue="b", preemptible=True, **want)
    assert cluster.running("unpromised") and cluster.running("borrower")


def test_a_guarantee_on_one_pool_does_not_bind_another():
    pools = [node("a", gpus=8, labels={"pool": "a"}), node("b", gpus=8, labels={"pool": "b"})]
    cluster = VirtualCluster(
        *pools,
        queue("a", nodeSelector={"pool": "a"}, guaranteed={GPU: "8"}),
        queue("b", nodeSelector={"pool": "b"}),
    )
    cluster.submit("train", 8, gpus=1, queue="b")
    assert cluster.running("train")


@pytest.mark.parametrize("promised", ["a", "b"])
def test_a_gang_that_cannot_be_reclaimed_stays_off_a_pool_that_is_all_promised(promised):
    pools = [node("a", gpus=8, labels={"pool": "a"}), node("b", gpus=8, labels={"pool": "b"})]
    cluster = VirtualCluster(*pools, queue("team", nodeSelector={"pool": promised}, guaranteed={GPU: "8"}))
    cluster.submit("anywhere", 8, gpus=1)
    cluster.submit("owner", 8, gpus=1, queue="team")
    assert cluster.running("anywhere") and cluster.nodes("owner") == {promised}


def test_weights_divide_the_cluster():
    cluster = VirtualCluster(queue("light"), queue("heavy", weight=3))
    for name in ("light", "heavy"):
        for index in range(16):
            cluster.submit(f"{name}{index}", 1, gpus=1, queue=name)
    cluster.apply(*gpu_nodes(8, 8))
    cluster.advance(5)
    assert [cluster.queue_status(name).running for name in ("light", "heavy")] == [4, 12]


def test_guarantees_go_before_weights():
    cluster = VirtualCluster(queue("heavy", weight=100), queue("sure", guaranteed={GPU: "6"}))
    for name, count in [("heavy", 8), ("sure", 6)]:
        for index in range(count):
            cluster.submit(f"{name}{index}", 1, gpus=1, queue=name, preemptible=True)
    cluster.apply(*gpu_nodes(8))
    cluster.advance(5)
    assert [cluster.queue_status(name).running for name in ("heavy", "sure")] == [2, 6]


def test_the_ceiling_caps_a_gangs_priority():
    cluster = VirtualCluster(
        *gpu_nodes(1), queue("q", maxPriority=10, noticeSeconds=0), priority_class("top", 1000)
    )
    cluster.submit("ten", 1, gpus=1, queue="q", priority=10, preemptible=True)
    cluster.submit("top", 1, gpus=1, queue="q", priority_class_name="top")
    cluster.advance(60)
    assert cluster.running("ten") and not cluster.evicted()


def test_status_shows_use_and_guarantees_that_exceed_the_cluster():
    cluster = VirtualCluster(
        *gpu_nodes(8), queue("a", guaranteed={GPU: "4"}, limit={GPU: "7"}), queue("b", guaranteed={GPU: "6"})
    )
    cluster.submit("runs", 6, gpus=1, queue="a", preemptible=True)
    cluster.submit("waits", 6, gpus=1, queue="a")
    cluster.advance(3)
    status = cluster.queue_status("a")
    assert (status.pending, status.running, status.use, status.borrowed) == (1, 1, f"6/7 {GPU}", {GPU: "2"})
    assert status.conditions[0].status == "False" and "10" in status.conditions[0].message
    cluster.apply(node("extra", gpus=2))
    cluster.advance(3)
    assert cluster.queue_status("a").conditions[0].status == "True"


def test_shrinking_or_deleting_a_queue_evicts_nothing():
    cluster = VirtualCluster(*gpu_nodes(8), queue("q", guaranteed={GPU: "8"}, noticeSeconds=0))
    cluster.submit("train", 8, gpus=1, queue="q", preemptible=True)
    cluster.apply(queue("q", limit={GPU: "1"}, noticeSeconds=0))
    cluster.advance(600)
    cluster.remove("Queue", "q")
    cluster.submit("waiting", 2, gpus=1)
    cluster.advance(600)
    assert len(cluster.running("train")) == 8 and not cluster.evicted()
