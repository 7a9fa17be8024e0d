"""When the next scheduling cycle runs: only after a change that could alter a decision, or for a timer."""

import math
from collections.abc import Iterable

from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.backfill.protection import Protection
from tutti.policy.scheduling.queued_gang import Versions
from tutti.policy.world import World


class CycleThrottle:
    """Counts changes in `versions`, and turns each into a time for the next cycle."""

    def __init__(self, world: World, now: float) -> None:
        self._world = world
        self.versions = Versions()
        self._cycle_at = math.inf
        self._paused_until = now
        self._protection_outdated_at = math.inf
        self._seen_freed = self._seen_taken = self._seen_config = -1
        self._seen_budgets: object = None
        self._seen_pods: object = None
        self._seen_namespaces: object = None

    def is_due(self, now: float) -> bool:
        return self._cycle_at <= now

    def next_due(self) -> float:
        """When the scheduler must be called again. Infinite if only a change would give it work."""
        return min(self._cycle_at, self._protection_outdated_at)

    def gangs_changed(self, now: float) -> None:
        self._count(now, gangs=1)

    def capacity_freed(self, now: float) -> None:
        self._count(now, freed=1)

    def usage_changed(self, now: float) -> None:
        """Ordinary pods take more or less of a queue. One that only came or went is counted as capacity."""
        world, seen = self._world, (self._seen_freed, self._seen_taken)
        same_capacity = (world.simulator.room_version, world.simulator.taken_version) == seen
        if same_capacity or world.namespaces != self._seen_namespaces:
            self._seen_namespaces = dict(world.namespaces)
            self._count(max(now + tuning.REWORDING_SECONDS, self._paused_until), gangs=1)

    def observe_cluster(self, now: float, *, any_pending: bool) -> None:
        """Count the changes to capacity, ordinary pods and disruption budgets since `mark_seen`."""
        world = self._world
        if world.simulator.room_version != self._seen_freed:
            self._count(max(now, self._paused_until), freed=1)
        if world.simulator.taken_version != self._seen_taken and any_pending:
            self._count(now + tuning.REWORDING_SECONDS, taken=1)
        # What is held, and who is evicted, depends on the ordinary pods that compete for the room.
        pods = (world.pods.refused_version, min(world.pods.ordinary_priorities, default=None))
        if pods != self._seen_pods and any_pending:
            self._seen_pods = pods
            self._count(max(now, self._paused_until), gangs=1)
        if self._protection_outdated_at <= now:
            self._protection_outdated_at = math.inf
            self.gangs_changed(now)
        if world.config_version != self._seen_config:
            self._seen_config = world.config_version
            if self._seen_budgets != world.disruption_budgets:
                self._seen_budgets = dict(world.disruption_budgets)
                self.gangs_changed(now)

    def mark_seen(self) -> None:
        """Called after the cycle, so that its own trials do not count as changes to the cluster."""
        simulator = self._world.simulator
        self._seen_freed, self._seen_taken = simulator.room_version, simulator.taken_version

    def skip_cycle(self) -> None:
        self._cycle_at = math.inf

    def record_cycle(
        self,
        now: float,
        wake_at: float | None,
        *,
        admitted: bool,
        pending: int,
        protections: Iterable[Protection],
    ) -> None:
        """Plan the next cycle after one that asked for `wake_at` and left so many gangs pending."""
        self._cycle_at = math.inf if wake_at is None else wake_at
        self._paused_until = now + (pending - tuning.FEW_PENDING_GANGS) * tuning.CYCLE_PAUSE_PER_GANG_SECONDS
        if admitted:
            self._count(now + tuning.REWORDING_SECONDS if pending else math.inf, taken=1, gangs=1)
        times = (protection.outdated_at for protection in protections)
        self._protection_outdated_at = min((at for at in times if at > now), default=math.inf)

    def _count(self, cycle_at: float, *, freed: int = 0, taken: int = 0, gangs: int = 0) -> None:
        old = self.versions
        self.versions = Versions(old.freed + freed, old.taken + taken, old.gangs + gangs)
        self._cycle_at = min(cycle_at, self._cycle_at)
