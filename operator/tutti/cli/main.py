"""The `tutti` command: the list of its subcommands."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from tutti import __version__
from tutti.cli.commands import cluster
from tutti.cli.commands.convert import convert
from tutti.cli.commands.demo import demo
from tutti.cli.commands.evidence import evidence
from tutti.cli.commands.history import history, report
from tutti.cli.commands.progress import progress
from tutti.cli.commands.run import run
from tutti.cli.commands.sandbox import sandbox
from tutti.cli.commands.scan import scan
from tutti.cli.commands.ui import ui
from tutti.cli.commands.uninstall import await_webhooks, uninstall
from tutti.cli.frame import Commands, command_first, described, give_up

ABOUT = """Admit distributed GPU jobs whole, or not at all.

Exit status: 0 answered, 2 could not answer; fit, scan and doctor return 1 for no.

Examples:
  tutti list -A             every gang, and why it waits
  tutti explain train       what would let it start
  tutti fit -f job.yaml     would this start now?
  tutti scan -A             jobs running in part, with nothing installed
  tutti ui                  the cluster at a glance, in your browser
  tutti demo                see it work, with no cluster
"""

app = typer.Typer(
    name="tutti",
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Rich's help takes longer to import than all the rest takes to run.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    **described(ABOUT),
)


def register(command: Callable[..., None], name: str | None = None) -> None:
    app.command(name, **described(command.__doc__))(command)


def version() -> None:
    """Print Tutti's version."""
    print(__version__)


def _version_and_exit(wanted: bool) -> None:
    if wanted:
        version()
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help=version.__doc__, is_eager=True, callback=_version_and_exit)
    ] = False,
) -> None:
    pass


register(cluster.list_gangs, "list")
register(cluster.explain)
register(cluster.fit)
register(cluster.inventory)
register(cluster.nodes)
register(scan)
register(cluster.timeline)
register(report)
register(history)
register(ui)
register(cluster.cancel)
register(cluster.retry)
register(cluster.approve)
register(cluster.doctor)
register(run)
register(evidence)
register(convert)
register(progress)
register(demo)
register(sandbox)
register(uninstall)
register(version)
app.command(hidden=True)(await_webhooks)


def main() -> None:
    try:
        app()
    except Exception as error:
        if command_first(sys.argv[1:])[:1] == ["run"]:
            raise  # The operator's log is the place for a traceback.
        give_up(error)
