"""A protection for a gang that must wait: whose capacity the gang will get, and when."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

from tutti.fit.budget import Slice
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import add, beyond, main_resources, to_free
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang, Versions
from tutti.policy.scheduling.quota.holders import Holder, is_ending
from tutti.policy.scheduling.quota.removal_trial import RemovalTrial
from tutti.policy.scheduling.requests.queue_config import expected_duration, expected_end
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, later_demand
from tutti.policy.scheduling.subsets import pruned, shortest_prefix


@dataclass
class Protection:
    """The capacity that a pending gang is expected to get. Only the scheduler knows of it."""

    queued: QueuedGang
    gangs: set[str] = field(default_factory=set)
    """The UIDs of the gangs that must end first."""
    others: list[Holder] = field(default_factory=list)
    """What else must end first: ordinary pods, terminating pods, and victims."""
    starts: float | None = None
    """The earliest start, by the expected durations of those gangs. None if they imply none."""
    assignment: GangAssignment | None = None
    """Where the gang will run. None if only its quota is protected."""
    closed: frozenset[str] = frozenset()
    """The nodes that Reservations will have closed to the gang by the time it can start."""
    possible: bool = True
    """False if the gang waits for something that never ends."""
    preempting: bool = False
    """True if other gangs are being evicted for this one."""
    proven: bool = True
    """False while an evicted gang's pods are gone and its devices are not free yet."""
    after: tuple["Protection", ...] = ()
    """The protections of the preemptors that come before this one."""
    versions: Versions = field(default_factory=Versions)
    valid_until: float = 0.0
    """Until then the protection is reused although the `versions` have changed."""
    outdated_at: float = math.inf
    """When the next holder outruns its expected duration, or a Reservation next closes nodes to the gang."""

    def holders(self, context: CycleContext) -> list[Holder]:
        """All that must end before the gang can start."""
        known = context.queue_usage.holders
        return [*(known[uid] for uid in sorted(self.gangs) if uid in known), *self.others]

    def is_undelayed_by(
        self, context: CycleContext, request: Request, assignment: GangAssignment, *, trial: bool = False
    ) -> bool:
        """True if the protected gang can start as planned although the request takes this assignment.

        The protection moves to other nodes if that helps, except in a `trial`.
        """
        own = self.queued.request.kept_off(self.closed)
        if not self.proven:
            if self.assignment:
                return assignment.is_apart_from(self.assignment)
            return set(main_resources(self.queued.need)).isdisjoint(main_resources(assignment.usage))
        holders = self.holders(context)
        if self._loses_right_to_reclaim(context, request, assignment):
            return False
        levels = context.configs.levels
        shares_quota = request.queue.path[-1] == own.queue.path[-1] or (
            request.unreclaimable and levels.promised
        )
        if context.has_limits and shares_quota:
            with (
                context.queue_usage.uncharged(holders),
                context.queue_usage.charged(request, assignment.usage),
            ):
                if context.excess(own, self.queued.need):
                    return False
        # minResources are kept on no node in particular, so other nodes do not rule out a delay.
        by_amount = request.min_resources or own.min_resources or context.queue_usage.any_kept
        # Nor is a flavor's quota.
        on_flavors = shares_quota and levels.flavor_keys and context.constraints.restricts_nodes(context, own)
        if self.assignment is None or (
            not (by_amount or on_flavors) and assignment.is_apart_from(self.assignment)
        ):
            return True
        with (
            after_preemptions(context, self.after),
            context.queue_usage.without(holders),
            context.queue_usage.admitted(request, assignment),
            context.world.simulator.meter.within(context.protection_slice),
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
        if not self.preempting or request.queue.path[-1] != queue.path[-1]:
            return False
        lenders = {h.queue.name: h.queue for h in self.others if h.queue and h.queue.name != queue.name}

        def rights() -> list[tuple[bool, bool]]:
            return [
                (
                    context.quota.is_guaranteed(queue, need, against=lender),
                    context.shares.covers(queue.levels_apart_from(lender), need),
                )
                for lender in lenders.values()
            ]

        with usage.uncharged([h for h in self.others if h.queue and h.queue.name == queue.name]):
            before = rights()
            with usage.charged(request, assignment.usage):
                return any(after < was for after, was in zip(rights(), before, strict=True))


@contextmanager
def after_preemptions(context: CycleContext, preempting: Sequence[Protection]) -> Iterator[None]:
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


def protect(context: CycleContext, queued: QueuedGang) -> Protection:
    """The gang's earliest protection. Holders that give no duration are taken to end after all that do."""
    meter = context.world.simulator.meter
    before = meter.steps
    with meter.within(context.protection_slice):
        protection = _earliest_on_open_nodes(context, queued)
    if meter.steps - before >= tuning.COSTLY_SUCCESS_STEPS:
        protection.valid_until += (meter.steps - before) * tuning.PROTECTION_SECONDS_PER_STEP
    return protection


def _earliest_on_open_nodes(context: CycleContext, queued: QueuedGang) -> Protection:
    """Nodes that are open to the gang now may be closed when its turn comes, and are then of no use to it."""
    request, protection, closed = queued.request, _earliest(context, queued), frozenset[str]()
    reserved = partial(ReservedNodes, context.world, request.gang, request.queue)
    while protection.assignment and protection.starts:
        if (then := reserved(protection.starts).closed).isdisjoint(protection.assignment.nodes):
            break
        closed, narrowed = closed | then, copy(queued)
        narrowed.request = request.kept_off(closed)
        protection = _earliest(context, narrowed)
    outdated_at = min(protection.outdated_at, reserved(context.now).closes_next_at())
    return replace(protection, queued=queued, closed=closed, outdated_at=outdated_at)


def _earliest(context: CycleContext, queued: QueuedGang) -> Protection:
    holders = _quota_holders(context, queued) if queued.excess else _capacity_holders(context, queued)
    ends = {holder: _end_of(holder, context.now) for holder in holders}
    holders = [h for h in holders if ends[h] < math.inf or not _is_endless(h)]
    holders.sort(key=lambda holder: (ends[holder], _precedence(holder, queued)))
    lifetime = tuning.PROTECTION_SECONDS_PER_POD * sum(len(holder.pods) for holder in holders)
    protection = Protection(queued, versions=context.versions, valid_until=context.now + lifetime)
    protection.outdated_at = min((end + 1 for end in ends.values() if end > context.now), default=math.inf)

    lingering = [] if queued.excess else [context.lingering]
    with context.queue_usage.without(lingering), RemovalTrial(context.queue_usage) as removal:
        awaited = _awaited(context, queued, holders, removal, {h for h in holders if ends[h] == math.inf})
        if awaited is None:
            protection.possible = False
            return protection
        starts = max((ends[holder] for holder in awaited if ends[holder] < math.inf), default=context.now)
        awaited = list(dict.fromkeys([*awaited, *(holder for holder in holders if ends[holder] <= starts)]))
        if not queued.excess:
            removal.of(awaited)
            with context.world.simulator.meter.within(Slice(tuning.PROTECTION_STEPS)):
                protection.assignment = context.assign_minimum(queued.request)
    protection.starts = starts if starts > context.now else None
    protection.gangs = {holder.gang.uid for holder in awaited if holder.gang}
    protection.others = [*lingering, *(holder for holder in awaited if not holder.gang)]
    return protection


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
    """The gangs and ordinary pods whose ending could end the gang's excess."""
    request, usage, wanted = queued.request, context.queue_usage, main_resources(queued.need)
    limited = {each.limited for each in context.quota.excesses(request, queued.need)}
    levels = request.queue.levels
    top = next((x for x in reversed(levels) if x.queue in limited or x.windows), levels[0])
    holders = list(usage.gangs_of(top))
    if None in limited:
        holders += [holder for holder in usage.holders.values() if holder.unreclaimable]
    ordinary = [
        h
        for key, h in usage.ordinary.items()
        if (key.deleting or not key.endless) and h.queue and top.queue in h.queue.path
        if any(name in h.usage for name in wanted)
    ]
    return ordinary + [h for h in dict.fromkeys(holders) if h.gang and h.gang.uid != queued.uid]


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
