"""Merges observed pods and claims with assumed placements, so that each counts exactly once."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from tutti.fit.cache.nodes import ANY_POD, NodeCache, Occupant
from tutti.model.claims import Allocation, Claim
from tutti.model.placement import Assignment
from tutti.model.pods import Pod

K = TypeVar("K")
V = TypeVar("V")

_MOST_AWAITED = 200_000


@dataclass(frozen=True)
class Contents:
    """All that an AssumeCache has been told, as plain values."""

    pods: tuple[Pod, ...]
    claims: tuple[Claim, ...]
    placements: dict[str, tuple[Assignment, ...]]
    foreign: dict[str, Allocation]
    hidden: tuple[str, ...]


class AssumeCache:
    """Decides which version of a pod or claim counts, and writes that one to the NodeCache."""

    def __init__(self, cache: NodeCache) -> None:
        self.cache = cache
        self.pods: dict[str, Pod] = {}
        """By UID; only those that take room."""
        self.claims: dict[tuple[str, str], Claim] = {}
        self.claims_by_uid: dict[str, Claim] = {}
        self.placements: dict[str, dict[str, Assignment]] = {}
        """By ID, then by the key under which the assignment occupies its node."""
        self.room_version = 0
        self.taken_version = 0
        self._awaited: set[Hashable] = set()
        self._assignments: dict[str, dict[str, Assignment]] = {}
        self._assumed_allocations: dict[str, dict[tuple[str, str], Allocation]] = {}
        self._foreign: dict[str, Allocation] = {}
        self._claims_of: dict[str, dict[str, Claim]] = {}
        self._hidden: Counter[str] = Counter()
        self._off_nodes: Counter[str] = Counter()

    def contents(self) -> Contents:
        placements = {name: tuple(keyed.values()) for name, keyed in self.placements.items()}
        pods, claims = tuple(self.pods.values()), tuple(self.claims_by_uid.values())
        return Contents(pods, claims, placements, dict(self._foreign), tuple(self._hidden))

    def freed(self) -> None:
        """Record that capacity may have been freed, so that refused gangs are tried again."""
        self.room_version += 1
        self._awaited.clear()

    def wait_for(self, things: Iterable[Hashable]) -> None:
        """Count it as new room when one of these appears: a claim, or a pod with a label.

        Most claims and pods help nobody, so only those that an answer has hinged on move `room_version`.
        """
        if len(self._awaited) > _MOST_AWAITED:
            self.freed()
        self._awaited.update(things)

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        if pod is not None and (pod.occupies or _nominated(pod)):
            self.pods[uid] = pod
        elif self.pods.pop(uid, None) is None:
            return
        self._place(uid)

    def set_claim(self, old: Claim | None, new: Claim | None) -> None:
        known = self.claims_by_uid.pop(old.uid, None) if old else None
        for claim in (known, self.claims_by_uid.pop(new.uid, None) if new else None):
            if claim is not None:
                if self.claims.get((claim.namespace, claim.name)) is claim:
                    del self.claims[claim.namespace, claim.name]
                for uid in _holders(claim):
                    _discard(self._claims_of, uid, claim.uid)
        if new is not None:
            self.claims[new.namespace, new.name] = self.claims_by_uid[new.uid] = new
            for uid in _holders(new):
                self._claims_of.setdefault(uid, {})[new.uid] = new
        for claim in filter(None, (old, new)):
            self._allocate(claim.uid)
            if ("claim", claim.namespace, claim.name) in self._awaited:
                self.freed()
        if old is not None and (new is None or new.deleting or new.uid != old.uid):
            self.taken_version += 1

    def set_foreign(self, claim_uid: str, allocation: Allocation | None) -> None:
        if allocation is None:
            self._foreign.pop(claim_uid, None)
        else:
            self._foreign[claim_uid] = allocation
        self._allocate(claim_uid)

    def assume(self, placement: str, assignments: Iterable[Assignment]) -> None:
        self.forget(placement)
        keyed = self.placements[placement] = {}
        for number, assignment in enumerate(assignments):
            key = assignment.pod.uid
            if key in keyed or not key or (assignment.pod.planned and key in self._assignments):
                key = f"{placement}#{number}"
            keyed[key] = assignment
            self._assignments.setdefault(key, {})[placement] = assignment
            self._place(key)
            for claim_key, allocation in allocations_of(key, assignment):
                self._assumed_allocations.setdefault(claim_key, {})[placement, key] = allocation
                self._allocate(claim_key)

    def forget(self, placement: str) -> None:
        for key, assignment in self.placements.pop(placement, {}).items():
            _discard(self._assignments, key, placement)
            self._place(key)
            for claim_key, _ in allocations_of(key, assignment):
                _discard(self._assumed_allocations, claim_key, (placement, key))
                self._allocate(claim_key)

    @contextmanager
    def hiding(self, keys: Iterable[str]) -> Iterator[None]:
        """Within the context these pods, and the claims that only they hold, do not exist."""
        with self._marking(self._hidden, list(keys), claims_too=True):
            yield

    @contextmanager
    def off_nodes(self, keys: Iterable[str]) -> Iterator[None]:
        """Within the context these pods are off their nodes, but their claims keep their devices."""
        with self._marking(
            self._off_nodes, [key for key in keys if key in self.cache.occupants], claims_too=False
        ):
            yield

    def allocation(self, claim: Claim) -> Allocation | None:
        """The claim's stored or assumed allocation; None if it has neither."""
        return next(iter(self._allocations(claim.uid)), None)

    def has_allocation(self, claim: Claim) -> bool:
        """Whether the claim has a stored or assumed allocation, even one that `hiding` hides."""
        return bool(claim.allocation) or claim.uid in self._assumed_allocations or claim.uid in self._foreign

    def consumers(self, claim: Claim) -> set[str]:
        assumed = (key for _, key in self._assumed_allocations.get(claim.uid, ()))
        return {uid for uid in (*assumed, *(c.uid for c in claim.reserved_for)) if uid not in self._hidden}

    def reserved_for(self, pod_uid: str) -> Iterable[Claim]:
        return self._claims_of.get(pod_uid, {}).values()

    def users(self, claim_key: str) -> list[Pod]:
        """The pods on nodes that use the allocation with this key."""
        claim = self.claims_by_uid.get(claim_key)
        keys = [
            *(_holders(claim) if claim else ()),
            *(k for _, k in self._assumed_allocations.get(claim_key, ())),
        ]
        return [self.cache.occupants[key].pod for key in dict.fromkeys(keys) if key in self.cache.occupants]

    @contextmanager
    def _marking(self, marks: Counter[str], keys: list[str], *, claims_too: bool) -> Iterator[None]:
        def refresh() -> None:
            for key in keys:
                self._place(key, quietly=True)
            for claim_key in {c for key in keys for c in self._claim_keys(key)} if claims_too else ():
                self._allocate(claim_key, quietly=True)

        marks.update(keys)
        try:
            refresh()
            yield
        finally:
            for key in keys:
                marks[key] -= 1
                if not marks[key]:
                    del marks[key]
            refresh()

    def _claim_keys(self, key: str) -> Iterator[str]:
        yield from self._claims_of.get(key, ())
        for assignment in self._assignments[key].values() if key in self._assignments else ():
            yield from (claim_key for claim_key, _ in allocations_of(key, assignment))

    def _occupant(self, key: str) -> Occupant | None:
        if key in self._hidden or key in self._off_nodes:
            return None
        pod = self.pods.get(key)
        if pod is not None and (node := pod.occupies):
            return Occupant(key, pod, node)
        if key in self._assignments:
            assignment = next(reversed(self._assignments[key].values()))
            return Occupant(key, assignment.pod, assignment.node)
        return None if pod is None else Occupant(key, pod, pod.nominated, nominee=not pod.gated)

    def _place(self, key: str, *, quietly: bool = False) -> None:
        old, new = self.cache.occupants.get(key), self._occupant(key)
        if old and new and _footprint(old) == _footprint(new):
            old.pod = new.pod
            return
        if old is not None:
            self.cache.remove(old)
        if new is not None:
            self.cache.add(new)
        if quietly:
            return
        if new is not None and (old is None or not _covers(old, new)):
            self.taken_version += 1
        # A pod that arrives or starts to end can satisfy an affinity or even out a spread.
        noticed = new is not None and (
            ANY_POD in self._awaited or not self._awaited.isdisjoint(new.pod.labels.items())
        )
        if noticed or (old is not None and (new is None or not _covers(new, old))):
            self.freed()

    def _allocations(self, claim_key: str) -> list[Allocation]:
        claim, hidden = self.claims_by_uid.get(claim_key), self._hidden
        assumed = self._assumed_allocations.get(claim_key)
        found = (
            [allocation for (_, key), allocation in assumed.items() if key not in hidden][:1]
            if assumed
            else []
        )
        if claim and claim.allocation:
            holders = _holders(claim) if hidden else ()
            if found or not holders or not all(uid in hidden for uid in holders):
                found.insert(0, claim.allocation)
        if claim_key in self._foreign:
            found.append(self._foreign[claim_key])
        return found

    def _allocate(self, claim_key: str, *, quietly: bool = False) -> None:
        old, found = self.cache.device_allocations.allocations.get(claim_key), self._allocations(claim_key)
        new = found[0] if found else None
        for other in found[1:]:
            # Two accounts of one claim: until they agree, the devices of both are taken.
            if new and (extra := tuple(grant for grant in other.grants if grant.device not in new.devices)):
                new = Allocation(new.grants + extra)
        if old is new or old == new:
            return
        self.cache.set_allocation(claim_key, new)
        if not quietly:
            self.cache.catch_up()
            before, after = (set(a.devices if a else ()) for a in (old, new))
            self.taken_version += not after <= before
            if not before <= after:
                self.freed()


def allocations_of(key: str, assignment: Assignment) -> Iterator[tuple[str, Allocation]]:
    """Each of an assignment's allocations, with its key in `DeviceAllocations`."""
    for number, hold in enumerate(assignment.claims):
        yield hold.claim.uid if hold.claim else f"{key}/{number}", hold.allocation


def _nominated(pod: Pod) -> bool:
    return bool(pod.nominated) and not pod.finished and not pod.deleting


def _holders(claim: Claim) -> list[str]:
    if claim.reserved_for or not claim.allocation:
        return [consumer.uid for consumer in claim.reserved_for]
    return [claim.owner.uid] if claim.owner else []


def _footprint(occupant: Occupant) -> tuple[object, ...]:
    """Everything that the NodeCache reads of an occupant."""
    pod = occupant.pod
    stage = (pod.node, pod.extended_claim, pod.deleting, pod.planned)
    return occupant.node, occupant.nominee, pod.namespace, pod.name, pod.needs, pod.labels, stage


def _covers(larger: Occupant, smaller: Occupant) -> bool:
    """Whether the first keeps out every pod that the second does."""
    one, other = larger.pod.needs, smaller.pod.needs
    return (
        larger.node == smaller.node
        and larger.nominee <= smaller.nominee
        and larger.pod.labels == smaller.pod.labels
        and (one.ports, one.anti_affinity, one.volumes) == (other.ports, other.anti_affinity, other.volumes)
        and all(one.requests.get(name, 0) >= amount for name, amount in other.requests.items())
    )


def _discard(groups: dict[str, dict[K, V]], group: str, key: K) -> None:
    members = groups.get(group)
    if members is not None:
        members.pop(key, None)
        if not members:
            del groups[group]
