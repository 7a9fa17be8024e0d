"""`tutti cancel`, `retry` and `approve`. Each only annotates a PodGroup; the operator does the rest."""

import asyncio
import secrets
import time
from collections.abc import Callable

from tutti.cli.common import Format, Problem, find_group, list_groups
from tutti.cli.gangs.listing import summary
from tutti.cli.output import emit, note, say
from tutti.cluster.client import ApiError, Client
from tutti.model import names
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.phases import FINISHED, Phase
from tutti.model.queue import EvictionMode, Queue
from tutti.model.raw import format_time
from tutti.model.resources import POD_GROUPS, QUEUES
from tutti.model.wording import plural

ANSWER_SECONDS = 10.0
NO_ANSWER = (
    "The request is stored, but the operator has not acted on it yet. Is it running? Try `tutti doctor`."
)


async def cancel(client: Client, name: str, namespace: str | None, output: Format | None) -> None:
    group = await find_group(client, name, namespace)
    if group.status.phase in FINISHED and not _outstanding(group, names.RETRY_REQUEST):
        _tell(group, f"is already {group.status.phase}; there is nothing to cancel", output)
        return
    await _request(client, group, names.CANCEL_REQUEST, names.RETRY_REQUEST, output)


async def retry(client: Client, name: str, namespace: str | None, output: Format | None) -> None:
    group = await find_group(client, name, namespace)
    status = group.status
    if status.phase in (Phase.SUCCEEDED, Phase.FAILED):
        raise Problem(
            f"{group.key} has {status.phase.lower()}, so it cannot be retried", "submit the job again"
        )
    backing_off = status.retry_at is not None and status.retry_at > time.time()
    if status.phase is Phase.PENDING and not backing_off and not _outstanding(group, names.CANCEL_REQUEST):
        _tell(group, f"is already waiting to start; `tutti explain {group.name}` says why", output)
        return
    await _request(client, group, names.RETRY_REQUEST, names.CANCEL_REQUEST, output)


async def approve(client: Client, name: str, namespace: str | None, output: Format | None) -> None:
    group = await find_group(client, name, namespace)
    victims = [group] if group.status.notice else await _victims_for(client, group)
    preemption = group.status.preemption
    if not victims and not preemption:
        raise Problem(
            f"no eviction of {group.key}, or for it, is proposed", f"see `tutti explain {group.name}`"
        )
    proposed = {
        v.uid: v.status.notice.id for v in victims if v.status.notice and not v.status.notice.evict_at
    }
    # An approval of only some victims helps nobody, so try them all before storing any.
    for victim in (v for v in victims if v.uid in proposed):
        await _check_mode(client, victim)
        await _annotate(client, victim, {names.APPROVAL: proposed[victim.uid]}, dryRun="All")
    if preemption and not group.status.notice:
        await _annotate(client, group, {names.APPROVAL: preemption.id})
        if not output:
            say(f"Approved: the preemption of {plural(preemption.pods, 'pod')} for {group.key}.")
    for victim in (v for v in victims if v.uid in proposed):
        await _annotate(client, victim, {names.APPROVAL: proposed[victim.uid]})
    after = await asyncio.gather(*(_until(client, victim, _under_way) for victim in victims))
    if output:
        emit({"items": [summary(victim) for victim in after]}, output)
        return
    for before, victim in zip(victims, after, strict=True):
        say(_approval(before, victim, fresh=before.uid in proposed))


def _approval(before: PodGroup, after: PodGroup, *, fresh: bool) -> str:
    notice, now = before.status.notice, after.status.notice
    assert notice is not None
    what = f"{plural(len(notice.pods), 'pod')} of {before.key}" if notice.pods else before.key
    why = f"for {notice.for_gang}" if notice.for_gang else f"({notice.rule.rstrip('.')})"
    text = f"{'Approved' if fresh else 'Already under way'}: the eviction of {what} {why}."
    if now and now.evict_at:
        return f"{text} Its notice ends at {format_time(now.evict_at)}."
    return f"{text} Its notice has not begun; other victims may still need approval." if now else text


def _under_way(status: PodGroupStatus) -> bool:
    return status.notice is None or status.notice.evict_at is not None


async def _victims_for(client: Client, group: PodGroup) -> list[PodGroup]:
    try:
        others = await list_groups(client, None)
    except ApiError as error:
        if error.status != 403:
            raise
        note(f"You may not list gangs in all namespaces, so only those in {group.namespace} are considered.")
        others = await list_groups(client, group.namespace)
    return [other for other in others if other.status.notice and other.status.notice.for_uid == group.uid]


async def _check_mode(client: Client, victim: PodGroup) -> None:
    try:
        raw = await client.get(QUEUES.path(name=victim.queue))
    except ApiError as error:
        if error.status != 403:
            raise
        return
    mode = Queue.from_json(raw).spec.eviction_mode if raw else EvictionMode.AUTOMATIC
    if mode in (EvictionMode.DRY_RUN, EvictionMode.PAUSED):
        raise Problem(
            f"{victim.key} is in queue {victim.queue}, whose evictionMode is {mode}",
            "set it to Approval or Automatic first",
        )


def _outstanding(group: PodGroup, annotation: str) -> bool:
    return group.annotations.get(annotation) not in (None, group.status.handled_request)


async def _request(
    client: Client, group: PodGroup, wanted: str, opposite: str, output: Format | None
) -> None:
    token = secrets.token_hex(6)
    await _annotate(client, group, {wanted: token, opposite: None})
    group = await _until(client, group, lambda status: status.handled_request == token)
    verb = "cancellation" if wanted == names.CANCEL_REQUEST else "retry"
    accepted = group.status.handled_request == token
    if output:
        emit(summary(group) | {"accepted": accepted}, output)
    else:
        say(f"The {verb} of {group.key} was {'accepted' if accepted else 'requested'}.")
    if not accepted:
        note(NO_ANSWER)


async def _annotate(client: Client, group: PodGroup, changes: dict[str, str | None], **params: str) -> None:
    # With the UID, a new gang of the same name cannot receive the request.
    patch = {"metadata": {"uid": group.uid, "annotations": changes}}
    await client.patch(POD_GROUPS.path(group.namespace, group.name), patch, **params)


async def _until(client: Client, group: PodGroup, done: Callable[[PodGroupStatus], bool]) -> PodGroup:
    """The group once `done` holds of it, or as it was last seen."""
    deadline, pause = time.monotonic() + ANSWER_SECONDS, 0.05
    while not done(group.status) and time.monotonic() < deadline:
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.5)
        raw = await client.get(POD_GROUPS.path(group.namespace, group.name))
        if raw is None or raw["metadata"]["uid"] != group.uid:
            break
        group = PodGroup.from_json(raw)
    return group


def _tell(group: PodGroup, text: str, output: Format | None) -> None:
    if output:
        emit(summary(group), output)
    else:
        say(f"{group.key} {text}.")
