"""How many pods of a form one node can take, and running totals of that over the cluster."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from tutti.fit.budget import Budget, OutOfBudget
from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.cache.volumes import assign
from tutti.fit.devices.allocator import Picked, allocate
from tutti.fit.devices.claims import ResolvedClaim, Unanswerable
from tutti.fit.devices.counting import UNLIMITED, at_most
from tutti.fit.devices.node_devices import DeviceUsage
from tutti.fit.filters.pod_class import NodeFilters, PodClass, Sources
from tutti.model.needs import HostPort
from tutti.model.nodes import Node
from tutti.model.quantity import UNIT
from tutti.model.selectors import NodeSelector

Load = Sequence[tuple[PodClass, int]]
"""What the search has put on a node so far."""

_REMEMBERED_ANSWERS = 50_000
_REMEMBERED_TALLIES = 2048
_REMEMBERED_ENTRIES = 600_000
_FREE_TALLIES = 64
_MOST_PODS_WITH_DEVICES = 1024


@dataclass(slots=True)
class Tally:
    """A figure for each node, brought up to date by looking only at the nodes that changed."""

    values: dict[str, int] = field(default_factory=dict)
    """Without zeros."""
    stamp: int = -1
    wide_stamp: int = -1
    due: list[str] = field(default_factory=list)


@dataclass
class FitCache:
    """What is kept between questions."""

    tallies: OrderedDict[Hashable, Tally] = field(default_factory=OrderedDict)
    counts: dict[Hashable, int] = field(default_factory=dict)
    allocations: dict[Hashable, list[Picked] | None] = field(default_factory=dict)
    entries: int = 0

    def clear(self) -> None:
        self.tallies.clear()
        self.counts.clear()
        self.allocations.clear()
        self.entries = 0

    def trim(self) -> None:
        while self.tallies and (
            len(self.tallies) > _REMEMBERED_TALLIES or self.entries > _REMEMBERED_ENTRIES
        ):
            self.entries -= len(self.tallies.popitem(last=False)[1].values)
        for answers in (self.counts, self.allocations):
            if len(answers) > _REMEMBERED_ANSWERS:
                answers.clear()


class NodeFit:
    """The cluster as one question sees it: as it is, or with `idle` as if no pod ran."""

    def __init__(self, sources: Sources, memory: FitCache, budget: Budget, *, idle: bool = False) -> None:
        self.sources, self.memory, self.budget, self.idle = sources, memory, budget, idle
        self.index = sources.holdings.index
        self.index.settle()
        memory.trim()
        self._undecided: dict[Hashable, int] = {}
        self._doubts = 0
        self._new_tallies = 0

    def as_idle(self) -> "NodeFit":
        return NodeFit(self.sources, self.memory, self.budget, idle=True)

    def capacities(self, form: PodClass, only: Iterable[str] | None = None) -> dict[str, int]:
        """By node, where it is not zero. The caller must not change the result."""
        if only is None:
            wide = any(map(self.is_wide, form.all_wants))
            return self.tally(form, form.rules, lambda spot, node: self._alone(spot, node, form), wide=wide)
        nodes = (node for name in only if (node := self.index.nodes.get(name)))
        found = (
            (n.name, self.more(self.index.spots[n.name], n, form))
            for n in nodes
            if not form.rules.objection(n)
        )
        return {name: count for name, count in found if count}

    def tally(
        self,
        key: Hashable,
        rules: NodeFilters,
        measure: Callable[[NodeInfo, Node], int],
        *,
        wide: bool = False,
    ) -> dict[str, int]:
        """`measure` over the nodes that the rules allow. The key must determine both."""
        index, memory = self.index, self.memory
        journal = index.hardware_changes if self.idle else index.changes
        tally = memory.tallies.get((key, self.idle)) or memory.tallies.setdefault((key, self.idle), Tally())
        memory.tallies.move_to_end((key, self.idle))
        changed = journal.since(tally.stamp)
        values, size = tally.values, len(tally.values)
        if changed is None or (wide and not self.idle and tally.wide_stamp != index.wide_stamp):
            due = self._candidates(rules)
            self._new_tallies += 1
            if self._new_tallies > _FREE_TALLIES:
                self.budget.prepare(len(due) // 4)
            values.clear()
        else:
            due = list(dict.fromkeys(tally.due + changed)) if tally.due else changed
        tally.stamp, tally.wide_stamp, tally.due = journal.stamp, index.wide_stamp, []
        try:
            while due:
                name, doubts = due[-1], self._doubts
                node = index.nodes.get(name)
                if node and not rules.objection(node) and (value := measure(index.spots[name], node)) > 0:
                    values[name] = value
                else:
                    values.pop(name, None)
                due.pop()
                if self._doubts != doubts:
                    tally.due.append(name)
        finally:
            tally.due += due
            memory.entries += len(values) - size
        return values

    def more(self, spot: NodeInfo, node: Node, form: PodClass, load: Load = (), most: int = UNLIMITED) -> int:
        """How many more pods of the form fit beside the load. It does not look at the form's rules."""
        allocatable, used = node.allocatable, self.used(spot, form.priority)
        wants = form.wants
        for name, amount in form.requests.items():
            offered = allocatable.get(name, 0)
            if not offered and name in form.served:
                wants = (*wants, form.served[name])
                continue
            free = offered - used.get(name, 0)
            for other, count in load:
                free -= other.requests.get(name, 0) * count
            if free < amount:
                return 0
            if free < amount * most:
                most = free // amount
        if form.ports:
            taken = [*self.ports(spot, form.priority), *(port for other, _ in load for port in other.ports)]
            most = 0 if any(port.clashes(other) for port in form.ports for other in taken) else min(most, 1)
        if form.disks:
            most = _disks_left(node, form, load, most)
        if most and (wants or form.shared):
            return self._devices(spot, node, form, wants, load, min(most, _MOST_PODS_WITH_DEVICES))
        return most

    def used(self, spot: NodeInfo, priority: int) -> dict[str, int]:
        if self.idle:
            return {}
        if not spot.nominees:
            return spot.used
        used = Counter(spot.used)
        for nominee in spot.nominees.values():
            if nominee.pod.priority >= priority:
                used.update({**nominee.pod.needs.requests, "pods": UNIT})
        return used

    def ports(self, spot: NodeInfo, priority: int) -> list[HostPort]:
        if self.idle:
            return []
        pods = (nominee.pod for nominee in spot.nominees.values() if nominee.pod.priority >= priority)
        return [*spot.ports, *(port for pod in pods for port in pod.needs.ports)]

    def use(self, spot: NodeInfo) -> DeviceUsage:
        return self.index.shelf(spot).layout.idle if self.idle else self.index.use(spot)

    def wide_use(self) -> DeviceUsage:
        shelf = self.index.wide_shelf()
        return shelf.layout.idle if self.idle else shelf.use(self.index.ledger)

    def is_wide(self, want: ResolvedClaim) -> bool:
        """Whether what it takes for one node may be missing on another."""
        shelf = self.index.wide_shelf()
        return bool(shelf.devices) and any(pick.match(shelf, self.budget).selected for pick in want.picks)

    def promised(self, spot: NodeInfo, node: Node) -> list[ResolvedClaim]:
        """Devices that the scheduler has yet to pick for the extended resources of pods on their way here."""
        if self.idle or not spot.unbound:
            return []
        wants: list[ResolvedClaim] = []
        for key in sorted(spot.unbound):
            if not any(
                claim.extended and claim.allocation for claim in self.sources.holdings.reserved_for(key)
            ):
                try:
                    served = self.sources.served(spot.unbound[key].pod.needs.requests)
                except Unanswerable:
                    continue
                wants += [want for name, want in served.items() if not node.allocatable.get(name)]
        return wants

    def allocate(self, spot: NodeInfo, wants: Sequence[ResolvedClaim]) -> list[Picked] | None:
        """Devices on one node for all these claims. Raises OutOfBudget."""
        shelf, use = self.index.shelf(spot), self.use(spot)
        key = (use, tuple(wants), shelf if any(want.personal for want in wants) else None)
        if key not in self.memory.allocations:
            self.budget.prepare(20 + (len(wants) + 2) * (8 + len(shelf.devices) // 4))
            claims = [(want, shelf.layout.everything) for want in wants]
            self.memory.allocations[key] = allocate(shelf, use, claims, self.budget)
        return self.memory.allocations[key]

    def signature(
        self, spot: NodeInfo, node: Node, forms: Sequence[PodClass], resources: Iterable[str]
    ) -> Hashable:
        """Equal for nodes on which these forms, where their rules allow them, fit alike."""
        used, priority = self.used(spot, forms[0].priority), forms[0].priority
        traits: list[Hashable] = [
            (offered - used.get(name, 0) if (offered := node.allocatable.get(name)) else None)
            for name in resources
        ]
        for form in forms:
            if form.ports:
                traits.append(frozenset(self.ports(spot, priority)))
            if form.disks or any(want.personal for want in form.all_wants):
                return spot.name
            if form.wants or form.shared or form.served:
                traits += (self.use(spot), tuple(self.promised(spot, node)))
        return tuple(traits)

    def _alone(self, spot: NodeInfo, node: Node, form: PodClass) -> int:
        """A node that there is no time to judge counts as full for now, and is judged the next time."""
        try:
            return self.more(spot, node, form)
        except OutOfBudget:
            self._doubts += 1
            self.budget.doubt = True
            return 0

    def _devices(
        self,
        spot: NodeInfo,
        node: Node,
        form: PodClass,
        wants: tuple[ResolvedClaim, ...],
        load: Load,
        most: int,
    ) -> int:
        fixed = self.promised(spot, node)
        if load or form.shared:
            fixed += wants_of(node, [*load, (form, 0)])
        shelf, use = self.index.shelf(spot), self.use(spot)
        personal = any(want.personal for want in (*wants, *fixed))
        key = (use, wants, tuple(fixed), most, shelf if personal else None)
        count = self.memory.counts.get(key)
        if count is not None:
            return count
        if key not in self._undecided:
            high, exact = at_most(shelf, use, wants, self.budget)
            high = min(high, most)
            low, decided = (high, True) if exact and not fixed else self._bisect(spot, fixed, wants, high)
            if decided:
                self.memory.counts[key] = low
                return low
            self._undecided[key] = low
        self._doubts += 1
        self.budget.doubt = True
        return self._undecided[key]

    def _bisect(
        self, spot: NodeInfo, fixed: list[ResolvedClaim], wants: tuple[ResolvedClaim, ...], high: int
    ) -> tuple[int, bool]:
        low, decided = 0, True
        count = high if high <= 16 else 8
        while low < high:
            try:
                fits = self.allocate(spot, [*fixed, *wants * count]) is not None
            except OutOfBudget:
                fits = decided = False
            low, high = (count, high) if fits else (low, count - 1)
            count = min((low + high + 1) // 2, 2 * low + 8)
        return low, decided

    def _candidates(self, rules: NodeFilters) -> list[str]:
        """Fewer nodes than all, where a rule names them."""
        for selector in (rules.affinity, *(anchor for _, anchor in rules.anchors)):
            if selector is not None and (named := self._named(selector)) is not None:
                return named
        for requirement in rules.selector.requirements + rules.pool.requirements:
            return list(self.index.domains(requirement.key).get(requirement.values[0], ()))
        return list(self.index.nodes)

    def _named(self, selector: NodeSelector) -> list[str] | None:
        if (named := selector.named) is not None:
            return sorted(named)
        listed = [next((r for r in term.labels if r.operator == "In"), None) for term in selector.terms]
        found = {n: None for r in listed if r for v in r.values for n in self.index.domains(r.key).get(v, ())}
        return list(found) if all(listed) else None


def own_wants(node: Node, form: PodClass) -> list[ResolvedClaim]:
    """What each pod of the form needs allocated on this node: its claims, then its extended resources."""
    return [*form.wants, *(want for name, want in form.served.items() if not node.allocatable.get(name))]


def wants_of(node: Node, load: Load) -> list[ResolvedClaim]:
    """The shared claims of a load, each once, and then those of each pod."""
    shared = {uid: want for form, _ in load for uid, want in form.shared}
    return [*shared.values(), *(want for form, count in load for want in own_wants(node, form) * count)]


def _disks_left(node: Node, form: PodClass, load: Load, most: int) -> int:
    """How many more such pods can each have volumes of their own, beside those that pods share."""
    reach = {disk: disk.within_reach(node) for each, _ in (*load, (form, 0)) for disk in each.disks}
    taken = [disk for disk in reach if disk.shared]
    taken += [disk for other, count in load for disk in other.disks * count if not disk.shared]
    owners: dict[str, Sequence[str]] = {}
    if not all(assign(reach[disk], owners) for disk in taken):
        return 0
    own = [reach[disk] for disk in form.disks if not disk.shared]
    for count in range(most) if own else ():
        if not all(assign(each, owners) for each in own):
            return count
    return most
