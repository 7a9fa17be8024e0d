"""`status.estimatedStart`: what it takes account of, when it is absent, and what it costs in writes."""

import pytest

from tests.support.objects import GPU, pod, priority_class, queue, reservation
from tests.support.virtual import DRA_GPU, START, VirtualCluster, gpu_nodes
from tutti.policy.scheduling import tuning

HOUR = 3600
MIDNIGHT = START + 16 * HOUR


def timed(cluster, name, size, hours, **options):
    options = {"gpus": 1} | options if "template" not in options else options
    return cluster.submit(name, size, expected_duration=f"{hours}h", runs=hours * HOUR, **options)


def estimates(cluster, *names):
    """In hours from the start. An estimate is up to a minute late, and a stop may take as long again."""
    cluster.advance(15)
    starts = (cluster.status(name).estimated_start for name in names)
    return [start and pytest.approx((start - START - 60) / HOUR, abs=60 / HOUR) for start in starts]


def test_the_gangs_ahead_and_backfill_count():
    cluster = VirtualCluster(*gpu_nodes(8))
    for name, size, hours in [("a", 4, 1), ("b", 4, 3), ("large", 8, 2), ("long", 4, 5), ("short", 4, 1)]:
        timed(cluster, name, size, hours)
    assert estimates(cluster, "a", "large", "long", "short") == [None, 3, 5, 1]
    cluster.advance(HOUR)
    assert cluster.running("short") and cluster.status("short").estimated_start is None


def test_a_parents_limit_and_max_runtime_count():
    queues = queue("dept", limit={GPU: "4"}, maxRuntime="2h"), queue("a", parent="dept")
    cluster = VirtualCluster(*gpu_nodes(16), *queues)
    for name in ("first", "second", "third"):
        cluster.submit(name, 4, gpus=1, queue="a", terminationGracePeriodSeconds=5)
    assert estimates(cluster, "second", "third") == [2, 4]


def test_a_gang_that_a_reservation_evicts_comes_back_ahead_of_later_ones():
    cluster = VirtualCluster(*gpu_nodes(8), queue("team"))
    cluster.apply(reservation("work", START + HOUR, START + 3 * HOUR, queues=["team"]))
    timed(cluster, "guest", 8, 4, preemptible=True)
    timed(cluster, "later", 8, 2)
    timed(cluster, "own", 8, 1, queue="team")
    assert estimates(cluster, "own", "later") == [1, 7]


@pytest.mark.parametrize("dra", [False, True])
def test_a_budget_that_will_be_spent_counts(dra):
    budget = {"gpuHours": 12, "period": "Day"}
    cluster = VirtualCluster(*gpu_nodes(8, dra=dra), queue("q", budget=budget))
    for name in ("first", "second", "third"):
        timed(cluster, name, 8, 1, queue="q", **({"template": "gpu1"} if dra else {}))
    assert estimates(cluster, "second", "third") == [1, (MIDNIGHT - START) / HOUR]


def test_a_borrowing_window_counts():
    nights = {"guaranteed": {DRA_GPU: "2"}, "borrowingWindows": [{"from": "22:00", "to": "06:00"}]}
    cluster = VirtualCluster(*gpu_nodes(8, dra=True), queue("q", **nights))
    cluster.submit("a", 8, template="gpu1", queue="q", preemptible=True)
    assert estimates(cluster, "a") == [14]


@pytest.mark.parametrize("holder", ["gang", "pod"])
def test_what_gives_no_duration_gives_no_estimate(holder):
    cluster = VirtualCluster(*gpu_nodes(8))
    if holder == "gang":
        cluster.submit("unknown", 4, gpus=1)
    else:
        cluster.apply(pod("unknown", gpus=4, nodeName="n0"))
    timed(cluster, "known", 4, 1)
    timed(cluster, "small", 4, 1)
    timed(cluster, "large", 8, 1)
    timed(cluster, "huge", 16, 1)
    assert estimates(cluster, "small", "large", "huge") == [1, None, None]


def test_nothing_is_estimated_beyond_a_preemption():
    cluster = VirtualCluster(*gpu_nodes(8), priority_class("high", 10))
    timed(cluster, "victim", 4, 9, preemptible=True)
    timed(cluster, "other", 4, 1)
    timed(cluster, "urgent", 8, 1, priority_class_name="high")
    timed(cluster, "later", 8, 1)
    assert estimates(cluster, "later") == [None]


def test_an_overrun_withdraws_the_estimate():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit("late", 8, gpus=1, expected_duration="1h")
    cluster.submit("a", 8, gpus=1)
    assert estimates(cluster, "a") == [1]
    cluster.advance(HOUR)
    assert cluster.status("a").estimated_start is None


def test_an_estimate_does_not_outlive_its_attempt():
    cluster = VirtualCluster(*gpu_nodes(8), priority_class("high", 10))
    timed(cluster, "first", 8, 1)
    timed(cluster, "a", 8, 1, preemptible=True)
    assert estimates(cluster, "a") == [1]
    cluster.advance(START + HOUR + 0.1 - cluster.now)
    shown = []
    cluster.after_each_pass = lambda: shown.append(cluster.status("a").estimated_start)
    cluster.submit("urgent", 8, gpus=1, priority_class_name="high")
    cluster.advance(10)
    assert cluster.evicted() == {"a"} and not any(shown)


def test_a_spent_budget_of_steps_leaves_the_later_gangs_without_one(monkeypatch):
    monkeypatch.setattr(tuning, "ESTIMATE_STEPS", 1000)
    cluster = VirtualCluster(*gpu_nodes(8))
    for number in range(20):
        timed(cluster, f"g{number}", 8, 1)
    assert estimates(cluster, "g1", "g19") == [1, None]


def test_time_restarts_and_unrelated_changes_cost_no_writes():
    cluster = VirtualCluster(*gpu_nodes(8))
    for name in "abcd":
        timed(cluster, name, 8, 5)
    before = estimates(cluster, *"bcd")
    cluster.advance(60)
    writes, passes = cluster.status_writes, []
    cluster.after_each_pass = lambda: passes.append(cluster.now)
    cluster.advance(HOUR)
    assert len(passes) == 1
    cluster.restart()
    cluster.advance(HOUR)
    cluster.apply(priority_class("unused", 1))
    cluster.advance(HOUR)
    assert cluster.status_writes == writes and before == [5, 10, 15]
