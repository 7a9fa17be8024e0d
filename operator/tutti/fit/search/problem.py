"""A demand as the searches see it: a few shapes, how many of each are needed, and where each could go."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tutti.fit.demand import Demand
from tutti.fit.filters.inter_pod import ConstraintRef, PodAffinity, PodAntiAffinity, Rule
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import Member, PodClass, PodsByClass
from tutti.fit.filters.society import InterPodConstraints
from tutti.model.nodes import Node

Capacities = list[dict[str, int]]
"""For each shape, by node: how many fit if nothing else of the gang is there. Without zeros."""


@dataclass(slots=True)
class Shape:
    """Pods that are interchangeable."""

    form: PodClass
    role: str
    members: list[Member]
    bonds: list[ConstraintRef]
    """Rules whose verdict depends on where the rest of the gang goes."""
    filters: list[ConstraintRef]
    """Rules that forbid some nodes from the start."""

    def allows(self, node: Node) -> bool:
        return all(rule.allows(node, owns, matches) for rule, owns, matches in self.bonds)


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
    def __init__(self, room: NodeFit, demand: Demand, roster: PodsByClass) -> None:
        self.room, self.demand, self.budget = room, demand, room.budget
        self.nodes = room.index.nodes
        parts = InterPodConstraints(room, roster).parts
        mutual = _mutual([bond for *_, bonds in parts for bond in bonds])
        self.shapes = [
            Shape(
                form,
                role,
                members,
                [bond for bond in bonds if bond.rule in mutual],
                [bond for bond in bonds if bond.rule not in mutual or isinstance(bond.rule, PodAntiAffinity)],
            )
            for form, role, members, bonds in parts
        ]
        self.goal = Goal(demand, [shape.role for shape in self.shapes], [len(s.members) for s in self.shapes])
        self.rules: dict[Rule, list[tuple[int, ConstraintRef]]] = {}
        """Those that tie the gang's pods to one another, each with the shapes that it concerns."""
        for number, shape in enumerate(self.shapes):
            for bond in shape.bonds:
                self.rules.setdefault(bond.rule, []).append((number, bond))
        self.wide = any(room.is_wide(want) for shape in self.shapes for want in shape.form.all_wants)
        self.coupled = self.wide or bool(self.rules)
        """Whether what one node takes limits what another can."""

    def capacities(self) -> Capacities:
        only, barred = self.demand.only_nodes, self.demand.except_nodes
        few = only is not None and len(only) * 4 <= len(self.nodes)
        found = []
        for shape in self.shapes:
            fitting = self.room.capacities(shape.form, only if few else None)
            if barred or (only is not None and not few):
                fitting = {
                    k: n for k, n in fitting.items() if k not in barred and (only is None or k in only)
                }
            for rule, owns, matches in shape.filters:
                fitting = {k: n for k, n in fitting.items() if rule.allows(self.nodes[k], owns, matches)}
            found.append(fitting)
        self.budget.renew(0)
        return found

    def split(self, capacities: Capacities, key: str) -> dict[str, Capacities]:
        """By the value of a node label; the empty key gives each node its own."""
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
        """The domain in which the members that are already placed are."""
        nodes = (self.nodes.get(name) for name in sorted(self.demand.beside))
        values = Counter(node.labels[key] for node in nodes if node and key in node.labels)
        return values.most_common(1)[0][0] if values else None


def _mutual(bonds: list[ConstraintRef]) -> set[Rule]:
    owned = {bond.rule for bond in bonds if bond.owns}
    mutual = owned & {bond.rule for bond in bonds if bond.matches}
    # Followers that only match one another cannot open a new domain once a pod is there to follow.
    leading = {bond.rule for bond in bonds if bond.matches and not bond.owns}
    return {
        rule for rule in mutual if not (isinstance(rule, PodAffinity) and rule.total and rule not in leading)
    }
