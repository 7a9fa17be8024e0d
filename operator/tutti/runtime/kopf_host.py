"""Kopf's part: it follows CRDs and reviews Tutti's own kinds, and is restarted whenever it gives up."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

import aiohttp
import kopf
import structlog
from aiohttp import web

from tutti.cluster.client import Client
from tutti.model import names
from tutti.model.resources import CRDS, POD_GROUPS
from tutti.runtime.webhooks import approval, server
from tutti.runtime.webhooks.hooks import Refusal

log = structlog.get_logger()

# Kopf would make one from the user's name, and fails where the UID has none, as in a container.
IDENTITY: Any = "tutti"
RESTART_SECONDS = 2
# After the last of these Kopf gives up. Short ones, so that it is back soon after an outage.
REQUEST_BACKOFFS = (1, 2, 4, 4, 4, 4)

# Not Kopf's default registry, which would log in by itself.
registry = kopf.OperatorRegistry()


class Host:
    """Runs Kopf beside the rest of the process. Handlers find it as `memo`."""

    def __init__(self, client: Client, crds_changed: Callable[[], None]) -> None:
        self.client, self.crds_changed = client, crds_changed
        self.dispatch: kopf.WebhookFn | None = None
        self.sessions: list[aiohttp.ClientSession] = []

    async def run(self, restore_signals: Callable[[], None]) -> None:
        """`kopf.operator` is of no use here: when it ends, it cancels every task in the loop."""
        while True:
            tasks = await kopf.spawn_tasks(
                registry=registry, memo=self, clusterwide=True, standalone=True, identity=IDENTITY
            )
            restore_signals()
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                outcomes = await asyncio.gather(*tasks, return_exceptions=True)
            cause = next((repr(outcome) for outcome in outcomes if isinstance(outcome, Exception)), "")
            log.warning("Kopf stopped and starts again", cause=cause)
            await asyncio.sleep(RESTART_SECONDS)

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        """Kopf's admission server: the route stays on Tutti's own, and leads to Kopf while it runs."""
        self.dispatch = fn
        yield {}
        await asyncio.Event().wait()

    async def answer(self, call: web.Request) -> web.Response:
        if not self.dispatch:
            raise web.HTTPServiceUnavailable(text="Tutti is starting")
        review: Any = {"request": await server.read_request(call)}
        return server.respond((await self.dispatch(review, webhook=call.path.lstrip("/")))["response"])

    async def prepare(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.headers.update(await self.client.authorization())
        request.server_hostname = self.client.configuration.tls_server_name
        if request.url.path.endswith(CRDS.path()):
            # Only the fact of a change matters, and training CRDs run to megabytes.
            shape = "PartialObjectMetadata" if "watch" in request.url.query else "PartialObjectMetadataList"
            request.headers["Accept"] = f"application/json;as={shape};g=meta.k8s.io;v=v1"
        return await send(request)


@kopf.on.startup(registry=registry)
async def configure(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    settings.admission.server = memo
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # Otherwise Kopf kills the process some minutes after it has stopped.
    settings.process.ultimate_exiting_timeout = None
    settings.networking.error_backoffs = REQUEST_BACKOFFS
    settings.networking.connect_timeout = 10
    settings.watching.server_timeout = 300


@kopf.on.login(registry=registry)
async def log_in(memo: Any, **_: Any) -> kopf.AiohttpSession:
    host = cast(Host, memo)
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=host.client.tls),
        proxy=host.client.configuration.proxy,
        middlewares=[host.prepare],
    )
    host.sessions.append(session)
    return kopf.AiohttpSession(server=host.client.server, aiohttp_session=session)


@kopf.on.cleanup(registry=registry)
async def detach(memo: Any, **_: Any) -> None:
    host = cast(Host, memo)
    host.dispatch = None
    while host.sessions:
        await host.sessions.pop().close()


@kopf.on.event(CRDS.group, CRDS.version, CRDS.plural, registry=registry)
async def crd_changed(memo: Any, **_: Any) -> None:
    cast(Host, memo).crds_changed()


@kopf.on.mutate(
    POD_GROUPS.group, POD_GROUPS.version, POD_GROUPS.plural, id=approval.HOOK.name, registry=registry
)
async def stamp_approval(body: kopf.Body, userinfo: Any, patch: kopf.Patch, memo: Any, **more: Any) -> None:
    try:
        approver = await approval.approver(cast(Host, memo).client, more.get("old") or {}, body, userinfo)
    except Refusal as refusal:
        raise kopf.AdmissionError(str(refusal), code=refusal.code) from refusal
    if approver != body.metadata.annotations.get(names.APPROVED_BY):
        patch.metadata.annotations[names.APPROVED_BY] = approver
