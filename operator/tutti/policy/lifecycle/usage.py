"""The accounts of GPU time: allocated, stranded, stalled, awaiting, idle and lost."""

from collections.abc import Sequence

from tutti.model.gang_status import PodGroupStatus, Usage
from tutti.model.phases import Phase, Stage
from tutti.model.pods import Pod
from tutti.model.updates import takes_fields_of, updated
from tutti.policy.lifecycle.context import StepContext


def counted_up_to(status: PodGroupStatus, now: float) -> PodGroupStatus:
    """The same status, with the GPU time since it was last counted added in."""
    usage, shortfall = status.usage, status.shortfall
    elapsed = max(0.0, now - (now if usage.counted_at is None else usage.counted_at))
    held, awaiting = usage.gpus * elapsed, status.awaiting_gpus * elapsed
    stranded = held if shortfall and shortfall.stranded else 0.0
    if held and shortfall and not shortfall.stranded:
        shortfall = updated(shortfall, gpu_seconds=shortfall.gpu_seconds + held)
    usage = updated(
        usage,
        counted_at=now,
        allocated_gpu_seconds=usage.allocated_gpu_seconds + held + awaiting,
        awaiting_gpu_seconds=usage.awaiting_gpu_seconds + awaiting,
        stranded_gpu_seconds=usage.stranded_gpu_seconds + stranded,
        stalled_gpu_seconds=usage.stalled_gpu_seconds + (held if status.stall else 0.0),
        idle_gpu_seconds=usage.idle_gpu_seconds + status.idle_gpu_seconds_until(now),
    )
    runtime = status.runtime_seconds + (elapsed if status.phase is Phase.RUNNING else 0.0)
    return updated(status, usage=usage, shortfall=shortfall, runtime_seconds=runtime)


@takes_fields_of(Usage)
def add(context: StepContext, **amounts: float) -> None:
    """Add to fields of `status.usage`."""
    usage = context.status.usage
    context.set(usage=updated(usage, **{name: getattr(usage, name) + by for name, by in amounts.items()}))


def mark_stranded(context: StepContext) -> None:
    """Count as stranded all GPU time of the current shortfall, since its start and from now on."""
    if shortfall := context.status.shortfall:
        add(context, stranded_gpu_seconds=shortfall.gpu_seconds)
        context.set(shortfall=updated(shortfall, stranded=True, gpu_seconds=0.0))


def last_checkpoint(pods: Sequence[Pod], now: float) -> float | None:
    """When any of the pods last reported a checkpoint, as one rank often saves for all; None if never."""
    reports = [pod.progress.checkpointed_at for pod in pods if pod.progress.checkpointed_at]
    return min(max(reports), now) if reports else None


def work_began(context: StepContext) -> float | None:
    """When the attempt began work that a stop would lose; None if there is no such work.

    What a service has served stays served, unless its checkpoints show that it trains.
    """
    shortfall = context.status.shortfall
    saves = last_checkpoint(context.gang.pods, context.now) or (shortfall and shortfall.checkpointed_at)
    if context.status.service and not saves:
        return None
    return context.reached_at(Stage.COMPUTING) or context.reached_at(Stage.STARTED)


def count_lost_attempt(context: StepContext) -> float:
    """Count, and return, the work that the whole gang loses by ending now without success."""
    if context.status.phase is not Phase.RUNNING:
        return 0.0
    shortfall = context.status.shortfall
    # Members that have already gone worked until then, too.
    lost = count_lost_work(context, shortfall.gpus_before if shortfall else context.gpus_before)
    if lost and shortfall:
        add(context, lost_gpu_seconds=-min(lost, shortfall.lost_gpu_seconds))
    return lost


def count_lost_work(context: StepContext, gpus: float) -> float:
    """Count, and return, the GPU time that these GPUs worked since the last checkpoint."""
    began = work_began(context)
    if began is None:
        return 0.0
    # Time below the minimum or in a stall was no work, and is counted already.
    halt = context.status.stall or context.status.shortfall
    ended = halt.since if halt else context.now
    shortfall = context.status.shortfall
    saves = (
        last_checkpoint(context.gang.pods, context.now),
        shortfall.checkpointed_at if shortfall else None,
    )
    lost = gpus * max(0.0, ended - max((began, *filter(None, saves))))
    add(context, lost_gpu_seconds=lost)
    return lost
