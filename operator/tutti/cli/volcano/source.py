"""One object of the input, and what the user must be told about its conversion."""

import re
from collections.abc import Iterator
from typing import NoReturn, TypeVar

from pydantic import BaseModel, ValidationError

from tutti.cli.common import Problem
from tutti.cli.volcano.api import Header, Part
from tutti.model.raw import Json

M = TypeVar("M", bound=BaseModel)

TASK_SPEC = "volcano.sh/task-spec"
GROUP_NAME_KEYS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
STORED_METADATA = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_INSTEAD = {
    "minSubGroups": "minMember says how many pods must start, in whole segments",
    "minSuccess": "the gang ends when all its pods have, or by a RoleCompleted policy",
    "topologyPolicy": "the kubelet's Topology Manager aligns NUMA nodes",
    "affinity": "set nodeSelector or flavors on the Queue",
    "priority": "queues are served by guarantee, then by weight",
}


def is_volcano_key(key: str) -> bool:
    return key.partition("/")[0].endswith("volcano.sh") or key in GROUP_NAME_KEYS


class Source:
    def __init__(self, raw: Json, position: int, default_namespace: str | None) -> None:
        self.raw = raw
        self.remarks: list[str] = []
        self._title = f"object {position}"
        header = self.parse(Header, raw)
        self.group, self.kind, self.metadata = (
            header.api_version.rpartition("/")[0],
            header.kind,
            header.metadata,
        )
        self.name = self.metadata.name or self.metadata.generate_name.rstrip("-.")
        self.namespace = self.metadata.namespace or default_namespace
        self._title = f"{self.kind} {self.name[:80]}" if self.name else f"{self.kind} (object {position})"

    def remark(self, text: str) -> None:
        if (line := f"{self._title}: {text}") not in self.remarks:
            self.remarks.append(line)

    def drop(self, what: str, instead: str = "") -> None:
        self.remark(f"{what} has no equivalent and is left out" + (f"; {instead}" if instead else ""))

    def refuse(self, cause: str, fix: str = "") -> NoReturn:
        raise Problem(f"{self._title}: {cause}", fix)

    def parse(self, model: type[M], data: object, where: str = "") -> M:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            path = where + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])
            if first["type"] == "missing":
                self.refuse(f"{path.lstrip('.')} is missing")
            if not first["loc"] and first["type"] == "value_error":
                self.refuse(f"in {where}, {first['msg'].removeprefix('Value error, ')}")
            expected = {
                "model_type": "it must be a mapping",
                "string_pattern_mismatch": "that is not a valid value for it",
            }.get(
                first["type"], first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
            )
            self.refuse(f"{path.lstrip('.')} is {str(first['input'])[:60]!r}: {expected}")

    def spec(self, model: type[M]) -> M:
        """The object's spec. Every field that the model does not know is reported as left out."""
        if not self.name:
            self.refuse("metadata.name is missing")
        if not _OBJECT_NAME.fullmatch(self.name):
            self.refuse("that is not a valid name", "use lower-case letters, digits, hyphens and dots")
        if not self.metadata.name:
            self.remark(f"generateName cannot tie several objects together, so it is named {self.name}")
        spec = self.parse(model, self.raw.get("spec") or {}, "spec")
        for key in sorted(self.raw.keys() - {"apiVersion", "kind", "metadata", "spec", "status"}):
            self.drop(key)
        others = {"ownerReferences": self.metadata.owner_references, **(self.metadata.model_extra or {})}
        for key in without_empty(others):
            if key not in STORED_METADATA:
                self.drop(f"metadata.{key}")
        for path in _unknown(spec, "spec"):
            self.drop(path, _INSTEAD.get(path.rpartition(".")[2], ""))
        return spec

    def require_dns_label(self, name: str, what: str) -> None:
        if not _DNS_LABEL.fullmatch(name):
            self.refuse(
                f"{what} would be {name[:80]!r}", "use at most 63 lower-case letters, digits and hyphens"
            )

    def manifest(
        self, api_version: str, kind: str, name: str, labels: Json | None = None, **body: object
    ) -> Json:
        """A new object, with the labels and annotations of this one that are not Volcano's."""
        metadata = {
            "name": name,
            "namespace": None if kind == "Queue" else self.namespace,
            "labels": self._foreign(self.metadata.labels) | (labels or {}),
            "annotations": self._foreign(self.metadata.annotations),
        }
        return {"apiVersion": api_version, "kind": kind, "metadata": without_empty(metadata), **body}

    def take(self, key: str) -> str | None:
        """Use up one of Volcano's labels or annotations, so that it is not reported as left out."""
        return take(key, self.metadata.annotations, self.metadata.labels)

    def _foreign(self, entries: Json) -> Json:
        for key in filter(is_volcano_key, entries):
            self.drop(key)
        return {
            key: value for key, value in entries.items() if not is_volcano_key(key) and key != _LAST_APPLIED
        }


def take(key: str, *places: Json) -> str | None:
    values = [value for place in places if (value := place.pop(key, None)) is not None]
    return str(values[0]).strip() if values else None


def without_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def _unknown(value: object, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown(item, f"{path}[{index}]")
    elif isinstance(value, Part):
        yield from (f"{path}.{key}" for key in without_empty(value.model_extra or {}))
        for name, field in type(value).model_fields.items():
            yield from _unknown(getattr(value, name), f"{path}.{field.alias}")
