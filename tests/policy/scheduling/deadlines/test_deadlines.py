"""Evictions at a set time, with a rule that wants node n0 back."""

import math

import pytest

from tests.support.objects import JOB_LABEL, manifest, node, queue
from tests.support.virtual import START, VirtualCluster, gpu_nodes
from tutti.model import names
from tutti.model.phases import Cause, Phase
from tutti.policy.scheduling.deadlines import registry
from tutti.policy.scheduling.deadlines.base import Deadline, DeadlineSource

GONE_BY = START + 86400
# The pods' grace period, and the time that their controller gets to delete them.
LEAVES = GONE_BY - 45


class WantsNode(DeadlineSource):
    """In force while there is a Queue named `rule`."""

    def is_configured(self, world):
        return "rule" in world.queues

    def deadlines(self, context, horizon):
        for gang in context.world.gangs.values() if horizon >= GONE_BY else ():
            if pods := tuple(pod for pod in gang.placed if pod.node == "n0"):
                yield Deadline(gang, GONE_BY, Cause.RESERVED, "Node n0 is wanted.", pods)

    def next_after(self, context, horizon):
        return GONE_BY if horizon < GONE_BY else math.inf


@pytest.fixture(autouse=True)
def _rule(monkeypatch):
    monkeypatch.setattr(registry, "SOURCES", (WantsNode,))


def running(*more, mode="Automatic", preemptible=True, **options):
    """The gang is on n0 and n1. It cannot come back to n0, which is cordoned."""
    own = queue("q", noticeSeconds=120, evictionMode=mode)
    cluster = VirtualCluster(*gpu_nodes(2, 2), own, queue("rule"), *more, termination=30)
    cluster.submit("a", 4, gpus=1, queue="q", preemptible=preemptible, **options)
    cluster.advance(5)
    cluster.change_node("n0", cordoned=True)
    return cluster


def until(cluster, at):
    cluster.advance(at - cluster.now)


def warned(cluster):
    return sum(bool(pod.progress.evict_at) for pod in cluster.running("a"))


def evicted_at(cluster):
    return [record["at"] for record in cluster.jobs["a"].evictions]


@pytest.mark.parametrize("restart", [False, True])
def test_the_notice_ends_in_time_for_the_pods_to_be_gone(restart):
    cluster = running()
    writes = cluster.status_writes
    until(cluster, LEAVES - 121)
    assert cluster.status_writes == writes
    until(cluster, LEAVES - 60)
    assert warned(cluster) == 4 and cluster.status("a").notice.evict_at == LEAVES
    cluster.checkpoint("a")
    if restart:
        cluster.restart()
    until(cluster, GONE_BY)
    status = cluster.status("a")
    assert evicted_at(cluster) == [LEAVES] and not any(pod.node for pod in cluster.jobs["a"].pods.values())
    assert (status.phase, status.retries, status.notice) == (Phase.PENDING, 0, None)
    decisions = [(each.action, each.cause) for each in status.history.decisions if each.cause]
    assert decisions == [("Noticed", "Reserved"), ("Evicted", "Reserved")]


def test_a_notice_that_is_no_longer_wanted_is_withdrawn():
    cluster = running()
    until(cluster, LEAVES - 5)
    cluster.remove("Queue", "rule")
    until(cluster, GONE_BY + 600)
    assert not evicted_at(cluster) and not warned(cluster) and cluster.status("a").notice is None


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_late_notice_is_whole_unless_the_gang_saves(checkpoint):
    cluster = running(mode="Paused")
    until(cluster, GONE_BY)
    assert cluster.status("a").notice is None
    cluster.apply(queue("q", noticeSeconds=120))
    cluster.advance(10)
    if checkpoint:
        cluster.checkpoint("a")
    cluster.advance(200)
    assert evicted_at(cluster) == [GONE_BY + (10 if checkpoint else 120)]


def test_a_dry_run_only_says_what_would_be_evicted():
    cluster = running(mode="DryRun")
    until(cluster, GONE_BY + 600)
    notice = cluster.status("a").notice
    assert (notice.rule, notice.evict_at) == ("Node n0 is wanted.", None)
    assert not evicted_at(cluster) and not warned(cluster)


def test_an_early_approval_does_not_bring_the_eviction_forward():
    cluster = running(mode="Approval")
    until(cluster, LEAVES - 3000)
    assert cluster.status("a").notice.evict_at is None
    cluster.annotate("a", names.APPROVAL, cluster.status("a").notice.id)
    cluster.advance(10)
    cluster.restart()
    until(cluster, LEAVES - 121)
    assert cluster.status("a").notice.evict_at == LEAVES and not warned(cluster)
    cluster.advance(2)
    assert warned(cluster) == 4
    until(cluster, GONE_BY)
    assert evicted_at(cluster) == [LEAVES]


BUDGET = manifest(
    "policy/v1",
    "PodDisruptionBudget",
    "a",
    spec={"selector": {"matchLabels": {JOB_LABEL: "a"}}},
    status={"observedGeneration": 1, "disruptionsAllowed": 3},
)


@pytest.mark.parametrize(
    ("more", "options"), [((), {"preemptible": False}), ((), {"mode": "Approval"}), ((BUDGET,), {})]
)
def test_nothing_is_stopped_that_may_not_be_evicted(more, options):
    cluster = running(*more, **options)
    until(cluster, GONE_BY + 600)
    assert len(cluster.running("a")) == 4 and not evicted_at(cluster) and not warned(cluster)


def test_an_elastic_gang_loses_only_the_pods_that_must_go():
    cluster = running(min_member=2)
    until(cluster, GONE_BY + 600)
    assert cluster.nodes("a") == {"n1"} and cluster.status("a").attempt == 1
    assert evicted_at(cluster) == [LEAVES] and cluster.status("a").notice is None


def test_a_gang_that_ends_just_in_time_is_left_to_do_so():
    cluster = running(expected_duration="86390s", runs=86390)
    until(cluster, GONE_BY)
    assert cluster.status("a").phase is Phase.SUCCEEDED and not evicted_at(cluster)


@pytest.mark.parametrize(("arrives", "cause"), [(-150, "Preempted"), (-60, "Reserved")])
def test_of_a_preemption_and_a_deadline_the_earlier_evicts(arrives, cause):
    cluster = running(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=10))
    until(cluster, LEAVES + arrives)
    cluster.submit("urgent", 2, gpus=1, queue="q", priority_class_name="high")
    until(cluster, GONE_BY)
    assert [record["cause"] for record in cluster.jobs["a"].evictions] == [cause]
    assert len(cluster.running("urgent")) == 2


def test_an_elastic_gang_loses_whole_segments():
    nodes = [node(f"n{i}", gpus=1, labels={"rack": "b" if i < 2 else "a"}) for i in (2, 3, 0, 1)]
    cluster = VirtualCluster(*nodes[:2], queue("rule"))
    topology = {"segment": {"label": "rack", "size": 2}}
    cluster.submit("a", 4, gpus=1, preemptible=True, min_member=2, topology=topology)
    cluster.apply(*nodes[2:])
    cluster.advance(5)
    assert len(cluster.running("a")) == 4
    cluster.change_node("n0", cordoned=True)
    until(cluster, GONE_BY)
    assert cluster.nodes("a") == {"n2", "n3"} and [each["pods"] for each in cluster.jobs["a"].evictions] == [
        2
    ]
