"""Workloads that their owners or a GitOps tool change, under Kubernetes' own controllers."""

import copy
import json

import pytest

from tests.support.objects import JOB_LABEL, gang_job, job, manifest, node, pod_group, pod_spec
from tests.support.waiting import consistently, eventually
from tests.support.workloads import example
from tutti.cluster.client import APPLY
from tutti.cluster.workloads.catalog import adapter_for
from tutti.cluster.workloads.paths import Edit
from tutti.cluster.workloads.self_healing import keep_stopped
from tutti.cluster.workloads.submission import deadline_warnings, submit
from tutti.model import names
from tutti.sandbox.behaviour import Behaviour
from tutti.sandbox.pod_status import Stage

CANCEL = {"metadata": {"annotations": {names.CANCEL_REQUEST: "1"}}}


def service(kind, replicas, *, gpus=1, written=False, **spec):
    labels = {JOB_LABEL: "serve"}
    template = {
        "metadata": {"labels": labels | ({names.POD_GROUP: "serve"} if written else {})},
        "spec": pod_spec(gpus=gpus, restartPolicy="Always"),
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template, **spec}
    annotations = {} if written else {names.MIN_MEMBER: "all"}
    return manifest("apps/v1", kind, "serve", annotations=annotations, spec=spec)


def revision(image, gpus=1):
    (container,) = pod_spec(gpus=gpus)["containers"]
    return {"spec": {"template": {"spec": {"containers": [container | {"image": image}]}}}}


async def runs(c, *images):
    def running():
        return sorted(pod["spec"]["containers"][0]["image"] for pod in c.recorder.running("serve"))

    await eventually(lambda: running() == sorted(images), f"{images} run")


@pytest.mark.parametrize("written", [False, True])
async def test_a_deployment_is_corrected_and_serves_on_through_a_stuck_rollout(cluster, written):
    c = cluster
    strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    body = service("Deployment", 2, gpus=16, written=written, strategy=strategy)
    await c.apply(node("n", gpus=2), *([pod_group("serve", 2)] if written else []), body)
    await c.until("serve", phase="Pending", reason="InsufficientCapacity")
    await c.patch(body, revision("trainer"))
    await c.until("serve", phase="Running")
    c.kubelet.behaviour = lambda pod: (
        Behaviour(stall=Stage.IMAGE_PULL) if pod["spec"]["containers"][0]["image"] == "typo" else None
    )

    await c.patch(body, revision("typo"))
    await eventually(lambda: len(c.recorder.ever_bound("serve")) == 3)
    if written:
        await c.patch(pod_group("serve", 2), {"spec": {"gracePeriod": "1s"}})
    else:
        await c.patch(body, {"metadata": {"annotations": {"tutti.dev/grace-period": "1s"}}})

    await c.until("serve", phase="Running", reason="MemberLost")
    await runs(c, "trainer")
    await c.patch(body, revision("trainer"))
    await runs(c, "trainer", "trainer")
    await c.until("serve", phase="Running", attempt=1, shortfall=None)


async def test_an_ordered_stateful_set_is_corrected_scaled_and_orphaned(cluster):
    c, body = cluster, service("StatefulSet", 2, gpus=16)
    await c.apply(node("n", gpus=3), body)
    await c.until("serve", phase="Pending", reason="InsufficientCapacity")

    await c.patch(body, revision("trainer"))
    await runs(c, "trainer", "trainer")
    serving = {pod["metadata"]["uid"] for pod in c.recorder.running("serve")}

    await c.patch(body, {"spec": {"replicas": 4}}, "scale")
    await c.until("serve", phase="Running", reason="InsufficientCapacity", shortfall=None)
    assert len(c.recorder.bound("serve")) == 2
    await c.apply(node("more", gpus=1))
    await runs(c, *["trainer"] * 4)

    await c.kubectl("delete", "statefulset", "serve", "--cascade=orphan")
    (again,) = await c.apply(service("StatefulSet", 4))

    async def owned():
        group = await c.get(pod_group("serve", 4))
        owners = group["metadata"].get("ownerReferences", ()) if group else ()
        return [owner["uid"] for owner in owners] == [again["metadata"]["uid"]]

    await eventually(owned)
    await c.until("serve", phase="Running", shortfall=None)
    assert (await c.get(again))["spec"]["template"]["metadata"]["labels"].items() <= (
        c.recorder.running("serve")[0]["metadata"]["labels"].items()
    )
    assert serving <= {pod["metadata"]["uid"] for pod in c.recorder.running("serve")}


async def test_a_workload_takes_back_a_pod_group_that_lost_its_owner(cluster):
    c = cluster
    await c.apply(gang_job("train", 1, gpus=1))
    await c.until("train", phase="Pending")
    await c.patch(pod_group("train", 1), {"metadata": {"ownerReferences": None}})

    async def owned():
        return (await c.get(pod_group("train", 1)))["metadata"].get("ownerReferences")

    await eventually(owned)


@pytest.mark.parametrize("kind", ["Job", "Deployment", "written"])
async def test_self_healing_neither_resumes_a_cancelled_gang_nor_writes(cluster, kind):
    c = cluster
    if kind == "Job":
        body = gang_job("serve", 2, gpus=1, job_spec={"suspend": False})
    else:
        body = service("Deployment", 2, written=kind == "written")
    if kind == "written":
        await c.apply(pod_group("serve", 2))
    path, adapter = await c.path(body), adapter_for(body["apiVersion"], body["kind"])

    async def sync(manifest=body, manager="some-gitops-tool"):
        return await c.client.patch(path, manifest, APPLY, fieldManager=manager, force="true")

    await sync()
    await eventually(lambda: len(c.recorder.gated("serve")) == 2)
    await c.patch(pod_group("serve", 2), CANCEL)

    async def cancelled_while_syncing():
        await sync()
        return (await c.status("serve")).get("phase") == "Cancelled"

    await eventually(cancelled_while_syncing)
    generation = (await sync())["metadata"]["generation"]

    async def unchanged():
        stored = await sync()
        return adapter.suspended(stored) and stored["metadata"]["generation"] == generation

    await consistently(unchanged, seconds=0.3)
    assert (await c.status("serve"))["phase"] == "Cancelled"

    if kind == "Job":
        resumed = await sync(manager="kubectl")
    else:
        corrected = copy.deepcopy(body)
        corrected["spec"]["template"]["spec"]["containers"][0]["image"] = "next"
        resumed = await sync(corrected)
    assert not adapter.suspended(resumed)
    assert names.STOPPED not in resumed["metadata"].get("annotations", {})


async def test_a_deadline_that_runs_behind_the_gate_is_pointed_out(cluster):
    deadline = {"activeDeadlineSeconds": 600}
    written = job("written", 1, job_spec=deadline)
    written["spec"]["template"]["metadata"]["labels"][names.POD_GROUP] = "written"
    bodies = [gang_job("annotated", 1, job_spec=deadline), written, job("plain", 1, job_spec=deadline)]
    create, warned = (str(cluster.bin / "kubectl"), "create", "--dry-run=server", "-f", "-"), []
    for body in [*bodies, gang_job("endless", 1)]:
        done = await cluster.run(*create, stdin=json.dumps(body))
        assert done.returncode == 0, done.stderr
        warned.append("activeDeadlineSeconds" in done.stderr)
    assert warned == [True, True, False, False]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("jobset", ("spec", "replicatedJobs", 0, "template", "spec")),
        ("pytorchjob", ("spec", "runPolicy")),
        ("mpijob", ("spec", "runPolicy")),
        ("rayjob", ("spec",)),
    ],
)
def test_each_kinds_deadline_is_found(name, path):
    body = example(name)[-1]
    adapter = adapter_for(body["apiVersion"], body["kind"])
    assert not deadline_warnings(adapter, body)
    Edit(body).set((*path, "activeDeadlineSeconds"), 60)
    assert deadline_warnings(adapter, body)


@pytest.mark.parametrize(
    ("status", "allowed"),
    [
        ({}, True),
        ({"terminating": 0, "uncountedTerminatedPods": {}}, True),
        ({"terminating": 2}, False),
        ({"succeeded": 1}, False),
    ],
)
def test_a_suspended_job_without_a_start_time_may_still_have_pods(status, allowed):
    body = job("train", 2, job_spec={"suspend": True}) | {"status": status}
    assert adapter_for("batch/v1", "Job").may_relabel(body) is allowed


@pytest.mark.parametrize(
    ("name", "switch", "scaled", "written"),
    [
        (
            "raycluster",
            {"enableInTreeAutoscaling": True},
            ("spec", "workerGroupSpecs", 0),
            {"replicas": 5, "scaleStrategy": {"workersToDelete": ["idle"]}},
        ),
        ("pytorchjob", {"elasticPolicy": {}}, ("spec", "pytorchReplicaSpecs", "Worker"), {"replicas": 5}),
    ],
)
@pytest.mark.parametrize("case", ["healed", "corrected", "no autoscaler"])
def test_healing_what_an_autoscaler_wrote_is_no_correction(name, switch, scaled, written, case):
    (raw,) = example(name)
    raw["metadata"]["namespace"] = "default"
    raw["spec"] |= {} if case == "no autoscaler" else switch
    adapter, old, new = adapter_for(raw["apiVersion"], raw["kind"]), Edit(copy.deepcopy(raw)), Edit(raw)
    submit(adapter, old)
    old.set(("metadata", "annotations", names.STOPPED), "true")
    old.set(adapter.suspend_path, True)
    for key, value in written.items():
        old.set((*scaled, key), value)
    new.set(adapter.suspend_path, False)
    if case == "corrected":
        new.set((*scaled, "template", "spec", "containers", 0, "image"), "next")

    keep_stopped(adapter, new, old.raw, "kustomize-controller")

    assert adapter.suspended(new.raw) == (case == "healed")
