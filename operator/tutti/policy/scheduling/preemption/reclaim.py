"""The right of a gang to take capacity back from other queues: by a guarantee, or by a fair share.

Two queues compete at the levels below their nearest common ancestor. The preemptor must stay within the
guarantee of any one of its levels there, or within the fair share of all. The victim's queue must be above
that bound at every one of its own levels there, so what it borrows from a sibling is only the sibling's to
take. No level is ever on both sides, which keeps two queues from evicting each other in turn.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tutti.model.phases import Cause
from tutti.policy.scheduling.amounts import (
    Amounts,
    describe,
    has_devices,
    main_keys,
    overlap,
    resource_of,
    total,
)
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import QueueConfig


@dataclass(frozen=True)
class EvictionReason:
    """The rule that lets a gang be evicted."""

    cause: Cause
    rule: str
    above: Mapping[str, Amounts] = field(default_factory=dict)
    """For a reclaim, by the name of a level of the victim's: it must be above one of these amounts."""
    guarantors: tuple[Level, ...] = ()
    """For a reclaim by guarantee: the preemptor's levels, of which one must cover what it is assigned."""
    after_preempting: bool = False
    """True if the preemptor is within its guarantee only once gangs of its own queue are evicted too."""


class _Right(NamedTuple):
    """What the preemptor may reclaim, and for which of its levels."""

    level: Level
    keys: tuple[str, ...]
    deviceless_keys: tuple[str, ...]
    """Victims without devices also give back the guaranteed CPU and memory that a gang with devices needs."""
    by_share: bool = False
    after_preempting: bool = False


class Reclaim:
    """One preemptor's rights, by the usage in the trial that is open when they are first asked for."""

    def __init__(self, context: CycleContext, queued: QueuedGang) -> None:
        self._context, self._queued, self._queue = context, queued, queued.request.queue
        self._rights: dict[int, _Right | None] = {}
        self._reasons: dict[tuple[str, bool], tuple[_Right, EvictionReason] | None] = {}

    def is_possible(self) -> bool:
        """False if no other queue is above a bound that the preemptor is within. Looks only at levels."""
        context, need, lowest = self._context, self._queued.need, self._queue.levels[:1]
        lending = context.with_preemptible
        if not lending:
            return False
        # Most waiting gangs have no right at any level, and a right by share begins at the lowest.
        is_guaranteed = context.quota.is_guaranteed(self._queue, need)
        if not (is_guaranteed or self._outranks_own_gangs() or context.shares.covers(lowest, need)):
            return False
        for count, own in enumerate(self._queue.levels, 1):
            rivals = lending.get(own.parent, ())
            right = self._right(count) if any(rival.name != own.name for rival in rivals[:2]) else None
            if right and any(
                rival.name != own.name
                and overlap(self._queue.pool, rival.pool) is not None
                and self._bounds(rival, right.deviceless_keys, by_share=right.by_share)
                for rival in rivals
            ):
                return True
        return False

    def reason(self, holder: Holder, other: QueueConfig) -> EvictionReason | None:
        """The rule that lets the preemptor evict this gang of another queue. None if there is none."""
        key = (other.name, not has_devices(holder.usage))
        if key not in self._reasons:
            self._reasons[key] = self._from_queue(other, deviceless=key[1])
        if (found := self._reasons[key]) is None:
            return None
        right, reason = found
        levels = other.levels[: len(reason.above)]
        if right.by_share and any(self._is_within_guarantee(holder, level) for level in levels):
            return None
        above = {level.name: self._held_by(holder, level, reason.above[level.name]) for level in levels}
        if not all(above.values()):
            return None
        return EvictionReason(reason.cause, reason.rule, above, reason.guarantors, reason.after_preempting)

    def _from_queue(self, other: QueueConfig, *, deviceless: bool) -> tuple[_Right, EvictionReason] | None:
        own, theirs = self._queue.levels_apart_from(other), other.levels_apart_from(self._queue)
        right = self._right(len(own)) if overlap(self._queue.pool, other.pool) is not None else None
        if right is None or (right.by_share and not self._past_use_allows(own[-1], theirs[-1])):
            return None
        keys = right.deviceless_keys if deviceless else right.keys
        above = {level.name: self._bounds(level, keys, by_share=right.by_share) for level in theirs}
        if not all(above.values()):
            return None
        top, used = theirs[-1], self._context.queue_usage.held(theirs[-1].name)
        name = min(
            above[top.name], key=lambda name: (deviceless and "/" in name, name not in top.guaranteed, name)
        )
        rule = (
            f"Queue {top.queue} uses {describe(name, used[name])}, beyond its "
            f"{'fair share' if right.by_share else 'guarantee'} of {describe(name, above[top.name][name])}, "
            f"and queue {right.level.queue} stays within its own."
        )
        guarantors = () if right.by_share else own
        return right, EvictionReason(Cause.RECLAIMED, rule, above, guarantors, right.after_preempting)

    def _bounds(self, level: Level, keys: Sequence[str], *, by_share: bool) -> dict[str, int]:
        """Those of the level's guarantees or fair shares that it is above."""
        used, shares = self._context.queue_usage.held(level.name), self._context.shares
        bounds = (
            (key, shares.of(level, key) if by_share else level.guaranteed.get(key, 0))
            for key in keys
            if used.get(key)
        )
        return {key: bound for key, bound in bounds if used[key] > bound}

    def _held_by(self, holder: Holder, level: Level, bounds: Amounts) -> dict[str, int]:
        """The bounds that the holder counts against. If it lies on guaranteed flavors, theirs decide."""
        found: dict[str, int] = {}
        for key, bound in bounds.items():
            if flavors := level.flavors_holding(key, holder.usage):
                above = self._bounds(level, flavors, by_share=False)
                # Where flavors overlap by mistake, the others may still guarantee all of it.
                if sum(holder.usage[each] for each in flavors if each not in above) < holder.usage.get(
                    key, 0
                ):
                    found |= above
            elif holder.usage.get(key):
                found[key] = bound
        return found

    def _is_within_guarantee(self, holder: Holder, level: Level) -> bool:
        """True if the holder runs on the level's guarantee, which no fair share overrides."""
        used = self._context.queue_usage.held(level.name)
        promised = [key for key in main_keys(holder.usage) if key in level.guaranteed]
        return bool(promised) and all(used.get(key, 0) <= level.guaranteed[key] for key in promised)

    def _past_use_allows(self, own: Level, theirs: Level) -> bool:
        """False if past use puts the other level ahead."""
        context, need = self._context, self._queued.need
        if not context.world.usage_half_life:
            return True
        used, load = context.queue_usage.used, context.shares.load
        return load(own, total([used[own.name], need]), need) <= load(theirs, used[theirs.name], need)

    def _right(self, count: int) -> _Right | None:
        """The right that the preemptor's lowest `count` levels give it."""
        if count not in self._rights:
            levels, is_sound = self._queue.levels[:count], self._context.quota.fault(self._queue) is None
            found = self._by_guarantee(levels) if is_sound else None
            if is_sound and not found and not self._queued.request.is_extra:
                found = self._by_share(levels) or self._after_preempting(levels)
            self._rights[count] = found
        return self._rights[count]

    def _by_guarantee(self, levels: Sequence[Level]) -> _Right | None:
        found = self._context.quota.covering(levels, self._queued.need)
        covering = [(level, need) for level, need in found if self._leaves_siblings_theirs(level, need)]
        if not covering:
            return None
        main = {key for level, need in covering for key in main_keys(need) if key in level.guaranteed}
        every = {key for level, need in covering for key in need if key in level.guaranteed}
        # A limit that it shares may be used up on other flavors than the one that it is guaranteed.
        limited = set(map(resource_of, main)) if self._queued.excess else set()
        return _Right(covering[0][0], tuple(sorted(main | limited)), tuple(sorted(every | limited)))

    def _leaves_siblings_theirs(self, level: Level, need: Amounts) -> bool:
        """False if an ancestor's guarantee covers the need only until waiting siblings take theirs back."""
        below = self._queue.levels[: self._queue.levels.index(level)]
        owed = {key: self._context.shares.owed_beside(below, key) for key in main_keys(need) if below}
        return level.covers(total([self._context.queue_usage.used[level.name], owed]), need)

    def _by_share(self, levels: Sequence[Level]) -> _Right | None:
        if not self._context.shares.covers(levels, self._queued.need):
            return None
        keys = main_keys(self._queued.need)
        return _Right(levels[-1], keys, keys, by_share=True)

    def _after_preempting(self, levels: Sequence[Level]) -> _Right | None:
        """The right by guarantee once the lower priorities of the preemptor's own queue have gone."""
        queue_usage, request = self._context.queue_usage, self._queued.request
        if not (self._queue.has_guarantee and self._outranks_own_gangs()):
            return None
        own = queue_usage.by_queue[self._queue.name].items()
        with queue_usage.uncharged(
            [h for uid, h in own if uid in queue_usage.preemptible and h.priority < request.priority]
        ):
            found = self._by_guarantee(levels)
        return found and found._replace(after_preempting=True)

    def _outranks_own_gangs(self) -> bool:
        priority = self._queued.request.priority
        return self._context.lowest_preemptible.get(self._queue.name, priority) < priority
