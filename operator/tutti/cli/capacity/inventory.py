"""`tutti inventory`: the cluster's GPUs, counted by model, pool, rack and queue."""

from collections import Counter

from tutti.cli.capacity.snapshot import DEVICE_KINDS, load_view
from tutti.cli.common import Format, Problem
from tutti.cli.output import Piece, emit, heading, note, say, table
from tutti.cluster.client import Client
from tutti.model.devices import Slice
from tutti.model.group import PodGroup
from tutti.model.nodes import Node
from tutti.model.raw import Json
from tutti.model.wording import plural, some
from tutti.policy.explaining.gpu_inventory import GpuInventory, GpuTotals, at_capacity
from tutti.policy.world import World

STATES = ("total", "unhealthy", "held", "stranded", "free")
PROBLEMS_SHOWN = 10


async def run(client: Client, labels: list[str], output: Format | None) -> None:
    values = [at_capacity(value) for value in (await load_view(client, DEVICE_KINDS)).values]
    nodes = [value for value in values if isinstance(value, Node)]
    if unknown := [key for key in labels if not any(key in node.labels for node in nodes)]:
        raise Problem(f"no node has the label {unknown[0]}", "see `kubectl get nodes --show-labels`")
    gpu_inventory = GpuInventory(World.of(values), [v for v in values if isinstance(v, Slice)])
    labels = labels or gpu_inventory.pool_and_rack_labels()
    if output:
        emit(_data(gpu_inventory, labels), output)
    elif gpu_inventory.groups:
        _show(gpu_inventory, labels)
        if not any(isinstance(value, PodGroup) for value in values):
            note("Stranded counts only the gangs that Tutti admits. `tutti scan -A` finds the others.")
    else:
        note("The cluster has no GPUs. `tutti doctor` lists the drivers and devices that it does have.")


def _show(gpu_inventory: GpuInventory, labels: list[str]) -> None:
    header = [*(state.upper() for state in STATES), "LARGEST GANG"]
    numbers = " ".join(header[:-1]) + " ITS-OWN"
    models = gpu_inventory.by_model()
    total = [GpuTotals("(total)", gpu_inventory.groups)] if len(models) > 1 else []
    table(["MODEL", *header], map(_row, [*models, *total]), right=numbers)
    for key in labels:
        say()
        table([key, *header], map(_row, gpu_inventory.by_label(key)), right=numbers)
    say()
    rows = [
        [*_row(t)[:4], f"{gpu_inventory.held_by(t.name):g}", *_row(t)[4:]] for t in gpu_inventory.by_queue()
    ]
    table(["QUEUE", *header[:3], "ITS-OWN", *header[3:]], rows, right=numbers)
    if problems := _problems(gpu_inventory):
        heading("Unhealthy")
        unhealthy = [[node or "-", f"{gpus:g}", problem] for node, problem, gpus in problems[:PROBLEMS_SHOWN]]
        table(("NODE", "GPUS", "CAUSE"), unhealthy, right="GPUS", indent=2)
        if len(problems) > PROBLEMS_SHOWN:
            say(f"  ... and {len(problems) - PROBLEMS_SHOWN} more; -o json lists them all.")
    if suspect := _suspect_nodes(gpu_inventory):
        gpus = plural(GpuTotals("", gpu_inventory.groups).sum("suspect"), "GPU")
        say()
        say((f"Suspect, and so used last: {gpus} on {some(suspect)}. `tutti nodes` says why.", "yellow"))
    say()
    say(
        ("Largest gang is pods x GPUs each, by free GPUs of one model. `tutti fit` checks a real job.", "dim")
    )


def _row(totals: GpuTotals) -> list[Piece]:
    styles = {"unhealthy": "yellow", "stranded": "red", "free": "green"}
    figures = [
        (f"{totals.sum(state):g}", styles.get(state, "") if totals.sum(state) else "") for state in STATES
    ]
    gang = " or ".join(f"{pods} x {gpus}" for pods, gpus in totals.largest_gang())
    return [totals.name or "(none)", *figures, gang or "-"]


def _suspect_nodes(gpu_inventory: GpuInventory) -> list[str]:
    return sorted({group.node for group in gpu_inventory.groups if group.suspect})


def _problems(gpu_inventory: GpuInventory) -> list[tuple[str, str, float]]:
    found: Counter[tuple[str, str]] = Counter()
    for group in gpu_inventory.groups:
        if group.problem:
            found.update({(group.node, group.problem): group.unhealthy})
    return [(node, problem, round(gpus, 2)) for (node, problem), gpus in sorted(found.items())]


def _data(gpu_inventory: GpuInventory, labels: list[str]) -> Json:
    def figures(totals: GpuTotals) -> Json:
        shapes = [{"pods": pods, "gpusEach": gpus} for pods, gpus in totals.largest_gang()]
        return {state: totals.sum(state) for state in (*STATES, "suspect")} | {"largestGang": shapes}

    return {
        "total": figures(GpuTotals("", gpu_inventory.groups)),
        "models": [
            {"model": t.groups[0].model, "source": t.groups[0].source, **figures(t)}
            for t in gpu_inventory.by_model()
        ],
        "labels": {
            key: [{"value": t.name or None, **figures(t)} for t in gpu_inventory.by_label(key)]
            for key in labels
        },
        "queues": [
            {"queue": t.name, "heldByQueue": gpu_inventory.held_by(t.name), **figures(t)}
            for t in gpu_inventory.by_queue()
        ],
        "suspectNodes": _suspect_nodes(gpu_inventory),
        "unhealthy": [
            {"node": node, "cause": cause, "gpus": gpus} for node, cause, gpus in _problems(gpu_inventory)
        ],
    }
