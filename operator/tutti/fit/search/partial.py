"""A placement in the making, and its translation into assignments."""

from collections.abc import Hashable, Iterator

from tutti.fit.budget import OutOfBudget
from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.devices.claims import Choice, ResolvedClaim
from tutti.fit.devices.node_devices import bits
from tutti.fit.filters.base import Load
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import PodClass
from tutti.fit.search.multi_node_devices import MultiNodeAllocator
from tutti.fit.search.problem import Capacities, Problem
from tutti.fit.search.rank_order import members_for
from tutti.model.claims import Allocation
from tutti.model.nodes import Node
from tutti.model.placement import Assignment, ClaimHold, DeviceCount


class PartialPlacement:
    """The pods placed so far. The problem's constraints count them, so `clear` one before the next."""

    def __init__(self, problem: Problem, capacities: Capacities, *, scored: bool = False) -> None:
        self.problem, self.capacities = problem, capacities
        self.scored = scored
        """Whether pods go by `prefer_nodes` and the least fragmentation, and not just on the fullest node."""
        self.counts = [0] * len(problem.shapes)
        self.loads: dict[str, dict[int, int]] = {}
        self.moves: list[tuple[int, str]] = []
        self._multi_node = MultiNodeAllocator(problem.fit) if problem.multi_node else None

    def pods_that_fit(self, shape: int, name: str) -> int:
        """How many more the node could take, leaving aside constraints and devices that span nodes."""
        alone, load = self.capacities[shape].get(name, 0), self.loads.get(name)
        if not load or not alone:
            return alone
        if len(load) == 1 and shape in load:
            return alone - load[shape]
        problem = self.problem
        info, pod_class = problem.fit.cache.node_infos[name], problem.shapes[shape].pod_class
        most = min(alone, problem.goal.sizes[shape] - self.counts[shape])
        return problem.fit.pods_that_fit(info, problem.nodes[name], pod_class, self._load(name), most)

    def add(self, shape: int, name: str, count: int = 1, *, rearrange: bool = False) -> int:
        """Place up to `count` pods, for which `pods_that_fit` has found room. Returns how many were
        placed."""
        problem = self.problem
        if problem.coupled:
            node, of = problem.nodes[name], problem.shapes[shape]
            for added in range(count):
                if not of.allows(node) or (
                    self._multi_node and not self._multi_node.add(of.pod_class, node, rearrange=rearrange)
                ):
                    return added
                for constraint, owns, matches in of.mutual_refs:
                    constraint.count(node, owns, matches, 1)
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
        for constraint, owns, matches in self.problem.shapes[shape].mutual_refs:
            constraint.count(self.problem.nodes[name], owns, matches, -1)
        if self._multi_node:
            self._multi_node.pop()

    def clear(self) -> None:
        while self.problem.constraints and self.moves:
            self.pop()

    def assignments(self) -> tuple[Assignment, ...]:
        problem = self.problem
        members = members_for(problem, self.moves)
        choices = self._multi_node.choices if self._multi_node else dict(self._local_choices()).__getitem__
        shared: dict[str, Allocation] = {}
        assignments = []
        for number, (shape, name) in enumerate(self.moves):
            member, pod_class = members[number], problem.shapes[shape].pod_class
            holds, own = [], 0
            for claim, allocation, device_claim, is_shared in member.pod_claims:
                if device_claim is not None and is_shared and claim is not None:
                    if claim.uid not in shared:
                        shared[claim.uid] = device_claim.allocation(choices(claim.uid), name, claim.uid)
                    allocation = shared[claim.uid]
                elif device_claim is not None:
                    owner = claim.uid if claim else f"{member.pod.uid}/{own}"
                    allocation = device_claim.allocation(choices((number, own)), name, owner)
                    own += 1
                holds.append(ClaimHold(claim, allocation or Allocation()))
            info = problem.fit.cache.node_infos[name]
            counts = (
                counted(problem.fit, info, problem.nodes[name], pod_class.extended)
                if pod_class.extended
                else ()
            )
            assignments.append((member.order, Assignment(member.pod, name, tuple(holds), counts)))
        if not problem.constraints:
            assignments.sort(key=lambda entry: entry[0])
        return tuple(assignment for _, assignment in assignments)

    def _record(self, shape: int, name: str, count: int) -> None:
        load = self.loads.setdefault(name, {})
        load[shape] = load.get(shape, 0) + count
        self.counts[shape] += count
        self.moves += [(shape, name)] * count

    def _load(self, name: str) -> Load:
        return [
            (self.problem.shapes[shape].pod_class, count) for shape, count in sorted(self.loads[name].items())
        ]

    def _local_choices(self) -> Iterator[tuple[Hashable, list[Choice]]]:
        fit, nodes = self.problem.fit, self.problem.nodes
        claims: dict[str, dict[Hashable, ResolvedClaim]] = {}
        for number, (shape, name) in enumerate(self.moves):
            pod_class: PodClass = self.problem.shapes[shape].pod_class
            if pod_class.device_claims or pod_class.shared or pod_class.extended:
                here = claims.setdefault(name, {})
                here.update(pod_class.shared)
                for own, device_claim in enumerate(pod_class.own_claims(nodes[name])):
                    here[number, own] = device_claim
        for name, here in claims.items():
            info = fit.cache.node_infos[name]
            found = (
                fit.allocate(info, [*here.values(), *fit.pending_claims(info, nodes[name])]) if here else []
            )
            if found is None:
                raise OutOfBudget
            node_devices = fit.cache.node_devices(info)
            for key, chosen in zip(here, found, strict=False):
                yield (
                    key,
                    [
                        (request, node_devices.ids[position], node_devices.devices[position])
                        for request, position in chosen
                    ],
                )


def counted(
    fit: NodeFit, info: NodeInfo, node: Node, extended: dict[str, ResolvedClaim]
) -> tuple[DeviceCount, ...]:
    """How many devices each DRA-backed extended resource takes on this node, and out of which."""
    node_devices = fit.cache.node_devices(info)
    return tuple(
        DeviceCount(
            request.option.count or 0,
            frozenset(
                node_devices.ids[position]
                for position in bits(request.match(node_devices, fit.budget).usable)
            ),
        )
        for name, device_claim in extended.items()
        if not node.allocatable.get(name)
        for request in device_claim.options
    )
