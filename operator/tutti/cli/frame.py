"""How the command line is read, and how a command ends."""

import inspect
import os
import sys
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from tutti.cli.common import Problem

CANNOT_ANSWER = 2
BROKEN_PIPE = 141
LONGEST_ERROR = 900

_WITH_VALUE = ("-n", "--namespace", "--context", "--kubeconfig", "-o", "--output")
_FLAGS = ("-A", "--all-namespaces")


class Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, command_first(args))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            from tutti.cli.output import cut, note

            note("error: " + cut(" ".join(str(problem).split()), LONGEST_ERROR))
            raise typer.Exit(CANNOT_ANSWER) from problem
        except BrokenPipeError as error:
            _discard_output()  # The reader has what it wanted.
            raise typer.Exit(BROKEN_PIPE) from error


def give_up(error: Exception) -> NoReturn:
    """Report an unforeseen error and exit with 2. Python's own 1 means no, from `fit` and `doctor`."""
    import traceback

    from tutti.cli.output import cut, note

    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    cause = f"{type(error).__name__} at {where}: {error}; please report this as a bug"
    note("error: " + cut(str(error) if isinstance(error, OSError) else cause, LONGEST_ERROR))
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
    sys.exit(CANNOT_ANSWER)


def _discard_output() -> None:
    """Discard standard output, so that Python does not complain as it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def command_first(args: list[str]) -> list[str]:
    """Move the command before its options: as in kubectl, `tutti -n ml list` means `tutti list -n ml`."""
    index = 0
    while index < len(args):
        word = args[index]
        if word in _WITH_VALUE:
            index += 2
        elif word in _FLAGS or word.partition("=")[0] in _WITH_VALUE or word[:2] in _WITH_VALUE:
            index += 1
        else:
            return args if word.startswith("-") else [word, *args[:index], *args[index + 1 :]]
    return args


def described(docstring: str | None) -> dict[str, Any]:
    """A command's help: the docstring, with its `Examples:` section moved to the end and kept as written."""
    text, _, examples = inspect.cleandoc(docstring or "").partition("Examples:")
    epilog = f"\b\nExamples:{examples}" if examples else None
    return {"help": text.strip(), "short_help": text.partition("\n\n")[0].strip(), "epilog": epilog}
