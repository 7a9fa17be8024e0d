"""The three kinds of admission check."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from tutti.fit.demand import NoFit
from tutti.model.selectors import NodeSelector
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.backfill.passing import BackfillResult, Protections
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.queued_gang import Excess, Rejection
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.requests.endings import notice_seconds, stopping_seconds
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

# A gang that must leave by a set time evicts others only if it can run for this long first.
LEAST_RUN_SECONDS = 600.0


@dataclass
class Proposal:
    """An assignment that is put to the checks, and what they found."""

    request: Request
    assignment: GangAssignment
    protections: Protections | None
    """Those of the gangs before this one. None in a trial that ignores them to save time."""
    evicting: bool = False
    """True in preemption's proof, where the victims are gone and earlier preemptors have started."""
    victims: Sequence[Holder] = ()
    """In that proof, those that are yet to be evicted."""

    excess: Excess | None = None
    rejection: Rejection | None = None
    backfill: BackfillResult = field(default_factory=BackfillResult)
    better_without: frozenset[str] | None = None
    """Set by a check to ask for one more search without these nodes, whose result is used if it passes."""

    @property
    def passed(self) -> bool:
        return self.excess is None and self.rejection is None

    def worthwhile_from(self, now: float) -> float:
        """The evictions are in vain unless the gang could still start at this time.

        Once the victims have notice, it is enough that the gang can start when they have gone.
        """
        gone_at = now + stopping_seconds(pod for victim in self.victims for pod in victim.pods)
        if self.request.gang.status.is_preemptor:
            return gone_at
        notices = (notice_seconds(victim.queue) for victim in self.victims if victim.queue)
        return gone_at + max(notices, default=0) + LEAST_RUN_SECONDS


class AdmissionCheck:
    """What all kinds of check share."""

    def has_changed(self, world: World, now: float) -> bool:
        """True if, since the last call, an input has changed that the `Versions` do not count."""
        return False


class NodeRestriction(AdmissionCheck, ABC):
    """Keeps a gang off some nodes, or steers it towards some."""

    @abstractmethod
    def applies_to(self, context: CycleContext, request: Request) -> bool:
        """False if no assignment of the request could be objected to, which allows a cheaper search."""

    @abstractmethod
    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        """Nodes to search without, of which the assignment uses at least one. None accepts it."""

    def avoided(self, context: CycleContext, request: Request) -> frozenset[str]:
        """Nodes that the gang uses only if it fits nowhere else."""
        return frozenset()

    def preferred(self, context: CycleContext, request: Request) -> frozenset[str]:
        """Nodes that the gang tries first, where its own preferences leave a choice."""
        return frozenset()

    def rules_out(self, context: CycleContext, request: Request) -> Wait | None:
        """Why the nodes that are left to the gang would be too few even if all their pods ended."""
        return None

    def qualify(self, context: CycleContext, request: Request, refusal: NoFit) -> NoFit:
        """The refusal of a gang that lacks room anywhere, with only the room counted that it may use."""
        return refusal

    def closes_next_at(self, context: CycleContext, request: Request) -> float:
        """When time alone closes more nodes to the gang, if that still waits then."""
        return math.inf

    def for_new_nodes(self, context: CycleContext, request: Request, need: Amounts) -> Iterable[NodeSelector]:
        """What nodes that do not exist yet must match, for the gang to be allowed all of `need` on them."""
        return ()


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
