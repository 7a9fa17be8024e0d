"""Runs the filters: how many pods of a class each node can take, cached from one question to the next."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tutti.fit.budget import Budget, OutOfBudget
from tutti.fit.cache.nodes import NodeInfo, Occupant
from tutti.fit.cache.state import ClusterState
from tutti.fit.devices.allocator import ChosenDevices, allocate
from tutti.fit.devices.claims import ResolvedClaim, Unanswerable
from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.devices.node_devices import DeviceUsage
from tutti.fit.filters.base import Load
from tutti.fit.filters.pod_class import NodeFilters, PodClass
from tutti.fit.scoring.fragmentation import Fragmentation
from tutti.model.nodes import Node
from tutti.model.quantity import UNIT

_REMEMBERED_ANSWERS = 50_000
_REMEMBERED_NODE_VALUES = 2048
_REMEMBERED_ENTRIES = 600_000
_FREE_FULL_SCANS = 64


@dataclass(slots=True)
class NodeValues:
    """A figure for each node, brought up to date by looking only at the nodes that changed."""

    values: dict[str, int] = field(default_factory=dict)
    """Without zeros."""
    stamp: int = -1
    multi_node_stamp: int = -1
    due: list[str] = field(default_factory=list)


@dataclass
class FitCache:
    """Results kept between questions. Device counts and allocations are keyed by all that they depend on."""

    fragmentation: Fragmentation
    node_values: OrderedDict[Hashable, NodeValues] = field(default_factory=OrderedDict)
    counts: dict[Hashable, int] = field(default_factory=dict)
    allocations: dict[Hashable, list[ChosenDevices] | None] = field(default_factory=dict)
    entries: int = 0
    allowed: tuple[Hashable, Sequence[str]] = (None, ())
    """The nodes that passed the filters of the last full scan."""

    def clear(self) -> None:
        self.node_values.clear()
        self.counts.clear()
        self.allocations.clear()
        self.entries = 0
        self.fragmentation.mix.classes_changed()

    def trim(self) -> None:
        while self.node_values and (
            len(self.node_values) > _REMEMBERED_NODE_VALUES or self.entries > _REMEMBERED_ENTRIES
        ):
            self.entries -= len(self.node_values.popitem(last=False)[1].values)
        for answers in (self.counts, self.allocations):
            if len(answers) > _REMEMBERED_ANSWERS:
                answers.clear()


class NodeFit:
    """The cluster as one question sees it: as it is, or with `idle` as if no pod ran."""

    def __init__(self, state: ClusterState, results: FitCache, budget: Budget, *, idle: bool = False) -> None:
        self.state, self.results, self.budget, self.idle = state, results, budget, idle
        self.cache = state.assume_cache.cache
        self.cache.refresh()
        results.trim()
        self.undecided: dict[Hashable, int] = {}
        """Lower bounds of the device counts that this question had no budget to finish."""
        self._undecided_nodes = 0
        self._full_scans = 0

    def as_idle(self) -> "NodeFit":
        return NodeFit(self.state, self.results, self.budget, idle=True)

    def capacities(self, pod_class: PodClass, only: Iterable[str] | None = None) -> dict[str, int]:
        """How many such pods fit, by node, without zeros. The caller must not change the result."""
        if only is None:
            multi_node = any(map(self.is_multi_node, pod_class.all_claims))
            measure = partial(self._alone, pod_class)
            return self.per_node(pod_class, pod_class.node_filters, measure, multi_node=multi_node)
        nodes = [node for name in only if (node := self.cache.nodes.get(name))]
        if steps := pod_class.node_filters.steps():
            self.budget.prepare_call(steps * len(nodes))
        found = (
            (n.name, self.pods_that_fit(self.cache.node_infos[n.name], n, pod_class))
            for n in nodes
            if pod_class.node_filters.first_failure(n) is None
        )
        return {name: count for name, count in found if count}

    def per_node(
        self,
        key: Hashable,
        node_filters: NodeFilters,
        measure: Callable[[NodeInfo, Node], int],
        *,
        multi_node: bool = False,
    ) -> dict[str, int]:
        """The positive values of `measure` on the nodes that the filters allow, cached under a key that
        must determine both. With `multi_node`, any change to a multi-node device redoes them all."""
        cache, results = self.cache, self.results
        log = cache.hardware_changes if self.idle else cache.changes
        per_node = results.node_values.get((key, self.idle)) or results.node_values.setdefault(
            (key, self.idle), NodeValues()
        )
        results.node_values.move_to_end((key, self.idle))
        changed = log.since(per_node.stamp)
        values, size = per_node.values, len(per_node.values)
        unchecked = node_filters.filters
        if changed is None or (
            multi_node and not self.idle and per_node.multi_node_stamp != cache.multi_node_stamp
        ):
            due = self._candidates(node_filters)
            self._full_scans += 1
            if self._full_scans > _FREE_FULL_SCANS:
                self.budget.prepare(len(due) // 4)
            values.clear()
            if unchecked and not node_filters.steps():
                due, unchecked = self._allowed(node_filters, due), ()
        else:
            due = list(dict.fromkeys(per_node.due + changed)) if per_node.due else changed
        per_node.stamp, per_node.multi_node_stamp, per_node.due = log.stamp, cache.multi_node_stamp, []
        steps = node_filters.steps() if due else 0
        infos, undecided_nodes = cache.node_infos, self._undecided_nodes
        try:
            while due:
                if steps:
                    self.budget.prepare(steps)
                name = due[-1]
                if (
                    (info := infos.get(name))
                    and (node := info.node)
                    and (not unchecked or node_filters.first_failure(node) is None)
                    and (value := measure(info, node)) > 0
                ):
                    values[name] = value
                elif name in values:
                    del values[name]
                due.pop()
                if self._undecided_nodes != undecided_nodes:
                    undecided_nodes = self._undecided_nodes
                    per_node.due.append(name)
        finally:
            per_node.due += due
            results.entries += len(values) - size
        return values

    def pods_that_fit(
        self, info: NodeInfo, node: Node, pod_class: PodClass, load: Load = (), most: int = UNLIMITED
    ) -> int:
        """How many more such pods the counting filters allow beside the load. Ignores node filters."""
        for each in pod_class.counting:
            most = each.pods_that_fit(self, info, node, pod_class, load, most)
            if not most:
                break
        return most

    def pods_on(self, info: NodeInfo, priority: int) -> list[Occupant]:
        """The pods that a pod of this priority must leave room for on the node."""
        if self.idle:
            return []
        return [*info.occupants.values(), *(o for o in info.nominees.values() if o.pod.priority >= priority)]

    def mark_undecided(self) -> None:
        """Record that the node being counted might take more, so that its count is not kept."""
        self._undecided_nodes += 1
        self.budget.undecided = True

    def used(self, info: NodeInfo, priority: int) -> dict[str, int]:
        """The resources that are taken on the node, as a pod of this priority sees them."""
        if self.idle:
            return {}
        if not info.nominees:
            return info.used
        used = Counter(info.used)
        for nominee in info.nominees.values():
            if nominee.pod.priority >= priority:
                used.update({**nominee.pod.needs.requests, "pods": UNIT})
        return used

    def device_usage(self, info: NodeInfo) -> DeviceUsage:
        return self.cache.node_devices(info).layout.idle if self.idle else self.cache.device_usage(info)

    def multi_node_usage(self) -> DeviceUsage:
        node_devices = self.cache.multi_node_devices()
        return node_devices.layout.idle if self.idle else node_devices.usage(self.cache.device_allocations)

    def is_multi_node(self, device_claim: ResolvedClaim) -> bool:
        """Whether the claim could take a device that several nodes share."""
        node_devices = self.cache.multi_node_devices()
        return bool(node_devices.devices) and any(
            request.match(node_devices, self.budget).selected for request in device_claim.options
        )

    def pending_claims(self, info: NodeInfo, node: Node) -> list[ResolvedClaim]:
        """The claims that kube-scheduler has yet to make for the extended resources of pods pinned here."""
        if self.idle or not info.unbound:
            return []
        device_claims: list[ResolvedClaim] = []
        for key in sorted(info.unbound):
            if not any(
                claim.extended and claim.allocation for claim in self.state.assume_cache.reserved_for(key)
            ):
                try:
                    extended = self.state.extended(info.unbound[key].pod.needs.requests)
                except Unanswerable:
                    continue
                device_claims += [
                    device_claim for name, device_claim in extended.items() if not node.allocatable.get(name)
                ]
        return device_claims

    def allocate(self, info: NodeInfo, device_claims: Sequence[ResolvedClaim]) -> list[ChosenDevices] | None:
        """Devices on one node for all these claims; None if there are too few. Raises OutOfBudget."""
        node_devices, device_usage = self.cache.node_devices(info), self.device_usage(info)
        key = (
            device_usage,
            tuple(device_claims),
            node_devices if any(device_claim.per_device for device_claim in device_claims) else None,
        )
        if key not in self.results.allocations:
            self.budget.prepare(20 + (len(device_claims) + 2) * (8 + len(node_devices.devices) // 4))
            claims = [(device_claim, node_devices.layout.everything) for device_claim in device_claims]
            self.results.allocations[key] = allocate(node_devices, device_usage, claims, self.budget)
        return self.results.allocations[key]

    def _alone(self, pod_class: PodClass, info: NodeInfo, node: Node) -> int:
        """The count for one node. If the budget runs out it is 0 for now, and is redone the next time."""
        try:
            return self.pods_that_fit(info, node, pod_class)
        except OutOfBudget:
            self.mark_undecided()
            return 0

    def _allowed(self, node_filters: NodeFilters, names: list[str]) -> list[str]:
        """Those of the candidates that pass. A question scans them for several figures, so they are kept."""
        key = (node_filters, self.cache.hardware_changes.stamp)
        if self.results.allowed[0] != key:
            nodes = [node for node in map(self.cache.nodes.get, names) if node]
            for each in node_filters.filters:
                allows = each.allows
                nodes = [node for node in nodes if allows(node)]
            self.results.allowed = key, [node.name for node in nodes]
        return list(self.results.allowed[1])

    def _candidates(self, node_filters: NodeFilters) -> list[str]:
        """The nodes worth looking at: fewer than all, where a filter can list them."""
        lists = [names for each in node_filters.filters if (names := each.candidates(self.cache)) is not None]
        return min(lists, key=len) if lists else list(self.cache.nodes)
