"""Events on their way from the event loop to the planner's next pass."""

import asyncio

from tutti.policy.planner.events import Event


class Mailbox:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._posted, self._urgent = asyncio.Event(), asyncio.Event()

    def post(self, event: Event, *, urgent: bool = False) -> None:
        """An urgent event is one whose sender waits for an answer."""
        self._events.append(event)
        self._posted.set()
        if urgent:
            self._urgent.set()

    def leave(self, event: Event) -> None:
        """Add an event for the next pass, without asking for one."""
        self._events.append(event)

    async def gather(self, seconds: float) -> None:
        """Let events gather for this long, unless one is urgent."""
        await _until(self._urgent, seconds)

    async def wait(self, seconds: float | None) -> None:
        """Wait for an event, for at most this long."""
        await _until(self._posted, seconds)

    def collect(self) -> list[Event]:
        events, self._events = self._events, []
        self._posted.clear()
        self._urgent.clear()
        return events


async def _until(flag: asyncio.Event, seconds: float | None) -> None:
    timer = None if seconds is None else asyncio.get_running_loop().call_later(max(seconds, 0), flag.set)
    try:
        await flag.wait()
    finally:
        if timer:
            timer.cancel()
