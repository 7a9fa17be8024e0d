"""Tries a change to the world, sees what would become of one gang, and undoes the change."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from tutti.model.gang import Gang
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.raw import Json
from tutti.policy.scheduling.forecast import Forecast, forecast, request_on_open_nodes
from tutti.policy.scheduling.requests.staged_fit import fits
from tutti.policy.verdicts import Wait
from tutti.policy.world import World

Change = Sequence[tuple[object | None, object | None]]
"""Pairs of an old and a new value, as `World.update` takes them."""


@dataclass(frozen=True)
class Suggestion:
    kind: str
    facts: Json
    change: Change = field(repr=False, compare=False)
    starts: bool = False
    then: Wait | None = None
    """What the gang would still wait for, if the change only makes its pods fit."""


@contextmanager
def changed(world: World, change: Change) -> Iterator[None]:
    for old, new in change:
        world.update(old, new)
    world.refresh()
    try:
        yield
    finally:
        for old, new in reversed(change):
            world.update(new, old)
        world.refresh()


@dataclass
class WhatIf:
    """Tries changes on behalf of one gang."""

    world: World
    gang: Gang
    now: float

    def __post_init__(self) -> None:
        self.has_room = self._fits()
        """The gang's pods fit as things are, so what it waits for is its queue."""

    def outcome(self, change: Change) -> Forecast:
        with changed(self.world, change):
            return forecast(self.world, self.gang.uid, self.now)

    def helps(self, change: Change) -> bool:
        """Whether the change removes the first obstacle: lack of room, or else the queue's refusal."""
        if self.has_room:
            return self.outcome(change).admission is not None
        with changed(self.world, change):
            return self._fits()

    def _fits(self) -> bool:
        request = request_on_open_nodes(self.world, self.world.gangs[self.gang.uid], self.now)
        return request is not None and fits(self.world.simulator, request)


def with_spec(gang: Gang, spec: PodGroupSpec) -> Change:
    return [(gang.group, replace(gang.group, spec=spec)), *with_plan(gang, spec=spec)]


def with_plan(gang: Gang, **changes: Any) -> Change:
    """The change to the gang's plan in the workload that it is derived from; empty if there is none."""
    if (workload := gang.workload) is None:
        return []
    plans = (replace(plan, **changes) if plan.name == gang.group.name else plan for plan in workload.gangs)
    return [(workload, replace(workload, gangs=tuple(plans)))]


def fewest(most: int, suffices: Callable[[int], bool]) -> int | None:
    """The least number from 1 to `most` that suffices, or None. All greater ones must suffice too."""
    low, high = 0, 1
    while high <= most and not suffices(high):
        if high == most:
            return None
        low, high = high, min(most, 2 * high)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high if high <= most else None
