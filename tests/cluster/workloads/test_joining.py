"""How Jobs and pods join a gang, and how their PodGroups follow them, through the API server."""

import json

import pytest

from tests.support.objects import dra_nodes, gang_job, job, pod, pod_group
from tests.support.waiting import consistently, eventually
from tests.support.workloads import example
from tutti.cluster.client import ApiError
from tutti.model import names
from tutti.model.raw import Resource
from tutti.model.resources import POD_GROUPS
from tutti.runtime.webhooks.pods import review_pod

JOBS = Resource("batch/v1", "Job", "jobs")


async def group_of(c, name, check=lambda group: True):
    async def found():
        group = await c.client.get(POD_GROUPS.path(c.namespace, name))
        return group if group and check(group) else None

    return await eventually(found, f"the PodGroup {name} is as expected")


def annotate(**settings):
    return {"metadata": {"annotations": {f"tutti.dev/{k.replace('_', '-')}": v for k, v in settings.items()}}}


async def test_a_job_gets_labels_and_a_group_and_only_its_pods_get_the_gate(cluster):
    c = cluster
    made, plain = await c.apply(gang_job("train", 2, {"max-retries": "5"}), job("plain", 1))
    group = await group_of(c, "train")
    assert (group["spec"]["minMember"], group["spec"]["maxRetries"]) == (2, 5)
    assert group["metadata"]["ownerReferences"][0]["uid"] == made["metadata"]["uid"]
    assert "schedulingGates" not in made["spec"]["template"]["spec"]
    await eventually(lambda: len(c.recorder.gated("train")) == 2 and c.recorder.pods("plain"))
    ids = {each["metadata"]["labels"][names.WORKLOAD_ID] for each in (made, group, *c.recorder.pods("train"))}
    assert len(ids) == 1
    assert not c.recorder.gated("plain") and "tutti.dev" not in json.dumps(plain)


@pytest.mark.parametrize(
    ("workload", "hint"),
    [
        (gang_job("bad", 2, {"grace-period": "soon"}), "tutti.dev/grace-period"),
        (job("bad", 2, annotations={"tutti.dev/minmember": "2"}), "did you mean"),
        (job("bad", 2, pod_annotations={names.MIN_MEMBER: "2"}), "no effect in spec.template.metadata"),
        (pod("bad", group="train", nodeName="node-0"), "spec.nodeName"),
        (pod("bad", group="Train_1"), "cannot be the name of a PodGroup"),
    ],
    ids=["value", "key", "place", "nodeName", "label"],
)
async def test_mistakes_are_refused_at_submission(cluster, workload, hint):
    with pytest.raises(ApiError, match=hint):
        await cluster.apply(workload)


async def test_a_cron_jobs_template_is_checked_at_once_and_its_jobs_are_gangs(cluster):
    c, (cron_job,) = cluster, example("cronjob")
    await c.apply(cron_job)
    with pytest.raises(ApiError, match="at most 2"):
        await c.patch(cron_job, {"spec": {"jobTemplate": annotate(min_member="3")}})
    await c.kubectl("create", "job", "tonight", "--from=cronjob/cronjob")
    assert (await group_of(c, "tonight"))["spec"]["minMember"] == 2


async def test_generated_and_long_names(cluster):
    c, generated, (long,) = cluster, gang_job("", 1), example("deployment")
    generated["metadata"] |= {"generateName": "train-", "namespace": c.namespace}
    made = await c.client.create(JOBS, generated)
    await group_of(c, made["metadata"]["name"])
    long["metadata"]["name"] = "a" * 100
    (made,) = await c.apply(long)
    name = made["spec"]["template"]["metadata"]["labels"][names.POD_GROUP]
    assert (await group_of(c, name))["metadata"]["ownerReferences"][0]["name"] == "a" * 100


async def test_a_copy_is_a_gang_of_its_own_and_a_replacement_is_the_same_one(cluster):
    c = cluster
    (first,) = await c.apply(*example("deployment"))
    kept = {key: first["metadata"][key] for key in ("labels", "annotations")}
    kept["annotations"] = kept["annotations"] | {names.OUTCOME: "Cancelled"}
    (copy,) = await c.apply({**first, "metadata": {"name": "copy", **kept}, "status": {}})
    assert copy["metadata"]["labels"][names.WORKLOAD_ID] != first["metadata"]["labels"][names.WORKLOAD_ID]
    assert copy["spec"]["template"]["metadata"]["labels"][names.POD_GROUP] == "copy"
    await group_of(c, "copy")
    replaced = await c.client.call("PUT", await c.path(first), example("deployment")[0])
    assert replaced["spec"]["template"] == first["spec"]["template"]
    assert replaced["metadata"]["labels"] == first["metadata"]["labels"]


async def test_the_group_follows_annotations_and_size_and_is_restored(cluster):
    c = cluster
    (made,) = await c.apply(*example("deployment"))
    group = await group_of(c, "deployment")
    await c.patch(made, annotate(min_member="4", queue="other"))
    await group_of(c, "deployment", lambda g: (g["spec"]["minMember"], g["spec"]["queue"]) == (4, "other"))
    with pytest.raises(ApiError, match="at most 4"):
        await c.patch(made, annotate(min_member="5"))
    await c.patch(made, {"spec": {"replicas": 3}})
    await c.patch(made, {"spec": {"replicas": 2}}, "scale")
    await group_of(c, "deployment", lambda g: g["spec"]["minMember"] == 2)
    await c.patch(group, {"spec": {"minMember": 1}})
    await group_of(c, "deployment", lambda g: g["spec"]["minMember"] == 2)
    await c.delete(group)
    await group_of(c, "deployment", lambda g: g["metadata"]["uid"] != group["metadata"]["uid"])


async def test_joining_and_leaving_need_a_workload_without_pods(cluster):
    c = cluster
    started, held, member = await c.apply(
        job("started", 1), job("held", 2, job_spec={"suspend": True}), gang_job("member", 1)
    )
    with pytest.raises(ApiError, match="cannot be added"):
        await c.patch(started, annotate(min_member="all"))
    with pytest.raises(ApiError, match="cannot be removed"):
        await c.patch(member, annotate(min_member=None))
    await c.patch(held, annotate(min_member="all"))
    group = await group_of(c, "held")
    left = await c.patch(held, annotate(min_member=None))
    assert "tutti.dev" not in json.dumps([left["spec"], left["metadata"]["labels"]])

    async def removed():
        return await c.get(group) is None

    await eventually(removed)


async def test_a_name_that_is_taken_is_reported_and_never_merged(cluster):
    c = cluster
    await c.apply(*dra_nodes(1, 4))
    (taken,) = await c.apply(pod_group("train", 1))
    await c.until("train", reason="WaitingForMembers")
    done = await c.run(c.bin / "kubectl", "create", "-f", "-", stdin=json.dumps(gang_job("train", 2)))
    assert "taken by another PodGroup" in done.stderr

    async def reported():
        return any(event["reason"] == "NameTaken" for event in await c.events("train"))

    await eventually(reported)
    await eventually(lambda: len(c.recorder.pods("train")) == 2)
    await consistently(lambda: len(c.recorder.gated("train")) == 2, seconds=0.5)
    await c.delete(taken)
    await c.until("train", phase="Running")


async def test_after_its_time_to_live_a_gang_is_derived_again_only_if_resumed(cluster):
    c = cluster
    (made,) = await c.apply(gang_job("train", 1, {"ttl-seconds-after-finished": "0"}))
    group = await group_of(c, "train")
    await c.patch(group, {"metadata": {"annotations": {names.CANCEL_REQUEST: "1"}}})

    async def only_the_outcome_is_left():
        outcome = (await c.get(made))["metadata"]["annotations"].get(names.OUTCOME)
        return outcome == "Cancelled" and await c.get(group) is None

    await eventually(only_the_outcome_is_left)
    await consistently(only_the_outcome_is_left, seconds=0.5)
    await c.patch(made, {"spec": {"suspend": False}})
    await group_of(c, "train")


async def test_a_pod_keeps_other_gates_loses_forged_decisions_and_hands_over_hard_spread(cluster):
    hard = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule", "minDomains": 2}
    soft = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    forged = {names.PLACEMENT: "1-a", names.NODE: "node-0", names.EVICT_AT: "now", names.SPREAD: "[1]"}
    spec = {"schedulingGates": [{"name": "example.com/other"}], "topologySpreadConstraints": [hard, soft]}
    (made,) = await cluster.apply(pod("a", group="train", annotations=forged, **spec))
    assert made["spec"]["schedulingGates"] == [{"name": "example.com/other"}, {"name": names.GATE}]
    assert made["spec"]["topologySpreadConstraints"] == [soft]
    assert {key: json.loads(value) for key, value in made["metadata"]["annotations"].items()} == {
        names.SPREAD: [hard],
        "cluster-autoscaler.kubernetes.io/safe-to-evict": False,
        "karpenter.sh/do-not-disrupt": True,
    }
    # The API server may call the webhook again with its own result.
    assert (await review_pod(None, {"object": made})).patch == []
