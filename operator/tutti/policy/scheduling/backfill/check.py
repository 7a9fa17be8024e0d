"""Whether a gang may pass those that wait ahead of it."""

from collections import deque
from dataclasses import dataclass, field

from tutti.model.gang_status import Backfill
from tutti.model.phases import Reason
from tutti.model.raw import format_time
from tutti.policy.scheduling.amounts import main_resources
from tutti.policy.scheduling.backfill.reservation import Reservation, reserve
from tutti.policy.scheduling.context import CycleContext, QueuedGang
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.verdicts import Wait

MOST_PROTECTED = 4
_MOST_TRIED = 16


@dataclass
class BackfillResult:
    blocker: Reservation | None = None
    """The first gang that would be delayed."""
    in_time: list[Reservation] = field(default_factory=list)
    """Those that it passes only because it should have ended by their turn."""


class Reservations:
    """The gangs that this round has left waiting so far.

    The first of each kind is protected: one that waits for GPUs in one pool says nothing about another pool.
    Reservations are found only once somebody wants to pass.
    """

    def __init__(self, context: CycleContext, memo: dict[str, Reservation]) -> None:
        self._context, self._memo = context, memo
        self._unexamined: deque[QueuedGang] = deque()
        self._protected: dict[object, Reservation] = {}
        self._rooms = self._tried = 0
        self.owed: list[Reservation] = []

    def add(self, entry: QueuedGang) -> None:
        self._unexamined.append(entry)

    def reservations(self) -> list[Reservation]:
        """Never call this for the first time during a trial."""
        while self._unexamined:
            entry = self._unexamined.popleft()
            if not entry.excess and (self._rooms >= MOST_PROTECTED or self._tried >= _MOST_TRIED):
                continue
            if (kind := _kind_of(entry)) not in self._protected:
                self._tried += not entry.excess
                if (reservation := self._reservation(entry)).possible:
                    self._protected[kind] = reservation
                    self._rooms += not entry.excess
        return [*self.owed, *self._protected.values()]

    def passage(self, request: Request, seating: GangAssignment, *, evicting: bool = False) -> BackfillResult:
        """With `evicting`, the caller's trial has already placed the gangs that are owed room."""
        context, passage = self._context, BackfillResult()
        duration = None if evicting else request.duration
        for reservation in self.reservations():
            if (evicting and reservation.owed) or self._outranks(request, seating, reservation):
                continue
            if reservation.is_spared_by(context, request, seating, trial=evicting):
                continue
            if duration and reservation.starts and context.now + duration <= reservation.starts:
                passage.in_time.append(reservation)
            else:
                return BackfillResult(blocker=reservation)
        return passage

    def promise(self, request: Request, passage: BackfillResult) -> Backfill | None:
        """The request is admitted. Those that it passed in time now wait for it as well."""
        for reservation in passage.in_time:
            reservation.gangs.add(request.gang.uid)
        if not passage.in_time or request.duration is None:
            return None
        passed = passage.in_time[0].entry.request.gang
        return Backfill(passed=passed.key, passed_uid=passed.uid, until=self._context.now + request.duration)

    def _outranks(self, request: Request, seating: GangAssignment, reservation: Reservation) -> bool:
        """A queue's guarantee does not wait for another queue's wish to borrow."""
        other, quota = reservation.entry.request, self._context.quota
        return (
            other.purpose is Purpose.START
            and not reservation.owed
            and request.purpose is not Purpose.GROW
            and other.queue.name != request.queue.name
            and quota.is_guaranteed(request.queue, seating.usage)
            and not quota.is_guaranteed(other.queue, reservation.entry.need)
        )

    def _reservation(self, entry: QueuedGang) -> Reservation:
        context, known = self._context, self._memo.get(entry.uid)
        if known and known.entry is entry and not entry.excess and (known.seating or not known.possible):
            if known.epoch == context.epoch:
                return known
            if context.now < known.lasts_until and known.lasts_until - context.now > 0.1:
                return known
        self._memo[entry.uid] = reserve(context, entry)
        return self._memo[entry.uid]


def behind(request: Request, reservation: Reservation) -> Wait:
    other = reservation.entry.request
    who = mention(other.gang, other.queue, request.gang)
    if reservation.owed:
        message = f"It fits, but the room is being freed for {who}."
    elif reservation.starts:
        promise = "does not end by then" if request.duration else "gives no expected duration"
        message = (
            f"It fits, but would delay {who}, which is ahead of it and expected to start at "
            f"{format_time(reservation.starts)}; it {promise}."
        )
    else:
        message = f"It fits, but would delay {who}, which is ahead of it and waits for the same resources."
    same_namespace = other.gang.group.namespace == request.gang.group.namespace
    return Wait(
        Reason.BEHIND_OTHER_GANG, message, blocked_by=(other.gang.group.name,) if same_namespace else ()
    )


def _kind_of(entry: QueuedGang) -> object:
    request = entry.request
    if entry.excess:
        return request.queue.name
    where = frozenset((pod.needs.node_selector, pod.needs.node_affinity) for pod in request.demand.pods)
    return (request.queue.pool, main_resources(entry.need), where)
