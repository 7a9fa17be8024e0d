"""The options and help of the commands that ask about a cluster. Their work is imported when they run."""

from enum import StrEnum
from typing import Annotated

import typer

from tutti.cli.common import (
    AllNamespaces,
    Context,
    Files,
    GangName,
    Kubeconfig,
    Namespace,
    Output,
    Problem,
    at_most_once,
    scope,
    with_cluster,
)

NO = 1
"""The exit status of a question whose answer is no."""

_NO_EFFECT = "No effect: this is about the whole cluster."
_WHOLE_CLUSTER = typer.Option("--all-namespaces", "-A", help=_NO_EFFECT)
_ANY_NAMESPACE = typer.Option("--namespace", "-n", metavar="NAME", help=_NO_EFFECT)


def list_gangs(
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Then print each change.")] = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List gangs, why they wait, and their place in the queue.

    Examples:
      tutti list -A
      tutti list -n ml --watch
    """
    from tutti.cli.gangs import listing

    run = listing.watch if watch else listing.show_once
    with_cluster(kubeconfig, context, lambda c: run(c, scope(c, namespace, all_namespaces), output))


def explain(
    name: GangName,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Say why a gang waits, and what would let it start.

    If you may not list the cluster's nodes and pods, you get the answer that the operator recorded.

    Examples:
      tutti explain train
      tutti explain train -n ml -o json
    """
    from tutti.cli.gangs.explain import run

    with_cluster(kubeconfig, context, lambda c: run(c, name, scope(c, namespace, all_namespaces), output))


def fit(
    files: Files,
    fleet: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", callback=at_most_once, help="Try it on these idle nodes, with no cluster."
        ),
    ] = None,
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, _WHOLE_CLUSTER] = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Say whether a job would start now, where, and at whose expense.

    It submits nothing. Claim templates, queues and priority classes in the files are used. Exit status 1
    means that it would not start now.

    Examples:
      tutti fit -f job.yaml
      tutti fit -f job.yaml --fleet fleet.yaml
      kustomize build . | tutti fit -f -
    """
    from tutti.cli.capacity.fit import Question, in_cluster, in_fleet

    question = Question(files, namespace, output)
    if fleet:
        starts = in_fleet(fleet[0], question)
    else:
        starts = with_cluster(kubeconfig, context, lambda client: in_cluster(client, question))
    raise typer.Exit(0 if starts else NO)


def inventory(
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Group by this node label, not by pool and rack. Repeatable."),
    ] = None,
    namespace: Annotated[str | None, _ANY_NAMESPACE] = None,
    all_namespaces: Annotated[bool, _WHOLE_CLUSTER] = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Count the cluster's GPUs by model, pool, rack and queue.

    Examples:
      tutti inventory
      tutti inventory --by topology.kubernetes.io/zone
    """
    from tutti.cli.capacity.inventory import run

    with_cluster(kubeconfig, context, lambda client: run(client, by or [], output))


class NodeAction(StrEnum):
    clear = "clear"


def nodes(
    action: Annotated[
        NodeAction | None, typer.Argument(metavar="[clear NAME]", help="Forget the strikes of a node.")
    ] = None,
    name: Annotated[str | None, typer.Argument(metavar="", hidden=True)] = None,
    namespace: Annotated[str | None, _ANY_NAMESPACE] = None,
    all_namespaces: Annotated[bool, _WHOLE_CLUSTER] = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Say which nodes are suspect or faulty, and why.

    Examples:
      tutti nodes
      tutti nodes clear gpu-17
    """
    from tutti.cli.capacity.node_health import clear, show

    if action and not name:
        raise Problem("clear needs the name of a node", "see `tutti nodes`")
    with_cluster(kubeconfig, context, lambda c: clear(c, name, output) if name else show(c, output))


def timeline(
    name: GangName,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Draw a gang's attempts, their stages and slowest members.

    Examples:
      tutti timeline train
      tutti timeline train -o json
    """
    from tutti.cli.gangs.timeline import run

    with_cluster(kubeconfig, context, lambda c: run(c, name, scope(c, namespace, all_namespaces), output))


def cancel(
    name: GangName,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Stop a whole gang and free its devices.

    The job is suspended where its kind allows that, and `tutti retry` brings it back. Bare pods are deleted.

    Examples:
      tutti cancel train -n ml
    """
    from tutti.cli.gangs.user_requests import cancel as run

    with_cluster(kubeconfig, context, lambda c: run(c, name, scope(c, namespace, all_namespaces), output))


def retry(
    name: GangName,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Restart a gang, end its backoff, or requeue it if cancelled.

    Examples:
      tutti retry train -n ml
    """
    from tutti.cli.gangs.user_requests import retry as run

    with_cluster(kubeconfig, context, lambda c: run(c, name, scope(c, namespace, all_namespaces), output))


def approve(
    name: GangName,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Approve an eviction in a queue whose evictionMode is Approval.

    Name the victim, or the waiting gang to approve every eviction that is proposed for it.

    Examples:
      tutti approve sweep-7 -n research
      tutti approve urgent -n ml
    """
    from tutti.cli.gangs.user_requests import approve as run

    with_cluster(kubeconfig, context, lambda c: run(c, name, scope(c, namespace, all_namespaces), output))


def doctor(
    matrix: Annotated[
        bool, typer.Option("--matrix", help="Then run the demo's four cases, in a scratch namespace.")
    ] = False,
    devices: Annotated[int, typer.Option(min=2, max=64, help="The most devices that --matrix holds.")] = 2,
    minutes: Annotated[int, typer.Option(min=1, max=120, help="The longest that --matrix runs.")] = 10,
    device_class: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For --matrix. Default: gpu.nvidia.com, or the only one."),
    ] = None,
    image: Annotated[
        str, typer.Option(metavar="NAME", help="For --matrix: an image that runs until it is stopped.")
    ] = "registry.k8s.io/pause:3.10",
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, _WHOLE_CLUSTER] = False,
    output: Output = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Check the cluster and Tutti's installation, and say how to mend them.

    Without --matrix it stores nothing. Exit status 1 means that a check failed.

    Examples:
      tutti doctor
      tutti doctor --matrix --devices 4 --minutes 5
    """
    from tutti.cli.doctor.checkup import run
    from tutti.cli.doctor.trial import Trial

    trial = Trial(devices, minutes, device_class, image) if matrix else None
    healthy = with_cluster(kubeconfig, context, lambda client: run(client, namespace, trial, output))
    raise typer.Exit(0 if healthy else NO)
