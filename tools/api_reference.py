"""docs/api.md: every field of the CRDs, and the annotation that sets it."""

import json
from collections.abc import Iterator
from enum import EnumType

from tutti.model.annotations import KEYS
from tutti.model.crds import custom_resource_definitions
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.raw import Json

INTRODUCTION = """\
<!-- Generated from operator/tutti/model by `make generate`. Do not edit. -->
# API

The fields of `tutti.dev/v1alpha1`. `kubectl explain gang.spec` shows the same text. Durations are Go's
(`90s`, `1h30m`). In a resource list, a DRA class is `<class>.deviceclass.resource.k8s.io/devices`.
[Concepts](concepts.md) explains how the fields work together.

## Annotations

`tutti.dev/min-member` makes a workload a gang, and the others set the fields of its PodGroup. Values ignore
letter case and surrounding spaces. An unknown key, or a value that cannot be read, is refused at submission.

| Annotation | Value |
|---|---|"""


def api_reference() -> str:
    lines = [INTRODUCTION, *(f"| `{key}` | {_form(field, form)} |" for key, (field, _, form) in KEYS.items())]
    for definition in custom_resource_definitions():
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        lines += ["", f"## {definition['spec']['names']['kind']}", "", schema["description"]]
        for part in filter(schema["properties"].get, ("spec", "status")):
            lines += [
                "",
                f"| `{part}` | Type | Meaning |",
                "|---|---|---|",
                *_rows(schema["properties"][part]),
            ]
    return "\n".join(lines) + "\n"


def _form(field: str, form: str) -> str:
    kind = PodGroupSpec.model_fields[field].annotation if field in PodGroupSpec.model_fields else None
    return ", ".join(f"`{choice}`" for choice in kind) if isinstance(kind, EnumType) else _cell(form)


def _rows(schema: Json, prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        meaning = field.get("description", "")
        if "default" in field:
            meaning += f" Default: `{json.dumps(field['default']).strip(chr(34))}`."
        elif not prefix and name in schema.get("required", ()):
            meaning += " Required."
        yield f"| `{prefix}{name}` | {_type(field)} | {_cell(meaning)} |"
        yield from _rows(field.get("items", field), f"{prefix}{name}{'[]' if 'items' in field else ''}.")


def _type(field: Json) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        return "list"
    if "additionalProperties" in field:
        return "map"
    return "time" if field.get("format") == "date-time" else str(field.get("type", "quantity"))


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;")
