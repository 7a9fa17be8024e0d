"""`tutti sandbox`, and what it shares with `tutti demo`."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from tutti.cli.common import Format, Output, Problem, as_problem, at_most_once

if TYPE_CHECKING:
    from tutti.model.fleet import Fleet
    from tutti.sandbox.core import Sandbox
    from tutti.sandbox.local_operator import LocalOperator

T = TypeVar("T")

DEFAULT_FLEET = {
    "version": 1,
    "pools": [{"name": "h100", "nodes": 4, "nodesPerRack": 2, "gpus": {"model": "H100", "count": 4}}],
}


def sandbox(
    fleet: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", callback=at_most_once, help="The nodes to simulate. Default: 4 with 4 H100s each."
        ),
    ] = None,
    no_operator: Annotated[
        bool, typer.Option("--no-operator", help="Install Tutti's CRDs, but do not run it.")
    ] = False,
    feature_gates: Annotated[
        str, typer.Option(metavar="NAME=true,...", help="Feature gates for all of Kubernetes' programs.")
    ] = "",
    output: Output = None,
) -> None:
    """Run a throwaway cluster with simulated GPU nodes, until Ctrl-C.

    The control plane is real and listens on loopback; it is fetched the first time. No container runs.

    Examples:
      tutti sandbox
      tutti sandbox --fleet fleet.yaml
      tutti sandbox --feature-gates DRAConsumableCapacity=true
    """
    from tutti.model.fleet import parse_fleet

    nodes = load_fleet(fleet[0]) if fleet else parse_fleet([DEFAULT_FLEET])
    gates = nodes.feature_gates | _gates(feature_gates)
    until_interrupted(lambda: _serve(nodes, gates, not no_operator, output))


def load_fleet(source: str) -> "Fleet":
    from tutti.cluster.files import FileError, file_name, read_documents
    from tutti.model.fleet import FleetError, parse_fleet

    try:
        return parse_fleet(read_documents(source))
    except FileError as error:
        raise Problem(str(error)) from error
    except FleetError as error:
        raise Problem(f"{file_name(source)}: {error}") from error


def _gates(text: str) -> dict[str, bool]:
    gates = {}
    for part in filter(str.strip, text.split(",")):
        name, _, value = (each.strip() for each in part.partition("="))
        if not name.isalnum() or value.lower() not in ("true", "false"):
            raise Problem(f"--feature-gates has {part[:60]!r}", "write NAME=true or NAME=false")
        gates[name] = value.lower() == "true"
    return gates


def until_interrupted(work: Callable[[], Coroutine[None, None, T]]) -> T | None:
    """Run `work`. Ctrl-C, SIGTERM and a closed terminal make it clean up, and give None."""
    import asyncio
    import signal

    from tutti.cluster.client import ApiError
    from tutti.sandbox.errors import SandboxError

    async def guarded() -> T | None:
        task = asyncio.create_task(work())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # `nohup` ignores SIGHUP. A second signal must not cut the cleaning short.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(
                    number, lambda: task.cancelling() or task.cancel()
                )
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    try:
        return asyncio.run(guarded())
    except SandboxError as error:
        raise Problem(str(error)) from error
    except ApiError as error:
        raise as_problem(error) from error


async def _serve(fleet: "Fleet", gates: dict[str, bool], with_operator: bool, output: Format | None) -> None:
    import asyncio

    from tutti.cli.output import note
    from tutti.model.crds import custom_resource_definitions
    from tutti.sandbox.autoscaler import REQUEST_CRD, autoscaling
    from tutti.sandbox.core import Sandbox
    from tutti.sandbox.local_operator import LocalOperator
    from tutti.sandbox.plane import Options

    note("Starting a Kubernetes control plane on loopback")
    crds = [*custom_resource_definitions(), *([REQUEST_CRD] if fleet.scales else [])]
    async with Sandbox(Options(feature_gates=gates), crds) as cluster, autoscaling(cluster, fleet):
        await cluster.add_fleet(fleet)
        operator = LocalOperator(cluster.workspace, cluster.kubeconfig)
        if with_operator:
            await operator.start()
        _introduce(cluster, fleet, operator, output)
        while True:
            await asyncio.sleep(0.5)
            for program in (*cluster.plane.programs.values(), operator.program):
                if program:
                    program.require_running()


def _introduce(cluster: "Sandbox", fleet: "Fleet", operator: "LocalOperator", output: Format | None) -> None:
    import shlex

    from tutti.cli.output import emit, heading, say, table

    metrics = f"{operator.url}/metrics" if operator.running else None
    if output:
        paths = {"kubeconfig": cluster.kubeconfig, "bin": cluster.bin, "logs": cluster.workspace.folder}
        emit({key: str(path) for key, path in paths.items()} | {"metrics": metrics}, output, compact=True)
        return
    rows = [
        [pool.name, str(pool.nodes) + (f" (up to {pool.max_nodes})" if pool.autoscaling else "")]
        + (
            [f"{gpus.count} x {gpus.model}", gpus.driver, gpus.mig.mode if gpus.mig else "-"]
            if gpus
            else ["-"] * 3
        )
        for pool in fleet.pools
        for gpus in [pool.gpus]
    ]
    table(["POOL", "NODES", "GPUS EACH", "DRIVER", "MIG"], rows, right="NODES")
    heading("The sandbox is ready. In another terminal:")
    say(f"  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")
    say(f'  export PATH={shlex.quote(str(cluster.bin))}:"$PATH"')
    say("  kubectl get nodes,resourceclaimtemplates")
    say("  tutti list" if metrics else "  tutti run --local")
    say()
    if metrics:
        say(f"Metrics: {metrics}")
    say(f"Logs:    {cluster.workspace.folder}/*.log")
    say("Ctrl-C stops it and removes everything in it.")
