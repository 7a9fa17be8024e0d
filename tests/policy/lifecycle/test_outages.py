"""Tutti's own outages count towards no deadline that stops members."""

from dataclasses import replace

import pytest

from tests.support.faulty import IMAGE_PULL, FaultyCluster
from tests.support.objects import queue
from tests.support.virtual import gpu_nodes
from tutti.model.outages import Outages
from tutti.model.phases import Phase
from tutti.policy.planner.events import OutagesChanged


def outage(cluster, seconds):
    outages = cluster.world.outages.plus(cluster.now, cluster.now + seconds)
    cluster.now += seconds
    cluster.restart()
    cluster.post(OutagesChanged(outages))
    cluster.advance()


def short_of_a_member():
    cluster = FaultyCluster(*gpu_nodes(4))
    job = cluster.submit("train", 4, gpus=1, grace_period="20s", on_partial_start="Cancel")
    cluster.advance(100)
    job.frozen = True
    cluster.delete_pod(job, cluster.running("train")[0])
    cluster.advance(5)
    return cluster, job


def assert_stopped_after(cluster, seconds):
    phase = cluster.status("train").phase
    cluster.advance(seconds - 1.5)
    assert cluster.status("train").phase is phase and not cluster.jobs["train"].suspended
    cluster.advance(3)
    assert cluster.jobs["train"].suspended


def test_a_controller_that_backs_off_after_an_outage_may_still_replace_its_pod():
    cluster, job = short_of_a_member()
    outage(cluster, 300)
    cluster.advance(290)

    job.frozen = False
    cluster.change("train", cluster.running("train")[0])
    cluster.advance(3600)

    assert (cluster.status("train").attempt, len(cluster.running("train"))) == (1, 4)


@pytest.mark.parametrize(("seconds", "backoff"), [(30, 30), (86400, 1000)])
def test_a_pod_that_never_comes_gets_the_backoff_and_the_rest_of_the_grace_period(seconds, backoff):
    cluster, _ = short_of_a_member()
    outage(cluster, seconds)
    assert_stopped_after(cluster, backoff + 15)


def test_a_short_outage_does_not_hide_a_long_one_before_it():
    cluster, _ = short_of_a_member()
    outage(cluster, 300)
    cluster.advance(10)
    outage(cluster, 1)
    assert_stopped_after(cluster, 289 + 15)


def test_a_gang_that_has_all_its_pods_gets_only_the_rest_of_the_grace_period():
    cluster = FaultyCluster(*gpu_nodes(4))
    cluster.stuck = lambda job, number: IMAGE_PULL if number == 0 else None
    cluster.submit("train", 4, gpus=1, grace_period="20s", on_partial_start="Cancel")
    cluster.advance(5)
    outage(cluster, 300)
    assert_stopped_after(cluster, 15)


def test_a_notice_does_not_run_in_an_outage():
    cluster = FaultyCluster(*gpu_nodes(4), queue("a", noticeSeconds=60))
    cluster.submit("train", 4, gpus=1, queue="a", preemptible=True)
    cluster.advance(100)
    cluster.submit("urgent", 4, gpus=1, queue="a", priority=10)
    cluster.advance(10)
    left = cluster.status("train").notice.evict_at - cluster.now
    outage(cluster, 300)

    cluster.advance(left - 1)
    assert cluster.status("train").phase is Phase.RUNNING and not cluster.evicted()
    cluster.advance(2)
    assert cluster.evicted() == {"train"}


def test_only_the_part_of_an_outage_within_a_deadline_moves_it():
    outages = Outages().plus(100, 150).plus(151, 200)
    assert outages.watched_since == 200
    assert [outages.deadline(since, 30) for since in (60, 90, 120, 210)] == [90, 220, 230, 240]


def test_bare_pods_have_no_controller_whose_backoff_is_waited_for():
    cluster, _ = short_of_a_member()
    for pod in cluster.running("train"):
        cluster.change("train", pod, owner=None)
    cluster.put(("PodGroup", "train"), replace(cluster.world.gangs["train"].group, owner=None))
    outage(cluster, 300)

    cluster.advance(17)

    assert cluster.status("train").stranded_at


def test_a_restart_soon_after_the_first_start_is_an_outage_of_known_length():
    assert Outages().plus(0, 100).plus(101, 103).latest[-1].retried_by == 105
