"""A Deployment."""

from tutti.cluster.workloads.adapter import Part, ScalingAdapter, is_observed, outdated_replicas
from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json, Resource
from tutti.model.workload import Rollout, Strategy


class Deployment(ScalingAdapter):
    resource = Resource("apps/v1", "Deployment", "deployments")
    slug = "deployment"

    def parts(self, raw: Json) -> list[Part]:
        return [self.part(raw, ("spec", "template"), self.replicas(raw))]

    def independence(self, raw: Json) -> str:
        return "its replicas are interchangeable"

    def rollout(self, raw: Json) -> Rollout:
        observed, outdated = is_observed(raw), outdated_replicas(raw) > 0
        if dig(raw, "spec", "paused"):
            return Rollout("", Strategy.ON_DELETE, observed, outdated)
        recreates = dig(raw, "spec", "strategy", "type") == "Recreate"
        strategy = Strategy.ALL_AT_ONCE if recreates else Strategy.POD_BY_POD
        return Rollout(self.revision(raw), strategy, observed, outdated)


ADAPTER = Deployment()
