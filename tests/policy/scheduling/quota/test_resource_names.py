"""A Queue says when one of its resource names matches nothing."""

import pytest

from tests.support.objects import dra_nodes, node, queue
from tests.support.virtual import VirtualCluster

CLASS = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"


def complaints(cluster):
    cluster.advance(3)
    return [(c.reason, c.message) for c in cluster.queue_status("q").conditions if c.type == "ResourcesKnown"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("deviceclass/gpu.nvidia.com", f"write {CLASS}"),
        ("deviceclass.resource.kubernetes.io/gpu.nvidia.com", f"write {CLASS}"),
        ("cores.deviceclass/gpu.nvidia.com", f"whole devices, as {CLASS}"),
        ("limits.memory", "write memory"),
        ("count/pods", "write pods"),
        ("count/jobs.batch", "use cpu"),
        ("gpu.nvidia.com", "use cpu"),
    ],
)
def test_a_name_that_can_never_match_comes_with_the_right_one(name, advice):
    ((reason, message),) = complaints(VirtualCluster(node("n"), queue("q", limit={name: "1"})))
    assert reason == "InvalidName" and advice in message


def test_a_device_that_no_node_offers_is_named_until_one_does():
    cluster = VirtualCluster(node("n"), queue("q", limit={"nvidia.com/gpu": "1", CLASS: "1", "cpu": "1"}))
    assert complaints(cluster) == [("NotOffered", f"No node offers {CLASS}, nvidia.com/gpu.")]
    cluster.apply(node("plugin", gpus=1), *dra_nodes(1, 1))
    assert complaints(cluster) == []
