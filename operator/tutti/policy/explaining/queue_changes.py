"""The smallest changes to a gang's queue, or to its ancestors, that would lift the rule which holds it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from tutti.model import names
from tutti.model.duration import format_duration
from tutti.model.quantity import UNIT, format_quantity
from tutti.model.queue import NamespaceSelector, Queue, QueueSpec, QueueState
from tutti.model.queue_rules import Flavor
from tutti.model.raw import Json
from tutti.model.updates import updated
from tutti.policy.explaining.what_if import Change, Suggestion, WhatIf, fewest, with_spec
from tutti.policy.scheduling.amounts import (
    Amounts,
    amounts_of,
    beyond,
    flavor_key,
    pool_of,
    resource_of,
    total,
)
from tutti.policy.scheduling.forecast import queue_usage_of
from tutti.policy.scheduling.quota.gpu_time import counted_up_to
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.quota.windows import borrowed, is_off_flavor
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Request, request_of
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, assign

# A suggested budget lasts this long, as running gangs go on spending while the user makes the change.
_MARGIN_HOURS = 0.25


class QueueChanges:
    def __init__(self, what_if: WhatIf) -> None:
        self._what_if, self._world = what_if, what_if.world
        self._configs = QueueConfigs(self._world)
        path = self._configs.queue_of(what_if.gang).path
        self._queues = [self._world.queues[name] for name in path if name in self._world.queues]

    def access(self) -> Iterator[Suggestion]:
        """For a gang that its queue refuses before its pods are looked at."""
        what_if, namespace = self._what_if, self._what_if.gang.group.namespace
        usual = self._world.ordinary_pods.queue_of(namespace) or names.DEFAULT_QUEUE
        moved = with_spec(what_if.gang, updated(what_if.gang.spec, queue=usual))
        suggestions = [Suggestion("OtherQueue", {"queue": usual}, moved)]
        if self._queues:
            own = self._queues[0]
            closed = [queue for queue in self._queues if queue.spec.state is QueueState.CLOSED] or [own]
            opened = [_edit(queue, updated(queue.spec, state=QueueState.OPEN)) for queue in closed]
            any_namespace = [_edit(own, updated(own.spec, namespace_selector=NamespaceSelector()))]
            also = {"also": [{"queue": queue.name} for queue in closed[1:]]} if closed[1:] else {}
            suggestions = [
                Suggestion("OpenQueue", {"queue": closed[0].name, **also}, opened),
                Suggestion("AdmitNamespace", {"queue": own.name, "namespace": namespace}, any_namespace),
                Suggestion("NoParent", {"queue": own.name}, [_edit(own, updated(own.spec, parent=None))]),
            ]
        if not what_if.has_room:
            yield from (suggestion for suggestion in suggestions if what_if.helps(suggestion.change))

    def quota(self) -> Iterator[Suggestion]:
        """For a gang whose pods exist."""
        if self._what_if.has_room and self._queues:
            found = filter(None, (self._higher_limit(), self._higher_budget(), *self._around_windows()))
            tried = [(each, self._what_if.outcome(each.change)) for each in found]
            starting = [each for each, seen in tried if seen.admission]
            # Where several rules hold the gang, the one that its reason names is lifted first.
            wait = self._what_if.outcome([]).wait if tried and not starting else None
            yield from starting or (each for each, seen in tried if seen.wait != wait)
        yield from self._shorter_min_runtime()

    def _higher_limit(self) -> Suggestion | None:
        levels, used = self._configs.levels.by_name, self._usage.used
        over = {
            queue.name: beyond(
                {n: used[queue.name].get(n, 0) + self._need[n] for n in limit if n in self._need}, limit
            )
            for queue in self._queues
            if (limit := levels[queue.name].limit)
        }

        def raised(devices: int) -> Suggestion | None:
            """With each flavor's limit raised by at most so many, as the rest may fit elsewhere."""
            edits = (
                _raise(
                    queue, "limit", {n: min(by, devices * UNIT) if "@" in n else by for n, by in more.items()}
                )
                for queue in self._queues
                if (more := over.get(queue.name))
            )
            return _together("HigherLimit", list(edits))

        on_flavors = [by for more in over.values() for name, by in more.items() if name != resource_of(name)]
        most = math.ceil(max(on_flavors, default=0) / UNIT)
        least = fewest(most, lambda n: bool((s := raised(n)) and self._what_if.helps(s.change)))
        return raised(least or most)

    def _higher_budget(self) -> Suggestion | None:
        edits = []
        for queue in self._queues:
            budget, count = self._configs.queues[queue.name].spec.budget, queue.status.gpu_time
            if budget:
                spent = counted_up_to(count, budget, 0, self._what_if.now).spent_gpu_hours if count else 0
                if spent >= budget.gpu_hours:
                    soon = (count.gpus if count else 0) * _MARGIN_HOURS
                    more = updated(budget, gpu_hours=math.floor(spent + soon) + 1)
                    change = _edit(queue, updated(queue.spec, budget=more))
                    edits.append(([{"queue": queue.name, "gpuHours": more.gpu_hours}], change))
        return _together("HigherBudget", edits)

    def _around_windows(self) -> Iterator[Suggestion | None]:
        raised, lifted = [], []
        for queue in (queue for queue in self._queues if queue.spec.borrowing_windows):
            level, used = self._configs.levels.by_name[queue.name], self._usage.used[queue.name]
            if over := borrowed(level, total([used, self._need]), self._need):
                stated = amounts_of(queue.spec.guaranteed)
                unstated = {n: most for n, most in level.promised.items() if n in over and n not in stated}
                by = total([over, {n: most for n, most in unstated.items() if n == resource_of(n)}])
                raised.append(_raise(queue, "guaranteed", by))
            if over or is_off_flavor(level, self._need):
                lifted.append(
                    ([{"queue": queue.name}], _edit(queue, updated(queue.spec, borrowing_windows=None)))
                )
        yield _together("HigherGuarantee", raised)
        yield _together("NoBorrowingWindows", lifted)

    def _shorter_min_runtime(self) -> Iterator[Suggestion]:
        what_if, configs = self._what_if, self._configs
        protecting = [
            name for name, q in configs.queues.items() if q.min_runtime and self._usage.by_queue[name]
        ]
        if not protecting or what_if.outcome([]).evictions:
            return

        def shortened(queues: list[str], seconds: Callable[[float], float]) -> Change:
            stored = [self._world.queues[name] for name in queues]
            durations = [format_duration(seconds(configs.queues[name].min_runtime)) for name in queues]
            return [_edit(q, updated(q.spec, min_runtime=d)) for q, d in zip(stored, durations, strict=True)]

        victims = [
            self._world.gangs[uid] for uid in what_if.outcome(shortened(protecting, lambda _: 0)).evictions
        ]
        if queues := sorted({gang.spec.queue for gang in victims}.intersection(protecting)):
            youngest = max(gang.started_at or what_if.now for gang in victims if gang.spec.queue in queues)
            ran = max(0, what_if.now - youngest) // 60 * 60
            facts = {"queues": queues, "minRuntime": format_duration(ran)}
            yield Suggestion("ShorterMinRuntime", facts, shortened(queues, lambda own: min(own, ran)))

    @cached_property
    def _usage(self) -> QueueUsage:
        return queue_usage_of(self._world, self._configs)

    @cached_property
    def _need(self) -> Amounts:
        """What the gang's minimum would use if no quota held it."""
        request = request_of(self._world, self._configs, self._what_if.gang)
        if not isinstance(request, Request):
            return {}
        found = assign(self._world.simulator, request, maximum=request.demand.minimum)
        return self._usage.with_flavors(request, found).usage if isinstance(found, GangAssignment) else {}


_Edit = tuple[Queue, Queue]
_Quota = TypeVar("_Quota", QueueSpec, Flavor)


def _edit(queue: Queue, spec: QueueSpec) -> _Edit:
    return queue, replace(queue, spec=spec)


def _raise(queue: Queue, field: str, by: Amounts) -> tuple[list[Json], _Edit]:
    """Adds to the `limit` or `guaranteed` of a queue and its flavors. The facts give the new amounts."""

    def higher(old: Mapping[str, str] | None, more: Amounts) -> dict[str, str]:
        return {name: format_quantity(amounts_of(old).get(name, 0) + amount) for name, amount in more.items()}

    spec, facts, flavors = queue.spec, list[Json](), []
    if new := higher(getattr(spec, field), {n: more for n, more in by.items() if n == resource_of(n)}):
        spec = _with_amounts(spec, field, new)
        facts.append({"queue": queue.name, field: new})
    for flavor in spec.flavors or ():
        old, pool = getattr(flavor, field) or {}, pool_of(flavor.node_selector)
        new = higher(old, {name: by[key] for name in old if (key := flavor_key(name, pool)) in by})
        flavors.append(_with_amounts(flavor, field, new) if new else flavor)
        facts += [{"queue": queue.name, "flavor": flavor.name, field: new}] if new else []
    return facts, _edit(queue, updated(spec, flavors=tuple(flavors) or None))


def _with_amounts(quota: _Quota, field: str, amounts: dict[str, str]) -> _Quota:
    if field == "limit":
        return updated(quota, limit=(quota.limit or {}) | amounts)
    return updated(quota, guaranteed=(quota.guaranteed or {}) | amounts)


def _together(kind: str, edits: list[tuple[list[Json], _Edit]]) -> Suggestion | None:
    """One suggestion for all the edits. The facts of all but the first are under `also`."""
    facts = [each for some, _ in edits for each in some]
    if not facts:
        return None
    return Suggestion(
        kind, facts[0] | ({"also": facts[1:]} if facts[1:] else {}), [edit for _, edit in edits]
    )
