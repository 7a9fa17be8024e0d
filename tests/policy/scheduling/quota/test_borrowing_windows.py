"""Borrowing windows. The virtual cluster starts on Friday 2027-01-15 at 08:00 UTC."""

from dataclasses import replace

import pytest

from tests.support.guides import ROOT
from tests.support.objects import GPU, node, priority_class, queue
from tests.support.sharing import HOUR, advice, either_kind, flavor, models
from tests.support.virtual import START, VirtualCluster, gpu_nodes, role
from tutti.cluster.files import read_documents

NIGHT = [{"from": "22:00", "to": "06:00"}]
OPENS, CLOSES = START + 14 * HOUR, START + 22 * HOUR


def at_night(*manifests, **options):
    cluster = VirtualCluster(*manifests, **options)
    cluster.advance(OPENS - START + 60)
    return cluster


def night_queue(name="q", **spec):
    return queue(name, **{"guaranteed": {GPU: 4}, "borrowingWindows": NIGHT, "noticeSeconds": 300, **spec})


@either_kind
def test_a_borrower_runs_each_night_and_is_gone_by_morning(dra, resource, want):
    cluster = VirtualCluster(*gpu_nodes(8, dra=dra), night_queue(guaranteed={resource: 2}), termination=30)
    job = cluster.submit("train", 6, queue="q", preemptible=True, **want)
    assert cluster.status("train").reason == "QuotaExceeded"
    assert cluster.status("train").message.endswith(
        "has 2 left of its guarantee of 2. "
        "It may borrow only in a window, and the next opens at 2027-01-15T22:00:00Z."
    )
    suggestions = advice(cluster, "train")
    assert suggestions["HigherGuarantee"].facts == {"queue": "q", "guaranteed": {resource: "6"}}
    assert suggestions["NoBorrowingWindows"].starts
    cluster.advance(CLOSES - START - 200)
    notice = cluster.status("train").notice
    assert notice.cause == "WindowClosed" and notice.evict_at - notice.notified_at == pytest.approx(300)
    cluster.restart()
    cluster.advance(200)
    assert not any(pod.node for pod in job.pods.values())
    cluster.advance(24 * HOUR)
    assert job.starts == [OPENS, OPENS + 24 * HOUR] and len(job.evictions) == 2


def test_only_what_is_beyond_the_guarantee_leaves_and_surplus_pods_go_first():
    cluster = at_night(*gpu_nodes(8, 8), night_queue(guaranteed={GPU: 8}))
    cluster.submit("elastic", 6, gpus=1, min_member=2, queue="q", preemptible=True)
    cluster.submit("older", 3, gpus=1, queue="q", preemptible=True)
    cluster.submit("newer", 4, gpus=1, queue="q", preemptible=True)
    cluster.submit("fixed", 2, gpus=1, queue="q")
    cluster.submit("no-gpus", 2, cpu="1", queue="q", preemptible=True)
    cluster.advance(12 * HOUR)
    sizes = {name: len(cluster.running(name)) for name in cluster.jobs}
    assert sizes == {"elastic": 3, "older": 3, "newer": 0, "fixed": 2, "no-gpus": 2}
    assert cluster.evicted() == {"newer"}


def test_a_gang_that_cannot_be_evicted_borrows_only_if_its_time_limit_ends_first():
    cluster = at_night(*gpu_nodes(8, 8), night_queue())
    cluster.submit("promises", 6, gpus=1, queue="q", expected_duration="1h")
    cluster.submit("limited", 6, gpus=1, queue="q", max_runtime="7h")
    assert "Only a preemptible gang may borrow in its windows" in cluster.status("promises").message
    assert cluster.running("limited") and advice(cluster, "promises")["Preemptible"].starts


def test_no_borrower_starts_once_it_is_too_late_for_its_notice():
    cluster = at_night(*gpu_nodes(8), night_queue())
    cluster.advance(CLOSES - cluster.now - 200)
    cluster.submit("late", 6, gpus=1, queue="q", preemptible=True)
    cluster.submit("short", 6, gpus=1, queue="q", preemptible=True, expected_duration="1m", runs=60)
    assert "closes too soon, and the next opens at 2027-01-16T22:00:00Z" in cluster.status("late").message
    cluster.advance(HOUR)
    assert cluster.status("short").phase == "Succeeded" and not cluster.evicted()


def test_a_queue_with_no_guarantee_runs_only_in_its_parents_windows():
    cluster = VirtualCluster(*gpu_nodes(8), queue("dept", borrowingWindows=NIGHT), queue("a", parent="dept"))
    job = cluster.submit("train", 1, gpus=1, queue="a", preemptible=True)
    assert "queue dept is guaranteed none" in cluster.status("train").message
    cluster.advance(24 * HOUR)
    assert job.starts == [OPENS] and not cluster.running("train")


def test_by_day_a_queue_keeps_to_the_flavor_that_it_is_guaranteed():
    team = night_queue(guaranteed=None, flavors=[flavor("l40s", guaranteed={GPU: 8})])
    cluster = VirtualCluster(*models(h100=[4, 4], l40s=[8]), team)
    cluster.submit("either", 4, gpus=1, queue="q", preemptible=True)
    job = cluster.submit("fast", 4, gpus=1, queue="q", preemptible=True, nodeSelector={"model": "h100"})
    assert cluster.nodes("either") == {"l40s-0"} and cluster.status("fast").reason == "QuotaExceeded"
    assert advice(cluster, "fast")["NoBorrowingWindows"].starts
    cluster.advance(60)
    assert OPENS <= cluster.status("fast").estimated_start <= OPENS + 60
    cluster.advance(24 * HOUR)
    assert job.starts == [OPENS] and cluster.evicted() == {"fast"}


def test_a_window_that_is_taken_away_gives_the_whole_notice_and_one_that_is_extended_withdraws_it():
    cluster = at_night(*gpu_nodes(8), night_queue())
    cluster.submit("train", 6, gpus=1, queue="q", preemptible=True)
    cluster.apply(night_queue(borrowingWindows=[{"days": ["Mon"]}]))
    cluster.advance(290)
    assert cluster.running("train") and cluster.status("train").notice
    cluster.apply(night_queue())
    cluster.advance(HOUR)
    assert not cluster.evicted() and cluster.status("train").notice is None


def test_a_dry_run_names_the_borrower_and_leaves_it_whole():
    cluster = at_night(*gpu_nodes(8), night_queue(evictionMode="DryRun"))
    job = cluster.submit("train", 6, gpus=1, queue="q", preemptible=True)
    cluster.advance(10 * HOUR)
    cluster.delete_pod(job, cluster.running("train")[0])
    cluster.advance(60)
    notice = cluster.status("train").notice
    assert (notice.cause, notice.evict_at, len(cluster.running("train"))) == ("WindowClosed", None, 6)


def test_nobody_is_evicted_for_a_borrower_whose_window_is_about_to_close():
    cluster = at_night(*gpu_nodes(8), night_queue(guaranteed=None), queue("other"))
    for index in range(2):
        cluster.submit(f"other{index}", 4, gpus=1, queue="other", preemptible=True)
    cluster.advance(CLOSES - cluster.now - 600)
    cluster.submit("late", 4, gpus=1, queue="q", preemptible=True)
    cluster.advance(HOUR)
    assert not cluster.evicted()
    cluster.advance(16 * HOUR)
    assert cluster.running("late")


def test_in_the_manuals_example_product_has_the_idle_h100s_from_ten_to_six_in_berlin():
    queues = read_documents(ROOT / "examples/three-teams/queues.yaml")
    cluster = VirtualCluster(*models(h100=[8, 8], l40s=[8, 8]), *queues)
    job = cluster.submit(
        "night", 16, gpus=1, queue="product", preemptible=True, nodeSelector={"model": "h100"}
    )
    cluster.advance(CLOSES - HOUR - START)
    assert job.starts == [OPENS - HOUR] and cluster.evicted() == {"night"} and not cluster.running("night")


def test_when_a_parents_window_closes_the_child_that_borrows_leaves_and_not_the_latest_gang():
    teams = (queue(name, parent="dept", guaranteed={GPU: 4}) for name in "ab")
    cluster = at_night(*gpu_nodes(8, 8), queue("dept", borrowingWindows=NIGHT), *teams)
    cluster.submit("borrower", 8, gpus=1, queue="a", preemptible=True)
    cluster.submit("guaranteed", 4, gpus=1, queue="b", preemptible=True)
    cluster.advance(10 * HOUR)
    assert cluster.evicted() == {"borrower"} and cluster.running("guaranteed")


def test_by_day_siblings_share_their_parents_guarantee_fairly():
    teams = (queue(name, parent="dept") for name in "ab")
    cluster = VirtualCluster(*gpu_nodes(4), night_queue("dept"), *teams)
    for name in ("a1", "a2", "b1"):
        cluster.submit(name, 2, gpus=1, queue=name[0], preemptible=True)
    cluster.advance(HOUR)
    assert cluster.running("b1") and len(cluster.evicted()) == 1


def test_an_elastic_gang_gives_up_whole_segments_whichever_of_its_pods_came_last():
    racks = (node(f"n{index}", gpus=4, labels={"rack": f"r{index}"}) for index in range(3))
    cluster = at_night(*racks, night_queue(guaranteed={GPU: 6}))
    workers = replace(role("worker", 12, gpus=1), index_label="tutti.dev/index")
    topology = {"segment": {"label": "rack", "size": 4}}
    job = cluster.submit("a", roles=[workers], min_member=4, queue="q", preemptible=True, topology=topology)
    cluster.delete_pod(job, next(pod for pod in cluster.running("a") if pod.labels["tutti.dev/index"] == "0"))
    cluster.advance(10 * HOUR)
    assert len(cluster.running("a")) == 4 and not cluster.evicted()


@pytest.mark.parametrize(("seconds_left", "starts"), [(HOUR + 10, False), (HOUR + 60, True)])
def test_a_time_limit_counts_with_the_time_to_stop_and_nobody_leaves_in_its_place(seconds_left, starts):
    cluster = at_night(*gpu_nodes(8, 8), night_queue(), termination=30)
    staying = cluster.submit("guaranteed", 4, gpus=1, queue="q", preemptible=True)
    cluster.advance(CLOSES - cluster.now - seconds_left)
    limited = cluster.submit("limited", 8, gpus=1, queue="q", max_runtime="1h")
    cluster.advance(HOUR - 100)
    assert cluster.status("guaranteed").notice is None
    cluster.advance(HOUR)
    assert bool(limited.starts) == starts and not staying.evictions


@pytest.mark.parametrize(("seconds_left", "evicted"), [(660, set()), (HOUR, {"low", "urgent"})])
def test_a_borrower_preempts_only_while_its_window_leaves_it_time_to_run(seconds_left, evicted):
    cluster = at_night(*gpu_nodes(8), night_queue(), priority_class("high", 10), termination=30)
    cluster.submit("low", 4, gpus=1, queue="q", preemptible=True)
    cluster.advance(CLOSES - cluster.now - seconds_left)
    cluster.submit("urgent", 8, gpus=1, queue="q", preemptible=True, priority_class_name="high")
    cluster.advance(2 * HOUR)
    assert cluster.evicted() == evicted


def test_a_parent_that_is_guaranteed_less_than_its_children_evicts_nothing():
    team = queue("a", parent="dept", guaranteed={GPU: 8})
    cluster = VirtualCluster(*gpu_nodes(8), night_queue("dept", guaranteed={GPU: 8}), team)
    cluster.submit("train", 8, gpus=1, queue="a", preemptible=True)
    cluster.apply(night_queue("dept", guaranteed={GPU: 4}))
    cluster.advance(HOUR)
    assert cluster.running("train") and not cluster.evicted()


def test_of_two_rules_that_hold_a_gang_explain_lifts_the_one_that_its_reason_names():
    cluster = VirtualCluster(*gpu_nodes(8), night_queue(budget={"gpuHours": 0}))
    cluster.submit("train", 8, gpus=1, queue="q", preemptible=True)
    suggestions = advice(cluster, "train")
    assert list(suggestions) == ["HigherBudget"]
    assert suggestions["HigherBudget"].then.reason == "QuotaExceeded"


def test_an_elastic_gang_with_min_resources_gives_up_only_its_surplus():
    cluster = at_night(*gpu_nodes(8), night_queue())
    cluster.submit("a", 8, gpus=1, min_member=2, min_resources={GPU: "3"}, queue="q", preemptible=True)
    cluster.advance(10 * HOUR)
    assert len(cluster.running("a")) == 4 and not cluster.evicted()


@pytest.mark.parametrize(
    ("own", "guaranteed", "said", "starts"),
    [
        ({"from": "12:00", "to": "14:00"}, 4, "queues a and dept overlap, and they do not.", []),
        ({"from": "12:00", "to": "23:00"}, 4, "overlap, which is next at 2027-01-15T22:00:00Z.", [OPENS]),
        ({"from": "12:00", "to": "14:00"}, 8, "the next opens at 2027-01-15T12:00:00Z.", [START + 4 * HOUR]),
    ],
)
def test_a_gang_is_told_when_the_windows_of_all_levels_that_it_borrows_in_are_open(
    own, guaranteed, said, starts
):
    team = night_queue("a", parent="dept", borrowingWindows=[own])
    cluster = VirtualCluster(*gpu_nodes(8), night_queue("dept", guaranteed={GPU: guaranteed}), team)
    job = cluster.submit("train", 8, gpus=1, queue="a", preemptible=True)
    assert said in cluster.status("train").message
    cluster.advance(24 * HOUR)
    assert job.starts == starts


def test_a_message_says_when_what_is_left_of_the_guarantee_omits_preemptible_gangs():
    cluster = at_night(*gpu_nodes(8, 8), night_queue())
    cluster.submit("borrower", 8, gpus=1, queue="q", preemptible=True)
    cluster.submit("fixed", 6, gpus=1, queue="q")
    assert "4 left of its guarantee of 4, not counting its preemptible" in cluster.status("fixed").message


def test_a_gang_that_fits_the_guarantee_is_told_that_it_may_start_before_the_window():
    cluster = VirtualCluster(*gpu_nodes(8), night_queue())
    cluster.submit("first", 4, gpus=1, queue="q", runs=HOUR)
    cluster.submit("second", 4, gpus=1, queue="q", preemptible=True)
    assert cluster.status("second").message.endswith("no window once enough of that queue's pods end.")
    cluster.advance(2 * HOUR)
    assert cluster.running("second")
