"""A namespace's queue: the gangs that name none, and the pods outside gangs."""

from dataclasses import replace

import pytest

from tests.support.objects import DRIVER, GPU, claim, manifest, pod, priority_class, queue, request
from tests.support.virtual import DRA_GPU, VirtualCluster, gpu_nodes, value_of
from tutti.model import names
from tutti.model.phases import Phase, Reason
from tutti.policy.explaining.analysis import analyse


def namespace(queue_name=None, name="default"):
    return manifest("v1", "Namespace", name, labels={names.QUEUE: queue_name} if queue_name else {})


def team(*gpus, dra=False, **spec):
    spec = spec or {"limit": {DRA_GPU if dra else GPU: 8}}
    return VirtualCluster(*gpu_nodes(*gpus or (8, 8), dra=dra), queue("team", **spec), namespace("team"))


def run_pod(cluster, name, gpus, node="n0", *, dra=False, **spec):
    if not dra:
        cluster.apply(pod(name, gpus=gpus, nodeName=node, **spec))
        return
    results = [
        {"request": "gpu", "driver": DRIVER, "pool": node, "device": f"gpu-{index}"} for index in range(gpus)
    ]
    status = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": f"Pod/{name}"}],
    }
    # The pod comes first, as it can when the watch of claims is behind.
    cluster.apply(pod(name, claim=name, nodeName=node, **spec))
    cluster.advance()
    cluster.apply(claim(name, request(count=gpus)) | {"status": status})


@pytest.mark.parametrize("named", [{}, {"queue": "default"}])
def test_a_gang_that_names_no_other_queue_is_held_to_its_namespaces_limit(named):
    cluster = team()
    cluster.submit("first", 6, gpus=1, **named)
    cluster.submit("second", 4, gpus=1, **named)
    cluster.advance(2)
    assert (cluster.status("first").phase, cluster.status("first").queue) == (Phase.RUNNING, "team")
    assert cluster.status("first").history.intervals[0].queue == "team"
    assert cluster.status("second").reason == Reason.QUOTA_EXCEEDED


def test_a_label_that_names_no_queue_is_given_as_the_cause():
    cluster = VirtualCluster(*gpu_nodes(8), namespace("Taem"))
    cluster.submit("train", 1, gpus=1)
    status = cluster.status("train")
    assert status.reason == Reason.QUEUE_NOT_FOUND
    assert "taem, which the label tutti.dev/queue of its namespace names" in status.message


@pytest.mark.parametrize("before", [None, "team"])
def test_an_edit_of_the_label_moves_only_the_gangs_that_wait(before):
    strict = queue("strict", maxRuntime="1m", noticeSeconds=0)
    cluster = VirtualCluster(*gpu_nodes(8), queue("team"), strict, namespace(before))
    cluster.submit("running", 8, gpus=1, preemptible=True)
    cluster.submit("waiting", 8, gpus=1)
    cluster.advance(120)
    cluster.apply(namespace("strict"), queue("strict", maxRuntime="1m", limit={GPU: 0}))
    cluster.advance(600)
    cluster.restart()
    cluster.advance(600)
    assert len(cluster.running("running")) == 8 and len(cluster.jobs["running"].starts) == 1
    assert cluster.status("running").queue == (before or "default")
    assert cluster.status("waiting").queue == "strict"


def test_a_gang_is_admitted_in_the_queue_whose_quota_was_checked():
    cluster = team()
    cluster.apply(queue("empty", limit={GPU: 0}))
    cluster.admission_seconds = 5
    cluster.submit("train", 4, gpus=1)
    cluster.apply(namespace("empty"))
    cluster.advance(10)
    assert (cluster.status("train").phase, cluster.status("train").queue) == (Phase.RUNNING, "team")


@pytest.mark.parametrize("dra", [False, True])
def test_ordinary_pods_count_in_the_queue_until_they_end(dra):
    cluster, resource = team(dra=dra), DRA_GPU if dra else GPU
    run_pod(cluster, "notebook", 6, dra=dra)
    cluster.advance(2)
    assert cluster.queue_status("team").used[resource] == "6"
    cluster.submit("train", 4, **{"template": "gpu1"} if dra else {"gpus": 1})
    status = cluster.status("train")
    assert status.reason == Reason.QUOTA_EXCEEDED and "Pods outside gangs hold 6 " in status.message
    writes = cluster.status_writes
    cluster.advance(3600)
    assert cluster.status_writes == writes
    cluster.remove("Pod", "notebook")
    cluster.remove("ResourceClaim", "notebook")
    cluster.advance(2)
    assert len(cluster.running("train")) == 4
    assert cluster.queue_status("team").used[resource] == "4"


def test_ordinary_pods_follow_the_label_also_for_the_gangs_of_other_namespaces():
    cluster = team()
    run_pod(cluster, "notebook", 6)
    cluster.submit("train", 4, gpus=1, queue="team", namespace="other")
    assert not cluster.running("train")
    cluster.apply(namespace())
    cluster.advance(3)
    assert cluster.running("train") and cluster.queue_status("team").used[GPU] == "4"
    cluster.apply(namespace("team"))
    cluster.advance(3)
    assert cluster.running("train") and cluster.queue_status("team").used[GPU] == "10"


def test_deleting_a_running_gangs_pod_group_frees_no_quota():
    cluster = team()
    cluster.submit("first", 6, gpus=1)
    cluster.remove("PodGroup", "first")
    cluster.submit("second", 4, gpus=1)
    cluster.advance(5)
    assert cluster.status("second").reason == Reason.QUOTA_EXCEEDED


@pytest.mark.parametrize(("held", "evicted"), [(8, set()), (0, {"borrower"})])
def test_ordinary_pods_use_up_their_queues_guarantee(held, evicted):
    cluster = team(8, 8, guaranteed={GPU: 8})
    cluster.apply(queue("other"), namespace(name="other"))
    run_pod(cluster, "notebook", 8, namespace="default" if held else "other")
    cluster.submit("borrower", 8, gpus=1, queue="other", preemptible=True)
    cluster.submit("train", 8, gpus=1)
    cluster.advance(300)
    assert cluster.evicted() == evicted


def test_a_queue_whose_ordinary_pods_hold_more_has_its_turn_later():
    cluster = team(8, 8, weight=1)
    cluster.apply(queue("other"))
    run_pod(cluster, "notebook", 8)
    cluster.submit("first", 8, gpus=1, queue="other")
    cluster.submit("early", 8, gpus=1)
    cluster.advance(5)
    cluster.submit("late", 8, gpus=1, queue="other")
    cluster.finish("first")
    cluster.advance(5)
    assert cluster.running("late") and not cluster.running("early")


def test_ordinary_pods_count_in_their_departments_limit_and_in_a_flavor():
    scarce = {"name": "scarce", "nodeSelector": {"kubernetes.io/hostname": "n0"}, "limit": {GPU: 4}}
    cluster = team(8, 8, parent="department", flavors=[scarce])
    cluster.apply(queue("department", limit={GPU: 8}), queue("sibling", parent="department"))
    run_pod(cluster, "notebook", 4)
    cluster.submit("own", 2, gpus=1)
    cluster.submit("siblings", 3, gpus=1, queue="sibling")
    assert cluster.nodes("own") == {"n1"} and cluster.status("siblings").reason == Reason.QUOTA_EXCEEDED


def test_ordinary_pods_use_up_what_a_guarantee_leaves_of_its_nodes():
    cluster = team(8, 8, weight=1)
    cluster.apply(queue("owner", nodeSelector={"kubernetes.io/hostname": "n0"}, guaranteed={GPU: 4}))
    run_pod(cluster, "notebook", 4)
    cluster.submit("train", 2, gpus=1)
    assert cluster.nodes("train") == {"n1"}


def test_no_gang_is_evicted_for_quota_that_an_ending_pod_is_about_to_free():
    cluster = team(8, 8, 8, limit={GPU: 8}, noticeSeconds=1)
    cluster.apply(priority_class("high", 1000))
    cluster.submit("low", 4, gpus=1, preemptible=True)
    ending = replace(value_of(pod("notebook", gpus=4, nodeName="n2")), deleting=True)
    cluster.put(("Pod", "notebook"), ending)
    cluster.submit("urgent", 4, gpus=1, priority_class_name="high")
    cluster.advance(60)
    assert not cluster.evicted() and not cluster.running("urgent")
    cluster.remove("Pod", "notebook")
    cluster.advance(2)
    assert cluster.running("urgent") and not cluster.evicted()


def test_a_gang_that_waits_for_the_quota_of_ordinary_pods_is_protected():
    cluster = team()
    run_pod(cluster, "batch", 4)
    cluster.submit("large", 8, gpus=1)
    cluster.submit("small", 2, gpus=1)
    cluster.advance(5)
    assert cluster.status("small").reason == Reason.BEHIND_OTHER_GANG


def test_explain_names_the_ordinary_pods_and_the_limit_that_would_do():
    cluster = team()
    run_pod(cluster, "notebook", 6)
    cluster.submit("train", 4, gpus=1)
    analysis = analyse(cluster.world, [], "train", cluster.now)
    assert [(holder.key, holder.queue) for holder in analysis.holders] == [("default/notebook", "team")]
    found = {each.kind: each.facts for each in analysis.suggestions if each.starts}
    assert found["JobsEnd"]["jobs"] == ["default/notebook"]
    assert found["HigherLimit"]["limit"] == {GPU: "10"}
