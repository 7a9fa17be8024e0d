"""Runs Kopf inside the operator's process, and restarts it when it exits on a lasting API error."""

import asyncio
import importlib
import pkgutil
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

import aiohttp
import kopf
import structlog
from aiohttp import web

from tutti.model.resources import CRDS
from tutti.runtime import handlers
from tutti.runtime.handlers.registry import Context, field_selectors, hooks, registry
from tutti.runtime.handlers.workqueue import WorkQueue
from tutti.runtime.webhooks import server

log = structlog.get_logger()

# Kopf would make one from the user's name, and fails where the UID has none, as in a container.
IDENTITY: Any = "tutti"
RESTART_SECONDS = 2
# After the last of these Kopf gives up. Short ones, so that it is back soon after an outage.
REQUEST_BACKOFFS = (1, 2, 4, 4, 4, 4)

for _module in pkgutil.iter_modules(handlers.__path__):
    importlib.import_module(f"{handlers.__name__}.{_module.name}")
HOOKS = tuple(hooks)
"""The webhooks that Kopf answers, now that importing each module has registered its handlers."""


class Host:
    """Runs Kopf beside the rest of the process. Handlers find it as `memo`."""

    def __init__(self, context: Context) -> None:
        self.context, self.client = context, context.client
        self.queue = WorkQueue(context.leading)
        self.dispatch: kopf.WebhookFn | None = None
        """Kopf's entry point for admission reviews, or None while Kopf is not running."""
        self.sessions: list[aiohttp.ClientSession] = []

    async def run(self, restore_signals: Callable[[], None]) -> None:
        """Run Kopf until cancelled. Not through `kopf.operator`, whose end cancels every task in the loop."""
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
        """The aiohttp middleware through which each of Kopf's requests goes."""
        if request.url.path.endswith(CRDS.path()):
            # Only the fact of a change matters, and training CRDs run to megabytes.
            shape = "PartialObjectMetadata" if "watch" in request.url.query else "PartialObjectMetadataList"
            request.headers["Accept"] = f"application/json;as={shape};g=meta.k8s.io;v=v1"
        response = await send(request)
        if response.status == 400 and "fieldSelector" in request.url.query:
            # Kubernetes 1.30, or a CRD from an earlier version of Tutti, has no selectable fields.
            response.release()
            request.url = request.url.without_query_params("fieldSelector")
            return await send(request)
        return response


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
    # Kopf removes its finalizer where no handler needs it, and the default one may be another operator's.
    settings.persistence.finalizer = "tutti.dev/unused"
    for resource, selectors in field_selectors.items():
        # The reconcilers of one kind share one watch, so only the terms that all of them give may narrow it.
        shared = set.intersection(*(set(selector.split(",")) for selector in selectors))
        if narrowed := ",".join(sorted(shared)):
            settings.watching.field_selectors[resource.group, resource.version, resource.plural] = narrowed


@kopf.on.login(registry=registry)
async def log_in(memo: Any, **_: Any) -> kopf.AiohttpSession:
    host = cast(Host, memo)
    session = host.client.credentials.session(host.prepare)
    host.sessions.append(session)
    return kopf.AiohttpSession(server=host.client.server, aiohttp_session=session)


@kopf.on.cleanup(registry=registry)
async def detach(memo: Any, **_: Any) -> None:
    host = cast(Host, memo)
    host.dispatch = None
    while host.sessions:
        await host.sessions.pop().close()
