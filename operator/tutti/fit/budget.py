"""The limit on a search, counted in steps so that an answer does not depend on the machine."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

DEFAULT_BUDGET = 10_000
"""A step is about five microseconds."""
REPORT_BUDGET = 20 * DEFAULT_BUDGET

_PREPARATION_FACTOR = 4
_STEPS_AFTER_SLICE = 500
_LONGEST_CALL = 20_000
_MOST_CHARGED_FOR_A_CALL = 100_000


class OutOfBudget(Exception):
    pass


@dataclass(slots=True)
class Slice:
    """Steps that several questions share."""

    left: float


@dataclass(slots=True)
class Meter:
    """Adds up the steps of all the questions that one simulator is asked."""

    steps: int = 0
    slice_ends: float = math.inf
    """From this count on, a question gets only what counting and a greedy try need."""
    longest_call: float = _LONGEST_CALL
    """The most steps that may pass in a call that nothing can interrupt."""
    in_time: Callable[[], bool] | None = None
    """If set, it limits such calls in place of their steps, which are a bound and often far too many."""

    @property
    def is_long_search(self) -> bool:
        """Whether nothing else waits for these questions, so that a call may take as long as it needs."""
        return self.longest_call == math.inf

    def within_slice(self, steps: int) -> int:
        return int(min(steps, max(self.slice_ends - self.steps, _STEPS_AFTER_SLICE)))

    @contextmanager
    def within(self, own: Slice) -> Iterator[None]:
        """A context whose questions all draw on this slice, and not on that of an enclosing context."""
        outer_left, self.slice_ends = self.slice_ends - self.steps, self.steps + own.left
        try:
            yield
        finally:
            own.left, self.slice_ends = self.slice_ends - self.steps, self.steps + outer_left


class Budget:
    def __init__(self, steps: int, meter: Meter | None = None) -> None:
        self.meter = meter or Meter()
        self.left = self.meter.within_slice(steps)
        self.preparation = self.meter.within_slice(max(steps, DEFAULT_BUDGET) * _PREPARATION_FACTOR)
        """For work whose results are kept, such as CEL, so that the next try goes on where this one ended."""
        self.undecided = False
        """Some part was left undecided, so failing to find a placement proves nothing."""

    def renew(self, steps: int) -> None:
        """Top the budget up for a later stage, which must not go short because of an earlier one."""
        preparation = max(steps, DEFAULT_BUDGET) * _PREPARATION_FACTOR
        self.left = max(self.left, self.meter.within_slice(steps))
        self.preparation = max(self.preparation, self.meter.within_slice(preparation))

    def finish(self, steps: int) -> None:
        """Like `renew`, whatever is left of the slice: a placement that was found must not be lost."""
        self.left, self.preparation = steps, steps * _PREPARATION_FACTOR

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfBudget
        self.meter.steps += steps

    def prepare(self, steps: int) -> None:
        """Spend from the allowance for work whose results are kept. The step that exhausts it still runs."""
        if self.preparation < 0:
            raise OutOfBudget
        self.preparation -= steps
        self.meter.steps += steps

    def prepare_call(self, steps: int) -> None:
        """Like `prepare`, for a call that nothing can interrupt and that takes at most so many steps."""
        if self.meter.in_time is not None:
            if not self.meter.in_time():
                raise OutOfBudget
            return
        charged = min(steps, _MOST_CHARGED_FOR_A_CALL)
        if steps > self.meter.longest_call or charged > self.preparation:
            raise OutOfBudget
        self.prepare(charged)
