"""`tutti inventory`, with devices that the real scheduler has handed out."""

from tests.support.commands import tutti
from tests.support.objects import GPU, gang_job, job, node, queue
from tests.support.waiting import eventually
from tutti.cli.capacity.manifests import value_of
from tutti.model.devices import Slice
from tutti.model.fleet import fleet_objects, parse_fleet
from tutti.policy.explaining.gpu_inventory import GpuInventory
from tutti.policy.world import World
from tutti.sandbox.behaviour import Behaviour, index_of
from tutti.sandbox.pod_status import Stage

STATES = ("total", "unhealthy", "held", "stranded", "free")
POOL = "sandbox.tutti.dev/pool"


def figures(row):
    return [row[state] for state in STATES], [(each["pods"], each["gpusEach"]) for each in row["largestGang"]]


async def test_every_state_is_counted(cluster):
    h100 = {"name": "h100", "nodes": 2, "nodesPerRack": 1, "gpus": {"model": "H100", "count": 4}}
    ailing = node("ailing", gpus=8, labels={"nvidia.com/gpu.product": "A100"})
    ailing["status"]["allocatable"] = ailing["status"]["capacity"] | {GPU: "7"}
    cordoned = node("cordoned", gpus=8, labels={"nvidia.com/gpu.product": "A100"}) | {
        "spec": {"unschedulable": True}
    }
    await cluster.add_fleet(parse_fleet([{"version": 1, "pools": [h100]}]))
    cluster.kubelet.behaviour = lambda pod: Behaviour(stall=Stage.IMAGE_PULL) if index_of(pod) == 2 else None
    settings = {"queue": "ml", "grace-period": "1s", "on-partial-start": "Alert"}
    ml = queue(
        "ml", nodeSelector={POOL: "h100"}, limit={"gpu.nvidia.com.deviceclass.resource.k8s.io/devices": 5}
    )
    await cluster.apply(
        ailing, cordoned, ml, job("plain", 1, gpus=2), gang_job("stuck", 3, settings, template="gpu")
    )

    async def stranded():
        return (await cluster.status("stuck")).get("shortfall", {}).get("stranded")

    await eventually(stranded)
    await eventually(lambda: cluster.recorder.running("plain"))
    data = (await tutti(cluster, "inventory", "-o", "json")).data
    assert {row["source"]: figures(row) for row in data["models"]} == {
        GPU: ([16, 9, 2, 0, 5], [(5, 1), (1, 5)]),
        "gpu.nvidia.com": ([8, 0, 3, 3, 5], [(5, 1), (1, 4)]),
    }
    assert list(data["labels"]) == [POOL, "sandbox.tutti.dev/rack"]
    own = next(row for row in data["queues"] if row["queue"] == "ml")
    assert (figures(own), own["heldByQueue"]) == (([8, 0, 3, 3, 5], [(2, 1), (1, 2)]), 3)
    assert [(each["node"], each["gpus"]) for each in data["unhealthy"]] == [("ailing", 1), ("cordoned", 8)]

    said = await tutti(cluster, "inventory", "--by", "kubernetes.io/hostname")
    assert said.row("ailing")[1:6] == ["8", "1", "2", "0", "5"]
    assert "no node has the label rack" in (await tutti(cluster, "inventory", "--by", "rack", code=2)).err
    text = (await tutti(cluster, "explain", "stuck")).out
    assert "is stranded" in text and "ImagePull" in text and "stuck-2" in text


def test_a_partitionable_gpu_counts_once():
    gpus = {"model": "H100", "count": 2, "mig": {"mode": "partitionable"}}
    fleet = parse_fleet([{"version": 1, "pools": [{"name": "p", "nodes": 3, "gpus": gpus}]}])
    values = [value_of(raw) for raw in fleet_objects(fleet)]
    (totals,) = GpuInventory(World.of(values), [v for v in values if isinstance(v, Slice)]).by_model()
    assert (totals.sum("total"), totals.sum("free"), totals.largest_gang()) == (6, 6, [(6, 1), (3, 2)])
