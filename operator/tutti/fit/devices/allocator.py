"""Finds devices for several claims at once, so that one claim leaves another what only it can use."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from tutti.fit.budget import Budget
from tutti.fit.devices.claims import Match, ResolvedClaim, ResolvedRequest
from tutti.fit.devices.counting import at_most
from tutti.fit.devices.node_devices import (
    DeviceUsage,
    NodeDevices,
    PoolCounter,
    PoolCounterSet,
    bits,
    mask_of,
)
from tutti.fit.devices.symmetry import Symmetry
from tutti.model.claims import MAX_DEVICES

ChosenDevices = list[tuple[ResolvedRequest, int]]
"""For one claim: each request that was served, with the position of its device."""

_MAX_MASKS = 24


def allocate(
    node_devices: NodeDevices, usage: DeviceUsage, claims: Sequence[tuple[ResolvedClaim, int]], budget: Budget
) -> list[ChosenDevices] | None:
    """Devices for all the claims, in their order, or None if there is no allocation.

    Each claim comes with the mask of devices that its pods can reach. Raises OutOfBudget.
    """
    if any(
        not node_devices.layout.complete or request.match(node_devices, budget).failed & reach
        for resolved, reach in claims
        for request in resolved.for_all_devices
    ):
        return None
    if all(reach == node_devices.layout.everything for _, reach in claims):
        for resolved, times in Counter(resolved for resolved, _ in claims).items():
            if at_most(node_devices, usage, [resolved], budget)[0] < times:
                return None
    try:
        return _Allocator(node_devices, usage, claims, budget).run()
    except _SchedulerError:
        return None


class _SchedulerError(Exception):
    """The scheduler's own search would end in an error here, and try nothing further."""


@dataclass(slots=True)
class _Claim:
    """A claim, and the devices that the search has chosen for it so far."""

    resolved: ResolvedClaim
    reach: int
    chosen: ChosenDevices = field(default_factory=list)
    held: int = 0
    values: dict[int, list[frozenset[Hashable]]] = field(default_factory=dict)
    """By constraint, after each device: the values that all have, or for a distinct one, that any has."""


class _Allocator:
    def __init__(
        self,
        node_devices: NodeDevices,
        usage: DeviceUsage,
        claims: Sequence[tuple[ResolvedClaim, int]],
        budget: Budget,
    ) -> None:
        self.layout, self.usage, self.budget = node_devices.layout, usage, budget
        self.claims = [_Claim(resolved, reach) for resolved, reach in claims]
        resolved_claims = dict.fromkeys(resolved for resolved, _ in claims)
        self.matches: dict[ResolvedRequest, Match] = {
            p: p.match(node_devices, budget) for resolved in resolved_claims for p in resolved.options
        }
        self.free, self.taken = usage.free, usage.taken
        self.shares = Counter(bits(usage.shared))
        self.consumed, self.counters = Counter(usage.consumed), dict(usage.counters)
        masks = list({mask for match in self.matches.values() for mask in (match.usable, match.selected)})
        candidates_mask = reduce(or_, masks, 0)
        self.groups = {key: [common] for key, common in usage.groups.items()}
        """By counter set, after each device: the compatibility groups that those in use have in common."""
        attributes = {rule.attribute for resolved in resolved_claims for rule in resolved.spec.constraints}
        self.values = {attribute: self.layout.value_sets(attribute) for attribute in sorted(attributes)}
        self.may_fail = any(
            match.failed or (request.option.count is None and request.constraints)
            for request, match in self.matches.items()
        )
        """Whether the scheduler could meet an error. If so, the search keeps its order."""
        self.order = list(bits(candidates_mask)) if self.may_fail else self._rank(candidates_mask, masks)
        columns = [self.layout.values(attribute) for attribute in self.values]
        self.symmetry = Symmetry(
            self.layout, 0 if self.may_fail else candidates_mask, [*masks, *self._distinctions()], columns
        )
        # A search that never backtracks is part of the greedy answer, and costs no budget.
        devices = sum(
            min(request.option.count or 8, MAX_DEVICES)
            for resolved, _ in claims
            for request in resolved.options
        )
        self.free_steps = 20 + devices * (4 + (candidates_mask & self.layout.countered).bit_count() // 4)

    def run(self) -> list[ChosenDevices] | None:
        queue = self.claims if self.may_fail else sorted(self.claims, key=self._freedom)
        still_needed = self._needs(queue)
        if not self._counters_suffice():
            return None
        failed: set[Hashable] = set()
        stack: list[tuple[Hashable, Iterator[None]]] = []
        while len(stack) < len(queue):
            depth = len(stack)
            state = (depth, self.taken, frozenset((+self.shares).keys()), frozenset((+self.consumed).items()))
            if state not in failed and ((self.may_fail and depth) or self._enough(still_needed[depth])):
                stack.append((state, self._requests(queue[depth], 0)))
            while stack and next(stack[-1][1], False) is False:
                failed.add(stack.pop()[0])
            if not stack:
                return None
        return [claim.chosen for claim in self.claims]

    def _distinctions(self) -> set[int]:
        """Masks for all that tells devices apart, besides the requests' matches and single values."""
        layout, masks = self.layout, {claim.reach for claim in self.claims}
        if any(claim.resolved.has_admin for claim in self.claims):
            masks |= {self.free, self.taken}
        for attribute, values in self.values.items():
            if layout.has_lists(attribute):
                masks |= {mask_of(item in each for each in values) for item in frozenset().union(*values)}
        for group in {name for p in bits(layout.grouped) for _, own in layout.groups[p] for name in own}:
            in_use = self.usage.groups
            masks.add(mask_of(any(group in own for _, own in each) for each in layout.groups))
            masks.add(
                mask_of(all(group in in_use.get(key, [group]) for key, _ in each) for each in layout.groups)
            )
        return masks

    def _rank(self, candidates_mask: int, masks: list[int]) -> list[int]:
        """The order in which devices are tried: those that few requests select, partly used, fullest."""
        ranked = []
        for position in bits(candidates_mask):
            slot = self.layout.slots[position]
            waits, selecting = (
                bool(slot.kind.binding_conditions),
                sum([mask >> position & 1 for mask in masks]),
            )
            size = max((capacity.value for capacity in slot.kind.capacity.values()), default=0)
            left = sum(self.counters.get(key, 0) for key, _ in self.layout.draws[position])
            used = sum(self.consumed[position, name] for name in slot.kind.capacity) if self.shares else 0
            unused = position not in self.shares
            ranked.append((waits, slot.multi_node, selecting, unused, size - used, left, position))
        return [rank[-1] for rank in sorted(ranked)]

    def _enough(self, needs: dict[int, int]) -> bool:
        """Whether each mask still has as many free devices as `needs` asks of it."""
        free = self.free & ~self.taken
        if countered := free & self.layout.countered & ~self.layout.shareable & max(needs):
            self._step(countered.bit_count() // 8)
            for position in bits(countered):
                if any(amount > self.counters[key] for key, amount in self.layout.draws[position]):
                    free ^= 1 << position
        return all((mask & free).bit_count() >= count for mask, count in needs.items())

    def _step(self, steps: int) -> None:
        self.free_steps -= steps
        if self.free_steps < 0:
            self.budget.spend(steps)

    def _freedom(self, claim: _Claim) -> tuple[bool, int]:
        """A sort key: claims without alternatives first, then those with the fewest usable devices."""
        choices = [
            (self.matches[request].usable & self.free & claim.reach).bit_count()
            for request in claim.resolved.options
        ]
        return claim.resolved.first_choice is not claim.resolved, min(choices, default=0)

    def _exclusive(self, claim: _Claim) -> Iterator[tuple[int, int]]:
        """The mask and count of each request that surely takes whole devices."""
        for options in claim.resolved.requests:
            mask = 0
            for request in options:
                mask |= self.matches[request].usable & self.free
            if not mask & self.layout.shareable and not any(request.option.admin for request in options):
                yield mask, min(request.option.count or 1 for request in options)

    def _needs(self, queue: list[_Claim]) -> list[dict[int, int]]:
        """For each place in the queue: how many devices the claims from there on need within each mask."""
        asks = [[(mask, claim.reach, count) for mask, count in self._exclusive(claim)] for claim in queue]
        masks = {mask for ask in asks for mask, _, _ in ask}
        union = reduce(or_, masks, 0)
        masks = {union, *sorted(masks | {m & reach for ask in asks for m, reach, _ in ask})[-_MAX_MASKS:]}
        needs = [dict.fromkeys(masks, 0)]
        for ask in reversed(asks):
            needs.append(
                {m: n + sum(c for own, reach, c in ask if not own & reach & ~m) for m, n in needs[-1].items()}
            )
        return needs[::-1]

    def _counters_suffice(self) -> bool:
        """Whether each counter, summed over its sets, covers the least that the claims could draw."""
        if not self.layout.countered:
            return True
        left: Counter[str] = Counter()
        for (_, (_, name)), amount in self.counters.items():
            left[name] += max(0, amount)
        asks: Counter[int] = Counter()
        for claim in self.claims:
            for mask, count in self._exclusive(claim):
                asks[mask] += count
        for mask, count in asks.items():
            draws = [{key[1][1]: amount for key, amount in self.layout.draws[p]} for p in bits(mask)]
            for name in draws[0] if draws else ():
                left[name] -= count * min(draw.get(name, 0) for draw in draws)
        return all(amount >= 0 for amount in left.values())

    def _requests(self, claim: _Claim, number: int) -> Iterator[None]:
        """Yields once for each way of satisfying the claim's requests from `number` on."""
        if number == len(claim.resolved.requests):
            yield
            return
        for request in claim.resolved.requests[number]:
            match, count = self.matches[request], request.option.count
            available = claim.reach & ~claim.held & (-1 if request.option.admin else ~self.taken)
            failed = match.failed & available
            if not request.option.admin:
                available &= self.free
            if count is None:
                every = list(bits(match.selected & claim.reach))
                count, ways = len(every), self._take_all(claim, request, every, available)
            else:
                before_failure = (failed & -failed) - 1
                mask = match.usable & available & before_failure
                candidates = [position for position in self.order if mask >> position & 1]
                ways = self._choose(claim, request, candidates, 0, count, bool(failed))
            if 0 < count <= MAX_DEVICES - len(claim.chosen):
                for _ in ways:
                    yield from self._requests(claim, number + 1)

    def _take_all(
        self, claim: _Claim, request: ResolvedRequest, positions: list[int], available: int
    ) -> Iterator[None]:
        """Yields once if each of these devices can be taken."""
        if not positions:
            yield
            return
        position, match = positions[0], self.matches[request]
        self._step(1)
        is_available = (available & (match.usable | match.lacking)) >> position & 1
        if not is_available or not self._has_counters(claim, request, position):
            return
        if match.lacking >> position & 1 or not self._meets_constraints(claim, request, position):
            raise _SchedulerError
        if self._has_capacity(claim, request, position):
            self._apply(claim, request, position, 1)
            yield from self._take_all(claim, request, positions[1:], available)
            self._apply(claim, request, position, -1)

    def _choose(
        self,
        claim: _Claim,
        request: ResolvedRequest,
        candidates: list[int],
        start: int,
        count: int,
        then_fails: bool,
    ) -> Iterator[None]:
        """Yields once for each way of taking `count` of the candidates from `start` on.

        With `then_fails`, a selector fails on a device that comes after the candidates.
        """
        if not count:
            yield
            return
        tried = set()
        for index in range(start, len(candidates) - count + 1):
            position = candidates[index]
            equivalence_key = self.symmetry.equivalence_key(position, self.taken, claim.held, self.counters)
            if equivalence_key in tried:
                continue
            tried.add(equivalence_key)
            self._step(1)
            if (
                self._meets_constraints(claim, request, position)
                and self._has_counters(claim, request, position)
                and self._has_capacity(claim, request, position)
            ):
                self._apply(claim, request, position, 1)
                yield from self._choose(claim, request, candidates, index + 1, count - 1, then_fails)
                self._apply(claim, request, position, -1)
        if then_fails:
            raise _SchedulerError

    def _meets_constraints(self, claim: _Claim, request: ResolvedRequest, position: int) -> bool:
        for number, rule in request.constraints:
            earlier = claim.values.get(number)
            if earlier and earlier[-1].isdisjoint(self.values[rule.attribute][position]) != rule.distinct:
                return False
        return True

    def _has_counters(self, claim: _Claim, request: ResolvedRequest, position: int) -> bool:
        """Whether the counters and compatibility groups allow taking this device."""
        if claim.resolved.has_admin and not self._has_counters_alone([*claim.chosen, (request, position)]):
            return False
        if request.option.admin or self.shares[position]:
            return True
        if any(n > self.counters[key] for key, n in self.layout.draws[position]):
            return False
        for counter_set, own in self.layout.groups[position]:
            if (common := self.groups.get(counter_set)) and own.isdisjoint(common[-1]):
                return False
        return True

    def _has_capacity(self, claim: _Claim, request: ResolvedRequest, position: int) -> bool:
        """Whether enough is left of a shareable device. Admin access counts as in `_has_counters_alone`."""
        kind = self.layout.slots[position].kind
        if not kind.shareable:
            return True
        if claim.resolved.has_admin:
            own: Counter[str] = Counter()
            for each in (request, *(earlier for earlier, at in claim.chosen if at == position)):
                own.update(dict(each.share(kind) or ()))
            stored = self.usage.consumed
            if any(
                stored.get((position, name), 0) + n > kind.capacity[name].value for name, n in own.items()
            ):
                return False
        share = () if request.option.admin else request.share(kind) or ()
        return all(self.consumed[position, name] + n <= kind.capacity[name].value for name, n in share)

    def _has_counters_alone(self, chosen: ChosenDevices) -> bool:
        """Whether one claim's devices fit beside the stored allocations, counting admin access too.

        Admin access takes nothing from later claims, but the scheduler grants it only where there is room.
        """
        layout, usage = self.layout, self.usage
        groups = dict[PoolCounterSet, frozenset[str]](usage.groups)
        drawn: Counter[PoolCounter] = Counter()
        for position in {position for _, position in chosen if not usage.shared >> position & 1}:
            drawn.update(dict(layout.draws[position]))
            if not layout.is_compatible(position, groups):
                return False
            groups |= {key: own & groups.get(key, own) for key, own in layout.groups[position]}
        pools = {pool for pool, _ in drawn}
        return all(drawn[key] <= left for key, left in usage.counters.items() if key[0] in pools)

    def _apply(self, claim: _Claim, request: ResolvedRequest, position: int, sign: int) -> None:
        """Take the device, or with a sign of -1 give it back."""
        kind, bit = self.layout.slots[position].kind, 1 << position
        if sign > 0:
            claim.chosen.append((request, position))
            for number, rule in request.constraints:
                own, earlier = self.values[rule.attribute][position], claim.values.setdefault(number, [])
                earlier.append(
                    (earlier[-1] | own if rule.distinct else earlier[-1] & own) if earlier else own
                )
        else:
            claim.chosen.pop()
            for number, _ in request.constraints:
                claim.values[number].pop()
        if not kind.shareable:
            claim.held ^= bit
        if request.option.admin:
            return
        if kind.shareable:
            for name, amount in request.share(kind) or ():
                self.consumed[position, name] += sign * amount
            self.shares[position] += sign
            if self.shares[position] != (sign > 0):
                return  # Only its first share draws on the counters.
        else:
            self.taken ^= bit
        for key, amount in self.layout.draws[position]:
            self.counters[key] -= sign * amount
        for counter_set, own_groups in self.layout.groups[position]:
            common = self.groups.setdefault(counter_set, [])
            if sign > 0:
                common.append(common[-1] & own_groups if common else own_groups)
            else:
                common.pop()
