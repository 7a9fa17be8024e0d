"""Queues with parents: limits, guarantees, shares and order at each level, and trees that are wrong."""

import pytest

from tests.support.objects import GPU, priority_class, queue
from tests.support.sharing import advice, condition, either_kind
from tests.support.virtual import VirtualCluster, gpu_nodes


def fill(cluster, name, count, size=1, **options):
    for index in range(count):
        cluster.submit(f"{name}{index}", size, **{"gpus": 1, "queue": name, "preemptible": True, **options})


def held(cluster, name):
    return sum(len(cluster.running(job)) for job, made in cluster.jobs.items() if made.spec.queue == name)


def two_departments(**guarantees):
    """a and b are parts of ab, and x of xy."""
    parents = {"ab": None, "xy": None, "a": "ab", "b": "ab", "x": "xy"}
    return [
        queue(
            name,
            parent=parent,
            noticeSeconds=0,
            guaranteed={GPU: guarantees.get(name)} if name in guarantees else None,
        )
        for name, parent in parents.items()
    ]


@either_kind
def test_a_limit_holds_for_all_descendants_together(dra, resource, want):
    queues = [queue("org", limit={resource: 8}), queue("dept", parent="org"), queue("a", parent="dept")]
    cluster = VirtualCluster(*gpu_nodes(8, 8, dra=dra), *queues)
    cluster.submit("own", 2, queue="dept", **want)
    cluster.submit("first", 4, queue="a", **want)
    cluster.submit("second", 4, queue="a", **want)
    cluster.advance(2)
    assert cluster.status("second").reason == "QuotaExceeded"
    assert (
        "queue org has 2 left of its limit of 8. Its queue, a, is a part of org."
        in cluster.status("second").message
    )
    top = cluster.queue_status("org")
    assert (top.running, top.pending, top.used[resource], cluster.queue_status("a").used[resource]) == (
        2,
        1,
        "6",
        "4",
    )
    assert advice(cluster, "second")["HigherLimit"].facts == {"queue": "org", "limit": {resource: "10"}}
    cluster.finish("own")
    cluster.advance()
    assert cluster.running("second")


def test_small_gangs_of_a_sibling_cannot_use_up_the_limit_that_an_older_gang_waits_for():
    queues = [queue("dept", limit={GPU: 8}), queue("a", parent="dept"), queue("b", parent="dept")]
    cluster = VirtualCluster(*gpu_nodes(8, 8), *queues)
    cluster.submit("first", 6, gpus=1, queue="b")
    cluster.submit("large", 8, gpus=1, queue="a")
    cluster.submit("small", 2, gpus=1, queue="b")
    assert cluster.status("small").reason == "BehindOtherGang"
    cluster.finish("first")
    cluster.advance()
    assert cluster.running("large")


def test_what_a_team_leaves_idle_goes_to_its_sibling_before_another_department():
    cluster = VirtualCluster(*gpu_nodes(8, 8), *two_departments(a=4, b=4, x=8))
    fill(cluster, "x", 16)
    fill(cluster, "a", 12)
    cluster.advance(60)
    assert (held(cluster, "a"), held(cluster, "x")) == (8, 8)
    fill(cluster, "b", 4)
    cluster.advance(60)
    assert (held(cluster, "a"), held(cluster, "b"), held(cluster, "x")) == (4, 4, 8)
    assert len(cluster.evicted()) == 12


def test_a_guarantee_is_met_from_outside_when_a_sibling_holds_what_cannot_be_reclaimed():
    cluster = VirtualCluster(*gpu_nodes(8, 8), *two_departments(a=4, b=4, x=4))
    cluster.submit("fixed", 8, gpus=1, queue="b")
    fill(cluster, "x", 8)
    cluster.submit("owner", 4, gpus=1, queue="a")
    cluster.advance(60)
    assert cluster.running("owner") and held(cluster, "x") == 4


def test_a_gang_that_cannot_be_reclaimed_leaves_a_sibling_its_guarantee_within_their_limit():
    queues = [queue("dept", limit={GPU: 8}), queue("a", parent="dept", guaranteed={GPU: 4}, noticeSeconds=0)]
    cluster = VirtualCluster(*gpu_nodes(8, 8), *queues, queue("b", parent="dept", noticeSeconds=0))
    cluster.submit("fixed", 6, gpus=1, queue="b")
    assert "has 4 left without borrowing" in cluster.status("fixed").message
    cluster.submit("borrower", 8, gpus=1, queue="b", preemptible=True)
    assert cluster.running("borrower")
    cluster.submit("owner", 4, gpus=1, queue="a")
    cluster.advance(30)
    assert cluster.running("owner") and cluster.evicted() == {"borrower"}


def test_a_parents_guarantee_serves_children_that_have_none():
    cluster = VirtualCluster(*gpu_nodes(8), *two_departments(ab=6))
    cluster.submit("outsider", 4, gpus=1, queue="x")
    assert cluster.status("outsider").reason == "QuotaExceeded"
    fill(cluster, "x", 8)
    cluster.submit("owner", 6, gpus=1, queue="a")
    cluster.advance(30)
    assert cluster.running("owner") and held(cluster, "x") == 2
    assert "queue ab stays within its own" in cluster.jobs[min(cluster.evicted())].evictions[0]["rule"]


def test_shares_are_divided_among_departments_first_however_many_teams_they_have():
    cluster = VirtualCluster(*gpu_nodes(8, 8), *two_departments())
    fill(cluster, "a", 16)
    fill(cluster, "b", 16)
    fill(cluster, "x", 16)
    cluster.advance(600)
    assert [held(cluster, name) for name in "abx"] == [4, 4, 8]


def test_free_room_is_given_out_by_the_weights_of_each_level():
    queues = [queue("ab", weight=3), queue("a", parent="ab", weight=2), queue("b", parent="ab"), queue("x")]
    cluster = VirtualCluster(*queues)
    for name in "abx":
        fill(cluster, name, 16, preemptible=False)
    cluster.apply(*gpu_nodes(8, 8))
    cluster.advance(60)
    assert [held(cluster, name) for name in "abx"] == [8, 4, 4]


def test_a_queue_is_as_strict_as_its_ancestors():
    strict = {"maxPriority": 0, "maxRuntime": "1h", "nodeSelector": {"kubernetes.io/hostname": "n1"}}
    queues = [queue("dept", **strict), queue("a", parent="dept", maxRuntime="9h", maxPriority=9000)]
    cluster = VirtualCluster(*gpu_nodes(4, 4), priority_class("high", 1000), *queues)
    cluster.submit("first", 4, gpus=1, queue="a", preemptible=True)
    cluster.submit("urgent", 4, gpus=1, queue="a", priority_class_name="high")
    cluster.advance(3500)
    assert cluster.nodes("first") == {"n1"} and not cluster.running("urgent")
    cluster.apply(queue("dept", state="Closed", **strict))
    cluster.advance(200)
    assert cluster.status("first").reason == "TimeLimit"
    assert cluster.status("urgent").message == "Queue dept is closed and admits nothing new."
    assert advice(cluster, "urgent")["OpenQueue"].facts == {"queue": "dept"}


def test_a_dry_run_of_a_parent_only_reports_evictions_in_its_children():
    queues = [
        queue("dept", evictionMode="DryRun"),
        queue("a", parent="dept"),
        queue("x", guaranteed={GPU: 4}),
    ]
    cluster = VirtualCluster(*gpu_nodes(4), *queues)
    cluster.submit("borrower", 4, gpus=1, queue="a", preemptible=True)
    cluster.submit("owner", 4, gpus=1, queue="x")
    cluster.advance(600)
    assert cluster.running("borrower") and cluster.status("borrower").notice.evict_at is None


@pytest.mark.parametrize(
    ("parent", "reason", "waits_as"),
    [
        ({"parent": "gone"}, "ParentNotFound", "QueueNotFound"),
        ({"parent": "a"}, "ParentCycle", "InvalidSpec"),
        ({"budget": {"gpuHours": 1, "timeZone": "Mars/Olympus"}}, "UnknownTimeZone", "InvalidSpec"),
        ({"nodeSelector": {"kubernetes.io/hostname": "other"}}, "OutsideParent", "InvalidSpec"),
    ],
)
def test_a_broken_tree_admits_nothing_and_exposes_no_gang(parent, reason, waits_as):
    own = queue("a", parent="dept", nodeSelector={"kubernetes.io/hostname": "n0"})
    cluster = VirtualCluster(*gpu_nodes(8), queue("dept", guaranteed={GPU: 8}), own, queue("x"))
    cluster.submit("running", 7, gpus=1, queue="a", preemptible=True)
    cluster.submit("rival", 4, gpus=1, queue="x", preemptible=True)
    cluster.apply(queue("dept", **parent))
    cluster.submit("new", 1, gpus=1, queue="a")
    cluster.advance(600)
    valid = condition(cluster, "a", "Valid")
    assert (valid.status, valid.reason) == ("False", reason)
    assert (cluster.status("new").reason, cluster.status("new").message) == (waits_as, valid.message)
    assert advice(cluster, "new")["NoParent"].facts == {"queue": "a"}
    assert cluster.running("running") and not cluster.evicted()
    cluster.apply(queue("dept", guaranteed={GPU: 8}))
    cluster.advance(2)
    assert cluster.running("new") and condition(cluster, "a", "Valid") is None


@pytest.mark.parametrize("bound", ["guaranteed", "limit"])
def test_children_that_promise_more_than_their_parent_reclaim_nothing(bound):
    children = [queue(name, parent="dept", guaranteed={GPU: 4}) for name in "ab"]
    cluster = VirtualCluster(*gpu_nodes(8), queue("dept", **{bound: {GPU: 6}}), *children, queue("x"))
    cluster.submit("borrower", 8, gpus=1, queue="x", preemptible=True)
    cluster.submit("owner", 4, gpus=1, queue="a")
    cluster.advance(600)
    assert not cluster.evicted()
    for name in ("dept", "a"):
        assert "children are guaranteed 8 nvidia.com/gpu" in condition(cluster, name, "Valid").message
    assert "children are guaranteed 8" in cluster.status("owner").message
    cluster.apply(queue("dept", **{bound: {GPU: 8}}))
    cluster.advance(100)
    assert cluster.running("owner")


def test_nobody_is_evicted_for_a_gang_that_a_waiting_sibling_would_evict_in_turn():
    never = priority_class("never", 0, preemptionPolicy="Never")
    cluster = VirtualCluster(*gpu_nodes(8, 8), *two_departments(a=4, b=4, x=8), never)
    cluster.submit("own", 4, gpus=1, queue="a", preemptible=True)
    fill(cluster, "x", 3, size=4)
    cluster.submit("borrower", 4, gpus=1, queue="a", preemptible=True, settle=False)
    cluster.submit("owner", 4, gpus=1, queue="b", priority_class_name="never")
    cluster.advance(60)
    assert not cluster.evicted()
