"""The devices within reach of a node, numbered so that a set of them is a bit mask."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary

from msgspec import Struct

from tutti.fit.devices.allocations import DeviceAllocations, Pool, PoolKey
from tutti.model.claims import DeviceId
from tutti.model.devices import CounterKey, Device, DeviceKind
from tutti.model.interning import FrozenMap

PoolCounter = tuple[int, CounterKey]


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
    same_value_at: tuple[tuple[str, int], ...]
    """For each identifying attribute, the first position that has the same value."""

    def value(self, attribute: str) -> Hashable:
        value = self.kind.attributes.get(attribute)
        # In Python, True equals 1.
        return dict(self.same_value_at).get(attribute) if value is None else (isinstance(value, bool), value)


class Layout:
    """What the devices of nodes with the same hardware have in common. Interned, so that work is shared."""

    def __init__(
        self, slots: tuple[Slot, ...], counters: FrozenMap[PoolCounter, int], complete: bool
    ) -> None:
        self.slots, self.counters, self.complete = slots, counters, complete
        self.everything = (1 << len(slots)) - 1
        self.multi_node = mask_of(slot.multi_node for slot in slots)
        self.shareable = mask_of(slot.kind.shareable for slot in slots)
        self.countered = mask_of(slot.kind.counters for slot in slots)
        self.draws = [[((slot.pool, key), amount) for key, amount in slot.kind.counters] for slot in slots]
        self.matches: dict[Any, Any] = {}
        self.partition_counts: dict[Hashable, int | None] = {}
        self.idle = DeviceUsage(self, counters=counters)
        self._values: dict[str, list[Hashable]] = {}

    def values(self, attribute: str) -> list[Hashable]:
        """For each position, something that is equal where the attribute is; None where it is absent."""
        if attribute not in self._values:
            if len(self._values) > 64:
                self._values.clear()
            self._values[attribute] = [slot.value(attribute) for slot in self.slots]
        return self._values[attribute]


class DeviceUsage(Struct, frozen=True, cache_hash=True):
    """Which devices of a layout are in use, and how much of them."""

    layout: Layout
    taken: int = 0
    shared: int = 0
    """Devices of which some share is in use."""
    consumed: FrozenMap[tuple[int, str], int] = FrozenMap()
    counters: FrozenMap[PoolCounter, int] = FrozenMap()
    """What is left of each shared counter."""

    @property
    def free(self) -> int:
        """The devices that could each be taken, or shared, if no other were."""
        free = self.layout.everything & ~self.taken
        for position in bits(free & self.layout.countered & ~self.shared):
            if any(amount > self.counters.get(key, -1) for key, amount in self.layout.draws[position]):
                free ^= 1 << position
        return free


_layouts: WeakValueDictionary[Hashable, Layout] = WeakValueDictionary()


class NodeDevices:
    """The devices that one node can reach. A device's position in `devices` is its bit in every mask."""

    __slots__ = ("_pools", "devices", "ids", "layout", "matches")

    def __init__(self, pools: Sequence[tuple[PoolKey, Pool, Sequence[Device]]]) -> None:
        self.ids = [DeviceId(*key, device.name) for key, _, devices in pools for device in devices]
        self.devices = [device for _, _, devices in pools for device in devices]
        self.matches: dict[Any, Any] = {}
        self._pools = [(key, pool, len(devices)) for key, pool, devices in pools]
        first: dict[Hashable, int] = {}
        slots: list[Slot] = []
        for number, (_, pool, devices) in enumerate(pools):
            for device in devices:
                same_value_at = tuple(
                    [(pair[0], first.setdefault(pair, len(slots))) for pair in device.identity]
                )
                slots.append(Slot(device.kind, number, pool.is_multi_node(device), same_value_at))
        counters = FrozenMap(
            {
                (n, key): amount
                for n, (_, pool, _) in enumerate(pools)
                for key, amount in pool.counters.items()
                if key not in pool.uncertain_counters
            }
        )
        key = (tuple(slots), counters, all(pool.complete for _, pool, _ in pools))
        self.layout = _layouts.get(key) or _layouts.setdefault(key, Layout(*key))

    def usage(self, *records: DeviceAllocations) -> DeviceUsage:
        """The usage of these devices by all the given allocations together."""
        taken = shared = start = 0
        consumed: FrozenMap[tuple[int, str], int] = FrozenMap()
        counters = FrozenMap(self.layout.counters)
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
                for counter, amount in pool.devices[name].kind.counters if name in pool.devices else ():
                    if (number, counter) in counters:
                        counters[number, counter] -= amount
            start += size
        idle = self.layout.idle
        if not taken and not shared and counters == idle.counters:
            return idle
        return DeviceUsage(self.layout, taken, shared, consumed or idle.consumed, counters or idle.counters)
