"""Pods that do not exist yet are planned as admission will make them."""

from dataclasses import replace

import msgspec

from tests.support import objects
from tests.support.quotas import AdmittingCluster, with_sidecar, written_role
from tests.support.virtual import NAMESPACE, gpu_nodes
from tutti.model.pod_defaults import LimitRange
from tutti.model.selectors import Toleration

GPU_TAINT = {"key": objects.GPU, "value": "present", "effect": "NoSchedule"}


def launcher_then_workers(**worker):
    return [
        written_role("launcher", 1, cpu="1"),
        written_role("worker", 3, after_running=["launcher"], **worker),
    ]


def tolerating(pod):
    tolerations = (*pod.needs.tolerations, Toleration(objects.GPU, "Exists", effect="NoSchedule"))
    return replace(pod, needs=msgspec.structs.replace(pod.needs, tolerations=tolerations))


def test_a_later_stage_gets_the_limit_ranges_defaults_for_as_long_as_it_exists():
    cluster = AdmittingCluster(*gpu_nodes(4, cpu="16"))
    cluster.put(("LimitRange", "defaults"), LimitRange(NAMESPACE, "defaults", {"cpu": "8"}, {}))
    job = cluster.submit("train", roles=launcher_then_workers(gpus=1))
    cluster.advance(60)
    assert not job.starts

    cluster.remove("LimitRange", "defaults")
    cluster.advance(5)
    assert len(cluster.running("train")) == 4


def test_later_pods_of_a_role_are_copies_of_its_first():
    cluster = AdmittingCluster(*gpu_nodes(4, cpu="7"))
    cluster.webhook = with_sidecar
    job = cluster.submit("train", roles=[written_role("rank", 4, upfront=1, after_running=["rank"], cpu="1")])
    cluster.advance(60)

    assert not job.starts


def test_a_stage_without_pods_gets_the_sidecar_and_tolerations_of_the_other_roles():
    cluster = AdmittingCluster(*gpu_nodes(4, cpu="7", taints=[GPU_TAINT]))
    cluster.webhook = lambda pod: tolerating(with_sidecar(pod))
    job = cluster.submit("train", roles=launcher_then_workers(cpu="1"))
    cluster.advance(60)
    assert not job.starts

    cluster.apply(objects.node("more", cpu="2", taints=[GPU_TAINT]))
    cluster.advance(5)
    assert len(cluster.running("train")) == 4


def test_a_stage_that_turns_out_larger_than_planned_is_planned_at_its_real_size_next_time():
    cluster = AdmittingCluster(*gpu_nodes(4, cpu="5"))
    cluster.webhook = lambda pod: with_sidecar(pod) if pod.role == "worker" else pod
    job = cluster.submit("train", roles=launcher_then_workers(cpu="1"), grace_period="20s")
    cluster.advance(30)
    cluster.restart()
    cluster.advance(600)
    assert (len(job.starts), cluster.status("train").phase, cluster.running("train")) == (1, "Pending", [])

    cluster.apply(objects.node("more", cpu="2"))
    cluster.advance(5)
    assert len(cluster.running("train")) == 4


def test_extended_resource_toleration_is_assumed_once_a_pod_has_shown_it():
    cluster = AdmittingCluster(*gpu_nodes(4, taints=[GPU_TAINT]), objects.node("plain"))
    cluster.webhook = lambda pod: tolerating(pod) if objects.GPU in pod.needs.requests else pod
    job = cluster.submit("train", roles=launcher_then_workers(gpus=1))
    cluster.advance(60)
    assert not job.starts

    cluster.submit("other", 1, gpus=1)
    cluster.advance(5)
    assert len(cluster.running("train")) == 4
