"""The pod templates of a manifest that has none, as a TrainJob's are in its runtime."""

from collections.abc import Iterable

from tutti.cli.capacity.validation import check_fields, without_nulls
from tutti.cluster.client import Client
from tutti.cluster.workloads.adapter import Adapter
from tutti.cluster.workloads.catalog import adapter_for
from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json, Resource


async def stored_sources(client: Client, documents: list[Json], namespace: str) -> list[Json]:
    """The objects in the cluster from which the documents' delegates are made, if the file lacks them."""
    paths = set()
    for raw in documents:
        adapter = adapter_for(str(raw.get("apiVersion")), str(raw.get("kind")))
        if not adapter or not adapter.delegate:
            continue
        try:
            resource, name = adapter.delegate_source(raw)
        except (TypeError, LookupError, AttributeError):
            continue  # Reading the file says what is wrong with it.
        where = str(dig(raw, "metadata", "namespace") or namespace)
        if not _find(documents, resource, (where, name), namespace):
            paths.add(resource.path(where, str(name)))
    return [found for path in sorted(paths) if (found := await client.get(path))]


def delegate_of(adapter: Adapter, raw: Json, documents: Iterable[Json], namespace: str) -> Json:
    """The delegate that the workload would get. Raises ValueError if no document is its source."""
    assert adapter.delegate is not None
    resource, name = adapter.delegate_source(raw)
    source = _find(documents, resource, (raw["metadata"]["namespace"], name), namespace)
    if source is None:
        raise ValueError(
            f"the {resource.kind} {name}, which has its pod templates, is missing; add it to the file"
        )
    kind = {"apiVersion": adapter.delegate.resource.api_version, "kind": adapter.delegate.resource.kind}
    preview = adapter.preview_delegate(raw, without_nulls(source)) | kind
    check_fields(preview, adapter.delegate.template_paths(preview))
    return preview


def _find(documents: Iterable[Json], resource: Resource, key: tuple[str, str], default: str) -> Json | None:
    """The document of this kind, namespace and name. One that names no namespace is in `default`."""
    for each in documents:
        here = not resource.namespaced or (dig(each, "metadata", "namespace") or default) == key[0]
        named = (each.get("kind"), dig(each, "metadata", "name")) == (resource.kind, key[1])
        if here and named and str(each.get("apiVersion")).startswith(f"{resource.group}/"):
            return each
    return None
