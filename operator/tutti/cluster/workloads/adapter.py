"""What an adapter tells Tutti about one workload kind, and the two usual ways to stop one."""

import hashlib
from dataclasses import dataclass
from typing import ClassVar

from tutti.cluster.client import Client
from tutti.cluster.workloads.paths import Path, annotations_of, dig, expand, labels_of, nest
from tutti.model import names
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource

MAX_LABEL_VALUE = 63
DELEGATE = "tutti.dev/delegate"
"""The key under which a workload's raw object carries its delegate's, in memory only."""


@dataclass(frozen=True)
class Part:
    """The pods that a workload makes from one template."""

    role: str
    template: Json
    size: int
    """How many run at once."""
    remaining: int | None = None
    """How many run at once from now on, if some are done."""
    minimum: int | None = None
    """The workload's own minimum for this role, if it is elastic."""
    essential: bool = False
    """The job is nothing without it, as with a launcher, so it is part of every minimum."""
    upfront: int | None = None
    """How many are created at once, if others wait for the roles below."""
    after_running: tuple[str, ...] = ()
    after_completed: tuple[str, ...] = ()
    one_by_one: bool = False
    keeps_succeeded: bool = False
    """A pod that succeeded is not made again after a stop, though `remaining` may still count it."""


class Adapter:
    """The defaults suit a kind with a field `spec.suspend`, and conditions that say when it has ended."""

    resource: ClassVar[Resource]
    slug: ClassVar[str]
    """Begins its workload-ids, which tells them from those that its children inherit."""
    template_patterns: ClassVar[tuple[Path, ...]] = (("spec", "template"),)
    suspend_path: ClassVar[Path] = ("spec", "suspend")
    endings: ClassVar[dict[str, Phase]] = {}
    """The condition types that end it, or the values at `phase_path`. Empty if it never ends."""
    phase_path: ClassVar[Path] = ()
    delegate: ClassVar["Adapter | None"] = None
    """The kind of the object that has its pod templates, if it has none itself. Its controller makes it."""
    single_gang: ClassVar[bool] = True
    stop_removes_pods: ClassVar[bool] = True
    owns_pods: ClassVar[bool] = False
    """True if its pods are known to name it as their controller. Otherwise they are also matched by name."""
    name_labels: ClassVar[tuple[str, ...]] = ()
    """The pod labels in which its controller puts the workload's name. Affinity rules select by them."""
    role_labels: ClassVar[tuple[str, ...]] = ()
    """The pod labels in which its controller puts the role."""
    extra_rules: ClassVar[tuple[Json, ...]] = ()
    """RBAC rules that it needs besides reading and patching its own kind."""

    def parts(self, raw: Json) -> list[Part]:
        raise NotImplementedError

    def role_at(self, raw: Json, path: Path) -> str:
        """The role of the pods made from the template at this path."""
        return labels_of(dig(raw, *path)).get(names.ROLE, "worker").lower()

    def own_minimum(self, raw: Json) -> int | None:
        """The workload's own minimum over all roles, if it states one."""
        return None

    def gang_names(self, raw: Json) -> list[str]:
        return [label_safe(raw["metadata"]["name"])]

    def gang_defaults(self, raw: Json) -> Json:
        """PodGroup fields that follow from the workload's own settings. Annotations override them."""
        return {}

    def pod_labels(self, pod: Json) -> dict[str, str]:
        """Labels that differ between the pods of one template."""
        return {}

    def disowns(self, pod: Json) -> bool:
        """Whether a pod that was made from one of its templates is no part of the job."""
        return False

    def check(self, raw: Json, spec: PodGroupSpec) -> list[str]:
        """Raise InvalidWorkload if it cannot run as a gang with this spec. Returns warnings."""
        return []

    def obstacle(self, raw: Json) -> str:
        """Why stopping it would do harm, and the setting to change."""
        return ""

    async def preview_delegate(self, client: Client, raw: Json) -> Json | None:
        """Roughly the delegate that it will get: enough to tell its roles and its size."""
        return None

    def finished(self, raw: Json) -> Phase | None:
        if self.phase_path:
            return self.endings.get(dig(raw, *self.phase_path))
        for condition in dig(raw, "status", "conditions", default=()):
            if condition.get("status") == "True" and condition.get("type") in self.endings:
                return self.endings[condition["type"]]
        return None

    def suspended(self, raw: Json) -> bool:
        return bool(dig(raw, *self.suspend_path))

    def may_relabel(self, raw: Json) -> bool:
        """Whether the labels of its templates can change, with no pod left that has the old ones."""
        return self.suspended(raw)

    def template_paths(self, raw: Json) -> list[Path]:
        return [path for pattern in self.template_patterns for path in expand(raw, pattern)]

    def part(self, raw: Json, path: Path, size: int) -> Part:
        return Part(self.role_at(raw, path), dig(raw, *path, default={}), size)

    async def stop(self, client: Client, raw: Json) -> None:
        if not self.suspended(raw):
            await self.write(client, raw, nest(self.suspend_path, True), mark="true")

    async def resume(self, client: Client, raw: Json) -> None:
        """Called only while it has Tutti's mark. Ray needs an explicit false."""
        await self.write(client, raw, nest(self.suspend_path, False), mark=None)

    async def give_up(self, client: Client, raw: Json) -> None:
        """Called once its gang is cancelled, while it has Tutti's mark. Most kinds just stay stopped."""

    async def write(self, client: Client, raw: Json, change: Json, mark: str | None) -> None:
        """Change it and set or clear Tutti's mark in one write, unless it has changed since it was read."""
        metadata = raw["metadata"]
        marks = {names.STOPPED: mark} if mark else {names.STOPPED: None, names.OUTCOME: None}
        guard = {"resourceVersion": metadata["resourceVersion"], "annotations": marks}
        await client.patch(self.path_of(raw), {**change, "metadata": guard})

    def path_of(self, raw: Json, subresource: str = "") -> str:
        return self.resource.path(raw["metadata"]["namespace"], raw["metadata"]["name"], subresource)


class ScalingAdapter(Adapter):
    """A kind without suspend. It is scaled to zero, and Tutti's mark remembers from what."""

    def replicas(self, raw: Json) -> int:
        """The number that its user asked for, also while Tutti has it stopped."""
        mark = annotations_of(raw).get(names.STOPPED, "")
        remembered = int(mark) if mark.isascii() and mark.isdigit() and len(mark) < 10 else 0
        return int(dig(raw, "spec", "replicas", default=1)) or remembered

    def suspended(self, raw: Json) -> bool:
        return bool(dig(raw, "spec", "replicas") == 0)

    async def stop(self, client: Client, raw: Json) -> None:
        if not self.suspended(raw):
            await self.write(client, raw, {"spec": {"replicas": 0}}, mark=str(self.replicas(raw)))

    async def resume(self, client: Client, raw: Json) -> None:
        await self.write(client, raw, {"spec": {"replicas": self.replicas(raw)}}, mark=None)


def label_safe(name: str) -> str:
    """An object's name, shortened if need be to fit in a label, and still distinct."""
    if len(name) <= MAX_LABEL_VALUE:
        return name
    return f"{name[:52].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def rule(resource: Resource, *verbs: str, subresource: str = "") -> Json:
    plural = f"{resource.plural}/{subresource}" if subresource else resource.plural
    return {"apiGroups": [resource.group], "resources": [plural], "verbs": list(verbs)}
