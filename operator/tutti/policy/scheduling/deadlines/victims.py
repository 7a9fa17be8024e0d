"""What may be evicted of a gang at a deadline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tutti.model.gang import Gang
from tutti.model.pods import Pod, PodPhase
from tutti.model.priorities import DisruptionBudget
from tutti.model.queue import EvictionMode
from tutti.policy.lifecycle.maintenance import is_surplus
from tutti.policy.scheduling.requests.queue_config import QueueConfig
from tutti.policy.scheduling.requests.topology import by_segment
from tutti.policy.world import World


class Budgets:
    """What is left of the PodDisruptionBudgets."""

    def __init__(self, budgets: Iterable[DisruptionBudget]) -> None:
        self._by_namespace = defaultdict[str, list[DisruptionBudget]](list)
        for budget in budgets:
            self._by_namespace[budget.namespace].append(budget)
        self._spent = Counter[tuple[str, str]]()

    def forbidding(self, pods: Sequence[Pod]) -> DisruptionBudget | None:
        """A budget that has too little left for evicting these pods of one gang."""
        over = (b for b, cost in self._costs(pods) if self._spent[b.namespace, b.name] + cost > b.allowed)
        return next(over, None)

    def take(self, pods: Sequence[Pod]) -> DisruptionBudget | None:
        """Spend what evicting these pods of one gang costs. If a budget forbids it, returns that instead."""
        if budget := self.forbidding(pods):
            return budget
        self._spent.update({(b.namespace, b.name): cost for b, cost in self._costs(pods)})
        return None

    def _costs(self, pods: Sequence[Pod]) -> Iterator[tuple[DisruptionBudget, int]]:
        for budget in self._by_namespace.get(pods[0].namespace, ()) if pods else ():
            if cost := sum(pod.phase is PodPhase.RUNNING and budget.covers(pod) for pod in pods):
                yield budget, cost


def may_be_evicted(gang: Gang, queue: QueueConfig) -> bool:
    """Whether the gang and its queue allow a notice, if only as a proposal or a dry run."""
    is_paused = queue.spec.eviction_mode is EvictionMode.PAUSED
    return gang.spec.preemptible and queue.has_known_rules and not is_paused


def as_surplus(world: World, gang: Gang, pods: Iterable[Pod]) -> list[Pod] | None:
    """These pods with the rest of their segments, if the gang can run without them. None if all must go."""
    wanted = {pod.uid for pod in pods}
    segments = by_segment(world.simulator.nodes, gang, gang.placed[::-1])
    going = {pod.uid: pod for each in segments if any(pod.uid in wanted for pod in each) for pod in each}
    return list(going.values()) if wanted <= going.keys() and is_surplus(gang, going) else None
