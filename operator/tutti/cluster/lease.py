"""Leadership by a Lease: at most one replica writes at a time."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.cluster.outage_log import OutageLog
from tutti.model.raw import Json, format_time
from tutti.model.resources import LEASES

log = structlog.get_logger()

LEASE_NAME = "tutti"
OBSERVER_LEASE_NAME = "tutti-observer"
"""An observer has its own, so that it keeps no operator from leading, and its time counts as an outage."""


@dataclass(frozen=True)
class Timing:
    duration: float = 15
    """How long others wait, after the last renewal they saw, before they take the Lease."""
    deadline: float = 10
    """How long a renewal entitles the holder to write. The rest is the margin for writes under way."""
    renew: float = 2
    poll: float = 0.25


class Lease:
    """Leader election. Each replica measures time on its own monotonic clock, so clocks need not agree."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        identity: str,
        timing: Timing | None = None,
        seize: bool = False,
        name: str = LEASE_NAME,
    ) -> None:
        """With `seize`, the first attempt takes the Lease whoever holds it."""
        self.identity = identity
        self.holder = ""
        """Who held the Lease when it was last seen."""
        self.problem = ""
        """Why the Lease could not be read or written since."""
        self.outage_log = OutageLog()
        """Read from the Lease when it is taken, and stored with each renewal."""
        self._client, self._namespace, self._timing = client, namespace, timing or Timing()
        self._name, self._path = name, LEASES.path(namespace, name)
        self._seize = seize
        self._stored: Json = {}
        self._changed_at = self._valid_until = -math.inf

    def held(self) -> bool:
        """Whether this replica may write now. The clock decides, so a frozen process wakes to False."""
        return time.monotonic() < self._valid_until

    async def acquire(self) -> None:
        while not await self._take():
            await asyncio.sleep(self._timing.poll)

    async def run(self, lead: Callable[[str], Coroutine[None, None, None]]) -> None:
        """Stand for leader for ever, running `lead(term)` for as long as each term lasts."""
        while True:
            await self.acquire()
            term = f"{self._stored['spec']['leaseTransitions']}-{secrets.token_hex(4)}"
            log.info("leading", term=term)
            leading = asyncio.create_task(lead(term))
            try:
                await self._keep(leading)
            finally:
                self._valid_until = -math.inf
                leading.cancel()
                (outcome,) = await asyncio.gather(leading, return_exceptions=True)
            if isinstance(outcome, Exception):
                log.error("the leader's work failed and starts afresh", term=term, exc_info=outcome)
                await asyncio.sleep(self._timing.renew)
            else:
                log.warning("no longer leading", term=term)

    async def release(self) -> None:
        """Let another replica take over at once. Call it only after `run` has ended."""
        try:
            await self._read()
            if self.holder == self.identity:
                await self._write(holderIdentity="")
        except ApiError as error:
            log.warning("the Lease was not released and will expire", cause=str(error))

    async def _keep(self, leading: asyncio.Task[None]) -> None:
        """Renew until the work ends, the deadline passes, or somebody else holds the Lease."""
        renewed = True
        while True:
            await asyncio.wait([leading], timeout=self._timing.renew if renewed else self._timing.poll)
            if leading.done() or not self.held():
                return
            started = time.monotonic()
            try:
                async with asyncio.timeout(self._valid_until - started):
                    renewed = await self._renew(reread=not renewed)
            except TimeoutError:
                return
            # A term that lapsed is not resumed: the fence and the view may have missed something.
            if self.holder != self.identity or not self.held():
                return
            if renewed:
                self._valid_until = started + self._timing.deadline

    async def _renew(self, reread: bool) -> bool:
        try:
            if reread:
                await self._read()
            if self.holder == self.identity:
                await self._write()
                return True
        except ApiError as error:
            self._report(error)
        return False

    async def _take(self) -> bool:
        try:
            await self._read()
            started = time.monotonic()
            expired = started - self._changed_at >= self._timing.duration
            if not (expired or self._seize or self.holder in ("", self.identity)):
                return False
            self.outage_log.take_over(self._stored)
            transitions = self._stored.get("spec", {}).get("leaseTransitions", 0)
            await self._write(
                holderIdentity=self.identity,
                leaseDurationSeconds=math.ceil(self._timing.duration),
                acquireTime=format_time(time.time(), precise=True),
                leaseTransitions=transitions + (self.holder != self.identity),
            )
        except ApiError as error:
            self._report(error)
            return False
        self._seize, self._valid_until = False, started + self._timing.deadline
        return True

    async def _read(self) -> None:
        try:
            self._note(await self._client.call("GET", self._path, seconds=self._timing.deadline / 2))
        except ApiError as error:
            if error.status != 404:
                raise
            # `holder` stays: whoever held a deleted Lease may still be writing.
            self._stored = {}

    async def _write(self, **changes: object) -> None:
        """Replace the Lease as it was last seen, or create it. The API refuses if it has changed since."""
        metadata = self._stored.get("metadata") or {"name": self._name, "namespace": self._namespace}
        annotations = metadata.get("annotations", {}) | self.outage_log.annotations
        body = {
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "metadata": metadata | {"annotations": annotations},
            "spec": {"holderIdentity": self.identity, "leaseTransitions": 0}
            | self._stored.get("spec", {})
            | {"renewTime": format_time(time.time(), precise=True), **changes},
        }
        self._note(await self._client.call("PUT", self._path, body, seconds=self._timing.deadline / 2))

    def _note(self, stored: Json) -> None:
        spec = stored.setdefault("spec", {})
        if spec != self._stored.get("spec"):
            self._changed_at = time.monotonic()
        self._stored, self.holder, self.problem = stored, spec.get("holderIdentity") or "", ""

    def _report(self, error: ApiError) -> None:
        if error.status != 409 and self.problem != str(error):
            self.problem = str(error)
            log.warning("the Lease is out of reach", cause=self.problem)
