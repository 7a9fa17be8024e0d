"""The report as one HTML page that loads nothing and runs nothing."""

import math
from datetime import UTC, datetime

from tutti.cli.report import charts, tables
from tutti.cli.templates import render
from tutti.policy.explaining.gpu_time import HOUR, GpuTimeReport, Total

JOBS_SHOWN = 200
_WAITS = {
    "Under 1 minute": 60.0,
    "1 to 10 minutes": 600.0,
    "10 to 60 minutes": 3600.0,
    "1 to 8 hours": 8 * 3600.0,
    "8 hours or more": math.inf,
}


def as_html(report: GpuTimeReport) -> str:
    page = render("report/page.html", **body_values(report), link_to_gang=None)
    return page.lstrip().encode("ascii", "xmlcharrefreplace").decode()


def body_values(report: GpuTimeReport) -> dict[str, object]:
    """What `body.html` shows, here and in `tutti ui`."""
    step = {HOUR: "hour", 24 * HOUR: "day"}.get(report.step, f"{report.step // (24 * HOUR)} days")
    return {
        "report": report,
        "tables": tables,
        "groupings": {title: report.by(grouping) for grouping, title in tables.TITLES.items()},
        "jobs": [job.total for job in report.jobs(JOBS_SHOWN)],
        "waits": _waits(report.total),
        "trend": _trend(report, f"GPU-hours per {step}") if report.total.held else "",
        "step": step,
    }


def _trend(report: GpuTimeReport, title: str) -> str:
    form = "%m-%d %H:00" if report.step == HOUR else "%Y-%m-%d"
    steps = report.trend()
    labels = [f"{datetime.fromtimestamp(at, UTC):{form}}" for at in steps]
    series = {kind: [total.by_kind()[kind] for total in steps.values()] for kind in report.total.by_kind()}
    return charts.columns("trend", title, labels, series)


def _waits(total: Total) -> dict[str, int]:
    counts = dict.fromkeys(_WAITS, 0)
    for seconds, count in total.waits.items():
        counts[next(label for label, limit in _WAITS.items() if seconds < limit)] += count
    return counts
