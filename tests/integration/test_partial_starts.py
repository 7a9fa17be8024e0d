"""A job that runs only in part is caught, cancelled whole, released and retried."""

import pytest

from tests.support.objects import (
    JOB_LABEL,
    dra_nodes,
    gang_job,
    job,
    manifest,
    node,
    pod,
    pod_group,
    pod_spec,
)
from tests.support.waiting import consistently, eventually
from tutti.cluster.client import ApiError
from tutti.model.resources import CONFIG_MAPS, POD_GROUPS
from tutti.sandbox.behaviour import Behaviour, index_of
from tutti.sandbox.pod_status import Stage

QUICK = {"grace-period": "1s", "backoff": "10ms"}


def stall_first_worker(cluster, stage=Stage.IMAGE_PULL, job_name="train"):
    def behaviour(pod):
        ours = pod["metadata"]["labels"]["test/job"] == job_name
        return Behaviour(stall=stage) if ours and index_of(pod) == 0 else None

    cluster.kubelet.behaviour = behaviour


async def test_a_retry_avoids_the_node_that_failed_and_spends_none_of_the_jobs_own(cluster):
    await cluster.apply(*dra_nodes(3, 1))
    bad = []

    def behaviour(pod):
        bad[:] = bad or [pod["spec"]["nodeName"]]
        return Behaviour(stall=Stage.DEVICE_PREPARATION) if pod["spec"]["nodeName"] in bad else None

    cluster.kubelet.behaviour = behaviour
    train = gang_job("train", 2, {"grace-period": "4s", "backoff": "10ms"}, template="gpu")

    await cluster.apply(train)

    status = await cluster.until("train", phase="Running", attempt=2)
    assert status["avoidNodes"] == bad
    assert status["usage"]["strandedGpuSeconds"] >= 2 * 3
    (cancelled,) = (entry for entry in status["timeline"] if entry["stage"] == "Cancelled")
    assert "1 at device preparation" in cancelled["detail"]
    assert not (await cluster.get(train))["status"].get("failed")


async def test_retries_end_and_a_user_can_resume_the_cancelled_job(cluster):
    stall_first_worker(cluster)
    train = gang_job("train", 2, QUICK | {"max-retries": 1}, template="gpu")
    await cluster.apply(*dra_nodes(1, 2), train)

    await cluster.until("train", phase="Cancelled", attempt=2, reason="PartialStart")

    await eventually(lambda: not cluster.recorder.devices_held())
    assert (await cluster.get(train))["spec"]["suspend"]
    cluster.kubelet.behaviour = lambda pod: None
    await cluster.patch(train, {"metadata": {"annotations": {"tutti.dev/grace-period": "5m"}}})
    await cluster.patch(train, {"spec": {"suspend": False}})
    await cluster.until("train", phase="Running", attempt=3, retries=0)


async def test_a_release_ends_only_when_the_devices_are_free_and_blocks_nobody(cluster):
    stall_first_worker(cluster)
    cluster.kubelet.hold_termination = lambda pod: True
    await cluster.apply(
        *dra_nodes(1, 3), gang_job("train", 2, QUICK | {"on-partial-start": "Cancel"}, template="gpu")
    )
    await cluster.until("train", phase="Releasing")

    await cluster.apply(gang_job("other", 1, template="gpu"))

    await cluster.until("other", phase="Running")
    assert (await cluster.status("train"))["phase"] == "Releasing"
    cluster.kubelet.hold_termination = lambda pod: False
    await cluster.until("train", phase="Cancelled")
    await eventually(lambda: len(cluster.recorder.devices_held()) == 1)


async def test_alert_diagnoses_and_leaves_the_job_alone(cluster):
    stall_first_worker(cluster)
    await cluster.apply(
        node("n", gpus=2), gang_job("train", 2, QUICK | {"on-partial-start": "Alert"}, gpus=1)
    )

    async def diagnosed():
        missing = (await cluster.status("train")).get("shortfall", {}).get("missing", ())
        return [(entry["stage"], entry["count"]) for entry in missing] == [("ImagePull", 1)]

    await eventually(diagnosed)
    await cluster.kubelet.start(cluster.recorder.pods("train")[0])
    await cluster.until("train", phase="Running", attempt=1, shortfall=None)
    assert not cluster.recorder.deleted()


async def test_a_job_that_names_a_written_group_is_suspended_and_a_bare_pod_deleted(cluster):
    stall_first_worker(cluster)
    workers = job("train", 2, gpus=1)
    workers["spec"]["template"]["metadata"]["labels"]["tutti.dev/pod-group"] = "g"
    group = pod_group("g", 3, gracePeriod="3s", onPartialStart="Cancel")
    await cluster.apply(node("n", gpus=2), workers, pod("chief", group="g"))
    await eventually(lambda: len(cluster.recorder.gated()) == 3)

    await cluster.apply(group)

    await cluster.until("g", phase="Cancelled")
    assert (await cluster.get(workers))["spec"]["suspend"]
    await eventually(lambda: not cluster.recorder.pods())


async def test_a_users_suspend_resume_and_resize_do_the_obvious(cluster):
    train = gang_job("train", 2, gpus=1)
    await cluster.apply(node("n", gpus=3), train)
    await cluster.until("train", phase="Running")

    await cluster.patch(train, {"spec": {"suspend": True}})
    await cluster.until("train", phase="Pending", reason="Suspended", retries=0)
    await cluster.patch(train, {"spec": {"suspend": False}})
    await cluster.until("train", phase="Running", attempt=2)
    for size in (3, 1):
        await cluster.patch(train, {"spec": {"parallelism": size, "completions": size}})
        members = {"minimum": size, "created": size, "placed": size, "running": size, "succeeded": 0}
        await cluster.until("train", phase="Running", attempt=2, members=members, shortfall=None)


async def test_a_half_created_gang_yields_its_pods_to_another(cluster):
    quota = manifest("v1", "ResourceQuota", "pods", spec={"hard": {"pods": "3"}})
    await cluster.apply(node("n", gpus=8), quota)

    async def quota_is_counted():
        return (await cluster.get(quota))["status"].get("used")

    await eventually(quota_is_counted)
    await cluster.apply(gang_job("large", 4, {"grace-period": "1s", "backoff": "5m"}, gpus=1))

    await cluster.until("large", phase="Pending", reason="Backoff", retries=0, attempt=1)

    await cluster.apply(gang_job("small", 3, gpus=1))
    await cluster.until("small", phase="Running")


async def test_the_time_to_live_removes_the_group_for_good_and_keeps_its_evidence(cluster):
    stall_first_worker(cluster)
    settings = QUICK | {"on-partial-start": "Cancel", "ttl-seconds-after-finished": 0}
    train = gang_job("train", 2, settings, gpus=1)
    await cluster.apply(node("n", gpus=2), train)

    async def outcome():
        return (await cluster.get(train))["metadata"]["annotations"].get("tutti.dev/outcome")

    async def is_gone():
        return not await cluster.items(POD_GROUPS)

    assert await eventually(outcome) == "Cancelled"
    await eventually(is_gone)
    await consistently(is_gone, seconds=0.5)
    assert len(await cluster.items(CONFIG_MAPS, labelSelector="tutti.dev/evidence-of")) == 1
    assert (await cluster.get(train))["spec"]["suspend"]


async def two_jobs_in_one_group(cluster):
    """Returns a running pod of the Job `setup`, beside the Job `train`."""
    jobs = [job(name, 1) for name in ("setup", "train")]
    for each in jobs:
        each["spec"]["template"]["metadata"]["labels"]["tutti.dev/pod-group"] = "g"
    policies = [{"event": "PodFailed", "action": "Restart"}]
    await cluster.apply(node("n"), pod_group("g", 2, backoff="2s", policies=policies), *jobs)
    await cluster.until("g", phase="Running")
    return (await eventually(lambda: cluster.recorder.running("setup")))[0]


async def test_a_job_that_has_completed_stays_a_member_of_its_written_group_in_a_retry(cluster):
    await cluster.kubelet.finish(await two_jobs_in_one_group(cluster))

    await cluster.patch(pod_group("g", 2), {"metadata": {"annotations": {"tutti.dev/retry": "now"}}})

    await cluster.until("g", phase="Running", attempt=2)


async def test_a_written_group_fails_when_one_of_its_jobs_cannot_run_again(cluster):
    failing = await two_jobs_in_one_group(cluster)
    cluster.operator.freeze()
    await cluster.kubelet.fail(failing)
    await cluster.kubectl("wait", "--for=condition=Failed", "job/setup")

    cluster.operator.thaw()

    assert "Job setup has failed" in (await cluster.until("g", phase="Failed"))["message"]


async def test_a_group_that_is_deleted_under_a_running_job_comes_back_running(cluster):
    await cluster.apply(node("n", gpus=2), gang_job("train", 2, gpus=1))
    before = (await cluster.until("train", phase="Running"))["admittedAt"]

    await cluster.delete(pod_group("train", 2))

    assert (await cluster.until("train", phase="Running"))["admittedAt"] != before
    assert not cluster.recorder.deleted()


async def test_a_running_gang_stays_preemptible_until_its_attempt_ends(cluster):
    train, group = gang_job("train", 1, {"preemptible": "yes"}), pod_group("train", 1)
    await cluster.apply(node("n"), train)
    await cluster.until("train", phase="Running")

    async def is_preemptible():
        return (await cluster.get(group))["spec"]["preemptible"]

    async def is_no_longer():
        return not await is_preemptible()

    with pytest.raises(ApiError, match="stop being preemptible"):
        await cluster.patch(group, {"spec": {"preemptible": False}})
    await cluster.patch(train, {"metadata": {"annotations": {"tutti.dev/preemptible": "no"}}})
    await consistently(is_preemptible, seconds=0.5)
    await cluster.patch(train, {"spec": {"suspend": True}})
    await eventually(is_no_longer)


async def test_growth_backs_off_from_a_node_whose_kubelet_refuses_it(cluster):
    cluster.kubelet.behaviour = lambda pod: (
        Behaviour(reject="UnexpectedAdmissionError") if pod["spec"]["nodeName"] == "bad" else None
    )
    # Unlike a Job, a Deployment replaces a failed pod with no backoff of its own.
    labels = {JOB_LABEL: "train"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(gpus=1, restartPolicy="Always")}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    train = manifest("apps/v1", "Deployment", "train", annotations={"tutti.dev/min-member": "1"}, spec=spec)
    await cluster.apply(node("good", gpus=1), train)
    await cluster.until("train", phase="Running")

    await cluster.apply(node("bad", gpus=1))

    status = await cluster.until("train", phase="Running", reason="Backoff")
    assert "Node bad refused its pods (UnexpectedAdmissionError" in status["message"]
    assert [each["node"] for each in status["refusingNodes"]] == ["bad"]
    assert len(cluster.recorder.ever_bound("train")) <= 2 + status["refusingNodes"][0]["backoffs"]
