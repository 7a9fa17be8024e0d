"""`spec.policies`, in virtual time."""

from dataclasses import replace

import pytest

from tests.support.faulty import FaultyCluster
from tests.support.virtual import gpu_nodes, role
from tutti.model.phases import Phase
from tutti.model.pods import PodPhase

POLICIES = [
    {"event": "PodFailed", "exitCodes": [137], "action": "Restart"},
    {"event": "PodFailed", "role": "Launcher", "action": "Cancel"},
    {"event": "PodEvicted", "action": "Restart"},
    {"event": "RoleCompleted", "role": "launcher", "action": "Complete"},
]
FAILED = PodPhase.FAILED


@pytest.fixture
def cluster():
    made = FaultyCluster(*gpu_nodes(4, 4))
    made.submit(
        "train", roles=[role("launcher", 1), role("worker", 2, gpus=1)], policies=POLICIES, max_retries=1
    )
    return made


def first(cluster, role_name):
    return next(pod for pod in cluster.running("train") if pod.role == role_name)


@pytest.mark.parametrize(
    ("role_name", "fields", "phase", "attempt"),
    [
        ("worker", {"phase": FAILED, "exit_codes": (137,)}, Phase.RUNNING, 2),
        ("worker", {"crashing": True, "exit_codes": (137,)}, Phase.RUNNING, 2),
        ("worker", {"phase": FAILED, "exit_codes": (1,)}, Phase.RUNNING, 1),
        ("launcher", {"phase": FAILED, "exit_codes": (137,)}, Phase.RUNNING, 2),
        ("launcher", {"phase": FAILED, "exit_codes": (1,)}, Phase.CANCELLED, 1),
        ("launcher", {"phase": FAILED, "exit_codes": (1,), "deleting": True}, Phase.RUNNING, 1),
        ("launcher", {"phase": FAILED, "exit_codes": (1,), "evicted": True}, Phase.RUNNING, 2),
    ],
)
def test_the_first_matching_policy_acts_on_the_whole_job(cluster, role_name, fields, phase, attempt):
    cluster.change("train", first(cluster, role_name), **fields)

    cluster.advance(3600)

    status = cluster.status("train")
    assert (status.phase, status.attempt, status.retries) == (phase, attempt, attempt - 1)


def test_restarts_end_with_the_retries(cluster):
    for _ in range(2):
        cluster.change("train", first(cluster, "worker"), phase=FAILED, exit_codes=(137,))
        cluster.advance(3600)

    assert cluster.status("train").phase is Phase.CANCELLED
    assert "exit code 137" in cluster.status("train").message


def test_a_completed_role_completes_the_job_and_stops_the_others(cluster):
    cluster.finish("train", "launcher")

    cluster.advance(1)

    assert (cluster.status("train").phase, cluster.running("train")) == (Phase.SUCCEEDED, [])
    assert cluster.usage("train").lost_gpu_seconds == 0


def test_another_roles_completion_does_nothing(cluster):
    cluster.finish("train", "worker")

    cluster.advance(3600)

    assert (cluster.status("train").phase, len(cluster.running("train"))) == (Phase.RUNNING, 1)


def test_an_eviction_counts_although_the_pod_is_gone_before_anybody_looks(cluster):
    pod = first(cluster, "worker")
    cluster.change("train", pod, evicted=True)
    cluster.delete_pod(cluster.jobs["train"], pod)

    cluster.advance(3600)

    assert (cluster.status("train").attempt, cluster.status("train").retries) == (2, 1)


def test_a_job_between_two_waves_has_not_completed():
    cluster = FaultyCluster(*gpu_nodes(4))
    waves = replace(role("launcher", 4, gpus=1), counts_down=True)
    cluster.submit("train", roles=[waves], policies=POLICIES).frozen = True
    for pod in cluster.running("train"):
        cluster.change("train", pod, phase=PodPhase.SUCCEEDED)

    cluster.advance(1)

    assert cluster.status("train").phase is Phase.RUNNING
