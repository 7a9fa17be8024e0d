"""What the leader does, for one term: pass events to the planner, and carry out its actions."""

import asyncio
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import assert_never

import structlog

from tutti.cluster import owners
from tutti.cluster.events import Events
from tutti.cluster.informers import Informers
from tutti.cluster.preemptors import find_preemptor, is_preempted
from tutti.cluster.write_throttle import WriteThrottle
from tutti.model.claims import Allocation
from tutti.model.duration import parse_duration
from tutti.model.history.ordinary_pods import OrdinaryPodAccounts
from tutti.model.pods import Pod
from tutti.model.telemetry import Readings
from tutti.policy.lifecycle.lifecycle import Lifecycle
from tutti.policy.planner import actions
from tutti.policy.planner.events import (
    AllocationInFlight,
    Event,
    ObjectChanged,
    OrphanSweepDue,
    OutagesChanged,
    PreemptorFound,
    SpendingRead,
    TelemetryRead,
)
from tutti.policy.planner.planner import Planner
from tutti.runtime.history.keeping import keep_history
from tutti.runtime.mailbox import Mailbox
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.podgroups.controller import derive_groups
from tutti.runtime.podgroups.quota_refusals import follow_quota_refusals
from tutti.runtime.protocol.admit import Admissions
from tutti.runtime.protocol.fence import Fence
from tutti.runtime.protocol.holds import hold_room
from tutti.runtime.protocol.overlaps import Overlaps
from tutti.runtime.provisioning.reconciler import OrderReconciler
from tutti.runtime.search_worker import SearchWorker
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import Background, retry_transient
from tutti.runtime.telemetry import follow_telemetry
from tutti.runtime.webhooks import evictions
from tutti.runtime.webhooks.hooks import Review
from tutti.runtime.webhooks.outages import OutageWatch
from tutti.runtime.writers.effects import Effects
from tutti.runtime.writers.node_health import NodeHealthWriter
from tutti.runtime.writers.podgroup_status import StatusWriter
from tutti.runtime.writers.statuses import Statuses

log = structlog.get_logger()

# In a burst, changes are left to gather for a few times as long as the last pass took.
GATHER_PER_WORK = 3.0
SHORTEST_GATHER_SECONDS = 0.03
LONGEST_GATHER_SECONDS = 0.25
STALLED_SECONDS = 120.0
ORPHAN_SWEEP_SECONDS = 60.0


class Engine:
    def __init__(
        self, informers: Informers, metrics: Metrics, settings: Settings, term: str, outages: OutageWatch
    ) -> None:
        self._informers, self._metrics, self._outages = informers, metrics, outages
        self._tasks, self._mailbox, self._throttle = Background(), Mailbox(), WriteThrottle()
        self._events = Events(informers.client, self._throttle)
        self._fence = Fence(informers, metrics, settings, term, self._on_unseen_allocation)
        self._overlaps = Overlaps(informers, self._fence, metrics, settings.namespace, self._tasks)
        self._status_writer = StatusWriter(informers, self._events, metrics, self._throttle)
        self._effects = Effects(
            informers, self._status_writer, self._events, settings, outages.check_webhooks
        )
        self._admissions = Admissions(informers, self._mailbox, self._fence, self._status_writer, metrics)
        self._queues = Statuses(informers.client, informers.queues)
        self._reservations = Statuses(informers.client, informers.reservations)
        self._grants = Statuses(informers.client, informers.priority_grants)
        self._orders = OrderReconciler(informers, settings, self._on_change)
        self._node_health = NodeHealthWriter(informers.client)
        self._evictions = evictions.EvictionReviews(informers, partial(self._mailbox.post, urgent=True))
        self._prometheus_url = settings.prometheus_url
        self._ordinary_pods = OrdinaryPodAccounts()
        self._history = partial(
            keep_history, informers, metrics, settings, outages.current, self._throttle, self._ordinary_pods
        )
        self._search_worker = SearchWorker()
        self._planner = Planner(
            secrets.token_hex(3),
            Lifecycle(settings.restarts_per_minute, settings.backstop_seconds),
            settings.namespace,
            settings.health_signals,
        )
        self._planner.world.usage_half_life = settings.usage_half_life_seconds
        self._pass_began: float | None = None
        self._planned = False
        self.reviews: dict[str, Review] = {}
        """The webhooks that only the leader answers, from the moment that the fence's state is complete."""

    @property
    def ready(self) -> bool:
        """Whether the first pass is done, and devices, if there are any, may be held."""
        return self._planned and (self._fence.warmed_up.is_set() or not self._devices_exist())

    @property
    def stalled(self) -> bool:
        """Whether a pass has run for so long that the process should be restarted."""
        return self._pass_began is not None and time.monotonic() - self._pass_began > STALLED_SECONDS

    async def run(self) -> None:
        """Lead until cancelled. Whatever is under way then is left for the next leader to repair."""
        await self._informers.synced()
        unsubscribe = self._informers.subscribe(self._on_change)
        unfollow = self._metrics.follow(
            self._informers.groups, self._informers.queues, self._informers.node_healths
        )
        unwatch = self._outages.follow(lambda outages: self._mailbox.post(OutagesChanged(outages)))
        self.reviews.update({**self._fence.reviews, evictions.HOOK.name: self._evictions.review})
        thread = ThreadPoolExecutor(1, "planner")
        try:
            async with asyncio.TaskGroup() as loops:
                loops.create_task(self._plan(thread))
                loops.create_task(derive_groups(self._informers, self._events))
                loops.create_task(self._fence.run(self._devices_exist))
                loops.create_task(follow_quota_refusals(self._informers, self._on_change))
                loops.create_task(self._time_orphan_sweeps())
                loops.create_task(self._history(lambda spent: self._mailbox.post(SpendingRead(spent))))
                loops.create_task(self._orders.run())
                if self._prometheus_url:
                    loops.create_task(follow_telemetry(self._prometheus_url, self._on_readings))
                statuses = (self._queues, self._reservations, self._grants, self._node_health)
                for writer in (self._status_writer, self._events, *statuses):
                    loops.create_task(writer.run())
        finally:
            self.reviews.clear()
            unsubscribe()
            unfollow()
            unwatch()
            thread.shutdown(wait=False)
            await self._tasks.close()

    def _devices_exist(self) -> bool:
        return not self._informers.slices.empty

    def _on_change(self, old: object, new: object) -> None:
        if isinstance(new, Pod) and new.is_heartbeat_after(old) and self._heartbeat_can_wait(new):
            self._mailbox.leave(ObjectChanged(old, new, time.time()))
            return
        if isinstance(new, Pod) and self._admissions.is_starting(new):
            # Its gang is not stepped before the placement ends, which brings a pass.
            self._mailbox.leave(ObjectChanged(old, new))
        else:
            self._mailbox.post(ObjectChanged(old, new))
        if isinstance(new, Pod) and new.gang and not (new.deleting or (isinstance(old, Pod) and old.node)):
            self._throttle.note()
        self._fence.state.update(old, new)
        self._overlaps.check(old, new)
        if isinstance(new, Pod) and is_preempted(new) and not (isinstance(old, Pod) and is_preempted(old)):
            self._tasks.start(self._find_preemptor(new))

    def _heartbeat_can_wait(self, pod: Pod) -> bool:
        """Whether the next pass, which the orphan sweep brings at the latest, is soon enough for it."""
        group = self._informers.groups.get(pod.namespace, pod.gang)
        if group is None:
            return True
        return (
            not group.status.stall and not 0 < parse_duration(group.spec.stall_timeout) < ORPHAN_SWEEP_SECONDS
        )

    async def _find_preemptor(self, victim: Pod) -> None:
        self._mailbox.post(PreemptorFound(victim, await find_preemptor(self._informers.client, victim)))

    def _on_readings(self, readings: Readings) -> None:
        self._mailbox.post(TelemetryRead(readings))

    def _on_unseen_allocation(self, claim_uid: str, allocation: Allocation | None) -> None:
        self._mailbox.post(AllocationInFlight(claim_uid, allocation))

    async def _plan(self, thread: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        while True:
            # While a watch is down, silence says nothing, and a deadline must not pass on it.
            while not (self._informers.current and self._informers.client.may_write()):
                await asyncio.sleep(0.05)
            began = self._pass_began = time.monotonic()
            outcome, work = await loop.run_in_executor(thread, self._timed_pass, self._mailbox.collect())
            self._pass_began, self._planned = None, True
            self._metrics.observe_pass(time.monotonic() - began)
            for subject, error in outcome.errors:
                log.error("planning failed", subject=subject, exc_info=error)
            for action in outcome.actions:
                self._dispatch(action, began)
            await self._mailbox.gather(
                min(max(work * GATHER_PER_WORK, SHORTEST_GATHER_SECONDS), LONGEST_GATHER_SECONDS)
            )
            await self._mailbox.wait(None if outcome.wake_at is None else outcome.wake_at - time.time())

    def _timed_pass(self, events: list[Event]) -> tuple[actions.Outcome, float]:
        """Runs on a worker thread, so that a hard search never delays a webhook or the Lease."""
        began = time.thread_time()
        return self._planner.run(events, time.time()), time.thread_time() - began

    def _dispatch(self, action: actions.Action, decided_at: float) -> None:  # noqa: C901, one case each
        match action:
            case actions.Admit():
                self._tasks.start(self._admissions.admit(action.admission, action.generation))
            case actions.RecheckAnswered():
                self._admissions.settler.deliver(action)
            case actions.UndoUncommitted() | actions.CarryThrough():
                self._tasks.start(self._admissions.repair(action))
            case actions.UndoOrphanHolds():
                self._tasks.start(self._admissions.undo(action.pods))
            case actions.ReserveCountedDevices():
                self._reserve_counted_devices(action)
            case actions.Nominate():
                self._tasks.start(hold_room(self._informers, action.pods))
            case actions.HoldDevices():
                self._fence.state.held_rooms = action.rooms
            case actions.PlaceOrders():
                self._orders.update(action.orders)
            case actions.DeferStatus():
                self._status_writer.defer(action.gang.group, action.step, action.seconds)
            case actions.CarryOutStep():
                self._tasks.start(self._carry_out(action, decided_at))
            case actions.RunLongSearch():
                self._tasks.start(self._search_worker.run(action.search, self._mailbox.post))
            case actions.WriteQueueStatuses():
                self._queues.update(action.by_name)
            case actions.WriteReservationStatuses():
                self._reservations.update(action.by_name)
            case actions.WriteGrantStatuses():
                self._grants.update(action.by_name)
            case actions.WriteNodeHealth():
                self._node_health.update(action.by_node)
            case actions.BillOrdinaryPods():
                self._ordinary_pods.count(action.count)
                self._metrics.set_ordinary_gpus(self._ordinary_pods.gpus_by_queue())
            case actions.EvictionAnswered():
                self._evictions.deliver(action)
            case actions.CleanUpGang():
                self._status_writer.discard(action.gang.uid)
                self._effects.forget(action.gang.uid)
                self._tasks.start(self._resume_owners(action))
            case _:
                assert_never(action)

    async def _carry_out(self, action: actions.CarryOutStep, decided_at: float) -> None:
        self._mailbox.post(await self._effects.carry_out(action, decided_at))

    async def _resume_owners(self, action: actions.CleanUpGang) -> None:
        client, namespace = self._informers.client, action.gang.group.namespace
        for owner in action.resume:
            await retry_transient(partial(owners.resume, client, namespace, owner))

    def _reserve_counted_devices(self, action: actions.ReserveCountedDevices) -> None:
        self._fence.state.assume(action.assignments)
        # A pod may have been bound since the pass began.
        for pod in (assignment.pod for assignment in action.assignments):
            self._fence.state.update(pod, self._informers.pods.get(pod.namespace, pod.name))

    async def _time_orphan_sweeps(self) -> None:
        while True:
            await asyncio.sleep(ORPHAN_SWEEP_SECONDS)
            self._mailbox.post(OrphanSweepDue())
