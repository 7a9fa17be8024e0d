"""What the real scheduler and API server do to a running gang: preempt, evict, and refuse its pods."""

import json

from tests.integration.test_fence import CONFIGURATION
from tests.support.commands import tutti
from tests.support.objects import gang_job, node, pod, priority_class
from tests.support.waiting import consistently, eventually
from tutti.cluster.outage_log import ANNOTATION
from tutti.model.raw import parse_time
from tutti.model.resources import LEASES, PODS
from tutti.runtime.webhooks.readiness import webhook_problem

PATIENT = {"gpus": 1, "job_spec": {"backoffLimit": 6}}


async def announced(cluster, reason):
    async def find():
        return [event["message"] for event in await cluster.events("train") if event["reason"] == reason]

    return (await eventually(find))[0]


async def test_the_gang_names_the_pod_for_which_the_scheduler_preempted_a_member(cluster):
    await cluster.apply(node("n", gpus=2), priority_class("high", 1000), gang_job("train", 2, **PATIENT))
    await cluster.until("train", phase="Running")

    await cluster.apply(pod("urgent", gpus=1, priorityClassName="high"))

    words = f"was preempted on node n by pod {cluster.namespace}/urgent"
    assert words in await announced(cluster, "MemberPreempted")
    for command in ("explain", "timeline"):
        assert words in " ".join((await tutti(cluster, command, "train")).out.split())


async def test_an_elastic_gangs_surplus_is_evicted_at_once_and_the_gang_says_so(cluster):
    await cluster.apply(node("n", gpus=2), gang_job("train", 2, {"min-member": "1"}, **PATIENT))
    await eventually(lambda: len(cluster.recorder.running("train")) == 2)
    await cluster.until("train", phase="Running")

    name = cluster.recorder.running("train")[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    await cluster.client.call("POST", PODS.path(cluster.namespace, name, "eviction"), eviction)

    assert f"{name} was evicted from node n through the Eviction API" in await announced(
        cluster, "MemberEvicted"
    )


async def test_no_job_is_stopped_while_the_webhooks_are_out_of_reach(cluster):
    settings = {"grace-period": "1s", "on-partial-start": "Cancel"}
    await cluster.apply(node("n", gpus=2), gang_job("train", 2, {"grace-period": "5m"}, **PATIENT))
    await cluster.until("train", phase="Running")
    await cluster.apply(gang_job("train", 2, settings, **PATIENT))
    cluster.operator.ordinary = False
    # The API server no longer trusts the operator's certificate.
    webhooks = (await cluster.client.get(CONFIGURATION))["webhooks"]
    broken = [hook | {"clientConfig": {"url": hook["clientConfig"]["url"]}} for hook in webhooks]
    await cluster.client.patch(CONFIGURATION, {"webhooks": broken})
    await eventually(lambda: webhook_problem(cluster.client, cluster.namespace))

    await cluster.patch(node("n"), {"spec": {"unschedulable": True}})
    await cluster.delete(cluster.recorder.running("train")[0] | {"apiVersion": "v1", "kind": "Pod"})

    async def is_short_and_running():
        status = await cluster.status("train")
        return status["phase"] == "Running" and "shortfall" in status

    async def outage_is_stored():
        (lease,) = await cluster.client.items(LEASES, fieldSelector="metadata.name=tutti")
        return json.loads(lease["metadata"]["annotations"][ANNOTATION])[-1]["end"] > began

    await eventually(is_short_and_running)
    began = parse_time((await cluster.status("train"))["shortfall"]["since"])
    await eventually(outage_is_stored)
    await consistently(is_short_and_running, seconds=1)
    await cluster.client.patch(CONFIGURATION, {"webhooks": webhooks})
