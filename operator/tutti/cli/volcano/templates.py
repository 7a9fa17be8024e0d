"""Edits to pod templates."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, count

from tutti.cli.volcano import api
from tutti.cli.volcano.groups import PREEMPTABLE, is_true
from tutti.cli.volcano.source import Source, is_volcano_key, take
from tutti.model.raw import Json


def section(parent: Json, key: str) -> Json:
    """The mapping under `key`, which is made if it is absent or null."""
    if not isinstance(parent.get(key), dict):
        parent[key] = {}
    found: Json = parent[key]
    return found


def add(parent: Json, key: str, *items: Json) -> None:
    parent[key] = [*(parent.get(key) or ()), *items]


def unused_name(name: str, taken: Iterable[Json]) -> str:
    names = [each.get("name") for each in taken]
    return next(n for n in chain([name], (f"{name}-{number}" for number in count(2))) if n not in names)


def add_volume(spec: Json, name: str, **source: Json) -> str:
    """Add a volume and return its name, which is changed if the pod has a volume of that name."""
    name = unused_name(name, spec.get("volumes") or ())
    add(spec, "volumes", {"name": name, **source})
    return name


def containers(spec: Json, *, init: bool = True) -> list[Json]:
    return [*spec["containers"], *((spec.get("initContainers") or ()) if init else ())]


def mappings(value: object) -> Iterator[Json]:
    """Every mapping in a document, outermost first."""
    if isinstance(value, dict):
        yield value
    for child in (
        list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from mappings(child)


def leave_volcano(source: Source, template: Json) -> bool:
    """Hand the pods to the default scheduler. Returns whether they were marked as preemptable."""
    spec, metadata = template["spec"], section(template, "metadata")
    places = [section(metadata, "annotations"), section(metadata, "labels")]
    preemptable = is_true(take(PREEMPTABLE, *places))
    scheduler = spec.pop("schedulerName", None) or "volcano"
    if scheduler not in ("volcano", "default-scheduler"):
        source.remark(f"schedulerName {scheduler} is taken to be Volcano, and is left out")
    for key in filter(is_volcano_key, list(places[0])):
        del places[0][key]
        source.drop(f"the pod annotation {key}")
    for amounts in mappings([container.get("resources") for container in containers(spec)]):
        for name in filter(re.compile(r"([^/]*\.)?volcano\.sh/").match, amounts):
            source.remark(
                f"its pods ask for {name}, which only Volcano provides; ask for a DRA device instead"
            )
    return preemptable


def unpin(source: Source, spec: Json) -> None:
    """Replace `nodeName`, which a gated pod cannot have."""
    if not (node := spec.pop("nodeName", None)):
        return
    affinity = section(section(spec, "affinity"), "nodeAffinity")
    required = section(affinity, "requiredDuringSchedulingIgnoredDuringExecution")
    terms = source.parse(api.NodeSelector, required, "its node affinity").node_selector_terms
    required["nodeSelectorTerms"] = [
        term.model_dump(by_alias=True, exclude_unset=True)
        | {"matchFields": [*term.match_fields, {"key": "metadata.name", "operator": "In", "values": [node]}]}
        for term in terms or [api.NodeTerm()]
    ]
    source.remark(f"nodeName {node} becomes node affinity, so the pods must tolerate that node's taints")


def tidy(template: Json) -> None:
    metadata = template["metadata"]
    for key in ("annotations", "labels", "creationTimestamp"):
        if not metadata.get(key):
            metadata.pop(key, None)
    if not metadata:
        del template["metadata"]
