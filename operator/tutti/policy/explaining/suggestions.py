"""The smallest changes that would let a gang start. Each is found by search, then put to the scheduler."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from tutti.fit.demand import Demand
from tutti.model import names
from tutti.model.devices import Slice
from tutti.model.gang_spec import Role
from tutti.model.phases import Phase
from tutti.model.quantity import format_quantity
from tutti.model.queue import NamespaceSelector, Queue, QueueState
from tutti.policy.explaining.census import Census
from tutti.policy.explaining.growth import Pattern, patterns
from tutti.policy.explaining.holders import Holder, ending
from tutti.policy.explaining.loosening import drop_selector, tolerate
from tutti.policy.explaining.trials import Change, Suggestion, Trials, changed, fewest, with_plan
from tutti.policy.scheduling.amounts import amounts_of
from tutti.policy.scheduling.requests.staged_fit import least_usage

# Bounds on the search, which keep `explain` quick in a large cluster.
MOST_SINGLE_ENDS, MOST_PRUNED, MOST_PATTERNS, MOST_NEW_NODES = 8, 32, 16, 1024
ALTERNATIVES = 2

_CORDON = "node.kubernetes.io/unschedulable"


def suggest(
    trials: Trials, demand: Demand | None, holders: Sequence[Holder], slices: Sequence[Slice]
) -> list[Suggestion]:
    """With no demand, its queue refuses the gang before its pods are looked at."""
    ideas = list(_open_queue(trials))
    if demand:
        ideas += [*_ends(trials, holders), *_lower_minimum(trials), *_looser_spec(trials)]
        ideas += [*_higher_limit(trials, demand), *tolerate(trials, demand), *drop_selector(trials, demand)]
        ideas += [*_uncordon(trials), *_more_nodes(trials, demand, slices)]
    outcomes = ((idea, trials.outcome(idea.change)) for idea in ideas)
    judged = [replace(idea, starts=seen.admission is not None, then=seen.wait) for idea, seen in outcomes]
    return sorted(judged, key=lambda idea: not idea.starts)


def _ends(trials: Trials, holders: Sequence[Holder]) -> Iterator[Suggestion]:
    def suffice(some: Sequence[Holder]) -> bool:
        return trials.helps(ending(trials.world, some))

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
            yield Suggestion("JobsEnd", facts, ending(trials.world, some))


def _with_spec(trials: Trials, **changes: object) -> Change:
    group = trials.gang.group
    spec = group.spec.model_copy(update=changes)
    return [(group, replace(group, spec=spec)), *with_plan(trials.gang, spec=spec)]


def _lower_minimum(trials: Trials) -> Iterator[Suggestion]:
    gang = trials.gang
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
        return _with_spec(trials, min_member=minimum, roles=roles or None)

    if less := fewest(size - others - 1, lambda n: trials.helps(lowered(size - n))):
        facts = {"minMember": size - less, "roleMinimums": roles_for(size - less)}
        yield Suggestion("LowerMinimum", facts, lowered(size - less))


def _looser_spec(trials: Trials) -> Iterator[Suggestion]:
    spec = trials.gang.spec
    if spec.topology and (label := spec.topology.required):
        change = _with_spec(trials, topology=spec.topology.model_copy(update={"required": None}))
        if trials.helps(change):
            yield Suggestion("LooserTopology", {"label": label}, change)
    if (
        trials.has_room
        and not spec.preemptible
        and trials.helps(change := _with_spec(trials, preemptible=True))
    ):
        yield Suggestion("Preemptible", {}, change)


def _with_queue(queue: Queue, **changes: object) -> Change:
    return [(queue, replace(queue, spec=queue.spec.model_copy(update=changes)))]


def _open_queue(trials: Trials) -> Iterator[Suggestion]:
    name = trials.gang.spec.queue
    queue = trials.world.queues.get(name)
    ideas = [
        Suggestion(
            "OtherQueue", {"queue": names.DEFAULT_QUEUE}, _with_spec(trials, queue=names.DEFAULT_QUEUE)
        )
    ]
    if queue:
        opened = _with_queue(queue, state=QueueState.OPEN)
        welcoming = _with_queue(queue, namespace_selector=NamespaceSelector())
        ideas = [
            Suggestion("OpenQueue", {"queue": name}, opened),
            Suggestion(
                "AdmitNamespace", {"queue": name, "namespace": trials.gang.group.namespace}, welcoming
            ),
        ]
    if not trials.has_room:
        yield from (idea for idea in ideas if trials.helps(idea.change))


def _higher_limit(trials: Trials, demand: Demand) -> Iterator[Suggestion]:
    world = trials.world
    queue = world.queues.get(trials.gang.spec.queue)
    if not trials.has_room or queue is None or not queue.spec.limit:
        return
    members = (gang for gang in world.gangs.values() if gang.spec.queue == queue.name)
    used = world.simulator.held([pod for gang in members for pod in gang.pods if pod.occupies])
    need, floor = least_usage(world.simulator, demand), amounts_of(trials.gang.spec.min_resources)
    raised = {
        name: format_quantity(used.get(name, 0) + asked)
        for name, limit in amounts_of(queue.spec.limit).items()
        if (asked := max(need.get(name, 0), floor.get(name, 0))) and used.get(name, 0) + asked > limit
    }
    if raised and trials.helps(change := _with_queue(queue, limit=queue.spec.limit | raised)):
        yield Suggestion("HigherLimit", {"queue": queue.name, "limit": raised}, change)


def _uncordon(trials: Trials) -> Iterator[Suggestion]:
    def opened(some: Sequence[str]) -> Change:
        nodes = [trials.world.simulator.nodes[name] for name in some]
        return [
            (n, replace(n, cordoned=False, taints=tuple(t for t in n.taints if t.key != _CORDON)))
            for n in nodes
        ]

    cordoned = sorted(name for name, node in trials.world.simulator.nodes.items() if node.cordoned)
    if count := fewest(len(cordoned), lambda n: trials.helps(opened(cordoned[:n]))):
        needed = cordoned[:count]
        for name in needed[-2::-1][:MOST_PRUNED]:
            if trials.helps(opened(rest := [other for other in needed if other != name])):
                needed = rest
        yield Suggestion("Uncordon", {"nodes": needed}, opened(needed))


def _more_nodes(trials: Trials, demand: Demand, slices: Sequence[Slice]) -> Iterator[Suggestion]:
    simulator = trials.world.simulator
    usable = (
        each
        for each in patterns(simulator.nodes, slices, demand)[:MOST_PATTERNS]
        if _takes_a_pod(trials, demand, each)
    )
    found = [(count, pattern) for pattern in usable if (count := _nodes_needed(trials, demand, pattern))]
    models = Census(trials.world, slices, {}).by_model() if found else []
    wants_devices = any("/" in name for name in simulator.asked(demand.pods))
    by_model: dict[tuple[str, ...], Suggestion] = {}
    for count, pattern in sorted(found, key=lambda pair: pair[0]):
        gpus = {
            tally.lots[0].model or tally.lots[0].source: round(count * total, 2)
            for tally in models
            if (total := sum(lot.total for lot in tally.lots if lot.node == pattern.node.name))
        }
        label = demand.required_topology
        facts = {
            "nodes": count,
            "like": pattern.node.name,
            "gpus": gpus if wants_devices else {},
        }
        facts["within"] = f"{label}={pattern.node.labels.get(label, '')}" if label else None
        by_model.setdefault(tuple(sorted(gpus)), Suggestion("MoreNodes", facts, pattern.copies(count)))
    yield from islice(by_model.values(), ALTERNATIVES)


def _takes_a_pod(trials: Trials, demand: Demand, pattern: Pattern) -> bool:
    one = Demand(demand.pods, 1, pool=demand.pool, only_nodes=frozenset({pattern.name(0)}))
    with changed(trials.world, pattern.copies(1)):
        return trials.world.simulator.fits(one) is True


def _nodes_needed(trials: Trials, demand: Demand, pattern: Pattern) -> int | None:
    return fewest(min(demand.minimum, MOST_NEW_NODES), lambda count: trials.helps(pattern.copies(count)))
