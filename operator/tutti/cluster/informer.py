"""The known objects of one kind, as typed values, kept current by one list-and-watch loop."""

import asyncio
import math
import random
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import msgspec
import structlog

from tutti.cluster.backoff import Backoff
from tutti.cluster.client import METADATA_ONLY, ApiError, Client
from tutti.model.raw import Json, Resource, version_of

log = structlog.get_logger()
V = TypeVar("V")

# The server is asked to end each watch after one to one and a half times this. That it does shows it alive.
WATCH_SECONDS = 14
# A watch is stalled once its end, or a change that is known to have happened, is overdue by this much.
STALL_SECONDS = 10.0
# A watch that lasted this long has worked, however it ended.
HEALTHY_SECONDS = 5.0
CATCH_UP_SECONDS = 30.0
REMEMBERED_DELETIONS = 4096


class _Event(msgspec.Struct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: Json


class _Stalled(Exception):
    """The watch is open, and does not deliver."""


@dataclass(slots=True)
class _Expectation:
    """Something that the watch is known to owe."""

    is_met: Callable[[], bool]
    met: asyncio.Event
    since: float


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
        self.namespace: str | None = None
        """Set it before the first list to follow only one namespace."""
        self.listeners: list[Callable[[V | None, V | None], None]] = []
        """Called with the old and the new value; one of them is None for an addition or a removal."""
        self.resume_listeners: list[Callable[[float], None]] = []
        """Called when a watch opens after an interruption, with the seconds that this lasted."""
        self.synced = asyncio.Event()
        """Set once everything has been listed."""
        self.connected = False
        self.problem = ""
        """Why the informer is not connected; empty while it is."""
        self.stalls = 0
        """How many watches were given up as stalled."""
        self.version = 0
        """The resourceVersion that the watch has reached. `observe` does not move it."""
        self.parse, self._params = parse, params
        self._store: dict[tuple[str, str], _Stored[V]] = {}
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._expectations: list[_Expectation] = []
        self._heard_at = self._advanced_at = self._end_due = time.monotonic()
        self._interrupted_at: float | None = None
        self._stall_timer: asyncio.Timeout | None = None

    def get(self, namespace: str, name: str) -> V | None:
        """The cached value, or None if there is none. The namespace is "" for a cluster-scoped kind."""
        stored = self._store.get((namespace, name))
        return stored.value if stored else None

    @property
    def empty(self) -> bool:
        return not self._store

    @property
    def keys(self) -> Collection[tuple[str, str]]:
        """The namespace and name of each known object."""
        return self._store.keys()

    def values(self) -> list[V]:
        return [stored.value for stored in self._store.values() if stored.value is not None]

    def observe(self, raw: Json) -> None:
        """Take in the answer to a write, so that the writer does not act on what it has just replaced."""
        if version_of(raw["metadata"]) > self.version and raw["metadata"]["uid"] not in self._deleted:
            self._put(raw)

    def expect(self, version: int) -> None:
        """Note that an object has this version. If the watch does not get there, it is replaced."""
        self._expect(lambda: self.version >= version)

    async def reached(self, version: int) -> None:
        """Wait until the watch has shown everything up to this version. Raises ApiError if it does not."""
        await self._wait_until(lambda: self.version >= version)

    async def confirm(
        self, client: Client, namespace: str | None = None, known: Iterable[str] = (), **selectors: str
    ) -> None:
        """Wait until the watch has shown all that a fresh list of the selected objects does.

        `known` names the objects that the caller takes to be among them, so that a deletion shows too.
        """
        await self._confirm(client, namespace, [(namespace or "", name) for name in known], selectors)

    async def confirm_one(self, client: Client, namespace: str, name: str) -> None:
        await self.confirm(client, namespace or None, [name], fieldSelector=f"metadata.name={name}")

    async def confirm_all(self, client: Client) -> None:
        await self._confirm(client, None, list(self._store), {})

    async def _confirm(
        self, client: Client, namespace: str | None, known: list[tuple[str, str]], selectors: dict[str, str]
    ) -> None:
        gone, newest = {key: self._store[key].uid for key in known if key in self._store}, 0
        path = self.resource.path(namespace)
        async for page in client.pages(path, METADATA_ONLY, **self._params, **selectors):
            for raw in page.items:
                newest = max(newest, version_of(raw["metadata"]))
                gone.pop(_key(raw), None)

        def is_shown() -> bool:
            kept = (key in self._store and self._store[key].uid == uid for key, uid in gone.items())
            return self.version >= newest and not any(kept)

        await self._wait_until(is_shown)

    async def load(self, client: Client) -> None:
        """List everything, and drop what is no longer there."""
        listed, version, began = set(), 0, time.monotonic()
        async for page in client.pages(self.resource.path(self.namespace), **self._params):
            version = int(page.version)
            if version < self.version:
                self._forget_versions()
            for raw in page.items:
                try:
                    listed.add(_key(raw))
                    self._put({"apiVersion": self.resource.api_version, "kind": self.resource.kind, **raw})
                except (LookupError, TypeError, ValueError, AttributeError) as error:
                    log.warning("listed object is malformed", kind=self.resource.kind, cause=repr(error))
        for key, stored in list(self._store.items()):
            if key not in listed and stored.version <= version:
                self._drop(key)
        self.version, self._advanced_at = version, time.monotonic()
        self._settle_expectations(listed_at=began)
        self.synced.set()

    async def run(self, client: Client) -> None:
        """Follow the kind for ever, through any outage and whatever the server sends."""
        # A list costs the server far more than a watch or a refusal does.
        retries, relists = Backoff(0.05, 2), Backoff(0.1, 30)
        relist = not self.version  # After `load`, the watch goes on from there.
        while True:
            retry_after, opened = 0.0, math.inf
            try:
                if relist:
                    await self.load(client)
                    relist = False
                opened, version = time.monotonic(), self.version
                await self._watch(client)
                if self.version != version or time.monotonic() - opened >= min(
                    HEALTHY_SECONDS, WATCH_SECONDS
                ):
                    retries.reset()
                else:
                    self._disconnect("the server ends the watch at once", time.monotonic())
            except Exception as error:
                relist = self._note_failure(error) or relist
                retry_after = error.retry_after if isinstance(error, ApiError) else 0
            if time.monotonic() - opened >= HEALTHY_SECONDS:
                retries.reset()
                relists.reset()
            pause = relists.next() if relist and opened < math.inf else 0
            await asyncio.sleep(max(pause, retries.next(retry_after)))

    def _note_failure(self, error: Exception) -> bool:
        """Returns whether changes may have been lost, so that only a list can restore the store."""
        status = error.status if isinstance(error, ApiError) else None
        problem = (
            str(error) if isinstance(error, ApiError | _Stalled) else f"malformed answer: {error!r:.200}"
        )
        if self.problem != problem and status != 410:
            log.warning("watch interrupted", kind=self.resource.kind, cause=problem)
        self._disconnect(problem, self._heard_at if isinstance(error, _Stalled) else time.monotonic())
        if status == 404:
            self.clear()
        elif isinstance(error, _Stalled):
            self.stalls += 1
        # 504 means that the server has not reached our version, as after a restore from backup.
        return status in (None, 404, 410, 504)

    def _disconnect(self, problem: str, since: float) -> None:
        if self.connected:
            self._interrupted_at = since
        self.connected, self.problem = False, problem

    def clear(self) -> None:
        """Drop every object, because the API no longer serves the kind."""
        for key in list(self._store):
            self._drop(key)
        self.synced.set()

    async def _watch(self, client: Client) -> None:
        """Follow one watch until the server ends it."""
        seconds = round(WATCH_SECONDS * random.uniform(1, 1.5))
        self._end_due = time.monotonic() + seconds
        params = self._params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self.version),
            "timeoutSeconds": str(seconds),
        }
        # The stall timer comes before the request's own timeout.
        request = client.open(
            "GET", self.resource.path(self.namespace), params=params, seconds=seconds + 2 * STALL_SECONDS
        )
        try:
            async with asyncio.timeout(None) as self._stall_timer:
                self._set_stall_timer()
                async with request as response:
                    self._note_opened()
                    async for lines in _lines(response.content.iter_any()):
                        self._read_events(lines)
        except TimeoutError:
            raise _Stalled("the watch has stalled") from None
        finally:
            self._stall_timer = None
        self._heard_at = time.monotonic()

    def _note_opened(self) -> None:
        if self._interrupted_at is not None:
            for listener in self.resume_listeners:
                listener(time.monotonic() - self._interrupted_at)
            self._interrupted_at = None
        self.connected, self.problem, self._heard_at = True, "", time.monotonic()

    def _read_events(self, lines: list[bytes]) -> None:
        version = self.version
        for line in lines:
            event = _decode_event(line)
            if event.type == "ERROR":
                raise ApiError.from_status(0, msgspec.json.encode(event.object))
            self._handle(event.type, event.object)
        if self.version != version:
            self._heard_at = self._advanced_at = time.monotonic()
            self._settle_expectations()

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

    async def _wait_until(self, is_met: Callable[[], bool]) -> None:
        try:
            async with asyncio.timeout(CATCH_UP_SECONDS):
                await self._expect(is_met).wait()
        except TimeoutError:
            raise ApiError(0, f"the watch of {self.resource.plural} is behind") from None

    def _expect(self, is_met: Callable[[], bool]) -> asyncio.Event:
        met = asyncio.Event()
        if is_met():
            met.set()
        else:
            self._expectations.append(_Expectation(is_met, met, time.monotonic()))
            self._set_stall_timer()
        return met

    def _settle_expectations(self, listed_at: float = -math.inf) -> None:
        """A list meets every expectation from before it began."""
        if self._expectations:
            for expectation in self._expectations:
                if expectation.since < listed_at or expectation.is_met():
                    expectation.met.set()
            self._expectations = [each for each in self._expectations if not each.met.is_set()]
            self._set_stall_timer()

    def _set_stall_timer(self) -> None:
        due = self._end_due
        if self._expectations:
            due = min(due, max(self._expectations[0].since, self._advanced_at))
        if self._stall_timer and not self._stall_timer.expired():
            delay = due + STALL_SECONDS - time.monotonic()
            self._stall_timer.reschedule(asyncio.get_running_loop().time() + delay)


_decode_event = msgspec.json.Decoder(_Event).decode


def _key(raw: Json) -> tuple[str, str]:
    return raw["metadata"].get("namespace", ""), raw["metadata"]["name"]


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    """The complete lines of each chunk. aiohttp's own line reader refuses large objects."""
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield [line for line in lines if line.strip()]
