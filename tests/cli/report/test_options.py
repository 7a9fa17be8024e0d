"""Periods and rates, as people type them."""

import pytest

from tests.support.commands import invoke
from tutti.cli.report.options import read_period, read_rates
from tutti.model.raw import format_time, parse_time

NOW = parse_time("2026-12-29T12:00:00Z")


@pytest.mark.parametrize(
    ("since", "until", "start", "end"),
    [
        ("2026-11", "2026-12", "2026-11-01T00:00", "2026-12-01T00:00"),
        ("2026-02", " 2026-2 ", "2026-02-01T00:00", "2026-03-01T00:00"),
        ("2026-12-31", "2026-12-31", "2026-12-31T00:00", "2027-01-01T00:00"),
        ("2026-11-05t09:30:00z", "2026-11-05 12:30:00+02:00", "2026-11-05T09:30", "2026-11-05T10:30"),
        ("1W", "1d12h", "2026-12-22T12:00", "2026-12-28T00:00"),
        ("99999d", "90m", "1970-01-01T00:00", "2026-12-29T10:30"),
    ],
)
def test_periods(since, until, start, end):
    assert [format_time(each)[:16] for each in read_period(since, until, NOW)] == [start, end]


@pytest.mark.parametrize("command", ["report", "history"])
@pytest.mark.parametrize(
    "flags",
    [
        *(
            ["--since", text]
            for text in ("yesterday", "2026-13", "2026-02-30", "11/05/2026", "7", "", "9" * 5000 + "d")
        ),
        ["--since=-7d"],
        ["--since", "9999-12"],
        ["--since", "9000-01-01"],
        ["--since", "1d", "--until", "7d"],
        ["--since", "1d", "--until", "1d"],
        ["--since", "2026-12", "--until", "2026-11"],
    ],
    ids=lambda flags: " ".join(flags)[:40],
)
def test_a_bad_period_is_refused_with_an_example(command, flags):
    assert "2026-11" in invoke(command, *flags, code=2).err.partition(";")[2]


def test_rates():
    rates = read_rates(["1", " H100 = 4.5 ", "2"])
    assert (rates.default, rates.by_model) == (2, {"H100": 4.5})
    for text in ("H100", "H100=", "H100=2,50", "$2"):
        assert "H100=2.50" in invoke("report", "--rate", text, code=2).err
