"""The options and help of `tutti scan`."""

import typer

from tutti.cli.commands.cluster import NO
from tutti.cli.common import (
    AllNamespaces,
    Context,
    GracePeriod,
    Kubeconfig,
    Namespace,
    Output,
    scope,
    with_cluster,
)
from tutti.runtime.settings import Settings


def scan(
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    grace_period: GracePeriod = Settings.grace_period,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Find jobs that hold GPUs while running in part, under any scheduler.

    It only reads, and needs nothing installed. Exit status 1 means that a job has run in part for longer than
    its grace period.

    Examples:
      tutti scan -A
      tutti scan -n ml --grace-period 2m -o json
    """
    from tutti.cli.scan.command import run

    whole = with_cluster(
        kubeconfig, context, lambda c: run(c, scope(c, namespace, all_namespaces), grace_period, output)
    )
    raise typer.Exit(0 if whole else NO)
