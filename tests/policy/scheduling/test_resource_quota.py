"""Gangs under a namespace's ResourceQuota, in virtual time."""

import pytest

from tests.support import objects
from tests.support.quotas import CLAIMS, DEVICES, GPUS, AdmittingCluster, with_sidecar
from tests.support.virtual import NAMESPACE, gpu_nodes, role
from tutti.model.raw import format_time
from tutti.model.resource_quotas import QuotaRefusals

HOUR = 3600


def limited(hard, *manifests):
    cluster = AdmittingCluster(*manifests)
    cluster.limit(hard)
    return cluster


@pytest.mark.parametrize(
    ("hard", "asks"),
    [
        ({"pods": 4}, {"gpus": 1}),
        ({GPUS: 4}, {"gpus": 1}),
        ({"requests.cpu": 8}, {"cpu": "2"}),
        ({DEVICES: 8}, {"template": "gpu2"}),
        ({CLAIMS: 4}, {"template": "gpu1"}),
    ],
)
@pytest.mark.parametrize("crashes", [False, True])
def test_gangs_that_were_each_created_in_part_run_one_after_another(hard, asks, crashes):
    cluster = limited(hard, *gpu_nodes(8, 8, dra="template" in asks))
    jobs = [cluster.submit(name, 4, runs=200, settle=False, **asks) for name in "abc"]
    for _ in range(30):
        cluster.advance(4)
        if crashes:
            cluster.restart()
    cluster.advance(1)

    assert [len(cluster.running(name)) for name in "abc"] == [4, 0, 0]
    assert cluster.status("b").reason == "ResourceQuotaExceeded"
    assert "ResourceQuota team" in cluster.status("b").message

    cluster.advance(520)
    assert [cluster.status(name).phase for name in "abc"] == ["Succeeded"] * 3
    assert jobs[0].starts < jobs[1].starts < jobs[2].starts
    assert [cluster.yields(name) for name in "abc"] == [0, 1, 1]
    assert {(cluster.status(name).retries, cluster.status(name).attempt) for name in "abc"} == {(0, 1)}


def test_a_gang_that_its_queue_never_admits_stays_away_until_the_limit_is_raised():
    cluster = limited({GPUS: 5}, *gpu_nodes(8), objects.queue("q", limit={objects.GPU: "3"}))
    cluster.submit("large", 4, gpus=1, queue="q")
    cluster.submit("small", 2, gpus=1, queue="q", runs=60)
    cluster.advance(5)
    assert len(cluster.running("small")) == 2

    cluster.advance(900)
    assert (cluster.yields("large"), cluster.jobs["large"].pods) == (1, {})
    assert "more than queue q's whole limit of 3" in cluster.status("large").message

    cluster.apply(objects.queue("q", limit={objects.GPU: "4"}))
    cluster.advance(10)
    assert len(cluster.running("large")) == 4


def test_a_gang_that_fits_no_node_leaves_the_quota_to_ordinary_pods_until_a_node_comes():
    cluster = limited({GPUS: 8}, *gpu_nodes(4))
    cluster.submit("wide", 1, gpus=8)
    cluster.advance(300)
    assert not cluster.jobs["wide"].pods

    cluster.apply(objects.node("large", gpus=8))
    cluster.advance(10)
    assert (len(cluster.running("wide")), cluster.yields("wide")) == (1, 1)


def test_an_ample_quota_changes_nothing():
    cluster = limited({"pods": 1000}, *gpu_nodes(4))
    cluster.submit("wide", 1, gpus=8)
    cluster.submit("runs", 4, gpus=1)
    cluster.submit("waits", 4, gpus=1)
    cluster.advance(60)
    writes = cluster.status_writes
    cluster.advance(HOUR)

    assert (cluster.yields("wide"), cluster.yields("waits"), cluster.status_writes) == (0, 0, writes)


@pytest.mark.parametrize("then", [{"requests.cpu": 8}, {}])
def test_a_gang_that_only_its_sidecars_make_too_large_yields_once_and_returns_with_the_quota(then):
    cluster = limited({"requests.cpu": 6}, *gpu_nodes(8))
    cluster.webhook = with_sidecar
    cluster.submit("train", 4, cpu="1")
    cluster.advance(600)
    cluster.restart()
    cluster.advance(600)
    assert cluster.yields("train") == 1
    assert "It needs 8 requests.cpu, and ResourceQuota team allows only 6." in cluster.status("train").message

    cluster.limit(then)
    cluster.advance(5)
    assert len(cluster.running("train")) == 4


def test_a_gang_that_waits_for_nodes_gives_way_to_one_that_can_start():
    cluster = limited({"pods": 4}, *gpu_nodes(4))
    cluster.submit("running", 1, gpus=4, runs=600)
    cluster.submit("waiting", 3, gpus=1)
    cluster.submit("cpu-only", 2, cpu="1", runs=100)
    cluster.advance(45)
    assert len(cluster.running("cpu-only")) == 2

    cluster.advance(600)
    assert (len(cluster.running("waiting")), cluster.yields("waiting")) == (3, 1)


def test_a_waiting_gang_keeps_its_pods_from_one_that_could_not_start_either():
    cluster = limited({"pods": 4}, *gpu_nodes(4))
    cluster.submit("running", 1, gpus=4)
    cluster.submit("first", 3, gpus=1)
    cluster.submit("second", 2, gpus=1)
    cluster.advance(HOUR)

    assert (cluster.yields("first"), cluster.status("second").reason) == (0, "ResourceQuotaExceeded")


def test_a_running_gang_gets_the_quota_for_a_lost_member_back_from_a_waiting_gang():
    cluster = limited({"pods": 4}, *gpu_nodes(4))
    running = cluster.submit("running", 3, gpus=1)
    cluster.submit("next", 1, gpus=4)
    cluster.limit({"pods": 3})
    cluster.delete_pod(running, cluster.running("running")[0])
    cluster.advance(5)

    assert (len(cluster.running("running")), cluster.status("running").retries) == (3, 0)


def test_no_first_stage_starts_unless_the_quota_has_room_for_the_later_ones():
    cluster = limited({"pods": 5}, *gpu_nodes(8))
    stages = [role("launcher", 1, cpu="1"), role("worker", 3, after_running=["launcher"], gpus=1)]
    jobs = [cluster.submit(name, roles=stages, runs=100, settle=False) for name in "ab"]
    cluster.advance(50)
    assert (len(cluster.running("a")), jobs[1].starts) == (4, [])
    assert cluster.status("b").reason in ("ResourceQuotaExceeded", "Backoff")

    cluster.advance(80)
    assert (len(cluster.running("b")), cluster.status("b").retries) == (4, 0)


def test_a_gang_whose_pods_never_come_does_not_keep_another_stopped():
    cluster = limited({"pods": 4}, *gpu_nodes(8))
    cluster.submit("first", 4, gpus=1, runs=100)
    cluster.submit("broken", 4, gpus=1, settle=False).frozen = True
    cluster.limit({"pods": 5})
    cluster.submit("next", 4, gpus=1)
    cluster.advance(99)
    assert cluster.yields("next") == 1

    cluster.advance(110)
    assert len(cluster.running("next")) == 4


def refuse(cluster, kind, name, uid, used):
    """Post the Event of a controller whose pod the quota has refused."""
    message = (
        f'Error creating: pods "p" is forbidden: exceeded quota: team, requested: pods=1, used: pods={used}, '
    )
    event = {
        "message": f"{message}limited: pods=4",
        "lastTimestamp": format_time(cluster.now),
        "involvedObject": {"kind": kind, "name": name, "uid": uid},
    }
    cluster.put(("QuotaRefusals", NAMESPACE), QuotaRefusals.from_events(NAMESPACE, [event]))


@pytest.mark.parametrize(
    ("refused", "yields"),
    [
        (("ReplicaSet", "web-5d4", "web", 4), 1),
        (("ReplicaSet", "web-5d4", "web", 3), 0),  # it was refused at another usage, and may have its pod
        (("Job", "waiting", "job/waiting", 4), 0),
    ],
)
def test_a_gang_that_waits_for_nodes_gives_way_to_a_refused_ordinary_pod(refused, yields):
    cluster = limited({"pods": 4}, *gpu_nodes(4))
    cluster.submit("running", 1, gpus=4, runs=600)
    waiting = cluster.submit("waiting", 3, gpus=1, backoff="1s")
    cluster.advance(60)
    refuse(cluster, *refused)
    cluster.advance(60)
    assert (cluster.yields("waiting"), bool(waiting.pods)) == (yields, not yields)

    cluster.advance(500)
    assert (len(cluster.running("waiting")), cluster.yields("waiting")) == (3, yields)
