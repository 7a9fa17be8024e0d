"""The entry point: keeps the scheduling caches current, and runs a cycle when one is due."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Phase
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import overlap
from tutti.policy.scheduling.attempt import Admitter
from tutti.policy.scheduling.backfill.holds import Holds
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.backfill.protection import Protection
from tutti.policy.scheduling.checks.base import NodeRestriction
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.checks.reservations import ReservationsCheck
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.cycle import Cycle
from tutti.policy.scheduling.cycle_throttle import CycleThrottle
from tutti.policy.scheduling.deadlines.evictions import DeadlineEvictions
from tutti.policy.scheduling.estimates.estimator import Estimator, with_margin
from tutti.policy.scheduling.estimates.projection import Projection
from tutti.policy.scheduling.pending import PendingGangs
from tutti.policy.scheduling.preemption.notices import Notices
from tutti.policy.scheduling.preemption.preemptor import Preemptor
from tutti.policy.scheduling.provisioning.ordering import Ordering
from tutti.policy.scheduling.provisioning.provisioner import Provisioner
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.fair_share import FairShares
from tutti.policy.scheduling.quota.gpu_time import GpuTimes
from tutti.policy.scheduling.quota.guaranteed_pools import GuaranteedPools
from tutti.policy.scheduling.quota.holders import is_ending
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.ordinary_usage import OrdinaryUsage
from tutti.policy.scheduling.quota.queue_status import QueueReporter
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.quota.windows import BorrowingWindows
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Request, is_schedulable, rank_of, request_of
from tutti.policy.scheduling.reservation_status import ReservationReporter
from tutti.policy.scheduling.search_throttle import SearchThrottle
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.scheduling.wait_reasons import internal_error
from tutti.policy.verdicts import Plan, Wait
from tutti.policy.world import World


class Scheduler:
    """Plans admissions and preemptions incrementally.

    The caches belong to one `World`. Given another, the scheduler rebuilds them.
    """

    def __init__(self, salt: str, *, estimating: bool = True) -> None:
        """`salt` differs between processes, and makes the IDs of placements and notices unique.

        Without `estimating`, no verdict gets a new estimate of its start.
        """
        self._salt, self._estimating = salt, estimating
        self._state: _SchedulerState | None = None

    def plan(self, world: World, changed: set[str], now: float) -> Plan:
        """Decide what to do now. `changed` are the gangs that came, changed or went since the last call.

        An exception that concerns one gang is reported in the plan. After any other, discard the scheduler.
        """
        if self._state is None or self._state.world is not world:
            self._salt += "" if self._state is None else "r"
            self._state = _SchedulerState(world, self._salt, now)
            changed = set(world.gangs)
        return self._state.plan(changed, now, estimating=self._estimating)

    def estimate(self, uid: str, now: float) -> float | None:
        """After `plan`: by when a waiting gang should start, worked out with a command's larger budget."""
        assert self._state is not None
        start = self._state.project(now, tuning.COMMAND_ESTIMATE_STEPS).starts.get(uid)
        return None if start is None or start <= now else with_margin(start, now)


class _SchedulerState:
    """The caches for one `World`."""

    def __init__(self, world: World, salt: str, now: float) -> None:
        self.world = world
        numbers = count(1)
        self._new_id = lambda: f"{salt}{next(numbers):x}"
        self._configs = QueueConfigs(world)
        self._verdicts = VerdictThrottle()
        self._pending = PendingGangs()
        self._held_capacity = HeldCapacity(world)
        self._queue_usage = QueueUsage(world, self._configs, self._held_capacity)
        self._ordinary_usage = OrdinaryUsage(world, self._configs, self._queue_usage)
        self._windows = BorrowingWindows(self._configs)
        self._gpu_times = GpuTimes(world, self._configs, self._queue_usage)
        self._checks = AdmissionChecks()
        self._notices = Notices(self._verdicts, self._new_id)
        self._preemptor = Preemptor(self._notices, self._verdicts, self._checks)
        self._deadlines = DeadlineEvictions(world, self._verdicts, self._new_id)
        self._estimator = Estimator(world, self._verdicts)
        self._holds = Holds(self._verdicts)
        self._provisioner = Provisioner(world, self._verdicts, self._new_id)
        self._searches = SearchThrottle()
        self._cycles = CycleThrottle(world, now)
        self._queue_reporter = QueueReporter(world, self._configs, self._queue_usage, self._gpu_times)
        self._reservation_reporter = ReservationReporter(world, self._configs)
        self._protection_cache: dict[str, Protection] = {}
        self._fingerprints: dict[str, object] = {}
        self._retry_at: dict[str, float] = {}
        """By UID: when to observe a gang again after an exception."""
        for gang in sorted(
            world.gangs.values(), key=lambda g: g.status.notice.since if g.status.notice else 0
        ):
            dry_run = self._configs.queue_of(gang).spec.eviction_mode is EvictionMode.DRY_RUN
            self._notices.restore(gang, dry_run, now)

    def plan(self, changed: set[str], now: float, *, estimating: bool) -> Plan:
        plan, world, cycles = Plan(), self.world, self._cycles

        # 1. Bring the caches up to date with the queues, the gangs and the cluster.
        changed = self._refresh(changed, plan, now)

        # 2. Run a cycle, if any of that or a timer calls for one. Estimates wait for a pass without one.
        if cycles.is_due(now):
            if self._pending.by_uid:
                with self._provisioner.without_placeholders():
                    self._run_cycle(plan, now)
            else:
                cycles.skip_cycle()
        elif self._estimator.due_at <= now:
            self._estimate(plan, now)
        if estimating:
            inputs = (cycles.versions, self._provisioner.growing_pools(self._pending.by_uid))
            self._estimator.observe(inputs, now, any_pending=bool(self._pending.by_uid))
        cycles.mark_seen()
        # A gang whose placement is under way keeps its hold, in case that is undone.
        self._holds.retain(self._pending.by_uid, world.busy)
        plan.holds, plan.orders = dict(self._holds.rooms), self._provisioner.orders()

        # 3. Give notice to the gangs that must be gone by a set time.
        self._deadlines.observe(changed, cycles.versions, now)
        if self._deadlines.due_at <= now:
            try:
                self._queue_usage.refresh()
                self._deadlines.review(self._new_context(now))
            except Exception as error:  # admission must go on
                plan.errors.append(("deadlines", error))

        # 4. Publish the verdicts and statuses that are due.
        for uid in changed:
            if uid not in world.gangs:
                self._verdicts.drop(uid)
        plan.verdicts = self._verdicts.publish(now)
        plan.queues = self._queue_reporter.report(now, cycles.versions.freed)
        self._reservation_reporter.observe(changed, now)
        plan.reservations = self._reservation_reporter.report(now)

        # 5. Say when to be called again.
        times = [cycles.next_due(), self._verdicts.next_due(), self._queue_reporter.next_due()]
        times += [self._deadlines.due_at, *self._retry_at.values()]
        times += [self._reservation_reporter.next_due(), world.reservations.next_change(now)]
        times += [self._windows.due_at, self._gpu_times.due_at, self._estimator.due_at]
        due = (at for at in times if at is not None and at < math.inf)
        plan.wake_at = min(due, default=None)
        return plan

    def _refresh(self, changed: set[str], plan: Plan, now: float) -> set[str]:
        """Returns the gangs that have changed, or whose queue has."""
        world, cycles = self.world, self._cycles
        if affected := self._configs.refresh(world):
            changed = changed | affected
            cycles.capacity_freed(now)
            cycles.gangs_changed(now)
        self._observe_gangs(changed, plan, now)
        self._estimator.forget_started(changed)
        world.provisioning.advance(now)
        self._provisioner.observe(changed, self._pending.by_uid, now)
        if self._ordinary_usage.refresh():
            self._queue_reporter.invalidate()
            cycles.usage_changed(now)
        if self._windows.advance(now) | self._gpu_times.advance(now):
            cycles.capacity_freed(now)
        cycles.observe_cluster(now, any_pending=bool(self._pending.by_uid))
        for check in self._checks.changed(world, now):
            cycles.gangs_changed(now)
            if isinstance(check, NodeRestriction):
                cycles.capacity_freed(now)
            if isinstance(check, ReservationsCheck):
                self._pending.retry_reserved()
        return changed

    def project(self, now: float, steps: int) -> Projection:
        """It finds no starts while a preemption is under way, whose victims it cannot foresee.

        Nor does it in a pool that expects nodes, since nobody knows when they will come.
        """
        projection = Projection(self._context_with, self._checks, steps)
        if self._pending.by_uid and all(each.dry_run for each in self._notices.preemptions.values()):
            with self._with_held_capacity(now):
                projection.run(self._new_context(now), self._pending.by_uid.values())
        for pool in self._provisioner.growing_pools(self._pending.by_uid):
            pools = {uid: self._pending.by_uid[uid].request.queue.pool for uid in projection.starts}
            projection.starts = {
                u: at for u, at in projection.starts.items() if overlap(pools[u], pool) is None
            }
        return projection

    def _estimate(self, plan: Plan, now: float) -> None:
        try:
            projection = self.project(now, tuning.ESTIMATE_STEPS)
        except Exception as error:  # admission must go on
            plan.errors.append(("estimates", error))
            projection = Projection(self._context_with, self._checks, 0)
        self._estimator.publish(projection, now)

    @contextmanager
    def _with_held_capacity(self, now: float) -> Iterator[None]:
        """A context in which held capacity counts as used, and the queues' usage is current."""
        with self._held_capacity.assume_all(now, self._cycles.versions.freed, self.world.busy) as reassigned:
            for uid in reassigned:
                self._queue_usage.invalidate(uid)
            self._queue_usage.refresh()
            self._queue_usage.forget_deleted_queues()
            yield

    def _run_cycle(self, plan: Plan, now: float) -> None:
        context, pending = self._new_context(now), self._pending.by_uid
        with self._with_held_capacity(now):
            protections = Protections(context, self._protection_cache)
            admitter = Admitter(context, protections, self._checks, self._new_id, alone=len(pending) == 1)
            with Ordering(self._provisioner, context, protections, self._checks, pending) as ordering:
                cycle = Cycle(
                    admitter, self._pending, self._preemptor, ordering, self._verdicts, self._searches
                )
                judged = cycle.run(plan)
            try:
                self._holds.update(context, protections, judged, self._notices.decided())
            except Exception as error:  # one gang's protection must never stop the others
                plan.errors.append(("holds", error))
                self._holds.retain()
        for uid in self._protection_cache.keys() - pending.keys():
            del self._protection_cache[uid]
        self._cycles.record_cycle(
            now,
            context.wake_at,
            admitted=bool(plan.admissions),
            pending=len(pending),
            protections=self._protection_cache.values(),
        )
        if ordering.has_freed:
            self._cycles.capacity_freed(now)

    def _new_context(self, now: float) -> CycleContext:
        return self._context_with(self._pending, self._windows, self._gpu_times, now)

    def _context_with(
        self, pending: PendingGangs, windows: BorrowingWindows, gpu_times: GpuTimes, now: float
    ) -> CycleContext:
        simulator, configs, usage = self.world.simulator, self._configs, self._queue_usage
        quota, waiting = Quota(simulator, configs, usage), partial(pending.wanted, usage)
        return CycleContext(
            world=self.world,
            configs=configs,
            queue_usage=usage,
            ordinary_usage=self._ordinary_usage,
            held_capacity=self._held_capacity,
            quota=quota,
            pools=GuaranteedPools(simulator, configs, usage, quota),
            shares=FairShares(configs.levels, usage, quota, windows, gpu_times, waiting, now),
            windows=windows,
            gpu_times=gpu_times,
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
    return (
        phase,
        gang.group.generation,
        busy,
        is_ending(gang),
        status.backfill,
        approval,
        gang.lift and gang.lift.priority,
    )
