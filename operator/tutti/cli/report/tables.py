"""The report as rows of text, and as tables in the terminal."""

from tutti.cli.output import age, heading, say, table
from tutti.model.history.records import WASTE
from tutti.model.raw import format_time
from tutti.policy.explaining.gpu_time import GpuTimeReport, Total

JOBS_SHOWN = 20
NO_NAME = "(none)"
TITLES = {
    "queue": "queue",
    "cost_center": "cost centre",
    "namespace": "namespace",
    "submitter": "submitter",
    "gpu_model": "GPU model",
}
MEANINGS = {
    "useful": "Held, and not wasted.",
    "stranded": "Held by gangs below their minimum.",
    "lost": "Work since the last checkpoint, at an eviction, a restart or a failure.",
    "stalled": "Held by gangs that had stopped sending heartbeats.",
    "awaiting": "Kept idle for gangs that awaited more nodes.",
    "goodput": "Useful time over time held.",
    "idle": "Held while telemetry showed the GPU idle. It may overlap the other kinds.",
}


def coverage(report: GpuTimeReport) -> str:
    where = f"namespace {report.namespace}" if report.namespace else "all namespaces"
    period = f"{format_time(report.start)} to {format_time(report.end)} ({age(report.end - report.start)})"
    if jobs := report.total.jobs:
        return f"{jobs:,} gang{'s' * (jobs != 1)} in {where}, from {period}."
    return f"No gangs in {where} " + (
        f"from {period}." if report.start < report.end else f"at {format_time(report.end)}."
    )


def remarks(report: GpuTimeReport) -> list[str]:
    incomplete = [f"This report is incomplete. {gap}" for gap in report.gaps]
    return [*incomplete, *report.rate_warnings()]


def hours(value: float) -> str:
    return "<0.01" if 0 < value < 0.005 else f"{value:,.2f}"


def goodput(total: Total) -> str:
    return "-" if total.goodput is None else f"{total.goodput:.1%}"


def titles(report: GpuTimeReport, *, of_jobs: bool) -> list[str]:
    costs = ["Cost", "Wasted cost"] if report.rates else []
    rest = (
        ["Waited", "Attempts", "Phase"] if of_jobs else ["Median wait", "Longest wait", "Jobs", "Completed"]
    )
    idle = ["Idle"] if report.total.idle else []
    return ["Held", "Useful", *map(str.title, WASTE), "Goodput", *idle, *costs, *rest]


def cells(total: Total, report: GpuTimeReport, *, of_jobs: bool) -> list[str]:
    costs = [f"{total.cost:,.2f}", f"{total.wasted_cost:,.2f}"] if report.rates else []
    if of_jobs:
        last = next(iter(total.gangs.values()), None)
        rest = [age(last.waited), str(last.attempt), last.phase] if last else ["-"] * 3
    else:
        rest = [age(total.median_wait), age(total.longest_wait), str(total.jobs), str(total.completed)]
    idle = [hours(total.idle)] if report.total.idle else []
    return [hours(total.held), *map(hours, total.by_kind().values()), goodput(total), *idle, *costs, *rest]


def show(report: GpuTimeReport) -> None:
    say(coverage(report))
    for remark in remarks(report):
        say((remark, "yellow"))
    if not report.total.jobs and not report.total.held:
        return
    groupings = {title: report.by(grouping) for grouping, title in TITLES.items()}
    groupings["queue"].append(report.total)
    if jobs := report.jobs(JOBS_SHOWN):
        groupings["job"] = [job.total for job in jobs]
    for name, totals in groupings.items():
        heading(f"GPU-hours by {name}")
        header = [title.upper().replace(" ", "-") for title in (name, *titles(report, of_jobs=name == "job"))]
        rows = [[t.name or NO_NAME, *cells(t, report, of_jobs=name == "job")] for t in totals]
        table(header, rows, right=" ".join(title for title in header[1:] if title != "PHASE"))
    if (more := report.total.jobs - sum(job.total.jobs for job in jobs)) > 0:
        say(f"... and {more:,} more; -o csv adds up to the total.")
    say()
    for kind in (*WASTE, "goodput", *(["idle"] if report.total.idle else [])):
        say((f"{kind.title()}: {MEANINGS[kind]}", "dim"))
