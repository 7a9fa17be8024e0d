"""The parts of an answer as values, so that a command prints what `tutti ui` shows on a page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tutti.cli.output import Piece, heading, say, table


@dataclass(frozen=True)
class Heading:
    title: str


class Line:
    bulleted = False

    def __init__(self, *pieces: Piece) -> None:
        self.pieces = pieces


class Bullet(Line):
    """One entry of a list."""

    bulleted = True


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Piece]]
    right: str = ""
    """The columns that hold numbers, with spaces between."""


Block = Heading | Line | Table


def show_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case Heading():
                heading(block.title)
            case Bullet():
                say("  - ", *block.pieces)
            case Line():
                say(*block.pieces)
            case Table():
                table(block.header, block.rows, right=block.right, indent=2)
