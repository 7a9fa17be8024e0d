"""Orders among gangs that compete: for quota, for new nodes, and by eviction."""

import pytest

from tests.support import objects
from tests.support.cloud import PLACEHOLDERS, REQUEST, Cloud
from tests.support.objects import GPU, priority_class, queue
from tests.support.virtual import gpu_nodes
from tutti.model.phases import Reason
from tutti.model.provisioning.api import AnswerKind

HIGH = priority_class("high", 1000)
methods = pytest.mark.parametrize("provisioning", [REQUEST, PLACEHOLDERS], ids=["request", "placeholders"])


@methods
@pytest.mark.parametrize("restart_after", [None, 30, 70])
def test_a_new_node_that_is_freed_for_a_preemptor_is_not_kept_for_an_order(provisioning, restart_after):
    cloud = Cloud(HIGH, provisioning=provisioning, termination=30)
    cloud.submit("victim", 1, gpus=8, preemptible=True)
    cloud.submit("large", 3, gpus=8)
    cloud.answer("large", AnswerKind.PROVISIONED)
    cloud.add_node("a")
    cloud.submit("urgent", 1, gpus=8, priority_class_name="high")
    if restart_after:
        cloud.advance(restart_after)
        cloud.restart()
    cloud.advance(400)
    assert (cloud.evicted(), cloud.nodes("urgent")) == ({"victim"}, {"a"})


def test_nor_is_one_that_an_ordinary_pod_leaves():
    cloud = Cloud(HIGH, provisioning=PLACEHOLDERS, termination=30)
    cloud.submit("large", 3, gpus=8)
    cloud.add_node("a")
    cloud.apply(objects.pod("notebook", gpus=8, nodeName="a"))
    cloud.submit("urgent", 1, gpus=8, priority=1000, priorityClassName="high")
    cloud.advance(400)
    assert (list(cloud.preempted), cloud.nodes("urgent")) == (["notebook"], {"a"})


def test_a_gang_that_is_too_large_for_the_present_nodes_has_its_quota_protected():
    cloud = Cloud(*gpu_nodes(8, 8), limit=32)
    cloud.submit("running", 1, gpus=8, runs=600)
    cloud.submit("large", 4, gpus=8)
    cloud.submit("small", 1, gpus=8)
    assert (cloud.ordered(), cloud.status("small").reason) == ({}, Reason.BEHIND_OTHER_GANG)
    cloud.advance(610)
    assert cloud.ordered() == {"large": 4}


@pytest.mark.parametrize("answer", [AnswerKind.DECLINED, None])
def test_a_request_that_brings_no_nodes_keeps_no_quota_from_gangs_that_fit(answer):
    cloud = Cloud(*gpu_nodes(8, 8), limit=32)
    cloud.submit("large", 4, gpus=8)
    if answer:
        cloud.answer("large", answer)
    cloud.advance(100)
    for name in ("first", "second"):
        cloud.submit(name, 1, gpus=8)
        cloud.advance(5)
        assert cloud.running(name)
    assert (cloud.ordered(), cloud.order("large").failures) == ({}, 1)


def test_a_declined_request_counts_against_further_orders():
    cloud = Cloud(*gpu_nodes(8, 8, 8, 8), limit=48)
    cloud.submit("running", 4, gpus=8)
    cloud.submit("first", 2, gpus=8)
    cloud.answer("first", AnswerKind.DECLINED)
    cloud.submit("second", 2, gpus=8)
    cloud.advance(5)
    assert cloud.ordered() == {"first": 2} and "on order" in cloud.status("second").message


@methods
def test_an_edit_of_the_timeout_leaves_a_gang_its_new_nodes(provisioning):
    cloud = Cloud(HIGH, provisioning=provisioning)
    cloud.submit("train", 3, gpus=8)
    cloud.answer("train", AnswerKind.PROVISIONED)
    cloud.add_node("a")
    cloud.advance(100)
    cloud.apply(queue("default", provisioning=provisioning | {"timeout": "2h"}))
    cloud.advance(5)
    cloud.submit("urgent", 1, gpus=8, priority_class_name="high")
    cloud.advance(5)
    order = cloud.order("train")
    assert (cloud.running("urgent"), order.fitting) == ([], 1)
    assert order.until == pytest.approx(cloud.now + 7200, abs=15)


def borrowed(provisioning=REQUEST, *manifests, **guest):
    """Queue owner is guaranteed all of its parent's limit, and a gang of queue guest has the only node."""
    cloud = Cloud(
        *gpu_nodes(8),
        *manifests,
        queue("parent", guaranteed={GPU: "24"}, limit={GPU: "24"}),
        queue("owner", parent="parent", guaranteed={GPU: "24"}, provisioning=provisioning),
        queue("guest", parent="parent", **guest),
    )
    cloud.submit("borrower", 1, gpus=8, queue="guest", preemptible=True)
    cloud.submit("train", 3, gpus=8, queue="owner")
    cloud.advance(2)
    return cloud


@methods
@pytest.mark.parametrize("restart", [False, True])
def test_a_guarantee_is_met_by_ordering_nodes_first_and_evicting_once_they_have_come(provisioning, restart):
    cloud = borrowed(provisioning)
    cloud.answer("train", AnswerKind.PROVISIONED)
    cloud.add_node("a")
    cloud.add_node("b")
    cloud.advance(300)
    assert (cloud.ordered(), cloud.status("borrower").notice) == ({"train": 3}, None)

    cloud.add_node("c")
    if restart:
        cloud.restart()
    cloud.advance(10)
    # The order keeps the nodes from scale-down during the notice.
    assert (cloud.ordered(), cloud.status("train").reason) == ({"train": 3}, Reason.WAITING_FOR_PREEMPTION)
    cloud.advance(60)
    assert (cloud.evicted(), len(cloud.running("train")), cloud.ordered()) == ({"borrower"}, 3, {})


@methods
def test_an_order_stays_as_it_is_during_the_notice(provisioning):
    cloud = borrowed(provisioning)
    cloud.answer("train", AnswerKind.PROVISIONED)
    first = cloud.order("train").id
    for name in "abc":
        cloud.add_node(name)
    cloud.advance(10)
    assert cloud.status("borrower").notice
    order = cloud.order("train")
    assert (order.id, order.fitting, cloud.placed("train").avoided_hosts) == (first, 3, ())


def test_nobody_is_evicted_for_quota_if_the_nodes_do_not_come():
    cloud = borrowed(PLACEHOLDERS)
    cloud.add_node("a")
    cloud.advance(7200)
    assert cloud.order("train").number > 1 and not cloud.evicted()


def test_nodes_that_came_are_enough_together_with_the_victims_once_the_order_times_out():
    cloud = borrowed(PLACEHOLDERS)
    cloud.add_node("a")
    cloud.add_node("b")
    cloud.advance(1900)
    assert cloud.nodes("train") == {"n0", "a", "b"}


@pytest.mark.parametrize(
    "guest", [{"reclaimable": False}, {"evictionMode": "DryRun"}, {"evictionMode": "Paused"}], ids=str
)
def test_no_nodes_are_ordered_for_quota_that_cannot_be_taken_back(guest):
    cloud = borrowed()
    cloud.apply(queue("guest", parent="parent", **guest))
    cloud.advance(2)
    assert (cloud.ordered(), cloud.status("train").reason) == ({}, Reason.QUOTA_EXCEEDED)


def test_the_order_waits_for_the_borrowers_min_runtime():
    cloud = borrowed(minRuntime="10m")
    cloud.advance(590)
    assert cloud.ordered() == {}
    cloud.advance(20)
    assert cloud.ordered() == {"train": 3}


def test_a_higher_priority_orders_nodes_for_quota_that_a_lower_one_holds():
    cloud = Cloud(*gpu_nodes(8), HIGH, limit=16)
    cloud.submit("low", 1, gpus=8, preemptible=True)
    cloud.submit("urgent", 2, gpus=8, priority_class_name="high")
    cloud.add_node("a")
    cloud.add_node("b")
    cloud.advance(70)
    assert (cloud.evicted(), len(cloud.running("urgent"))) == ({"low"}, 2)


def test_what_a_queue_has_on_order_does_not_make_its_running_gangs_borrowers():
    cloud = Cloud(*gpu_nodes(8, 8), queue("plain"), queue("b", weight=8))
    cloud.submit("fixed", 1, gpus=6, queue="plain")
    cloud.submit("first", 1, gpus=2, queue="b")
    cloud.apply(queue("a", guaranteed={GPU: "8"}, provisioning=REQUEST))
    cloud.submit("within", 1, gpus=8, queue="a", preemptible=True)
    cloud.submit("more", 2, gpus=8, queue="a", preemptible=True)
    cloud.advance(5)
    notices = set()
    cloud.after_each_pass = lambda: notices.add(cloud.status("within").notice)
    cloud.submit("second", 1, gpus=2, queue="b", preemptible=True)
    cloud.advance(300)
    assert (cloud.ordered(), notices) == ({"more": 2}, {None})
