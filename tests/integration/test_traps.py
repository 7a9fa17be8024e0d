"""Each way in which a placement can go wrong between being decided and being bound."""

import json

from tests.support.invariants import allocation_of, holds
from tests.support.objects import (
    DRIVER,
    GPU,
    claim,
    device_class,
    dra_nodes,
    gang_job,
    node,
    pod,
    pod_group,
    priority_class,
    queue,
    resource_slice,
)
from tests.support.proxy import Pause, failure
from tests.support.waiting import consistently, eventually
from tutti.model.resources import CLAIMS


def pause_at(cluster, kind, *, after=False):
    cluster.proxy.intercept = pause = Pause(lambda write: write.kind == kind, after=after)
    return pause


def claim_uids(cluster):
    return {each["metadata"]["uid"] for each in cluster.recorder.claims()}


async def test_room_that_is_taken_during_the_hold_starts_nothing_and_preempts_nobody(tapped):
    # Tutti may not preempt here, but kube-scheduler would for a member that got through.
    paused = queue("default", evictionMode="Paused")
    await tapped.apply(node("n", gpus=2), priority_class("high", 1000), paused)
    pause = pause_at(tapped, "nominate")
    await tapped.apply(gang_job("train", 2, gpus=1, priorityClassName="high"))
    await pause.wait()
    await tapped.apply(pod("bystander", gpus=1))
    await eventually(lambda: tapped.recorder.running("bystander"))

    pause.go()

    await tapped.until("train", reason="InsufficientCapacity")

    async def is_held_only_as_the_protected_gang():
        placed = any("tutti.dev/placement" in str(each["metadata"]) for each in tapped.recorder.gated())
        return not placed and (await tapped.status("train")).get("hold", {}).get("cause") == "Protection"

    await eventually(is_held_only_as_the_protected_gang)
    assert not tapped.recorder.ever_bound("train")
    assert not tapped.recorder.deleted()


async def test_a_held_placement_keeps_out_a_pod_that_comes_later(tapped):
    await tapped.apply(*dra_nodes(1, 2, cpu="2"))
    pause = pause_at(tapped, "commit")
    await tapped.apply(gang_job("train", 2, template="gpu", cpu="1"))
    await pause.wait()

    await tapped.apply(pod("wants-gpu", template="gpu"), pod("wants-cpu", cpu="1"))

    def refused(name):
        return any(
            c["reason"] == "Unschedulable"
            for p in tapped.recorder.pods(name)
            for c in p["status"].get("conditions", ())
        )

    await eventually(lambda: refused("wants-gpu") and refused("wants-cpu"))
    pause.go()
    await tapped.until("train", phase="Running")
    assert len(tapped.recorder.ever_bound()) == 2


async def test_an_undone_claim_is_replaced_rather_than_given_other_devices(tapped):
    first = node("node-0")
    await tapped.apply(*dra_nodes(1, 2))
    pause = pause_at(tapped, "nominate")
    await tapped.apply(gang_job("train", 2, template="gpu"))
    await pause.wait()
    await eventually(lambda: len(tapped.recorder.devices_held()) == 2)
    held = claim_uids(tapped)
    await tapped.patch(first, {"spec": {"unschedulable": True}})
    await tapped.apply(node("other"), resource_slice("other", 2))

    pause.go()

    await tapped.until("train", phase="Running")
    assert {bound["spec"]["nodeName"] for bound in tapped.recorder.bound("train")} == {"other"}
    assert not held & claim_uids(tapped)


async def test_a_users_own_undone_claim_is_kept_and_held_again_only_with_its_devices(tapped):
    first = node("node-0")
    await tapped.apply(*dra_nodes(1, 1), claim("mine"))
    pause = pause_at(tapped, "nominate")
    await tapped.apply(gang_job("train", 2, claim="mine"))
    await pause.wait()
    await tapped.patch(first, {"spec": {"unschedulable": True}})
    await tapped.apply(node("other"), resource_slice("other", 1))
    pause.go()

    await tapped.until("train", reason="WaitingForClaims")

    mine = await tapped.get(claim("mine"))
    assert not mine["status"]
    assert json.loads(mine["metadata"]["annotations"]["tutti.dev/undone"])["devices"] == [
        [DRIVER, "node-0", "gpu-0"]
    ]
    await tapped.delete(node("other"))
    await tapped.patch(first, {"spec": {"unschedulable": False}})
    await tapped.until("train", phase="Running")


async def test_undoing_a_hold_leaves_a_running_pods_allocation(tapped):
    await tapped.apply(*dra_nodes(1, 1, cpu="2"), claim("shared"), pod("server", claim="shared"))
    (server,) = await eventually(lambda: tapped.recorder.running("server"))
    pause = pause_at(tapped, "nominate")
    await tapped.apply(gang_job("train", 2, claim="shared", cpu="1"))
    await pause.wait()
    await tapped.apply(pod("hog", cpu="1"))
    await eventually(lambda: tapped.recorder.running("hog"))

    pause.go()

    await tapped.until("train", reason="InsufficientCapacity")
    status = (await tapped.get(claim("shared")))["status"]
    assert [user["uid"] for user in status["reservedFor"]] == [server["metadata"]["uid"]]
    assert allocation_of(tapped.recorder, "shared") == ["gpu-0"]


async def test_a_hard_spread_constraint_is_kept_although_the_pods_are_pinned(tapped):
    spread = {
        "maxSkew": 1,
        "minDomains": 2,
        "topologyKey": "zone",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"test/job": "train"}},
    }
    await tapped.apply(*(node(zone, gpus=8, labels={"zone": zone}) for zone in "ab"))

    await tapped.apply(gang_job("train", 8, gpus=1, topologySpreadConstraints=[spread]))

    await tapped.until("train", phase="Running")
    assert sorted(bound["spec"]["nodeName"] for bound in tapped.recorder.bound("train")) == [*"aaaabbbb"]


async def test_gpus_that_a_class_serves_as_an_extended_resource_are_reserved_by_count(tapped):
    await tapped.apply(*dra_nodes(1, 3))
    await tapped.apply(device_class(extendedResourceName=GPU))
    pause = pause_at(tapped, "commit")
    await tapped.apply(gang_job("train", 2, gpus=1))
    await pause.wait()
    refusals = await tapped.operator.metric("tutti_fence_refusals_total")

    await tapped.apply(pod("first", template="gpu"))
    await eventually(lambda: tapped.recorder.running("first"))
    await tapped.apply(pod("second", template="gpu"))

    async def refused():
        return await tapped.operator.metric("tutti_fence_refusals_total") > refusals

    await eventually(refused)
    pause.go()
    await tapped.until("train", phase="Running")
    assert not tapped.recorder.ever_bound("second")


async def test_the_backstop_restarts_an_attempt_whose_member_the_scheduler_refuses(tapped):
    await tapped.apply(node("a", gpus=1), node("b", gpus=1))
    pause = pause_at(tapped, "commit")
    await tapped.apply(gang_job("train", 2, {"backoff": "100ms"}, gpus=1))
    await pause.wait()
    await tapped.patch(node("b"), {"spec": {"unschedulable": True}})
    await tapped.apply(node("c", gpus=1))

    pause.go()

    status = await tapped.until("train", phase="Running", attempt=2)
    assert status["avoidNodes"] == ["b"]
    (cancelled,) = (entry for entry in status["timeline"] if entry["stage"] == "Cancelled")
    assert "MemberRefused" in cancelled["detail"]


async def test_a_commit_whose_answer_is_lost_is_found_and_carried_through(tapped):
    async def lose_answer(write):
        answer = await write.send()
        return failure(504) if write.kind in ("commit", "ungate") else answer

    tapped.proxy.intercept = lose_answer

    await tapped.apply(*dra_nodes(1, 2), gang_job("train", 2, template="gpu"))

    await tapped.until("train", phase="Running", attempt=1)
    assert not [write for write in tapped.proxy.writes if write.kind in ("withdraw", "deallocate")]


async def test_a_hold_that_the_api_server_refuses_is_explained_and_holds_nothing(tapped):
    async def refuse(write):
        return failure(403) if write.kind == "nominate" and write.name == "w1" else await write.send()

    tapped.proxy.intercept = refuse
    await tapped.apply(
        node("n", gpus=2), pod_group("g", 2), *(pod(f"w{i}", group="g", gpus=1) for i in range(2))
    )

    status = await tapped.until("g", reason="InvalidSpec")

    assert "injected 403" in status["message"]
    assert not tapped.recorder.ever_bound()
    tapped.proxy.intercept = None
    await tapped.until("g", phase="Running")


async def test_deleting_a_group_during_its_hold_gives_everything_back(tapped):
    group = pod_group("g", 2)
    pause = pause_at(tapped, "commit")
    await tapped.apply(*dra_nodes(1, 2), group, *(pod(f"w{i}", group="g", template="gpu") for i in range(2)))
    await pause.wait()

    await tapped.delete(group)
    pause.go()

    await eventually(lambda: not holds(tapped.recorder) and not tapped.recorder.devices_held())
    assert not tapped.recorder.ever_bound()


async def test_a_placement_survives_a_relist(tapped):
    await tapped.apply(node("n", gpus=2))
    pause = pause_at(tapped, "nominate")
    await tapped.apply(gang_job("first", 2, gpus=1))
    await pause.wait()

    tapped.proxy.drop_watches(expire=True)
    await eventually(lambda: not tapped.proxy.expired)
    await tapped.apply(gang_job("second", 1, gpus=1))

    await tapped.until("second", reason="InsufficientCapacity")
    pause.go()
    await tapped.until("first", phase="Running")


async def test_no_job_is_cancelled_on_a_stale_view(tapped):
    await tapped.apply(node("n", gpus=2))
    pause = pause_at(tapped, "commit")
    await tapped.apply(gang_job("train", 2, {"grace-period": "1s"}, gpus=1))
    await pause.wait()
    tapped.proxy.stalled.add("pods")
    pause.go()
    await eventually(lambda: len(tapped.recorder.running("train")) == 2)

    await consistently(lambda: not tapped.recorder.deleted(), seconds=2.5)

    tapped.proxy.stalled.clear()
    await tapped.until("train", phase="Running", attempt=1)


async def test_an_idle_cluster_costs_no_writes(tapped):
    await tapped.apply(*dra_nodes(1, 2), gang_job("runs", 2, template="gpu"))
    await tapped.until("runs", phase="Running")
    await tapped.apply(gang_job("waits", 2, template="gpu"))
    await tapped.until("waits", reason="InsufficientCapacity")

    async def stays_quiet():
        before = len(tapped.proxy.writes)
        await consistently(lambda: len(tapped.proxy.writes) == before, seconds=6)
        return True

    await eventually(stays_quiet)
    assert len(await tapped.items(CLAIMS)) == 4


async def test_a_minimum_that_is_raised_during_the_hold_starts_nothing(tapped):
    pause = pause_at(tapped, "nominate")
    await tapped.apply(
        node("n", gpus=2), pod_group("g", 2), *(pod(f"w{i}", group="g", gpus=1) for i in range(2))
    )
    await pause.wait()
    await tapped.patch(pod_group("g", 2), {"spec": {"minMember": 3}})

    pause.go()

    await tapped.until("g", reason="WaitingForMembers", message="2 of 3 pods exist.")
    assert not tapped.recorder.ever_bound()


async def test_a_job_that_may_not_be_suspended_is_released_all_the_same(tapped):
    async def refuse(write):
        return failure(403) if write.kind == "suspend" else await write.send()

    tapped.proxy.intercept = refuse
    await tapped.apply(*dra_nodes(1, 2), gang_job("train", 2, template="gpu"))
    await tapped.until("train", phase="Running")

    await tapped.patch(pod_group("train", 2), {"metadata": {"annotations": {"tutti.dev/cancel": "now"}}})

    await tapped.until("train", phase="Cancelled")
    await eventually(lambda: not tapped.recorder.devices_held())
