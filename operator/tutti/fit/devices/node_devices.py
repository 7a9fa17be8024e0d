"""The devices within reach of a node, numbered so that a set of them is a bit mask."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from msgspec import Struct

from tutti.fit.devices.allocations import DeviceAllocations, Pool, PoolKey
from tutti.model.claims import DeviceId
from tutti.model.devices import Attribute, CounterKey, Device, DeviceKind
from tutti.model.interning import FrozenMap

PoolCounter = tuple[int, CounterKey]
PoolCounterSet = tuple[int, str]

_MOST_USAGES = 256


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def mask_of(flags: Iterable[object]) -> int:
    return sum(1 << position for position, flag in enumerate(flags) if flag)


class Slot(Struct, frozen=True):
    """One device of a layout, without its name or the values that identify it."""

    kind: DeviceKind
    pool: int
    multi_node: bool
    numbered: tuple[tuple[str, int | frozenset[int]], ...]
    """Its identifying attributes, as numbers that are equal where the values on the node are."""
    barred: bool = False
    """The node lacks a feature that the device needs."""

    def value(self, attribute: str) -> Hashable:
        """A frozenset for a list."""
        value = self.kind.attributes.get(attribute)
        if value is None:
            return dict(self.numbered).get(attribute)
        # In Python, True equals 1.
        if isinstance(value, tuple):
            return frozenset((isinstance(item, bool), item) for item in value)
        return isinstance(value, bool), value


class Layout:
    """What the devices of nodes with the same hardware have in common. Interned, so that work is shared."""

    def __init__(
        self,
        slots: tuple[Slot, ...],
        counters: FrozenMap[PoolCounter, int],
        complete: bool,
        grouped_sets: frozenset[PoolCounterSet],
    ) -> None:
        self.slots, self.counters, self.complete = slots, counters, complete
        self.everything = (1 << len(slots)) - 1
        self.multi_node = mask_of(slot.multi_node for slot in slots)
        self.shareable = mask_of(slot.kind.shareable for slot in slots)
        self.countered = mask_of(slot.kind.counters for slot in slots)
        self.draws = [[((slot.pool, key), amount) for key, amount in slot.kind.counters] for slot in slots]
        self.groups = [
            [
                ((slot.pool, name), slot.kind.groups_in(name))
                for name in (sorted(slot.kind.counter_sets) if grouped_sets else ())
                if (slot.pool, name) in grouped_sets
            ]
            for slot in slots
        ]
        """For each position: its compatibility groups, in the counter sets where those matter."""
        self.grouped = mask_of(self.groups)
        self.matches: dict[Any, Any] = {}
        self.partition_counts: dict[Hashable, int | None] = {}
        self.idle = DeviceUsage(self, counters=counters)
        self._values: dict[str, list[Hashable]] = {}
        self._usages: dict[int, DeviceUsage] = {}

    def with_taken(self, taken: int) -> "DeviceUsage":
        """The usage in which these devices are taken and nothing else is. Like nodes share one."""
        if not taken:
            return self.idle
        if taken not in self._usages:
            if len(self._usages) > _MOST_USAGES:
                self._usages.clear()
            self._usages[taken] = DeviceUsage(self, taken, counters=self.counters)
        return self._usages[taken]

    def values(self, attribute: str) -> list[Hashable]:
        """For each position, something that is equal where the attribute is; None where it is absent."""
        if attribute not in self._values:
            if len(self._values) > 64:
                self._values.clear()
            self._values[attribute] = [slot.value(attribute) for slot in self.slots]
        return self._values[attribute]

    def has_lists(self, attribute: str) -> bool:
        return frozenset in map(type, self.values(attribute))

    def value_sets(self, attribute: str) -> list[frozenset[Hashable]]:
        """Like `values`, as constraints compare them: a single value is a list of one."""
        return [each if isinstance(each, frozenset) else frozenset([each]) for each in self.values(attribute)]

    def is_compatible(self, position: int, groups: Mapping[PoolCounterSet, frozenset[str]]) -> bool:
        """Whether the device can join those in use, which have these groups in common."""
        return all(own & groups.get(key, own) for key, own in self.groups[position])


class DeviceUsage(Struct, frozen=True, cache_hash=True):
    """Which devices of a layout are in use, and how much of them."""

    layout: Layout
    taken: int = 0
    shared: int = 0
    """Devices of which some share is in use."""
    consumed: FrozenMap[tuple[int, str], int] = FrozenMap()
    counters: FrozenMap[PoolCounter, int] = FrozenMap()
    """What is left of each shared counter."""
    groups: FrozenMap[PoolCounterSet, frozenset[str]] = FrozenMap()
    """The compatibility groups that the devices in use on each counter set have in common."""

    @property
    def free(self) -> int:
        """The devices that could each be taken, or shared, if no other were."""
        layout = self.layout
        free = layout.everything & ~self.taken
        if countered := free & layout.countered & ~self.shared:
            # The scheduler gives out no partition of a pool in which any counter is overdrawn.
            overdrawn = {pool for (pool, _), left in self.counters.items() if left < 0}
            for position in bits(countered):
                if (
                    any(amount > self.counters.get(key, -1) for key, amount in layout.draws[position])
                    or (overdrawn and layout.slots[position].pool in overdrawn)
                    or (self.groups and not layout.is_compatible(position, self.groups))
                ):
                    free ^= 1 << position
        return free


_layouts: WeakValueDictionary[Hashable, Layout] = WeakValueDictionary()


class NodeDevices:
    """The devices that one node can reach. A device's position in `devices` is its bit in every mask."""

    __slots__ = ("_pools", "devices", "ids", "layout", "matches")

    def __init__(
        self,
        pools: Sequence[tuple[PoolKey, Pool, Sequence[Device]]],
        is_barred: Callable[[Device], bool] | None = None,
    ) -> None:
        self.ids = [DeviceId(*key, device.name) for key, _, devices in pools for device in devices]
        self.devices = [device for _, _, devices in pools for device in devices]
        self.matches: dict[Any, Any] = {}
        self._pools = [(key, pool, len(devices)) for key, pool, devices in pools]
        numbers: dict[Hashable, int] = {}

        def number_of(value: Attribute) -> int | frozenset[int]:
            if isinstance(value, tuple):
                return frozenset(numbers.setdefault(item, len(numbers)) for item in value)
            return numbers.setdefault(value, len(numbers))

        slots: list[Slot] = []
        for number, (_, pool, devices) in enumerate(pools):
            for device in devices:
                numbered = tuple([(name, number_of(value)) for name, value in device.identity])
                barred = bool(device.kind.skipped_operations and is_barred and is_barred(device))
                slots.append(Slot(device.kind, number, pool.is_multi_node(device), numbered, barred))
        counters = FrozenMap(
            {
                (n, key): amount
                for n, (_, pool, _) in enumerate(pools)
                for key, amount in pool.counters.items()
            }
        )
        grouped_sets = frozenset(
            (n, name) for n, (_, pool, _) in enumerate(pools) for name in pool.grouped_sets
        )
        key = (tuple(slots), counters, all(pool.complete for _, pool, _ in pools), grouped_sets)
        self.layout = _layouts.get(key) or _layouts.setdefault(key, Layout(*key))

    def usage(self, *records: DeviceAllocations) -> DeviceUsage:
        """The usage of these devices by all the given allocations together."""
        layout = self.layout
        if layout.shareable or layout.counters:
            return self._divided_usage(records)
        taken = start = 0
        for key, _, size in self._pools:
            for allocations in records:
                if users := allocations.users(key):
                    for position in range(start, start + size):
                        if self.devices[position].name in users:
                            taken |= 1 << position
            start += size
        return layout.with_taken(taken)

    def _divided_usage(self, records: Sequence[DeviceAllocations]) -> DeviceUsage:
        taken = shared = start = 0
        consumed: FrozenMap[tuple[int, str], int] = FrozenMap()
        counters = FrozenMap(self.layout.counters)
        groups: FrozenMap[PoolCounterSet, frozenset[str]] = FrozenMap()
        for number, (key, pool, size) in enumerate(self._pools):
            all_users = [users for allocations in records if (users := allocations.users(key))]
            for users in all_users:
                for position in range(start, start + size):
                    for _, grant in users.get(self.devices[position].name, ()):
                        if grant.share_id and self.layout.shareable >> position & 1:
                            shared |= 1 << position
                            for name, amount in grant.consumed:
                                consumed[position, name] = consumed.get((position, name), 0) + amount
                        else:
                            taken |= 1 << position
            for name in {name for users in all_users for name in users} if pool.counters else ():
                if name not in pool.devices:
                    continue
                kind = pool.devices[name].kind
                for counter, amount in kind.counters:
                    if (number, counter) in counters:
                        counters[number, counter] -= amount
                for counter_set in pool.grouped_sets and pool.grouped_sets & kind.counter_sets:
                    own = kind.groups_in(counter_set)
                    groups[number, counter_set] = own & groups.get((number, counter_set), own)
            start += size
        idle = self.layout.idle
        if not taken and not shared and not groups and counters == idle.counters:
            return idle
        return DeviceUsage(
            self.layout,
            taken,
            shared,
            consumed or idle.consumed,
            counters or idle.counters,
            groups or idle.groups,
        )
