"""Exponential backoff."""

import math

# Far beyond any limit in use, and keeps the power finite.
_MAX_DOUBLINGS = 30


def doubled(seconds: float, times: int, limit: float = math.inf) -> float:
    """`seconds`, doubled so many times, and at most `limit`."""
    return min(seconds * 2.0 ** min(max(times, 0), _MAX_DOUBLINGS), limit)
