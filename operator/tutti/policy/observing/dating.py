"""What the pods' own times tell of a gang's past, when it is seen for the first time."""

from typing import cast

from tutti.model.gang import Gang
from tutti.model.observed import ObservedPod
from tutti.model.pods import Pod, PodPhase
from tutti.policy.lifecycle.diagnosis import stuck_pods
from tutti.policy.world import World


def short_since(gang: Gang, world: World, missing: int, now: float) -> tuple[float, bool]:
    """Since when the gang has held devices while short of members, and whether its pods prove that.

    A member that does not exist leaves no time behind. Then the result is the earliest that it can be.
    """
    absent = [*stuck_pods(gang), *gang.waiting]
    if len(absent) < missing:
        failed = (pod for pod in gang.pods if pod.phase is PodPhase.FAILED)
        absent += sorted(failed, key=_absent_since, reverse=True)[: missing - len(absent)]
    # The gang can spare as many pods as it has beyond its minimum, so the next one's absence began it.
    times = sorted(map(_absent_since, absent))[max(0, len(absent) - missing) :]
    return min(now, max([first_held(gang, world, now), *times[:1]])), bool(times)


def first_held(gang: Gang, world: World, now: float) -> float:
    return min([now, *(_bound_at(pod) for pod in gang.live if pod.node and holds_gpus(world, [pod]))])


def gpu_seconds(gang: Gang, world: World, since: float, now: float) -> float:
    """The GPU time that the gang's live pods have held since then."""
    shares = [(world.simulator.gpus([pod]), max(since, _bound_at(pod))) for pod in gang.live]
    total = sum(share for share, _ in shares)
    # Pods that share a claim would each count all of it.
    scale = world.simulator.gpus(gang.live) / total if total else 0.0
    return scale * sum(share * max(0.0, now - start) for share, start in shares)


def holds_gpus(world: World, pods: list[Pod]) -> bool:
    """True also for a bound pod whose claims cannot be read."""
    unread = (pod.node and len(world.claims_of(pod)) < len(pod.resource_claims) for pod in pods)
    return world.simulator.gpus(pods) > 0 or any(unread)


def _bound_at(pod: Pod) -> float:
    return pod.progress.bound_at or pod.created


def _absent_since(pod: Pod) -> float:
    has_run = pod.phase is not PodPhase.PENDING
    return (has_run and cast(ObservedPod, pod).unready_since) or pod.created
