"""A proxy between the operator and the API server, which can hold, fail or lose any request or watch."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp
import yaml
from aiohttp import web

from tests.support.cluster import Stage
from tutti.cluster.client import Client


@dataclass
class Write:
    """One write of the operator's, other than a dry run."""

    method: str
    resource: str
    """Such as `pods` or `pods/status`."""
    name: str
    body: object
    send: object
    """`await write.send()` passes it on, and gives the response to return."""

    @property
    def kind(self):
        """Which step of a protocol this is."""
        body = self.body if isinstance(self.body, dict) else {}
        status, spec = body.get("status") or {}, body.get("spec") or {}
        if self.resource == "resourceclaims/status":
            return "allocate" if status.get("reservedFor") else "deallocate"
        if self.resource == "pods/status":
            return "nominate" if status.get("nominatedNodeName") else "withdraw"
        if self.resource == "podgroups/status":
            return _status_kind(status)
        if self.resource == "jobs" and "suspend" in spec:
            return "suspend" if spec["suspend"] else "resume"
        if self.resource == "pods" and "schedulingGates" in spec:
            return "ungate"
        return f"{self.method.lower()} {self.resource}"


@dataclass(frozen=True)
class Watcher:
    """Tells apart those who watch one resource, as Kopf and an informer both do PodGroups."""

    resource: str
    user_agent: str | None
    field_selector: str | None


def _status_kind(status):
    if status["phase"] == "Pending" and status["attempt"] > 1:
        return "requeued" if status["stopped"] else "resumed"
    if status["phase"] == "Running" and "notice" in status:
        return "notice"
    return "commit" if status["placements"] else status["phase"].lower()


def failure(code):
    status = {"kind": "Status", "status": "Failure", "code": code, "message": f"injected {code}"}
    return web.json_response(status, status=code)


class Pause:
    """Holds the first write that matches, until `go()`. Later ones pass."""

    def __init__(self, matches, *, after=False):
        self._matches, self._after, self._taken = matches, after, False
        self.reached, self._go = asyncio.Event(), asyncio.Event()

    async def __call__(self, write):
        if self._taken or not self._matches(write):
            return await write.send()
        self._taken = True
        response = await write.send() if self._after else None
        self.reached.set()
        await self._go.wait()
        return response or await write.send()

    async def wait(self):
        await asyncio.wait_for(self.reached.wait(), 60)

    def go(self):
        self._go.set()


class Proxy:
    def __init__(self, upstream):
        self._upstream = upstream
        self._watches = {}
        self.writes = []
        self.intercept = None
        """`async (Write) -> response`, for each write but those to the Lease."""
        self.refuse_other = None
        """`() -> HTTP code or None`, for each request but watches and those that `intercept` gets."""
        self.stalled = set()
        """Resources whose watch events are held back."""
        self.expired = set()
        """The watchers whose next watch is answered with 410 Gone."""

    def reset(self):
        self.intercept = self.refuse_other = None
        for state in (self.writes, self.stalled, self.expired):
            state.clear()

    def drop_watches(self, *resources, expire=False):
        """Cut these watches, or all. What was held back is lost with them."""
        for task, watcher in list(self._watches.items()):
            if not resources or watcher.resource in resources:
                if expire:
                    self.expired.add(watcher)
                task.cancel()

    @asynccontextmanager
    async def serving(self, kubeconfig, path):
        """Listen on loopback, and write to `path` a kubeconfig like this one that goes through here."""
        app = web.Application(client_max_size=2**24)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        config = yaml.safe_load(kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{runner.addresses[0][1]}"}
        config["users"][0]["user"] = {"token": "the proxy adds the real credentials"}
        path.write_text(json.dumps(config))
        async with self._upstream.credentials.session(timeout=aiohttp.ClientTimeout()) as self._http:
            try:
                yield path
            finally:
                await runner.cleanup()

    async def _forward(self, request, body):
        headers = {key: request.headers[key] for key in ("Content-Type", "Accept") if key in request.headers}
        return await self._http.request(
            request.method, self._upstream.server + request.path_qs, data=body or None, headers=headers
        )

    async def _handle(self, request):
        body = await request.read()
        resource, name = _target(request.path)

        async def send():
            try:
                async with await self._forward(request, body) as answer:
                    return web.Response(
                        body=await answer.read(), status=answer.status, content_type=answer.content_type
                    )
            except aiohttp.ClientError:
                return failure(503)

        if request.query.get("watch"):
            return await self._watch(request, resource)
        if request.method == "GET" or resource == "leases" or "dryRun" in request.query:
            code = self.refuse_other() if self.refuse_other else None
            return failure(code) if code else await send()
        parsed = json.loads(body or "null")
        name = name or parsed.get("metadata", {}).get("name", "")
        write = Write(request.method, resource, name, parsed, send)
        self.writes.append(write)
        return await (self.intercept(write) if self.intercept else send())

    async def _watch(self, request, resource):
        watcher = Watcher(resource, request.headers.get("User-Agent"), request.query.get("fieldSelector"))
        if watcher in self.expired:
            self.expired.discard(watcher)
            gone = {
                "kind": "Status",
                "status": "Failure",
                "code": 410,
                "reason": "Expired",
                "message": "too old",
            }
            line = json.dumps({"type": "ERROR", "object": gone}) + "\n"
            return web.Response(text=line, content_type="application/json")
        try:
            answer = await self._forward(request, b"")
        except aiohttp.ClientError:
            return failure(503)
        response = web.StreamResponse(status=answer.status, headers={"Content-Type": "application/json"})

        async def relay():
            async with answer:
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    while resource in self.stalled:
                        await asyncio.sleep(0.02)
                    await response.write(chunk)

        task = asyncio.create_task(relay())
        self._watches[task] = watcher
        try:
            await asyncio.wait([task])
            with suppress(asyncio.CancelledError, aiohttp.ClientError, ConnectionError):
                task.result()
        finally:
            task.cancel()
            del self._watches[task]
        return response


def _target(path):
    parts = path.strip("/").split("/")
    parts = parts[2:] if parts[0] == "api" else parts[3:]
    if len(parts) > 2 and parts[0] == "namespaces":
        parts = parts[2:]
    return "/".join(parts[:1] + parts[2:]), "".join(parts[1:2])


@asynccontextmanager
async def proxied_stage(options=None):
    """A control plane whose operator talks through a proxy. Gives the stage and the proxy."""
    async with Stage.open(options) as stage:
        direct = stage.operator.kubeconfig
        async with await Client.connect(str(direct)) as upstream:
            proxy = Proxy(upstream)
            async with proxy.serving(direct, direct.with_name("proxied.kubeconfig")) as path:
                stage.operator.kubeconfig = path
                try:
                    yield stage, proxy
                finally:
                    stage.operator.kill()
