"""Queues, eviction and backfill against the real API server and scheduler."""

from datetime import UTC, datetime

import pytest

from tests.support.objects import (
    DRIVER,
    GPU,
    dra_nodes,
    gang_job,
    manifest,
    node,
    pod,
    pod_group,
    priority_class,
    queue,
)
from tests.support.sharing import flavor
from tests.support.waiting import eventually
from tutti.cli.doctor.quotas import quotas
from tutti.cluster.client import ApiError
from tutti.model import names
from tutti.model.raw import format_time, parse_time

DEVICES = DRIVER + names.DEVICE_CLASS_SUFFIX
PREEMPTIBLE = {"preemptible": "true"}


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"weight": 0}, "weight"),
        ({"noticeSeconds": -1}, "noticeSeconds"),
        ({"limit": {GPU: -1}}, "limit"),
        ({"guaranteed": {GPU: "-1"}}, "guaranteed"),
        ({"guaranteed": {GPU: "lots"}}, "guaranteed"),
        ({"guaranteed": {GPU: 9}, "limit": {GPU: "8"}}, "guaranteed is more than limit"),
        ({"guaranteed": {"memory": "1Gi"}, "limit": {"memory": "1G"}}, "guaranteed is more than limit"),
        ({"evictionMode": "Sometimes"}, "evictionMode"),
        ({"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In"}]}}, "need values"),
        ({"parent": "bad"}, "its own parent"),
        ({"minRuntime": "soon"}, "minRuntime"),
        ({"flavors": [flavor("a"), flavor("a") | {"name": "b"}]}, "same nodeSelector"),
        ({"flavors": [flavor("a"), flavor("b") | {"name": "a"}]}, "Duplicate"),
        ({"flavors": [flavor("a") | {"nodeSelector": {}}]}, "nodeSelector"),
        ({"flavors": [flavor("a", guaranteed={GPU: 2}, limit={GPU: 1})]}, "guaranteed is more than limit"),
        ({"budget": {"gpuHours": -1}}, "gpuHours"),
        ({"budget": {"gpuHours": 1, "period": "Year"}}, "period"),
        ({"budget": {"gpuHours": 1, "timeZone": "Mars/Olympus"}}, "unknown time zone"),
        ({"borrowingWindows": [{"timeZone": "Europe/Berln"}]}, "unknown time zone"),
        ({"borrowingWindows": [{"from": "25:00"}]}, "from"),
        ({"borrowingWindows": [{"days": ["Monday"]}]}, "days"),
    ],
)
async def test_a_queue_with_bad_numbers_is_refused(plane, spec, named):
    with pytest.raises(ApiError, match=named):
        await plane.apply(queue("bad", **spec))


async def test_a_queue_gets_its_defaults(plane):
    made = queue("good", guaranteed={GPU: 8, "cpu": "500m"}, limit={GPU: "8", "memory": "1Ti"})
    await plane.apply(made)
    spec = (await plane.get(made))["spec"]
    defaults = [spec[key] for key in ("weight", "reclaimable", "noticeSeconds", "evictionMode", "state")]
    assert defaults == [1, True, 60, "Automatic", "Open"]


async def test_a_limit_holds_and_kubectl_shows_the_use(cluster):
    first = gang_job("first", 3, {"queue": "dev"}, gpus=1)
    await cluster.apply(node("n0", gpus=8), queue("dev", limit={GPU: "4"}, weight=2), first)
    await cluster.until("first", phase="Running")
    await cluster.apply(gang_job("second", 2, {"queue": "dev"}, gpus=1))
    await cluster.until("second", reason="QuotaExceeded")

    async def listed():
        row = (await cluster.kubectl("get", "queues.tutti.dev", "dev", "--no-headers")).split()
        return row[:7] == ["dev", "2", "Open", "1", "1", "3/4", GPU]

    await eventually(listed)
    await cluster.delete(first)
    await cluster.until("second", phase="Running")


async def test_a_new_budget_counts_what_history_has_of_a_deleted_gang_in_a_child_queue(cluster):
    dept, first = queue("billed"), gang_job("first", 2, {"queue": "part"}, gpus=4)
    await cluster.apply(node("n0", gpus=8), dept, queue("part", parent="billed"), first)
    await cluster.until("first", phase="Running")
    await cluster.delete(first)
    await eventually(lambda: not cluster.recorder.running("first"))
    # No month ends around noon there, whatever the time is here.
    zone = f"Etc/GMT{datetime.now(UTC).hour - 12:+}"
    await cluster.patch(dept, {"spec": {"budget": {"gpuHours": 1e-9, "timeZone": zone}}})

    async def is_spent():
        conditions = (await cluster.get(dept)).get("status", {}).get("conditions", ())
        return any(each["reason"] == "BudgetExhausted" for each in conditions)

    await eventually(is_spent)
    await cluster.apply(gang_job("second", 1, {"queue": "part"}, gpus=1))
    await cluster.until("second", reason="BudgetExhausted")


async def test_doctor_names_a_queue_that_is_not_in_the_tree(cluster):
    await cluster.apply(queue("orphan", parent="typo"))

    async def is_named():
        return [each.text async for each in quotas(cluster.client)] == [
            "Queue orphan's parent, typo, does not exist."
        ]

    await eventually(is_named)


async def test_a_borrower_is_warned_checkpoints_and_is_requeued(cluster):
    terms = {"guaranteed": {DEVICES: "2"}, "noticeSeconds": 3600}
    await cluster.apply(*dra_nodes(2, 2), queue("a", **terms), queue("b", **terms))
    await cluster.apply(gang_job("borrower", 4, {"queue": "b", **PREEMPTIBLE}, template="gpu"))
    await cluster.until("borrower", phase="Running")
    owner = gang_job("owner", 2, {"queue": "a"}, template="gpu")
    await cluster.apply(owner)
    await cluster.until("owner", reason="WaitingForPreemption")

    def deadlines():
        return [
            pod["metadata"]["annotations"].get(names.EVICT_AT) for pod in cluster.recorder.running("borrower")
        ]

    await eventually(lambda: all(deadlines()))
    checkpoint = format_time(parse_time(deadlines()[0]) - 3600)
    for member in cluster.recorder.running("borrower"):
        target = manifest("v1", "Pod", member["metadata"]["name"])
        await cluster.patch(target, {"metadata": {"annotations": {names.CHECKPOINTED_AT: checkpoint}}})
    await cluster.until("owner", phase="Running")
    await cluster.delete(owner)
    await cluster.until("borrower", phase="Running", attempt=2)
    assert (await cluster.status("borrower"))["retries"] == 0
    assert "Reclaimed" in {event["reason"] for event in await cluster.events("borrower")}


async def test_an_eviction_waits_for_approval_across_a_restart(cluster):
    await cluster.apply(node("n0", gpus=2), queue("q", evictionMode="Approval", noticeSeconds=0))
    await cluster.apply(
        priority_class("high", 1000), gang_job("low", 2, {"queue": "q", **PREEMPTIBLE}, gpus=1)
    )
    await cluster.until("low", phase="Running")
    await cluster.apply(gang_job("urgent", 2, {"queue": "q"}, gpus=1, priorityClassName="high"))
    await cluster.until("urgent", reason="WaitingForPreemption")

    async def notice():
        return (await cluster.status("low")).get("notice")

    proposed = await eventually(notice)
    await cluster.operator.restart()
    assert await notice() == proposed and not cluster.recorder.deleted("low")
    approval = {"metadata": {"annotations": {names.APPROVAL: proposed["id"]}}}
    await cluster.patch(manifest("tutti.dev/v1alpha1", "PodGroup", "low"), approval)
    await cluster.until("urgent", phase="Running")


async def test_an_elastic_job_gives_up_its_surplus_and_lives(cluster):
    elastic = gang_job("elastic", 4, {"min-member": 2, **PREEMPTIBLE}, gpus=1)
    await cluster.apply(node("n0", gpus=4), priority_class("high", 1000), elastic)
    await eventually(lambda: len(cluster.recorder.running("elastic")) == 4)
    urgent = gang_job("urgent", 2, gpus=1, priorityClassName="high")
    await cluster.apply(urgent)
    await cluster.until("urgent", phase="Running")
    assert len(cluster.recorder.deleted("elastic")) == 2
    await cluster.delete(urgent)
    await eventually(lambda: len(cluster.recorder.running("elastic")) == 4)
    assert (await cluster.status("elastic"))["attempt"] == 1


async def test_short_work_passes_a_waiting_gang_and_long_work_does_not(cluster):
    await cluster.apply(*dra_nodes(1, 4), gang_job("other", 2, {"expected-duration": "20m"}, template="gpu"))
    await cluster.until("other", phase="Running")
    await cluster.apply(gang_job("big", 4, template="gpu"))
    await cluster.until("big", reason="InsufficientCapacity")
    await cluster.apply(gang_job("long", 1, {"expected-duration": "2h"}, template="gpu"))
    await cluster.until("long", reason="BehindOtherGang")
    await cluster.apply(gang_job("short", 1, {"expected-duration": "5m"}, template="gpu"))
    await cluster.until("short", phase="Running")
    assert not cluster.recorder.ever_bound("long")


async def test_a_driver_keeps_its_min_resources_for_its_executors(cluster):
    def driver(name):
        return pod_group(name, 1, minResources={GPU: "2"}), pod(f"{name}-driver", group=name)

    await cluster.apply(node("node", gpus=2), *driver("first"))
    await cluster.until("first", phase="Running")
    await cluster.apply(*driver("second"))
    await cluster.until("second", reason="InsufficientCapacity", blockedBy=["first"])

    await cluster.apply(*(pod(f"first-executor-{n}", group="first", gpus=1) for n in range(2)))

    async def all_run():
        return (await cluster.status("first"))["members"]["running"] == 3

    await eventually(all_run)
    assert (await cluster.status("second"))["phase"] == "Pending"
