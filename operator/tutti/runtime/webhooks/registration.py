"""The two webhook configurations. The chart installs them; a local run registers them itself."""

import base64
from collections.abc import Callable, Iterable

from tutti.cluster.client import STRATEGIC, Client
from tutti.model.raw import Json, Resource
from tutti.model.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from tutti.runtime.startup import LOCAL_NAMESPACE, CannotStart
from tutti.runtime.webhooks.hooks import Hook

NAME = "tutti"
"""The name of both configurations and of the Service. A cluster has one Tutti, installed or local."""
LOCAL_RUN = "tutti.dev/local-run"
"""An annotation that names the local run which registered a configuration."""
KINDS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)


def service_host(namespace: str) -> str:
    return f"{NAME}.{namespace}.svc"


def configuration(kind: Resource, hooks: Iterable[Hook], client_config: Callable[[str], Json]) -> Json:
    """The webhook configuration of one kind. `client_config` says how the API server reaches a path."""
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"name": NAME},
        "webhooks": [
            {
                "name": f"{hook.name}.tutti.dev",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": client_config(f"/{hook.name}"),
                **hook.settings,
            }
            for hook in hooks
            if hook.mutating == (kind == MUTATING_WEBHOOKS)
        ],
    }


async def home(client: Client) -> str | None:
    """The namespace of the Lease of this cluster's Tutti. None if no webhooks are registered."""
    stored = await client.get(MUTATING_WEBHOOKS.path(name=NAME))
    if not stored or not stored.get("webhooks"):
        return None
    namespace: str = (
        stored["webhooks"][0]["clientConfig"].get("service", {}).get("namespace", LOCAL_NAMESPACE)
    )
    return namespace


async def refuse_if_installed(client: Client) -> None:
    for kind in KINDS:
        await _local_configuration(client, kind)


async def require_installed(client: Client) -> None:
    stored = await client.get(MUTATING_WEBHOOKS.path(name=NAME))
    if not stored or _run_of(stored):
        raise CannotStart("Tutti's webhooks are not installed: install the chart, or pass --local")


async def register_local(client: Client, hooks: list[Hook], run: str, address: str, bundle: bytes) -> None:
    """Point the webhooks at this process, replacing an earlier local run's."""
    trusted = base64.b64encode(bundle).decode()
    for kind in KINDS:
        body = configuration(
            kind, hooks, lambda path: {"url": f"https://{address}{path}", "caBundle": trusted}
        )
        body["metadata"]["annotations"] = {LOCAL_RUN: run}
        if stored := await _local_configuration(client, kind):
            body["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
            await client.call("PUT", kind.path(name=NAME), body)
        else:
            await client.create(kind, body)


async def unregister_local(client: Client, run: str) -> None:
    """Remove the webhooks, unless another run has taken them over."""
    for kind in KINDS:
        stored = await client.get(kind.path(name=NAME))
        if stored and _run_of(stored) == run:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            await client.delete(kind.path(name=NAME), preconditions=version)


async def publish_bundle(client: Client, bundle: bytes) -> None:
    """Tell the API server which certificates to trust."""
    trusted = base64.b64encode(bundle).decode()
    for kind in KINDS:
        stored = await client.get(kind.path(name=NAME)) or {}
        stale = [
            {"name": webhook["name"], "clientConfig": {"caBundle": trusted}}
            for webhook in stored.get("webhooks") or ()
            if webhook["clientConfig"].get("caBundle") != trusted
        ]
        if stale:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            await client.patch(kind.path(name=NAME), {"metadata": version, "webhooks": stale}, STRATEGIC)


async def _local_configuration(client: Client, kind: Resource) -> Json | None:
    """A local run's stored configuration, or None if there is none. Raises CannotStart on the chart's."""
    stored = await client.get(kind.path(name=NAME))
    if stored and not _run_of(stored):
        raise CannotStart(
            f"Tutti is installed in this cluster (the webhook configuration {NAME} is not a local run's), "
            "and a local run would compete with it: uninstall it, or use another cluster"
        )
    return stored


def _run_of(stored: Json) -> str:
    run: str = (stored["metadata"].get("annotations") or {}).get(LOCAL_RUN, "")
    return run
