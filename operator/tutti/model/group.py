"""A PodGroup as it is stored."""

from dataclasses import dataclass
from typing import Self

from tutti.model import names
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.gang_status import PodGroupStatus
from tutti.model.raw import Json, Owner, controller_of, parse_time, version_of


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

    @property
    def orphaned(self) -> bool:
        """Whether it was derived from a workload, and has lost that owner, as by `--cascade=orphan`."""
        return self.owner is None and names.WORKLOAD_ID in self.labels

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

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
