"""A user's manifest files, read as the values that the cluster would hold once they were applied."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic import ValidationError

from tutti.cli.capacity.delegates import delegate_of
from tutti.cli.capacity.validation import check_fields, without_nulls
from tutti.cli.common import Problem
from tutti.cluster.client import Client
from tutti.cluster.files import FileError, file_name, read_documents
from tutti.cluster.informers import Informers
from tutti.cluster.workloads.adapter import DELEGATE
from tutti.cluster.workloads.catalog import adapter_for, parent_for
from tutti.cluster.workloads.paths import annotations_of, dig, expand
from tutti.cluster.workloads.submission import describe, with_controller_labels
from tutti.model import names
from tutti.model.annotations import InvalidWorkload, settings_of
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.group import PodGroup
from tutti.model.pods import Pod
from tutti.model.priority_grant import PriorityGrant
from tutti.model.raw import Json, Resource, format_time
from tutti.model.resources import TAINT_RULE_VERSIONS
from tutti.model.schema import MAX_MEMBERS
from tutti.model.workload import Workload

GangName = tuple[str, str]
Files = dict[str, list[Json]]
"""The documents of each file, by the name that messages give it."""


_READERS: dict[tuple[str, str], tuple[Resource, Callable[[Json], Any]]] = {
    (informer.resource.group, informer.resource.kind): (informer.resource, informer.parse)
    for informer in Informers(cast(Client, None)).all
}


@dataclass
class Manifests:
    source: str
    workloads: list[Workload] = field(default_factory=list)
    groups: dict[GangName, PodGroupSpec] = field(default_factory=dict)
    members: defaultdict[GangName, list[Pod]] = field(default_factory=lambda: defaultdict(list))
    """Pods that join a PodGroup by label. Under the name "", those that name none."""
    others: list[Any] = field(default_factory=list)
    """Claim templates, priority classes, queues and the like."""
    ignored: list[str] = field(default_factory=list)

    @property
    def pods(self) -> list[Pod]:
        """The manifests' pods, at least one of each shape."""
        planned = (role.template for each in self.workloads for gang in each.gangs for role in gang.roles)
        return [*planned, *(pod for pods in self.members.values() for pod in pods)]


def read_manifests(sources: Sequence[str]) -> Files:
    try:
        return {file_name(source): read_documents(source) for source in sources}
    except FileError as error:
        raise Problem(str(error)) from error


def documents_in(files: Files) -> list[Json]:
    return [document for documents in files.values() for document in documents]


def interpret(
    files: Files, namespace: str, *, strict_namespace: bool, stored: Sequence[Json] = ()
) -> Manifests:
    """Sort documents into workloads, pods and others. With `strict_namespace`, the user named the namespace,
    and a document that names another is refused. `stored` has further objects that they may refer to."""
    found, documents = Manifests(" with ".join(files)), documents_in(files)
    seen, sources = dict[object, str](), set()
    numbered = ((file, *each) for file, own in files.items() for each in enumerate(own, 1))
    for file, number, document in numbered:
        with _blaming(file, number, document):
            raw = _placed(document, namespace, strict_namespace)
            identity = (
                raw["kind"],
                raw["apiVersion"],
                raw["metadata"]["namespace"],
                raw["metadata"].get("name"),
            )
            if identity in seen and identity[-1]:
                raise ValueError(
                    "the file has it twice" if seen[identity] == file else f"{seen[identity]} has it too"
                )
            seen[identity] = file
            adapter = adapter_for(raw["apiVersion"], raw["kind"])
            if adapter and adapter.delegate:
                resource, name = adapter.delegate_source(raw)
                raw[DELEGATE] = delegate_of(adapter, raw, [*documents, *stored], namespace)
                sources.add(f"{resource.kind} {name}")
            _add(found, raw)
    found.ignored = [each for each in found.ignored if each not in sources]
    if not (found.workloads or found.members):
        has = f"only {', '.join(sorted({each['apiVersion'] + ' ' + each['kind'] for each in documents})[:6])}"
        raise Problem(
            f"{found.source} has no workload or pod that Tutti knows, {has}", "see docs/workloads.md"
        )
    return found


def value_of(raw: Json) -> Any:
    """The model's value for an object that the API server has not stored, and so has given no UID."""
    resource, parse = _READERS[raw["apiVersion"].rpartition("/")[0], raw["kind"]]
    versions = TAINT_RULE_VERSIONS if resource in TAINT_RULE_VERSIONS else [resource]
    if all(raw["apiVersion"] != each.api_version for each in versions):
        raise ValueError(f"Tutti reads a {resource.kind} only as {resource.api_version}; convert it")
    metadata = raw["metadata"]
    uid = f"file/{resource.plural}/{metadata.get('namespace')}/{metadata['name']}"
    stored = {"uid": uid, "creationTimestamp": format_time(0), "resourceVersion": "0"}
    return parse(raw | {"metadata": metadata | stored})


@contextmanager
def _blaming(source: str, number: int, document: Json) -> Iterator[None]:
    name = dig(document, "metadata", "name") if isinstance(document.get("metadata"), dict) else None
    what = (
        f"{str(document['kind'])[:60]} {str(name)[:80]}"
        if name and "kind" in document
        else f"object {number}"
    )
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise Problem(
            f"{source}: {what}: {'.'.join(map(str, ('spec', *first['loc'])))}: {first['msg']}"
        ) from error
    except (InvalidWorkload, ValueError) as error:
        raise Problem(f"{source}: {what}: {error}") from error
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        cause = f"a field is missing or has the wrong type ({type(error).__name__}: {error})"
        raise Problem(f"{source}: {what}: {cause}", "`kubectl apply --dry-run=server` names it") from error


def _placed(document: Json, namespace: str, strict_namespace: bool) -> Json:
    raw: Json = without_nulls(document)
    for key, kind in (("apiVersion", str), ("kind", str), ("metadata", dict)):
        if not isinstance(raw.get(key), kind):
            raise ValueError(f"it has no {key}, so it is not a Kubernetes object")
    metadata = raw["metadata"]
    for key in ("name", "namespace", "generateName"):
        if not isinstance(metadata.get(key) or "", str):
            raise ValueError(f"metadata.{key} must be text; quote it")
    if not metadata.get("name") and not metadata.get("generateName"):
        raise ValueError("it has no metadata.name")
    if strict_namespace and (metadata.get("namespace") or namespace) != namespace:
        raise ValueError(f"it is in namespace {metadata['namespace']}, and -n says {namespace}; drop -n")
    metadata["namespace"] = metadata.get("namespace") or namespace
    return raw


def _add(found: Manifests, raw: Json) -> None:
    metadata, kind = raw["metadata"], (raw["apiVersion"].rpartition("/")[0], raw["kind"])
    adapter = adapter_for(raw["apiVersion"], raw["kind"]) or parent_for(raw["apiVersion"], raw["kind"])
    if not adapter and kind not in _READERS:
        found.ignored.append(f"{raw['kind']} {metadata.get('name', '')}".strip())
        return
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", metadata.get("name") or "generated"):
        raise ValueError("metadata.name may hold only a-z, 0-9, - and ., and at most 253 of them")
    patterns = adapter.template_patterns if adapter else ()
    check_fields(raw, [path for pattern in patterns for path in expand(raw, pattern)])
    if kind not in _READERS:
        _add_workload(found, raw)
    else:
        metadata["name"] = metadata.get("name") or f"{metadata['generateName']}{len(found.pods)}"
        if raw["kind"] != "Node":
            raw.pop("status", None)
        match value := value_of(raw):
            case Pod() if value.node:
                raise ValueError("spec.nodeName bypasses the scheduler; use a nodeSelector")
            case Pod():
                found.members[value.namespace, value.gang].append(replace(value, written=raw["spec"]))
            case PodGroup():
                found.groups[value.namespace, value.name] = value.spec
            case PriorityGrant():
                found.others.append(replace(value, granted_by="you").as_of(time.time()))
            case _:
                found.others.append(value)


def _add_workload(found: Manifests, raw: Json) -> None:
    if parent := parent_for(raw["apiVersion"], raw["kind"]):
        raw = parent.child_of(raw)
    adapter, namespace = adapter_for(raw["apiVersion"], raw["kind"]), raw["metadata"]["namespace"]
    assert adapter is not None
    labels = [dig(raw, *path, "labels", default={}) for _, path in adapter.pod_metadata(raw)]
    joined = [] if settings_of(annotations_of(raw)) else list(_take_group_labels(labels))
    workload = with_controller_labels(describe(raw, namespace))
    if not any(role.count for gang in workload.gangs for role in gang.roles):
        raise ValueError(workload.problem or "it makes no pods")
    if not joined:
        found.workloads.append(workload)
        return
    members = found.members[namespace, joined[0]]
    for role in (role for gang in workload.gangs for role in gang.roles):
        prefix = f"{workload.ref.name}-{role.name}"
        members += (replace(role.template, name=f"{prefix}-{index}") for index in range(role.count))
        if len(members) > MAX_MEMBERS:
            raise ValueError(f"a gang has at most {MAX_MEMBERS} pods")


def _take_group_labels(labels: Iterable[Json]) -> Iterator[str]:
    """Remove and yield the labels by which templates put their pods in a separately written PodGroup."""
    for each in labels:
        if names.POD_GROUP in each:
            yield str(each.pop(names.POD_GROUP))
