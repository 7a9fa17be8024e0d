import pytest

from tutti.model import names
from tutti.model.needs import HostPort, Needs
from tutti.model.nodes import Node
from tutti.model.selectors import LabelSelector, NodeSelector, Taint, Toleration


def container(cpu, name="c", **more):
    return {"name": name, "resources": {"requests": {"cpu": str(cpu)}}, **more}


def needs(metadata=None, status=None, **spec):
    return Needs.from_pod(
        {"metadata": metadata, "spec": {"containers": [container(1)], **spec}, "status": status}
    )


SIDECAR = container(2, "sidecar", restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cpus"),
    [
        ({"containers": [container(1), container(2, "d")]}, 3),
        ({"initContainers": [container(5, "init")]}, 5),
        ({"initContainers": [SIDECAR]}, 3),
        ({"initContainers": [SIDECAR, container(5, "init")]}, 7),
        ({"initContainers": [container(5, "init"), SIDECAR]}, 5),
        ({"overhead": {"cpu": "1"}}, 2),
        ({"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}, 5),
        ({"containers": [{"name": "c", "resources": {"limits": {"cpu": 6}}}]}, 6),
    ],
)
def test_effective_requests(spec, cpus):
    assert needs(**spec).requests == {"cpu": cpus * 1000}


def test_a_pod_that_is_being_shrunk_still_takes_what_it_has():
    status = {"containerStatuses": [container(4)]}
    assert needs(status=status, nodeName="n0").requests == {"cpu": 4000}
    status["conditions"] = [{"type": "PodResizePending", "reason": "Infeasible"}]
    assert needs(status=status, nodeName="n0", containers=[container(99)]).requests == {"cpu": 4000}


@pytest.mark.parametrize(
    ("asked", "running", "allocated", "reason", "counted"),
    [(2, 4, 2, "", 4), (2, 2, 6, "", 6), (8, 4, 4, "Deferred", 8), (99, 4, 4, "Infeasible", 4)],
)
def test_a_pod_level_resize_counts_as_its_largest_side(asked, running, allocated, reason, counted):
    status = {
        "resources": {"requests": {"cpu": running}},
        "allocatedResources": {"cpu": allocated},
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    spec = {"nodeName": "n0", "resources": {"requests": {"cpu": asked}}, "overhead": {"cpu": "100m"}}
    assert needs(status=status, **spec).requests == {"cpu": counted * 1000 + 100}


def test_cpu_that_came_with_a_device_counts():
    claim = {
        "containers": ["a", "b"],
        "mapping": [{"name": "cpu", "quantity": "4"}],
        "overhead": [{"name": "cpu", "perPod": "100m", "perContainer": "10m"}],
    }
    status = {"nodeAllocatableResourceClaimStatuses": [claim]}
    assert needs(status=status, nodeName="n0", containers=[container(1)]).requests == {"cpu": 5120}


def test_pods_that_differ_only_in_labels_share_one_value():
    assert needs({"labels": {"index": "0"}}) is needs({"labels": {"index": "1"}})


def test_label_keys_are_merged_into_the_selector():
    rule = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["run"]}
    (spread,) = needs({"labels": {"run": "7"}}, topologySpreadConstraints=[rule]).spread
    assert spread.selector.matches({"run": "7"}) and not spread.selector.matches({"run": "8"})


@pytest.mark.parametrize(
    "text",
    ["{", "7", "[7]", '[{"maxSkew": "x"}]', '[{"labelSelector": {"matchLabels": {"a": []}}}]', "[" * 9999],
)
def test_a_damaged_spread_annotation_is_a_problem(text):
    assert names.SPREAD in needs({"annotations": {names.SPREAD: text}}).problem


def test_host_ports_clash_by_protocol_and_address():
    assert HostPort(80).clashes(HostPort(80, address="10.0.0.1"))
    assert not HostPort(80).clashes(HostPort(80, "UDP"))
    assert not HostPort(80, address="10.0.0.2").clashes(HostPort(80, address="10.0.0.1"))


def test_an_empty_selector_matches_all_and_a_missing_one_nothing():
    assert LabelSelector.from_json({}).matches({}) and not LabelSelector.from_json(None).matches({"a": "b"})
    assert not NodeSelector.from_json({"nodeSelectorTerms": [{}]}).matches("n0", {})


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("NotIn", ["5"], [False, True, True]),
        ("Gt", ["4"], [True, False, False]),
        ("DoesNotExist", [], [False, False, True]),
    ],
)
def test_node_selector_operators(operator, values, expected):
    terms = [{"matchExpressions": [{"key": "a", "operator": operator, "values": values}]}]
    selector = NodeSelector.from_json({"nodeSelectorTerms": terms})
    assert [selector.matches("n0", labels) for labels in ({"a": "5"}, {"a": "x"}, {})] == expected


def test_tolerations():
    taint = Taint("team", "a", "NoSchedule")
    assert Toleration("team", value="a").tolerates(taint) and Toleration(operator="Exists").tolerates(taint)
    assert not Toleration("team", "Exists", effect="NoExecute").tolerates(taint)


def test_a_heartbeat_does_not_change_a_node():
    def node(time):
        conditions = [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]
        return Node.from_json(
            {"metadata": {"name": "n0", "resourceVersion": time}, "status": {"conditions": conditions}}
        )

    assert node("1") == node("2")


@pytest.mark.parametrize("spec", [{"containers": "many"}, {"tolerations": [{"key": [1]}]}, {"affinity": [1]}])
def test_a_template_of_the_wrong_types_is_a_problem(spec):
    assert "wrong type" in needs(**spec).problem
