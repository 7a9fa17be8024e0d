"""When a retry may begin: after its backoff, and within the cluster's rate limit."""

import math
import zlib
from collections import defaultdict

from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.policy.backoff import doubled

LONGEST_BACKOFF = 600.0
JITTER = 0.2
_BURST_SECONDS = 30.0


def jitter(*seed: object) -> float:
    """A number from 0 to 1, the same for the same seed, so that a step can be repeated."""
    return zlib.crc32(repr(seed).encode()) / 2**32


def backoff(gang: Gang, retries: int) -> float:
    """The wait before retry number `retries`, counted from 1."""
    seconds = doubled(parse_duration(gang.spec.backoff), retries - 1)
    return min(seconds * (1 + JITTER * jitter(gang.uid, gang.status.attempt)), LONGEST_BACKOFF)


class RestartLimiter:
    """Limits the cluster's retries per minute: time is cut into windows, each of a few gangs' retries."""

    def __init__(self, per_minute: float) -> None:
        self._per_window = max(1, math.floor(per_minute * _BURST_SECONDS / 60))
        self._window = 60 * self._per_window / per_minute
        self._reserved: defaultdict[int, set[str]] = defaultdict(set)

    def reserve(self, gang: Gang, earliest: float, now: float) -> float:
        """The first time from `earliest` on at which the gang's next attempt may begin."""
        for past in [window for window in self._reserved if (window + 1) * self._window < now]:
            del self._reserved[past]
        first = window = int(earliest // self._window)
        while gang.uid not in self._reserved[window] and len(self._reserved[window]) >= self._per_window:
            window += 1
        self._reserved[window].add(gang.uid)
        return earliest if window == first else (window + jitter(gang.uid, window)) * self._window

    def restore(self, gang: Gang) -> None:
        """Count a retry that an earlier leader reserved."""
        if gang.status.retry_at is not None:
            self._reserved[int(gang.status.retry_at // self._window)].add(gang.uid)
