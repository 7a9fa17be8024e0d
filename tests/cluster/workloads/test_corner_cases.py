"""Settings and pods that controllers treat in their own way. No API server is needed."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.support.objects import pod
from tests.support.virtual import value_of
from tests.support.workloads import example
from tutti.cluster.workloads.kinds.job_set import BY_NODE_SELECTOR, EXCLUSIVE
from tutti.cluster.workloads.submission import describe
from tutti.model import names
from tutti.model.annotations import InvalidWorkload
from tutti.model.gang import Gang
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.phases import Cause, Phase
from tutti.model.raw import Owner
from tutti.model.workload import Workload
from tutti.policy.expiry import expires_at
from tutti.runtime.podgroups.unmanaged import UnmanagedWorkloads
from tutti.runtime.webhooks.pods import review_pod


def test_a_job_set_with_both_kinds_of_stage_is_refused():
    (raw,) = example("jobset")
    raw["metadata"]["annotations"][EXCLUSIVE] = "rack"
    with pytest.raises(InvalidWorkload, match=r"worker waits for another one.*remove its dependsOn"):
        describe(raw)
    raw["metadata"]["annotations"][BY_NODE_SELECTOR] = "true"
    assert describe(raw).gangs


def test_all_of_an_autoscaling_ray_job_is_its_desired_pods():
    raw = example("rayjob")[-1]
    raw["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"] = True
    raw["spec"]["rayClusterSpec"]["workerGroupSpecs"][0] |= {
        "minReplicas": 0,
        "replicas": 5,
        "maxReplicas": 4,
    }
    assert describe(raw).gangs[0].spec.min_member == 5


@pytest.mark.parametrize(("node_type", "member"), [("head", True), ("redis-cleanup", False)])
async def test_rays_cleanup_pod_is_no_member(node_type, member):
    raw = pod("a", group="ray", labels={names.WORKLOAD_ID: "raycluster-1", "ray.io/node-type": node_type})
    await review_pod(None, {"object": raw})
    assert (names.POD_GROUP in raw["metadata"]["labels"], "schedulingGates" in raw["spec"]) == (
        member,
        member,
    )


@pytest.mark.parametrize(("workload", "kept"), [("rayjob-1", True), ("raycluster-1", False)])
async def test_autoscalers_are_kept_off_a_job_whose_pods_always_restart(workload, kept):
    raw = pod("a", group="ray", labels={names.WORKLOAD_ID: workload}, restartPolicy="Always")
    await review_pod(None, {"object": raw})
    assert (names.KEEP_NODE.items() <= raw["metadata"].get("annotations", {}).items()) == kept


@pytest.mark.parametrize(("waiting", "expires"), [(0, True), (1, False)])
def test_a_gang_does_not_expire_while_pods_wait_for_it(waiting, expires):
    spec = PodGroupSpec(min_member=1, ttl_seconds_after_finished=0)
    status = PodGroupStatus(phase=Phase.CANCELLED, reason=Cause.REQUESTED, finished_at=1.0)
    group = PodGroup("a", "default", "a", 1, 1, 0.0, False, {}, {}, None, spec, status)
    gated = value_of(pod("a", group="a", schedulingGates=[{"name": names.GATE}]))
    remade = replace(gated, owner=Owner("apps/v1", "StatefulSet", "a", "1"))
    gang = Gang(group, (remade,) * waiting)
    assert (expires_at(gang) is not None) == expires


async def test_a_job_set_that_the_webhook_missed_is_reported(monkeypatch):
    monkeypatch.setattr("tutti.runtime.podgroups.unmanaged.DELEGATE_AWAITED_SECONDS", 0)
    train_job = Workload(
        Owner("trainer.kubeflow.org/v1alpha1", "TrainJob", "a", "1"), "team", 1, "trainjob-1", ()
    )
    answers, posted = (
        [None, {"metadata": {"labels": {names.WORKLOAD_ID: "trainjob-1"}}}, {"metadata": {}}],
        [],
    )

    async def get(path):
        assert path.endswith("/namespaces/team/jobsets/a")
        return answers.pop(0)

    events = SimpleNamespace(post=lambda *args, warning: posted.append((*args[1:3], warning)))
    async with asyncio.TaskGroup() as tasks:
        unmanaged = UnmanagedWorkloads(SimpleNamespace(client=SimpleNamespace(get=get)), events, tasks, bool)
        unmanaged.expect_delegate(train_job, lambda: train_job)
    assert (answers, posted) == ([], [(train_job.ref, "NotGated", True)])
