"""A queue's evictions pause when its checkpoints keep failing."""

import pytest

from tests.support.objects import queue
from tests.support.virtual import VirtualCluster, gpu_nodes, value_of


def victim_of(**spec):
    cluster = VirtualCluster(*gpu_nodes(4), queue("q", noticeSeconds=30, **spec))
    cluster.submit("train", 4, gpus=1, queue="q", preemptible=True)
    cluster.advance(10)
    return cluster


def preempt(cluster, outcome):
    """Whether an urgent gang gets its room. It leaves again if so."""
    cluster.submit("urgent", 4, gpus=1, queue="q", priority=100)
    cluster.advance(5)
    if outcome:
        cluster.set_progress("train", **{outcome: cluster.now})
    cluster.advance(60)
    if started := bool(cluster.running("urgent")):
        cluster.delete("urgent")
        cluster.advance(60)
    return started


FAILED, SAVED = "checkpoint_failed_at", "checkpointed_at"


def paused():
    cluster = victim_of(pauseAfterFailedCheckpoints=2)
    assert all(preempt(cluster, outcome) for outcome in (FAILED, SAVED, FAILED, None, FAILED))
    cluster.restart()
    assert not preempt(cluster, None)
    return cluster


def test_failures_in_a_row_pause_evictions_until_a_checkpoint_is_stored():
    cluster = paused()
    assert "failed checkpoints have paused queue q" in cluster.status("urgent").message
    assert ("EvictionsAllowed", "False") in [(c.type, c.status) for c in cluster.queue_status("q").conditions]
    cluster.set_progress("train", checkpointed_at=cluster.now - 5)
    cluster.advance(60)
    assert cluster.running("urgent")
    assert cluster.world.queues["q"].evictions_paused  # That eviction saved nothing either.


def test_an_edit_of_the_queue_resumes_them():
    cluster = paused()
    edited = queue("q", noticeSeconds=40, pauseAfterFailedCheckpoints=2)
    edited["metadata"]["generation"] = 2
    cluster.put(("Queue", "q"), value_of(edited | {"status": cluster.queue_status("q").to_json()}))
    cluster.advance(60)
    assert cluster.running("urgent") and cluster.queue_status("q").failed_checkpoints.count == 0


@pytest.mark.parametrize(("spec", "outcome"), [({}, FAILED), ({"pauseAfterFailedCheckpoints": 1}, None)])
def test_nothing_pauses_unasked_or_for_a_job_that_reports_nothing(spec, outcome):
    cluster = victim_of(**spec)
    assert all(preempt(cluster, outcome) for _ in range(3))
