import pytest

from tests.support import objects as make
from tests.support.virtual import VirtualCluster


@pytest.fixture(params=["plugin", "dra"])
def mixed(request):
    """Eight H100s and four L40Ss, and how a pod asks for one."""
    counts = {"h100": 8, "l40s": 4}
    if request.param == "plugin":
        nodes = (make.node(m, gpus=n, labels={"nvidia.com/gpu.product": m}) for m, n in counts.items())
        return VirtualCluster(*nodes), {"gpus": 1}
    cluster = VirtualCluster(make.device_class(), make.claim_template("one"))
    for model, count in counts.items():
        devices = [make.device(f"gpu-{n}", attributes={"productName": model}) for n in range(count)]
        cluster.apply(make.node(model), make.resource_slice(model, devices))
    return cluster, {"template": "one"}


@pytest.mark.parametrize(("models", "nodes"), [(None, 1), ("Same", 1), ("Any", 2)])
def test_a_gang_and_its_replacement_get_one_model(mixed, models, nodes):
    cluster, gpu = mixed
    job = cluster.submit("train", 6, **gpu, **({"device_models": models} if models else {}))
    assert len(cluster.nodes("train")) == nodes
    cluster.apply(make.node("spare", gpus=1, labels={"nvidia.com/gpu.product": "t4"}))
    cluster.delete_pod(job, cluster.running("train")[0])
    cluster.advance(5)
    assert len(cluster.running("train")) == 6 and (nodes == 2 or cluster.nodes("train") == {"h100"})


@pytest.mark.parametrize(("models", "size"), [("Same", 8), ("PreferSame", 12)])
def test_growth_leaves_the_model_only_if_it_may(mixed, models, size):
    cluster, gpu = mixed
    cluster.submit("elastic", 12, min_member=5, device_models=models, **gpu)
    cluster.advance(60)
    assert len(cluster.running("elastic")) == size


def test_same_waits_for_room_on_one_model_and_says_so(mixed):
    cluster, gpu = mixed
    cluster.submit("first", 5, **gpu)
    cluster.submit("train", 6, device_models="Same", **gpu)
    cluster.advance(5)
    status = cluster.status("train")
    assert status.reason == "InsufficientCapacity" and "4 on l40s, 3 on h100" in status.message
    cluster.finish("first")
    cluster.advance(5)
    assert cluster.nodes("train") == {"h100"}
