"""A RayService. Each of its RayClusters is a gang, so an upgrade's new one starts whole beside the old."""

from tutti.cluster.workloads.kinds import ray_cluster
from tutti.cluster.workloads.parent import Parent
from tutti.cluster.workloads.paths import annotations_of, dig
from tutti.model.annotations import settings_of
from tutti.model.raw import Json, Resource

_TIMEOUT = "ray.io/initializing-timeout"


class RayService(Parent):
    resource = Resource("ray.io/v1", "RayService", "rayservices")
    child = ray_cluster.ADAPTER
    spec_path = ("spec", "rayClusterConfig")
    updates_children = True

    def warnings(self, raw: Json, old: Json | None) -> list[str]:
        settings, warnings = settings_of(annotations_of(raw)), []
        if settings and _TIMEOUT in annotations_of(raw):
            warnings.append(
                f"{_TIMEOUT} also runs while the pods wait for their gang, so the service can fail for good "
                "before it starts"
            )
        running = dig(old, "status", "activeServiceStatus", "rayClusterName")
        if old and running and settings != settings_of(annotations_of(old)):
            warnings.append(
                f"KubeRay gives these annotations to the next RayCluster that it makes; {running} keeps its "
                "own for now"
            )
        return warnings


ADAPTER = RayService()
