"""Which nodes the sandbox's autoscaler adds for some pods. Like a real one, it takes the pods one by one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tutti.fit.demand import Demand, Placed
from tutti.fit.simulator import Simulator
from tutti.model.devices import Slice
from tutti.model.fleet.objects import node_objects
from tutti.model.fleet.spec import Pool
from tutti.model.nodes import Node
from tutti.model.pods import Pod


class NewNode(NamedTuple):
    pool: Pool
    number: int

    @property
    def name(self) -> str:
        return f"{self.pool.name}-{self.number}"


class ScaleUp:
    """One round's simulation, in which the nodes that are on their way have come with all their devices."""

    def __init__(
        self,
        values: Iterable[object],
        pools: Sequence[Pool],
        coming: Iterable[NewNode],
        features: Sequence[str],
    ) -> None:
        self._simulator, self._pools, self._features = Simulator(), pools, features
        whole = {(type(each), each.name): each for node in coming for each in self._values(node)}
        for value in values:
            if not isinstance(value, Node | Slice) or (type(value), value.name) not in whole:
                self._simulator.update(None, value)
        for each in whole.values():
            self._simulator.update(None, each)
        self.added: list[NewNode] = []
        self.needed: set[str] = set()
        """The nodes on which pods were placed."""

    def place_all(self, pods: Sequence[Pod], *, grow: bool = True) -> bool:
        """Place all of the pods or none, adding nodes where they may `grow`."""
        before, nodes = len(self.added), list[str]()
        for pod in pods:
            if not (node := self._place(pod) or (grow and self._place_on_new_node(pod))):
                for placed in pods[: len(nodes)]:
                    self._simulator.forget(placed.uid)
                while len(self.added) > before:
                    self._remove(self.added.pop())
                return False
            nodes.append(node)
        self.needed.update(nodes)
        return True

    def _place(self, pod: Pod) -> str:
        answer = self._simulator.place(Demand((pod,), 1))
        if not isinstance(answer, Placed):
            return ""
        self._simulator.assume(pod.uid, answer.assignments)
        return answer.assignments[0].node

    def _place_on_new_node(self, pod: Pod) -> str:
        for candidate in self._candidates():
            for value in self._values(candidate):
                self._simulator.update(None, value)
            if node := self._place(pod):
                self.added.append(candidate)
                return node
            self._remove(candidate)
        return ""

    def _candidates(self) -> Iterator[NewNode]:
        """The first free place in each rack of each pool."""
        for pool in self._pools:
            size = pool.nodes_per_rack or pool.max_nodes
            for first in range(0, pool.max_nodes, size):
                rack = (NewNode(pool, number) for number in range(first, min(first + size, pool.max_nodes)))
                if free := next((each for each in rack if each.name not in self._simulator.nodes), None):
                    yield free

    def _remove(self, node: NewNode) -> None:
        for value in self._values(node):
            self._simulator.update(value, None)

    def _values(self, new: NewNode) -> list[Node | Slice]:
        node, *slices = node_objects(new.pool, new.number, self._features)
        return [Node.from_json(node), *map(Slice.from_json, slices)]
