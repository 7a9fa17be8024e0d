"""One replica: its view of the cluster, its webhooks, its probes, and the engine while it leads."""

import asyncio
import signal
import socket
from contextlib import AsyncExitStack
from functools import partial

import structlog
from aiohttp import web

from tutti import __version__
from tutti.cluster.client import ApiError, Client
from tutti.cluster.informers import Informers
from tutti.cluster.lease import Lease
from tutti.runtime import startup
from tutti.runtime.discovery import WorkloadDiscovery
from tutti.runtime.engine import Engine
from tutti.runtime.handlers import host
from tutti.runtime.handlers.registry import Context
from tutti.runtime.interpreter import tune_interpreter
from tutti.runtime.metrics.registry import CONTENT_TYPE, Metrics
from tutti.runtime.protocol import fence
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import race, wait_for
from tutti.runtime.webhooks import evictions, gating, readiness, registration, server, tls
from tutti.runtime.webhooks.certificates import Certificates
from tutti.runtime.webhooks.outages import OutageWatch

log = structlog.get_logger()

HOOKS = [*gating.HOOKS, *fence.HOOKS, evictions.HOOK, *host.HOOKS, *readiness.HOOKS]

DISCOVERY_SECONDS = 60
REDISCOVERY_SECONDS = 3
WEBHOOK_CHECK_SECONDS = 30
# The fence's first dry run would fail if the Service did not route to this pod yet.
WEBHOOK_WAIT_SECONDS = 15
# The Service goes on sending requests to a pod for a moment after it is told to stop.
QUIET_SECONDS, DRAIN_SECONDS = 3, 15


class Operator:
    def __init__(self, client: Client, own_client: Client, settings: Settings, setup: startup.Setup) -> None:
        """`client` serves the informers and the leader's writes.

        `own_client` serves the Lease, Kopf and the certificate, which must not queue behind those writes.
        """
        self._own_client, self._settings, self._setup = own_client, settings, setup
        self._metrics_listeners = startup.metrics_listeners(setup)
        self._webhook_listener = startup.listen(setup.address, setup.webhook_port, "--webhook-port")
        self._address = startup.host_and_port(self._webhook_listener)
        # Only one process at a time has this address, so a restarted container resumes its Lease at once.
        identity = f"{socket.gethostname()}@{self._address}"
        self._lease = Lease(own_client, settings.namespace, identity, seize=setup.local)
        client.may_write = self._lease.held
        self._informers, self._metrics, self._tls = Informers(client), Metrics(), tls.Tls()
        self._outages = OutageWatch(self._lease.outage_log, self._informers, own_client, settings.namespace)
        self._forwarder = server.Forwarder(self._tls, registration.service_host(settings.namespace))
        self._drain, self._crds_changed = server.Drain(), asyncio.Event()
        self._leading = asyncio.Event()
        self._kopf = host.Host(Context(self._informers, own_client, self._leading, self._crds_changed.set))
        self._engine: Engine | None = None
        self._serving, self._webhooks_called = asyncio.Event(), asyncio.Event()
        self._stopping, self._stop_at_once = asyncio.Event(), asyncio.Event()
        self._webhook_problem = "not checked yet"

    async def run(self) -> None:
        """Work until SIGTERM or SIGINT."""
        self._handle_signals()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._informers.close)
            stack.push_async_callback(self._kopf.queue.close)
            stack.push_async_callback(self._forwarder.close)
            probes = await server.serve(self._probe_routes(), self._metrics_listeners)
            stack.push_async_callback(probes.cleanup)
            hooks = await server.serve(self._webhook_routes(), [self._webhook_listener], self._tls.server)
            stack.push_async_callback(hooks.cleanup)
            try:
                await race(self._work(), self._stopping.wait())
            finally:
                self._stopping.set()
                if self._serving.is_set():
                    await race(self._shut_down(), self._stop_at_once.wait())

    async def _work(self) -> None:
        await startup.require_crds(self._own_client, patient=not self._setup.local)
        if self._setup.local:
            await registration.refuse_if_installed(self._own_client)
        else:
            await registration.require_installed(self._own_client)
        log.info(
            "starting", version=__version__, identity=self._lease.identity, server=self._own_client.server
        )
        kinds_known = asyncio.Event()
        loops = [self._kopf.run(self._handle_signals), self._discover_workloads(kinds_known)]
        prerequisites = [kinds_known]
        if self._setup.local:
            self._tls.serve(tls.issue(self._setup.address))
        else:
            certificates = Certificates(
                self._own_client, self._settings.namespace, self._tls, self._setup.external_certificate
            )
            loops.append(certificates.run())
            prerequisites.append(certificates.loaded)
        self._informers.start()
        await race(*loops, self._campaign(prerequisites))

    async def _campaign(self, prerequisites: list[asyncio.Event]) -> None:
        """Once the prerequisites are set and the informers have synced, stand for election as leader."""
        for prerequisite in prerequisites:
            await prerequisite.wait()
        await self._informers.synced()
        tune_interpreter()
        self._serving.set()
        await race(self._lease.run(self._lead), self._check_webhooks())

    async def _lead(self, term: str) -> None:
        self._outages.begin_term()
        if self._setup.local:
            await self._register_webhooks()
        await wait_for(self._webhooks_called, WEBHOOK_WAIT_SECONDS)
        self._engine = Engine(self._informers, self._metrics, self._settings, term, self._outages)
        self._metrics.set_leader(True)
        self._leading.set()
        try:
            await self._engine.run()
        finally:
            self._leading.clear()
            self._engine = None
            self._metrics.set_leader(False)

    async def _register_webhooks(self) -> None:
        while True:
            try:
                return await registration.register_local(
                    self._own_client, HOOKS, self._lease.identity, self._address, self._tls.served
                )
            except ApiError as error:
                if not error.transient and error.status not in (404, 409):
                    raise
                log.warning("the webhooks are not registered yet", cause=error.message)
            await asyncio.sleep(0.2)

    async def _shut_down(self) -> None:
        log.info("stopping")
        if self._setup.local:
            try:
                await asyncio.wait_for(
                    registration.unregister_local(self._own_client, self._lease.identity), 5
                )
            except (ApiError, TimeoutError) as error:
                log.warning("the webhooks stay registered", name=registration.NAME, cause=str(error))
        await self._lease.release()
        if not self._setup.local:
            await self._drain.wait(QUIET_SECONDS, DRAIN_SECONDS)

    async def _discover_workloads(self, known: asyncio.Event) -> None:
        discovery, changed = WorkloadDiscovery(self._informers), False
        while True:
            self._crds_changed.clear()
            try:
                await discovery.refresh()
            except ApiError as error:
                log.warning("workload kinds cannot be discovered", cause=str(error))
                await asyncio.sleep(2)
                continue
            known.set()
            # Discovery shows a CRD only a moment after its last change, so a change is looked at twice.
            changed = await wait_for(
                self._crds_changed, REDISCOVERY_SECONDS if changed else DISCOVERY_SECONDS
            )
            await asyncio.sleep(0.2)

    async def _check_webhooks(self) -> None:
        while True:
            problem = await readiness.await_webhooks(self._own_client, self._settings.namespace, 10)
            if problem and problem != self._webhook_problem:
                log.warning("the API server does not reach the webhooks", cause=problem)
            self._webhook_problem = problem
            self._outages.note_webhook_check(problem)
            if not problem:
                self._webhooks_called.set()
                await asyncio.sleep(WEBHOOK_CHECK_SECONDS)

    def _handle_signals(self) -> None:
        def stop() -> None:
            (self._stop_at_once if self._stopping.is_set() else self._stopping).set()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)

    def _webhook_routes(self) -> list[web.RouteDef]:
        reviews = {**gating.reviews(self._informers, self._settings.namespace), **readiness.REVIEWS}
        endpoints: dict[str, server.Endpoint] = {hook.name: self._kopf.answer for hook in host.HOOKS}
        endpoints |= {name: partial(server.answer, review) for name, review in reviews.items()}
        endpoints |= {hook.name: partial(self._ask_leader, hook.name) for hook in HOOKS if hook.leader_only}
        return [web.post(f"/{hook.name}", self._drain.watch(endpoints[hook.name])) for hook in HOOKS]

    async def _ask_leader(self, hook: str, call: web.Request) -> web.Response:
        """Answer a leader-only webhook here if this replica leads, and else forward the call."""
        if self._engine and self._lease.held() and (review := self._engine.reviews.get(hook)):
            return await server.answer(review, call)
        elsewhere = self._lease.holder != self._lease.identity
        return await self._forwarder.forward(call, self._lease.holder.partition("@")[2] if elsewhere else "")

    def _probe_routes(self) -> list[web.RouteDef]:
        async def metrics(_: web.Request) -> web.Response:
            return web.Response(body=self._metrics.render(), headers={"Content-Type": CONTENT_TYPE})

        async def health(_: web.Request) -> web.Response:
            return server.probe_response(
                "the admission loop is stalled" if self._engine and self._engine.stalled else ""
            )

        async def ready(call: web.Request) -> web.Response:
            # The kubelet asks with `exclude=webhooks`: the Service only routes to pods that are ready.
            alone = call.query.get("exclude") == "webhooks"
            return server.probe_response(self._why_not_serving() or ("" if alone else self._why_not_ready()))

        return [web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", ready)]

    def _why_not_serving(self) -> str:
        if self._stopping.is_set():
            return "stopping"
        if self._serving.is_set():
            return ""
        return self._informers.unsynced or "starting: loading the workload kinds and the certificate"

    def _why_not_ready(self) -> str:
        if unsynced := self._informers.unsynced:
            return unsynced
        if not self._informers.current:
            return "the watches are interrupted"
        if self._webhook_problem:
            return f"the API server does not reach the webhooks: {self._webhook_problem}"
        if not self._kopf.dispatch:
            return "Kopf is starting"
        if self._lease.held():
            return "" if self._engine and self._engine.ready else "the first pass is not done"
        standing_by = not self._setup.local and self._lease.holder not in ("", self._lease.identity)
        return "" if standing_by else "waiting for the Lease"
