"""What a user who may edit pods and jobs in one namespace can and cannot do, under the chart's policies."""

import re
import time
from contextlib import AsyncExitStack

import pytest

from tests.support.commands import tutti
from tests.support.objects import (
    JOB_LABEL,
    claim,
    cluster_role,
    dra_nodes,
    gang_job,
    manifest,
    node,
    pod,
    pod_group,
    pod_spec,
    priority_class,
    priority_grant,
    queue,
    role_binding,
)
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError, Client
from tutti.model import names

EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


class User:
    def __init__(self, cluster, client):
        self.cluster, self.client = cluster, client

    async def create(self, body):
        resource = await self.cluster.sandbox.resource(body["apiVersion"], body["kind"])
        return await self.client.call("POST", resource.path(self.cluster.namespace), body)

    async def patch(self, body, patch, subresource=""):
        return await self.client.patch(await self.cluster.path(body, subresource), patch)

    async def annotate(self, body, key, value, subresource=""):
        return await self.patch(body, {"metadata": {"annotations": {key: value}}}, subresource)

    async def label(self, body, key, value):
        return await self.patch(body, {"metadata": {"labels": {key: value}}})


@pytest.fixture
async def user(cluster):
    """`await user(name, role)` has that ClusterRole, or these rules, in the test's namespace only."""
    async with AsyncExitStack() as stack:

        async def log_in(name, role, namespace=cluster.namespace):
            subject = {"kind": "User", "name": name}
            if isinstance(role, str):
                await cluster.apply(role_binding(role, subject, namespace=namespace))
            else:
                await cluster.apply(*cluster_role(name, subject, role, namespace=namespace))
            kubeconfig = cluster.sandbox.user_kubeconfig(name, namespace=cluster.namespace)
            await eventually(lambda: _may_list_gangs(cluster, kubeconfig))
            return User(cluster, await stack.enter_async_context(await Client.connect(str(kubeconfig))))

        yield log_in


async def _may_list_gangs(cluster, kubeconfig):
    return (await cluster.run(cluster.bin / "kubectl", "get", "gangs", kubeconfig=kubeconfig)).returncode == 0


def refused(text):
    return pytest.raises(ApiError, match=re.escape(text))


async def test_a_tenant_cannot_start_a_member_or_forge_its_placement(cluster, user):
    # Every right in the namespace, subresources included, which is more than `edit` gives.
    tenant = await user("owner", EVERYTHING)
    await cluster.apply(*dra_nodes(1, 1))
    member = pod("member", group="gang", annotations={names.NODE: "node-0", names.PLACEMENT: "forged"})
    assert (await tenant.create(member))["metadata"]["annotations"] == names.KEEP_NODE

    with refused("only Tutti lifts the scheduling gate"):
        await tenant.patch(member, {"spec": {"schedulingGates": None}})
    for key, value in ((names.POD_GROUP, None), (names.POD_GROUP, "other"), (names.WORKLOAD_ID, "job-1")):
        with refused("cannot join or leave a gang"):
            await tenant.label(member, key, value)
    for key in (names.PLACEMENT, names.NODE, names.EVICT_AT, names.SPREAD):
        for subresource in ("", "status"):
            with refused("only Tutti writes these annotations"):
                await tenant.annotate(member, key, "forged", subresource)
    with refused("spec.nodeName bypasses the scheduler"):
        await tenant.create(pod("direct", group="gang", nodeName="node-0"))
    with refused("spec.nodeName bypasses the scheduler"):
        await tenant.create(gang_job("direct", 1, nodeName="node-0"))
    with refused("may not change fields other than"):
        await tenant.patch(member, {"spec": {"nodeName": "node-0"}})
    with refused("schedulingGates"):
        binding = manifest("v1", "Binding", "member", target={"name": "node-0"})
        await tenant.client.call("POST", await cluster.path(member, "binding"), binding)

    outsider = await tenant.create(pod("outsider", annotations={names.PLACEMENT: "forged"}))
    with refused("cannot join or leave a gang"):
        await tenant.label(outsider, names.POD_GROUP, "gang")

    await tenant.label(member, "team", "vision")
    await tenant.annotate(member, names.PROGRESS, "computing")
    await tenant.annotate(outsider, names.PLACEMENT, None)


async def test_the_policies_leave_kube_system_alone(cluster, user):
    editor = await user("cluster-editor", "edit", namespace=None)
    gates = [{"name": names.GATE}]
    member, addon = await cluster.apply(
        pod("member", group="gang"),
        pod("addon", group="gang", namespace="kube-system", schedulingGates=gates),
    )
    try:
        with refused("only Tutti writes these annotations"):
            await editor.annotate(member, names.NODE, "own")
        assert (await editor.annotate(addon, names.NODE, "own"))["metadata"]["annotations"][
            names.NODE
        ] == "own"
    finally:
        await cluster.delete(addon)


async def test_an_adopted_pod_keeps_its_gate_while_it_waits_for_its_group(cluster, user):
    tenant = await user("editor", "edit")
    await cluster.patch(
        manifest("v1", "Namespace", cluster.namespace), {"metadata": {"labels": {names.ADOPT: "true"}}}
    )
    waiting = await tenant.create(pod("waiting", schedulingGates=[{"name": names.GATE}]))

    async def gate_is_guarded():
        try:
            await tenant.client.patch(
                await cluster.path(waiting), {"spec": {"schedulingGates": None}}, dryRun="All"
            )
        except ApiError as error:
            return "only Tutti lifts" in error.message

    await eventually(gate_is_guarded)
    await tenant.label(waiting, names.POD_GROUP, "found-later")


async def test_a_gang_of_one_keeps_its_label_and_its_submitter(cluster, user):
    tenant = await user("editor", "edit")
    labels, forged = {names.GANG_OF_ONE: "true"}, {names.SUBMITTED_BY: "the boss"}
    alone = await tenant.create(pod("alone", group="alone", gpus=1, labels=labels, annotations=forged))
    assert alone["metadata"]["annotations"][names.SUBMITTED_BY] == "editor"
    with refused("are fixed when the pod is created"):
        await tenant.annotate(alone, names.SUBMITTED_BY, "the boss")
    with refused("are fixed when the pod is created"):
        await tenant.label(alone, names.GANG_OF_ONE, None)


async def test_a_tenant_cannot_forge_a_decision(cluster, user):
    tenant = await user("owner", EVERYTHING)
    workload, group = await tenant.create(gang_job("train", 1)), await tenant.create(pod_group("own", 1))
    own_claim = await tenant.create(claim("own"))

    with refused("only Tutti writes a PodGroup's status"):
        await tenant.patch(group, {"status": {"placements": ["forged"]}}, "status")
    with refused(f"only Tutti writes the label {names.WORKLOAD_ID}"):
        await tenant.label(group, names.WORKLOAD_ID, workload["metadata"]["labels"][names.WORKLOAD_ID])
    for key in (names.PLACEMENT, names.POD_GROUP, names.UNDONE, names.PLACEHOLDER_FOR):
        with refused("only Tutti writes these annotations"):
            await tenant.annotate(own_claim, key, "forged")
        with refused("only Tutti writes these annotations"):
            await tenant.create(claim("new") | {"metadata": {"name": "new", "annotations": {key: "forged"}}})
    for key in (names.STOPPED, names.OUTCOME):
        with refused("only Tutti writes these annotations"):
            await tenant.annotate(workload, key, "true")
    assert (await tenant.label(workload, names.WORKLOAD_ID, None))["metadata"]["labels"] == workload[
        "metadata"
    ]["labels"]


async def test_a_tenant_may_cancel_and_resume_their_own_job_but_not_hide_tuttis_mark(cluster, user):
    tenant = await user("editor", "edit")
    workload = await tenant.create(gang_job("train", 1))
    await cluster.until("train", reason="NoMatchingNodes")
    await tenant.annotate(pod_group("train", 1), names.CANCEL_REQUEST, "1")
    await cluster.until("train", phase="Cancelled")

    with refused(names.STOPPED):
        await tenant.annotate(workload, names.STOPPED, None)
    resumed = await tenant.patch(workload, {"spec": {"suspend": False}})
    assert names.STOPPED not in resumed["metadata"]["annotations"]


async def test_steering_a_gang_takes_the_rights_that_tutti_would_use(cluster, user):
    await cluster.apply(gang_job("theirs", 1), pod_group("bare", 1))
    await cluster.until("theirs", phase="Pending")
    derived, bare = pod_group("theirs", 1), pod_group("bare", 1)

    no_pods = await user("gangs-only", "tutti-edit")
    for attempt in (
        lambda: no_pods.create(pod_group("new", 1)),
        lambda: no_pods.annotate(bare, names.CANCEL_REQUEST, "1"),
        lambda: no_pods.patch(bare, {"spec": {"minMember": 9}}),
    ):
        with refused("takes the right to delete pods"):
            await attempt()

    rules = [{"apiGroups": ["", "tutti.dev"], "resources": ["pods", "podgroups"], "verbs": ["*"]}]
    no_jobs = await user("pods-only", rules)
    for attempt in (
        lambda: no_jobs.annotate(derived, names.CANCEL_REQUEST, "1"),
        lambda: no_jobs.annotate(derived, names.RETRY_REQUEST, "1"),
        lambda: no_jobs.patch(derived, {"spec": {"gracePeriod": "1s"}}),
        lambda: no_jobs.patch(derived, {"metadata": {"ownerReferences": None}}),
    ):
        with refused("takes the right to patch the workload"):
            await attempt()
    await no_jobs.annotate(bare, names.CANCEL_REQUEST, "1")


async def test_a_forged_owner_reference_does_not_get_its_target_stopped(cluster, user):
    tenant = await user("editor", "edit")
    # Not a Job or a ReplicaSet: their controllers would disown the pod before Tutti saw it.
    labels = {JOB_LABEL: "target"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(restartPolicy="Always")}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    *_, target = await cluster.apply(*dra_nodes(1, 1), manifest("apps/v1", "Deployment", "target", spec=spec))
    await eventually(lambda: cluster.recorder.running("target"))
    owner = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "name": "target",
        "uid": target["metadata"]["uid"],
    }
    bait = pod("bait", group="bait")
    bait["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    await tenant.create(pod_group("bait", 1))
    await tenant.create(bait)
    await cluster.until("bait", phase="Running")
    await tenant.annotate(pod_group("bait", 1), names.CANCEL_REQUEST, "1")
    await cluster.until("bait", phase="Cancelled")

    assert (await cluster.get(target))["spec"]["replicas"] == 1
    assert cluster.recorder.running("target")


async def test_an_approval_needs_a_right_on_the_queue_and_records_who_gave_it(cluster, user):
    *_, group = await cluster.apply(queue("research"), pod_group("victim", 1, queue="research"))
    tenant = await user("editor", "edit")
    with refused("editor may not approve evictions from queue research"):
        await tenant.annotate(group, names.APPROVAL, "notice-1")
    named = await tenant.annotate(group, names.APPROVED_BY, "the boss")
    assert names.APPROVED_BY not in named["metadata"]["annotations"]

    approver = await user("on-call", "tutti-approve", namespace=None)
    forged = {"metadata": {"annotations": {names.APPROVAL: "notice-1", names.APPROVED_BY: "the boss"}}}
    assert (await approver.patch(group, forged))["metadata"]["annotations"][names.APPROVED_BY] == "on-call"
    kept = await tenant.annotate(group, names.APPROVED_BY, "the boss")
    assert kept["metadata"]["annotations"][names.APPROVED_BY] == "on-call"


async def test_a_grant_needs_a_right_on_its_queue_and_records_who_gave_it(cluster, user):
    await cluster.apply(
        node("n", gpus=4), priority_class("high", 1000), queue("q", maxPriority=0), queue("own")
    )
    rules = [
        {
            "apiGroups": ["tutti.dev"],
            "resources": ["podgroups", "prioritygrants", "prioritygrants/status"],
            "verbs": ["*"],
        },
        {"apiGroups": ["tutti.dev"], "resources": ["queues"], "resourceNames": ["own"], "verbs": ["approve"]},
    ]
    neighbour, approver = await user("neighbour", rules, None), await user("lead", "tutti-approve", None)

    def grant(**spec):
        body = priority_grant("g", time.time() + 3600, namespace=cluster.namespace)
        body["metadata"]["annotations"] = {names.GRANTED_BY: "the boss"}
        return body | {"spec": body["spec"] | spec}

    with refused("neighbour may not grant a priority in queue q"):
        await neighbour.create(grant())
    bad = {
        "expires": ["tomorrow", "2020-01-01T00:00:00Z"],
        "gpuHours": [0],
        "gangs": [[], ["Train"]],
        "reason": [" "],
    }
    for field, value in ((field, value) for field, values in bad.items() for value in values):
        with refused(f"spec.{field}"):
            await approver.create(grant(**{field: value}))
    stored = await approver.create(grant(gpuHours=2.5))
    kept = await neighbour.annotate(stored, names.GRANTED_BY, "neighbour")
    assert kept["metadata"]["annotations"][names.GRANTED_BY] == "lead"
    with refused("a PriorityGrant cannot be edited"):
        await approver.patch(stored, {"spec": {"gpuHours": 100}})
    with refused("only Tutti writes a PriorityGrant's status"):
        await neighbour.patch(stored, {"status": {"gpuHours": 0}}, "status")
    with refused("takes the verb approve or update on its Queue"):
        await neighbour.client.delete(await cluster.path(stored))

    await cluster.apply(gang_job("urgent", 2, {"queue": "q", "priority-class": "high"}, gpus=1))

    async def counts_the_gang():
        return (await cluster.get(stored)).get("status", {}).get("gpus") == 2

    await eventually(counts_the_gang)
    row = (await cluster.run(cluster.bin / "kubectl", "get", "prioritygrants")).stdout.splitlines()[1].split()
    assert [*row[:5], row[6]] == ["g", "Active", "q", cluster.namespace, "1000", "lead"]
    decisions = (await tutti(cluster, "history", "urgent", "-o", "json")).data["decisions"]
    (granted,) = (each for each in decisions if each["action"] == "Granted")
    assert granted["by"] == "lead" and "a deadline" in granted["message"]
    await approver.client.delete(await cluster.path(stored))
    await cluster.until("urgent", phase="Running", priorityGrant=None)


async def test_a_written_group_is_in_its_namespaces_queue_also_for_an_approval(cluster, user):
    labels = {"metadata": {"labels": {names.QUEUE: "research"}}}
    await cluster.patch(manifest("v1", "Namespace", cluster.namespace), labels)
    *_, group = await cluster.apply(queue("research"), pod_group("victim", 1))
    await cluster.until("victim", queue="research")
    assert (await cluster.get(group))["spec"]["queue"] == "default"
    with refused("editor may not approve evictions from queue research"):
        await (await user("editor", "edit")).annotate(group, names.APPROVAL, "notice-1")
