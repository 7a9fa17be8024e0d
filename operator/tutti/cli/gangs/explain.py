"""`tutti explain`: the operator's recorded answer, then the simulator's if the user may see enough."""

import time
from collections.abc import Iterator

from tutti.cli.blocks import Block, Heading, Line, Table, show_blocks
from tutti.cli.capacity.advice import analysis_blocks, analysis_data, estimate_blocks
from tutti.cli.capacity.snapshot import PartialView, View, load_view
from tutti.cli.common import Format, find_group
from tutti.cli.gangs.listing import summary, unseen
from tutti.cli.gangs.progress import progress_facts
from tutti.cli.output import PHASE_STYLES, Piece, age, emit
from tutti.cluster.client import Client
from tutti.model import names
from tutti.model.devices import Slice
from tutti.model.gang_status import Notice
from tutti.model.group import PodGroup
from tutti.model.phases import ACTIVE, BEING_CREATED, FINISHED, Phase, Reason
from tutti.model.provisioning.api import OrderStatus
from tutti.model.raw import format_time
from tutti.model.room_status import Hold
from tutti.model.wording import plural, some
from tutti.policy.explaining.analysis import Analysis, analyse
from tutti.policy.lifecycle.evicted_members import describe
from tutti.policy.lifecycle.records import waiting_seconds
from tutti.policy.provisioning_index import is_placeholder
from tutti.policy.world import World


async def run(client: Client, name: str, namespace: str | None, output: Format | None) -> None:
    group, found, limit = await find_group(client, name, namespace), None, None
    if asks_for_room(group):
        try:
            found = analysed(await load_view(client), group)
        except PartialView as partial:
            limit = partial.cause
    now = time.time()
    group = found[1].gang.group if found else group
    if output:
        data = {"blockedBy": group.status.blocked_by, "status": group.status.to_json(), "notAnalysed": limit}
        emit(summary(group) | data | {"analysis": analysis_data(*found) if found else None}, output)
        return
    show_blocks([*record_blocks(group, now), *advice_blocks(group, found, limit, now)])


def advice_blocks(
    group: PodGroup, found: tuple[World, Analysis] | None, limit: str | None, now: float
) -> Iterator[Block]:
    """What follows the record. `limit` says why the gang was not analysed."""
    yield from estimate_blocks(
        group.status.estimated_start or (found[1].forecast.estimated_start if found else None), now
    )
    if found:
        yield from _difference(group, found[1])
        yield from analysis_blocks(*found, now)
    elif limit:
        if group.status.blocked_by:
            yield Line(f"In its namespace, what it needs is held by: {some(group.status.blocked_by, 16)}.")
        yield Line()
        yield Line((f"This is the operator's recorded answer. There are no suggestions, as {limit}.", "dim"))


def asks_for_room(group: PodGroup) -> bool:
    status = group.status
    if status.phase is Phase.PENDING:
        return status.reason not in (Reason.BACKOFF, Reason.SUSPENDED) and not status.stopped
    return status.shortfall is not None and status.members.placed < min(
        status.members.created, status.members.minimum
    )


def analysed(view: View, group: PodGroup) -> tuple[World, Analysis] | None:
    view.require_complete()
    # As in a cycle, the room of placeholders is free unless an order keeps it.
    world = World.of(value for value in view.values if not is_placeholder(value, ""))
    if group.uid not in world.gangs:
        return None
    slices = [value for value in view.values if isinstance(value, Slice)]
    return world, analyse(world, slices, group.uid, time.time())


def record_blocks(group: PodGroup, now: float) -> Iterator[Block]:
    status = group.status
    reason: list[Piece] = [": ", (status.reason, "bold")] if status.reason else ["."]
    yield Line((group.key, "bold"), " is ", (status.phase, PHASE_STYLES[status.phase]), *reason)
    if status.message:
        yield Line(status.message)
    for line in _facts(group, now):
        yield Line(line)
    if status.shortfall and status.shortfall.missing:
        yield Heading("Missing members")
        rows = [[m.stage, str(m.count), some(m.pods), m.detail or ""] for m in status.shortfall.missing]
        yield Table(("STUCK AT", "PODS", "WHICH", "CAUSE"), rows, right="PODS")


def _facts(group: PodGroup, now: float) -> Iterator[str]:
    status, spec = group.status, group.spec
    if unseen(group, now):
        yield "Tutti has written no status for it. Is it running? Try `tutti doctor`."
    if status.phase is Phase.PENDING:
        place = f"is number {status.queue_position} in" if status.queue_position else "is in"
        yield f"It has waited {age(waiting_seconds(group, now))}, and {place} queue {group.queue}."
    elif status.shortfall and status.phase in ACTIVE:
        members = status.members.running + status.members.succeeded
        yield f"It has {plural(members, 'member')} and needs {status.members.minimum or spec.min_member}."
    if (shortfall := status.shortfall) and status.phase in ACTIVE:
        state = "stranded" if shortfall.stranded else f"within its grace period of {spec.grace_period}"
        held = plural(round(status.usage.gpus, 2), "GPU")
        yield f"It has been short for {age(now - shortfall.since)}, holds {held}, and is {state}."
    if (grant := status.priority_grant) and status.phase not in FINISHED:
        yield f"It has priority {grant.priority} by PriorityGrant {grant.name}, from {grant.granted_by}."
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
        what = f"give way to {status.notice.for_gang}" if status.notice.for_gang else "be evicted"
        yield f"It is to {what}: {_eviction(status.notice, group.name)}."
        yield status.notice.rule
    yield from _order_facts(status.provisioning, status.reason, now)
    if status.hold:
        yield _hold(status.hold)
    if status.reason == Reason.BACKOFF or status.phase is Phase.CANCELLED:
        yield f"`tutti retry {group.name}` puts it back in its queue now."
    if status.attempt > 1 or status.phase in (Phase.CANCELLED, Phase.FAILED):
        yield f"`tutti timeline {group.key}` and `tutti evidence {group.key} --dir DIR` show what happened."


def _order_facts(order: OrderStatus | None, reason: str | None, now: float) -> Iterator[str]:
    if order is None:
        return
    yield f"Order {order.number} for nodes was placed {age(now - order.since)} ago."
    if reason != Reason.WAITING_FOR_NODES:  # The message has the rest otherwise.
        facts = (order.cause, order.describe_asked(), order.describe_arrived(), order.describe_answer())
        yield " ".join(filter(None, facts))
    if order.idle_gpus:
        yield f"Meanwhile it keeps {plural(round(order.idle_gpus, 2), 'GPU')} idle."
    if order.is_open:
        kind = "provisioningrequests" if order.class_name else "pods"
        yield f"`kubectl get {kind} -A -l {names.ORDER}={order.id}` shows the order."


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


def _difference(group: PodGroup, analysis: Analysis) -> Iterator[Block]:
    wait = analysis.forecast.wait
    if analysis.starts:
        yield Line("As the cluster is now, it can start. If it goes on waiting, run `tutti doctor`.")
    elif wait and wait.reason in BEING_CREATED and group.status.reason == Reason.RESOURCE_QUOTA_EXCEEDED:
        yield Line(wait.message)
    elif wait and wait.reason != group.status.reason:
        yield Line(f"As the cluster is now, the reason is {wait.reason}. {wait.message}")
