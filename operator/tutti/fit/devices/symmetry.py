"""Which devices are interchangeable for the claims at hand, so that the allocator tries only one of them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from tutti.fit.devices.node_devices import Layout, PoolCounter, bits, mask_of

Column = Sequence[Hashable]


class _Card(NamedTuple):
    """The partitions that draw on one counter set, such as the MIG slices of one GPU."""

    model: int
    mask: int
    positions: list[int]
    counters: list[PoolCounter]


class Symmetry:
    def __init__(self, layout: Layout, wanted: int, masks: Sequence[int], columns: Sequence[Column]) -> None:
        """`masks` and `columns` are all that the claims can tell devices apart by."""
        self._numbers: dict[Hashable, int] = {}
        self._plain: dict[int, int] = {}
        self._cards: dict[int, tuple[_Card, int]] = {}
        sets: defaultdict[Hashable, list[int]] = defaultdict(list)
        tangled = False
        for position in bits(wanted):
            drawn = {(pool, name) for (pool, (name, _)), _ in layout.draws[position]}
            shareable = layout.shareable >> position & 1
            tangled |= len(drawn) > 1 or bool(drawn and shareable)
            if drawn:
                sets[drawn.pop()].append(position)
            elif not shareable:
                traits = (
                    *(mask >> position & 1 for mask in masks),
                    *(column[position] for column in columns),
                )
                self._plain[position] = self._number(traits)
        for positions in () if tangled else sets.values():
            card = self._card(layout, positions, masks, columns)
            self._cards.update({position: (card, place) for place, position in enumerate(positions)})

    def likeness(self, position: int, taken: int, held: int, counters: Mapping[PoolCounter, int]) -> Hashable:
        """Equal for devices that could change places. `held` are those that the current claim has."""
        if position in self._plain:
            return self._plain[position], taken >> position & 1
        card, place = self._cards.get(position) or (None, 0)
        if card is None or held & card.mask:
            return position
        used = mask_of([taken >> other & 1 for other in card.positions]) if taken & card.mask else 0
        return card.model, place, used, tuple([counters[key] for key in card.counters])

    def _number(self, traits: Hashable) -> int:
        return self._numbers.setdefault(traits, len(self._numbers))

    def _card(
        self, layout: Layout, positions: list[int], masks: Sequence[int], columns: Sequence[Column]
    ) -> _Card:
        mask = sum(1 << position for position in positions)
        traits: list[Hashable] = [
            (*(m >> position & 1 for m in masks), *((key[1][1], n) for key, n in layout.draws[position]))
            for position in positions
        ]
        for column in columns:
            # A value that only this card has, such as its UUID, is as good as another card's.
            elsewhere = {value for position, value in enumerate(column) if not mask >> position & 1}
            values = [column[position] for position in positions]
            traits += [(value,) if value in elsewhere else values.index(value) for value in values]
        counters = sorted({key for p in positions for key, _ in layout.draws[p] if key in layout.counters})
        return _Card(self._number(tuple(traits)), mask, positions, counters)
