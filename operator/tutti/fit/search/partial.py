"""A placement in the making, and its translation into assignments."""

from collections.abc import Hashable, Iterator

from tutti.fit.budget import OutOfBudget
from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.devices.claims import Choice, ResolvedClaim
from tutti.fit.devices.node_devices import bits
from tutti.fit.filters.node_fit import Load, NodeFit, own_wants
from tutti.fit.filters.pod_class import PodClass
from tutti.fit.search.multi_node_devices import MultiNodeAllocator
from tutti.fit.search.problem import Capacities, Problem
from tutti.model.claims import Allocation
from tutti.model.nodes import Node
from tutti.model.placement import Assignment, ClaimHold, DeviceCount


class PartialPlacement:
    """The rules of a problem count what is seated, so `clear` one trial before starting the next."""

    def __init__(self, problem: Problem, capacities: Capacities) -> None:
        self.problem, self.capacities = problem, capacities
        self.counts = [0] * len(problem.shapes)
        self.loads: dict[str, dict[int, int]] = {}
        self.moves: list[tuple[int, str]] = []
        self._roaming = MultiNodeAllocator(problem.room) if problem.wide else None

    def room(self, shape: int, name: str) -> int:
        """How many more the node could take, leaving aside rules between pods and devices of other nodes."""
        alone, load = self.capacities[shape].get(name, 0), self.loads.get(name)
        if not load or not alone:
            return alone
        if len(load) == 1 and shape in load:
            return alone - load[shape]
        problem = self.problem
        spot, form = problem.room.index.spots[name], problem.shapes[shape].form
        most = min(alone, problem.goal.sizes[shape] - self.counts[shape])
        return problem.room.more(spot, problem.nodes[name], form, self._load(name), most)

    def add(self, shape: int, name: str, count: int = 1, *, rearrange: bool = False) -> int:
        """Seat up to `count` pods where `room` says that there is some. Returns how many."""
        problem = self.problem
        if problem.coupled:
            node, of = problem.nodes[name], problem.shapes[shape]
            for added in range(count):
                if not of.allows(node) or (
                    self._roaming and not self._roaming.add(of.form, node, rearrange=rearrange)
                ):
                    return added
                for rule, owns, matches in of.bonds:
                    rule.count(node, owns, matches, 1)
                self._record(shape, name, 1)
        elif count:
            self._record(shape, name, count)
        return count

    def pop(self) -> None:
        shape, name = self.moves.pop()
        self.counts[shape] -= 1
        load = self.loads[name]
        load[shape] -= 1
        if not load[shape]:
            del load[shape]
            if not load:
                del self.loads[name]
        for rule, owns, matches in self.problem.shapes[shape].bonds:
            rule.count(self.problem.nodes[name], owns, matches, -1)
        if self._roaming:
            self._roaming.pop()

    def clear(self) -> None:
        while self.problem.rules and self.moves:
            self.pop()

    def assignments(self) -> tuple[Assignment, ...]:
        problem = self.problem
        waiting = [iter(shape.members) for shape in problem.shapes]
        choices = self._roaming.choices if self._roaming else dict(self._local_choices()).__getitem__
        shared: dict[str, Allocation] = {}
        assignments = []
        for number, (shape, name) in enumerate(self.moves):
            member, form = next(waiting[shape]), problem.shapes[shape].form
            holds, own = [], 0
            for claim, allocation, want, is_shared in member.links:
                if want is not None and is_shared and claim is not None:
                    if claim.uid not in shared:
                        shared[claim.uid] = want.allocation(choices(claim.uid), name, claim.uid)
                    allocation = shared[claim.uid]
                elif want is not None:
                    owner = claim.uid if claim else f"{member.pod.uid}/{own}"
                    allocation = want.allocation(choices((number, own)), name, owner)
                    own += 1
                holds.append(ClaimHold(claim, allocation or Allocation()))
            spot = problem.room.index.spots[name]
            counts = counted(problem.room, spot, problem.nodes[name], form.served) if form.served else ()
            assignments.append((member.order, Assignment(member.pod, name, tuple(holds), counts)))
        if not problem.rules:
            assignments.sort(key=lambda entry: entry[0])
        return tuple(assignment for _, assignment in assignments)

    def _record(self, shape: int, name: str, count: int) -> None:
        load = self.loads.setdefault(name, {})
        load[shape] = load.get(shape, 0) + count
        self.counts[shape] += count
        self.moves += [(shape, name)] * count

    def _load(self, name: str) -> Load:
        return [(self.problem.shapes[shape].form, count) for shape, count in sorted(self.loads[name].items())]

    def _local_choices(self) -> Iterator[tuple[Hashable, list[Choice]]]:
        room, nodes = self.problem.room, self.problem.nodes
        claims: dict[str, dict[Hashable, ResolvedClaim]] = {}
        for number, (shape, name) in enumerate(self.moves):
            form: PodClass = self.problem.shapes[shape].form
            if form.wants or form.shared or form.served:
                here = claims.setdefault(name, {})
                here.update(form.shared)
                for own, want in enumerate(own_wants(nodes[name], form)):
                    here[number, own] = want
        for name, here in claims.items():
            spot = room.index.spots[name]
            found = room.allocate(spot, [*here.values(), *room.promised(spot, nodes[name])]) if here else []
            if found is None:
                raise OutOfBudget
            shelf = room.index.shelf(spot)
            for key, picked in zip(here, found, strict=False):
                yield key, [(pick, shelf.ids[position], shelf.devices[position]) for pick, position in picked]


def counted(
    room: NodeFit, spot: NodeInfo, node: Node, served: dict[str, ResolvedClaim]
) -> tuple[DeviceCount, ...]:
    shelf = room.index.shelf(spot)
    return tuple(
        DeviceCount(
            pick.option.count or 0,
            frozenset(shelf.ids[position] for position in bits(pick.match(shelf, room.budget).usable)),
        )
        for name, want in served.items()
        if not node.allocatable.get(name)
        for pick in want.picks
    )
