"""What the leader does, for one term: plan after every batch of changes, and carry out what was decided."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import structlog

from tutti.cluster import owners
from tutti.cluster.client import ApiError
from tutti.cluster.events import Events
from tutti.cluster.informers import Informers
from tutti.cluster.write_throttle import WriteThrottle
from tutti.model.claims import Allocation
from tutti.model.gang import Gang
from tutti.model.phases import FINISHED
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.policy.lifecycle.steps import Effect, Step
from tutti.runtime.mailbox import Mailbox
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.planner import Inbox, Outcome, Planner
from tutti.runtime.podgroups.controller import derive_groups
from tutti.runtime.protocol.admit import Admissions
from tutti.runtime.protocol.fence import Fence
from tutti.runtime.protocol.overlaps import Overlaps
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import Background, retry_transient
from tutti.runtime.webhooks.hooks import Review
from tutti.runtime.writers.effects import REPEAT_SECONDS, Effects, OwnerFailed
from tutti.runtime.writers.podgroup_status import StatusWriter
from tutti.runtime.writers.queue_status import QueueStatuses

log = structlog.get_logger()

# In a burst, changes are left to gather for a few times as long as the last pass took.
REST_PER_WORK = 3.0
SHORTEST_REST_SECONDS = 0.03
LONGEST_REST_SECONDS = 0.25
STALLED_SECONDS = 120.0
ORPHAN_SWEEP_SECONDS = 60.0


class Engine:
    def __init__(self, informers: Informers, metrics: Metrics, settings: Settings, term: str) -> None:
        self._informers, self._metrics = informers, metrics
        self._tasks, self._mailbox, self._throttle = Background(), Mailbox(), WriteThrottle()
        self._events = Events(informers.client, self._throttle)
        self._fence = Fence(informers.client, metrics, settings, term, self._count_unseen)
        self._overlaps = Overlaps(informers, self._fence, metrics, settings.namespace, self._tasks)
        self._status_writer = StatusWriter(informers, self._events, metrics, self._throttle)
        self._effects = Effects(informers, self._status_writer, settings)
        self._admissions = Admissions(
            informers, self._mailbox, self._fence, self._status_writer, metrics, self._tasks
        )
        self._queues = QueueStatuses(informers)
        self._planner = Planner(settings, self._status_writer.draft)
        self._busy: set[str] = set()
        self._pass_began: float | None = None
        self._planned = False
        self.reviews: dict[str, Review] = {}
        """The fence's webhooks, from the moment that its books are complete."""

    @property
    def ready(self) -> bool:
        return self._planned and (self._fence.tried.is_set() or not self._devices_exist())

    @property
    def stalled(self) -> bool:
        return self._pass_began is not None and time.monotonic() - self._pass_began > STALLED_SECONDS

    async def run(self) -> None:
        """Until cancelled. Whatever is under way then is left for the next leader to repair."""
        await self._informers.synced()
        unsubscribe = self._informers.subscribe(self._on_change)
        unfollow = self._metrics.follow(self._informers.groups, self._informers.queues)
        self.reviews.update(self._fence.reviews)
        thread = ThreadPoolExecutor(1, "planner")
        try:
            async with asyncio.TaskGroup() as loops:
                loops.create_task(self._plan(thread))
                loops.create_task(derive_groups(self._informers, self._events))
                loops.create_task(self._fence.run(self._devices_exist))
                loops.create_task(self._reserve_counted_devices())
                loops.create_task(self._sweep_orphans())
                for writer in (self._status_writer, self._events, self._queues):
                    loops.create_task(writer.run())
        finally:
            self.reviews.clear()
            unsubscribe()
            unfollow()
            thread.shutdown(wait=False)
            await self._tasks.close()

    def _devices_exist(self) -> bool:
        return not self._informers.slices.empty

    def _on_change(self, old: object, new: object) -> None:
        self._mailbox.change(old, new)
        if isinstance(new, Pod) and new.gang and not (new.deleting or (isinstance(old, Pod) and old.node)):
            self._throttle.note()
        self._fence.books.update(old, new)
        self._overlaps.check(old, new)

    def _count_unseen(self, uid: str, allocation: Allocation | None) -> None:
        def count(planner: Planner) -> None:
            planner.world.simulator.forget_allocation(uid)
            if allocation:
                planner.world.simulator.assume_allocation(uid, allocation)

        self._mailbox.tell(count)

    async def _plan(self, thread: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        while True:
            # While a watch is down, silence says nothing, and a deadline must not pass on it.
            while not (self._informers.current and self._informers.client.may_write()):
                await asyncio.sleep(0.05)
            began = self._pass_began = time.monotonic()
            outcome, work = await loop.run_in_executor(
                thread, self._timed_pass, self._mailbox.collect(), frozenset(self._busy)
            )
            self._pass_began, self._planned = None, True
            self._metrics.observe_pass(time.monotonic() - began)
            self._dispatch(outcome, began)
            await self._mailbox.rest(
                min(max(work * REST_PER_WORK, SHORTEST_REST_SECONDS), LONGEST_REST_SECONDS)
            )
            await self._mailbox.wait(None if outcome.wake_at is None else outcome.wake_at - time.time())

    def _timed_pass(self, inbox: Inbox, busy: frozenset[str]) -> tuple[Outcome, float]:
        began = time.thread_time()
        return self._planner.run(inbox, busy, time.time()), time.thread_time() - began

    def _dispatch(self, outcome: Outcome, decided_at: float) -> None:
        for admission, gang in outcome.admissions:
            self._tasks.start(self._admissions.admit(admission, gang.group.generation))
        for repair in outcome.repairs:
            self._tasks.start(self._admissions.repair(*repair))
        for gang, step in outcome.steps:
            effects = self._effects.outstanding(gang, step)
            if step.write_within:
                self._status_writer.defer(gang.group, step, step.write_within)
            if effects or step.write_within == 0:
                self._busy.add(gang.uid)
                self._tasks.start(self._carry_out(gang, step, effects, decided_at))
        for gang in outcome.removed:
            self._clean_up_after(gang)
        self._queues.update(outcome.plan.queues)

    async def _carry_out(self, gang: Gang, step: Step, effects: list[Effect], decided_at: float) -> None:
        again_in: float | None = REPEAT_SECONDS if effects else None
        try:
            if await self._effects.carry_out(gang, step, effects, decided_at):
                again_in = 0.0
        except OwnerFailed as failed:
            again_in, owner = 0.0, str(failed)
            self._mailbox.tell(lambda planner: planner.lifecycle.note_failed_owner(gang, owner, time.time()))
        except ApiError as error:
            again_in = 0.2 if error.status == 409 else 1.0 if error.transient else REPEAT_SECONDS
            if error.status not in (404, 409):
                log.warning("step not carried out", gang=gang.key, cause=error.message)
        except Exception:
            again_in = REPEAT_SECONDS
            log.exception("step not carried out", gang=gang.key)
        self._busy.discard(gang.uid)
        stored = self._informers.groups.get(gang.group.namespace, gang.group.name)
        if stored is None or stored.uid != gang.uid:
            self._effects.forget(gang.uid)
        self._mailbox.nudge()
        if again_in is not None:
            at = time.time() + again_in
            self._mailbox.tell(lambda planner: planner.wake(gang.uid, at))

    def _clean_up_after(self, gang: Gang) -> None:
        """A deleted PodGroup leaves nothing held, and no job waiting for a retry that will not come."""
        self._status_writer.discard(gang.uid)
        self._effects.forget(gang.uid)
        self._admissions.forget(gang.uid)
        if gang.status.stopped and gang.status.phase not in FINISHED:
            self._tasks.start(self._resume_owners(gang))
        if any(pod.gated for pod in gang.live):
            self._tasks.start(self._undo_orphans())

    async def _resume_owners(self, gang: Gang) -> None:
        for owner in gang.status.stopped:
            await retry_transient(partial(owners.resume, self._informers.client, gang.group.namespace, owner))

    async def _sweep_orphans(self) -> None:
        while True:
            await self._undo_orphans()
            await asyncio.sleep(ORPHAN_SWEEP_SECONDS)

    async def _undo_orphans(self) -> None:
        def held_orphans(planner: Planner) -> list[Pod]:
            under_way = {
                assignment.pod.uid for p in planner.world.in_flight.values() for assignment in p.assignments
            }
            return [pod for pod in planner.held_pods(planner.world.orphans()) if pod.uid not in under_way]

        if pods := await self._mailbox.ask(held_orphans):
            await self._admissions.undo(pods)

    async def _reserve_counted_devices(self) -> None:
        """An earlier leader's reservations by count were only in its memory."""

        def starting(planner: Planner) -> list[Assignment]:
            world = planner.world
            pods = (
                pod for gang in world.gangs.values() for pod in gang.placed if pod.pinned and not pod.node
            )
            return [
                Assignment(pod, pod.pinned, counted=world.simulator.counted(pod, pod.pinned)) for pod in pods
            ]

        assignments = await self._mailbox.ask(starting)
        self._fence.books.assume(assignments)
        for assignment in assignments:
            self._fence.books.update(
                assignment.pod, self._informers.pods.get(assignment.pod.namespace, assignment.pod.name)
            )
