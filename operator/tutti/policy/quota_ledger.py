"""What each namespace uses of its ResourceQuotas, counted from the same objects that make up the gangs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tutti.model.claims import Claim, ClaimTemplate
from tutti.model.pods import Pod
from tutti.model.resource_quotas import Charged, FinishedPod, QuotaRefusals, Refusal, ResourceQuota, Storage
from tutti.model.volumes import StorageClass, VolumeClaim

_FINISHED = FinishedPod()


class Limit(NamedTuple):
    """One entry of one ResourceQuota's `spec.hard`."""

    quota: str
    resource: str


Charges = Counter[Limit]


class QuotaLedger:
    """Counts objects by shape in every namespace, so that a new quota finds its usage known."""

    def __init__(self) -> None:
        self.quotas: dict[str, dict[str, ResourceQuota]] = {}
        """By namespace, then by name."""
        self.version = 0
        """Rises when a quota changes, or the usage of a namespace that has one."""
        self.settings_version = 0
        """Rises when the charges for the same pod may have changed."""
        self.storage: dict[tuple[str, str], Storage] = {}
        """Each PersistentVolumeClaim, by namespace and name."""
        self.refusals: dict[str, tuple[Refusal, ...]] = {}
        """By namespace."""
        self._changed: set[str] = set()
        self._objects: defaultdict[str, Counter[Charged]] = defaultdict(Counter)
        self._used: dict[str, Charges] = {}
        self._claim_templates: dict[tuple[str, str], ClaimTemplate] = {}
        self._default_classes: dict[str, str] = {}

    def update(self, old: object | None, new: object | None) -> None:
        value = new or old
        if isinstance(value, Pod | Claim | VolumeClaim):
            if (before := _charged(old)) != (after := _charged(new)):
                self._count(value.namespace, before, after)
                if isinstance(after, Storage):
                    self.storage[value.namespace, value.name] = after
                elif isinstance(before, Storage):
                    self.storage.pop((value.namespace, value.name), None)
        elif isinstance(value, ResourceQuota | ClaimTemplate | StorageClass) and old != new:
            self._configure(value, present=new is not None)
        elif isinstance(value, QuotaRefusals):
            self.refusals.pop(value.namespace, None)
            self.refusals |= {value.namespace: value.refusals} if new else {}
            self._changed.add(value.namespace)

    def hard(self, namespace: str) -> Charges:
        quotas = self.quotas.get(namespace, {}).values()
        return Counter({Limit(quota.name, name): n for quota in quotas for name, n in quota.hard.items()})

    def take_changed(self) -> set[str]:
        """The namespaces whose quotas or their usage have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def free(self, namespace: str) -> Charges:
        return +self.left(namespace)

    def left(self, namespace: str) -> Charges:
        """What is left of each limit, which is negative if the limit was lowered below its usage."""
        if namespace not in self._used:
            self._used[namespace] = self.charges(namespace, self._objects.get(namespace, Counter()))
        left = self.hard(namespace)
        left.subtract(self._used[namespace])
        return left

    def charges(self, namespace: str, objects: Iterable[Charged]) -> Charges:
        total: Charges = Counter()
        for item, count in Counter(objects).items():
            for quota in self.quotas.get(namespace, {}).values():
                for name, amount in quota.charge(item).items():
                    total[Limit(quota.name, name)] += amount * count
        return +total

    def made_for(self, pod: Pod) -> list[Charged]:
        """The pod, with the claims that Kubernetes makes for it and deletes with it."""
        templates = (
            self._claim_templates.get((pod.namespace, ref.template_name)) for ref in pod.needs.claims
        )
        default = max(self._default_classes, key=self._default_classes.__getitem__, default="")
        volumes = (
            Storage(default if ref.default_class else ref.template.storage_class, ref.template.size)
            for ref in pod.needs.volumes
            if ref.template
        )
        return [pod.needs, *(template.spec for template in templates if template), *volumes]

    def _count(self, namespace: str, before: Charged | None, after: Charged | None) -> None:
        objects = self._objects[namespace]
        if after is not None:
            objects[after] += 1
        if before is not None:
            objects[before] -= 1
            if objects[before] <= 0:
                del objects[before]
        if not objects:
            del self._objects[namespace]
        if namespace in self.quotas:
            self._changed.add(namespace)
            self.version += 1
            if (used := self._used.get(namespace)) is not None:
                used.update(self.charges(namespace, [] if after is None else [after]))
                used.subtract(self.charges(namespace, [] if before is None else [before]))

    def _configure(self, value: ResourceQuota | ClaimTemplate | StorageClass, *, present: bool) -> None:
        match value:
            case ResourceQuota():
                self._used.pop(value.namespace, None)
                self._changed.add(value.namespace)
                quotas = self.quotas.pop(value.namespace, {})
                quotas.pop(value.name, None)
                if quotas := quotas | ({value.name: value} if present else {}):
                    self.quotas[value.namespace] = quotas
            case ClaimTemplate() if present:
                self._claim_templates[value.namespace, value.name] = value
            case ClaimTemplate():
                self._claim_templates.pop((value.namespace, value.name), None)
            case StorageClass() if present and value.default_since is not None:
                self._default_classes[value.name] = value.default_since
            case StorageClass():
                self._default_classes.pop(value.name, None)
        self.settings_version += 1
        self.version += bool(self.quotas) or isinstance(value, ResourceQuota)


def _charged(value: object | None) -> Charged | None:
    match value:
        case Pod():
            return _FINISHED if value.finished else value.needs
        case Claim():
            return value.spec
        case VolumeClaim():
            return Storage(value.storage_class, value.size)
    return None
