"""The HTTPS server that answers the API server's admission reviews."""

import asyncio
import base64
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Iterable

import aiohttp
import msgspec
import structlog
from aiohttp import web

from tutti.model.raw import Json
from tutti.runtime.webhooks.hooks import Refusal, Review
from tutti.runtime.webhooks.tls import Tls

log = structlog.get_logger()

# The API server takes bodies of 3 MiB, and sends the old object beside the new.
LARGEST_REVIEW = 16 * 2**20
FORWARD_SECONDS = 10
FORWARDED = "X-Tutti-Forwarded"

Endpoint = Callable[[web.Request], Awaitable[web.Response]]


class _AdmissionReview(msgspec.Struct):
    request: Json


_decode = msgspec.json.Decoder(_AdmissionReview).decode


async def read_request(call: web.Request) -> Json:
    try:
        request = _decode(await call.read()).request
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from error
    if "uid" not in request:
        raise web.HTTPBadRequest(text="not an AdmissionReview: request.uid is missing")
    return request


def respond(response: object) -> web.Response:
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return web.Response(body=msgspec.json.encode(review), content_type="application/json")


async def answer(review: Review, call: web.Request) -> web.Response:
    """Answer a call with a review. A crash gives an HTTP error, so that the failure policy decides."""
    request = await read_request(call)
    try:
        allowed = await review(request)
    except Refusal as refusal:
        status = {"code": refusal.code, "message": str(refusal)}
        return respond({"uid": request["uid"], "allowed": False, "status": status})
    except Exception as error:
        log.exception("review failed", hook=call.path, namespace=request.get("namespace"))
        raise web.HTTPInternalServerError(text=f"Tutti could not review this: {error!r}") from error
    response = {"uid": request["uid"], "allowed": True}
    if allowed.patch:
        patch = base64.b64encode(msgspec.json.encode(allowed.patch)).decode()
        response |= {"patchType": "JSONPatch", "patch": patch}
    if allowed.warnings:
        response["warnings"] = allowed.warnings
    return respond(response)


class Forwarder:
    """Passes a review on to the leader, which has to show the certificate that all replicas share."""

    def __init__(self, tls: Tls, host: str) -> None:
        self._tls, self._host = tls, host
        self._http = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=FORWARD_SECONDS, sock_connect=1)
        )

    async def forward(self, call: web.Request, address: str) -> web.Response:
        if not address or FORWARDED in call.headers:
            raise web.HTTPServiceUnavailable(text="Tutti has no leader at the moment")
        try:
            async with self._http.post(
                f"https://{address}{call.path}",
                data=await call.read(),
                headers={FORWARDED: "true", "Content-Type": "application/json"},
                ssl=self._tls.peers,
                server_hostname=self._host,
            ) as reply:
                return web.Response(
                    status=reply.status, body=await reply.read(), content_type=reply.content_type
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise web.HTTPBadGateway(text=f"Tutti's leader at {address} did not answer: {error}") from error

    async def close(self) -> None:
        await self._http.close()


class Drain:
    """Lets a replica leave without failing a call.

    The API server keeps using a connection after the Service has dropped the pod, and does not repeat a call
    whose connection was closed under it. So each last answer tells it to hang up.
    """

    def __init__(self) -> None:
        self._last_call: float | None = None

    def watch(self, endpoint: Endpoint) -> Endpoint:
        """Wrap an endpoint so that its answers close their connection once draining has begun."""

        async def watched(call: web.Request) -> web.Response:
            try:
                return self._note(await endpoint(call))
            except web.HTTPException as response:
                self._note(response)
                raise

        return watched

    async def wait(self, quiet: float, at_most: float) -> None:
        """Start draining, and return once no call has come for `quiet` seconds, or after `at_most`."""
        self._last_call = began = time.monotonic()
        while (left := min(self._last_call + quiet, began + at_most) - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def _note(self, response: web.Response) -> web.Response:
        if self._last_call is not None:
            self._last_call = time.monotonic()
            response.force_close()
        return response


async def serve(
    routes: Iterable[web.RouteDef], listeners: Iterable[socket.socket], tls: ssl.SSLContext | None = None
) -> web.AppRunner:
    """Serve until the result's `cleanup` is awaited."""
    application = web.Application(client_max_size=LARGEST_REVIEW)
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    for listener in listeners:
        await web.SockSite(runner, listener, ssl_context=tls, backlog=1024).start()
    return runner


def probe_response(problem: str) -> web.Response:
    return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")
