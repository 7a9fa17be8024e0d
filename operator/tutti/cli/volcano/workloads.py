"""Other workloads, whose pods named a Volcano PodGroup or Volcano's scheduler."""

import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from tutti.cli.volcano import api
from tutti.cli.volcano.source import (
    GROUP_NAME_KEYS,
    STORED_METADATA,
    TASK_SPEC,
    Source,
    is_volcano_key,
    take,
    without_empty,
)
from tutti.cli.volcano.templates import leave_volcano, mappings, section, tidy, unpin
from tutti.cluster.workloads.catalog import adapter_for, parent_for
from tutti.cluster.workloads.paths import dig
from tutti.cluster.workloads.submission import describe
from tutti.model import names
from tutti.model.annotations import InvalidWorkload
from tutti.model.raw import Json

_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_QUEUE_KEYS = ("scheduling.volcano.sh/queue-name", "volcano.sh/queue-name")
_RAY_SCHEDULER, _RAY_PRIORITY = "ray.io/scheduler-name", "ray.io/priority-class-name"
_CONTROLLER_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


class Member(NamedTuple):
    """The pods of one template."""

    role: str
    preemptable: bool


@dataclass
class Rewritten:
    manifest: Json
    groups: dict[str, list[Member]] = field(default_factory=dict)
    """The PodGroups that its pods join."""
    queue: str | None = None
    """The workload's queue, if it is a gang by its annotations."""


def rewrite_workload(source: Source) -> Rewritten:
    """Move a workload from Volcano to Tutti. One that has nothing to do with Volcano is left as it is."""
    result = Rewritten(copy.deepcopy(source.raw))
    manifest = result.manifest
    templates = [each for each in mappings(manifest) if _is_template(each)]
    ours = [template for template in templates if _uses_volcano(template)]
    # Tutti reads a CronJob's settings from its Job template.
    parent = parent_for(source.raw["apiVersion"], source.kind)
    runs = dig(manifest, *parent.metadata_holder) if parent and parent.metadata_holder else None
    holders = [runs, manifest] if isinstance(runs, dict) else [manifest]
    by_label = source.metadata.labels.get(_RAY_SCHEDULER) == "volcano"
    if not ours and not (templates and (by_label or any(map(_has_volcano_keys, holders)))):
        if _scheduling_policy(source, manifest) and names.MIN_MEMBER not in source.metadata.annotations:
            source.remark(
                f"it has a schedulingPolicy but names no scheduler; to be a gang it needs {names.MIN_MEMBER}"
            )
        return result
    _forget_storage(source, manifest)
    settings = _own_settings(source, manifest, holders)
    for template in ours:
        source.parse(api.PodTemplate, template, "its pod template")
    preemptable = [_rewrite_template(source, template, result, settings) for template in ours]
    if result.groups:
        for name in (name for name, value in settings.items() if value != "all"):
            source.remark(f"its {name} setting is left out, as the PodGroup decides that")
    else:
        if sum(preemptable) == len(templates):
            settings["preemptible"] = "true"
        elif any(preemptable):
            source.drop("volcano.sh/preemptable on only some pods", "a gang is preemptible as a whole")
        _annotate(source, result, holders[0], settings)
    for holder in holders:
        annotations = section(holder["metadata"], "annotations")
        for key in filter(is_volcano_key, list(annotations)):
            del annotations[key]
            source.drop(f"the annotation {key}")
        tidy(holder)
    return result


def _annotate(source: Source, result: Rewritten, holder: Json, settings: dict[str, str]) -> None:
    """Make the workload a gang of its own, if it was one. Its own `tutti.dev/` annotations win."""
    annotations = section(section(holder, "metadata"), "annotations")
    adapter = adapter_for(source.raw["apiVersion"], source.kind)
    ignored = f", and its {' and '.join(settings)} setting is left out" if settings else ""
    if not adapter and not parent_for(source.raw["apiVersion"], source.kind):
        fix = f"to make it one, write a PodGroup and label its pods {names.POD_GROUP}"
        source.remark(f"Tutti derives no group from its kind, so it is no gang{ignored}; {fix}")
    elif "min-member" not in settings and names.MIN_MEMBER not in annotations:
        source.remark(f"it names no group, so it is no gang{ignored}; to make it one, set {names.MIN_MEMBER}")
    else:
        for key, value in settings.items():
            annotations.setdefault(names.PREFIX + key, value)
        result.queue = str(annotations.get(names.PREFIX + "queue", "")).strip().lower()
        for template in [each for each in mappings(result.manifest) if _is_template(each)]:
            unpin(source, template["spec"])
        try:
            if not (adapter and adapter.delegate):
                describe(result.manifest)
        except InvalidWorkload as error:
            source.refuse(f"Tutti would refuse it: {error}")


def _is_template(mapping: Json) -> bool:
    return isinstance(mapping.get("spec"), dict) and "containers" in mapping["spec"]


def _has_volcano_keys(holder: Json) -> bool:
    metadata = holder.get("metadata")
    places = [metadata.get(key) for key in ("annotations", "labels")] if isinstance(metadata, dict) else []
    return any(is_volcano_key(key) for place in places if isinstance(place, dict) for key in place)


def _uses_volcano(template: Json) -> bool:
    return template["spec"].get("schedulerName") == "volcano" or _has_volcano_keys(template)


def _forget_storage(source: Source, manifest: Json) -> None:
    """Remove what the API server added to a saved object, which keeps it from being created again."""
    manifest.pop("status", None)
    metadata = section(manifest, "metadata")
    for key in STORED_METADATA:
        metadata.pop(key, None)
    section(metadata, "annotations").pop("kubectl.kubernetes.io/last-applied-configuration", None)
    if (source.group, source.kind) == ("batch", "Job") and not section(manifest, "spec").get(
        "manualSelector"
    ):
        manifest["spec"].pop("selector", None)
        for holder in (manifest, section(manifest["spec"], "template")):
            for key in _CONTROLLER_LABELS:
                section(section(holder, "metadata"), "labels").pop(key, None)


def _scheduling_policy(source: Source, manifest: Json) -> Json:
    holders = mappings(manifest) if source.group == "kubeflow.org" else ()
    policy = next((each["schedulingPolicy"] for each in holders if "schedulingPolicy" in each), None)
    return policy if isinstance(policy, dict) else {}


def _own_settings(source: Source, manifest: Json, holders: list[Json]) -> dict[str, str]:
    """Tutti's annotations for a workload whose PodGroup Volcano or its own operator would have made."""
    places = [
        section(section(each, "metadata"), key) for each in holders for key in ("annotations", "labels")
    ]
    queues = [queue for key in _QUEUE_KEYS if (queue := take(key, *places))]
    settings = {"min-member": take(_MIN_MEMBER, *places), "queue": queues[0] if queues else None}
    if source.group in ("kubeflow.org", "ray.io"):
        take(_RAY_SCHEDULER, *places)
        policy = _scheduling_policy(source, manifest)
        for key in sorted(policy.keys() - {"minAvailable", "queue", "priorityClass"}):
            source.remark(f"Tutti does not read schedulingPolicy.{key}")
        settings = {
            "min-member": settings["min-member"] or "all",
            "queue": settings["queue"] or policy.get("queue"),
            "priority-class": policy.get("priorityClass") or take(_RAY_PRIORITY, *places),
        }
    return without_empty(settings)


def _rewrite_template(source: Source, template: Json, result: Rewritten, settings: dict[str, str]) -> bool:
    """Move one pod template to Tutti. Returns whether its pods were marked as preemptable."""
    metadata = section(template, "metadata")
    annotations, labels = section(metadata, "annotations"), section(metadata, "labels")
    groups = [group for key in GROUP_NAME_KEYS if (group := take(key, annotations))]
    role = take(TASK_SPEC, annotations) or labels.get(TASK_SPEC)
    for key in _QUEUE_KEYS:
        if queue := take(key, annotations):
            settings.setdefault("queue", queue)
    preemptable = leave_volcano(source, template)
    if groups:
        labels |= without_empty({names.POD_GROUP: groups[0], names.ROLE: role})
        member = Member(str(labels.get(names.ROLE, "")).lower(), preemptable)
        result.groups.setdefault(groups[0], []).append(member)
        unpin(source, template["spec"])
    if template is not result.manifest:
        tidy(template)
    return preemptable
