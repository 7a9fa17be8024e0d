"""What is free on each node, coarsely, so that like nodes share one state."""

from collections.abc import Hashable, Sequence

from msgspec import Struct

from tutti.fit.cache.nodes import NodeCache, NodeInfo
from tutti.fit.devices.node_devices import DeviceUsage, bits
from tutti.fit.scoring.pod_mix import NodeChoice, PodKind, rounded
from tutti.model.devices import Device, DeviceKind
from tutti.model.gpu_models import is_gpu, is_gpu_resource
from tutti.model.nodes import Node
from tutti.model.quantity import UNIT

_MOST_PLUGIN_GPUS = 64
_MOST_REMEMBERED = 20_000

Source = str | DeviceKind
"""A device plugin's resource, or a kind of DRA device."""


class NodeGpus(Struct, frozen=True, cache_hash=True):
    free: tuple[tuple[Source, int], ...]
    """Each GPU that has room, with the thousandths of it that are free. The fullest comes first."""
    total: int
    chosen_by: frozenset[NodeChoice]

    @property
    def are_idle(self) -> bool:
        return len(self.free) == self.total > 0 and self.free[0][1] == UNIT


class NodeState(Struct, frozen=True, cache_hash=True, gc=False):
    cpu: int
    memory: int
    gpus: NodeGpus


class NodeStates(dict[str, NodeState]):
    """By node name. A node is read when it is first looked up, and again after it has changed."""

    def __init__(self, cache: NodeCache) -> None:
        self.examples: dict[DeviceKind, Device] = {}
        self._cache, self._stamp = cache, -1
        self._choices, self._with_dra = frozenset[NodeChoice](), False
        self._label_keys: tuple[str, ...] = ()
        self._states: dict[NodeState, NodeState] = {}
        self._gpus: dict[NodeGpus, NodeGpus] = {}
        self._gpus_by_inputs: dict[Hashable, NodeGpus] = {}
        self._chosen: dict[Hashable, frozenset[NodeChoice]] = {}
        self._subsets: dict[frozenset[NodeChoice], frozenset[NodeChoice]] = {}

    def refresh(self, kinds: Sequence[PodKind]) -> None:
        """Drop the states that are out of date, or that lack what these kinds ask about."""
        choices, with_dra = frozenset(kind.nodes for kind in kinds), any(kind.need.request for kind in kinds)
        changed, self._stamp = self._cache.changes.since(self._stamp), self._cache.changes.stamp
        is_full = len(self._states) + len(self._gpus_by_inputs) + len(self._chosen) > _MOST_REMEMBERED
        if changed is None or is_full or (choices, with_dra) != (self._choices, self._with_dra):
            self._choices, self._with_dra = choices, with_dra
            self._label_keys = tuple({key for each in choices for key in each.label_keys()})
            for known in (self, self.examples, self._states, self._gpus, self._gpus_by_inputs):
                known.clear()
            self._chosen, self._subsets = {}, {}
        for name in changed if changed and self else ():
            self.pop(name, None)

    def __missing__(self, name: str) -> NodeState:
        info = self._cache.node_infos[name]
        node, used = info.node, info.used
        assert node is not None
        offered = node.allocatable
        usage = self._cache.device_usage(info) if self._with_dra and info.pools else None
        # What the GPUs follow from, as a flat key: this runs for every node after a start.
        inputs: list[Hashable] = [usage, self._chosen_by(node)]
        for resource in offered:
            if "/" in resource and is_gpu_resource(resource):
                inputs += resource, offered[resource], used.get(resource, 0)
        if (gpus := self._gpus_by_inputs.get(key := tuple(inputs))) is None:
            gpus = self._gpus_by_inputs[key] = self._read_gpus(info, node, usage)
        cpu = memory = 0
        if gpus.free:
            cpu = rounded(offered.get("cpu", 0) - used.get("cpu", 0), 4)
            memory = rounded(offered.get("memory", 0) - used.get("memory", 0), 4)
        state = NodeState(cpu if cpu > 0 else 0, memory if memory > 0 else 0, gpus)
        state = self[name] = self._states.setdefault(state, state)
        return state

    def _read_gpus(self, info: NodeInfo, node: Node, usage: DeviceUsage | None) -> NodeGpus:
        free, total = self._free_devices(info, usage) if usage else ([], 0)
        for name, offered in node.allocatable.items():
            if offered and is_gpu_resource(name):
                free += [(name, UNIT)] * min((offered - info.used.get(name, 0)) // UNIT, _MOST_PLUGIN_GPUS)
                total += min(offered // UNIT, _MOST_PLUGIN_GPUS)
        gpus = NodeGpus(in_order(free), total, self._chosen_by(node))
        return self._gpus.setdefault(gpus, gpus)

    def _chosen_by(self, node: Node) -> frozenset[NodeChoice]:
        values = tuple(map(node.labels.get, self._label_keys))
        if (chosen := self._chosen.get(values)) is None:
            chosen = frozenset(each for each in self._choices if each.matches(node))
            chosen = self._chosen[values] = self._subsets.setdefault(chosen, chosen)
        return chosen

    def _free_devices(self, info: NodeInfo, usage: DeviceUsage) -> tuple[list[tuple[Source, int]], int]:
        """The node's own DRA GPUs that are not taken, and how many it has. Partitions are left out."""
        layout, devices = usage.layout, self._cache.node_devices(info).devices
        whole = layout.everything & ~layout.countered & ~layout.multi_node
        own = [position for position in bits(whole) if is_gpu(devices[position].kind)]
        free: list[tuple[Source, int]] = []
        for position in (position for position in own if not usage.taken >> position & 1):
            kind = devices[position].kind
            self.examples.setdefault(kind, devices[position])
            left = (
                UNIT * (capacity.value - usage.consumed[position, name]) // capacity.value
                for name, capacity in kind.capacity.items()
                if capacity.value and (position, name) in usage.consumed
            )
            free.append((kind, min(left, default=UNIT)))
        return free, len(own)


def in_order(gpus: Sequence[tuple[Source, int]]) -> tuple[tuple[Source, int], ...]:
    return tuple(sorted([gpu for gpu in gpus if gpu[1] > 0], key=lambda gpu: gpu[1]))
