"""The parts of a Queue that divide its share by kind of node and by time, and the count of its GPU time."""

from enum import StrEnum
from typing import Annotated, NamedTuple

from pydantic import ConfigDict, Field

from tutti.model.schema import ApiType, LabelValue, ResourceList, Time, rules

MAX_FLAVORS = 16

GUARANTEE_WITHIN_LIMIT = (
    "!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(r, !(r in self.limit) ||"
    " !quantity(string(self.guaranteed[r])).isGreaterThan(quantity(string(self.limit[r]))))",
    "guaranteed is more than limit for a resource; lower the first or raise the second",
)

SelectorValue = Annotated[str, Field(max_length=63)]
TimeOfDay = Annotated[str, Field(pattern=r"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$", max_length=5)]
TimeZone = Annotated[
    str,
    Field(
        pattern=r"^[A-Za-z][-+A-Za-z0-9_]*(/[-+A-Za-z0-9_]+)*$",
        max_length=64,
        # CEL fails on a zone that the API server's time zone database lacks.
        json_schema_extra=rules(
            (
                "self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
                "timeZone must be a name such as UTC or Europe/Berlin",
            )
        ),
    ),
]


class Flavor(ApiType):
    """Quota on the nodes of one kind, such as those of one GPU model."""

    model_config = ConfigDict(json_schema_extra=rules(GUARANTEE_WITHIN_LIMIT))

    name: LabelValue
    """Its name in the Queue's status."""
    node_selector: dict[str, SelectorValue] = Field(min_length=1, max_length=8)
    """Labels of its nodes. No node may match two flavors of one queue."""
    guaranteed: ResourceList | None = None
    """What the queue gets back on these nodes on demand."""
    limit: ResourceList | None = None
    """The most that the queue may hold on these nodes."""


class Period(StrEnum):
    DAY = "Day"
    WEEK = "Week"
    MONTH = "Month"


class Budget(ApiType):
    """GPU time that the queue may spend in each period."""

    gpu_hours: float = Field(ge=0, le=1e12)
    """Once so much is spent, new gangs wait for the next period. Those that run go on."""
    period: Period = Period.MONTH
    """A calendar Day, a Week from Monday, or a calendar Month."""
    time_zone: TimeZone = "UTC"
    """Where a period begins at midnight."""


class Weekday(StrEnum):
    MON = "Mon"
    TUE = "Tue"
    WED = "Wed"
    THU = "Thu"
    FRI = "Fri"
    SAT = "Sat"
    SUN = "Sun"


class BorrowingWindow(ApiType):
    """A time of the week in which the queue may hold more than its guarantee."""

    days: tuple[Weekday, ...] | None = Field(None, min_length=1, max_length=7)
    """The days on which it opens. Default: every day."""
    from_: TimeOfDay = Field("00:00", alias="from")
    """When it opens, such as "22:00"."""
    to: TimeOfDay = "24:00"
    """When it closes. A time that is not after `from` is on the next day."""
    time_zone: TimeZone = "UTC"
    """Whose clocks these times follow."""


class FlavorStatus(ApiType):
    name: str
    """The flavor."""
    used: dict[str, str] = Field(default_factory=dict)
    """What the queue holds on its nodes, of the resources that it names."""
    borrowed: dict[str, str] = Field(default_factory=dict)
    """What it holds there beyond the flavor's guarantee."""


class GpuTime(ApiType):
    """The GPU time of the queue and its descendants. It is stored only when `gpus` changes."""

    counted_at: Time
    """The time up to which the other fields are counted."""
    gpus: float = 0
    """The GPUs held since then."""
    spent_since: Time | None = None
    """Since when `spentGpuHours` is counted: the start of the budget's period, once history has been read."""
    spent_gpu_hours: float = 0
    """What counts against the budget."""
    recent_gpus: float = 0
    """The mean of the GPUs held, in which the past fades by the operator's usage half-life."""


class EarlierSpending(NamedTuple):
    """The GPU time that history has for a queue and its descendants, from before its count began."""

    queue: str
    since: float
    until: float
    gpu_hours: float
