"""The limit on a search, counted in steps so that an answer does not depend on the machine."""

DEFAULT_BUDGET = 10_000
"""A step is about five microseconds."""

_PREPARATION_FACTOR = 4


class OutOfBudget(Exception):
    pass


class Budget:
    def __init__(self, steps: int) -> None:
        self.left = steps
        self.preparation = max(steps, DEFAULT_BUDGET) * _PREPARATION_FACTOR
        """For work whose results are kept, such as CEL, so that the next try goes on where this one ended."""
        self.undecided = False
        """Some part was left undecided, so failing to find a placement proves nothing."""

    def renew(self, steps: int) -> None:
        """Top the budget up for a later stage, which must not go short because of an earlier one."""
        self.left = max(self.left, steps)
        self.preparation = max(self.preparation, max(steps, DEFAULT_BUDGET) * _PREPARATION_FACTOR)

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfBudget

    def prepare(self, steps: int) -> None:
        """Spend from the allowance for work whose results are kept. The step that exhausts it still runs."""
        if self.preparation < 0:
            raise OutOfBudget
        self.preparation -= steps
