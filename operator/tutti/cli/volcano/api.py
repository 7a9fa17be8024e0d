"""The fields of Volcano's API (as of 1.14) that have an equivalent. All others stay in `model_extra`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from tutti.model.raw import Json
from tutti.model.schema import MAX_MEMBERS


def _number_as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Whole = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[Whole, Field(ge=0, le=MAX_MEMBERS)]
Resources = dict[str, Annotated[str, BeforeValidator(_number_as_text)]]


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: Json = Field(default_factory=dict)
    annotations: Json = Field(default_factory=dict)
    owner_references: list[Json] = Field(default_factory=list)


class Header(Part):
    api_version: str
    kind: str
    metadata: Metadata = Field(default_factory=Metadata)


class Container(Part):
    name: str
    command: list[Any] = Field(default_factory=list)
    env: list[Json] = Field(default_factory=list)
    ports: list[Json] = Field(default_factory=list)
    volume_mounts: list[Json] = Field(default_factory=list)
    resources: dict[str, Any] = Field(default_factory=dict)


class NodeTerm(Part):
    match_fields: list[Json] = Field(default_factory=list)


class NodeSelector(Part):
    node_selector_terms: list[NodeTerm] = Field(default_factory=list)


class PodSpec(Part):
    containers: list[Container] = Field(min_length=1)
    init_containers: list[Container] = Field(default_factory=list)
    volumes: list[Json] = Field(default_factory=list)
    hostname: str = ""
    subdomain: str = ""
    restart_policy: Literal["", "Always", "OnFailure", "Never"] = ""


class PodTemplate(Part):
    """Only checks the shape of what the conversion edits. The template itself is copied as it stands."""

    metadata: Metadata = Field(default_factory=Metadata)
    spec: PodSpec


class Policy(Part):
    action: str
    event: str = ""
    events: list[str] = Field(default_factory=list)
    exit_code: Whole | None = None
    timeout: str = ""


class DependsOn(Part):
    name: list[str] = Field(default_factory=list)
    iteration: str = "all"


class NetworkTopology(Part):
    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: Whole = 1
    highest_tier_name: str = ""


class PartitionPolicy(Part):
    total_partitions: Count = 0
    partition_size: Annotated[Count, Field(ge=1)]
    min_partitions: Count = 0
    network_topology: NetworkTopology | None = None


class SubGroupPolicy(Part):
    name: str = ""
    sub_group_size: Annotated[Count, Field(ge=1)] = 1
    label_selector: dict[str, Any] = Field(default_factory=dict)
    match_label_keys: list[str] = Field(default_factory=list)
    network_topology: NetworkTopology | None = None


class Task(Part):
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    template: Json
    policies: list[Policy] = Field(default_factory=list)
    max_retry: Whole = 0
    depends_on: DependsOn = Field(default_factory=DependsOn)
    partition_policy: PartitionPolicy | None = None

    @property
    def minimum(self) -> int:
        if self.min_available is None and (policy := self.partition_policy) and policy.min_partitions:
            return policy.min_partitions * policy.partition_size
        return self.replicas if self.min_available is None else self.min_available


class Volume(Part):
    mount_path: str
    volume_claim_name: str = ""
    volume_claim: Json | None = None


class JobSpec(Part):
    scheduler_name: str = ""
    min_available: Count = 0
    tasks: list[Task] = Field(min_length=1, max_length=64)
    policies: list[Policy] = Field(default_factory=list)
    plugins: dict[str, list[str] | None] = Field(default_factory=dict)
    volumes: list[Volume] = Field(default_factory=list)
    running_estimate: str = ""
    queue: str = ""
    max_retry: Annotated[Whole, Field(ge=0)] = 0
    ttl_seconds_after_finished: Annotated[Whole, Field(ge=0)] | None = None
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None


class PodGroupSpec(Part):
    min_member: Count = 0
    min_task_member: dict[str, Count] = Field(default_factory=dict)
    min_resources: Resources = Field(default_factory=dict)
    queue: str = ""
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: list[SubGroupPolicy] = Field(default_factory=list)


class Guarantee(Part):
    resource: Resources = Field(default_factory=dict)


class QueueSpec(Part):
    parent: str = ""
    weight: Whole = 0
    capability: Resources = Field(default_factory=dict)
    deserved: Resources = Field(default_factory=dict)
    guarantee: Guarantee = Field(default_factory=Guarantee)
    reclaimable: bool = True
