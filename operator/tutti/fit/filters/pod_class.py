"""Turns pods into forms: all that decides how many of them a node can take, without their names."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from tutti.fit.cache.assumed import AssumeCache
from tutti.fit.cache.volumes import Disk, Storage
from tutti.fit.demand import Invalid, NoFit
from tutti.fit.devices.claims import Catalog, ResolvedClaim, Unanswerable
from tutti.model.claims import MAX_RESERVATIONS, Allocation, Claim, ClaimTemplate
from tutti.model.interning import FrozenMap
from tutti.model.needs import ClaimRef, HostPort
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.selectors import LabelSelector, NodeSelector, Taint, Toleration, untolerated

MAX_SHAPES = 2048

_CORDON = (Taint("node.kubernetes.io/unschedulable", "", "NoSchedule"),)


class NodeFilters(Struct, frozen=True, cache_hash=True):
    """Which nodes a pod may use at all."""

    pool: LabelSelector = LabelSelector()
    selector: LabelSelector = LabelSelector()
    affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()
    anchors: tuple[tuple[str, NodeSelector], ...] = ()
    """Where its volumes and allocated claims are, each with a word for messages."""

    def objection(self, node: Node) -> str:
        """The first rule that the node breaks."""
        labels = node.labels
        if not self.pool.matches(labels):
            return "pool"
        if not self.selector.matches(labels):
            return "selector"
        if self.affinity is not None and not self.affinity.matches(node.name, labels):
            return "affinity"
        for what, anchor in self.anchors:
            if not anchor.matches(node.name, labels):
                return what
        if node.cordoned and untolerated(_CORDON, self.tolerations):
            return "cordon"
        return "taint" if node.taints and untolerated(node.taints, self.tolerations) else ""


ANYWHERE = NodeFilters(tolerations=(Toleration(operator="Exists"),))


class PodClass(Struct, frozen=True, cache_hash=True):
    rules: NodeFilters
    requests: FrozenMap[str, int]
    """With one of `pods`."""
    priority: int = 0
    ports: tuple[HostPort, ...] = ()
    wants: tuple[ResolvedClaim, ...] = ()
    """The claims that each pod has to itself."""
    shared: tuple[tuple[str, ResolvedClaim], ...] = ()
    """By UID: unallocated claims that several pods name."""
    served: FrozenMap[str, ResolvedClaim] = FrozenMap()
    """Requests that a DRA class serves, on nodes that do not offer the resource themselves."""
    disks: tuple[Disk, ...] = ()
    preferred: tuple[tuple[int, NodeSelector], ...] = ()
    shared_volumes: tuple[str, ...] = ()
    """Unbound claims that several pods mount, and that will serve only one node."""

    @property
    def all_wants(self) -> list[ResolvedClaim]:
        return [*self.wants, *(want for _, want in self.shared), *self.served.values()]

    def reluctance(self, node: Node) -> tuple[int, int]:
        """Lower for a node that its soft taints and the preferred node affinity recommend."""
        discouraged = untolerated(node.soft_taints, self.rules.tolerations) is not None
        return discouraged, -sum(
            weight for weight, term in self.preferred if term.matches(node.name, node.labels)
        )

    def first_choice(self) -> "PodClass":
        """The same, with only the first option of each `firstAvailable`."""
        shared = tuple((uid, want.first_choice) for uid, want in self.shared)
        return structs.replace(self, wants=tuple(want.first_choice for want in self.wants), shared=shared)


class Link(NamedTuple):
    """One claim of one pod: what it has, or else what it wants."""

    claim: Claim | None
    allocation: Allocation | None = None
    want: ResolvedClaim | None = None
    shared: bool = False


class Member(NamedTuple):
    order: int
    pod: Pod
    links: tuple[Link, ...]


@dataclass
class PodsByClass:
    groups: dict[tuple[PodClass, str], list[Member]] = field(default_factory=dict)
    """By form and role."""
    absent: list[tuple[Pod, NoFit | Invalid]] = field(default_factory=list)
    """Pods that cannot be seated anywhere yet."""
    awaited: set[Hashable] = field(default_factory=set)
    volatile: bool = False
    """It depends on which pods run, not just on which objects exist."""

    @cached_property
    def sociable(self) -> list[tuple[PodClass, Pod]]:
        """The pods that have rules about other pods."""
        return [
            (form, pod)
            for (form, _), members in self.groups.items()
            for _, pod, _ in members
            if pod.needs.affinity or pod.needs.anti_affinity or pod.needs.spread
        ]

    @cached_property
    def labels(self) -> set[Hashable]:
        return {
            label for members in self.groups.values() for _, pod, _ in members for label in pod.labels.items()
        }


class _Mounts(NamedTuple):
    anchors: tuple[NodeSelector, ...] = ()
    disks: tuple[Disk, ...] = ()
    shared: tuple[str, ...] = ()


_NO_MOUNTS = _Mounts()


class _Absent(Exception):
    def __init__(self, answer: NoFit | Invalid) -> None:
        self.answer = answer


def _waiting(reason: Reason, message: str) -> _Absent:
    return _Absent(NoFit(reason, message, ever=reason is Reason.INSUFFICIENT_CAPACITY))


@dataclass
class Sources:
    holdings: AssumeCache
    catalog: Catalog = field(default_factory=Catalog)
    storage: Storage = field(default_factory=Storage)
    templates: dict[tuple[str, str], ClaimTemplate] = field(default_factory=dict)

    def claims_of(self, pod: Pod) -> Iterator[tuple[ClaimRef, str, Claim | None]]:
        """Each claim that the pod needs: its reference, its name if it has one yet, and the object."""
        made = dict(pod.claim_names)
        seen = set()
        for ref in pod.needs.claims:
            name = ref.claim_name or made.get(ref.name)
            if name is None:
                yield ref, "", None
            elif name and name not in seen:
                seen.add(name)
                yield ref, name, self.holdings.claims.get((pod.namespace, name))

    def served(self, requests: Mapping[str, int]) -> FrozenMap[str, ResolvedClaim]:
        serving = self.catalog.serving
        return FrozenMap(
            {
                name: self.catalog.plain(serving[name].name, amount // UNIT)
                for name, amount in requests.items()
                if name in serving
            }
        )

    def roster(self, pods: Sequence[Pod], pool: Mapping[str, str]) -> PodsByClass:
        """Raises Unanswerable."""
        return _Enrolment(self, pods, pool).roster


class _Enrolment:
    def __init__(self, sources: Sources, pods: Sequence[Pod], pool: Mapping[str, str]) -> None:
        self.sources, self.holdings, self.roster = sources, sources.holdings, PodsByClass()
        self.pool = LabelSelector.of(pool)
        # One priority for all: the lowest, which must leave room for the most nominated pods.
        self.priority = min((pod.priority for pod in pods), default=0)
        self.named = Counter(
            name for pod in pods if pod.needs.claims for name in {ref.claim_name for ref in pod.needs.claims}
        )
        self.mounted = Counter(volume.name for pod in pods for volume in pod.needs.volumes)
        self.consumers: dict[str, set[str]] = {}
        self.single_pod_volumes: set[str] = set()
        self.takers: dict[Disk, set[str]] = {}
        forms: dict[Hashable, PodClass] = {}
        for order, pod in enumerate(pods):
            needs = pod.needs
            if needs.problem:
                raise Unanswerable(Invalid(f"Pod {pod.name} cannot be placed: {needs.problem}."))
            try:
                links = self._links(pod) if needs.claims else ()
                mounts = self._volumes(pod) if needs.volumes else _NO_MOUNTS
            except _Absent as absent:
                self.roster.absent.append((pod, absent.answer))
                continue
            key = (needs, mounts, tuple([_essence(link) for link in links]))
            form = forms.get(key) or forms.setdefault(key, self._form(pod, links, mounts))
            self.roster.groups.setdefault((form, pod.role), []).append(Member(order, pod, links))
            if len(self.roster.groups) > MAX_SHAPES:
                raise Unanswerable(Invalid(f"Its pods have more than {MAX_SHAPES} different sets of needs."))

    def _form(self, pod: Pod, links: tuple[Link, ...], mounts: _Mounts) -> PodClass:
        needs = pod.needs
        anchors = [("volume", anchor) for anchor in mounts.anchors]
        anchors += [("claim", a.node_selector) for _, a, _, _ in links if a and a.node_selector]
        return PodClass(
            rules=NodeFilters(
                self.pool, needs.node_selector, needs.node_affinity, needs.tolerations, tuple(anchors)
            ),
            requests=FrozenMap({**needs.requests, "pods": UNIT}),
            priority=self.priority,
            ports=needs.ports,
            wants=tuple(link.want for link in links if link.want and not link.shared),
            shared=tuple(
                (link.claim.uid, link.want) for link in links if link.shared and link.claim and link.want
            ),
            served=self.sources.served(needs.requests),
            disks=mounts.disks,
            shared_volumes=mounts.shared,
            preferred=needs.preferred_nodes,
        )

    def _links(self, pod: Pod) -> tuple[Link, ...]:
        links = []
        for ref, name, claim in self.sources.claims_of(pod):
            if name and (ref.claim_name or claim is None or claim.deleting):
                self.roster.awaited.add(("claim", pod.namespace, name))
            if claim is not None and not claim.deleting:
                links.append(self._link(pod, claim))
            elif claim is not None or ref.claim_name:
                state = "is being deleted" if claim else "does not exist"
                raise _waiting(Reason.WAITING_FOR_CLAIMS, f"ResourceClaim {name} {state}.")
            else:
                template = self.sources.templates.get((pod.namespace, ref.template_name))
                subject = f"ResourceClaimTemplate {ref.template_name}"
                if template is None:
                    raise _waiting(Reason.WAITING_FOR_CLAIMS, f"{subject} does not exist.")
                links.append(Link(None, None, self.sources.catalog.want(template.spec, subject)))
        return tuple(links)

    def _link(self, pod: Pod, claim: Claim) -> Link:
        allocation, subject = self.holdings.allocation(claim), f"ResourceClaim {claim.name}"
        sharers = self.named[claim.name]
        self.roster.volatile |= bool(sharers) or self.holdings.is_spoken_for(claim)
        if sharers or allocation:
            if claim.uid not in self.consumers:
                self.consumers[claim.uid] = self.holdings.consumers(claim)
            consumers = self.consumers[claim.uid]
            if pod.uid not in consumers and len(consumers) >= MAX_RESERVATIONS:
                message = f"{subject} can serve {MAX_RESERVATIONS} pods at once"
                if sharers > MAX_RESERVATIONS:
                    raise _Absent(Invalid(f"{message}, and {sharers} name it."))
                raise _waiting(
                    Reason.INSUFFICIENT_CAPACITY, f"{message}, and other pods use too many of them."
                )
            consumers.add(pod.uid)
        if allocation:
            return Link(claim, allocation)
        return Link(claim, None, self.sources.catalog.want(claim.spec, subject), shared=sharers > 1)

    def _volumes(self, pod: Pod) -> _Mounts:
        anchors: list[NodeSelector] = []
        disks, together = [], []
        for volume in dict.fromkeys(pod.needs.volumes):
            name = f"{pod.name}-{volume.name}" if volume.ephemeral else volume.name
            if pod.planned and volume.ephemeral:
                continue
            mount = self.sources.storage.mount(pod.namespace, name)
            if mount.missing:
                raise _waiting(Reason.WAITING_FOR_VOLUMES, mount.missing)
            if mount.single_pod:
                self.roster.volatile = True
                if (
                    name in self.single_pod_volumes
                    or (pod.namespace, name) in self.holdings.index.volume_users
                ):
                    message = f"PersistentVolumeClaim {name} is ReadWriteOncePod, and another pod uses it."
                    raise _waiting(Reason.WAITING_FOR_VOLUMES, message)
                self.single_pod_volumes.add(name)
            anchors += mount.where
            shared = not volume.ephemeral and self.mounted[name] > 1
            if shared and mount.follows_pod:
                together.append(name)
            if disk := mount.disk:
                self._count_taker(name, disk)
                if not shared or mount.follows_pod:
                    disks.append(disk._replace(shared=name) if shared else disk)
                elif all(places := [at for _, at in disk.choices]) and places[0]:
                    anchors.append(places[0])  # Pods on several nodes must agree on one volume.
        return _Mounts(tuple(dict.fromkeys(anchors)), tuple(disks), tuple(together))

    def _count_taker(self, name: str, disk: Disk) -> None:
        """A volume that several nodes can reach still serves only one claim."""
        takers = self.takers.setdefault(disk, set())
        if name not in takers and len(takers) >= len(disk.choices) and not disk.is_local:
            lack = f"no available volume of class {disk.storage_class} that the gang's other claims leave it"
            raise _waiting(Reason.WAITING_FOR_VOLUMES, f"PersistentVolumeClaim {name} has {lack}.")
        takers.add(name)


def _essence(link: Link) -> Hashable:
    if link.allocation is not None:
        return link.allocation.node_selector
    return link.claim.uid if link.shared and link.claim else link.want
