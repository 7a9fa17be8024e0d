"""The three kinds of admission check."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.backfill.passing import BackfillResult, Reservations
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.queued_gang import Excess, Rejection
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.world import World


@dataclass
class Proposal:
    """An assignment that is put to the checks, and what they found."""

    request: Request
    assignment: GangAssignment
    reservations: Reservations | None
    """Those of the gangs before this one. None in a trial that ignores them to save time."""
    evicting: bool = False
    """True in preemption's proof, where the victims are gone and earlier preemptors have started."""

    excess: Excess | None = None
    rejection: Rejection | None = None
    backfill: BackfillResult = field(default_factory=BackfillResult)
    better_without: frozenset[str] | None = None
    """Set by a check to ask for one more search without these nodes, whose result is used if it passes."""

    @property
    def passed(self) -> bool:
        return self.excess is None and self.rejection is None


class AdmissionCheck:
    """What all kinds of check share."""

    def has_changed(self, world: World, now: float) -> bool:
        """True if, since the last call, an input has changed that the `Versions` do not count."""
        return False


class NodeRestriction(AdmissionCheck, ABC):
    """Keeps a gang off some nodes."""

    @abstractmethod
    def applies_to(self, context: CycleContext, request: Request) -> bool:
        """False if no assignment of the request could be objected to, which allows a cheaper search."""

    @abstractmethod
    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        """Nodes to search without, of which the assignment uses at least one. None accepts it."""


class UsageLimit(AdmissionCheck, ABC):
    """Limits how much a gang may use, wherever it runs."""

    @abstractmethod
    def is_configured(self, context: CycleContext) -> bool:
        """False if no request could exceed the limit in this cycle."""

    @abstractmethod
    def excess(self, context: CycleContext, request: Request, usage: Amounts) -> Excess | None:
        """None if the request may use this much. Must be cheap, as it is asked for every pending gang."""


class AssignmentCheck(AdmissionCheck, ABC):
    """Judges the nodes and devices that a search found."""

    transient: ClassVar[bool] = False
    """True if a rejection ends by itself soon. Preemption's proof then leaves the check out."""

    @abstractmethod
    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        """None accepts the proposal."""
