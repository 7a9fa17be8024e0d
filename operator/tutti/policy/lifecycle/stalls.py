"""Gangs that have sent heartbeats and then fallen silent.

Silence is measured on Tutti's clock, from the latest of: the last heartbeat that it saw, the end of its last
outage, and the moment at which the gang was whole again. One rank that hangs stops all the others, so the
heartbeat of any one member speaks for the gang.
"""

from tutti.model import heartbeats, names
from tutti.model.duration import format_duration, parse_duration
from tutti.model.gang_spec import OnStall
from tutti.model.gang_status import Stall
from tutti.model.heartbeats import SeenHeartbeat
from tutti.model.phases import Cause, Phase
from tutti.policy.lifecycle import endings, usage
from tutti.policy.lifecycle.context import StepContext, StepInputs
from tutti.policy.lifecycle.steps import AnnotatePods


def detect_stall(context: StepContext, inputs: StepInputs) -> None:
    """Open a stall when the timeout has passed in silence, apply `onStall`, and close it at a heartbeat."""
    state, seen = context.state, inputs.world.heartbeats
    timeout = parse_duration(context.spec.stall_timeout)
    beats = [seen[pod.uid] for pod in context.gang.placed if pod.uid in seen] if seen else []
    _set_pace(context, timeout, len(beats))
    if beats:
        state.heard_at = max(state.heard_at or 0.0, *(beat.at for beat in beats))
    elif any(pod.uid in seen for pod in context.gang.succeeded):
        state.heard_at = None  # Those that beat have done their work, and the others never promised to.
    if state.heard_at is None or not timeout or context.status.shortfall:
        # A gang below its minimum is the grace period's business.
        context.set(stall=None)
        return
    since = max(state.heard_at, context.outages.watched_since, _whole_since(context))
    silent = context.is_past(since + max([timeout, *(beat.next_within for beat in beats)]))
    if not silent and _has_resumed(context, beats):
        context.set(stall=None)
        context.announce("Progressing", "It sends heartbeats again.")
    elif silent and context.status.stall is None:
        context.set(stall=Stall(since=since), stalled_at=context.now)
        usage.add(context, stalled_gpu_seconds=context.gpus_before * (context.now - since))
    if context.status.stall:
        _act(context, timeout, may_stop=silent)


def _whole_since(context: StepContext) -> float:
    whole = (c for c in context.status.conditions if (c.type, c.status) == ("Whole", "True"))
    return next((condition.last_transition_time for condition in whole), context.now)


def _has_resumed(context: StepContext, beats: list[SeenHeartbeat]) -> bool:
    stall = context.status.stall
    return stall is not None and any(beat.changed and beat.at > stall.since for beat in beats)


def _act(context: StepContext, timeout: float, *, may_stop: bool) -> None:
    message = f"No member has sent a heartbeat for over {format_duration(timeout)}"
    action = context.spec.on_stall
    if action is OnStall.ALERT or not may_stop:
        # Nothing is stopped, but the evidence is saved and a stale view raises no alert.
        context.step.disrupts |= context.gang.status.stall is None
        context.set_reason(Cause.STALLED, f"{message}; onStall is {action}.", warning=True)
        return
    context.set(stalled_at=context.now)
    if action is OnStall.RETRY:
        endings.stop_and_retry(context, Cause.STALLED, message)
    else:
        endings.stop(context, Cause.STALLED, f"{message}; onStall is Cancel.", Phase.CANCELLED)


def _set_pace(context: StepContext, timeout: float, beating: int) -> None:
    """Ask for more heartbeats under a short timeout, and for fewer where many members send them."""
    longest = timeout / heartbeats.PER_TIMEOUT if timeout else float("inf")
    if not beating and longest >= heartbeats.USUAL_SECONDS:
        return
    # By the gang's size, which changes less often than the number of pods that have begun to beat.
    seconds = min(heartbeats.USUAL_SECONDS * (len(context.gang.placed) if beating > 1 else 1), longest)
    wanted = "" if seconds == heartbeats.USUAL_SECONDS else f"{seconds:g}"
    pods = tuple(pod for pod in context.gang.placed if pod.node and pod.progress.heartbeat_seconds != wanted)
    if pods:
        context.add_effect(AnnotatePods(pods, names.HEARTBEAT_SECONDS, wanted or None))
