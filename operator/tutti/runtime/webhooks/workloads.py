"""Validates a workload's gang settings as it is created or changed, and labels its pod templates."""

from tutti.cluster import owners
from tutti.cluster.client import ApiError
from tutti.cluster.informers import Informers
from tutti.cluster.orphans import inherited_id
from tutti.cluster.workloads.adapter import DELEGATE, Adapter, label_safe
from tutti.cluster.workloads.catalog import adapter_for, parent_for
from tutti.cluster.workloads.parent import Parent
from tutti.cluster.workloads.paths import Edit, annotations_of, dig, expand
from tutti.cluster.workloads.planning import own_id, readable
from tutti.cluster.workloads.self_healing import keep_stopped
from tutti.cluster.workloads.submission import (
    deadline_warnings,
    describe,
    is_child,
    label_templates,
    names_group,
    revise,
    strip_gate,
    submit,
)
from tutti.model import names
from tutti.model.annotations import InvalidWorkload, settings_of
from tutti.model.raw import Json, controller_of
from tutti.runtime.webhooks.hooks import Allowed, Refusal


async def review_workload(informers: Informers, request: Json) -> Allowed:
    raw, old = request["object"], request.get("oldObject")
    raw["metadata"].setdefault("namespace", request["namespace"])
    adapter = adapter_for(raw["apiVersion"], raw["kind"])
    edit = Edit(raw)
    try:
        if parent := parent_for(raw["apiVersion"], raw["kind"]):
            with readable(parent):
                warnings = _review_parent(parent, edit, old)
            return Allowed(edit.patch, warnings)
        assert adapter is not None
        with readable(adapter):
            if "deletionTimestamp" in raw["metadata"]:
                return Allowed()
            if is_child(adapter, old or raw):
                if own_id(adapter, raw):
                    # The child has not been checked, so it must not pass for a workload that has joined.
                    edit.remove(("metadata", "labels", names.WORKLOAD_ID))
                return Allowed(edit.patch)
            if adapter.delegate:
                raw[DELEGATE] = await _preview(informers, adapter, raw)
            if old:
                warnings = keep_stopped(
                    adapter, edit, old, dig(request, "options", "fieldManager", default="")
                )
                warnings += revise(adapter, edit, old)
            else:
                warnings = submit(adapter, edit, await _inherited_id(informers, adapter, raw))
                warnings += _names_taken(informers, adapter, raw)
            _record_submitter(adapter, edit, old, dig(request, "userInfo", "username"))
            return Allowed(edit.patch, warnings)
    except InvalidWorkload as error:
        raise Refusal(str(error)) from None


async def review_delegate(informers: Informers, request: Json) -> Allowed:
    """Label the templates that a workload's controller has made for it, if that workload has joined."""
    raw = request["object"]
    owner = controller_of(raw["metadata"])
    adapter = owner and adapter_for(owner.api_version, owner.kind)
    if not owner or not adapter or not adapter.delegate or owner.name != raw["metadata"].get("name"):
        return Allowed()
    try:
        parent = await owners.fetch(informers.client, request["namespace"], owner)
    except ApiError as error:
        raise Refusal(f"cannot read the {owner.kind} {owner.name}: {error}", 503) from None
    workload_id = own_id(adapter, parent) if parent else ""
    old = request.get("oldObject")
    edit = Edit(raw)
    if workload_id and (not old or own_id(adapter, old) or adapter.delegate.may_relabel(old)):
        edit.set(("metadata", "labels", names.WORKLOAD_ID), workload_id)
        label_templates(adapter.delegate, edit, label_safe(owner.name), workload_id)
    return Allowed(edit.patch)


def _record_submitter(adapter: Adapter, edit: Edit, old: Json | None, user: str | None) -> None:
    """Name the user who makes the workload a gang, whatever this or a later write says."""
    if own_id(adapter, edit.raw):
        path = ("metadata", "annotations", names.SUBMITTED_BY)
        if submitter := dig(old, *path) if old and own_id(adapter, old) else user:
            edit.set(path, submitter)
        else:
            edit.remove(path)


async def _inherited_id(informers: Informers, adapter: Adapter, raw: Json) -> str:
    try:
        return await inherited_id(informers, adapter, raw)
    except ApiError as error:
        raise Refusal(f"cannot tell whether it takes over running pods: {error}", 503) from None


async def _preview(informers: Informers, adapter: Adapter, raw: Json) -> Json | None:
    resource, name = adapter.delegate_source(raw)
    try:
        source = await informers.client.get(resource.path(raw["metadata"]["namespace"], name))
    except ApiError:
        return None  # The preview serves only to refuse mistakes early.
    return adapter.preview_delegate(raw, source) if source else None


def _review_parent(parent: Parent, edit: Edit, old: Json | None) -> list[str]:
    """Validate the workloads that it will create now: nobody would see their refusal."""
    raw, warnings = edit.raw, parent.warnings(edit.raw, old)

    def relevant(each: Json) -> object:
        held = dig(each, *parent.metadata_holder)
        return (
            settings_of(annotations_of(each)),
            settings_of(annotations_of(held)),
            dig(each, *parent.spec_path),
        )

    if not old or relevant(raw) != relevant(old):
        child = parent.child_of(raw)
        if not old or settings_of(annotations_of(child)):
            describe(child)
        if settings_of(annotations_of(child)) or names_group(parent.child, child):
            warnings += deadline_warnings(parent.child, child)
    for pattern in parent.template_patterns:
        for path in list(expand(raw, pattern)):
            strip_gate(edit, path)
    return warnings


def _names_taken(informers: Informers, adapter: Adapter, raw: Json) -> list[str]:
    metadata = raw["metadata"]
    for name in adapter.gang_names(raw) if own_id(adapter, raw) else ():
        group = informers.groups.get(metadata["namespace"], name)
        owner = group and group.owner
        replaced = owner and (owner.kind, owner.name) == (adapter.resource.kind, metadata["name"])
        inherited = group and group.labels.get(names.WORKLOAD_ID) == own_id(adapter, raw)
        if group and not replaced and not inherited:
            return [f"the name {name} is taken by another PodGroup; the pods wait until that one is deleted"]
    return []
