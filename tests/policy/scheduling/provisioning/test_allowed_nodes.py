"""No node is ordered on which quota or a Reservation would refuse the gang."""

import pytest

from tests.support import objects
from tests.support.cloud import REQUEST, Cloud
from tests.support.objects import GPU, queue
from tests.support.virtual import START, gpu_nodes
from tutti.model.phases import Reason
from tutti.model.provisioning.api import AnswerKind

H100 = {"model": "h100"}


def with_h100(*manifests, quota="limit", **spec):
    flavors = [{"name": "h100", "nodeSelector": H100, quota: {GPU: "8"}}]
    return Cloud(queue("default", provisioning=REQUEST, flavors=flavors, **spec), *manifests)


def selectors(cloud, name):
    return [str(each) for each in cloud.placed(name).node_selectors]


def test_an_order_leaves_out_a_reserved_pool_while_that_is_reserved():
    cloud = Cloud(objects.reservation("r", START, START + 600, nodeSelector={"pool": "gpu"}))
    cloud.submit("train", 1, gpus=8)
    cloud.answer("train", AnswerKind.DECLINED)
    before = cloud.order("train")
    assert selectors(cloud, "train") == ["pool NotIn (gpu)"]
    assert "only for nodes with pool NotIn (gpu)" in cloud.status("train").message

    cloud.advance(610)
    after = cloud.order("train")
    assert (selectors(cloud, "train"), after.until) == ([], before.until)
    assert after.id != before.id


def test_a_new_reservation_renews_only_the_orders_that_it_could_cover():
    cloud = Cloud()
    cloud.submit("any", 1, gpus=8)
    cloud.submit("elsewhere", 1, gpus=8, nodeSelector={"pool": "other"})
    cloud.answer("any", AnswerKind.PROVISIONED)
    before = {name: cloud.order(name).id for name in ("any", "elsewhere")}
    cloud.apply(objects.reservation("r", START, START + 600, nodeSelector={"pool": "gpu"}))
    cloud.advance(2)
    assert [name for name in before if cloud.order(name).id != before[name]] == ["any"]
    assert selectors(cloud, "any") == ["pool NotIn (gpu)"]


@pytest.mark.parametrize(
    "rule",
    [
        objects.reservation("r", START + 900, START + 9000),
        queue("default", provisioning=REQUEST, borrowingWindows=[{"from": "07:00", "to": "08:15"}]),
    ],
)
def test_an_order_is_withdrawn_once_the_gang_could_not_end_in_time(rule):
    cloud = Cloud(rule)
    cloud.submit("train", 1, gpus=8, expected_duration="10m", max_runtime="10m")
    cloud.advance(200)
    assert cloud.ordered() == {"train": 1}
    cloud.advance(170)
    assert cloud.ordered() == {}


def test_orders_that_name_no_flavor_do_not_exceed_its_limit_together():
    cloud = with_h100()
    for name in ("first", "second"):
        cloud.submit(name, 1, gpus=8)
        cloud.advance(2)
    assert (selectors(cloud, "first"), selectors(cloud, "second")) == ([], ["model NotIn (h100)"])

    cloud.add_node("a", labels={"model": "a100"})
    assert (cloud.nodes("first"), selectors(cloud, "second")) == ({"a"}, [])


def test_free_nodes_of_a_flavor_that_it_cannot_afford_do_not_keep_a_gang_from_ordering_others():
    cloud = with_h100(*gpu_nodes(8, 8, labels=H100))
    cloud.submit("train", 2, gpus=8)
    assert selectors(cloud, "train") == ["model NotIn (h100)"]
    for name in "ab":
        cloud.add_node(name)
    assert len(cloud.running("train")) == 2


def test_an_affinity_names_a_flavor_as_a_selector_does():
    cloud = with_h100()
    terms = [{"matchExpressions": [{"key": "model", "operator": "In", "values": ["h100"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    cloud.submit("train", 2, gpus=8, affinity={"nodeAffinity": required})
    cloud.advance(2)
    assert (cloud.ordered(), cloud.status("train").reason) == ({}, Reason.QUOTA_EXCEEDED)


def test_outside_its_borrowing_windows_a_queue_orders_only_its_guaranteed_flavor():
    cloud = with_h100(quota="guaranteed", borrowingWindows=[{"from": "22:00", "to": "06:00"}])
    cloud.submit("train", 1, gpus=8)
    assert selectors(cloud, "train") == ["model=h100"]
