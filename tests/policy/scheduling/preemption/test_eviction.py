"""Preemption, reclaim, notices, and the modes of eviction."""

import pytest

from tests.support.objects import (
    DRIVER,
    GPU,
    JOB_LABEL,
    claim_template,
    device_class,
    manifest,
    node,
    priority_class,
    queue,
    request,
)
from tests.support.virtual import DRA_GPU, VirtualCluster, gpu_nodes, role
from tutti.model import names

LOW = {"gpus": 1, "preemptible": True}
HIGH = {"gpus": 1, "priority": 100}


def contested(*, notice=60, mode="Automatic", **options):
    """Two preemptible gangs fill the cluster, and one of high priority needs the room of either."""
    cluster = VirtualCluster(
        *gpu_nodes(4, 4), queue("default", noticeSeconds=notice, evictionMode=mode), **options
    )
    cluster.submit("old", 4, **LOW)
    cluster.advance(100)
    cluster.submit("new", 4, **LOW)
    cluster.advance(100)
    cluster.submit("urgent", 4, **HIGH)
    return cluster


def budget(job, allowed):
    spec = {"selector": {"matchLabels": {JOB_LABEL: job}}}
    status = {"disruptionsAllowed": allowed, "observedGeneration": 1}
    return manifest("policy/v1", "PodDisruptionBudget", job, spec=spec, status=status)


def test_one_whole_job_goes_rather_than_a_pod_of_each():
    cluster = VirtualCluster(*gpu_nodes(*[10] * 10))
    for name in (f"j{index}" for index in range(10)):
        apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {JOB_LABEL: name}}}
        rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        cluster.submit(name, 10, affinity=rule, **LOW)
    cluster.submit("urgent", 10, **HIGH)
    cluster.advance(5)
    assert len(cluster.evicted()) == 1 and len(cluster.running("urgent")) == 10


def test_the_victim_is_warned_loses_least_keeps_its_place_and_spends_no_retry():
    cluster = contested()
    assert cluster.status("urgent").reason == "WaitingForPreemption"
    assert all(pod.progress.evict_at for pod in cluster.running("new"))
    cluster.submit("later", 4, gpus=1)
    cluster.advance(59)
    assert not cluster.evicted()
    cluster.advance(2)
    assert cluster.evicted() == {"new"} and cluster.running("urgent")
    assert not cluster.jobs["new"].evictions[0]["checkpointed"]
    cluster.finish("urgent")
    cluster.advance()
    assert cluster.running("new") and not cluster.running("later") and cluster.status("new").retries == 0


def test_a_recent_checkpoint_makes_an_old_gang_the_cheaper_victim():
    cluster = VirtualCluster(*gpu_nodes(4, 4))
    cluster.submit("old", 4, **LOW)
    cluster.advance(1000)
    cluster.submit("new", 4, **LOW)
    cluster.advance(100)
    cluster.checkpoint("old")
    cluster.submit("urgent", 4, **HIGH)
    cluster.advance(5)
    assert cluster.evicted() == {"old"}


def test_the_notice_ends_early_once_all_members_have_checkpointed():
    cluster = contested(notice=600)
    cluster.advance(5)
    cluster.checkpoint("new", members=3)
    cluster.advance(5)
    assert not cluster.evicted()
    cluster.checkpoint("new")
    cluster.advance()
    assert cluster.running("urgent") and cluster.jobs["new"].evictions[0]["checkpointed"]


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.delete("urgent"),
        lambda cluster: cluster.finish("old"),
        lambda cluster: cluster.apply(node("extra", gpus=4)),
        lambda cluster: cluster.apply(*gpu_nodes(1, 1)),
        lambda cluster: cluster.apply(budget("new", 3), budget("old", 0)),
        lambda cluster: cluster.apply(queue("default", evictionMode="Paused")),
        lambda cluster: cluster.apply(queue("default", state="Closed")),
    ],
    ids=["deleted", "other-ended", "node-added", "futile", "budget", "paused", "closed"],
)
def test_a_notice_is_withdrawn_when_the_eviction_is_no_longer_needed_or_allowed(change):
    cluster = contested()
    cluster.advance(30)
    change(cluster)
    cluster.advance(600)
    assert not cluster.evicted() and cluster.status("new").notice is None
    assert not any(pod.progress.evict_at for pod in cluster.running("new"))


@pytest.mark.parametrize("room_comes_free", [False, True])
def test_an_admission_is_put_down_to_eviction_only_if_there_was_one(room_comes_free):
    cluster = contested()
    if room_comes_free:
        cluster.finish("old")
    cluster.advance(600)
    (admitted,) = (event for event in cluster.jobs["urgent"].events if event.reason == "Admitted")
    assert ("by eviction" in admitted.message) == bool(cluster.evicted()) == (not room_comes_free)


def test_a_restart_keeps_the_victim_and_the_deadline():
    cluster = contested()
    notice = cluster.status("new").notice
    cluster.advance(30)
    cluster.checkpoint("old")
    cluster.restart()
    cluster.advance(31)
    assert cluster.evicted() == {"new"} and cluster.jobs["new"].evictions[0]["at"] == notice.evict_at


def test_a_notice_for_a_gang_that_went_during_a_restart_is_withdrawn():
    cluster = contested()
    cluster.delete("urgent")
    cluster.restart()
    cluster.advance(600)
    assert cluster.status("new").notice is None and not cluster.evicted()


@pytest.mark.parametrize("restart_after", [None, *range(0, 45, 4)])
def test_no_other_gang_gets_the_freed_room_and_no_second_victim_is_taken(restart_after):
    cluster = VirtualCluster(*gpu_nodes(4, 4, 4, dra=True), termination=20, claim_lag=15)
    for name in ("a", "b", "c"):
        cluster.submit(name, 4, template="gpu1", preemptible=True)
    cluster.submit("urgent", 8, template="gpu1", priority=100)
    cluster.submit("rival", 1, template="gpu1", priority=200, preemptionPolicy="Never")
    if restart_after is not None:
        cluster.advance(restart_after)
        cluster.restart()
    cluster.advance(120)
    assert len(cluster.evicted()) == 2 and cluster.running("urgent") and not cluster.running("rival")


def test_the_freed_room_stays_with_a_gang_whose_placement_is_undone():
    cluster, undone = contested(), iter([True, True, False])
    cluster.admission_seconds, cluster.is_undone = 2, lambda _: next(undone)
    cluster.submit("rival", 1, gpus=1, priority=200, preemptionPolicy="Never")
    cluster.advance(120)
    assert cluster.evicted() == {"new"} and cluster.running("urgent") and not cluster.running("rival")


def test_victims_are_chosen_so_that_one_rack_has_room():
    racks = [node(f"n{index}", gpus=4, labels={"rack": rack}) for index, rack in enumerate("aabb")]
    cluster = VirtualCluster(*racks)
    for index in (0, 2, 3, 1):
        on_node = {"nodeSelector": {"kubernetes.io/hostname": f"n{index}"}}
        cluster.submit(f"on{index}", 4, gpus=1, preemptible=index != 0, **on_node)
        cluster.advance(100)
    cluster.submit("urgent", 8, topology={"required": "rack"}, **HIGH)
    cluster.advance(5)
    assert cluster.evicted() == {"on2", "on3"} and cluster.nodes("urgent") == {"n2", "n3"}


def test_a_victims_later_stage_is_freed_with_it():
    cluster = VirtualCluster(*gpu_nodes(4))
    roles = [role("init", 1, gpus=1), role("worker", 4, after_completed=["init"], gpus=1)]
    cluster.submit("staged", roles=roles, preemptible=True)
    cluster.submit("urgent", 4, **HIGH)
    cluster.advance(5)
    assert cluster.running("urgent")


def test_nothing_is_evicted_for_room_that_is_coming_free_anyway():
    cluster = VirtualCluster(*gpu_nodes(4, 4, dra=True), termination=30, claim_lag=10)
    cluster.submit("ending", 4, template="gpu1")
    cluster.submit("low", 4, template="gpu1", preemptible=True)
    cluster.delete("ending")
    cluster.submit("urgent", 4, template="gpu1", priority=100)
    cluster.advance(60)
    assert cluster.running("urgent") and not cluster.evicted()


@pytest.mark.parametrize(
    ("victim", "urgent"),
    [
        ({"preemptible": False}, {}),
        ({"priority": 100}, {}),
        ({}, {"preemptionPolicy": "Never"}),
        ({}, {"priority_class_name": "polite"}),
        ({}, {"gpus": 8}),
    ],
    ids=["not-preemptible", "equal-priority", "never", "class-never", "futile"],
)
def test_nothing_is_evicted_without_the_right_or_to_no_purpose(victim, urgent):
    cluster = VirtualCluster(*gpu_nodes(4, 4), priority_class("polite", 100, preemptionPolicy="Never"))
    cluster.submit("low", 8, **LOW | victim)
    cluster.submit("urgent", 1, **HIGH | urgent)
    cluster.advance(600)
    assert not cluster.evicted() and cluster.status("low").notice is None


def test_a_disruption_budget_turns_the_choice_to_another_gang():
    cluster = VirtualCluster(*gpu_nodes(4, 4), budget("new", 3))
    cluster.submit("old", 4, **LOW)
    cluster.advance(100)
    cluster.submit("new", 4, **LOW)
    cluster.submit("urgent", 4, **HIGH)
    cluster.advance(5)
    assert cluster.evicted() == {"old"}


@pytest.mark.parametrize(("size", "left", "evicted"), [(3, 3, set()), (6, 2, {"rigid"})])
def test_surplus_goes_first_and_only_as_much_as_is_needed(size, left, evicted):
    cluster = VirtualCluster(*gpu_nodes(8), termination=5)
    cluster.submit("rigid", 2, **LOW)
    cluster.submit("elastic", 6, min_member=2, **LOW)
    cluster.submit("urgent", size, **HIGH)
    cluster.advance(60)
    assert cluster.running("urgent")
    if evicted:
        assert len(cluster.evicted()) == 1
    else:
        assert len(cluster.running("elastic")) == left and not cluster.evicted()


def test_a_victim_may_hold_the_devices_through_another_class():
    any_gpu = device_class("any-gpu", cel=f'device.driver == "{DRIVER}"')
    cluster = VirtualCluster(
        *gpu_nodes(2, dra=True), any_gpu, claim_template("any", request(device_class="any-gpu"))
    )
    cluster.submit("low", 2, template="any", preemptible=True)
    cluster.submit("urgent", 2, template="gpu1", priority=100)
    cluster.advance(5)
    assert cluster.running("urgent")


def test_preemption_also_frees_quota():
    cluster = VirtualCluster(*gpu_nodes(8, 8), queue("q", limit={GPU: "4"}, noticeSeconds=0))
    cluster.submit("low", 4, queue="q", **LOW)
    cluster.submit("urgent", 2, queue="q", **HIGH)
    cluster.advance(5)
    assert cluster.evicted() == {"low"} and cluster.running("urgent")


def test_two_urgent_gangs_each_get_a_victim_of_their_own():
    cluster = contested()
    cluster.submit("urgent2", 4, **HIGH)
    cluster.advance(61)
    assert cluster.running("urgent") and cluster.running("urgent2")


def test_two_urgent_gangs_share_one_victim_that_is_enough_for_both():
    cluster = VirtualCluster(*gpu_nodes(4, 4), queue("default"))
    for name in ("a", "b"):
        cluster.submit(name, 4, **LOW)
    for name in ("urgent", "urgent2"):
        cluster.submit(name, 2, **HIGH)
    cluster.advance(120)
    assert len(cluster.evicted()) == 1 and cluster.running("urgent") and cluster.running("urgent2")


def test_approval_holds_an_eviction_until_that_very_notice_is_approved():
    cluster = contested(mode="Approval")
    cluster.annotate("new", names.APPROVAL, "an-earlier-one")
    cluster.advance(3600)
    assert cluster.status("new").notice.evict_at is None and "approval" in cluster.status("urgent").message
    cluster.restart()
    cluster.annotate("new", names.APPROVAL, cluster.status("new").notice.id)
    cluster.advance(59)
    assert not cluster.evicted()
    cluster.advance(2)
    assert cluster.running("urgent")


@pytest.mark.parametrize("mode", ["DryRun", "Paused"])
def test_a_dry_run_or_a_pause_evicts_nothing_and_says_so(mode):
    cluster = contested(mode=mode)
    cluster.advance(1800)
    notice = cluster.status("new").notice
    cluster.restart()
    cluster.advance(1800)
    assert not cluster.evicted() and cluster.status("new").notice == notice
    assert (notice is not None and notice.evict_at is None) if mode == "DryRun" else notice is None
    assert (
        cluster.status("urgent").reason == "InsufficientCapacity" and mode in cluster.status("urgent").message
    )
    cluster.apply(queue("default"))
    cluster.advance(61)
    assert cluster.evicted() == {"new"}


@pytest.mark.parametrize(
    ("dra", "resource", "want"), [(False, GPU, {"gpus": 1}), (True, DRA_GPU, {"template": "gpu1"})]
)
def test_a_guarantee_is_reclaimed_from_the_borrower_and_no_further(dra, resource, want):
    terms = {"guaranteed": {resource: "8"}, "noticeSeconds": 4}
    cluster = VirtualCluster(*gpu_nodes(8, 8, dra=dra), queue("a", **terms), queue("b", **terms))
    for name in ("b1", "b2"):
        cluster.submit(name, 8, queue="b", preemptible=True, priority=1000, **want)
    for name in ("a1", "a2"):
        cluster.submit(name, 8, queue="a", preemptible=True, **want)
    cluster.advance(3600)
    assert cluster.evicted() == {"b2"} and cluster.running("a1") and not cluster.running("a2")
    (record,) = cluster.jobs["b2"].evictions
    assert (record["cause"], record["for_gang"], record["queue_generation"]) == ("Reclaimed", "default/a1", 1)


@pytest.mark.parametrize(("reclaimable", "running"), [(True, [4, 12]), (False, [16, 0])])
def test_what_is_beyond_a_fair_share_is_reclaimed(reclaimable, running):
    queues = [queue("light", reclaimable=reclaimable, noticeSeconds=5), queue("heavy", weight=3)]
    cluster = VirtualCluster(*gpu_nodes(8, 8), *queues)
    for name in ("light", "heavy"):
        for index in range(8):
            cluster.submit(f"{name}{index}", 2, queue=name, **LOW)
    cluster.advance(3600)
    assert [cluster.queue_status(name).running * 2 for name in ("light", "heavy")] == running
    assert sum(len(job.evictions) for job in cluster.jobs.values()) == running[1] // 2


@pytest.mark.parametrize(("priority", "victims"), [(0, 0), (100, 3)])
def test_a_queue_preempts_its_own_work_to_reclaim_for_an_urgent_gang(priority, victims):
    terms = {"guaranteed": {GPU: "8"}, "noticeSeconds": 5}
    cluster = VirtualCluster(*gpu_nodes(8, 8), queue("a", **terms), queue("b", **terms))
    cluster.submit("own", 4, queue="a", **LOW)
    for index in range(6):
        cluster.submit(f"b{index}", 2, queue="b", **LOW)
    cluster.submit("urgent", 8, gpus=1, queue="a", priority=priority)
    cluster.advance(600)
    assert len(cluster.evicted()) == victims
    assert ("own" in cluster.evicted()) == bool(cluster.running("urgent")) == bool(victims)


def test_two_gangs_never_evict_each_other_in_turn():
    cluster = VirtualCluster(*gpu_nodes(8, 8), queue("a", noticeSeconds=0), queue("b", noticeSeconds=0))
    cluster.submit("a", 12, queue="a", **LOW)
    cluster.submit("b", 8, queue="b", **LOW)
    cluster.submit("a-again", 12, queue="a", **LOW)
    cluster.advance(7200)
    assert sum(len(job.evictions) for job in cluster.jobs.values()) == 1
