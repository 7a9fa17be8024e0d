"""One pass: record the events, decide, and hand out the actions or roll back."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import assert_never

from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.health_signals import HealthSignals
from tutti.model.node_health import NodeHealth
from tutti.model.pods import Pod
from tutti.model.priority_grant import PriorityGrant
from tutti.model.provisioning.orders import Orders
from tutti.policy.lifecycle.lifecycle import Lifecycle
from tutti.policy.node_health.monitor import NodeMonitor
from tutti.policy.planner import repairs
from tutti.policy.planner.actions import (
    Action,
    Admit,
    BillOrdinaryPods,
    CarryOutStep,
    CarryThrough,
    DeferStatus,
    EvictionAnswered,
    HoldDevices,
    Nominate,
    Outcome,
    PlaceOrders,
    RecheckAnswered,
    RunLongSearch,
    UndoUncommitted,
    WriteGrantStatuses,
    WriteNodeHealth,
    WriteQueueStatuses,
    WriteReservationStatuses,
)
from tutti.policy.planner.events import (
    AllocationInFlight,
    Event,
    EvictionRequested,
    LongSearchEnded,
    ObjectChanged,
    OrphanSweepDue,
    OutagesChanged,
    PlacementEnded,
    PreemptorFound,
    RecheckRequested,
    RepairEnded,
    SpendingRead,
    StepEnded,
    TelemetryRead,
)
from tutti.policy.planner.evictions import Evictions
from tutti.policy.planner.grant_accounts import GrantAccounts
from tutti.policy.planner.nominations import Nominations
from tutti.policy.planner.ordinary_gpus import OrdinaryGpus
from tutti.policy.planner.placements import Placements
from tutti.policy.planner.rechecks import Rechecks
from tutti.policy.planner.steps import Steps
from tutti.policy.planner.store import WorldStore
from tutti.policy.scheduling.resource_quota.reviewer import QuotaReviewer
from tutti.policy.scheduling.scheduler import Scheduler
from tutti.policy.verdicts import Verdict
from tutti.policy.world import World

_AFTER_ERROR_SECONDS = 5.0
# How long a new leader puts off scheduling for the repairs that it finds.
_FIRST_REPAIRS_SECONDS = 3.0
_NO_VERDICT = Verdict()


@dataclass
class _Pass:
    """What one try at a pass has decided. None of it counts before `Planner._accept`."""

    now: float
    actions: list[Action] = field(default_factory=list)
    confined_errors: list[tuple[str, Exception]] = field(default_factory=list)
    """Errors that stopped only a part of the pass, each with its subject, which is usually a gang's key."""
    verdicts: dict[str, Verdict] | None = None
    """The verdicts that have changed. None if the scheduler did not run."""
    wake_at: float = math.inf

    @contextmanager
    def confining_errors_to(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.confined_errors.append((subject, error))


class Planner:
    """Use it from one thread at a time."""

    def __init__(
        self, salt: str, lifecycle: Lifecycle, home: str = "", signals: HealthSignals | None = None
    ) -> None:
        """`salt` differs between leaders, and makes the IDs of placements and notices unique.

        `home` is the operator's namespace.
        """
        self._salt = salt
        self._store = WorldStore()
        self.world.home = home
        self._placements, self._steps = Placements(self._store), Steps(lifecycle)
        self._nominations, self._grants = Nominations(), GrantAccounts(self._store)
        self._monitor, self._evictions = NodeMonitor(signals or HealthSignals()), Evictions()
        self._unobserved: deque[ObjectChanged] = deque()
        """The monitor sees these changes within a pass, so that an error loses none."""
        self._eviction_requests: list[EvictionRequested] = []
        self._rechecks = Rechecks(self._nominations)
        self.scheduler = Scheduler(salt)
        self._quotas = QuotaReviewer(self.world)
        self._ordinary_gpus = OrdinaryGpus(self.world)
        self._rebuilds = 0
        self._scheduler_is_new = True
        self._schedule_from = self._repairs_until = -math.inf
        self._verdicts: dict[str, Verdict] = {}
        self._orders = Orders()
        self._deleted: list[Gang] = []
        self._faulty: set[str] = set()
        """The subjects whose errors outlasted a rebuild, so that another would not help."""
        self._first_pass = self._sweep_due = True

    @property
    def world(self) -> World:
        """The current World. A rollback replaces it."""
        return self._store.world

    def run(self, events: Iterable[Event], now: float) -> Outcome:
        """Never raises. If no try succeeds, the events stay recorded for the next pass."""
        outcome = Outcome(wake_at=now + _AFTER_ERROR_SECONDS)
        for event in events:
            try:
                self._record(event, now)
            except Exception as error:
                outcome.errors.append((type(event).__name__, error))
        # The second try has a rebuilt World, and the third leaves out the scheduler.
        for number in (1, 2, 3):
            if number == 3:
                self._schedule_from = now + _AFTER_ERROR_SECONDS
            attempt = _Pass(now)
            try:
                self._decide(attempt)
            except Exception as error:
                outcome.errors.append(("pass", error))
                self._store.damaged = True
            outcome.errors += attempt.confined_errors
            at_fault = {key for key, _ in attempt.confined_errors}
            if not self._store.damaged and (number > 1 or at_fault <= self._faulty):
                self._faulty |= at_fault
                self._accept(attempt, outcome)
                break
            self._store.damaged = True
        outcome.errors += self._store.errors
        self._store.errors.clear()
        return outcome

    def _record(self, event: Event, now: float) -> None:
        match event:
            case ObjectChanged():
                self._record_change(event, now)
            case AllocationInFlight():
                self._store.set_allocation(event.claim_uid, event.allocation)
            case RecheckRequested():
                self._rechecks.add(event)
            case PlacementEnded():
                self._rechecks.close(event.placement.id)
                self._placements.ended(event, now)
            case RepairEnded():
                self._placements.repaired(event, now)
            case StepEnded():
                self._steps.ended(event, now)
            case LongSearchEnded():
                self.world.simulator.end_long_search(event.search, event.findings)
            case OutagesChanged():
                self.world.outages = event.outages
            case PreemptorFound():
                self.world.note_preemptor(event.victim, event.preemptor)
            case SpendingRead():
                self.world.earlier_spending[event.spending.queue] = event.spending
            case TelemetryRead():
                self.world.gpu_readings = event.readings
                self._steps.due.update(
                    uid for uid, gang in self.world.gangs.items() if gang.status.usage.gpus
                )
            case EvictionRequested():
                self._eviction_requests.append(event)
            case OrphanSweepDue():
                self._sweep_due = True
            case _:
                assert_never(event)

    def _record_change(self, event: ObjectChanged, now: float) -> None:
        old, new = event.old, event.new
        self._unobserved.append(event)
        if isinstance(new or old, NodeHealth):
            return  # The World gets the monitor's own, which are ahead of the stored ones.
        if isinstance(new or old, PriorityGrant):
            self._grants.observe(old, new, now)
            return
        if new is None and isinstance(old, PodGroup):
            self._deleted.append(Gang(old, ()))
        if isinstance(new, Pod) and new.is_heartbeat_after(old):
            # The scheduler never learns of it.
            self._store.pass_over(old, new)
            if group := self.world.group_of(new):
                self._steps.renew_timer(group.uid, now)
        else:
            self._store.update(old, new)
        self._store.note_heartbeat(old, new, event.seen_at or now)

    def _decide(self, attempt: _Pass) -> None:
        # 1. Bring the World up to date.
        self._placements.end_backoffs(attempt.now)
        if self._store.damaged:
            self._rebuild()
        self._review_nodes(attempt)
        changed = self.world.refresh(attempt.confined_errors)
        changed |= self._review_grants(attempt, changed)
        if self._scheduler_is_new:
            self._steps.put_off(filter(None, map(self.world.gangs.get, changed)))
        else:
            self._steps.due |= changed
        self._placements.end_bindings()
        self._nominations.forget_finished(self.world, attempt.now)
        with attempt.confining_errors_to("ordinary pods"):
            if count := self._ordinary_gpus.count(attempt.now):
                attempt.actions.append(BillOrdinaryPods(count))
        # 2. Answer the placements that wait for their commit, and the requests to evict a member.
        self._answer_rechecks(attempt)
        self._answer_evictions(attempt)
        # 3. Finish what was left half done.
        self._clean_up(attempt)
        self._repair(attempt, changed)
        # 4. Admit, choose victims, hold room, and share out each namespace's ResourceQuota.
        self._schedule(attempt, changed)
        self._steps.due |= self._quotas.review(changed, attempt.now, attempt.confined_errors)
        attempt.wake_at = min(attempt.wake_at, self._quotas.wake_at)
        # 5. Step each gang that changed, has a new verdict, or whose timer is due.
        self._step(attempt)

    def _rebuild(self) -> None:
        self._store.rebuild()
        self._quotas = QuotaReviewer(self.world)
        self._ordinary_gpus = OrdinaryGpus(self.world)
        self._rebuilds += 1
        self.scheduler, self._scheduler_is_new = Scheduler(f"{self._salt}r{self._rebuilds}r"), True

    def _review_nodes(self, attempt: _Pass) -> None:
        with attempt.confining_errors_to("node health"):
            while self._unobserved:
                self._monitor.observe(self._unobserved[0].old, self._unobserved[0].new)
                self._unobserved.popleft()
            for old, new in self._monitor.review(attempt.now, self.world.simulator.gpu_nodes):
                self._store.update(old, new)
        if self._monitor.unwritten:
            attempt.actions.append(WriteNodeHealth(dict(self._monitor.unwritten)))

    def _review_grants(self, attempt: _Pass, changed: set[str]) -> set[str]:
        """Returns the gangs whose grant has lapsed. Another may lift them then, and have to count them."""
        affected: set[str] = set()
        with attempt.confining_errors_to("priority grants"):
            while self._grants.review(changed, attempt.now):
                changed = self.world.refresh(attempt.confined_errors)
                affected |= changed
        if self._grants.unwritten:
            attempt.actions.append(WriteGrantStatuses(dict(self._grants.unwritten)))
        return affected

    def _answer_evictions(self, attempt: _Pass) -> None:
        for request in self._eviction_requests:
            refusal, group = "", self.world.group_of(request.pod)
            if gang := self.world.gangs.get(group.uid) if group else None:
                with attempt.confining_errors_to(gang.key):
                    refusal = self._evictions.refusal(self.world, gang, request.pod.uid, attempt.now)
                    self._steps.due.add(gang.uid)
            attempt.actions.append(EvictionAnswered(request.id, refusal))

    def _answer_rechecks(self, attempt: _Pass) -> None:
        for placement in self._rechecks.open:
            try:
                answer = self._rechecks.answer(self.world, placement, attempt.now)
            except Exception as error:
                gang = self.world.gangs.get(placement.gang_uid)
                attempt.confined_errors.append((gang.key if gang else placement.gang_uid, error))
                answer = RecheckAnswered(placement.id, f"Tutti failed to check it: {error!r:.300}")
            if answer:
                attempt.actions.append(answer)

    def _clean_up(self, attempt: _Pass) -> None:
        attempt.actions += map(repairs.clean_up_after, self._deleted)
        with attempt.confining_errors_to("orphans"):
            if self._sweep_due or self._deleted:
                names = [(gang.group.namespace, gang.group.name) for gang in self._deleted]
                orphans = self.world.orphans(None if self._sweep_due else names)
                attempt.actions += repairs.undo_orphan_holds(self.world, orphans)
        if self._first_pass:
            with attempt.confining_errors_to("counted devices"):
                attempt.actions += repairs.reserve_counted_devices(self.world)

    def _repair(self, attempt: _Pass, changed: set[str]) -> None:
        world = self.world
        if self._first_pass:
            self._repairs_until = attempt.now + _FIRST_REPAIRS_SECONDS
        for gang in filter(None, map(world.gangs.get, sorted(changed - world.busy))):
            with attempt.confining_errors_to(gang.key):
                if repair := repairs.repair_for(world, gang):
                    if isinstance(repair, UndoUncommitted) and gang.status.is_preemptor:
                        attempt.actions.append(self._nominations.hold_through_undo(world, gang, attempt.now))
                    attempt.actions.append(repair)
                    world.pause(gang.uid)

    def _schedule(self, attempt: _Pass, changed: set[str]) -> None:
        if attempt.now < self._schedule_from:
            attempt.wake_at = self._schedule_from
            # Nobody would end a hold while the scheduler fails.
            with attempt.confining_errors_to("holds"):
                attempt.actions += self._nominations.decide(self.world, {})
            return
        # A gang whose holds a new leader is undoing must not lose its place to the gangs behind it.
        if self._scheduler_is_new and attempt.now < self._repairs_until and self._is_repairing():
            attempt.wake_at = self._repairs_until
            return
        # A new scheduler learns from the status which room is kept for later stages.
        if self._scheduler_is_new and self._placements.reserving:
            return
        world = self.world
        plan = self.scheduler.plan(world, changed, attempt.now)
        attempt.confined_errors += plan.errors
        if plan.errors:
            self._end_half_made_placements({admission.placement.id for admission in plan.admissions})
        for admission in plan.admissions:
            generation = world.gangs[admission.placement.gang_uid].group.generation
            attempt.actions.append(Admit(admission, generation))
        if search := world.simulator.long_searches.to_send():
            attempt.actions.append(RunLongSearch(search))
        with attempt.confining_errors_to("holds"):
            attempt.actions += self._nominations.decide(world, plan.holds)
        if plan.orders != self._orders:
            attempt.actions.append(PlaceOrders(plan.orders))
        if plan.queues:
            attempt.actions.append(WriteQueueStatuses(plan.queues))
        if plan.reservations:
            attempt.actions.append(WriteReservationStatuses(plan.reservations))
        attempt.verdicts = {uid: verdict for uid, verdict in plan.verdicts.items() if uid in world.gangs}
        attempt.wake_at = math.inf if plan.wake_at is None else plan.wake_at
        if self._scheduler_is_new:
            self._steps.put_off(world.gangs.values())
            self._steps.due.update(uid for uid, verdict in attempt.verdicts.items() if verdict != _NO_VERDICT)
        else:
            self._steps.due |= attempt.verdicts.keys()

    def _is_repairing(self) -> bool:
        return bool(self.world.busy - self.world.in_flight.keys() - self._placements.backoff_until.keys())

    def _end_half_made_placements(self, admitted: set[str]) -> None:
        for placement in list(self.world.in_flight.values()):
            if placement.id not in admitted and not self._store.is_kept(placement):
                self.world.end(placement)

    def _step(self, attempt: _Pass) -> None:
        world = self.world
        for uid in self._steps.ready(attempt.now):
            gang = world.gangs.get(uid)
            # The end of a placement or a repair makes its gang due again.
            if gang is None or (uid in world.busy and uid not in self._placements.backoff_until):
                continue
            try:
                attempt.actions += self._steps.decide(world, gang, self._verdict(attempt, gang), attempt.now)
            except Exception as error:
                attempt.confined_errors.append((gang.key, error))
                self._steps.set_timer(uid, attempt.now + _AFTER_ERROR_SECONDS)

    def _verdict(self, attempt: _Pass, gang: Gang) -> Verdict:
        uid = gang.uid
        if attempt.verdicts is None:
            # Without a word from the scheduler, a stored notice is neither withdrawn nor carried out.
            backfill = gang.status.backfill
            wait = self._verdicts.get(uid, _NO_VERDICT).wait
            verdict = Verdict(wait, notice=gang.status.notice, overrun=bool(backfill and backfill.overrun))
            verdict = replace(verdict, hold=gang.status.hold, preemption=gang.status.preemption)
            verdict = replace(verdict, order=gang.status.provisioning)
        else:
            standing = _NO_VERDICT if self._scheduler_is_new else self._verdicts.get(uid, _NO_VERDICT)
            verdict = attempt.verdicts.get(uid, standing)
        if quota := self._quotas.verdicts.get(uid):
            verdict = replace(verdict, quota=quota)
        failing = self._placements.waits.get(uid)
        if failing and (uid in self._placements.backoff_until or verdict.wait is None):
            return replace(verdict, wait=failing)
        return verdict

    def _accept(self, attempt: _Pass, outcome: Outcome) -> None:
        """Record the pass's actions as under way. This is plain bookkeeping, and decides nothing."""
        self._steps.finish_pass()
        for action in attempt.actions:
            match action:
                case Admit():
                    self._placements.started(action.admission)
                case RecheckAnswered():
                    self._rechecks.close(action.placement_id)
                case UndoUncommitted() | CarryThrough():
                    self._store.pause(action.gang.uid)
                case HoldDevices() | Nominate():
                    self._nominations.started(action, attempt.now)
                case PlaceOrders():
                    self._orders = action.orders
                case DeferStatus() | CarryOutStep():
                    self._steps.started(action)
        if attempt.verdicts is not None:
            if self._scheduler_is_new:
                self._verdicts.clear()
            self._verdicts |= attempt.verdicts
            self._scheduler_is_new = False
        for gang in self._deleted:
            self._verdicts.pop(gang.uid, None)
            self._faulty.discard(gang.key)
            self._placements.forget(gang.uid)
            self._steps.forget(gang.uid)
        for handled in (
            self._deleted,
            self._eviction_requests,
            self._monitor.unwritten,
            self._grants.unwritten,
        ):
            handled.clear()
        if self._unobserved:
            self._unobserved.popleft()  # It failed in every try, and must not hold up the rest.
            attempt.wake_at = attempt.now
        if self._steps.backlog:
            attempt.wake_at = attempt.now
        self._first_pass = self._sweep_due = False
        wake_at = min(attempt.wake_at, self._steps.wake_at, self._placements.wake_at, self._rechecks.wake_at)
        wake_at = min(wake_at, self._nominations.wake_at, self._monitor.wake_at, self._grants.wake_at)
        outcome.actions, outcome.wake_at = attempt.actions, None if wake_at == math.inf else wake_at
