"""The smallest changes that would let a gang start. Each is found by search, then put to the scheduler."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from tutti.fit.demand import Demand
from tutti.model.devices import Slice
from tutti.model.gang_spec import DeviceModels, Role
from tutti.model.phases import Phase, Reason
from tutti.model.updates import updated
from tutti.policy.explaining.extra_nodes import NodeTemplate, node_templates
from tutti.policy.explaining.gpu_inventory import GpuInventory
from tutti.policy.explaining.higher_priority import priority_grant
from tutti.policy.explaining.holders import Holder, ending
from tutti.policy.explaining.pod_constraints import drop_selector, tolerate
from tutti.policy.explaining.queue_changes import QueueChanges
from tutti.policy.explaining.reservations import lift_reservations
from tutti.policy.explaining.what_if import Change, Suggestion, WhatIf, changed, fewest, with_spec
from tutti.policy.verdicts import Wait

# Bounds on the search, which keep `explain` quick in a large cluster.
MOST_SINGLE_ENDS, MOST_PRUNED, MOST_TEMPLATES, MOST_NEW_NODES = 8, 32, 16, 1024
ALTERNATIVES = 2

_CORDON = "node.kubernetes.io/unschedulable"


def suggest(
    what_if: WhatIf,
    wait: Wait | None,
    demand: Demand | None,
    holders: Sequence[Holder],
    slices: Sequence[Slice],
) -> list[Suggestion]:
    """Changes that would help the gang, those that would start it first.

    `demand` is None if the gang's queue refuses it before its pods are looked at.
    """
    queues = QueueChanges(what_if)
    suggestions = list(queues.access())
    if wait and wait.reason is Reason.RESERVED:
        suggestions += lift_reservations(what_if)
    if demand:
        suggestions += [*_jobs_ending(what_if, holders), *_lower_minimum(what_if), *_looser_spec(what_if)]
        suggestions += [
            *queues.quota(),
            *priority_grant(what_if),
            *tolerate(what_if, demand),
            *drop_selector(what_if, demand),
        ]
        suggestions += [*_uncordon(what_if), *_more_nodes(what_if, demand, slices)]
    outcomes = ((suggestion, what_if.outcome(suggestion.change)) for suggestion in suggestions)
    judged = [
        replace(suggestion, starts=seen.admission is not None, then=seen.wait)
        for suggestion, seen in outcomes
    ]
    return sorted(judged, key=lambda suggestion: not suggestion.starts)


def _jobs_ending(what_if: WhatIf, holders: Sequence[Holder]) -> Iterator[Suggestion]:
    def suffice(some: Sequence[Holder]) -> bool:
        return what_if.helps(ending(what_if.world, some))

    def end_of(some: Sequence[Holder]) -> float:
        return max(holder.ends_at or math.inf for holder in some)

    # Sorting is stable, so those with no known end stay largest first. Services come last.
    soonest = sorted(holders, key=lambda h: (end_of([h]), all(pod.endless for pod in h.pods)))
    count = fewest(len(soonest), lambda n: suffice(soonest[:n]))
    if count is None:
        return
    needed = soonest[:count]
    for holder in needed[-2::-1][:MOST_PRUNED]:
        if suffice(rest := [other for other in needed if other is not holder]):
            needed = rest
    singles = ([h] for h in holders[:MOST_SINGLE_ENDS] if [h] != needed and suffice([h]))
    choices = sorted([needed, *islice(singles, ALTERNATIVES)], key=lambda some: (end_of(some), len(some)))
    for index, some in enumerate(choices[:ALTERNATIVES]):
        if index == 0 or len(some) == 1:
            at = end_of(some) if math.isfinite(end_of(some)) else None
            facts = {"jobs": [holder.key for holder in some], "expectedAt": at}
            yield Suggestion("JobsEnd", facts, ending(what_if.world, some))


def _lower_minimum(what_if: WhatIf) -> Iterator[Suggestion]:
    gang = what_if.gang
    if gang.status.phase is not Phase.PENDING:
        return
    sizes = {role.name: role.count for role in gang.roles} or Counter(pod.role for pod in gang.live)
    # A role of one pod, such as a launcher, is never what a job can do without.
    floors = {role: 1 for role, size in sizes.items() if role and size == 1 < len(sizes)} | gang.role_minimums
    size = max(gang.spec.min_member, sum(floors.values()))
    largest = max(sizes, key=sizes.__getitem__, default="")
    others = sum(count for role, count in floors.items() if role != largest)

    def roles_for(minimum: int) -> dict[str, int]:
        return {role: min(n, minimum - others) if role == largest else n for role, n in floors.items()}

    def lowered(minimum: int) -> Change:
        roles = tuple(Role(name=role, min_member=count) for role, count in roles_for(minimum).items())
        return with_spec(what_if.gang, updated(gang.spec, min_member=minimum, roles=roles or None))

    if less := fewest(size - others - 1, lambda n: what_if.helps(lowered(size - n))):
        facts = {"minMember": size - less, "roleMinimums": roles_for(size - less)}
        yield Suggestion("LowerMinimum", facts, lowered(size - less))


def _looser_spec(what_if: WhatIf) -> Iterator[Suggestion]:
    spec = what_if.gang.spec
    if spec.topology and (label := spec.topology.required):
        change = with_spec(what_if.gang, updated(spec, topology=updated(spec.topology, required=None)))
        if what_if.helps(change):
            yield Suggestion("LooserTopology", {"label": label}, change)
    yield from _smaller_segments(what_if)
    if spec.device_models is DeviceModels.SAME:
        change = with_spec(what_if.gang, updated(spec, device_models=DeviceModels.PREFER_SAME))
        if what_if.helps(change):
            yield Suggestion("MixedModels", {}, change)
    if (
        what_if.has_room
        and not spec.preemptible
        and what_if.helps(change := with_spec(what_if.gang, updated(spec, preemptible=True)))
    ):
        yield Suggestion("Preemptible", {}, change)


def _smaller_segments(what_if: WhatIf) -> Iterator[Suggestion]:
    """The largest size that helps, among those that divide the present one and so also the gang's."""
    spec = what_if.gang.spec
    if spec.topology is None or (segment := spec.topology.segment) is None:
        return
    sizes = [size for size in range(segment.size // 2, 1, -1) if not segment.size % size]
    for smaller in (*(updated(segment, size=size) for size in sizes), None):
        change = with_spec(what_if.gang, updated(spec, topology=updated(spec.topology, segment=smaller)))
        if what_if.helps(change):
            facts = {"label": segment.label} | ({"size": smaller.size} if smaller else {})
            yield Suggestion("SmallerSegments" if smaller else "NoSegments", facts, change)
            return


def _uncordon(what_if: WhatIf) -> Iterator[Suggestion]:
    def opened(some: Sequence[str]) -> Change:
        nodes = [what_if.world.simulator.nodes[name] for name in some]
        return [
            (n, replace(n, cordoned=False, taints=tuple(t for t in n.taints if t.key != _CORDON)))
            for n in nodes
        ]

    cordoned = sorted(name for name, node in what_if.world.simulator.nodes.items() if node.cordoned)
    if count := fewest(len(cordoned), lambda n: what_if.helps(opened(cordoned[:n]))):
        needed = cordoned[:count]
        for name in needed[-2::-1][:MOST_PRUNED]:
            if what_if.helps(opened(rest := [other for other in needed if other != name])):
                needed = rest
        yield Suggestion("Uncordon", {"nodes": needed}, opened(needed))


def _more_nodes(what_if: WhatIf, demand: Demand, slices: Sequence[Slice]) -> Iterator[Suggestion]:
    simulator = what_if.world.simulator
    usable = (
        each
        for each in node_templates(simulator.nodes, slices, demand)[:MOST_TEMPLATES]
        if _takes_a_pod(what_if, demand, each)
    )
    found = [(count, template) for template in usable if (count := _nodes_needed(what_if, demand, template))]
    models = GpuInventory(what_if.world, slices).by_model() if found else []
    wants_devices = any("/" in name for name in simulator.asked(demand.pods))
    by_model: dict[tuple[str, ...], Suggestion] = {}
    for count, template in sorted(found, key=lambda pair: pair[0]):
        gpus = {
            totals.groups[0].model or totals.groups[0].source: round(count * total, 2)
            for totals in models
            if (total := sum(group.total for group in totals.groups if group.node == template.node.name))
        }
        label = demand.segment_topology or demand.required_topology
        facts = {
            "nodes": count,
            "like": template.node.name,
            "gpus": gpus if wants_devices else {},
        }
        facts["within"] = f"{label}={template.node.labels.get(label, '')}" if label else None
        by_model.setdefault(tuple(sorted(gpus)), Suggestion("MoreNodes", facts, template.copies(count)))
    yield from islice(by_model.values(), ALTERNATIVES)


def _takes_a_pod(what_if: WhatIf, demand: Demand, template: NodeTemplate) -> bool:
    one = Demand(demand.pods, 1, pool=demand.pool, only_nodes=frozenset({template.name(0)}))
    with changed(what_if.world, template.copies(1)):
        return what_if.world.simulator.fits(one) is True


def _nodes_needed(what_if: WhatIf, demand: Demand, template: NodeTemplate) -> int | None:
    return fewest(min(demand.minimum, MOST_NEW_NODES), lambda count: what_if.helps(template.copies(count)))
