"""Stopping and resuming owners, against the real controllers and with no operator."""

import asyncio
from dataclasses import replace

from tests.support.objects import RBAC, cluster_role, job, node, pod, pod_group
from tests.support.waiting import eventually
from tests.support.workloads import example, owned_by
from tutti.cluster import owners
from tutti.cluster.client import Client
from tutti.cluster.events import Events
from tutti.cluster.informers import Informers
from tutti.cluster.write_throttle import WriteThrottle
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.pods import Pod
from tutti.model.resources import PODS
from tutti.runtime import discovery
from tutti.runtime.podgroups import adopted, controller


def in_gang(workload, name="train"):
    workload["spec"]["template"]["metadata"]["labels"][names.POD_GROUP] = name
    return workload


async def gang_of(c, size):
    (group,) = await c.apply(pod_group("train", 1))

    async def pods():
        found = await c.items(PODS, labelSelector=f"{names.POD_GROUP}=train")
        return len(found) == size and found

    gang = Gang(PodGroup.from_json(group), tuple(map(Pod.from_json, await eventually(pods))))
    status = gang.status.model_copy(update={"stopped": await owners.find_owners(c.client, gang)})
    return replace(gang, group=replace(gang.group, status=status))


async def test_only_owners_that_name_the_gang_are_stopped_and_other_pods_are_deleted(plane):
    c, queued = plane, in_gang(job("queued", 1))
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    victim, *_ = await c.apply(
        job("victim", 1), in_gang(job("honest", 1)), queued, in_gang(example("deployment")[0])
    )
    liar = owned_by(victim, pod("liar", group="train"))
    await c.apply(liar, pod("bare", group="train"))
    gang = await gang_of(c, 8)
    assert [(owner.kind, owner.name) for owner in gang.status.stopped] == [
        ("Deployment", "deployment"),
        ("Job", "honest"),
    ]
    assert sorted(each.name.split("-")[0] for each in owners.pods_to_delete(gang)) == [
        "bare",
        "liar",
        "queued",
    ]


async def test_stop_and_resume_can_be_repeated_and_respect_the_user(plane):
    c = plane
    deployment, batch = await c.apply(in_gang(example("deployment")[0]), in_gang(job("batch", 1)))
    stopped = (await gang_of(c, 5)).status.stopped

    async def after(action):
        for owner in (*stopped, *stopped):
            await action(c.client, c.namespace, owner)
        return (await c.get(deployment))["spec"]["replicas"], (await c.get(batch))["spec"]["suspend"]

    assert await after(owners.stop) == (0, True)
    assert await after(owners.resume) == (4, False)
    await after(owners.stop)
    await c.patch(deployment, {"spec": {"replicas": 2}}, "scale")
    await owners.resume_all(c.client)
    assert await after(owners.resume) == (2, False)
    await c.patch(deployment, {"spec": {"replicas": 0}})
    await c.patch(batch, {"spec": {"suspend": True}})
    await after(owners.stop)
    assert await after(owners.resume) == (0, True)


async def test_deleting_a_pod_spends_no_retry_and_spares_its_namesake(plane):
    c = plane
    _, batch = await c.apply(node("node-0"), in_gang(job("batch", 1)))
    (first,) = await eventually(lambda: c.recorder.running("batch"))
    await owners.delete_pod(c.client, Pod.from_json(first))
    (second,) = await eventually(
        lambda: [p for p in c.recorder.running("batch") if p["metadata"]["uid"] != first["metadata"]["uid"]]
    )
    await owners.delete_pod(c.client, replace(Pod.from_json(first), name=second["metadata"]["name"]))
    metadata = (await c.get(second))["metadata"]
    assert metadata["finalizers"] == [names.JOB_TRACKING_FINALIZER] and "deletionTimestamp" not in metadata
    assert not (await c.get(batch))["status"].get("failed")


async def test_pods_without_a_pod_group_are_not_left_waiting_in_silence(plane, monkeypatch):
    c, gate = plane, {"schedulingGates": [{"name": names.GATE}]}
    monkeypatch.setattr(adopted, "GROUPING_SECONDS", 0.1)
    monkeypatch.setattr(controller, "GROUP_AWAITED_SECONDS", 0.1)
    await c.apply(pod("alone", **gate), pod("member", group="train", **gate))
    await eventually(lambda: len(c.recorder.gated()) == 2)
    informers, events = Informers(c.client), Events(c.client, WriteThrottle())
    informers.start()
    tasks = [
        asyncio.create_task(work) for work in (controller.derive_groups(informers, events), events.run())
    ]
    try:
        await eventually(lambda: not c.recorder.gated("alone"))
        (event,) = await eventually(lambda: c.events("member"))
        assert event["reason"] == "PodGroupNotFound" and c.recorder.gated("train")
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, informers.close(), return_exceptions=True)


async def test_a_kind_that_cannot_be_listed_does_not_keep_the_others_waiting(plane, monkeypatch):
    monkeypatch.setattr(discovery, "LIST_TIMEOUT_SECONDS", 0.5)
    user = {"apiGroup": RBAC.partition("/")[0], "kind": "User", "name": "without-jobs"}
    groups = ["", "apps", "policy", "tutti.dev", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io"]
    groups.append("node.k8s.io")
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]}]
    await plane.apply(*cluster_role("without-jobs", user, rules))
    async with await Client.connect(str(plane.sandbox.user_kubeconfig("without-jobs"))) as client:
        informers = Informers(client)
        await discovery.WorkloadDiscovery(informers).refresh()
        informers.start()
        try:
            await eventually(lambda: informers.complete)
            (jobs,) = [informer for informer in informers.all if informer.resource.api_version == "batch/v1"]
            assert "forbidden" in jobs.problem
        finally:
            await informers.close()
