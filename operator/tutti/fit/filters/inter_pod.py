"""Rules between pods: affinity, anti-affinity and spread, against running pods and within the gang."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from tutti.fit.cache.nodes import NodeCache, Occupant
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import ANYWHERE, NodeFilters
from tutti.model.needs import PodTerm, Spread
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.selectors import LabelSelector, untolerated

NODE = ""
"""The topology key under which each node is a domain of its own."""


def domain(node: Node, key: str) -> str | None:
    return node.labels.get(key) if key else node.name


class Rule(ABC):
    """Pods `own` a rule if it is in their spec, and `match` it if its selector takes them in."""

    what: str
    keys: tuple[str, ...]
    selectors: tuple[LabelSelector, ...] = ()

    @abstractmethod
    def matches(self, pod: Pod) -> bool: ...

    @abstractmethod
    def load(self, room: NodeFit, priority: int) -> None:
        """Count the pods that are there."""

    @abstractmethod
    def allows(self, node: Node, owns: bool, matches: bool) -> bool: ...

    @abstractmethod
    def count(self, node: Node, owns: bool, matches: bool, change: int) -> None: ...

    @abstractmethod
    def standing(self, node: Node) -> Hashable:
        """All that the rule knows of a node's domain, other than its name."""


class ConstraintRef(NamedTuple):
    rule: Rule
    owns: bool
    matches: bool


def selects(index: NodeCache, namespace: str, term: PodTerm, pod: Pod) -> bool:
    if not term.selector.matches(pod.labels):
        return False
    if term.namespace_selector is None:
        return pod.namespace in (term.namespaces or (namespace,))
    return pod.namespace in term.namespaces or term.namespace_selector.matches(
        index.namespaces.get(pod.namespace, {})
    )


def _located(room: NodeFit, occupants: Iterable[Occupant], priority: float) -> Iterable[tuple[Pod, Node]]:
    """Nominees count only if their priority is at least the one given."""
    for occupant in () if room.idle else occupants:
        node = room.index.nodes.get(occupant.node)
        if node and (not occupant.nominee or occupant.pod.priority >= priority):
            yield occupant.pod, node


class PodAntiAffinity(Rule):
    what = "pod anti-affinity"

    def __init__(self, index: NodeCache, namespace: str, term: PodTerm, *, owned_here: bool = False) -> None:
        self.index, self.namespace, self.term = index, namespace, term
        self.keys, self.selectors = (term.topology_key,), (term.selector,)
        self.owners: Counter[str | None] = Counter()
        self.matched: Counter[str | None] = Counter()
        self.owned_here = owned_here

    def matches(self, pod: Pod) -> bool:
        return selects(self.index, self.namespace, self.term, pod)

    def load(self, room: NodeFit, priority: int) -> None:
        owners = self.index.repellers.get((self.namespace, self.term), {})
        for _, node in _located(room, owners.values(), priority):
            self.count(node, True, False, 1)
        for pod, node in (
            _located(room, self.index.selected(self.term.selector), priority) if self.owned_here else ()
        ):
            self.count(node, False, self.matches(pod), 1)

    def allows(self, node: Node, owns: bool, matches: bool) -> bool:
        value = node.labels.get(self.keys[0])
        return value is None or not (
            (owns and self.matched.get(value)) or (matches and self.owners.get(value))
        )

    def count(self, node: Node, owns: bool, matches: bool, change: int) -> None:
        value = node.labels.get(self.keys[0])
        self.owners[value] += change * owns
        self.matched[value] += change * matches

    def opponents(self, owns: bool, matches: bool) -> list[Pod]:
        """The pods that keep such a pod out of their domains."""
        owners = self.index.repellers.get((self.namespace, self.term), {}).values() if matches else ()
        selected = self.index.selected(self.term.selector) if owns else ()
        return [*(o.pod for o in owners), *(o.pod for o in selected if self.matches(o.pod))]

    def standing(self, node: Node) -> Hashable:
        value = node.labels.get(self.keys[0])
        return value is None or (self.owners[value], self.matched[value])


class PodAffinity(Rule):
    """All affinity terms of a pod: as in the scheduler, one other pod must match them all."""

    what = "pod affinity"

    def __init__(self, index: NodeCache, namespace: str, terms: tuple[PodTerm, ...]) -> None:
        self.index, self.namespace, self.terms = index, namespace, terms
        self.keys = tuple(dict.fromkeys(term.topology_key for term in terms))
        self.selectors = tuple(term.selector for term in terms)
        self.matched: Counter[tuple[str, str]] = Counter()
        self.total = 0
        self.founder: Node | None = None
        """Where a pod went that had nobody to follow, which the first of its kind may do."""

    def matches(self, pod: Pod) -> bool:
        return all(selects(self.index, self.namespace, term, pod) for term in self.terms)

    def load(self, room: NodeFit, priority: int) -> None:
        for pod, node in _located(room, self.index.selected(self.selectors[0]), float("inf")):
            self.count(node, False, self.matches(pod), 1)

    def allows(self, node: Node, owns: bool, matches: bool) -> bool:
        pairs = self._pairs(node)
        if owns:
            found = all(self.matched.get(pair) for pair in pairs) or (matches and not self.total)
            return found and len(pairs) == len(self.keys)
        # If this pod were bound first, and elsewhere, the founder would have to follow it.
        return self.founder is None or not pairs or pairs == self._pairs(self.founder)

    def count(self, node: Node, owns: bool, matches: bool, change: int) -> None:
        if matches:
            if owns and not self.total:
                self.founder = node
            for pair in self._pairs(node):
                self.matched[pair] += change
                self.total += change
            if not self.total:
                self.founder = None

    def standing(self, node: Node) -> Hashable:
        return tuple((key, self.matched[key, value]) for key, value in self._pairs(node))

    def _pairs(self, node: Node) -> list[tuple[str, str]]:
        return [(key, value) for key in self.keys if (value := domain(node, key)) is not None]


class Sharing(PodAffinity):
    """Pods that share a claim for a node's own devices or volume must all be on that node."""

    def __init__(self, index: NodeCache, what: str = "a shared claim") -> None:
        super().__init__(index, "", ())
        self.keys, self.what = (NODE,), what

    def matches(self, pod: Pod) -> bool:
        return False

    def load(self, room: NodeFit, priority: int) -> None:
        """The claim is unallocated, so no pod that runs has it."""


class TopologySpread(Rule):
    what = "topology spread"

    def __init__(self, namespace: str, spread: Spread, all_keys: tuple[str, ...], rules: NodeFilters) -> None:
        self.namespace, self.spread, self._all_keys, self._rules = namespace, spread, all_keys, rules
        self.keys, self.selectors = (spread.topology_key,), (spread.selector,)
        self.counts: dict[str, int] = {}
        self._levels: Counter[int] = Counter()
        self._eligible: Mapping[str, int] = {}

    def matches(self, pod: Pod) -> bool:
        selector = self.spread.selector
        return (
            pod.namespace == self.namespace and bool(selector.requirements) and selector.matches(pod.labels)
        )

    def load(self, room: NodeFit, priority: int) -> None:
        spread, rules = self.spread, self._rules
        scope = (
            NodeFilters(rules.pool, rules.selector, rules.affinity)
            if spread.honors_affinity
            else NodeFilters()
        )

        def counts(node: Node) -> bool:
            return (
                all(key in node.labels for key in self._all_keys)
                and scope.objection(node) in ("", "cordon", "taint")
                and not (spread.honors_taints and untolerated(node.taints, rules.tolerations))
            )

        key = ("spread", spread.honors_taints, self._all_keys, scope, rules.tolerations)
        self._eligible = room.as_idle().tally(key, ANYWHERE, lambda _, node: counts(node))
        self.counts = {room.index.nodes[name].labels[self.keys[0]]: 0 for name in self._eligible}
        self._levels = Counter(self.counts.values())
        for pod, node in _located(room, room.index.selected(spread.selector), float("inf")):
            self.count(node, False, self.matches(pod) and not pod.deleting, 1)

    @property
    def floored(self) -> bool:
        """With too few domains, the lowest count is taken to be zero."""
        return len(self.counts) < self.spread.min_domains or not self.counts

    def allows(self, node: Node, owns: bool, matches: bool) -> bool:
        value = node.labels.get(self.keys[0])
        if not owns or value is None:
            return not owns
        lowest = 0 if self.floored else min(self._levels)
        return self.counts.get(value, 0) + matches - lowest <= self.spread.max_skew

    def count(self, node: Node, owns: bool, matches: bool, change: int) -> None:
        if matches and node.name in self._eligible:
            value = node.labels[self.keys[0]]
            level = self.counts[value]
            self.counts[value] = level + change
            self._levels[level + change] += 1
            self._levels[level] -= 1
            if not self._levels[level]:
                del self._levels[level]

    def standing(self, node: Node) -> Hashable:
        return node.name in self._eligible, self.counts.get(node.labels.get(self.keys[0], ""))
