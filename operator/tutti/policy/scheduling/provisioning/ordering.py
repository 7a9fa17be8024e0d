"""The part of one cycle that places, follows and withdraws orders."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from tutti.fit.budget import Slice
from tutti.fit.demand import NoFit, Unknown
from tutti.model.phases import Reason
from tutti.model.provisioning.api import OrderState, OrderStatus
from tutti.model.updates import updated
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.checks.placeholders import PlaceholdersInTheWay
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.provisioning import allowed_nodes, locations, progress, room
from tutti.policy.scheduling.provisioning.kept import Kept
from tutti.policy.scheduling.provisioning.pod_sets import Wanted, wanted_by, why_nodes_cannot_help
from tutti.policy.scheduling.provisioning.provisioner import ORDERING_PURPOSES, Provisioner, Tracked
from tutti.policy.scheduling.provisioning.quota import Evictable, OrderQuota
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.request import Purpose
from tutti.policy.verdicts import Admission, Wait

# Each order costs every cycle some searches, and the API server a pod for each member.
_MOST_PER_QUEUE = 16
# Time alone can make it too late for a gang to start before a Reservation, or before a window closes.
_REVIEW_SECONDS = 60.0
_LACKS_ROOM = (
    Reason.NO_MATCHING_NODES,
    Reason.NO_MATCHING_DEVICES,
    Reason.INSUFFICIENT_CAPACITY,
    Reason.FRAGMENTED,
    Reason.RESERVED,
    Reason.QUOTA_EXCEEDED,  # on the nodes where it fits
)


class Outcome(NamedTuple):
    wait: Wait | None = None
    """Replaces the gang's own reason."""
    note: str = ""
    """Follows the gang's own reason."""


_NOTHING = Outcome()


class Ordering:
    """Made for one cycle. Leaving its `with` block closes the trials that it has opened."""

    def __init__(
        self,
        provisioner: Provisioner,
        context: CycleContext,
        protections: Protections,
        checks: AdmissionChecks,
        pending: Mapping[str, QueuedGang],
    ) -> None:
        self._provisioner, self._context, self._protections = provisioner, context, protections
        self._checks, self._pending = checks, pending
        self._kept = Kept(context)
        self._quota = OrderQuota(context, protections, checks, self._kept)
        self._rooms: dict[str, room.Room] = {}
        self._counted_on: frozenset[str] = frozenset()
        """The nodes that gangs of this cycle wait for in place of an order."""
        self._had_turn: set[str] = set()
        self._new_nodes_kept = False
        self.has_freed = False
        """After the cycle: it kept less than the one before, so that cached answers may be wrong."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._kept:
                self._protections.all()  # computed now, so that none counts on room that is kept
        finally:
            kept = self._kept.release_all()
        before, self._provisioner.kept = self._provisioner.kept, kept
        self.has_freed = any(kept.get(uid, -1) < count for uid, count in before.items())

    def begin_turn(self, queued: QueuedGang, freed_nodes: frozenset[str]) -> bool:
        """Let the gang use the room that is kept for it. Returns whether that has changed what is free."""
        if not self._provisioner.open:
            return False
        if not self._new_nodes_kept and queued.request.purpose is not Purpose.REPLENISH:
            self._new_nodes_kept = True
            self._keep_new_nodes(freed_nodes)
        self._had_turn.add(queued.uid)
        if queued.uid not in self._kept:
            return False
        self._protections.all()  # computed now, so that none counts on the gang's new nodes
        self._kept.release(queued.uid)
        return True

    def expects_nodes(self, queued: QueuedGang) -> bool:
        """Whether nodes are on their way. Then the gang needs no protection."""
        status = self._provisioner.open.get(queued.uid)
        return status is not None and status.expects_nodes

    def may_preempt(self, queued: QueuedGang) -> bool:
        """False while nodes are on their way. Once they have come, gangs may be evicted for their quota."""
        return not self.expects_nodes(queued) or _lacks_only_quota(queued)

    def awaits_quota(self, queued: QueuedGang) -> bool:
        """Whether the gang would order nodes now but for its quota, which is then to be protected."""
        context, request, last = self._context, queued.request, self._provisioner.statuses.get(queued.uid)
        return (
            queued.excess is not None
            and queued.excess.ever
            and request.queue.spec.provisioning is not None
            and request.purpose in ORDERING_PURPOSES
            and _lacks_only_room(queued)
            and (last is None or last.until <= context.now)
            and not context.world.provisioning.obstacle(context.world.queues[request.queue.name])
            and not why_nodes_cannot_help(context.world, request, self._wanted(queued), context.now)
        )

    def admitted(self, admission: Admission) -> Admission:
        """The admission with the order that it uses. The order stays open, in case that is undone."""
        provisioner, uid = self._provisioner, admission.placement.gang_uid
        if not provisioner.open:
            return admission
        nodes = frozenset(each.node for each in admission.placement.assignments)
        taken = [self._context.world.simulator.nodes[name] for name in nodes]
        for other, status in provisioner.open.items():
            if other != uid and (tracked := provisioner.tracked.get(other)) and tracked.wanted:
                tracked.lost_room |= any(
                    n.created >= status.since and tracked.wanted.selects(n) for n in taken
                )
        if uid not in provisioner.open:
            return admission
        status = provisioner.open[uid]
        new = len(nodes & room.new_nodes(self._context, status.first_since))
        status = progress.answered(status, self._context.world.provisioning, self._context.now)
        used = updated(status, state=OrderState.USED, fitting=status.pods, new_nodes=new)
        return replace(admission, order=updated(used, starting_nodes=0, idle_gpus=0))

    def decide(self, queued: QueuedGang, evictable: Evictable, *, preempting: bool) -> Outcome:
        """Place, follow or withdraw the order of a gang that stays pending."""
        provisioner, spec = self._provisioner, queued.request.queue.spec.provisioning
        if spec is None and not (provisioner.open or provisioner.clearing):
            return _NOTHING
        if isinstance(queued.rejection, PlaceholdersInTheWay):
            provisioner.clearing[queued.uid] = queued.rejection.nodes
        elif provisioner.clearing and not (_fits(queued) or queued.cut_short):
            provisioner.clearing.pop(queued.uid, None)
        outcome = _NOTHING
        if spec is None or queued.request.purpose not in ORDERING_PURPOSES:
            self.withdraw(queued, "Its queue no longer asks for nodes.")
        elif preempting and not (self.expects_nodes(queued) and _lacks_only_quota(queued)):
            self.withdraw(queued, "Room is being freed for it.")
        else:
            self._protections.all()  # computed outside the slice, and before any trial
            with self._context.world.simulator.meter.within(Slice(tuning.ATTEMPT_STEPS)):
                outcome = self._decide(queued, evictable, preempting=preempting)
        if outcome.wait or outcome.note or not self._kept:
            return outcome
        return Outcome(note=self._kept.quota_note(queued) if queued.excess else self._kept.room_note(queued))

    def end_turn(self, queued: QueuedGang) -> bool:
        """Count the gang's order for the rest of the cycle. Returns whether that changes what is free."""
        found, context = self._rooms.get(queued.uid), self._context
        if found is None or queued.uid not in self._provisioner.open:
            return False
        if any(each.queued is queued for each in self._protections.preempting):
            return False  # Its protection keeps its room and its quota.
        self._quota.add(self._wanted(queued))
        allowed = self._tracked(queued).allowed or ()
        need = allowed_nodes.charge(context.configs.levels, self._wanted(queued), allowed)
        if not self.expects_nodes(queued):
            self._kept.add_unserved(queued, need)
            return False
        self._protections.all()  # computed now, outside the trial
        self._kept.add(queued, found.assignments, need)
        return bool(found.assignments)

    def withdraw(self, queued: QueuedGang, cause: str, *, failed: bool = False) -> None:
        if status := self._provisioner.open.get(queued.uid):
            end = progress.failed if failed else progress.withdrawn
            self._provisioner.set(queued.uid, end(status, cause, self._context.now))

    def _decide(self, queued: QueuedGang, evictable: Evictable, *, preempting: bool) -> Outcome:
        context, provisioner, uid = self._context, self._provisioner, queued.uid
        if problem := context.world.provisioning.obstacle(context.world.queues[queued.request.queue.name]):
            self.withdraw(queued, problem.message)
            return Outcome(note=f"No nodes are asked for. {problem.message}")
        may_fit = preempting or _fits(queued) or _is_undecided(queued)
        if may_fit and uid not in provisioner.open:
            return _NOTHING
        if not may_fit and not _lacks_only_room(queued):
            self.withdraw(queued, progress.CANNOT_START)
            return _NOTHING
        if not preempting and (refusal := self._quota.refusal(queued, self._wanted(queued), evictable)):
            # Else a gang that no pool can serve would have its queue drained for it every few minutes.
            self.withdraw(queued, refusal.message, failed=not self.expects_nodes(queued))
            return Outcome(refusal)
        if futile := why_nodes_cannot_help(context.world, queued.request, self._wanted(queued), context.now):
            self.withdraw(queued, futile)
            return Outcome(note=futile)
        if uid not in provisioner.open and (instead := self._instead_of_order(queued)):
            return instead
        if not self._follow(queued):
            self.withdraw(queued, "Its pods no longer lack room.")
            return Outcome(note="No nodes are asked for, as its pods do not lack room.")
        if may_fit:
            return _NOTHING
        note = allowed_nodes.describe(self._tracked(queued).allowed or ())
        return Outcome(progress.wait_of(provisioner.statuses[uid], context.now), note)

    def _instead_of_order(self, queued: QueuedGang) -> Outcome | None:
        """Why a gang that deserves an order gets none yet. None if it gets one now."""
        context, provisioner, request = self._context, self._provisioner, queued.request
        tracked, now = self._tracked(queued), context.now
        if last := provisioner.statuses.get(queued.uid):
            # Later nodes are for other pods, and may keep coming.
            starting = room.starting_nodes(context, self._wanted(queued), last.first_since)
            starting = [node for node in starting if node.created <= last.until]
            if now < last.until or starting:
                ends = (node.created + room.STARTING_SECONDS for node in starting)
                context.wake(last.until if now < last.until else min(ends))
                return Outcome(progress.wait_of(last, now))
        others = (self._pending.get(uid) for uid in provisioner.open)
        if sum(each.request.queue.name == request.queue.name for each in others if each) >= _MOST_PER_QUEUE:
            return Outcome(
                note=f"No nodes are asked for while {_MOST_PER_QUEUE} gangs of its queue await some."
            )
        taken = self._counted_on | self._protections.protected_nodes()
        if queued.infeasible or not (soon := room.room_freed_soon(context, request, taken)):
            tracked.deferred_until = None
            return None
        # A pod may be stuck as it ends, and a gang may overrun.
        tracked.deferred_until = tracked.deferred_until or now + room.SOON_SECONDS
        if now >= tracked.deferred_until:
            return None
        self._counted_on |= soon
        context.wake(tracked.deferred_until)
        return Outcome(note="No nodes are asked for, as enough room is about to be freed.")

    def _follow(self, queued: QueuedGang) -> bool:
        """Place the gang's order, or bring it up to date. False if there is nothing to order."""
        context, provisioner, uid = self._context, self._provisioner, queued.uid
        wanted, tracked, now = self._wanted(queued), self._tracked(queued), context.now
        last = provisioner.statuses.get(uid)
        is_new = last is None or not last.is_open or last.basis != wanted.basis
        status = last if last and not is_new else progress.placed(provisioner.new_id(), wanted, last, now)
        # A preemptor's own protection lies on the nodes that came for it.
        taken = self._counted_on | self._protections.protected_nodes(except_for=queued)
        found = room.room_so_far(context, queued.request, locations.demand_of(context, wanted, status, taken))
        if is_new:
            if len(found.assignments) == status.pods:
                return False
            status = updated(status, domain=locations.domain_of(context, wanted, found))
            tracked.lost_room, tracked.deferred_until = False, None
        required = self._checks.for_new_nodes(self._quota.grown(wanted), queued.request, wanted.need)
        allowed = allowed_nodes.selectors_for(wanted, required)
        if is_new or tracked.allowed is None:
            tracked.allowed = allowed
        tracked.lost_room |= len(found.assignments) < status.fitting
        status = progress.answered(status, context.world.provisioning, now)
        status = self._measured(status, wanted, found)
        is_outdated = progress.asks_for_wrong_nodes(status, tracked.allowed, allowed)
        # A gang that fits is given the moment that it needs to start.
        if not _fits(queued) and (cause := progress.failure(status, now)):
            status = progress.failed(status, cause, now)
        elif is_outdated or progress.needs_renewal(status, lost_room=tracked.lost_room):
            status = progress.renewed(status, provisioner.new_id())
            tracked.lost_room, tracked.allowed = False, allowed
        provisioner.set(uid, status)
        self._rooms[uid] = found
        tracked.order = locations.order_of(context, queued.request, wanted, status, found, tracked.allowed)
        for at in (status.until, progress.answer_due(status), now + _REVIEW_SECONDS):
            context.wake(at if at > now else float("inf"))
        return True

    def _measured(self, status: OrderStatus, wanted: Wanted, found: room.Room) -> OrderStatus:
        context = self._context
        starting = room.starting_nodes(context, wanted, status.first_since)
        for node in starting:
            context.wake(node.created + room.STARTING_SECONDS)
        started = room.new_nodes(context, status.first_since) - {node.name for node in starting}
        return updated(
            status,
            fitting=len(found.assignments),
            idle_gpus=context.world.simulator.assigned_gpus(found.assignments) if status.expects_nodes else 0,
            new_nodes=len(found.nodes & started),
            starting_nodes=len(starting),
        )

    def _keep_new_nodes(self, freed_nodes: frozenset[str]) -> None:
        """Not those that are being freed for a preemptor, or its victims would have gone in vain."""
        context = self._context
        for uid, status in sorted(self._provisioner.open.items(), key=lambda e: (e[1].since, e[1].id)):
            queued = self._pending.get(uid)
            if queued is None or uid in self._had_turn or not status.expects_nodes:
                continue
            new = room.new_nodes(context, status.since) - freed_nodes
            if queued.request.queue.spec.provisioning and new:
                demand = locations.demand_of(context, self._wanted(queued), status, frozenset())
                with context.world.simulator.meter.within(Slice(tuning.ATTEMPT_STEPS)):
                    found = room.room_so_far(context, queued.request, replace(demand, only_nodes=new))
                self._kept.add(queued, found.assignments)

    def _tracked(self, queued: QueuedGang) -> Tracked:
        return self._provisioner.tracked.setdefault(queued.uid, Tracked())

    def _wanted(self, queued: QueuedGang) -> Wanted:
        tracked, spec = self._tracked(queued), queued.request.queue.spec.provisioning
        if tracked.wanted is None or tracked.queued is not queued:
            assert spec is not None
            tracked.queued, tracked.wanted = queued, wanted_by(self._context, queued.request, spec)
        return tracked.wanted


def _fits(queued: QueuedGang) -> bool:
    """Whether the gang has room, and is only delayed for a moment."""
    return queued.rejection is not None and queued.rejection.transient


def _lacks_only_quota(queued: QueuedGang) -> bool:
    return queued.fit_failure is None and queued.excess is not None


def _is_undecided(queued: QueuedGang) -> bool:
    """Whether a later search has yet to show if the gang has room."""
    return isinstance(queued.fit_failure, Unknown) and queued.fit_failure.out_of_budget


def _lacks_only_room(queued: QueuedGang) -> bool:
    """Whether the gang found no room, or only such as is protected for a gang ahead of it."""
    if isinstance(failure := queued.fit_failure, NoFit):
        return failure.reason in _LACKS_ROOM
    rejection = queued.rejection
    return failure is None and rejection is not None and rejection.wait.reason is Reason.BEHIND_OTHER_GANG
