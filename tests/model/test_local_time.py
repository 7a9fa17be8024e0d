"""Budget periods and borrowing windows, across midnight and changes of daylight saving time."""

import math

import pytest

from tutti.model.local_time import budget_period, is_time_zone, open_spans
from tutti.model.queue_rules import BorrowingWindow, Budget
from tutti.model.raw import format_time, parse_time

BERLIN = "Europe/Berlin"


def first_span(at, *windows):
    span = open_spans([BorrowingWindow.model_validate(each) for each in windows], parse_time(at))[0]
    return format_time(span.start), span.end if span.end == math.inf else format_time(span.end)


@pytest.mark.parametrize(
    ("period", "zone", "at", "begins", "ends"),
    [
        ("Day", "UTC", "2027-01-15T00:00:00Z", "2027-01-15T00:00:00Z", "2027-01-16T00:00:00Z"),
        ("Day", BERLIN, "2027-03-28T12:00:00Z", "2027-03-27T23:00:00Z", "2027-03-28T22:00:00Z"),
        ("Week", BERLIN, "2027-10-31T22:59:59Z", "2027-10-24T22:00:00Z", "2027-10-31T23:00:00Z"),
        ("Month", "Asia/Tokyo", "2026-12-31T15:00:00Z", "2026-12-31T15:00:00Z", "2027-01-31T15:00:00Z"),
        ("Month", "UTC", "2028-02-29T23:00:00Z", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"),
        # Here the clocks skip midnight itself.
        ("Day", "America/Havana", "2027-03-14T12:00:00Z", "2027-03-14T05:00:00Z", "2027-03-15T04:00:00Z"),
    ],
)
def test_a_period_runs_from_local_midnight_to_local_midnight(period, zone, at, begins, ends):
    span = budget_period(Budget(gpu_hours=1, period=period, time_zone=zone), parse_time(at))
    assert (format_time(span.start), format_time(span.end)) == (begins, ends)


def test_a_window_across_midnight_belongs_to_the_day_on_which_it_opens():
    friday_night = {"days": ["Fri"], "from": "22:00", "to": "06:00"}
    assert first_span("2027-01-16T05:59:00Z", friday_night) == (
        "2027-01-15T22:00:00Z",
        "2027-01-16T06:00:00Z",
    )
    assert first_span("2027-01-16T06:00:00Z", friday_night)[0] == "2027-01-22T22:00:00Z"


def test_a_night_is_an_hour_shorter_or_longer_when_the_clocks_change():
    night = {"from": "22:00", "to": "06:00", "timeZone": BERLIN}
    assert first_span("2027-03-28T00:00:00Z", night) == ("2027-03-27T21:00:00Z", "2027-03-28T04:00:00Z")
    assert first_span("2027-10-31T00:00:00Z", night) == ("2027-10-30T20:00:00Z", "2027-10-31T05:00:00Z")


def test_a_time_that_is_skipped_or_repeated_still_closes_the_window():
    early = {"from": "01:00", "to": "02:30", "timeZone": BERLIN}
    assert first_span("2027-03-28T00:00:00Z", early) == ("2027-03-28T00:00:00Z", "2027-03-28T01:30:00Z")
    assert first_span("2027-10-30T23:00:00Z", early) == ("2027-10-30T23:00:00Z", "2027-10-31T00:30:00Z")


def test_windows_that_touch_are_one():
    nights, weekend = {"from": "20:00", "to": "8:00"}, {"days": ["Sat", "Sun"]}
    assert first_span("2027-01-15T21:00:00Z", nights, weekend) == (
        "2027-01-15T20:00:00Z",
        "2027-01-18T08:00:00Z",
    )
    assert first_span("2027-01-15T21:00:00Z", {"from": "09:00", "to": "09:00"})[1] == math.inf


def test_only_names_of_the_database_are_time_zones():
    names = ["UTC", BERLIN, "Mars/Olympus", "Europe", "../etc/passwd", ""]
    assert [name for name in names if is_time_zone(name)] == ["UTC", BERLIN]
