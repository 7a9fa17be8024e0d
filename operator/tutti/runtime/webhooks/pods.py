"""Gates each member pod as it is created. Every pod of every gang waits for this, so it stays small."""

import msgspec

from tutti.cluster.client import ApiError
from tutti.cluster.informers import Informers
from tutti.cluster.workloads.adapter import label_safe
from tutti.cluster.workloads.catalog import GROUP_ADAPTERS, adapter_of_id
from tutti.cluster.workloads.foreign import native
from tutti.cluster.workloads.paths import Edit, annotations_of, labels_of
from tutti.model import names, resources
from tutti.model.raw import Json, needs_no_field_managers
from tutti.runtime.webhooks.gpu_pods import asks_for_gpu, label_as_gang
from tutti.runtime.webhooks.hooks import Allowed, Refusal

REPLACE = "replace"
ADOPT_MODES = ["true", REPLACE]

_ANNOTATIONS, _LABELS = ("metadata", "annotations"), ("metadata", "labels")
_DECISIONS = (names.PLACEMENT, names.NODE, names.EVICT_AT)


async def review_pod(informers: Informers, request: Json) -> Allowed:
    edit = Edit(request["object"])
    labels = labels_of(edit.raw)
    if names.GANG_OF_ONE in labels:
        return _gate_alone(informers, request)  # A copy of such a pod must not join the original's gang.
    name = labels[names.POD_GROUP]
    if not name or "_" in name or name != name.lower():
        raise Refusal(
            f"the label {names.POD_GROUP}={name!r} cannot be the name of a PodGroup; "
            "use lower-case letters, digits, '-' and '.'"
        )
    if adapter := adapter_of_id(labels.get(names.WORKLOAD_ID, "")):
        if adapter.disowns(edit.raw):
            for key in (names.POD_GROUP, names.ROLE, names.WORKLOAD_ID):
                edit.remove((*_LABELS, key))
            return Allowed(edit.patch)
        for key, value in adapter.pod_labels(edit.raw).items():
            edit.set((*_LABELS, key), value)
    _gate(edit, finishes=bool(adapter and adapter.endings))
    await _leave_native_group(informers, request, edit)
    _stop_field_tracking(edit)
    return Allowed(edit.patch)


async def review_gpu_pod(informers: Informers, home: str, request: Json) -> Allowed:
    """Make a pod that is in no gang a gang of one, if it asks for a GPU and is no placeholder."""
    if request["namespace"] == home and names.ORDER in labels_of(request["object"]):
        return Allowed()
    wanted = asks_for_gpu(informers, request["namespace"], request["object"]["spec"])
    return _gate_alone(informers, request) if wanted else Allowed()


def _gate_alone(informers: Informers, request: Json) -> Allowed:
    edit = Edit(request["object"])
    label_as_gang(informers, request, edit)
    _gate(edit)
    return Allowed(edit.patch)


async def review_adopted_pod(informers: Informers, request: Json) -> Allowed:
    """Label a pod of another scheduler's group as it joins that group, and gate it as it is created."""
    pod = request["object"]
    edit = Edit(pod)
    adapter = next((a for a in GROUP_ADAPTERS if a.group_of(pod)), None)
    if adapter is None and not any(a.groups_later(pod) for a in GROUP_ADAPTERS):
        return Allowed()
    if adapter and names.POD_GROUP not in labels_of(pod):
        edit.set((*_LABELS, names.POD_GROUP), label_safe(adapter.group_of(pod)))
        edit.set((*_LABELS, names.WORKLOAD_ID), adapter.id)
        if role := adapter.role_of(pod):
            edit.set((*_LABELS, names.ROLE), label_safe(role.lower()))
        if adapter.says_preemptible(pod):
            # As a label it stays in Tutti's view of the pod, which has no annotations.
            edit.set((*_LABELS, adapter.preemptible_key), "true")
    if request["operation"] == "CREATE":
        _gate(edit)
        await _leave_native_group(informers, request, edit)
        if await _adopt_mode(informers, request["namespace"]) == REPLACE:
            edit.set(("spec", "schedulerName"), names.DEFAULT_SCHEDULER)
    return Allowed(edit.patch)


async def _adopt_mode(informers: Informers, namespace: str) -> str:
    known = informers.namespaces.get("", namespace)
    if known and known.labels.get(names.ADOPT) in ADOPT_MODES:
        return known.labels[names.ADOPT]
    # The API server has seen the label, or it would not have asked; the watch has not yet.
    try:
        return labels_of(await informers.client.get(resources.NAMESPACES.path(name=namespace)) or {}).get(
            names.ADOPT, ""
        )
    except ApiError as error:
        raise Refusal(f"cannot read the namespace {namespace}: {error}", 503) from None


def _gate(edit: Edit, *, finishes: bool = False) -> None:
    """`finishes` says that the pod's workload runs to completion, even if its pods do not, as a RayJob's."""
    spec, annotations = edit.raw["spec"], annotations_of(edit.raw)
    if spec.get("nodeName"):
        raise Refusal(
            "spec.nodeName bypasses the scheduler, so the pod cannot wait for its gang; "
            "use a nodeSelector on kubernetes.io/hostname"
        )
    gates = spec.get("schedulingGates") or []
    gated = any(gate["name"] == names.GATE for gate in gates)
    if not gated:
        edit.set(("spec", "schedulingGates"), [*gates, {"name": names.GATE}])
    if annotations:
        for key in _DECISIONS:
            edit.remove((*_ANNOTATIONS, key))
    if finishes or spec.get("restartPolicy") != "Always":
        # An autoscaler that drained one member would stop them all.
        for key, value in names.KEEP_NODE.items():
            if key not in annotations:
                edit.set((*_ANNOTATIONS, key), value)
    if spec.get("topologySpreadConstraints") or names.SPREAD in annotations:
        # With the gate already there, this is a second call for the same pod and the annotation is Tutti's.
        _move_spread(edit, _moved_before(annotations) if gated else [])


async def _leave_native_group(informers: Informers, request: Json, edit: Edit) -> None:
    """kube-scheduler starts no pod of a native PodGroup while another is gated, as elastic surplus may be."""
    name = native.ADAPTER.group_of(edit.raw)
    if name and await native.ADAPTER.may_leave(informers.client, request["namespace"], name):
        edit.remove(("spec", "schedulingGroup"))


def _stop_field_tracking(edit: Edit) -> None:
    # The claim controller applies to a pod's status, which starts the tracking again. Ungating ends it then.
    if needs_no_field_managers(edit.raw["metadata"]) and not edit.raw["spec"].get("resourceClaims"):
        edit.remove(("metadata", "managedFields"))


def _move_spread(edit: Edit, moved: list[Json]) -> None:
    """Move hard topology spread constraints into an annotation, from which Tutti enforces them.

    A pinned pod has one eligible domain, which kube-scheduler would refuse under `minDomains`.
    """
    path = ("spec", "topologySpreadConstraints")
    constraints = edit.raw["spec"].get(path[1]) or []
    hard = [c for c in constraints if c.get("whenUnsatisfiable") == "DoNotSchedule"]
    if not all(_is_constraint(constraint) for constraint in hard):
        return  # The API server says what is wrong with it.
    if hard:
        edit.set(path, [c for c in constraints if c not in hard])
    if moved := moved + [c for c in hard if c not in moved]:
        edit.set((*_ANNOTATIONS, names.SPREAD), msgspec.json.encode(moved).decode())
    else:
        edit.remove((*_ANNOTATIONS, names.SPREAD))


def _moved_before(annotations: dict[str, str]) -> list[Json]:
    try:
        moved = msgspec.json.decode(annotations.get(names.SPREAD, "[]"), type=list[Json])
    except (msgspec.DecodeError, RecursionError):
        return []
    return [constraint for constraint in moved if _is_constraint(constraint)]


def _is_constraint(constraint: Json) -> bool:
    skew, key = constraint.get("maxSkew"), constraint.get("topologyKey")
    return isinstance(skew, int) and skew > 0 and isinstance(key, str) and key != ""
