"""Members that Kubernetes evicts: who did it, for which pod, and how much work that lost.

A pod's DisruptionTarget condition says who evicts it, but not for whom kube-scheduler preempts. The runtime
reads that from the scheduler's Event a moment later, so a preemption is recorded first, and announced once
its preemptor is known.
"""

from dataclasses import replace

from tutti.model.gang_status import MAX_NAMED, EvictedMember
from tutti.model.history.status import Action, Decision
from tutti.model.phases import ACTIVE, Phase
from tutti.model.pods import PREEMPTION, Pod, PodPhase, Trouble
from tutti.model.updates import updated
from tutti.policy.lifecycle import usage
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.world import World

# A new leader never looks for the preemptor of a pod that has gone.
_PREEMPTOR_SECONDS = 30.0
_EVICTORS = {
    "EvictionByEvictionAPI": "through the Eviction API, as by a drain",
    "DeletionByTaintManager": "for a NoExecute taint of the node",
    "DeletionByDeviceTaintManager": "for a NoExecute taint of one of its devices",
    "DeletionByPodGC": "by the pod garbage collector",
    "TerminationByKubelet": "by its kubelet",
    "Evicted": "by its kubelet",
}
# The messages of the others only repeat their reason.
_TELLING_MESSAGES = ("DeletionByPodGC", "TerminationByKubelet", "Evicted")


def record(context: StepContext, world: World) -> float:
    """Add newly evicted members to the status. Returns the GPU time that they lose, for `count_loss`."""
    pods = _newly_evicted(context) if context.status.phase in ACTIVE else []
    if not pods and not context.status.evicted_members:
        return 0.0
    gpus = [_gpus_of(context, pod, world) for pod in pods]
    # Members may share a claim.
    scale = min(1.0, context.gpus_before / (sum(gpus) or 1))
    new = [_entry(context, pod, held * scale) for pod, held in zip(pods, gpus, strict=True)]
    known = {entry.uid for entry in context.status.evicted_members if _is_complete(entry)}
    entries = sorted((*context.status.evicted_members, *new), key=lambda entry: (entry.at, entry.uid))
    entries = [_with_preemptor(context, entry, world) for entry in entries[-MAX_NAMED:]]
    context.set(evicted_members=tuple(entries))
    _announce(context, [entry for entry in entries if _is_complete(entry) and entry.uid not in known])
    return sum(entry.lost_gpu_seconds for entry in new)


def count_loss(context: StepContext, lost: float) -> None:
    """Count the evicted members' work as lost, unless this step has ended the job and counted all of it."""
    if lost and not context.step.stops_owners and context.status.phase is not Phase.FAILED:
        usage.add(context, lost_gpu_seconds=lost)
        if shortfall := context.status.shortfall:
            context.set(shortfall=updated(shortfall, lost_gpu_seconds=shortfall.lost_gpu_seconds + lost))


def with_latest(context: StepContext, message: str) -> str:
    """The message, followed by the attempt's latest eviction if that is what the gang is short by."""
    status = context.status
    entry = status.evicted_members[-1] if status.evicted_members else None
    since = status.shortfall.since if status.shortfall else context.now
    if entry is None or entry.attempt != status.attempt or entry.seen_at < since:
        return message
    return f"{message} {describe(entry)}."


def describe(entry: EvictedMember) -> str:
    """The eviction in words: "train-1 was preempted on node n1 by pod web/api-0"."""
    if entry.reason == PREEMPTION:
        preemptor = f"pod {entry.preemptor}" if entry.preemptor else "a pod of higher priority"
        return f"{entry.pod} was preempted on node {entry.node} by {preemptor}"
    evictor = _EVICTORS.get(entry.reason, f"({entry.reason})" if entry.reason else "")
    telling = entry.message and (entry.reason in _TELLING_MESSAGES or entry.reason not in _EVICTORS)
    sentence = f"{entry.pod} was evicted from node {entry.node} {evictor}".rstrip()
    return f"{sentence}: {entry.message.rstrip('. ')}" if telling else sentence


def _newly_evicted(context: StepContext) -> list[Pod]:
    gang, entries = context.gang, context.status.evicted_members
    pods = {pod.uid: pod for pod in (*gang.incidents, *gang.pods) if pod.was_evicted}
    for entry in entries:
        pods.pop(entry.uid, None)
    # What is older than a full list was in it once.
    oldest = (entries[0].at, entries[0].uid) if len(entries) >= MAX_NAMED else (0.0, "")
    return [
        pod
        for pod in pods.values()
        if gang.of_this_attempt(pod) and (pod.progress.evicted_at or pod.created, pod.uid) > oldest
    ]


def _gpus_of(context: StepContext, pod: Pod, world: World) -> float:
    """The GPUs that the pod held. If its claims have gone, those of a member like it, or else the average."""
    gpus = world.simulator.gpus([replace(pod, phase=PodPhase.RUNNING)])
    if gpus or not pod.needs.claims:
        return gpus
    alike = next((other for other in context.gang.placed if other.needs == pod.needs), None)
    return (
        world.simulator.gpus([alike]) if alike else context.gpus_before / (context.status.members.placed or 1)
    )


def _entry(context: StepContext, pod: Pod, gpus: float) -> EvictedMember:
    progress, lost = pod.progress, 0.0
    at, cause = progress.evicted_at or context.now, progress.eviction or Trouble("", "")
    began = usage.work_began(context)
    if began is not None and progress.started_at is not None and context.status.phase is Phase.RUNNING:
        saved = usage.last_checkpoint((*context.gang.pods, pod), context.now) or 0.0
        # Time below the minimum was no work.
        ended = min(at, context.status.shortfall.since if context.status.shortfall else context.now)
        lost = gpus * max(0.0, ended - max(began, progress.started_at, saved))
    return EvictedMember(
        attempt=context.status.attempt,
        pod=pod.name,
        uid=pod.uid,
        node=pod.node,
        at=at,
        seen_at=context.now,
        reason=cause.reason,
        message=cause.message,
        lost_gpu_seconds=round(lost, 3),
    )


def _is_complete(entry: EvictedMember) -> bool:
    return entry.reason != PREEMPTION or entry.preemptor is not None


def _with_preemptor(context: StepContext, entry: EvictedMember, world: World) -> EvictedMember:
    if _is_complete(entry):
        return entry
    if entry.uid in world.preemptors or context.is_past(entry.seen_at + _PREEMPTOR_SECONDS):
        return updated(entry, preemptor=world.preemptors.get(entry.uid, ""))
    return entry


def _announce(context: StepContext, entries: list[EvictedMember]) -> None:
    preempted = [entry for entry in entries if entry.reason == PREEMPTION]
    evicted = [entry for entry in entries if entry.reason != PREEMPTION]
    for reason, found in (("MemberPreempted", preempted), ("MemberEvicted", evicted)):
        if found:
            more = f"; and {len(found) - 3} more" if found[3:] else ""
            lost = sum(entry.lost_gpu_seconds for entry in found)
            what = "; ".join(map(describe, found[:3])) + more
            message = f"{what}. GPU-seconds of work lost: {lost:.0f}."
            context.announce(reason, message, warning=True)
            facts = Decision(cause=found[0].reason or None, message=what, lost_gpu_seconds=lost or None)
            context.record_decision(Action.MEMBER_EVICTED, facts)
