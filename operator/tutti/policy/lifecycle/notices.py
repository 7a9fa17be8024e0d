"""Notice, then stop: what all warnings have in common, and the stops that the lifecycle decides itself.

An eviction, for another gang or at a set time, is the scheduler's decision, and is `status.notice` (see
`eviction`). Any other cause calls `stop_after_notice` in each step for as long as it holds, and `withdraw`
once it does not. Those notices are `status.stopNotices`. A gang may have several, and its pods are told the
earliest deadline.
"""

from collections import defaultdict
from collections.abc import Iterable

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_status import Notice, StopNotice
from tutti.model.history.status import Action, Decision
from tutti.model.outages import Outages
from tutti.model.phases import Cause, Phase
from tutti.model.pods import Pod, PodPhase
from tutti.model.raw import format_time
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext, StepInputs
from tutti.policy.lifecycle.steps import AnnotatePods

# Watches lag behind each other. Nobody is stopped sooner than this after a notice, so that the second proof
# rests on a later view than the first.
LEAST_NOTICE_SECONDS = 1.0


def stop_after_notice(
    context: StepContext,
    cause: Cause,
    message: str,
    then: Phase,
    seconds: float,
    *,
    ends_on_checkpoint: bool = True,
) -> None:
    """Give the whole gang so many seconds of notice, and stop it when they are over. No retry is spent."""
    notice = notice_for(context, cause)
    if notice is None:
        notice = StopNotice(cause=cause, message=message, since=context.now, stop_at=context.now + seconds)
        context.set(stop_notices=(*context.status.stop_notices, notice))
        sentence = f"{message} The gang will be stopped at {format_time(notice.stop_at)}."
        context.announce("StopNotice", sentence, warning=True)
        context.record_decision(Action.NOTICED, Decision(cause=cause, message=sentence))
    # A notice runs only once it is stored, so that a crash cannot hide it.
    if not _is_stored(context, notice):
        return
    saved = ends_on_checkpoint and has_saved(context.gang, notice.since)
    if context.is_past(end_of_notice(context.outages, notice.since, notice.stop_at, saved=saved)):
        endings.stop(context, cause, message, then)


def notice_for(context: StepContext, cause: Cause) -> StopNotice | None:
    return next((notice for notice in context.status.stop_notices if notice.cause is cause), None)


def _is_stored(context: StepContext, notice: StopNotice) -> bool:
    stored = context.gang.status.stop_notices
    return any((each.cause, each.since) == (notice.cause, notice.since) for each in stored)


def withdraw(context: StepContext, cause: Cause) -> None:
    if notice := notice_for(context, cause):
        context.set(stop_notices=tuple(other for other in context.status.stop_notices if other != notice))
        context.announce("StopWithdrawn", f"The notice for {cause} is withdrawn.")
        context.record_decision(Action.WITHDRAWN, Decision(cause=cause))


def has_saved(gang: Gang, notified_at: float) -> bool:
    """Whether every running pod has stored a checkpoint since the notice."""
    running = [pod for pod in gang.placed if pod.phase is PodPhase.RUNNING]
    # Checkpoint times may be cut down to the second.
    return bool(running) and all((pod.progress.checkpointed_at or 0) >= int(notified_at) for pod in running)


def end_of_notice(outages: Outages, notified_at: float, deadline: float, *, saved: bool) -> float:
    """When the pods may be stopped. An outage does not count, as they may not have been warned in it."""
    watched = outages.deadline(notified_at, deadline - notified_at)
    return max(notified_at + LEAST_NOTICE_SECONDS, 0 if saved else watched)


def pods_under(notice: Notice, pods: Iterable[Pod]) -> tuple[Pod, ...]:
    """Those of a gang's pods that its eviction notice is about."""
    if notice.pods is None:
        return tuple(pods)
    named = set(notice.pods)
    # A StatefulSet gives a replacement the same name.
    return tuple(pod for pod in pods if pod.name in named and pod.created <= notice.since)


def warn_pods(context: StepContext, inputs: StepInputs) -> None:
    """Tell each pod its earliest deadline, once that is stored, so that a restart cannot move it."""
    gang, status = context.gang, context.status
    for_all = [notice.stop_at for notice in status.stop_notices if _is_stored(context, notice)]
    eviction, victims, for_victims = gang.status.notice, set(), for_all
    stands = eviction and status.notice and status.notice.id == eviction.id
    # An eviction at a set time may be approved well before its notice begins.
    if eviction and stands and eviction.evict_at is not None and context.is_past(eviction.notified_at or 0):
        victims = {pod.uid for pod in pods_under(eviction, gang.placed)}
        for_victims = [*for_all, eviction.evict_at]
    if status.notice and status.notice.id == status.handled_eviction and context.step.effects:
        return  # Its surplus pods are being deleted.
    deadlines = [format_time(min(times)) if times else "" for times in (for_all, for_victims)]
    outdated: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in gang.placed:
        wanted = deadlines[pod.uid in victims]
        if pod.node and pod.progress.evict_at != wanted:
            outdated[wanted].append(pod)
    for wanted, pods in outdated.items():
        context.add_effect(AnnotatePods(tuple(pods), names.EVICT_AT, wanted or None))
