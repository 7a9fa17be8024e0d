"""GPU time and the timeline, in virtual time."""

import pytest

from tests.support.faulty import IMAGE_PULL, FaultyCluster
from tests.support.objects import claim
from tests.support.virtual import gpu_nodes
from tutti.model import names
from tutti.model.gang_status import MAX_TIMELINE
from tutti.model.phases import ORDER_STAGES, Stage

MINUTE = 60


def gpu_minutes(cluster):
    usage = cluster.usage("train")
    amounts = (usage.stranded_gpu_seconds, usage.allocated_gpu_seconds, usage.lost_gpu_seconds)
    return pytest.approx([amount / MINUTE for amount in amounts], abs=0.01)


def test_four_workers_that_wait_twenty_minutes_for_four_more_strand_eighty_gpu_minutes():
    cluster = FaultyCluster(*gpu_nodes(8))
    cluster.stuck = lambda job, number: {"node": "", "pinned": ""} if number >= 4 else None
    cluster.submit("train", 8, gpus=1, on_partial_start="Alert")
    cluster.advance(20 * MINUTE)
    for pod in cluster.placed("train"):
        cluster.change("train", pod, node="n0")
    cluster.start("train")
    cluster.advance(30 * MINUTE)

    cluster.finish("train")
    cluster.advance(60 * MINUTE)

    assert gpu_minutes(cluster) == [80, 320, 0]


@pytest.mark.parametrize("dra", [False, True])
def test_the_same_job_admitted_whole_strands_nothing(dra):
    cluster = FaultyCluster(*gpu_nodes(8, dra=dra))
    wants = {"template": "gpu1"} if dra else {"gpus": 1}
    cluster.submit("other", 4, runs=20 * MINUTE, **wants)
    cluster.submit("train", 8, runs=30 * MINUTE, **wants)

    cluster.advance(120 * MINUTE)

    assert gpu_minutes(cluster) == [0, 240, 0]
    assert cluster.usage("train").waited_seconds == pytest.approx(20 * MINUTE, abs=1)


def test_a_shared_claim_counts_once():
    cluster = FaultyCluster(*gpu_nodes(1, dra=True), claim("shared"))
    cluster.submit("train", 4, claim="shared")

    cluster.advance(10 * MINUTE)

    assert gpu_minutes(cluster) == [0, 10, 0]


def test_a_cancelled_start_is_stranded_until_its_devices_are_free():
    cluster = FaultyCluster(*gpu_nodes(4), termination=MINUTE)
    cluster.stuck = lambda job, number: IMAGE_PULL if number == 0 else None
    cluster.submit("train", 4, gpus=1, on_partial_start="Cancel")

    cluster.advance(60 * MINUTE)

    assert gpu_minutes(cluster) == [44, 44, 0]


def test_losing_a_member_loses_the_work_since_the_checkpoint_and_strands_the_rest():
    cluster = FaultyCluster(*gpu_nodes(4))
    job = cluster.submit("train", 4, gpus=1, on_partial_start="Cancel")
    job.frozen = True
    cluster.advance(30 * MINUTE)
    cluster.checkpoint("train", members=1)
    cluster.advance(5 * MINUTE)

    cluster.delete_pod(job, cluster.running("train")[-1])
    cluster.advance(60 * MINUTE)

    assert gpu_minutes(cluster) == [3 * 10, 4 * 35 + 3 * 10, 4 * 5]


def test_the_timeline_has_each_stage_and_the_time_to_computing_again():
    cluster = FaultyCluster(*gpu_nodes(2, dra=True), termination=10)
    cluster.submit("train", 2, template="gpu1", membership="Reported")
    for attempt in (1, 2):
        for progress in ("rendezvous", "computing"):
            cluster.advance(20)
            cluster.report("train", progress)
        cluster.advance(100)
        if attempt == 1:
            cluster.annotate("train", names.RETRY_REQUEST, "again")
            cluster.advance(10)

    status = cluster.status("train")
    assert [entry.stage for entry in status.timeline if entry.attempt == 1] == [
        stage for stage in Stage if stage not in ORDER_STAGES
    ][:-1]
    assert status.recovery_seconds == pytest.approx(10 + 20 + 20)


def test_the_timeline_is_bounded():
    cluster = FaultyCluster(*gpu_nodes(1))
    cluster.stuck = lambda job, number: IMAGE_PULL
    cluster.submit("train", 1, gpus=1, max_retries=50)

    cluster.advance(86400)

    status = cluster.status("train")
    assert (len(status.timeline), status.timeline[-1].attempt) == (MAX_TIMELINE, 51)


def test_a_gang_at_rest_is_not_written_again():
    cluster = FaultyCluster(*gpu_nodes(2))
    cluster.submit("train", 2, gpus=1)
    cluster.submit("waits", 2, gpus=1)
    cluster.advance(MINUTE)
    before = cluster.status_writes

    cluster.annotate("train", "example.com/note", "only a change of metadata")
    cluster.advance(86400)

    assert cluster.status_writes == before


def test_members_that_are_unready_lose_their_work_only_once():
    cluster = FaultyCluster(*gpu_nodes(4))
    cluster.submit("train", 4, gpus=1, membership="Ready", on_partial_start="Cancel")
    cluster.advance(30 * MINUTE)
    for pod in cluster.running("train"):
        cluster.change("train", pod, ready=False)

    cluster.advance(60 * MINUTE)

    assert gpu_minutes(cluster) == [4 * 10, 4 * 40, 4 * 30]
