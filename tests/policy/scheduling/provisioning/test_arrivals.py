"""Which new nodes and which room an order counts on, and what it says of them."""

from dataclasses import replace

import pytest

from tests.support import objects
from tests.support.cloud import HOME, PLACEHOLDERS, REQUEST, Cloud
from tests.support.virtual import gpu_nodes, role, value_of
from tutti.model import names
from tutti.model.claims import Allocation, Consumer
from tutti.model.needs import Needs
from tutti.model.phases import Stage
from tutti.model.provisioning.api import AnswerKind, OrderState
from tutti.model.provisioning.manifests import placeholder_pods
from tutti.policy.explaining.analysis import analyse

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


def submit_with_launchers(cloud, count):
    roles = [role("launcher", count, cpu=1), role("worker", 2, gpus=8)]
    cloud.submit("train", roles=roles, topology={"required": "rack"})


@pytest.mark.parametrize(("gpus", "rack"), [(0, None), (8, "gpu")])
def test_room_for_launchers_does_not_choose_the_domain(gpus, rack):
    small = objects.node("small", gpus=gpus, pods=1, labels={"rack": "gpu"})
    cloud = Cloud(objects.node("cpu", labels={"rack": "cpu"}), small)
    submit_with_launchers(cloud, 3)
    assert cloud.order("train").domain == rack


def test_a_new_node_is_kept_although_the_launchers_have_more_room_in_another_domain():
    cloud = Cloud(objects.queue("plain"))
    submit_with_launchers(cloud, 3)
    cloud.add_node("cpu", gpus=0, labels={"rack": "cpu"})
    cloud.add_node("a", pods=2, labels={"rack": "gpu"})
    cloud.submit("other", 1, gpus=8, queue="plain")
    assert (cloud.running("other"), cloud.order("train").idle_gpus) == ([], 8)


@pytest.mark.parametrize(("provisioning", "follows"), [(PLACEHOLDERS, [[False, True]]), (REQUEST, [])])
def test_no_pod_of_an_order_has_an_affinity_to_the_launcher(provisioning, follows):
    cloud = Cloud(provisioning=provisioning)
    submit_with_launchers(cloud, 1)
    pods = placeholder_pods(cloud.placed("train"), HOME, "pause")
    launcher, worker, _ = sorted(pods, key=lambda pod: objects.GPU in Needs.from_pod(pod).requests)

    def selected_by(pod):
        labels = [each["metadata"]["labels"] for each in (launcher, worker)]
        return [list(map(term.selector.matches, labels)) for term in Needs.from_pod(pod).affinity]

    assert (selected_by(launcher), selected_by(worker)) == (follows, [[False, True]])


def cloud_with_terminating_placeholder(node):
    cloud = Cloud(provisioning=PLACEHOLDERS)
    cloud.submit("train", 2, gpus=8)
    cloud.add_node("a")
    cloud.add_placeholder("p0", "train", node, gpus=8)
    cloud.put(("Pod", "p0"), replace(cloud.world.provisioning.placeholders[0], deleting=True))
    cloud.add_node("b")
    cloud.advance(100)
    assert cloud.orders.clearing == {"a", "b"}
    cloud.advance(30)
    return cloud


def test_a_placeholder_that_is_stuck_terminating_is_named_and_holds_up_no_order():
    cloud = cloud_with_terminating_placeholder("a")
    assert (cloud.orders.clearing, cloud.order("train").fitting) == (None, 1)
    assert f"{HOME}/p0 is stuck terminating on node a" in cloud.status("train").message
    cloud.advance(1800)
    assert cloud.order("train").state is OrderState.WITHDRAWN
    cloud.remove("Pod", "p0")
    cloud.advance(2)
    assert cloud.nodes("train") == {"a", "b"}


def test_a_gang_starts_beside_a_stuck_placeholder():
    cloud = cloud_with_terminating_placeholder("a")
    cloud.add_node("c")
    assert cloud.nodes("train") == {"b", "c"}


def test_a_stuck_placeholder_without_a_node_is_in_nobodys_way():
    assert cloud_with_terminating_placeholder("").nodes("train") == {"a", "b"}


def test_a_placeholders_claim_that_is_never_deallocated_holds_up_no_order():
    cloud = Cloud(*gpu_nodes(dra=True), provisioning=PLACEHOLDERS)
    cloud.submit("train", 1, template="gpu1")
    result = {"request": "gpu", "driver": objects.DRIVER, "pool": "a", "device": "gpu-0"}
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    allocation = {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [on_node]}}
    claim = replace(
        value_of(objects.claim("left")),
        namespace=HOME,
        annotations={names.ORDER: cloud.order("train").id},
        allocation=Allocation.from_json(allocation),
        reserved_for=(Consumer("gone", "p0"),),
    )
    cloud.put(("ResourceClaim", "left"), claim)
    cloud.apply(objects.resource_slice("a", 1))
    cloud.add_node("a", gpus=0)
    cloud.advance(130)
    assert (cloud.orders.clearing, cloud.running("train")) == (None, [])
    assert "is stuck, and keeps its devices on node a" in cloud.status("train").message


def test_only_failures_double_the_backoff():
    cloud = Cloud(objects.priority_class("high", 10), limit=16)
    cloud.submit("train", 2, gpus=8)
    backoffs = []
    for number, fails in enumerate((False, False, True, False, True)):
        if fails:
            cloud.answer("train", AnswerKind.FAILED)
        else:
            cloud.submit(f"urgent-{number}", 1, gpus=8, priority_class_name="high")
            cloud.advance(2)
            cloud.delete(f"urgent-{number}")
        cloud.restart()
        backoffs.append(cloud.order("train").until - cloud.now)
        cloud.advance(backoffs[-1] + 1)
    assert backoffs == pytest.approx([300, 300, 300, 300, 600], abs=10)


def test_during_a_backoff_the_last_order_is_told_in_the_past_tense():
    cloud = Cloud()
    cloud.submit("train", 3, gpus=8)
    cloud.add_node("a")
    cloud.answer("train", AnswerKind.FAILED)
    cloud.add_node("b")
    message = cloud.status("train").message
    assert "Its last order was withdrawn for this reason: The order failed." in message
    assert "In the end there was room for 1 of them, with 1 new node. The answer was Failed." in message


def test_no_nodes_arrive_in_the_timeline_of_a_gang_that_starts_on_old_ones():
    cloud = Cloud(*gpu_nodes(8))
    cloud.submit("running", 1, gpus=8, runs=600)
    cloud.submit("train", 1, gpus=8)
    cloud.advance(700)
    stages = [entry.stage for entry in cloud.status("train").timeline]
    assert stages[1:4] == [Stage.NODES_ORDERED, Stage.ORDER_WITHDRAWN, Stage.ADMITTED]


def test_an_order_does_not_claim_to_ask_for_min_resources():
    cloud = Cloud()
    cloud.submit("train", 1, gpus=8, min_resources={objects.GPU: "16"})
    assert cloud.order("train").asked == "8 nvidia.com/gpu"


@pytest.mark.parametrize(("pods", "cpu", "named"), [(2, 1, []), (1, 64, ["default/agent"])])
def test_explain_names_a_daemon_on_a_new_node_only_if_it_is_in_the_way(pods, cpu, named):
    cloud = Cloud(provisioning=PLACEHOLDERS)
    cloud.submit("train", pods, gpus=8, cpu=cpu)
    cloud.apply(objects.pod("agent", cpu=1, nodeName="a", restartPolicy="Always"))
    cloud.add_node("a")
    assert [holder.key for holder in analyse(cloud.world, (), "train", cloud.now).holders] == named
