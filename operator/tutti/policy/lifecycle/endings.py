"""The ways in which an attempt ends, and how the next one begins."""

from collections.abc import Iterable

from tutti.model.gang_status import MAX_NAMED, Release
from tutti.model.phases import Cause, Phase, Stage, Trigger
from tutti.model.pods import Pod
from tutti.model.updates import updated
from tutti.policy.lifecycle import usage
from tutti.policy.lifecycle.context import StepContext

_PARTIAL = frozenset({Cause.PARTIAL_START, Cause.MEMBER_LOST, Cause.MEMBER_REFUSED})
_ENDINGS = {Phase.SUCCEEDED: Trigger.SUCCEED, Phase.FAILED: Trigger.FAIL, Phase.CANCELLED: Trigger.CANCEL}


def stop(turn: StepContext, cause: Cause, message: str, then: Phase) -> float:
    """Stop the whole job. Returns the GPU time that this loses."""
    was_running = turn.status.phase is Phase.RUNNING
    # Members that have already gone worked until then, too.
    gpus = turn.status.shortfall.gpus_before if turn.status.shortfall else turn.gpus_before
    lost = usage.lose_work(turn, gpus) if was_running and then is not Phase.SUCCEEDED else 0.0
    if cause in _PARTIAL:
        usage.strand(turn)
        turn.set(stranded_at=turn.now)
    elif turn.status.shortfall and then is not Phase.SUCCEEDED:
        usage.add(turn, stranded_gpu_seconds=turn.status.shortfall.gpu_seconds)
    turn.step.disrupts = turn.step.stops_owners = True
    begin_release(turn, cause, message, then)
    return lost


def stop_and_retry(turn: StepContext, cause: Cause, message: str) -> None:
    """Stop the whole job, and spend a retry on it if one is left."""
    if turn.status.retries >= turn.spec.max_retries:
        stop(turn, cause, f"{message}; no retries are left.", Phase.CANCELLED)
        return
    turn.set(retries=turn.status.retries + 1)
    stop(
        turn,
        cause,
        f"{message}; retry {turn.status.retries} of {turn.spec.max_retries} follows.",
        Phase.PENDING,
    )


def begin_release(turn: StepContext, cause: Cause, message: str, then: Phase) -> None:
    """Wait for the pods to go and the devices to come free."""
    status = turn.status
    if status.phase is Phase.RUNNING and then is Phase.PENDING and status.interrupted_at is None:
        turn.set(interrupted_at=status.shortfall.since if status.shortfall else turn.now)
    release = Release(cause=cause, message=message, since=turn.now, then=then)
    turn.move(Trigger.STOP)
    turn.set(release=release, placements=(), reserved=(), backfill=None, retry_at=None)
    if cause not in _PARTIAL:
        turn.set(shortfall=None)
    turn.mark(Stage.CANCELLED, detail=f"{cause}: {message}")
    intended = cause in (Cause.SUSPENDED, Cause.REQUESTED) or then is Phase.SUCCEEDED
    turn.say(cause, message, warning=not intended)


def finish(turn: StepContext, phase: Phase, message: str, reason: str | None = None) -> None:
    turn.move(_ENDINGS[phase])
    turn.memory.failed_owner = ""
    turn.set(finished_at=turn.now, placements=(), reserved=(), retry_at=None, interrupted_at=None)
    turn.set(shortfall=None, release=None, notice=None, backfill=None, reason=reason, message=message)
    turn.mark(Stage.FINISHED, detail=str(phase))
    turn.announce(phase, message, warning=phase is not Phase.SUCCEEDED)


def requeue(turn: StepContext) -> None:
    """Begin waiting again. An attempt that was never admitted keeps its number."""
    status = turn.status
    turn.move(Trigger.REQUEUE)
    if status.admitted_at is None:
        turn.set(timeline=tuple(entry for entry in status.timeline if entry.attempt != status.attempt))
    else:
        turn.set(attempt=status.attempt + 1)
    turn.set(admitted_at=None, finished_at=None, shortfall=None, release=None, notice=None)
    turn.set(reason=None, message="Queued again.", members=updated(status.members, succeeded=0))
    turn.mark(Stage.SUBMITTED)


def avoid_nodes_of(turn: StepContext, pods: Iterable[Pod]) -> None:
    nodes = {pod.node or pod.pinned for pod in pods} - {""}
    # A fault on every node of a gang says nothing about the nodes.
    if len(nodes) == 1 or not nodes >= {pod.node or pod.pinned for pod in turn.gang.placed}:
        avoid(turn, nodes)


def avoid(turn: StepContext, nodes: set[str]) -> None:
    earlier = [node for node in turn.status.avoid_nodes if node not in nodes]
    turn.set(avoid_nodes=(*earlier, *sorted(nodes))[-MAX_NAMED:])
