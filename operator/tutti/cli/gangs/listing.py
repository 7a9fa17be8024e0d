"""`tutti list`: one row for each gang, once or as they change."""

import asyncio
import time
from dataclasses import dataclass

from tutti.cli.common import Format, list_groups
from tutti.cli.output import PHASE_STYLES, Piece, age, columns, emit, note, show, table, write
from tutti.cluster.client import Client
from tutti.cluster.informer import Informer
from tutti.model.group import PodGroup
from tutti.model.phases import FINISHED, Phase
from tutti.model.raw import Json, Resource, format_time
from tutti.model.resources import POD_GROUPS

HEADER = ("NAMESPACE", "NAME", "QUEUE", "PHASE", "MEMBERS", "PLACE", "ATTEMPT", "AGE", "STARTS", "REASON")
UNSEEN_SECONDS = 15
# Under --watch, columns start wide enough for what they may come to hold.
_WIDEST = ("", " " * 16, "", Phase.RELEASING.value, "", "", "", "59m59s", "59m59s", "")


@dataclass(frozen=True, slots=True)
class _InNamespace(Resource):
    """A kind as seen by a user whose rights end at one namespace."""

    within: str | None = None

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str = "") -> str:
        return Resource.path(self, self.within, name, subresource)


async def show_once(client: Client, namespace: str | None, output: Format | None) -> None:
    groups, now = sorted(await list_groups(client, namespace), key=order), time.time()
    if output:
        emit({"items": [summary(group) for group in groups]}, output)
    elif groups:
        first = 1 if namespace else 0
        # Where no gang gives a duration, the column of estimates would always be empty.
        estimated = any(group.status.estimated_start for group in groups)
        shown = [i for i, title in enumerate(HEADER) if i >= first and (estimated or title != "STARTS")]
        rows = (_row(group, now) for group in groups)
        table([HEADER[i] for i in shown], [[row[i] for i in shown] for row in rows])
        if any(unseen(group, now) for group in groups):
            note("Tutti has written no status for some of these gangs. Is it running? Try `tutti doctor`.")
    else:
        note(f"No gangs in namespace {namespace}. Try -A." if namespace else "No gangs in any namespace.")


async def watch(client: Client, namespace: str | None, output: Format | None) -> None:
    kind = _InNamespace(POD_GROUPS.api_version, POD_GROUPS.kind, POD_GROUPS.plural, within=namespace)
    groups = Informer(kind, PodGroup.from_json)
    await groups.load(client)
    # The table would try a denied watch for ever.
    async with client.open("GET", kind.path(), params={"watch": "true", "timeoutSeconds": "1"}):
        pass
    changes: asyncio.Queue[tuple[PodGroup | None, PodGroup | None]] = asyncio.Queue()
    groups.listeners.append(lambda old, new: changes.put_nowait((old, new)))
    printer = _Printer(namespace, output, sorted(groups.values(), key=order))
    following, problem = asyncio.create_task(groups.run(client)), ""
    try:
        while not following.done():
            try:
                old, new = await asyncio.wait_for(changes.get(), 1)
            except TimeoutError:
                if bool(groups.problem) != bool(problem):
                    note(f"Reconnecting: {groups.problem}" if groups.problem else "Reconnected.")
                problem = groups.problem
                continue
            if new and (old is None or _row(old, 0) != _row(new, 0)):
                printer.change(new)
            elif old and not new:
                printer.change(old, deleted=True)
        await following
    finally:
        following.cancel()


class _Printer:
    """Prints one record for each change: a row, a line of JSON, or a YAML document."""

    def __init__(self, namespace: str | None, output: Format | None, groups: list[PodGroup]) -> None:
        self._first, self._output = 1 if namespace else 0, output
        if output:
            for group in groups:
                self.change(group)
            return
        header: list[Piece] = [(title, "dim") for title in HEADER]
        rows = [header, *(_row(group, time.time()) for group in groups)]
        self._widest: list[Piece] = [
            max((cell if isinstance(cell, str) else cell[0] for cell in column), key=len)
            for column in zip(_WIDEST, *rows, strict=True)
        ]
        self._print(rows)

    def change(self, group: PodGroup, *, deleted: bool = False) -> None:
        if self._output:
            write("---\n" if self._output is Format.YAML else "")
            emit(summary(group) | ({"deleted": True} if deleted else {}), self._output, compact=True)
        else:
            row = _row(group, time.time())
            self._print([[*row[:-1], "(deleted)"] if deleted else row])

    def _print(self, rows: list[list[Piece]]) -> None:
        show(columns([row[self._first :] for row in (self._widest, *rows)])[1:])


def summary(group: PodGroup) -> Json:
    status = group.status
    return {
        "namespace": group.namespace,
        "name": group.name,
        "queue": group.queue,
        "phase": status.phase,
        "reason": status.reason,
        "message": status.message,
        "minMember": group.spec.min_member,
        "members": status.members.to_json(),
        "queuePosition": status.queue_position,
        "estimatedStart": status.estimated_start and format_time(status.estimated_start),
        "attempt": status.attempt,
        "stranded": is_stranded(group),
        "notice": status.notice.to_json() if status.notice else None,
        "created": format_time(group.created),
    }


def unseen(group: PodGroup, now: float) -> bool:
    """Whether the operator should have written a status by now, and has not."""
    return not group.status.model_fields_set and now - group.created > UNSEEN_SECONDS


def order(group: PodGroup) -> tuple[bool, bool, str, int, float, str]:
    """Running gangs, then waiting ones in their queue's order, then those that have ended."""
    phase, place = group.status.phase, group.status.queue_position or 10**9
    return phase in FINISHED, phase is Phase.PENDING, group.queue, place, group.created, group.key


def is_stranded(group: PodGroup) -> bool:
    return bool(group.status.shortfall and group.status.shortfall.stranded)


def reasons(group: PodGroup) -> list[str]:
    """Its reason, and a word for each trouble or notice that it has."""
    status = group.status
    remarks = [status.reason] if status.reason else []
    if is_stranded(group) and "Stranded" not in remarks:
        remarks.insert(0, "Stranded")
    if status.notice:
        remarks.append("EvictionDue" if status.notice.evict_at else "EvictionProposed")
    remarks += [f"{notice.cause}Due" for notice in status.stop_notices]
    return remarks


def _row(group: PodGroup, now: float) -> list[Piece]:
    status = group.status
    return [
        group.namespace,
        group.name,
        group.queue,
        (status.phase, PHASE_STYLES[status.phase]),
        f"{status.members.running + status.members.succeeded}/{group.spec.min_member}",
        str(status.queue_position or "-"),
        str(status.attempt),
        age(now - group.created),
        age(starts_in) if (starts_in := (status.estimated_start or now) - now) > 0 else "-",
        (
            ",".join(reasons(group)) or "-",
            "red" if is_stranded(group) or status.stall or status.notice else "",
        ),
    ]
