"""Errors that repeat, placements that fail, and what a new leader finds."""

from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.faulty import FaultyCluster
from tests.support.virtual import gpu_nodes, value_of
from tutti.fit.simulator import Simulator
from tutti.model.phases import Phase, Reason
from tutti.model.pods import PodPhase, Trouble
from tutti.policy.lifecycle.lifecycle import Lifecycle
from tutti.policy.planner import steps
from tutti.policy.scheduling.scheduler import Scheduler
from tutti.policy.world import World


def break_method(monkeypatch, owner, name, when, *, afterwards=False):
    """Make a method raise whenever `when` holds for its arguments: at once, or after it has done its work."""
    real = getattr(owner, name)

    def broken(self, *arguments):
        if not when(*arguments):
            return real(self, *arguments)
        if afterwards:
            real(self, *arguments)
        raise ZeroDivisionError

    monkeypatch.setattr(owner, name, broken)


def logging_cluster(*gpus):
    cluster, errors = FaultyCluster(*gpu_nodes(*gpus)), []
    cluster.on_error = errors.append
    return cluster, errors


@pytest.mark.parametrize(
    ("owner", "name", "when", "afterwards"),
    [
        (Simulator, "place", lambda demand, *_: demand.pods[0].gang == "bad", False),
        (World, "begin", lambda placement: placement.gang_uid == "bad", True),
        (World, "_assemble", lambda group: group.name == "bad", False),
        (Simulator, "update", lambda _, new: getattr(new, "gang", "") == "bad", True),
    ],
)
def test_a_gang_that_always_raises_stops_no_other(monkeypatch, owner, name, when, afterwards):
    cluster, errors = logging_cluster(4)
    break_method(monkeypatch, owner, name, when, afterwards=afterwards)
    cluster.submit("bad", 2, gpus=2)
    world = cluster.world
    cluster.submit("good", 2, gpus=2)
    cluster.advance(100)

    assert errors and len(cluster.running("good")) == 2
    assert not cluster.running("bad") and not cluster.world.busy
    assert cluster.world is world, "an error that a rebuild did not cure must not cause another"


def test_a_gang_that_cannot_be_planned_says_so_and_starts_once_it_can(monkeypatch):
    cluster, _ = logging_cluster(4)
    break_method(monkeypatch, Simulator, "place", lambda *_: True)
    cluster.submit("bad", 2, gpus=2)
    assert "Tutti failed to plan this gang" in cluster.status("bad").message

    monkeypatch.undo()
    cluster.advance(31)
    assert len(cluster.running("bad")) == 2


def test_a_gang_that_cannot_be_stepped_stops_no_other(monkeypatch):
    cluster, errors = logging_cluster(4)
    break_method(monkeypatch, Lifecycle, "step", lambda _, gang, *__: gang.uid == "bad")
    cluster.submit("bad", 1, gpus=1)
    cluster.submit("good", 1, gpus=1)
    assert errors and cluster.status("good").phase is Phase.RUNNING

    monkeypatch.undo()
    cluster.advance(6)
    assert cluster.status("bad").phase is Phase.RUNNING


def test_gangs_are_stepped_while_the_scheduler_is_broken(monkeypatch):
    cluster, _ = logging_cluster(4)
    cluster.submit("first", 2, gpus=2, runs=10)
    break_method(monkeypatch, Scheduler, "plan", lambda *_: True, afterwards=True)
    cluster.submit("second", 2, gpus=2)
    cluster.advance(20)
    assert cluster.status("first").phase is Phase.SUCCEEDED
    assert not cluster.running("second") and not cluster.world.in_flight

    monkeypatch.undo()
    cluster.advance(6)
    assert len(cluster.running("second")) == 2


def test_a_rollback_keeps_the_placements_that_were_handed_out(monkeypatch):
    cluster, errors = logging_cluster(4)
    cluster.admission_seconds = 5
    cluster.submit("first", 2, gpus=2)
    once = iter([True])
    break_method(monkeypatch, Scheduler, "plan", lambda *_: next(once, False))
    cluster.submit("second", 2, gpus=2, priority=9)
    cluster.advance(6)

    assert len(errors) == 1
    assert (len(cluster.running("first")), len(cluster.running("second"))) == (2, 0)


def test_placements_that_keep_failing_back_off_and_say_why():
    cluster, tries = FaultyCluster(*gpu_nodes(4)), []
    cluster.is_undone = lambda admission: tries.append(cluster.now) or len(tries) <= 12
    cluster.submit("train", 2, gpus=2)
    cluster.advance(30)
    assert cluster.status("train").reason == Reason.BACKOFF
    assert cluster.status("train").message.endswith("the last because it lost a race.")

    cluster.advance(60)
    assert tries[-1] - tries[-2] == pytest.approx(15)
    assert cluster.status("train").phase is Phase.RUNNING and cluster.status("train").reason is None


@pytest.mark.parametrize(("refused_after", "starts_after"), [(3, 3), (100, 15)])
def test_a_commit_waits_for_a_rival_pod_for_a_bounded_time(refused_after, starts_after):
    cluster, rival = FaultyCluster(*gpu_nodes(4)), value_of(objects.pod("rival", gpus=4))
    cluster.put(("Pod", "rival"), rival)
    job = cluster.submit("train", 2, gpus=2)
    cluster.advance(refused_after)
    cluster.put(("Pod", "rival"), replace(rival, refusal=Trouble("Unschedulable", "no room")))
    cluster.advance(1)

    assert job.starts[0] - job.submitted == pytest.approx(starts_after, abs=0.1)


@pytest.mark.parametrize(("selector", "node", "tries"), [({"team": "b"}, "b0", 2), ({}, "a0", 1)])
def test_the_recheck_follows_a_queue_selector_that_is_edited_during_a_placement(selector, node, tries):
    def queue(node_selector):
        spec = {"namespaceSelector": {}, "nodeSelector": node_selector}
        return {"kind": "Queue", "metadata": {"name": "team"}, "spec": spec}

    nodes = [each for team in "ab" for each in gpu_nodes(2, prefix=team, labels={"team": team})]
    cluster = FaultyCluster(*nodes, queue({"team": "a"}))
    cluster.admission_seconds = 5
    job = cluster.submit("train", 2, gpus=1, queue="team")
    cluster.apply(queue(selector))
    cluster.advance(20)

    assert cluster.nodes("train") == {node}
    assert job.starts == [pytest.approx(job.submitted + 5 * tries, abs=0.5)]


@pytest.mark.parametrize("seen", [True, False], ids=["before the restart", "while no leader runs"])
@pytest.mark.parametrize("mark", [{"evicted": True}, {"deleting": True}], ids=["evicted", "deleted"])
def test_an_interrupted_member_that_exits_with_zero_is_lost_for_a_new_leader_too(mark, seen):
    cluster = FaultyCluster(*gpu_nodes(2))
    cluster.submit("train", 2, gpus=1, grace_period="1m", on_partial_start="Cancel").frozen = True
    cluster.change("train", cluster.running("train")[0], phase=PodPhase.SUCCEEDED, **mark)
    if seen:
        cluster.advance(2)
    cluster.restart()
    cluster.advance(120)

    assert cluster.status("train").phase is Phase.CANCELLED


def test_a_member_that_succeeded_before_its_deletion_still_counts_for_a_new_leader():
    cluster = FaultyCluster(*gpu_nodes(2))
    job = cluster.submit("train", 2, gpus=1, grace_period="1m", on_partial_start="Cancel")
    job.frozen, pod = True, cluster.running("train")[0]
    cluster.change("train", pod, phase=PodPhase.SUCCEEDED)
    cluster.change("train", job.pods[pod.uid], deleting=True)
    cluster.advance(2)
    cluster.restart()
    cluster.advance(120)

    assert cluster.status("train").phase is Phase.RUNNING and cluster.status("train").shortfall is None


def test_a_new_leader_admits_before_it_has_stepped_every_gang_and_forgets_none(monkeypatch):
    monkeypatch.setattr(steps, "_BACKLOG_PER_PASS", 2)
    cluster, stepped, seen = FaultyCluster(*gpu_nodes(8)), set(), []
    for index in range(7):
        cluster.submit(f"running{index}", 1, gpus=1)
    cluster.advance(60)
    cluster.submit("new", 1, gpus=1, settle=False)
    cluster.restart()
    break_method(monkeypatch, Lifecycle, "step", lambda _, gang, *__: stepped.add(gang.uid))
    cluster.after_each_pass = lambda: seen.append((len(stepped), bool(cluster.world.in_flight)))
    cluster.advance(0.01)
    assert seen[0] == (2, True)
    assert stepped == set(cluster.jobs) and cluster.running("new")
