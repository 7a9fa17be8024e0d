"""Pods outside any gang as victims, of those that `requests.preemption_rights` allows.

As in kube-scheduler, the lowest priorities go first, and a PodDisruptionBudget is broken only if there is no
other way.

A cluster has thousands of such pods, and most hold only CPU and memory. That helps a gang only on a node that
has devices for it. So a trial takes them only from the nodes whose devices are free already, or are freed by
the trial's other victims.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tutti.model.phases import Cause
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import Amounts, asks_for_devices, beyond, main_resources, to_free, total
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import Eligibility, GangVictim, Victim
from tutti.policy.scheduling.preemption.reclaim import EvictionReason
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.preemption_rights import keeps_devices, preemptible_now
from tutti.policy.scheduling.requests.request import Request

_REASON = EvictionReason(Cause.PREEMPTED, "A pod of higher priority preempts one of lower priority.")
_MOST_CEILINGS = 3


class PodCandidates:
    """Those of some pods that a gang may preempt. A node's victims are made when first asked for."""

    def __init__(
        self, context: CycleContext, queued: QueuedGang, eligibility: Eligibility, pods: Iterable[Pod]
    ) -> None:
        self._context, self._request, self._eligibility = context, queued.request, eligibility
        self._wanted = main_resources(to_free(queued.need))
        self.pods = preemptible_now(context.world, queued.request, pods)
        self._by_node = defaultdict[str, list[Pod]](list)
        for pod in self.pods:
            self._by_node[pod.occupies].append(pod)
        self._victims: dict[str, list[Victim]] = {}
        self._order: dict[Victim, tuple[object, ...]] = {}

    def __len__(self) -> int:
        return len(self.pods)

    @property
    def nodes(self) -> Collection[str]:
        return self._by_node.keys()

    @cached_property
    def priorities(self) -> list[int]:
        return sorted({pod.priority for pod in self.pods})

    @cached_property
    def promising_nodes(self) -> Collection[str]:
        """The nodes on which preempting pods could help the gang although no other gang ends."""
        context, request = self._context, self._request
        if not self.pods or _counts_room_elsewhere(context, request):
            return self.nodes
        free = context.world.simulator.nodes_with_free_devices(request.demand)
        if free is None:
            return self.nodes
        mounts = any(pod.needs.volumes for pod in request.demand.pods)
        return free.union(
            pod.occupies
            for pod in self.pods
            if asks_for_devices(pod) or pod.needs.anti_affinity or (mounts and pod.needs.volumes)
        )

    def on(self, nodes: Iterable[str]) -> list[Victim]:
        """The victims on these nodes, in an order that frees what the gang needs node by node."""
        for node in (nodes := [node for node in nodes if node in self._by_node]):
            if node not in self._victims:
                self._victims[node] = self._victims_on(node)
        return sorted((v for node in nodes for v in self._victims[node]), key=self._order.__getitem__)

    def held(self, ceiling: float, apart_from: Collection[str]) -> Amounts:
        """What the pods below the priority hold on the other nodes."""
        pods = (pod for pod in self.pods if pod.priority < ceiling and pod.occupies not in apart_from)
        return self._context.world.simulator.held(pods)

    def any_has_budget(self) -> bool:
        budgets = self._context.world.disruption_budgets
        return bool(budgets) and any(self._eligibility.budget_use([pod]) for pod in self.pods)

    def _victims_on(self, node: str) -> list[Victim]:
        victims = [self._victim(pod) for pod in self._by_node[node]]
        useful = {victim for victim in victims if any(name in victim.holder.frees for name in self._wanted)}
        for victim in victims:
            pod = victim.holder.pods[0]
            self._order[victim] = (
                pod.priority,
                # The gang may depend on what a DaemonSet runs on its node.
                pod.daemon,
                victim not in useful,
                len(useful),
                node,
                -pod.created,
                pod.uid,
            )
        return victims

    def _victim(self, pod: Pod) -> Victim:
        holder = replace(self._context.queue_usage.part([pod]), priority=pod.priority)
        if keeps_devices(pod):
            holder = replace(holder, usage=dict(pod.needs.requests), keeps_devices=True)
        return Victim(holder, _REASON, False, 0.0, self._eligibility.budget_use([pod]))


@dataclass(frozen=True)
class Choice:
    """The candidates of one search: gangs, their surplus, and the ordinary pods below a priority."""

    gangs: Sequence[GangVictim]
    pods: PodCandidates
    ceiling: float = math.inf
    breaks_budgets: bool = False
    everywhere: bool = False
    """True if room on any node may help, as it can go to somebody who would else compete with the gang."""
    _unbudgeted: dict[Victim, Victim] = field(default_factory=dict)

    @property
    def whole(self) -> list[GangVictim]:
        return [victim for victim in self.gangs if victim.whole]

    def further_nodes(self, whole: Sequence[Victim]) -> set[str]:
        """The nodes of these gangs that have ordinary pods which `surplus` leaves out unless asked."""
        if not self.pods or self.ceiling <= self.pods.priorities[0]:
            return set()
        known, with_pods = self._nodes, self.pods.nodes
        return {node for v in whole for node in v.holder.nodes if node not in known and node in with_pods}

    def surplus(self, further_nodes: Collection[str]) -> Sequence[Victim]:
        """The surplus, and the ordinary pods that could help here or with no gang gone, in their order."""
        return self._surplus_on([*further_nodes, *self._nodes]) if further_nodes else self._surplus

    def left_by_surplus(self, shortage: Amounts) -> Amounts:
        """What remains of the shortage once all surplus and ordinary pods have ended."""
        freed = [victim.holder.frees for victim in self._surplus]
        if not all("/" in name for name in shortage):
            freed.append(self.pods.held(self.ceiling, apart_from=self._nodes))
        return beyond(shortage, total(freed))

    @cached_property
    def _elastic(self) -> list[GangVictim]:
        return [victim for victim in self.gangs if not victim.whole]

    @cached_property
    def _nodes(self) -> set[str]:
        """The nodes whose pods take part in every trial."""
        nodes = self.pods.nodes if self.everywhere else self.pods.promising_nodes
        return {*nodes, *(node for victim in self._elastic for node in victim.holder.nodes)}

    @cached_property
    def _surplus(self) -> list[Victim]:
        return self._surplus_on(self._nodes)

    def _surplus_on(self, nodes: Iterable[str]) -> list[Victim]:
        pods = [victim for victim in self.pods.on(nodes) if victim.holder.priority < self.ceiling]
        covered = dict.fromkeys(victim for victim in pods if victim.budgets and self.breaks_budgets)
        for victim in covered.keys() - self._unbudgeted.keys():
            self._unbudgeted[victim] = replace(victim, budgets={})
        others = [*self._elastic, *(victim for victim in pods if victim not in covered)]
        others.sort(key=lambda victim: victim.holder.priority)
        return others + [self._unbudgeted[victim] for victim in covered]


def choices(gangs: Sequence[GangVictim], pods: PodCandidates) -> Iterator[Choice]:
    """Ever larger sets of candidates, to be searched in turn.

    The search prefers pods to whole gangs, so pods are left out at first where a gang has a lower priority.
    """
    tried = 0
    for ceiling in pods.priorities[:_MOST_CEILINGS]:
        if len(below := [victim for victim in gangs if victim.holder.priority < ceiling]) > tried:
            tried = len(below)
            yield Choice(below, pods, ceiling)
    if gangs or pods:
        yield Choice(gangs, pods)
    if pods.any_has_budget():
        yield Choice(gangs, pods, breaks_budgets=True)


def _counts_room_elsewhere(context: CycleContext, request: Request) -> bool:
    """True if the gang's start depends on more than the simulator's answer to its demand."""
    pods = request.demand.pods
    if request.later or request.min_resources or any(pod.planned for pod in pods):
        return True
    if context.queue_usage.may_keep_in_a_trial or context.held_capacity.of(request.gang.uid):
        return True
    return not all(map(asks_for_devices, pods)) and context.constraints.restricts_nodes(context, request)
