"""Kubeflow's PaddleJob. Its controller ignores `elasticPolicy`, and tells each pod to wait for all."""

from tutti.cluster.workloads.kubeflow import KubeflowAdapter
from tutti.cluster.workloads.paths import EACH_VALUE
from tutti.model.raw import Json, Resource


class PaddleJob(KubeflowAdapter):
    resource = Resource("kubeflow.org/v1", "PaddleJob", "paddlejobs")
    slug = "paddlejob"
    template_patterns = (("spec", "paddleReplicaSpecs", EACH_VALUE, "template"),)

    def meets_at_first_worker(self, raw: Json) -> bool:
        return all(self.role_at(raw, path) != "master" for path in self.template_paths(raw))


ADAPTER = PaddleJob()
