"""The known objects of one kind, as typed values, kept current by one list-and-watch loop."""

import asyncio
import random
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
import structlog

from tutti.cluster.client import ApiError, Client
from tutti.model.raw import Json, Resource, version_of

log = structlog.get_logger()
V = TypeVar("V")

# A watch that is silently dead is replaced within this time.
WATCH_SECONDS = 90
REMEMBERED_DELETIONS = 4096
LONGEST_RETRY_SECONDS = 2.0


@dataclass(slots=True)
class _Stored(Generic[V]):
    uid: str
    version: int
    value: V | None


class Informer(Generic[V]):
    """A cache of one kind, by namespace and name. `run` keeps it current, and tells the `listeners`."""

    def __init__(self, resource: Resource, parse: Callable[[Json], V | None], **params: str) -> None:
        """`parse` may return None for an object of no interest. `params` narrow the list and the watch."""
        self.resource = resource
        self.listeners: list[Callable[[V | None, V | None], None]] = []
        """Called with the old and the new value; one of them is None for an addition or a removal."""
        self.synced = asyncio.Event()
        """Set once everything has been listed."""
        self.connected = False
        self.problem = ""
        """Why the informer is not connected; empty while it is."""
        self.version = 0
        """The resourceVersion that the watch has reached. `observe` does not move it."""
        self.parse, self._params = parse, params
        self._store: dict[tuple[str, str], _Stored[V]] = {}
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []

    def get(self, namespace: str, name: str) -> V | None:
        """The cached value, or None if there is none. The namespace is "" for a cluster-scoped kind."""
        stored = self._store.get((namespace, name))
        return stored.value if stored else None

    @property
    def empty(self) -> bool:
        return not self._store

    def values(self) -> list[V]:
        return [stored.value for stored in self._store.values() if stored.value is not None]

    def observe(self, raw: Json) -> None:
        """Take in the answer to a write, so that the writer does not act on what it has just replaced."""
        if version_of(raw["metadata"]) > self.version and raw["metadata"]["uid"] not in self._deleted:
            self._put(raw)

    async def reached(self, version: int) -> None:
        """Wait until the watch has shown everything up to this version."""
        if self.version < version:
            waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._waiters.append((version, waiter))
            await waiter

    async def load(self, client: Client) -> None:
        """List everything, and drop what is no longer there."""
        listed, version = set(), 0
        async for page in client.pages(self.resource.path(), **self._params):
            version = int(page.version)
            if version < self.version:
                self._forget_versions()
            for raw in page.items:
                listed.add(_key(raw))
                self._put({"apiVersion": self.resource.api_version, "kind": self.resource.kind, **raw})
        for key, stored in list(self._store.items()):
            if key not in listed and stored.version <= version:
                self._drop(key)
        self._advance(version)
        self.synced.set()

    async def run(self, client: Client) -> None:
        """Follow the kind for ever, through any outage."""
        relist, delay = True, 0.05
        while True:
            try:
                if relist:
                    await self.load(client)
                relist = not await self._watch(client)
                delay = 0.05
            except (ApiError, msgspec.DecodeError) as error:
                status = error.status if isinstance(error, ApiError) else 0
                if self.problem != str(error) and status != 410:
                    log.warning("watch interrupted", kind=self.resource.kind, cause=str(error))
                self.connected, self.problem = False, str(error)
                # 504 means that the server has not reached our version, as after a restore from backup.
                relist = relist or status in (404, 410, 504)
                if status == 404:
                    self.clear()
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(delay * 2, LONGEST_RETRY_SECONDS)

    def clear(self) -> None:
        """Drop every object, because the API no longer serves the kind."""
        for key in list(self._store):
            self._drop(key)
        self.synced.set()

    async def _watch(self, client: Client) -> bool:
        """Follow one watch to its end. Returns whether another can resume from there."""
        params = self._params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self.version),
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        async with client.open(
            "GET", self.resource.path(), params=params, seconds=WATCH_SECONDS + 10
        ) as response:
            self.connected, self.problem = True, ""
            async for lines in _lines(response.content.iter_any()):
                for line in lines:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        self.connected = False
                        return False
                    self._handle(event["type"], event["object"])
                self._advance(self.version)
        return True

    def _handle(self, change: str, raw: Json) -> None:
        if change == "DELETED":
            stored = self._store.get(_key(raw))
            self._remember_deletion(raw["metadata"]["uid"])
            if (
                stored
                and stored.uid == raw["metadata"]["uid"]
                and stored.version <= version_of(raw["metadata"])
            ):
                self._drop(_key(raw))
        elif change != "BOOKMARK":
            self._put(raw)
        self.version = version_of(raw["metadata"])

    def _put(self, raw: Json) -> None:
        key, uid, version = _key(raw), raw["metadata"]["uid"], version_of(raw["metadata"])
        stored = self._store.get(key)
        if stored and stored.version >= version:
            return
        if stored and stored.uid != uid:
            self._drop(key)
            stored = None
        old = stored.value if stored else None
        try:
            new = self.parse(raw)
        except Exception:
            # Whatever the API server accepted, one object must not stop the others from being read.
            log.exception("object cannot be read", kind=self.resource.kind, namespace=key[0], name=key[1])
            new = old
        unchanged = new == old
        self._store[key] = _Stored(uid, version, old if unchanged else new)
        if not unchanged:
            self._notify(old, new)

    def _drop(self, key: tuple[str, str]) -> None:
        stored = self._store.pop(key)
        if stored.value is not None:
            self._notify(stored.value, None)

    def _notify(self, old: V | None, new: V | None) -> None:
        for listener in self.listeners:
            try:
                listener(old, new)
            except Exception:
                log.exception("change cannot be handled", kind=self.resource.kind)

    def _remember_deletion(self, uid: str) -> None:
        self._deleted[uid] = None
        if len(self._deleted) > REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)

    def _forget_versions(self) -> None:
        """Reset the stored versions after a restore from backup, when lower versions are the newer ones."""
        self.version = 0
        for stored in self._store.values():
            stored.version = 0

    def _advance(self, version: int) -> None:
        self.version = version
        if self._waiters:
            for wanted, waiter in self._waiters:
                if wanted <= version and not waiter.done():
                    waiter.set_result(None)
            self._waiters = [entry for entry in self._waiters if not entry[1].done()]


def _key(raw: Json) -> tuple[str, str]:
    return raw["metadata"].get("namespace", ""), raw["metadata"]["name"]


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    """The complete lines of each chunk. aiohttp's own line reader refuses large objects."""
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield [line for line in lines if line]
