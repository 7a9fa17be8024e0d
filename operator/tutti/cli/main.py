"""The `tutti` command: the list of its subcommands."""

import typer

from tutti import __version__

app = typer.Typer(
    name="tutti",
    help="Admit distributed GPU jobs whole, or not at all.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def version() -> None:
    """Print Tutti's version."""
    print(__version__)


def main() -> None:
    app()
