"""Failures of gangs that are, and are not, held against a node."""

from dataclasses import replace

import pytest

from tests.support.virtual import VirtualCluster, gpu_nodes
from tutti.model.node_health import NodeHealthSpec, NodeState
from tutti.model.phases import Phase
from tutti.model.pods import PodPhase, Progress, Trouble

HOUR, DAY = 3600, 86400


def stuck(when, **progress):
    return lambda pod: (
        replace(pod, phase=PodPhase.PENDING, progress=Progress(**progress)) if when(pod) else pod
    )


def run_and_delete(cluster, name, **options):
    cluster.submit(name, 2, gpus=1, grace_period="1m", backoff="1s", **options)
    cluster.advance(600)
    nodes = cluster.nodes(name)
    cluster.delete(name)
    cluster.advance(1)
    return nodes


def state(cluster, node="n0"):
    return cluster.node_health(node).status.state


def with_suspect_n0():
    cluster = VirtualCluster(*gpu_nodes(2, 8))
    cluster.on_start = stuck(lambda pod: pod.node == "n0")
    assert run_and_delete(cluster, "a") == {"n1"} and state(cluster) is NodeState.HEALTHY
    assert run_and_delete(cluster, "b") == {"n1"} and state(cluster) is NodeState.SUSPECT
    cluster.on_start = lambda pod: pod
    return cluster


def test_two_gangs_make_a_node_suspect_through_a_restart_and_it_is_used_last():
    cluster = with_suspect_n0()
    cluster.restart()
    cluster.submit("small", 2, gpus=1)
    assert cluster.nodes("small") == {"n1"}
    cluster.submit("large", 8, gpus=1)
    assert cluster.nodes("large") == {"n0", "n1"}
    assert [strike.gang for strike in cluster.node_health("n0").status.strikes] == ["default/a", "default/b"]


def test_strikes_fade_and_are_forgotten():
    cluster = with_suspect_n0()
    cluster.advance(29 * HOUR)
    assert state(cluster) is NodeState.SUSPECT
    cluster.advance(2 * HOUR)
    assert state(cluster) is NodeState.HEALTHY and run_and_delete(cluster, "c") == {"n0"}
    cluster.advance(13 * DAY)
    assert cluster.node_health("n0").status.strikes == ()


def test_cleared_strikes_stay_away_though_their_gangs_still_name_them():
    cluster = VirtualCluster(*gpu_nodes(2, 8))
    cluster.on_start = stuck(lambda pod: pod.node == "n0")
    smallest_node = {"preferred": "kubernetes.io/hostname"}
    for name in "ab":
        cluster.submit(name, 2, gpus=1, grace_period="1m", backoff="1s", topology=smallest_node)
        cluster.advance(600)
    assert state(cluster) is NodeState.SUSPECT
    cluster.put(("NodeHealth", "n0"), replace(cluster.node_health("n0"), spec=NodeHealthSpec(clear="x")))
    cluster.advance(1)
    cluster.restart()
    cluster.advance(1)
    assert state(cluster) is NodeState.HEALTHY and cluster.node_health("n0").status.strikes == ()


def test_one_gang_that_keeps_failing_gives_one_strike():
    cluster = VirtualCluster(*gpu_nodes(2, 1))
    cluster.on_start = stuck(lambda pod: True)
    cluster.submit("a", 2, gpus=2, min_member=1, grace_period="1m", backoff="1s")
    cluster.advance(HOUR)
    assert cluster.status("a").retries == 3 and len(cluster.node_health("n0").status.strikes) == 1


@pytest.mark.parametrize(
    ("progress", "retries"),
    [
        ({"waiting": Trouble("ImagePullBackOff", "")}, 0),
        ({"waiting": Trouble("ContainerCreating", ""), "sandbox_ready": True}, 0),
        ({"waiting": Trouble("CreateContainerConfigError", "")}, 0),
        ({"waiting": Trouble("CrashLoopBackOff", ""), "crashing": True, "exit_codes": (1,)}, 0),
        ({}, 1),
    ],
)
def test_what_fails_everywhere_condemns_no_node(progress, retries):
    cluster = VirtualCluster(*gpu_nodes(2, 2, 2, 2))
    cluster.on_start = stuck(lambda pod: True, **progress)
    for name in "abcd":
        assert not run_and_delete(cluster, name, max_retries=retries)
    assert not any(cluster.node_health(f"n{i}").status.strikes for i in range(4))


def test_a_replacement_avoids_the_node_and_only_the_first_rank_to_fail_strikes():
    cluster = VirtualCluster(*gpu_nodes(1, 1, 1, 1, 1))
    job = cluster.submit("a", 3, gpus=1)
    first, second, _ = cluster.running("a")
    job.frozen = True
    cluster.fail("a", first)
    cluster.advance(5)
    job.frozen = False
    cluster.fail("a", second)
    cluster.advance(5)
    assert len(cluster.running("a")) == 3 and cluster.nodes("a").isdisjoint({first.node, second.node})
    assert [len(cluster.node_health(pod.node).status.strikes) for pod in (first, second)] == [1, 0]
    assert (cluster.status("a").phase, cluster.status("a").attempt) == (Phase.RUNNING, 1)


def test_the_first_replacement_already_goes_elsewhere():
    cluster = VirtualCluster(*gpu_nodes(2, 8))
    cluster.submit("a", 2, gpus=1)
    cluster.fail("a", cluster.running("a")[0])
    cluster.advance(5)
    assert sorted(pod.node for pod in cluster.running("a")) == ["n0", "n1"]
