"""A demand as the searches see it: a few shapes, how many of each are needed, and where each could go."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tutti.fit.demand import Demand
from tutti.fit.filters.base import Constraint, ConstraintRef
from tutti.fit.filters.inter_pod import InterPodConstraints, PodAffinity, PodAntiAffinity
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import Member, PodClass, PodsByClass, matching_steps
from tutti.fit.scoring.fragmentation import Usage
from tutti.fit.scoring.pod_mix import gpu_need
from tutti.model.nodes import Node
from tutti.model.ranks import AssignedRanks, Rank, Ranks

Capacities = list[dict[str, int]]
"""For each shape, by node: how many fit if nothing else of the gang is there. Without zeros."""
_NEEDED = "/"
"""A role that no pod can have, for shapes of which every pod must be placed."""


@dataclass(slots=True)
class Shape:
    """Pods that are interchangeable."""

    pod_class: PodClass
    role: str
    members: list[Member]
    mutual_refs: list[ConstraintRef]
    """Constraints whose verdict depends on where the rest of the gang goes."""
    fixed_refs: list[ConstraintRef]
    """Constraints that forbid some nodes from the start."""

    @property
    def usage(self) -> Usage:
        return _usage(self.pod_class)

    def allows(self, node: Node) -> bool:
        return all(constraint.allows(node, owns, matches) for constraint, owns, matches in self.mutual_refs)


@dataclass(slots=True)
class Segment:
    """The pods of one segment that are to be placed."""

    first: Rank
    home: str | None
    """The domain in which its other pods are already."""
    members: dict[int, list[Member]]
    """By shape."""

    @property
    def counts(self) -> tuple[tuple[int, int], ...]:
        return tuple([(shape, len(members)) for shape, members in self.members.items()])


class Goal:
    """Which numbers of pods, by shape, are enough."""

    def __init__(self, demand: Demand, roles: Sequence[str], sizes: Sequence[int]) -> None:
        self.roles, self.sizes = list(roles), list(sizes)
        self.role_minimums = {role.lower(): n for role, n in demand.role_minimums.items() if n > 0}
        self.minimum = max(demand.minimum, sum(self.role_minimums.values()))
        self.maximum = max(self.minimum, sum(sizes) if demand.maximum is None else demand.maximum)
        self.rigid = self.minimum >= sum(sizes)

    def lacking(self, counts: Sequence[int]) -> dict[str, int]:
        """By role, how many pods are missing from its own minimum."""
        lacking = dict(self.role_minimums)
        for role, count in zip(self.roles, counts, strict=True) if lacking else ():
            if role in lacking:
                lacking[role] = max(0, lacking[role] - count)
        return lacking

    def progress(self, counts: Sequence[int]) -> int:
        """How many of these pods count towards the minimum."""
        return min(sum(counts), self.minimum - sum(self.lacking(counts).values()))

    def met(self, counts: Sequence[int]) -> bool:
        return self.progress(counts) >= self.minimum

    def useful(self, counts: Sequence[int], shape: int) -> int:
        """How many more of a shape would each bring the goal nearer."""
        lacking = self.lacking(counts)
        unreserved = max(0, self.minimum - sum(counts) - sum(lacking.values()))
        return min(self.sizes[shape] - counts[shape], lacking.get(self.roles[shape], 0) + unreserved)

    def cheapest(self, counts: Sequence[int], more: Sequence[int], prices: Sequence[int]) -> int | None:
        """The least that meeting the goal costs, adding up to `more` of each shape; None if it cannot be."""
        lacking, cost = self.lacking(counts), 0
        unreserved = max(0, self.minimum - sum(counts) - sum(lacking.values()))
        for shape in sorted(range(len(counts)), key=prices.__getitem__):
            available, role = min(more[shape], self.sizes[shape] - counts[shape]), self.roles[shape]
            if reserved := min(available, lacking.get(role, 0)):
                lacking[role] -= reserved
            others = min(available - reserved, unreserved)
            unreserved -= others
            cost += (reserved + others) * prices[shape]
        return None if unreserved or any(lacking.values()) else cost


class Problem:
    """One demand, prepared for the search: its shapes, its goal and its constraints."""

    def __init__(self, fit: NodeFit, demand: Demand, by_class: PodsByClass) -> None:
        self.fit, self.demand, self.budget = fit, demand, fit.budget
        self.nodes = fit.cache.nodes
        pod_sets = InterPodConstraints(fit, by_class).pod_sets
        mutual = _mutual([ref for *_, refs in pod_sets for ref in refs])
        self.shapes = [
            Shape(
                pod_class,
                role,
                members,
                [ref for ref in refs if ref.constraint in mutual],
                [
                    ref
                    for ref in refs
                    if ref.constraint not in mutual or isinstance(ref.constraint, PodAntiAffinity)
                ],
            )
            for pod_class, role, members, refs in pod_sets
        ]
        self.goal = Goal(demand, [shape.role for shape in self.shapes], [len(s.members) for s in self.shapes])
        self.segments = self._segments() if demand.segment_topology else []
        """In the order of their ranks."""
        self._couple()

    def of_shapes(self, needed: list[Shape], others: Sequence[Shape] | None = None) -> "Problem":
        """A problem without segments: to place all pods of these shapes.

        With `others`, it is also to meet the rest of this problem's goal from those.
        """
        part, size = copy(self), sum(len(shape.members) for shape in needed)
        roles = [shape.role for shape in others or ()]
        minimums = {role: n for role, n in self.goal.role_minimums.items() if role in roles}
        least, most = (size, size) if others is None else (self.goal.minimum, self.goal.maximum)
        wanted = Demand((), least, {_NEEDED: size, **minimums}, most)
        part.shapes, part.segments = [*needed, *(others or ())], []
        part.goal = Goal(wanted, [_NEEDED] * len(needed) + roles, [len(s.members) for s in part.shapes])
        part._couple()
        return part

    @cached_property
    def ranks(self) -> AssignedRanks:
        """The ranks of the demand's pods, by `Member.order`, and of the gang's placed pods."""
        demand, nodes = self.demand, self.nodes
        return (demand.ranks or Ranks({})).assign(
            demand.pods,
            demand.segment_size,
            lambda name: nodes[name].labels.get(demand.segment_topology) if name in nodes else None,
        )

    @cached_property
    def neighbours(self) -> list[str]:
        """The node of the placed member whose rank is nearest to the demand's lowest, if there is one."""
        if not (self.demand.ranks and self.demand.ranks.placed and self.ranks.waiting):
            return []
        lowest = min(self.ranks.waiting.values())
        distances = [
            (abs(rank.number - lowest.number), rank, each.node)
            for rank, each in self.ranks.placed
            if rank.sequence == lowest.sequence and each.node in self.nodes
        ]
        return [min(distances)[-1]] if distances else []

    def _segments(self) -> list[Segment]:
        ranks, size, found = self.ranks, self.demand.segment_size, dict[Rank, Segment]()
        for number, shape in enumerate(self.shapes):
            for member in shape.members if shape.members[0].order in ranks.waiting else ():
                first = ranks.waiting[member.order].segment(size)
                if first not in found:
                    found[first] = Segment(first, ranks.homes.get(first), {})
                found[first].members.setdefault(number, []).append(member)
        return [found[first] for first in sorted(found)]

    def _couple(self) -> None:
        self.constraints: dict[Constraint, list[tuple[int, ConstraintRef]]] = {}
        """The constraints among the gang's own pods, each with the shapes that it concerns."""
        for number, shape in enumerate(self.shapes):
            for ref in shape.mutual_refs:
                self.constraints.setdefault(ref.constraint, []).append((number, ref))
        self.multi_node = any(
            self.fit.is_multi_node(device_claim)
            for shape in self.shapes
            for device_claim in shape.pod_class.all_claims
        )
        self.coupled = self.multi_node or bool(self.constraints)
        """Whether what one node takes limits what another can."""

    def capacities(self) -> Capacities:
        only, barred = self.demand.only_nodes, self.demand.except_nodes
        few = only is not None and len(only) * 4 <= len(self.nodes)
        found = []
        for shape in self.shapes:
            fitting = self.fit.capacities(shape.pod_class, only if few else None)
            if barred or (only is not None and not few):
                fitting = {
                    k: n for k, n in fitting.items() if k not in barred and (only is None or k in only)
                }
            # Ranking and constraints are redone for each question, so very many terms are charged up front.
            steps = matching_steps(term for _, term in shape.pod_class.preferred) // 4
            if steps := steps + len(shape.fixed_refs) // 16:
                self.budget.prepare_call(4 * steps * len(fitting))
            for constraint, owns, matches in shape.fixed_refs:
                fitting = {
                    k: n for k, n in fitting.items() if constraint.allows(self.nodes[k], owns, matches)
                }
            found.append(fitting)
        self.budget.renew(0)
        return found

    def split(self, capacities: Capacities, key: str) -> dict[str, Capacities]:
        """The capacities divided by the value of a node label; the empty key gives each node its own."""
        domains: dict[str, Capacities] = {}
        for number, fitting in enumerate(capacities):
            for name, count in fitting.items():
                value = self.nodes[name].labels.get(key) if key else name
                if value is not None:
                    if value not in domains:
                        domains[value] = [{} for _ in capacities]
                    domains[value][number][name] = count
        return domains

    def home(self, key: str) -> str | None:
        """The domain that has most of the members already placed; None if none is placed in any."""
        return most_common_domain(self.nodes, self.demand.beside, key)


def most_common_domain(nodes: Mapping[str, Node], names: Iterable[str], key: str) -> str | None:
    found = (nodes.get(name) for name in sorted(names))
    values = Counter(node.labels[key] for node in found if node and key in node.labels)
    return values.most_common(1)[0][0] if values else None


@lru_cache(maxsize=64)
def _usage(pod_class: PodClass) -> Usage:
    requests = pod_class.requests
    need = gpu_need(requests, pod_class.extended, pod_class.device_claims)
    return Usage(requests.get("cpu", 0), requests.get("memory", 0), need)


def _mutual(refs: list[ConstraintRef]) -> set[Constraint]:
    owned = {ref.constraint for ref in refs if ref.owns}
    mutual = owned & {ref.constraint for ref in refs if ref.matches}
    # Followers that only match one another cannot open a new domain once a pod is there to follow.
    leading = {ref.constraint for ref in refs if ref.matches and not ref.owns}
    return {
        constraint
        for constraint in mutual
        if not (isinstance(constraint, PodAffinity) and constraint.total and constraint not in leading)
    }
