"""A pending gang, and the outcome of the last attempt to admit it. The counterpart of `QueuedPodInfo`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from tutti.fit.demand import NoFit
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.requests.request import Request, rank_of
from tutti.policy.scheduling.requests.staged_fit import FitFailure
from tutti.policy.verdicts import Wait


class Versions(NamedTuple):
    """Counters of changes. A cached answer holds while those that it depends on stay the same."""

    freed: int = 0
    """Rises when capacity may have been freed."""
    taken: int = 0
    """Rises when capacity was taken."""
    gangs: int = 0
    """Rises when anything else changes that decisions rest on, mostly which gangs wait and run."""


class Excess(Protocol):
    """How a request exceeds a usage limit. Equal values must give the same `Wait`."""

    @property
    def ever(self) -> bool:
        """True if the request would be within the limit once other gangs have ended."""

    def wait(self, request: Request) -> Wait: ...


_E = TypeVar("_E", bound=Excess)


def worst(excesses: Iterable[_E | None]) -> _E | None:
    """The first excess that outlasts every other gang's end, or else the first."""
    first = None
    for excess in excesses:
        if excess and not excess.ever:
            return excess
        first = first or excess
    return first


@dataclass(frozen=True)
class Rejection:
    """An admission check's answer for a gang that fits and may not start."""

    wait: Wait
    retry_at: float | None = None
    """When to try again even if nothing changes."""
    transient: bool = False
    """The delay is short, so the gang is protected from later gangs meanwhile."""


class QueuedGang:
    """A request that waits. All but the request is a cache, which a new leader computes again."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.uid = request.gang.uid
        self.signature = request.signature()
        self.rank = rank_of(request.gang, request.priority)
        self.min_usage: Amounts = {}
        """What any assignment of the gang's minimum uses, at least."""
        self.need: Amounts = {}
        """What the last assignment that was found uses, or else `min_usage`."""
        self.attempted: Versions | None = None
        """The versions at the last attempt. None before the first."""
        self.fit_failure: FitFailure | None = None
        """Why the last attempt found no assignment. None if it found one."""
        self.excess: Excess | None = None
        """The usage limit that `need` exceeds. Computed in every cycle."""
        self.rejection: Rejection | None = None
        """Why the last attempt failed, if the gang fitted and was within its limits."""
        self.blocked_by: tuple[str, ...] = ()
        self.stale_since: float | None = None
        """Since when a new attempt has been deferred."""
        self.early_by = 0.0
        """By how many seconds this cycle's attempt came before it was due. Its verdict is not hastened."""
        self.retry_at: float | None = None
        self.closes_at = math.inf
        """When more nodes close to the gang, which outdates the last attempt."""
        self.exhaustions = 0
        """How many searches in a row ran out of budget."""
        self.cut_short = False
        """The last attempt came during a pause for costly searches, and needed more than that allows."""
        self.reported: object = None
        """The inputs of the last `Wait` that was worded for the gang."""

    @cached_property
    def shape(self) -> int:
        """A hash that is equal for gangs that the same victims would probably serve."""
        request, demand = self.request, self.request.demand
        needs = frozenset(pod.needs for pod in demand.pods)
        namespace = request.gang.group.namespace
        topology = (demand.required_topology, demand.segment_topology, demand.segment_size)
        return hash((namespace, request.may_preempt, demand.minimum, topology, needs))

    @property
    def infeasible(self) -> bool:
        """True unless the gang is known to be able to run once all other gangs have ended."""
        if self.excess and not self.excess.ever:
            return True
        failure = self.fit_failure
        return failure is not None and not (isinstance(failure, NoFit) and failure.ever)
