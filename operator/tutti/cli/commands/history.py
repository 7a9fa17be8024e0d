"""`tutti report` and `tutti history`. Their work is imported when they run."""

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
    list_groups,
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
Rate = Annotated[
    list[str] | None,
    typer.Option(metavar="[MODEL=]PRICE", help="The price of one GPU-hour, in any currency. Repeatable."),
]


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
    rate: Rate = None,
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
    from tutti.cli.report.source import find_gpu_time
    from tutti.policy.explaining.gpu_time import GpuTimeReport

    rates = options.read_rates(rate or ())
    period = options.read_period(since, until, time.time())
    every_job = output not in (None, ReportFormat.HTML)

    async def read(client: "Client") -> GpuTimeReport:
        where = scope(client, namespace, all_namespaces)
        groups = await list_groups(client, where)
        return await find_gpu_time(client, groups, period, where, queue, rates, every_job=every_job)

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
    from tutti.cli.report.source import find_decisions, select
    from tutti.model.history.records import DecisionRecord, Found

    period = options.read_period(since, until, time.time())
    its_namespace, _, gang = (name or "").strip().lower().rpartition("/")

    async def read(client: "Client") -> tuple[Found[DecisionRecord], str | None]:
        where = its_namespace or scope(client, namespace, all_namespaces)
        selection = select(period, where, queue, gang or None)
        return await find_decisions(client, await list_groups(client, where), selection), where

    found, where = with_cluster(kubeconfig, context, read)
    if output:
        emit(decisions.as_data(found), output)
    else:
        decisions.show(found, f"{gang or 'any gang'} in {f'namespace {where}' if where else 'any namespace'}")
    for gap in found.gaps:
        note(f"warning: This history is incomplete. {gap}")
