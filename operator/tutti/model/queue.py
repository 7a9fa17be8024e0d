"""A Queue: a team's share of the cluster, and how its gangs may be evicted."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from tutti.model.duration import parse_duration
from tutti.model.names import DEFAULT_QUEUE
from tutti.model.provisioning.api import Provisioning
from tutti.model.queue_rules import (
    GUARANTEE_WITHIN_LIMIT,
    MAX_FLAVORS,
    BorrowingWindow,
    Budget,
    Flavor,
    FlavorStatus,
    GpuTime,
    SelectorValue,
)
from tutti.model.raw import Json, version_of
from tutti.model.resource_names import name_problem
from tutti.model.schema import ApiType, Conditions, Duration, LabelKey, ObjectName, ResourceList, Time, rules
from tutti.model.updates import updated

MAX_NOTICE_SECONDS = 7 * 24 * 3600
VALID = "Valid"
RESOURCES_KNOWN = "ResourcesKnown"

_FLAVORS_APART: dict[str, Any] = rules(
    (
        "self.all(a, self.exists_one(b, a.nodeSelector == b.nodeSelector))",
        "two flavors have the same nodeSelector; a node may belong to only one",
    )
) | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


class EvictionMode(StrEnum):
    AUTOMATIC = "Automatic"
    APPROVAL = "Approval"
    DRY_RUN = "DryRun"
    PAUSED = "Paused"


class QueueState(StrEnum):
    OPEN = "Open"
    CLOSED = "Closed"


class LabelRequirement(ApiType):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need values; Exists and DoesNotExist take none",
            )
        )
    )

    key: LabelKey
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is compared with the values."""
    values: tuple[SelectorValue, ...] | None = Field(None, max_length=4096)
    """For In and NotIn."""


class NamespaceSelector(ApiType):
    match_labels: dict[str, SelectorValue] | None = Field(None, max_length=64)
    """Labels that the namespace must have."""
    match_expressions: tuple[LabelRequirement, ...] | None = Field(None, max_length=64)
    """Requirements that its labels must all meet."""


class QueueSpec(ApiType):
    """Who may use the queue, how much it gets, and how its gangs are evicted."""

    model_config = ConfigDict(json_schema_extra=rules(GUARANTEE_WITHIN_LIMIT))

    parent: ObjectName | None = None
    """The Queue that this one is a part of. Guarantees, limits, weights, budgets and borrowing windows hold
    at each level."""
    namespace_selector: NamespaceSelector | None = None
    """The namespaces that may submit gangs. {} is all of them. Default: none."""
    node_selector: dict[str, SelectorValue] | None = Field(None, max_length=64)
    """Labels of the nodes that the queue draws on. Default: all nodes."""
    guaranteed: ResourceList | None = None
    """What the queue gets back on demand; others may borrow it meanwhile. A DRA class is named
    <class>.deviceclass.resource.k8s.io/devices."""
    limit: ResourceList | None = None
    """The most that its gangs may hold together."""
    flavors: tuple[Flavor, ...] | None = Field(None, max_length=MAX_FLAVORS, json_schema_extra=_FLAVORS_APART)
    """Guarantees and limits on the nodes of one kind, within the queue's own."""
    budget: Budget | None = None
    """The GPU time that its gangs may spend in each period. Default: no limit."""
    borrowing_windows: tuple[BorrowingWindow, ...] | None = Field(None, max_length=32)
    """When it may hold more than its guarantee. Default: always."""
    weight: int = Field(1, ge=1, le=1_000_000)
    """The queue's share of what is not guaranteed, relative to the other queues of its parent."""
    reclaimable: bool = True
    """Whether its gangs may be evicted for another queue's sake. If false, it cannot borrow."""
    notice_seconds: int = Field(60, ge=0, le=MAX_NOTICE_SECONDS)
    """The warning that its gangs get before eviction. It ends early once all members have checkpointed."""
    min_runtime: Duration | None = None
    """An attempt is not evicted for another gang before it has run this long. Default: its parent's."""
    max_runtime: Duration | None = None
    """The default and the ceiling for its gangs' maxRuntime. Default: no limit."""
    max_priority: int | None = Field(None, ge=-(2**31), le=2**31 - 1)
    """A gang of higher priority counts as having this one. Default: no ceiling."""
    eviction_mode: EvictionMode = EvictionMode.AUTOMATIC
    """How evictions of its gangs proceed: Automatic, after Approval, as a DryRun that only reports them,
    or not at all while Paused."""
    pause_after_failed_checkpoints: int | None = Field(None, ge=1, le=1000)
    """Evictions of its gangs pause after this many in a row whose checkpoint failed, until one of them stores
    a checkpoint or this spec is edited. Default: they never pause."""
    provisioning: Provisioning | None = None
    """How nodes are asked for when one of its gangs lacks room. Default: none are."""
    state: QueueState = QueueState.OPEN
    """Closed admits no new gang; those that run go on."""

    def resource_names(self) -> list[str]:
        quotas: tuple[QueueSpec | Flavor, ...] = (self, *(self.flavors or ()))
        return sorted({name for each in quotas for name in (*(each.guaranteed or ()), *(each.limit or ()))})

    def name_problems(self) -> list[str]:
        return list(filter(None, map(name_problem, self.resource_names())))

    def runtime_limit(self, wanted: str | None) -> float | None:
        """For how many seconds a gang with this maxRuntime may run here. None if for ever; 0 is no limit."""
        return min(
            filter(None, (parse_duration(text or "0") for text in (wanted, self.max_runtime))), default=None
        )


class FailedCheckpoints(ApiType):
    count: int = 0
    """The latest evictions in a row whose checkpoint failed."""
    counted_at: Time
    """Evictions up to this time are counted."""


class QueueStatus(ApiType):
    """What the gangs of the queue and its descendants hold and wait for. Only the operator writes it."""

    pending: int = 0
    """Gangs that wait to be admitted."""
    running: int = 0
    """Gangs that are admitted or running."""
    used: dict[str, str] = Field(default_factory=dict)
    """What its gangs hold."""
    borrowed: dict[str, str] = Field(default_factory=dict)
    """What they hold beyond the guarantee, for each guaranteed resource."""
    use: str = ""
    """In brief, what its gangs hold, out of the limit or else the guarantee."""
    flavors: tuple[FlavorStatus, ...] | None = None
    """What they hold on each flavor's nodes."""
    gpu_time: GpuTime | None = None
    """Kept if the queue has a budget, or if past use counts in the fair share."""
    failed_checkpoints: FailedCheckpoints | None = None
    """Kept if spec.pauseAfterFailedCheckpoints is set. Once it has reached that, the condition
    EvictionsAllowed is False."""
    conditions: Conditions = ()
    """GuaranteeMet is False while the guarantees on the queue's nodes add up to more than they have.
    ResourcesKnown appears, as False, while the queue names a resource that matches nothing. Valid appears,
    as False, while the queue does not fit in the tree or its flavors overlap. WithinBudget is there if it has
    a budget, and CanProvision if it has provisioning."""
    observed_generation: int = 0
    """The generation of the spec that this is about."""


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    spec: QueueSpec
    uid: str = ""
    """Empty for the implied default queue."""
    version: int = 0
    generation: int = 0
    status: QueueStatus = field(default_factory=QueueStatus)

    @property
    def evictions_paused(self) -> bool:
        """Whether evictions of its gangs have paused themselves, because their checkpoints kept failing."""
        limit, failed = self.spec.pause_after_failed_checkpoints, self.status.failed_checkpoints
        current = self.status.observed_generation == self.generation
        return bool(limit and failed and current and failed.count >= limit)

    @property
    def spec_in_force(self) -> QueueSpec:
        return updated(self.spec, eviction_mode=EvictionMode.PAUSED) if self.evictions_paused else self.spec

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata = raw["metadata"]
        return cls(
            name=metadata["name"],
            spec=QueueSpec.model_validate(raw.get("spec") or {}),
            uid=metadata["uid"],
            version=version_of(metadata),
            generation=metadata.get("generation", 0),
            status=QueueStatus.model_validate(raw.get("status") or {}),
        )

    @classmethod
    def implied_default(cls) -> Self:
        """What stands in where no Queue is named `default`: open to all, no limits, no notice."""
        return cls(DEFAULT_QUEUE, QueueSpec(namespace_selector=NamespaceSelector(), notice_seconds=0))
