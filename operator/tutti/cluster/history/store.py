"""What every store of history does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tutti.model.history.records import DecisionRecord, Found, Record, Selection, UsageRecord


class StoreError(Exception):
    """The store cannot be used now. The message says why."""


@dataclass(frozen=True)
class Position:
    """Where the last leader left off."""

    open: list[UsageRecord]
    until: float
    """The end of the newest record."""


class Store(Protocol):
    """Each method may raise `StoreError` or `ApiError`, and is safe to repeat."""

    async def open(self) -> Position:
        """Make the store ready for this leader's writes."""

    async def write(self, records: Sequence[Record]) -> None:
        """Add the records, or replace their earlier versions. They come, and are stored, oldest first."""

    async def maintain(self, now: float, retention: float) -> None:
        """Drop what is older than `retention` seconds, and keep the rest small."""

    async def usage(
        self, selection: Selection, newer: Sequence[UsageRecord] = (), *, summary: bool = False
    ) -> Found[UsageRecord]:
        """`newer` are records that may not be stored yet. With `summary`, small gangs may be rolled up."""

    async def decisions(
        self, selection: Selection, newer: Sequence[DecisionRecord] = ()
    ) -> Found[DecisionRecord]:
        """The selected decisions, in no particular order."""
