"""Keeps a workload stopped while a GitOps tool applies its unchanged manifest again and again.

Such a tool takes Tutti's stop for drift, and writes `suspend` or `replicas` back. Refusing that would fail
its whole sync, and stopping the workload again would be a loop of writes. So the webhook puts the stop back
into the same request, which then changes nothing.
"""

import copy

from tutti.cluster.workloads.adapter import Adapter, label_safe
from tutti.cluster.workloads.paths import Edit, annotations_of, dig
from tutti.cluster.workloads.planning import own_id
from tutti.cluster.workloads.submission import label_templates
from tutti.model import names
from tutti.model.raw import Json

# These also patch and replace, so their name alone tells. Other tools are known by their server-side apply.
_GITOPS_MANAGERS = frozenset({"argocd-controller", "kustomize-controller", "helm-controller"})
_KUBECTL = "kubectl"


def keep_stopped(adapter: Adapter, edit: Edit, old: Json, manager: str) -> list[str]:
    """Take the resume out of a write by this field manager, if it only heals drift. Returns warnings."""
    resumes = (
        names.STOPPED in annotations_of(old) and adapter.suspended(old) and not adapter.suspended(edit.raw)
    )
    if not (resumes and _is_applier(edit.raw, manager) and _only_resumes(adapter, edit.raw, old)):
        return []
    edit.set(adapter.suspend_path, dig(old, *adapter.suspend_path))
    for key in annotations_of(old).keys() & {names.STOPPED, names.OUTCOME}:
        edit.set(("metadata", "annotations", key), annotations_of(old)[key])
    return [
        f"Tutti has stopped this {adapter.resource.kind}, and applying the same spec does not resume it; "
        "run `tutti retry`, or change the spec"
    ]


def _is_applier(raw: Json, manager: str) -> bool:
    entries = dig(raw, "metadata", "managedFields", default=())
    applies = any((each.get("manager"), each.get("operation")) == (manager, "Apply") for each in entries)
    return manager in _GITOPS_MANAGERS or (applies and manager != _KUBECTL)


def _only_resumes(adapter: Adapter, raw: Json, old: Json) -> bool:
    """Whether the spec is the one that Tutti stopped. Any other is a correction, and gets its chance.

    What an autoscaler wrote is drift too, which the tool heals in the same request.
    """
    new, resumed = Edit(copy.deepcopy(raw)), Edit(copy.deepcopy(old))
    for each in (new, resumed):
        each.set(adapter.suspend_path, adapter.resumed_value(each.raw))
        for path in adapter.autoscaled_paths(each.raw):
            each.remove(path)
        if workload_id := own_id(adapter, old):
            label_templates(adapter, each, label_safe(old["metadata"]["name"]), workload_id)
    return bool(new.raw["spec"] == resumed.raw["spec"])
