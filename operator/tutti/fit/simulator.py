"""The one simulator that admission, preemption, backfill and the commands all ask."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

from tutti.fit.budget import DEFAULT_BUDGET, REPORT_BUDGET, Budget, Meter, OutOfBudget
from tutti.fit.budget import Slice as StepSlice
from tutti.fit.cache.assumed import AssumeCache
from tutti.fit.cache.nodes import NodeCache
from tutti.fit.cache.state import ClusterState
from tutti.fit.demand import Answer, Demand, Placed, Unknown
from tutti.fit.devices import cel
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.filters.node_affinity import NodeAffinity
from tutti.fit.filters.node_fit import FitCache, NodeFit
from tutti.fit.long_searches import Findings, LongSearch, LongSearches, expressions
from tutti.fit.placer import MAX_PODS, Placer, absence, undecided
from tutti.fit.reports import accounting, nominees, verify
from tutti.fit.reports.free_devices import nodes_with_free_devices
from tutti.fit.reports.funnel import RoleFunnel, funnel, holders
from tutti.fit.reports.inventory import Stock, describe, inventory
from tutti.fit.reports.no_fit import might_fit
from tutti.fit.reports.pools import PoolTotals
from tutti.fit.reports.topology import topology_failure
from tutti.fit.scoring.fragmentation import Fragmentation
from tutti.fit.search.partial import counted
from tutti.fit.search.problem import Problem
from tutti.fit.settings import Settings
from tutti.model.claims import Allocation, Claim, DeviceId
from tutti.model.devices import DeviceClass, Slice, TaintRule
from tutti.model.needs import is_extended
from tutti.model.nodes import Node
from tutti.model.placement import Assignment, DeviceCount
from tutti.model.pods import Pod
from tutti.model.selectors import NodeSelector
from tutti.model.version import KubernetesVersion

__all__ = ["DEFAULT_BUDGET", "MAX_PODS", "Simulator"]

_RIVAL_STEPS = 5_000


class Simulator:
    """Answers questions about fit from caches that `update` keeps current. Not thread-safe."""

    def __init__(self) -> None:
        self.meter = Meter()
        self._cache = NodeCache()
        self._assume_cache = AssumeCache(self._cache)
        self._state = ClusterState(self._assume_cache)
        self._results = FitCache(Fragmentation(self._state))
        self._mix = self._results.fragmentation.mix
        self._settings = Settings(self._state, self._results)
        self._placer = Placer(self._state, self._results, self._settings.models)
        # These must not refer to `self`: a cycle would keep a replaced simulator in memory.
        new_fit = partial(NodeFit, self._state, self._results)
        self._pools = PoolTotals(self._cache, lambda: new_fit(Budget(UNLIMITED)))
        self.long_searches = LongSearches(self._state, self._settings, lambda: new_fit(Budget(REPORT_BUDGET)))

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._cache.nodes

    @property
    def room_version(self) -> int:
        """Rises when something happens that could turn an earlier no into a yes."""
        return self._assume_cache.room_version

    @property
    def taken_version(self) -> int:
        """Rises when something happens that could turn a yes into a no."""
        return self._assume_cache.taken_version

    def update(self, old: object | None, new: object | None) -> None:
        """A value was added (`old` is None), changed, or removed. Other kinds than fit reads are ignored."""
        value = old if new is None else new
        if isinstance(value, Pod):
            if isinstance(old, Pod) and (new is None or old.uid != value.uid):
                self._assume_cache.set_pod(old.uid, None)
                self._mix.set_pod(old.uid, None)
            if new is not None:
                self._assume_cache.set_pod(value.uid, value)
                self._mix.set_pod(value.uid, value)
                if old is None and value.gated:
                    self._cache.index_for(value)
        elif isinstance(value, Claim):
            self._placer.forget_classes()
            self._assume_cache.set_claim(
                old if isinstance(old, Claim) else None, None if new is None else value
            )
        elif old != new and self._settings.update(old, new):
            self._placer.forget_classes()
            if isinstance(value, Node | Slice | DeviceClass | TaintRule | KubernetesVersion):
                self._pools.clear()
            # Whatever goes may be an obstacle too: the newest slice of a pool, or an empty spread domain.
            self._assume_cache.freed()
            self._assume_cache.taken_version += 1

    def assume(self, placement_id: str, assignments: Iterable[Assignment]) -> None:
        """Count the assignments and their allocations as used, whether or not there is room."""
        self._placer.forget_classes()
        self._assume_cache.assume(placement_id, assignments)

    def forget(self, placement_id: str) -> None:
        self._assume_cache.forget(placement_id)

    def assume_allocation(self, claim_uid: str, allocation: Allocation) -> None:
        """Count an allocation that somebody else is writing."""
        self._placer.forget_classes()
        self._assume_cache.set_foreign(claim_uid, allocation)

    def forget_allocation(self, claim_uid: str) -> None:
        self._assume_cache.set_foreign(claim_uid, None)

    def without(self, pods: Iterable[Pod]) -> AbstractContextManager[None]:
        """A context in which these pods, and the claims that only they hold, do not exist."""
        return self._assume_cache.hiding(pod.uid for pod in pods)

    def off_nodes(self, pods: Iterable[Pod]) -> AbstractContextManager[None]:
        """A context in which these pods are on no node, though their claims keep their devices."""
        return self._assume_cache.off_nodes(pod.uid for pod in pods)

    def without_assumed(self, placement_id: str) -> AbstractContextManager[None]:
        """A context in which the assumed placement does not count."""
        return self._assume_cache.hiding(self._assume_cache.placements.get(placement_id, ()))

    def place(self, demand: Demand, budget: int = DEFAULT_BUDGET) -> Answer:
        """Place the demand, counting nothing as used. kube-scheduler can bind the assignments in order."""
        if self._cache.suspect:
            demand = replace(demand, avoid_nodes=demand.avoid_nodes | self._cache.suspect)
        with self._placer.own_nominations_ignored(demand):
            try:
                by_class = self._placer.classify(demand)
                answer = (
                    absence(demand, by_class)
                    or self.long_searches.answer_for(demand, by_class)
                    or self._placer.place(demand, by_class, Budget(budget, self.meter))
                )
            except Unanswerable as error:
                return error.answer
            except OutOfBudget:
                answer = undecided(budget)
            if self.long_searches.offered and isinstance(answer, Unknown) and answer.out_of_budget:
                self.long_searches.begin(demand)
            return answer

    @classmethod
    def answer(cls, search: LongSearch, in_time: Callable[[], bool] | None = None) -> Findings:
        """Make a long search, on a new simulator. Selectors are evaluated for as long as it is `in_time`."""
        simulator, contents = cls(), search.contents
        simulator.meter = Meter(longest_call=math.inf, in_time=in_time)
        cel.add_verdicts(search.verdicts)
        for value in (*search.settings, *contents.claims, *contents.pods):
            simulator.update(None, value)
        for claim_uid, allocation in contents.foreign.items():
            simulator.assume_allocation(claim_uid, allocation)
        for placement_id, assignments in contents.placements.items():
            simulator.assume(placement_id, assignments)
        with simulator._assume_cache.hiding(contents.hidden):
            answer = simulator.place(search.demand, search.budget)
        return Findings(answer, cel.verdicts_of(expressions(simulator._state, search.demand)))

    def end_long_search(self, search: LongSearch, findings: Findings) -> None:
        """Keep what the search found. `room_version` rises, so that its gang is tried again."""
        answer, known = findings.answer, cel.verdicts_of({key[0] for key in findings.verdicts})
        cel.add_verdicts(findings.verdicts)
        if len(known) < len(findings.verdicts):
            self._pools.clear()
        used = {each.node for each in answer.assignments} if isinstance(answer, Placed) else ()
        labels = {n.name: n.labels for n in search.settings if isinstance(n, Node) and n.name in used}
        is_undecided = isinstance(answer, Unknown) and answer.out_of_budget
        self.long_searches.end(search, None if is_undecided else answer, labels)
        self._assume_cache.freed()

    def fits(self, demand: Demand, budget: int = DEFAULT_BUDGET) -> bool | None:
        """Whether the minimum fits, without assignments or reasons. None if it is undecided or invalid."""
        with self._placer.own_nominations_ignored(demand):
            try:
                return self._placer.fits(demand, Budget(budget, self.meter))
            except (Unanswerable, OutOfBudget):
                return None

    def might_ever_fit(self, demand: Demand) -> bool:
        """Whether the minimum might fit on the demand's nodes if every pod ended. Undecided counts as yes."""
        with suppress(Unanswerable, OutOfBudget):
            return might_fit(Problem(self._node_fit().as_idle(), demand, self._placer.classify(demand)))
        return True

    def verify(
        self, placement_id: str, pool: Mapping[str, str] | None = None, topology: Demand | None = None
    ) -> str | None:
        """Why the assumed assignments no longer fit; None if they do. Bound pods are not checked.

        `pool` is the labels that their queue requires of a node now, and `topology` what their gang does.
        """
        assignments = self._assume_cache.placements.get(placement_id)
        if assignments is None:
            return "the placement is not assumed"
        pods = self._assume_cache.pods
        unbound = {
            key: assignment
            for key, assignment in assignments.items()
            if key not in pods or not pods[key].node
        }
        with self._assume_cache.off_nodes(unbound):
            failure = verify.verify(self._unsliced_fit(), unbound, pool or {})
        if failure or topology is None:
            return failure
        return topology_failure(self.nodes, topology, list(unbound.values()))

    def contends(self, placement_id: str, pods: Iterable[Pod]) -> list[Pod]:
        """Those pending pods that the scheduler may be placing where they would break the placement."""
        assignments, pods = list(self._assume_cache.placements.get(placement_id, {}).values()), list(pods)
        if not assignments or not pods:
            return []
        with (
            self._assume_cache.off_nodes(pod.uid for pod in pods),
            self.meter.within(StepSlice(_RIVAL_STEPS)),
        ):
            with self.without_assumed(placement_id):
                rivals, arrivals_by_node = verify.possible_arrivals(self._node_fit(), assignments, pods)
            fit, devices = self._node_fit(), any(each.claims or each.counted for each in assignments)
            for name, arrivals in arrivals_by_node.items():
                if verify.overfills(fit, name, [pod_class for _, pod_class in arrivals], devices=devices):
                    rivals.update(pod.uid for pod, _ in arrivals)
        return [pod for pod in pods if pod.uid in rivals]

    def harmless_nominees(self, node: str, members: Sequence[Pod], pods: Iterable[Pod]) -> list[Pod]:
        """Those of the pods that can be nominated to the node while these assumed members are bound there."""
        return nominees.harmless(self._node_fit(), node, members, pods)

    def would_bind(self, pod: Pod) -> bool:
        """Whether the scheduler has a node for this pending pod now."""
        return self.fits(Demand((pod,), 1)) is True

    def usage(self, assignments: Iterable[Assignment]) -> dict[str, int]:
        """What the assignments use, in milli-units, by the names that a quota uses."""
        return accounting.usage(self._state, assignments)

    def held(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Like `usage`, for those of the pods that are ungated or still have devices."""
        return accounting.held(self._state, pods)

    def asked(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Like `usage`, for pods without assignments: the least that they must take of what is free."""
        return accounting.asked(self._state, pods)

    def capacity(self, pool_labels: Mapping[str, str]) -> dict[str, int]:
        """What all nodes with these labels offer, in the units of `usage`."""
        return dict(self._pools.nodes_and_capacity(pool_labels)[1])

    def free(self, pool_labels: Mapping[str, str], *, cordoned: bool = True) -> dict[str, int]:
        """An upper bound on what is unused on nodes with these labels, in the units of `usage`.

        `cordoned` says whether cordoned nodes count.
        """
        return dict(self._pools.free(pool_labels, cordoned=cordoned))

    def nodes_in(self, pool_labels: Mapping[str, str]) -> frozenset[str]:
        return self._pools.nodes_and_capacity(pool_labels)[0]

    def pods_on(self, nodes: Iterable[str]) -> list[Pod]:
        """The pods that occupy these nodes, without those that are only assumed there."""
        infos = (info for name in nodes if (info := self._cache.node_infos.get(name)))
        return [each.pod for info in infos for each in info.occupants.values() if each.pod.occupies]

    def gpus(self, pods: Iterable[Pod]) -> float:
        """How many GPUs the pods hold now."""
        return accounting.gpus(self._state, pods)

    def assigned_gpus(self, assignments: Sequence[Assignment]) -> float:
        """The same for pods that do not run yet."""
        return accounting.assigned_gpus(self._state, assignments)

    def has_devices(self, node: str) -> bool:
        """Whether a device plugin or a DRA driver has published any device of the node's own."""
        offered = (name for name, amount in self.nodes[node].allocatable.items() if amount)
        return bool(self._cache.node_infos[node].pools) or any(map(is_extended, offered))

    def node_selectors(self, demand: Demand) -> dict[str, tuple[NodeSelector, ...]]:
        """By pod UID: what its node must match, for its affinity, its volumes and its allocated claims."""
        found: dict[str, tuple[NodeSelector, ...]] = {}
        try:
            groups = self._placer.classify(demand).groups
        except Unanswerable:
            return found
        for (pod_class, _), members in groups.items():
            affinities = (each for each in pod_class.node_filters.filters if isinstance(each, NodeAffinity))
            selectors = tuple(selector for each in affinities for selector in each.selectors)
            found |= {member.pod.uid: selectors for member in members}
        return found

    def gpus_by_model(self, pods: Iterable[Pod]) -> dict[str, float]:
        """Like `gpus`, for each GPU model. One that is not known has the empty name."""
        return accounting.gpus_by_model(self._state, pods)

    def counted(self, pod: Pod, node: str) -> tuple[DeviceCount, ...]:
        """The pod's extended resources that a DRA class serves on this node."""
        with suppress(Unanswerable, OutOfBudget):
            if node in self.nodes and (extended := self._state.extended(pod.needs.requests)):
                return counted(self._unsliced_fit(), self._cache.node_infos[node], self.nodes[node], extended)
        return ()

    def holders(self, demand: Demand) -> list[Pod]:
        """The pods that occupy what the demand could use."""
        with self._placer.own_nominations_ignored(demand), suppress(Unanswerable, OutOfBudget):
            fit = self._node_fit(REPORT_BUDGET)
            return holders(Problem(fit, demand, self._placer.classify(demand)), fit.as_idle())
        return []

    def nodes_with_free_devices(self, demand: Demand) -> frozenset[str] | None:
        """The nodes that have the devices for one of the pods, whatever else they lack.

        On any other node, pods that hold no device, volume or anti-affinity are not in the demand's way.
        None if that is not certain, as with a topology spread, or a pod without devices that has little room.
        """
        with self._placer.own_nominations_ignored(demand), suppress(Unanswerable, OutOfBudget):
            return nodes_with_free_devices(self._unsliced_fit(), demand, self._placer.classify(demand))
        return None

    def funnel(self, demand: Demand) -> list[RoleFunnel]:
        """How many nodes each filter removes. Empty if the pods cannot be judged; `place` says why."""
        with self._placer.own_nominations_ignored(demand), suppress(Unanswerable, OutOfBudget):
            return funnel(Problem(self._node_fit(REPORT_BUDGET), demand, self._placer.classify(demand)))
        return []

    def inventory(self) -> list[Stock]:
        return inventory(self._assume_cache)

    def gpu_nodes(self) -> frozenset[str]:
        return frozenset(stock.node for stock in self.inventory())

    def describe(self, device_id: DeviceId) -> dict[str, str]:
        """The device's attributes, such as `uuid` and `driverVersion`; empty if it is not published."""
        device = self._cache.device_allocations.device(device_id)
        return describe(device_id.driver, device) if device else {}

    def _node_fit(self, budget: int = DEFAULT_BUDGET) -> NodeFit:
        return NodeFit(self._state, self._results, Budget(budget, self.meter))

    def _unsliced_fit(self, budget: int = REPORT_BUDGET) -> NodeFit:
        """For questions that must not go short because others took long."""
        return NodeFit(
            self._state, self._results, Budget(budget, Meter(longest_call=self.meter.longest_call))
        )
