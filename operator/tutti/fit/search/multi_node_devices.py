"""Allocation for a gang that uses devices which several nodes can reach."""

from collections.abc import Hashable
from dataclasses import dataclass

from tutti.fit.cache.nodes import reaches
from tutti.fit.devices.allocations import DeviceAllocations
from tutti.fit.devices.allocator import allocate
from tutti.fit.devices.claims import Choice, ResolvedClaim
from tutti.fit.devices.node_devices import NodeDevices, mask_of
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass
from tutti.model.devices import Device
from tutti.model.nodes import Node


@dataclass(slots=True)
class _Entry:
    device_claim: ResolvedClaim
    nodes: list[Node]
    choices: list[Choice]

    def reaches(self, device: Device) -> bool:
        nodes = {node.name: node for node in self.nodes}
        alone = len(nodes) == 1 or not device.kind.binds_to_node
        return alone and all(reaches(device.reach, node) for node in nodes.values())


class MultiNodeAllocator:
    """The devices of the pods placed so far, keyed by a shared claim's UID or by pod and claim number."""

    def __init__(self, fit: NodeFit) -> None:
        self._fit = fit
        self._entries: dict[Hashable, _Entry] = {}
        self._allocations = DeviceAllocations()
        self._added: list[list[Hashable]] = []

    def choices(self, key: Hashable) -> list[Choice]:
        return self._entries[key].choices

    def add(self, pod_class: PodClass, node: Node, *, rearrange: bool) -> bool:
        """Allocate for one more pod; False if that fails. With `rearrange`, earlier pods may be given other
        devices for its sake."""
        assignment = len(self._added)
        claims: list[tuple[Hashable, ResolvedClaim]] = [*pod_class.shared]
        claims += [
            ((assignment, number), device_claim)
            for number, device_claim in enumerate(pod_class.own_claims(node))
        ]
        new = [key for key, _ in claims if key not in self._entries]
        for key, device_claim in claims:
            self._entries.setdefault(key, _Entry(device_claim, [], [])).nodes.append(node)
        self._added.append([key for key, _ in claims])
        entries = [self._entries[key] for key, _ in claims]
        done = False
        try:
            reachable = all(entry.reaches(device) for entry in entries for _, _, device in entry.choices)
            done = (reachable and self._solve(new, [node])) or (
                rearrange and assignment > 0 and self._rearrange()
            )
        finally:
            if not done:
                self.pop()
        return done

    def pop(self) -> None:
        for key in self._added.pop():
            self._entries[key].nodes.pop()
            if not self._entries[key].nodes:
                del self._entries[key]
                self._allocations.drop(str(key))

    def _rearrange(self) -> bool:
        self._fit.budget.spend(10 * len(self._entries))
        nodes = {node.name: node for entry in self._entries.values() for node in entry.nodes}
        return self._solve(list(self._entries), list(nodes.values()), afresh=True)

    def _solve(self, keys: list[Hashable], nodes: list[Node], *, afresh: bool = False) -> bool:
        fit, cache = self._fit, self._fit.cache
        node_infos = [cache.node_infos[node.name] for node in nodes]
        node_devices = (
            cache.node_devices(node_infos[0]) if len(node_infos) == 1 else cache.devices_of_nodes(node_infos)
        )
        entries = [self._entries[key] for key in keys]
        for info, node in zip(node_infos, nodes, strict=True):
            entries += [_Entry(device_claim, [node], []) for device_claim in fit.pending_claims(info, node)]
        if not entries:
            return True
        taken = [*([] if fit.idle else [cache.device_allocations]), *([] if afresh else [self._allocations])]
        claims = [
            (entry.device_claim, _reach(node_devices, entry, everything=not afresh)) for entry in entries
        ]
        found = allocate(node_devices, node_devices.usage(*taken), claims, fit.budget)
        for key, entry, chosen in zip(keys, entries, found or (), strict=False):
            entry.choices = [
                (request, node_devices.ids[position], node_devices.devices[position])
                for request, position in chosen
            ]
            self._allocations.set(
                str(key), entry.device_claim.allocation(entry.choices, entry.nodes[0].name, str(key))
            )
        return found is not None


def _reach(node_devices: NodeDevices, entry: _Entry, *, everything: bool) -> int:
    return node_devices.layout.everything if everything else mask_of(map(entry.reaches, node_devices.devices))
