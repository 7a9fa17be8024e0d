"""Which claim has which device, and whether another allocation can stand beside them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from tutti.fit.devices.taint_rules import with_taints
from tutti.model.claims import Allocation, DeviceId, Grant
from tutti.model.devices import CounterKey, Device, DeviceClass, Reach, Slice, TaintRule
from tutti.model.interning import FrozenMap
from tutti.model.version import KubernetesVersion

PoolKey = tuple[str, str]


@dataclass(slots=True)
class Pool:
    """The newest generation of a pool's slices."""

    devices: dict[str, Device] = field(default_factory=dict)
    counters: dict[CounterKey, int] = field(default_factory=dict)
    by_reach: dict[Reach, list[Device]] = field(default_factory=dict)
    """The lists are empty if the scheduler would not use the pool."""
    complete: bool = True
    """Whether all of the pool's slices are there, and agree."""
    fault: str = ""
    """What the driver got wrong, which spoils the whole pool."""
    grouped_sets: frozenset[str] = frozenset()
    """The counter sets for which some device names compatibility groups."""
    multi_node_reaches: tuple[Reach, ...] = ()
    """The keys of `by_reach` that stand for more than one node."""

    @classmethod
    def of(cls, slices: Iterable[Slice], version: KubernetesVersion | None = None) -> "Pool":
        """Without a version, the strictest rules hold."""
        ordered = sorted(slices, key=lambda each: (-each.generation, each.name))
        newest = [each for each in ordered if each.generation == ordered[0].generation]
        pool = cls(complete=not newest or len(newest) == newest[0].slice_count)
        sets = Counter(name for each in newest for name in {name for name, _ in each.counters})
        repeated = {name for name, count in sets.items() if count > 1}
        # In 1.34 a counter set serves only its slice. Later it is in a slice apart, and serves the pool.
        pool_wide = {name for each in newest if not each.devices for name, _ in each.counters}
        if repeated:
            newest = [_with_own_counters(each, repeated, number) for number, each in enumerate(newest)]
        for each in newest:
            pool.counters.update(each.counters)
            for device in each.devices:
                pool.devices[device.name] = device
                if device.reach is not None:
                    pool.by_reach.setdefault(device.reach, []).append(device)
        kinds = {device.kind for device in pool.devices.values()}
        pool.grouped_sets = frozenset(name for kind in kinds for name, _ in kind.groups)
        if repeated & pool_wide or len(pool.devices) < sum(len(each.devices) for each in newest):
            pool.fault = "names a device or counter set twice"
        elif pool.complete and any(key not in pool.counters for kind in kinds for key, _ in kind.counters):
            pool.fault = "has a device that draws on a missing counter"
        if pool.fault or not (pool.complete or (version and version.uses_incomplete_pools and not pool_wide)):
            reaches = [*pool.by_reach, *(each.reach for each in newest if each.reach is not None)]
            pool.by_reach, pool.complete = {reach: [] for reach in reaches}, False
        pool.multi_node_reaches = tuple(reach for reach in pool.by_reach if not reach.node)
        return pool

    def is_multi_node(self, device: Device) -> bool:
        """Whether taking the device changes what more than one node can have."""
        on_one_node = device.reach is not None and bool(device.reach.node)
        return not on_one_node or (bool(device.kind.counters) and len(self.by_reach) > 1)


def _with_own_counters(each: Slice, sets: set[str], number: int) -> Slice:
    """The slice, with these of its counter sets named apart from those of other slices."""

    def own(counters: Iterable[tuple[CounterKey, int]]) -> tuple[tuple[CounterKey, int], ...]:
        return tuple(((f"{of}#{number}" if of in sets else of, name), n) for (of, name), n in counters)

    devices = (
        replace(device, kind=structs.replace(device.kind, counters=own(device.kind.counters)))
        for device in each.devices
    )
    return replace(each, devices=tuple(devices), counters=FrozenMap(own(each.counters.items())))


_NO_POOL = Pool()
_Users = tuple[tuple[str, Grant], ...]


class DeviceAllocations:
    """The published devices, and the claims that they are allocated to.

    Admin access takes nothing, so it neither conflicts nor is recorded as a use.
    """

    def __init__(self) -> None:
        self.allocations: dict[str, Allocation] = {}
        self.has_seen_shareable = False
        """Whether any slice has ever had a device that allows several allocations."""
        self._rules: dict[str, TaintRule] = {}
        self._classes: dict[str, DeviceClass] = {}
        self._version: KubernetesVersion | None = None
        self._slices: dict[PoolKey, dict[str, Slice]] = {}
        self._pools: dict[PoolKey, Pool] = {}
        self._users: dict[PoolKey, dict[str, _Users]] = {}

    def update_slice(self, old: Slice | None, new: Slice | None) -> None:
        if old is not None:
            key = (old.driver, old.pool)
            self._pools.pop(key, None)
            self._slices.get(key, {}).pop(old.name, None)
            if not self._slices.get(key, True):
                del self._slices[key]
        if new is not None:
            self._pools.pop((new.driver, new.pool), None)
            self._slices.setdefault((new.driver, new.pool), {})[new.name] = new
            self.has_seen_shareable |= any(device.kind.shareable for device in new.devices)

    def update_rule(self, old: TaintRule | None, new: TaintRule | None) -> list[PoolKey]:
        """Returns the pools that may have changed, as the next two methods do."""
        if old is not None:
            self._rules.pop(old.name, None)
        if new is not None:
            self._rules[new.name] = new
        return self._outdate([rule for rule in (old, new) if rule])

    def update_classes(self, classes: Mapping[str, DeviceClass]) -> list[PoolKey]:
        self._classes = dict(classes)
        return self._outdate([rule for rule in self._rules.values() if rule.device_class])

    def update_version(self, version: KubernetesVersion | None) -> list[PoolKey]:
        self._version = version
        keys = [key for key in self._slices if not self.pool(key).complete]
        for key in keys:
            del self._pools[key]
        return keys

    def set(self, claim_uid: str, allocation: Allocation) -> None:
        self.drop(claim_uid)
        self.allocations[claim_uid] = allocation
        for grant in allocation.grants:
            if not grant.admin:
                users = self._users.setdefault(grant.device[:2], {})
                users[grant.device.device] = (*users.get(grant.device.device, ()), (claim_uid, grant))

    def drop(self, claim_uid: str) -> None:
        allocation = self.allocations.pop(claim_uid, None)
        for driver, pool, name in allocation.devices if allocation else ():
            users = self._users.get((driver, pool), {})
            if others := tuple(user for user in users.get(name, ()) if user[0] != claim_uid):
                users[name] = others
            elif users.pop(name, None) and not users:
                del self._users[driver, pool]

    def conflict(self, claim_uid: str, allocation: Allocation) -> str | None:
        """Why the allocation cannot coexist with those of all other claims, or None if it can."""
        return next((why for why, _ in self._conflicts(claim_uid, allocation)), None)

    def conflicting(self, claim_uid: str, allocation: Allocation) -> frozenset[str]:
        """The UIDs of the other claims that the allocation conflicts with."""
        return frozenset(uid for _, uids in self._conflicts(claim_uid, allocation) for uid in uids)

    def is_free(self, device: DeviceId) -> bool:
        """Whether no claim has the device, and other devices have not used up the counters that it needs."""
        return self.conflict("", Allocation((Grant("", device),))) is None

    def pool(self, key: PoolKey) -> Pool:
        pool = self._pools.get(key)
        if pool is None:
            if key not in self._slices:
                return _NO_POOL
            rules = sorted(
                (rule for rule in self._rules.values() if rule.covers(*key)), key=lambda rule: rule.name
            )
            slices = (with_taints(each, rules, self._classes) for each in self._slices[key].values())
            pool = self._pools[key] = Pool.of(slices, self._version)
        return pool

    def slice_count(self, key: PoolKey) -> int:
        return len(self._slices.get(key, ()))

    def pool_keys(self) -> list[PoolKey]:
        return sorted(self._slices)

    def device(self, device: DeviceId) -> Device | None:
        return self.pool(device[:2]).devices.get(device.device)

    def users(self, key: PoolKey) -> dict[str, _Users]:
        """By device name, for the pool's devices in use: each claim's UID and its grant."""
        return self._users.get(key) or {}

    def _outdate(self, rules: list[TaintRule]) -> list[PoolKey]:
        keys = [key for key in self._slices if any(rule.covers(*key) for rule in rules)] if rules else []
        for key in keys:
            self._pools.pop(key, None)
        return keys

    def _conflicts(self, claim_uid: str, allocation: Allocation) -> Iterator[tuple[str, list[str]]]:
        own: dict[DeviceId, list[Grant]] = {}
        for grant in allocation.grants:
            if not grant.admin:
                own.setdefault(grant.device, []).append(grant)
        with_counters: dict[PoolKey, list[Device]] = {}
        for device_id, grants in own.items():
            key, device = device_id[:2], self.device(device_id)
            others = [user for user in self.users(key).get(device_id.device, ()) if user[0] != claim_uid]
            if others and (why := _overuse(device, [*grants, *(grant for _, grant in others)])):
                yield f"device {device_id} {why}", [uid for uid, _ in others]
            if device and device.kind.counters and not others:
                with_counters.setdefault(key, []).append(device)
        for key, devices in with_counters.items():
            yield from self._counter_conflicts(claim_uid, key, devices)
            yield from self._group_conflicts(claim_uid, key, devices)

    def _group_conflicts(
        self, claim_uid: str, key: PoolKey, devices: list[Device]
    ) -> Iterator[tuple[str, list[str]]]:
        pool = self.pool(key)
        for name in sorted(pool.grouped_sets):
            own = [device for device in devices if name in device.kind.counter_sets]
            others = [
                (uid, device)
                for used, users in (self.users(key).items() if own else ())
                if (device := pool.devices.get(used)) and name in device.kind.counter_sets
                for uid, _ in users
                if uid != claim_uid
            ]
            groups = [device.kind.groups_in(name) for device in (*own, *(other for _, other in others))]
            if others and not frozenset.intersection(*groups):
                why = f"counter set {name} of pool {'/'.join(key)} serves another compatibility group"
                yield why, [uid for uid, _ in others]

    def _counter_conflicts(
        self, claim_uid: str, key: PoolKey, devices: list[Device]
    ) -> Iterator[tuple[str, list[str]]]:
        pool = self.pool(key)
        drawn: Counter[CounterKey] = Counter()
        for device in devices:
            drawn.update({counter: amount for counter, amount in device.kind.counters if amount})
        other_users: dict[CounterKey, list[str]] = {}
        for name, users in self.users(key).items():
            uids = [uid for uid, _ in users if uid != claim_uid]
            for counter, amount in pool.devices[name].kind.counters if uids and name in pool.devices else ():
                if amount and counter in drawn:
                    drawn[counter] += amount
                    other_users.setdefault(counter, []).extend(uids)
        for counter, uids in other_users.items():
            if drawn[counter] > pool.counters.get(counter, drawn[counter]):
                yield f"counter {'/'.join(counter)} of pool {'/'.join(key)} is used up by other devices", uids


def _overuse(device: Device | None, grants: list[Grant]) -> str:
    """Why the device cannot serve all these grants; empty if it can."""
    if not all(grant.share_id for grant in grants):
        return "is allocated to another claim"
    for name, capacity in device.kind.capacity.items() if device else ():
        if sum(dict(grant.consumed).get(name, 0) for grant in grants) > capacity.value:
            return f"has too little {name} left"
    return ""
