"""The search for victims: as few whole gangs as possible, then the least lost work, then the least surplus.

An ordinary pod counts as surplus, which is taken in the order of the candidates.

Greedy orders give a set that works. A branch and bound then looks for a better one. That is exact in small
cases, and gives up on large ones when its budget ends. Either way no victim of the result is needless.
"""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts, beyond, main_resources
from tutti.policy.scheduling.preemption.candidates import EvictionLimits, Victim
from tutti.policy.scheduling.preemption.node_emptying import NodeEmptyingOrder
from tutti.policy.scheduling.preemption.ordinary_pods import Choice
from tutti.policy.scheduling.subsets import pruned, shortest_prefix


class Trials(Protocol):
    """The questions that the search asks about a set of victims."""

    need: Amounts
    shortage: Amounts
    """What the victims must hold together, at least."""
    spent: int

    def works(self, victims: Sequence[Victim]) -> bool:
        """True if the preemptor can start once the victims have ended."""

    def holds_enough(self, victims: Sequence[Victim]) -> bool:
        """False if the victims' amounts alone show that they are too few. Much cheaper than `works`."""

    def with_devices(self, nodes: set[str], whole: Sequence[Victim]) -> set[str]:
        """Those of the nodes that may have devices for the preemptor once these gangs have ended."""

    def nodes_used(self, victims: Sequence[Victim]) -> frozenset[str] | None:
        """The nodes that the preemptor would get. None if it could not start."""


class VictimSearch:
    """One search among the candidates. `limits` makes an empty `EvictionLimits` for each set."""

    def __init__(self, candidates: Choice, trials: Trials, limits: Callable[[], EvictionLimits]) -> None:
        self._whole: list[Victim] = sorted(candidates.whole, key=_cost)
        self._candidates = candidates
        self._surplus: dict[frozenset[Victim], Sequence[Victim]] = {}
        """By set of whole gangs: the surplus that could help beside them."""
        self._short = candidates.left_by_surplus(trials.shortage)
        """What the whole gangs must hold together, at least."""
        self._trials, self._new_limits = trials, limits
        self._known: dict[frozenset[Victim], bool] = {}
        self._best: list[Victim] | None = None
        self._give_up_at = 0

    def run(self) -> list[Victim] | None:
        """The best set of victims found. None if no set is found that works."""
        if not self._hold_enough(self._whole):
            return None
        if self._suffices([]):
            return self._least_surplus([])
        largest_first = self._largest_first()
        if self._suffices(by_count := largest_first[: max(1, self._fewest_by_count(largest_first))]):
            self._offer(pruned(by_count, self._suffices))
        else:
            self._try_emptying_nodes()
            self._offer(self._greedy(largest_first))
        if self._best is None and not self._works(self._whole):
            return None
        greedy = self._best
        self._improve()
        if self._best is None:
            return None
        best = self._best if self._best is greedy else pruned(self._best, self._suffices)
        return best + self._least_surplus(best)

    def _largest_first(self) -> list[Victim]:
        aim = self._trials.shortage or self._trials.need
        names = main_resources(aim)
        return sorted(
            self._whole, key=lambda v: -sum(min(1, v.holder.frees.get(n, 0) / aim[n]) for n in names)
        )

    def _try_emptying_nodes(self) -> None:
        emptying = NodeEmptyingOrder(self._whole)
        # Ordering all is costly, and the first few nearly always suffice.
        few = emptying.order(2 * self._fewest_by_count(self._whole) + tuning.MANY_CANDIDATES)
        self._offer(self._greedy(few) or self._greedy(emptying.order(len(self._whole))))
        if self._best and len(self._best) > 1:
            nodes = self._trials.nodes_used(self._with_surplus(self._best)) or frozenset()
            if (fewer := emptying.fewest_to_empty(len(nodes), len(self._best))) and self._suffices(fewer):
                self._offer(pruned(fewer, self._suffices))

    def _greedy(self, order: Sequence[Victim]) -> list[Victim] | None:
        """The shortest prefix of `order` that works, less its needless victims. None if none does."""
        limits = self._new_limits()
        order = [victim for victim in order if limits.take(victim)]
        start = self._fewest_by_count(order)
        if self._best is not None:
            # Pruning seldom removes more than this, and long prefixes are costly to try.
            order = order[: len(self._best) + 8]
            if not self._suffices(order):
                return None
        chosen = shortest_prefix(order, self._suffices, start)
        if not chosen or len(chosen) == 1:
            return chosen
        nodes = self._trials.nodes_used(self._with_surplus(chosen)) or frozenset()
        near = [victim for victim in chosen if not nodes.isdisjoint(victim.holder.nodes)]
        return pruned(near if self._suffices(near) else chosen, self._suffices)

    def _improve(self) -> None:
        """Branch and bound over sets of whole gangs, the smallest sets first."""
        self._give_up_at = self._trials.spent + (
            tuning.VICTIM_BUDGET
            if len(self._whole) <= tuning.MANY_CANDIDATES
            else tuning.VICTIM_BUDGET_AMONG_MANY
        )
        short = self._short
        name = min(main_resources(short), default="")
        gains = [victim.holder.frees.get(name, 0) for victim in self._whole]
        best_from = [0] * (len(gains) + 1)
        for index in reversed(range(len(gains))):
            best_from[index] = max(gains[index], best_from[index + 1])

        def extend(chosen: list[Victim], start: int, size: int, loss: float, lacking: int) -> None:
            slots = size - len(chosen)
            for index in range(start, len(gains) - slots + 1):
                victim = self._whole[index]
                self._trials.spent += 1
                if self._trials.spent > self._give_up_at or best_from[index] * slots < lacking:
                    return
                if self._best and len(self._best) == size and loss + victim.loss * slots >= _loss(self._best):
                    return
                if slots > 1:
                    extend([*chosen, victim], index + 1, size, loss + victim.loss, lacking - gains[index])
                elif gains[index] >= lacking and self._suffices([*chosen, victim]):
                    self._offer([*chosen, victim])

        size = max(
            1, self._fewest_by_count(sorted(self._whole, key=lambda v: -v.holder.frees.get(name, 0)), name)
        )
        while (
            size <= min(len(self._best or self._whole), tuning.MAX_VICTIM_DEPTH)
            and self._trials.spent <= self._give_up_at
        ):
            extend([], 0, size, 0.0, short.get(name, 0))
            size += 1

    def _offer(self, victims: list[Victim] | None) -> None:
        """Keep the set if it is the best so far."""
        if victims is not None and (self._best is None or _score(victims) < _score(self._best)):
            self._best = victims

    def _least_surplus(self, whole: list[Victim]) -> list[Victim]:
        """The fewest surplus pods found that must go beside these whole gangs."""
        spare = self._with_surplus(whole)[len(whole) :]

        def works(some: Sequence[Victim]) -> bool:
            return self._works([*whole, *some])

        if not spare or works([]):
            return []
        spare = shortest_prefix(spare, works, 1) or spare
        nodes = self._trials.nodes_used([*whole, *spare]) or frozenset()
        near = [victim for victim in spare if not nodes.isdisjoint(victim.holder.nodes)]
        return pruned(near if works(near) else spare, works)

    def _with_surplus(self, whole: Sequence[Victim]) -> list[Victim]:
        """These gangs, and all the surplus of the others that may go with them. Empty if they may not."""
        limits, taken = self._new_limits(), {victim.uid for victim in whole}
        if not limits.take_all(whole):
            return []
        if (key := frozenset(whole)) not in self._surplus:
            nodes = self._candidates.further_nodes(whole)
            self._surplus[key] = self._candidates.surplus(nodes and self._trials.with_devices(nodes, whole))
        return [*whole, *(v for v in self._surplus[key] if v.uid not in taken and limits.take(v))]

    def _suffices(self, whole: Sequence[Victim]) -> bool:
        """True if these whole gangs are enough, with the help of all surplus that may go."""
        if not self._hold_enough(whole):
            return False
        victims = self._with_surplus(whole)
        return bool(victims) and self._works(victims)

    def _hold_enough(self, whole: Sequence[Victim]) -> bool:
        return all(sum(v.holder.frees.get(name, 0) for v in whole) >= n for name, n in self._short.items())

    def _works(self, victims: Sequence[Victim]) -> bool:
        if not self._trials.holds_enough(victims):
            return False
        key = frozenset(victims)
        if key not in self._known:
            self._known[key] = self._trials.works(victims)
        return self._known[key]

    def _fewest_by_count(self, order: Sequence[Victim], only: str | None = None) -> int:
        """The length of the shortest prefix that holds enough, with the help of all surplus."""
        short = {name: n for name, n in self._short.items() if only in (None, name)}
        for count, victim in enumerate(order):
            if not short:
                return count
            short = beyond(short, victim.holder.frees)
        return len(order)


def _cost(victim: Victim) -> tuple[float, int, float, str]:
    gang = victim.holder.gang
    assert gang is not None
    return (victim.loss, victim.holder.priority, -gang.group.created, gang.key)


def _loss(victims: Sequence[Victim]) -> float:
    return math.fsum(victim.loss for victim in victims)


def _score(victims: Sequence[Victim]) -> tuple[int, float]:
    return len(victims), _loss(victims)
