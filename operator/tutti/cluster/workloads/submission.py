"""A workload as it is submitted or changed: what is refused, and the labels that make its pods members."""

import copy
import secrets
from dataclasses import replace

from tutti.cluster.workloads.adapter import DELEGATE, Adapter, Part, label_safe
from tutti.cluster.workloads.catalog import RESOURCES, adapter_for, adapter_of_id, parent_for
from tutti.cluster.workloads.paths import Edit, Path, annotations_of, dig, dotted, expand, labels_of
from tutti.cluster.workloads.planning import (
    gang_spec,
    managed_by_kueue,
    own_id,
    parts_of,
    plan_gangs,
    read_workload,
    readable,
    updated_by_parent,
)
from tutti.model import names
from tutti.model.annotations import (
    KEYS,
    POLICIES,
    ROLE_MINIMUMS,
    SEGMENT,
    SEGMENT_ROLES,
    InvalidWorkload,
    Options,
    quote,
    read_options,
    settings_of,
)
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.ranks import sequences_of
from tutti.model.raw import Json, controller_of
from tutti.model.wording import plural
from tutti.model.workload import RolePlan, Workload

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_ANNOTATIONS, _LABELS = ("metadata", "annotations"), ("metadata", "labels")


def describe(manifest: Json, namespace: str = "default") -> Workload:
    """What a manifest would become if it were submitted; without annotations, a gang of all its pods.

    A kind with a delegate carries a preview of it. Raises InvalidWorkload where the webhook would refuse it.
    """
    raw = copy.deepcopy(manifest)
    if parent := parent_for(str(raw.get("apiVersion")), str(raw.get("kind"))):
        raw = parent.child_of(raw)
    adapter = adapter_for(str(raw.get("apiVersion")), str(raw.get("kind")))
    if adapter is None:
        kinds = ", ".join(sorted(resource.kind for resource in RESOURCES))
        raise InvalidWorkload(
            f"{quote(raw.get('kind'))} is not a workload that Tutti knows; those are {kinds}"
        )
    with readable(adapter):
        edit = Edit(raw)
        raw.pop("status", None)
        edit.remove(("metadata", "ownerReferences"))
        edit.set(("metadata", "uid"), f"manifest-{secrets.token_hex(8)}")
        edit.set(("metadata", "namespace"), dig(raw, "metadata", "namespace") or namespace)
        _refuse_misplaced(adapter, raw)
        if not settings_of(annotations_of(raw)):
            edit.set((*_ANNOTATIONS, names.MIN_MEMBER), "all")
        submit(adapter, edit)
        workload = read_workload(adapter, raw)
    assert workload is not None
    return workload


def with_controller_labels(workload: Workload) -> Workload:
    """The workload, with the labels on its pod templates that its controller will give the pods."""
    adapter = adapter_for(workload.ref.api_version, workload.ref.kind)
    assert adapter is not None
    maker = adapter.delegate or adapter

    def labelled(role: RolePlan) -> RolePlan:
        labels = dict.fromkeys(maker.name_labels, workload.ref.name)
        labels |= dict.fromkeys(maker.role_labels, role.name)
        return replace(role, template=replace(role.template, labels=labels | role.template.labels))

    gangs = tuple(replace(gang, roles=tuple(map(labelled, gang.roles))) for gang in workload.gangs)
    return replace(workload, gangs=gangs)


def is_child(adapter: Adapter, raw: Json) -> bool:
    """Whether this object was made by a workload that has opted in, and inherited its labels."""
    ids = (labels_of(dig(raw, *path)).get(names.WORKLOAD_ID, "") for path in adapter.template_paths(raw))
    inherited = any(adapter_of_id(found) not in (None, adapter) for found in ids)
    owner = controller_of(raw["metadata"])
    if not inherited or owner is None:
        return False
    # A LeaderWorkerSet's workers belong to their leader pod.
    return (owner.api_version, owner.kind) == ("v1", "Pod") or bool(
        adapter_for(owner.api_version, owner.kind)
    )


def strip_gate(edit: Edit, template: Path) -> None:
    """Remove Tutti's gate from a template, where it would outlast Tutti. Each pod gets it at creation."""
    path = (*template, "spec", "schedulingGates")
    gates = dig(edit.raw, *path, default=[])
    others = [gate for gate in gates if gate.get("name") != names.GATE]
    if others:
        edit.set(path, others)
    elif gates:
        edit.remove(path)


def submit(adapter: Adapter, edit: Edit, workload_id: str = "") -> list[str]:
    """Check and label a new workload, with a new workload-id unless one is given. Returns warnings."""
    raw, warnings = edit.raw, []
    if names.STOPPED in annotations_of(raw) and adapter.suspended(raw):
        warnings.append(
            "this is a copy of a workload that Tutti had stopped; it stays so until you resume it"
        )
    for key in (names.STOPPED, names.OUTCOME):
        edit.remove((*_ANNOTATIONS, key))
    _refuse_misplaced(adapter, raw)
    if not settings_of(annotations_of(raw)):
        return warnings + (deadline_warnings(adapter, raw) if names_group(adapter, raw) else [])
    if not raw["metadata"].get("name"):
        generate_name(edit)
    return warnings + _join(adapter, edit, workload_id)


def generate_name(edit: Edit) -> None:
    """The labels need the name now, and the API server would choose it only after the webhooks."""
    if not (prefix := edit.raw["metadata"].get("generateName")):
        raise InvalidWorkload("it has no name; set metadata.name or metadata.generateName")
    edit.set(("metadata", "name"), prefix[:58] + "".join(secrets.choice(_NAME_LETTERS) for _ in range(5)))


def names_group(adapter: Adapter, raw: Json) -> bool:
    return any(names.POD_GROUP in dig(raw, *at, "labels", default={}) for _, at in adapter.pod_metadata(raw))


def deadline_warnings(adapter: Adapter, raw: Json) -> list[str]:
    """Warn of a deadline that the gang could use up by waiting."""
    if (
        adapter.delegate
        and raw.get(DELEGATE)
        and (found := deadline_warnings(adapter.delegate, raw[DELEGATE]))
    ):
        return found
    if not any(dig(raw, *path) for pattern in adapter.deadline_patterns for path in expand(raw, pattern)):
        return []
    return [
        "activeDeadlineSeconds also runs while the pods wait for their gang, so the job can fail before it "
        "starts; in the pod template it counts only from each pod's start"
    ]


def revise(adapter: Adapter, edit: Edit, old: Json) -> list[str]:
    """Check a change to a workload, and keep its labels. Returns warnings."""
    raw, kind = edit.raw, adapter.resource.kind
    _keep_membership(adapter, edit, old)
    settings, before = settings_of(annotations_of(raw)), settings_of(annotations_of(old))
    _keep_marks(adapter, edit, old)
    if adapter.suspended(old) and not adapter.suspended(raw):
        # Whoever resumed it, a later suspension is not Tutti's, and its new pods need a gang.
        edit.remove((*_ANNOTATIONS, names.STOPPED))
        if adapter.single_gang:
            edit.remove((*_ANNOTATIONS, names.OUTCOME))
    workload_id = own_id(adapter, old) if names.MIN_MEMBER in before else ""
    if not workload_id:
        if settings == before or not settings:
            return []
        read_options(settings)
        if not adapter.may_relabel(old):
            raise InvalidWorkload(
                f"{names.MIN_MEMBER} cannot be added to a {kind} that has started, because its pods would "
                "not be members; delete it and create it again with the annotation"
            )
        return _join(adapter, edit)
    if not settings:
        _leave(adapter, edit, old, workload_id)
        return []
    _stamp(adapter, edit, workload_id)
    stops = adapter.suspended(raw) and not adapter.suspended(old)
    if settings == before and (stops or raw.get("spec") == old.get("spec")):
        return []
    return _check(adapter, raw, before)


def _keep_membership(adapter: Adapter, edit: Edit, old: Json) -> None:
    """Let a running child stay in or out of its gang. A refusal would fail its parent's every update."""
    settings, before = settings_of(annotations_of(edit.raw)), settings_of(annotations_of(old))
    if updated_by_parent(old) and bool(settings) != bool(before) and not adapter.may_relabel(old):
        for key in settings:
            edit.remove((*_ANNOTATIONS, key))
        for key, value in before.items():
            edit.set((*_ANNOTATIONS, key), value)


def _keep_marks(adapter: Adapter, edit: Edit, old: Json) -> None:
    """Keep Tutti's marks when a template changes: `kubectl rollout undo` brings back old annotations."""
    # Another webhook may change one in the very write by which Tutti stops the workload.
    stops = adapter.suspended(edit.raw) and not adapter.suspended(old)
    if not stops and any(dig(edit.raw, *path) != dig(old, *path) for path in adapter.template_paths(old)):
        for key in (names.STOPPED, names.OUTCOME):
            if key in annotations_of(old):
                edit.set((*_ANNOTATIONS, key), annotations_of(old)[key])
            else:
                edit.remove((*_ANNOTATIONS, key))


def _join(adapter: Adapter, edit: Edit, workload_id: str = "") -> list[str]:
    raw = edit.raw
    owner = controller_of(raw["metadata"])
    if owner and adapter_for(owner.api_version, owner.kind):
        raise InvalidWorkload(
            f"this {adapter.resource.kind} belongs to the {owner.kind} {owner.name}, which undoes a stop; "
            f"put {names.MIN_MEMBER} on the {owner.kind} instead"
        )
    warnings = _check(adapter, raw, before={})
    name = label_safe(raw["metadata"]["name"])
    if name != raw["metadata"]["name"]:
        warnings.append(f"the name is too long for a label, so its gang is called {name}")
    for _, path in adapter.pod_metadata(raw):
        labels = dig(raw, *path, "labels", default={})
        # With a workload-id beside it, the label is left over from the workload that this is a copy of.
        if labels.get(names.POD_GROUP, name) != name and names.WORKLOAD_ID not in labels:
            raise InvalidWorkload(
                f"{dotted(path)} has the label {names.POD_GROUP}, and the workload has {names.MIN_MEMBER}; "
                "a pod joins one gang, so remove one of the two"
            )
    _stamp(adapter, edit, workload_id or f"{adapter.slug}-{secrets.token_hex(8)}")
    return warnings + deadline_warnings(adapter, raw)


def _leave(adapter: Adapter, edit: Edit, old: Json, workload_id: str) -> None:
    if adapter.finished(old):
        _stamp(adapter, edit, workload_id)
    elif adapter.may_relabel(old):
        for _, path in adapter.pod_metadata(edit.raw):
            for key in (names.POD_GROUP, names.ROLE, names.WORKLOAD_ID):
                edit.remove((*path, "labels", key))
    else:
        raise InvalidWorkload(
            f"{names.MIN_MEMBER} cannot be removed from a {adapter.resource.kind} that has started, because "
            'its pods would wait for ever; set it to "1", or create the workload again without it'
        )
    edit.remove((*_LABELS, names.WORKLOAD_ID))


def _stamp(adapter: Adapter, edit: Edit, workload_id: str) -> None:
    edit.set((*_LABELS, names.WORKLOAD_ID), workload_id)
    label_templates(adapter, edit, label_safe(edit.raw["metadata"]["name"]), workload_id)


def label_templates(adapter: Adapter, edit: Edit, gang_name: str, workload_id: str) -> None:
    for path in adapter.template_paths(edit.raw):
        strip_gate(edit, path)
    for role, path in adapter.pod_metadata(edit.raw):
        edit.set((*path, "labels", names.ROLE), role)
        edit.set((*path, "labels", names.POD_GROUP), gang_name)
        edit.set((*path, "labels", names.WORKLOAD_ID), workload_id)


def _check(adapter: Adapter, raw: Json, before: dict[str, str]) -> list[str]:
    settings = settings_of(annotations_of(raw))
    options = read_options(settings)
    if names.MIN_MEMBER not in settings:
        raise InvalidWorkload(
            f'{min(settings)} has no effect without {names.MIN_MEMBER}; add {names.MIN_MEMBER}: "all"'
        )
    _refuse_misplaced(adapter, raw)
    parts = parts_of(adapter, raw)
    warnings = []
    for key, excess in _excesses(options, parts):
        if settings[key] != before.get(key):
            raise InvalidWorkload(f"{key}: {excess}")
        warnings.append(f"{key} asks for more than the workload has now, so the gang needs only what it has")
    for path in adapter.template_paths(raw):
        if dig(raw, *path, "spec", "nodeName"):
            raise InvalidWorkload(
                f"{dotted(path)}.spec.nodeName bypasses the scheduler, so its pods cannot wait for their "
                "gang; use a nodeSelector on kubernetes.io/hostname"
            )
    if (obstacle := adapter.obstacle(raw)) and not managed_by_kueue(adapter, raw):
        raise InvalidWorkload(f"this {adapter.resource.kind} cannot be stopped safely: {obstacle}")
    if not parts and not adapter.delegate:
        raise InvalidWorkload(f"this {adapter.resource.kind} has no pod template; check its spec")
    plan_gangs(adapter, raw)
    spec = gang_spec(adapter, raw, parts, options)
    if misfit := _segment_misfit(spec, parts):
        # A resize may come from a controller, whose every update a refusal would fail.
        if any(settings.get(key) != before.get(key) for key in (SEGMENT, SEGMENT_ROLES, names.MIN_MEMBER)):
            raise InvalidWorkload(misfit)
        warnings.append(misfit)
    return warnings + adapter.check(raw, spec)


def _segment_misfit(spec: PodGroupSpec, parts: list[Part]) -> str:
    """Why the workload cannot be divided into its segments, with the fix. Empty if it can."""
    segment, sizes = spec.segment, {part.role: part.size for part in parts}
    if segment is None or not any(sizes.values()):
        return ""
    if unknown := set(segment.roles or ()) - sizes.keys():
        return f"{SEGMENT_ROLES}: the job has no role {min(unknown)}; its roles are {', '.join(sizes)}"
    sequences = sequences_of({role: sizes[role] for role in segment.roles or ()})
    for sequence in dict.fromkeys(sequences.values()):
        roles = [role for role in sequences if sequences[role] == sequence]
        if (size := sum(sizes[role] for role in roles)) % segment.size:
            whose = f" of {' and '.join(roles)}" if len(sizes) > 1 else ""
            other = f", or name the roles to divide in {SEGMENT_ROLES}" if len(sizes) > 1 else ""
            return (
                f"{SEGMENT}: the {size} pods{whose} are no multiple of {segment.size}; change either{other}"
            )
    if len(sizes) == 1 and spec.min_member % segment.size:
        return f"{names.MIN_MEMBER}: {spec.min_member} is no multiple of its segments of {segment.size}"
    return ""


def _excesses(options: Options, parts: list[Part]) -> list[tuple[str, str]]:
    """The annotations that ask for pods or roles that the workload does not have, each with the fix."""
    sizes = {part.role: part.size for part in parts}
    size, known = sum(sizes.values()), ", ".join(sizes)
    found = []
    if size and (options.min_member or 0) > size:
        fix = f"write at most {size}, or all"
        found.append(
            (names.MIN_MEMBER, f"{options.min_member} is more than the job's {plural(size, 'pod')}; {fix}")
        )
    for role, count in options.role_minimums.items():
        if sizes and role not in sizes:
            found.append((ROLE_MINIMUMS, f"the job has no role {role}; its roles are {known}"))
        elif size and count > sizes[role]:
            found.append(
                (
                    ROLE_MINIMUMS,
                    f"{role}={count} is more than that role's {plural(sizes[role], 'pod')}; lower it",
                )
            )
    for policy in options.fields.get("policies", ()):
        if sizes and policy.role and policy.role not in sizes:
            found.append((POLICIES, f"the job has no role {policy.role}; its roles are {known}"))
    return found


def _refuse_misplaced(adapter: Adapter, raw: Json) -> None:
    # Charts often repeat an object's annotations on its templates, which does no harm.
    unset = KEYS.keys() - annotations_of(raw).keys()
    on_the_way = [
        (*path[:depth], "metadata")
        for path in adapter.template_paths(raw)
        for depth in range(1, len(path) + 1)
    ]
    for path in (*on_the_way, *(at for _, at in adapter.pod_metadata(raw))):
        keys = {key for field in ("annotations", "labels") for key in dig(raw, *path, field, default={})}
        if misplaced := unset & keys:
            raise InvalidWorkload(
                f"{min(misplaced)} has no effect in {dotted(path)}; "
                f"move it to the {adapter.resource.kind}'s own metadata.annotations"
            )
    if misplaced := unset & labels_of(raw).keys():
        raise InvalidWorkload(
            f"{min(misplaced)} is an annotation, not a label; move it to metadata.annotations"
        )
