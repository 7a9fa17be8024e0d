"""Pods that hold capacity, grouped into the jobs that people know them by."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tutti.model.gang import Gang
from tutti.model.pods import Pod
from tutti.policy.explaining.what_if import Change
from tutti.policy.scheduling.forecast import expected_end
from tutti.policy.world import World

_JOB_NAME = "batch.kubernetes.io/job-name"


@dataclass(frozen=True)
class Holder:
    key: str
    """Namespace and name."""
    kind: str
    """gang, Job or pod."""
    pods: tuple[Pod, ...]
    gpus: float
    gang: Gang | None = None
    queue: str = ""
    """The queue that it counts in, if any."""

    @property
    def ends_at(self) -> float | None:
        return expected_end(self.gang) if self.gang else None


def holders_of(world: World, pods: Iterable[Pod], but: Gang) -> list[Holder]:
    """The jobs of these pods, largest first. A gang counts with all its pods, since it ends whole."""
    gangs = {pod.uid: gang for gang in world.gangs.values() for pod in gang.pods}
    found: dict[str, Gang] = {}
    others: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in pods:
        if gang := gangs.get(pod.uid):
            found[gang.uid] = gang
        elif job := pod.labels.get(_JOB_NAME):
            others[f"{pod.namespace}/{job}", "Job"].append(pod)
        else:
            others[f"{pod.namespace}/{pod.name}", "pod"].append(pod)
    found.pop(but.uid, None)
    gpus = world.simulator.gpus
    holders = [
        Holder(key, kind, tuple(own), gpus(own), queue=world.ordinary_pods.queue_of(own[0].namespace))
        for (key, kind), own in others.items()
    ]
    for gang in found.values():
        occupying = tuple(pod for pod in gang.pods if pod.occupies)
        holders.append(Holder(gang.key, "gang", occupying, gpus(occupying), gang, gang.spec.queue))
    return sorted(holders, key=lambda h: (-h.gpus, -len(h.pods), h.ends_at or math.inf, h.key))


def ending(world: World, holders: Iterable[Holder]) -> Change:
    """The change in which these jobs are gone, and the claims that only they used are free."""
    gone: list[object] = []
    pods: list[Pod] = []
    for holder in holders:
        pods += holder.gang.pods if holder.gang else holder.pods
        gone += [holder.gang.group] if holder.gang else []
    uids = {pod.uid for pod in pods}
    claims = {claim.uid: claim for pod in pods for claim in world.claims_of(pod)}
    return [
        *((value, None) for value in (*gone, *pods)),
        *(
            (claim, replace(claim, allocation=None, reserved_for=()))
            for claim in claims.values()
            if claim.allocation and all(consumer.uid in uids for consumer in claim.reserved_for)
        ),
    ]
