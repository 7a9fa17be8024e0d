"""The options and help of `tutti ui`."""

from typing import Annotated

import typer

from tutti.cli.commands.history import Rate
from tutti.cli.common import Context, GracePeriod, Kubeconfig, with_cluster
from tutti.runtime.settings import Settings


def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="Default: any free port.")
    ] = 0,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Only its gangs. Default: all if you may list them, or else the context's namespace.",
        ),
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Overrides -n.")] = False,
    rate: Rate = None,
    grace_period: GracePeriod = Settings.grace_period,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show GPUs, queues, gangs, reservations and costs in your browser.

    It prints an address on this machine, and serves a live, read-only page there until Ctrl-C. The page shows
    what your kubeconfig may read. Anybody on this machine who knows the address sees the same.

    Examples:
      tutti ui
      tutti ui --port 8080 --rate 2.50
      tutti ui -n ml
    """
    from tutti.cli.report.options import read_rates
    from tutti.cli.ui.command import run

    rates, where = rate or [], None if all_namespaces else namespace
    read_rates(rates)
    with_cluster(kubeconfig, context, lambda client: run(client, port, where, grace_period, rates))
