"""Heartbeats, and gangs that fall silent."""

import pytest

from tests.policy.lifecycle.test_outages import outage
from tests.support.virtual import VirtualCluster, gpu_nodes
from tutti.model import names
from tutti.model.heartbeats import Heartbeat
from tutti.model.phases import Cause, Phase
from tutti.policy.scheduling.scheduler import Scheduler


def beat(cluster, members=1, next_within=0, name="train"):
    cluster.set_progress(name, members, heartbeat=Heartbeat(f"at {cluster.now}", next_within))
    cluster.advance()


def beating(size=4, **spec):
    cluster = VirtualCluster(*gpu_nodes(size))
    cluster.submit("train", size, gpus=1, **spec)
    for _ in range(3):
        cluster.advance(100)
        beat(cluster)
    return cluster


def condition(cluster):
    return {each.type: each.status for each in cluster.status("train").conditions}.get("Stalled")


def test_a_stall_alerts_by_default_and_is_counted_from_the_last_heartbeat_to_the_next():
    cluster = beating()
    cluster.advance(1799)
    assert condition(cluster) is None
    cluster.advance(2)
    status = cluster.status("train")
    assert (status.phase, status.reason, condition(cluster)) == (Phase.RUNNING, "Stalled", "True")

    cluster.advance(199)
    beat(cluster)
    status = cluster.status("train")
    assert (status.reason, condition(cluster), status.attempt) == (None, "False", 1)
    assert status.usage.stalled_gpu_seconds == pytest.approx(4 * 2000)
    reasons = [event.reason for event in cluster.jobs["train"].events]
    assert reasons[-2:] == ["Stalled", "Progressing"]


def test_retry_restarts_the_whole_gang_and_no_second_is_both_lost_and_stalled():
    cluster = beating(stall_timeout="10m", on_stall="Retry")
    cluster.advance(700)
    status = cluster.status("train")
    assert (status.attempt, status.retries, len(cluster.running("train"))) == (2, 1, 4)
    assert status.usage.stalled_gpu_seconds == pytest.approx(4 * 600)
    assert status.usage.lost_gpu_seconds == pytest.approx(4 * 300, abs=1)

    cluster.advance(86400)  # The new attempt has not sent a heartbeat.
    assert (cluster.status("train").attempt, condition(cluster)) == (2, "False")


@pytest.mark.parametrize("spec", [{"on_stall": "Cancel"}, {"on_stall": "Retry", "max_retries": 0}])
def test_a_stall_can_end_the_gang(spec):
    cluster = beating(**spec)
    cluster.advance(1801)
    status = cluster.status("train")
    assert (status.phase, status.reason, cluster.running("train")) == (Phase.CANCELLED, Cause.STALLED, [])


def test_a_timeout_of_zero_never_passes():
    cluster = beating(stall_timeout="0", on_stall="Cancel")
    cluster.advance(86400)
    assert cluster.status("train").phase is Phase.RUNNING


def test_silence_is_never_judged_across_an_outage():
    cluster = beating(on_stall="Cancel")
    cluster.advance(1700)
    outage(cluster, 5)
    cluster.advance(1799)
    assert cluster.status("train").phase is Phase.RUNNING
    cluster.advance(2)
    assert cluster.status("train").phase is Phase.CANCELLED


def test_a_new_leader_takes_an_old_heartbeat_for_no_news():
    cluster = beating()
    cluster.advance(2000)
    outage(cluster, 5)
    cluster.advance(60)
    assert condition(cluster) == "True"
    beat(cluster)
    assert condition(cluster) == "False"


def test_a_long_save_is_allowed_for_until_the_next_heartbeat():
    cluster = beating(on_stall="Cancel")
    beat(cluster, next_within=7200)
    cluster.advance(7100)
    beat(cluster)
    cluster.advance(1700)
    cluster.checkpoint("train")
    cluster.advance(1799)
    assert cluster.status("train").phase is Phase.RUNNING
    cluster.advance(2)
    assert cluster.status("train").phase is Phase.CANCELLED


def test_the_timeout_starts_anew_once_a_lost_member_is_replaced():
    cluster = beating(stall_timeout="5m", on_stall="Cancel", grace_period="1h")
    job = cluster.jobs["train"]
    job.frozen = True
    cluster.delete_pod(job, cluster.running("train")[0])
    cluster.advance(1000)
    job.frozen = False
    cluster.set_progress("train", 1, ready=True)
    cluster.advance(299)
    assert cluster.status("train").phase is Phase.RUNNING
    cluster.advance(2)
    assert cluster.status("train").phase is Phase.CANCELLED


@pytest.mark.parametrize(
    ("timeout", "members", "told"), [("30m", 1, ""), ("30m", 2, "480"), ("15m", 8, "300"), ("30s", 0, "10")]
)
def test_pods_are_told_a_pace_that_fits_the_timeout_and_the_number_that_beat(timeout, members, told):
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("train", 8, gpus=1, stall_timeout=timeout)
    beat(cluster, members)
    assert {pod.progress.heartbeat_seconds for pod in cluster.running("train")} == {told}


def test_heartbeats_cost_no_write_no_timer_and_no_work_in_the_scheduler(monkeypatch):
    cluster = beating()
    beat(cluster, 4)
    cluster.advance(60)
    writes, plan, observed = cluster.status_writes, Scheduler.plan, set()
    monkeypatch.setattr(Scheduler, "plan", lambda *args: observed.update(args[2]) or plan(*args))
    for _ in range(100):
        beat(cluster, 4)
        assert cluster.planner.run([], cluster.now).wake_at == cluster.now + 1800
        cluster.advance(60)
    assert (cluster.status_writes, observed) == (writes, set())

    cluster.finish("train")  # The World still follows the pods whose versions it passed over.
    cluster.submit("next", 4, gpus=1)
    assert (len(cluster.running("next")), cluster.status("train").phase) == (4, Phase.SUCCEEDED)


@pytest.mark.parametrize(
    ("text", "seconds"), [(" 90 ", 90), ("soon", 0), ("-1", 0), ("nan", 0), ("inf", 31536000)]
)
def test_any_allowance_can_be_read(text, seconds):
    annotations = {names.HEARTBEAT_AT: "1", names.NEXT_HEARTBEAT_WITHIN: text}
    assert Heartbeat.from_annotations(annotations) == Heartbeat("1", seconds)
