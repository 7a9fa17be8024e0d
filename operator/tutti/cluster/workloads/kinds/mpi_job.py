"""Kubeflow's MPIJob."""

from dataclasses import replace

from tutti.cluster.workloads.adapter import Part
from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE, dig
from tutti.model.raw import Json, Resource


class MpiJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
    slug = "mpijob"
    template_patterns = (("spec", "mpiReplicaSpecs", EACH_VALUE, "template"),)
    default_workers = 0

    def parts(self, raw: Json) -> list[Part]:
        parts = super().parts(raw)
        if dig(raw, "spec", "launcherCreationPolicy") != "WaitForWorkersReady":
            return parts
        # The launcher comes only once every worker is ready, so none of them is optional.
        return [
            replace(part, upfront=0, after_running=("worker",))
            if part.role == "launcher"
            else replace(part, essential=True)
            for part in parts
        ]


ADAPTER = MpiJob()
