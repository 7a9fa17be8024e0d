"""Evictions where two rules meet, and waits that only time can end."""

import random

import pytest

from tests.support.objects import GPU, node, queue
from tests.support.virtual import VirtualCluster, gpu_nodes

LOW = {"gpus": 1, "preemptible": True}


@pytest.mark.parametrize("restart", [False, True])
def test_a_gang_evicted_for_overrunning_does_not_reclaim_from_the_gang_it_passed(restart):
    cluster = VirtualCluster(*gpu_nodes(8), *(queue(name, noticeSeconds=5) for name in "abc"), termination=5)
    cluster.submit("other", 4, gpus=1, queue="c", runs=1200, expected_duration="20m")
    cluster.submit("big", 8, queue="a", **LOW)
    cluster.advance(2)
    cluster.submit("short", 2, queue="b", expected_duration="5m", **LOW)
    assert cluster.status("short").backfill
    cluster.advance(1210)
    if restart:
        cluster.restart()
    cluster.advance(3600)
    assert cluster.evicted() == {"short"} and cluster.running("big")
    cluster.finish("big")
    cluster.advance(10)
    assert cluster.running("short")


@pytest.mark.parametrize("evicted_first", [False, True])
def test_a_pod_that_never_finishes_terminating_is_not_waited_for_for_ever(evicted_first):
    cluster = VirtualCluster(*gpu_nodes(4, 4), termination=1e9)
    cluster.submit("low", 4, **LOW)
    cluster.advance(100)
    cluster.submit("stuck", 4, **LOW)
    if not evicted_first:
        cluster.delete("stuck")
    cluster.submit("urgent", 4, gpus=1, priority=100)
    cluster.advance(3590)
    assert "low" not in cluster.evicted()
    cluster.advance(30)
    assert "low" in cluster.evicted()


def test_a_share_of_cpu_does_not_evict_a_gang_within_its_gpu_guarantee():
    queues = [queue("gpu", guaranteed={GPU: "8"}, noticeSeconds=0), queue("cpu")]
    cluster = VirtualCluster(node("n0", gpus=8, cpu="64"), *queues)
    cluster.submit("train", 8, queue="gpu", cpu="7", **LOW)
    cluster.submit("etl", 2, queue="cpu", cpu="8")
    cluster.advance(600)
    assert not cluster.evicted() and cluster.running("train")


def test_guaranteed_cpu_is_reclaimed_for_a_gpu_gang():
    queues = [queue("gpu", guaranteed={GPU: "8", "cpu": "48"}), queue("cpu", noticeSeconds=0)]
    cluster = VirtualCluster(node("n0", gpus=8, cpu="64"), *queues)
    for index in range(4):
        cluster.submit(f"etl{index}", 2, queue="cpu", cpu="8", preemptible=True)
    cluster.submit("train", 8, queue="gpu", gpus=1, cpu="4")
    cluster.advance(600)
    assert len(cluster.evicted()) == 2 and cluster.running("train")


def test_gangs_that_may_not_preempt_do_not_keep_a_later_one_from_it():
    cluster = VirtualCluster(*gpu_nodes(4, labels={"model": "a"}), node("b", gpus=4, labels={"model": "b"}))
    cluster.submit("unreclaimable", 4, gpus=1, nodeSelector={"model": "a"})
    cluster.submit("low", 4, **LOW)
    for index in range(20):
        polite = {"priority": 200, "preemptionPolicy": "Never", "nodeSelector": {"model": "a"}}
        cluster.submit(f"polite{index}", 1, gpus=1, **polite)
    cluster.submit("urgent", 4, gpus=1, priority=100, nodeSelector={"model": "b"})
    cluster.advance(60)
    assert cluster.running("urgent")


def test_gangs_with_no_victims_do_not_keep_a_later_one_from_preempting():
    cluster = VirtualCluster(*gpu_nodes(4, labels={"model": "a"}), node("b", gpus=4, labels={"model": "b"}))
    cluster.submit("unreclaimable", 4, gpus=1, nodeSelector={"model": "a"})
    cluster.submit("low", 4, **LOW)
    for index in range(20):
        cluster.submit(f"blocked{index}", 1, gpus=1, priority=200, nodeSelector={"model": "a"})
    cluster.submit("urgent", 4, gpus=1, priority=100, nodeSelector={"model": "b"})
    cluster.advance(60)
    assert cluster.running("urgent")


@pytest.mark.parametrize("seed", [45, 58, 59, 113, 134, 213, 231, 260])
def test_a_restart_changes_no_decision_after_gangs_have_outrun_their_durations(seed):
    rng, queues = random.Random(seed), []
    for name in "abc":
        terms = {"noticeSeconds": rng.choice([0, 20]), "weight": rng.choice([1, 1, 3])}
        if rng.random() < 0.5:
            terms["guaranteed"] = {GPU: str(rng.choice([4, 6]))}
        if rng.random() < 0.3:
            terms["limit"] = {GPU: str(rng.choice([8, 12]))}
        queues.append(queue(name, **terms))
    cluster = VirtualCluster(*gpu_nodes(8, 8, 4), *queues, termination=rng.choice([0, 5]))

    def state():
        return {name: (len(cluster.running(name)), len(job.evictions)) for name, job in cluster.jobs.items()}

    for index in range(12):
        size, spec = rng.choice([1, 2, 3, 4]), {}
        if rng.random() < 0.25:
            spec["min_member"] = max(1, size // 2)
        if rng.random() < 0.4:
            spec["expected_duration"] = rng.choice(["5m", "1h"])
        spec |= {
            "gpus": rng.choice([1, 2, 4]),
            "queue": rng.choice("abc"),
            "preemptible": rng.random() < 0.75,
        }
        cluster.submit(f"j{index}", size, priority=rng.choice([0, 0, 10, 20]), **spec)
        cluster.advance(rng.choice([1, 10, 200]))
        if rng.random() < 0.25 and (running := [name for name in cluster.jobs if cluster.running(name)]):
            cluster.finish(rng.choice(running))
        if index % 3 == 2:
            cluster.advance(4800)
            before = state()
            cluster.restart()
            cluster.advance(100)
            assert state() == before


@pytest.mark.parametrize("restart_after", [None, 12, 17])
def test_a_later_preemptor_of_higher_priority_does_not_take_the_room_freed_for_an_earlier_one(restart_after):
    cluster = VirtualCluster(
        *gpu_nodes(4, 4, dra=True), queue("default", noticeSeconds=20), termination=5, claim_lag=4
    )
    for name in ("a", "b"):
        cluster.submit(name, 4, template="gpu1", preemptible=True)
    first = cluster.submit("first", 1, template="gpu4", priority=50)
    cluster.advance(10)
    cluster.submit("second", 1, template="gpu2", priority=100)
    if restart_after is not None:
        cluster.advance(restart_after)
        cluster.restart()
    cluster.advance(120)
    assert first.starts[0] - first.submitted < 30 and cluster.running("second")
