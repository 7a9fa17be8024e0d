"""Allocation for a gang that uses devices which several nodes can reach."""

from collections.abc import Hashable
from dataclasses import dataclass

from tutti.fit.cache.nodes import reaches
from tutti.fit.devices.allocations import DeviceAllocations
from tutti.fit.devices.allocator import allocate
from tutti.fit.devices.claims import Choice, ResolvedClaim
from tutti.fit.devices.node_devices import NodeDevices, mask_of
from tutti.fit.filters.node_fit import NodeFit, own_wants
from tutti.fit.filters.pod_class import PodClass
from tutti.model.devices import Device
from tutti.model.nodes import Node


@dataclass(slots=True)
class _Entry:
    want: ResolvedClaim
    nodes: list[Node]
    choices: list[Choice]

    def reaches(self, device: Device) -> bool:
        nodes = {node.name: node for node in self.nodes}
        alone = len(nodes) == 1 or not device.kind.binds_to_node
        return alone and all(reaches(device.reach, node) for node in nodes.values())


class MultiNodeAllocator:
    """The devices of the pods placed so far, keyed by a shared claim's UID or by pod and claim number."""

    def __init__(self, room: NodeFit) -> None:
        self._room = room
        self._entries: dict[Hashable, _Entry] = {}
        self._ledger = DeviceAllocations()
        self._added: list[list[Hashable]] = []

    def choices(self, key: Hashable) -> list[Choice]:
        return self._entries[key].choices

    def add(self, form: PodClass, node: Node, *, rearrange: bool) -> bool:
        """Seat one more pod. With `rearrange`, earlier pods may be given other devices for its sake."""
        assignment = len(self._added)
        claims: list[tuple[Hashable, ResolvedClaim]] = [*form.shared]
        claims += [((assignment, number), want) for number, want in enumerate(own_wants(node, form))]
        new = [key for key, _ in claims if key not in self._entries]
        for key, want in claims:
            self._entries.setdefault(key, _Entry(want, [], [])).nodes.append(node)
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
                self._ledger.drop(str(key))

    def _rearrange(self) -> bool:
        self._room.budget.spend(10 * len(self._entries))
        nodes = {node.name: node for entry in self._entries.values() for node in entry.nodes}
        return self._solve(list(self._entries), list(nodes.values()), afresh=True)

    def _solve(self, keys: list[Hashable], nodes: list[Node], *, afresh: bool = False) -> bool:
        room, index = self._room, self._room.index
        spots = [index.spots[node.name] for node in nodes]
        shelf = index.shelf(spots[0]) if len(spots) == 1 else index.joint_shelf(spots)
        entries = [self._entries[key] for key in keys]
        for spot, node in zip(spots, nodes, strict=True):
            entries += [_Entry(want, [node], []) for want in room.promised(spot, node)]
        if not entries:
            return True
        ledgers = [*([] if room.idle else [index.ledger]), *([] if afresh else [self._ledger])]
        claims = [(entry.want, _reach(shelf, entry, everything=not afresh)) for entry in entries]
        found = allocate(shelf, shelf.use(*ledgers), claims, room.budget)
        for key, entry, picked in zip(keys, entries, found or (), strict=False):
            entry.choices = [
                (pick, shelf.ids[position], shelf.devices[position]) for pick, position in picked
            ]
            self._ledger.set(str(key), entry.want.allocation(entry.choices, entry.nodes[0].name, str(key)))
        return found is not None


def _reach(shelf: NodeDevices, entry: _Entry, *, everything: bool) -> int:
    return shelf.layout.everything if everything else mask_of(map(entry.reaches, shelf.devices))
