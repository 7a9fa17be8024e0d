"""`tutti report` and `tutti history`. Their work is imported when they run."""

import math
import time
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from tutti.cli.common import (
    AllNamespaces,
    Context,
    Format,
    Kubeconfig,
    Namespace,
    Output,
    scope,
    with_cluster,
)

if TYPE_CHECKING:
    from tutti.cluster.client import Client

Since = Annotated[
    str | None,
    typer.Option(
        metavar="T", help="A date, a month (2026-11), a time or an age (7d). Default: all there is."
    ),
]
Until = Annotated[
    str | None,
    typer.Option(metavar="T", help="Likewise. A date or month means its start, in UTC. Default: now."),
]
QueueName = Annotated[str | None, typer.Option("--queue", metavar="NAME", help="Only this queue.")]


class ReportFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"
    HTML = "html"


def report(
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    since: Since = None,
    until: Until = None,
    queue: QueueName = None,
    rate: Annotated[
        list[str] | None,
        typer.Option(metavar="[MODEL=]PRICE", help="The price of one GPU-hour, in any currency. Repeatable."),
    ] = None,
    output: Annotated[
        ReportFormat | None, typer.Option("--output", "-o", help="Print this instead of tables.")
    ] = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Add up held, useful, stranded and lost GPU-hours.

    They are given by queue, cost centre, namespace, submitter, GPU model and job, deleted gangs included.

    Examples:
      tutti report -A --since 7d --rate 2.50 --rate H100=4
      tutti report -A --since 2026-11 --until 2026-12 -o csv > november.csv
      tutti report -A -o html > report.html
    """
    from tutti.cli import output as terminal
    from tutti.cli.report import data, options, tables
    from tutti.cli.report.source import find_records
    from tutti.model.history.records import Selection, UsageRecord
    from tutti.model.history.roll_up import DAY
    from tutti.policy.explaining.gpu_time import GpuTimeReport
    from tutti.policy.lifecycle.records import usage_records

    rates = options.read_rates(rate or ())
    start, end = options.read_period(since, until, time.time())
    # A summary knows only whole days, and a short period's trend is by the hour.
    summary = output in (None, ReportFormat.HTML) and (end or time.time()) - (start or 0) > 2 * DAY

    async def read(client: "Client") -> GpuTimeReport:
        where = scope(client, namespace, all_namespaces)
        selection = Selection(start or 0, math.inf if end is None else end, where, queue and queue.lower())
        found = await find_records(
            client, UsageRecord, selection, lambda group: usage_records(group, time.time()), summary=summary
        )
        # The operator's clock may be ahead of this one.
        latest = max((time.time(), *(record.end for record in found.records if record.uid)))
        return GpuTimeReport(
            found.records, start, max(start or 0, min(selection.until, latest)), where, rates, found.gaps
        )

    gpu_time = with_cluster(kubeconfig, context, read)
    match output:
        case None:
            return tables.show(gpu_time)
        case ReportFormat.CSV:
            terminal.write(data.as_csv(gpu_time))
        case ReportFormat.HTML:
            from tutti.cli.report import page

            terminal.write(page.as_html(gpu_time))
        case _:
            terminal.emit(data.as_data(gpu_time), Format(output))
    for remark in tables.remarks(gpu_time):
        terminal.note(f"warning: {remark}")
    return None


def history(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Only this gang, and those evicted for it.")
    ] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    since: Since = None,
    until: Until = None,
    queue: QueueName = None,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List who submitted what, and who evicted whom and why.

    Deleted gangs are included.

    Examples:
      tutti history train
      tutti history -A --since 7d --queue research
    """
    from tutti.cli.output import emit, note
    from tutti.cli.report import decisions, options
    from tutti.cli.report.source import find_records
    from tutti.model.history.records import DecisionRecord, Found, Selection
    from tutti.policy.lifecycle.records import decision_records

    start, end = options.read_period(since, until, time.time())
    its_namespace, _, gang = (name or "").strip().lower().rpartition("/")

    async def read(client: "Client") -> tuple[Found[DecisionRecord], str | None]:
        where = its_namespace or scope(client, namespace, all_namespaces)
        period = start or 0, math.inf if end is None else end
        selection = Selection(*period, where, queue and queue.lower(), gang or None)
        return await find_records(client, DecisionRecord, selection, decision_records), where

    found, where = with_cluster(kubeconfig, context, read)
    if output:
        emit(decisions.as_data(found), output)
    else:
        decisions.show(found, f"{gang or 'any gang'} in {f'namespace {where}' if where else 'any namespace'}")
    for gap in found.gaps:
        note(f"warning: This history is incomplete. {gap}")
