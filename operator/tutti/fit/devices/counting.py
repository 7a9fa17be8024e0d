"""How often a node can serve some claims, by counting. For most claims that spares the allocator's search."""

from collections import Counter
from collections.abc import Hashable, Sequence

from tutti.fit.budget import Budget
from tutti.fit.devices.claims import ResolvedClaim, ResolvedRequest
from tutti.fit.devices.node_devices import DeviceUsage, NodeDevices, bits
from tutti.model.claims import MAX_DEVICES

UNLIMITED = 1 << 30
_MOST_CARD_STATES = 2000


def at_most(
    shelf: NodeDevices, use: DeviceUsage, wants: Sequence[ResolvedClaim], budget: Budget
) -> tuple[int, bool]:
    """An upper bound on how often all these claims can be allocated, and whether it is surely reached."""
    layout, free = shelf.layout, use.free
    most, exact, seen = UNLIMITED, True, 0
    for want in wants:
        if any(pick.match(shelf, budget).failed for pick in want.tested):
            return 0, True
        plain: dict[ResolvedRequest, tuple[int, int]] = {}
        for options in want.requests:
            pick, count = options[0], options[0].option.count
            mask = pick.match(shelf, budget).usable & free
            if len(options) > 1 or count is None or pick.option.admin:
                exact = False
                if not any(other.match(shelf, budget).usable for other in options):
                    return 0, True
                continue
            if shareable := mask & layout.shareable:
                exact = exact and count == 1 and not want.spec.constraints
            else:
                plain[pick] = (mask, count)
            units = (mask ^ shareable).bit_count() + sum(_shares(use, pick, p) for p in bits(shareable))
            if countered := mask & layout.countered:
                together = None if shareable else _partitions(use, countered, budget)
                units -= 0 if together is None else countered.bit_count() - together
                exact = exact and together is not None and not seen & layout.countered
                exact = exact and (together == countered.bit_count() or not want.spec.constraints)
            most = min(most, units // count if count <= MAX_DEVICES else 0)
            exact = exact and not mask & seen
            seen |= mask
        for number, rule in enumerate(want.spec.constraints):
            bound = [entry for pick, entry in plain.items() if (number, rule) in pick.constraints]
            exact = exact and not rule.distinct and len(want.spec.constraints) == 1
            if bound and not rule.distinct:
                most = min(most, _matching_sets(layout.values(rule.attribute), bound))
    return most, exact or not most


def _shares(use: DeviceUsage, pick: ResolvedRequest, position: int) -> int:
    kind = use.layout.slots[position].kind
    left = {
        name: capacity.value - use.consumed.get((position, name), 0)
        for name, capacity in kind.capacity.items()
    }
    if any(amount < 0 for amount in left.values()):
        return 0
    return min((left[name] // amount for name, amount in pick.share(kind) or () if amount), default=UNLIMITED)


def _matching_sets(values: list[Hashable], requests: list[tuple[int, int]]) -> int:
    tallies = [(Counter(values[position] for position in bits(mask)), count) for mask, count in requests]
    return sum(min(tally[value] // count for tally, count in tallies) for value in tallies[0][0])


def _partitions(use: DeviceUsage, mask: int, budget: Budget) -> int | None:
    """The most of these devices that their counters allow at once; None if that is hard to say."""
    layout = use.layout
    cards: dict[Hashable, list[int]] = {}
    for position in bits(mask):
        sets = {(pool, name) for (pool, (name, _)), _ in layout.draws[position]}
        if len(sets) > 1:
            return None
        cards.setdefault(sets.pop(), []).append(position)
    total = 0
    for positions in cards.values():
        draws = [dict(layout.draws[position]) for position in positions]
        keys = sorted({key for draw in draws for key in draw})
        left = tuple([use.counters[key] for key in keys])
        card = (tuple(positions), left)
        if card not in layout.cards:
            if len(layout.cards) > _MOST_CARD_STATES:
                layout.cards.clear()
            layout.cards[card] = _most_on_card(
                [[draw.get(key, 0) for key in keys] for draw in draws], left, budget
            )
        most = layout.cards[card]
        if most is None:
            return None
        total += most
    return total


def _most_on_card(draws: list[list[int]], left: tuple[int, ...], budget: Budget) -> int | None:
    if all(sum(column) <= amount for column, amount in zip(zip(*draws, strict=True), left, strict=True)):
        return len(draws)
    best = {left: 0}
    for draw in draws:
        budget.prepare(len(best) // 4)
        for remaining, count in list(best.items()):
            after = tuple([have - need for have, need in zip(remaining, draw, strict=True)])
            if min(after) >= 0 and best.get(after, 0) <= count:
                best[after] = count + 1
        if len(best) > _MOST_CARD_STATES:
            return None
    return max(best.values())
