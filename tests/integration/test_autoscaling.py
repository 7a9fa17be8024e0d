"""Orders for nodes on a real control plane, with the sandbox's autoscaler and the chart's rights."""

import json

import pytest

from tests.support.crashing import Tripwire
from tests.support.objects import cluster_role, dra_nodes, gang_job, manifest, node, queue
from tests.support.operator import HOME
from tests.support.waiting import eventually
from tutti.model import names
from tutti.model.fleet import parse_fleet
from tutti.model.fleet.objects import node_objects
from tutti.model.provisioning.manifests import PRIORITY_CLASS
from tutti.model.resources import (
    CLAIM_TEMPLATES,
    CLAIMS,
    NAMESPACES,
    NODES,
    POD_TEMPLATES,
    PODS,
    PROVISIONING_REQUESTS,
)
from tutti.runtime.install.permissions import provisioning_rules
from tutti.runtime.startup import LOCAL_NAMESPACE
from tutti.sandbox.autoscaler import REQUEST_CRD, autoscaling

REQUEST, PLACEHOLDERS = "ProvisioningRequest", "Placeholders"
RACK = "sandbox.tutti.dev/rack"
ENFORCE = "pod-security.kubernetes.io/enforce"


@pytest.fixture
async def cloud(tapped):
    """What `provisioning.enabled` and an autoscaler install, with Tutti's namespace restricted.

    The CRD stays, so only this control plane gets it.
    """
    account = {"kind": "ServiceAccount", "name": "tutti", "namespace": HOME}
    everywhere, at_home = provisioning_rules()
    rights = [
        *cluster_role("orders", account, everywhere),
        *cluster_role("placeholders", account, at_home, namespace=LOCAL_NAMESPACE),
    ]
    home = NAMESPACES.path(name=LOCAL_NAMESPACE)
    await tapped.apply(*rights, PRIORITY_CLASS, REQUEST_CRD)
    await tapped.client.patch(home, {"metadata": {"labels": {ENFORCE: "restricted"}}})
    yield tapped
    await tapped.client.patch(home, {"metadata": {"labels": {ENFORCE: None}}})
    await tapped.delete(*rights)


def fleet(driver, most, scale_down_after="1h", **pool):
    scaling = {"maxNodes": most, "delay": 0, "driverDelay": "1s", "scaleDownAfter": scale_down_after}
    gpus = {"model": "H100", "count": 2, "driver": driver}
    pools = [{"name": driver, "nodes": 0, "gpus": gpus, "autoscaling": scaling, **pool}]
    return parse_fleet([{"version": 1, "pools": pools}])


async def order_objects(cluster, *kinds):
    found = [
        f"{kind.kind} {each['metadata']['name']}"
        for kind in kinds or (PODS, CLAIM_TEMPLATES, POD_TEMPLATES, PROVISIONING_REQUESTS)
        for each in await cluster.client.items(kind, labelSelector=names.ORDER)
    ]
    return found + ([] if kinds else await cluster.client.items(CLAIMS, LOCAL_NAMESPACE))


async def until_objects(cluster, count, *kinds):
    async def counted():
        found = await order_objects(cluster, *kinds)
        assert len(found) == count, found
        return True

    await eventually(counted)


async def until_nodes(cluster, count):
    async def counted():
        return len(await cluster.client.items(NODES)) == count

    await eventually(counted, f"there are {count} nodes")


@pytest.mark.parametrize(("method", "driver"), [(REQUEST, "dra"), (PLACEHOLDERS, "plugin")])
async def test_an_empty_pool_grows_for_a_gang_and_shrinks_after_it(cloud, method, driver):
    pool = fleet(driver, 6, nodesPerRack=3)
    exactly_the_gang = manifest("v1", "ResourceQuota", "cap", spec={"hard": {"pods": "4"}})
    needs = {"template": "gpu"} if driver == "dra" else {"gpus": 1}
    job = gang_job("train", 4, {"queue": "q", "topology-required": RACK}, **needs)
    async with autoscaling(cloud.sandbox, pool):
        await cloud.add_fleet(pool)
        await cloud.apply(queue("q", provisioning={"method": method}), exactly_the_gang, job)

        status = await cloud.until("train", phase="Running", attempt=1, provisioning=None)
        await until_objects(cloud, 0)
        assert [each["stage"] for each in status["timeline"]][1:4] == [
            "NodesOrdered",
            "NodesArrived",
            "Admitted",
        ]
        assert {pod["spec"]["nodeName"] for pod in cloud.recorder.running("train")} == {
            f"{driver}-0",
            f"{driver}-1",
        }
        for pod in cloud.recorder.running("train"):
            assert names.KEEP_NODE.items() <= pod["metadata"]["annotations"].items()
            assert (names.CONSUMES_REQUEST in pod["metadata"]["annotations"]) == (method == REQUEST)

    await cloud.apply(*node_objects(pool.pools[0], 2))
    async with autoscaling(cloud.sandbox, fleet(driver, 6, scale_down_after=0)):
        await until_nodes(cloud, 2)
        assert len(cloud.recorder.running("train")) == 4
        await cloud.delete(job)
        await until_nodes(cloud, 0)


async def test_two_gangs_with_placeholders_both_start_whole(cloud):
    pool = fleet("dra", 4)
    async with autoscaling(cloud.sandbox, pool):
        await cloud.add_fleet(pool)
        await cloud.apply(queue("default", provisioning={"method": PLACEHOLDERS}))
        await cloud.apply(*(gang_job(name, 4, template="gpu") for name in ("one", "two")))
        for name in ("one", "two"):
            await cloud.until(name, phase="Running", attempt=1)
        await until_objects(cloud, 0)
    assert [len(cloud.recorder.ever_bound(name)) for name in ("one", "two")] == [4, 4]


async def test_at_the_pools_maximum_the_order_is_withdrawn_and_everything_says_so(cloud):
    pool = fleet("plugin", 1)
    async with autoscaling(cloud.sandbox, pool):
        await cloud.apply(queue("q", provisioning={"method": PLACEHOLDERS}))
        await cloud.apply(gang_job("train", 4, {"queue": "q"}, gpus=1))

        async def has_come_in_part():
            order = (await cloud.status("train")).get("provisioning", {})
            return order.get("idleGpus") == 2 and "answer" in order

        await eventually(has_come_in_part)
        explained = " ".join((await cloud.tutti("explain", "train")).stdout.split())
        for fact in (
            "for 4 pods (4 nvidia.com/gpu)",
            "room for 2 of them, with 1 new node",
            "keeps 2 GPUs idle",
        ):
            assert fact in explained
        assert "is held by" not in explained

        await cloud.patch(queue("q"), {"spec": {"provisioning": {"timeout": "1s"}}})
        await eventually(lambda: cloud.operator.metric("tutti_gang_order_failed", gang="train"))
        await cloud.patch(queue("q"), {"spec": {"provisioning": None}})
        await until_objects(cloud, 0)

    assert not cloud.recorder.ever_bound("train")
    assert "The order timed out" in " ".join((await cloud.tutti("timeline", "train")).stdout.split())
    total = json.loads((await cloud.tutti("report", "-o", "json")).stdout)["total"]
    assert total["awaitingGpuHours"] == total["heldGpuHours"] > 0


async def test_an_order_that_the_api_server_refuses_says_why(cloud):
    no_pods = manifest("v1", "ResourceQuota", "none", namespace=LOCAL_NAMESPACE, spec={"hard": {"pods": "0"}})
    await cloud.apply(no_pods, queue("default", provisioning={"method": PLACEHOLDERS}))
    await cloud.apply(gang_job("train", 1, gpus=1))

    async def says_why():
        status = await cloud.status("train")
        return "The order failed" in status.get("message", "") and "quota: none" in status["message"]

    await eventually(says_why)


async def test_without_the_api_or_the_rights_the_queue_and_doctor_say_so_and_gangs_still_start(cluster):
    queues = [queue(method.lower(), provisioning={"method": method}) for method in (REQUEST, PLACEHOLDERS)]
    await cluster.apply(*queues)
    await cluster.apply(
        *(
            gang_job(each["metadata"]["name"], 1, {"queue": each["metadata"]["name"]}, gpus=1)
            for each in queues
        )
    )

    async def reasons():
        statuses = [(await cluster.get(each)).get("status", {}) for each in queues]
        found = [
            c["reason"] for each in statuses for c in each.get("conditions", ()) if c["status"] == "False"
        ]
        return found == ["ApiMissing", "NotPermitted"]

    await eventually(reasons)
    findings = json.loads((await cluster.tutti("doctor", "-o", "json")).stdout)["findings"]
    said = [
        f"{each['level']} {each['text']} {each['fix']}" for each in findings if each["check"] == "autoscaling"
    ]
    assert [text.split()[0] for text in said] == ["warning", "warning"]
    assert "provisioning.enabled" in said[0]
    assert "does not serve provisioningrequests" in said[1]

    await cluster.apply(node("n", gpus=2))
    for each in queues:
        await cluster.until(each["metadata"]["name"], phase="Running")


async def test_a_members_own_word_on_eviction_stands_and_a_service_gets_none(cluster):
    mark = "cluster-autoscaler.kubernetes.io/safe-to-evict"
    service = gang_job("serve", 1)["spec"]["template"]
    service["spec"]["restartPolicy"] = "Always"
    spec = {"replicas": 1, "selector": {"matchLabels": service["metadata"]["labels"]}, "template": service}
    await cluster.apply(
        gang_job("train", 1, pod_annotations={mark: "true"}),
        manifest("apps/v1", "Deployment", "serve", annotations={names.MIN_MEMBER: "all"}, spec=spec),
    )
    await eventually(lambda: len(cluster.recorder.gated()) == 2)
    (member,), (replica,) = cluster.recorder.gated("train"), cluster.recorder.gated("serve")
    assert (names.KEEP_NODE | {mark: "true"}).items() <= member["metadata"]["annotations"].items()
    assert not names.KEEP_NODE.keys() & replica["metadata"].get("annotations", {}).keys()


@pytest.mark.parametrize(
    "provisioning",
    [{"method": "Magic"}, {"method": PLACEHOLDERS, "className": "a"}, {"method": REQUEST, "timeout": "0"}],
)
async def test_the_api_server_refuses_settings_that_cannot_work(plane, provisioning):
    with pytest.raises(Exception, match=r"spec\.provisioning"):
        await plane.apply(queue("q", provisioning=provisioning))


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
async def test_a_kill_at_each_write_of_an_order_leaves_one_order_and_then_nothing(cloud, after):
    writes = {
        REQUEST: ["post podtemplates", "post provisioningrequests"],
        PLACEHOLDERS: ["post resourceclaimtemplates", "post pods"],
    }
    methods = [method for method, kinds in writes.items() for _ in kinds]
    await cloud.apply(*dra_nodes(0, 0), *(queue(m.lower(), provisioning={"method": m}) for m in writes))
    cloud.proxy.intercept = wire = Tripwire(
        [kind for kinds in writes.values() for kind in kinds], after=after
    )
    jobs = [
        gang_job(f"g{n}", 1, {"queue": method.lower()}, template="gpu") for n, method in enumerate(methods)
    ]
    await cloud.apply(*jobs)
    await wire.kill_when_all_are_stopped(cloud)

    for kind in (POD_TEMPLATES, PROVISIONING_REQUESTS, CLAIM_TEMPLATES, PODS):
        await until_objects(cloud, 2, kind)
    assert [(await cloud.status(f"g{n}"))["provisioning"]["number"] for n in range(4)] == [1] * 4

    # One gang of each method is deleted while nobody leads, and the other starts.
    cloud.operator.kill()
    await cloud.delete(jobs[0], jobs[2])
    await cloud.apply(*dra_nodes(2, 1))
    await cloud.operator.start()
    for name in ("g1", "g3"):
        await cloud.until(name, phase="Running", attempt=1)
    await until_objects(cloud, 0)


async def test_uninstalling_withdraws_every_order(cloud):
    await cloud.apply(
        *dra_nodes(0, 0), *(queue(m.lower(), provisioning={"method": m}) for m in (REQUEST, PLACEHOLDERS))
    )
    await cloud.apply(
        *(gang_job(m.lower(), 1, {"queue": m.lower()}, template="gpu") for m in (REQUEST, PLACEHOLDERS))
    )
    await until_objects(cloud, 2, PODS, PROVISIONING_REQUESTS)
    await cloud.operator.stop()

    done = await cloud.tutti("uninstall", "--yes")
    assert done.returncode == 0, done.stderr
    await until_objects(cloud, 0)
    assert "provisioning" not in await cloud.status(PLACEHOLDERS.lower())
