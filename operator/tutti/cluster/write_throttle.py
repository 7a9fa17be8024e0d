"""While pods are being started, writes that only inform wait: the API server's time is better spent."""

import asyncio
import time

LULL_SECONDS = 0.3
LONGEST_DELAY_SECONDS = 15.0


class WriteThrottle:
    """Delays informational writes until no member has been started for a moment."""

    def __init__(self) -> None:
        self._until = 0.0

    def note(self) -> None:
        """Record that a member has just been created, held, ungated or bound."""
        self._until = time.monotonic() + LULL_SECONDS

    async def give_way(self, due: float) -> None:
        """Wait for a lull, but not for long after the monotonic time at which the write was due."""
        while (seconds := min(self._until, due + LONGEST_DELAY_SECONDS) - time.monotonic()) > 0:
            await asyncio.sleep(seconds)
