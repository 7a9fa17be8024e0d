"""A Deployment."""

from tutti.cluster.workloads.adapter import Part, ScalingAdapter
from tutti.model.raw import Json, Resource


class Deployment(ScalingAdapter):
    resource = Resource("apps/v1", "Deployment", "deployments")
    slug = "deployment"

    def parts(self, raw: Json) -> list[Part]:
        return [self.part(raw, ("spec", "template"), self.replicas(raw))]


ADAPTER = Deployment()
