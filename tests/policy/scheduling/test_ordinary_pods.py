"""Gangs beside pods that are in no gang: giving way, holding room, and preempting."""

import pytest

from tests.support.objects import (
    DRIVER,
    JOB_LABEL,
    claim,
    manifest,
    pod,
    priority_class,
    queue,
    resource_slice,
)
from tests.support.virtual import NAMESPACE, VirtualCluster, gpu_nodes, role, value_of
from tutti.model import names
from tutti.model.placement import DeviceCount, HeldRoom
from tutti.model.selectors import NodeSelector
from tutti.model.volumes import VolumeClaim
from tutti.policy.fencing import FenceState
from tutti.policy.scheduling.backfill.holds import HOLD_SECONDS, LAPSE_SECONDS

URGENT = {"gpus": 1, "priority": 100}
NEVER = {**URGENT, "preemptionPolicy": "Never"}
TERM = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {JOB_LABEL: "big"}}}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}}
LATER = "2030-01-01T00:00:00Z"


def running(name, node="n0", priority=0, **spec):
    return pod(name, nodeName=node, priority=priority, **spec) | {"status": {"phase": "Running"}}


def refused(name, priority, created=None, **spec):
    made = pod(name, priority=priority, **{"gpus": 1, **spec})
    made["metadata"]["creationTimestamp"] = created
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return made | {"status": {"conditions": [condition]}}


def with_metadata(made, **metadata):
    return made | {"metadata": made["metadata"] | metadata}


def allocated(name, node="n0", device="gpu-0"):
    """The claim of the pod of the same name."""
    result = {"request": "gpu", "driver": DRIVER, "pool": node, "device": device}
    allocation = {"devices": {"results": [result]}, "nodeSelector": NodeSelector.only(node).to_json()}
    users = [{"resource": "pods", "name": name, "uid": f"Pod/{name}"}]
    return claim(name) | {"status": {"allocation": allocation, "reservedFor": users}}


def nominated(cluster, name):
    return sorted(each.nominated for each in cluster.jobs[name].pods.values() if each.nominated)


def forbid_disruption(job):
    status = {"disruptionsAllowed": 0, "observedGeneration": 1}
    spec = {"selector": {"matchLabels": {JOB_LABEL: job}}}
    return manifest("policy/v1", "PodDisruptionBudget", job, spec=spec, status=status)


@pytest.mark.parametrize(
    ("rival", "goes_first"),
    [
        (refused("p", 101, LATER), True),
        (refused("p", 100), True),
        (refused("p", 100, LATER), False),
        (refused("p", 99), False),
        (refused("p", 101, schedulerName="volcano"), False),
    ],
)
def test_a_gang_gives_way_only_to_a_pod_that_would_be_served_first(rival, goes_first):
    cluster = VirtualCluster(*gpu_nodes(4), rival)
    cluster.submit("train", 4, **URGENT)
    cluster.advance(2)
    assert bool(cluster.running("train")) != goes_first


def test_a_refused_pod_that_is_bound_after_all_is_seen_before_the_commit():
    cluster = VirtualCluster(*gpu_nodes(4), refused("p", -10))
    cluster.submit("train", 4, **NEVER)
    cluster.advance(0.5)
    cluster.apply(running("p", priority=-10, gpus=1))
    cluster.advance(5)
    assert not cluster.jobs["train"].starts


def test_giving_way_is_bounded_in_all_and_across_restarts():
    cluster = VirtualCluster(*gpu_nodes(4), refused("p", 200))
    job = cluster.submit("train", 4, **URGENT)
    for number in range(12):
        cluster.apply(refused(f"p{number}", 200))
        cluster.restart()
        cluster.advance(5)
    assert 30 < job.starts[0] - job.submitted <= 38
    assert cluster.status("train").gave_way is None


@pytest.mark.parametrize("dra", [False, True])
def test_room_is_held_before_the_victim_is_stopped(dra):
    want = {"template": "gpu1"} if dra else {"gpus": 1}
    cluster = VirtualCluster(*gpu_nodes(4, dra=dra), queue("default", noticeSeconds=0), termination=30)
    cluster.submit("low", 4, preemptible=True, **want)

    def check():
        if cluster.evicted() and not cluster.jobs["urgent"].starts:
            assert nominated(cluster, "urgent") == ["n0"] * 4

    cluster.after_each_pass = check
    cluster.submit("urgent", 4, priority=100, **want)
    cluster.advance(10)
    cluster.restart()
    cluster.advance(10)
    hold = cluster.status("urgent").hold
    assert cluster.evicted() == {"low"} and (hold.cause, hold.nodes) == ("Preemption", ("n0",))
    assert sum(len(room.allocations) for room in cluster.held_rooms) == (4 if dra else 0)
    cluster.advance(15)
    assert cluster.running("urgent") and not cluster.status("urgent").hold and not cluster.held_rooms


def test_nobody_is_evicted_while_the_hold_cannot_be_stored(monkeypatch):
    cluster = VirtualCluster(*gpu_nodes(4), queue("default", noticeSeconds=0), running("p", gpus=1))
    cluster.submit("low", 3, preemptible=True, gpus=1)
    dispatch = cluster._dispatch
    monkeypatch.setattr(cluster, "_dispatch", lambda a: type(a).__name__ == "Nominate" or dispatch(a))
    cluster.submit("urgent", 4, **URGENT)
    cluster.advance(20)
    assert not cluster.evicted() and not cluster.preempted
    monkeypatch.undo()
    cluster.advance(10)
    assert cluster.running("urgent")


def protected():
    cluster = VirtualCluster(*gpu_nodes(4), refused("filler", -10, gpus=4))
    cluster.submit("first", 2, expected_duration="3h", **URGENT)
    cluster.advance(2)
    cluster.submit("big", 4, **URGENT)
    return cluster


def test_room_is_held_for_the_protected_gang_and_lapses_for_a_while():
    cluster = protected()
    assert nominated(cluster, "big") == ["n0"] * 4 and cluster.status("big").hold.cause == "Protection"
    cluster.advance(HOLD_SECONDS / 2)
    cluster.restart()
    cluster.advance(HOLD_SECONDS / 2 + 1)
    assert not nominated(cluster, "big") and not cluster.status("big").hold.nodes
    cluster.advance(LAPSE_SECONDS)
    assert nominated(cluster, "big")


@pytest.mark.parametrize(
    ("others", "is_held"),
    [
        ([], False),
        ([refused("p", 100, LATER)], True),
        ([refused("p", 100, LATER, gpus=5)], False),
        ([refused("p", 100, gpus=4), refused("q", -10)], False),
    ],
)
def test_room_is_held_only_against_pods_that_come_after_the_gang(others, is_held):
    cluster = VirtualCluster(*gpu_nodes(4), running("first", priority=100, gpus=2), *others)
    cluster.submit("big", 4, **URGENT)
    assert bool(nominated(cluster, "big")) == is_held


@pytest.mark.parametrize(
    ("size", "need", "kept"),
    [(2, URGENT, 0), (1, URGENT, 1), (1, {"cpu": 1}, 4), (1, {"cpu": 1, "affinity": APART}, 0)],
)
def test_a_hold_makes_no_more_way_than_a_backfilled_gang_needs(size, need, kept):
    cluster = protected()
    seen = []
    commit = cluster._commit
    cluster._commit = lambda *args: (seen.append(nominated(cluster, "big")), commit(*args))
    cluster.submit("short", size, expected_duration="5m", **need)
    cluster.advance(2)
    assert cluster.running("short") and seen == [["n0"] * kept] and nominated(cluster, "big") == ["n0"] * 4


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("change", ["deleted", "closed", "uncontested"])
def test_a_hold_that_is_no_longer_wanted_is_undone(change, restart):
    cluster = protected()
    if change == "closed":
        cluster.apply(queue("default", state="Closed"))
    else:
        cluster.remove(*(("PodGroup", "big") if change == "deleted" else ("Pod", "filler")))
    if restart:
        cluster.restart()
    cluster.advance(1)
    assert not nominated(cluster, "big")
    assert change == "deleted" or cluster.status("big").hold is None


@pytest.mark.parametrize("need", [{"gpus": 1}, {"cpu": 2}])
def test_a_placeholder_is_preempted_once_though_the_leader_changes(need):
    balloon = running("balloon", priority=-10, restartPolicy="Always", **need)
    cluster = VirtualCluster(*gpu_nodes(4, cpu=8), balloon, running("idle", priority=-20), termination=30)
    job = cluster.submit("urgent", 4, gpus=1, cpu=2, priority=100)
    cluster.advance(5)
    assert cluster.status("urgent").message == "It waits for 1 pod, preempted for it, to end."
    cluster.restart()
    cluster.advance(20)
    assert nominated(cluster, "urgent") == ["n0"] * 4
    cluster.advance(10)
    assert list(cluster.preempted) == ["balloon"] and cluster.running("urgent")
    assert [event.reason for event in job.events].count("PreemptedPods") == 1


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (4, {"gpus": 1, "priority": 10}),
        (4, NEVER),
        (4, {"gpus": 1, "priority_class_name": "high"}),
        (4, {**URGENT, "queue": "capped"}),
        (5, URGENT),
    ],
    ids=["equal", "never", "only the PodGroup's class", "capped", "in vain"],
)
def test_a_pod_is_spared(size, options):
    pods = [running("low", priority=10, gpus=1), running("high", "n1", priority=200, gpus=1)]
    cluster = VirtualCluster(
        *gpu_nodes(4, 1), *pods, priority_class("high", 100), queue("capped", maxPriority=10)
    )
    cluster.submit("urgent", size, **options)
    cluster.advance(30)
    assert not cluster.preempted and not cluster.running("urgent")


@pytest.mark.parametrize(("guarded", "victim"), [((), "a"), (("a",), "b"), (("a", "b"), "a")])
def test_the_lowest_priority_goes_and_a_budget_is_broken_only_if_it_must(guarded, victim):
    pods = [running("a", "n1", priority=1, gpus=4), running("b", "n0", priority=2, gpus=4)]
    cluster = VirtualCluster(*gpu_nodes(4, 4), *pods, *map(forbid_disruption, guarded))
    cluster.submit("urgent", 4, **URGENT)
    cluster.advance(5)
    assert list(cluster.preempted) == [victim] and cluster.running("urgent")


@pytest.mark.parametrize(("priority", "pod_goes"), [(-10, True), (50, False)])
def test_of_a_pod_and_a_gang_the_lower_priority_goes(priority, pod_goes):
    cluster = VirtualCluster(*gpu_nodes(4, 4), running("p", priority=priority, gpus=4))
    cluster.submit("low", 4, gpus=1, preemptible=True)
    cluster.submit("urgent", 4, **URGENT)
    cluster.advance(70)
    assert cluster.running("urgent")
    assert (bool(cluster.preempted), bool(cluster.evicted())) == (pod_goes, not pod_goes)


def test_a_pod_is_preempted_only_once_the_gangs_notice_has_ended():
    cluster = VirtualCluster(*gpu_nodes(4), running("p", gpus=1))
    low = cluster.submit("low", 3, gpus=1, preemptible=True)
    cluster.submit("urgent", 4, **URGENT)
    cluster.advance(70)
    assert cluster.preempted["p"] >= low.evictions[0]["at"] and cluster.running("urgent")


def test_an_elastic_gang_preempts_to_grow():
    cluster = VirtualCluster(*gpu_nodes(4), running("a", gpus=1), running("b", gpus=1))
    cluster.submit("elastic", 4, min_member=2, **URGENT)
    cluster.advance(30)
    assert len(cluster.running("elastic")) == 4


@pytest.mark.parametrize("mode", ["DryRun", "Paused"])
def test_a_queue_that_evicts_nothing_preempts_no_pod(mode):
    cluster = VirtualCluster(*gpu_nodes(4), running("p", gpus=1), queue("default", evictionMode=mode))
    cluster.submit("urgent", 4, **URGENT)
    cluster.advance(30)
    assert not cluster.preempted
    assert "Evicting the lower-priority pod p would make room" in cluster.status("urgent").message


def test_a_preemption_awaits_approval_across_a_restart():
    cluster = VirtualCluster(*gpu_nodes(4), running("p", gpus=1), queue("default", evictionMode="Approval"))
    cluster.submit("urgent", 4, **URGENT)
    proposed = cluster.status("urgent").preemption
    cluster.restart()
    cluster.advance(30)
    assert not cluster.preempted and cluster.status("urgent").preemption == proposed
    cluster.annotate("urgent", names.APPROVAL, proposed.id)
    cluster.advance(5)
    assert cluster.running("urgent")


def test_nobody_is_evicted_for_room_that_a_pending_pod_would_get_first():
    cluster = VirtualCluster(*gpu_nodes(4), queue("default", noticeSeconds=0))
    cluster.submit("low", 4, gpus=1, preemptible=True)
    cluster.apply(refused("ahead", 200, preemptionPolicy="Never"), refused("huge", 200, gpus=5))
    cluster.submit("urgent", 4, **URGENT)
    cluster.advance(30)
    assert not cluster.evicted() and "would take the room first" in cluster.status("urgent").message
    cluster.remove("Pod", "ahead")
    cluster.advance(5)
    assert cluster.running("urgent")


@pytest.mark.parametrize(
    ("priority", "gpus", "cpu", "goes"),
    [(-10, 2, 1, True), (0, 2, 1, False), (0, 1, 8, True), (0, 2, 8, False)],
    ids=["a filler's device", "a device", "CPU beside a free device", "CPU and a device"],
)
def test_only_a_pod_of_negative_priority_is_preempted_for_its_dra_device(priority, gpus, cpu, goes):
    user = running("p", priority=priority, claim="p", cpu=1)
    cluster = VirtualCluster(*gpu_nodes(2, dra=True, cpu=8), user, allocated("p"))
    cluster.submit("urgent", 1, template=f"gpu{gpus}", cpu=cpu, priority=100)
    cluster.advance(5)
    assert bool(cluster.preempted) == goes
    cluster.remove("ResourceClaim", "p" if goes else "none")
    cluster.advance(5)
    assert bool(cluster.running("urgent")) == goes


@pytest.mark.parametrize(
    ("metadata", "goes"),
    [
        ({"annotations": {"kubernetes.io/config.mirror": "1"}}, False),
        ({"labels": {"app.kubernetes.io/name": "tutti"}, "namespace": "tutti-system"}, False),
        ({"labels": {"app.kubernetes.io/name": "tutti"}}, True),
    ],
    ids=["static", "the operator", "a tenant's with the operator's label"],
)
def test_a_static_pod_and_the_operator_are_spared(metadata, goes):
    cluster = VirtualCluster(*gpu_nodes(4, cpu=8), with_metadata(running("p", cpu=1), **metadata))
    cluster.world.home = "tutti-system"
    cluster.submit("urgent", 4, cpu=2, **URGENT)
    cluster.advance(5)
    assert bool(cluster.preempted) == goes


@pytest.mark.parametrize("daemon", ["a", "b"])
def test_the_pod_of_a_daemon_set_goes_last(daemon):
    owners = {daemon: [{"kind": "DaemonSet"}]}
    pods = [with_metadata(running(name, cpu=2), ownerReferences=owners.get(name)) for name in "ab"]
    cluster = VirtualCluster(*gpu_nodes(4, cpu=8), *pods)
    cluster.submit("urgent", 3, cpu=2, **URGENT)
    cluster.advance(5)
    assert set(cluster.preempted) == {"a", "b"} - {daemon}


def test_room_is_held_once_a_later_pod_of_equal_priority_has_taken_some():
    cluster = VirtualCluster(*gpu_nodes(4), running("first", gpus=2))
    cluster.submit("big", 4, gpus=1)
    cluster.advance(5)
    assert not nominated(cluster, "big")
    cluster.apply(with_metadata(running("later", gpus=1), creationTimestamp=LATER))
    cluster.advance(30)
    assert nominated(cluster, "big") == ["n0"] * 4


VOLUME = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "p"}}]}


@pytest.mark.parametrize("pod_first", [False, True])
@pytest.mark.parametrize(
    ("needs", "sign", "withdrawn"),
    [
        ({"claim": "p"}, value_of(allocated("p")), value_of(claim("p"))),
        (VOLUME, VolumeClaim(NAMESPACE, "p", selected_node="n0"), VolumeClaim(NAMESPACE, "p")),
    ],
    ids=["device", "volume"],
)
def test_a_pod_that_is_being_bound_counts_though_it_is_not_nominated(needs, sign, withdrawn, pod_first):
    cluster = VirtualCluster(*gpu_nodes(1, dra=True, cpu=8))
    both = [(("Pod", "p"), value_of(pod("p", cpu=8, **needs))), (("Claim", "p"), sign)]
    for key, value in both if pod_first else reversed(both):
        cluster.put(key, value)
    job = cluster.submit("train", 2, cpu=4, priority=100, preemptionPolicy="Never")
    cluster.advance(60)
    assert not job.starts
    cluster.put(("Claim", "p"), withdrawn)
    cluster.advance(20)
    assert job.starts


STAGES = [role("init", 1, cpu=1, priority=100), role("worker", 4, after_completed=["init"], **URGENT)]


def test_a_pod_is_preempted_for_a_later_stage_only_when_that_is_due():
    cluster = VirtualCluster(*gpu_nodes(4), running("p", gpus=1), termination=30)
    cluster.submit("urgent", roles=STAGES)
    cluster.advance(100)
    assert len(cluster.running("urgent")) == 1 and not cluster.preempted
    cluster.finish("urgent", "init")
    cluster.advance(5)
    assert list(cluster.preempted) == ["p"] and nominated(cluster, "urgent") == ["n0"] * 4
    cluster.advance(30)
    assert len(cluster.running("urgent")) == 4 and cluster.status("urgent").attempt == 1


@pytest.mark.parametrize(("priority", "mode"), [(100, "Automatic"), (0, "Approval"), (0, "DryRun")])
def test_no_first_stage_starts_unless_a_later_one_is_sure_to_preempt(priority, mode):
    blocker = running("p", priority=priority, gpus=1)
    cluster = VirtualCluster(*gpu_nodes(4), blocker, queue("default", evictionMode=mode))
    job = cluster.submit("urgent", roles=STAGES)
    cluster.advance(30)
    assert not job.starts and not cluster.preempted


@pytest.mark.parametrize(("priority", "evicts"), [(100, False), (99, True)])
def test_nobody_is_evicted_for_a_later_stage_whose_room_a_pending_pod_would_keep(priority, evicts):
    cluster = VirtualCluster(*gpu_nodes(4), queue("default", noticeSeconds=0))
    cluster.submit("low", 4, gpus=1, preemptible=True)
    cluster.apply(refused("p", priority, LATER, preemptionPolicy="Never"))
    cluster.submit("urgent", roles=STAGES)
    cluster.advance(30)
    assert bool(cluster.evicted()) == evicts


@pytest.mark.parametrize("by_count", [False, True])
@pytest.mark.parametrize(
    ("priority", "device", "is_held"), [(100, "gpu-0", True), (101, "gpu-0", False), (0, "gpu-1", False)]
)
def test_the_fence_holds_only_the_rooms_devices_and_not_from_a_higher_priority(
    priority, device, is_held, by_count
):
    fence, held = FenceState(lambda *_: None), value_of(allocated("member")).allocation
    fence.update(None, value_of(resource_slice("n0", 2)))
    counted = DeviceCount(candidates=frozenset(held.devices), count=1)
    fence.held_rooms = (HeldRoom(100, {}, counted=(counted,)) if by_count else HeldRoom(100, {}, (held,)),)
    assert fence.is_held_from(value_of(allocated("p", device=device)), priority) == is_held


@pytest.mark.parametrize("taken", [2, 4])
def test_a_pod_is_preempted_for_an_ordered_replica_only_once_that_exists(taken):
    pods = [running(f"p{number}", gpus=1) for number in range(taken)]
    cluster = VirtualCluster(*gpu_nodes(4), *pods, termination=5)

    def check():
        ending = [name for name, at in cluster.preempted.items() if cluster.now < at + 5]
        assert len(ending) <= len(nominated(cluster, "set"))

    job = cluster.submit("set", roles=[role("replica", 4, upfront=1, after_running=["replica"], **URGENT)])
    cluster.after_each_pass = check
    cluster.advance(60)
    assert len(cluster.running("set")) == 4 and len(job.starts) == 1 and len(cluster.preempted) == taken
