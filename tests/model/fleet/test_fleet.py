"""Fleet files: what they stand for, and how wrong ones are refused."""

import re
from pathlib import Path

import pytest
import yaml

from tests.support import objects as make
from tests.support.waiting import eventually
from tutti.cluster.files import read_documents
from tutti.model.fleet import FleetError, fleet_objects, parse_fleet
from tutti.model.fleet.hardware import MODELS, all_profiles
from tutti.model.quantity import parse_quantity
from tutti.sandbox.errors import SandboxError
from tutti.sandbox.plane import Options

ROOT = Path(__file__).parents[3]


def example(name):
    return parse_fleet(read_documents(ROOT / "examples" / "fleets" / f"{name}.yaml"))


def one_pool(**pool):
    return {"version": 1, "pools": [{"name": "p", "nodes": 1, **pool}]}


def of_kind(fleet, kind):
    return {each["metadata"]["name"]: each for each in fleet_objects(fleet) if each["kind"] == kind}


def devices(fleet):
    return [device for each in of_kind(fleet, "ResourceSlice").values() for device in each["spec"]["devices"]]


def test_pools_become_nodes():
    nodes = of_kind(example("mixed"), "Node")
    assert len(nodes) == 14
    racks = [nodes[f"h100-{index}"]["metadata"]["labels"]["sandbox.tutti.dev/rack"] for index in range(8)]
    assert racks == ["h100-rack-0"] * 4 + ["h100-rack-1"] * 4
    assert "nvidia.com/gpu" not in nodes["h100-0"]["status"]["allocatable"]
    plugin = nodes["a100-3"]
    assert (
        plugin["status"]["allocatable"].items()
        >= {"nvidia.com/gpu": "8", "cpu": "96", "memory": "1Ti"}.items()
    )
    assert plugin["spec"]["taints"] == [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]
    assert plugin["metadata"]["labels"]["example.com/capacity"] == "spot"


def test_each_gpu_has_its_own_uuid_and_keeps_it():
    first, second = (
        [each["attributes"]["uuid"]["string"] for each in devices(example("small"))] for _ in "12"
    )
    assert first == second
    assert len(set(first)) == 16


def test_any_model_with_its_memory():
    (device,) = devices(parse_fleet([one_pool(gpus={"model": "Future X1", "count": 1, "memory": "300Gi"})]))
    assert device["attributes"]["productName"] == {"string": "Future X1"}
    assert device["capacity"] == {"memory": {"value": "300Gi"}}


@pytest.mark.parametrize(
    ("model", "profiles"),
    [
        ("A100-40GB", "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb"),
        ("H100", "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb"),
        ("H200", "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb"),
    ],
)
def test_mig_profiles_have_nvidias_names(model, profiles):
    assert all_profiles(parse_quantity(MODELS[model].memory)) == profiles.split()


def test_static_mig_behind_a_plugin_is_counted_by_profile():
    mig = {"profiles": ["1g.10gb", "3g.40gb", "1g.10gb", "2g.20gb"]}
    fleet = parse_fleet([one_pool(gpus={"model": "h100", "count": 2, "driver": " Plugin ", "mig": mig})])
    offered = of_kind(fleet, "Node")["p-0"]["status"]["allocatable"]
    assert {name: count for name, count in offered.items() if "nvidia" in name} == {
        "nvidia.com/mig-1g.10gb": "4",
        "nvidia.com/mig-2g.20gb": "2",
        "nvidia.com/mig-3g.40gb": "2",
    }


def test_a_large_pool_is_split_into_slices_that_count_each_other():
    fleet = parse_fleet([one_pool(gpus={"model": "H100", "count": 20, "mig": {"profiles": ["1g.10gb"] * 7}})])
    specs = [each["spec"] for each in of_kind(fleet, "ResourceSlice").values()]
    assert [(len(spec["devices"]), spec["pool"]["resourceSliceCount"]) for spec in specs] == [
        (128, 2),
        (12, 2),
    ]


def test_the_manual_shows_a_valid_fleet_and_every_model():
    manual = (ROOT / "docs" / "sandbox.md").read_text()
    (shown,) = re.findall(r"```yaml\n(version: 1\n.*?)```", manual, re.DOTALL)
    assert of_kind(parse_fleet([yaml.safe_load(shown)]), "Node")
    assert [name for name in MODELS if f"`{name}`" not in manual] == []


def h100(**more):
    return one_pool(gpus={"model": "H100", "count": 8, **more})


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"kind": "Job"}, "needs `version: 1`"),
        ({"version": 2, "racks": []}, "version is '2', and this Tutti reads version 1"),
        ({"version": 1}, "pools: it is required"),
        ({"version": 1, "pools": []}, "pools: the list should have at least 1 item"),
        (one_pool(gpu=1), "pools[0]: unknown key 'gpu'; did you mean gpus?"),
        (one_pool(autoscaling={}), "pools[0].autoscaling.maxNodes: it is required"),
        (
            one_pool(autoscaling={"maxNodes": 4, "minNodes": 2}),
            "nodes is 1, and must be from autoscaling.minNodes (2)",
        ),
        (one_pool(autoscaling={"maxNodes": 4, "delay": 30}), "delay is 30: use a duration with its unit"),
        (one_pool(autoscaling={"maxNodes": 5000}, gpus={"model": "T4", "count": 64}), "320,000 devices"),
        (one_pool(gpus=8), "pools[0].gpus is 8: use a mapping"),
        (one_pool(nodes=True), "pools[0].nodes is True: use a number"),
        (one_pool(nodes=10**9), "pools[0].nodes is 1000000000: it should be less than or equal to 5000"),
        (one_pool(name="My Pool"), "pools[0].name is 'My Pool': use at most 40 lower-case"),
        (one_pool(memory=512), "pools[0].memory is 512: use a Kubernetes quantity of at least 1Mi"),
        (one_pool(memory="512GB"), "such as 80Gi"),
        (one_pool(labels={"spot": True}), "pools[0].labels.spot is True: use text; quote it"),
        (one_pool(labels={"a b\x1b": "c"}), "use letters and digits"),
        (one_pool(labels={"a..b/c": "d"}), "use letters and digits"),
        (one_pool(taints=[{"key": "a"}, {"key": "a"}]), "two taints have the same key"),
        (h100(model="H101"), "give the memory of 'H101', or use one of T4,"),
        (h100(model="L4", mig={"mode": "partitionable"}), "the L4 has no MIG"),
        (h100(driver="plugin", mig={"mode": "partitionable"}), "needs driver: dra"),
        (h100(mig={}), "static MIG needs profiles"),
        (h100(mig={"profiles": ["1g.5gb"]}), "no MIG profile '1g.5gb'; it has 1g.10gb,"),
        (h100(mig={"profiles": ["4g.40gb", "4g.40gb"]}), "do not fit on one GPU together"),
        ({"version": 1, "pools": [{"name": "p", "nodes": 1}] * 2}, "2 pools are named p"),
        ({"version": 1, "pools": [{"name": name, "nodes": 3000} for name in "ab"]}, "6,000 nodes; the limit"),
        (one_pool(nodes=5000, nics=64), "320,000 devices; the limit"),
    ],
)
def test_a_wrong_fleet_is_refused_with_the_field_and_the_cause(document, expected):
    with pytest.raises(FleetError, match=re.escape(expected)) as caught:
        parse_fleet([document])
    assert str(caught.value).isprintable()


async def test_the_scheduler_pairs_gpus_and_nics_by_pcie_root(plane):
    await plane.add_fleet(example("mixed"))
    on_one_node = {"kubernetes.io/hostname": "h100-0"}
    await plane.apply(make.job("paired", 4, template="gpu-nic", nodeSelector=on_one_node))
    await eventually(
        lambda: len(plane.recorder.running("paired")) == 4 and len(plane.recorder.devices_held()) == 8
    )
    for claim in plane.recorder.claims():
        gpu, nic = (each["device"] for each in claim["status"]["allocation"]["devices"]["results"])
        assert int(gpu.removeprefix("gpu-")) // 2 == int(nic.removeprefix("nic-"))


async def test_partitionable_gpus_are_refused_without_their_feature_gate(plane, monkeypatch):
    monkeypatch.setattr(plane.sandbox, "options", Options({"DRAPartitionableDevices": False}))
    with pytest.raises(SandboxError, match="DRAPartitionableDevices"):
        await plane.add_fleet(example("mig"))
