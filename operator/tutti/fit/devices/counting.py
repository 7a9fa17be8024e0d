"""How often a node can serve some claims, by counting. For most claims that spares the allocator's search."""

from collections import Counter
from collections.abc import Hashable, Sequence

from tutti.fit.budget import Budget
from tutti.fit.devices.claims import ResolvedClaim, ResolvedRequest
from tutti.fit.devices.node_devices import DeviceUsage, NodeDevices, bits
from tutti.model.claims import MAX_DEVICES

UNLIMITED = 1 << 30
_MAX_COUNTER_STATES = 2000


def at_most(
    node_devices: NodeDevices, usage: DeviceUsage, resolved_claims: Sequence[ResolvedClaim], budget: Budget
) -> tuple[int, bool]:
    """An upper bound on how often all these claims can be allocated, and whether it is surely reached."""
    layout, free = node_devices.layout, usage.free
    most, exact, seen = UNLIMITED, True, 0
    for resolved in resolved_claims:
        if any(
            not layout.complete or each.match(node_devices, budget).failed
            for each in resolved.for_all_devices
        ):
            return 0, True
        exclusive: dict[ResolvedRequest, tuple[int, int]] = {}
        for options in resolved.requests:
            request, count = options[0], options[0].option.count
            match = request.match(node_devices, budget)
            mask = match.usable & free
            exact = exact and not mask & layout.grouped and not match.failed & ~usage.taken
            if len(options) > 1 or count is None or request.option.admin:
                exact = False
                if not any(other.match(node_devices, budget).usable for other in options):
                    return 0, True
                continue
            if shareable := mask & layout.shareable:
                exact = exact and count == 1 and not resolved.spec.constraints
            else:
                exclusive[request] = (mask, count)
            units = (mask ^ shareable).bit_count() + sum(_shares(usage, request, p) for p in bits(shareable))
            if countered := mask & layout.countered:
                together = None if shareable else _partitions(usage, countered, budget)
                units -= 0 if together is None else countered.bit_count() - together
                exact = exact and together is not None and not seen & layout.countered
                exact = exact and (together == countered.bit_count() or not resolved.spec.constraints)
            most = min(most, units // count if count <= MAX_DEVICES else 0)
            exact = exact and not mask & seen
            seen |= mask
        for number, rule in enumerate(resolved.spec.constraints):
            bound = [entry for request, entry in exclusive.items() if (number, rule) in request.constraints]
            exact = exact and not rule.distinct and len(resolved.spec.constraints) == 1
            if layout.has_lists(rule.attribute):
                exact = False
            elif bound and not rule.distinct:
                most = min(most, _matching_sets(layout.values(rule.attribute), bound))
    return most, exact or not most


def _shares(usage: DeviceUsage, request: ResolvedRequest, position: int) -> int:
    """How many more times the request can take a share of the device at `position`."""
    kind = usage.layout.slots[position].kind
    left = {
        name: capacity.value - usage.consumed.get((position, name), 0)
        for name, capacity in kind.capacity.items()
    }
    if any(amount < 0 for amount in left.values()):
        return 0
    return min(
        (left[name] // amount for name, amount in request.share(kind) or () if amount), default=UNLIMITED
    )


def _matching_sets(values: list[Hashable], requests: list[tuple[int, int]]) -> int:
    """How often the requests, each a mask and a count, can be served by devices of one attribute value."""
    counts = [(Counter(values[position] for position in bits(mask)), count) for mask, count in requests]
    return sum(min(by_value[value] // count for by_value, count in counts) for value in counts[0][0])


def _partitions(usage: DeviceUsage, mask: int, budget: Budget) -> int | None:
    """The most of these devices that their counters allow at once; None if counting cannot tell."""
    layout = usage.layout
    by_counter_set: dict[Hashable, list[int]] = {}
    for position in bits(mask):
        sets = {(pool, name) for (pool, (name, _)), _ in layout.draws[position]}
        if len(sets) > 1:
            return None
        by_counter_set.setdefault(sets.pop(), []).append(position)
    total = 0
    for positions in by_counter_set.values():
        draws = [dict(layout.draws[position]) for position in positions]
        keys = sorted({key for draw in draws for key in draw})
        left = tuple([usage.counters[key] for key in keys])
        state = (tuple(positions), left)
        if state not in layout.partition_counts:
            if len(layout.partition_counts) > _MAX_COUNTER_STATES:
                layout.partition_counts.clear()
            layout.partition_counts[state] = _most_in_counter_set(
                [[draw.get(key, 0) for key in keys] for draw in draws], left, budget
            )
        most = layout.partition_counts[state]
        if most is None:
            return None
        total += most
    return total


def _most_in_counter_set(draws: list[list[int]], left: tuple[int, ...], budget: Budget) -> int | None:
    """The most devices whose draws fit in `left` together; None if there are too many states to try."""
    if all(sum(column) <= amount for column, amount in zip(zip(*draws, strict=True), left, strict=True)):
        return len(draws)
    best = {left: 0}
    for draw in draws:
        budget.prepare(len(best) // 4)
        for remaining, count in list(best.items()):
            after = tuple([have - need for have, need in zip(remaining, draw, strict=True)])
            if min(after) >= 0 and best.get(after, 0) <= count:
                best[after] = count + 1
        if len(best) > _MAX_COUNTER_STATES:
            return None
    return max(best.values())
