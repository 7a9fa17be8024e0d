"""Kubeflow's JAXJob."""

from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE
from tutti.model.raw import Resource


class JaxJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "JAXJob", "jaxjobs")
    slug = "jaxjob"
    template_patterns = (("spec", "jaxReplicaSpecs", EACH_VALUE, "template"),)


ADAPTER = JaxJob()
