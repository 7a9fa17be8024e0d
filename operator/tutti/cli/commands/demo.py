"""`tutti demo`: the same jobs on plain Kubernetes and with Tutti, in a sandbox."""

from typing import TYPE_CHECKING

import typer

from tutti.cli.commands.sandbox import until_interrupted
from tutti.cli.common import Output

if TYPE_CHECKING:
    from tutti.cli.matrix.cases import Case
    from tutti.cli.matrix.stall import Stall

WORKERS = 8
FLEET = {
    "version": 1,
    "pools": [{"name": "h100", "nodes": 2, "gpus": {"model": "H100", "count": WORKERS // 2}}],
}
MISBEHAVED = 1
INTERRUPTED = 130


def demo(output: Output = None) -> None:
    """See what Tutti changes, on a throwaway cluster.

    An eight-worker job meets four free GPUs, on plain Kubernetes and with Tutti; then one of its workers
    never starts. The control plane is real, the nodes are simulated, and each figure is observed. The exit
    status is 1 if Tutti did not behave.

    Examples:
      tutti demo
      tutti demo -o json
    """
    from tutti.cli.output import emit, note

    if (seen := until_interrupted(_run)) is None:
        raise typer.Exit(INTERRUPTED)
    cases, stall = seen
    faults = [f"{case.name}: {case.fault}" for case in cases if case.fault] + list(
        filter(None, [stall.fault])
    )
    if output:
        data = {"ok": not faults, "cases": [case.to_json() for case in cases], "stuckWorker": stall.to_json()}
        emit(data, output)
    else:
        _show(cases, stall)
    for fault in faults:
        note(f"Tutti did not behave: {fault}")
    if faults:
        raise typer.Exit(MISBEHAVED)


async def _run() -> tuple[list["Case"], "Stall"]:
    from tutti.cli.matrix.bench import Bench
    from tutti.cli.matrix.cases import run_side, side_by_side
    from tutti.cli.matrix.manifests import Setup
    from tutti.cli.matrix.stall import Stall, stall_plain, stall_with_tutti
    from tutti.cli.output import note
    from tutti.model.crds import custom_resource_definitions
    from tutti.model.fleet import parse_fleet
    from tutti.model.fleet.objects import GPU_CLASS
    from tutti.sandbox.core import Sandbox
    from tutti.sandbox.local_operator import LocalOperator

    note("Starting a Kubernetes control plane on loopback")
    async with Sandbox(crds=custom_resource_definitions()) as cluster:
        await cluster.add_fleet(parse_fleet([FLEET]))
        async with Bench.open(cluster.client, Setup("default", GPU_CLASS, WORKERS, "trainer")) as bench:
            plain = await run_side(bench, note, tutti=False)
            note("Plain Kubernetes: A worker never starts")
            plain_stall = await stall_plain(bench)

            note("Starting Tutti")
            operator = LocalOperator(cluster.workspace, cluster.kubeconfig)
            await operator.start()
            tutti = await run_side(bench, note, tutti=True)
            note("Tutti: A worker never starts")
            tutti_stall = await stall_with_tutti(bench)
            if operator.program:
                operator.program.require_running()
            return side_by_side(plain, tutti), Stall(*plain_stall, *tutti_stall)


def _show(cases: list["Case"], stall: "Stall") -> None:
    from tutti.cli.matrix.stall import show_stall
    from tutti.cli.matrix.view import show_cases
    from tutti.cli.output import heading, say

    heading(f"A job needs all of its {WORKERS} workers, with one DRA GPU each")
    show_cases(cases)
    heading("There is room for all, but one worker cannot pull its image")
    show_stall(stall)
    say()
    say("Try your own jobs with `tutti sandbox`.")
