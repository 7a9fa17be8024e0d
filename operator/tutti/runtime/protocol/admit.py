"""The admission protocol: hold, settle, commit, release. A kill at any write can be repaired."""

import asyncio
import dataclasses
import time
from collections import Counter

import structlog

from tutti.cluster.client import ApiError
from tutti.cluster.informers import Informers
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.phases import Reason
from tutti.model.placement import Assignment, Placement, attempt_of
from tutti.model.pods import Pod
from tutti.model.raw import Json, version_of
from tutti.policy.fencing import REQUEST_TIMEOUT_SECONDS
from tutti.policy.lifecycle.lifecycle import commit, may_commit
from tutti.policy.lifecycle.steps import Step
from tutti.policy.verdicts import Admission, Wait
from tutti.runtime.mailbox import Mailbox
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.planner import Planner, Repair
from tutti.runtime.protocol import holds
from tutti.runtime.protocol.fence import Fence
from tutti.runtime.protocol.settling import Lost, Settler
from tutti.runtime.protocol.ungate import ungate
from tutti.runtime.tasks import Background, retry_transient
from tutti.runtime.writers.podgroup_status import StatusWriter

log = structlog.get_logger()

LONGEST_PAUSE_SECONDS = 15.0
# Losing a race now and then is normal. More failures in a row are put into the gang's status.
QUIET_FAILURES = 3
_BINDING_SECONDS = 60.0


class Admissions:
    def __init__(
        self,
        informers: Informers,
        mailbox: Mailbox,
        fence: Fence,
        status_writer: StatusWriter,
        metrics: Metrics,
        tasks: Background,
    ) -> None:
        self._informers, self._mailbox, self._fence = informers, mailbox, fence
        self._status_writer, self._metrics, self._tasks = status_writer, metrics, tasks
        self._settler = Settler(informers, mailbox)
        self._failures: Counter[str] = Counter()

    async def admit(self, admission: Admission, generation: int) -> None:
        """`generation` is that of the spec which the placement was made for."""
        placement = admission.placement
        committed, devices_held, failure = False, False, None
        self._status_writer.hold_back(placement.gang_uid)
        self._fence.books.assume(placement.assignments)
        try:
            devices_held = await self._hold_devices(placement)
            stored = await holds.nominate(self._informers, placement)
            version = max((version_of(pod["metadata"]) for pod in stored.values()), default=0)
            gang = await self._settler.settle(placement, version, devices_held=devices_held)
            await self._commit(gang, admission, generation)
            committed = True
            await self._release(placement, stored, devices_held)
        except Exception as error:
            failure = error
        if not committed:
            self._metrics.count_undone_placement()
            self._status_writer.discard(placement.gang_uid)
            await self.undo([assignment.pod for assignment in placement.assignments])
        self._fence.books.forget(placement.assignments, released=committed)
        await self._end(placement, failure)

    async def repair(self, repair: Repair, gang: Gang, marker: Placement) -> None:
        """Finish what an earlier leader, or a write whose answer was lost, left half done."""
        failure = None
        try:
            if repair is Repair.CARRY_THROUGH:
                await self._carry_through(gang)
            else:
                await self._abandon(gang)
        except Exception as error:
            failure = error
        await self._end(marker, failure)

    async def undo(self, pods: list[Pod]) -> None:
        try:
            await retry_transient(lambda: holds.undo_holds(self._informers, pods))
        except ApiError as error:
            # What is left shows in the watch, and is repaired from there.
            log.warning("holds not undone", pod=f"{pods[0].namespace}/{pods[0].name}", cause=error.message)

    def forget(self, uid: str) -> None:
        self._failures.pop(uid, None)

    async def _hold_devices(self, placement: Placement) -> bool:
        """Returns False if the pods are only pinned, and the scheduler is left to allocate their devices."""
        if not any(assignment.claims for assignment in placement.assignments):
            return True
        if not await self._fence.is_live():
            self._fence.books.forget(placement.assignments, released=False)
            return False
        await holds.hold_devices(self._informers, placement, self._fence.manager)
        return True

    async def _commit(self, gang: Gang, admission: Admission, generation: int) -> None:
        """Store the placement's ID. Returns or raises only once it is certain whether that happened."""
        placement, checked = admission.placement, gang.group
        await self._status_writer.quiesce(gang.uid)
        group, step = self._status_writer.latest(checked), None
        unsure_until = 0.0
        while group is not None and placement.id not in group.status.placements:
            current = dataclasses.replace(gang, group=group)
            # A write whose answer was lost cannot land once the group has moved past its version.
            if group.generation != generation or not may_commit(current, attempt_of(placement.id)):
                raise Lost("the gang changed")
            step = commit(current, admission, time.time(), self._status_writer.draft(group))
            try:
                await self._status_writer.write(group, step)
                return
            except ApiError as error:
                if error.transient:
                    unsure_until = time.monotonic() + REQUEST_TIMEOUT_SECONDS
                elif error.status not in (404, 409) and time.monotonic() > unsure_until:
                    raise
                await asyncio.sleep(0 if error.status == 409 else 0.2)
            group = await self._reread(gang)
        if group is None:
            raise Lost("the gang is gone")
        if step:
            self._status_writer.announce(group, step)

    async def _reread(self, gang: Gang) -> PodGroup | None:
        while True:
            try:
                return await self._status_writer.reread(gang.group)
            except ApiError:
                await asyncio.sleep(0.5)

    async def _release(self, placement: Placement, stored: dict[str, Json], devices_held: bool) -> None:
        await ungate(self._informers, placement.assignments, stored)
        if not devices_held:
            self._tasks.start(self._count_until_bound(placement))

    async def _count_until_bound(self, placement: Placement) -> None:
        """No claim shows these devices as taken yet, so other gangs must be kept off them a little longer."""
        key, deadline = f"{placement.id}/binding", time.monotonic() + _BINDING_SECONDS
        self._mailbox.tell(lambda planner: planner.world.simulator.assume(key, placement.assignments))
        pods = [assignment.pod for assignment in placement.assignments]
        while pods and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            seen = (self._informers.pods.get(pod.namespace, pod.name) for pod in pods)
            pods = [
                pod
                for pod in seen
                if pod and pod.placement == placement.id and not (pod.node or pod.deleting)
            ]
        self._mailbox.tell(lambda planner: planner.world.simulator.forget(key))

    async def _carry_through(self, gang: Gang) -> None:
        group = await self._status_writer.reread(gang.group)
        committed = group.status.placements if group else ()
        assignments = [
            Assignment(pod, pod.pinned) for pod in gang.placed if pod.gated and pod.placement in committed
        ]
        log.info("carrying a committed placement through", gang=gang.key, pods=len(assignments))
        await ungate(self._informers, [assignment for assignment in assignments if assignment.node], {})
        if lost := [assignment.pod.name for assignment in assignments if not assignment.node]:
            raise Lost(f"pod {lost[0]} no longer says which node it was placed on")

    async def _abandon(self, gang: Gang) -> None:
        # Moving the group's version on proves that the view is current, and voids a commit still under way.
        count = gang.status.abandoned_placements + 1
        await self._status_writer.write(
            gang.group, Step(gang.status.model_copy(update={"abandoned_placements": count}))
        )
        log.info("undoing holds that were never committed", gang=gang.key)
        self._metrics.count_undone_placement()
        await holds.undo_holds(self._informers, gang.waiting)

    async def _end(self, placement: Placement, failure: Exception | None) -> None:
        """Hand the gang back to the scheduler: at once, or after a pause if it keeps failing."""
        uid = placement.gang_uid
        if failure is None:
            self.forget(uid)
            self._mailbox.tell(lambda planner: _resume(planner, placement, None))
            return
        self._failures[uid] += 1
        failures, expected = self._failures[uid], isinstance(failure, Lost | ApiError)
        log.info(
            "placement failed",
            placement=placement.id,
            cause=str(failure),
            exc_info=None if expected else failure,
        )
        obstacle = _obstacle(failure) if failures > QUIET_FAILURES else None
        pause = Placement(f"pause-{uid}", uid, ())

        def begin_pause(planner: Planner) -> None:
            _resume(planner, placement, obstacle)
            planner.world.begin(pause)
            planner.paused.add(uid)

        self._mailbox.tell(begin_pause)
        await asyncio.sleep(min(0.02 * 2 ** min(failures, 16), LONGEST_PAUSE_SECONDS))
        self._mailbox.tell(lambda planner: _resume(planner, pause, obstacle))
        # A gang that was deleted during its placement has been forgotten before this failure was counted.
        if not await self._mailbox.ask(lambda planner: uid in planner.world.gangs):
            self.forget(uid)


def _resume(planner: Planner, placement: Placement, obstacle: Wait | None) -> None:
    planner.world.end(placement)
    planner.paused.discard(placement.gang_uid)
    planner.obstacles.pop(placement.gang_uid, None)
    if obstacle and placement.gang_uid in planner.world.gangs:
        planner.obstacles[placement.gang_uid] = obstacle


def _obstacle(failure: Exception) -> Wait:
    if isinstance(failure, ApiError) and not failure.transient and failure.status not in (404, 409):
        return Wait(Reason.INVALID_SPEC, f"The API server refuses its placement: {failure.message}")
    return Wait(Reason.BACKOFF, f"Its placements keep being undone, the last because {failure}.")
