"""Terminal output. Text from the cluster or a file is never markup, and cannot control the terminal."""

import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from tutti.cli.common import Format
from tutti.model.duration import format_duration
from tutti.model.phases import Phase

Piece = str | tuple[str, str]
"""Text, or text and its Rich style."""

# Controls, formatting characters (which include the bidirectional overrides), surrogates, line separators.
_UNPRINTABLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
GAP = "  "

PHASE_STYLES = {
    Phase.PENDING: "yellow",
    Phase.ADMITTED: "cyan",
    Phase.RUNNING: "green",
    Phase.RELEASING: "magenta",
    Phase.SUCCEEDED: "dim",
    Phase.FAILED: "red",
    Phase.CANCELLED: "red",
}


def clean(text: str) -> str:
    """One line, in which characters that would act on a terminal are shown as escapes."""
    if text.isprintable():
        return text
    return "".join(
        " " if char in "\n\r\t" else ascii(char)[1:-1] if unicodedata.category(char) in _UNPRINTABLE else char
        for char in text
    )


def styled(*pieces: Piece) -> Text:
    return Text.assemble(*(clean(p) if isinstance(p, str) else (clean(p[0]), p[1]) for p in pieces))


def say(*pieces: Piece) -> None:
    """Print one line."""
    show([styled(*pieces)])


def heading(title: str) -> None:
    show([Text(), styled((title, "bold"))])


def show(lines: Iterable[Text]) -> None:
    """Print lines, never wrapped or cut. Colour goes only to a terminal, and not under NO_COLOR."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if console.is_terminal and not console.no_color:
        with console.capture() as captured:
            for line in lines:
                console.print(line)
        write(captured.get())
    else:
        write("".join(line.plain + "\n" for line in lines))


def table(
    header: Sequence[str], rows: Iterable[Sequence[Piece]], *, right: str = "", indent: int = 0
) -> None:
    """Print columns as kubectl does. `right` names, with spaces between, the columns that hold numbers."""
    titles = [[(title, "dim") for title in header]] if header else []
    numeric = {index for index, title in enumerate(header) if title in right.split()}
    show(columns([*titles, *rows], numeric, indent))


def columns(rows: Sequence[Sequence[Piece]], numeric: Iterable[int] = (), indent: int = 0) -> list[Text]:
    cells = [[styled(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    right, lines = set(numeric), []
    for row in cells:
        line = Text(" " * indent)
        for index, cell in enumerate(row):
            padding = " " * (widths[index] - cell.cell_len)
            line.append_tokens([(padding if index in right else "", None)])
            line.append_text(cell)
            line.append(GAP if index in right else padding + GAP)
        line.rstrip()
        lines.append(line)
    return lines


def emit(data: object, output: Format, *, compact: bool = False) -> None:
    """Print data for programs. Both formats escape whatever is not printable ASCII."""
    text = json.dumps(data, indent=None if compact else 2).replace("\x7f", "\\u007f")
    if output is Format.YAML:
        import yaml

        write(yaml.safe_dump(json.loads(text), sort_keys=False))
    else:
        write(text + "\n")


def write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def note(text: str) -> None:
    """Print a remark for a person on standard error, so that it stays out of a pipe."""
    print(clean(text), file=sys.stderr)


def age(seconds: float) -> str:
    days, hours = divmod(int(seconds // 3600), 24)
    return f"{days}d{hours}h" if days >= 2 else format_duration(seconds)


def can_print(characters: str) -> bool:
    return bool(characters.encode(sys.stdout.encoding or "utf-8", "ignore"))


def cut(text: str, length: int) -> str:
    """The text, with its middle left out if it is too long."""
    half = (length - 5) // 2
    return text if len(text) <= length else f"{text[:half]} ... {text[-half:]}"
