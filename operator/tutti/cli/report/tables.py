"""The report as rows: for the terminal, for a spreadsheet, and for programs."""

import csv
import io

from tutti.cli.output import age, clean, heading, plural, say, table
from tutti.model.raw import Json, format_time
from tutti.policy.explaining.gpu_time import GpuTimeReport, Total

JOBS_SHOWN = 20
NO_COST_CENTER = "(none)"
LEFT_OUT = "Gangs whose PodGroup has been deleted are not included."

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def coverage(report: GpuTimeReport) -> str:
    where = f"namespace {report.namespace}" if report.namespace else "all namespaces"
    if not report.total.accounts:
        return f"No gangs in {where} at {format_time(report.end)}."
    period = f"{format_time(report.start)} to {format_time(report.end)} ({age(report.end - report.start)})"
    return f"{plural(len(report.total.accounts), 'gang')} in {where}, from {period}."


def hours(value: float) -> str:
    return "<0.01" if 0 < value < 0.005 else f"{value:,.2f}"


def titles(report: GpuTimeReport, *, of_jobs: bool) -> list[str]:
    costs = ["Cost", "Wasted cost"] if report.rate is not None else []
    rest = (
        ["Waited", "Attempts", "Phase"] if of_jobs else ["Median wait", "Longest wait", "Jobs", "Completed"]
    )
    return ["Useful", "Stranded", "Lost", *costs, *rest]


def cells(total: Total, report: GpuTimeReport, *, of_jobs: bool) -> list[str]:
    rate = report.rate
    costs = [f"{total.allocated * rate:,.2f}", f"{total.wasted * rate:,.2f}"] if rate is not None else []
    if of_jobs:
        status = total.accounts[0].group.status
        rest = [age(total.longest_wait), str(status.attempt), status.phase]
    else:
        rest = [
            age(total.median_wait),
            age(total.longest_wait),
            str(len(total.accounts)),
            str(total.completed),
        ]
    return [hours(total.useful), hours(total.stranded), hours(total.lost), *costs, *rest]


def show(report: GpuTimeReport) -> None:
    say(coverage(report))
    say(LEFT_OUT)
    if not report.total.accounts:
        return
    jobs = report.by_job()
    for name, totals in (
        ("queue", [*report.by_queue(), Total("(total)", report.total.accounts)]),
        ("cost centre", report.by_cost_center()),
        ("job", jobs[:JOBS_SHOWN]),
    ):
        heading(f"GPU-hours by {name}")
        header = [title.upper().replace(" ", "-") for title in (name, *titles(report, of_jobs=name == "job"))]
        rows = [[t.name or NO_COST_CENTER, *cells(t, report, of_jobs=name == "job")] for t in totals]
        table(header, rows, right=" ".join(title for title in header[1:] if title != "PHASE"))
    if len(jobs) > JOBS_SHOWN:
        say(f"... and {plural(len(jobs) - JOBS_SHOWN, 'smaller job')}; -o csv lists them all.")
    say()
    say(
        (
            "Stranded: held by a gang below its minimum. Lost: work since the last checkpoint, at a restart.",
            "dim",
        )
    )


def as_data(report: GpuTimeReport) -> Json:
    def summed(total: Total) -> Json:
        return {
            **_amounts(total, report.rate),
            "jobs": len(total.accounts),
            "completedJobs": total.completed,
            "medianWaitSeconds": round(total.median_wait, 1),
            "longestWaitSeconds": round(total.longest_wait, 1),
        }

    return {
        **_period(report),
        "namespace": report.namespace,
        "rate": report.rate,
        "note": LEFT_OUT,
        "total": summed(report.total),
        "queues": [{"queue": total.name, **summed(total)} for total in report.by_queue()],
        "costCenters": [{"costCenter": t.name or None, **summed(t)} for t in report.by_cost_center()],
        "jobs": [_job(total, report.rate) for total in report.by_job()],
    }


def as_csv(report: GpuTimeReport) -> str:
    """One row for each job, so that a spreadsheet can add them up any way."""
    amounts = _amounts(report.total, report.rate)
    fields = ["namespace", "name", "queue", "costCenter", "phase", "attempts", "created", "finished"]
    out = io.StringIO()
    # Quoting all text keeps it in one cell in a spreadsheet that splits at semicolons.
    writer = csv.DictWriter(
        out, [*fields, *amounts, "waitedSeconds", *_period(report)], quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writeheader()
    for total in report.by_job():
        row = _job(total, report.rate) | _period(report)
        writer.writerow(
            {key: _as_text(value) if isinstance(value, str) else value for key, value in row.items()}
        )
    return out.getvalue()


def _as_text(value: str) -> str:
    text = clean(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def _period(report: GpuTimeReport) -> Json:
    return {"periodStart": format_time(report.start), "periodEnd": format_time(report.end)}


def _amounts(total: Total, rate: float | None) -> Json:
    amounts = {"usefulGpuHours": total.useful, "strandedGpuHours": total.stranded, "lostGpuHours": total.lost}
    if rate is not None:
        amounts |= {"cost": total.allocated * rate, "wastedCost": total.wasted * rate}
    return {key: round(value, 4) for key, value in amounts.items()}


def _job(total: Total, rate: float | None) -> Json:
    group = total.accounts[0].group
    finished = group.status.finished_at
    return {
        "namespace": group.namespace,
        "name": group.name,
        "queue": group.spec.queue,
        "costCenter": group.spec.cost_center,
        "phase": group.status.phase.value,
        "attempts": group.status.attempt,
        "created": format_time(group.created),
        "finished": format_time(finished) if finished else None,
        **_amounts(total, rate),
        "waitedSeconds": round(total.longest_wait, 1),
    }
