"""Volcano's PodGroup."""

from tutti.cluster.client import ApiError, Client
from tutti.cluster.workloads.adapter import rule
from tutti.cluster.workloads.adoption import GroupAdapter, has_key, plain_resources
from tutti.cluster.workloads.paths import annotations_of, dig, labels_of
from tutti.model.raw import Json, Resource, controller_of

_POD_GROUPS = Resource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
_GROUP_KEYS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_TASK = "volcano.sh/task-spec"


class Volcano(GroupAdapter):
    resources = (_POD_GROUPS,)
    id = "adopted-volcano"
    pod_condition = " || ".join(has_key("annotations", key) for key in _GROUP_KEYS)
    preemptible_key = "volcano.sh/preemptable"
    title = "Volcano"
    queues = Resource(_POD_GROUPS.api_version, "Queue", "queues", namespaced=False)
    extra_rules = (rule(_POD_GROUPS, "patch", subresource="status"),)

    def group_of(self, pod: Json) -> str:
        annotations = annotations_of(pod)
        return annotations.get(_GROUP_KEYS[0]) or annotations.get(_GROUP_KEYS[1], "")

    def role_of(self, pod: Json) -> str:
        return annotations_of(pod).get(_TASK) or labels_of(pod).get(_TASK, "")

    def gangs(self, raw: Json) -> dict[str, Json]:
        spec = raw.get("spec") or {}
        tasks = spec.get("minTaskMember") or {}
        minimum = spec.get("minMember") or sum(tasks.values())
        # Volcano ignores the tasks' minimums when they add up to more than the group's.
        roles = tasks if sum(tasks.values()) <= minimum else {}
        fields = {
            "min_member": minimum,
            "roles": [{"name": name.lower(), "min_member": count} for name, count in sorted(roles.items())],
            "min_resources": plain_resources(spec.get("minResources")),
            "queue": spec.get("queue"),
            "priority_class_name": spec.get("priorityClassName"),
            "preemptible": self.says_preemptible(raw),
        }
        return {raw["metadata"]["name"]: fields}

    def cap_and_parent(self, queue: Json) -> tuple[Json, str]:
        # The root stands for the whole cluster, and no CPU or memory means no limit on it.
        stated = {} if queue["metadata"]["name"] == "root" else dig(queue, "spec", "capability", default={})
        cap = {name: n for name, n in stated.items() if str(n) != "0" or name not in ("cpu", "memory")}
        return cap, dig(queue, "spec", "parent", default="")

    def awaits_scheduler(self, raw: Json) -> bool:
        pending = dig(raw, "status", "phase") in (None, "", "Pending")
        return pending and controller_of(raw["metadata"]) is not None

    async def let_pods_come(self, client: Client, namespace: str, name: str, version: int) -> None:
        change = {"metadata": {"resourceVersion": str(version)}, "status": {"phase": "Inqueue"}}
        try:
            await client.patch(_POD_GROUPS.path(namespace, name, "status"), change)
        except ApiError as error:
            if error.status != 404:
                raise
            # Volcano's own CRD has no status subresource.
            await client.patch(_POD_GROUPS.path(namespace, name), change)


ADAPTER = Volcano()
