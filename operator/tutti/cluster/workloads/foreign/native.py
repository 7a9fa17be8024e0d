"""Kubernetes' own PodGroup, from 1.36."""

from tutti.cluster.client import ApiError, Client
from tutti.cluster.workloads.adoption import GroupAdapter
from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json, Resource

_BEYOND_A_GANG = ("resourceClaims", "schedulingConstraints", "parentCompositePodGroupName")
# 1.36 has a word for the mode, and 1.37 an object.
_ONE_BY_ONE: tuple[object, ...] = (None, "Pod", {"single": {}})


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
        key = dig(raw, "spec", "schedulingConstraints", "topology", 0, "key")
        fields = {
            "topology": key and {"required": key},
            "min_member": dig(raw, "spec", "schedulingPolicy", "gang", "minCount"),
            "priority_class_name": dig(raw, "spec", "priorityClassName"),
        }
        return {raw["metadata"]["name"]: fields}

    async def may_leave(self, client: Client, namespace: str, name: str) -> bool:
        """Whether the group does nothing for its pods but start them together. False if that is unknown."""
        for resource in self.resources:
            try:
                raw = await client.get(resource.path(namespace, name))
            except ApiError:
                return False
            if raw is not None:
                disrupted_together = dig(raw, "spec", "disruptionMode") not in _ONE_BY_ONE
                return not disrupted_together and not any(dig(raw, "spec", key) for key in _BEYOND_A_GANG)
        return False


ADAPTER = Native()
