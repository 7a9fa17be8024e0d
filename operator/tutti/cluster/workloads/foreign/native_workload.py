"""Kubernetes 1.35's Workload, which lists its pod groups."""

from tutti.cluster.workloads.adoption import GroupAdapter
from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json, Resource


class NativeWorkload(GroupAdapter):
    resources = (Resource("scheduling.k8s.io/v1alpha1", "Workload", "workloads"),)
    id = "adopted-workload"
    pod_condition = "has(object.spec.workloadRef)"

    def group_of(self, pod: Json) -> str:
        reference = dig(pod, "spec", "workloadRef")
        # Each replica key is a gang of its own that no object lists. Those stay with kube-scheduler.
        if not reference or reference.get("podGroupReplicaKey"):
            return ""
        return f"{reference.get('name')}-{reference.get('podGroup')}"

    def gangs(self, raw: Json) -> dict[str, Json]:
        return {
            f"{raw['metadata']['name']}-{group['name']}": {
                "min_member": dig(group, "policy", "gang", "minCount")
            }
            for group in dig(raw, "spec", "podGroups", default=())
        }


ADAPTER = NativeWorkload()
