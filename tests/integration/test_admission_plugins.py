"""Tutti's model of the API server's admission plugins, and gangs under a ResourceQuota."""

from dataclasses import replace

import msgspec

from tests.support.objects import (
    DRIVER,
    GPU,
    claim,
    dra_nodes,
    gang_job,
    job,
    manifest,
    node,
    pod,
    priority_class,
    queue,
    request,
)
from tests.support.waiting import eventually
from tutti.model.claims import Claim
from tutti.model.pod_defaults import LimitRange, PodDefaults, RuntimeClass
from tutti.model.pods import Pod
from tutti.model.priorities import PriorityClass
from tutti.model.quantity import capped_amounts
from tutti.model.resource_quotas import ResourceQuota
from tutti.model.volumes import VolumeClaim
from tutti.policy.quota_ledger import Limit, QuotaLedger

DEVICES = f"{DRIVER}.deviceclass.resource.k8s.io/devices"


async def apply_quota(cluster, name, hard, **spec):
    quota = manifest("v1", "ResourceQuota", name, spec={"hard": hard, **spec})
    await cluster.apply(quota)

    async def is_counted():
        return (await cluster.get(quota))["status"].get("used", {}).keys() == hard.keys()

    await eventually(is_counted)
    return quota


async def test_a_pod_is_planned_and_charged_as_the_api_server_admits_and_charges_it(cluster):
    item = {"type": "Container", "defaultRequest": {"cpu": "2"}, "max": {"cpu": "4", "memory": "3Gi"}}
    limits = manifest("v1", "LimitRange", "defaults", namespace=cluster.namespace, spec={"limits": [item]})
    scheduling = {"nodeSelector": {"runtime": "vm"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}
    overhead = {"podFixed": {"cpu": "250m", "memory": "1Gi"}}
    runtime = manifest(
        "node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead=overhead, scheduling=scheduling
    )
    usual = priority_class("usual", 7)
    await cluster.apply(limits, runtime, usual)
    compute = dict.fromkeys(["pods", "cpu", "limits.cpu", "requests.memory", "limits.memory"], "1T")
    stored = [DEVICES, "count/pods", "count/resourceclaims.resource.k8s.io", f"requests.{GPU}"]
    stored += ["persistentvolumeclaims", "fast.storageclass.storage.k8s.io/requests.storage"]
    of_class = {"scopeName": "PriorityClass", "operator": "In", "values": ["usual"]}
    quotas = [
        await apply_quota(cluster, "all", compute | dict.fromkeys(stored, "1T")),
        await apply_quota(cluster, "usual", compute, scopeSelector={"matchExpressions": [of_class]}),
        await apply_quota(cluster, "terminating", compute, scopes=["Terminating"]),
        await apply_quota(cluster, "best-effort", {"pods": "9"}, scopes=["BestEffort"]),
    ]
    sidecar = {
        "name": "side",
        "image": "side",
        "restartPolicy": "Always",
        "resources": {"limits": {"cpu": "1"}},
    }
    written = pod("p", gpus=2, runtimeClassName="vm", priorityClassName="usual", initContainers=[sidecar])
    disk = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "fast",
        "resources": {"requests": {"storage": "5Gi"}},
    }
    objects = [
        (Pod, written),
        (Pod, pod("q", cpu="1", activeDeadlineSeconds=600)),
        (Claim, claim("c", request(count=3))),
        (VolumeClaim, manifest("v1", "PersistentVolumeClaim", "disk", spec=disk)),
    ]
    await cluster.apply(*(body for _, body in objects))

    defaults = PodDefaults()
    for value in (
        LimitRange.from_json(limits),
        RuntimeClass.from_json(runtime),
        PriorityClass.from_json(usual),
    ):
        defaults.set(value)
    real = Pod.from_json(await cluster.get(written))
    template = Pod.from_json(
        {"metadata": {"uid": "", "name": "", "namespace": real.namespace}, "spec": written["spec"]}
    )
    planned = defaults.admitted(replace(template, written=written["spec"]))
    assert set(planned.needs.tolerations) == set(real.needs.tolerations)
    assert msgspec.structs.replace(planned.needs, tolerations=real.needs.tolerations) == real.needs
    assert planned.priority == real.priority

    ledger = QuotaLedger()
    for kind, body in (*objects, *((ResourceQuota, quota) for quota in quotas)):
        ledger.update(None, kind.from_json(await cluster.get(body)))
    used = ledger.hard(real.namespace) - ledger.left(real.namespace)

    async def agrees():
        theirs = {
            Limit(quota["metadata"]["name"], name): amount
            for quota in quotas
            for name, amount in capped_amounts((await cluster.get(quota))["status"]["used"]).items()
            if amount
        }
        assert used == theirs
        return True

    await eventually(agrees)


async def test_a_gang_that_holds_devices_of_the_quota_yields_them_and_comes_back(cluster):
    await cluster.apply(*dra_nodes(1, 8))
    await apply_quota(cluster, "gpus", {DEVICES: "4"})
    quick = {"grace-period": "1s", "backoff": "10ms"}
    await cluster.apply(gang_job("late", 3, quick | {"queue": "absent"}, template="gpu"))
    await cluster.until("late", reason="QueueNotFound")
    first = gang_job("first", 4, quick, template="gpu")
    await cluster.apply(first)

    await cluster.until("first", phase="Running", retries=0)
    await cluster.until("late", phase="Pending", reason="ResourceQuotaExceeded", retries=0)

    async def names_its_own_cause():
        return "There is no Queue named absent" in (await cluster.status("late"))["message"]

    await eventually(names_its_own_cause)

    await cluster.apply(queue("absent"))
    await cluster.delete(first)
    await cluster.until("late", phase="Running", attempt=1, retries=0)


async def test_a_gang_that_waits_for_nodes_yields_to_an_ordinary_job(cluster):
    await cluster.apply(node("n", gpus=2), pod("holder", gpus=2))
    await apply_quota(cluster, "pods", {"pods": "3"})
    await cluster.apply(gang_job("train", 2, {"grace-period": "1s", "backoff": "10ms"}, gpus=1))
    await cluster.until("train", reason="InsufficientCapacity")
    report = job("report", 1, cpu="1")
    await cluster.apply(report)

    async def has_its_pod():
        return (await cluster.get(report))["status"].get("active")

    await eventually(has_its_pod)
    await cluster.until("train", reason="ResourceQuotaExceeded", retries=0)
