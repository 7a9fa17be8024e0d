"""With many waiting gangs, a cycle ends once none of the rest could start, and a whole one follows."""

import pytest

from tests.support.objects import GPU, queue
from tests.support.virtual import VirtualCluster, gpu_nodes
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.cycle import Cycle
from tutti.policy.scheduling.quota.queue_status import QueueReporter


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(tuning, "FEW_PENDING_GANGS", 2)
    cluster = VirtualCluster(*gpu_nodes(2, 2), queue("q", noticeSeconds=0), queue("last", limit={GPU: 0}))
    for name in ("first", "second"):
        cluster.submit(name, 2, gpus=1, queue="q", preemptible=True)
    for index in range(6):
        cluster.submit(f"never{index}", 5, gpus=1)
    cluster.submit("last", 2, gpus=1, queue="last")
    cluster.advance(10)
    return cluster


def test_a_gang_at_the_back_starts_at_once(cluster):
    cluster.finish("first")
    cluster.advance(10)
    cluster.apply(queue("last", limit={GPU: 2}))
    cluster.advance(0.01)
    assert cluster.running("last")


def test_a_gang_at_the_back_gets_its_victims_a_second_later_however_much_changes(cluster):
    cluster.apply(queue("q", reclaimable=False), queue("last"))
    cluster.advance(10)
    cluster.apply(queue("q"))
    for index in range(5):
        assert cluster.status("last").reason == "InsufficientCapacity"
        cluster.apply(queue("other", weight=index + 1))
        cluster.advance(0.22)
    assert cluster.status("last").reason == "WaitingForPreemption"


def test_cycles_end_once_capacity_has_settled_and_messages_still_follow_at_their_pace(monkeypatch):
    cluster, cycles, run = VirtualCluster(*gpu_nodes(4)), [], Cycle.run
    cluster.submit("ends", 1, gpus=1)
    cluster.submit("stays", 1, gpus=1)
    for index in range(40):
        cluster.submit(f"waits{index:02}", 4, gpus=1)
    cluster.advance(100)
    before, start = cluster.status("waits39").message, cluster.now
    monkeypatch.setattr(Cycle, "run", lambda *arguments: cycles.append(cluster.now) or run(*arguments))
    cluster.finish("ends")
    cluster.advance(55)
    assert cluster.status("waits39").message == before != cluster.status("waits20").message
    cluster.advance(10)
    assert cluster.status("waits39").message == cluster.status("waits20").message
    assert cycles[-1] <= start + tuning.SETTLED_SECONDS + 1


def test_queues_are_not_looked_at_while_only_messages_change(monkeypatch):
    cluster, looks, inputs = VirtualCluster(*gpu_nodes(4), queue("q")), [], QueueReporter._inputs
    for name in ("ends", "stays"):
        cluster.submit(name, 1, gpus=1, queue="q")
    for index in range(40):
        cluster.submit(f"waits{index:02}", 4, gpus=1, queue="q")
    cluster.advance(100)
    cluster.finish("ends")
    cluster.advance(10)
    writes = cluster.status_writes
    monkeypatch.setattr(QueueReporter, "_inputs", lambda *arguments: looks.append(1) or inputs(*arguments))
    cluster.advance(100)
    assert cluster.status_writes > writes + 20 and not looks
    cluster.delete("waits39")
    cluster.advance(2)
    status = cluster.queue_status("q")
    assert (status.pending, status.running, status.used[GPU]) == (39, 1, "1")
