"""Quota on the nodes of one kind."""

from collections import Counter

from tests.support.objects import GPU, priority_class, queue, reservation
from tests.support.sharing import advice, condition, either_kind, flavor, models
from tests.support.virtual import START, VirtualCluster

H100 = {"nodeSelector": {"model": "h100"}}


def by_model(cluster, name):
    return Counter(pod.node.partition("-")[0] for pod in cluster.running(name))


@either_kind
def test_a_flavors_limit_sends_gangs_to_other_nodes_or_holds_them(dra, resource, want):
    team = queue("q", flavors=[flavor("h100", limit={resource: 4})])
    cluster = VirtualCluster(*models(dra, h100=[8], l40s=[8]), team)
    cluster.submit("first", 3, queue="q", **H100, **want)
    cluster.submit("either", 4, queue="q", **want)
    cluster.submit("second", 2, queue="q", **H100, **want)
    cluster.advance(2)
    assert by_model(cluster, "either") == {"l40s": 4}
    assert cluster.status("second").reason == "QuotaExceeded"
    assert (
        "on nodes with model=h100, and queue q has 1 left of its limit of 4."
        in cluster.status("second").message
    )
    status = cluster.queue_status("q")
    assert (status.used[resource], status.flavors[0].used) == ("7", {resource: "3"})
    assert not any("@" in name for name in status.used)
    assert advice(cluster, "second")["HigherLimit"].facts == {
        "queue": "q",
        "flavor": "h100",
        "limit": {resource: "5"},
    }
    cluster.finish("first")
    cluster.advance()
    assert by_model(cluster, "second") == {"h100": 2}


@either_kind
def test_a_gang_takes_what_is_left_of_a_flavor_and_the_rest_elsewhere(dra, resource, want):
    team = queue("q", flavors=[flavor("h100", limit={resource: 4})])
    cluster = VirtualCluster(*models(dra, h100=[8], l40s=[8]), team)
    cluster.submit("too-large", 13, queue="q", **want)
    assert cluster.status("too-large").reason == "QuotaExceeded"
    assert advice(cluster, "too-large")["HigherLimit"].facts["limit"] == {resource: "5"}
    cluster.submit("mixed", 12, queue="q", **want)
    assert by_model(cluster, "mixed") == {"h100": 4, "l40s": 8}


def test_an_elastic_gang_grows_up_to_its_flavors_limit():
    cluster = VirtualCluster(*models(h100=[8]), queue("q", flavors=[flavor("h100", limit={GPU: 5})]))
    cluster.submit("elastic", 8, gpus=1, min_member=2, queue="q")
    cluster.advance(60)
    assert len(cluster.running("elastic")) == 5


def test_a_parents_flavor_holds_for_its_children():
    dept = queue("dept", flavors=[flavor("h100", limit={GPU: 4})])
    cluster = VirtualCluster(*models(h100=[8]), dept, queue("a", parent="dept"), queue("b", parent="dept"))
    cluster.submit("first", 3, gpus=1, queue="a")
    cluster.submit("second", 2, gpus=1, queue="b")
    assert "queue dept has 1 left" in cluster.status("second").message


def test_a_node_that_joins_a_flavor_brings_its_pods_with_it():
    cluster = VirtualCluster(
        *models(h100=[4], l40s=[4]), queue("q", flavors=[flavor("h100", limit={GPU: 4})])
    )
    cluster.submit("first", 4, gpus=1, queue="q", nodeSelector={"model": "l40s"})
    cluster.change_node("l40s-0", labels={"model": "h100"})
    cluster.submit("second", 1, gpus=1, queue="q")
    assert cluster.status("second").reason == "QuotaExceeded" and cluster.running("first")


def test_a_gang_that_waits_for_a_flavors_quota_is_not_passed_for_ever():
    cluster = VirtualCluster(*models(h100=[8, 8]), queue("q", flavors=[flavor("h100", limit={GPU: 8})]))
    cluster.submit("first", 6, gpus=1, queue="q")
    cluster.submit("large", 8, gpus=1, queue="q")
    cluster.submit("small", 2, gpus=1, queue="q")
    assert cluster.status("small").reason == "BehindOtherGang"


def test_priority_frees_a_flavors_quota():
    team = queue("q", flavors=[flavor("h100", limit={GPU: 4})], noticeSeconds=0)
    cluster = VirtualCluster(*models(h100=[8], l40s=[4]), team, priority_class("high", 1000))
    cluster.submit("elsewhere", 4, gpus=1, queue="q", preemptible=True, nodeSelector={"model": "l40s"})
    cluster.submit("low", 4, gpus=1, queue="q", preemptible=True)
    cluster.submit("urgent", 4, gpus=1, queue="q", priority_class_name="high", **H100)
    cluster.advance(30)
    assert cluster.running("urgent") and cluster.evicted() == {"low"}


@either_kind
def test_a_guaranteed_flavor_is_only_lent_and_is_reclaimed_there(dra, resource, want):
    owner = queue("owner", flavors=[flavor("h100", guaranteed={resource: 8})])
    other = queue("other", guaranteed={resource: 8}, noticeSeconds=0)
    cluster = VirtualCluster(*models(dra, h100=[8], l40s=[8]), owner, other)
    cluster.submit("fixed", 2, queue="other", **H100, **want)
    assert "without borrowing" in cluster.status("fixed").message
    cluster.submit("own", 8, queue="other", **want)
    cluster.submit("borrower", 8, queue="other", preemptible=True, **want)
    assert (by_model(cluster, "own"), by_model(cluster, "borrower")) == ({"l40s": 8}, {"h100": 8})
    cluster.submit("back", 8, queue="owner", **want)
    cluster.advance(30)
    assert by_model(cluster, "back") == {"h100": 8} and cluster.evicted() == {"borrower"}


def test_a_gang_within_its_flavors_guarantee_is_not_reclaimed():
    owner = queue("owner", flavors=[flavor("h100", guaranteed={GPU: 8})], noticeSeconds=0)
    cluster = VirtualCluster(*models(h100=[8], l40s=[8]), owner, queue("other", guaranteed={GPU: 8}))
    cluster.submit("borrower", 8, gpus=1, queue="owner", preemptible=True, nodeSelector={"model": "l40s"})
    cluster.advance(1000)
    cluster.submit("own", 8, gpus=1, queue="owner", preemptible=True, **H100)
    cluster.submit("rival", 8, gpus=1, queue="other", preemptible=True)
    cluster.advance(600)
    assert cluster.evicted() == {"borrower"} and cluster.running("rival")


def test_a_guarantee_on_one_flavor_reclaims_nothing_on_another():
    owner = queue("owner", flavors=[flavor("h100", guaranteed={GPU: 8})])
    cluster = VirtualCluster(*models(h100=[8], l40s=[8]), owner, queue("other", noticeSeconds=0))
    cluster.submit("there", 8, gpus=1, queue="other", preemptible=True, nodeSelector={"model": "l40s"})
    affinity = {"matchExpressions": [{"key": "model", "operator": "NotIn", "values": ["h100"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [affinity]}}
    cluster.submit("wrong", 8, gpus=1, queue="owner", affinity={"nodeAffinity": required})
    cluster.advance(600)
    assert not cluster.evicted()


def test_a_scarce_flavor_is_shared_fairly_though_other_gpus_are_idle():
    queues = [queue(name, flavors=[flavor("h100", limit={GPU: 8})], noticeSeconds=0) for name in "ab"]
    cluster = VirtualCluster(*models(h100=[8], l40s=[8, 8]), *queues)
    for name in "ab":
        for index in range(4):
            cluster.submit(f"{name}{index}", 2, gpus=1, queue=name, preemptible=True, **H100)
    cluster.advance(600)
    assert Counter(name[0] for name in cluster.jobs if cluster.running(name)) == {"a": 2, "b": 2}
    assert len(cluster.evicted()) == 2


def test_flavors_that_share_a_node_are_shown_and_reclaim_nothing():
    on_host = {"name": "host", "nodeSelector": {"kubernetes.io/hostname": "h100-0"}}
    owner = queue("owner", flavors=[flavor("h100", guaranteed={GPU: 8}), on_host])
    cluster = VirtualCluster(*models(h100=[8]), owner, queue("other"))
    cluster.submit("borrower", 8, gpus=1, queue="other", preemptible=True)
    cluster.submit("back", 8, gpus=1, queue="owner")
    cluster.advance(600)
    assert condition(cluster, "owner", "Valid").reason == "FlavorsOverlap" and not cluster.evicted()


def test_flavors_that_promise_more_than_there_is_are_shown():
    flavors = [flavor("h100", guaranteed={GPU: 9})]
    cluster = VirtualCluster(*models(h100=[8], l40s=[8]), queue("q", guaranteed={GPU: 4}, flavors=flavors))
    cluster.advance(2)
    assert condition(cluster, "q", "Valid").reason == "FlavorsExceedQueue"
    assert condition(cluster, "q", "GuaranteeMet").message.endswith("model=h100, but those nodes have 8.")


def test_a_guaranteed_flavor_is_reclaimed_from_a_sibling_that_fills_their_limit_on_another():
    owner = queue("owner", parent="dept", flavors=[flavor("h100", guaranteed={GPU: 4})])
    queues = [queue("dept", limit={GPU: 8}), owner, queue("other", parent="dept", noticeSeconds=0)]
    cluster = VirtualCluster(*models(h100=[8], l40s=[8]), *queues)
    cluster.submit("borrower", 8, gpus=1, queue="other", preemptible=True, nodeSelector={"model": "l40s"})
    cluster.submit("back", 4, gpus=1, queue="owner", **H100)
    cluster.advance(30)
    assert cluster.running("back")


def test_a_flavor_that_overlaps_exposes_no_gang_that_the_other_guarantees():
    owner, other = flavor("h100", guaranteed={GPU: 8}), queue("b", guaranteed={GPU: 4})
    overlapping = {"name": "x", "nodeSelector": {"kubernetes.io/hostname": "h100-0"}, "guaranteed": {GPU: 1}}
    cluster = VirtualCluster(*models(h100=[8]), queue("a", flavors=[owner, overlapping]), other)
    cluster.submit("first", 8, gpus=1, queue="a", preemptible=True)
    cluster.submit("second", 4, gpus=1, queue="b", preemptible=True)
    cluster.advance(600)
    assert cluster.running("first") and not cluster.evicted()


@either_kind
def test_a_gang_uses_its_idle_guaranteed_flavor_before_it_borrows(dra, resource, want):
    team = queue("q", flavors=[flavor("l40s", guaranteed={resource: 4})])
    cluster = VirtualCluster(*models(dra, h100=[4], l40s=[4, 8]), team)
    for name in ("guaranteed", "borrower"):
        cluster.submit(name, 4, queue="q", preemptible=True, **want)
    assert (by_model(cluster, "guaranteed"), by_model(cluster, "borrower")) == ({"l40s": 4}, {"h100": 4})


def test_a_parents_flavor_is_tried_first_only_where_no_sibling_could_reclaim_it():
    parent = queue("p", flavors=[flavor("l40s", guaranteed={GPU: 8})])
    sibling = queue("sibling", parent="p", flavors=[flavor("l40s", guaranteed={GPU: 4})])
    cluster = VirtualCluster(*models(h100=[4], l40s=[4, 8]), parent, sibling, queue("q", parent="p"))
    for name in ("first", "second"):
        cluster.submit(name, 4, gpus=1, queue="q", preemptible=True)
    assert (by_model(cluster, "first"), by_model(cluster, "second")) == ({"l40s": 4}, {"h100": 4})


def test_a_guaranteed_flavor_comes_before_reserved_nodes_on_which_the_gang_would_borrow():
    team = queue("q", flavors=[flavor("l40s", guaranteed={GPU: 4})])
    kept = reservation("work", START, START + 3600, "h100-0", queues=["q"])
    cluster = VirtualCluster(*models(h100=[4], l40s=[8]), team, kept)
    cluster.submit("a", 4, gpus=1, queue="q", preemptible=True)
    assert by_model(cluster, "a") == {"l40s": 4}
