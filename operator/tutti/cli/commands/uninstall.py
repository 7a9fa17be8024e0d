"""`tutti uninstall`, and the command that the chart runs after it installs."""

from typing import TYPE_CHECKING, Annotated

import typer

from tutti.cli.common import Context, Kubeconfig, Problem, with_cluster

if TYPE_CHECKING:
    from tutti.cluster.client import Client

WEBHOOK_SECONDS = 120
# Enough checks in a row that each replica behind the Service has likely answered one.
WEBHOOK_STREAK = 10


def uninstall(
    yes: Annotated[bool, typer.Option("--yes", help="Go ahead.")] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="Tutti's own, if its webhooks are gone already."
        ),
    ] = None,
    helm_hook: Annotated[bool, typer.Option("--helm-hook", hidden=True)] = False,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Stop Tutti, and release every pod, device and job that waits for it.

    Waiting pods become ordinary pods, and the workloads that Tutti stopped run again, cancelled ones too.
    `helm uninstall` does this by itself.

    Examples:
      tutti uninstall --yes && kubectl delete --ignore-not-found -f deploy/tutti.yaml
    """
    if not yes:
        raise Problem(
            "this stops Tutti for the whole cluster, and lets waiting gangs start in part", "add --yes"
        )
    from tutti.cli.output import say
    from tutti.runtime.install import uninstall as removal

    async def remove(client: "Client") -> None:
        if helm_hook and await removal.installed_without_helm(client, namespace or client.namespace):
            say("Helm did not install Tutti, so its hook does nothing.")
        else:
            await removal.uninstall(client, namespace, say)

    try:
        with_cluster(kubeconfig, context, remove)
    except removal.CannotUninstall as error:
        raise Problem(str(error)) from error


def await_webhooks(
    absent: Annotated[bool, typer.Option("--absent", hidden=True)] = False,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Wait until the API server calls Tutti's webhooks. With --absent, fail if they are installed."""
    from tutti.runtime.webhooks import readiness, registration

    if absent:
        if with_cluster(kubeconfig, context, registration.home):
            raise Problem(
                "Tutti admits gangs, and a rollback to observe mode would leave their pods waiting",
                "use `helm upgrade --set mode=observe`, or run `tutti uninstall --yes` first",
            )
        return

    async def problem_of(client: "Client") -> str:
        return await readiness.await_webhooks(client, client.namespace, WEBHOOK_SECONDS, WEBHOOK_STREAK)

    if problem := with_cluster(kubeconfig, context, problem_of):
        raise Problem(
            problem, "check that Tutti's pods are ready, and that the API server may reach their webhook port"
        )
