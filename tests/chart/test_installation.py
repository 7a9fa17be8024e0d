"""Two replicas under the chart's own objects: failover, an outage, and uninstalling."""

import time
from contextlib import asynccontextmanager

import pytest
import yaml

from tests.support.cluster import ROOT, Stage
from tests.support.installation import Installation, helm
from tests.support.objects import claim, dra_nodes, gang_job, job, pod, priority_grant, queue, reservation
from tests.support.operator import HOME
from tests.support.waiting import eventually
from tutti.cluster.client import STRATEGIC, ApiError
from tutti.cluster.lease import LEASE_NAME
from tutti.model import names
from tutti.model.raw import format_time
from tutti.model.resources import CLAIMS, CRDS, LEASES, NODE_HEALTHS, PODS, SECRETS
from tutti.runtime.install.permissions import DEPLOYMENTS
from tutti.runtime.protocol.fence import fence_problem
from tutti.runtime.webhooks import registration
from tutti.sandbox.core import Sandbox

SLICE = {"driver": "gpu.nvidia.com", "pool": "node-0", "request": "gpu"}


@asynccontextmanager
async def install():
    async with Sandbox() as sandbox, Installation.open(sandbox) as installation:
        yield Stage(sandbox, installation)


@pytest.fixture(scope="module")
async def installed():
    async with install() as stage:
        yield stage


@pytest.fixture
async def cluster(installed):
    """The shared installation. A replica that a test took out of service is started again for the next."""
    replicas = list(installed.operator.replicas)
    try:
        async with installed.test(operator=True) as view:
            yield view
    finally:
        installed.operator.replicas = replicas
    print(installed.operator.log())


@pytest.fixture
async def disposable():
    """An installation that the test may remove."""
    async with install() as stage, stage.test(operator=True) as view:
        yield view
        print(stage.operator.log())


async def admits_and_holds(cluster, name):
    await cluster.until(name, phase="Running")
    claims = [each for each in cluster.recorder.claims() if each["metadata"]["name"].startswith(name)]
    assert [names.PLACEMENT in each["metadata"]["annotations"] for each in claims] == [True, True]


async def test_a_standby_takes_over_from_a_frozen_leader_which_then_steps_back(cluster):
    leader, standby = await cluster.operator.route_to_standby()
    closed = queue("closed", state="Closed")
    await cluster.apply(*dra_nodes(1, 2), closed, gang_job("train", 2, {"queue": "closed"}, template="gpu"))
    await cluster.until("train", reason="QueueClosed")

    leader.freeze()
    try:
        await cluster.patch(closed, {"spec": {"state": "Open"}})
        await admits_and_holds(cluster, "train")
    finally:
        leader.thaw()
    await eventually(lambda: "no longer leading" in leader.log())
    assert await cluster.operator.roles() == [standby, leader]
    assert await leader.metric("tutti_leader") == 0


async def test_a_standby_passes_an_eviction_on_to_the_leader(cluster):
    await cluster.operator.route_to_standby()
    team = queue("team", noticeSeconds=600)
    await cluster.apply(*dra_nodes(1, 2), team, gang_job("train", 2, {"queue": "team"}, template="gpu"))
    await cluster.until("train", phase="Running")
    name = (await cluster.items(PODS))[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    with pytest.raises(ApiError, match="has notice") as refused:
        await cluster.client.call("POST", PODS.path(cluster.namespace, name, "eviction"), eviction)
    assert refused.value.status == 429


async def test_a_standby_serves_the_webhooks_and_takes_over_from_a_leader_that_stops(cluster):
    leader, standby = await cluster.operator.route_to_standby()
    assert await fence_problem(cluster.client, cluster.namespace) == ""
    await cluster.apply(*dra_nodes(1, 4), gang_job("first", 2, template="gpu"))
    await admits_and_holds(cluster, "first")
    assert [await replica.metric("tutti_leader") for replica in (leader, standby)] == [1, 0]

    # The leader gives up its Lease before it ends, so the successor does not wait for that to expire.
    assert await leader.stop() == 0
    lease = await cluster.client.get(LEASES.path(HOME, LEASE_NAME))
    assert not lease["spec"].get("holderIdentity", "").endswith(f":{leader.webhook_port}")
    cluster.operator.replicas.remove(leader)
    await cluster.apply(gang_job("second", 2, template="gpu"))
    await admits_and_holds(cluster, "second")
    assert not cluster.recorder.deleted("first")


async def test_only_what_opted_in_depends_on_tutti_and_uninstalling_leaves_nothing_waiting(disposable):
    cluster = disposable
    cancelled, waiting = gang_job("cancelled", 1, template="gpu"), gang_job("waiting", 3, template="gpu")
    theirs = {"name": "example.com/other"}
    await cluster.apply(*dra_nodes(1, 2), cancelled, waiting, claim("shared"))
    await cluster.apply(pod("held", group="absent", claim="shared", schedulingGates=[theirs]))
    await cluster.until("cancelled", phase="Running")
    assert (await cluster.tutti("cancel", "cancelled")).returncode == 0
    await cluster.until("cancelled", phase="Cancelled")
    await cluster.until("waiting", reason="InsufficientCapacity")
    await cluster.apply(grant := priority_grant("spending", time.time() + 3600))
    await cluster.operator.stop()

    for opted_in in (gang_job("new", 1), pod("new", group="absent"), priority_grant("new", time.time())):
        with pytest.raises(ApiError, match="failed calling webhook"):
            await cluster.apply(opted_in)
    await cluster.apply(
        job("plain", 1, template="gpu"), pod("system", group="absent", namespace="kube-system")
    )
    await eventually(lambda: cluster.recorder.running("plain") and cluster.recorder.running("absent"))
    await cluster.delete(job("plain", 1))
    await eventually(lambda: not cluster.recorder.devices_held())

    strikes = [{"at": "2026-01-01T00:00:00Z", "cause": "it was not ready"}]
    health = {"apiVersion": NODE_HEALTHS.api_version, "kind": "NodeHealth", "metadata": {"name": "node-0"}}
    faulty = {"state": "Faulty", "message": "a fault", "strikes": strikes}
    await cluster.client.create(NODE_HEALTHS, health | {"spec": {}, "status": faulty})
    await cluster.apply(kept := reservation("past", 0, 60))
    await cluster.patch(kept, {"status": {"phase": "Ended"}}, "status")
    counting = {"phase": "Active", "gpus": 4, "countedAt": format_time(time.time() - 900)}
    await cluster.patch(grant, {"status": counting}, "status")
    await hold_as_a_killed_leader_would(cluster)
    hook, arguments = await uninstall_hook(cluster)
    guarded = f"{cluster.namespace}/shared/{(await cluster.get(claim('shared')))['metadata']['uid']}"
    placeholder = claim("placeholder")
    placeholder["metadata"] |= {"namespace": HOME, "annotations": {names.PLACEHOLDER_FOR: guarded}}
    await cluster.apply(placeholder)
    result = await cluster.tutti(*arguments, kubeconfig=hook)
    assert result.returncode == 2 and f"{cluster.namespace}/shared uses" in result.stderr
    await cluster.patch(
        placeholder, {"metadata": {"annotations": {names.PLACEHOLDER_FOR: "a/claim/that-ended"}}}
    )

    # Without Helm's mark, the Deployment is as if a rendered chart had been applied, hook and all.
    for release, said in ((None, "does nothing"), ("tutti", "Stopped the operator")):
        mark = {"metadata": {"annotations": {"meta.helm.sh/release-name": release}}}
        await cluster.client.patch(DEPLOYMENTS.path(HOME, "tutti"), mark)
        result = await cluster.tutti(*arguments, kubeconfig=hook)
        assert result.returncode == 0 and said in result.stdout, result.stderr
    await helm(cluster.sandbox, "uninstall")

    gates = [gate for each in await cluster.items(PODS) for gate in each["spec"].get("schedulingGates", ())]
    assert gates == [theirs]
    assert not (await cluster.get(claim("shared")))["status"]
    assert "nominatedNodeName" not in (await cluster.get(pod("held")))["status"]
    resumed = await cluster.get(cancelled)
    assert not resumed["spec"]["suspend"] and names.STOPPED not in resumed["metadata"]["annotations"]
    assert await eventually(lambda: cluster.recorder.pods("cancelled")) and not cluster.recorder.gated(
        "cancelled"
    )
    assert len(await cluster.client.items(CRDS)) == len(list((ROOT / "crds").glob("*.yaml")))
    assert await cluster.status("waiting")
    (left,) = (each["status"] for each in await cluster.client.items(NODE_HEALTHS))
    assert (left["state"], left["message"], left["strikes"]) == ("Healthy", "", strikes)
    assert "status" not in await cluster.get(kept)
    counted = (await cluster.get(grant))["status"]
    assert counted["gpus"] == 0 and counted["gpuHours"] >= 1
    for kind in (*registration.KINDS, CLAIMS, LEASES, SECRETS):
        assert not await cluster.client.items(kind, HOME)


async def hold_as_a_killed_leader_would(cluster):
    member = await cluster.get(pod("held"))
    await cluster.patch(claim("shared"), {"metadata": {"finalizers": [names.CLAIM_FINALIZER]}})
    status = {
        "allocation": {"devices": {"results": [SLICE | {"device": "gpu-0"}]}},
        "reservedFor": [{"resource": "pods", "name": "held", "uid": member["metadata"]["uid"]}],
    }
    await cluster.patch(claim("shared"), {"status": status}, "status")
    await cluster.patch(pod("held"), {"status": {"nominatedNodeName": "node-0"}}, "status")


async def uninstall_hook(cluster):
    """The kubeconfig and the arguments with which Helm would run it."""
    stored = await cluster.run(cluster.bin / "helm", "get", "hooks", "tutti", "--namespace", HOME)
    hooks = {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(stored.stdout) if each
    }
    await cluster.apply(*(each for (kind, _), each in hooks.items() if kind != "Job"))
    (container,) = hooks["Job", "tutti-uninstall"]["spec"]["template"]["spec"]["containers"]
    return await cluster.sandbox.service_account_kubeconfig(HOME, "tutti-uninstall"), container["args"]


async def test_an_upgrade_survives_what_aks_adds_to_the_webhooks():
    added = [
        {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
        {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    ]
    async with Sandbox() as sandbox:
        chart = (ROOT / "charts/tutti", "--set=nodeSelector.no=node")
        await helm(sandbox, "install", *chart, "--create-namespace")
        for path in (kind.path(name=registration.NAME) for kind in registration.KINDS):
            hooks = (await sandbox.client.get(path))["webhooks"]
            for hook in hooks:
                hook["namespaceSelector"].setdefault("matchExpressions", []).extend(added)
            await sandbox.client.patch(
                path, {"webhooks": hooks}, STRATEGIC, fieldManager="admissionsenforcer"
            )
        await helm(sandbox, "upgrade", *chart, "--set=webhookPort=10250")
        deployment = await sandbox.client.get(DEPLOYMENTS.path(HOME, "tutti"))
        assert deployment["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] == 10250
