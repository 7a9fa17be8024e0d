"""When nodes are ordered, for whom they are kept, and what ends an order. The test is the autoscaler."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support import objects
from tests.support.cloud import HOME, PLACEHOLDERS, REQUEST, Cloud
from tests.support.objects import GPU, priority_class, queue
from tests.support.virtual import gpu_nodes, role, value_of
from tutti.fit.demand import Unknown
from tutti.model import names
from tutti.model.claims import Allocation, Consumer
from tutti.model.phases import Phase, Reason, Stage
from tutti.model.provisioning.api import AnswerKind, Method, OrderState
from tutti.model.provisioning.manifests import provisioning_request
from tutti.model.provisioning.orders import API_MISSING, Support
from tutti.policy.explaining.gpu_time import GpuTimeReport
from tutti.policy.lifecycle.records import usage_records, waiting_seconds
from tutti.policy.scheduling.requests import staged_fit


def test_a_gang_starts_when_its_last_node_has_come_and_not_on_the_autoscalers_word():
    cloud = Cloud()
    cloud.submit("train", 3, gpus=8)
    assert cloud.ordered() == {"train": 3}
    cloud.answer("train", AnswerKind.PROVISIONED, "on its way")
    cloud.add_node("a")
    cloud.add_node("b")

    status = cloud.status("train")
    assert (status.reason, cloud.running("train")) == (Reason.WAITING_FOR_NODES, [])
    for fact in ("3 pods (24 nvidia.com/gpu)", "room for 2 of them, with 2 new nodes", "on its way"):
        assert fact in status.message

    cloud.add_node("c")
    assert cloud.nodes("train") == {"a", "b", "c"}
    assert (cloud.order("train"), cloud.ordered()) == (None, {})
    stages = [entry.stage for entry in cloud.status("train").timeline]
    assert stages[:4] == [Stage.SUBMITTED, Stage.NODES_ORDERED, Stage.NODES_ARRIVED, Stage.ADMITTED]


def test_a_queue_without_provisioning_orders_nothing():
    cloud = Cloud(provisioning=None)
    cloud.submit("train", 3, gpus=8)
    assert (cloud.ordered(), cloud.status("train").reason) == ({}, Reason.NO_MATCHING_NODES)


def test_what_is_on_order_counts_against_the_limit():
    cloud = Cloud(limit=24)
    for name, size in (("huge", 4), ("first", 2), ("second", 2), ("small", 1)):
        cloud.submit(name, size, gpus=8)
        cloud.advance(2)

    assert cloud.ordered() == {"first": 2, "small": 1}
    assert {cloud.status(name).reason for name in ("huge", "second")} == {Reason.QUOTA_EXCEEDED}
    assert "on order" in cloud.status("second").message

    cloud.delete("first")
    cloud.advance(2)
    assert cloud.ordered() == {"second": 2, "small": 1}


def test_no_order_takes_quota_that_a_gang_ahead_waits_for():
    cloud = Cloud(*gpu_nodes(8, 8, 8), queue("plain"), limit=24)
    cloud.submit("theirs", 1, gpus=8, queue="plain")
    cloud.submit("running", 2, gpus=8)
    cloud.submit("large", 3, gpus=8)
    cloud.submit("small", 1, gpus=8)
    cloud.advance(2)
    reasons = [cloud.status(name).reason for name in ("large", "small")]
    assert (cloud.ordered(), reasons) == ({}, [Reason.QUOTA_EXCEEDED, Reason.BEHIND_OTHER_GANG])


def test_nothing_is_ordered_that_would_only_serve_another_queues_guarantee():
    cloud = Cloud(queue("other", guaranteed={GPU: "16"}))
    cloud.submit("train", 1, gpus=8)
    cloud.submit("borrower", 1, gpus=8, preemptible=True)
    cloud.advance(2)
    assert (cloud.ordered(), cloud.status("train").reason) == ({"borrower": 1}, Reason.QUOTA_EXCEEDED)


def test_a_gang_orders_nodes_beside_a_guarantee_that_the_present_ones_cover():
    cloud = Cloud(*gpu_nodes(8), queue("other", guaranteed={GPU: "8"}))
    cloud.submit("theirs", 1, gpus=8, queue="other")
    cloud.submit("first", 1, gpus=8)
    cloud.submit("second", 1, gpus=8)
    assert cloud.ordered() == {"first": 1, "second": 1}
    cloud.add_node("a")
    assert cloud.nodes("first") == {"a"}


def test_an_order_keeps_to_the_flavors_that_the_queue_can_afford():
    flavors = [{"name": "h100", "nodeSelector": {"model": "h100"}, "limit": {GPU: "8"}}]
    cloud = Cloud(queue("default", provisioning=REQUEST, flavors=flavors))
    cloud.submit("any", 2, gpus=8)
    cloud.submit("choosy", 2, gpus=8, nodeSelector={"model": "h100"})
    cloud.advance(2)
    assert (cloud.ordered(), cloud.status("choosy").reason) == ({"any": 2}, Reason.QUOTA_EXCEEDED)
    assert [str(each) for each in cloud.placed("any").node_selectors] == ["model NotIn (h100)"]


def test_an_elastic_gang_orders_its_minimum_and_nothing_to_grow():
    cloud = Cloud()
    cloud.submit("train", 6, gpus=8, min_member=2)
    assert cloud.ordered() == {"train": 2}
    cloud.add_node("a")
    cloud.add_node("b")
    cloud.advance(600)
    assert (len(cloud.running("train")), cloud.ordered(), cloud.order("train")) == (2, {}, None)


def test_the_order_covers_a_later_stage():
    cloud = Cloud()
    stages = [role("fetch", 1, cpu=1), role("worker", 2, gpus=8, after_completed=["fetch"])]
    cloud.submit("train", roles=stages, min_member=2)
    assert (cloud.ordered(), cloud.order("train").asked) == ({"train": 3}, "16 nvidia.com/gpu")
    cloud.add_node("a")
    cloud.add_node("b")
    assert cloud.status("train").phase is not Phase.PENDING


def test_pods_that_no_request_can_describe_are_ordered_by_placeholders():
    cloud = Cloud(*gpu_nodes(dra=True))
    cloud.submit("most", 32, template="gpu1")
    cloud.submit("too-many", 33, template="gpu1")
    stages = [role("fetch", 1, cpu=1), role("worker", 2, template="gpu1", after_completed=["fetch"])]
    cloud.submit("later", roles=stages, min_member=2)
    methods = {order.gang: order.spec.method for order in cloud.orders.open}
    assert methods == {"most": Method.REQUEST, "too-many": Method.PLACEHOLDERS, "later": Method.PLACEHOLDERS}

    templates, _ = provisioning_request(cloud.placed("most"), "pause")
    named = {each["template"]["spec"]["resourceClaims"][0]["resourceClaimName"] for each in templates}
    assert named == {pod.resource_claims[0] for pod in cloud.jobs["most"].pods.values()}


def test_room_that_is_about_to_be_freed_serves_one_gang_in_place_of_an_order():
    cloud = Cloud(*gpu_nodes(8))
    cloud.submit("ending", 1, gpus=8, expected_duration="4m", runs=240)
    cloud.submit("next", 1, gpus=8)
    cloud.submit("after", 1, gpus=8)
    cloud.advance(2)
    assert cloud.ordered() == {"after": 1}
    assert "about to be freed" in cloud.status("next").message


def test_a_pod_that_is_stuck_terminating_puts_the_order_off_for_five_minutes():
    cloud = Cloud(*gpu_nodes(8), termination=10_000)
    cloud.submit("old", 1, gpus=8)
    cloud.delete("old")
    cloud.submit("train", 1, gpus=8)
    cloud.advance(290)
    assert cloud.ordered() == {}
    cloud.advance(20)
    assert cloud.ordered() == {"train": 1}


def test_a_gang_that_more_nodes_cannot_help_orders_none():
    pooled = queue("pooled", provisioning=REQUEST, nodeSelector={"pool": "a"})
    cloud = Cloud(*gpu_nodes(8), pooled, objects.claim_template("odd", objects.request(device_class="none")))
    cloud.submit("pinned", 2, gpus=8, nodeSelector={names.HOSTNAME: "n0"})
    cloud.submit("elsewhere", 1, gpus=8, queue="pooled", nodeSelector={"pool": "b"})
    cloud.submit("no-class", 1, template="odd")
    cloud.submit("no-template", 1, template="missing")
    cloud.advance(5)
    assert cloud.ordered() == {}
    for name in ("pinned", "elsewhere"):
        assert "More nodes would not help" in cloud.status(name).message


@pytest.mark.parametrize("provisioning", [REQUEST, PLACEHOLDERS])
@pytest.mark.parametrize("restart", [False, True])
def test_new_nodes_are_kept_from_gangs_behind_and_ahead(provisioning, restart):
    cloud = Cloud(queue("plain"), priority_class("high", 100), provisioning=provisioning)
    cloud.submit("train", 2, gpus=8)
    cloud.submit("behind", 1, gpus=8, queue="plain")
    cloud.submit("ahead", 1, gpus=8, queue="plain", priority_class_name="high")
    first = cloud.order("train").id
    cloud.add_node("a")
    if restart:
        cloud.restart()
    cloud.advance(5)

    assert not cloud.running("behind") + cloud.running("ahead")
    assert "kept for gang train" in cloud.status("ahead").message
    assert cloud.placed("train").id == first
    cloud.add_node("b")
    assert cloud.nodes("train") == {"a", "b"}


def test_gangs_that_wait_together_do_not_count_the_same_nodes():
    cloud = Cloud()
    cloud.submit("first", 2, gpus=8)
    cloud.advance(2)
    cloud.submit("second", 2, gpus=8)
    cloud.add_node("a")
    assert (cloud.order("first").fitting, cloud.order("second").fitting) == (1, 0)
    for name in "bc":
        cloud.add_node(name)
    assert (cloud.nodes("first"), cloud.order("second").fitting) == ({"a", "b"}, 1)
    cloud.add_node("d")
    assert cloud.nodes("second") == {"c", "d"}


def test_a_lost_member_is_replaced_on_a_node_that_came_for_another_gang():
    cloud = Cloud(*gpu_nodes(8, 8))
    job = cloud.submit("running", 2, gpus=8)
    cloud.submit("train", 2, gpus=8)
    cloud.add_node("a")
    lost = cloud.running("running")[0]
    cloud.remove("Node", lost.node)
    cloud.delete_pod(job, lost)
    cloud.advance(2)
    assert "a" in cloud.nodes("running")


def test_a_lost_member_gets_a_new_node():
    cloud = Cloud(*gpu_nodes(8, 8))
    job = cloud.submit("train", 2, gpus=8)
    lost = cloud.running("train")[0]
    cloud.remove("Node", lost.node)
    cloud.delete_pod(job, lost)
    cloud.advance(2)
    assert cloud.ordered() == {"train": 1}
    cloud.add_node("a")
    assert (len(cloud.running("train")), cloud.status("train").attempt, cloud.order("train")) == (2, 1, None)


def test_nobody_is_evicted_for_a_gang_whose_nodes_are_coming():
    cloud = Cloud(*gpu_nodes(8), priority_class("high", 100))
    cloud.submit("low", 1, gpus=8, preemptible=True)
    cloud.submit("train", 2, gpus=8, priority_class_name="high")
    cloud.answer("train", AnswerKind.PROVISIONED)
    cloud.add_node("a")
    cloud.advance(300)
    cloud.add_node("b")
    assert (cloud.evicted(), cloud.nodes("train")) == (set(), {"a", "b"})


def test_an_order_that_arrives_in_part_is_withdrawn_and_repeated_after_a_growing_backoff():
    cloud = Cloud(queue("plain"), provisioning=PLACEHOLDERS)
    cloud.submit("train", 2, gpus=8)
    cloud.add_node("a")
    cloud.submit("small", 1, gpus=8, queue="plain")
    cloud.advance(1790)
    assert (cloud.ordered(), cloud.running("small")) == ({"train": 2}, [])

    cloud.advance(20)
    assert (cloud.ordered(), cloud.nodes("small")) == ({}, {"a"})
    assert "timed out after 30m" in cloud.status("train").message
    assert cloud.status("train").usage.awaiting_gpu_seconds == pytest.approx(8 * 1800, abs=20)
    group = cloud.world.gangs["train"].group
    report = GpuTimeReport(usage_records(group, cloud.now), None, cloud.now + 1)
    assert report.total.by_kind()["awaiting"] == pytest.approx(4, abs=0.01)
    assert report.total.useful == 0

    cloud.advance(5000)
    turns = [e.at for e in cloud.status("train").timeline if e.stage is not Stage.SUBMITTED]
    gaps = [later - earlier for earlier, later in pairwise(turns)]
    assert gaps[:4] == pytest.approx([1800, 300, 1800, 600], abs=3)


def test_days_of_failed_orders_leave_the_submission_in_the_timeline():
    cloud = Cloud(provisioning=PLACEHOLDERS | {"timeout": "1m"})
    cloud.submit("train", 2, gpus=8)
    cloud.advance(20_000)
    assert cloud.order("train").number > 50
    assert cloud.status("train").timeline[0].stage is Stage.SUBMITTED
    assert waiting_seconds(cloud.world.gangs["train"].group, cloud.now) == pytest.approx(20_000, abs=2)


def test_a_failed_order_is_withdrawn_at_once_and_a_restart_keeps_its_backoff():
    cloud = Cloud()
    cloud.submit("train", 2, gpus=8)
    cloud.answer("train", AnswerKind.FAILED, "out of stock")
    cloud.restart()
    cloud.advance(200)
    assert (cloud.ordered(), cloud.order("train").state) == ({}, OrderState.WITHDRAWN)
    assert "out of stock" in cloud.status("train").message
    cloud.advance(110)
    assert (cloud.ordered(), cloud.order("train").number) == ({"train": 2}, 2)


def test_a_declined_request_keeps_no_room_from_a_gang_that_could_use_it():
    cloud = Cloud(*gpu_nodes(8), queue("plain"))
    cloud.submit("huge", 20, gpus=8)
    cloud.submit("small", 1, gpus=8, queue="plain")
    assert not cloud.running("small")
    cloud.answer("huge", AnswerKind.DECLINED)
    assert (cloud.nodes("small"), cloud.ordered()) == ({"n0"}, {"huge": 20})


def test_a_gang_whose_request_is_declined_is_protected_as_any_other():
    cloud = Cloud(*gpu_nodes(8, 8), queue("plain"))
    cloud.submit("running", 1, gpus=8, queue="plain", runs=600)
    cloud.submit("large", 2, gpus=8)
    cloud.answer("large", AnswerKind.DECLINED)
    cloud.submit("small", 1, gpus=8, queue="plain")
    cloud.advance(700)
    assert (cloud.nodes("large"), cloud.running("small")) == ({"n0", "n1"}, [])


def test_a_node_without_its_devices_causes_no_second_order():
    cloud = Cloud(*gpu_nodes(dra=True), provisioning=REQUEST | {"timeout": "5m"})
    cloud.submit("train", 1, template="gpu8")
    first = cloud.order("train").id
    cloud.add_node("a", gpus=0)
    cloud.answer("train", AnswerKind.EXPIRED)
    cloud.advance(700)
    assert (cloud.order("train").id, cloud.order("train").starting_nodes) == (first, 1)

    cloud.apply(objects.resource_slice("a", 8))
    cloud.advance(2)
    assert cloud.nodes("train") == {"a"}


def test_placeholders_with_claims_pause_while_an_empty_node_has_no_devices():
    cloud = Cloud(*gpu_nodes(dra=True), provisioning=PLACEHOLDERS)
    cloud.submit("train", 2, template="gpu8")
    cloud.apply(objects.pod("web", cpu=1, nodeName="for-web"))
    cloud.add_node("for-web", gpus=0)
    assert not cloud.placed("train").paused
    cloud.add_node("a", gpus=0)
    assert cloud.placed("train").paused
    cloud.apply(objects.resource_slice("a", 8))
    cloud.advance(2)
    assert not cloud.placed("train").paused
    cloud.add_node("broken", gpus=0)
    cloud.advance(900)
    assert not cloud.placed("train").paused


def test_nodes_that_keep_coming_for_others_do_not_put_off_the_next_order_for_ever():
    cloud = Cloud(provisioning=REQUEST | {"timeout": "1m"})
    cloud.submit("train", 1, gpus=8)
    for number in range(4):
        cloud.add_node(f"cpu-{number}", gpus=0)
        cloud.advance(300)
    assert cloud.order("train").number == 2


def test_a_node_that_never_gets_devices_holds_up_the_next_order_for_15_minutes():
    cloud = Cloud(provisioning=REQUEST | {"timeout": "1m"})
    cloud.submit("train", 1, gpus=8)
    cloud.add_node("broken", gpus=0)
    cloud.advance(890)
    assert cloud.order("train").number == 1
    cloud.advance(20)
    assert cloud.order("train").number == 2


def test_nodes_without_devices_that_keep_coming_do_not_hold_up_the_next_order_for_ever():
    cloud = Cloud(provisioning=REQUEST | {"timeout": "1m"})
    cloud.submit("train", 1, gpus=8)
    for name in ("cpu0", "cpu1"):
        cloud.add_node(name, gpus=0)
        cloud.advance(600)
    assert cloud.order("train").number > 1


def test_an_order_and_its_nodes_are_kept_while_a_search_is_undecided(monkeypatch):
    cloud = Cloud(provisioning=PLACEHOLDERS)
    cloud.submit("train", 1, gpus=8)
    cloud.add_placeholder("p0", "train", "a", gpus=8)
    cloud.add_node("a")
    with monkeypatch.context() as patch:
        patch.setattr(staged_fit, "assign", lambda *_, **__: Unknown("It ran out of budget."))
        cloud.remove("Pod", "p0")
        cloud.advance(2)
        assert cloud.status("train").reason is Reason.SEARCH_BUDGET_EXCEEDED
        assert (cloud.ordered(), cloud.order("train").fitting) == ({"train": 1}, 1)
    cloud.advance(30)
    assert cloud.nodes("train") == {"a"}


def test_an_order_that_an_edit_outdates_is_withdrawn_even_if_none_follows():
    cloud = Cloud()
    cloud.submit("train", 1, gpus=8, min_resources={GPU: "16"})
    cloud.add_node("a")
    cloud.apply(queue("default", provisioning=REQUEST | {"timeout": "10m"}))
    cloud.advance(2)
    assert (cloud.ordered(), cloud.order("train").state) == ({}, OrderState.WITHDRAWN)


def test_no_start_is_estimated_in_a_pool_that_expects_nodes():
    here = {"pool": "here"}
    cloud = Cloud(*gpu_nodes(8, labels=here), *gpu_nodes(8, prefix="m", labels={"pool": "cloud"}))
    cloud.apply(queue("default", provisioning=REQUEST, nodeSelector={"pool": "cloud"}))
    cloud.apply(queue("near", nodeSelector={"pool": "cloud"}), queue("apart", nodeSelector=here))
    for name in ("near", "apart"):
        cloud.submit(f"running-{name}", 1, gpus=8, queue=name, expected_duration="10m")
        cloud.submit(name, 1, gpus=8, queue=name)
    cloud.submit("train", 3, gpus=8)

    def estimated():
        cloud.advance(20)
        return {name for name in ("near", "apart") if cloud.status(name).estimated_start}

    assert estimated() == {"apart"}
    cloud.answer("train", AnswerKind.DECLINED)
    assert estimated() == {"near", "apart"}


def test_a_booking_that_expires_is_renewed_within_the_same_timeout():
    cloud = Cloud()
    cloud.submit("train", 2, gpus=8)
    cloud.add_node("a")
    before = cloud.order("train")
    cloud.answer("train", AnswerKind.EXPIRED)
    after = cloud.order("train")
    assert after.id != before.id
    assert (after.until, after.number, cloud.placed("train").id) == (before.until, 1, after.id)


def test_a_request_is_renewed_when_an_older_order_has_taken_its_nodes():
    cloud = Cloud()
    cloud.submit("first", 1, gpus=8)
    cloud.advance(2)
    cloud.submit("second", 1, gpus=8)
    cloud.answer("second", AnswerKind.PROVISIONED)
    before = cloud.order("second").id
    cloud.add_node("a")
    assert cloud.nodes("first") == {"a"}
    assert cloud.placed("second").id != before


def test_an_admission_in_another_pool_renews_no_request():
    cloud = Cloud()
    for name in "ab":
        cloud.submit(name, 1, gpus=8, nodeSelector={"pool": name})
    cloud.answer("b", AnswerKind.PROVISIONED)
    before = cloud.order("b").id
    cloud.add_node("a", labels={"pool": "a"})
    assert (cloud.nodes("a"), cloud.order("b").id) == ({"a"}, before)


def test_a_request_that_waits_for_its_turn_at_the_autoscaler_is_not_unanswered():
    cloud = Cloud()
    for name in ("first", "second"):
        cloud.submit(name, 1, gpus=8)
    cloud.answer("first", AnswerKind.ACCEPTED)
    cloud.advance(120)
    assert (cloud.order("second").unanswered, cloud.condition()) == (False, ("True", "Available"))


def test_an_order_asks_for_the_best_domain_and_after_a_failure_for_another():
    racks = [objects.node(name, gpus=8, labels={"rack": name[0]}) for name in ("a1", "b1", "b2")]
    cloud = Cloud(*racks)
    cloud.submit("train", 3, gpus=8, topology={"required": "rack"})
    asked = []
    for _ in range(4):
        order = cloud.placed("train")
        asked.append(
            (order.pool.get("rack"), order.same_value_of, [str(each) for each in order.node_selectors])
        )
        cloud.answer("train", AnswerKind.FAILED)
        cloud.advance(cloud.order("train").until - cloud.now + 1)
    assert asked == [("b", "", []), ("a", "", []), (None, "rack", ["rack NotIn (b, a)"]), ("b", "", [])]


def test_an_order_for_segments_counts_only_on_whole_ones():
    racks = [objects.node(name, gpus=8, labels={"rack": name[0]}) for name in ("a1", "a2", "b1")]
    cloud = Cloud(*racks)
    cloud.submit("train", 4, gpus=8, topology={"segment": {"label": "rack", "size": 2}})
    order = cloud.placed("train")
    assert ([len(each.pods) for each in order.pod_sets], order.avoided_hosts) == ([2, 2], ("b1",))
    for name in ("c1", "c2"):
        cloud.add_node(name, labels={"rack": "c"})
    assert cloud.nodes("train") == {"a1", "a2", "c1", "c2"}


def test_a_gang_starts_only_once_the_placeholders_on_its_nodes_have_gone():
    cloud = Cloud(provisioning=PLACEHOLDERS)
    cloud.submit("train", 2, gpus=8)
    cloud.add_node("a")
    cloud.add_placeholder("p0", "train", "a", gpus=8)
    cloud.add_placeholder("p1", "train", "", gpus=8)
    assert (cloud.order("train").fitting, cloud.orders.clearing) == (1, None)

    cloud.add_node("b")
    assert (cloud.orders.clearing, cloud.running("train")) == ({"a", "b"}, [])
    cloud.remove("Pod", "p0")
    cloud.advance(2)
    assert not cloud.running("train")
    cloud.remove("Pod", "p1")
    cloud.advance(2)
    assert (cloud.nodes("train"), cloud.orders.clearing) == ({"a", "b"}, None)


def test_a_gang_waits_for_the_claim_of_a_placeholder_that_has_gone():
    cloud = Cloud(*gpu_nodes(dra=True), provisioning=PLACEHOLDERS)
    cloud.submit("train", 1, template="gpu1")
    result = {"request": "gpu", "driver": objects.DRIVER, "pool": "a", "device": "gpu-0"}
    claim = replace(
        value_of(objects.claim("left")),
        namespace=HOME,
        annotations={names.ORDER: cloud.order("train").id},
        allocation=Allocation.from_json({"devices": {"results": [result]}}),
        reserved_for=(Consumer("gone", "p0"),),
    )
    cloud.put(("ResourceClaim", "left"), claim)
    cloud.apply(objects.resource_slice("a", 1))
    cloud.add_node("a", gpus=0)
    assert (cloud.orders.clearing, cloud.running("train")) == ({"a"}, [])
    cloud.remove("ResourceClaim", "left")
    cloud.advance(2)
    assert cloud.nodes("train") == {"a"}


def test_a_tenants_pod_with_the_label_is_no_placeholder():
    cloud = Cloud(provisioning=PLACEHOLDERS)
    cloud.submit("train", 1, gpus=8)
    cloud.add_placeholder("fake", "train", "a", namespace="default", gpus=8)
    cloud.add_node("a")
    assert (cloud.order("train").fitting, cloud.orders.clearing) == (0, None)


def test_placeholders_are_not_charged_to_the_queue_of_tuttis_namespace():
    home = objects.manifest("v1", "Namespace", HOME, labels={"tutti.dev/queue": "default"})
    cloud = Cloud(home, provisioning=PLACEHOLDERS, limit=16)
    cloud.submit("train", 2, gpus=8)
    cloud.add_node("a")
    cloud.add_placeholder("p0", "train", "a", gpus=8)
    assert (cloud.ordered(), cloud.queue_status("default").used) == ({"train": 2}, {})


def test_a_missing_api_shows_in_the_queue_and_the_gang_starts_if_room_appears():
    cloud = Cloud()
    cloud.put(("Support", ""), Support({Method.REQUEST: API_MISSING}))
    cloud.submit("train", 1, gpus=8)
    cloud.advance(2)
    assert (cloud.condition(), cloud.ordered()) == (("False", "ApiMissing"), {})
    assert "does not serve provisioningrequests" in cloud.status("train").message
    cloud.add_node("a")
    assert cloud.nodes("train") == {"a"}


def test_a_class_that_nothing_answers_shows_in_the_queue_until_something_does():
    cloud = Cloud(provisioning=REQUEST | {"className": "typo"})
    cloud.submit("train", 1, gpus=8)
    cloud.advance(50)
    assert cloud.condition() == ("True", "Available")
    cloud.advance(20)
    assert cloud.condition() == ("False", "ClassNotAnswered")
    cloud.add_node("a")
    assert (cloud.nodes("train"), cloud.condition()) == ({"a"}, ("False", "ClassNotAnswered"))

    cloud.submit("next", 1, gpus=8)
    cloud.answer("next", AnswerKind.ACCEPTED)
    assert cloud.condition() == ("True", "Available")


@pytest.mark.parametrize("change", [{"state": "Closed"}, {"limit": {GPU: "8"}}, {"provisioning": None}])
def test_an_edit_of_the_queue_withdraws_the_order(change):
    cloud = Cloud()
    cloud.submit("train", 2, gpus=8)
    cloud.apply(queue("default", **{"provisioning": REQUEST} | change))
    cloud.advance(2)
    assert (cloud.ordered(), cloud.order("train").state) == ({}, OrderState.WITHDRAWN)


def test_a_cancelled_gang_has_no_order():
    cloud = Cloud()
    cloud.submit("train", 2, gpus=8)
    cloud.annotate("train", names.CANCEL_REQUEST, "now")
    cloud.advance(2)
    assert (cloud.ordered(), cloud.order("train")) == ({}, None)


def test_an_order_outlives_a_placement_that_is_undone():
    cloud = Cloud()
    cloud.submit("train", 1, gpus=8)
    first, undone = cloud.order("train").id, []
    cloud.is_undone = lambda admission: len(undone) < 1 and not undone.append(cloud.order("train").id)
    cloud.add_node("a")
    cloud.advance(30)
    stages = [entry.stage for entry in cloud.status("train").timeline]
    assert (undone, cloud.nodes("train"), stages.count(Stage.NODES_ORDERED)) == ([first], {"a"}, 1)
