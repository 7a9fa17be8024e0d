"""Between holding a placement and committing it: make sure that nobody got there first."""

import asyncio
import time

from tutti.cluster.confirmation import Confirmations
from tutti.cluster.informers import Informers
from tutti.model.gang import Gang
from tutti.model.placement import Placement
from tutti.policy.planner.actions import RecheckAnswered
from tutti.policy.planner.events import RecheckRequested
from tutti.runtime.mailbox import Mailbox

# A recheck that took this long may have given up waiting for a rival, on a watch that had stalled.
_SLOW_SECONDS = 1.9


class PlacementLost(Exception):
    """The placement no longer holds. Nothing has started, so it is undone and the gang planned afresh."""


class Settler:
    def __init__(self, informers: Informers, mailbox: Mailbox, confirmations: Confirmations) -> None:
        self._informers, self._mailbox, self._confirmations = informers, mailbox, confirmations
        self._answers: dict[str, asyncio.Future[Gang | str]] = {}

    async def settle(self, placement: Placement, version: int, *, devices_held: bool) -> Gang:
        """Returns the gang as the planner checked it. `version` is that of the last write to its pods."""
        # Once the watch shows the holds, it has shown every pod that came before them.
        await self._informers.pods.reached(version)
        began = time.monotonic()
        gang = await self._recheck(placement, devices_held)
        if time.monotonic() - began < _SLOW_SECONDS:
            return gang
        await self._confirmations.of_nodes(placement)
        await self._confirmations.of_bound_pods(placement)
        return await self._recheck(placement, devices_held)

    async def _recheck(self, placement: Placement, devices_held: bool) -> Gang:
        self._answers[placement.id] = asyncio.get_running_loop().create_future()
        self._mailbox.post(RecheckRequested(placement, devices_held), urgent=True)
        if isinstance(result := await self._answers[placement.id], str):
            raise PlacementLost(result)
        return result

    def deliver(self, answer: RecheckAnswered) -> None:
        if (waiting := self._answers.pop(answer.placement_id, None)) and not waiting.done():
            waiting.set_result(answer.result)
