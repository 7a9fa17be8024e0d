"""Kubeflow's PaddleJob. Its controller ignores `elasticPolicy`, and tells each pod to wait for all."""

from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE
from tutti.model.raw import Resource


class PaddleJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "PaddleJob", "paddlejobs")
    slug = "paddlejob"
    template_patterns = (("spec", "paddleReplicaSpecs", EACH_VALUE, "template"),)


ADAPTER = PaddleJob()
