"""A pod class: everything that decides how many such pods a node can take, without the pods' names."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from tutti.fit.cache.state import ClusterState
from tutti.fit.cache.volumes import CsiVolume, StaticClaim
from tutti.fit.demand import Invalid, NoFit
from tutti.fit.devices.claims import ResolvedClaim
from tutti.fit.filters.base import CountingFilter, NodeFilter
from tutti.model.claims import Allocation, Claim
from tutti.model.gpu_models import is_gpu_resource
from tutti.model.interning import FrozenMap
from tutti.model.needs import Needs
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.selectors import LabelSelector, NodeSelector, Toleration, untolerated

MAX_SHAPES = 2048


def matching_steps(selectors: Iterable[NodeSelector]) -> int:
    """What it costs to match one node against all of them. 0 for a few short ones."""
    terms = [term for selector in selectors for term in selector.terms]
    size = sum(1 + len(each.values) // 50 for term in terms for each in (*term.labels, *term.fields))
    return (len(terms) + size) // 8


class NodeFilters(Struct, frozen=True, cache_hash=True):
    """The filters that decide which nodes a pod may use at all, in the order of `FILTERS`."""

    filters: tuple[NodeFilter, ...] = ()

    def first_failure(self, node: Node) -> NodeFilter | None:
        """The first filter that rules the node out; None if all allow it."""
        for each in self.filters:
            if not each.allows(node):
                return each
        return None

    def steps(self) -> int:
        """What the filters cost on one node, in a budget's steps. 0 if all are of ordinary size."""
        return sum(each.steps() for each in self.filters)

    def only(self, *kinds: type[NodeFilter]) -> "NodeFilters":
        return NodeFilters(tuple(each for each in self.filters if type(each) in kinds))


ANYWHERE = NodeFilters()


class PodClass(Struct, frozen=True, cache_hash=True):
    """Pods that every filter treats alike."""

    node_filters: NodeFilters
    counting: tuple[CountingFilter, ...]
    requests: FrozenMap[str, int]
    """Resource requests, including one of `pods`."""
    priority: int = 0
    device_claims: tuple[ResolvedClaim, ...] = ()
    """The unallocated claims that each pod has to itself."""
    shared: tuple[tuple[str, ResolvedClaim], ...] = ()
    """By UID: unallocated claims that several pods name."""
    extended: FrozenMap[str, ResolvedClaim] = FrozenMap()
    """Extended resources that a DRA class serves, on nodes that do not offer the resource themselves."""
    shared_volumes: tuple[str, ...] = ()
    """Unbound claims that several pods mount, and that will serve only one node."""
    preferred: tuple[tuple[int, NodeSelector], ...] = ()
    tolerations: tuple[Toleration, ...] = ()

    @property
    def all_claims(self) -> list[ResolvedClaim]:
        return [*self.device_claims, *(claim for _, claim in self.shared), *self.extended.values()]

    def own_claims(self, node: Node) -> list[ResolvedClaim]:
        """What each pod needs allocated on this node: its claims, then its extended resources."""
        extended = (claim for name, claim in self.extended.items() if not node.allocatable.get(name))
        return [*self.device_claims, *extended]

    @property
    def may_use_gpus(self) -> bool:
        return bool(self.all_claims) or any(map(is_gpu_resource, self.requests))

    def preference_rank(self, node: Node) -> tuple[int, int]:
        """A sort key: lower for a node that its soft taints and the preferred node affinity recommend."""
        discouraged = untolerated(node.soft_taints, self.tolerations) is not None
        return discouraged, -sum(
            weight for weight, term in self.preferred if term.matches(node.name, node.labels)
        )

    def counted_by(self, *filters: CountingFilter) -> "PodClass":
        """The same class with only these counting filters."""
        return structs.replace(self, counting=filters)

    def without(self, kinds: Collection[type]) -> "PodClass":
        """The same class without the counting filters of these types."""
        return self.counted_by(*(each for each in self.counting if type(each) not in kinds))

    def first_choice(self) -> "PodClass":
        """The same class with only the first option of each `firstAvailable`."""
        shared = tuple((uid, device_claim.first_choice) for uid, device_claim in self.shared)
        return structs.replace(
            self,
            device_claims=tuple(device_claim.first_choice for device_claim in self.device_claims),
            shared=shared,
        )


class PodClaim(NamedTuple):
    """One ResourceClaim of one pod: its allocation, or else the request to allocate."""

    claim: Claim | None
    allocation: Allocation | None = None
    device_claim: ResolvedClaim | None = None
    shared: bool = False


class PodVolumes(NamedTuple):
    """What a pod's PersistentVolumeClaims come to."""

    node_selectors: tuple[NodeSelector, ...] = ()
    static_claims: tuple[StaticClaim, ...] = ()
    shared: tuple[str, ...] = ()
    csi: tuple[CsiVolume, ...] = ()


class ResolvedPod(NamedTuple):
    """What a filter is made from. The pod itself is left out, since one filter serves a whole class."""

    needs: Needs
    pool: LabelSelector
    claims: tuple[PodClaim, ...]
    volumes: PodVolumes
    state: ClusterState
    is_member: bool = True
    """False for a pod outside any gang, which kube-scheduler places by its own rules alone."""


class Member(NamedTuple):
    """A pod of the gang, with its position in the demand."""

    order: int
    pod: Pod
    pod_claims: tuple[PodClaim, ...]


@dataclass
class PodsByClass:
    """A gang's pods, grouped by class and role."""

    groups: dict[tuple[PodClass, str], list[Member]] = field(default_factory=dict)
    absent: list[tuple[Pod, NoFit | Invalid]] = field(default_factory=list)
    """Pods that cannot be placed anywhere yet, such as for a missing claim, each with the reason."""
    awaited: set[Hashable] = field(default_factory=set)
    volatile: bool = False
    """The grouping depends on which pods run, so it must not be kept for the next question."""

    @cached_property
    def constrained_pods(self) -> list[tuple[PodClass, Pod]]:
        """The pods that have an affinity, an anti-affinity or a spread constraint."""
        return [
            (pod_class, pod)
            for (pod_class, _), members in self.groups.items()
            for _, pod, _ in members
            if pod.needs.affinity or pod.needs.anti_affinity or pod.needs.spread
        ]

    @cached_property
    def labels(self) -> set[Hashable]:
        return {
            label for members in self.groups.values() for _, pod, _ in members for label in pod.labels.items()
        }
