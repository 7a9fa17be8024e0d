"""Kubeflow's PyTorchJob."""

from dataclasses import replace

from tutti.cluster.workloads.adapter import Part
from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE, dig
from tutti.model.raw import Json, Resource


class PyTorchJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
    slug = "pytorchjob"
    template_patterns = (("spec", "pytorchReplicaSpecs", EACH_VALUE, "template"),)

    def parts(self, raw: Json) -> list[Part]:
        elastic = dig(raw, "spec", "elasticPolicy", default={})
        minimum = elastic.get("minReplicas") or elastic.get("maxReplicas")
        return [
            replace(part, minimum=minimum) if part.role == "worker" else part for part in super().parts(raw)
        ]


ADAPTER = PyTorchJob()
