"""The grace period, the diagnosis, retries and release, in virtual time."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support.faulty import IMAGE_PULL, FaultyCluster
from tests.support.virtual import gpu_nodes, role
from tutti.model import names
from tutti.model.phases import TRANSITIONS, Phase, Stage
from tutti.model.pods import PodPhase, Progress, Trouble


def with_stuck_worker(fields=IMAGE_PULL, *, size=4, cluster=None, **spec):
    cluster = cluster or FaultyCluster(*gpu_nodes(4, 4, dra=True))
    cluster.stuck = lambda job, number: fields if number == 0 else None
    cluster.submit("train", size, template="gpu1", **spec)
    return cluster


def stages(cluster, stage, name="train"):
    return [entry for entry in cluster.status(name).timeline if entry.stage is stage]


def test_every_phase_can_be_reached_and_left():
    assert set(TRANSITIONS) == set(Phase) == {to for moves in TRANSITIONS.values() for to in moves.values()}


def test_a_slow_start_within_the_grace_period_raises_nothing():
    cluster = with_stuck_worker()
    slow = cluster.placed("train")[0].name
    cluster.advance(590)

    cluster.start("train")
    cluster.advance(3600)

    status = cluster.status("train")
    assert (status.phase, status.attempt, status.usage.stranded_gpu_seconds) == (Phase.RUNNING, 1, 0)
    assert not [event for event in cluster.jobs["train"].events if event.warning]
    (started,) = stages(cluster, Stage.STARTED)
    assert (started.slowest, round(started.at - started.first_at)) == (slow, 590)


def test_the_clock_survives_a_restart_of_the_operator():
    cluster = with_stuck_worker()
    cluster.advance(500)
    cluster.restart()

    cluster.advance(99)
    assert cluster.status("train").phase is Phase.ADMITTED
    cluster.advance(2)
    assert cluster.status("train").reason == "Backoff"


@pytest.mark.parametrize(
    ("stage", "fields", "membership"),
    [
        ("Binding", {"node": ""}, "Running"),
        ("DevicePreparation", {"progress": Progress(waiting=Trouble("ContainerCreating", ""))}, "Running"),
        ("ImagePull", IMAGE_PULL, "Running"),
        ("ContainerStart", {"progress": Progress(waiting=Trouble("CreateContainerError", ""))}, "Running"),
        ("ContainerStart", {"phase": PodPhase.RUNNING, "progress": Progress(crashing=True)}, "Running"),
        ("Readiness", {"phase": PodPhase.RUNNING, "progress": Progress(ready=False)}, "Ready"),
        ("Rendezvous", {"phase": PodPhase.RUNNING}, "Reported"),
    ],
)
def test_the_diagnosis_names_the_member_and_its_stage(stage, fields, membership):
    cluster = with_stuck_worker(fields, membership=membership, on_partial_start="Alert")
    stuck = cluster.placed("train")[0]
    for pod in cluster.placed("train")[1:]:
        cluster.change("train", pod, reported="rendezvous")

    cluster.advance(601)

    status = cluster.status("train")
    assert [(entry.stage, entry.pods) for entry in status.shortfall.missing] == [(stage, (stuck.name,))]
    assert "3 of 4" in status.message and stuck.name in status.message
    assert len(cluster.placed("train")) == 4


def test_a_member_that_is_not_created_again_is_missing_at_creation():
    cluster = FaultyCluster(*gpu_nodes(4))
    job = cluster.submit("train", 4, gpus=1, on_partial_start="Alert")
    job.frozen = True
    cluster.advance(1000)

    cluster.delete_pod(job, cluster.running("train")[0])
    cluster.advance(599)
    assert not cluster.status("train").shortfall.stranded
    cluster.advance(2)

    status = cluster.status("train")
    assert (status.reason, [(m.stage, m.count) for m in status.shortfall.missing]) == (
        "MemberLost",
        [("Creation", 1)],
    )


def test_an_elastic_gang_at_its_minimum_and_early_finishers_raise_nothing():
    cluster = with_stuck_worker(min_member=3)
    cluster.stuck = lambda job, number: None
    ending = cluster.submit("ending", 4, template="gpu1")
    ending.frozen = True
    first, second, *_ = cluster.running("ending")
    for pod in (first, second):
        cluster.change("ending", pod, phase=PodPhase.SUCCEEDED)
    cluster.advance(10)
    cluster.delete_pod(ending, ending.pods[first.uid])

    cluster.advance(3600)

    for name in ("train", "ending"):
        assert (cluster.status(name).phase, cluster.status(name).shortfall) == (Phase.RUNNING, None)


def test_a_later_stage_gets_its_grace_period_from_when_it_falls_due():
    cluster = FaultyCluster(*gpu_nodes(4))
    stages = [role("setup", 1), role("worker", 4, after_completed=["setup"], gpus=1)]
    cluster.submit("train", roles=stages, on_partial_start="Cancel")
    cluster.advance(3600)
    assert cluster.status("train").shortfall is None
    cluster.stuck = lambda job, number: IMAGE_PULL

    cluster.finish("train", "setup")

    cluster.advance(599)
    assert cluster.status("train").phase is Phase.RUNNING
    cluster.advance(2)
    assert cluster.status("train").phase is Phase.CANCELLED


def test_retries_double_their_backoff_up_to_ten_minutes_and_end():
    cluster = with_stuck_worker(grace_period="1m", backoff="2m", max_retries=4)

    cluster.advance(86400)

    waits = [later - earlier - 60 for earlier, later in pairwise(cluster.jobs["train"].starts)]
    for wait, (least, most) in zip(waits, [(120, 144), (240, 288), (480, 576), (600, 600)], strict=True):
        assert least - 0.1 <= wait <= most + 0.1
    status = cluster.status("train")
    assert (status.phase, status.attempt, status.reason) == (Phase.CANCELLED, 5, "PartialStart")
    assert cluster.jobs["train"].suspended


def test_an_outage_does_not_restart_every_job_at_once():
    cluster = FaultyCluster(*gpu_nodes(40))
    cluster.restart(restarts_per_minute=10, backstop_seconds=6)
    cluster.stuck = lambda job, number: IMAGE_PULL
    jobs = [cluster.submit(f"job-{n}", 1, gpus=1, grace_period="1m", backoff="1s") for n in range(40)]
    cluster.advance(30)
    cluster.stuck = lambda job, number: None

    cluster.advance(600)

    retries = sorted(job.starts[1] for job in jobs)
    assert max(sum(first <= at < first + 60 for at in retries) for first in retries) <= 15
    assert all(cluster.status(job.name).phase is Phase.RUNNING for job in jobs)


def test_a_release_waits_for_pods_and_then_for_devices_and_says_so():
    slow = FaultyCluster(*gpu_nodes(4, dra=True), termination=100, claim_lag=100)
    cluster = with_stuck_worker(cluster=slow, grace_period="1m", on_partial_start="Cancel")

    cluster.advance(60 + 50)
    assert "4 pods to end" in cluster.status("train").message
    cluster.advance(100)
    assert "4 claims to be deallocated" in cluster.status("train").message
    assert cluster.status("train").phase is Phase.RELEASING
    cluster.advance(51)
    assert cluster.status("train").phase is Phase.CANCELLED


def test_a_refused_member_ends_the_attempt_long_before_the_grace_period():
    refused = {"node": "", "refusal": Trouble("Unschedulable", "0/2 nodes are available")}
    cluster = with_stuck_worker(refused)

    cluster.advance(9)
    assert cluster.status("train").phase is Phase.ADMITTED
    cluster.advance(2)

    assert "0/2 nodes are available" in stages(cluster, Stage.CANCELLED)[0].detail


def test_a_refused_surplus_member_is_replaced_and_the_others_go_on():
    cluster = with_stuck_worker({"node": "", "refusal": Trouble("Unschedulable", "")}, min_member=3)
    cluster.stuck = lambda job, number: None

    cluster.advance(11)

    assert (cluster.status("train").attempt, len(cluster.running("train"))) == (1, 4)


def test_a_member_that_the_kubelet_rejects_ends_the_attempt_if_it_is_not_replaced():
    rejected = {"phase": PodPhase.FAILED, "progress": Progress(rejected=Trouble("OutOfcpu", "too little"))}
    cluster = FaultyCluster(*gpu_nodes(4))
    job = cluster.submit("train", 4, gpus=1, settle=False)
    cluster._control(job)
    job.frozen = True
    fates = iter([rejected])
    cluster.stuck = lambda job, number: next(fates, None)

    cluster.advance(11)

    assert "OutOfcpu" in stages(cluster, Stage.CANCELLED)[0].detail


def test_cancel_and_retry_requests_work_while_waiting_running_and_cancelled():
    cluster = FaultyCluster(*gpu_nodes(2))
    cluster.submit("runs", 2, gpus=1)
    cluster.submit("waits", 2, gpus=1)
    for name in ("waits", "runs"):
        cluster.annotate(name, names.CANCEL_REQUEST, "one")
        cluster.advance(3600)
        assert (cluster.status(name).phase, cluster.jobs[name].pods) == (Phase.CANCELLED, {})

    cluster.annotate("runs", names.CANCEL_REQUEST, "")
    for attempt, token in ((2, "two"), (3, "three")):
        cluster.annotate("runs", names.RETRY_REQUEST, token)
        cluster.advance(1)
        status = cluster.status("runs")
        assert (status.phase, status.attempt, status.retries) == (Phase.RUNNING, attempt, 0)


def running_job(size=4, **spec):
    """Its controller makes no further pods."""
    cluster = FaultyCluster(*gpu_nodes(4, 4))
    job = cluster.submit("train", size, gpus=1, **spec)
    job.frozen = True
    return cluster, job


def test_a_worker_that_exits_cleanly_when_it_is_deleted_is_a_lost_member():
    cluster, job = running_job(on_partial_start="Cancel")
    pod = cluster.running("train")[0]
    cluster.change("train", pod, deleting=True)
    cluster.change("train", job.pods[pod.uid], phase=PodPhase.SUCCEEDED)

    cluster.advance(601)

    assert (cluster.status("train").phase, cluster.status("train").reason) == (Phase.CANCELLED, "MemberLost")


@pytest.mark.parametrize(("seconds_up", "phase"), [(2, Phase.CANCELLED), (120, Phase.RUNNING)])
def test_a_crash_loop_is_caught_although_the_member_runs_for_moments(seconds_up, phase):
    cluster, job = running_job(on_partial_start="Cancel")
    uid = cluster.running("train")[0].uid

    for _ in range(3):
        for crashing, seconds in ((True, 300), (False, seconds_up)):
            if uid in job.pods:
                cluster.change(
                    "train", job.pods[uid], crashing=crashing, recovering=True, started_at=cluster.now
                )
            cluster.advance(seconds)

    assert cluster.status("train").phase is phase


def test_a_later_wave_that_never_starts_is_caught():
    cluster = FaultyCluster(*gpu_nodes(4))
    cluster.submit("train", 4, gpus=1, on_partial_start="Cancel")
    cluster.stuck = lambda job, number: IMAGE_PULL
    for pod in cluster.running("train"):
        cluster.change("train", pod, phase=PodPhase.SUCCEEDED)

    cluster.advance(601)

    assert "4 at image pull" in cluster.status("train").message
    assert cluster.status("train").phase is Phase.CANCELLED


def test_pods_that_a_job_no_longer_counts_do_not_excuse_lost_ones():
    cluster, job = running_job(8, on_partial_start="Cancel")
    pods = cluster.running("train")
    for pod in pods[:3]:
        cluster.change("train", pod, phase=PodPhase.SUCCEEDED)
    job.roles = (replace(job.roles[0], count=5, upfront=5, counts_down=True),)
    cluster._put_workload(job)
    cluster.advance(10)

    for pod in pods[:6]:
        cluster.delete_pod(job, job.pods[pod.uid])
    cluster.advance(601)

    assert cluster.status("train").phase is Phase.CANCELLED


def test_a_node_that_rejects_every_member_ends_the_attempt_and_is_avoided():
    rejected = {"phase": PodPhase.FAILED, "progress": Progress(rejected=Trouble("OutOfcpu", ""))}
    cluster = FaultyCluster(*gpu_nodes(4, 4))
    cluster.stuck = lambda job, number: rejected
    job = cluster.submit("train", 4, gpus=1, on_partial_start="Cancel", settle=False)
    cluster._control(job)
    job.frozen = True

    cluster.advance(11)

    status = cluster.status("train")
    assert (status.phase, status.reason, len(status.avoid_nodes)) == (Phase.CANCELLED, "MemberRefused", 1)


def test_a_job_that_is_scaled_to_zero_waits_again():
    cluster, job = running_job()
    job.roles = (replace(job.roles[0], count=0, upfront=0),)
    cluster._put_workload(job)
    for pod in cluster.running("train"):
        cluster.delete_pod(job, pod)

    cluster.advance(1)

    assert (cluster.status("train").phase, cluster.status("train").retries) == (Phase.PENDING, 0)


def test_a_missing_claim_becomes_a_warning_once_the_gang_is_no_longer_young():
    cluster = FaultyCluster(*gpu_nodes(4, dra=True))
    job = cluster.submit("train", 2, claim="absent")
    cluster.advance(590)
    assert not [event for event in job.events if event.warning]

    cluster.advance(86400)

    assert [event.reason for event in job.events if event.warning] == ["WaitingForClaims"]
