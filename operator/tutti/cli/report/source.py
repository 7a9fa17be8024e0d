"""Gets a command's records: the stored ones, brought up to date by the PodGroups that exist."""

import math
import time
from collections.abc import Callable, Iterable

from tutti.cluster.client import Client
from tutti.cluster.history.reading import read
from tutti.model.group import PodGroup
from tutti.model.history.ordinary_pods import counted_until
from tutti.model.history.records import ORDINARY_PODS, DecisionRecord, Found, Selection, UsageRecord
from tutti.model.history.roll_up import DAY
from tutti.policy.explaining.gpu_time import GpuTimeReport, Rates
from tutti.policy.lifecycle.records import decision_records, usage_records
from tutti.runtime.history.recorder import RECOUNT_SECONDS

Period = tuple[float | None, float | None]
"""A start and an end. None is the oldest record, or now."""


def select(period: Period, namespace: str | None, queue: str | None, gang: str | None = None) -> Selection:
    start, end = period
    return Selection(start or 0, math.inf if end is None else end, namespace, queue and queue.lower(), gang)


async def find_decisions(
    client: Client, groups: Iterable[PodGroup], selection: Selection
) -> Found[DecisionRecord]:
    live = [record for group in groups for record in decision_records(group)]
    return await read(client, DecisionRecord, selection, live)


async def find_gpu_time(
    client: Client,
    groups: Iterable[PodGroup],
    period: Period,
    namespace: str | None,
    queue: str | None,
    rates: Rates,
    *,
    every_job: bool,
    keep: Callable[[UsageRecord], bool] = lambda _: True,
) -> GpuTimeReport:
    """Without `every_job`, the operator may roll up the smaller jobs of a long period."""
    (start, end), selection = period, select(period, namespace, queue)
    # A summary knows only whole days, and a short period's trend is by the hour.
    summary = not every_job and (end or time.time()) - (start or 0) > 2 * DAY
    live = [record for group in groups for record in usage_records(group, time.time())]
    found = await read(client, UsageRecord, selection, live, summary=summary)
    records = [up_to_date(record, time.time()) for record in found.records if keep(record)]
    # The operator's clock may be ahead of this one. A waiting gang's record is a single moment, and a
    # period leaves out its own end.
    latest = math.nextafter(max((time.time(), *(record.end for record in records if record.uid))), math.inf)
    until = max(start or 0, min(selection.until, latest))
    return GpuTimeReport(records, start, until, namespace, rates, found.gaps)


def up_to_date(record: UsageRecord, now: float) -> UsageRecord:
    """Ordinary pods have no PodGroup. They hold what their open record says until its next version is due."""
    if record.gang != ORDINARY_PODS or not record.open:
        return record
    return counted_until(record, min(now, record.end + RECOUNT_SECONDS))
