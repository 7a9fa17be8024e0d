"""Kubeflow's TFJob."""

from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE
from tutti.model.raw import Resource


class TfJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "TFJob", "tfjobs")
    slug = "tfjob"
    template_patterns = (("spec", "tfReplicaSpecs", EACH_VALUE, "template"),)


ADAPTER = TfJob()
