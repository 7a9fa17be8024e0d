"""The fence's state: which devices are taken, counting writes that may not have been stored yet."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tutti.fit.devices.allocations import DeviceAllocations
from tutti.model import names
from tutti.model.claims import Allocation, Claim, DeviceId
from tutti.model.devices import Slice
from tutti.model.placement import Assignment, DeviceCount, HeldRoom
from tutti.model.pods import Pod

# The API server gives up on a request after this long, so a read then shows whether a write has landed.
REQUEST_TIMEOUT_SECONDS = 60.0


@dataclass
class _ClaimState:
    """All that is known of one claim's devices."""

    stored: Claim | None = None
    assumed: Allocation | None = None
    """What Tutti is about to write."""
    passed: list[Allocation] = field(default_factory=list)
    """Writes that were let through against `passed_version`. At most one of them can land."""
    passed_claim: Claim | None = None
    """The claim as the last of those writes would store it."""
    passed_version: int = 0
    passed_until: float = 0.0
    registered: list[Allocation] = field(default_factory=list)
    """What `DeviceAllocations` counts for this claim: the stored allocation, or else each possible one."""
    guarded: frozenset[tuple[str, str]] = frozenset()
    """The driver and pool of each device, if it is Tutti's or a placeholder's. Only these are fenced."""
    unseen: Allocation | None = None
    """The allocation that `on_unseen` was last told of."""


class FenceState:
    def __init__(self, on_unseen: Callable[[str, Allocation | None], None]) -> None:
        """`on_unseen` hears of each allocation that was let through and is not seen yet, and of its end."""
        self._on_unseen = on_unseen
        self._allocations = DeviceAllocations()
        self._claims: dict[str, _ClaimState] = {}
        self._guarded_pools: Counter[tuple[str, str]] = Counter()
        self._counted: dict[str, tuple[DeviceCount, ...]] = {}
        """By pod UID: devices that the scheduler will allocate for a member's extended resources."""
        self._served: dict[str, str] = {}
        """By pod UID: the claim through which it gets them."""
        self._waiting: set[str] = set()
        """The UIDs of claims with a write that was let through and is not seen yet."""
        self.held_rooms: tuple[HeldRoom, ...] = ()
        """The devices that are kept for waiting gangs. Victims may still be using them."""

    def update(self, old: object, new: object) -> None:
        value = new or old
        if isinstance(value, Pod):
            if value.uid in self._counted and (new is None or value.node or value.finished or value.deleting):
                self._uncount(value.uid)
        elif isinstance(value, Claim):
            self._store(value, present=new is not None)
        elif isinstance(value, Slice):
            self._allocations.update_slice(old if isinstance(old, Slice) else None, value if new else None)

    def assume(self, assignments: Iterable[Assignment]) -> None:
        for assignment in assignments:
            if assignment.counted:
                self._counted[assignment.pod.uid] = assignment.counted
            for hold in assignment.claims:
                if hold.claim and hold.claim.allocation is None:
                    self._claims.setdefault(hold.claim.uid, _ClaimState()).assumed = hold.allocation
                    self._reconcile(hold.claim.uid)

    def forget(self, assignments: Iterable[Assignment], *, ungated: bool) -> None:
        """Devices that are reserved by count stay so until an ungated member is bound."""
        for assignment in assignments:
            if not ungated:
                self._uncount(assignment.pod.uid)
            for hold in assignment.claims:
                if hold.claim and (state := self._claims.get(hold.claim.uid)):
                    state.assumed = None
                    self._reconcile(hold.claim.uid)

    def conflict(self, claim: Claim, *, own: bool) -> str | None:
        """Why the claim's new allocation must not be stored; None if it may be. `own`: Tutti writes it."""
        allocation, state = claim.allocation, self._claims.get(claim.uid)
        if allocation is None:
            return None
        if not own and state and state.assumed:
            return "Tutti is allocating this claim for a gang"
        if not own and (shortage := self._counted_shortage(claim, allocation)):
            return shortage
        if not own and not any(self._guarded_pools[pool] for pool in _pools(allocation)):
            return None
        self._unregister(claim.uid)
        try:
            return self._allocations.conflict(claim.uid, allocation)
        finally:
            self._reconcile(claim.uid)

    def is_held_from(self, claim: Claim, priority: float) -> bool:
        """Whether the claim's new allocation takes devices that are kept from a pod of this priority."""
        allocation, rooms = claim.allocation, [room for room in self.held_rooms if priority <= room.priority]
        if allocation is None or not rooms:
            return False
        taken, pools = {grant.device for grant in allocation.grants if not grant.admin}, _pools(allocation)
        if self._free_beside(taken, [count for room in rooms for count in room.counted]) < 0:
            return True
        near = (each for room in rooms for each in room.allocations if not pools.isdisjoint(_pools(each)))
        entries = {f"held#{number}": each for number, each in enumerate(near)}
        try:
            for entry, each in entries.items():
                self._allocations.set(entry, each)
            return not self._allocations.conflicting(claim.uid, allocation).isdisjoint(entries)
        finally:
            for entry in entries:
                self._allocations.drop(entry)

    def let_through(self, claim: Claim, version: int, now: float) -> None:
        """Count the allocation as taken until the claim moves past the version it was written against."""
        state = self._claims.setdefault(claim.uid, _ClaimState())
        if claim.allocation and not (state.stored and state.stored.version > version):
            earlier = state.passed if state.passed_version == version else []
            state.passed = earlier if claim.allocation in earlier else [*earlier, claim.allocation]
            state.passed_version, state.passed_until = version, now + REQUEST_TIMEOUT_SECONDS
            state.passed_claim = claim
            self._waiting.add(claim.uid)
            if claim.extended and claim.owner and claim.owner.uid in self._counted:
                self._served[claim.owner.uid] = claim.uid
        self._reconcile(claim.uid)

    def overdue(self, now: float) -> list[Claim]:
        """The claims whose permitted writes can no longer land, and which the watch has not shown since."""
        states = (self._claims[uid] for uid in self._waiting)
        return [state.passed_claim for state in states if state.passed_claim and state.passed_until <= now]

    def forget_unwritten(self, uid: str, read_at: float) -> None:
        """A read that began at this time found the claim unallocated or gone."""
        state = self._claims.get(uid)
        if state and state.passed_until <= read_at:
            state.passed = []
            self._reconcile(uid)

    def overlaps_to_repair(self, claim: Claim, *, first_seen: bool) -> list[tuple[Claim, Claim]]:
        """For each overlap with this stored claim: the claim that Tutti undoes, and the one that stays."""
        # A driver may lower a counter under allocations that were valid when they were made.
        others = (o for o in self._overlapping(claim) if not first_seen or exclusive_to_both(claim, o))
        pairs = ((claim, other) if is_tuttis(claim) else (other, claim) for other in others)
        return [(ours, theirs) for ours, theirs in pairs if is_tuttis(ours)]

    def _overlapping(self, claim: Claim) -> list[Claim]:
        """The stored claims that hold what this stored claim holds."""
        if claim.allocation is None or not any(
            self._guarded_pools[pool] for pool in _pools(claim.allocation)
        ):
            return []
        states = (self._claims.get(uid) for uid in self._allocations.conflicting(claim.uid, claim.allocation))
        return [state.stored for state in states if state and state.stored and state.stored.allocation]

    def _store(self, claim: Claim, *, present: bool) -> None:
        state = self._claims.setdefault(claim.uid, _ClaimState())
        state.stored = claim if present else None
        if not present or claim.version > state.passed_version:
            state.passed = []
        self._reconcile(claim.uid)

    def _uncount(self, pod_uid: str) -> None:
        self._counted.pop(pod_uid, None)
        self._served.pop(pod_uid, None)

    def _counted_shortage(self, claim: Claim, allocation: Allocation) -> str | None:
        if not self._counted or (claim.extended and claim.owner and claim.owner.uid in self._counted):
            return None
        taken = {grant.device for grant in allocation.grants if not grant.admin}
        unserved = (counts for pod_uid, counts in self._counted.items() if not self._is_served(pod_uid))
        if self._free_beside(taken, [count for counts in unserved for count in counts]) < 0:
            return "these devices are reserved for a gang that is starting"
        return None

    def _free_beside(self, taken: set[DeviceId], counts: Iterable[DeviceCount]) -> int:
        """How many devices the counts that `taken` bears on would leave free. Negative if they lack some."""
        near = [count for count in counts if not taken.isdisjoint(count.candidates)]
        candidates = frozenset().union(*(count.candidates for count in near))
        free = sum(self._allocations.is_free(device) for device in candidates - taken)
        return free - sum(count.count for count in near)

    def _is_served(self, pod_uid: str) -> bool:
        state = self._claims.get(self._served.get(pod_uid, ""))
        return state is not None and bool(state.registered)

    def _unregister(self, uid: str) -> None:
        if state := self._claims.get(uid):
            for index in range(len(state.registered)):
                self._allocations.drop(_entry(uid, index))
            state.registered = []

    def _reconcile(self, uid: str) -> None:
        """Bring all that is derived from one claim's state up to date."""
        state = self._claims.get(uid)
        if state is None:
            return
        stored = state.stored.allocation if state.stored else None
        possible = [*state.passed, *([state.assumed] if state.assumed else [])]
        taken = [stored] if stored else list(dict.fromkeys(possible))
        if taken != state.registered:
            self._unregister(uid)
            for index, allocation in enumerate(taken):
                self._allocations.set(_entry(uid, index), allocation)
            state.registered = taken
        # Placeholder pods reach kube-scheduler in a burst that Tutti causes, so their pools are fenced too.
        is_ordered = any(
            each and names.ORDER in each.annotations for each in (state.stored, state.passed_claim)
        )
        ours = state.assumed or is_ordered or (state.stored and is_tuttis(state.stored))
        guarded = frozenset(pool for allocation in taken for pool in _pools(allocation) if ours)
        self._guarded_pools.update(guarded - state.guarded)
        for pool in state.guarded - guarded:
            self._guarded_pools[pool] -= 1
            if not self._guarded_pools[pool]:
                del self._guarded_pools[pool]
        state.guarded = guarded
        unseen = state.passed[-1] if state.passed and not (stored or state.assumed) else None
        if unseen is not state.unseen:
            state.unseen = unseen
            self._on_unseen(uid, unseen)
        if not state.passed:
            self._waiting.discard(uid)
            if not state.stored and not state.assumed:
                del self._claims[uid]


def is_tuttis(claim: Claim) -> bool:
    """Whether Tutti wrote the claim's allocation."""
    return names.PLACEMENT in claim.annotations or names.PLACEHOLDER_FOR in claim.annotations


def exclusive_to_both(first: Claim, second: Claim) -> set[DeviceId]:
    """The devices that each of the two claims is meant to have to itself."""

    def exclusive(claim: Claim) -> set[DeviceId]:
        grants = claim.allocation.grants if claim.allocation else ()
        return {grant.device for grant in grants if not grant.admin and not grant.share_id}

    return exclusive(first) & exclusive(second)


def _pools(allocation: Allocation) -> set[tuple[str, str]]:
    return {(device.driver, device.pool) for device in allocation.devices}


def _entry(uid: str, index: int) -> str:
    return f"{uid}#{index}" if index else uid
