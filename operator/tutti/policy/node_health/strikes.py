"""How much a node's strikes weigh as they fade."""

import math
from collections.abc import Iterable

from tutti.model.node_health import Strike
from tutti.model.wording import plural

HALF_LIFE_SECONDS = 3 * 86400.0
FORGOTTEN_SECONDS = 14 * 86400.0
# One gang's failure is not enough, and two are for 30 hours. So is one repair: in a public trace, 22 % of
# repaired nodes fail again within a day.
SUSPECT_SCORE = 1.5
_FAILURE, _REPAIR = 1.0, 2.0


def score(strikes: Iterable[Strike], now: float) -> float:
    return sum(
        (_FAILURE if strike.gang_uid else _REPAIR)
        * math.pow(0.5, max(0.0, now - strike.at) / HALF_LIFE_SECONDS)
        for strike in strikes
    )


def next_change(strikes: tuple[Strike, ...], now: float) -> float:
    """When the strikes cease to make the node suspect, or else when the first of them is forgotten."""
    forgotten = min((strike.at for strike in strikes), default=math.inf) + FORGOTTEN_SECONDS
    if (total := score(strikes, now)) < SUSPECT_SCORE:
        return forgotten
    return min(forgotten, now + HALF_LIFE_SECONDS * math.log2(total / SUSPECT_SCORE) + 1)


def describe(strikes: tuple[Strike, ...]) -> str:
    """In words, for tenants too, so without the names of gangs."""
    failures = sum(bool(strike.gang_uid) for strike in strikes)
    repairs = [strike.cause for strike in strikes if not strike.gang_uid]
    parts = [f"{plural(failures, 'gang')} failed there"] if failures else []
    return "; ".join(parts + ([f"it has recovered from a fault ({repairs[-1]})"] if repairs else []))
