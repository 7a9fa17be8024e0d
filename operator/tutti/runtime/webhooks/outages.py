"""Notices the outages within a leader's term: its start, a broken watch, and webhooks out of reach."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from tutti.cluster.client import Client
from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.cluster.outage_log import OutageLog
from tutti.model.outages import Outages
from tutti.runtime.webhooks.readiness import webhook_problem

# How the API server begins the refusal of a request whose webhook does not answer.
_UNREACHABLE = "failed calling webhook"
# An outage of the webhooks is taken to go on for this long. That is longer than the proof before a stop
# is valid, so a stop that falls due then checks again.
_AHEAD_SECONDS = 6.0


class OutageWatch:
    def __init__(self, log: OutageLog, informers: Informers, client: Client, namespace: str) -> None:
        self._log, self._informers, self._client, self._namespace = log, informers, client, namespace
        self._term_began = self._reached_at = time.monotonic()
        self._unreachable = False
        for informer in informers.all:
            informer.resume_listeners.append(partial(self._note_resumed, informer))

    def current(self) -> Outages:
        return self._log.outages

    def begin_term(self) -> None:
        self._term_began = self._reached_at = time.monotonic()

    def follow(self, listener: Callable[[Outages], None]) -> Callable[[], None]:
        """Call `listener` now, as the leader starts work, and with each change until the result is called."""
        self._log.note(time.monotonic() - self._term_began)
        self._log.listener = listener
        listener(self._log.outages)
        return partial(setattr, self._log, "listener", None)

    async def check_webhooks(self) -> None:
        self.note_webhook_check(await webhook_problem(self._client, self._namespace))

    def note_webhook_check(self, problem: str) -> None:
        """An outage lasts from the last check that passed to the next one that does."""
        was_unreachable, self._unreachable = self._unreachable, _UNREACHABLE in problem
        if self._log.listener and (self._unreachable or was_unreachable):
            ahead = _AHEAD_SECONDS if self._unreachable else 0.0
            self._log.note(time.monotonic() - self._reached_at, ahead=ahead)
        if not self._unreachable:
            self._reached_at = time.monotonic()

    def _note_resumed(self, informer: Informer[Any], seconds: float) -> None:
        if informer in self._informers.essential:
            self._log.note(seconds)
