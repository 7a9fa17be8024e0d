"""`tutti inventory`."""

from collections import Counter
from dataclasses import replace

from tutti.cli.capacity.snapshot import DEVICE_KINDS, load_view
from tutti.cli.common import Format, Problem
from tutti.cli.output import Piece, emit, heading, note, say, table
from tutti.cluster.client import Client
from tutti.model.devices import Slice
from tutti.model.nodes import Node
from tutti.model.quantity import UNIT, capped_amounts
from tutti.model.raw import Json
from tutti.model.resources import NODES
from tutti.policy.explaining.census import Census, Tally
from tutti.policy.world import World

STATES = ("total", "unhealthy", "held", "stranded", "free")
PROBLEMS_SHOWN = 10


async def run(client: Client, labels: list[str], output: Format | None) -> None:
    raw_nodes = await client.items(NODES)
    values = (await load_view(client, DEVICE_KINDS - {NODES})).values
    nodes, withdrawn = _with_withdrawn_devices(raw_nodes)
    if unknown := [key for key in labels if not any(key in node.labels for node in nodes)]:
        raise Problem(f"no node has the label {unknown[0]}", "see `kubectl get nodes --show-labels`")
    census = Census(World.of([*nodes, *values]), [v for v in values if isinstance(v, Slice)], withdrawn)
    labels = labels or census.pool_and_rack_labels()
    if output:
        emit(_data(census, labels), output)
    elif census.lots:
        _show(census, labels)
    else:
        note("The cluster has no GPUs. `tutti doctor` lists the drivers and devices that it does have.")


def _with_withdrawn_devices(raw_nodes: list[Json]) -> tuple[list[Node], dict[tuple[str, str], int]]:
    """A device plugin reports an unhealthy device by leaving it in `capacity` and out of `allocatable`."""
    nodes, withdrawn = [], dict[tuple[str, str], int]()
    for raw in raw_nodes:
        node, capacity = Node.from_json(raw), capped_amounts(raw.get("status", {}).get("capacity"))
        gaps = {
            k: n - node.allocatable.get(k, 0) for k, n in capacity.items() if n > node.allocatable.get(k, 0)
        }
        withdrawn |= {(node.name, name): amount // UNIT for name, amount in gaps.items()}
        nodes.append(replace(node, allocatable=capacity) if gaps else node)
    return nodes, withdrawn


def _show(census: Census, labels: list[str]) -> None:
    header = [*(state.upper() for state in STATES), "LARGEST GANG"]
    numbers = " ".join(header[:-1]) + " ITS-OWN"
    models = census.by_model()
    total = [Tally("(total)", census.lots)] if len(models) > 1 else []
    table(["MODEL", *header], map(_row, [*models, *total]), right=numbers)
    for key in labels:
        say()
        table([key, *header], map(_row, census.by_label(key)), right=numbers)
    say()
    rows = [[*_row(t)[:4], f"{census.held_by(t.name):g}", *_row(t)[4:]] for t in census.by_queue()]
    table(["QUEUE", *header[:3], "ITS-OWN", *header[3:]], rows, right=numbers)
    if problems := _problems(census):
        heading("Unhealthy")
        sick = [[node or "-", f"{gpus:g}", problem] for node, problem, gpus in problems[:PROBLEMS_SHOWN]]
        table(("NODE", "GPUS", "CAUSE"), sick, right="GPUS", indent=2)
        if len(problems) > PROBLEMS_SHOWN:
            say(f"  ... and {len(problems) - PROBLEMS_SHOWN} more; -o json lists them all.")
    say()
    say(
        ("Largest gang is pods x GPUs each, by free GPUs of one model. `tutti fit` checks a real job.", "dim")
    )


def _row(tally: Tally) -> list[Piece]:
    styles = {"unhealthy": "yellow", "stranded": "red", "free": "green"}
    figures = [
        (f"{tally.sum(state):g}", styles.get(state, "") if tally.sum(state) else "") for state in STATES
    ]
    gang = " or ".join(f"{pods} x {gpus}" for pods, gpus in tally.largest_gang())
    return [tally.name or "(none)", *figures, gang or "-"]


def _problems(census: Census) -> list[tuple[str, str, float]]:
    found: Counter[tuple[str, str]] = Counter()
    for lot in census.lots:
        if lot.problem:
            found.update({(lot.node, lot.problem): lot.unhealthy})
    return [(node, problem, round(gpus, 2)) for (node, problem), gpus in sorted(found.items())]


def _data(census: Census, labels: list[str]) -> Json:
    def figures(tally: Tally) -> Json:
        shapes = [{"pods": pods, "gpusEach": gpus} for pods, gpus in tally.largest_gang()]
        return {state: tally.sum(state) for state in STATES} | {"largestGang": shapes}

    return {
        "total": figures(Tally("", census.lots)),
        "models": [
            {"model": t.lots[0].model, "source": t.lots[0].source, **figures(t)} for t in census.by_model()
        ],
        "labels": {
            key: [{"value": t.name or None, **figures(t)} for t in census.by_label(key)] for key in labels
        },
        "queues": [
            {"queue": t.name, "heldByQueue": census.held_by(t.name), **figures(t)} for t in census.by_queue()
        ],
        "unhealthy": [
            {"node": node, "cause": cause, "gpus": gpus} for node, cause, gpus in _problems(census)
        ],
    }
