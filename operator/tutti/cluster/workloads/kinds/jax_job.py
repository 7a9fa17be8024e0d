"""Kubeflow's JAXJob."""

from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE
from tutti.model.raw import Json, Resource


class JaxJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "JAXJob", "jaxjobs")
    slug = "jaxjob"
    template_patterns = (("spec", "jaxReplicaSpecs", EACH_VALUE, "template"),)

    def meets_at_first_worker(self, raw: Json) -> bool:
        return True


ADAPTER = JaxJob()
