"""Segments on a real control plane."""

import pytest

from tests.support.objects import claim_template, device_class, gang_job, node, pod_group, resource_slice
from tutti.cluster.client import ApiError


async def test_segments_of_an_indexed_job_with_dra_and_sizes_that_are_refused(cluster):
    fours = {"segment": {"label": "rack", "size": 4}, "preferred": "rack, example.com/row"}
    with pytest.raises(ApiError, match="minMember must be a multiple"):
        await cluster.apply(pod_group("odd", 6, topology=fours))
    with pytest.raises(ApiError, match="the 6 pods are no multiple of 4"):
        await cluster.apply(gang_job("odd", 6, {"topology-segment": "rack=4"}))
    await cluster.apply(pod_group("even", 8, topology=fours), device_class(), claim_template())
    for name in "ab":
        await cluster.apply(node(name, labels={"rack": name}), resource_slice(name, 6))

    await cluster.apply(gang_job("train", 8, {"topology-segment": "rack=4"}, template="gpu"))

    await cluster.until("train", phase="Running")
    index = "batch.kubernetes.io/job-completion-index"
    bound = sorted(cluster.recorder.bound("train"), key=lambda pod: pod["metadata"]["labels"][index])
    assert "".join(pod["spec"]["nodeName"] for pod in bound) in ("aaaabbbb", "bbbbaaaa")
