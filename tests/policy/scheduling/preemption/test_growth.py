"""An elastic gang reclaims its queue's guarantee to grow."""

from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.virtual import VirtualCluster, gpu_nodes

GPU = "nvidia.com/gpu"


def cluster_of(*gpus, guaranteed):
    queues = [
        objects.queue(name, guaranteed={GPU: str(amount)}, noticeSeconds=30)
        for name, amount in zip("ab", guaranteed, strict=True)
    ]
    cluster = VirtualCluster(*gpu_nodes(*gpus), *queues, termination=5)
    cluster.submit("serve", 1, gpus=2, queue="a", preemptible=True)
    return cluster


def borrow(cluster, **gpus):
    for name, count in gpus.items():
        cluster.submit(name, 1, gpus=count, queue="b", preemptible=True)


def scale(cluster, name, count):
    job = cluster.jobs[name]
    job.roles = (replace(job.roles[0], count=count),)
    cluster._put_workload(job)


def evictions(cluster):
    return [name for name, job in cluster.jobs.items() for _ in job.evictions]


@pytest.mark.parametrize("failover_after", [None, 10, 32])
def test_growth_reclaims_up_to_the_guarantee_and_no_further(failover_after):
    cluster = cluster_of(4, 4, guaranteed=(4, 2))
    borrow(cluster, b1=2, b2=2, b3=2)
    scale(cluster, "serve", 4)
    if failover_after:
        cluster.advance(failover_after)
        cluster.restart()
    cluster.advance(40 - (failover_after or 0))
    assert len(cluster.running("serve")) == 2
    cluster.advance(3600)
    assert len(cluster.running("serve")) == 2
    assert len(evictions(cluster)) == 1


def test_growth_by_several_pods_takes_one_notice_and_the_fewest_victims():
    cluster = cluster_of(10, guaranteed=(6, 0))
    borrow(cluster, large=4)
    cluster.advance(600)
    borrow(cluster, small1=2, small2=2)
    scale(cluster, "serve", 3)
    cluster.advance(40)
    assert len(cluster.running("serve")) == 3
    assert evictions(cluster) == ["large"]


def test_growth_reclaims_a_part_if_the_whole_cannot_be_had():
    cluster = cluster_of(6, guaranteed=(6, 0))
    cluster.apply(objects.pod("plain", gpus=2) | {"spec": objects.pod_spec(gpus=2) | {"nodeName": "n0"}})
    borrow(cluster, b1=2)
    scale(cluster, "serve", 3)
    cluster.advance(3600)
    assert len(cluster.running("serve")) == 2
    assert evictions(cluster) == ["b1"]


def test_growth_evicts_nobody_where_no_pod_would_fit():
    cluster = cluster_of(3, 1, guaranteed=(4, 0))
    borrow(cluster, b1=1, b2=1)
    scale(cluster, "serve", 2)
    cluster.advance(3600)
    assert evictions(cluster) == []


def test_two_growing_queues_come_to_rest_at_their_guarantees():
    cluster = cluster_of(8, guaranteed=(4, 4))
    cluster.submit("other", 4, gpus=2, queue="b", min_member=1, preemptible=True)
    scale(cluster, "serve", 4)
    cluster.advance(3600)
    assert [len(cluster.running(name)) for name in ("serve", "other")] == [2, 2]
    assert evictions(cluster) == ["other"]


def test_guaranteed_growth_gets_freed_room_before_a_borrower():
    cluster = cluster_of(4, guaranteed=(4, 0))
    borrow(cluster, b1=2, b2=2)
    scale(cluster, "serve", 2)
    cluster.advance(1)
    cluster.finish("b1")
    cluster.advance(3600)
    assert len(cluster.running("serve")) == 2
    assert not cluster.jobs["b2"].starts
