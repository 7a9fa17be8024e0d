"""Which new nodes and which room an order counts on, and what it says of them."""

import pytest

from tests.support.cloud import PLACEHOLDERS, Cloud
from tests.support.virtual import gpu_nodes, role
from tutti.model.provisioning.api import AnswerKind

INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def is_renewed_at_expiry(cloud):
    before = cloud.order("train").id
    cloud.answer("train", AnswerKind.EXPIRED)
    return cloud.order("train").id != before


def test_a_pod_that_lands_on_a_node_without_its_devices_causes_no_second_order():
    cloud = Cloud(*gpu_nodes(dra=True))
    cloud.submit("train", 1, template="gpu8")
    cloud.add_node("a", gpus=0)
    cloud.add_pod("coredns", cpu="100m", nodeName="a")
    assert not is_renewed_at_expiry(cloud)
    assert cloud.placed("train").paused


@pytest.mark.parametrize(("kind", "paused"), [("gpu", True), ("cpu", False)])
def test_a_node_with_an_older_pod_is_starting_only_if_its_type_has_devices(kind, paused):
    cloud = Cloud(*gpu_nodes(8, dra=True, labels={INSTANCE_TYPE: "gpu"}), provisioning=PLACEHOLDERS)
    cloud.submit("train", 2, template="gpu8")
    cloud.add_pod("coredns", cpu="100m", nodeName="a")
    cloud.add_node("a", gpus=0, labels={INSTANCE_TYPE: kind})
    assert cloud.placed("train").paused == paused


@pytest.mark.parametrize(
    ("key", "renewed"),
    [("node.cilium.io/agent-not-ready", False), ("karpenter.sh/unregistered", False), ("dedicated", True)],
)
def test_only_a_startup_taint_holds_off_a_second_order(key, renewed):
    cloud = Cloud()
    cloud.submit("train", 1, gpus=8)
    cloud.add_node("a", taints=[{"key": key, "effect": "NoSchedule"}])
    assert is_renewed_at_expiry(cloud) == renewed


def test_a_node_that_is_too_small_for_a_member_is_not_starting():
    cloud = Cloud()
    cloud.submit("train", 1, gpus=8, cpu=32)
    cloud.add_node("small", gpus=0, cpu=4)
    assert is_renewed_at_expiry(cloud)


def test_the_launchers_node_is_counted_once_and_pauses_no_workers_placeholder():
    cloud = Cloud(*gpu_nodes(dra=True), provisioning=PLACEHOLDERS)
    cloud.submit("train", roles=[role("launcher", 1, cpu=4), role("worker", 2, template="gpu8")])
    cloud.add_node("cpu", gpus=0)
    assert (cloud.order("train").new_nodes, cloud.order("train").starting_nodes) == (0, 1)
    cloud.add_placeholder("p0", "train", "cpu", cpu=4)
    assert (cloud.order("train").new_nodes, cloud.order("train").starting_nodes) == (1, 0)
    assert not cloud.placed("train").paused
