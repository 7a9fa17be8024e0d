"""The PodGroup of scheduler-plugins' coscheduling."""

from tutti.cluster.workloads.adoption import GroupAdapter, has_key, plain_resources
from tutti.cluster.workloads.paths import dig, labels_of
from tutti.model.raw import Json, Resource

_GROUP = "scheduling.x-k8s.io/pod-group"


class Coscheduling(GroupAdapter):
    resources = (Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"),)
    id = "adopted-coscheduling"
    pod_condition = has_key("labels", _GROUP)

    def group_of(self, pod: Json) -> str:
        return labels_of(pod).get(_GROUP, "")

    def gangs(self, raw: Json) -> dict[str, Json]:
        fields = {
            "min_member": dig(raw, "spec", "minMember"),
            "min_resources": plain_resources(dig(raw, "spec", "minResources")),
        }
        return {raw["metadata"]["name"]: fields}


ADAPTER = Coscheduling()
