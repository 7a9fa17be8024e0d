"""Reads `--since`, `--until` and `--rate`."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tutti.cli.common import Problem
from tutti.model.annotations import quote
from tutti.model.duration import parse_age
from tutti.model.raw import format_time, parse_time
from tutti.policy.explaining.gpu_time import Rates

_FORMS = "write a date (2026-11-05), a month (2026-11), a time (2026-11-05T09:30:00Z) or an age (7d, 12h)"
_CALENDAR = re.compile(r"([0-9]{4})-([0-9]{1,2})(?:-([0-9]{1,2}))?")


def read_period(since: str | None, until: str | None, now: float) -> tuple[float | None, float | None]:
    """A day or month stands for its start in UTC, unless both ends name the same one: then for all of it."""
    first = None if since is None else _span("--since", since, now)
    last = None if until is None else _span("--until", until, now)
    start, end = first and first[0], last and last[first == last]
    if start is not None and start >= (now if end is None else end):
        ending = "now" if end is None else format_time(end)
        raise Problem(
            f"the period must begin before it ends, and this one is from {format_time(start)} to {ending}",
            "write it like --since 2026-11 --until 2026-12, or --since 7d --until 1d",
        )
    return start, end


def _span(flag: str, given: str, now: float) -> tuple[float, float]:
    text = given.strip()
    try:
        if found := _CALENDAR.fullmatch(text):
            start = datetime(int(found[1]), int(found[2]), int(found[3] or 1), tzinfo=UTC)
            end = start + timedelta(1) if found[3] else (start + timedelta(31)).replace(day=1)
            return max(0.0, start.timestamp()), end.timestamp()
        moment = parse_time(text.upper()) if _CALENDAR.match(text) else now - parse_age(text)
    except (ValueError, OverflowError):
        raise Problem(f"{flag} {quote(given)} is not a time", _FORMS) from None
    return max(0.0, moment), moment


def read_rates(given: Sequence[str]) -> Rates:
    prices = {}
    for text in given:
        model, _, number = text.rpartition("=")
        try:
            price = float(number)
        except ValueError:
            price = math.nan
        if not 0 <= price <= 1e9:
            fix = "give --rate as a number such as 2.50, or with a GPU model, such as H100=2.50"
            raise Problem(f"{quote(number)} cannot be a price", fix)
        prices[model.strip()] = price
    return Rates(prices.pop("", None), prices)
