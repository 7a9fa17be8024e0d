"""Queues and PodGroups, which Tutti has under the same names."""

import re

from tutti.cli.volcano import api
from tutti.cli.volcano.source import Source, without_empty
from tutti.cli.volcano.topology import Tiers, convert_topology, of_policies
from tutti.model import gang_spec, names, queue
from tutti.model.annotations import InvalidWorkload, read_options, settings_of
from tutti.model.quantity import parse_quantity
from tutti.model.raw import Json
from tutti.model.resource_names import from_volcano
from tutti.model.resources import POD_GROUPS, QUEUES

ROOT = "root"
PREEMPTABLE = "volcano.sh/preemptable"
_WAITING_TIME = ("volcano.sh/sla-waiting-time", "sla-waiting-time")


def convert_root(source: Source) -> list[Json]:
    """The root is kept only for its capability. Volcano fills in its other fields, and no job runs in it."""
    if not (limit := _limit(source, source.spec(api.QueueSpec))):
        source.drop("the root of Volcano's hierarchy", "its children stand at the top")
        return []
    for problem in source.parse(queue.QueueSpec, {"limit": limit}, "spec").name_problems():
        source.remark(problem)
    source.remark(
        "it is kept as a parent, whose limit is its capability; only the queues of this input are put "
        f"under it, so give any other `parent: {ROOT}`"
    )
    return [source.manifest(QUEUES.api_version, QUEUES.kind, ROOT, spec={"limit": limit})]


def convert_queue(source: Source, *, keeps_root: bool) -> list[Json]:
    old = source.spec(api.QueueSpec)
    parent = old.parent or ROOT
    if old.parent == source.name:
        source.refuse("it is its own parent", "remove spec.parent")
    status = source.raw.get("status")
    closed = isinstance(status, dict) and status.get("state") in ("Closed", "Closing")
    limit = _limit(source, old)
    deserved = _amounts(source, old.deserved, "spec.deserved")
    guaranteed = _amounts(source, old.guarantee.resource, "spec.guarantee") | deserved
    spec = {
        "namespaceSelector": {},
        **without_empty(
            {
                "parent": parent if keeps_root or parent != ROOT else None,
                "weight": old.weight or 1,
                "guaranteed": guaranteed,
                "limit": limit,
                "reclaimable": old.reclaimable,
                "state": "Closed" if closed else None,
            }
        ),
    }
    for problem in source.parse(queue.QueueSpec, spec, "spec").name_problems():
        source.remark(problem)
    for name in guaranteed.keys() & limit.keys():
        if parse_quantity(guaranteed[name]) > parse_quantity(limit[name]):
            source.refuse(
                f"it is promised more {name} than its capability", "lower the first or raise the second"
            )
    if old.guarantee.resource:
        source.remark("spec.guarantee is not kept idle: preemptible gangs of other queues may borrow it")
    if not old.reclaimable:
        source.remark("with reclaimable false, it and its descendants cannot borrow other queues' guarantees")
    return [source.manifest(QUEUES.api_version, QUEUES.kind, source.name, spec=spec)]


def convert_pod_group(source: Source, preemptible_pods: bool, tiers: Tiers) -> list[Json]:
    old = source.spec(api.PodGroupSpec)
    if len(source.name) > 63:
        source.refuse("its name is longer than 63 characters, so no label can refer to it", "shorten it")
    minimum = max(old.min_member, 1)
    spec = {
        "minMember": minimum,
        "roles": role_minimums(source, minimum, old.min_task_member, stated=True),
        "minResources": _amounts(source, old.min_resources, "spec.minResources"),
        "queue": old.queue,
        "priorityClassName": old.priority_class_name,
        "topology": convert_topology(source, tiers, old.network_topology, of_policies(source, old)),
        **annotated_settings(source, preemptible_pods),
    }
    return [pod_group(source, spec)]


def role_minimums(source: Source, minimum: int, by_task: dict[str, int], *, stated: bool) -> list[Json]:
    """The roles' minimums. Volcano heeds the tasks' only if the whole minimum covers their sum."""
    if minimum >= sum(by_task.values()):
        return [{"name": name, "minMember": count} for name, count in by_task.items() if count]
    if stated:
        source.remark(f"the tasks' minimums add up to more than {minimum}; as in Volcano, only that counts")
    return []


def annotated_settings(source: Source, preemptible_pods: bool) -> Json:
    """The fields of a PodGroup that stand in annotations: Volcano's, and then Tutti's own."""
    stated = source.take(PREEMPTABLE)
    preemptible = preemptible_pods if stated is None else is_true(stated)
    waits = [wait for key in _WAITING_TIME if (wait := source.take(key))]
    if waits:
        source.remark("sla-waiting-time becomes maxWait, which raises an alert and reserves nothing")
    fields = {"preemptible": preemptible or None, "maxWait": waits[0] if waits else None}
    return fields | _own_settings(source)


def _own_settings(source: Source) -> Json:
    """Take out Tutti's own annotations, which would make each converted object a gang of its own."""
    annotations = source.metadata.annotations
    try:
        options = read_options({key: str(value) for key, value in settings_of(annotations).items()})
    except InvalidWorkload as error:
        source.refuse(str(error))
    for key in [key for key in annotations if key.startswith(names.PREFIX)]:
        del annotations[key]
    source.take(names.WORKLOAD_ID)
    spec = gang_spec.PodGroupSpec(min_member=1, roles=(), **options.fields)
    roles = [{"name": name, "minMember": count} for name, count in options.role_minimums.items()]
    given = spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
    return without_empty({**given, "minMember": options.min_member, "roles": roles})


def pod_group(source: Source, spec: Json, labels: Json | None = None) -> Json:
    spec = without_empty(spec)
    source.parse(gang_spec.PodGroupSpec, spec, "the PodGroup's spec")
    return source.manifest(POD_GROUPS.api_version, POD_GROUPS.kind, source.name, labels, spec=spec)


def is_true(text: str | None) -> bool:
    return (text or "").lower() in ("true", "t", "1")


def _limit(source: Source, old: api.QueueSpec) -> dict[str, str]:
    capability = _amounts(source, old.capability, "spec.capability")
    # To Volcano, no CPU or memory means no limit on it.
    return {k: n for k, n in capability.items() if parse_quantity(n) or k not in ("cpu", "memory")}


def _amounts(source: Source, amounts: dict[str, str], where: str) -> dict[str, str]:
    """The amounts, checked, under Tutti's names. Of two for one resource, the smaller counts."""
    converted: dict[str, str] = {}
    for name, amount in amounts.items():
        try:
            valid = parse_quantity(amount) >= 0
        except ValueError:
            valid = False
        if not valid:
            source.refuse(f"{where}: {name} is {amount[:40]!r}", "use a quantity such as 8, 500m or 64Gi")
        if re.match(r"([^/]*\.)?volcano\.sh/", name):
            source.remark(f"{where}: {name} is a resource that only Volcano's components provide")
        own = from_volcano(name)
        converted[own] = min(amount, converted.get(own, amount), key=parse_quantity)
    return converted
