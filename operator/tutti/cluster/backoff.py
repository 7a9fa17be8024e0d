"""Pauses between requests that fail."""

import random


class Backoff:
    """Doubles its pause up to a limit. Jitter keeps clients that failed together from returning together."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest, self._seconds = first, longest, first

    def next(self, retry_after: float = 0) -> float:
        """The seconds to wait now: never fewer than the server's `retry_after`."""
        seconds, self._seconds = self._seconds, min(self._seconds * 2, self._longest)
        return max(seconds * random.uniform(0.5, 1), retry_after * random.uniform(1, 1.2))

    def reset(self) -> None:
        self._seconds = self._first
