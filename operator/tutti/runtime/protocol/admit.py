"""The admission protocol: hold, settle, commit, ungate. A kill at any write can be repaired."""

import asyncio
import dataclasses
import time
from collections.abc import Sequence

import structlog

from tutti.cluster.client import ApiError
from tutti.cluster.confirmation import Confirmations
from tutti.cluster.informers import Informers
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.placement import Assignment, Placement, attempt_of
from tutti.model.pods import Pod
from tutti.model.raw import version_of
from tutti.model.updates import updated
from tutti.policy.fencing import REQUEST_TIMEOUT_SECONDS
from tutti.policy.lifecycle.lifecycle import commit, may_commit
from tutti.policy.lifecycle.steps import Step
from tutti.policy.planner.actions import CarryThrough, UndoUncommitted
from tutti.policy.planner.events import Failure, PlacementEnded, RepairEnded
from tutti.policy.verdicts import Admission
from tutti.runtime.mailbox import Mailbox
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.protocol import holds
from tutti.runtime.protocol.fence import Fence
from tutti.runtime.protocol.settling import PlacementLost, Settler
from tutti.runtime.protocol.ungate import ungate
from tutti.runtime.tasks import retry_transient
from tutti.runtime.writers.podgroup_status import StatusWriter

log = structlog.get_logger()


class Admissions:
    def __init__(
        self,
        informers: Informers,
        mailbox: Mailbox,
        fence: Fence,
        status_writer: StatusWriter,
        metrics: Metrics,
    ) -> None:
        self._informers, self._mailbox, self._fence = informers, mailbox, fence
        self._status_writer, self._metrics = status_writer, metrics
        self._confirmations = Confirmations(informers)
        self.settler = Settler(informers, mailbox, self._confirmations)
        self._in_flight: set[str] = set()

    def is_starting(self, pod: Pod) -> bool:
        """Whether the pod is in a placement that is under way, and is not ending."""
        return pod.placement in self._in_flight and not (pod.finished or pod.deleting)

    async def admit(self, admission: Admission, generation: int) -> None:
        """`generation` is that of the spec which the placement was made for."""
        placement = admission.placement
        committed, devices_held, failure = False, False, None
        self._in_flight.add(placement.id)
        self._status_writer.suspend_deferred(placement.gang_uid)
        self._fence.state.assume(placement.assignments)
        try:
            await self._confirmations.of_nodes(placement)
            devices_held = await self._hold_devices(placement)
            stored = await holds.nominate(self._informers, placement)
            version = max((version_of(pod["metadata"]) for pod in stored.values()), default=0)
            gang = await self.settler.settle(placement, version, devices_held=devices_held)
            await self._commit(gang, admission, generation)
            committed = True
            await ungate(self._informers, placement.assignments, stored)
        except Exception as error:
            failure = _failure(error, placement=placement.id)
        if not committed:
            self._metrics.count_undone_placement()
            self._status_writer.discard(placement.gang_uid)
            await self.undo([assignment.pod for assignment in placement.assignments])
        self._fence.state.forget(placement.assignments, ungated=committed)
        self._in_flight.discard(placement.id)
        self._mailbox.post(PlacementEnded(placement, failure, committed and not devices_held))

    async def repair(self, action: CarryThrough | UndoUncommitted) -> None:
        """Finish what an earlier leader, or a write whose answer was lost, left half done."""
        gang, failure = action.gang, None
        try:
            await (self._carry_through(gang) if isinstance(action, CarryThrough) else self._abandon(gang))
        except Exception as error:
            failure = _failure(error, gang=gang.key)
        self._mailbox.post(RepairEnded(gang.uid, failure))

    async def undo(self, pods: Sequence[Pod]) -> None:
        """Never raises: holds that are left show in the watch, and are repaired from there."""
        group = self._informers.groups.get(pods[0].namespace, pods[0].gang) if pods else None
        stay = group is not None and group.status.is_preemptor
        try:
            await retry_transient(lambda: holds.undo_holds(self._informers, pods, stay_nominated=stay))
        except Exception as error:
            log.warning("holds not undone", pod=f"{pods[0].namespace}/{pods[0].name}", cause=str(error))

    async def _hold_devices(self, placement: Placement) -> bool:
        """Returns False if the pods are only pinned, and the scheduler is left to allocate their devices."""
        if not any(assignment.claims for assignment in placement.assignments):
            return True
        if not await self._fence.is_live():
            self._fence.state.forget(placement.assignments, ungated=False)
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
            # The queue whose quota was checked may be its namespace's, which the stored spec does not name.
            spec = updated(group.spec, queue=checked.spec.queue)
            current = dataclasses.replace(gang, group=dataclasses.replace(group, spec=spec))
            # A write whose answer was lost cannot land once the group has moved past its version.
            if group.generation != generation or not may_commit(current, attempt_of(placement.id)):
                raise PlacementLost("the gang changed")
            step = commit(current, admission, time.time(), self._status_writer.deferred(group))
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
            raise PlacementLost("the gang is gone")
        if step:
            self._status_writer.announce(group, step)

    async def _reread(self, gang: Gang) -> PodGroup | None:
        while True:
            try:
                return await self._status_writer.reread(gang.group)
            except ApiError:
                await asyncio.sleep(0.5)

    async def _carry_through(self, gang: Gang) -> None:
        group = await self._status_writer.reread(gang.group)
        committed = group.status.placements if group else ()
        assignments = [
            Assignment(pod, pod.pinned) for pod in gang.placed if pod.gated and pod.placement in committed
        ]
        log.info("carrying a committed placement through", gang=gang.key, pods=len(assignments))
        await ungate(self._informers, [assignment for assignment in assignments if assignment.node], {})
        if lost := [assignment.pod.name for assignment in assignments if not assignment.node]:
            raise PlacementLost(f"pod {lost[0]} no longer says which node it was placed on")

    async def _abandon(self, gang: Gang) -> None:
        # Moving the group's version on proves that the view is current, and voids a commit still under way.
        count = gang.status.abandoned_placements + 1
        await self._status_writer.write(gang.group, Step(updated(gang.status, abandoned_placements=count)))
        log.info("undoing holds that were never committed", gang=gang.key)
        self._metrics.count_undone_placement()
        await holds.undo_holds(self._informers, gang.waiting, stay_nominated=gang.status.is_preemptor)


def _failure(error: Exception, **subject: str) -> Failure:
    """Log the error, and describe it for the planner."""
    expected = isinstance(error, PlacementLost | ApiError)
    log.info("placement failed", **subject, cause=str(error), exc_info=None if expected else error)
    if isinstance(error, ApiError) and not error.transient and error.status not in (404, 409):
        return Failure(error.message, refused=True)
    return Failure(str(error))
