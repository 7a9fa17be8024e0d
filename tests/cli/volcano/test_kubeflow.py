"""`tutti convert` on a Kubeflow job, whose operator would have made the Volcano PodGroup."""

import json

from tests.support.commands import invoke


def test_what_tutti_does_not_read_of_a_scheduling_policy_is_named():
    template = {"spec": {"schedulerName": "volcano", "containers": [{"name": "pytorch", "image": "train"}]}}
    spec = {
        "runPolicy": {"schedulingPolicy": {"minAvailable": 2, "minResources": {"cpu": "4"}}},
        "pytorchReplicaSpecs": {"Worker": {"replicas": 4, "template": template}},
    }
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "train"}, "spec": spec}
    said = invoke("convert", "-f", "-", "-o", "json", stdin=json.dumps(job))
    assert "minAvailable" not in said.err
    assert "schedulingPolicy.minResources" in said.err
