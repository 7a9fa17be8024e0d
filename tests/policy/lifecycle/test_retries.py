"""The cluster's limit on retries counts only those that will happen."""

import pytest

from tests.support.faulty import IMAGE_PULL, FaultyCluster
from tests.support.virtual import gpu_nodes
from tutti.model import names

BAD = [f"bad-{n}" for n in range(12)]


def crowded():
    """Twelve gangs back off, and the limit spreads their retries over six minutes."""
    cluster = FaultyCluster(*gpu_nodes(16))
    cluster.restart(restarts_per_minute=2)
    cluster.stuck = lambda job, number: None if job == "good" and cluster.jobs[job].starts[1:] else IMAGE_PULL
    for name in BAD:
        cluster.submit(name, 1, gpus=1, grace_period="3s", backoff="30s")
    cluster.advance(4)
    return cluster


def fail_once(cluster):
    job = cluster.submit("good", 1, gpus=1, grace_period="2s", backoff="30s")
    cluster.advance(3)
    return job


def cancel(cluster, name):
    cluster.annotate(name, names.CANCEL_REQUEST, "stop")


@pytest.mark.parametrize("end", [FaultyCluster.delete, cancel])
def test_gangs_that_are_deleted_or_cancelled_give_up_their_slots(end):
    cluster = crowded()
    for name in BAD:
        end(cluster, name)
    cluster.advance(1)
    fail_once(cluster)
    assert cluster.status("good").retry_at < cluster.now + 36


@pytest.mark.parametrize("failover", [False, True])
def test_a_retry_that_was_put_off_moves_up_but_keeps_its_backoff(failover):
    cluster = crowded()
    job = fail_once(cluster)
    late = cluster.status("good").retry_at
    assert late > cluster.now + 360
    if failover:
        cluster.restart(restarts_per_minute=2)
    cluster.advance(1)
    assert cluster.status("good").retry_at == late

    for name in BAD:
        cluster.delete(name)
    cluster.advance(40)

    assert 32 <= job.starts[1] - job.starts[0] < 45
