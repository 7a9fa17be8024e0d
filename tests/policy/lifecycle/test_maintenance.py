"""Drains and announced maintenance."""

from dataclasses import replace

import pytest

from tests.support.objects import JOB_LABEL, manifest, queue
from tests.support.virtual import VirtualCluster, gpu_nodes
from tutti.model.health_signals import HealthSignals, parse_maintenance
from tutti.model.phases import Phase
from tutti.model.selectors import Taint

GKE = "cloud.google.com/scheduled-maintenance-time"


def running(*more, **options):
    cluster = VirtualCluster(*gpu_nodes(2, 2, 2), queue("q", noticeSeconds=120), *more)
    cluster.submit("a", 4, gpus=1, queue="q", **options)
    cluster.advance(10)
    node = cluster.running("a")[0].node
    return cluster, node, [pod for pod in cluster.running("a") if pod.node == node]


def warned(cluster):
    return sum(bool(pod.progress.evict_at) for pod in cluster.running("a"))


def assert_moves_in(cluster, seconds, node):
    cluster.advance(seconds - 1)
    assert cluster.status("a").attempt == 1 and warned(cluster) == 4
    cluster.advance(2)
    status = cluster.status("a")
    assert (status.phase, status.attempt, status.retries, status.strikes) == (Phase.RUNNING, 2, 0, ())
    assert len(cluster.running("a")) == 4 and node not in cluster.nodes("a") and not warned(cluster)


@pytest.mark.parametrize("cordoned", [True, False])
def test_the_whole_gang_gets_notice_and_moves(cordoned):
    cluster, node, pods = running()
    cluster.change_node(node, cordoned=cordoned)
    assert all("has notice" in refusal for refusal in cluster.ask_to_evict(*pods))
    cluster.advance(50)
    cluster.restart()
    assert_moves_in(cluster, 70, node)
    assert [each.action for each in cluster.status("a").history.decisions].count("Noticed") == 1


def test_a_checkpoint_ends_the_notice():
    cluster, node, pods = running()
    cluster.change_node(node, cordoned=True)
    cluster.ask_to_evict(*pods)
    cluster.advance(10)
    cluster.checkpoint("a")
    cluster.advance(2)
    assert cluster.status("a").attempt == 2


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "closed", [{"cordoned": True}, {"taints": (Taint("ToBeDeletedByClusterAutoscaler", "1", "NoSchedule"),)}]
)
def test_a_drain_that_is_given_up_stops_nothing(closed, restart):
    cluster, node, pods = running()
    cluster.ask_to_evict(*pods)
    cluster.change_node(node, **closed)
    if restart:
        cluster.restart()
    cluster.advance(30)
    cluster.change_node(node, cordoned=False, taints=())
    cluster.advance(600)
    assert cluster.status("a").attempt == 1 and not warned(cluster)


def test_a_cordon_alone_stops_nothing():
    cluster, node, _ = running()
    cluster.change_node(node, cordoned=True)
    cluster.advance(600)
    assert cluster.status("a").attempt == 1 and not warned(cluster)


def test_surplus_goes_at_once_but_no_more_than_that():
    cluster, _, pods = running(min_member=3)
    assert [bool(refusal) for refusal in cluster.ask_to_evict(*pods)] == [False, True]


def test_a_services_pods_go_at_once():
    cluster, _, pods = running(restartPolicy="Always")
    assert cluster.ask_to_evict(*pods) == ["", ""] and not warned(cluster)


@pytest.mark.parametrize("allowed", [0, 1])
def test_a_gang_does_not_move_for_an_eviction_that_its_budget_forbids(allowed):
    budget = manifest(
        "policy/v1", "PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {JOB_LABEL: "a"}}}
    )
    cluster, _, pods = running(budget | {"status": {"disruptionsAllowed": allowed, "observedGeneration": 1}})
    (refusal,) = cluster.ask_to_evict(pods[0])
    cluster.advance(600)
    assert bool(refusal) == bool(allowed) and cluster.status("a").attempt == 1 + allowed


def test_a_drain_is_not_put_off_beyond_the_notice_if_the_gang_cannot_be_stopped():
    cluster, _, pods = running()
    cluster.world.pause("a")
    assert all(cluster.ask_to_evict(*pods))
    cluster.advance(141)
    assert cluster.ask_to_evict(*pods) == ["", ""]


def test_maintenance_at_a_time_gives_notice_ahead_of_it():
    cluster, node, _ = running()
    cluster.change_node(node, labels={GKE: str(int(cluster.now) + 7200)})
    cluster.advance(7200 - 300 - 120 - 1)
    assert not warned(cluster)
    cluster.advance(1)
    assert_moves_in(cluster, 120, node)


@pytest.mark.parametrize(
    "announcement",
    [
        {"labels": {"autopilot.ibm.com/gpuhealth": "EVICT"}},
        {"labels": {"tutti.dev/maintenance": "true"}},
        {"taints": (Taint("cloud.google.com/impending-node-termination", "", "NoSchedule"),)},
    ],
)
def test_maintenance_with_no_time_gives_notice_at_once(announcement):
    cluster, node, _ = running()
    cluster.change_node(node, **announcement)
    assert_moves_in(cluster, 120, node)


def test_maintenance_that_is_called_off_or_long_past_stops_nothing():
    cluster, node, _ = running()
    cluster.change_node(node, labels={"tutti.dev/maintenance": "true"})
    cluster.advance(60)
    cluster.change_node(node, labels={GKE: str(int(cluster.now) - 2 * 86400)})
    cluster.advance(600)
    assert cluster.status("a").attempt == 1 and not warned(cluster)


@pytest.mark.parametrize(
    ("value", "at"), [("2027-03-01", 1803859200), ("2027-03-01T0600Z", 1803880800), ("1", 0), ("INC-4711", 0)]
)
def test_the_time_of_maintenance_may_be_a_date(value, at):
    cluster, node, _ = running()
    cluster.change_node(node, labels={"tutti.dev/maintenance": value})
    cluster.advance(1)
    assert cluster.world.nodes.health[node].maintenance_at == at


@pytest.mark.parametrize("value", ["2027-02-30", "1803880800000", "06.00", "2h", "2027-03-01T06-30"])
def test_a_time_that_cannot_be_read_is_named_and_stops_nothing(value):
    cluster, node, _ = running()
    cluster.change_node(node, labels={"tutti.dev/maintenance": value})
    cluster.advance(600)
    health = cluster.world.nodes.health[node]
    assert health.state == "Suspect" and f"tutti.dev/maintenance={value} cannot be read" in health.message
    assert cluster.status("a").attempt == 1 and not warned(cluster)
    cluster.change_node(node, labels={})
    cluster.advance(1)
    assert not cluster.world.nodes.health


@pytest.mark.parametrize("value", ["false", "False", "no", "0"])
def test_a_denial_announces_nothing_unless_it_is_the_signal(value):
    cluster, node, _ = running()
    labels = {"tutti.dev/maintenance": value}
    cluster.change_node(node, labels=labels)
    cluster.advance(600)
    assert cluster.status("a").attempt == 1 and not cluster.world.nodes.health
    signals = HealthSignals(maintenance=parse_maintenance(f"tutti.dev/maintenance={value}"))
    labelled = replace(cluster.world.simulator.nodes[node], labels=labels)
    assert list(signals.announcements_of(labelled).values()) == [0]
