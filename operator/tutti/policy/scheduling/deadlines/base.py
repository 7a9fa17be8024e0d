"""A deadline, and the rules that deadlines come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from tutti.model.gang import Gang
from tutti.model.phases import Cause
from tutti.model.pods import Pod
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.world import World


@dataclass(frozen=True)
class Deadline:
    """An admitted gang, or some of its pods, must be gone by a time."""

    gang: Gang
    gone_by: float
    """It has passed if the rule is in force already."""
    cause: Cause
    rule: str
    """A sentence for the notice. Each change of it costs a status write."""
    pods: tuple[Pod, ...] | None = None
    """None is all of them."""


class DeadlineSource(ABC):
    """A rule that sets deadlines. It is asked again within a second of any change that `Versions` count."""

    @abstractmethod
    def is_configured(self, world: World) -> bool:
        """False if there can be no deadline. Must be cheap, as it is asked in every pass."""

    @abstractmethod
    def deadlines(self, context: CycleContext, horizon: float) -> Iterable[Deadline]:
        """The deadlines up to `horizon`. Calls `context.wake` for when one will end by itself."""

    @abstractmethod
    def next_after(self, context: CycleContext, horizon: float) -> float:
        """The first time after `horizon` at which there may be a deadline. Infinite if there is none."""
