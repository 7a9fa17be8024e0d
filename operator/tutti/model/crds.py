"""The CustomResourceDefinitions, generated from the API types."""

from typing import Any

from tutti.model.gang_spec import PodGroupSpec
from tutti.model.gang_status import PodGroupStatus
from tutti.model.history.api import HistoryBatchSpec, HistoryQuerySpec, HistoryQueryStatus
from tutti.model.node_health import NodeHealthSpec, NodeHealthStatus
from tutti.model.priority_grant import PriorityGrantSpec, PriorityGrantStatus
from tutti.model.queue import QueueSpec, QueueStatus
from tutti.model.raw import Json, Resource
from tutti.model.reservation import ReservationSpec, ReservationStatus
from tutti.model.resources import (
    HISTORY_BATCHES,
    HISTORY_QUERIES,
    NODE_HEALTHS,
    POD_GROUPS,
    PRIORITY_GRANTS,
    QUEUES,
    RESERVATIONS,
)
from tutti.model.schema import ApiType, rules

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def custom_resource_definitions() -> list[Json]:
    return [
        _pod_groups(),
        _queues(),
        _reservations(),
        _priority_grants(),
        _node_healths(),
        _history_batches(),
        _history_queries(),
    ]


def _pod_groups() -> Json:
    columns: list[Json] = [
        {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
        {"name": "Running", "type": "integer", "jsonPath": ".status.members.running"},
        {"name": "Min", "type": "integer", "jsonPath": ".spec.minMember"},
        {"name": "Queue", "type": "string", "jsonPath": ".status.queue"},
        {"name": "Attempt", "type": "integer", "jsonPath": ".status.attempt"},
        {"name": "Reason", "type": "string", "jsonPath": ".status.reason"},
        _AGE,
        {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
        {"name": "Estimated Start", "type": "string", "jsonPath": ".status.estimatedStart", "priority": 1},
    ]
    schema = _object_schema("A set of pods that start together or not at all.", PodGroupSpec, PodGroupStatus)
    schema |= rules(
        ("size(self.metadata.name) <= 63", "the name is a label value: at most 63 characters"),
        (
            "!has(oldSelf.status) || !has(oldSelf.status.phase) || "
            "!(oldSelf.status.phase in ['Admitted', 'Running']) || "
            "self.spec.queue == oldSelf.spec.queue && (self.spec.preemptible || !oldSelf.spec.preemptible)",
            "an admitted gang cannot change its queue or stop being preemptible; suspend or cancel it first",
        ),
    )
    definition = _definition(POD_GROUPS, schema, columns, shortNames=["gang", "gangs"])
    selectable = (".status.phase", ".spec.ttlSecondsAfterFinished")
    definition["spec"]["versions"][0]["selectableFields"] = [{"jsonPath": path} for path in selectable]
    return definition


def _queues() -> Json:
    columns: list[Json] = [
        {"name": "Weight", "type": "integer", "jsonPath": ".spec.weight"},
        {"name": "State", "type": "string", "jsonPath": ".spec.state"},
        {"name": "Pending", "type": "integer", "jsonPath": ".status.pending"},
        {"name": "Running", "type": "integer", "jsonPath": ".status.running"},
        {"name": "Use", "type": "string", "jsonPath": ".status.use"},
        _AGE,
        {"name": "Evictions", "type": "string", "jsonPath": ".spec.evictionMode", "priority": 1},
        {"name": "Parent", "type": "string", "jsonPath": ".spec.parent", "priority": 1},
    ]
    schema = _object_schema("A team's share of the cluster.", QueueSpec, QueueStatus)
    own_parent = "has(self.spec.parent) && self.spec.parent == self.metadata.name"
    schema |= rules((f"!({own_parent})", "a queue cannot be its own parent"))
    return _definition(QUEUES, schema, columns)


def _reservations() -> Json:
    columns: list[Json] = [
        {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
        {"name": "Start", "type": "string", "jsonPath": ".spec.start"},
        {"name": "End", "type": "string", "jsonPath": ".spec.end"},
        {"name": "Queues", "type": "string", "jsonPath": ".spec.queues"},
        {"name": "Nodes", "type": "integer", "jsonPath": ".status.nodes"},
        {"name": "Obstacles", "type": "integer", "jsonPath": ".status.obstacleCount"},
        {"name": "Valid", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Valid")].status'},
        {"name": "Reason", "type": "string", "jsonPath": ".spec.reason", "priority": 1},
    ]
    about = "Nodes that are kept for some queues, or for maintenance, during a set time."
    return _definition(RESERVATIONS, _object_schema(about, ReservationSpec, ReservationStatus), columns)


def _priority_grants() -> Json:
    columns: list[Json] = [
        {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
        {"name": "Queue", "type": "string", "jsonPath": ".spec.queue"},
        {"name": "Namespace", "type": "string", "jsonPath": ".spec.namespace"},
        {"name": "Priority", "type": "integer", "jsonPath": ".spec.maxPriority"},
        {"name": "Lapses", "type": "string", "jsonPath": ".status.lapsesAt"},
        {"name": "By", "type": "string", "jsonPath": ".status.grantedBy"},
        _AGE,
        {"name": "Gangs", "type": "string", "jsonPath": ".spec.gangs", "priority": 1},
        {"name": "GPU-hours", "type": "number", "jsonPath": ".spec.gpuHours", "priority": 1},
        {"name": "Reason", "type": "string", "jsonPath": ".spec.reason", "priority": 1},
    ]
    about = "An approved exception to a queue's maxPriority, until it expires or is spent."
    return _definition(
        PRIORITY_GRANTS, _object_schema(about, PriorityGrantSpec, PriorityGrantStatus), columns
    )


def _node_healths() -> Json:
    columns: list[Json] = [
        {"name": "State", "type": "string", "jsonPath": ".status.state"},
        {"name": "Message", "type": "string", "jsonPath": ".status.message"},
    ]
    schema = _object_schema(
        "What Tutti holds against the node of this name.", NodeHealthSpec, NodeHealthStatus
    )
    definition = _definition(NODE_HEALTHS, schema, columns, categories=[])
    # So that one write creates it with its status.
    definition["spec"]["versions"][0]["subresources"] = {}
    return definition


def _history_batches() -> Json:
    columns: list[Json] = [
        {"name": key.title(), "type": "string", "jsonPath": rf".metadata.annotations.tutti\.dev/{key}"}
        for key in ("since", "until", "bytes")
    ]
    schema = _object_schema("Records of history. Only the operator writes them.", HistoryBatchSpec, None)
    return _definition(HISTORY_BATCHES, schema, columns, categories=[])


def _history_queries() -> Json:
    about = "A request for a namespace's history, which `tutti report` and `tutti history` make."
    schema = _object_schema(about, HistoryQuerySpec, HistoryQueryStatus)
    return _definition(HISTORY_QUERIES, schema, [_AGE], categories=[])


def _definition(resource: Resource, schema: Json, columns: list[Json], **names: list[str]) -> Json:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {
                "kind": resource.kind,
                "listKind": f"{resource.kind}List",
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "categories": ["tutti"],
                **names,
            },
            "versions": [
                {
                    "name": resource.version,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}} if "status" in schema["properties"] else {},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _object_schema(description: str, spec: type[ApiType], status: type[ApiType] | None) -> Json:
    return {
        "description": description,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _structural_schema(spec, defaults=True),
            **({"status": _structural_schema(status, defaults=False)} if status else {}),
        },
    }


def _structural_schema(model: type[ApiType], *, defaults: bool) -> Json:
    """Pydantic's JSON Schema in the form Kubernetes accepts: no references, no nulls, no titles."""
    root = model.model_json_schema()

    def convert(node: Json) -> Json:
        choices = node.get("anyOf", ())
        if {"type": "null"} in choices:
            (choice,) = (c for c in choices if c != {"type": "null"})
            return convert(choice | {key: value for key, value in node.items() if key != "anyOf"})
        if "$ref" in node:
            target = root["$defs"][node["$ref"].rpartition("/")[2]]
            return convert(target | {key: value for key, value in node.items() if key != "$ref"})
        converted = {key: convert_value(key, value) for key, value in node.items()}
        return {key: value for key, value in converted.items() if value is not None}

    def convert_value(key: str, value: Any) -> Any:
        if key in ("title", "$defs") or (key == "default" and not defaults):
            return None
        if key == "properties":
            return {name: convert(child) for name, child in value.items()}
        if key in ("items", "additionalProperties"):
            return convert(value) if isinstance(value, dict) else None
        return " ".join(value.split()) if key == "description" else value

    return convert(root)
