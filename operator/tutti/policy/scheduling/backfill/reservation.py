"""A reservation for a gang that must wait: whose capacity the gang will get, and when."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from tutti.fit.budget import Slice
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import add, beyond, main_resources, to_free
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang, Versions
from tutti.policy.scheduling.quota.usage import Holder, RemovalTrial, is_ending
from tutti.policy.scheduling.requests.queue_config import expected_duration, expected_end
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, later_demand
from tutti.policy.scheduling.subsets import pruned, shortest_prefix


@dataclass
class Reservation:
    """The capacity that a pending gang is expected to get. Only the scheduler knows of it."""

    queued: QueuedGang
    gangs: set[str] = field(default_factory=set)
    """The UIDs of the gangs that must end first."""
    others: list[Holder] = field(default_factory=list)
    """What else must end first: ordinary pods, terminating pods, and victims."""
    starts: float | None = None
    """The earliest start, by the expected durations of those gangs. None if they imply none."""
    assignment: GangAssignment | None = None
    """Where the gang will run. None if only its quota is reserved."""
    possible: bool = True
    """False if the gang waits for something that never ends."""
    preempting: bool = False
    """True if other gangs are being evicted for this one."""
    proven: bool = True
    """False while an evicted gang's pods are gone and its devices are not free yet."""
    after: tuple["Reservation", ...] = ()
    """The reservations of the preemptors that come before this one."""
    versions: Versions = field(default_factory=Versions)
    valid_until: float = 0.0
    """Until then the reservation is reused although the `versions` have changed."""
    outdated_at: float = math.inf
    """When the next holder outruns its expected duration, which changes whose capacity is the earliest."""

    def holders(self, context: CycleContext) -> list[Holder]:
        """All that must end before the gang can start."""
        known = context.queue_usage.holders
        return [*(known[uid] for uid in sorted(self.gangs) if uid in known), *self.others]

    def is_undelayed_by(
        self, context: CycleContext, request: Request, assignment: GangAssignment, *, trial: bool = False
    ) -> bool:
        """True if the reserved gang can start as planned although the request takes this assignment.

        The reservation moves to other nodes if that helps, except in a `trial`.
        """
        own = self.queued.request
        if not self.proven:
            if self.assignment:
                return assignment.is_apart_from(self.assignment)
            return set(main_resources(self.queued.need)).isdisjoint(main_resources(assignment.usage))
        holders = self.holders(context)
        if self._loses_right_to_reclaim(context, request, assignment):
            return False
        if context.has_limits:
            with (
                context.queue_usage.uncharged(holders),
                context.queue_usage.charged(request, assignment.usage),
            ):
                if context.excess(own, self.queued.need):
                    return False
        # minResources are kept on no node in particular, so other nodes do not rule out a delay.
        by_amount = request.min_resources or own.min_resources or context.queue_usage.any_kept
        if self.assignment is None or (not by_amount and assignment.is_apart_from(self.assignment)):
            return True
        with (
            after_preemptions(context, self.after),
            context.queue_usage.without(holders),
            context.queue_usage.admitted(request, assignment),
            context.world.simulator.meter.within(context.reservation_slice),
        ):
            moved = None if context.shortage(self.queued) else context.assign_minimum(own)
        if moved and not trial:
            self.assignment = moved
        return moved is not None

    def _loses_right_to_reclaim(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> bool:
        """True if the request uses up the guarantee or fair share that the preemptor is reclaiming."""
        queue, need, usage = self.queued.request.queue, self.queued.need, context.queue_usage
        lenders = {holder.queue.name for holder in self.others if holder.queue} - {queue.name}
        if not (self.preempting and lenders and request.queue.name == queue.name):
            return False

        def rights() -> tuple[bool, bool]:
            return context.quota.is_guaranteed(queue, need), context.shares.covers(queue.name, need)

        with usage.uncharged([h for h in self.others if h.queue and h.queue.name == queue.name]):
            before = rights()
            with usage.charged(request, assignment.usage):
                return rights() < before


@contextmanager
def after_preemptions(context: CycleContext, preempting: Sequence[Reservation]) -> Iterator[None]:
    """A trial in which these preemptors' victims have ended, and the preemptors have started."""
    with ExitStack() as stack:
        if preempting:
            stack.enter_context(
                context.queue_usage.without([h for each in preempting for h in each.holders(context)])
            )
        for each in preempting:
            if each.assignment:
                stack.enter_context(context.queue_usage.admitted(each.queued.request, each.assignment))
        yield


def reserve(context: CycleContext, queued: QueuedGang) -> Reservation:
    """The gang's earliest reservation. Holders that give no duration are taken to end after all that do."""
    meter = context.world.simulator.meter
    before = meter.steps
    with meter.within(context.reservation_slice):
        reservation = _earliest(context, queued)
    if meter.steps - before >= tuning.COSTLY_SUCCESS_STEPS:
        reservation.valid_until += (meter.steps - before) * tuning.RESERVATION_SECONDS_PER_STEP
    return reservation


def _earliest(context: CycleContext, queued: QueuedGang) -> Reservation:
    holders = _quota_holders(context, queued) if queued.excess else _capacity_holders(context, queued)
    ends = {holder: _end_of(holder, context.now) for holder in holders}
    holders = [h for h in holders if ends[h] < math.inf or not _is_endless(h)]
    holders.sort(key=lambda holder: (ends[holder], _precedence(holder, queued)))
    lifetime = tuning.RESERVATION_SECONDS_PER_POD * sum(len(holder.pods) for holder in holders)
    reservation = Reservation(queued, versions=context.versions, valid_until=context.now + lifetime)
    reservation.outdated_at = min((end + 1 for end in ends.values() if end > context.now), default=math.inf)

    lingering = [] if queued.excess else [context.lingering]
    with context.queue_usage.without(lingering), RemovalTrial(context.queue_usage) as removal:
        awaited = _awaited(context, queued, holders, removal, {h for h in holders if ends[h] == math.inf})
        if awaited is None:
            reservation.possible = False
            return reservation
        starts = max((ends[holder] for holder in awaited if ends[holder] < math.inf), default=context.now)
        awaited = list(dict.fromkeys([*awaited, *(holder for holder in holders if ends[holder] <= starts)]))
        if not queued.excess:
            removal.of(awaited)
            with context.world.simulator.meter.within(Slice(tuning.RESERVATION_STEPS)):
                reservation.assignment = context.assign_minimum(queued.request)
    reservation.starts = starts if starts > context.now else None
    reservation.gangs = {holder.gang.uid for holder in awaited if holder.gang}
    reservation.others = [*lingering, *(holder for holder in awaited if not holder.gang)]
    return reservation


def _awaited(
    context: CycleContext,
    queued: QueuedGang,
    holders: list[Holder],
    removal: RemovalTrial,
    open_ended: set[Holder],
) -> list[Holder] | None:
    """The first holders whose ending lets the gang start. None if not even all of them do.

    If the time is unknown anyway, those that are not needed are left out.
    """

    def frees(some: Sequence[Holder]) -> bool:
        if queued.excess:
            with context.queue_usage.uncharged(some):
                return not context.excess(queued.request, queued.need)
        removal.of(some)
        return context.fits(queued.request)

    awaited = shortest_prefix(
        holders, frees, 0 if queued.excess else _fewest_by_count(context, queued, holders)
    )
    if not awaited or awaited[-1] not in open_ended:
        return awaited
    if not queued.excess and frees(awaited) and (assignment := context.assign_minimum(queued.request)):
        near = [holder for holder in awaited if not holder.nodes.isdisjoint(assignment.nodes)]
        awaited = near if len(near) < len(awaited) and frees(near) else awaited
    return pruned(awaited, frees) if len(awaited) <= tuning.MAX_PRUNED_HOLDERS else awaited


def _fewest_by_count(context: CycleContext, queued: QueuedGang, holders: Sequence[Holder]) -> int:
    """How many of the first holders must end, at least, going by amounts alone."""
    short, freed = to_free(context.shortage(queued)), dict[str, int]()
    for count, holder in enumerate(holders):
        if not beyond(short, freed):
            return count
        add(freed, holder.frees)
    return 0


def _quota_holders(context: CycleContext, queued: QueuedGang) -> list[Holder]:
    """The gangs whose ending could end the gang's excess."""
    queue = queued.request.queue.name
    guaranteed = any(other.guaranteed for other in context.configs.queues.values())
    holders = context.queue_usage.holders if guaranteed else context.queue_usage.by_queue[queue]
    return [
        h
        for uid, h in holders.items()
        if uid != queued.uid and h.queue and (h.queue.name == queue or h.unreclaimable)
    ]


def _capacity_holders(context: CycleContext, queued: QueuedGang) -> list[Holder]:
    """The gangs and other pods that use what the gang needs."""
    pods = {pod.uid: pod for pod in pods_in_the_way(context, queued.request)}
    holders = []
    for uid, holder in context.queue_usage.holders.items():
        found = [pods.pop(pod.uid, None) for pod in holder.pods]
        if uid != queued.uid and (holder.assumed or any(found)):
            holders.append(holder)
    by_node = defaultdict[tuple[str, bool], list[Pod]](list)
    for pod in pods.values():
        if pod.deleting or not pod.endless:
            by_node[pod.occupies, pod.deleting].append(pod)
    return holders + [context.queue_usage.part(by_node[key]) for key in sorted(by_node)]


def pods_in_the_way(context: CycleContext, request: Request) -> list[Pod]:
    """The pods that hold what any stage of the request needs."""
    simulator, first = context.world.simulator, request.demand
    found = simulator.holders(first)
    for stage in request.later:
        found = [*found, *simulator.holders(later_demand(first, stage, ()))]
    if request.min_resources:
        pool = simulator.nodes_in(first.pool)
        users = (h for h in context.queue_usage.holders.values() if h.usage.keys() & request.min_resources)
        found = [*found, *(pod for holder in users for pod in holder.pods if pod.occupies in pool)]
    return found


def _is_endless(holder: Holder) -> bool:
    """True if all of the holder's pods are meant to run for ever."""
    return bool(holder.pods) and all(pod.endless for pod in holder.pods)


def _end_of(holder: Holder, now: float) -> float:
    """When the holder is expected to end. Infinite if that is unknown."""
    gang = holder.gang
    if (gang and is_ending(gang)) or (not holder.assumed and all(pod.deleting for pod in holder.pods)):
        return now
    if gang is None or (duration := expected_duration(gang)) is None:
        return math.inf
    return now + duration if gang.status.phase is Phase.PENDING else max(now, expected_end(gang) or now)


def _precedence(holder: Holder, queued: QueuedGang) -> tuple[int, float, str]:
    """The sort key among holders that end at the same or an unknown time.

    The smallest come first, as they leave least to spare, which makes passing safest. Gangs that were
    admitted after this one came are waited for last, so that they cannot put it off for ever.
    """
    if holder.gang is None:
        return (2, 0, "")
    admitted_at = holder.gang.status.admitted_at or math.inf
    if admitted_at > queued.rank[1] + 1:
        return (1, admitted_at, holder.gang.key)
    return (0, sum(holder.usage.get(name, 0) for name in main_resources(queued.need)), holder.gang.key)
