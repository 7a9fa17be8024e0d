"""Notes when an attempt's minimum reaches each stage, and which member was last."""

from collections.abc import Callable

from tutti.model.phases import Stage
from tutti.model.pods import Pod, PodPhase
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.quorum import due_quorum
from tutti.policy.world import World

# Kubernetes cuts its timestamps down to the second.
_RESOLUTION = 1.0


def record_stages(turn: StepContext, world: World) -> None:
    pods = (*turn.gang.placed, *turn.gang.succeeded)

    def allocated(pod: Pod) -> bool:
        return all(claim.allocation for claim in world.claims_of(pod))

    if any(pod.needs.claims for pod in pods):
        _record(turn, Stage.CLAIMS_ALLOCATED, pods, lambda pod: bool(pod.node) or allocated(pod))
    _record(turn, Stage.BOUND, pods, lambda pod: bool(pod.node), lambda pod: pod.progress.bound_at)
    _record(turn, Stage.STARTED, pods, _has_started, lambda pod: pod.progress.started_at)
    if any(pod.progress.reported for pod in pods):
        _record(
            turn, Stage.RENDEZVOUS, pods, lambda pod: pod.progress.reported in ("rendezvous", "computing")
        )
        _record_first_computation(turn, pods)


def end_interruption(turn: StepContext) -> None:
    """A whole gang computes again once it says so; one that never reports, once it is whole."""
    since = turn.status.interrupted_at
    reports = any(entry.stage is Stage.COMPUTING for entry in turn.status.timeline)
    if since is not None and (not reports or turn.reached_at(Stage.COMPUTING) is not None):
        turn.set(interrupted_at=None, recovery_seconds=round(turn.now - since, 3))


def _has_started(pod: Pod) -> bool:
    return pod.phase is PodPhase.SUCCEEDED or (pod.phase is PodPhase.RUNNING and not pod.progress.crashing)


def _record_first_computation(turn: StepContext, pods: tuple[Pod, ...]) -> None:
    # A collective step involves every rank, so one report speaks for all.
    if turn.reached_at(Stage.COMPUTING) is None and any(pod.progress.reported == "computing" for pod in pods):
        turn.mark(Stage.COMPUTING)


def _record(
    turn: StepContext,
    stage: Stage,
    pods: tuple[Pod, ...],
    has_reached: Callable[[Pod], bool],
    stamp: Callable[[Pod], float | None] = lambda _: None,
) -> None:
    if turn.reached_at(stage) is not None:
        return
    there = [pod for pod in pods if has_reached(pod)]
    times = turn.memory.reached.setdefault(stage, {})
    for pod in there:
        if pod.name not in times:
            stamped = stamp(pod)
            seen = turn.now if stamped is None else min(turn.now, stamped + _RESOLUTION)
            times[pod.name] = max(seen, turn.status.admitted_at or seen)
    if there and not due_quorum(turn.gang).less(there).size:
        first, last = min(times.values()), max(times.values())
        slowest = max(times, key=times.__getitem__) if last > first else None
        turn.mark(stage, last, first_at=first, slowest=slowest)
