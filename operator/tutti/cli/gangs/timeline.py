"""`tutti timeline`: a gang's attempts, with a bar for each stage."""

import time

from tutti.cli.common import Format, find_group
from tutti.cli.output import PHASE_STYLES, Piece, can_print, emit, heading, say, table
from tutti.cluster.client import Client
from tutti.model.duration import format_duration
from tutti.model.group import PodGroup
from tutti.model.phases import Phase, Stage
from tutti.model.raw import Json, format_time
from tutti.model.wording import some
from tutti.policy.explaining.spans import START_UP, Attempt, Span, attempts_of
from tutti.policy.lifecycle.evicted_members import describe

WIDTH = 24
_UNDER_WAY = {
    Phase.PENDING: "(waiting)",
    Phase.ADMITTED: "(starting)",
    Phase.RUNNING: "(running)",
    Phase.RELEASING: "(releasing)",
}


async def run(client: Client, name: str, namespace: str | None, output: Format | None) -> None:
    group = await find_group(client, name, namespace)
    attempts = attempts_of(group, time.time())
    if output:
        data = [_data(attempt) for attempt in attempts]
        emit({"namespace": group.namespace, "name": group.name, "attempts": data}, output)
    else:
        show(group, attempts)


def show(group: PodGroup, attempts: list[Attempt]) -> None:
    status = group.status
    say(
        (group.key, "bold"),
        " is ",
        (status.phase, PHASE_STYLES[status.phase]),
        f", in attempt {status.attempt}.",
    )
    if not attempts:
        say("No stage is recorded yet.")
        return
    if attempts[0].number > 1:
        say(f"Attempts before {attempts[0].number} are no longer kept.")
    scale = full_bar_seconds(attempts)
    for attempt in attempts:
        heading(f"Attempt {attempt.number}, from {format_time(attempt.spans[0].start)}")
        rows = [_row(span, attempt, status.phase, scale) for span in attempt.spans]
        table(("STAGE", "AT", "TOOK", "", ""), rows, right="AT TOOK", indent=2)
        for entry in attempt.evicted_members:
            at = took(max(0.0, entry.at - attempt.spans[0].start))
            say(("  Evicted", "red"), f" at +{at}: {describe(entry)}.")
    for missing in status.shortfall.missing if status.shortfall else ():
        say(("  Stuck", "red"), f" at {missing.stage}: {some(missing.pods)}. {missing.detail or ''}".rstrip())
    if status.recovery_seconds is not None:
        say(f"  It computed again {took(status.recovery_seconds)} after its last interruption.")
    solid, light, cut = _glyphs()
    say()
    say(
        (
            f"{solid} until the first member got there   {light} waiting for the rest   {cut} not to scale",
            "dim",
        )
    )


def full_bar_seconds(attempts: list[Attempt]) -> float:
    """Seconds for a full bar. Hours in the queue or at work would flatten the stages of a start."""
    spans = [span for attempt in attempts for span in attempt.spans]
    starting = max((s.seconds for s in spans if s.stage in (*START_UP, Stage.RELEASED)), default=0.0)
    longest = max(span.seconds for span in spans)
    return max(min(longest, 3 * starting) if starting >= 1 else longest, 0.1)


def _row(span: Span, attempt: Attempt, phase: Phase, scale: float) -> list[Piece]:
    stage, at, seconds, remarks = cells(span, attempt, phase)
    slow = span is attempt.slowest_stage and span.seconds >= 1
    style = "red" if span.stage is Stage.CANCELLED else "yellow" if slow else "cyan"
    return [stage, at, seconds, (_bar(span, scale), style), (remarks, "bold" if slow else "")]


def cells(span: Span, attempt: Attempt, phase: Phase) -> tuple[str, str, str, str]:
    """A stage's name, when it was reached, how long that took, and remarks."""
    slow = span is attempt.slowest_stage and span.seconds >= 1
    remarks = ["slowest stage"] if slow else []
    if span.slowest and span.lag >= 0.05:
        remarks.append(f"{span.slowest} came {took(span.lag)} after the first")
    if span.detail:
        remarks.append(span.detail)
    first = span is attempt.spans[0]
    return (
        span.stage or _UNDER_WAY[phase],
        "+" + took(span.end - attempt.spans[0].start),
        "" if first else took(span.seconds),
        "; ".join(remarks),
    )


def _bar(span: Span, scale: float) -> str:
    solid, light, cut = _glyphs()
    if span.seconds <= 0:
        return ""
    width = max(1, round(WIDTH * min(1.0, span.seconds / scale)))
    lagging = round(width * min(1.0, span.lag / span.seconds))
    bar = solid * (width - lagging) + light * lagging
    return bar[:-1] + cut if span.seconds > scale else bar


def _glyphs() -> tuple[str, str, str]:
    return ("█", "░", "»") if can_print("█") else ("#", "-", ">")


def took(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 10 else format_duration(seconds)


def _data(attempt: Attempt) -> Json:
    slowest = attempt.slowest_stage
    return {
        "attempt": attempt.number,
        "slowestStage": slowest.stage if slowest else None,
        "evictedMembers": [entry.to_json() for entry in attempt.evicted_members],
        "stages": [
            {
                "stage": span.stage,
                "at": format_time(span.end, precise=True),
                "seconds": round(span.seconds, 3),
                "slowestMember": span.slowest,
                "lagSeconds": round(span.lag, 3),
                "detail": span.detail,
            }
            for span in attempt.spans
            if span.stage
        ],
    }
