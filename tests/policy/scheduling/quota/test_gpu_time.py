"""Budgets, and past use in the fair share. The virtual cluster starts on Friday 2027-01-15 at 08:00 UTC."""

from dataclasses import replace

import pytest

from tests.support.objects import GPU, manifest, pod, queue
from tests.support.sharing import HOUR, advice, condition, either_kind
from tests.support.virtual import START, VirtualCluster, gpu_nodes, value_of
from tutti.model.outages import Outages
from tutti.model.queue_rules import EarlierSpending
from tutti.policy.planner.events import OutagesChanged, SpendingRead

DAILY = {"gpuHours": 16, "period": "Day"}


def edit(cluster, raw):
    """Change a Queue's spec and keep its status, as the API server does."""
    name = raw["metadata"]["name"]
    cluster.put(("Queue", name), replace(value_of(raw), status=cluster.queue_status(name)))
    cluster.advance(2)


@either_kind
def test_a_spent_budget_holds_new_gangs_until_the_next_period_and_stops_none(dra, resource, want):
    queues = [queue("dept", budget=DAILY), queue("a", parent="dept"), queue("b", parent="dept")]
    cluster = VirtualCluster(*gpu_nodes(8, 8, dra=dra), *queues)
    first = cluster.submit("first", 8, queue="a", runs=3 * HOUR, **want)
    cluster.advance(2 * HOUR - 60)
    cluster.submit("in-time", 1, queue="b", runs=10, **want)
    assert cluster.running("in-time") and condition(cluster, "dept", "WithinBudget").status == "True"
    cluster.advance(65)
    late = cluster.submit("late", 1, queue="b", **want)
    assert cluster.status("late").reason == "BudgetExhausted"
    assert cluster.status("late").message == (
        "Queue dept has spent its budget of 16 GPU-hours for this day; the next day begins at "
        "2027-01-16T00:00:00Z. Its queue, b, is a part of dept."
    )
    assert condition(cluster, "dept", "WithinBudget").status == "False"
    assert advice(cluster, "late")["HigherBudget"].facts == {"queue": "dept", "gpuHours": 19}
    cluster.delete_pod(first, cluster.running("first")[0])
    cluster.advance()
    assert len(cluster.running("first")) == 8
    cluster.advance(15 * HOUR)
    assert late.starts == [pytest.approx(START + 16 * HOUR)]


def test_what_is_spent_outlasts_a_deletion_and_a_restart_and_is_not_written_meanwhile():
    cluster = VirtualCluster(*gpu_nodes(8), queue("q", budget={"gpuHours": 100}))
    cluster.submit("first", 8, gpus=1, queue="q")
    cluster.advance(10)
    stored = cluster.queue_status("q")
    cluster.advance(5 * HOUR)
    cluster.restart()
    cluster.advance(5 * HOUR - 10)
    assert cluster.queue_status("q") is stored
    cluster.delete("first")
    cluster.advance(HOUR)
    cluster.restart()
    edit(cluster, queue("q", budget={"gpuHours": 79}))
    assert cluster.queue_status("q").gpu_time.spent_gpu_hours == pytest.approx(80, abs=0.01)
    cluster.submit("second", 1, gpus=1, queue="q")
    assert cluster.status("second").reason == "BudgetExhausted"


def test_a_gang_that_goes_while_the_operator_is_down_is_counted_until_it_went_down():
    cluster = VirtualCluster(*gpu_nodes(8), queue("q", budget={"gpuHours": 100}))
    cluster.submit("gone", 6, gpus=1, queue="q")
    cluster.submit("stays", 2, gpus=1, queue="q")
    cluster.advance(HOUR)
    cluster.delete("gone")
    cluster.now += 10 * HOUR
    cluster.restart()
    cluster.post(OutagesChanged(Outages().plus(START + HOUR, cluster.now)))
    cluster.advance(2)
    cluster.delete("stays")
    cluster.advance(2)
    assert cluster.queue_status("q").gpu_time.spent_gpu_hours == pytest.approx(6 + 2 * 11, abs=0.01)


def test_what_history_has_from_before_the_budget_is_added_once():
    cluster = VirtualCluster(*gpu_nodes(8), queue("q", budget=DAILY))
    cluster.advance(2)
    earlier = EarlierSpending("q", START - 8 * HOUR, cluster.queue_status("q").gpu_time.spent_since, 10)
    for _ in range(2):
        cluster.post(SpendingRead(earlier))
        cluster.advance(2)
    count = cluster.queue_status("q").gpu_time
    assert (count.spent_since, count.spent_gpu_hours) == (START - 8 * HOUR, 10)


def test_the_ordinary_pods_of_a_namespace_spend_its_queues_budget():
    namespace = manifest("v1", "Namespace", "default", labels={"tutti.dev/queue": "q"})
    cluster = VirtualCluster(
        *gpu_nodes(8, 8), namespace, queue("q", budget=DAILY), pod("plain", gpus=8, nodeName="n0")
    )
    cluster.advance(2 * HOUR + 1)
    cluster.submit("train", 1, gpus=1)
    assert cluster.status("train").reason == "BudgetExhausted"


def test_a_gang_starts_on_the_room_that_was_freed_for_it_though_the_budget_ran_out_meanwhile():
    owner = queue("owner", guaranteed={GPU: 8}, budget={"gpuHours": 1})
    cluster = VirtualCluster(*gpu_nodes(8), owner, queue("other", noticeSeconds=0), termination=600)
    cluster.submit("small", 1, gpus=1, queue="owner")
    cluster.submit("borrower", 7, gpus=1, queue="other", preemptible=True)
    cluster.advance(HOUR - 300)
    cluster.submit("back", 7, gpus=1, queue="owner")
    cluster.advance(700)
    assert condition(cluster, "owner", "WithinBudget").status == "False" and cluster.running("back")


def after_a_busy_day(half_life, **options):
    """Queue a has had the whole cluster for a day. Then a and, later, b each submit a gang for all of it."""
    cluster = VirtualCluster(*gpu_nodes(8), queue("a", noticeSeconds=0), queue("b", noticeSeconds=0))
    cluster.world.usage_half_life = half_life
    cluster.submit("busy", 8, gpus=1, queue="a", runs=24 * HOUR)
    cluster.advance(24 * HOUR + 2)
    cluster.restart()
    cluster.world.usage_half_life = half_life
    cluster.submit("blocker", 8, gpus=1)
    for name in "ab":
        cluster.advance(10)
        cluster.submit(name, 8, gpus=1, queue=name, **options)
    return cluster


@pytest.mark.parametrize(("half_life", "first"), [(0, "a"), (24 * HOUR, "b")])
def test_past_use_decides_who_goes_first_also_after_a_restart(half_life, first):
    cluster = after_a_busy_day(half_life)
    cluster.finish("blocker")
    cluster.advance(2)
    assert [name for name in "ab" if cluster.running(name)] == [first]


def test_past_use_halves_in_the_half_life():
    cluster = after_a_busy_day(24 * HOUR)
    assert cluster.queue_status("a").gpu_time.recent_gpus == pytest.approx(4, abs=0.01)
    cluster.advance(24 * HOUR)
    for name in ("b", "blocker"):
        cluster.delete(name)
    cluster.advance(2)
    assert cluster.queue_status("a").gpu_time.recent_gpus == pytest.approx(2, abs=0.01)


def test_a_queue_that_has_used_more_evicts_nobody_for_its_share_until_that_has_evened_out():
    cluster = after_a_busy_day(24 * HOUR)
    for name in "ab":
        cluster.delete(name)
    for name in "ab":
        for index in range(4):
            cluster.submit(f"{name}{index}", 2, gpus=1, queue=name, preemptible=True)
    cluster.finish("blocker")
    cluster.advance(HOUR)
    assert sum(len(cluster.running(f"b{index}")) for index in range(4)) == 6 and not cluster.evicted()
    cluster.advance(7 * 24 * HOUR)
    assert [name[0] for name in cluster.evicted()] == ["b"]


def test_a_suggested_budget_is_not_spent_by_the_time_that_it_is_set():
    cluster = VirtualCluster(*gpu_nodes(8, 8), queue("q", budget={"gpuHours": 4}))
    cluster.submit("running", 8, gpus=1, queue="q")
    cluster.advance(HOUR - 10)
    cluster.submit("waiting", 1, gpus=1, queue="q")
    hours = advice(cluster, "waiting")["HigherBudget"].facts["gpuHours"]
    cluster.advance(600)
    edit(cluster, queue("q", budget={"gpuHours": hours}))
    assert cluster.running("waiting")


def test_a_spent_budget_stays_spent_while_the_parent_is_missing():
    cluster = VirtualCluster(*gpu_nodes(8), queue("dept"), queue("q", parent="dept", budget=DAILY))
    cluster.submit("first", 8, gpus=1, queue="q", runs=3 * HOUR)
    cluster.advance(4 * HOUR)
    cluster.submit("late", 1, gpus=1, queue="q")
    cluster.remove("Queue", "dept")
    cluster.advance(10)
    cluster.apply(queue("dept"))
    cluster.advance(10)
    assert cluster.status("late").reason == "BudgetExhausted"
