"""The entry point: keeps the scheduling caches current, and runs a cycle when one is due."""

import math
from itertools import count

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Phase
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.attempt import Admitter
from tutti.policy.scheduling.backfill.holds import Holds
from tutti.policy.scheduling.backfill.passing import Reservations
from tutti.policy.scheduling.backfill.reservation import Reservation
from tutti.policy.scheduling.checks.base import NodeRestriction
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.cycle import Cycle
from tutti.policy.scheduling.cycle_throttle import CycleThrottle
from tutti.policy.scheduling.pending import PendingGangs
from tutti.policy.scheduling.preemption.notices import Notices
from tutti.policy.scheduling.preemption.preemptor import Preemptor
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.fair_share import FairShares
from tutti.policy.scheduling.quota.guaranteed_pools import GuaranteedPools
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.queue_status import QueueReporter
from tutti.policy.scheduling.quota.usage import QueueUsage, is_ending
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Request, is_schedulable, rank_of, request_of
from tutti.policy.scheduling.search_throttle import SearchThrottle
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.scheduling.wait_reasons import internal_error
from tutti.policy.verdicts import Plan, Wait
from tutti.policy.world import World


class Scheduler:
    """Plans admissions and preemptions incrementally.

    The caches belong to one `World`. Given another, the scheduler rebuilds them.
    """

    def __init__(self, salt: str) -> None:
        """`salt` differs between processes, and makes the IDs of placements and notices unique."""
        self._salt = salt
        self._state: _SchedulerState | None = None

    def plan(self, world: World, changed: set[str], now: float) -> Plan:
        """Decide what to do now. `changed` are the gangs that came, changed or went since the last call.

        An exception that concerns one gang is reported in the plan. After any other, discard the scheduler.
        """
        if self._state is None or self._state.world is not world:
            self._salt += "" if self._state is None else "r"
            self._state = _SchedulerState(world, self._salt, now)
            changed = set(world.gangs)
        return self._state.plan(changed, now)


class _SchedulerState:
    """The caches for one `World`."""

    def __init__(self, world: World, salt: str, now: float) -> None:
        self.world = world
        numbers = count(1)
        self._new_id = lambda: f"{salt}{next(numbers):x}"
        self._configs = QueueConfigs(world)
        self._verdicts = VerdictThrottle()
        self._pending = PendingGangs()
        self._held_capacity = HeldCapacity(world.simulator)
        self._queue_usage = QueueUsage(world, self._configs, self._held_capacity)
        self._checks = AdmissionChecks()
        self._notices = Notices(self._verdicts, self._new_id)
        self._preemptor = Preemptor(self._notices, self._verdicts, self._checks)
        self._holds = Holds(self._verdicts)
        self._searches = SearchThrottle()
        self._cycles = CycleThrottle(world, now)
        self._queue_reporter = QueueReporter(world, self._configs, self._queue_usage)
        self._reservation_cache: dict[str, Reservation] = {}
        self._fingerprints: dict[str, object] = {}
        self._retry_at: dict[str, float] = {}
        """By UID: when to observe a gang again after an exception."""
        for gang in world.gangs.values():
            dry_run = self._configs.queue_of(gang).spec.eviction_mode is EvictionMode.DRY_RUN
            self._notices.restore(gang, dry_run, now)

    def plan(self, changed: set[str], now: float) -> Plan:
        plan, world, cycles = Plan(), self.world, self._cycles

        # 1. Bring the caches up to date with the queues, the gangs and the cluster.
        if affected := self._configs.refresh(world):
            changed = changed | affected
            cycles.capacity_freed(now)
            cycles.gangs_changed(now)
        self._observe_gangs(changed, plan, now)
        cycles.observe_cluster(now, any_pending=bool(self._pending.by_uid))
        for check in self._checks.changed(world, now):
            cycles.gangs_changed(now)
            if isinstance(check, NodeRestriction):
                cycles.capacity_freed(now)

        # 2. Run a cycle, if any of that or a timer calls for one.
        if cycles.is_due(now):
            if self._pending.by_uid:
                self._run_cycle(plan, now)
            else:
                cycles.skip_cycle()
        cycles.mark_seen()
        # A gang whose placement is under way keeps its hold, in case that is undone.
        self._holds.retain(self._pending.by_uid, world.busy)
        plan.holds = dict(self._holds.rooms)

        # 3. Publish the verdicts and queue statuses that are due.
        for uid in changed:
            if uid not in world.gangs:
                self._verdicts.drop(uid)
        plan.verdicts = self._verdicts.publish(now)
        plan.queues = self._queue_reporter.report(now, cycles.versions.freed)

        # 4. Say when to be called again.
        times = (cycles.next_due(), self._verdicts.next_due(), self._queue_reporter.next_due())
        due = (at for at in (*times, *self._retry_at.values()) if at is not None and at < math.inf)
        plan.wake_at = min(due, default=None)
        return plan

    def _run_cycle(self, plan: Plan, now: float) -> None:
        context, usage, pending = self._new_context(now), self._queue_usage, self._pending.by_uid
        with self._held_capacity.assume_all(now, context.versions.freed, self.world.busy) as reassigned:
            for uid in reassigned:
                usage.invalidate(uid)
            usage.refresh()
            usage.forget_deleted_queues()
            reservations = Reservations(context, self._reservation_cache)
            admitter = Admitter(context, reservations, self._checks, self._new_id, alone=len(pending) == 1)
            Cycle(admitter, self._pending, self._preemptor, self._verdicts, self._searches).run(plan)
            try:
                self._holds.update(context, reservations, pending.values(), self._notices.decided())
            except Exception as error:  # one gang's reservation must never stop the others
                plan.errors.append(("holds", error))
                self._holds.retain()
        for uid in self._reservation_cache.keys() - pending.keys():
            del self._reservation_cache[uid]
        self._cycles.record_cycle(
            now,
            context.wake_at,
            admitted=bool(plan.admissions),
            pending=len(pending),
            reservations=self._reservation_cache.values(),
        )

    def _new_context(self, now: float) -> CycleContext:
        simulator, configs, usage = self.world.simulator, self._configs, self._queue_usage
        quota = Quota(simulator, configs, usage)
        return CycleContext(
            world=self.world,
            configs=configs,
            queue_usage=usage,
            held_capacity=self._held_capacity,
            quota=quota,
            pools=GuaranteedPools(simulator, configs, usage, quota),
            shares=FairShares(configs, usage, quota, lambda: self._pending.wanted(simulator)),
            constraints=self._checks,
            versions=self._cycles.versions,
            now=now,
        )

    def _observe_gangs(self, changed: set[str], plan: Plan, now: float) -> None:
        gangs = self.world.gangs
        retries = [uid for uid, at in self._retry_at.items() if at <= now and uid not in changed]
        for uid in (*changed, *retries):
            self._retry_at.pop(uid, None)
            try:
                self._observe(uid, gangs.get(uid), now)
            except Exception as error:  # one gang must never stop the others
                if uid not in gangs:
                    raise  # nothing would repair the caches that still name a deleted gang
                plan.errors.append((gangs[uid].key, error))
                self._dequeue(uid, internal_error(error), now)
                self._retry_at[uid] = now + tuning.ERROR_RETRY_SECONDS
        # After a restart a notice may be for a gang that is gone.
        for uid in [uid for uid in self._notices.preemptions if uid not in gangs]:
            self._notices.close(uid)
            self._cycles.gangs_changed(now)

    def _observe(self, uid: str, gang: Gang | None, now: float) -> None:
        """Update every cache for one gang. `gang` is None if it was deleted."""
        self._queue_usage.invalidate(uid)
        self._queue_reporter.observe(uid, gang)
        self._preemptor.observe(uid, gang)
        if uid in self._notices.preemptor_of:
            self._notices.observe(uid, gang, now)
            self._cycles.gangs_changed(now)
        if gang is None:
            self._fingerprints.pop(uid, None)
            if self._held_capacity.drop(uid):
                self._cycles.capacity_freed(now)
            self._cycles.gangs_changed(now)
            self._dequeue(uid, None, now)
            return
        busy = uid in self.world.busy
        if self._fingerprints.get(uid) != (fingerprint := _fingerprint(gang, busy)):
            self._fingerprints[uid] = fingerprint
            matters = uid in self._queue_usage.holders or gang.status.preemption is not None
            if gang.status.phase is not Phase.PENDING or matters:
                self._cycles.gangs_changed(now)
        if busy:
            if self._pending.remove(uid) or gang.status.phase is not Phase.PENDING:
                self._verdicts.set_wait(uid, None, now)
            return
        if self._held_capacity.observe(gang, self._configs.queue_of(gang)):
            self._cycles.capacity_freed(now)
        self._update_request(gang, now)

    def _update_request(self, gang: Gang, now: float) -> None:
        """Enqueue, update or dequeue the gang. An unchanged request keeps its cached answer."""
        uid, queued = gang.uid, self._pending.by_uid.get(gang.uid)
        request = request_of(self.world, self._configs, gang) if is_schedulable(gang) else None
        if not isinstance(request, Request):
            self._dequeue(uid, request, now)
        elif any(pod.placement for pod in gang.waiting):
            # An earlier hold is being undone. The verdict stands, and so does a claim to freed capacity.
            self._pending.remove(uid)
        elif queued and queued.signature == request.signature():
            queued.request = request
            if queued.rank != (rank := rank_of(gang, request.priority)):
                self._pending.remove(uid)
                queued.rank = rank
                self._pending.add(queued)
        else:
            preemption = self._notices.preemptions.get(uid)
            if request.is_extra and preemption and not preemption.has_victims:
                self._notices.close(uid)  # it was for pods that have started
            self._pending.add(QueuedGang(request))
            self._cycles.gangs_changed(now)

    def _dequeue(self, uid: str, wait: Wait | None, now: float) -> None:
        """Drop a gang that asks for nothing, or that cannot ask yet for the reason in `wait`."""
        if self._pending.remove(uid) or uid in self._notices.preemptions:
            self._cycles.gangs_changed(now)
        self._preemptor.cancel(uid)
        self._verdicts.set_wait(uid, wait, now)


def _fingerprint(gang: Gang, busy: bool) -> object:
    """What the decisions about other gangs take from this one, apart from the capacity that it holds."""
    status = gang.status
    phase = Phase.ADMITTED if status.phase in ACTIVE else status.phase
    approval = gang.group.annotations.get(names.APPROVAL)
    return (phase, gang.group.generation, busy, is_ending(gang), status.backfill, approval)
