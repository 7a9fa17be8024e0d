"""One observing replica: its view of the cluster, its probes, and the loop while it leads."""

import asyncio
import signal
import socket

import structlog
from aiohttp import web

from tutti import __version__
from tutti.cluster.client import ApiError, Client
from tutti.cluster.lease import OBSERVER_LEASE_NAME, Lease
from tutti.runtime import startup
from tutti.runtime.interpreter import tune_interpreter
from tutti.runtime.metrics.registry import CONTENT_TYPE, Metrics
from tutti.runtime.observing.informers import observing_informers
from tutti.runtime.observing.loop import ObservingLoop
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import race
from tutti.runtime.webhooks import server

log = structlog.get_logger()

DISCOVERY_SECONDS, RETRY_SECONDS = 15, 2


class ObservingReplica:
    def __init__(self, client: Client, own_client: Client, settings: Settings, setup: startup.Setup) -> None:
        """`client` reads the cluster, and can write nothing. `own_client` writes the Lease and history."""
        client.may_write = lambda: False
        self._own_client, self._settings = own_client, settings
        self._listeners = startup.metrics_listeners(setup)
        identity = f"{socket.gethostname()}@{startup.host_and_port(self._listeners[0])}"
        self._lease = Lease(
            own_client, settings.namespace, identity, seize=setup.local, name=OBSERVER_LEASE_NAME
        )
        self._informers, self._discovery = observing_informers(client)
        self._metrics = Metrics()
        self._loop: ObservingLoop | None = None
        self._kinds_known = asyncio.Event()

    async def run(self) -> None:
        """Work until SIGTERM or SIGINT."""
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        probes = await server.serve(self._probe_routes(), self._listeners)
        log.info("observing", version=__version__, server=self._informers.client.server)
        try:
            self._informers.start()
            await race(self._discover_workloads(), self._campaign(), stopping.wait())
        finally:
            await self._informers.close()
            await self._lease.release()
            await probes.cleanup()

    async def _discover_workloads(self) -> None:
        while True:
            try:
                await self._discovery.refresh()
            except ApiError as error:
                log.warning("workload kinds cannot be discovered", cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._kinds_known.set()
                await asyncio.sleep(DISCOVERY_SECONDS)

    async def _campaign(self) -> None:
        await self._kinds_known.wait()
        await self._informers.synced()
        tune_interpreter()
        await self._lease.run(self._lead)

    async def _lead(self, _: str) -> None:
        self._loop = ObservingLoop(self._informers, self._own_client, self._metrics, self._settings)
        self._metrics.set_leader(True)
        try:
            await self._loop.run()
        finally:
            self._loop = None
            self._metrics.set_leader(False)

    def _probe_routes(self) -> list[web.RouteDef]:
        async def metrics(_: web.Request) -> web.Response:
            return web.Response(body=self._metrics.render(), headers={"Content-Type": CONTENT_TYPE})

        async def health(_: web.Request) -> web.Response:
            return server.probe_response("")

        async def ready(_: web.Request) -> web.Response:
            return server.probe_response(self._informers.unsynced or self._why_not_ready())

        return [web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", ready)]

    def _why_not_ready(self) -> str:
        if self._loop is None:
            standing_by = self._lease.holder not in ("", self._lease.identity)
            return "" if standing_by else f"waiting for the Lease {self._lease.problem}".strip()
        if not self._loop.current:
            return "the watches are interrupted"
        return "" if self._loop.ready.is_set() else "the first pass is not done"
