from dataclasses import replace

import pytest

from tests.fit.bench import Bench, dra_fleet, pods
from tests.support import objects as make
from tutti.fit.demand import Demand
from tutti.model.gang_spec import DeviceModels

PREFER, SAME = {"device_models": DeviceModels.PREFER_SAME}, {"device_models": DeviceModels.SAME}
LABEL = "nvidia.com/gpu.product"


def gpus(model, count):
    return [make.device(f"{model}-{n}".lower(), attributes={"productName": model}) for n in range(count)]


def plugins(*nodes, label=LABEL):
    return Bench(*(make.node(f"n{n}", gpus=count, labels={label: m}) for n, (m, count) in enumerate(nodes)))


@pytest.mark.parametrize(
    "label", [LABEL, "cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name"]
)
def test_plugin_gpus_are_of_one_model_where_that_fits(label):
    bench = plugins(("h100", 8), ("l40s", 4), label=label)
    assert set(bench.where(pods(8, gpus=1))) == {"n0", "n1"}
    assert set(bench.where(pods(8, gpus=1), **PREFER)) == {"n0"}
    assert len(bench.where(pods(10, gpus=1), **PREFER)) == 10


def test_dra_devices_are_of_one_model_even_on_a_node_that_has_two():
    bench = dra_fleet(gpus("L40S", 2) + gpus("H100", 2), gpus("H100", 2))
    placed = bench.assignments(pods(4, template=make.claim_template()["metadata"]["name"]), **PREFER)
    assert {d.device[:4] for each in placed for d in each.claims[0].allocation.devices} == {"h100"}


def test_the_users_own_preference_comes_first():
    wish = {"matchExpressions": [{"key": LABEL, "operator": "In", "values": ["l40s"]}]}
    affinity = {
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": wish}]
        }
    }
    bench, members = plugins(("h100", 8), ("l40s", 4)), pods(8, gpus=1, affinity=affinity)
    assert bench.where(members, **PREFER).count("n1") == 4
    assert set(bench.where(members, **SAME)) == {"n0"}


def test_each_role_has_its_own_model():
    members = [
        *pods(6, "a", gpus=1, labels={"tutti.dev/role": "a"}),
        *pods(4, "b", gpus=1, labels={"tutti.dev/role": "b"}),
    ]
    placed = plugins(("h100", 7), ("l40s", 5)).assignments(members, **SAME)
    assert {(each.pod.role, each.node) for each in placed} == {("a", "n0"), ("b", "n1")}


def test_a_replacement_gets_the_model_of_the_running_members():
    bench, (running, new) = plugins(("h100", 8), ("l40s", 1)), pods(2, gpus=1)
    assert bench.where([new], **PREFER) == ["n1"]
    assert bench.where([new], running=(replace(running, node="n0"),), **PREFER) == ["n0"]


def test_same_refuses_with_the_room_on_each_model():
    bench, members = plugins(("h100", 6), ("l40s", 4)), pods(8, gpus=1)
    refusal = bench.refusal(members, **SAME)
    assert refusal.message.startswith("Only 6 of 8 pods fit on GPUs of one model")
    assert "6 on h100, 4 on l40s" in refusal.message and (refusal.fitting, refusal.ever) == (6, False)
    assert bench.fits(Demand(tuple(members), 8, **SAME)) is False
    assert bench.fits(Demand(tuple(members), 8, **PREFER)) is True
