"""Short forms for tests of the rules by which queues share a cluster."""

import pytest

from tests.support.objects import GPU
from tests.support.virtual import DRA_GPU, gpu_nodes
from tutti.policy.explaining.analysis import analyse

HOUR = 3600

either_kind = pytest.mark.parametrize(
    ("dra", "resource", "want"), [(False, GPU, {"gpus": 1}), (True, DRA_GPU, {"template": "gpu1"})]
)


def models(dra=False, **gpus):
    """For each model, nodes with these numbers of GPUs. They are named h100-0 and so on."""
    made = (gpu_nodes(*n, dra=dra, prefix=f"{model}-", labels={"model": model}) for model, n in gpus.items())
    return [manifest for some in made for manifest in some]


def flavor(model, **quota):
    return {"name": model, "nodeSelector": {"model": model}, **quota}


def condition(cluster, queue, kind):
    return next((each for each in cluster.queue_status(queue).conditions if each.type == kind), None)


def advice(cluster, name):
    """By kind, what `explain` would suggest for the gang."""
    return {each.kind: each for each in analyse(cluster.world, (), name, cluster.now).suggestions}
