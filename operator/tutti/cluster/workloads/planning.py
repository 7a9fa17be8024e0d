"""From a workload's raw object to the gangs that it makes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tutti.cluster.workloads.adapter import DELEGATE, Adapter, Part
from tutti.cluster.workloads.catalog import parent_for
from tutti.cluster.workloads.parent import Parent
from tutti.cluster.workloads.paths import annotations_of, dig, labels_of
from tutti.model import names
from tutti.model.annotations import InvalidWorkload, Options, quote, read_options, settings_of
from tutti.model.gang_spec import MAX_ROLES, PodGroupSpec, Topology
from tutti.model.pods import Pod
from tutti.model.ranks import default_ranked_roles
from tutti.model.raw import Json, Owner, controller_of, version_of
from tutti.model.schema import MAX_MEMBERS
from tutti.model.updates import updated
from tutti.model.workload import GangPlan, RolePlan, Workload

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"


def own_id(adapter: Adapter, raw: Json) -> str:
    """The workload's own workload-id; empty if it has none, or has only inherited its parent's."""
    found = labels_of(raw).get(names.WORKLOAD_ID, "")
    return found if found.startswith(adapter.slug + "-") else ""


def managed_by_kueue(adapter: Adapter, raw: Json) -> bool:
    templates = [dig(raw, *path) for path in adapter.template_paths(raw)]
    # Kueue may manage a job that names no queue; it marks the templates of each job that it starts.
    return KUEUE_QUEUE in labels_of(raw) or any(
        KUEUE_QUEUE in labels_of(template) or KUEUE_WORKLOAD in annotations_of(template)
        for template in templates
    )


def updated_by_parent(raw: Json) -> bool:
    owner = controller_of(raw["metadata"])
    parent = owner and parent_for(owner.api_version, owner.kind)
    return bool(parent and parent.updates_children)


def may_stop(adapter: Adapter, raw: Json) -> bool:
    """Whether a stop is safe and would last. If not, the gang's pods are deleted instead."""
    return not (managed_by_kueue(adapter, raw) or updated_by_parent(raw) or adapter.obstacle(raw))


def read_workload(adapter: Adapter, raw: Json) -> Workload | None:
    """The workload's gangs, or None if it has not opted in. A minimum that a resize has overtaken is lowered
    to the size."""
    metadata, annotations = raw["metadata"], annotations_of(raw)
    if names.MIN_MEMBER not in annotations or not own_id(adapter, raw):
        return None
    suspended = adapter.suspended(raw)
    resumed = names.STOPPED in annotations and not suspended
    outcome = "" if resumed else annotations.get(names.OUTCOME, "")
    try:
        gangs, problem = plan_gangs(adapter, raw), ""
    except InvalidWorkload as error:
        gangs, problem = (), str(error)
    return Workload(
        ref=Owner(adapter.resource.api_version, adapter.resource.kind, metadata["name"], metadata["uid"]),
        namespace=metadata["namespace"],
        version=version_of(metadata),
        id=own_id(adapter, raw),
        gangs=gangs,
        problem=problem,
        deleting="deletionTimestamp" in metadata,
        suspended=suspended,
        stopped_by_tutti=suspended and names.STOPPED in annotations,
        finished=adapter.finished(raw),
        finishes=bool(adapter.endings),
        outcome=outcome,
        submitter=annotations.get(names.SUBMITTED_BY, ""),
        stoppable=adapter.single_gang and may_stop(adapter, raw),
        rollout=adapter.rollout(raw) if gangs else None,
    )


def outcomes_by_gang(text: str) -> dict[str, str]:
    """The outcome annotation of a workload with several gangs: `name=Phase,name=Phase`."""
    return {name: phase for name, _, phase in (item.partition("=") for item in text.split(",")) if phase}


@contextmanager
def readable(adapter: Adapter | Parent) -> Iterator[None]:
    """Turn a type error into InvalidWorkload: custom resources reach the webhook before their schema is
    checked, so any field may hold anything."""
    try:
        yield
    except InvalidWorkload:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InvalidWorkload(
            f"this is not a valid {adapter.resource.kind} ({type(error).__name__}: {cause}); check its spec"
        ) from None


def plan_gangs(adapter: Adapter, raw: Json) -> tuple[GangPlan, ...]:
    options = read_options(settings_of(annotations_of(raw)))
    if adapter.delegate and not raw.get(DELEGATE):
        return ()
    with readable(adapter):
        parts = parts_of(adapter, raw)
        spec = gang_spec(adapter, raw, parts, options)
        roles = [replace(_role_plan(part, parts, raw), index_label=adapter.index_label) for part in parts]
        return tuple(
            GangPlan(name, spec, tuple(_in_gang(role, name) for role in roles))
            for name in adapter.gang_names(raw)
        )


def parts_of(adapter: Adapter, raw: Json) -> list[Part]:
    parts = adapter.parts(raw)
    if len(parts) > MAX_ROLES:
        raise InvalidWorkload(f"it has {len(parts)} pod templates, and a gang has at most {MAX_ROLES} roles")
    roles = [part.role for part in parts]
    for part in parts:
        if roles.count(part.role) > 1:
            raise InvalidWorkload(f"two of its pod templates have the role {quote(part.role)}; rename one")
        if not isinstance(part.size, int) or part.size < 0:
            raise InvalidWorkload(f"{quote(part.size)} is not a number of pods for the role {part.role}")
    if (size := sum(part.size for part in parts)) > MAX_MEMBERS:
        raise InvalidWorkload(f"it has {size} pods, and a gang has at most {MAX_MEMBERS}; split the job")
    return parts


def gang_spec(adapter: Adapter, raw: Json, parts: list[Part], options: Options) -> PodGroupSpec:
    sizes = {part.role: part.size for part in parts}
    own = {part.role: min(part.size, part.size if part.minimum is None else part.minimum) for part in parts}
    floors = _essential_pods(parts, own)
    wanted = options.min_member
    if wanted is None:
        wanted = adapter.own_minimum(raw) or sum(own.values())
        if wanted >= sum(own.values()):
            floors |= own
    # With no pods at all, as when scaled to zero, the stated minimum stays for when it is scaled up.
    minimum = max(1, min(wanted, sum(sizes.values()) or wanted))
    if len(parts) == 1 or minimum == sum(sizes.values()):
        floors = {}
    floors |= {
        role: min(count, sizes[role]) for role, count in options.role_minimums.items() if role in sizes
    }
    roles = [{"name": role, "min_member": count} for role, count in floors.items() if count]
    fields = options.over(adapter.gang_defaults(raw))
    if "topology" in options.fields:
        fields["topology"] = _with_ranked_roles(fields["topology"], parts, raw)
    return PodGroupSpec.model_validate({**fields, "min_member": minimum, "roles": roles or None})


def _with_ranked_roles(topology: Topology, parts: list[Part], raw: Json) -> Topology:
    """The topology with the roles of its segments spelled out, so that the PodGroup shows them."""
    if topology.segment is None or topology.segment.roles:
        return topology
    roles = default_ranked_roles({part.role: _planned_pod(part, raw) for part in parts})
    return updated(topology, segment=updated(topology.segment, roles=tuple(roles) or ("worker",)))


def _essential_pods(parts: list[Part], own_minimums: dict[str, int]) -> dict[str, int]:
    """By role, the pods without which the others are of no use, however low the minimum is."""
    floors = {part.role: part.size for part in parts if part.essential}
    for part in parts:
        # A later stage never comes while the role that it waits for is short of pods.
        for role in (own_minimums.keys() & part.after_running) - {part.role} if part.size else ():
            floors[role] = max(floors.get(role, 0), own_minimums[role])
            floors.setdefault(part.role, min(1, own_minimums[part.role]))
    return {part.role: floors[part.role] for part in parts if part.role in floors}


def _role_plan(part: Part, parts: list[Part], raw: Json) -> RolePlan:
    count = part.size if part.remaining is None else max(0, part.remaining)
    return RolePlan(
        name=part.role,
        count=count,
        template=_planned_pod(part, raw),
        upfront=count if part.upfront is None else min(part.upfront, count),
        one_by_one=part.one_by_one,
        keeps_succeeded=part.keeps_succeeded,
        counts_down=part.remaining is not None and not part.keeps_succeeded,
        essential_pod=part.essential_pod,
        first_index=part.first_index,
        pods_per_replica=part.pods_per_replica,
        after_running=part.after_running,
        after_completed=_ended_before(part, {other.role: other for other in parts}),
    )


def _ended_before(part: Part, parts: dict[str, Part]) -> tuple[str, ...]:
    """The roles that have ended before this one begins, also those that only its forerunners wait for."""
    ended: set[str] = set()
    seen, todo = {part.role}, [part]
    while todo:
        current = todo.pop()
        ended.update(current.after_completed)
        earlier = {*current.after_running, *current.after_completed} & parts.keys() - seen
        seen |= earlier
        todo.extend(parts[role] for role in earlier)
    return tuple(sorted(ended & parts.keys() - {part.role}))


def _planned_pod(part: Part, raw: Json) -> Pod:
    spec = dig(part.template, "spec", default={})
    metadata = {
        "uid": "",
        "name": "",
        "namespace": raw["metadata"]["namespace"],
        "labels": labels_of(part.template) | {names.ROLE: part.role},
    }
    return replace(Pod.from_json({"metadata": metadata, "spec": spec}), planned=True, written=spec)


def _in_gang(role: RolePlan, gang_name: str) -> RolePlan:
    pod, name = role.template, f"{gang_name}-{role.name}"
    labels = pod.labels | {names.POD_GROUP: gang_name}
    uid = f"planned/{pod.namespace}/{gang_name}/{role.name}"
    return replace(role, template=replace(pod, uid=uid, name=name, labels=labels))
