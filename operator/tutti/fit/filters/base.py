"""The three interfaces of filtering: `NodeFilter`, `CountingFilter` and `Constraint`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from msgspec import Struct

from tutti.fit.cache.nodes import NodeCache, NodeInfo
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.model.selectors import LabelSelector

if TYPE_CHECKING:
    from tutti.fit.filters.node_fit import NodeFit
    from tutti.fit.filters.pod_class import PodClass, ResolvedPod

Load = Sequence[tuple["PodClass", int]]
"""The gang's own pods that are on a node so far: how many of each class."""
Signature = Callable[[NodeInfo, Node], Hashable]
ENOUGH_IN_TOTAL = "enough is free in total, but"


class Cause(NamedTuple):
    """Why a gang does not fit. The text completes "Only 4 of 8 pods fit: ..."."""

    reason: Reason
    text: str


class Filter(Struct, frozen=True, cache_hash=True):
    """What one kind of pod requires of a node. Results are cached under the filter's value."""

    @classmethod
    def for_pod(cls, pod: "ResolvedPod") -> Self | None:
        """The filter for this pod, or None if it has nothing to check: kube-scheduler's PreFilter."""
        raise NotImplementedError

    def describe(self) -> str:
        """A noun phrase for the funnel and for messages, such as "free host ports"."""
        raise NotImplementedError


class NodeFilter(Filter, frozen=True):
    """A filter whose verdict follows from the Node object alone, whatever runs there."""

    def allows(self, node: Node) -> bool:
        raise NotImplementedError

    def steps(self) -> int:
        """What `allows` costs on one node, in a budget's steps. 0 for a filter of ordinary size."""
        return 0

    def candidates(self, cache: NodeCache) -> list[str] | None:
        """A new list that has every allowed node, to spare a scan of all. None if it cannot say."""
        return None

    def describe_with_example(self, node: Node) -> str:
        """Like `describe`, given one of the nodes that the filter rules out."""
        return self.describe()


class CountingFilter(Filter, frozen=True):
    """A filter for something that pods use up. Whatever it reads must invalidate the node when it changes."""

    prove_cause: ClassVar[bool] = True
    """A message blames the filter only if the gang would fit without it. If False, `cause` alone decides."""

    def pods_that_fit(
        self, fit: "NodeFit", info: NodeInfo, node: Node, pod_class: "PodClass", load: Load, most: int
    ) -> int:
        """How many more pods of the class, up to `most`, the node can take beside the load."""
        raise NotImplementedError

    def signature(self, fit: "NodeFit", pod_classes: Sequence["PodClass"]) -> Signature:
        """A key that is equal for nodes which this filter treats alike, so that the search tries only one."""
        return lambda info, _: info.name

    def funnel_steps(self, pod_class: "PodClass") -> Iterator[tuple[str, "PodClass"]]:
        """The filter's lines in the funnel, each with the reduced class that tests it."""
        yield self.describe(), pod_class.counted_by(self)

    def cause(self, fit: "NodeFit", pod_class: "PodClass") -> Cause | None:
        """What to say if the filter is why a gang does not fit. None if it has nothing to say."""
        return Cause(Reason.INSUFFICIENT_CAPACITY, f"too few nodes with room have {self.describe()}")

    def failure(
        self, fit: "NodeFit", info: NodeInfo, node: Node, pod_class: "PodClass", load: Load, count: int
    ) -> str:
        """What the recheck says when `count` pods of the class no longer fit."""
        return f"node {node.name} no longer has {self.describe()}"

    @classmethod
    def across_nodes(cls, fit: "NodeFit", pods: Mapping[Self, int]) -> Mapping[Self, "Constraint"]:
        """Constraints for a supply that nodes share, given how many of a gang's pods have each filter."""
        return {}

    def in_load(self, load: Load) -> list[tuple[Self, int]]:
        """The load's filters of this type, each with its number of pods."""
        return [
            (each, count) for other, count in load for each in other.counting if isinstance(each, type(self))
        ]


class Constraint(ABC):
    """A condition across nodes, which keeps count as the search places and removes pods.

    A pod `owns` a constraint that it must satisfy, and `matches` one that counts it.
    """

    what: str
    keys: tuple[str, ...] = ()
    selectors: tuple[LabelSelector, ...] = ()
    only_forbids = False
    """Placing a pod never makes it allow more, so the order of placing does not matter."""

    def matches(self, pod: Pod) -> bool:
        """Whether the constraint's selectors match the pod."""
        return False

    @abstractmethod
    def load(self, fit: "NodeFit", priority: int) -> None:
        """Count the pods that are in the cluster already."""

    @abstractmethod
    def allows(self, node: Node, owns: bool, matches: bool) -> bool:
        """Whether one more such pod may go on the node."""

    @abstractmethod
    def count(self, node: Node, owns: bool, matches: bool, change: int) -> None:
        """Record that such a pod was placed on the node (1) or taken off it (-1)."""

    @abstractmethod
    def signature(self, node: Node) -> Hashable:
        """Equal for empty nodes that the constraint treats alike, given equal labels under `keys`."""

    def upper_bound(self, capacity: Mapping[str, int]) -> int:
        """At most how many more owners it allows, if each node could take as many as `capacity` says."""
        return sum(capacity.values())


class ConstraintRef(NamedTuple):
    """How one constraint concerns one kind of pod."""

    constraint: Constraint
    owns: bool
    matches: bool
