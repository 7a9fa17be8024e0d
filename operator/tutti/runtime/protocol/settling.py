"""Between holding a placement and committing it: make sure that nobody got there first."""

import asyncio
import time
from dataclasses import dataclass, field

from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.placement import Placement, attempt_of
from tutti.model.pods import Pod
from tutti.policy.lifecycle.lifecycle import may_commit
from tutti.runtime.mailbox import Mailbox
from tutti.runtime.planner import Planner

WATCH_SECONDS = 30.0
# How long a pod that the scheduler may be placing is waited for. Another scheduler may not even be running.
RIVAL_SECONDS = 15.0
OTHER_SCHEDULERS_RIVAL_SECONDS = 2.0
_POLL_SECONDS = 0.01


class Lost(Exception):
    """The placement no longer holds. Nothing has started, so it is undone and the gang planned afresh."""


@dataclass
class Settler:
    informers: Informers
    mailbox: Mailbox
    _deadlines: dict[str, float] = field(default_factory=dict)
    """By pod UID: when to stop waiting for it, whichever gang asks. Only the planner's thread uses this."""

    async def settle(self, placement: Placement, version: int, *, devices_held: bool) -> Gang:
        """Returns the gang as it was last checked. `version` is that of the last write to its pods."""
        try:
            # Once the watch shows the holds, it has shown every pod that came before them.
            async with asyncio.timeout(WATCH_SECONDS):
                await self.informers.pods.reached(version)
        except TimeoutError:
            raise Lost("the watch does not show its holds") from None
        gang, rivals = await self.mailbox.ask(
            lambda planner: (_check(planner, placement, devices_held), self._rivals(planner, placement))
        )
        if not rivals:
            return gang
        while rivals := [(pod, until) for pod, until in rivals if self._is_undecided(pod, until)]:
            await asyncio.sleep(_POLL_SECONDS)
        return await self.mailbox.ask(lambda planner: _check(planner, placement, devices_held))

    def _rivals(self, planner: Planner, placement: Placement) -> list[tuple[Pod, float]]:
        """Pods that the scheduler may have seated on these nodes before it saw the holds."""
        pending, now = planner.world.pending_pods, time.monotonic()
        self._deadlines = {uid: until for uid, until in self._deadlines.items() if uid in pending}
        fresh = [p for p in pending.values() if p.refusal is None and self._deadlines.get(p.uid, now) >= now]
        rivals = planner.world.simulator.contends(placement.id, fresh) if fresh else []
        for pod in rivals:
            patience = (
                RIVAL_SECONDS if pod.scheduler == names.DEFAULT_SCHEDULER else OTHER_SCHEDULERS_RIVAL_SECONDS
            )
            self._deadlines.setdefault(pod.uid, now + patience)
        return [(pod, self._deadlines[pod.uid]) for pod in rivals]

    def _is_undecided(self, pod: Pod, until: float) -> bool:
        seen = self.informers.pods.get(pod.namespace, pod.name)
        if seen is None or seen.uid != pod.uid:
            return False
        return not (seen.node or seen.refusal or seen.deleting) and time.monotonic() < until


def _check(planner: Planner, placement: Placement, devices_held: bool) -> Gang:
    world = planner.world
    gang = world.gangs.get(placement.gang_uid)
    if gang is None or not may_commit(gang, attempt_of(placement.id)):
        raise Lost("the gang no longer wants it")
    held = {pod.uid for pod in gang.waiting if pod.placement == placement.id}
    for assignment in placement.assignments:
        if assignment.pod.uid not in held:
            raise Lost(f"pod {assignment.pod.name} is gone")
        for claim in (hold.claim for hold in assignment.claims if hold.claim and devices_held):
            stored = world.claims.get((claim.namespace, claim.name))
            if (
                not stored
                or stored.deleting
                or all(user.uid != assignment.pod.uid for user in stored.reserved_for)
            ):
                raise Lost(f"claim {claim.name} is no longer held")
    if problem := world.simulator.verify(placement.id):
        raise Lost(problem)
    return gang
