"""DRA claims: which devices they get, and why none."""

from collections import Counter

import pytest

from tests.fit.bench import (
    BIG,
    NIC,
    Bench,
    allocated,
    devices_of,
    dra_fleet,
    mig_slice,
    parse,
    part_of_pool,
    pods,
    with_status,
)
from tests.support import objects as make
from tutti.fit.demand import Demand, Invalid, Unknown
from tutti.model import names
from tutti.model.claims import Allocation, DeviceId
from tutti.model.phases import Reason
from tutti.model.version import KubernetesVersion

ROOT = "resource.kubernetes.io/pcieRoot"


def profile(name, count=1, **devices):
    cel = f"device.attributes['{make.DRIVER}'].profile == '{name}'"
    return make.claim_template(name, make.request(cel=cel, count=count), **devices)


def test_busy_devices_are_counted():
    bench = dra_fleet(4, 4)
    bench.put(allocated("other", "n0", "gpu-0", "gpu-1", "gpu-2", "gpu-3"))
    refusal = bench.refusal(pods(8, template="gpu"))
    assert refusal.message == "Only 4 of 8 pods fit: 4 of 8 gpu.nvidia.com devices that it needs are free."
    assert (refusal.reason, refusal.ever) == (Reason.INSUFFICIENT_CAPACITY, True)


def test_the_large_gpu_is_left_to_the_pod_that_needs_it():
    bench = dra_fleet(*[[make.device("large"), make.device("small", memory="40Gi")]] * 3)
    assignments = bench.assignments(pods(3, "any", template="gpu") + pods(3, "picky", template="big"))
    assert [devices_of(assignment) for assignment in assignments] == [["small"]] * 3 + [["large"]] * 3
    assert (
        "6 of 7" in bench.refusal(pods(4, "any", template="gpu") + pods(3, "picky", template="big")).message
    )


def test_a_gpu_and_a_nic_share_a_root():
    def under(kind, roots):
        return [make.device(f"{kind}-{root}", attributes={ROOT: root}) for root in roots]

    bench = dra_fleet(under("gpu", "ab"), under("gpu", "ab"))
    requests = make.request(), make.request("nic", device_class=NIC)
    bench.put(
        make.device_class(NIC), make.claim_template("pair", *requests, constraints=[{"matchAttribute": ROOT}])
    )
    bench.put(
        *(
            make.resource_slice(n, under("nic", roots), driver=NIC)
            for n, roots in (("n0", "ba"), ("n1", "ac"))
        )
    )
    found = sorted(
        (assignment.node, *devices_of(assignment))
        for assignment in bench.assignments(pods(3, template="pair"))
    )
    assert found == [("n0", "gpu-a", "nic-a"), ("n0", "gpu-b", "nic-b"), ("n1", "gpu-a", "nic-a")]
    refusal = bench.refusal(pods(4, template="pair"))
    assert refusal.reason is Reason.FRAGMENTED and ROOT in refusal.message


def test_partitions_of_one_card_exclude_each_other():
    bench = dra_fleet(0)
    bench.put(mig_slice("n0", cards=8), profile("gpu"), profile("3g.40gb"), profile("1g.10gb"))
    assert len(bench.assignments(pods(56, template="1g.10gb"))) == 56
    mixed = pods(6, "whole", template="gpu") + pods(2, "half", template="3g.40gb")
    assert len(bench.assignments(mixed + pods(7, template="1g.10gb"))) == 15
    bench.put(allocated("other", "n0", "c0-1g-0"))
    assert bench.refusal(pods(8, template="gpu")).fitting == 7


def test_a_constraint_can_read_an_identifying_attribute():
    bench = dra_fleet(0)
    same_card = [{"matchAttribute": f"{make.DRIVER}/parentUUID"}]
    bench.put(
        mig_slice("n0", 2), profile("3g.40gb", 2, constraints=same_card), allocated("x", "n0", "c0-1g-0")
    )
    assert devices_of(bench.assignments(pods(1, template="3g.40gb"))[0]) == ["c1-3g-0", "c1-3g-1"]


def test_a_selector_can_single_out_one_device():
    bench = dra_fleet(2, 2)
    for cel in (
        "device.attributes['D'].uuid == 'GPU-n1-1'",
        "device.attributes['D'].exists(k, device.attributes['D'][k] == 'GPU-n1-1')",
    ):
        bench.put(make.claim_template("one", make.request(cel=cel.replace("'D'", repr(make.DRIVER)))))
        (assignment,) = bench.assignments(pods(1, template="one"))
        assert assignment.claims[0].allocation.devices == (DeviceId(make.DRIVER, "n1", "gpu-1"),)


def test_the_first_option_is_preferred_on_any_node():
    bench = dra_fleet([make.device(f"small-{n}", memory="40Gi") for n in range(2)], 3)
    options = [
        {"name": "big", **make.request(cel=BIG)["exactly"]},
        {"name": "two", **make.request(count=2)["exactly"]},
    ]
    bench.put(make.claim_template("either", {"name": "gpu", "firstAvailable": options}))
    assert bench.where(pods(2, template="either")) == ["n1", "n1"]
    requests = [
        assignment.claims[0].allocation.grants[0].request
        for assignment in bench.assignments(pods(4, template="either"))
    ]
    assert sorted(requests) == ["gpu/big"] * 3 + ["gpu/two"]


def test_all_needs_every_device_and_a_complete_pool():
    bench = dra_fleet(2, 3)
    bench.put(make.claim_template("all", make.request(count="All")), allocated("other", "n0", "gpu-0"))
    assert devices_of(bench.assignments(pods(1, template="all"))[0]) == ["gpu-0", "gpu-1", "gpu-2"]
    bench.put(make.resource_slice("n1", 3, pool={"name": "n1", "generation": 2, "resourceSliceCount": 2}))
    assert bench.refusal(pods(1, template="all")).fitting == 0


@pytest.mark.parametrize(("minor", "fitting"), [("34", 3), ("35+", 0), ("37", 0), (None, 0)])
def test_an_incomplete_pool_serves_a_count_only_on_the_version_that_allows_it(minor, fitting):
    bench = dra_fleet(0)
    bench.put(make.resource_slice("n0", 3, pool={"name": "n0", "generation": 1, "resourceSliceCount": 2}))
    assert "incomplete" in bench.refusal(pods(4, template="gpu")).message
    bench.update(None, KubernetesVersion.from_json({"minor": minor}))
    assert bench.refusal(pods(4, template="gpu")).fitting == fitting


def test_a_device_that_skips_node_operations_waits_for_its_node_to_declare_that():
    bench, node = dra_fleet(0), make.node("n0")
    bench.put(make.resource_slice("n0", 1, skipNodeOperations=["*"]))
    assert "does not declare DRAOptionalNodeOperations" in bench.refusal(pods(1, template="gpu")).message
    bench.put(node | {"status": node["status"] | {"declaredFeatures": ["DRAOptionalNodeOperations"]}})
    (hold,) = bench.assignments(pods(1, template="gpu"))[0].claims
    assert hold.allocation.to_json(0)["devices"]["results"][0]["skipNodeOperations"] == ["*"]


def test_only_the_newest_generation_counts_and_a_repeated_name_spoils_a_pool():
    bench, newer = (
        dra_fleet(4),
        make.resource_slice("n0", 1, pool={"name": "n0", "generation": 2, "resourceSliceCount": 1}),
    )
    newer["metadata"]["name"] = "newer"
    bench.put(newer)
    assert bench.refusal(pods(2, template="gpu")).fitting == 1
    bench.put(make.resource_slice("n0", 4, pool=newer["spec"]["pool"]))
    assert bench.refusal(pods(1, template="gpu")).reason is Reason.NO_MATCHING_DEVICES


def test_admin_access_sees_busy_devices_and_takes_none():
    bench = dra_fleet(1)
    bench.put(
        make.claim_template("watch", make.request(adminAccess=True)),
        allocated("a", "n0", "gpu-0", adminAccess=True),
    )
    assignments = bench.assignments(pods(2, "monitor", template="watch") + pods(1, template="gpu"))
    assert [assignment.claims[0].allocation.grants[0].admin for assignment in assignments] == [
        True,
        True,
        False,
    ]


def test_a_share_is_rounded_up_by_the_policy_of_the_device():
    device = make.device("gpu-0", allowMultipleAllocations=True)
    device["capacity"]["memory"]["requestPolicy"] = {
        "default": "80Gi",
        "validRange": {"min": "10Gi", "step": "10Gi"},
    }
    bench = dra_fleet([device])
    bench.put(make.claim_template("part", make.request(capacity={"requests": {"memory": "21Gi"}})))
    results = [
        s.claims[0].allocation.to_json(0)["devices"]["results"][0]
        for s in bench.assignments(pods(2, template="part"))
    ]
    assert [result["consumedCapacity"] for result in results] == [{"memory": "30Gi"}] * 2
    assert results[0]["shareID"] != results[1]["shareID"]
    assert bench.refusal(pods(3, template="part")).reason is Reason.INSUFFICIENT_CAPACITY


def test_pods_that_share_a_claim_share_its_node():
    bench = dra_fleet(1, cpu="4")
    bench.put(make.node("n1", cpu="8"), make.resource_slice("n1", 1), make.claim("ours"))
    assignments = bench.assignments(pods(3, claim="ours", cpu=2))
    assert {assignment.node for assignment in assignments} == {"n1"} and len(
        {assignment.claims for assignment in assignments}
    ) == 1
    assert bench.refusal(pods(5, claim="ours", cpu=2)).fitting == 4
    bench.put(allocated("ours", "n0", "gpu-0"))
    assert bench.where(pods(2, claim="ours", cpu=2)) == ["n0", "n0"]


def test_a_claim_serves_at_most_256_pods():
    bench = dra_fleet(1, pods=500)
    bench.put(make.claim("ours"))
    answer = bench.ask(pods(257, claim="ours"))
    assert isinstance(answer, Invalid) and "256" in answer.message
    bench.put(allocated("ours", "n0", "gpu-0", users=[f"user-{n}" for n in range(255)]))
    assert len(bench.assignments(pods(3, claim="ours"), 1)) == 1


def test_devices_that_all_nodes_reach_are_given_once():
    raw = make.resource_slice("fabric", 30, allNodes=True)
    del raw["spec"]["nodeName"]
    bench = dra_fleet(*[0] * 40, cpu="1")
    bench.put(raw)
    assignments = bench.assignments(pods(30, template="gpu", cpu=1))
    assert len({device for assignment in assignments for device in devices_of(assignment)}) == 30
    assert assignments[0].claims[0].allocation.node_selector is None
    assert "30 of 31" in bench.refusal(pods(31, template="gpu", cpu=1)).message


def test_a_real_claim_is_used_once_it_exists():
    bench = dra_fleet(1)
    pod = parse(
        with_status(
            make.pod("p", template="gpu"), resourceClaimStatuses=[{"name": "gpu", "resourceClaimName": "p-1"}]
        )
    )
    assert bench.assignments([pod])[0].claims[0].claim is None
    claim = bench.put(make.claim("p-1"))
    assert bench.assignments([pod])[0].claims[0].claim is claim
    raw = make.claim("p-1")
    raw["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    bench.put(raw)
    assert bench.refusal([pod]).message == "ResourceClaim p-1 is being deleted."


def test_what_is_missing_is_named():
    bench = dra_fleet(1)
    for spec, words in (({"template": "x"}, "ResourceClaimTemplate x"), ({"claim": "y"}, "ResourceClaim y")):
        refusal = bench.refusal(pods(1, **spec))
        assert (refusal.reason, refusal.message) == (Reason.WAITING_FOR_CLAIMS, f"{words} does not exist.")
    bench.put(make.claim_template("x", make.request(device_class="tpu")))
    answer = bench.ask(pods(1, template="x"))
    assert isinstance(answer, Invalid) and "DeviceClass tpu" in answer.message


def test_no_matching_devices_quotes_the_selector():
    refusal = dra_fleet([make.device("small", memory="40Gi")]).refusal(pods(1, template="big"))
    assert refusal.reason is Reason.NO_MATCHING_DEVICES and BIG in refusal.message


def test_a_failing_selector_is_quoted_with_its_error():
    bench, cel = dra_fleet(2), "device.attributes['gpu.nvidia.com'].nosuch == 1"
    bench.put(make.claim_template("broken", make.request(cel=cel)))
    assert bench.ask(pods(1, template="broken")) == Invalid(
        f'The selector `{cel}` fails: no such key: "nosuch".'
    )
    bench.put(make.node("n1"), make.resource_slice("n1", [make.device("gpu-0", attributes={"nosuch": 1})]))
    assert bench.where(pods(1, template="broken")) == ["n1"]


def test_what_is_not_modelled_is_unknown():
    bench = dra_fleet([make.device("gpu-0", futureField={"a": 1})])
    bench.put(
        make.claim_template("new", make.request(novelty=True)),
        make.claim_template("cel", make.request(cel="isNovel('a')")),
    )
    for template, word in (("gpu", "futureField"), ("new", "novelty"), ("cel", "isNovel")):
        answer = bench.ask(pods(1, template=template))
        assert isinstance(answer, Unknown) and word in answer.message and not answer.out_of_budget


def test_more_devices_than_a_claim_holds_is_invalid():
    bench = dra_fleet(8)
    bench.put(make.claim_template("huge", make.request(count=2**62)))
    assert isinstance(bench.ask(pods(1, template="huge")), Invalid)


def test_configuration_is_copied_from_class_and_claim():
    def opaque(value):
        return {"opaque": {"driver": make.DRIVER, "parameters": {"value": value}}}

    bench = dra_fleet(1)
    bench.put(make.device_class(config=[opaque(1)]), make.claim_template("gpu", config=[opaque(2)]))
    allocation = bench.assignments(pods(1, template="gpu"))[0].claims[0].allocation
    written = allocation.to_json(0)
    expected = [
        {"source": "FromClass", "requests": ["gpu"], **opaque(1)},
        {"source": "FromClaim", **opaque(2)},
    ]
    assert written["devices"]["config"] == expected
    assert Allocation.from_json(written) == allocation


@pytest.fixture
def served():
    """Four GPUs under DRA on n0 and two under a device plugin on n1, all called nvidia.com/gpu."""
    nodes = make.node("n0"), make.resource_slice("n0", 4), make.node("n1", gpus=2)
    return Bench(make.device_class(extendedResourceName=make.GPU), make.claim_template(), *nodes)


def test_an_extended_resource_and_a_claim_compete_for_the_same_devices(served):
    assignments = served.assignments(pods(3, "plain", gpus=1) + pods(3, template="gpu"))
    assert sorted(
        (assignment.node, [(c.count, len(c.candidates)) for c in assignment.counted])
        for assignment in assignments[:3]
    ) == [
        ("n0", [(1, 4)]),
        ("n1", []),
        ("n1", []),
    ]
    assert "6 of 7" in served.refusal(pods(4, "plain", gpus=1) + pods(3, template="gpu")).message


def test_a_released_pod_takes_its_extended_resource_once_at_each_step(served):
    def room():
        return len(served.assignments(pods(4, template="gpu"), 0))

    raw = make.pod("p", group="g", gpus=3, annotations={names.NODE: "n0"})
    served.put(raw)
    assert room() == 1
    claim = allocated("p-extended", "n0", "gpu-0", "gpu-1", "gpu-2", users=["p"])
    claim["metadata"]["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
    served.put(claim)
    assert room() == 1
    raw["spec"]["nodeName"] = "n0"
    pod = served.put(with_status(raw, extendedResourceClaimStatus={"resourceClaimName": "p-extended"}))
    assert room() == 1
    assert served.gpus([pod]) == 3
    assert served.held([pod]) == {"pods": 1000, make.GPU: 3000, make.DRIVER + names.DEVICE_CLASS_SUFFIX: 3000}


def test_an_absurd_fallback_does_not_lift_the_budget():
    twins = [
        make.device(f"d{n}", attributes={"rail": n // 2}, allowMultipleAllocations=True) for n in range(16)
    ]
    options = [
        {"name": "nine", **make.request(count=9)["exactly"]},
        {"name": "absurd", **make.request(count=2**62)["exactly"]},
    ]
    apart = [{"distinctAttribute": f"{make.DRIVER}/rail"}]
    bench = dra_fleet(twins)
    bench.put(make.claim_template("hard", {"name": "gpu", "firstAvailable": options}, constraints=apart))
    assert bench.fits(Demand(tuple(pods(1, template="hard")), 1), 100) is None


@pytest.mark.parametrize("sizes", [(1, 3), (3, 1)])
def test_two_slices_may_each_have_a_counter_set_of_one_name(sizes):
    bench = dra_fleet(0)
    for name, size in zip("ab", sizes, strict=True):
        bench.put(part_of_pool(name, 2, [f"{name}{n}" for n in range(3)], card=size))
    assignments = bench.assignments(pods(6, template="gpu"), 1)
    assert Counter(devices_of(assignment)[0][0] for assignment in assignments) == dict(
        zip("ab", sizes, strict=True)
    )
    bench.assume("1-a", assignments)
    assert bench.verify("1-a") is None


def test_a_pool_wide_counter_set_that_is_named_twice_spoils_the_pool():
    bench = dra_fleet(0)
    bench.put(part_of_pool("x", 3, card=1), part_of_pool("y", 3, card=2), part_of_pool("a", 3, ["a0"]))
    assert bench.refusal(pods(1, template="gpu")).reason is Reason.NO_MATCHING_DEVICES


def test_a_card_is_not_cut_while_a_slice_that_may_draw_on_it_is_missing():
    bench = dra_fleet(0)
    bench.put(
        allocated("other", "n0", "a0"), part_of_pool("sets", 3, card=2), part_of_pool("b", 3, ["b0", "b1"])
    )
    assert bench.refusal(pods(2, template="gpu")).fitting == 0
    bench.put(part_of_pool("a", 3, ["a0"]))
    assert bench.refusal(pods(2, template="gpu")).fitting == 1


def test_a_selector_that_fails_in_a_fallback_spoils_only_the_fallback():
    options = [
        {"name": "any", **make.request()["exactly"]},
        {"name": "broken", **make.request(cel=f"device.attributes['{make.DRIVER}'].nosuch == 1")["exactly"]},
    ]
    bench = dra_fleet(1)
    bench.put(make.claim_template("either", {"name": "gpu", "firstAvailable": options}))
    (pod,) = pods(1, template="either")
    assert bench.where([pod]) == ["n0"] and bench.would_bind(pod)
    assert isinstance(bench.ask(pods(2, template="either")), Invalid)
