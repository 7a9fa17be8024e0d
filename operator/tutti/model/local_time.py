"""Budget periods and borrowing windows, which follow the clocks of a time zone, as instants.

A local time that daylight saving time skips is read as if the clocks had not changed yet, so 02:30 is 03:30.
One that occurs twice is its first occurrence.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tutti.model.queue_rules import BorrowingWindow, Budget, Period, Weekday

_WEEK_SECONDS = 7 * 86400


class Span(NamedTuple):
    start: float
    end: float


def is_time_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


def budget_period(budget: Budget, at: float) -> Span:
    """The period that this instant lies in."""
    zone = ZoneInfo(budget.time_zone)
    today = datetime.fromtimestamp(at, zone).date()
    match budget.period:
        case Period.DAY:
            first, following = today, today + timedelta(1)
        case Period.WEEK:
            first = today - timedelta(today.weekday())
            following = first + timedelta(7)
        case Period.MONTH:
            first = today.replace(day=1)
            following = (first + timedelta(31)).replace(day=1)
    return Span(_instant(first, timedelta(), zone), _instant(following, timedelta(), zone))


def open_spans(windows: Sequence[BorrowingWindow], at: float) -> list[Span]:
    """When any of the windows is open in the two weeks from `at`, in order, with those that touch joined.

    Windows that never close give one span without an end.
    """
    joined: list[Span] = []
    for span in sorted(span for window in windows for span in _openings(window, at) if span.end > at):
        if joined and span.start <= joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    if joined and joined[0].start <= at and joined[0].end > at + 2 * _WEEK_SECONDS:
        return [Span(joined[0].start, math.inf)]
    return joined


def _openings(window: BorrowingWindow, at: float) -> Iterator[Span]:
    zone, opens, closes = (
        ZoneInfo(window.time_zone),
        _since_midnight(window.from_),
        _since_midnight(window.to),
    )
    closes += timedelta(1 if closes <= opens else 0)
    today, weekdays = datetime.fromtimestamp(at, zone).date(), list(Weekday)
    for day in (today + timedelta(days) for days in range(-2, 16)):
        if window.days is None or weekdays[day.weekday()] in window.days:
            span = Span(_instant(day, opens, zone), _instant(day, closes, zone))
            if span.start < span.end:
                yield span


def _since_midnight(text: str) -> timedelta:
    hours, minutes = text.split(":")
    return timedelta(hours=int(hours), minutes=int(minutes))


def _instant(day: date, on_the_clock: timedelta, zone: ZoneInfo) -> float:
    return (datetime.combine(day, time(), zone) + on_the_clock).timestamp()
