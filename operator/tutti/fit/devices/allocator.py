"""Finds devices for several claims at once, so that one claim leaves another what only it can use."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from tutti.fit.budget import Budget
from tutti.fit.devices.claims import Match, ResolvedClaim, ResolvedRequest
from tutti.fit.devices.counting import at_most
from tutti.fit.devices.node_devices import DeviceUsage, NodeDevices, bits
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
    if all(reach == node_devices.layout.everything for _, reach in claims):
        for resolved, times in Counter(resolved for resolved, _ in claims).items():
            if at_most(node_devices, usage, [resolved], budget)[0] < times:
                return None
    return _Allocator(node_devices, usage, claims, budget).run()


@dataclass(slots=True)
class _Claim:
    """A claim, and the devices that the search has chosen for it so far."""

    resolved: ResolvedClaim
    reach: int
    chosen: ChosenDevices = field(default_factory=list)
    held: int = 0
    values: dict[int, list[Hashable]] = field(default_factory=dict)
    """By constraint: the attribute of each device so far."""


class _Allocator:
    def __init__(
        self,
        node_devices: NodeDevices,
        usage: DeviceUsage,
        claims: Sequence[tuple[ResolvedClaim, int]],
        budget: Budget,
    ) -> None:
        self.layout, self.budget = node_devices.layout, budget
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
        columns = [
            self.layout.values(rule.attribute)
            for resolved in resolved_claims
            for rule in resolved.spec.constraints
        ]
        self.order = self._rank(candidates_mask, masks)
        self.symmetry = Symmetry(
            self.layout, candidates_mask, [*masks, *{reach for _, reach in claims}], columns
        )
        # A search that never backtracks is part of the greedy answer, and costs no budget.
        devices = sum(
            min(request.option.count or 8, MAX_DEVICES)
            for resolved, _ in claims
            for request in resolved.options
        )
        self.free_steps = 20 + devices * (4 + (candidates_mask & self.layout.countered).bit_count() // 4)

    def run(self) -> list[ChosenDevices] | None:
        if any(
            self.matches[request].failed & each.reach
            for each in self.claims
            for request in each.resolved.always_evaluated
        ):
            return None
        queue = sorted(self.claims, key=self._freedom)
        still_needed = self._needs(queue)
        if not self._counters_suffice():
            return None
        failed: set[Hashable] = set()
        stack: list[tuple[Hashable, Iterator[None]]] = []
        while len(stack) < len(queue):
            depth = len(stack)
            state = (depth, self.taken, frozenset((+self.shares).keys()), frozenset((+self.consumed).items()))
            if state not in failed and self._enough(still_needed[depth]):
                stack.append((state, self._requests(queue[depth], 0)))
            while stack and next(stack[-1][1], False) is False:
                failed.add(stack.pop()[0])
            if not stack:
                return None
        return [claim.chosen for claim in self.claims]

    def _rank(self, candidates_mask: int, masks: list[int]) -> list[int]:
        """The order in which devices are tried: those that few requests select, partly used, small."""
        ranked = []
        for position in bits(candidates_mask):
            slot = self.layout.slots[position]
            waits, selecting = (
                bool(slot.kind.binding_conditions),
                sum([mask >> position & 1 for mask in masks]),
            )
            size = max((capacity.value for capacity in slot.kind.capacity.values()), default=0)
            left = sum(self.counters.get(key, 0) for key, _ in self.layout.draws[position])
            ranked.append(
                (waits, slot.multi_node, selecting, position not in self.shares, size, left, position)
            )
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
            if match.failed & claim.reach:
                return
            mask = match.usable & claim.reach & ~claim.held
            if not request.option.admin:
                mask &= self.free & ~self.taken
            if count is None:
                every = [p for p in bits(match.selected & claim.reach) if self._has_capacity(request, p)]
                if not every or not self.layout.complete or not all(mask >> p & 1 for p in every):
                    continue
                candidates, count = every, len(every)
            else:
                candidates = [position for position in self.order if mask >> position & 1]
            if len(claim.chosen) + count <= MAX_DEVICES:
                for _ in self._choose(claim, request, candidates, 0, count):
                    yield from self._requests(claim, number + 1)

    def _choose(
        self, claim: _Claim, request: ResolvedRequest, candidates: list[int], start: int, count: int
    ) -> Iterator[None]:
        """Yields once for each way of taking `count` of the candidates from `start` on."""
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
            if self._permits(claim, request, position):
                self._apply(claim, request, position, 1)
                yield from self._choose(claim, request, candidates, index + 1, count - 1)
                self._apply(claim, request, position, -1)

    def _has_capacity(self, request: ResolvedRequest, position: int) -> bool:
        kind = self.layout.slots[position].kind
        if not kind.shareable or request.option.admin:
            return True
        share = request.share(kind) or ()
        return all(self.consumed[position, name] + n <= kind.capacity[name].value for name, n in share)

    def _permits(self, claim: _Claim, request: ResolvedRequest, position: int) -> bool:
        """Whether the claim's constraints, the counters and the capacities allow taking this device."""
        for number, rule in request.constraints:
            earlier = claim.values.get(number)
            if earlier and (self.layout.values(rule.attribute)[position] in earlier) == rule.distinct:
                return False
        if request.option.admin:
            return True
        draws = () if self.shares[position] else self.layout.draws[position]
        return all(n <= self.counters[key] for key, n in draws) and self._has_capacity(request, position)

    def _apply(self, claim: _Claim, request: ResolvedRequest, position: int, sign: int) -> None:
        """Take the device, or with a sign of -1 give it back."""
        kind, bit = self.layout.slots[position].kind, 1 << position
        if sign > 0:
            claim.chosen.append((request, position))
            for number, rule in request.constraints:
                claim.values.setdefault(number, []).append(self.layout.values(rule.attribute)[position])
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
