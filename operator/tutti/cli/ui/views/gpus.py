"""The map of every GPU by rack and node, and the page of one node."""

import re
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from tutti.cli.capacity.snapshot import DEVICE_KINDS
from tutti.cli.gangs.listing import is_stranded
from tutti.cli.ui.state import Snapshot
from tutti.cli.ui.views.gpu_states import STATES, NodeGpus, holder_of, nodes_with_gpus, totals
from tutti.cli.ui.visit import NotFound, Page, Visit
from tutti.model import resources
from tutti.model.node_health import NodeHealth
from tutti.model.phases import Phase

NAMED_NODES = 200
"""With more nodes than this, the map leaves out their names."""
# The browser draws only the cards that are in view, so no card may be huge.
_NODES_ON_A_CARD = 64
_NEEDED = DEVICE_KINDS - {resources.NAMESPACES, resources.NODE_HEALTHS}
_UNLABELLED = "(none)"


@dataclass(frozen=True)
class Rack:
    name: str
    nodes: list[NodeGpus]
    free: float
    total: float
    continued: bool
    """It has the further nodes of a rack that is too large for one card."""


async def first_page(visit: Visit) -> Page:
    raise web.HTTPFound(visit.link("gangs" if visit.site.state.denied & _NEEDED else "gpus"))


async def gpu_map(visit: Visit) -> Page:
    visit.site.state.require(_NEEDED)
    return await visit.site.state.read(lambda snapshot: _map(visit, snapshot))


def _map(visit: Visit, snapshot: Snapshot) -> Page:
    nodes, labels = nodes_with_gpus(snapshot, visit.now), snapshot.inventory.pool_and_rack_labels()
    label = visit.get("by") or max(labels, key=lambda key: bool(re.search("rack|clique", key)), default="")

    def rack_of(node: NodeGpus) -> str:
        return node.labels.get(label) or _UNLABELLED

    found = [
        node
        for node in nodes
        if visit.allows("rack", rack_of(node))
        and (not visit.get("model") or visit.get("model") in node.models)
        and (not visit.get("queue") or visit.get("queue") in node.queues)
        and (not visit.get("q") or visit.finds(node.name, rack_of(node), *node.models, *node.holders))
    ]
    shown = [node for node in found if visit.allows("state", *node.amounts, *node.flags)]
    by_rack = defaultdict(list)
    for node in sorted(shown, key=lambda node: _natural(node.name)):
        by_rack[rack_of(node)].append(node)
    unread = visit.site.state.denied & {resources.NODE_HEALTHS, resources.RESERVATIONS}
    values = {
        "states": STATES,
        "totals": totals(found),
        "racks": [card for name in sorted(by_rack, key=_natural) for card in _cards(name, by_rack[name])],
        "node_count": len(nodes),
        "shown_count": len(shown),
        "dense": len(shown) > NAMED_NODES,
        "label": label,
        "labels": sorted({*labels, label} - {""}),
        "models": sorted({model for node in nodes for model in node.models}),
        "queues": sorted({queue for node in nodes for queue in node.queues}),
        "troubled": [group for group in snapshot.groups if is_stranded(group) or group.status.stall],
        "waiting": sum(group.status.phase is Phase.PENDING for group in snapshot.groups),
        "unread": sorted(kind.kind for kind in unread),
    }
    return Page("gpus.html", "GPUs", values)


def _cards(name: str, nodes: list[NodeGpus]) -> list[Rack]:
    amounts = totals(nodes)
    return [
        Rack(name, nodes[at : at + _NODES_ON_A_CARD], amounts["free"], sum(amounts.values()), at > 0)
        for at in range(0, len(nodes), _NODES_ON_A_CARD)
    ]


def _natural(name: str) -> str:
    """A sort key by which gpu-2 comes before gpu-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


async def node(visit: Visit) -> Page:
    visit.site.state.require(_NEEDED)
    return await visit.site.state.read(lambda snapshot: _node(visit, snapshot))


def _node(visit: Visit, snapshot: Snapshot) -> Page:
    name, index = visit.names["name"], snapshot.world.reservations
    if not (found := nodes_with_gpus(snapshot, visit.now, only=name)):
        raise NotFound(f"no node named {name} has GPUs")
    healths = (v.status for v in snapshot.values if isinstance(v, NodeHealth) and v.name == name)
    values = {
        "node": found[0],
        "groups": sorted(found[0].groups, key=lambda group: _natural(group.device)),
        "holder_of": holder_of,
        "health": next(healths, None),
        "reservations": [each for each in index.unended(visit.now) if name in index.nodes_of(each)],
    }
    return Page("node.html", name, values)
