"""Searches that are too long for the caller's loop: what is sent away, and what is kept of the result.

A `LongSearch` is a demand with a snapshot of all that the simulator knows, as plain values, so another
process can answer it (`Simulator.answer`). The cluster changes meanwhile. So a placement that comes back is
verified before each use, and a refusal holds only while nothing that the snapshot had has gone or changed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from tutti.fit.cache.assumed import Contents
from tutti.fit.cache.state import ClusterState
from tutti.fit.demand import Answer, Demand, Placed
from tutti.fit.devices import cel
from tutti.fit.devices.cel import Verdicts
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodsByClass
from tutti.fit.reports import verify
from tutti.fit.settings import Settings
from tutti.model.placement import Assignment

_MOST_RESULTS = 32
_LONG_SEARCH = "long search"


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

    def __init__(self, state: ClusterState, settings: Settings, new_fit: Callable[[], NodeFit]) -> None:
        self._state, self._settings, self._new_fit = state, settings, new_fit
        self._assume_cache, self._cache = state.assume_cache, state.assume_cache.cache
        self.offered = 0
        """If not 0, the next `place` that runs out of budget becomes a long search with this budget."""
        self.running: tuple[LongSearch, Basis] | None = None
        self.was_decided = False
        """Whether the last search that ended has an answer."""
        self._unsent = False
        self._results: dict[tuple[str, str], Result] = {}
        """By the demand's first pod."""

    def begin(self, demand: Demand) -> None:
        search = LongSearch(
            replace(demand, maximum=demand.minimum),
            self.offered,
            tuple(self._settings.objects.values()),
            self._assume_cache.contents(),
            cel.verdicts_of(expressions(self._state, demand)),
        )
        self.running, self.offered, self._unsent = (search, self._basis()), 0, True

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

    def answer_for(self, demand: Demand, by_class: PodsByClass) -> Answer | None:
        """The answer of a long search for this demand, if there was one and it still holds."""
        result = self._result(demand)
        if result is None:
            return None
        answer = result.answer
        if not isinstance(answer, Placed):
            now = self._basis()
            # With affinity or spread, a pod that arrives can help.
            holds = (
                now == result.basis if by_class.constrained_pods else now.has_no_more_room_than(result.basis)
            )
            if holds:
                return answer
        elif all(
            name in self._cache.nodes and self._cache.nodes[name].labels == was
            for name, was in result.labels.items()
        ):
            pods = {(pod.uid, pod.name): pod for pod in demand.pods}
            assignments = [
                replace(each, pod=pods[each.pod.uid, each.pod.name]) for each in answer.assignments
            ]
            if self._still_fit(assignments, demand.pool):
                return Placed(tuple(map(self._with_current_claims, assignments)))
        del self._results[_first_pod(demand)]
        return None

    def _basis(self) -> Basis:
        allocations = self._cache.device_allocations.allocations
        return Basis(self._settings.version, frozenset(self._cache.occupants), frozenset(allocations))

    def _still_fit(self, assignments: list[Assignment], pool: Mapping[str, str]) -> bool:
        self._assume_cache.assume(_LONG_SEARCH, assignments)
        try:
            keyed = self._assume_cache.placements[_LONG_SEARCH]
            with self._assume_cache.off_nodes(keyed):
                return verify.verify(self._new_fit(), keyed, pool, spread=True) is None
        finally:
            self._assume_cache.forget(_LONG_SEARCH)

    def _with_current_claims(self, assignment: Assignment) -> Assignment:
        current = self._assume_cache.claims_by_uid
        holds = (replace(hold, claim=hold.claim and current[hold.claim.uid]) for hold in assignment.claims)
        return replace(assignment, claims=tuple(holds))

    def _result(self, demand: Demand) -> Result | None:
        result = self._results.get(_first_pod(demand)) if self._results and demand.pods else None
        return result if result and result.question == _question(demand) else None


def expressions(state: ClusterState, demand: Demand) -> set[str]:
    """The selectors that a search for the demand may evaluate."""
    specs = set()
    for pod in demand.pods:
        for ref, _, claim in state.claims_of(pod):
            if source := claim or state.templates.get((pod.namespace, ref.template_name)):
                specs.add(source.spec)
    options = (option for spec in specs for options in spec.requests for option in options)
    classes = state.catalog.classes.values()
    return {
        text
        for selectors in (*(o.selectors for o in options), *(c.selectors for c in classes))
        for text in selectors
    }


def _first_pod(demand: Demand) -> tuple[str, str]:
    return demand.pods[0].uid, demand.pods[0].name


def _question(demand: Demand) -> object:
    """Equal for demands that have the same minimum, whatever has been written to their pods' status."""
    pods = tuple((pod.uid, pod.name, pod.needs, pod.labels) for pod in demand.pods)
    rest = replace(demand, pods=(), maximum=None, running=(), prefer_nodes=())
    return pods, rest, tuple(pod.uid for pod in demand.running)
