"""The nodes, the pods and devices on each, and a log of which nodes changed."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Set
from dataclasses import dataclass
from typing import TypeVar

from tutti.fit.devices.allocations import DeviceAllocations, Pool, PoolKey
from tutti.fit.devices.node_devices import DeviceUsage, NodeDevices
from tutti.model.claims import Allocation, DeviceId
from tutti.model.declared_features import OPTIONAL_NODE_OPERATIONS
from tutti.model.devices import Device, Reach, Slice
from tutti.model.needs import PodTerm
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.selectors import LabelSelector

K = TypeVar("K")

ANY_POD = "any pod"
_MOST_INDEXED_LABELS = 32
_MOST_PENDING_DEVICES = 256
_FEW_SLICES = 16


@dataclass(slots=True)
class Occupant:
    """A pod that counts against a node: bound, pinned, assumed or nominated."""

    key: str
    pod: Pod
    node: str
    nominee: bool = False
    """A foreign pod that is only nominated. It keeps off pods of its own priority or less."""


class NodeInfo:
    """A node's name and all that is on it. Pods and slices may name a node that is not known."""

    __slots__ = (
        "device_usage",
        "name",
        "node",
        "node_devices",
        "nominees",
        "occupants",
        "pools",
        "unbound",
        "used",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Node | None = None
        self.occupants: dict[str, Occupant] = {}
        self.nominees: dict[str, Occupant] = {}
        self.unbound: dict[str, Occupant] = {}
        """Occupants for which the scheduler may still have to make an extended-resource claim."""
        self.used: dict[str, int] = {}
        self.pools: tuple[PoolKey, ...] = ()
        self.node_devices: NodeDevices | None = None
        self.device_usage: tuple[DeviceUsage, int] | None = None


class ChangeLog:
    """Which nodes changed since a given stamp, so that cached results are redone for those alone."""

    def __init__(self) -> None:
        self.stamp = 0
        self._reset_at = 0
        self._stamps: dict[str, int] = {}

    def touch(self, name: str) -> None:
        self.stamp += 1
        self._stamps.pop(name, None)
        self._stamps[name] = self.stamp

    def reset(self) -> None:
        self.stamp += 1
        self._reset_at = self.stamp
        self._stamps.clear()

    def trim(self, nodes: int) -> None:
        if len(self._stamps) > 2 * nodes + 1000:
            self.reset()

    def since(self, stamp: int) -> list[str] | None:
        """The nodes that changed after `stamp`; None if any may have."""
        if stamp < self._reset_at:
            return None
        names = []
        for name, changed in reversed(self._stamps.items()):
            if changed <= stamp:
                break
            names.append(name)
        return names


class NodeCache:
    """Every NodeInfo, with indexes by label, anti-affinity term and volume. `AssumeCache` feeds it."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.node_infos: dict[str, NodeInfo] = {}
        self.occupants: dict[str, Occupant] = {}
        self.namespaces: dict[str, dict[str, str]] = {}
        self.anti_affinity_pods: dict[tuple[str, PodTerm], dict[str, Occupant]] = {}
        """The pods that have a required anti-affinity, by their namespace and the term."""
        self.unbound: dict[str, Occupant] = {}
        self.suspect: set[str] = set()
        self.out_of_service: set[str] = set()
        self.softly_tainted: set[str] = set()
        self.volume_users: dict[tuple[str, str], dict[str, Occupant]] = {}
        self.device_allocations = DeviceAllocations()
        self.changes = ChangeLog()
        self.hardware_changes = ChangeLog()
        """Only the changes that would matter if no pod ran."""
        self.multi_node_stamp = 0
        """Rises when the use of a device that several nodes share changes."""
        self._terms_by_label: dict[Hashable, dict[tuple[str, PodTerm], None]] = {}
        self._pools: dict[PoolKey, Pool] = {}
        self._multi_node_pools: dict[PoolKey, Pool] = {}
        self._multi_node_devices: NodeDevices | None = None
        self._changed_pools: set[PoolKey] = set()
        self._changed_devices: set[DeviceId] = set()
        self._changed_topologies: set[LabelSelector] = set()
        self._domains: dict[str, dict[str, list[str]]] = {}
        self._by_label: dict[str, dict[str, dict[str, Occupant]]] = {}

    def set_node(self, name: str, node: Node | None) -> None:
        info = self._info(name)
        if node is None or info.node is None or info.node.labels != node.labels:
            self._domains.clear()
            info.node_devices = info.device_usage = None
        elif info.node.declared_features != node.declared_features:
            info.node_devices = info.device_usage = None
        info.node = node
        (self.softly_tainted.add if node and node.soft_taints else self.softly_tainted.discard)(name)
        (self.suspect.add if node and node.suspect else self.suspect.discard)(name)
        (self.out_of_service.add if node and node.out_of_service else self.out_of_service.discard)(name)
        if node is None:
            self.nodes.pop(name, None)
        else:
            self.nodes[name] = node
        self.hardware_changes.touch(name)
        self._touch(info)
        self._read_devices(name)

    def set_slice(self, old: Slice | None, new: Slice | None) -> None:
        self.device_allocations.update_slice(old, new)
        self._changed_pools.update((piece.driver, piece.pool) for piece in (old, new) if piece)
        # A pool of many slices would be read again for each, so it is left to `refresh`.
        if new and new.reach and new.reach.node:
            key = (new.driver, new.pool)
            if new.slice_count == self.device_allocations.slice_count(key) <= _FEW_SLICES:
                self._changed_pools.remove(key)
                self._refresh_pool(key)
                self._read_devices(new.reach.node)

    def invalidate_pools(self, keys: Iterable[PoolKey]) -> None:
        """Have these pools read again: something other than their slices changed their devices."""
        self._changed_pools.update(keys)

    def set_allocation(self, key: str, allocation: Allocation | None) -> None:
        for changed in (self.device_allocations.allocations.get(key), allocation):
            self._changed_devices.update(changed.devices if changed else ())
        if allocation is None:
            self.device_allocations.drop(key)
        else:
            self.device_allocations.set(key, allocation)

    def catch_up(self) -> None:
        """Refresh if many allocations have changed, so that they are not all left to the next question."""
        if len(self._changed_devices) > _MOST_PENDING_DEVICES:
            self.refresh()

    def invalidate(self, names: Collection[str] | None = None) -> None:
        """Have these nodes, by default all, judged again: something else that a filter reads changed."""
        for log in (self.changes, self.hardware_changes):
            if names is None:
                log.reset()
            for name in names or ():
                log.touch(name)

    def invalidate_matching(self, topology: LabelSelector) -> None:
        """Like `invalidate`, for the nodes that have these labels at the next `refresh`."""
        self._changed_topologies.add(topology)

    def matching(self, selector: LabelSelector) -> list[str]:
        """The names of the nodes whose labels match."""
        listed = [
            self.domains(r.key).get(r.values[0], [])
            for r in selector.requirements
            if r.operator == "In" and len(r.values) == 1
        ]
        names = min(listed, key=len) if listed else list(self.nodes)
        return [name for name in names if selector.matches(self.nodes[name].labels)]

    def add(self, occupant: Occupant) -> None:
        self.occupants[occupant.key] = occupant
        self._account(occupant, 1)

    def remove(self, occupant: Occupant) -> None:
        del self.occupants[occupant.key]
        self._account(occupant, -1)

    def refresh(self) -> None:
        """Log the nodes that changes to slices, claims and storage concern. Call it before reading."""
        while self._changed_pools:
            self._refresh_pool(self._changed_pools.pop())
        if self._changed_devices:
            self._refresh_usage()
        while self._changed_topologies:
            self.invalidate(self.matching(self._changed_topologies.pop()))
        self.changes.trim(len(self.node_infos))
        self.hardware_changes.trim(len(self.node_infos))

    def node_devices(self, info: NodeInfo) -> NodeDevices:
        if info.node_devices is None:
            info.node_devices = self.devices_of_nodes([info])
        return info.node_devices

    def devices_of_nodes(self, node_infos: list[NodeInfo]) -> NodeDevices:
        """The devices that any of the nodes can reach."""
        by_pool: dict[PoolKey, list[Device]] = {}
        for info in node_infos:
            for key in info.pools:
                by_pool.setdefault(key, []).extend(self._pools[key].by_reach[Reach(info.name)])
        for key, pool in self._multi_node_pools.items():
            for reach in pool.multi_node_reaches:
                if any(info.node and reaches(reach, info.node) for info in node_infos):
                    by_pool.setdefault(key, []).extend(pool.by_reach[reach])

        def is_barred(device: Device) -> bool:
            nodes = (info.node for info in node_infos if info.node and reaches(device.reach, info.node))
            return any(OPTIONAL_NODE_OPERATIONS not in node.declared_features for node in nodes)

        return NodeDevices([(key, self._pools[key], by_pool[key]) for key in sorted(by_pool)], is_barred)

    def multi_node_devices(self) -> NodeDevices:
        """All devices that concern more than one node."""
        if self._multi_node_devices is None:
            self._multi_node_devices = NodeDevices(
                [
                    (
                        key,
                        pool,
                        [d for devices in pool.by_reach.values() for d in devices if pool.is_multi_node(d)],
                    )
                    for key, pool in sorted(self._multi_node_pools.items())
                ]
            )
        return self._multi_node_devices

    def device_usage(self, info: NodeInfo) -> DeviceUsage:
        if info.device_usage and not self._multi_node_pools:
            return info.device_usage[0]
        node_devices = self.node_devices(info)
        if info.device_usage is None or (
            node_devices.layout.multi_node and info.device_usage[1] != self.multi_node_stamp
        ):
            info.device_usage = (node_devices.usage(self.device_allocations), self.multi_node_stamp)
        return info.device_usage[0]

    def domains(self, key: str) -> dict[str, list[str]]:
        """The names of the nodes, by their value of a label."""
        if key not in self._domains:
            if len(self._domains) >= _MOST_INDEXED_LABELS:
                self._domains.clear()
            domains = self._domains[key] = {}
            for node in self.nodes.values():
                if key in node.labels:
                    domains.setdefault(node.labels[key], []).append(node.name)
        return self._domains[key]

    def selected(self, selector: LabelSelector) -> Iterator[Occupant]:
        """The occupants, of any namespace, that a selector matches."""
        candidates: Iterable[Occupant] = self.occupants.values()
        groups = [
            [by_value.get(value, {}) for value in dict.fromkeys(requirement.values)]
            for requirement in selector.requirements
            if requirement.operator == "In"
            for by_value in [self._labelled(requirement.key)]
        ]
        if groups:
            fewest = min(groups, key=lambda group: sum(map(len, group)))
            candidates = [occupant for members in fewest for occupant in members.values()]
        return (occupant for occupant in candidates if selector.matches(occupant.pod.labels))

    def index_for(self, pod: Pod) -> None:
        """Have the indexes ready that `selected` will need for the pod's rules, if they displace no other."""
        selectors = [term.selector for term in (*pod.needs.affinity[:1], *pod.needs.anti_affinity)]
        selectors += [spread.selector for spread in pod.needs.spread]
        for requirement in (each for selector in selectors for each in selector.requirements):
            if requirement.operator == "In" and len(self._by_label) < _MOST_INDEXED_LABELS:
                self._labelled(requirement.key)

    def anti_affinity_terms(self, labels: Set[Hashable]) -> list[tuple[str, PodTerm]]:
        """The keys of `anti_affinity_pods` that might match a pod with some of these labels."""
        present = (ANY_POD, *(self._terms_by_label.keys() & labels))
        return sorted({term for sign in present for term in self._terms_by_label.get(sign, ())}, key=repr)

    def _labelled(self, key: str) -> dict[str, dict[str, Occupant]]:
        if key not in self._by_label:
            if len(self._by_label) >= _MOST_INDEXED_LABELS:
                del self._by_label[next(iter(self._by_label))]
            by_value = self._by_label[key] = {}
            values = [occupant.pod.labels.get(key) for occupant in self.occupants.values()]
            for value, (name, occupant) in zip(values, self.occupants.items(), strict=True):
                if value in by_value:
                    by_value[value][name] = occupant
                elif value is not None:
                    by_value[value] = {name: occupant}
        return self._by_label[key]

    def _account(self, occupant: Occupant, sign: int) -> None:
        info, pod, needs = self._info(occupant.node), occupant.pod, occupant.pod.needs
        _mark(info.nominees if occupant.nominee else info.occupants, occupant, sign)
        if not occupant.nominee:
            used = info.used
            used["pods"] = used.get("pods", 0) + sign * UNIT
            for name, amount in needs.requests.items():
                used[name] = used.get(name, 0) + sign * amount
            if not pod.node or pod.extended_claim:
                _mark(info.unbound, occupant, sign)
        if not pod.node:
            _mark(self.unbound, occupant, sign)
        if needs.anti_affinity or needs.volumes:
            self._index_constraints(occupant, sign)
        for key, by_value in self._by_label.items():
            if key in pod.labels:
                _mark_in_group(by_value, pod.labels[key], occupant, sign)
        self._touch(info)

    def _index_constraints(self, occupant: Occupant, sign: int) -> None:
        pod = occupant.pod
        for term in dict.fromkeys(pod.needs.anti_affinity):
            key = (pod.namespace, term)
            _mark_in_group(self.anti_affinity_pods, key, occupant, sign)
            for label in required_labels(term.selector):
                terms = self._terms_by_label.setdefault(label, {})
                terms[key] = None
                if key not in self.anti_affinity_pods:
                    del terms[key]
                if not terms:
                    del self._terms_by_label[label]
        for volume in dict.fromkeys(pod.needs.volumes):
            if not (volume.ephemeral and pod.planned):
                _mark_in_group(
                    self.volume_users, (pod.namespace, volume.claim_name(pod.name)), occupant, sign
                )

    def _refresh_pool(self, key: PoolKey) -> None:
        old, new = self._pools.pop(key, Pool()), self.device_allocations.pool(key)
        if new.by_reach:
            self._pools[key] = new
        was_multi_node = self._multi_node_pools.pop(key, None) is not None
        if new.multi_node_reaches or (
            len(new.by_reach) > 1 and any(map(new.is_multi_node, new.devices.values()))
        ):
            self._multi_node_pools[key] = new
        if was_multi_node or key in self._multi_node_pools:
            self._multi_node_devices = None
            self.changes.reset()
            self.hardware_changes.reset()
            for info in self.node_infos.values():
                info.node_devices = info.device_usage = None
        for reach in {**old.by_reach, **new.by_reach}:
            if reach.node:
                info = self._info(reach.node)
                others = tuple(other for other in info.pools if other != key)
                info.pools = (*others, key) if reach in new.by_reach else others
                info.node_devices = info.device_usage = None
                self.hardware_changes.touch(info.name)
                self._touch(info)

    def _refresh_usage(self) -> None:
        changed: dict[str, NodeInfo] = {}
        for device_id in self._changed_devices:
            pool = self.device_allocations.pool(device_id[:2])
            device = pool.devices.get(device_id.device)
            if device and pool.is_multi_node(device):
                self.multi_node_stamp += 1
            if device and device.reach and (info := self.node_infos.get(device.reach.node)):
                changed[info.name] = info
        self._changed_devices.clear()
        for name, info in changed.items():
            info.device_usage = None
            self.changes.touch(name)
            self._read_devices(name)

    def _read_devices(self, name: str) -> None:
        """Read a node's devices as they change, or the first question would have to for every node."""
        # With pools that span nodes, a change elsewhere would undo the work.
        if not self._multi_node_pools and name in self.nodes and (info := self.node_infos[name]).pools:
            self.device_usage(info)

    def _info(self, name: str) -> NodeInfo:
        return self.node_infos.get(name) or self.node_infos.setdefault(name, NodeInfo(name))

    def _touch(self, info: NodeInfo) -> None:
        self.changes.touch(info.name)
        if not (info.node or info.occupants or info.nominees or info.pools):
            del self.node_infos[info.name]


def required_labels(selector: LabelSelector) -> list[Hashable]:
    """Labels, as key and value, of which any pod that matches has one."""
    listed = [requirement for requirement in selector.requirements if requirement.operator == "In"]
    return [(listed[0].key, value) for value in dict.fromkeys(listed[0].values)] if listed else [ANY_POD]


def reaches(reach: Reach | None, node: Node) -> bool:
    """Whether the node can use a device that has this reach."""
    if reach is None or reach.node:
        return reach is not None and reach.node == node.name
    return reach.selector is None or reach.selector.matches(node.name, node.labels)


def _mark(members: dict[str, Occupant], occupant: Occupant, sign: int) -> None:
    if sign > 0:
        members[occupant.key] = occupant
    else:
        del members[occupant.key]


def _mark_in_group(groups: dict[K, dict[str, Occupant]], key: K, occupant: Occupant, sign: int) -> None:
    _mark(groups.setdefault(key, {}), occupant, sign)
    if not groups[key]:
        del groups[key]
