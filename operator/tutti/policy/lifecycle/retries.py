"""When a retry may begin: after its backoff, and within the cluster's rate limit."""

import math
import zlib
from collections import defaultdict

from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.phases import Phase, Stage
from tutti.policy.backoff import doubled
from tutti.policy.lifecycle.context import StepContext

LONGEST_BACKOFF = 600.0
JITTER = 0.2
_BURST_SECONDS = 30.0


def jitter(*seed: object) -> float:
    """A number from 0 to 1, the same for the same seed, so that a step can be repeated."""
    return zlib.crc32(repr(seed).encode()) / 2**32


def backoff(gang: Gang, retries: int, attempt: int | None = None) -> float:
    """The wait before retry number `retries`, counted from 1. It follows `attempt`, or the current one."""
    seconds = doubled(parse_duration(gang.spec.backoff), retries - 1)
    return min(seconds * (1 + JITTER * jitter(gang.uid, attempt or gang.status.attempt)), LONGEST_BACKOFF)


class RestartLimiter:
    """Limits the cluster's retries per minute: time is cut into windows, each of a few gangs' retries."""

    def __init__(self, per_minute: float) -> None:
        self._per_window = max(1, math.floor(per_minute * _BURST_SECONDS / 60))
        self.window_seconds = 60 * self._per_window / per_minute
        self._reserved: defaultdict[int, set[str]] = defaultdict(set)
        self._waiting: dict[str, float] = {}
        """By gang UID: the time of a retry that has not begun."""
        self.complete_from = math.inf
        """From when all slots are known: a new leader learns of them by stepping every gang once."""

    def reserve(self, gang: Gang, earliest: float, now: float) -> float:
        """The first time from `earliest` on at which the gang's next attempt may begin."""
        for past in [window for window in self._reserved if window < self._window_of(now)]:
            del self._reserved[past]
        self.release(gang.uid)
        first = window = self._window_of(earliest)
        while len(self._reserved[window]) >= self._per_window:
            window += 1
        at = earliest if window == first else (window + jitter(gang.uid, window)) * self.window_seconds
        self._take(gang.uid, at)
        return at

    def has_slot(self, earliest: float, before: float) -> bool:
        """Whether a window from that of `earliest` up to, and without, that of `before` has room."""
        windows = range(self._window_of(earliest), self._window_of(before))
        return any(len(self._reserved.get(window, ())) < self._per_window for window in windows)

    def observe(self, gang: Gang, now: float) -> None:
        """Follow the stored `retryAt`, which an earlier leader may have set or a user may have ended."""
        self.complete_from = min(self.complete_from, now + 1)
        at, known = None if gang.being_removed else gang.status.retry_at, self._waiting.get(gang.uid)
        if at is not None:
            self.release(gang.uid)
            self._take(gang.uid, at)
        elif known is not None and known <= now:
            del self._waiting[gang.uid]  # The retry has begun, and goes on counting in its window.
        elif gang.status.phase is not Phase.RELEASING or gang.being_removed:
            self.release(gang.uid)

    def release(self, uid: str) -> None:
        """Give up the slot of a retry that has not begun."""
        if (at := self._waiting.pop(uid, None)) is not None:
            self._reserved.get(self._window_of(at), set()).discard(uid)

    def _take(self, uid: str, at: float) -> None:
        self._waiting[uid] = at
        self._reserved[self._window_of(at)].add(uid)

    def _window_of(self, at: float) -> int:
        return int(at // self.window_seconds)


def move_up(context: StepContext, limiter: RestartLimiter) -> None:
    """Give a retry that the limit has put off an earlier slot, if another gang has given one up."""
    status, now = context.status, context.now
    if status.retry_at is None or not (released := status.timeline[-2:-1]):
        return
    # A gang that has given up its pods while waiting has a backoff of its own, and no release just before.
    if released[0].stage is not Stage.RELEASED or released[0].at != status.timeline[-1].at:
        return
    if not context.is_past(limiter.complete_from):
        return
    earliest = max(now, released[0].at + backoff(context.gang, status.retries, released[0].attempt))
    if limiter.has_slot(earliest, status.retry_at):
        context.set(retry_at=limiter.reserve(context.gang, earliest, now))
    if status.retry_at > earliest + limiter.window_seconds:
        context.is_past(now + limiter.window_seconds)
