"""Constraints between pods, against those in the cluster and within the gang: kube-scheduler's
InterPodAffinity and PodTopologySpread."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from tutti.fit.cache.nodes import NodeCache, Occupant, required_labels
from tutti.fit.demand import Invalid
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.filters.base import Constraint, ConstraintRef, CountingFilter
from tutti.fit.filters.node_affinity import NodeAffinity
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.node_selector import NodeLabels
from tutti.fit.filters.pod_class import ANYWHERE, MAX_SHAPES, Member, NodeFilters, PodClass, PodsByClass
from tutti.fit.filters.queue_pool import QueuePool
from tutti.model.needs import PodTerm, Spread
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.selectors import Toleration, untolerated

NODE = ""
"""The topology key under which each node is a domain of its own."""


def domain(node: Node, key: str) -> str | None:
    return node.labels.get(key) if key else node.name


def selects(cache: NodeCache, namespace: str, term: PodTerm, pod: Pod) -> bool:
    """Whether a term of a pod in `namespace` matches `pod`."""
    if not term.selector.matches(pod.labels):
        return False
    if term.namespace_selector is None:
        return pod.namespace in (term.namespaces or (namespace,))
    return pod.namespace in term.namespaces or term.namespace_selector.matches(
        cache.namespaces.get(pod.namespace, {})
    )


def _located(fit: NodeFit, occupants: Iterable[Occupant], priority: float) -> Iterable[tuple[Pod, Node]]:
    """The occupants with their nodes. Nominated pods count only if they have at least this priority."""
    for occupant in () if fit.idle else occupants:
        node = fit.cache.nodes.get(occupant.node)
        if node and (not occupant.nominee or occupant.pod.priority >= priority):
            yield occupant.pod, node


class PodAntiAffinity(Constraint):
    what = "pod anti-affinity"
    only_forbids = True

    def __init__(self, cache: NodeCache, namespace: str, term: PodTerm, *, owned_here: bool = False) -> None:
        self.cache, self.namespace, self.term = cache, namespace, term
        self.keys, self.selectors = (term.topology_key,), (term.selector,)
        self.owners: Counter[str | None] = Counter()
        self.matched: Counter[str | None] = Counter()
        self.owned_here = owned_here

    def matches(self, pod: Pod) -> bool:
        return selects(self.cache, self.namespace, self.term, pod)

    def load(self, fit: NodeFit, priority: int) -> None:
        owners = self.cache.anti_affinity_pods.get((self.namespace, self.term), {})
        for _, node in _located(fit, owners.values(), priority):
            self.count(node, True, False, 1)
        for pod, node in (
            _located(fit, self.cache.selected(self.term.selector), priority) if self.owned_here else ()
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

    def conflicting_pods(self, owns: bool, matches: bool) -> list[Pod]:
        """The pods that keep such a pod out of their domains."""
        owners = (
            self.cache.anti_affinity_pods.get((self.namespace, self.term), {}).values() if matches else ()
        )
        selected = self.cache.selected(self.term.selector) if owns else ()
        return [*(o.pod for o in owners), *(o.pod for o in selected if self.matches(o.pod))]

    def signature(self, node: Node) -> Hashable:
        value = node.labels.get(self.keys[0])
        return value is None or (self.owners[value], self.matched[value])


class PodAffinity(Constraint):
    """All affinity terms of a pod: as in the scheduler, one other pod must match them all."""

    what = "pod affinity"

    def __init__(self, cache: NodeCache, namespace: str, terms: tuple[PodTerm, ...]) -> None:
        self.cache, self.namespace, self.terms = cache, namespace, terms
        self.keys = tuple(dict.fromkeys(term.topology_key for term in terms))
        self.selectors = tuple(term.selector for term in terms)
        self.matched: Counter[tuple[str, str]] = Counter()
        self.total = 0
        self.first_node: Node | None = None
        """The node of the first pod, which may go anywhere if it matches its own terms and no other does."""

    def matches(self, pod: Pod) -> bool:
        return all(selects(self.cache, self.namespace, term, pod) for term in self.terms)

    def load(self, fit: NodeFit, priority: int) -> None:
        for pod, node in _located(fit, self.cache.selected(self.selectors[0]), float("inf")):
            self.count(node, False, self.matches(pod), 1)

    def allows(self, node: Node, owns: bool, matches: bool) -> bool:
        pairs = self._pairs(node)
        if owns:
            found = all(self.matched.get(pair) for pair in pairs) or (matches and not self.total)
            return found and len(pairs) == len(self.keys)
        # If this pod were bound earlier, and elsewhere, the first pod would have to follow it.
        return self.first_node is None or not pairs or pairs == self._pairs(self.first_node)

    def count(self, node: Node, owns: bool, matches: bool, change: int) -> None:
        if matches:
            if owns and not self.total:
                self.first_node = node
            for pair in self._pairs(node):
                self.matched[pair] += change
                self.total += change
            if not self.total:
                self.first_node = None

    def signature(self, node: Node) -> Hashable:
        return tuple((key, self.matched[key, value]) for key, value in self._pairs(node))

    def _pairs(self, node: Node) -> list[tuple[str, str]]:
        return [(key, value) for key in self.keys if (value := domain(node, key)) is not None]


class SameNode(PodAffinity):
    """Pods that share a claim for a node's own devices or volume must all be on that node."""

    def __init__(self, cache: NodeCache, what: str = "a shared claim") -> None:
        super().__init__(cache, "", ())
        self.keys, self.what = (NODE,), what

    def matches(self, pod: Pod) -> bool:
        return False

    def load(self, fit: NodeFit, priority: int) -> None:
        """The claim is unallocated, so no pod that runs has it."""


class TopologySpread(Constraint):
    what = "topology spread"

    def __init__(
        self,
        namespace: str,
        spread: Spread,
        all_keys: tuple[str, ...],
        scope: NodeFilters,
        tolerations: tuple[Toleration, ...],
    ) -> None:
        self.namespace, self.spread, self._all_keys = namespace, spread, all_keys
        self._scope, self._tolerations = scope if spread.honors_affinity else ANYWHERE, tolerations
        self.keys, self.selectors = (spread.topology_key,), (spread.selector,)
        self.counts: dict[str, int] = {}
        self._levels: Counter[int] = Counter()
        self._eligible: Mapping[str, int] = {}

    def matches(self, pod: Pod) -> bool:
        selector = self.spread.selector
        return (
            pod.namespace == self.namespace and bool(selector.requirements) and selector.matches(pod.labels)
        )

    def load(self, fit: NodeFit, priority: int) -> None:
        spread, scope = self.spread, self._scope

        def counts(node: Node) -> bool:
            return (
                all(key in node.labels for key in self._all_keys)
                and scope.first_failure(node) is None
                and not (spread.honors_taints and untolerated(node.taints, self._tolerations))
            )

        key = ("spread", spread.honors_taints, self._all_keys, scope, self._tolerations)
        self._eligible = fit.as_idle().per_node(key, ANYWHERE, lambda _, node: counts(node))
        self.counts = {fit.cache.nodes[name].labels[self.keys[0]]: 0 for name in self._eligible}
        self._levels = Counter(self.counts.values())
        for pod, node in _located(fit, fit.cache.selected(spread.selector), float("inf")):
            self.count(node, False, self.matches(pod) and not pod.deleting, 1)

    @property
    def floored(self) -> bool:
        """Whether there are fewer domains than `minDomains`, so that the lowest count is taken to be zero."""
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

    def signature(self, node: Node) -> Hashable:
        return node.name in self._eligible, self.counts.get(node.labels.get(self.keys[0], ""))


class PodSet(NamedTuple):
    """Pods of one class and role that no constraint tells apart."""

    pod_class: PodClass
    role: str
    members: list[Member]
    refs: list[ConstraintRef]


class InterPodConstraints:
    """Finds and loads the constraints that bear on a gang, and splits its pods into `pod_sets` by them."""

    def __init__(self, fit: NodeFit, by_class: PodsByClass, *, spread: bool = True) -> None:
        self._fit, self._spread, cache = fit, spread, fit.cache
        self._constraints: dict[Hashable, Constraint] = {}
        self._owned: dict[Hashable, frozenset[Constraint]] = {}
        self._matched: dict[Hashable, frozenset[Constraint]] = {}
        for pod_class, pod in by_class.constrained_pods:
            self._own(pod_class, pod)
        for namespace, term in (
            cache.anti_affinity_terms(by_class.labels) if cache.anti_affinity_pods and not fit.idle else ()
        ):
            self._constraints.setdefault((namespace, term), PodAntiAffinity(cache, namespace, term))
        self._read = {
            r.key
            for constraint in self._constraints.values()
            for s in constraint.selectors
            for r in s.requirements
        }
        same_node: dict[str, ConstraintRef] = {}
        across_nodes = _of_filters(fit, by_class)
        self.pod_sets: list[PodSet] = []
        for (pod_class, role), members in by_class.groups.items():
            local = [
                uid
                for uid, device_claim in pod_class.shared
                if device_claim.requests and not fit.is_multi_node(device_claim)
            ]
            shared = [same_node.setdefault(uid, ConstraintRef(SameNode(cache), True, True)) for uid in local]
            for name in pod_class.shared_volumes:
                what = f"the shared ReadWriteOnce volume {name}"
                shared.append(same_node.setdefault(what, ConstraintRef(SameNode(cache, what), True, True)))
            if across_nodes:
                shared += [across_nodes[each] for each in pod_class.counting if each in across_nodes]
            self.pod_sets += [
                PodSet(pod_class, role, pod_set, refs + shared)
                for pod_set, refs in self._split(pod_class, members)
            ]
        if len(self.pod_sets) > MAX_SHAPES:
            raise Unanswerable(
                Invalid(f"Rules between pods divide it into more than {MAX_SHAPES} sorts of pod.")
            )
        for constraint, priority in {
            b.constraint: pod_set.pod_class.priority for pod_set in self.pod_sets for b in pod_set.refs
        }.items():
            constraint.load(fit, priority)
            if not isinstance(constraint, PodAntiAffinity) and constraint.selectors:
                fit.state.assume_cache.wait_for(required_labels(constraint.selectors[0]))

    def _split(
        self, pod_class: PodClass, members: list[Member]
    ) -> list[tuple[list[Member], list[ConstraintRef]]]:
        if not self._constraints:
            return [(members, [])]
        constraints = self._constraints.values()
        pod_sets: dict[tuple[frozenset[Constraint], frozenset[Constraint]], list[Member]] = {}
        for member in members:
            pod = member.pod
            identity = (pod.namespace, *map(pod.labels.get, self._read))
            if identity not in self._matched:
                self._fit.budget.prepare(len(constraints) // 4)
                self._matched[identity] = frozenset(
                    constraint for constraint in constraints if constraint.matches(pod)
                )
            owned = self._owned.get((pod_class, pod.namespace, pod.needs), frozenset())
            pod_sets.setdefault((owned, self._matched[identity]), []).append(member)
        return [
            (
                pod_set,
                [
                    ConstraintRef(constraint, constraint in owned, constraint in met)
                    for constraint in constraints
                    if constraint in owned or constraint in met
                ],
            )
            for (owned, met), pod_set in pod_sets.items()
        ]

    def _own(self, pod_class: PodClass, pod: Pod) -> None:
        key, needs, cache = (pod_class, pod.namespace, pod.needs), pod.needs, self._fit.cache
        if key in self._owned:
            return
        made: dict[Hashable, Constraint] = {
            (pod.namespace, t): PodAntiAffinity(cache, pod.namespace, t, owned_here=True)
            for t in needs.anti_affinity
        }
        if needs.affinity:
            made[pod.namespace, needs.affinity] = PodAffinity(cache, pod.namespace, needs.affinity)
        keys = tuple(spread.topology_key for spread in needs.spread)
        scope = pod_class.node_filters.only(QueuePool, NodeLabels, NodeAffinity)
        for spread in needs.spread if self._spread else ():
            arguments = (pod.namespace, spread, keys, scope, needs.tolerations)
            made[arguments] = TopologySpread(*arguments)
        self._owned[key] = frozenset(
            self._constraints.setdefault(name, constraint) for name, constraint in made.items()
        )


def _of_filters(fit: NodeFit, by_class: PodsByClass) -> dict[CountingFilter, ConstraintRef]:
    """The constraints that counting filters add for supplies that several nodes share."""
    pods: dict[type[CountingFilter], dict[CountingFilter, int]] = {}
    for (pod_class, _), members in by_class.groups.items():
        for each in pod_class.counting:
            counts = pods.setdefault(type(each), {})
            counts[each] = counts.get(each, 0) + len(members)
    return {
        each: ConstraintRef(constraint, True, True)
        for kind, counts in pods.items()
        for each, constraint in kind.across_nodes(fit, counts).items()
    }
