"""The commonest kinds of GPU pod in the cluster."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from tutti.fit.cache.state import ClusterState
from tutti.fit.devices.claims import ResolvedClaim, ResolvedRequest, Unanswerable
from tutti.model.gpu_models import is_gpu_resource, may_select_gpus
from tutti.model.needs import Needs
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.selectors import LabelSelector, NodeSelector, NodeTerm

_MOST_KINDS = 16
# Every gang pays for matching these against its nodes, so costly ones are left out.
_MOST_SELECTOR_STEPS, _MOST_AFFINITY_VALUES = 1000, 64


class GpuNeed(NamedTuple):
    """So many GPUs, from a device plugin's resource where the node has it, or else by a DRA request."""

    gpus: int
    resource: str = ""
    request: ResolvedRequest | None = None


class NodeChoice(NamedTuple):
    selector: LabelSelector
    affinity: NodeSelector | None

    def matches(self, node: Node) -> bool:
        return self.selector.matches(node.labels) and (
            self.affinity is None or self.affinity.matches(node.name, node.labels)
        )

    def label_keys(self) -> list[str]:
        """The labels that decide whether a node matches."""
        terms = [term.labels for term in self.affinity.terms] if self.affinity else []
        return [requirement.key for term in (self.selector.requirements, *terms) for requirement in term]


class PodKind(NamedTuple):
    """Pods that need the same GPUs on the same nodes, with their mean CPU and memory."""

    weight: int
    need: GpuNeed
    nodes: NodeChoice
    cpu: int
    memory: int
    waiting: int
    """The part of the weight that is for pods which Tutti has not let start yet."""


class _Stated(NamedTuple):
    """What a pod's own spec says of its kind. Its claim templates may come later, or change."""

    namespace: str
    templates: tuple[str, ...]
    resources: tuple[tuple[str, int], ...]
    nodes: NodeChoice


class _Totals(NamedTuple):
    pods: int = 0
    cpu: int = 0
    memory: int = 0
    gated: int = 0

    def plus(self, other: "_Totals", sign: int = 1) -> "_Totals":
        return _Totals(*(own + sign * more for own, more in zip(self, other, strict=True)))


class PodMix:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._pods: dict[str, Pod] = {}
        self._stated: dict[_Stated, list[int]] = {}
        """The fields of `_Totals`, in a list because every pod event changes them."""
        self._changed: set[_Stated] = set()
        self._by_template: defaultdict[tuple[str, str], set[_Stated]] = defaultdict(set)
        self._counted: dict[_Stated, tuple[GpuNeed, _Totals]] = {}
        self._totals: dict[tuple[GpuNeed, NodeChoice], _Totals] = {}
        self._kinds: tuple[PodKind, ...] = ()

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        old = self._pods.pop(uid, None)
        if pod is not None and not pod.finished and _stated(pod.namespace, pod.needs):
            self._pods[uid] = pod
            if old is not None and old.needs is pod.needs and old.gated == pod.gated:
                return
            self._count(pod, 1)
        if old is not None:
            self._count(old, -1)

    def template_changed(self, namespace: str, name: str) -> None:
        self._changed.update(self._by_template.get((namespace, name), ()))

    def classes_changed(self) -> None:
        self._changed.update(self._stated)

    def kinds(self) -> tuple[PodKind, ...]:
        """The commonest kinds, in an order that depends on them alone."""
        if self._changed:
            while self._changed:
                self._recount(self._changed.pop())
            weights = {key: rounded(totals.pods, 1) for key, totals in self._totals.items()}
            commonest = sorted(weights, key=lambda key: (-weights[key], _sort_key(*key)))[:_MOST_KINDS]
            self._kinds = tuple(
                PodKind(weights[key], *key, rounded(cpu // pods, 3), rounded(memory // pods, 3), waiting)
                for key in commonest
                for pods, cpu, memory, gated in [self._totals[key]]
                for waiting in [rounded(gated, 1)]
            )
        return self._kinds

    def _count(self, pod: Pod, sign: int) -> None:
        stated, requests = _stated(pod.namespace, pod.needs), pod.needs.requests
        assert stated is not None
        if stated not in self._stated:
            self._stated[stated] = [0, 0, 0, 0]
            for name in stated.templates:
                self._by_template[stated.namespace, name].add(stated)
        totals = self._stated[stated]
        totals[0] += sign
        totals[1] += sign * requests.get("cpu", 0)
        totals[2] += sign * requests.get("memory", 0)
        totals[3] += sign * pod.gated
        self._changed.add(stated)
        if not totals[0]:
            self._forget(stated)

    def _forget(self, stated: _Stated) -> None:
        del self._stated[stated]
        if stated not in self._counted:
            self._changed.remove(stated)
        for name in stated.templates:
            users = self._by_template[stated.namespace, name]
            users.discard(stated)
            if not users:
                del self._by_template[stated.namespace, name]

    def _recount(self, stated: _Stated) -> None:
        if before := self._counted.pop(stated, None):
            self._add((before[0], stated.nodes), before[1], -1)
        if stated in self._stated and (need := self._need(stated)):
            self._counted[stated] = need, _Totals(*self._stated[stated])
            self._add((need, stated.nodes), self._counted[stated][1], 1)

    def _add(self, key: tuple[GpuNeed, NodeChoice], totals: _Totals, sign: int) -> None:
        self._totals[key] = self._totals.get(key, _Totals()).plus(totals, sign)
        if not self._totals[key].pods:
            del self._totals[key]

    def _need(self, stated: _Stated) -> GpuNeed | None:
        state, requests = self._state, dict(stated.resources)
        templates = filter(None, (state.templates.get((stated.namespace, name)) for name in stated.templates))
        with suppress(Unanswerable):
            claims = [state.catalog.resolve(template.spec, template.name) for template in templates]
            return gpu_need(requests, state.extended(requests), claims)
        return None


def gpu_need(
    requests: Mapping[str, int], extended: Mapping[str, ResolvedClaim], claims: Iterable[ResolvedClaim]
) -> GpuNeed | None:
    """A pod's first request for GPUs. None if it has none that can be scored."""
    for name in sorted(filter(is_gpu_resource, requests)):
        served = extended[name].options[0] if name in extended else None
        return GpuNeed(max(1, requests[name] // UNIT), name, served if served and _is_cheap(served) else None)
    for request, *_ in (options for claim in claims for options in claim.requests):
        count = request.option.count
        if (
            count
            and not request.option.admin
            and may_select_gpus(request.device_class)
            and _is_cheap(request)
        ):
            return GpuNeed(count, "", request)
    return None


def rounded(amount: int, bits: int) -> int:
    """Rounded down to so many binary digits."""
    dropped = amount.bit_length() - bits
    return amount >> dropped << dropped if dropped > 0 else amount


def _is_cheap(request: ResolvedRequest) -> bool:
    return not request.per_device and sum(each.cost for each in request.selectors) <= _MOST_SELECTOR_STEPS


@lru_cache(maxsize=1024)
def _sort_key(need: GpuNeed, nodes: NodeChoice) -> str:
    return repr((need.gpus, need.resource, need.request and need.request.key, nodes))


@lru_cache(maxsize=1024)
def _stated(namespace: str, needs: Needs) -> _Stated | None:
    """None for a pod that cannot be of any kind."""
    templates = tuple(ref.template_name for ref in needs.claims if ref.template_name)
    resources = tuple(sorted(item for item in needs.requests.items() if is_gpu_resource(item[0])))
    # Tutti pins a member by a field of each term, which says nothing of what its kind needs.
    terms = [term.labels for term in needs.node_affinity.terms] if needs.node_affinity else []
    size = sum(1 + len(requirement.values) for term in terms for requirement in term)
    if not (templates or resources) or size > _MOST_AFFINITY_VALUES:
        return None
    affinity = NodeSelector(tuple(map(NodeTerm, terms))) if terms and all(terms) else None
    return _Stated(
        namespace if templates else "", templates, resources, NodeChoice(needs.node_selector, affinity)
    )
