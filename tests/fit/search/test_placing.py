"""Where gangs go, and what is said when they cannot."""

import json
from collections import Counter

import pytest

from tests.fit.bench import (
    HOST,
    Bench,
    apart,
    dra_fleet,
    near,
    parse,
    plugin_fleet,
    pods,
    spread,
    with_status,
)
from tests.support import objects as make
from tutti.fit.demand import Demand, Invalid, NoFit, Placed, Unknown
from tutti.fit.simulator import MAX_PODS
from tutti.model import names
from tutti.model.phases import Reason


def racks(**sizes):
    return Bench(
        *(
            make.node(f"{rack}{n}", gpus=8, labels={"rack": rack})
            for rack, size in sizes.items()
            for n in range(size)
        )
    )


def test_half_free_is_four_of_eight():
    bench = plugin_fleet(4, 4)
    bench.put(make.pod("other", gpus=4, nodeName="n0"))
    message = "Only 4 of 8 pods fit: 4 of 8 nvidia.com/gpu that it needs are free."
    assert bench.ask(pods(8, gpus=1)) == NoFit(Reason.INSUFFICIENT_CAPACITY, message, fitting=4, ever=True)


def test_a_cluster_that_is_too_small_is_called_so():
    refusal = plugin_fleet(8, 8, 8, 4, 4).refusal(pods(33, gpus=1))
    assert (refusal.reason, refusal.fitting, refusal.ever) == (Reason.INSUFFICIENT_CAPACITY, 32, False)
    assert "32 of 33" in refusal.message and "whole cluster is too small" in refusal.message


def test_enough_in_small_pieces_is_fragmented():
    refusal = plugin_fleet(3, 3, 2).refusal(pods(4, gpus=2))
    assert (refusal.reason, refusal.fitting, refusal.ever) == (Reason.FRAGMENTED, 3, False)


def test_cpu_and_devices_on_different_nodes_is_fragmented():
    assert dra_fleet(8, 0, 0, cpu="16").refusal(pods(4, template="gpu", cpu=8)).reason is Reason.FRAGMENTED


@pytest.mark.parametrize(
    ("node", "pod", "words"),
    [
        ({}, {"nodeSelector": {"gpu-pool": "b200"}}, "gpu-pool=b200"),
        ({"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}, {}, "team=a:NoSchedule"),
        ({"gpus": 0}, {}, "offers nvidia.com/gpu"),
        ({}, {"topologySpreadConstraints": spread("zone")}, "label zone"),
    ],
)
def test_no_matching_nodes_names_the_rule(node, pod, words):
    refusal = Bench(make.node("n0", **{"gpus": 8, **node})).refusal(pods(1, gpus=1, **pod))
    assert refusal.reason is Reason.NO_MATCHING_NODES and words in refusal.message


def test_an_empty_cluster_has_no_matching_nodes():
    assert "no nodes" in Bench().refusal(pods(1)).message


def test_a_cordon_keeps_off_all_but_those_that_tolerate_it():
    node = make.node("n0")
    node["spec"]["unschedulable"] = True
    bench = Bench(node)
    assert "cordon" in bench.refusal(pods(1)).message
    assert bench.where(pods(1, tolerations=[{"operator": "Exists"}])) == ["n0"]


def test_it_finds_the_packing_that_first_fit_misses():
    members = [pod for size, count in ((2, 4), (3, 4), (4, 1)) for pod in pods(count, f"s{size}", gpus=size)]
    load = Counter()
    for assignment in plugin_fleet(8, 8, 8).assignments(members):
        load[assignment.node] += assignment.pod.needs.requests[make.GPU] // 1000
    assert load == {"n0": 8, "n1": 8, "n2": 8}


def test_a_large_tight_packing_is_found_within_the_default_budget():
    members = pods(200, "three", gpus=3) + pods(100, "two", gpus=2)
    assert len(plugin_fleet(*[8] * 100).assignments(members)) == 300


def test_a_launcher_that_costs_one_worker_is_refused_by_proof():
    bench = plugin_fleet(*[8] * 128)
    refusal = bench.refusal(pods(1, "launcher", cpu=5) + pods(1024, gpus=1, cpu="7500m"))
    assert (refusal.reason, refusal.fitting) == (Reason.FRAGMENTED, 1024)


def test_a_hard_case_is_unknown_until_the_budget_suffices():
    sizes = [26, 27, 28, 31, 32, 33, 34, 35, 36, 38, 39, 41]
    members = tuple(pod for size in sizes for pod in pods(1, f"s{size}", cpu=size))
    bench, demand = plugin_fleet(0, 0, 0, 0, cpu="100"), Demand(members, len(sizes))
    assert bench.place(demand, 5) == Unknown("The search for a placement was still undecided after 5 steps.")
    assert bench.fits(demand, 5) is None
    assert isinstance(bench.place(demand, 1_000_000), Placed)


def test_the_fullest_nodes_are_filled_first():
    assert plugin_fleet(8, 2, 3).where(pods(4, gpus=1)) == ["n1", "n1", "n2", "n2"]


def test_an_elastic_gang_gets_its_earliest_pods_up_to_its_maximum():
    bench, members = plugin_fleet(3, 3), pods(12, gpus=1)
    assert [assignment.pod for assignment in bench.assignments(members, 2)] == members[:6]
    assert [assignment.pod for assignment in bench.assignments(members, 2, maximum=4)] == members[:4]
    assert plugin_fleet(0).assignments(members, 0) == ()


def test_role_minimums_choose_which_pods():
    members = pods(4, gpus=1, labels={names.ROLE: "worker"}) + pods(
        1, "m", gpus=2, labels={names.ROLE: "Master"}
    )
    assignments = plugin_fleet(4).assignments(members, 3, role_minimums={"master": 1})
    assert Counter(assignment.pod.role for assignment in assignments) == {"worker": 2, "master": 1}
    refusal = plugin_fleet(8).refusal(members, 3, role_minimums={"master": 2})
    assert (refusal.reason, refusal.message) == (
        Reason.WAITING_FOR_MEMBERS,
        "Only 1 of 2 pods of role master exists.",
    )


def test_required_topology_takes_the_tightest_domain():
    bench = racks(a=4, b=2, c=1)
    assert bench.where(pods(2, gpus=8), required_topology="rack") == ["b0", "b1"]
    assert bench.where(pods(1, gpus=8), required_topology="rack", beside=frozenset({"a3"})) == ["a0"]
    refusal = bench.refusal(pods(5, gpus=8), required_topology="rack")
    assert (refusal.reason, refusal.fitting) == (Reason.FRAGMENTED, 4) and "one rack" in refusal.message
    assert bench.refusal(pods(1), required_topology="row").reason is Reason.NO_MATCHING_NODES


def test_preferred_topology_spans_as_few_domains_as_it_must():
    bench = racks(a=1, b=2, c=3, d=1)
    assert bench.where(pods(2, gpus=8), preferred_topology=("rack",)) == ["b0", "b1"]
    assert {node[0] for node in bench.where(pods(5, gpus=8), preferred_topology=("rack",))} == {"b", "c"}


def test_nodes_to_avoid_are_used_only_for_the_minimum():
    bench, avoid = plugin_fleet(2, 4), frozenset({"n0"})
    assert bench.where(pods(6, gpus=1), 3, avoid_nodes=avoid) == ["n1"] * 4
    assert bench.where(pods(6, gpus=1), 5, avoid_nodes=avoid) == ["n0"] + ["n1"] * 4
    assert bench.where(pods(1, gpus=1), except_nodes=avoid) == ["n1"]
    assert bench.refusal(pods(3, gpus=1), only_nodes=avoid).fitting == 2


def test_the_pool_limits_the_nodes():
    assert racks(a=1, b=1).where(pods(1), pool={"rack": "b"}) == ["b0"]
    assert "pool is too small" in racks(a=1, b=1).refusal(pods(9, gpus=1), pool={"rack": "b"}).message


def test_anti_affinity_is_refused_by_counting_even_for_a_large_gang():
    bench = plugin_fleet(*[8] * 200)
    assert len(set(bench.where(pods(200, gpus=1, affinity=apart(HOST))))) == 200
    refusal = bench.refusal(pods(201, gpus=1, affinity=apart(HOST)))
    assert refusal.fitting == 200 and "anti-affinity" in refusal.message


def test_a_running_pod_repels_the_gang_only_from_its_own_namespace():
    bench = plugin_fleet(2, 8)
    bench.put(make.pod("elsewhere", namespace="other", nodeName="n0", affinity=apart(HOST)))
    assert bench.where(pods(1, gpus=1)) == ["n0"]
    bench.put(make.pod("loner", nodeName="n0", affinity=apart(HOST)))
    assert bench.where(pods(1, gpus=1)) == ["n1"]


def test_workers_follow_their_launcher_into_a_domain_that_holds_them_all():
    members = pods(40, gpus=1, affinity=near("rack", "launcher")) + pods(1, "launcher", cpu=1)
    assignments = racks(a=2, b=4, c=5, d=3).assignments(members)
    assert {assignment.node[0] for assignment in assignments} == {"c"} and assignments[
        0
    ].pod.name == "launcher-0"
    assert racks(a=2, b=4, d=3).refusal(members).reason is Reason.FRAGMENTED


def test_a_spread_constraint_in_the_annotation_is_enforced():
    moved = {names.SPREAD: json.dumps(spread("rack", minDomains=2))}
    assert Counter(n[0] for n in racks(a=3, b=1).where(pods(8, gpus=1, annotations=moved))) == {
        "a": 4,
        "b": 4,
    }
    assert racks(a=3, b=1).refusal(pods(18, gpus=1, annotations=moved)).fitting == 17
    assert racks(a=3).refusal(pods(2, gpus=1, annotations=moved)).fitting == 1


def test_a_host_port_allows_one_pod_on_a_node():
    raws = [make.pod(f"p{n}", gpus=1, hostNetwork=True) for n in range(3)]
    for raw in raws:
        raw["spec"]["containers"][0]["ports"] = [{"containerPort": 29500}]
    refusal = plugin_fleet(8, 8).refusal(list(map(parse, raws)))
    assert refusal.fitting == 2 and "29500" in refusal.message


def test_pod_slots_are_counted():
    assert "2 of 3 pod slots" in plugin_fleet(8, pods=2).refusal(pods(3)).message


def test_a_nominated_pod_keeps_off_its_equals_but_not_its_betters():
    bench = plugin_fleet(4)
    refused = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    bench.put(
        with_status(make.pod("nominee", gpus=4, priority=5), nominatedNodeName="n0", conditions=refused)
    )
    assert bench.refusal(pods(1, gpus=1, priority=5)).ever
    assert bench.where(pods(1, gpus=1, priority=6)) == ["n0"]


def test_a_pod_that_is_being_bound_keeps_off_its_betters_too():
    bench = plugin_fleet(4)
    bench.put(with_status(make.pod("binding", gpus=4, priority=5), nominatedNodeName="n0"))
    assert bench.refusal(pods(1, gpus=1, priority=6)).ever


def test_a_hold_keeps_off_everybody_but_its_own_pod():
    bench, gates = plugin_fleet(4), [{"name": names.GATE}]
    held = bench.put(
        with_status(make.pod("held", group="g", gpus=4, schedulingGates=gates), nominatedNodeName="n0")
    )
    assert bench.where([held]) == ["n0"]
    assert bench.refusal(pods(1, gpus=1, priority=100)).fitting == 0


def test_a_terminating_pod_takes_room_and_a_finished_one_does_not():
    bench, raw = plugin_fleet(4), make.pod("old", gpus=4, nodeName="n0")
    raw["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    bench.put(raw)
    assert bench.refusal(pods(1, gpus=1)).ever
    bench.put(with_status(raw, phase="Failed"))
    assert bench.where(pods(1, gpus=1)) == ["n0"]


def test_bad_input_is_invalid():
    answer = plugin_fleet(8).ask(pods(1, memory="1e400"))
    assert isinstance(answer, Invalid) and "memory" in answer.message and "1e400" in answer.message
    answer = plugin_fleet(8).ask(pods(1) * (MAX_PODS + 1))
    assert isinstance(answer, Invalid) and str(MAX_PODS) in answer.message


def volume_claim(name, volume=None, modes=("ReadWriteOnce",)):
    spec = {
        "storageClassName": "local",
        "accessModes": list(modes),
        "resources": {"requests": {"storage": "1Gi"}},
    }
    bound = {"pv.kubernetes.io/bind-completed": "yes"} if volume else {}
    return make.manifest(
        "v1", "PersistentVolumeClaim", name, annotations=bound, spec=spec | {"volumeName": volume}
    )


def volume(name, node):
    where = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]}
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}}
    spec["nodeAffinity"] = {"required": where}
    return make.manifest("v1", "PersistentVolume", name, spec=spec, status={"phase": "Available"})


def mounting(claim, name="worker"):
    return pods(1, name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}])


def test_a_gang_waits_for_its_volume_and_then_goes_to_it():
    bench = plugin_fleet(0, 0)
    assert bench.refusal(mounting("data")).message == "PersistentVolumeClaim data does not exist."
    bench.put(volume_claim("data"))
    assert bench.refusal(mounting("data")).reason is Reason.WAITING_FOR_VOLUMES
    bench.put(volume_claim("data", "disk", ["ReadWriteOncePod"]), volume("disk", "n1"))
    assert bench.where(mounting("data")) == ["n1"]
    assert "ReadWriteOncePod" in bench.refusal(mounting("data") + mounting("data", "second")).message


def test_volumes_that_wait_for_a_pod_are_counted_by_node():
    bench = plugin_fleet(0, 0, 0)
    waiting = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    bench.put(make.manifest("storage.k8s.io/v1", "StorageClass", "local", **waiting), volume("one", "n1"))
    bench.put(volume_claim("a"), volume_claim("b"))
    members = mounting("a", "a") + mounting("b", "b")
    assert bench.refusal(members).fitting == 1
    bench.put(volume("two", "n2"))
    assert bench.where(members) == ["n1", "n2"]


def test_soft_preferences_choose_among_nodes_that_fit():
    bench = racks(a=1, b=1, c=1)
    bench.put(make.node("a0", gpus=8, taints=[{"key": "leaving", "effect": "PreferNoSchedule"}]))
    assert bench.where(pods(1, gpus=1)) == ["b0"]
    wish = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["c"]}]},
    }
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}
    assert [assignment.node for assignment in bench.assignments(pods(3, gpus=8, affinity=affinity))] == [
        "c0",
        "b0",
        "a0",
    ]


def test_affinity_to_a_pod_that_is_not_there_says_so():
    refusal = racks(a=1).refusal(pods(1, affinity=near("rack", "cache")))
    assert (refusal.reason, refusal.ever) == (Reason.NO_MATCHING_NODES, True) and "cache" in refusal.message


def test_nodes_that_are_kept_for_others_do_not_make_the_cluster_too_small():
    refusal = plugin_fleet(4, 4).refusal(pods(8, gpus=1), except_nodes=frozenset({"n0"}))
    assert refusal.ever and "4 of 8" in refusal.message and "too small" not in refusal.message


def test_too_many_different_pods_are_refused():
    answer = plugin_fleet(8).ask([pods(1, f"p{n}", cpu=f"{n + 1}m")[0] for n in range(2049)])
    assert isinstance(answer, Invalid) and "2048" in answer.message


def test_waste_is_proof_enough_for_a_large_gang_of_two_shapes():
    refusal = plugin_fleet(*[7, 8] * 250).refusal(pods(300, "four", gpus=4) + pods(351, "five", gpus=5))
    assert refusal.reason is Reason.FRAGMENTED


def test_followers_of_one_launcher_are_refused_by_counting():
    members = pods(81, gpus=1, affinity=near("rack", "launcher")) + pods(1, "launcher", cpu=1)
    assert racks(**dict.fromkeys("abcdefghijklmnopqrstuvwxyz", 10)).refusal(members).fitting == 81


@pytest.mark.parametrize(
    ("count", "asked", "message"),
    [
        (1, {"cpu": "8"}, "Its pod does not fit: 1.5 of 8 CPUs that it needs are free."),
        (1, {"memory": "8Gi"}, "Its pod does not fit: it needs 8Gi of memory, and only 4Gi is free."),
        (2, {"gpus": 1}, "Only 1 of 2 pods fits: 1 of 2 nvidia.com/gpu that it needs is free."),
        (
            3,
            {"gpus": 1, "nodeSelector": {"rack": "a"}},
            "Only 1 of 3 pods fits: too few nodes match its selectors. "
            "With nothing else running, it could get only 2 of 3 nvidia.com/gpu.",
        ),
        (
            1,
            {"nodeSelector": {"rack": "b"}},
            "No node matches: 1 node is ruled out by the node selector rack=b.",
        ),
    ],
)
def test_a_refusal_is_plain_english(count, asked, message):
    busy = make.pod("busy", cpu="6500m", memory="12Gi", gpus=1, nodeName="n0")
    bench = Bench(make.node("n0", gpus=2, cpu="8", memory="16Gi", labels={"rack": "a"}), busy)
    assert bench.refusal(pods(count, **asked)).message == message
