"""Searches that are too long for the caller's loop: what is sent away, and what is kept of the result.

A `LongSearch` is a demand with a snapshot of all that the simulator knows, as plain values, so another
process can answer it (`Simulator.answer`). The cluster changes meanwhile. So a placement that comes back is
verified before each use, and a refusal holds only while nothing that the snapshot had has gone or changed.
"""

from dataclasses import dataclass, field, replace

from tutti.fit.cache.assumed import Contents
from tutti.fit.demand import Answer, Demand
from tutti.fit.devices.cel import Verdicts

_MOST_RESULTS = 32


@dataclass(frozen=True)
class LongSearch:
    demand: Demand
    budget: int
    settings: tuple[object, ...]
    """All objects but pods and ResourceClaims."""
    contents: Contents
    verdicts: Verdicts


@dataclass(frozen=True)
class Findings:
    answer: Answer
    verdicts: Verdicts = field(default_factory=dict)
    """Of the selectors that were evaluated, so that the next search goes on from there."""


@dataclass(frozen=True)
class Basis:
    """What an answer rests on."""

    settings_version: int
    occupants: frozenset[str]
    allocations: frozenset[str]

    def has_no_more_room_than(self, earlier: "Basis") -> bool:
        return (
            self.settings_version == earlier.settings_version
            and self.occupants >= earlier.occupants
            and self.allocations >= earlier.allocations
        )


@dataclass(frozen=True)
class Result:
    question: object
    basis: Basis
    answer: Answer
    labels: dict[str, dict[str, str]]
    """Of the nodes that the answer uses, as the snapshot had them."""


class LongSearches:
    """One search at a time. The scheduler offers it to a gang, and the planner sends it away."""

    def __init__(self) -> None:
        self.offered = 0
        """If not 0, the next `place` that runs out of budget becomes a long search with this budget."""
        self.running: tuple[LongSearch, Basis] | None = None
        self.was_decided = False
        """Whether the last search that ended has an answer."""
        self._unsent = False
        self._results: dict[tuple[str, str], Result] = {}
        """By the demand's first pod."""

    def begin(self, search: LongSearch, basis: Basis) -> None:
        self.running, self.offered, self._unsent = (search, basis), 0, True

    def to_send(self) -> LongSearch | None:
        """The search that has begun since the last call."""
        unsent, self._unsent = self._unsent, False
        return self.running[0] if unsent and self.running else None

    def end(self, search: LongSearch, answer: Answer | None, labels: dict[str, dict[str, str]]) -> None:
        """`answer` is None if the search was undecided. One that another simulator began is ignored."""
        if self.running is None or self.running[0] is not search:
            return
        if answer is not None:
            result = Result(_question(search.demand), self.running[1], answer, labels)
            self._results[_first_pod(search.demand)] = result
            if len(self._results) > _MOST_RESULTS:
                del self._results[next(iter(self._results))]
        self.running, self.was_decided = None, answer is not None

    def result(self, demand: Demand) -> Result | None:
        result = self._results.get(_first_pod(demand)) if self._results and demand.pods else None
        return result if result and result.question == _question(demand) else None

    def discard(self, demand: Demand) -> None:
        self._results.pop(_first_pod(demand), None)


def _first_pod(demand: Demand) -> tuple[str, str]:
    return demand.pods[0].uid, demand.pods[0].name


def _question(demand: Demand) -> object:
    """Equal for demands that have the same minimum, whatever has been written to their pods' status."""
    pods = tuple((pod.uid, pod.name, pod.needs, pod.labels) for pod in demand.pods)
    return pods, replace(demand, pods=(), maximum=None, running=()), tuple(pod.uid for pod in demand.running)
