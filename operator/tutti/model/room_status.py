"""The parts of a PodGroup's status on how the gang competes with pods outside any gang."""

from enum import StrEnum

from tutti.model.schema import ApiType, Time


class HoldCause(StrEnum):
    PREEMPTION = "Preemption"
    PROTECTION = "Protection"


class Hold(ApiType):
    cause: HoldCause
    """Preemption if the room is being freed for the gang, and Protection if it comes free by itself."""
    since: Time
    """When the hold began."""
    until: Time
    """When it lapses for a minute, if the gang has not started by then."""
    nodes: tuple[str, ...] = ()
    """The first few of the nodes. Empty while the hold has lapsed."""


class PodPreemption(ApiType):
    id: str
    """Names this set of pods, for its approval."""
    pods: int
    """How many pods it is."""
    started: bool = False
    """The pods are being deleted. If not, that awaits approval."""


class GaveWay(ApiType):
    times: int
    """How often the gang has given way while its present pods wait."""
    until: Time
    """When the last time ends, at the latest."""
