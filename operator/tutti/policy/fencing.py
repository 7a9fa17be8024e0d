"""The fence's books: which devices are taken, counting writes that may not have been stored yet."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tutti.fit.devices.allocations import DeviceAllocations
from tutti.model import names
from tutti.model.claims import Allocation, Claim
from tutti.model.devices import Slice
from tutti.model.placement import Assignment, DeviceCount
from tutti.model.pods import Pod

# The API server gives up on a request after this long, so a write that has not landed by then never will.
REQUEST_TIMEOUT_SECONDS = 60.0


@dataclass
class _Account:
    """All that is known of one claim's devices."""

    stored: Claim | None = None
    assumed: Allocation | None = None
    """What Tutti is about to write."""
    passed: list[Allocation] = field(default_factory=list)
    """Writes that were let through against `passed_version`. At most one of them can land."""
    passed_version: int = 0
    passed_until: float = 0.0
    booked: list[Allocation] = field(default_factory=list)
    guarded: frozenset[tuple[str, str]] = frozenset()
    unseen: Allocation | None = None


class FenceState:
    def __init__(self, on_unseen: Callable[[str, Allocation | None], None]) -> None:
        """`on_unseen` hears of each allocation that was let through and is not seen yet, and of its end."""
        self._on_unseen = on_unseen
        self._ledger = DeviceAllocations()
        self._accounts: dict[str, _Account] = {}
        self._guarded_pools: Counter[tuple[str, str]] = Counter()
        self._counted: dict[str, tuple[DeviceCount, ...]] = {}
        """By pod UID: devices that the scheduler will allocate for a member's extended resources."""
        self._served: dict[str, str] = {}
        """By pod UID: the claim through which it gets them."""
        self._waiting: set[str] = set()

    def update(self, old: object, new: object) -> None:
        value = new or old
        if isinstance(value, Pod):
            if value.uid in self._counted and (new is None or value.node or value.finished or value.deleting):
                self._uncount(value.uid)
        elif isinstance(value, Claim):
            self._store(value, present=new is not None)
        elif isinstance(value, Slice):
            self._ledger.update_slice(old if isinstance(old, Slice) else None, value if new else None)

    def assume(self, assignments: Iterable[Assignment]) -> None:
        for assignment in assignments:
            if assignment.counted:
                self._counted[assignment.pod.uid] = assignment.counted
            for hold in assignment.claims:
                if hold.claim and hold.claim.allocation is None:
                    self._accounts.setdefault(hold.claim.uid, _Account()).assumed = hold.allocation
                    self._rebook(hold.claim.uid)

    def forget(self, assignments: Iterable[Assignment], *, released: bool) -> None:
        """Devices that are reserved by count stay so until a released member is bound."""
        for assignment in assignments:
            if not released:
                self._uncount(assignment.pod.uid)
            for hold in assignment.claims:
                if hold.claim and (account := self._accounts.get(hold.claim.uid)):
                    account.assumed = None
                    self._rebook(hold.claim.uid)

    def objection(self, claim: Claim, *, own: bool) -> str | None:
        """Why the claim's new allocation must not be stored."""
        allocation, account = claim.allocation, self._accounts.get(claim.uid)
        if allocation is None:
            return None
        if not own and account and account.assumed:
            return "Tutti is allocating this claim for a gang"
        if not own and (shortage := self._counted_shortage(claim, allocation)):
            return shortage
        if not own and not any(self._guarded_pools[pool] for pool in _pools(allocation)):
            return None
        self._unbook(claim.uid)
        try:
            return self._ledger.conflict(claim.uid, allocation)
        finally:
            self._rebook(claim.uid)

    def let_through(self, claim: Claim, version: int, now: float) -> None:
        """Count the allocation as taken until the claim moves past the version it was written against."""
        account = self._accounts.setdefault(claim.uid, _Account())
        if claim.allocation and not (account.stored and account.stored.version > version):
            earlier = account.passed if account.passed_version == version else []
            account.passed = earlier if claim.allocation in earlier else [*earlier, claim.allocation]
            account.passed_version, account.passed_until = version, now + REQUEST_TIMEOUT_SECONDS
            self._waiting.add(claim.uid)
            if claim.extended and claim.owner and claim.owner.uid in self._counted:
                self._served[claim.owner.uid] = claim.uid
        self._rebook(claim.uid)

    def expire(self, now: float) -> None:
        for uid in list(self._waiting):
            if self._accounts[uid].passed_until <= now:
                self._accounts[uid].passed = []
                self._rebook(uid)

    def overlapping(self, claim: Claim) -> list[Claim]:
        """The stored claims that hold what this stored claim holds."""
        if claim.allocation is None or not any(
            self._guarded_pools[pool] for pool in _pools(claim.allocation)
        ):
            return []
        accounts = (self._accounts.get(uid) for uid in self._ledger.conflicting(claim.uid, claim.allocation))
        return [
            account.stored for account in accounts if account and account.stored and account.stored.allocation
        ]

    def _store(self, claim: Claim, *, present: bool) -> None:
        account = self._accounts.setdefault(claim.uid, _Account())
        account.stored = claim if present else None
        if not present or claim.version > account.passed_version:
            account.passed = []
        self._rebook(claim.uid)

    def _uncount(self, pod_uid: str) -> None:
        self._counted.pop(pod_uid, None)
        self._served.pop(pod_uid, None)

    def _counted_shortage(self, claim: Claim, allocation: Allocation) -> str | None:
        if not self._counted or (claim.extended and claim.owner and claim.owner.uid in self._counted):
            return None
        taken = {grant.device for grant in allocation.grants if not grant.admin}
        outstanding = [
            count
            for pod_uid, counts in self._counted.items()
            for count in counts
            if not taken.isdisjoint(count.candidates) and not self._is_served(pod_uid)
        ]
        candidates = frozenset().union(*(count.candidates for count in outstanding))
        free = sum(self._ledger.is_free(device) for device in candidates - taken)
        needed = sum(count.count for count in outstanding)
        return (
            f"{needed} of these devices are reserved for a gang that is starting" if free < needed else None
        )

    def _is_served(self, pod_uid: str) -> bool:
        account = self._accounts.get(self._served.get(pod_uid, ""))
        return account is not None and bool(account.booked)

    def _unbook(self, uid: str) -> None:
        if account := self._accounts.get(uid):
            for index in range(len(account.booked)):
                self._ledger.drop(_entry(uid, index))
            account.booked = []

    def _rebook(self, uid: str) -> None:
        account = self._accounts.get(uid)
        if account is None:
            return
        stored = account.stored.allocation if account.stored else None
        possible = [*account.passed, *([account.assumed] if account.assumed else [])]
        taken = [stored] if stored else list(dict.fromkeys(possible))
        if taken != account.booked:
            self._unbook(uid)
            for index, allocation in enumerate(taken):
                self._ledger.set(_entry(uid, index), allocation)
            account.booked = taken
        ours = account.assumed or (account.stored and is_tuttis(account.stored))
        guarded = frozenset(pool for allocation in taken for pool in _pools(allocation) if ours)
        self._guarded_pools.update(guarded - account.guarded)
        for pool in account.guarded - guarded:
            self._guarded_pools[pool] -= 1
            if not self._guarded_pools[pool]:
                del self._guarded_pools[pool]
        account.guarded = guarded
        unseen = account.passed[-1] if account.passed and not (stored or account.assumed) else None
        if unseen is not account.unseen:
            account.unseen = unseen
            self._on_unseen(uid, unseen)
        if not account.passed:
            self._waiting.discard(uid)
            if not account.stored and not account.assumed:
                del self._accounts[uid]


def is_tuttis(claim: Claim) -> bool:
    return names.PLACEMENT in claim.annotations or names.PLACEHOLDER_FOR in claim.annotations


def _pools(allocation: Allocation) -> set[tuple[str, str]]:
    return {(device.driver, device.pool) for device in allocation.devices}


def _entry(uid: str, index: int) -> str:
    return f"{uid}#{index}" if index else uid
