"""Kubeflow's PyTorchJob."""

from dataclasses import replace

from tutti.cluster.workloads.adapter import Part
from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE, Path, dig
from tutti.model.raw import Json, Resource


class PyTorchJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
    slug = "pytorchjob"
    template_patterns = (("spec", "pytorchReplicaSpecs", EACH_VALUE, "template"),)

    def autoscaled_paths(self, raw: Json) -> list[Path]:
        scaled = dig(raw, "spec", "elasticPolicy") is not None
        return [("spec", "pytorchReplicaSpecs", "Worker", "replicas")] if scaled else []

    def meets_at_first_worker(self, raw: Json) -> bool:
        elastic = dig(raw, "spec", "elasticPolicy")
        return elastic is not None and not (elastic.get("rdzvHost") or elastic.get("standalone"))

    def parts(self, raw: Json) -> list[Part]:
        elastic = dig(raw, "spec", "elasticPolicy", default={})
        minimum = elastic.get("minReplicas") or elastic.get("maxReplicas")
        return [
            replace(part, minimum=minimum) if part.role == "worker" else part for part in super().parts(raw)
        ]


ADAPTER = PyTorchJob()
