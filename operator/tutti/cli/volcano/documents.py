"""Sends each object of the input to its converter, and checks what the results need from each other."""

import json
import re
from collections import defaultdict

from tutti.cli.volcano.groups import ROOT, convert_pod_group, convert_queue, convert_root
from tutti.cli.volcano.jobs import convert_job, labels_in
from tutti.cli.volcano.source import Source
from tutti.cli.volcano.templates import section
from tutti.cli.volcano.topology import Tiers
from tutti.cli.volcano.workloads import Rewritten, rewrite_workload
from tutti.model import names
from tutti.model.raw import Json
from tutti.model.resources import POD_GROUPS, QUEUES

_JOB = ("batch.volcano.sh", "Job")
_POD_GROUP = ("scheduling.volcano.sh", "PodGroup")
_QUEUE = ("scheduling.volcano.sh", "Queue")
# As in a workflow that holds a Volcano Job as text, or an operator's own field for the scheduler.
_STILL_VOLCANO = re.compile(
    r'(\w+\.volcano\.sh/v1\w*)|"(volcano)": \{|scheduler[-._]?(?:name)?": "(volcano)', re.IGNORECASE
)
# The API server ignores a namespace on any that this misses.
_CLUSTER_WIDE = re.compile(
    r"Cluster.+|.+Class|Namespace|Node|PersistentVolume|CustomResourceDefinition|Queue"
)


def convert_documents(
    documents: list[Json], namespace: str | None, tiers: Tiers | None = None
) -> tuple[list[Json], list[str]]:
    """The converted objects in the input's order, and remarks. Raises `Problem` for what cannot be read."""
    sources = [Source(raw, position, namespace) for position, raw in enumerate(documents, 1)]
    given = {(source.kind, source.namespace, source.name) for source in sources}
    wanted = [source for source in sources if not _is_derived(source, given)]
    labels_in_use = labels_in(json.dumps([source.raw for source in wanted]))
    queues = {names.DEFAULT_QUEUE, *(source.name for source in wanted if source.kind == QUEUES.kind)}
    made: dict[Source, list[Json]] = {}
    members: defaultdict[tuple[str | None, str], dict[Source, Rewritten]] = defaultdict(dict)
    for source in wanted:
        if not source.group.endswith("volcano.sh"):
            rewritten = rewrite_workload(source)
            made[source] = [rewritten.manifest]
            if found := _STILL_VOLCANO.search(json.dumps(rewritten.manifest)):
                word = next(filter(None, found.groups()))
                source.remark(f"it still mentions {word}, in a place that cannot be converted")
            _check_queue(source, rewritten.queue, queues)
            for group in rewritten.groups:
                members[source.namespace, group][source] = rewritten
    roots = {
        each: convert_root(each) for each in wanted if (each.group, each.kind, each.name) == (*_QUEUE, ROOT)
    }
    for source in wanted:
        kind = (source.group, source.kind)
        if kind == _JOB:
            made[source] = convert_job(source, labels_in_use, tiers or {})
        elif kind == _QUEUE:
            made[source] = (
                roots[source] if source in roots else convert_queue(source, keeps_root=any(roots.values()))
            )
        elif kind == _POD_GROUP:
            made[source] = _convert_group(
                source, list(members.pop((source.namespace, source.name), {}).values()), tiers or {}
            )
        elif source not in made:
            source.drop(f"the kind {source.kind}.{source.group}")
    for (_, group), users in members.items():
        for source in users:
            source.remark(
                f"its pods wait for the PodGroup {group}, which is not in the input; convert it too"
            )
    _check_together(made, queues)
    remarks = [remark for source in sources for remark in source.remarks]
    objects = [each for source in wanted for each in made.get(source, ())]
    if objects == documents:
        remarks.append("nothing in the input was converted")
    if namespace:
        _fill_namespace(objects, namespace)
    return objects, remarks


def _fill_namespace(objects: list[Json], namespace: str) -> None:
    """Set the namespace, also on unconverted objects: pods find ConfigMaps and claims only in their own."""
    for each in objects:
        if not _CLUSTER_WIDE.fullmatch(each["kind"]):
            metadata = section(each, "metadata")
            metadata["namespace"] = metadata.get("namespace") or namespace


def _is_derived(source: Source, given: set[tuple[str, str | None, str]]) -> bool:
    """Whether a controller made this object and will make it again, as in a listing of a cluster."""
    owners = [owner for owner in source.metadata.owner_references if owner.get("controller")]
    if derived := owners and (
        source.kind in ("Pod", "PodGroup", "ReplicaSet")
        or "volcano.sh" in str(owners[0].get("apiVersion"))
        or (str(owners[0].get("kind")), source.namespace, str(owners[0].get("name"))) in given
    ):
        source.remark(f"it is left out, as it was made for {owners[0].get('kind')} {owners[0].get('name')}")
    return bool(derived)


def _convert_group(source: Source, workloads: list[Rewritten], tiers: Tiers) -> list[Json]:
    joining = [member for workload in workloads for member in workload.groups[source.name]]
    preemptable = [member.preemptable for member in joining]
    if not preemptable:
        source.remark(f"none of its pods is in the input; label them {names.POD_GROUP}: {source.name}")
    elif any(preemptable) and not all(preemptable):
        source.drop("volcano.sh/preemptable on only some pods", "a gang is preemptible as a whole")
    made = convert_pod_group(source, bool(preemptable) and all(preemptable), tiers)
    for role in made[0]["spec"].get("roles", ()) if joining else ():
        if all(member.role != role["name"].lower() for member in joining):
            source.remark(f"it waits for pods of the role {role['name']}; give them the label {names.ROLE}")
    return made


def _check_queue(source: Source, queue: str | None, queues: set[str]) -> None:
    if queue and queue not in queues:
        source.remark(f"it needs Tutti's Queue {queue}, which is not in the input")


def _check_together(made: dict[Source, list[Json]], queues: set[str]) -> None:
    converted = [source for source in made if source.group.endswith("volcano.sh")]
    taken = {(s.raw["apiVersion"], s.kind, s.namespace, s.name) for s in made.keys() - converted}
    for source in converted:
        for each in made[source]:
            kind, name = each["kind"], each["metadata"]["name"]
            if (key := (each["apiVersion"], kind, source.namespace, name)) in taken:
                source.refuse(f"the output would have two of {kind} {name}", "rename or remove one")
            taken.add(key)
            if kind == POD_GROUPS.kind:
                _check_queue(source, each["spec"].get("queue"), queues)
            elif kind == QUEUES.kind:
                _check_queue(source, each["spec"].get("parent"), queues)
