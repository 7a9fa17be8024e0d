"""When each level's borrowing windows are open."""

import math
from collections.abc import Sequence
from functools import reduce

from tutti.model.local_time import Span, open_spans
from tutti.policy.scheduling.amounts import (
    Amounts,
    beyond,
    has_devices,
    main_keys,
    main_resources,
    resource_of,
)
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import QueueConfigs

_DAY_SECONDS = 86400.0


class BorrowingWindows:
    """Outlives the cycles, and follows the clock when `advance` is called."""

    def __init__(self, configs: QueueConfigs) -> None:
        self._configs = configs
        self._levels: object = None
        self._spans: dict[str, list[Span]] = {}
        self._changes_at: dict[str, float] = {}
        self.due_at = math.inf
        """When the next window opens or closes."""

    def advance(self, now: float) -> bool:
        """Returns whether a window may have opened or closed since the last call."""
        if self._levels is self._configs.levels and now < self.due_at:
            return False
        if self._levels is not self._configs.levels:
            self._levels, self._spans, self._changes_at = self._configs.levels, {}, {}
        for level in self._configs.levels.with_windows:
            if self._changes_at.get(level.name, now) <= now:
                spans = self._spans[level.name] = open_spans(level.windows, now)
                times = (at for span in spans for at in span if now < at < math.inf)
                self._changes_at[level.name] = next(times, now + _DAY_SECONDS)
        self.due_at = min(self._changes_at.values(), default=math.inf)
        return bool(self._spans)

    def spans(self, level: Level) -> list[Span]:
        """The window that is open now, if one is, and those of the next two weeks."""
        return self._spans.get(level.name, [])

    def shared_spans(self, levels: Sequence[Level]) -> list[Span]:
        """When the windows of all these levels are open, in order. There must be at least one level."""
        return reduce(_overlaps, map(self.spans, levels))

    def open_until(self, level: Level, now: float) -> float:
        """When the level must be back within its guarantee. It is `now` while its windows are closed."""
        if not level.windows:
            return math.inf
        return next((span.end for span in self.spans(level)[:1] if span.start <= now), now)


def _overlaps(some: list[Span], others: list[Span]) -> list[Span]:
    return [
        Span(max(one.start, other.start), min(one.end, other.end))
        for one in some
        for other in others
        if one.start < other.end and other.start < one.end
    ]


def borrowed(level: Level, used: Amounts, part: Amounts) -> dict[str, int]:
    """What the level holds beyond its guarantee, of what one gang uses. `used` includes that `part`.

    All of a gang is borrowed if nothing is guaranteed of what it competes for. The exception is a gang
    without devices in a queue that is guaranteed only devices.
    """
    keys = main_keys(part)
    if not any(key in level.promised for key in keys) and (has_devices(part) or not level.promised):
        return {key: used[key] for key in keys if key == resource_of(key)}
    return beyond({key: used[key] for key in part if key in level.promised}, level.promised)


def is_off_flavor(level: Level, usage: Amounts) -> bool:
    """True if the level is guaranteed a main resource only on flavors, and some of `usage` lies elsewhere."""
    return any(
        name in level.promised and name not in level.guaranteed and not level.flavors_holding(name, usage)
        for name in main_resources(usage)
    )
