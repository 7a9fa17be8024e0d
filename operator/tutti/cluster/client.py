"""The API client: requests and answers as raw JSON, and every failure as an `ApiError`."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

import aiohttp
import msgspec

from tutti.cluster.credential_sources import CredentialsError
from tutti.cluster.credentials import Credentials
from tutti.model.raw import Json, Resource

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}

PAGE_SIZE = 500
REQUEST_SECONDS = 30
# For all of a client's requests. It is this high so that a large gang's members start close together.
PARALLEL_REQUESTS = 96
# A wrong Retry-After must not silence a client for good.
LONGEST_RETRY_AFTER_SECONDS = 120


class _Details(msgspec.Struct, frozen=True, rename="camel"):
    retry_after_seconds: int = 0


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""
    reason: str = ""
    details: _Details = _Details()


class ApiError(Exception):
    """The API server refused a request (`status` is the HTTP code) or gave no answer (`status` is 0)."""

    def __init__(self, status: int, message: str, reason: str = "", retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.message, self.reason = status, message, reason
        self.retry_after = min(retry_after, LONGEST_RETRY_AFTER_SECONDS)
        """How many seconds the server asks to be left alone."""

    @classmethod
    def from_status(cls, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> Self:
        """From a refusal's body, or from the object of a watch's ERROR event, which has its own code."""
        try:
            answer = msgspec.json.decode(body, type=_Status)
        except msgspec.DecodeError:
            answer = _Status(message=body.decode(errors="replace").strip()[:500])
        header = (headers or {}).get("Retry-After", "")
        seconds = max(int(header) if header.isdecimal() else 0, answer.details.retry_after_seconds)
        status = status or answer.code
        return cls(status, answer.message or f"HTTP {status}", answer.reason, seconds)

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later. A write that failed so may also have landed."""
        return self.status in (0, 429) or self.status >= 500


@dataclass(frozen=True)
class Listing:
    items: list[Json]
    version: str


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.namespace = credentials.namespace
        """The namespace of the kubeconfig's context, or of the service account."""
        self.may_write: Callable[[], bool] = lambda: True
        """Asked just before each write is sent, so that a deposed leader's queued writes go nowhere."""
        self.server = credentials.server
        self._http = credentials.session(
            self._write_only_if_allowed,
            # Compression costs both sides more CPU than it saves inside a cluster.
            headers={"User-Agent": "tutti", "Accept-Encoding": "identity"},
            read_bufsize=2**18,
        )
        self._slots = asyncio.Semaphore(PARALLEL_REQUESTS)
        self._not_before: dict[tuple[str, str], float] = {}
        """By method and path: when a request that was answered with Retry-After may be sent again."""

    @classmethod
    async def connect(cls, kubeconfig: str | None = None, context: str | None = None) -> Self:
        return cls(await Credentials.load(kubeconfig, context))

    async def close(self) -> None:
        await self._http.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _write_only_if_allowed(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """A middleware, because renewing a credential can take longer than the Lease lasts."""
        if request.method != "GET" and not self.may_write():
            raise ApiError(0, "this replica is not the leader", "NotLeader")
        return await send(request)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        content_type: str = "application/json",
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        seconds: float = REQUEST_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, still unread. Every failure, also while reading, is an `ApiError`."""
        try:
            async with self._http.request(
                method,
                self.server + path,
                data=body if body is None or isinstance(body, bytes) else msgspec.json.encode(body),
                params=params,
                headers={"Content-Type": content_type, **(headers or {})},
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=10),
            ) as response:
                if response.status >= 300:
                    refusal = ApiError.from_status(response.status, await response.read(), response.headers)
                    self._note_retry_after(method, path, refusal.retry_after)
                    raise refusal
                yield response
        except CredentialsError as error:
            raise ApiError(0, str(error)) from error
        except (aiohttp.ClientError, TimeoutError, OSError) as error:
            # aiohttp's own text for a failed connection has the address of a Python object in it.
            cause = (error.__cause__ or error) if isinstance(error, aiohttp.ClientConnectorError) else error
            raise ApiError(0, f"no answer from {self.server}: {str(cause) or 'timed out'}") from error

    def _note_retry_after(self, method: str, path: str, seconds: float) -> None:
        if seconds:
            now = time.monotonic()
            self._not_before = {request: at for request, at in self._not_before.items() if at > now}
            self._not_before[method, path] = now + seconds

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        seconds: float = REQUEST_SECONDS,
    ) -> Json:
        """Send one request. If its like was answered with Retry-After, wait that out first."""
        if (pause := self._not_before.get((method, path), 0) - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        async with (
            self._slots,
            self.open(
                method,
                path,
                body=body,
                content_type=content_type,
                params=params,
                headers=headers,
                seconds=seconds,
            ) as response,
        ):
            answer: Json = msgspec.json.decode(await response.read())
            return answer

    async def get(self, path: str) -> Json | None:
        """The object at `path`, or None if there is none."""
        try:
            return await self.call("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def pages(
        self, path: str, headers: Mapping[str, str] | None = None, /, **params: str
    ) -> AsyncIterator[Listing]:
        """A consistent list, one page at a time. `params` are the API's, such as `labelSelector`."""
        query = {**params, "limit": str(PAGE_SIZE)}
        while True:
            page = await self.call("GET", path, params=query, headers=headers, seconds=60)
            yield Listing(page.get("items") or [], page["metadata"]["resourceVersion"])
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def items(self, resource: Resource, namespace: str | None = None, **params: str) -> list[Json]:
        return [item async for page in self.pages(resource.path(namespace), **params) for item in page.items]

    async def create(self, resource: Resource, body: Json, **params: str) -> Json:
        return await self.call("POST", resource.path(body["metadata"].get("namespace")), body, params=params)

    async def patch(self, path: str, body: object, content_type: str = MERGE, **params: str) -> Json:
        return await self.call("PATCH", path, body, content_type=content_type, params=params)

    async def apply(self, resource: Resource, body: Json) -> Json:
        """Create or update by server-side apply."""
        path = resource.path(body["metadata"].get("namespace"), body["metadata"]["name"])
        return await self.patch(path, body, APPLY, fieldManager="tutti", force="true")

    async def delete(self, path: str, uid: str | None = None, **options: object) -> None:
        """Delete the object if it is still there, and is still the one with this UID."""
        body = {"propagationPolicy": "Background", **options}
        try:
            await self.call("DELETE", path, {**body, "preconditions": {"uid": uid}} if uid else body)
        except ApiError as error:
            if error.status != 404 and not (uid and error.status == 409):
                raise
