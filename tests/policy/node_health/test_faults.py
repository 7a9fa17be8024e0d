"""Faults that other software reports, and the restarts that they excuse."""

import pytest

from tests.support.objects import node, pod
from tests.support.virtual import VirtualCluster, gpu_nodes, value_of
from tutti.model.health_signals import HealthSignals, parse_conditions, parse_labels
from tutti.model.node_health import NodeState
from tutti.model.phases import Cause, Phase
from tutti.model.selectors import Taint

BROKEN = {"conditions": (("AcceleratedHardwareReady", "False"),)}
NOT_READY = {"ready": False, "taints": (Taint("node.kubernetes.io/not-ready", "", "NoSchedule"),)}
RESTART = [{"event": "PodFailed", "action": "Restart"}]


def states(cluster, count):
    return [cluster.node_health(f"n{i}").status.state for i in range(count)]


def stops(cluster):
    return [each.cause for each in cluster.status("a").history.decisions if each.action == "Stopped"]


@pytest.mark.parametrize(
    ("fields", "faulty"),
    [
        (BROKEN, True),
        ({"conditions": (("GpuNvlinkWatch", "True"),)}, True),
        ({"conditions": (("KernelDeadlock", "True"),)}, True),
        ({"labels": {"autopilot.ibm.com/gpuhealth": "ERR"}}, True),
        ({"conditions": (("AcceleratedHardwareReady", "True"), ("GpuMemWatch", "False"))}, False),
        ({"conditions": (("AcceleratedHardwareReady", "Unknown"),)}, False),
    ],
)
def test_the_presets_keep_gangs_off_a_node(fields, faulty):
    cluster = VirtualCluster(*gpu_nodes(2, 8))
    cluster.change_node("n0", **fields)
    cluster.submit("a", 10, gpus=1)
    cluster.advance(10)
    status = cluster.status("a")
    assert (status.phase is Phase.PENDING) is faulty
    assert not faulty or "node health (n0: " in status.message


def test_a_repaired_node_serves_at_once_but_last():
    cluster = VirtualCluster(*gpu_nodes(2, 8))
    cluster.change_node("n0", **BROKEN)
    cluster.submit("large", 10, gpus=1, runs=60)
    cluster.restart()
    cluster.change_node("n0", conditions=())
    cluster.advance(10)
    assert len(cluster.running("large")) == 10
    cluster.advance(100)
    cluster.submit("small", 2, gpus=1)
    assert cluster.nodes("small") == {"n1"}


def test_too_many_reports_are_not_believed_even_beside_many_nodes_without_gpus():
    cluster = VirtualCluster(*gpu_nodes(*[1] * 8), *gpu_nodes(*[0] * 50, prefix="cpu"))
    for i in range(2):
        cluster.change_node(f"n{i}", **BROKEN)
    assert states(cluster, 3) == [NodeState.FAULTY, NodeState.FAULTY, NodeState.HEALTHY]
    cluster.change_node("n2", **BROKEN)
    assert states(cluster, 3) == [NodeState.SUSPECT] * 3
    cluster.submit("a", 8, gpus=1)
    assert len(cluster.running("a")) == 8


def test_the_list_replaces_the_presets():
    cluster = VirtualCluster(*gpu_nodes(*[1] * 12))
    cluster.signals = HealthSignals(parse_conditions(" My*=true ,"), parse_labels("example.com/bad"))
    cluster.restart()
    cluster.change_node("n0", **BROKEN)
    cluster.change_node("n1", conditions=(("MyFault", "True"),))
    cluster.change_node("n2", labels={"example.com/bad": ""})
    assert states(cluster, 3) == [NodeState.HEALTHY, NodeState.FAULTY, NodeState.FAULTY]


@pytest.mark.parametrize("text", ["KernelDeadlock", "KernelDeadlock=yes", "a b", "eks;nvsentinel"])
def test_a_condition_that_cannot_be_read_is_refused_with_the_presets(text):
    with pytest.raises(ValueError, match="node-problem-detector"):
        parse_conditions(text)


def test_device_health_is_read_from_a_members_status():
    devices = [{"resourceID": "gpu-0", "health": "Healthy"}, {"resourceID": "gpu-1", "health": "Unhealthy"}]
    container = {"name": "main", "allocatedResourcesStatus": [{"name": "claim:gpu", "resources": devices}]}
    member = pod("p", group="a", nodeName="n0") | {"status": {"containerStatuses": [container]}}
    assert value_of(member).progress.unhealthy_devices == ("gpu-1",)


@pytest.mark.parametrize("fault", ["condition", "not ready", "device", None])
def test_a_restart_for_a_nodes_fault_spends_no_retry(fault):
    cluster = VirtualCluster(*gpu_nodes(2, 2, 2))
    cluster.submit("a", 4, gpus=1, policies=RESTART, max_retries=0)
    bad = cluster.running("a")[0].node
    if fault == "device":
        cluster.set_progress("a", 1, unhealthy_devices=("gpu-1",))
    elif fault:
        cluster.change_node(bad, **(BROKEN if fault == "condition" else NOT_READY))
    cluster.advance(3600)
    assert len(cluster.running("a")) == 4, "a report alone stops nothing"
    cluster.fail("a", cluster.running("a")[-1 if fault == "not ready" else 0])
    cluster.advance(120)
    if fault:
        assert stops(cluster) == [Cause.NODE_FAULT] and cluster.status("a").retries == 0
        assert len(cluster.running("a")) == 4 and bad not in cluster.nodes("a")
    else:
        assert stops(cluster) == [Cause.POLICY] and cluster.status("a").phase is Phase.CANCELLED


def test_a_fault_that_keeps_returning_does_not_restart_a_gang_for_ever():
    cluster = VirtualCluster(*gpu_nodes(2))
    cluster.submit("a", 2, gpus=1, policies=RESTART, max_retries=0, backoff="1s")
    cluster.change_node("n0", ready=False)
    for _ in range(12):
        cluster.fail("a", *cluster.running("a")[:1])
        cluster.advance(60)
    assert cluster.status("a").phase is Phase.CANCELLED


@pytest.mark.parametrize(("cordoned", "after"), [(False, NodeState.SUSPECT), (True, NodeState.HEALTHY)])
def test_only_an_unplanned_outage_counts(cordoned, after):
    cluster = VirtualCluster(*gpu_nodes(2, 2))
    cluster.advance()
    cluster.change_node("n0", ready=False, cordoned=cordoned)
    cluster.change_node("n0", ready=True, cordoned=False)
    assert states(cluster, 1) == [after]


def test_a_deleted_node_leaves_no_record():
    cluster = VirtualCluster(*gpu_nodes(2, 2))
    cluster.change_node("n0", **BROKEN)
    cluster.remove("Node", "n0")
    cluster.advance()
    cluster.apply(node("n0", gpus=2))
    cluster.advance()
    assert cluster.node_health("n0").status.message == ""
