"""A RayCluster: the role `head`, and one role for each worker group."""

from dataclasses import replace
from typing import ClassVar

from tutti.cluster.workloads.adapter import Adapter, Part
from tutti.cluster.workloads.paths import EACH, Path, dig, expand, labels_of
from tutti.model.raw import Json, Resource
from tutti.model.workload import Rollout, Strategy


def cluster_templates(root: Path) -> tuple[Path, ...]:
    return (*root, "headGroupSpec", "template"), (*root, "workerGroupSpecs", EACH, "template")


class RayCluster(Adapter):
    resource = Resource("ray.io/v1", "RayCluster", "rayclusters")
    slug = "raycluster"
    name_labels: ClassVar[tuple[str, ...]] = ("ray.io/cluster",)
    root: ClassVar[Path] = ("spec",)
    template_patterns = cluster_templates(root)
    starts_at_min_replicas: ClassVar[bool] = True

    def role_of(self, pod: Json) -> str:
        labels = labels_of(pod)
        return "head" if labels.get("ray.io/node-type") == "head" else labels.get("ray.io/group", "").lower()

    def disowns(self, pod: Json) -> bool:
        # KubeRay makes it from the head's template once the cluster is deleted, and waits for it.
        return labels_of(pod).get("ray.io/node-type") == "redis-cleanup"

    def autoscaled_paths(self, raw: Json) -> list[Path]:
        scaled = dig(raw, "spec", "enableInTreeAutoscaling")
        groups = expand(raw, ("spec", "workerGroupSpecs", EACH)) if scaled else ()
        return [(*group, key) for group in groups for key in ("replicas", "scaleStrategy")]

    def rollout(self, raw: Json) -> Rollout | None:
        return (
            None if self.endings else Rollout(self.revision(raw), Strategy.ON_DELETE, keeps_pending_pods=True)
        )

    def role_at(self, raw: Json, path: Path) -> str:
        return "head" if "headGroupSpec" in path else str(dig(raw, *path[:-1])["groupName"]).lower()

    def parts(self, raw: Json) -> list[Part]:
        head = replace(self.part(raw, (*self.root, "headGroupSpec", "template"), 1), essential=True)
        # Without the autoscaler, minReplicas is only a bound on replicas, and the cluster needs them all.
        elastic = self.starts_at_min_replicas and dig(raw, *self.root, "enableInTreeAutoscaling")
        parts = [head]
        for index, group in enumerate(dig(raw, *self.root, "workerGroupSpecs", default=())):
            hosts = 0 if group.get("suspend") else dig(group, "numOfHosts", default=1)
            least = dig(group, "minReplicas", default=0)
            wanted = max(least, dig(group, "replicas", default=0))
            replicas = min(wanted, dig(group, "maxReplicas", default=wanted))
            part = self.part(raw, (*self.root, "workerGroupSpecs", index, "template"), replicas * hosts)
            parts.append(replace(part, minimum=least * hosts if elastic else None, pods_per_replica=hosts))
        return parts


ADAPTER = RayCluster()
