"""Kubernetes' own PodGroup, from 1.36."""

from tutti.cluster.workloads.adoption import GroupAdapter
from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json, Resource


class Native(GroupAdapter):
    resources = tuple(
        Resource(f"scheduling.k8s.io/{version}", "PodGroup", "podgroups")
        for version in ("v1beta1", "v1alpha3", "v1alpha2")
    )
    id = "adopted-native"
    pod_condition = "has(object.spec.schedulingGroup)"

    def group_of(self, pod: Json) -> str:
        name: str = dig(pod, "spec", "schedulingGroup", "podGroupName", default="")
        return name

    def gangs(self, raw: Json) -> dict[str, Json]:
        fields = {
            "min_member": dig(raw, "spec", "schedulingPolicy", "gang", "minCount"),
            "priority_class_name": dig(raw, "spec", "priorityClassName"),
        }
        return {raw["metadata"]["name"]: fields}


ADAPTER = Native()
