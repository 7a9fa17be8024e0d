"""Kubeflow's MPIJob."""

from dataclasses import replace

from tutti.cluster.workloads.adapter import Part
from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE, dig
from tutti.model.raw import Json, Resource


class MpiJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
    slug = "mpijob"
    role_labels = ("training.kubeflow.org/job-role",)
    template_patterns = (("spec", "mpiReplicaSpecs", EACH_VALUE, "template"),)
    default_workers = 0

    def parts(self, raw: Json) -> list[Part]:
        parts = super().parts(raw)
        if dig(raw, "spec", "runLauncherAsWorker"):
            parts = [replace(part, first_index=int(part.role == "worker")) for part in parts]
        if dig(raw, "spec", "launcherCreationPolicy") != "WaitForWorkersReady":
            return parts
        return [
            replace(p, upfront=0, after_running=("worker",)) if p.role == "launcher" else p for p in parts
        ]


ADAPTER = MpiJob()
