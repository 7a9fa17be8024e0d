"""Slices with counters, in the shape that a version of Kubernetes accepts."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tutti.model.raw import Json
from tutti.model.resources import SLICES
from tutti.model.version import KubernetesVersion

COUNTER_SETS_PER_SLICE = 8


def shaped_for(version: KubernetesVersion, objects: Iterable[Json]) -> list[Json]:
    """The objects, whose slices are written as 1.34 wants them. They must include all slices of a pool."""
    if not version.has_counter_slices:
        return list(objects)
    shaped: list[Json] = []
    moved: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for each in objects:
        if each["kind"] == SLICES.kind and each["spec"].get("sharedCounters") and each["spec"].get("devices"):
            moved[_pool(each)].append(each)
            shaped.append(each | {"spec": {k: v for k, v in each["spec"].items() if k != "sharedCounters"}})
        else:
            shaped.append(each)
    added = [each for slices in moved.values() for each in _counter_slices(slices)]
    more = Counter(map(_pool, added))

    def recounted(each: Json) -> Json:
        if each["kind"] != SLICES.kind:
            return each
        pool = each["spec"]["pool"]
        count = pool["resourceSliceCount"] + more[_pool(each)]
        return each | {"spec": each["spec"] | {"pool": pool | {"resourceSliceCount": count}}}

    return [recounted(each) for each in (*shaped, *added)]


def _pool(raw: Json) -> tuple[str, str]:
    return raw["spec"]["driver"], raw["spec"]["pool"]["name"]


def _counter_slices(slices: list[Json]) -> Iterable[Json]:
    first, sets = slices[0], [entry for each in slices for entry in each["spec"]["sharedCounters"]]
    spec = {key: value for key, value in first["spec"].items() if key != "devices"}
    for number, at in enumerate(range(0, len(sets), COUNTER_SETS_PER_SLICE)):
        metadata = first["metadata"] | {"name": f"{first['metadata']['name']}-counters-{number}"}
        yield first | {
            "metadata": metadata,
            "spec": spec | {"sharedCounters": sets[at : at + COUNTER_SETS_PER_SLICE]},
        }
