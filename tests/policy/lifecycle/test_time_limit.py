"""maxRuntime, and the notice before it."""

import pytest

from tests.policy.lifecycle.test_outages import outage
from tests.support.objects import queue
from tests.support.virtual import START, VirtualCluster, gpu_nodes
from tutti.model import names
from tutti.model.phases import Cause, Phase
from tutti.model.raw import parse_time


def limited(wanted="1h", **queue_spec):
    cluster = VirtualCluster(*gpu_nodes(4), queue("q", **{"noticeSeconds": 300, **queue_spec}))
    cluster.submit("train", 4, gpus=1, queue="q", max_runtime=wanted, preemptible=True)
    return cluster


def deadlines(cluster):
    told = {pod.progress.evict_at for pod in cluster.running("train")}
    return {round(parse_time(text) - START) if text else None for text in told}


def assert_cancelled_in(cluster, seconds):
    cluster.advance(seconds - 1)
    assert len(cluster.running("train")) == 4
    cluster.advance(2)
    status = cluster.status("train")
    assert (status.phase, status.reason, status.retries) == (Phase.CANCELLED, Cause.TIME_LIMIT, 0)
    assert not cluster.running("train")


@pytest.mark.parametrize(
    ("wanted", "ceiling", "seconds"),
    [
        ("1h", None, 3600),
        (None, "2h", 7200),
        ("1h", "2h", 3600),
        ("3h", "2h", 7200),
        ("0", "2h", 7200),
        ("6s", None, 6),
    ],
)
def test_the_queue_gives_the_default_and_the_ceiling(wanted, ceiling, seconds):
    assert_cancelled_in(limited(wanted, maxRuntime=ceiling), seconds)


def test_the_notice_comes_before_the_limit_and_a_checkpoint_does_not_shorten_it():
    cluster = limited()
    cluster.advance(3299)
    assert deadlines(cluster) == {None}
    cluster.advance(2)
    assert deadlines(cluster) == {3600}
    cluster.checkpoint("train")
    cluster.restart()
    assert_cancelled_in(cluster, 299)


def test_attempts_add_up_and_a_new_run_starts_anew():
    cluster = limited()
    cluster.advance(2000)
    cluster.annotate("train", names.RETRY_REQUEST, "1")
    assert_cancelled_in(cluster, 1600)
    assert cluster.status("train").attempt == 2
    cluster.annotate("train", names.RETRY_REQUEST, "2")
    assert_cancelled_in(cluster, 3600)


def test_raising_the_limit_withdraws_the_notice_and_lowering_it_gives_a_full_one():
    cluster = limited(None, maxRuntime="1h")
    cluster.advance(3400)
    cluster.apply(queue("q", noticeSeconds=300, maxRuntime="2h"))
    cluster.advance(600)
    assert deadlines(cluster) == {None}
    cluster.apply(queue("q", noticeSeconds=300, maxRuntime="1m"))
    assert_cancelled_in(cluster, 300)


def test_a_limit_that_passes_in_an_outage_still_has_its_notice():
    cluster = limited()
    cluster.advance(3000)
    outage(cluster, 1000)
    assert_cancelled_in(cluster, 300)


def test_pods_are_told_the_earlier_of_two_deadlines():
    cluster = limited()
    cluster.advance(3400)
    cluster.submit("urgent", 4, gpus=1, queue="q", priority=100)
    assert cluster.status("train").notice and deadlines(cluster) == {3600}
    cluster.delete("urgent")
    cluster.advance(5)
    assert cluster.status("train").notice is None and deadlines(cluster) == {3600}
