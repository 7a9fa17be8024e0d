"""Where each pod of a gang goes, down to the device."""

from dataclasses import dataclass

from tutti.model.claims import Allocation, Claim, DeviceId
from tutti.model.pods import Pod


@dataclass(frozen=True, slots=True)
class ClaimHold:
    """One claim of a placed pod. Pods that share a claim each carry the same allocation."""

    claim: Claim | None
    """The claim as `fit` saw it; None if it will be made from a template and does not exist yet."""
    allocation: Allocation
    """The claim's allocation if it has one, and otherwise the one to write."""


@dataclass(frozen=True, slots=True)
class DeviceCount:
    """An extended resource that a DRA class serves. It has no claim until the scheduler binds the pod."""

    count: int
    candidates: frozenset[DeviceId]
    """All devices of the class that the node can reach, free or not."""


@dataclass(frozen=True, slots=True)
class Assignment:
    pod: Pod
    node: str
    claims: tuple[ClaimHold, ...] = ()
    counted: tuple[DeviceCount, ...] = ()


@dataclass(frozen=True, slots=True)
class Placement:
    id: str
    """`<attempt>-<random>`, so that a pod tells which attempt it belongs to."""
    gang_uid: str
    assignments: tuple[Assignment, ...]


@dataclass(frozen=True)
class HeldRoom:
    """Room that is kept for a waiting gang from pods outside any gang."""

    priority: int
    """Pods of a higher priority may take it all the same."""
    nominations: dict[str, str]
    """The node for each member, by UID."""
    allocations: tuple[Allocation, ...] = ()
    counted: tuple[DeviceCount, ...] = ()


def attempt_of(placement_id: str) -> int:
    attempt = placement_id.partition("-")[0]
    return int(attempt) if attempt.isascii() and attempt.isdigit() and len(attempt) < 10 else 0
