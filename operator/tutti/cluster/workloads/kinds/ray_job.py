"""A RayJob: its cluster's roles, and `submitter` if it has a template for that pod."""

from dataclasses import replace
from typing import ClassVar

from tutti.cluster.workloads.adapter import Part
from tutti.cluster.workloads.kinds.ray_cluster import RayCluster, cluster_templates
from tutti.cluster.workloads.paths import Path, dig
from tutti.model.annotations import InvalidWorkload
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource

_SUBMITTER = ("spec", "submitterPodTemplate")


class RayJob(RayCluster):
    resource = Resource("ray.io/v1", "RayJob", "rayjobs")
    slug = "rayjob"
    name_labels = ()  # Its cluster gets a generated name.
    root = ("spec", "rayClusterSpec")
    template_patterns = (*cluster_templates(root), _SUBMITTER)
    # KubeRay submits the job only once every desired pod runs, with or without the autoscaler.
    starts_at_min_replicas = False
    deadline_patterns = (("spec", "activeDeadlineSeconds"),)
    phase_path = ("status", "jobDeploymentStatus")
    endings: ClassVar = {
        "Complete": Phase.SUCCEEDED,
        "Failed": Phase.FAILED,
        "ValidationFailed": Phase.FAILED,
    }

    def role_at(self, raw: Json, path: Path) -> str:
        return "submitter" if path == _SUBMITTER else super().role_at(raw, path)

    def role_of(self, pod: Json) -> str:
        return super().role_of(pod) or "submitter"

    def parts(self, raw: Json) -> list[Part]:
        if dig(raw, "spec", "clusterSelector") or not dig(raw, *self.root):
            raise InvalidWorkload(
                "this RayJob has no pods of its own, and one with spec.clusterSelector cannot be suspended; "
                "give it a spec.rayClusterSpec instead, or annotate the RayCluster"
            )
        parts = super().parts(raw)
        if dig(raw, *_SUBMITTER) and dig(raw, "spec", "submissionMode", default="K8sJobMode") == "K8sJobMode":
            cluster = tuple(part.role for part in parts)
            parts.append(replace(self.part(raw, _SUBMITTER, 1), upfront=0, after_running=cluster))
        return parts

    def obstacle(self, raw: Json) -> str:
        if dig(raw, "spec", "clusterSelector"):
            return "KubeRay does not suspend a job that borrows a cluster; replace spec.clusterSelector"
        if not dig(raw, "spec", "shutdownAfterJobFinishes"):
            return "KubeRay would leave its pods running; set spec.shutdownAfterJobFinishes to true"
        if dig(raw, "spec", "submissionMode") == "InteractiveMode" and not dig(raw, "spec", "jobId"):
            return "KubeRay ignores a suspend while it waits for a job; change spec.submissionMode"
        return ""


ADAPTER = RayJob()
