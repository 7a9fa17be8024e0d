"""The protections of one cycle, and whether a later gang may pass them."""

from collections import deque
from dataclasses import dataclass, field

from tutti.model.gang_status import Backfill
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import main_resources
from tutti.policy.scheduling.backfill.protection import Protection, protect
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment

# How many gangs get a protection of nodes in one cycle.
_MAX_PROTECTED = 4


@dataclass
class BackfillResult:
    """How an assignment bears on the protections."""

    blocker: Protection | None = None
    """The first protection that would be delayed. None if the gang may pass them all."""
    in_time: list[Protection] = field(default_factory=list)
    """The protections that the gang passes only because it should end before they start."""


class Protections:
    """The protections of the gangs that this cycle has left pending so far.

    The first gang of each kind gets one, as a gang that waits for GPUs in one pool says nothing about another
    pool. Protections are computed only once a later gang could start.
    """

    def __init__(self, context: CycleContext, cache: dict[str, Protection]) -> None:
        self._context, self._cache = context, cache
        self._unexamined: deque[QueuedGang] = deque()
        self._protected: dict[object, Protection] = {}
        self._for_capacity = self._tried = 0
        self.preempting: list[Protection] = []
        """The protections of the gangs that others are being evicted for."""
        self.replenishing: list[QueuedGang] = []
        """The admitted gangs that lack only room for members. They come before every preemptor."""

    def add(self, queued: QueuedGang) -> None:
        """Note a gang that stays pending and may get a protection."""
        self._unexamined.append(queued)
        if queued.request.purpose is Purpose.REPLENISH and queued.fit_failure and not queued.excess:
            self.replenishing.append(queued)

    def discard(self, queued: QueuedGang) -> None:
        """Drop whatever is protected for the gang."""
        self._unexamined = deque(each for each in self._unexamined if each is not queued)
        self._protected = {kind: each for kind, each in self._protected.items() if each.queued is not queued}
        self.preempting = [each for each in self.preempting if each.queued is not queued]
        self.replenishing = [each for each in self.replenishing if each is not queued]
        self._cache.pop(queued.uid, None)

    def all(self) -> list[Protection]:
        """Every protection, the preemptors' first.

        After an `add`, must first be called outside any trial.
        """
        while self._unexamined:
            queued = self._unexamined.popleft()
            if not queued.excess and (
                self._for_capacity >= _MAX_PROTECTED or self._tried >= tuning.MAX_PROTECTION_SEARCHES
            ):
                continue
            if (kind := _kind_of(queued)) not in self._protected:
                self._tried += not queued.excess
                if (protection := self._protection(queued)).possible:
                    self._protected[kind] = protection
                    self._for_capacity += not queued.excess
        return [*self.preempting, *self._protected.values()]

    def protected_nodes(self, except_for: QueuedGang | None = None) -> frozenset[str]:
        others = (each for each in self.all() if each.queued is not except_for)
        return frozenset().union(*(each.assignment.nodes for each in others if each.assignment))

    def check(
        self, request: Request, assignment: GangAssignment, *, evicting: bool = False
    ) -> BackfillResult:
        """Find whom the assignment would delay. With `evicting`, the preemptors are placed already."""
        context, result = self._context, BackfillResult()
        if request.is_covered:
            return result
        duration = None if evicting else request.duration
        for protection in self.all():
            if (evicting and protection.preempting) or self._outranks(request, assignment, protection):
                continue
            if request.gang.uid in protection.gangs:
                # That gang starts only after this one has ended, which these pods may be needed for.
                break
            if protection.is_undelayed_by(context, request, assignment, trial=evicting):
                continue
            if duration and protection.starts and context.now + duration <= protection.starts:
                result.in_time.append(protection)
            else:
                return BackfillResult(blocker=protection)
        return result

    def promise(self, request: Request, result: BackfillResult) -> Backfill | None:
        """Record that the request is admitted, so that the gangs which it passed wait for it too.

        Returns the time by which it promised to end, for its status. None if it needed no promise.
        """
        for protection in result.in_time:
            protection.gangs.add(request.gang.uid)
        if not result.in_time or request.duration is None:
            return None
        passed = result.in_time[0].queued.request.gang
        return Backfill(passed=passed.key, passed_uid=passed.uid, until=self._context.now + request.duration)

    def _outranks(self, request: Request, assignment: GangAssignment, protection: Protection) -> bool:
        """True if the request is within its queue's guarantee, and the other gang only wants to borrow."""
        other, quota = protection.queued.request, self._context.quota
        return (
            other.purpose is Purpose.START
            and not protection.preempting
            and other.queue.name != request.queue.name
            and quota.is_guaranteed(request.queue, assignment.usage, against=other.queue)
            and not quota.is_guaranteed(other.queue, protection.queued.need, against=request.queue)
        )

    def _protection(self, queued: QueuedGang) -> Protection:
        """The gang's cached protection if that is still valid, or else a new one."""
        context, known = self._context, self._cache.get(queued.uid)
        if (
            known
            and known.queued is queued
            and not queued.excess
            and (known.assignment or not known.possible)
        ):
            if known.versions == context.versions:
                return known
            if known.valid_until - context.now > tuning.MIN_REUSE_SECONDS:
                return known
        self._cache[queued.uid] = protect(context, queued)
        return self._cache[queued.uid]


def _kind_of(queued: QueuedGang) -> object:
    """A value that is equal for gangs that wait for the same quota, or the same resources and nodes."""
    request = queued.request
    if queued.excess:
        return request.queue.name
    where = frozenset((pod.needs.node_selector, pod.needs.node_affinity) for pod in request.demand.pods)
    return (request.queue.pool, main_resources(queued.need), where)
