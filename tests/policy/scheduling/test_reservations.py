"""Reservations: who may start on their nodes, who is evicted, and what their status says."""

import pytest

from tests.support.objects import GPU, JOB_LABEL, manifest, node, pod, priority_class, queue, reservation
from tests.support.sharing import either_kind
from tests.support.virtual import START, VirtualCluster, gpu_nodes, role
from tutti.model.names import HOSTNAME
from tutti.model.phases import Phase
from tutti.model.raw import format_time
from tutti.policy.explaining.analysis import analyse
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes

HOUR = 3600
BEGINS, ENDS = START + HOUR, START + 3 * HOUR


def reserved(*more, gpus=(8,), **spec):
    """Node n0 is reserved from the end of the first hour, for two hours."""
    kept = reservation("work", BEGINS, ENDS, "n0", **spec)
    return VirtualCluster(*gpu_nodes(*gpus), queue("team"), queue("q"), kept, *more, termination=30)


def until(cluster, at):
    cluster.advance(at - cluster.now)


def obstacles(cluster):
    return {each.name: each.reason for each in cluster.reservation_status("work").obstacles}


def conditions(cluster):
    return {each.type: each.reason for each in cluster.reservation_status("work").conditions}


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({}, "it gives no expected duration, and it is not preemptible"),
        ({"expected_duration": "2h"}, "it would not end in time, as it expects to run for 2h, and it is not"),
        ({"max_runtime": "1h"}, "it would not end in time, and it is not preemptible"),
        ({"preemptible": True, "queue": "dry"}, "queue dry's evictionMode is DryRun"),
        ({"preemptible": True, "queue": "slow"}, "it is too late to give it notice"),
    ],
)
def test_a_gang_that_would_be_in_the_way_waits_until_the_end(options, why):
    queues = queue("dry", evictionMode="DryRun"), queue("slow", noticeSeconds=HOUR)
    cluster = reserved(*queues, reason="new firmware")
    job = cluster.submit("a", 4, gpus=1, **options)
    status = cluster.status("a")
    assert status.reason == "Reserved" and why in status.message
    assert f"for maintenance (Reservation work: new firmware) from {format_time(BEGINS)}" in status.message
    until(cluster, BEGINS + 5)
    assert cluster.status("a").message.endswith(f"new firmware) until {format_time(ENDS)}.")
    until(cluster, ENDS + 1)
    assert job.starts == [ENDS]


@pytest.mark.parametrize("options", [{"expected_duration": "59m"}, {"max_runtime": "59m"}])
def test_a_gang_that_ends_in_time_passes_one_that_is_held(options):
    cluster = reserved()
    cluster.submit("long", 8, gpus=1, expected_duration="2h")
    assert cluster.submit("short", 4, gpus=1, **options).starts


def test_a_gang_is_told_of_the_reservation_though_the_nodes_are_busy_too():
    cluster = reserved()
    cluster.submit("short", 8, gpus=1, expected_duration="10m")
    cluster.submit("long", 8, gpus=1)
    assert cluster.status("long").message.startswith("It needs nodes that are reserved")


@pytest.mark.parametrize("preemptible", [False, True])
def test_a_gang_uses_other_nodes_if_it_can(preemptible):
    cluster = reserved(gpus=(4, 8))
    cluster.submit("a", 4, gpus=1, preemptible=preemptible)
    assert cluster.nodes("a") == {"n1"}


def test_a_preemptible_gang_makes_way_for_the_team_and_comes_back():
    cluster = reserved(queues=["team"])
    guest = cluster.submit("guest", 8, gpus=1, queue="q", preemptible=True)
    until(cluster, BEGINS)
    assert [record["cause"] for record in guest.evictions] == ["Reserved"]
    assert cluster.status("guest").reason == "Reserved" and obstacles(cluster) == {}
    assert cluster.submit("own", 8, gpus=1, queue="team", preemptible=True, runs=HOUR).starts == [BEGINS]
    until(cluster, ENDS + 5)
    assert guest.starts == [START, ENDS] and cluster.evicted() == {"guest"}
    assert cluster.reservation_status("work").phase == "Ended"


@pytest.mark.parametrize(("queues", "evicted"), [(["team"], set()), ([], {"a"})])
def test_a_queue_that_is_not_reclaimable_makes_way_only_for_maintenance(queues, evicted):
    cluster = VirtualCluster(*gpu_nodes(8), queue("team"), queue("q", reclaimable=False))
    cluster.submit("a", 8, gpus=1, queue="q", preemptible=True)
    cluster.apply(reservation("work", BEGINS, ENDS, queues=queues))
    until(cluster, ENDS)
    assert cluster.evicted() == evicted


@pytest.mark.parametrize("change", ["deleted", "moved", "relabelled"])
def test_a_change_withdraws_the_notice_and_opens_the_nodes(change):
    cluster = reserved()
    cluster.submit("a", 4, gpus=1, queue="q", preemptible=True)
    until(cluster, BEGINS - 50)
    held = cluster.submit("held", 4, gpus=1, expected_duration="1h", runs=HOUR)
    assert cluster.status("a").notice and not held.starts
    if change == "deleted":
        cluster.remove("Reservation", "work")
    elif change == "moved":
        cluster.apply(reservation("work", ENDS, ENDS + HOUR, "n0"))
    else:
        cluster.change_node("n0", labels={})
    cluster.advance(600)
    assert held.starts and not cluster.evicted() and cluster.status("a").notice is None


def test_no_notice_is_given_that_would_outlast_the_reservation():
    cluster = VirtualCluster(*gpu_nodes(8), queue("q", noticeSeconds=600))
    job = cluster.submit("a", 8, gpus=1, queue="q", preemptible=True)
    cluster.apply(reservation("work", START, START + 300))
    cluster.advance(HOUR)
    assert not any(event.reason == "EvictionNotice" for event in job.events)


def test_replacements_and_growth_keep_off_the_nodes():
    cluster = reserved(gpus=(8, 4))
    job = cluster.submit("a", 8, gpus=1, min_member=4)
    cluster.advance(10)
    cluster.delete_pod(job, cluster.running("a")[0])
    cluster.advance(60)
    assert cluster.nodes("a") == {"n1"} and len(cluster.running("a")) == 4
    until(cluster, ENDS + 5)
    assert len(cluster.running("a")) == 8 and cluster.status("a").attempt == 1


def test_room_for_a_later_stage_moves_off_the_nodes():
    cluster = VirtualCluster(*gpu_nodes(4, 8), queue("team"))
    roles = role("load", 1, cpu="1"), role("train", 4, gpus=1, after_completed=["load"])
    cluster.submit("staged", roles=roles)
    assert {each.node for each in cluster.status("staged").reserved} == {"n0"}
    cluster.apply(reservation("work", START, ENDS, "n0", queues=["team"]))
    cluster.advance(20)
    assert cluster.submit(
        "own", 4, gpus=1, queue="team", nodeSelector={"kubernetes.io/hostname": "n0"}
    ).starts
    cluster.finish("staged", "load")
    cluster.advance(5)
    assert cluster.nodes("staged") == {"n1"}


def test_a_reservation_that_comes_before_the_commit_undoes_the_placement():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.admission_seconds = 2
    job = cluster.submit("a", 4, gpus=1)
    assert cluster.world.in_flight
    cluster.apply(reservation("work", BEGINS, ENDS))
    cluster.advance(120)
    assert not job.starts and cluster.status("a").reason == "Reserved"


@pytest.mark.parametrize(("duration", "evicted"), [("2h", set()), ("3500s", set()), ("10m", {"victim"})])
def test_nobody_is_evicted_from_nodes_that_the_preemptor_cannot_use(duration, evicted):
    """With 3500s it could use them at the end of the notice, but not once the victim has gone."""
    cluster = reserved(priority_class("high", 10))
    cluster.submit("victim", 8, gpus=1, queue="q", preemptible=True)
    until(cluster, START + 20)
    cluster.submit("urgent", 8, gpus=1, queue="q", priority_class_name="high", expected_duration=duration)
    cluster.advance(300)
    assert cluster.evicted() == evicted and bool(cluster.jobs["urgent"].starts) == bool(evicted)


def test_no_room_is_protected_that_will_be_closed_by_the_gangs_turn():
    cluster = reserved()
    cluster.submit("first", 4, gpus=1, expected_duration="30m", runs=1800)
    cluster.submit("large", 8, gpus=1, expected_duration="45m")
    assert cluster.submit("small", 4, gpus=1, expected_duration="50m").starts


def test_protection_ends_when_the_nodes_close_to_the_gang():
    cluster = reserved(queues=["team"])
    cluster.submit("first", 4, gpus=1, queue="team")
    cluster.submit("large", 8, gpus=1, expected_duration="45m")
    small = cluster.submit("small", 4, gpus=1, preemptible=True)
    cluster.advance(1200)
    assert small.starts == [pytest.approx(BEGINS - 45 * 60, abs=3)]


def test_gangs_that_are_held_do_not_cost_a_later_one_its_protection():
    cluster = reserved()
    cluster.submit("first", 4, gpus=1, expected_duration="10m", runs=600)
    for number in range(20):
        cluster.submit(f"held{number}", 8, gpus=1)
    cluster.submit("large", 8, gpus=1, expected_duration="10m")
    cluster.submit("small", 4, gpus=1, expected_duration="30m")
    assert cluster.status("small").reason == "BehindOtherGang"


def test_the_status_names_what_will_be_in_the_way():
    modes = [queue(mode.lower(), evictionMode=mode) for mode in ("Approval", "DryRun", "Paused")]
    selector, counts = {"matchLabels": {JOB_LABEL: "budgeted"}}, {"observedGeneration": 1}
    budget = manifest("policy/v1", "PodDisruptionBudget", "b", spec={"selector": selector}, status=counts)
    pods = [pod(name, nodeName="n0") for name in ("notebook", "agent")]
    pods[1]["metadata"]["ownerReferences"] = [{"kind": "DaemonSet"}]
    cluster = VirtualCluster(node("n0", gpus=16), queue("team"), queue("q"), *modes, budget, *pods)
    cluster.submit("stays", 1, gpus=1)
    cluster.submit("overruns", 1, gpus=1, expected_duration="10m")
    cluster.submit("own", 1, gpus=1, queue="team")
    for name, its_queue in {"evicted": "q", "budgeted": "q"}.items():
        cluster.submit(name, 1, gpus=1, queue=its_queue, preemptible=True)
    for name in ("approval", "dryrun", "paused"):
        cluster.submit(name, 1, gpus=1, queue=name, preemptible=True)
    cluster.apply(reservation("work", BEGINS, ENDS, "n0", queues=["team"]))
    cluster.advance(10)
    expected = {
        "stays": "NotPreemptible",
        "budgeted": "DisruptionBudget",
        "approval": "AwaitsApproval",
        "dryrun": "QueueForbids",
        "paused": "QueueForbids",
        "notebook": "OrdinaryPod",
    }
    assert obstacles(cluster) == expected and conditions(cluster) == {"Valid": "Valid", "Clear": "Obstacles"}
    cluster.advance(610)
    assert obstacles(cluster) == expected | {"overruns": "NotPreemptible"}
    until(cluster, BEGINS + 10)
    assert obstacles(cluster) == expected | {"overruns": "NotPreemptible"} and cluster.evicted() == {
        "evicted"
    }
    writes = cluster.status_writes
    cluster.restart()
    cluster.advance(HOUR)
    assert cluster.status_writes == writes


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"queues": ["team", "taem"]}, "QueueNotFound"),
        ({"nodeSelector": {"rack": "none"}}, "NoMatchingNodes"),
    ],
)
def test_a_mistake_shows_in_the_status_and_evicts_nothing(spec, reason):
    cluster = reserved(**spec)
    job = cluster.submit("a", 8, gpus=1, queue="q", preemptible=True)
    until(cluster, BEGINS + 600)
    assert conditions(cluster)["Valid"] == reason
    assert cluster.status("a").phase is Phase.RUNNING and not job.evictions


def test_naming_a_queue_admits_its_descendants():
    family = queue("child", parent="team"), queue("grandchild", parent="child")
    cluster = reserved(*family, queues=["child"])
    cluster.submit("below", 4, gpus=1, queue="grandchild", preemptible=True)
    cluster.submit("above", 4, gpus=1, queue="team")
    until(cluster, BEGINS + 600)
    assert cluster.running("below") and cluster.status("above").reason == "Reserved" and not cluster.evicted()


def test_held_gangs_all_start_as_soon_as_the_nodes_open():
    cluster = reserved()
    for number in range(8):
        cluster.submit(f"held{number}", 1, gpus=1)
    until(cluster, ENDS + 5)
    assert {cluster.jobs[f"held{number}"].starts[0] for number in range(8)} == {ENDS}


def test_a_node_that_joins_is_reserved_too():
    cluster = VirtualCluster(reservation("work", START, ENDS))
    job = cluster.submit("a", 4, gpus=1)
    cluster.apply(*gpu_nodes(8))
    cluster.advance(5)
    assert not job.starts and cluster.reservation_status("work").nodes == 1


def test_a_gang_that_is_in_the_way_already_gets_its_lost_member_back_but_does_not_grow():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("other", 4, gpus=1, runs=60)
    job = cluster.submit("a", 8, gpus=1, min_member=4)
    cluster.apply(reservation("work", BEGINS, ENDS))
    cluster.advance(120)
    cluster.delete_pod(job, cluster.running("a")[0])
    cluster.advance(600)
    assert len(cluster.running("a")) == 4 and job.starts == [pytest.approx(START, abs=1)]
    assert obstacles(cluster) == {"a": "NotPreemptible"}


def test_a_misspelt_parent_does_not_end_its_dry_run():
    cluster = reserved(queue("dept", evictionMode="DryRun"), queue("a", parent="dept"))
    cluster.remove("Reservation", "work")
    cluster.submit("a", 8, gpus=1, queue="a", preemptible=True)
    cluster.apply(reservation("work", BEGINS, ENDS), queue("a", parent="dpet"))
    until(cluster, BEGINS + 600)
    assert not cluster.evicted() and obstacles(cluster) == {"a": "QueueForbids"}


@pytest.mark.parametrize(("seconds_left", "evicted"), [(230, set()), (HOUR - 60, {"own", "owner"})])
def test_nobody_is_evicted_for_a_gang_that_would_soon_be_evicted_itself(seconds_left, evicted):
    cluster = reserved(queue("owner", guaranteed={GPU: 8}), queues=["team"])
    cluster.submit("own", 8, gpus=1, queue="team", preemptible=True)
    until(cluster, BEGINS - seconds_left)
    cluster.submit("owner", 8, gpus=1, queue="owner", preemptible=True)
    until(cluster, BEGINS + 600)
    assert cluster.evicted() == evicted and cluster.running("own")


def reserved_for_team(*nodes, node="n1", start=START):
    kept = reservation("work", start, ENDS, node, queues=["team"])
    return VirtualCluster(*nodes, queue("team"), queue("q"), kept)


@either_kind
def test_a_team_uses_its_reserved_nodes_first_and_leaves_the_rest_to_others(dra, resource, want):
    cluster = reserved_for_team(*gpu_nodes(8, 8, dra=dra))
    cluster.submit("own", 8, queue="team", **want)
    assert cluster.submit("other", 8, queue="q", **want).starts


@pytest.mark.parametrize("min_member", [2, 12])
def test_a_gang_larger_than_its_reservation_fills_that_and_starts_whole(min_member):
    cluster = reserved_for_team(*gpu_nodes(8, 8))
    cluster.submit("own", 12, gpus=1, queue="team", min_member=min_member)
    assert sorted(each.node for each in cluster.running("own")) == ["n0"] * 4 + ["n1"] * 8


@pytest.mark.parametrize(
    "topology", [{"required": HOSTNAME}, {"preferred": HOSTNAME}, {"segment": {"label": HOSTNAME, "size": 2}}]
)
def test_reserved_nodes_decide_between_domains_that_hold_the_gang(topology):
    cluster = reserved_for_team(*gpu_nodes(4, 8))
    cluster.submit("own", 4, gpus=1, queue="team", topology=topology)
    assert cluster.nodes("own") == {"n1"}


ON_N0 = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n0"]}]}
PREFERS_N0 = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": ON_N0}]}


@pytest.mark.parametrize(
    "options", [{"topology": {"preferred": HOSTNAME}}, {"affinity": {"nodeAffinity": PREFERS_N0}}]
)
def test_a_gangs_own_preferences_come_before_its_reserved_nodes(options):
    cluster = reserved_for_team(*gpu_nodes(8, 4))
    cluster.submit("own", 6, gpus=1, queue="team", **options)
    assert cluster.nodes("own") == {"n0"}


def test_a_reservation_that_has_not_begun_draws_no_gang():
    cluster = reserved_for_team(*gpu_nodes(4, 8), start=BEGINS)
    cluster.submit("own", 4, gpus=1, queue="team")
    assert cluster.nodes("own") == {"n0"}


@either_kind
@pytest.mark.parametrize(("used", "is_named"), [(4, True), (8, False)])
def test_reserved_gpus_are_not_called_free(dra, resource, want, used, is_named):
    without_gpus = node("cpu"), reservation("earlier", START - 1, ENDS, "cpu")
    cluster = reserved_for_team(*gpu_nodes(8, 8, 8, dra=dra), *without_gpus)
    cluster.submit("own", used, queue="team", **want)
    cluster.submit("running", 14, queue="q", **want)
    cluster.submit("waiting", 8, queue="q", **want)
    status = cluster.status("waiting")
    assert status.reason == "InsufficientCapacity"
    assert status.message.startswith("Only 2 of 8 pods fit: 2 of 8 ")
    assert ("reserved for queue team (Reservation work)" in status.message) == is_named


def test_a_waiting_gang_is_told_when_it_has_become_too_late_and_then_costs_no_writes():
    cluster = reserved()
    cluster.submit("running", 8, gpus=1, expected_duration="59m")
    cluster.submit("waiting", 8, gpus=1, expected_duration="57m")
    until(cluster, BEGINS - 57 * 60 - 1)
    assert cluster.status("waiting").reason == "InsufficientCapacity"
    cluster.advance(10)
    assert cluster.status("waiting").reason == "Reserved"
    cluster.advance(60)
    waiting = cluster.status("waiting")
    until(cluster, BEGINS - 120)
    assert cluster.status("waiting") is waiting


def test_nodes_close_to_a_running_gang_only_when_it_outruns_its_duration():
    cluster = reserved()
    job = cluster.submit("a", 12, gpus=1, min_member=4, expected_duration="59m")
    cluster.advance(60)
    gang = cluster.world.gangs["a"]
    nodes = ReservedNodes(cluster.world, gang, QueueConfigs(cluster.world).queue_of(gang), cluster.now)
    assert nodes.closes_next_at() == pytest.approx(job.starts[0] + 59 * 60, abs=2)


def test_a_team_still_avoids_reserved_nodes_from_which_it_would_be_evicted():
    cluster = reserved_for_team(*gpu_nodes(8, 8), reservation("firmware", BEGINS, ENDS, "n1"))
    cluster.submit("own", 4, gpus=1, queue="team", preemptible=True)
    assert cluster.nodes("own") == {"n0"}


def test_a_gang_that_keeps_to_one_gpu_model_takes_that_of_its_reserved_nodes():
    kinds = {"a": ("A100", 6), "b": ("H100", 4), "c": ("H100", 8)}
    nodes = (node(name, gpus=n, labels={"nvidia.com/gpu.product": kind}) for name, (kind, n) in kinds.items())
    cluster = reserved_for_team(*nodes, node="b")
    cluster.submit("own", 6, gpus=1, queue="team")
    assert cluster.nodes("own") == {"b", "c"}


def test_explain_counts_no_device_of_a_reserved_node_as_left():
    cluster = VirtualCluster(*gpu_nodes(8, 8, dra=True), reservation("work", BEGINS, ENDS, "n0"))
    cluster.submit("running", 6, template="gpu1")
    cluster.submit("waiting", 8, template="gpu1")
    assert analyse(cluster.world, (), "waiting", cluster.now).roles[0].devices[-1].left == 2


def test_an_elastic_gang_whose_pods_on_the_reserved_node_stop_slowly_loses_only_those():
    cluster = VirtualCluster(*gpu_nodes(2, 4), reservation("work", BEGINS, ENDS, "n0"), termination=170)
    job = cluster.submit("a", 6, gpus=1, min_member=4, preemptible=True, terminationGracePeriodSeconds=180)
    until(cluster, BEGINS + 600)
    assert [each["pods"] for each in job.evictions] == [2] and len(cluster.running("a")) == 4
