"""The report for programs and for spreadsheets."""

import csv
import io

from pydantic.alias_generators import to_camel

from tutti.cli.output import clean
from tutti.cli.report.tables import TITLES, remarks
from tutti.model.history.records import DELETED
from tutti.model.phases import FINISHED
from tutti.model.raw import Json, format_time
from tutti.policy.explaining.gpu_time import GpuTimeReport, Job, Total

ROLLED_UP = "(rolled up)"
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
# Spreadsheets refer to columns by position, so any new one goes after these.
_COLUMNS = (
    *("namespace", "name", "queue", "costCenter", "phase", "attempts", "created", "finished"),
    *("usefulGpuHours", "strandedGpuHours", "lostGpuHours", "cost", "wastedCost", "waitedSeconds"),
    *("periodStart", "periodEnd", "heldGpuHours", "submitter", "gpuModel", "uid", "jobs"),
    *("stalledGpuHours", "idleGpuHours", "goodput"),
)


def as_data(report: GpuTimeReport) -> Json:
    def summed(total: Total) -> Json:
        return {
            **_amounts(total, report),
            "jobs": total.jobs,
            "completedJobs": total.completed,
            "medianWaitSeconds": round(total.median_wait, 1),
            "longestWaitSeconds": round(total.longest_wait, 1),
        }

    groupings = {
        f"{to_camel(name)}s": [{to_camel(name): t.name or None, **summed(t)} for t in report.by(name)]
        for name in TITLES
    }
    return {
        **_period(report),
        "namespace": report.namespace,
        "rate": report.rates.default,
        "ratesByModel": dict(report.rates.by_model),
        "complete": not report.gaps,
        "note": " ".join(remarks(report)),
        "total": summed(report.total),
        **groupings,
        "trend": [{"start": format_time(at), **_amounts(t, report)} for at, t in report.trend().items()],
        "jobs": [_job(job, report) for job in report.jobs()],
    }


def as_csv(report: GpuTimeReport) -> str:
    """One row for each job, so that a spreadsheet can add them up any way."""
    amounts, period = _amounts(report.total, report), _period(report)
    columns = [name for name in _COLUMNS if report.rates or name not in ("cost", "wastedCost")]
    columns += [name for name in amounts if name not in columns]
    out = io.StringIO()
    # Quoting all text keeps it in one cell in a spreadsheet that splits at semicolons.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    for job in report.jobs():
        values = map((_job(job, report) | period).__getitem__, columns)
        writer.writerow([_as_text(value) if isinstance(value, str) else value for value in values])
    return out.getvalue()


def _as_text(value: str) -> str:
    text = clean(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def _period(report: GpuTimeReport) -> Json:
    return {"periodStart": format_time(report.start), "periodEnd": format_time(report.end)}


def _amounts(total: Total, report: GpuTimeReport) -> Json:
    amounts = {f"{kind}GpuHours": hours for kind, hours in ({"held": total.held} | total.by_kind()).items()}
    if report.rates:
        amounts |= {"cost": total.cost, "wastedCost": total.wasted_cost}
    rounded = {key: round(float(value), 4) for key, value in amounts.items()}
    return rounded | {
        "idleGpuHours": round(total.idle, 4),
        "goodput": total.goodput and round(total.goodput, 4),
    }


def _job(job: Job, report: GpuTimeReport) -> Json:
    record, last = job.record, job.total.gangs.get(job.record.uid)
    ended = last and (last.phase in FINISHED or last.phase == DELETED)
    return {
        "namespace": record.namespace,
        "name": record.gang or ROLLED_UP,
        "uid": record.uid or None,
        "queue": record.queue,
        "costCenter": record.cost_center or None,
        "submitter": record.submitter or None,
        "gpuModel": " + ".join(sorted(filter(None, job.gpu_models))) or None,
        "jobs": 1 if last else job.total.jobs,
        "phase": last and last.phase,
        "attempts": last and last.attempt,
        "created": last and format_time(last.created),
        "finished": format_time(last.end) if last and ended else None,
        **_amounts(job.total, report),
        "waitedSeconds": round(last.waited if last else job.total.longest_wait, 1),
    }
