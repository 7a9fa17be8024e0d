"""What an adapter tells Tutti about one workload kind, and the two usual ways to stop one."""

import hashlib
import json
from dataclasses import dataclass
from typing import ClassVar

from tutti.cluster.client import Client
from tutti.cluster.workloads.paths import Path, annotations_of, dig, expand, labels_of, nest
from tutti.model import names
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource
from tutti.model.workload import Rollout

MAX_LABEL_VALUE = 63
DELEGATE = "tutti.dev/delegate"
"""The key under which a workload's raw object carries its delegate's, in memory only."""


@dataclass(frozen=True)
class Part:
    """The pods that a workload makes from one template."""

    role: str
    template: Json
    size: int
    """How many pods run at once."""
    remaining: int | None = None
    """How many run at once from now on, if some are done."""
    minimum: int | None = None
    """The workload's own minimum for this role, if it is elastic."""
    essential: bool = False
    """True for a role that the job cannot do without, such as a launcher. Every minimum includes it."""
    essential_pod: str = ""
    """The name of its first pod, if the others meet there. Every minimum includes that too."""
    upfront: int | None = None
    """How many are created at once, if others wait for the roles below."""
    after_running: tuple[str, ...] = ()
    after_completed: tuple[str, ...] = ()
    one_by_one: bool = False
    keeps_succeeded: bool = False
    """A pod that succeeded is not made again after a stop, though `remaining` may still count it."""
    first_index: int = 0
    pods_per_replica: int = 1


class Adapter:
    """One workload kind. The defaults suit a kind with `spec.suspend`, and conditions that tell its end."""

    resource: ClassVar[Resource]
    slug: ClassVar[str]
    """The prefix of this kind's workload-ids, which tells them from those that its children inherit."""
    template_patterns: ClassVar[tuple[Path, ...]] = (("spec", "template"),)
    suspend_path: ClassVar[Path] = ("spec", "suspend")
    deadline_patterns: ClassVar[tuple[Path, ...]] = ()
    """The fields that limit how long it may be active, by a clock that runs while its pods are gated."""
    endings: ClassVar[dict[str, Phase]] = {}
    """The condition types, or values at `phase_path`, that end a workload. Empty if the kind never ends."""
    phase_path: ClassVar[Path] = ()
    delegate: ClassVar["Adapter | None"] = None
    """For a kind without pod templates, the kind of the child object that has them."""
    single_gang: ClassVar[bool] = True
    stop_removes_pods: ClassVar[bool] = True
    owns_pods: ClassVar[bool] = False
    """True if its pods are known to name it as their controller. Otherwise they are also matched by name."""
    name_labels: ClassVar[tuple[str, ...]] = ()
    """The pod labels in which its controller puts the workload's name. Affinity rules select by them."""
    role_labels: ClassVar[tuple[str, ...]] = ()
    """The pod labels in which its controller puts the role."""
    index_label: ClassVar[str] = ""
    """The pod label in which its controller numbers the pods, if it does."""
    extra_rules: ClassVar[tuple[Json, ...]] = ()
    """RBAC rules that the adapter needs besides reading and patching its own kind."""

    def parts(self, raw: Json) -> list[Part]:
        raise NotImplementedError

    def role_at(self, raw: Json, path: Path) -> str:
        """The role of the pods made from the template at this path."""
        return labels_of(dig(raw, *path)).get(names.ROLE, "worker").lower()

    def own_minimum(self, raw: Json) -> int | None:
        """The workload's own minimum over all roles, or None if it states none."""
        return None

    def gang_names(self, raw: Json) -> list[str]:
        return [label_safe(raw["metadata"]["name"])]

    def gang_defaults(self, raw: Json) -> Json:
        """PodGroup fields that follow from the workload's own settings. Annotations override them."""
        return {}

    def pod_labels(self, pod: Json) -> dict[str, str]:
        """Labels that differ between the pods of one template."""
        return {}

    def role_of(self, pod: Json) -> str:
        """The role of a pod that Tutti has not labelled, by its controller's labels; empty if unknown."""
        labels = labels_of(pod)
        return next((labels[key].lower() for key in self.role_labels if key in labels), "")

    def independence(self, raw: Json) -> str:
        """Why the pods of a workload that states no minimum are of use one by one; empty if they are not."""
        return ""

    def disowns(self, pod: Json) -> bool:
        """Whether a pod that was made from one of its templates is no part of the job."""
        return False

    def adopts_pods(self, raw: Json) -> bool:
        """Whether its controller takes over the pods that an earlier workload of its name left behind."""
        return not self.endings

    def rollout(self, raw: Json) -> Rollout | None:
        """For a service, the revision that its controller wants. None for a kind that runs to an end."""
        return None

    def revision(self, raw: Json, *settings: object) -> str:
        """A hash of its pod templates, and of these settings that decide which pods are made from them."""
        templates = [dig(raw, *path) for path in self.template_paths(raw)]
        return hashlib.sha256(json.dumps([templates, settings], sort_keys=True).encode()).hexdigest()[:10]

    def check(self, raw: Json, spec: PodGroupSpec) -> list[str]:
        """Raise InvalidWorkload if the workload cannot run as a gang with this spec. Returns warnings."""
        return []

    def obstacle(self, raw: Json) -> str:
        """Why stopping the workload would do harm, and the setting to change. Empty if a stop is safe."""
        return ""

    def delegate_source(self, raw: Json) -> tuple[Resource, str]:
        """The kind and name of the object from which the workload's delegate is made."""
        raise NotImplementedError

    def preview_delegate(self, raw: Json, source: Json) -> Json:
        """The delegate that the workload will get from that object, as far as scheduling goes."""
        raise NotImplementedError

    def finished(self, raw: Json) -> Phase | None:
        if self.phase_path:
            return self.endings.get(dig(raw, *self.phase_path))
        for condition in dig(raw, "status", "conditions", default=()):
            if condition.get("status") == "True" and condition.get("type") in self.endings:
                return self.endings[condition["type"]]
        return None

    def suspended(self, raw: Json) -> bool:
        return bool(dig(raw, *self.suspend_path))

    def resumed_value(self, raw: Json) -> object:
        """What `suspend_path` holds while the workload runs. For a flag, Ray needs false and not nothing."""
        return False

    def autoscaled_paths(self, raw: Json) -> list[Path]:
        """The fields that the kind's own autoscaler writes, if the workload has it switched on."""
        return []

    def may_relabel(self, raw: Json) -> bool:
        """Whether the labels of its templates can change, with no pod left that has the old ones."""
        return self.suspended(raw)

    def template_paths(self, raw: Json) -> list[Path]:
        return [path for pattern in self.template_patterns for path in expand(raw, pattern)]

    def pod_metadata(self, raw: Json) -> list[tuple[str, Path]]:
        """Each role, with the path of the object whose `labels` and `annotations` its pods get."""
        return [(self.role_at(raw, path), (*path, "metadata")) for path in self.template_paths(raw)]

    def part(self, raw: Json, path: Path, size: int) -> Part:
        return Part(self.role_at(raw, path), dig(raw, *path, default={}), size)

    async def stop(self, client: Client, raw: Json) -> None:
        if not self.suspended(raw):
            await self.write(client, raw, nest(self.suspend_path, True), mark="true")

    async def resume(self, client: Client, raw: Json) -> None:
        """Resume a workload that has Tutti's mark."""
        await self.write(client, raw, nest(self.suspend_path, self.resumed_value(raw)), mark=None)

    async def give_up(self, client: Client, raw: Json) -> None:
        """End a cancelled gang's workload that has Tutti's mark. Most kinds just stay stopped."""

    async def write(self, client: Client, raw: Json, change: Json, mark: str | None) -> None:
        """Patch the workload and set or clear Tutti's mark, unless it has changed since it was read."""
        metadata = raw["metadata"]
        marks = {names.STOPPED: mark} if mark else {names.STOPPED: None, names.OUTCOME: None}
        guard = {"resourceVersion": metadata["resourceVersion"], "annotations": marks}
        await client.patch(self.path_of(raw), {**change, "metadata": guard})

    def path_of(self, raw: Json, subresource: str = "") -> str:
        return self.resource.path(raw["metadata"]["namespace"], raw["metadata"]["name"], subresource)


class ScalingAdapter(Adapter):
    """A kind without suspend. It is scaled to zero, and Tutti's mark remembers from what."""

    suspend_path = ("spec", "replicas")

    def replicas(self, raw: Json) -> int:
        """The replicas that the user asked for, also while Tutti has the workload stopped."""
        mark = annotations_of(raw).get(names.STOPPED, "")
        remembered = int(mark) if mark.isascii() and mark.isdigit() and len(mark) < 10 else 0
        return int(dig(raw, "spec", "replicas", default=1)) or remembered

    def suspended(self, raw: Json) -> bool:
        return bool(dig(raw, "spec", "replicas") == 0)

    async def stop(self, client: Client, raw: Json) -> None:
        if not self.suspended(raw):
            await self.write(client, raw, {"spec": {"replicas": 0}}, mark=str(self.replicas(raw)))

    def resumed_value(self, raw: Json) -> object:
        return self.replicas(raw)


def is_observed(raw: Json) -> bool:
    """Whether the workload's status tells of its latest spec."""
    return bool(dig(raw, "status", "observedGeneration", default=0) >= raw["metadata"].get("generation", 0))


def outdated_replicas(raw: Json) -> int:
    """How many replicas are of an earlier revision, by the workload's status."""
    return int(dig(raw, "status", "replicas", default=0) - dig(raw, "status", "updatedReplicas", default=0))


def label_safe(name: str) -> str:
    """An object's name, shortened if need be to fit in a label, and still distinct."""
    if len(name) <= MAX_LABEL_VALUE:
        return name
    return f"{name[:52].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def rule(resource: Resource, *verbs: str, subresource: str = "") -> Json:
    plural = f"{resource.plural}/{subresource}" if subresource else resource.plural
    return {"apiGroups": [resource.group], "resources": [plural], "verbs": list(verbs)}
