"""Which devices are interchangeable for the claims at hand, so that the allocator tries only one of them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from tutti.fit.devices.node_devices import Layout, PoolCounter, bits, mask_of

Column = Sequence[Hashable]


class _CounterSet(NamedTuple):
    """The partitions that draw on one counter set, such as the MIG slices of one GPU."""

    shape: int
    mask: int
    positions: list[int]
    counters: list[PoolCounter]


class Symmetry:
    def __init__(self, layout: Layout, wanted: int, masks: Sequence[int], columns: Sequence[Column]) -> None:
        """`masks` and `columns` are all that the claims can tell devices apart by."""
        self._numbers: dict[Hashable, int] = {}
        self._unpartitioned: dict[int, int] = {}
        self._counter_sets: dict[int, tuple[_CounterSet, int]] = {}
        sets: defaultdict[Hashable, list[int]] = defaultdict(list)
        overlapping = False
        for position in bits(wanted):
            drawn = {(pool, name) for (pool, (name, _)), _ in layout.draws[position]}
            shareable = layout.shareable >> position & 1
            overlapping |= len(drawn) > 1 or bool(drawn and shareable)
            if drawn:
                sets[drawn.pop()].append(position)
            elif not shareable:
                traits = (
                    *(mask >> position & 1 for mask in masks),
                    *(column[position] for column in columns),
                )
                self._unpartitioned[position] = self._number(traits)
        for positions in () if overlapping else sets.values():
            counter_set = self._counter_set(layout, positions, masks, columns)
            self._counter_sets.update(
                {position: (counter_set, place) for place, position in enumerate(positions)}
            )

    def equivalence_key(
        self, position: int, taken: int, held: int, counters: Mapping[PoolCounter, int]
    ) -> Hashable:
        """Equal for devices that could change places. `held` are those that the current claim has."""
        if position in self._unpartitioned:
            return self._unpartitioned[position], taken >> position & 1
        counter_set, place = self._counter_sets.get(position) or (None, 0)
        if counter_set is None or held & counter_set.mask:
            return position
        used = (
            mask_of([taken >> other & 1 for other in counter_set.positions])
            if taken & counter_set.mask
            else 0
        )
        return counter_set.shape, place, used, tuple([counters[key] for key in counter_set.counters])

    def _number(self, traits: Hashable) -> int:
        return self._numbers.setdefault(traits, len(self._numbers))

    def _counter_set(
        self, layout: Layout, positions: list[int], masks: Sequence[int], columns: Sequence[Column]
    ) -> _CounterSet:
        mask = sum(1 << position for position in positions)
        traits: list[Hashable] = [
            (*(m >> position & 1 for m in masks), *((key[1][1], n) for key, n in layout.draws[position]))
            for position in positions
        ]
        for column in columns:
            # A value that only this counter set has, such as its GPU's UUID, is as good as another's.
            elsewhere = {value for position, value in enumerate(column) if not mask >> position & 1}
            values = [column[position] for position in positions]
            traits += [(value,) if value in elsewhere else values.index(value) for value in values]
        counters = sorted({key for p in positions for key, _ in layout.draws[p] if key in layout.counters})
        return _CounterSet(self._number(tuple(traits)), mask, positions, counters)
