"""Reads pods and workloads for an observer, which must find what the webhooks would have labelled."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from tutti.cluster.workloads.adapter import Adapter, label_safe
from tutti.cluster.workloads.adoption import GroupAdapter
from tutti.cluster.workloads.catalog import ADAPTERS, GROUP_ADAPTERS
from tutti.cluster.workloads.paths import annotations_of, dig, labels_of
from tutti.cluster.workloads.planning import plan_gangs
from tutti.model import names
from tutti.model.annotations import InvalidWorkload, read_options, settings_of
from tutti.model.observed import Member, ObservedPod, ObservedWorkload
from tutti.model.raw import Json, Owner, controller_of, parse_time, version_of
from tutti.model.updates import updated
from tutti.model.workload import GangPlan, Workload


def read_pod(raw: Json) -> ObservedPod:
    metadata, labels = raw["metadata"], labels_of(raw)
    # The empty label makes `Pod` keep the owner and the progress, as it does for a member.
    pod = ObservedPod.from_json(raw | {"metadata": metadata | {"labels": {names.POD_GROUP: ""} | labels}})
    conditions = dig(raw, "status", "conditions", default=())
    unready = (
        c.get("lastTransitionTime") for c in conditions if (c["type"], c["status"]) == ("Ready", "False")
    )
    return replace(
        pod,
        labels=labels,
        placement=pod.placement if pod.gang else "",
        pinned=pod.pinned if pod.gang else "",
        groups={
            adapter.id: Member(label_safe(name), adapter.role_of(raw).lower())
            for adapter in GROUP_ADAPTERS
            if (name := adapter.group_of(raw))
        },
        places={
            adapter.slug: place
            for adapter in (ADAPTERS if pod.owner else ())
            if any(place := _place(adapter, raw))
        },
        unready_since=next(map(parse_time, filter(None, unready)), None),
    )


def _place(adapter: Adapter, raw: Json) -> Member:
    labels = adapter.pod_labels(raw)
    return Member(labels.get(names.POD_GROUP, ""), labels.get(names.ROLE) or adapter.role_of(raw))


def read_workload(adapter: Adapter, raw: Json) -> ObservedWorkload:
    """The workload with the gangs that it would make, by its annotations if it has any."""

    def read(raw: Json) -> ObservedWorkload:
        metadata, finished, problem = raw["metadata"], adapter.finished(raw), ""
        gangs: tuple[GangPlan, ...] = ()
        try:
            gangs = () if finished else plan_gangs(adapter, raw)
        except InvalidWorkload as error:
            problem = str(error)
        parent, stated = controller_of(metadata), names.MIN_MEMBER in annotations_of(raw)
        return ObservedWorkload(
            ref=Owner(adapter.resource.api_version, adapter.resource.kind, metadata["name"], metadata["uid"]),
            namespace=metadata["namespace"],
            version=version_of(metadata),
            id=adapter.slug,
            gangs=gangs,
            problem=problem,
            deleting="deletionTimestamp" in metadata,
            suspended=adapter.suspended(raw),
            finished=finished,
            finishes=bool(adapter.endings),
            parent_uid=parent.uid if parent else "",
            created=parse_time(metadata["creationTimestamp"]),
            states_minimum=stated,
            independence="" if stated else adapter.independence(raw),
        )

    return _despite_annotations(read, raw)


def read_group(adapter: GroupAdapter, raw: Json) -> ObservedWorkload:
    def read(raw: Json) -> ObservedWorkload:
        group, metadata = adapter.workload(raw), raw["metadata"]
        marked = read_options(settings_of(annotations_of(raw))).min_member if group.gangs else None
        gangs = tuple(
            replace(plan, spec=updated(plan.spec, min_member=marked, roles=None)) if marked else plan
            for plan in group.gangs
        )
        # Volcano and KAI make a group of one for any workload that asks for no gang.
        automatic = bool(metadata.get("ownerReferences")) and all(plan.spec.min_member == 1 for plan in gangs)
        same: dict[str, Any] = {each.name: getattr(group, each.name) for each in fields(Workload)}
        same["gangs"] = gangs
        return ObservedWorkload(
            **same,
            created=parse_time(metadata["creationTimestamp"]),
            states_minimum=bool(marked) or not automatic,
        )

    return _despite_annotations(read, raw)


def _despite_annotations(read: Callable[[Json], ObservedWorkload], raw: Json) -> ObservedWorkload:
    """No webhook refuses a mistyped annotation, and one must not hide its job. It stays as `problem`."""
    workload, annotations = read(raw), annotations_of(raw)
    if not workload.problem or not (settings := settings_of(annotations)):
        return workload
    others = {key: value for key, value in annotations.items() if key not in settings}
    plain = read(raw | {"metadata": raw["metadata"] | {"annotations": others}})
    return replace(plain, problem=workload.problem)
