"""A larger cluster: further nodes like those that it has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from tutti.fit.demand import Demand
from tutti.model import names
from tutti.model.devices import Device, Reach, Slice
from tutti.model.nodes import Node
from tutti.policy.explaining.what_if import Change


@dataclass(frozen=True)
class NodeTemplate:
    """A node to copy, with the ResourceSlices of the devices that only it has."""

    node: Node
    slices: tuple[Slice, ...]

    def name(self, number: int) -> str:
        return f"{self.node.name}+{number}"

    def copies(self, count: int) -> Change:
        return [(None, value) for number in range(count) for value in self._copy(self.name(number))]

    def _copy(self, name: str) -> Iterator[Node | Slice]:
        def moved(device: Device) -> Device:
            identity = tuple((k, f"{v}@{name}" if isinstance(v, str) else v) for k, v in device.identity)
            return replace(device, reach=Reach(name), identity=identity)

        yield replace(self.node, name=name, labels=self.node.labels | {names.HOSTNAME: name})
        for each in self.slices:
            devices = tuple(map(moved, each.devices))
            yield replace(each, name=f"{each.name}@{name}", pool=f"{each.pool}@{name}", devices=devices)


def node_templates(nodes: Mapping[str, Node], slices: Iterable[Slice], demand: Demand) -> list[NodeTemplate]:
    """One template for each kind of node that the demand can tell apart, the commonest first."""
    own = _slices_by_node(slices)
    shapes = {pod.needs for pod in demand.pods}
    kinds: defaultdict[object, list[NodeTemplate]] = defaultdict(list)
    for name, node in sorted(nodes.items()):
        if node.cordoned or not node.ready or not demand.pool.items() <= node.labels.items():
            continue
        selected = frozenset(
            needs
            for needs in shapes
            if needs.node_selector.matches(node.labels)
            and (needs.node_affinity is None or needs.node_affinity.matches(name, node.labels))
        )
        devices = Counter(device.kind for each in own[name] for device in each.devices)
        # Memory differs a little between nodes of one type.
        allocatable = {key: amount for key, amount in node.allocatable.items() if key == "cpu" or "/" in key}
        kind = (selected, node.taints, frozenset(allocatable.items()), frozenset(devices.items()))
        if selected:
            kinds[kind, node.labels.get(demand.segment_topology or demand.required_topology)].append(
                NodeTemplate(node, tuple(own[name]))
            )
    return [alike[0] for alike in sorted(kinds.values(), key=len, reverse=True)]


def _slices_by_node(slices: Iterable[Slice]) -> defaultdict[str, list[Slice]]:
    pools: defaultdict[tuple[str, str], list[Slice]] = defaultdict(list)
    for each in slices:
        pools[each.driver, each.pool].append(each)
    own: defaultdict[str, list[Slice]] = defaultdict(list)
    for parts in pools.values():
        places = {device.reach.node if device.reach else "" for each in parts for device in each.devices}
        if len(places) == 1:
            own[places.pop()] += parts
    return own
