"""What uses capacity and can give it up, as quota, backfill and preemption count it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tutti.fit.simulator import Simulator
from tutti.model.gang import Gang
from tutti.model.needs import Needs
from tutti.model.phases import Phase
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import Amounts, freed_by
from tutti.policy.scheduling.requests.queue_config import QueueConfig, is_unreclaimable
from tutti.policy.scheduling.requests.request import rank_of
from tutti.policy.world import World


@dataclass(frozen=True, eq=False)
class Holder:
    """What uses capacity and can give it up: a gang, some of its pods, or pods outside any gang."""

    pods: tuple[Pod, ...]
    usage: Amounts
    gang: Gang | None = None
    queue: QueueConfig | None = None
    priority: int = 0
    assumed: tuple[str, ...] = ()
    """The IDs under which the simulator assumes `assignments`, which no pod occupies yet."""
    assignments: tuple[Assignment, ...] = ()
    min_resources: Amounts = field(default_factory=dict)
    """What the whole gang keeps whether or not its pods use it. `usage` is at least this."""
    unused: Amounts = field(default_factory=dict)
    """The part of `min_resources` that no pod or assignment uses."""
    keeps_devices: bool = False
    """In a trial without it, the claims of its pods stay allocated."""

    @cached_property
    def nodes(self) -> frozenset[str]:
        return frozenset(
            (*(assignment.node for assignment in self.assignments), *(pod.occupies for pod in self.pods))
        )

    @cached_property
    def frees(self) -> Amounts:
        """The most that is freed when the holder ends."""
        return freed_by(self.usage)

    @cached_property
    def unreclaimable(self) -> bool:
        """True if no other queue can take back what the holder uses."""
        return self.gang is None or self.queue is None or is_unreclaimable(self.gang, self.queue)

    @cached_property
    def rank(self) -> tuple[int, float, float, str]:
        assert self.gang is not None
        return rank_of(self.gang, self.priority)


class Kept(NamedTuple):
    """What one gang has yet to use of its minResources."""

    gang: Gang
    queue: QueueConfig
    amounts: Amounts

    @property
    def order(self) -> tuple[float, float, str]:
        """The sort key that puts the gang that was admitted first in front."""
        return (self.gang.status.admitted_at or math.inf, self.gang.group.created, self.gang.key)


def lingering_claims(world: World) -> Holder:
    """A holder for the pods that have ended or gone, and whose claims are still allocated."""
    ended = sorted(world.pods.lingering)
    return Holder(tuple(Pod(uid, "", "", {}, Needs(), deleting=True) for uid in ended), {})


def is_ending(gang: Gang) -> bool:
    """Whether all of the gang's pods are about to go, with no further decision."""
    return gang.status.phase is Phase.RELEASING or bool(gang.workload and gang.workload.deleting)


def rough_gpus(simulator: Simulator, pods: Sequence[Pod]) -> float:
    """How many GPUs the pods use. Only one is measured if all ask for the same and share no claim."""
    first = pods[0].needs if pods else None
    if (
        first
        and not any(ref.claim_name for ref in first.claims)
        and all(
            p.needs is first or (p.needs.requests, p.needs.claims) == (first.requests, first.claims)
            for p in pods
        )
    ):
        return simulator.gpus(pods[:1]) * len(pods)
    return simulator.gpus(pods)
