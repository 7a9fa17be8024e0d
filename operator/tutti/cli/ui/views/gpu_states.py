"""The one state that the map shows for each GPU, from the inventory's counts, which overlap."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tutti.cli.gangs.listing import is_stranded
from tutti.cli.ui.state import Snapshot
from tutti.model.reservation import ReservationPhase
from tutti.policy.explaining.gpu_inventory import GpuGroup, Share

STATES = {
    "working": "Held by a pod",
    "stranded": "Held by a gang that is short of pods",
    "stalled": "Held by a gang that has gone silent",
    "free": "Open to any gang",
    "reserved": "Idle, and kept by a Reservation",
    "suspect": "Idle, on a node that is used last",
    "unhealthy": "Idle, and cannot be used",
}
# Shares of a GPU, such as sevenths, do not add up exactly.
_TOLERANCE = 0.005


@dataclass
class NodeGpus:
    name: str
    """Empty for the devices that several nodes can reach."""
    labels: Mapping[str, str]
    reservations: list[str]
    """Those that are active on it."""
    groups: list[GpuGroup] = field(default_factory=list)

    @cached_property
    def amounts(self) -> dict[str, float]:
        """GPUs by state."""
        return dict(self.states_of(*self.groups))

    @cached_property
    def flags(self) -> set[str]:
        """What holds for the node, also while its GPUs work: reserved, suspect or unhealthy."""
        flags = {
            "reserved": self.reservations,
            "suspect": any(group.suspect for group in self.groups),
            "unhealthy": any(group.problem for group in self.groups),
        }
        return {flag for flag, holds in flags.items() if holds}

    def states_of(self, *groups: GpuGroup) -> list[tuple[str, float]]:
        total = held = stranded = stalled = free = 0.0
        for group in groups:
            total, held, free = total + group.total, held + group.held, free + group.free
            stranded += group.stranded
            if silent := [share.gpus for share in group.shares if _is_stalled(share)]:
                stalled += min(sum(silent), group.held - group.stranded)
        idle = "reserved" if self.reservations else "suspect" if "suspect" in self.flags else "free"
        amounts = (
            ("working", held - stranded - stalled),
            ("stranded", stranded),
            ("stalled", stalled),
            (idle, free),
            ("unhealthy", total - held - free),
        )
        return [each for each in amounts if each[1] > _TOLERANCE]

    def cells(self) -> Iterator[str]:
        """The class of each square. A part of a GPU gets a narrow one."""
        for state in STATES:
            if gpus := self.amounts.get(state):
                whole = math.floor(gpus + _TOLERANCE)
                yield from [state] * whole
                if gpus - whole > _TOLERANCE:
                    yield f"{state} part"

    @property
    def holders(self) -> list[str]:
        return list(dict.fromkeys(holder_of(share) for group in self.groups for share in group.shares))

    @property
    def queues(self) -> set[str]:
        return {queue for group in self.groups for queue in group.by_queue}

    @property
    def models(self) -> set[str]:
        return {group.model or group.source for group in self.groups}

    @property
    def summary(self) -> str:
        counts = [f"{round(self.amounts[state], 2):g} {state}" for state in STATES if state in self.amounts]
        return ", ".join([*counts, *(f"{flag} node" for flag in sorted(self.flags))])


def nodes_with_gpus(snapshot: Snapshot, now: float, only: str | None = None) -> list[NodeGpus]:
    world, nodes = snapshot.world, dict[str, NodeGpus]()
    active = [
        (each.name, world.reservations.nodes_of(each))
        for each in world.reservations.unended(now)
        if each.phase_at(now) is ReservationPhase.ACTIVE
    ]
    for group in snapshot.inventory.groups:
        if only not in (None, group.node):
            continue
        if group.node not in nodes:
            node = world.simulator.nodes.get(group.node)
            reservations = [name for name, matched in active if group.node in matched]
            nodes[group.node] = NodeGpus(group.node, node.labels if node else {}, reservations)
        nodes[group.node].groups.append(group)
    return list(nodes.values())


def totals(nodes: Iterable[NodeGpus]) -> dict[str, float]:
    found = dict.fromkeys(STATES, 0.0)
    for node in nodes:
        for state, gpus in node.amounts.items():
            found[state] += gpus
    return found


def holder_of(share: Share) -> str:
    return share.gang.key if share.gang else f"{share.pod.namespace}/{share.pod.name}"


def _is_stalled(share: Share) -> bool:
    return bool(share.gang and share.gang.status.stall and not is_stranded(share.gang.group))
