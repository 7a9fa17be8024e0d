"""Orders of victims that empty whole nodes early, for pods that need much of one node."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.preemption.candidates import Victim


class NodeEmptyingOrder:
    """Only counts the victims on each node. A trial must say whether the freed nodes are of use."""

    def __init__(self, victims: Sequence[Victim]) -> None:
        """`victims` come cheapest first."""
        self._on = defaultdict[str, list[Victim]](list)
        for victim in victims:
            for node in victim.holder.nodes:
                self._on[node].append(victim)
        on = self._on
        self._nodes = sorted(on, key=lambda node: (len(on[node]), on[node][-1].loss, node))

    def order(self, count: int) -> list[Victim]:
        """So many victims, in an order that empties nodes early."""
        return [victim for victim, _ in islice(self._from(0), count)] if self._nodes else []

    def fewest_to_empty(self, count: int, fewer_than: int) -> list[Victim] | None:
        """The fewest victims found that empty `count` nodes. None unless they are `fewer_than` that."""
        best, effort = None, tuning.NODE_EMPTYING_STEPS
        for start in range(len(self._nodes)):
            chosen = []
            for victim, emptied in islice(self._from(start), fewer_than - 1):
                chosen.append(victim)
                if emptied >= count:
                    best, fewer_than = chosen, len(chosen)
                    break
            if (effort := effort - len(chosen) - 1) < 0:
                break
        return best

    def _from(self, start: int) -> Iterator[tuple[Victim, int]]:
        """Each victim, and how many nodes are empty once it has gone. Next comes the emptiest node."""
        left: dict[str, int] = {}
        begun: list[tuple[int, str]] = []
        taken, emptied = set[Victim](), 0
        fresh = (node for node in self._nodes if node not in left)
        node: str | None = self._nodes[start]
        while node is not None:
            for victim in self._on[node]:
                if victim not in taken:
                    taken.add(victim)
                    for other in victim.holder.nodes:
                        left[other] = left.get(other, len(self._on[other])) - 1
                        emptied += not left[other]
                        heapq.heappush(begun, (left[other], other))
                    yield victim, emptied
            while begun and not left[begun[0][1]]:
                heapq.heappop(begun)
            node = begun[0][1] if begun else next(fresh, None)
