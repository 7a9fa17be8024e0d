"""A namespace's queue and its gangs of one, against the real API server, controllers and scheduler."""

import pytest

from tests.support.commands import tutti
from tests.support.objects import (
    DRIVER,
    GPU,
    JOB_LABEL,
    claim_template,
    device_class,
    dra_nodes,
    gang_job,
    job,
    manifest,
    node,
    pod,
    pod_group,
    pod_spec,
    priority_class,
    queue,
    request,
)
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError
from tutti.cluster.history.batches import BatchStore
from tutti.model import names
from tutti.model.history.records import ORDINARY_PODS, Selection
from tutti.model.resources import NAMESPACES, POD_GROUPS, PODS

DRA_GPU = DRIVER + names.DEVICE_CLASS_SUFFIX


async def is_gated(cluster, body):
    created = await cluster.client.call("POST", PODS.path(cluster.namespace), body, params={"dryRun": "All"})
    return bool(created["spec"].get("schedulingGates"))


async def label(cluster, *, gate):
    labels = {names.QUEUE: "team", names.GATE_GPU_PODS: str(gate).lower()}
    await cluster.client.patch(NAMESPACES.path(name=cluster.namespace), {"metadata": {"labels": labels}})
    if gate:
        await eventually(lambda: is_gated(cluster, pod("probe", gpus=1)))


async def gangs(cluster):
    return {each["metadata"]["name"]: each.get("status", {}) for each in await cluster.items(POD_GROUPS)}


async def until_gangs_are(cluster, *expected):
    async def matches():
        found = await gangs(cluster)
        assert sorted(each.get("reason") or each.get("phase", "") for each in found.values()) == sorted(
            expected
        )
        return True

    await eventually(matches)
    return await gangs(cluster)


async def test_only_pods_that_ask_for_a_gpu_and_can_wait_are_gated(cluster):
    network = [
        device_class("nic.example.com"),
        claim_template("nic", request(device_class="nic.example.com")),
    ]
    await cluster.apply(*dra_nodes(1, 1), *network, pod_group("taken", 1))
    await label(cluster, gate=True)

    async def network_pod_passes():
        return not await is_gated(cluster, pod("p", template="nic"))

    await eventually(network_pod_passes)
    daemon = pod("p", gpus=1)
    daemon["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
    ]
    foreign = pod("p", gpus=1, labels={"scheduling.x-k8s.io/pod-group": "theirs"})
    for body in (pod("p", cpu=1), pod("p", gpus=1, nodeName="node-0"), daemon, foreign):
        assert not await is_gated(cluster, body), body
    sliced, by_class = pod("p"), pod("p")
    sliced["spec"]["initContainers"] = [
        {"name": "first", "image": "i", "resources": {"limits": {"nvidia.com/mig-1g.10gb": "1"}}}
    ]
    by_class["spec"]["containers"][0]["resources"]["limits"] = {
        f"deviceclass.resource.kubernetes.io/{DRIVER}": "1"
    }
    for body in (pod("p", template="gpu"), pod("p", claim="made-later"), sliced, by_class):
        assert await is_gated(cluster, body), body
    with pytest.raises(ApiError, match="preemptible: 'maybe' is not valid"):
        await is_gated(cluster, pod("p", gpus=1, annotations={"tutti.dev/preemptible": "maybe"}))

    await cluster.until("taken", phase="Pending")
    await cluster.apply(pod("taken", gpus=1))
    labels = (await cluster.get(pod("taken")))["metadata"]["labels"]
    await cluster.apply(pod("copy", gpus=1, labels=labels))
    assert labels[names.POD_GROUP].startswith("taken-")
    assert (await cluster.get(pod("copy")))["metadata"]["labels"][names.POD_GROUP] == "copy"


async def test_pods_of_any_controller_wait_for_quota_and_leave_nothing_behind(cluster):
    await cluster.apply(*dra_nodes(1, 8), queue("team", limit={DRA_GPU: 2}, noticeSeconds=0))
    await label(cluster, gate=True)
    template = {
        "metadata": {"labels": {JOB_LABEL: "web"}},
        "spec": pod_spec(template="gpu", restartPolicy="Always"),
    }
    spec = {"replicas": 3, "selector": {"matchLabels": {JOB_LABEL: "web"}}, "template": template}
    await cluster.apply(web := manifest("apps/v1", "Deployment", "web", spec=spec))
    found = await until_gangs_are(cluster, "Running", "Running", "QuotaExceeded")
    assert set(found) == {each["metadata"]["name"] for each in cluster.recorder.pods("web")}
    assert {status["queue"] for status in found.values()} == {"team"}
    assert len(cluster.recorder.running("web")) == 2

    await cluster.apply(batch := job("batch", 1, template="gpu"))
    await cluster.delete(web)
    await eventually(lambda: cluster.recorder.running("batch") and not cluster.recorder.pods("web"))
    await cluster.kubelet.finish(cluster.recorder.running("batch")[0])
    await until_gangs_are(cluster, "Succeeded")
    await cluster.apply(job("endless", 1, template="gpu", pod_annotations={"tutti.dev/max-runtime": "1s"}))

    async def job_has_failed():
        conditions = (await cluster.get(job("endless", 1)))["status"].get("conditions", ())
        return any(each["type"] == "Failed" for each in conditions)

    await eventually(job_has_failed)
    await cluster.delete(batch)
    await until_gangs_are(cluster)


async def test_an_urgent_plain_pod_evicts_one_whole_gang_and_a_drain_takes_it_like_any_pod(cluster):
    await cluster.apply(node("a", gpus=4), node("b", gpus=4), priority_class("high", 1000))
    await cluster.apply(queue("team", noticeSeconds=0))
    await label(cluster, gate=True)
    for name in ("one", "two"):
        await cluster.apply(gang_job(name, 4, {"preemptible": "true"}, gpus=1))
        await cluster.until(name, phase="Running")
    await cluster.apply(urgent := pod("urgent", gpus=4, priorityClassName="high"))
    status = await cluster.until("urgent", phase="Running")
    assert sorted(len(cluster.recorder.running(name)) for name in ("one", "two")) == [0, 4]
    assert status["history"]["submitter"]

    eviction = manifest("policy/v1", "Eviction", "urgent")
    await cluster.client.call("POST", await cluster.path(urgent, "eviction"), eviction)
    assert set(await until_gangs_are(cluster, "Running", "Running")) == {"one", "two"}


async def test_ordinary_pods_start_while_tutti_is_down_and_are_counted_and_billed(cluster):
    async def records():
        return (await BatchStore(cluster.client).usage(Selection(namespace=cluster.namespace))).records

    async def holds(gpus):
        used = (await cluster.get(queue("team"))).get("status", {}).get("used", {}).get(GPU)
        return used == str(gpus) and sum(record.gpus for record in await records()) == gpus

    await cluster.apply(node("a", gpus=8), queue("team"))
    await label(cluster, gate=False)
    await cluster.apply(pod("before", gpus=2))
    await eventually(lambda: holds(2))
    cluster.operator.kill()
    await cluster.apply(pod("during", gpus=4))
    await eventually(lambda: cluster.recorder.running("during"))
    await cluster.operator.start()
    await eventually(lambda: holds(6))
    assert await cluster.operator.metric("tutti_ordinary_pod_gpus") == 6

    closed, gap, current = sorted(await records(), key=lambda record: (record.start, record.end))
    assert (closed.open, gap.start, gap.end) == (False, closed.end, current.start)
    assert 2 * (gap.end - gap.start) < gap.held <= 6 * (gap.end - gap.start) + 0.01
    (row,) = (await tutti(cluster, "report", "-o", "json")).data["jobs"]
    assert (row["name"], row["queue"]) == (ORDINARY_PODS, "team") and row["heldGpuHours"] > 0
