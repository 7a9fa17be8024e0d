"""The nodes, the pods that take room on them, and a journal of which nodes changed."""

from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass
from typing import TypeVar

from tutti.fit.devices.allocations import DeviceAllocations, Pool, PoolKey
from tutti.fit.devices.node_devices import DeviceUsage, NodeDevices
from tutti.model.claims import Allocation, DeviceId
from tutti.model.devices import Device, Reach, Slice
from tutti.model.needs import HostPort, PodTerm
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.selectors import LabelSelector

K = TypeVar("K")

ANY_POD = "any pod"
_MOST_INDEXED_LABELS = 32
_MOST_PENDING_DEVICES = 100_000


@dataclass(slots=True)
class Occupant:
    key: str
    pod: Pod
    node: str
    nominee: bool = False
    """A foreign pod that is only nominated. It keeps off pods of its own priority or less."""


class NodeInfo:
    """A node's name and all that is on it. Pods and slices may name a node that is not known."""

    __slots__ = ("name", "node", "nominees", "occupants", "pools", "ports", "shelf", "unbound", "use", "used")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Node | None = None
        self.occupants: dict[str, Occupant] = {}
        self.nominees: dict[str, Occupant] = {}
        self.unbound: dict[str, Occupant] = {}
        """Occupants for which the scheduler may still have to make an extended-resource claim."""
        self.used: dict[str, int] = {}
        self.ports: list[HostPort] = []
        self.pools: tuple[PoolKey, ...] = ()
        self.shelf: NodeDevices | None = None
        self.use: tuple[DeviceUsage, int] | None = None


class Journal:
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
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.spots: dict[str, NodeInfo] = {}
        self.occupants: dict[str, Occupant] = {}
        self.namespaces: dict[str, dict[str, str]] = {}
        self.repellers: dict[tuple[str, PodTerm], dict[str, Occupant]] = {}
        """By namespace and anti-affinity term."""
        self.unbound: dict[str, Occupant] = {}
        self.softly_tainted: set[str] = set()
        self.volume_users: dict[tuple[str, str], dict[str, Occupant]] = {}
        self.ledger = DeviceAllocations()
        self.changes = Journal()
        self.hardware_changes = Journal()
        """Only what would matter if no pod ran."""
        self.wide_stamp = 0
        """Rises when the use of a device that several nodes share changes."""
        self._terms_by_sign: dict[Hashable, dict[tuple[str, PodTerm], None]] = {}
        self._pools: dict[PoolKey, Pool] = {}
        self._wide_pools: dict[PoolKey, Pool] = {}
        self._wide_shelf: NodeDevices | None = None
        self._changed_pools: set[PoolKey] = set()
        self._changed_devices: set[DeviceId] = set()
        self._domains: dict[str, dict[str, list[str]]] = {}
        self._by_label: dict[str, dict[str, dict[str, Occupant]]] = {}

    def set_node(self, name: str, node: Node | None) -> None:
        spot = self._spot(name)
        if node is None or spot.node is None or spot.node.labels != node.labels:
            self._domains.clear()
            spot.shelf = spot.use = None
        spot.node = node
        (self.softly_tainted.add if node and node.soft_taints else self.softly_tainted.discard)(name)
        if node is None:
            self.nodes.pop(name, None)
        else:
            self.nodes[name] = node
        self.hardware_changes.touch(name)
        self._touch(spot)

    def set_slice(self, old: Slice | None, new: Slice | None) -> None:
        self.ledger.update_slice(old, new)
        self._changed_pools.update((piece.driver, piece.pool) for piece in (old, new) if piece)

    def set_allocation(self, key: str, allocation: Allocation | None) -> None:
        for changed in (self.ledger.allocations.get(key), allocation):
            self._changed_devices.update(changed.devices if changed else ())
        if allocation is None:
            self.ledger.drop(key)
        else:
            self.ledger.set(key, allocation)
        if len(self._changed_devices) > _MOST_PENDING_DEVICES:
            self.settle()

    def add(self, occupant: Occupant) -> None:
        self.occupants[occupant.key] = occupant
        self._enter(occupant, 1)

    def remove(self, occupant: Occupant) -> None:
        del self.occupants[occupant.key]
        self._enter(occupant, -1)

    def settle(self) -> None:
        """Work out which nodes the changes to slices and claims concern. Call it before reading shelves."""
        while self._changed_pools:
            self._settle_pool(self._changed_pools.pop())
        for device_id in self._changed_devices:
            pool = self.ledger.pool(device_id[:2])
            device = pool.devices.get(device_id.device)
            if device and pool.is_wide(device):
                self.wide_stamp += 1
            if device and device.reach and (spot := self.spots.get(device.reach.node)):
                spot.use = None
                self.changes.touch(spot.name)
        self._changed_devices.clear()
        self.changes.trim(len(self.spots))
        self.hardware_changes.trim(len(self.spots))

    def shelf(self, spot: NodeInfo) -> NodeDevices:
        if spot.shelf is None:
            spot.shelf = self.joint_shelf([spot])
        return spot.shelf

    def joint_shelf(self, spots: list[NodeInfo]) -> NodeDevices:
        """The devices that any of the nodes can reach."""
        stock: dict[PoolKey, list[Device]] = {}
        for spot in spots:
            for key in spot.pools:
                stock.setdefault(key, []).extend(self._pools[key].by_reach[Reach(spot.name)])
        for key, pool in self._wide_pools.items():
            for reach in pool.roaming:
                if any(spot.node and reaches(reach, spot.node) for spot in spots):
                    stock.setdefault(key, []).extend(pool.by_reach[reach])
        return NodeDevices([(key, self._pools[key], stock[key]) for key in sorted(stock)])

    def wide_shelf(self) -> NodeDevices:
        """All devices that concern more than one node."""
        if self._wide_shelf is None:
            self._wide_shelf = NodeDevices(
                [
                    (key, pool, [d for devices in pool.by_reach.values() for d in devices if pool.is_wide(d)])
                    for key, pool in sorted(self._wide_pools.items())
                ]
            )
        return self._wide_shelf

    def use(self, spot: NodeInfo) -> DeviceUsage:
        shelf = self.shelf(spot)
        if spot.use is None or (shelf.layout.wide and spot.use[1] != self.wide_stamp):
            spot.use = (shelf.use(self.ledger), self.wide_stamp)
        return spot.use[0]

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

    def repelling(self, labels: Set[Hashable]) -> list[tuple[str, PodTerm]]:
        """The keys of `repellers` that might match a pod with some of these labels."""
        present = (ANY_POD, *(self._terms_by_sign.keys() & labels))
        return sorted({term for sign in present for term in self._terms_by_sign.get(sign, ())}, key=repr)

    def _labelled(self, key: str) -> dict[str, dict[str, Occupant]]:
        if key not in self._by_label:
            if len(self._by_label) >= _MOST_INDEXED_LABELS:
                del self._by_label[next(iter(self._by_label))]
            by_value = self._by_label[key] = {}
            for occupant in self.occupants.values():
                if key in occupant.pod.labels:
                    by_value.setdefault(occupant.pod.labels[key], {})[occupant.key] = occupant
        return self._by_label[key]

    def _enter(self, occupant: Occupant, sign: int) -> None:
        spot, pod, needs = self._spot(occupant.node), occupant.pod, occupant.pod.needs
        _mark(spot.nominees if occupant.nominee else spot.occupants, occupant, sign)
        if not occupant.nominee:
            used = spot.used
            used["pods"] = used.get("pods", 0) + sign * UNIT
            for name, amount in needs.requests.items():
                used[name] = used.get(name, 0) + sign * amount
            for port in needs.ports:
                (spot.ports.append if sign > 0 else spot.ports.remove)(port)
            if not pod.node or pod.extended_claim:
                _mark(spot.unbound, occupant, sign)
        if not pod.node:
            _mark(self.unbound, occupant, sign)
        if needs.anti_affinity or needs.volumes:
            self._enter_rules(occupant, sign)
        for key, by_value in self._by_label.items():
            if key in pod.labels:
                _file(by_value, pod.labels[key], occupant, sign)
        self._touch(spot)

    def _enter_rules(self, occupant: Occupant, sign: int) -> None:
        pod = occupant.pod
        for term in dict.fromkeys(pod.needs.anti_affinity):
            key = (pod.namespace, term)
            _file(self.repellers, key, occupant, sign)
            for label in signs(term.selector):
                terms = self._terms_by_sign.setdefault(label, {})
                terms[key] = None
                if key not in self.repellers:
                    del terms[key]
                if not terms:
                    del self._terms_by_sign[label]
        for volume in dict.fromkeys(pod.needs.volumes):
            if not volume.ephemeral:
                _file(self.volume_users, (pod.namespace, volume.name), occupant, sign)

    def _settle_pool(self, key: PoolKey) -> None:
        old, new = self._pools.pop(key, Pool()), self.ledger.pool(key)
        if new.by_reach:
            self._pools[key] = new
        was_wide = self._wide_pools.pop(key, None) is not None
        if new.roaming or (len(new.by_reach) > 1 and any(map(new.is_wide, new.devices.values()))):
            self._wide_pools[key] = new
        if was_wide or key in self._wide_pools:
            self._wide_shelf = None
            self.changes.reset()
            self.hardware_changes.reset()
            for spot in self.spots.values():
                spot.shelf = spot.use = None
        for reach in {**old.by_reach, **new.by_reach}:
            if reach.node:
                spot = self._spot(reach.node)
                others = tuple(other for other in spot.pools if other != key)
                spot.pools = (*others, key) if reach in new.by_reach else others
                spot.shelf = spot.use = None
                self.hardware_changes.touch(spot.name)
                self._touch(spot)

    def _spot(self, name: str) -> NodeInfo:
        return self.spots.get(name) or self.spots.setdefault(name, NodeInfo(name))

    def _touch(self, spot: NodeInfo) -> None:
        self.changes.touch(spot.name)
        if not (spot.node or spot.occupants or spot.nominees or spot.pools):
            del self.spots[spot.name]


def signs(selector: LabelSelector) -> list[Hashable]:
    """Labels, as key and value, of which any pod that matches has one."""
    listed = [requirement for requirement in selector.requirements if requirement.operator == "In"]
    return [(listed[0].key, value) for value in dict.fromkeys(listed[0].values)] if listed else [ANY_POD]


def reaches(reach: Reach | None, node: Node) -> bool:
    if reach is None or reach.node:
        return reach is not None and reach.node == node.name
    return reach.selector is None or reach.selector.matches(node.name, node.labels)


def _mark(members: dict[str, Occupant], occupant: Occupant, sign: int) -> None:
    if sign > 0:
        members[occupant.key] = occupant
    else:
        del members[occupant.key]


def _file(groups: dict[K, dict[str, Occupant]], key: K, occupant: Occupant, sign: int) -> None:
    _mark(groups.setdefault(key, {}), occupant, sign)
    if not groups[key]:
        del groups[key]
