"""Counts the GPU time of the gangs that each PriorityGrant lifts, and lets the grant lapse on time.

The count is stored in the grant's status, and only when the number of GPUs changes. A new leader goes on
from there. The `World` has a copy of each grant, which is replaced only when its phase changes.
"""

import math
from dataclasses import replace

from tutti.model.gang import Gang
from tutti.model.priority_grant import PriorityGrant, PriorityGrantStatus
from tutti.policy.planner.store import WorldStore


class GrantAccounts:
    def __init__(self, store: WorldStore) -> None:
        self._store = store
        self._grants: dict[str, PriorityGrant] = {}
        """By UID, with a status that is ahead of the stored one."""
        self._in_world: dict[str, PriorityGrant] = {}
        self._uncounted: set[str] = set()
        """The grants whose gangs this leader has not counted yet."""
        self._lifted: dict[str, tuple[str, float]] = {}
        """By gang UID: its grant's UID, and its GPUs."""
        self.unwritten: dict[str, PriorityGrantStatus] = {}
        """By name. The planner clears it once it has handed it out."""

    @property
    def wake_at(self) -> float:
        times = (grant.status.lapses_at for grant in self._grants.values() if grant.active)
        return min(filter(None, times), default=math.inf)

    def observe(self, old: object | None, new: object | None, now: float) -> None:
        """A stored grant came, changed or went."""
        if isinstance(old, PriorityGrant) and not (isinstance(new, PriorityGrant) and new.uid == old.uid):
            self._grants.pop(old.uid, None)
            self._uncounted.discard(old.uid)
            self.unwritten.pop(old.name, None)
            self._store.update(self._in_world.pop(old.uid, None), None)
        if isinstance(new, PriorityGrant):
            if known := self._grants.get(new.uid):
                new = replace(new, status=known.status)
            else:
                self._uncounted.add(new.uid)
            self._set(new, new.as_of(now))

    def review(self, changed: set[str], now: float) -> bool:
        """Count these gangs anew. Returns whether a grant has lapsed, which makes its gangs stale."""
        if not self._grants and not self._lifted:
            return False
        recount, lapsed = self._measure(changed) | self._uncounted, False
        for uid, grant in [(uid, grant) for uid, grant in self._grants.items() if grant.active]:
            later = grant.as_of(now)
            if later.active and uid in recount:
                later = self._counted(later, now)
            if later is not grant:
                self._set(grant, later)
                lapsed |= not later.active
        self._uncounted.clear()
        return lapsed

    def _measure(self, changed: set[str]) -> set[str]:
        """Returns the UIDs of the grants whose gangs hold more or less."""
        world, affected = self._store.world, set[str]()
        for uid in changed:
            old, new = self._lifted.pop(uid, None), None
            if (gang := world.gangs.get(uid)) and gang.lift:
                gpus = world.simulator.gpus([pod for pod in gang.pods if not pod.gated and not pod.finished])
                new = self._lifted[uid] = gang.lift.grant.uid, gpus
            if old != new:
                affected.update(each[0] for each in (old, new) if each)
        return affected

    def _counted(self, grant: PriorityGrant, now: float) -> PriorityGrant:
        held = {uid: gpus for uid, (under, gpus) in self._lifted.items() if under == grant.uid}
        gpus, missed = round(sum(held.values()), 6), 0.0
        if grant.uid in self._uncounted:
            gangs = self._store.world.gangs
            missed = sum(
                n * _missed_seconds(gangs[uid], grant, now) for uid, n in held.items() if uid in gangs
            )
        return grant if gpus == grant.status.gpus and not missed else grant.with_gpus(gpus, now, missed)

    def _set(self, before: PriorityGrant, grant: PriorityGrant) -> None:
        self._grants[grant.uid] = grant
        if grant.status != before.status:
            self.unwritten[grant.name] = grant.status
        shown = self._in_world.get(grant.uid)
        if shown is None or (shown.spec, shown.status.phase) != (grant.spec, grant.status.phase):
            self._in_world[grant.uid] = grant
            self._store.update(shown, grant)


def _missed_seconds(gang: Gang, grant: PriorityGrant, now: float) -> float:
    """For how long the gang has run, if the last leader was killed before it could count the start."""
    admitted_at, in_use = gang.status.admitted_at, gang.status.priority_grant
    if admitted_at is None or in_use is None or in_use.uid != grant.uid:
        return 0.0
    start = max(admitted_at, grant.created)
    return max(0.0, now - start) if start > (grant.status.counted_at or 0) else 0.0
