"""The World, together with all that is needed to build it again."""

from collections.abc import Callable
from typing import ParamSpec

from tutti.model.claims import Allocation
from tutti.model.placement import Assignment, Placement
from tutti.model.pods import Pod
from tutti.policy.world import World

_Arguments = ParamSpec("_Arguments")


class WorldStore:
    """Records each fact before it applies the fact to the World, so that an exception there loses nothing.

    What a pass writes to `world` directly is tentative, and is gone after `rebuild`.
    """

    def __init__(self) -> None:
        self.world = World()
        self.damaged = False
        """The World may be changed in part, and must be rebuilt before it is read."""
        self.errors: list[tuple[str, Exception]] = []
        self._objects: dict[int, object] = {}
        """By the identity of their latest version, which is all that the many kinds have in common."""
        self._placements: dict[str, Placement] = {}
        self._paused: set[str] = set()
        self._assumed: dict[str, tuple[Assignment, ...]] = {}
        self._allocations: dict[str, Allocation] = {}

    def update(self, old: object | None, new: object | None) -> None:
        old = self._objects.pop(id(old), None)  # None also if the World rejected it.
        if new is not None:
            self._objects[id(new)] = new
        if old is not None or new is not None:
            self._apply(self.world.update, old, new)

    def pass_over(self, old: object, new: object) -> None:
        """Let the World keep the value that it has, because the change is of no consequence to it."""
        if (kept := self._objects.pop(id(old), None)) is not None:
            self._objects[id(new)] = kept

    def note_heartbeat(self, old: object | None, new: object | None, at: float) -> None:
        if isinstance(pod := new or old, Pod) and pod.progress.heartbeat:
            self._apply(self.world.note_heartbeat, old, new, at)

    def keep(self, placement: Placement) -> None:
        """Make a placement last that the pass has begun in the World."""
        self._placements[placement.id] = placement

    def is_kept(self, placement: Placement) -> bool:
        return placement.id in self._placements

    def end(self, placement: Placement) -> None:
        self._placements.pop(placement.id, None)
        self._apply(self.world.end, placement)

    def pause(self, gang_uid: str) -> None:
        self._paused.add(gang_uid)
        self._apply(self.world.pause, gang_uid)

    def unpause(self, gang_uid: str) -> None:
        self._paused.discard(gang_uid)
        self._apply(self.world.unpause, gang_uid)

    def assume(self, key: str, assignments: tuple[Assignment, ...]) -> None:
        """Count assignments as used, without keeping the scheduler off their gang."""
        self._assumed[key] = assignments
        self._apply(self.world.simulator.assume, key, assignments)

    def forget(self, key: str) -> None:
        del self._assumed[key]
        self._apply(self.world.simulator.forget, key)

    def set_allocation(self, claim_uid: str, allocation: Allocation | None) -> None:
        self._allocations.pop(claim_uid, None)
        self._apply(self.world.simulator.forget_allocation, claim_uid)
        if allocation:
            self._allocations[claim_uid] = allocation
            self._apply(self.world.simulator.assume_allocation, claim_uid, allocation)

    def rebuild(self) -> None:
        """Replace the World. An object that it rejects is left out until the object changes."""
        while (world := self._world_of_objects()) is None:
            pass
        for placement in self._placements.values():
            world.begin(placement)
        for uid in self._paused:
            world.pause(uid)
        for key, assignments in self._assumed.items():
            world.simulator.assume(key, assignments)
        for uid, allocation in self._allocations.items():
            world.simulator.assume_allocation(uid, allocation)
        self.world, self.damaged = world, False

    def _world_of_objects(self) -> World | None:
        """None if an object was rejected, which may have left the new World changed in part."""
        world, count = World(predecessor=self.world), len(self._objects)
        for key, value in list(self._objects.items()):
            try:
                world.update(None, value)
            except Exception as error:
                self.errors.append((f"{type(value).__name__} {getattr(value, 'name', '')}", error))
                del self._objects[key]
        return world if len(self._objects) == count else None

    def _apply(
        self, change: Callable[_Arguments, None], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> None:
        try:
            change(*args, **kwargs)
        except Exception as error:
            if not self.damaged:
                self.errors.append(("world", error))
            self.damaged = True
