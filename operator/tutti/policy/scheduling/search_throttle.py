"""When a longer search may run. Nothing interrupts one, so it waits for a moment when nobody else does."""

_CALM_SECONDS = 1.0
_LONGEST_DEFERRAL = 30.0
# About ten times what an ordinary budget takes to spend.
_REST_PER_BUDGET = 0.5


class SearchThrottle:
    def __init__(self) -> None:
        self._calm_at = self._rested_at = 0.0

    def stirred(self, now: float) -> None:
        """A gang has arrived or been admitted."""
        self._calm_at = now + _CALM_SECONDS

    def searched(self, now: float, budgets: int) -> None:
        self._rested_at = now + budgets * _REST_PER_BUDGET

    def earliest(self, due: float) -> float:
        """When a longer search that is due then may begin."""
        return max(due, self._rested_at, min(self._calm_at, due + _LONGEST_DEFERRAL))
