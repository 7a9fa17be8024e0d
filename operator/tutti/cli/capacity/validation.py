"""Checks a manifest's fields as the API server would, so that a slip is not read as a different job."""

import re
from itertools import pairwise
from typing import Any

from kubernetes.aio import client
from pydantic import ValidationError

from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json

_BUILT_IN = frozenset(
    {"", "apps", "batch", "policy", *(f"{g}.k8s.io" for g in ("resource", "scheduling", "storage"))}
)
# Under these keys are quantities, which the client's types hold as text and the API also takes as numbers.
_QUANTITIES = frozenset(
    {"limits", "requests", "overhead", "capacity", "allocatable", "counters", "sizeLimit", "divisor"}
)
_AMOUNT = re.compile(r"(\+?(\d+\.?\d*|\.\d+)|-0)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?")


def check_fields(raw: Json, templates: list[tuple[str | int, ...]]) -> None:
    """Raise ValueError for a wrong field. In a custom resource, only these pod templates are checked."""
    group, _, version = raw["apiVersion"].rpartition("/")
    if group not in _BUILT_IN:
        for path in templates:
            _check(client.V1PodTemplateSpec, dig(raw, *path), path, complete=False)
    elif version == "v1":
        model = getattr(client, f"V1{raw['kind']}", None) or getattr(client, f"ResourceV1{raw['kind']}", None)
        if model:
            _check(model, {key: value for key, value in raw.items() if key != "status"}, (), complete=True)
    for path in [()] if raw["kind"] == "Pod" else templates:
        _check_amounts(dig(raw, *path, "spec") or {})


def _check_amounts(spec: Json) -> None:
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        for part in ("requests", "limits"):
            for name, amount in (dig(container, "resources", part) or {}).items():
                if not _AMOUNT.fullmatch(text := str(amount).strip()):
                    where = f"container {container.get('name', '')}: resources.{part}.{name}"
                    raise ValueError(f"{where} is {text[:40]!r}; use a quantity such as 2, 500m or 16Gi")


def _check(model: Any, value: object, path: tuple[str | int, ...], *, complete: bool) -> None:
    try:
        model.model_validate(value, by_alias=True, by_name=False)
    except ValidationError as error:
        for fault in error.errors():
            kind, given = fault["type"], fault["input"]
            is_quantity = type(given) in (int, float) and _holds_quantity(fault["loc"])
            if (kind == "string_type" and is_quantity) or (kind == "missing" and not complete):
                continue
            cause = {
                "extra_forbidden": "is not a field that Kubernetes knows; check its spelling and indentation",
                "missing": "is missing",
                "string_type": "must be text" + ("; quote it" if isinstance(given, int | float) else ""),
                "int_type": "must be a whole number, without quotes",
                "model_type": "must be a mapping",
            }.get(kind, f"is not valid: {fault['msg']}")
            raise ValueError(f"{'.'.join(map(str, (*path, *fault['loc'])))} {cause}") from None


def _holds_quantity(path: tuple[str | int, ...]) -> bool:
    # A claim's `requests` are a list of something else.
    return any(key in _QUANTITIES and not isinstance(below, int) for key, below in pairwise((*path, "")))


def without_nulls(value: Any) -> Any:
    """A copy without null fields, which the API server takes as absent."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value
