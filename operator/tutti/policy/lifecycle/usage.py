"""The accounts of GPU time: allocated, stranded and lost."""

from collections.abc import Sequence

from tutti.model.gang_status import PodGroupStatus, Usage
from tutti.model.phases import Stage
from tutti.model.pods import Pod
from tutti.model.updates import takes_fields_of, updated
from tutti.policy.lifecycle.context import StepContext


def counted_up_to(status: PodGroupStatus, now: float) -> PodGroupStatus:
    """The same status, with the GPU time since it was last counted added in."""
    usage, shortfall = status.usage, status.shortfall
    held = usage.gpus * max(0.0, now - (now if usage.counted_at is None else usage.counted_at))
    stranded = held if shortfall and shortfall.stranded else 0.0
    if held and shortfall and not shortfall.stranded:
        shortfall = updated(shortfall, gpu_seconds=shortfall.gpu_seconds + held)
    usage = updated(
        usage,
        counted_at=now,
        allocated_gpu_seconds=usage.allocated_gpu_seconds + held,
        stranded_gpu_seconds=usage.stranded_gpu_seconds + stranded,
    )
    return updated(status, usage=usage, shortfall=shortfall)


@takes_fields_of(Usage)
def add(turn: StepContext, **amounts: float) -> None:
    usage = turn.status.usage
    turn.set(usage=updated(usage, **{name: getattr(usage, name) + by for name, by in amounts.items()}))


def strand(turn: StepContext) -> None:
    """The shortfall did not end in time: all that was held since its start, and from now on, is stranded."""
    if shortfall := turn.status.shortfall:
        add(turn, stranded_gpu_seconds=shortfall.gpu_seconds)
        turn.set(shortfall=updated(shortfall, stranded=True, gpu_seconds=0.0))


def last_checkpoint(pods: Sequence[Pod], now: float) -> float | None:
    """Often one rank saves for all, so the latest report counts."""
    reports = [pod.progress.checkpointed_at for pod in pods if pod.progress.checkpointed_at]
    return min(max(reports), now) if reports else None


def lose_work(turn: StepContext, gpus: float) -> float:
    """Count, and return, the GPU time that these GPUs worked since the last checkpoint."""
    began = turn.reached_at(Stage.COMPUTING) or turn.reached_at(Stage.STARTED)
    if began is None:
        return 0.0
    # Time below the minimum was no work, and is counted as stranded.
    ended = turn.status.shortfall.since if turn.status.shortfall else turn.now
    lost = gpus * max(0.0, ended - max(began, last_checkpoint(turn.gang.pods, turn.now) or began))
    add(turn, lost_gpu_seconds=lost)
    return lost
