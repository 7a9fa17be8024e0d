"""A PodGroup as it is stored."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Self

from tutti.model import names
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.gang_status import PodGroupStatus
from tutti.model.names import DEFAULT_QUEUE
from tutti.model.raw import Json, Owner, controller_of, parse_time, version_of
from tutti.model.resources import POD_GROUPS


@dataclass(frozen=True, slots=True)
class PodGroup:
    uid: str
    namespace: str
    name: str
    version: int
    generation: int
    created: float
    deleting: bool
    labels: dict[str, str]
    annotations: dict[str, str]
    owner: Owner | None
    spec: PodGroupSpec
    status: PodGroupStatus
    inherits_queue: bool = False
    """It names no queue, and the policy has put its namespace's into `spec`."""

    @property
    def orphaned(self) -> bool:
        """Whether it was derived from a workload, and has lost that owner, as by `--cascade=orphan`."""
        return self.owner is None and names.WORKLOAD_ID in self.labels

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def queue(self) -> str:
        """The queue that it names, or else the one that Tutti last found for it."""
        return (self.status.queue or DEFAULT_QUEUE) if self.spec.queue == DEFAULT_QUEUE else self.spec.queue

    def queue_among(self, existing: Container[str]) -> str:
        """Its queue's name. Another scheduler's PodGroup goes to the default one if Tutti lacks its own."""
        owner = self.owner
        foreign = (
            owner and owner.kind in ("PodGroup", "Workload") and owner.api_version != POD_GROUPS.api_version
        )
        lacking = foreign and not self.inherits_queue and self.spec.queue not in existing
        return DEFAULT_QUEUE if lacking else self.spec.queue

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        metadata = raw["metadata"]
        return cls(
            uid=metadata["uid"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            version=version_of(metadata),
            generation=metadata.get("generation", 0),
            created=parse_time(metadata["creationTimestamp"]),
            deleting="deletionTimestamp" in metadata,
            labels=metadata.get("labels") or {},
            annotations=metadata.get("annotations") or {},
            owner=controller_of(metadata),
            spec=PodGroupSpec.model_validate(raw["spec"]),
            status=PodGroupStatus.model_validate(raw.get("status") or {}),
        )
