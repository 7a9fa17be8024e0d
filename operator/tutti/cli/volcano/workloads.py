"""Other workloads, whose pods named a Volcano PodGroup or Volcano's scheduler."""

import copy
from dataclasses import dataclass, field

from tutti.cli.volcano import api
from tutti.cli.volcano.source import GROUP_NAME_KEYS, Source, is_volcano_key, take, without_empty
from tutti.cli.volcano.templates import TASK_SPEC, leave_volcano, mappings, section, tidy
from tutti.model import names
from tutti.model.raw import Json

_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_QUEUE_KEYS = ("scheduling.volcano.sh/queue-name", "volcano.sh/queue-name")
_STORED_METADATA = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink")
_CONTROLLER_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


@dataclass
class Rewritten:
    manifest: Json
    groups: dict[str, bool] = field(default_factory=dict)
    """The PodGroups that its pods join, and whether all those pods were marked as preemptable."""


def rewrite_workload(source: Source) -> Rewritten:
    """An object that has nothing to do with Volcano comes back as it is."""
    result = Rewritten(copy.deepcopy(source.raw))
    templates = [each for each in mappings(result.manifest) if _is_template(each)]
    ours = [template for template in templates if _uses_volcano(template)]
    if not ours and not (templates and _has_volcano_keys(result.manifest)):
        return result
    _forget_storage(source, result.manifest)
    settings = _own_settings(source, result.manifest)
    for template in ours:
        source.parse(api.PodTemplate, template, "its pod template")
        _rewrite_template(source, template, result, settings)
    metadata = section(result.manifest, "metadata")
    if not result.groups and "min-member" in settings:
        section(metadata, "annotations").update(
            {names.PREFIX + key: value for key, value in settings.items()}
        )
    elif not result.groups:
        ignored = f", and its {' and '.join(settings)} setting is left out" if settings else ""
        source.remark(f"it names no group, so it is no gang{ignored}; to make it one, set {names.MIN_MEMBER}")
    for key in filter(is_volcano_key, list(section(metadata, "annotations"))):
        del metadata["annotations"][key]
        source.drop(f"the annotation {key}")
    if source.namespace:
        metadata["namespace"] = source.namespace
    tidy(result.manifest)
    return result


def _is_template(mapping: Json) -> bool:
    return isinstance(mapping.get("spec"), dict) and "containers" in mapping["spec"]


def _has_volcano_keys(holder: Json) -> bool:
    metadata = holder.get("metadata")
    places = [metadata.get(key) for key in ("annotations", "labels")] if isinstance(metadata, dict) else []
    return any(is_volcano_key(key) for place in places if isinstance(place, dict) for key in place)


def _uses_volcano(template: Json) -> bool:
    return template["spec"].get("schedulerName") == "volcano" or _has_volcano_keys(template)


def _forget_storage(source: Source, manifest: Json) -> None:
    """What the API server added to a saved object keeps it from being created again."""
    manifest.pop("status", None)
    metadata = section(manifest, "metadata")
    for key in _STORED_METADATA:
        metadata.pop(key, None)
    section(metadata, "annotations").pop("kubectl.kubernetes.io/last-applied-configuration", None)
    if (source.group, source.kind) == ("batch", "Job") and not section(manifest, "spec").get(
        "manualSelector"
    ):
        manifest["spec"].pop("selector", None)
        for holder in (manifest, section(manifest["spec"], "template")):
            for key in _CONTROLLER_LABELS:
                section(section(holder, "metadata"), "labels").pop(key, None)


def _own_settings(source: Source, manifest: Json) -> dict[str, str]:
    """Tutti's annotations for a workload whose PodGroup Volcano or its own operator would have made."""
    metadata = manifest["metadata"]
    places = [section(metadata, "annotations"), section(metadata, "labels")]
    queues = [queue for key in _QUEUE_KEYS if (queue := take(key, *places))]
    settings = {"min-member": take(_MIN_MEMBER, *places), "queue": queues[0] if queues else None}
    if source.group in ("kubeflow.org", "ray.io"):
        take("ray.io/scheduler-name", places[1])
        policy = next(
            (each["schedulingPolicy"] for each in mappings(manifest) if "schedulingPolicy" in each), None
        )
        policy = policy if isinstance(policy, dict) else {}
        for key in sorted(policy.keys() - {"minAvailable", "queue", "priorityClass"}):
            source.remark(f"Tutti does not read schedulingPolicy.{key}")
        settings = {
            "min-member": settings["min-member"] or "all",
            "queue": settings["queue"] or policy.get("queue"),
            "priority-class": policy.get("priorityClass"),
        }
    return without_empty(settings)


def _rewrite_template(source: Source, template: Json, result: Rewritten, settings: dict[str, str]) -> None:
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
        result.groups[groups[0]] = preemptable and result.groups.get(groups[0], True)
    elif preemptable:
        settings["preemptible"] = "true"
    if template is not result.manifest:
        tidy(template)
