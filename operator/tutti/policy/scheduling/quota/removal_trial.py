"""The trial for searches that try many sets of ended holders."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Self

from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.quota.usage import QueueUsage


class RemovalTrial:
    """A trial whose set of ended holders can change, so that similar sets cost only their difference.

    The holders of one set must not share pods.
    """

    def __init__(self, queue_usage: QueueUsage) -> None:
        self._queue_usage = queue_usage
        self._open: dict[Holder, ExitStack] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.of(())

    @property
    def holders(self) -> Collection[Holder]:
        return self._open.keys()

    def of(self, holders: Sequence[Holder]) -> list[Holder]:
        """Make exactly these holders the ended ones. Returns those that came or went."""
        wanted = set(holders)
        back = [holder for holder in self._open if holder not in wanted]
        gone = [holder for holder in holders if holder not in self._open]
        for holder in back:
            self._open.pop(holder).close()
        for holder in gone:
            self._open[holder] = ExitStack()
            self._open[holder].enter_context(self._queue_usage.without([holder]))
        return back + gone
