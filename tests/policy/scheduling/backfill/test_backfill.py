"""Protection from starvation, and who may pass a protected gang."""

from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.virtual import START, VirtualCluster, gpu_nodes, value_of

MINUTE = 60


@pytest.mark.parametrize("dra", [False, True])
def test_sixteen_short_jobs_use_four_idle_gpus_and_the_big_gang_starts_on_time(dra):
    cluster, want = VirtualCluster(*gpu_nodes(8, dra=dra)), {"template": "gpu1"} if dra else {"gpus": 1}
    cluster.submit("other", 4, runs=20 * MINUTE, expected_duration="20m", settle=False, **want)
    cluster.advance()
    big = cluster.submit("big", 8, settle=False, **want)
    cluster.advance()
    short = [
        cluster.submit(f"short{i:02}", 1, runs=5 * MINUTE, expected_duration="5m", settle=False, **want)
        for i in range(20)
    ]
    cluster.advance(21 * MINUTE)
    assert big.starts == [START + 20 * MINUTE]
    assert sum(job.finished for job in short) == 16


def test_long_work_and_work_of_unknown_length_may_not_pass():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("other", 4, gpus=1, expected_duration="20m")
    cluster.submit("big", 8, gpus=1)
    cluster.submit("long", 2, gpus=1, expected_duration="2h")
    cluster.submit("unknown", 2, gpus=1)
    cluster.submit("short", 2, gpus=1, expected_duration="5m")
    assert {cluster.status(name).reason for name in ("long", "unknown")} == {"BehindOtherGang"}
    assert cluster.status("long").blocked_by == ("big",)
    assert cluster.status("short").backfill.passed == "default/big"


def test_harmless_work_passes_a_gang_that_waits_for_a_job_of_unknown_length():
    cluster = VirtualCluster(*gpu_nodes(8, labels={"model": "h100"}), objects.node("l4", gpus=2))
    h100 = {"gpus": 1, "nodeSelector": {"model": "h100"}}
    cluster.submit("other", 4, **h100)
    cluster.submit("big", 7, **h100)
    cluster.submit("other-nodes", 2, gpus=1)
    cluster.submit("cpu-only", 2, cpu="1")
    cluster.submit("harmful", 2, **h100)
    cluster.submit("leftover", 1, **h100)
    started = [name for name in cluster.jobs if cluster.running(name)]
    assert started == ["other", "other-nodes", "cpu-only", "leftover"]
    assert cluster.status("leftover").backfill is None
    cluster.finish("other")
    cluster.advance()
    assert cluster.running("big")


@pytest.mark.parametrize("end", [VirtualCluster.delete, VirtualCluster.finish])
def test_protection_holds_while_ended_pods_still_have_their_devices(end):
    cluster = VirtualCluster(*gpu_nodes(8, dra=True), claim_lag=5)
    cluster.submit("other", 4, template="gpu1")
    cluster.submit("big", 8, template="gpu1")
    cluster.submit("small", 2, template="gpu1")
    end(cluster, "other")
    cluster.advance(10)
    assert cluster.running("big") and not cluster.running("small")


def test_those_behind_a_deleted_gang_start():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("other", 4, gpus=1)
    cluster.submit("big", 8, gpus=1)
    cluster.submit("small", 2, gpus=1)
    cluster.delete("big")
    cluster.advance()
    assert cluster.running("small")


@pytest.mark.parametrize(("policy", "passes"), [("Always", True), ("Never", False)])
def test_a_gang_that_waits_for_a_service_to_end_reserves_nothing(policy, passes):
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.put(
        ("Pod", "own"), replace(value_of(objects.pod("own", gpus=1, restartPolicy=policy)), node="n0")
    )
    cluster.submit("big", 8, gpus=1)
    cluster.submit("small", 2, gpus=1)
    assert bool(cluster.running("small")) is passes


def test_each_pool_protects_its_own_first_gang():
    cluster = VirtualCluster(*(objects.node(name, gpus=4, labels={"pool": name}) for name in "ab"))
    for size, kind in [(2, "running"), (4, "big"), (1, "small")]:
        for pool in "ab":
            cluster.submit(f"{kind}-{pool}", size, gpus=1, nodeSelector={"pool": pool})
    assert {cluster.status(f"small-{pool}").reason for pool in "ab"} == {"BehindOtherGang"}


def overrunning(**settings):
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("other", 4, gpus=1, runs=20 * MINUTE, expected_duration="20m")
    cluster.submit("big", 8, gpus=1)
    cluster.submit("liar", 2, gpus=1, expected_duration="5m", **settings)
    cluster.advance(19 * MINUTE)
    assert cluster.running("liar") and not cluster.status("liar").backfill.overrun
    return cluster


@pytest.mark.parametrize("restart", [False, True])
def test_a_preemptible_gang_that_overruns_is_evicted_once_it_is_in_the_way(restart):
    cluster = overrunning(preemptible=True)
    if restart:
        cluster.restart()
    cluster.advance(2 * MINUTE)
    assert [record["cause"] for record in cluster.jobs["liar"].evictions] == ["BackfillOverrun"]
    assert cluster.running("big")


def test_any_other_gang_that_overruns_is_flagged():
    cluster = overrunning()
    cluster.advance(2 * MINUTE)
    assert cluster.running("liar") and cluster.status("liar").backfill.overrun
    cluster.delete("big")
    cluster.advance(1)
    assert not cluster.status("liar").backfill.overrun


def test_an_overrun_is_noticed_with_no_other_event():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("other", 4, gpus=1, runs=MINUTE, expected_duration="20m")
    cluster.submit("big", 8, gpus=1)
    cluster.submit("liar", 2, gpus=1, expected_duration="5m", preemptible=True)
    cluster.advance(5 * MINUTE - 1)
    assert cluster.running("liar")
    cluster.advance(10)
    assert cluster.running("big")
