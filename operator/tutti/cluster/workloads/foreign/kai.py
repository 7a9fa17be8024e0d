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
        fields = {
            "min_member": max(minimum, spec.get("minMember") or 0),
            "roles": [{"name": name.lower(), "min_member": count} for name, count in roles.items() if name],
            "queue": spec.get("queue"),
            "priority_class_name": spec.get("priorityClassName"),
            "preemptible": spec.get("preemptibility") == "preemptible",
            "topology": _topology(spec, subgroups),
        }
        return {raw["metadata"]["name"]: fields}


def _topology(spec: Json, subgroups: dict[str, Json]) -> Json:
    """The group's levels. The subgroups' preferred level comes first, as it is the narrower."""
    preferred = dict.fromkeys(_level(each, "preferred") for each in (*subgroups.values(), spec))
    topology = {
        "required": _level(spec, "required"),
        "preferred": ",".join(filter(None, preferred)),
        "segment": _segment(subgroups),
    }
    return {key: value for key, value in topology.items() if value}


def _segment(subgroups: dict[str, Json]) -> Json | None:
    """Subgroups that require a level are segments, if they agree on it and on their size."""
    confined = {name: each for name, each in subgroups.items() if _level(each, "required")}
    parents = {each.get("parent") for each in subgroups.values()}
    leaves = {name: each for name, each in confined.items() if name not in parents}
    labels = {_level(each, "required") for each in leaves.values()}
    # Those beyond an elastic job's minimum have a minMember of 0.
    sizes = {each.get("minMember") for each in leaves.values()} - {0, None}
    if len(labels) != 1 or len(sizes) != 1:
        return None
    return {"label": labels.pop(), "size": sizes.pop(), "roles": [name.lower() for name in leaves]}


def _level(group: Json, strength: str) -> str:
    return str(dig(group, "topologyConstraint", f"{strength}TopologyLevel") or "")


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
