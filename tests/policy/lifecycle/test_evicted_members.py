"""Members that Kubernetes evicts, in virtual time."""

import pytest

from tests.policy.lifecycle.test_services import Services
from tests.support.faulty import FaultyCluster
from tests.support.virtual import gpu_nodes
from tutti.model.gang_status import MAX_NAMED
from tutti.model.phases import Phase
from tutti.model.pods import PREEMPTION, PodPhase, Trouble
from tutti.policy.planner.events import PreemptorFound


class FaultyServices(Services, FaultyCluster):
    pass


def after_ten_minutes(size=4, **spec):
    cluster = FaultyCluster(*gpu_nodes(size))
    cluster.submit("train", size, gpus=1, **spec)
    cluster.advance(600)
    return cluster


def evict(cluster, reason, message="", count=1):
    pods = cluster.running("train")[:count]
    cause = {"evicted": True, "eviction": Trouble(reason, message), "evicted_at": cluster.now}
    for pod in pods:
        cluster.change("train", pod, phase=PodPhase.FAILED, **cause)
    cluster.advance(1)
    return pods[0]


def told(cluster):
    return [event.message for event in cluster.jobs["train"].events if "GPU-seconds" in event.message]


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("EvictionByEvictionAPI", "through the Eviction API, as by a drain"),
        ("DeletionByTaintManager", "for a NoExecute taint of the node"),
        ("DeletionByDeviceTaintManager", "for a NoExecute taint of one of its devices"),
        ("DeletionByPodGC", "by the pod garbage collector: The cause"),
        ("TerminationByKubelet", "by its kubelet: The cause"),
        ("Descheduled", "(Descheduled): The cause"),
    ],
)
def test_a_member_that_is_replaced_at_once_is_told_of_and_counted_once(reason, words):
    cluster = after_ten_minutes()
    pod = evict(cluster, reason, "The cause.")
    cluster.restart()
    cluster.advance(3600)

    assert told(cluster) == [f"{pod.name} was evicted from node n0 {words}. GPU-seconds of work lost: 600."]
    assert cluster.usage("train").lost_gpu_seconds == pytest.approx(600, abs=1)


@pytest.mark.parametrize("policies", [None, [{"event": "PodEvicted", "action": "Cancel"}]])
def test_a_job_that_is_stopped_for_a_preemption_loses_its_work_once(policies):
    cluster = after_ten_minutes(on_partial_start="Cancel", policies=policies)
    cluster.jobs["train"].frozen = True
    pod = evict(cluster, PREEMPTION)
    cluster.post(PreemptorFound(pod, "web/api-0"))
    cluster.advance(3600)

    assert told(cluster) == [
        f"{pod.name} was preempted on node n0 by pod web/api-0. GPU-seconds of work lost: 600."
    ]
    status = cluster.status("train")
    assert status.phase is Phase.CANCELLED and f"{pod.name} was preempted" in status.message
    assert status.usage.lost_gpu_seconds == pytest.approx(4 * 600, abs=1)


def test_a_preemption_is_told_of_even_if_its_preemptor_is_never_found():
    cluster = after_ten_minutes()
    evict(cluster, PREEMPTION)
    cluster.advance(60)

    (message,) = told(cluster)
    assert "by a pod of higher priority" in message


def test_more_evictions_than_the_status_keeps_are_counted_once():
    cluster = after_ten_minutes(40)
    evict(cluster, "TerminationByKubelet", count=30)
    cluster.restart()
    cluster.advance(60)

    assert len(cluster.status("train").evicted_members) == MAX_NAMED
    assert cluster.usage("train").lost_gpu_seconds == pytest.approx(30 * 600, abs=1)


def test_the_loss_is_known_after_the_members_claim_has_gone():
    cluster = FaultyCluster(*gpu_nodes(4, dra=True))
    job = cluster.submit("train", 2, template="gpu2")
    cluster.advance(600)
    pod = cluster.running("train")[0]
    cluster.change("train", pod, evicted=True)
    cluster.delete_pod(job, pod)
    cluster.advance(60)

    assert cluster.usage("train").lost_gpu_seconds == pytest.approx(2 * 600, abs=1)


@pytest.mark.parametrize(("checkpoints", "lost"), [(False, 0), (True, 100)])
def test_a_service_loses_no_work_unless_it_reports_checkpoints(checkpoints, lost):
    cluster = FaultyServices(*gpu_nodes(4))
    cluster.serve(3)
    cluster.advance(600)
    if checkpoints:
        cluster.checkpoint("serve")
    cluster.advance(100)
    pod = cluster.running("serve")[0]
    cause = {"evicted": True, "eviction": Trouble("EvictionByEvictionAPI", ""), "evicted_at": cluster.now}
    cluster.change("serve", pod, phase=PodPhase.FAILED, **cause)
    cluster.advance(600)
    assert [each.pod for each in cluster.status("serve").evicted_members] == [pod.name]
    assert cluster.status("serve").usage.lost_gpu_seconds == pytest.approx(lost, abs=1)
