"""The KAI scheduler's PodGroup."""

from tutti.cluster.workloads.adoption import GroupAdapter, has_key
from tutti.cluster.workloads.paths import annotations_of, dig, labels_of
from tutti.model.annotations import InvalidWorkload
from tutti.model.gang_spec import MAX_ROLES
from tutti.model.raw import Json, Resource

_GROUP = "pod-group-name"
_SCHEDULER = "kai-scheduler"


class Kai(GroupAdapter):
    resources = (Resource("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups"),)
    id = "adopted-kai"
    title = "KAI"
    queues = Resource("scheduling.run.ai/v2", "Queue", "queues", namespaced=False)
    pod_condition = (
        f"{has_key('annotations', _GROUP)} || object.spec.?schedulerName.orValue('') == '{_SCHEDULER}'"
    )

    def group_of(self, pod: Json) -> str:
        return annotations_of(pod).get(_GROUP, "")

    def role_of(self, pod: Json) -> str:
        return labels_of(pod).get("kai.scheduler/subgroup-name", "")

    def groups_later(self, pod: Json) -> bool:
        return bool(dig(pod, "spec", "schedulerName") == _SCHEDULER)

    def cap_and_parent(self, queue: Json) -> tuple[Json, str]:
        resources = dig(queue, "spec", "resources", default={})
        limits = {name: dig(each, "limit", default=-1) for name, each in resources.items()}
        cap = {name: limit for name, limit in limits.items() if limit != -1}
        return cap, dig(queue, "spec", "parentQueue", default="")

    def gangs(self, raw: Json) -> dict[str, Json]:
        spec = raw.get("spec") or {}
        subgroups = {each["name"]: each for each in spec.get("subGroups") or () if each["name"]}
        if len(subgroups) > MAX_ROLES:
            raise InvalidWorkload(
                f"it has {len(subgroups)} subGroups, and a gang has at most {MAX_ROLES} roles"
            )
        minimum, roles = _minimums("", spec, subgroups)
        levels = spec.get("topologyConstraint") or {}
        topology = {key: levels.get(f"{key}TopologyLevel") for key in ("required", "preferred")}
        fields = {
            "min_member": max(minimum, spec.get("minMember") or 0),
            "roles": [{"name": name.lower(), "min_member": count} for name, count in roles.items() if name],
            "queue": spec.get("queue"),
            "priority_class_name": spec.get("priorityClassName"),
            "preemptible": spec.get("preemptibility") == "preemptible",
            "topology": {key: level for key, level in topology.items() if level},
        }
        return {raw["metadata"]["name"]: fields}


def _minimums(name: str, group: Json, subgroups: dict[str, Json]) -> tuple[int, dict[str, int]]:
    """The fewest pods that satisfy a group, and the minimums of the leaves below it that cannot be spared."""
    children = [
        _minimums(key, each, subgroups)
        for key, each in subgroups.items()
        if (each.get("parent") or "") == name
    ]
    if not children:
        minimum = group.get("minMember") or 0
        return minimum, {name: minimum}
    needed = dig(group, "minSubGroup", default=len(children))
    total = sum(sorted(minimum for minimum, _ in children)[:needed])
    leaves = {leaf: count for _, below in children for leaf, count in below.items()}
    return total, leaves if needed >= len(children) else {}


ADAPTER = Kai()
