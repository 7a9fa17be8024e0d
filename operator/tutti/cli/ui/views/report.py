"""Goodput, cost and evictions of a period: `tutti report`, with the evictions from `tutti history`."""

import asyncio
import re
from collections import Counter

from aiohttp import web

from tutti.cli.common import Problem
from tutti.cli.report import options
from tutti.cli.report.data import as_csv
from tutti.cli.report.decisions import describe, in_order
from tutti.cli.report.page import body_values
from tutti.cli.report.source import Period, find_decisions, find_gpu_time, select
from tutti.cli.ui.visit import Page, Visit
from tutti.model.history.records import UsageRecord
from tutti.model.history.roll_up import labels_of
from tutti.model.history.status import Action
from tutti.policy.explaining.gpu_time import GpuTimeReport

REPORT_SECONDS = 60.0
DEFAULT_SINCE = "7d"
_FIELDS = ("since", "until", "namespace", "queue", "rate", "q")


async def period(visit: Visit) -> Page:
    key = ("report", *(visit.get(name, "?") for name in _FIELDS))
    values = {
        "answer": await visit.site.answers.get(key, REPORT_SECONDS, lambda: _read(visit)),
        "since": visit.get("since") or DEFAULT_SINCE,
        "rate": _rates(visit),
        "describe": describe,
    }
    return Page("report.html", "Report", values)


async def spreadsheet(visit: Visit) -> web.Response:
    report = await _gpu_time(visit, every_job=True)
    headers = {"Content-Disposition": "attachment; filename=gpu-time.csv"}
    return web.Response(
        text=await asyncio.to_thread(as_csv, report), content_type="text/csv", headers=headers
    )


async def _read(visit: Visit) -> dict[str, object]:
    report = await _gpu_time(visit, every_job=bool(visit.get("q")))
    groups = await visit.site.state.read(lambda snapshot: snapshot.pod_groups)
    selection = select(_period(visit), _namespace(visit), visit.get("queue") or None)
    found = await find_decisions(visit.site.client, groups, selection)
    evictions = [
        each
        for each in in_order(found.records)[::-1]
        if each.action in (Action.EVICTED, Action.MEMBER_EVICTED)
        and visit.finds(f"{each.namespace}/{each.gang}", each.queue, describe(each))
    ]
    return await asyncio.to_thread(body_values, report) | {
        "evictions": evictions,
        "causes": Counter(each.cause or each.action for each in evictions).most_common(),
        "eviction_gaps": [gap for gap in found.gaps if gap not in report.gaps],
    }


async def _gpu_time(visit: Visit, *, every_job: bool) -> GpuTimeReport:
    def keep(record: UsageRecord) -> bool:
        return visit.finds(f"{record.namespace}/{record.gang}", *labels_of(record))

    if re.search("[0-9],[0-9]", _rates(visit)):
        raise Problem(
            "a price has a comma in it", "use a decimal point, and a comma and a space between prices"
        )
    rates = options.read_rates([each for each in _rates(visit).split(",") if each.strip()])
    groups = await visit.site.state.read(lambda snapshot: snapshot.pod_groups)
    where = (_period(visit), _namespace(visit), visit.get("queue") or None)
    return await find_gpu_time(visit.site.client, groups, *where, rates, every_job=every_job, keep=keep)


def _period(visit: Visit) -> Period:
    return options.read_period(visit.get("since") or DEFAULT_SINCE, visit.get("until") or None, visit.now)


def _namespace(visit: Visit) -> str | None:
    return visit.site.state.namespace or visit.get("namespace").lower() or None


def _rates(visit: Visit) -> str:
    return visit.get("rate", ", ".join(visit.site.rates))
