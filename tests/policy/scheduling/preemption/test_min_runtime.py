"""`minRuntime`: an attempt is not evicted for another gang before it has run that long."""

import pytest

from tests.support.objects import GPU, priority_class, queue
from tests.support.sharing import HOUR, advice
from tests.support.virtual import START, VirtualCluster, gpu_nodes


def lending(*sizes, **spec):
    """Queue a, a part of dept, may borrow all that `owner` is guaranteed."""
    queues = [queue("dept", minRuntime="1h"), queue("a", parent="dept", noticeSeconds=60, **spec)]
    owner = queue("owner", guaranteed={GPU: sum(sizes)})
    return VirtualCluster(*gpu_nodes(*sizes), *queues, owner, priority_class("high", 1000))


@pytest.mark.parametrize("rival", [{"queue": "owner"}, {"queue": "a", "priority_class_name": "high"}])
def test_notice_begins_when_the_attempt_has_run_long_enough(rival):
    cluster = lending(4)
    victim = cluster.submit("victim", 4, gpus=1, queue="a", preemptible=True)
    cluster.advance(630)
    cluster.submit("urgent", 4, gpus=1, preemptible=True, **rival)
    assert cluster.status("urgent").message.endswith(
        "Evicting gang victim would make room, but queue a's minRuntime forbids that "
        "before 2027-01-15T09:00:00Z."
    )
    assert advice(cluster, "urgent")["ShorterMinRuntime"].facts == {"queues": ["a"], "minRuntime": "10m"}
    cluster.restart()
    cluster.advance(HOUR)
    assert victim.evictions[0]["at"] == pytest.approx(START + HOUR + 60, abs=2) and cluster.running("urgent")


def test_an_older_gang_goes_in_place_of_one_that_would_lose_less():
    cluster = lending(4, 4)
    cluster.submit("old", 4, gpus=1, queue="a", preemptible=True)
    cluster.advance(2 * HOUR)
    cluster.submit("young", 4, gpus=1, queue="a", preemptible=True)
    cluster.submit("back", 4, gpus=1, queue="owner")
    cluster.advance(100)
    assert cluster.evicted() == {"old"}


def test_a_young_elastic_gang_still_shrinks():
    cluster = lending(8)
    cluster.submit("elastic", 8, gpus=1, min_member=4, queue="a", preemptible=True)
    cluster.submit("back", 4, gpus=1, queue="owner")
    cluster.advance(100)
    assert len(cluster.running("elastic")) == 4 and cluster.running("back")


def test_raising_it_withdraws_a_notice():
    cluster = lending(4, minRuntime="0")
    cluster.submit("victim", 4, gpus=1, queue="a", preemptible=True)
    cluster.submit("back", 4, gpus=1, queue="owner")
    assert cluster.status("victim").notice
    cluster.apply(queue("a", parent="dept"))
    cluster.advance(600)
    assert cluster.status("victim").notice is None and not cluster.evicted()


def test_a_dry_run_reports_the_eviction_only_once_it_would_happen():
    cluster = lending(4, evictionMode="DryRun")
    cluster.submit("victim", 4, gpus=1, queue="a", preemptible=True)
    cluster.submit("back", 4, gpus=1, queue="owner")
    cluster.advance(HOUR - 10)
    assert cluster.status("victim").notice is None
    cluster.advance(600)
    assert cluster.status("victim").notice and not cluster.evicted()
