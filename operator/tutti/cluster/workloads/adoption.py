"""What an adapter tells Tutti about another scheduler's PodGroups, and the gangs that they become."""

from typing import ClassVar

from pydantic import ValidationError

from tutti.cluster.client import Client
from tutti.cluster.workloads.adapter import label_safe
from tutti.cluster.workloads.paths import annotations_of, labels_of
from tutti.model import names
from tutti.model.annotations import InvalidWorkload, read_options, settings_of
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.raw import Json, Owner, Resource, controller_of, version_of
from tutti.model.workload import GangPlan, Workload


class GroupAdapter:
    resources: ClassVar[tuple[Resource, ...]]
    """The versions of the scheduler's PodGroup API, best first."""
    id: ClassVar[str]
    """The workload-id of all its pods and gangs. A pod may come before its group, so it cannot be random."""
    pod_condition: ClassVar[str]
    """CEL for the API server: true of a pod (`object`) that may belong to such a group."""
    preemptible_key: ClassVar[str] = ""
    """The label or annotation by which a group, or each of its pods, says that it may be evicted."""
    title: ClassVar[str] = ""
    """The scheduler's name in messages about its `queues`."""
    queues: ClassVar[Resource | None] = None
    extra_rules: ClassVar[tuple[Json, ...]] = ()

    def group_of(self, pod: Json) -> str:
        """The group that a pod or pod template names; empty if it names none."""
        raise NotImplementedError

    def role_of(self, pod: Json) -> str:
        return ""

    def groups_later(self, pod: Json) -> bool:
        """Whether a controller is going to put this pod in a group, once it exists."""
        return False

    def gangs(self, raw: Json) -> dict[str, Json]:
        """PodGroup fields, by their Python names, for each group that the object defines."""
        raise NotImplementedError

    def cap_and_parent(self, queue: Json) -> tuple[Json, str]:
        """The most that one of its `queues` may hold, by resource, and the name of the queue above it."""
        raise NotImplementedError

    def awaits_scheduler(self, raw: Json) -> bool:
        return False

    async def let_pods_come(self, client: Client, namespace: str, name: str, version: int) -> None:
        """Do what the group's own scheduler would, for one that awaits it."""

    def says_preemptible(self, raw: Json) -> bool | None:
        said = (labels_of(raw) | annotations_of(raw)).get(self.preemptible_key)
        return None if said is None else said.strip().lower() in ("true", "t", "1")

    def workload(self, raw: Json) -> Workload:
        metadata, parent = raw["metadata"], controller_of(raw["metadata"])
        # A group that an annotated workload's controller made: that workload has the gang.
        inherited = names.WORKLOAD_ID in labels_of(raw)
        try:
            gangs, problem = () if inherited else self._plans(raw), ""
        except InvalidWorkload as error:
            gangs, problem = (), str(error)
        return Workload(
            ref=Owner(raw["apiVersion"], raw["kind"], metadata["name"], metadata["uid"]),
            namespace=metadata["namespace"],
            version=version_of(metadata),
            id=self.id,
            gangs=gangs,
            problem=problem,
            deleting="deletionTimestamp" in metadata,
            finishes=False,
            outcome=annotations_of(raw).get(names.OUTCOME, ""),
            adopted=True,
            parent_uid=parent.uid if parent else "",
            stoppable=False,
            awaits_scheduler=self.awaits_scheduler(raw),
        )

    def _plans(self, raw: Json) -> tuple[GangPlan, ...]:
        options = read_options(settings_of(annotations_of(raw)))
        try:
            return tuple(
                GangPlan(label_safe(name), _spec(options.over(fields)), ())
                for name, fields in self.gangs(raw).items()
            )
        except ValidationError as error:
            first = error.errors()[0]
            if not first["loc"]:
                raise InvalidWorkload(f"its {first['ctx']['error']}") from None
            raise InvalidWorkload(f"its {first['loc'][0]} cannot be used: {first['msg'].lower()}") from None
        except (TypeError, AttributeError, LookupError) as error:
            raise InvalidWorkload(f"its spec cannot be read: {error}") from None


def _spec(fields: Json) -> PodGroupSpec:
    given = {key: value for key, value in fields.items() if value not in (None, "", [], {})}
    return PodGroupSpec.model_validate({**given, "min_member": given.get("min_member") or 1})


def plain_resources(amounts: Json | None) -> Json:
    """Requests only. Volcano writes `minResources` in a ResourceQuota's terms, with counts and limits."""
    return {
        name.removeprefix("requests."): amount
        for name, amount in (amounts or {}).items()
        if name != "pods" and not name.startswith(("limits.", "count/"))
    }


def has_key(where: str, key: str) -> str:
    """CEL: the object has this label or annotation."""
    return f"'{key}' in object.metadata.?{where}.orValue({{}})"
