"""`tutti nodes`: the nodes that gangs use last or not at all, and why."""

import asyncio
import secrets
import time

from tutti.cli.common import Format, Problem
from tutti.cli.output import Piece, age, emit, heading, note, say, table
from tutti.cluster.client import Client
from tutti.model.node_health import NodeHealth, NodeState
from tutti.model.resources import NODE_HEALTHS

ANSWER_SECONDS = 10.0
STRIKES_SHOWN = 20
_STYLES = {NodeState.FAULTY: "red", NodeState.MAINTENANCE: "yellow", NodeState.SUSPECT: "yellow"}


async def show(client: Client, output: Format | None) -> None:
    order = [*_STYLES, NodeState.HEALTHY]
    records = [each for each in await _records(client) if each.status.message]
    records.sort(key=lambda each: (order.index(each.status.state), each.name))
    if output:
        emit({"nodes": [{"name": each.name, **each.status.to_json()} for each in records]}, output)
        return
    if not records:
        note("Nothing is held against any node.")
        return
    table(("NODE", "STATE", "STRIKES", "WHY"), map(_row, records), right="STRIKES")
    strikes = [(strike, each.name) for each in records for strike in each.status.strikes]
    if latest := sorted(strikes, key=lambda pair: -pair[0].at)[:STRIKES_SHOWN]:
        heading("Latest strikes")
        rows = [(node, age(max(0, round(time.time() - s.at))), s.gang or "-", s.cause) for s, node in latest]
        table(("NODE", "AGE", "GANG", "CAUSE"), rows, indent=2)
    say()
    say(("Suspect nodes are used last, and those Faulty or in Maintenance not at all.", "dim"))


async def clear(client: Client, name: str, output: Format | None) -> None:
    if not any(each.name == name for each in await _records(client)):
        raise Problem(f"nothing is held against a node {name[:253]!r}", "see `tutti nodes`")
    path, token = NODE_HEALTHS.path(name=name), secrets.token_hex(8)
    raw = await client.patch(path, {"spec": {"clear": token}})
    deadline = time.monotonic() + ANSWER_SECONDS
    while (status := NodeHealth.from_json(raw).status).handled_clear != token:
        if time.monotonic() > deadline:
            raise Problem("the request is stored, but the operator has not acted on it", "try `tutti doctor`")
        await asyncio.sleep(0.2)
        raw = await client.get(path) or raw
    if output:
        emit({"name": name, **status.to_json()}, output)
    elif status.state is NodeState.HEALTHY:
        say(f"The strikes of {name} are forgotten.")
    else:
        say(f"The strikes of {name} are forgotten, but it is still {status.state}: {status.message}.")


async def _records(client: Client) -> list[NodeHealth]:
    return [NodeHealth.from_json(raw) for raw in await client.items(NODE_HEALTHS)]


def _row(record: NodeHealth) -> list[Piece]:
    status = record.status
    return [
        record.name,
        (status.state, _STYLES.get(status.state, "")),
        str(len(status.strikes)),
        status.message,
    ]
