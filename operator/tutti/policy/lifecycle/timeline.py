"""Records when an attempt's minimum reaches each stage, and which member was last."""

from collections.abc import Callable

from tutti.model.history.status import Action, Decision
from tutti.model.phases import Stage
from tutti.model.pods import Pod, PodPhase
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.quorum import due_quorum
from tutti.policy.world import World

# Kubernetes cuts its timestamps down to the second.
_RESOLUTION = 1.0


def record_stages(context: StepContext, world: World) -> None:
    pods = (*context.gang.placed, *context.gang.succeeded)

    def allocated(pod: Pod) -> bool:
        return all(claim.allocation for claim in world.claims_of(pod))

    if any(pod.needs.claims for pod in pods):
        _record(context, Stage.CLAIMS_ALLOCATED, pods, lambda pod: bool(pod.node) or allocated(pod))
    _record(context, Stage.BOUND, pods, lambda pod: bool(pod.node), lambda pod: pod.progress.bound_at)
    _record(context, Stage.STARTED, pods, _has_started, lambda pod: pod.progress.started_at)
    if any(pod.progress.reported for pod in pods):
        _record(
            context, Stage.RENDEZVOUS, pods, lambda pod: pod.progress.reported in ("rendezvous", "computing")
        )
        _record_first_computation(context, pods)


def end_interruption(context: StepContext) -> None:
    """Record the recovery time of a whole gang: once it reports computing, or now if it never reports."""
    since = context.status.interrupted_at
    reports = any(entry.stage is Stage.COMPUTING for entry in context.status.timeline)
    if since is not None and (not reports or context.reached_at(Stage.COMPUTING) is not None):
        context.set(interrupted_at=None, recovery_seconds=round(context.now - since, 3))
        context.record_decision(Action.RECOVERED, Decision(recovery_seconds=context.status.recovery_seconds))


def _has_started(pod: Pod) -> bool:
    return pod.phase is PodPhase.SUCCEEDED or (pod.phase is PodPhase.RUNNING and not pod.progress.crashing)


def _record_first_computation(context: StepContext, pods: tuple[Pod, ...]) -> None:
    # A collective step involves every rank, so one report speaks for all.
    if context.reached_at(Stage.COMPUTING) is None and any(
        pod.progress.reported == "computing" for pod in pods
    ):
        context.record_stage(Stage.COMPUTING)


def _record(
    context: StepContext,
    stage: Stage,
    pods: tuple[Pod, ...],
    has_reached: Callable[[Pod], bool],
    stamp: Callable[[Pod], float | None] = lambda _: None,
) -> None:
    if context.reached_at(stage) is not None:
        return
    there = [pod for pod in pods if has_reached(pod)]
    times = context.state.reached.setdefault(stage, {})
    for pod in there:
        if pod.name not in times:
            stamped = stamp(pod)
            seen = context.now if stamped is None else min(context.now, stamped + _RESOLUTION)
            times[pod.name] = max(seen, context.status.admitted_at or seen)
    if there and not due_quorum(context.gang).less(there).size:
        first, last = min(times.values()), max(times.values())
        slowest = max(times, key=times.__getitem__) if last > first else None
        context.record_stage(stage, last, first_at=first, slowest=slowest)
