"""`tutti fit --fleet`, and through it the analysis that `explain` shares. No cluster is needed."""

import json
import time
from pathlib import Path

import pytest
import yaml

from tests.support.commands import invoke
from tests.support.objects import (
    GPU,
    claim,
    claim_template,
    gang_job,
    job,
    manifest,
    node,
    pod,
    pod_group,
    priority_class,
    queue,
    request,
    reservation,
)
from tutti.model.raw import parse_time

RACK = "sandbox.tutti.dev/rack"
FLEET_MIG = Path(__file__).parents[3] / "examples/fleets/mig.yaml"
DEVICES = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"


def pool(nodes=2, gpus=4, name="h100", model="H100", driver="dra", **more):
    return {"name": name, "nodes": nodes, "gpus": {"model": model, "count": gpus, "driver": driver}, **more}


def workers(name, size, **settings):
    return gang_job(name, size, {k.replace("_", "-"): v for k, v in settings.items()}, template="gpu")


@pytest.fixture
def fit(tmp_path):
    def run(*documents, pools=None, args=(), code=None):
        (tmp_path / "fleet.yaml").write_text(json.dumps({"version": 1, "pools": pools or [pool()]}))
        text = yaml.safe_dump_all(json.loads(json.dumps(documents)))
        return invoke("fit", "-f", "-", "--fleet", tmp_path / "fleet.yaml", *args, stdin=text, code=code)

    return run


@pytest.fixture
def last(fit):
    """The answer for the last gang of the file. The text form must come out too."""

    def run(*documents, **options):
        said = fit(*documents, args=("-o", "json"), **options)
        assert said.code == (0 if said.data["starts"] else 1)
        answer = said.data["gangs"][-1]
        text = fit(*documents, code=said.code, **options).out
        return answer | {"text": text, "by": {each["kind"]: each for each in answer["suggestions"][::-1]}}

    return run


def test_yes_names_distinct_devices(last):
    answer = last(workers("train", 8))
    assert len({device for assignment in answer["placement"] for device in assignment["devices"]}) == 8
    assert "Yes: default/train would start now, with 8 pods on 2 nodes" in answer["text"]


def test_no_gives_the_count_the_holder_and_each_smallest_change(last):
    answer = last(workers("other", 5, expected_duration="1h"), workers("train", 8))
    assert (answer["reason"], answer["fitting"], answer["needed"]) == ("InsufficientCapacity", 3, 8)
    assert [(holder["job"], holder["gpus"]) for holder in answer["holders"]] == [("default/other", 5)]
    assert answer["roles"][0]["devices"][-1] == {"constraint": "in use", "removed": 5, "left": 3}
    assert all(each["starts"] for each in answer["suggestions"])
    by = answer["by"]
    assert by["JobsEnd"]["jobs"] == ["default/other"] and by["JobsEnd"]["expectedAt"]
    assert by["LowerMinimum"]["minMember"] == 3
    assert (by["MoreNodes"]["nodes"], by["MoreNodes"]["gpus"]) == (2, {"NVIDIA H100 80GB HBM3": 8})


@pytest.mark.parametrize("size", [6, 9, 13])
def test_suggestions_are_true_and_smallest(fit, last, size):
    busy = workers("other", 3)
    by = last(busy, workers("train", size))["by"]
    minimum, nodes = by["LowerMinimum"]["minMember"], 2 + by["MoreNodes"]["nodes"]
    fit(busy, workers("train", size, min_member=minimum), code=0)
    fit(busy, workers("train", size, min_member=minimum + 1), code=1)
    fit(busy, workers("train", size), pools=[pool(nodes)], code=0)
    fit(busy, workers("train", size), pools=[pool(nodes - 1)], code=1)
    assert ("JobsEnd" in by) == (size <= 8)


def test_only_the_jobs_that_must_end_are_named(last):
    running = [
        workers(name, size, expected_duration=f"{hours}h")
        for name, size, hours in (("a", 1, 1), ("b", 3, 2), ("c", 3, 3), ("d", 1, 9))
    ]
    assert last(*running, workers("train", 6))["by"]["JobsEnd"]["jobs"] == ["default/b", "default/c"]


def test_more_gpus_are_of_the_kind_that_it_selects(last):
    hopper = claim_template(
        "hopper", request(cel="device.attributes['gpu.nvidia.com'].architecture == 'Hopper'")
    )
    answer = last(
        hopper, gang_job("train", 6, template="hopper"), pools=[pool(1), pool(3, name="a", model="A100-40GB")]
    )
    assert [each["gpus"] for each in answer["suggestions"] if "gpus" in each] == [
        {"NVIDIA H100 80GB HBM3": 4}
    ]
    assert [step["removed"] for step in answer["roles"][0]["devices"]] == [0, 12]


def test_plugin_gpus(last):
    answer = last(gang_job("train", 3, gpus=4), pools=[pool(driver="plugin")])
    assert (answer["fitting"], answer["by"]["MoreNodes"]["nodes"]) == (2, 1)
    assert f"4 {GPU}" in last(gang_job("train", 2, gpus=4), pools=[pool(driver="plugin")])["text"]


def test_segments_that_are_too_large(last):
    answer = last(workers("train", 12, topology_segment=f"{RACK}=6"), pools=[pool(nodes=3, nodesPerRack=1)])
    assert answer["reason"] == "Fragmented" and "each segment of 6 pods" in answer["message"]
    assert answer["by"]["SmallerSegments"]["size"] == 2 and f'segment: "{RACK}=2"' in answer["text"]
    answer = last(workers("train", 12, topology_segment=f"{RACK}=3"), pools=[pool(nodes=3, nodesPerRack=1)])
    assert answer["by"]["NoSegments"]["starts"] and answer["by"]["LowerMinimum"]["minMember"] == 9
    assert answer["by"]["MoreNodes"]["nodes"] == 1 and answer["by"]["MoreNodes"]["within"].startswith(RACK)
    assert last(workers("train", 8, topology_segment=f"{RACK}=4"), pools=[pool(nodesPerRack=1)])["starts"]


def test_a_required_topology(last):
    answer = last(workers("train", 6, topology_required=RACK), pools=[pool(nodesPerRack=1)])
    assert answer["by"]["LooserTopology"]["starts"] and answer["by"]["LowerMinimum"]["minMember"] == 4
    assert answer["by"]["MoreNodes"]["within"].startswith(f"{RACK}=h100-rack-")


@pytest.mark.parametrize("driver", ["dra", "plugin"])
def test_one_gpu_model_is_required(last, driver):
    pools = [pool(1, driver=driver), pool(1, name="l40s", model="L40S", driver=driver)]
    gpu = {"template": "gpu"} if driver == "dra" else {"gpus": 1}
    answer = last(gang_job("train", 6, {"device-models": "Same"}, **gpu), pools=pools)
    assert answer["message"].startswith("Only 4 of 6 pods fit on GPUs of one model")
    assert answer["by"]["MixedModels"]["starts"] and 'device-models: "PreferSame"' in answer["text"]


def test_a_taint_and_a_selector(last):
    spot = pool(name="spot", taints=[{"key": "spot", "value": "true", "effect": "NoSchedule"}])
    tolerate = last(workers("train", 12), pools=[pool(), spot])["by"]["Tolerate"]
    assert (tolerate["taints"], tolerate["starts"]) == (["spot=true:NoSchedule"], True)
    choosy = gang_job("train", 2, template="gpu", nodeSelector={"zone": "b", "kubernetes.io/os": "linux"})
    assert [(each["label"], each["starts"]) for each in last(choosy)["suggestions"]] == [("zone", True)]


def test_a_cordoned_node(last):
    cordoned = [node(name, gpus=4) | {"spec": {"unschedulable": True}} for name in ("a", "b")]
    answer = last(*cordoned, gang_job("train", 3, gpus=4), pools=[pool(driver="plugin")])
    assert answer["by"]["Uncordon"]["nodes"] == ["a"]


def test_a_quota(last):
    answer = last(
        queue("ml", limit={DEVICES: 4}), workers("other", 3, queue="ml"), workers("train", 3, queue="ml")
    )
    assert (answer["reason"], answer["fitting"]) == ("QuotaExceeded", 3)
    assert answer["by"].keys() == {"HigherLimit", "JobsEnd", "LowerMinimum"}
    assert answer["by"]["HigherLimit"]["limit"] == {DEVICES: "6"}
    assert answer["by"]["LowerMinimum"]["minMember"] == 1


@pytest.mark.parametrize(
    ("queues", "kind"),
    [
        ([queue("ml", state="Closed")], "OpenQueue"),
        ([queue("ml", namespaceSelector={"matchLabels": {"team": "x"}})], "AdmitNamespace"),
        ([queue("ml"), queue("prod", guaranteed={DEVICES: 8})], "Preemptible"),
    ],
)
def test_a_queue_that_refuses(last, queues, kind):
    first = last(*queues, workers("train", 2, queue="ml"))["suggestions"][0]
    assert (first["kind"], first["starts"]) == (kind, True)


def test_a_change_that_only_makes_room_is_not_said_to_start_it(last):
    answer = last(workers("other", 4), workers("first", 8), workers("train", 6))
    assert (answer["by"]["LowerMinimum"]["starts"], answer["by"]["LowerMinimum"]["thenWaitsFor"]) == (
        False,
        "BehindOtherGang",
    )
    assert "would still wait" in answer["text"]


def test_at_whose_expense(last):
    low = [workers("sweep", 6, preemptible="true"), workers("small", 1, preemptible="true")]
    answer = last(priority_class("high", 10), *low, workers("urgent", 6, priority_class="high"))
    assert [(each["gang"], each["cause"]) for each in answer["evictions"]] == [("default/sweep", "Preempted")]
    assert not answer["starts"] and "would start after evictions" in answer["text"]


def test_other_ways_to_write_a_gang(fit, last):
    members = [pod(f"p{index}", group="g", template="gpu") for index in range(9)]
    assert last(pod_group("g", 9), *members)["fitting"] == 8
    assert len(last(*members, pod_group("g", 2))["placement"]) == 8
    assert len(last(claim("one"), *(pod(name, claim="one") for name in "abc"))["placement"]) == 3
    labelled = job("j", 9, template="gpu")
    labelled["spec"]["template"]["metadata"]["labels"]["tutti.dev/pod-group"] = "g"
    assert last(pod_group("g", 9), labelled)["by"]["LowerMinimum"]["minMember"] == 8
    fit(job("plain", 8, template="gpu", namespace="ml", job_spec={"suspend": True}), code=0)
    assert last(gang_job("train", 1, template="nosuch"))["reason"] == "WaitingForClaims"


def test_quantities_may_be_numbers_and_fields_null(last):
    train = job("train", 3, nodeSelector=None)
    train["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {GPU: 4, "cpu": 0.5}}
    assert last(train, pools=[pool(driver="plugin")])["fitting"] == 2


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
def test_a_taint_rule_of_any_version_takes_devices_away(fit, version):
    spec = {"deviceSelector": {"pool": "h100-0"}, "taint": {"key": "broken", "effect": "NoSchedule"}}
    rule = manifest(f"resource.k8s.io/{version}", "DeviceTaintRule", "broken", spec=spec)
    assert "Only 4 of 5 pods fit" in fit(rule, workers("train", 5), code=1).out


def test_a_fleets_nodes_declare_what_a_pod_may_need(fit):
    fit(gang_job("train", 2, {}, template="gpu", hostNetwork=True, hostUsers=False), code=0)


def test_what_a_fleet_cannot_have_is_assumed_and_said(fit):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    train = gang_job("train", 2, {"queue": "ml"}, template="gpu", priorityClassName="high", volumes=volumes)
    remarks = fit(train, manifest("v1", "Service", "web"), code=0).err
    assert "PriorityClass high, Queue ml, VolumeClaim data" in remarks and "Service web" in remarks


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([{"a": 1}], "object 1: it has no apiVersion"),
        ([claim_template()], "no workload or pod"),
        ([workers("t", 2, min_member=3)], "Job t: tutti.dev/min-member: 3 is more than"),
        ([workers("t", 2, colour="red")], "tutti.dev/colour"),
        ([workers("t", 2), workers("t", 2)], "twice"),
        ([workers("t", 0)], "makes no pods"),
        ([workers("t", 10**9)], "at most 20000"),
        ([workers("t", "8")], "spec.completions must be a whole number"),
        ([workers("My Job", 2)], "metadata.name may hold only"),
        ([job("t", 2, resourceClaim=[])], "spec.template.spec.resourceClaim is not a field"),
        ([claim_template("gpu", request(device_class=7)), workers("t", 2)], "deviceClassName must be text"),
        ([job("t", 2, nodeSelector={"gpu": True})], "nodeSelector.gpu must be text; quote it"),
        ([claim_template("gpu", request(device_class=None)), workers("t", 2)], "deviceClassName is missing"),
        ([priority_class("p", "high"), workers("t", 2)], "PriorityClass p: value must be a whole number"),
        ([workers("t", 2) | {"apiVersion": "v1"}], "only v1 Job"),
        ([pod("p", group="g")], "PodGroup g, which does not exist"),
        ([pod_group("g", 0), pod("p", group="g")], "spec.minMember"),
        ([pod("p") | {"spec": []}], "Pod p"),
        (
            [claim_template() | {"apiVersion": "resource.k8s.io/v1beta1"}, workers("t", 2)],
            "only as resource.k8s.io/v1",
        ),
    ],
)
def test_a_broken_manifest_is_one_line(fit, documents, words):
    assert words in fit(*documents, code=2).err


def test_files_that_cannot_be_read(fit, tmp_path):
    assert "nosuch.yaml" in invoke("fit", "-f", tmp_path / "nosuch.yaml", "--fleet", "x", code=2).err
    assert "fleet.yaml" in fit(workers("t", 1), pools=[{"name": "p", "nodez": 1}], code=2).err
    assert "drop -n" in fit(job("t", 1, namespace="a"), args=("-n", "b"), code=2).err


def test_mig_advice_names_each_request_and_counts_whole_nodes():
    small = "device.attributes['gpu.nvidia.com'].profile == '1g.5gb'"
    slices = [request(name, device_class="mig.nvidia.com", cel=small) for name in ("first", "second")]
    text = yaml.safe_dump_all(
        json.loads(json.dumps([claim_template("two", *slices), gang_job("train", 64, {}, template="two")]))
    )
    out = invoke("fit", "-f", "-", "--fleet", FLEET_MIG, stdin=text, code=1).out
    assert "for request first" in out and "for request second" in out
    assert "The cluster has 31 more nodes like static-0." in out


def repelling(size, **term):
    workload = workers("train", size)
    required = [{"topologyKey": "kubernetes.io/hostname", **term}]
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    workload["spec"]["template"]["spec"]["affinity"] = rule
    return workload


@pytest.mark.parametrize("key", ["job-name", "batch.kubernetes.io/job-name"])
def test_pods_have_the_labels_that_their_controller_adds(last, key):
    selector = {"matchLabels": {key: "train"}}
    assert (
        len({assignment["node"] for assignment in last(repelling(2, labelSelector=selector))["placement"]})
        == 2
    )
    assert last(repelling(3, labelSelector=selector))["fitting"] == 2


def test_a_namespace_has_the_label_with_its_name(last):
    own = {"matchLabels": {"kubernetes.io/metadata.name": "default"}}
    assert last(repelling(3, labelSelector={}, namespaceSelector=own))["fitting"] == 2


@pytest.mark.parametrize("amount", ["1GB", "-1", -1, "lots"])
def test_a_quantity_that_the_api_server_refuses_is_a_broken_file(fit, amount):
    workload = workers("train", 1)
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"memory": amount}}
    assert "resources.requests.memory" in fit(workload, code=2).err


def test_other_peoples_gates_are_named(fit):
    workload = workers("train", 1)
    workload["spec"]["template"]["spec"]["schedulingGates"] = [{"name": "example.com/budget"}]
    assert "example.com/budget" in fit(workload, code=0).err


def test_each_way_past_a_reservation_is_named(last):
    begins = time.time() + 5400 + 30
    kept = [
        reservation(name, begins + shift, begins + 7200, queues=["ml"])
        for name, shift in (("a", 0), ("b", 600))
    ]
    elsewhere = reservation("elsewhere", begins - 3600, begins + 3600, "another-node")
    answer = last(queue("ml"), *kept, elsewhere, workers("train", 8, expected_duration="2h"))
    assert answer["reason"] == "Reserved" and "reserved for queue ml (Reservation b)" in answer["message"]
    assert answer["by"]["ShorterDuration"]["duration"] == "1h29m"
    assert answer["by"]["ReservationEnds"]["reservations"] == ["a", "b"]
    assert 0 < parse_time(answer["estimatedStart"]) - (begins + 7200) <= 61 and "start by" in answer["text"]
    ways = {"ShorterDuration", "PreemptibleForReservation", "JoinReservation", "ReservationEnds"}
    assert {each["kind"] for each in answer["suggestions"] if each["starts"]} == ways
    assert (
        'It ends within 1h29m, before the Reservation starts (tutti.dev/expected-duration: "1h29m").'
        in answer["text"]
    )


def test_an_order_that_was_never_placed_is_told_as_what_would_happen(last):
    answer = last(queue("cloud", provisioning={"method": "Placeholders"}), workers("t", 10, queue="cloud"))
    assert answer["reason"] == "WaitingForNodes"
    assert answer["message"].startswith("It would order nodes by placeholder pods for 10 pods (")
    assert answer["message"].endswith("wait up to 30m for them. There is room for 8 of those pods already.")
