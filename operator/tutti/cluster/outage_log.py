"""Records Tutti's outages, and hands them from one leader to the next in an annotation of the Lease."""

import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from tutti.model.outages import Outage, Outages
from tutti.model.raw import Json, parse_time

ANNOTATION = "tutti.dev/outages"
# A watch that is reopened within this time has delayed nothing.
_SHORTEST_SECONDS = 0.5


class OutageLog:
    def __init__(self) -> None:
        self.outages = Outages()
        self.listener: Callable[[Outages], None] | None = None
        """Called with each change."""
        self.annotations: dict[str, str] = {}
        """What the leader stores with each renewal of the Lease."""

    def take_over(self, lease: Json) -> None:
        """Go on from the Lease as the last leader left it. Nobody has watched since its last renewal."""
        self.outages, renewed_at = Outages(), 0.0
        with suppress(KeyError, TypeError, ValueError):
            renewed_at = parse_time(lease["spec"]["renewTime"])
        with suppress(KeyError, msgspec.MsgspecError):
            stored = lease["metadata"]["annotations"][ANNOTATION]
            self.outages = Outages(msgspec.json.decode(stored, type=tuple[Outage, ...]))
        now = time.time()
        self._add(min(renewed_at, now), now)

    def note(self, seconds: float, *, ahead: float = 0.0) -> None:
        """An outage has lasted for so many seconds, and is taken to go on for `ahead` more."""
        if seconds + ahead >= _SHORTEST_SECONDS:
            now = time.time()
            self._add(now - seconds, now + ahead)

    def _add(self, start: float, end: float) -> None:
        self.outages = self.outages.plus(round(start, 3), round(end, 3))
        self.annotations[ANNOTATION] = msgspec.json.encode(self.outages.latest).decode()
        if self.listener:
            self.listener(self.outages)
