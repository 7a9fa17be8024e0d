"""Protection for a gang that must wait: whose room it will get, when, and who may pass it meanwhile."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import add, beyond, main_resources, to_free
from tutti.policy.scheduling.context import CycleContext, Epoch, QueuedGang
from tutti.policy.scheduling.quota.usage import Absence, Holder, is_ending
from tutti.policy.scheduling.requests.queue_config import expected_duration, expected_end
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, later_demand
from tutti.policy.scheduling.subsets import pruned, shortest_prefix

_MOST_PRUNED = 24
# In a large cluster a reservation is costly to find, so it outlives changes by this long for each pod.
_SECONDS_PER_POD = 0.0005


@dataclass
class Reservation:
    entry: QueuedGang
    gangs: set[str] = field(default_factory=set)
    """The UIDs of the gangs that it waits for."""
    others: list[Holder] = field(default_factory=list)
    """Single pods that it waits for."""
    starts: float | None = None
    """It cannot start before this, by the durations that those gangs gave."""
    seating: GangAssignment | None = None
    """Where it will go. None if only its quota is protected."""
    possible: bool = True
    """False if it waits for something that never ends."""
    owed: bool = False
    """Gangs are being evicted for it."""
    proven: bool = True
    """False while an evicted gang's pods are gone and its devices are not free yet."""
    after: tuple["Reservation", ...] = ()
    """Gangs that are owed room before this one."""
    epoch: Epoch = field(default_factory=Epoch)
    lasts_until: float = 0.0
    outdated_at: float = math.inf
    """When the next holder outruns its expected duration, which changes whose room is the earliest."""

    def holders(self, context: CycleContext) -> list[Holder]:
        known = context.ledger.holders
        return [*(known[uid] for uid in sorted(self.gangs) if uid in known), *self.others]

    def is_spared_by(
        self, context: CycleContext, request: Request, seating: GangAssignment, *, trial: bool = False
    ) -> bool:
        """Whether its gang can start as planned although the request takes these assignments."""
        own = self.entry.request
        if not self.proven:
            if self.seating:
                return seating.is_apart_from(self.seating)
            return set(main_resources(self.entry.need)).isdisjoint(main_resources(seating.usage))
        holders = self.holders(context)
        if context.world.queues:
            with context.ledger.uncharged(holders), context.ledger.charged(request, seating.usage):
                if context.excess(own, self.entry.need):
                    return False
        if self.seating is None or seating.is_apart_from(self.seating):
            return True
        with (
            once_served(context, self.after),
            context.ledger.without(holders),
            context.ledger.admitted(request, seating),
        ):
            moved = None if context.shortage(self.entry) else context.assign_minimum(own)
        if moved and not trial:
            self.seating = moved
        return moved is not None


@contextmanager
def once_served(context: CycleContext, owed: Sequence[Reservation]) -> Iterator[None]:
    """A trial in which the evictions for these gangs are over, and they have their room."""
    with ExitStack() as stack:
        if owed:
            stack.enter_context(context.ledger.without([h for each in owed for h in each.holders(context)]))
        for each in owed:
            if each.seating:
                stack.enter_context(context.ledger.admitted(each.entry.request, each.seating))
        yield


def reserve(context: CycleContext, entry: QueuedGang) -> Reservation:
    """The earliest room for the entry. Holders that give no duration are taken to end after all that do."""
    holders = _quota_holders(context, entry) if entry.excess else _room_holders(context, entry)
    ends = {holder: _end_of(holder, context.now) for holder in holders}
    holders = [h for h in holders if ends[h] < math.inf or not _is_endless(h)]
    holders.sort(key=lambda holder: (ends[holder], _precedence(holder, entry)))
    lifetime = _SECONDS_PER_POD * sum(len(holder.pods) for holder in holders)
    reservation = Reservation(entry, epoch=context.epoch, lasts_until=context.now + lifetime)
    reservation.outdated_at = min((end + 1 for end in ends.values() if end > context.now), default=math.inf)

    lingering = [] if entry.excess else [context.lingering]
    with context.ledger.without(lingering), Absence(context.ledger) as absence:
        awaited = _awaited(context, entry, holders, absence, {h for h in holders if ends[h] == math.inf})
        if awaited is None:
            reservation.possible = False
            return reservation
        starts = max((ends[holder] for holder in awaited if ends[holder] < math.inf), default=context.now)
        awaited = list(dict.fromkeys([*awaited, *(holder for holder in holders if ends[holder] <= starts)]))
        if not entry.excess:
            absence.of(awaited)
            reservation.seating = context.assign_minimum(entry.request)
    reservation.starts = starts if starts > context.now else None
    reservation.gangs = {holder.gang.uid for holder in awaited if holder.gang}
    reservation.others = [*lingering, *(holder for holder in awaited if not holder.gang)]
    return reservation


def _awaited(
    context: CycleContext, entry: QueuedGang, holders: list[Holder], absence: Absence, open_ended: set[Holder]
) -> list[Holder] | None:
    """The first holders whose ending lets the entry start. If their ends are unknown, no needless ones."""

    def frees(some: Sequence[Holder]) -> bool:
        if entry.excess:
            with context.ledger.uncharged(some):
                return not context.excess(entry.request, entry.need)
        absence.of(some)
        return context.fits(entry.request)

    awaited = shortest_prefix(
        holders, frees, 0 if entry.excess else _fewest_by_count(context, entry, holders)
    )
    if not awaited or awaited[-1] not in open_ended:
        return awaited
    if not entry.excess and frees(awaited) and (seating := context.assign_minimum(entry.request)):
        near = [holder for holder in awaited if not holder.nodes.isdisjoint(seating.nodes)]
        awaited = near if len(near) < len(awaited) and frees(near) else awaited
    return pruned(awaited, frees) if len(awaited) <= _MOST_PRUNED else awaited


def _fewest_by_count(context: CycleContext, entry: QueuedGang, holders: Sequence[Holder]) -> int:
    short, freed = to_free(context.shortage(entry)), dict[str, int]()
    for count, holder in enumerate(holders):
        if not beyond(short, freed):
            return count
        add(freed, holder.frees)
    return 0


def _quota_holders(context: CycleContext, entry: QueuedGang) -> list[Holder]:
    queue, shared = entry.request.queue.name, entry.excess is not None and entry.excess.borrowing
    guaranteed = any(other.guaranteed for other in context.rules.queues.values())
    holders = context.ledger.holders if shared or guaranteed else context.ledger.by_queue[queue]
    return [
        h for uid, h in holders.items() if uid != entry.uid and h.queue and (h.queue.name == queue or h.firm)
    ]


def _room_holders(context: CycleContext, entry: QueuedGang) -> list[Holder]:
    pods = {pod.uid: pod for pod in pods_in_the_way(context, entry.request)}
    holders = []
    for uid, holder in context.ledger.holders.items():
        found = [pods.pop(pod.uid, None) for pod in holder.pods]
        if uid != entry.uid and (holder.assumed or any(found)):
            holders.append(holder)
    by_node = defaultdict[tuple[str, bool], list[Pod]](list)
    for pod in pods.values():
        if pod.deleting or not pod.endless:
            by_node[pod.occupies, pod.deleting].append(pod)
    return holders + [context.ledger.part(by_node[key]) for key in sorted(by_node)]


def pods_in_the_way(context: CycleContext, request: Request) -> list[Pod]:
    """The pods that hold what any stage of the request needs."""
    simulator, first = context.world.simulator, request.demand
    found = simulator.holders(first)
    for stage in request.later:
        found = [*found, *simulator.holders(later_demand(first, stage, ()))]
    return found


def _is_endless(holder: Holder) -> bool:
    return bool(holder.pods) and all(pod.endless for pod in holder.pods)


def _end_of(holder: Holder, now: float) -> float:
    gang = holder.gang
    if (gang and is_ending(gang)) or (not holder.assumed and all(pod.deleting for pod in holder.pods)):
        return now
    if gang is None or (duration := expected_duration(gang)) is None:
        return math.inf
    return now + duration if gang.status.phase is Phase.PENDING else max(now, expected_end(gang) or now)


def _precedence(holder: Holder, entry: QueuedGang) -> tuple[int, float, str]:
    """Among holders of unknown duration. The smallest leave least to spare, so that passing is safest, and
    those that came later are waited for last, so that they cannot put the gang off for ever."""
    if holder.gang is None:
        return (2, 0, "")
    admitted_at = holder.gang.status.admitted_at or math.inf
    if admitted_at > entry.rank[1] + 1:
        return (1, admitted_at, holder.gang.key)
    return (0, sum(holder.usage.get(name, 0) for name in main_resources(entry.need)), holder.gang.key)
