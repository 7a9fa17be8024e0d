"""When estimates are worked out, and which of them are written."""

import math
from collections.abc import Mapping

from tutti.model.phases import Phase
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.estimates.projection import Projection
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.world import World

# Each start and end takes a moment, and these add up. So an estimate is later than its projection by a few
# seconds and a part of the wait, and is left as it is while it is at most twice the longest margin later.
_LEAST_MARGIN_SECONDS = 5.0
_MARGIN_PER_SECOND = 0.01
_MOST_MARGIN_SECONDS = 60.0


def with_margin(start: float, now: float) -> float:
    margin = min(_LEAST_MARGIN_SECONDS + _MARGIN_PER_SECOND * (start - now), _MOST_MARGIN_SECONDS)
    return float(math.ceil(start + margin))


class Estimator:
    """Outlives the cycles. A projection follows a change, or an expected one that has not come."""

    def __init__(self, world: World, verdicts: VerdictThrottle) -> None:
        self._world, self._verdicts = world, verdicts
        self._published: dict[str, float] = {}
        for uid, gang in world.gangs.items():
            if gang.status.phase is Phase.PENDING and (start := gang.status.estimated_start):
                self._published[uid] = start
                verdicts.set_estimate(uid, start, None)
        self._seen: object = None
        self._paused_until = -math.inf
        self.due_at = math.inf
        """When the next projection is to be made."""

    def observe(self, version: object, now: float, *, any_pending: bool) -> None:
        """`version` differs whenever anything has changed that the scheduler's decisions rest on."""
        if version != self._seen and (any_pending or self._published):
            self.due_at = min(self.due_at, max(now + tuning.ESTIMATE_DELAY_SECONDS, self._paused_until))
        self._seen = version

    def forget_started(self, changed: set[str]) -> None:
        """An estimate is for one attempt, and must not show again if the gang is soon queued anew."""
        for uid in changed & self._published.keys():
            if (gang := self._world.gangs.get(uid)) and gang.status.phase is not Phase.PENDING:
                del self._published[uid]
                self._verdicts.set_estimate(uid, None, None)

    def publish(self, projection: Projection, now: float) -> None:
        """Set the verdicts that differ by enough, the earliest starts first."""
        self._paused_until = now + projection.spent * tuning.ESTIMATE_PAUSE_PER_STEP_SECONDS
        old, self._published = self._published, _estimates(projection.starts, self._published, now)
        for place, uid in enumerate(self._published | old):
            if (start := self._published.get(uid)) != old.get(uid) and uid in self._world.gangs:
                self._verdicts.set_estimate(uid, start, now + place * tuning.VERDICT_SECONDS_PER_PLACE)
        outdated_at = min(
            projection.first_event_at + _LEAST_MARGIN_SECONDS, *self._published.values(), math.inf
        )
        self.due_at = max(outdated_at, self._paused_until, now + tuning.ESTIMATE_DELAY_SECONDS)


def _estimates(starts: Mapping[str, float], old: Mapping[str, float], now: float) -> dict[str, float]:
    """A gang that could start now gets none: what keeps it is not something that the projection knows."""
    return {
        uid: old[uid]
        if start < old.get(uid, 0) <= start + 2 * _MOST_MARGIN_SECONDS
        else with_margin(start, now)
        for uid, start in starts.items()
        if start > now + tuning.REWORDING_SECONDS or now < old.get(uid, 0) <= now + 2 * _MOST_MARGIN_SECONDS
    }
