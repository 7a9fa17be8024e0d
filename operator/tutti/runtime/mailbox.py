"""The way from the event loop to the planner, which alone may touch the world."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tutti.runtime.planner import Inbox, Planner

T = TypeVar("T")


class Mailbox:
    def __init__(self) -> None:
        self._inbox = Inbox()
        self._posted, self._asked = asyncio.Event(), asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def change(self, old: object, new: object) -> None:
        self._inbox.changes.append((old, new))
        self._posted.set()

    def tell(self, act: Callable[[Planner], None]) -> None:
        """Have this done after all changes so far, and before all later ones."""
        self._inbox.changes.append(act)
        self._posted.set()

    async def ask(self, question: Callable[[Planner], T]) -> T:
        """The answer from a world that has taken in all changes so far."""
        answer: asyncio.Future[T] = self._loop.create_future()

        def deliver(settle: Callable[[], None]) -> None:
            if not answer.done():
                settle()

        def answer_it(planner: Planner) -> None:
            try:
                value = question(planner)
            except Exception as error:
                self._loop.call_soon_threadsafe(deliver, partial(answer.set_exception, error))
            else:
                self._loop.call_soon_threadsafe(deliver, partial(answer.set_result, value))

        self._inbox.questions.append(answer_it)
        self._posted.set()
        self._asked.set()
        return await answer

    def nudge(self) -> None:
        self._posted.set()

    async def rest(self, seconds: float) -> None:
        """Let changes gather, unless somebody is waiting for an answer."""
        await self._until(self._asked, seconds)

    async def wait(self, seconds: float | None) -> None:
        """Until there is mail, or for this long."""
        await self._until(self._posted, seconds)

    def collect(self) -> Inbox:
        inbox, self._inbox = self._inbox, Inbox()
        self._posted.clear()
        self._asked.clear()
        return inbox

    async def _until(self, event: asyncio.Event, seconds: float | None) -> None:
        timer = None if seconds is None else self._loop.call_later(max(seconds, 0), event.set)
        try:
            await event.wait()
        finally:
            if timer:
                timer.cancel()
