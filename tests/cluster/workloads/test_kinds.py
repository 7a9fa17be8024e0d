"""Each example under the operator. For other projects' kinds, the test plays the controller."""

import json

import pytest

from tests.support.objects import dra_nodes, job, manifest, node, pod, pod_group, queue, resource_slice
from tests.support.waiting import consistently, eventually
from tests.support.workloads import EXAMPLES, example, installed, owned_by, pods_of
from tutti.cli.capacity.fit import Question, in_cluster
from tutti.cluster.client import ApiError
from tutti.cluster.workloads.catalog import ADAPTERS, GROUP_ADAPTERS, PARENTS, adapter_for
from tutti.cluster.workloads.kinds.volcano_job import COMMANDS
from tutti.model import names
from tutti.model.raw import Resource
from tutti.model.resources import POD_GROUPS, PODS
from tutti.sandbox.behaviour import Behaviour
from tutti.sandbox.pod_status import Stage

VOLCANO, KAI = "scheduling.volcano.sh/v1beta1", "scheduling.run.ai/v2alpha2"
CUSTOM = [
    *(adapter.resource for adapter in (*ADAPTERS, *PARENTS) if "." in adapter.resource.group),
    *(a.resources[0] for a in GROUP_ADAPTERS if a.resources[0].group != "scheduling.k8s.io"),
    COMMANDS,
    Resource("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "trainingruntimes"),
]
STALL = Behaviour(stall=Stage.IMAGE_PULL)


@pytest.fixture(scope="module", autouse=True)
async def custom_kinds(stage):
    """Installed while the operator runs, which has to notice them."""
    async with stage.test(operator=True):
        pass
    async with installed(stage.sandbox, CUSTOM):
        yield


async def held_then_placed(c, gang, gpus):
    """With one GPU too few nothing starts. Then that GPU comes."""
    await c.until(gang, reason="InsufficientCapacity")
    assert not c.recorder.bound()
    assert f"{gpus - 1} of {gpus}" in (await c.status(gang))["message"]
    await c.apply(node("extra"), resource_slice("extra", 1))


async def is_stopped(c, workload):
    raw = await c.get(workload)
    marked = names.STOPPED in raw["metadata"].get("annotations", {})
    return marked and adapter_for(raw["apiVersion"], raw["kind"]).suspended(raw)


async def cancel(c, gang):
    request = {"metadata": {"annotations": {names.CANCEL_REQUEST: "1"}}}
    await c.client.patch(POD_GROUPS.path(c.namespace, gang), request)


def test_every_kind_has_an_example():
    documents = [document for path in EXAMPLES.glob("*.yaml") for document in example(path.stem)]
    assert {each["kind"] for each in documents} >= {kind.resource.kind for kind in (*ADAPTERS, *PARENTS)}
    assert {adapter_for(each["apiVersion"], each["kind"]) for each in documents} >= set(ADAPTERS)


@pytest.mark.parametrize(
    ("name", "size"), [("job", 4), ("pod-group", 2), ("deployment", 3), ("statefulset", 3)]
)
async def test_a_built_in_kind_is_held_runs_whole_and_is_cancelled_whole(cluster, name, size):
    c = cluster
    fleet = [each for each in dra_nodes(1, size - 1) if each["kind"] != "ResourceClaimTemplate"]
    *_, workload = await c.apply(*fleet, *example("claim-template"), *example(name))
    await held_then_placed(c, name, size)
    await eventually(lambda: len(c.recorder.running()) == size)
    await cancel(c, name)
    await c.until(name, phase="Cancelled")
    assert await is_stopped(c, workload)


@pytest.mark.parametrize(
    ("name", "gpus", "stages"),
    [
        ("mpijob", 2, [{"worker": 2}, {"launcher": 1}]),
        ("pytorchjob", 4, [{"master": 1, "worker": 3}]),
        ("tfjob", 3, [{"chief": 1, "worker": 2}]),
        ("raycluster", 2, [{"head": 1, "gpu": 2}]),
        ("rayjob", 2, [{"head": 1, "gpu": 2}]),
        ("sparkapplication", 3, [{"driver": 1}, {"executor": 3}]),
    ],
)
async def test_a_custom_kind_is_held_runs_whole_and_is_suspended(cluster, name, gpus, stages):
    c, created = cluster, 0
    *_, workload = await c.apply(*dra_nodes(1, gpus - 1), *example(name))
    for stage in stages:
        await c.apply(*(each for role, count in stage.items() for each in pods_of(workload, role, count)))
        created += sum(stage.values())
        if stage is stages[0]:
            await held_then_placed(c, name, gpus)
        await eventually(lambda size=created: len(c.recorder.running(name)) == size)
    await c.until(name, phase="Running")
    await cancel(c, name)
    await eventually(lambda: is_stopped(c, workload))


async def test_a_job_sets_first_stage_waits_until_the_second_fits(cluster):
    c = cluster
    *_, workload = await c.apply(*dra_nodes(1, 3), *example("jobset"))
    await c.apply(*pods_of(workload, "download", 1))
    await held_then_placed(c, "jobset", 4)
    (download,) = await eventually(lambda: c.recorder.running("jobset"))
    await c.kubelet.finish(download)
    await c.apply(*pods_of(workload, "worker", 4))
    await eventually(lambda: len(c.recorder.running("jobset")) == 4)
    await c.patch(workload, {"status": {"conditions": [{"type": "Completed", "status": "True"}]}}, "status")
    await c.until("jobset", phase="Succeeded")


async def test_a_child_that_inherits_the_annotations_is_no_gang_of_its_own(cluster):
    c = cluster
    (parent,) = await c.apply(*example("rayjob"))
    inherited = {key: parent["metadata"][key] for key in ("labels", "annotations")}
    child = manifest("ray.io/v1", "RayCluster", "child", spec=parent["spec"]["rayClusterSpec"], **inherited)
    (stored,) = await c.apply(owned_by(parent, child))
    assert stored["spec"] == parent["spec"]["rayClusterSpec"]
    await c.until("rayjob", reason="WaitingForMembers")
    assert [group["metadata"]["name"] for group in await c.items(POD_GROUPS)] == ["rayjob"]


async def test_dynamic_allocation_may_add_executors_and_take_all_away(cluster):
    c, name = cluster, "sparkapplication"
    (application,) = example(name, grace_period="1s")
    application["spec"]["dynamicAllocation"] = {"enabled": True}
    application["spec"]["executor"]["instances"] = 1
    *_, workload = await c.apply(*dra_nodes(1, 2), application)
    await c.apply(*pods_of(workload, "driver", 1))
    await c.until(name, phase="Running")
    executors = await c.apply(*pods_of(workload, "executor", 2))
    await eventually(lambda: len(c.recorder.running(name)) == 3)
    await c.delete(*executors)

    async def runs_on():
        return (await c.status(name))["phase"] == "Running" and not await is_stopped(c, workload)

    await consistently(runs_on, seconds=1.5)


def cluster_of(service, name):
    """A RayCluster as KubeRay makes it for a RayService."""
    spec, annotations = service["spec"]["rayClusterConfig"], service["metadata"].get("annotations", {})
    return owned_by(service, manifest("ray.io/v1", "RayCluster", name, spec=spec, annotations=annotations))


async def test_an_upgrade_of_a_ray_service_starts_whole_beside_the_old_cluster(cluster):
    c = cluster
    with pytest.raises(ApiError, match="the job's 3 pods"):
        await c.apply(*example("rayservice", min_member=4))
    *_, service = await c.apply(*dra_nodes(1, 3), *example("rayservice"))
    for name in ("old", "new"):
        (child,) = await c.apply(cluster_of(service, name))
        await c.apply(*pods_of(child, "head", 1), *pods_of(child, "gpu", 2))
        await c.until("old", phase="Running")
    await c.until("new", reason="InsufficientCapacity")
    assert not c.recorder.bound("new")
    await c.apply(node("extra"), resource_slice("extra", 1))
    await c.until("new", phase="Running")


@pytest.mark.parametrize("written", [False, True])
async def test_a_ray_services_cluster_is_stopped_by_deleting_its_pods(cluster, written):
    """KubeRay would remove `suspend` at once, and such a cluster never makes pods again."""
    c, (service,) = cluster, example("rayservice")
    if written:
        del service["metadata"]["annotations"]
        config = service["spec"]["rayClusterConfig"]
        for group in (config["headGroupSpec"], *config["workerGroupSpecs"]):
            group["template"]["metadata"] = {"labels": {names.POD_GROUP: "serve"}}
        await c.apply(pod_group("serve", 3))
    *_, service = await c.apply(*dra_nodes(1, 2), service)
    (child,) = await c.apply(cluster_of(service, "serve"))
    await c.apply(*pods_of(child, "head", 1), *pods_of(child, "gpu", 2))
    await c.until("serve", phase="Running")

    await cancel(c, "serve")

    await c.until("serve", phase="Cancelled")
    await eventually(lambda: not c.recorder.running())
    assert (await c.get(child))["spec"] == child["spec"]


async def test_kuberay_may_copy_changed_annotations_to_a_running_cluster(cluster):
    c = cluster
    (service,) = await c.apply(*example("rayservice"))
    outside = cluster_of(service, "outside")
    outside["metadata"]["annotations"] = {}
    member, outside = await c.apply(cluster_of(service, "member"), outside)
    for child, kept, copied in ((member, "all", None), (outside, None, "all")):
        stored = await c.patch(child, {"metadata": {"annotations": {names.MIN_MEMBER: copied}}})
        assert stored["metadata"].get("annotations", {}).get(names.MIN_MEMBER) == kept


async def test_a_train_job_is_read_through_its_job_set_and_suspended_itself(cluster):
    c = cluster
    with pytest.raises(ApiError, match="the job's 3 pods"):
        await c.apply(*example("trainjob", min_member=4))
    *_, runtime, workload = await c.apply(*dra_nodes(1, 2), *example("trainjob"))
    spec = runtime["spec"]["template"]["spec"]
    spec["replicatedJobs"][0]["template"]["spec"] |= {"parallelism": 3, "completions": 3}
    (job_set,) = await c.apply(
        owned_by(workload, manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "trainjob", spec=spec))
    )
    await c.apply(*pods_of(job_set, "node", 3))
    await held_then_placed(c, "trainjob", 3)
    await c.until("trainjob", phase="Running")
    await cancel(c, "trainjob")
    await eventually(lambda: is_stopped(c, workload))


async def test_fit_finds_a_train_jobs_runtime_in_the_cluster(cluster, tmp_path):
    c, (runtime, workload), path = cluster, example("trainjob"), tmp_path / "job.json"
    path.write_text(json.dumps(workload))
    await c.apply(*dra_nodes(1, 2), runtime)
    assert not await in_cluster(c.client, Question([str(path)], c.namespace, None))
    await c.apply(node("extra"), resource_slice("extra", 1))
    assert await in_cluster(c.client, Question([str(path)], c.namespace, None))


async def test_each_group_of_a_leader_worker_set_is_a_gang_and_is_stopped_alone(cluster):
    c, prefix, name = cluster, "leaderworkerset.sigs.k8s.io/", "leaderworkerset"
    *_, workload = await c.apply(*dra_nodes(1, 4), *example(name))
    labels = {prefix + "name": name}
    await c.apply(
        *pods_of(workload, "worker", 2, prefix=name, labels=labels | {prefix + "worker-index": "0"})
    )
    for group in "01":
        more = labels | {prefix + "group-index": group}
        await c.apply(*pods_of(workload, "worker", 1, prefix=f"{name}-{group}", labels=more))
        await c.until(f"{name}-{group}", phase="Running")
    await cancel(c, f"{name}-1")
    await c.until(f"{name}-1", phase="Cancelled")
    left = {p["metadata"]["name"]: p["metadata"]["labels"][names.ROLE] for p in await c.items(PODS)}
    assert left == {f"{name}-0": "leader", f"{name}-0-0": "worker"}
    assert (await c.patch(workload, {"spec": {"replicas": 1}}))["metadata"]["generation"] == 2

    async def one_gang_left():
        return len(await c.items(POD_GROUPS)) == 1

    await eventually(one_gang_left)


async def test_a_volcano_job_gets_its_pods_and_is_retried_by_commands_at_no_cost(cluster):
    c = cluster
    c.kubelet.behaviour = lambda pod: STALL if "master" in pod["metadata"]["name"] else None
    *_, workload = await c.apply(*dra_nodes(1, 2), *example("volcano-job", grace_period="1s", backoff="0s"))
    own_group = manifest(VOLCANO, "PodGroup", "own", labels=workload["metadata"]["labels"], spec={})
    await c.apply(owned_by(workload, own_group))

    async def enqueued():
        return (await c.get(own_group)).get("status") == {"phase": "Inqueue"}

    async def obey(action, phase, retries):
        (command,) = await eventually(lambda: c.items(COMMANDS))
        assert (command["action"], command["target"]["uid"]) == (action, workload["metadata"]["uid"])
        await c.patch(workload, {"status": {"state": {"phase": phase}, "retryCount": retries}}, "status")
        await c.delete(command)

    async def refunded():
        raw = await c.get(workload)
        return raw["status"]["retryCount"] == 0 and names.STOPPED not in raw["metadata"]["annotations"]

    await eventually(enqueued)
    pods = await c.apply(*pods_of(workload, "master", 1), *pods_of(workload, "worker", 2))
    await obey("AbortJob", "Aborted", 0)
    await c.delete(*pods)
    await obey("ResumeJob", "Pending", 1)
    await eventually(refunded)


async def test_a_volcano_group_and_a_plain_job_run_unchanged_under_replace(cluster):
    c = cluster
    await c.patch(
        manifest("v1", "Namespace", c.namespace), {"metadata": {"labels": {names.ADOPT: "replace"}}}
    )
    group, members = example("adopted-pod-group")
    group["spec"]["queue"] = "research"
    members["spec"]["template"]["metadata"]["annotations"]["volcano.sh/preemptable"] = "true"
    await c.apply(*dra_nodes(1, 2), group, members)
    await held_then_placed(c, "adopted", 3)
    await c.until("adopted", phase="Running")

    async def has(**fields):
        spec = (await c.client.get(POD_GROUPS.path(c.namespace, "adopted")))["spec"]
        return fields.items() <= spec.items()

    assert await has(queue="default", preemptible=True)
    await c.apply(queue("research"))
    # A running gang keeps the queue that admitted it.
    await consistently(lambda: has(queue="default"), seconds=0.3)
    await cancel(c, "adopted")
    await eventually(lambda: is_stopped(c, members))
    await eventually(lambda: has(queue="research"))


async def test_an_adopted_group_that_has_expired_comes_back_for_new_pods(cluster):
    c = cluster
    c.namespace = await c.new_namespace({names.ADOPT: "replace"})
    group = manifest(
        VOLCANO, "PodGroup", "again", annotations={names.OUTCOME: "Succeeded"}, spec={"minMember": 1}
    )
    await c.apply(*dra_nodes(1, 1), group)

    async def not_derived():
        return not await c.items(POD_GROUPS)

    await consistently(not_derived, seconds=0.5)
    await c.apply(pod("second-run", annotations={"scheduling.k8s.io/group-name": "again"}))
    await c.until("again", phase="Running")


async def test_a_cancelled_group_outlives_its_time_to_live_while_pods_wait(cluster):
    c, name = cluster, "leaderworkerset"
    labels = {"leaderworkerset.sigs.k8s.io/name": name, "leaderworkerset.sigs.k8s.io/group-index": "0"}
    (workload,) = await c.apply(*example(name, ttl_seconds_after_finished=0))
    await c.until(f"{name}-0", phase="Pending")
    await cancel(c, f"{name}-0")
    await c.until(f"{name}-0", phase="Cancelled")
    await c.apply(*pods_of(workload, "worker", 2, labels=labels))

    async def kept():
        return (await c.status(f"{name}-0"))["phase"] == "Cancelled"

    await consistently(kept, seconds=1)


async def test_nothing_is_adopted_without_the_label(cluster):
    c = cluster
    await c.apply(*example("adopted-pod-group"))
    await eventually(lambda: len(c.recorder.pods()) == 3)
    assert not c.recorder.gated() and not await c.items(POD_GROUPS)


async def test_kai_pods_are_gated_before_they_are_grouped_and_keep_their_scheduler(cluster):
    c = cluster
    c.namespace = await c.new_namespace({names.ADOPT: "true"})
    await c.apply(*dra_nodes(1, 2), job("bystander", 1))
    pods = await c.apply(
        *(pod(f"w-{i}", job="w", template="gpu", schedulerName="kai-scheduler") for i in range(2))
    )
    await c.apply(manifest(KAI, "PodGroup", "pg", spec={"minMember": 2}))
    grouped = {"metadata": {"annotations": {"pod-group-name": "pg"}}}
    await c.patch(pods[0], grouped)
    await c.until("pg", reason="WaitingForMembers")
    await consistently(lambda: len(c.recorder.gated("w")) == 2, seconds=0.3)
    await c.patch(pods[1], grouped)
    await eventually(lambda: not c.recorder.gated("w"))
    assert {each["spec"]["schedulerName"] for each in c.recorder.pods("w")} == {"kai-scheduler"}
    await eventually(lambda: c.recorder.bound("bystander"))
