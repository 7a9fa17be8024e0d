"""`tutti explain`: the operator's recorded answer, then the simulator's if the user may see enough."""

import time
from collections.abc import Iterator

from tutti.cli.capacity.advice import analysis_data, show_analysis
from tutti.cli.capacity.snapshot import PartialView, load_view
from tutti.cli.common import Format, find_group
from tutti.cli.gangs.listing import summary, unseen
from tutti.cli.gangs.progress import progress_facts
from tutti.cli.output import PHASE_STYLES, Piece, age, emit, heading, plural, say, some, table
from tutti.cluster.client import Client
from tutti.model.devices import Slice
from tutti.model.gang_status import Notice
from tutti.model.group import PodGroup
from tutti.model.phases import ACTIVE, BEING_CREATED, Phase, Reason
from tutti.model.raw import format_time
from tutti.model.room_status import Hold
from tutti.policy.explaining.analysis import Analysis, analyse
from tutti.policy.lifecycle.evicted_members import describe
from tutti.policy.lifecycle.records import waiting_seconds
from tutti.policy.world import World


async def run(client: Client, name: str, namespace: str | None, output: Format | None) -> None:
    group, found, limit = await find_group(client, name, namespace), None, None
    if _asks_for_room(group):
        try:
            found = await _analysed(client, group)
        except PartialView as partial:
            limit = partial.cause
    now = time.time()
    group = found[1].gang.group if found else group
    if output:
        data = {"blockedBy": group.status.blocked_by, "status": group.status.to_json(), "notAnalysed": limit}
        emit(summary(group) | data | {"analysis": analysis_data(*found) if found else None}, output)
        return
    _show_record(group, now)
    if found:
        _show_difference(group, found[1])
        show_analysis(*found, now)
    elif limit:
        if group.status.blocked_by:
            say(f"In its namespace, what it needs is held by: {some(group.status.blocked_by, 16)}.")
        say()
        say((f"This is the operator's recorded answer. There are no suggestions, as {limit}.", "dim"))


def _asks_for_room(group: PodGroup) -> bool:
    status = group.status
    if status.phase is Phase.PENDING:
        return status.reason not in (Reason.BACKOFF, Reason.SUSPENDED) and not status.stopped
    return status.shortfall is not None and status.members.placed < min(
        status.members.created, status.members.minimum
    )


async def _analysed(client: Client, group: PodGroup) -> tuple[World, Analysis] | None:
    view = await load_view(client)
    view.require_complete()
    world = World.of(view.values)
    if group.uid not in world.gangs:
        return None
    slices = [value for value in view.values if isinstance(value, Slice)]
    return world, analyse(world, slices, group.uid, time.time())


def _show_record(group: PodGroup, now: float) -> None:
    status = group.status
    reason: list[Piece] = [": ", (status.reason, "bold")] if status.reason else ["."]
    say((group.key, "bold"), " is ", (status.phase, PHASE_STYLES[status.phase]), *reason)
    if status.message:
        say(status.message)
    for line in _facts(group, now):
        say(line)
    if status.shortfall and status.shortfall.missing:
        heading("Missing members")
        rows = [[m.stage, str(m.count), some(m.pods), m.detail or ""] for m in status.shortfall.missing]
        table(("STUCK AT", "PODS", "WHICH", "CAUSE"), rows, right="PODS", indent=2)


def _facts(group: PodGroup, now: float) -> Iterator[str]:
    status, spec = group.status, group.spec
    if unseen(group, now):
        yield "Tutti has written no status for it. Is it running? Try `tutti doctor`."
    if status.phase is Phase.PENDING:
        place = f"is number {status.queue_position} in" if status.queue_position else "is in"
        yield f"It has waited {age(waiting_seconds(group, now))}, and {place} queue {spec.queue}."
    elif status.shortfall and status.phase in ACTIVE:
        members = status.members.running + status.members.succeeded
        yield f"It has {plural(members, 'member')} and needs {status.members.minimum or spec.min_member}."
    if (shortfall := status.shortfall) and status.phase in ACTIVE:
        state = "stranded" if shortfall.stranded else f"within its grace period of {spec.grace_period}"
        held = plural(round(status.usage.gpus, 2), "GPU")
        yield f"It has been short for {age(now - shortfall.since)}, holds {held}, and is {state}."
    if status.attempt > 1 or status.retries:
        yield f"This is attempt {status.attempt}; {status.retries} of {spec.max_retries} retries are spent."
    for entry in status.evicted_members[-3:]:
        lost = f", which lost {plural(round(entry.lost_gpu_seconds), 'GPU-second')} of work"
        yield f"{age(now - entry.at)} ago, {describe(entry)}{lost if entry.lost_gpu_seconds else ''}."
    yield from progress_facts(status, now)
    if status.release:
        yield f"Once its pods are gone and its devices are free, it becomes {status.release.then}."
    if status.reason == Reason.RESOURCE_QUOTA_EXCEEDED:
        stopped = "Tutti has stopped its workload, and will resume it. " if status.stopped else ""
        yield f"{stopped}`kubectl describe resourcequota -n {group.namespace}` shows what is used."
    if status.notice:
        yield f"It is to give way to {status.notice.for_gang}: {_eviction(status.notice, group.name)}."
        yield status.notice.rule
    if status.hold:
        yield _hold(status.hold)
    if status.reason == Reason.BACKOFF or status.phase is Phase.CANCELLED:
        yield f"`tutti retry {group.name}` puts it back in its queue now."
    if status.attempt > 1 or status.phase in (Phase.CANCELLED, Phase.FAILED):
        yield f"`tutti timeline {group.name}` and `tutti evidence {group.name} --dir DIR` show what happened."


def _hold(hold: Hold) -> str:
    if not hold.nodes:
        return f"The hold on its room lapsed at {format_time(hold.until)}, for a minute."
    return (
        f"Room on {some(hold.nodes)} is held for it against pods of its priority or less, "
        f"until {format_time(hold.until)} at the latest."
    )


def _eviction(notice: Notice, name: str) -> str:
    what = plural(len(notice.pods), "surplus pod") if notice.pods else "the whole gang"
    if notice.evict_at is not None:
        return f"{what}, by {format_time(notice.evict_at)}"
    return f"{what}, after `tutti approve {name}` (or never, if its queue is in DryRun)"


def _show_difference(group: PodGroup, analysis: Analysis) -> None:
    wait = analysis.forecast.wait
    if analysis.starts:
        say("As the cluster is now, it can start. If it goes on waiting, run `tutti doctor`.")
    elif wait and wait.reason in BEING_CREATED and group.status.reason == Reason.RESOURCE_QUOTA_EXCEEDED:
        say(wait.message)
    elif wait and wait.reason != group.status.reason:
        say(f"As the cluster is now, the reason is {wait.reason}. {wait.message}")
