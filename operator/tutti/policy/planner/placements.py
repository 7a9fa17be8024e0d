"""Placements and repairs that are under way, and what follows when one ends."""

import math
from collections import Counter

from tutti.model.phases import Reason
from tutti.model.placement import Placement
from tutti.model.pods import Pod
from tutti.policy.backoff import doubled
from tutti.policy.planner.events import Failure, PlacementEnded, RepairEnded
from tutti.policy.planner.store import WorldStore
from tutti.policy.verdicts import Admission, Wait

_BACKOFF_SECONDS = 0.02
_LONGEST_BACKOFF_SECONDS = 15.0
# Losing a race now and then is normal. More failures in a row are put into the gang's status.
_QUIET_FAILURES = 3


class Placements:
    def __init__(self, store: WorldStore) -> None:
        self._store = store
        self.backoff_until: dict[str, float] = {}
        """By gang UID: when a gang that is paused after a failure may be placed again."""
        self.waits: dict[str, Wait] = {}
        """By gang UID: what to tell the user of a gang whose placements keep failing."""
        self.reserving: set[str] = set()
        """The IDs of placements in flight whose room for later stages is not in a stored status yet."""
        self._failures: Counter[str] = Counter()
        self._binding: dict[str, Placement] = {}
        """Placements whose devices count as used until their pods' claims show them."""

    @property
    def wake_at(self) -> float:
        return min(self.backoff_until.values(), default=math.inf)

    def started(self, admission: Admission) -> None:
        self._store.keep(admission.placement)
        if admission.reserved:
            self.reserving.add(admission.placement.id)

    def ended(self, event: PlacementEnded, now: float) -> None:
        placement = event.placement
        self.reserving.discard(placement.id)
        if event.devices_unallocated:
            key = f"{placement.id}/binding"
            self._binding[key] = placement
            self._store.assume(key, placement.assignments)
        self._store.end(placement)
        self._note_result(placement.gang_uid, event.failure, now)

    def repaired(self, event: RepairEnded, now: float) -> None:
        self._store.unpause(event.gang_uid)
        self._note_result(event.gang_uid, event.failure, now)

    def end_backoffs(self, now: float) -> None:
        for uid in [uid for uid, until in self.backoff_until.items() if until <= now]:
            del self.backoff_until[uid]
            self._store.unpause(uid)
            # A gang that was deleted during its placement was forgotten before this failure was counted.
            if uid not in self._store.world.gangs:
                self.forget(uid)

    def end_bindings(self) -> None:
        """Stop counting the devices of pods that are gone, or bound with claims that show the devices."""
        world = self._store.world

        def is_shown(pod: Pod) -> bool:
            return bool(pod.node) and all(claim.allocation for claim in world.claims_of(pod))

        for key, placement in list(self._binding.items()):
            gang = world.gangs.get(placement.gang_uid)
            if gang is None or all(is_shown(pod) for pod in gang.live if pod.placement == placement.id):
                del self._binding[key]
                self._store.forget(key)

    def forget(self, uid: str) -> None:
        self._failures.pop(uid, None)
        self.waits.pop(uid, None)

    def _note_result(self, uid: str, failure: Failure | None, now: float) -> None:
        if failure is None:
            self.forget(uid)
            return
        self._failures[uid] += 1
        failures = self._failures[uid]
        self.backoff_until[uid] = now + doubled(_BACKOFF_SECONDS, failures, _LONGEST_BACKOFF_SECONDS)
        self._store.pause(uid)
        if failures > _QUIET_FAILURES:
            self.waits[uid] = _wait_for(failure)


def _wait_for(failure: Failure) -> Wait:
    if failure.refused:
        return Wait(Reason.INVALID_SPEC, f"The API server refuses its placement: {failure.cause}")
    return Wait(Reason.BACKOFF, f"Its placements keep being undone, the last because {failure.cause}.")
