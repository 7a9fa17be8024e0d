"""Sends each object of the input to its converter, and checks what the results need from each other."""

import json
import re
from collections import defaultdict

from tutti.cli.volcano.groups import convert_pod_group, convert_queue
from tutti.cli.volcano.jobs import POD_LABELS, convert_job
from tutti.cli.volcano.source import Source
from tutti.cli.volcano.workloads import rewrite_workload
from tutti.model import names
from tutti.model.raw import Json
from tutti.model.resources import POD_GROUPS

_JOB = ("batch.volcano.sh", "Job")
_POD_GROUP = ("scheduling.volcano.sh", "PodGroup")
_QUEUE = ("scheduling.volcano.sh", "Queue")
# As in a workflow that holds a Volcano Job as text, or an operator's own field for the scheduler.
_STILL_VOLCANO = re.compile(
    r'\w+\.volcano\.sh/v1\w*|(?<=[Ss]cheduler": ")volcano(?=")|(?<=[sS]chedulerName": ")volcano'
)


def convert_documents(documents: list[Json], namespace: str | None) -> tuple[list[Json], list[str]]:
    """The converted objects in the input's order, and remarks. Raises `Problem` for what cannot be read."""
    text = json.dumps(documents)
    labels_in_use = {label for label in POD_LABELS if label in text}
    sources = [Source(raw, position, namespace) for position, raw in enumerate(documents, 1)]
    wanted = [source for source in sources if not _is_derived(source)]
    made: dict[Source, list[Json]] = {}
    members: defaultdict[tuple[str | None, str], dict[Source, bool]] = defaultdict(dict)
    for source in wanted:
        if not source.group.endswith("volcano.sh"):
            rewritten = rewrite_workload(source)
            made[source] = [rewritten.manifest]
            if found := _STILL_VOLCANO.search(json.dumps(rewritten.manifest)):
                source.remark(f"it still mentions {found[0]}, in a place that cannot be converted")
            for group, preemptable in rewritten.groups.items():
                members[source.namespace, group][source] = preemptable
    for source in wanted:
        kind = (source.group, source.kind)
        if kind == _JOB:
            made[source] = convert_job(source, labels_in_use)
        elif kind == _QUEUE:
            made[source] = convert_queue(source)
        elif kind == _POD_GROUP:
            made[source] = _convert_group(
                source, list(members.pop((source.namespace, source.name), {}).values())
            )
        elif source not in made:
            source.drop(f"the kind {source.kind}.{source.group}")
    for (_, group), users in members.items():
        for source in users:
            source.remark(
                f"its pods wait for the PodGroup {group}, which is not in the input; convert it too"
            )
    _check_together(made)
    remarks = [remark for source in sources for remark in source.remarks]
    objects = [each for source in wanted for each in made.get(source, ())]
    return objects, remarks if objects != documents else [*remarks, "nothing in the input was converted"]


def _is_derived(source: Source) -> bool:
    """A listing of a cluster also holds what controllers made, which they will make again."""
    owners = [owner for owner in source.metadata.owner_references if owner.get("controller")]
    if derived := owners and (
        source.kind in ("Pod", "PodGroup", "ReplicaSet") or "volcano.sh" in str(owners[0].get("apiVersion"))
    ):
        source.remark(f"it is left out, as it was made for {owners[0].get('kind')} {owners[0].get('name')}")
    return bool(derived)


def _convert_group(source: Source, preemptable: list[bool]) -> list[Json]:
    if not preemptable:
        source.remark(f"none of its pods is in the input; label them {names.POD_GROUP}: {source.name}")
    elif any(preemptable) and not all(preemptable):
        source.drop("volcano.sh/preemptable on only some pods", "a gang is preemptible as a whole")
    return convert_pod_group(source, bool(preemptable) and all(preemptable))


def _check_together(made: dict[Source, list[Json]]) -> None:
    queues = {names.DEFAULT_QUEUE, *(source.name for source in made if (source.group, source.kind) == _QUEUE)}
    converted = [source for source in made if source.group.endswith("volcano.sh")]
    taken = {(s.raw["apiVersion"], s.kind, s.namespace, s.name) for s in made.keys() - converted}
    for source in converted:
        for each in made[source]:
            kind, name = each["kind"], each["metadata"]["name"]
            if (key := (each["apiVersion"], kind, source.namespace, name)) in taken:
                source.refuse(f"the output would have two of {kind} {name}", "rename or remove one")
            taken.add(key)
            if kind == POD_GROUPS.kind and (queue := each["spec"].get("queue")) and queue not in queues:
                source.remark(f"it needs Tutti's Queue {queue}, which is not in the input")
