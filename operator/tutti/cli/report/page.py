"""The report as one HTML page that loads nothing and runs nothing."""

import math
from datetime import UTC, datetime

from tutti.cli.output import age
from tutti.cli.report import tables
from tutti.cli.templates import environment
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
    form = "%Y-%m-%d %H:00" if report.step == HOUR else "%Y-%m-%d"
    page = (
        environment(__package__)
        .get_template("page.html")
        .render(
            report=report,
            tables=tables,
            groupings={title: report.by(grouping) for grouping, title in tables.TITLES.items()},
            jobs=[job.total for job in report.jobs(JOBS_SHOWN)],
            waits=_waits(report.total),
            trend={
                f"{datetime.fromtimestamp(at, UTC):{form}}": total for at, total in report.trend().items()
            },
            step={HOUR: "hour", 24 * HOUR: "day"}.get(report.step, f"{report.step // (24 * HOUR)} days"),
            age=age,
        )
    )
    return page.lstrip().encode("ascii", "xmlcharrefreplace").decode()


def _waits(total: Total) -> dict[str, int]:
    counts = dict.fromkeys(_WAITS, 0)
    for seconds, count in total.waits.items():
        counts[next(label for label, limit in _WAITS.items() if seconds < limit)] += count
    return counts
