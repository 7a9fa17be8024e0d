"""Nothing stays stuck after a gang is cancelled, expired or deleted, and Tutti's marks stay Tutti's."""

import json

import pytest

from tests.support.objects import cluster_role, gang_job, job, manifest, pod_group
from tests.support.waiting import eventually
from tests.support.workloads import example, owned_by
from tutti.cluster.client import ApiError, Client
from tutti.model import names

CANCEL = {"metadata": {"annotations": {names.CANCEL_REQUEST: "1"}}}


async def cancel(c, name):
    await c.until(name, phase="Pending")
    await eventually(lambda: c.recorder.gated(name))
    await c.patch(pod_group(name, 1), CANCEL)
    await c.until(name, phase="Cancelled")


async def becomes(c, body, check):
    async def holds():
        return check(await c.get(body))

    await eventually(holds)


async def test_a_cancelled_run_of_a_cron_job_fails_and_other_jobs_stay_suspended(cluster):
    c = cluster
    (cron_job,) = await c.apply(*example("cronjob"))
    run, plain = await c.apply(owned_by(cron_job, gang_job("run", 2)), gang_job("plain", 1))
    await cancel(c, "run")
    await cancel(c, "plain")
    await becomes(
        c,
        run,
        lambda raw: ("Failed", "True") in [(x["type"], x["status"]) for x in raw["status"]["conditions"]],
    )
    await c.until("run", phase="Cancelled")
    await eventually(lambda: not c.recorder.gated("run"))
    assert (await c.get(plain))["spec"]["suspend"]


async def test_a_new_pod_group_resumes_the_job_that_its_namesake_stopped(cluster):
    c, member = cluster, job("train", 1)
    member["spec"]["template"]["metadata"]["labels"][names.POD_GROUP] = "train"
    group, _ = await c.apply(pod_group("train", 1), member)
    await cancel(c, "train")
    assert (await c.get(member))["spec"]["suspend"]
    await c.delete(group)
    await c.apply(pod_group("train", 1))
    await becomes(c, member, lambda raw: not raw["spec"]["suspend"])


@pytest.mark.parametrize("annotated", [True, False])
async def test_a_rollback_does_not_bring_back_an_old_mark(cluster, annotated):
    c, (body,) = cluster, example("deployment")
    if not annotated:
        body["metadata"]["annotations"] = {"team": "vision"}
    (made,) = await c.apply(body)
    # What `kubectl rollout undo` sends: a ReplicaSet's template and annotations.
    undo = {
        "metadata": {"annotations": {names.STOPPED: "4"}},
        "spec": {"template": {"metadata": {"annotations": {"revision": "old"}}}},
    }
    undone = await c.patch(made, undo)
    assert names.STOPPED not in undone["metadata"]["annotations"]
    assert undone["spec"]["template"]["metadata"]["annotations"]["revision"] == "old"


async def test_an_owner_reference_exempts_a_workload_from_neither_checks_nor_policy(cluster):
    c, user = cluster, {"kind": "User", "name": "jobs-only"}
    note, parent, joined = await c.apply(
        manifest("v1", "ConfigMap", "note"), job("parent", 1), gang_job("joined", 1)
    )

    def forged(owner):
        body = owned_by(owner, gang_job("forged", 1, {"grace-period": "soon"}))
        body["metadata"]["labels"] = {names.WORKLOAD_ID: "job-1"}
        body["spec"]["template"]["metadata"]["labels"][names.WORKLOAD_ID] = "jobset-1"
        return body

    with pytest.raises(ApiError, match="grace-period"):
        await c.apply(forged(note))
    (child,) = await c.apply(forged(parent))
    assert child["metadata"].get("labels", {}).get(names.WORKLOAD_ID) != "job-1"

    await c.patch(joined, owned_by(parent, {"metadata": {}}))
    rules = [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]}]
    await c.apply(*cluster_role("jobs-only", user, rules, namespace=c.namespace))
    mark = {"metadata": {"annotations": {names.OUTCOME: "Cancelled"}}}
    async with await Client.connect(str(c.sandbox.user_kubeconfig("jobs-only"))) as client:
        await eventually(lambda: is_allowed(client, c, child, mark))
        with pytest.raises(ApiError, match="only Tutti writes"):
            await client.patch(await c.path(joined), mark)


async def is_allowed(client, c, body, patch):
    try:
        return await client.patch(await c.path(body), patch)
    except ApiError:
        return False


async def test_the_gate_is_taken_out_of_templates(cluster):
    gate, other = {"name": names.GATE}, {"name": "example.com/other"}
    (cron_job,) = example("cronjob")
    cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["schedulingGates"] = [gate]
    made, scheduled = await cluster.apply(gang_job("train", 1, schedulingGates=[gate, other]), cron_job)
    assert made["spec"]["template"]["spec"]["schedulingGates"] == [other]
    assert names.GATE not in json.dumps(scheduled["spec"])
