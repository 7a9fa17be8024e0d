"""The tree of queues, each with its use against its guarantee, limit and budget."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tutti.cli.ui.state import Snapshot
from tutti.cli.ui.visit import Page, Visit
from tutti.model.local_time import budget_period
from tutti.model.phases import ACTIVE, Phase
from tutti.model.quantity import format_quantity
from tutti.model.queue import EvictionMode, Queue, QueueSpec, QueueState
from tutti.model.queue_rules import Budget
from tutti.model.resources import QUEUES
from tutti.policy.scheduling.amounts import (
    amounts_of,
    flavor_key,
    label,
    main_resources,
    pool_of,
    without_flavors,
)
from tutti.policy.scheduling.quota.gpu_time import counted_up_to
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import QueueConfigs

_WHOLE_DAY = (("00:00", "00:00"), ("00:00", "24:00"))
SHOWN = {"waiting": "Has waiting gangs", "borrowing": "Borrows", "problem": "Has a problem"}


@dataclass(frozen=True)
class Use:
    """A queue's use of one resource, in milli-units."""

    resource: str
    used: int
    guaranteed: int | None
    limit: int | None

    @property
    def borrowed(self) -> int:
        return 0 if self.guaranteed is None else max(0, self.used - self.guaranteed)

    @property
    def largest(self) -> int:
        return max(self.used, self.guaranteed or 0, self.limit or 0, 1)


@dataclass(frozen=True)
class Spending:
    budget: Budget
    gpu_hours: float | None
    """None until the operator has counted."""
    renewed_at: float


@dataclass(frozen=True)
class Row:
    path: tuple[str, ...]
    """From the top of the tree to the queue."""
    running: int
    waiting: int
    uses: list[Use]
    spending: Spending | None = None
    settings: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    @property
    def marks(self) -> list[str]:
        holds = (self.waiting, any(use.borrowed for use in self.uses), self.problems)
        return [mark for mark, is_so in zip(SHOWN, holds, strict=True) if is_so]


async def tree(visit: Visit) -> Page:
    visit.site.state.require([QUEUES])
    rows = await visit.site.state.read(lambda snapshot: _rows(snapshot, visit.now))
    found = [row for row in rows if visit.finds(*row.path) and visit.allows("show", *row.marks)]
    # A queue is shown under its ancestors, whether or not they match.
    kept = {name for row in found for name in row.path}
    shown = sorted((row for row in rows if row.path[-1] in kept), key=lambda row: row.path)
    return Page("queues.html", "Queues", {"rows": shown, "shown": SHOWN, "quantity": format_quantity})


def _rows(snapshot: Snapshot, now: float) -> list[Row]:
    configs, stored = QueueConfigs(snapshot.world), snapshot.world.queues
    rows = [
        _row(queue, configs.queues[name].spec, configs.queues[name].path, configs.levels.by_name[name], now)
        for name, queue in stored.items()
    ]
    return [*rows, *_without_queue(snapshot, stored)]


def _row(queue: Queue, spec: QueueSpec, path: tuple[str, ...], level: Level, now: float) -> Row:
    status, spending = queue.status, None
    if level.budget:
        count = status.gpu_time and counted_up_to(status.gpu_time, level.budget, 0, now)
        spending = Spending(
            level.budget, count.spent_gpu_hours if count else None, budget_period(level.budget, now).end
        )
    problems = tuple(each.message for each in status.conditions if each.status == "False" and each.message)
    uses = list(_uses(queue, level))
    return Row(path[::-1], status.running, status.pending, uses, spending, tuple(_settings(spec)), problems)


def _uses(queue: Queue, level: Level) -> Iterator[Use]:
    used = amounts_of(queue.status.used)
    bounded = without_flavors({**level.promised, **level.limit})
    for name in sorted({*bounded, *main_resources(used)}, key=lambda name: ("/" not in name, name)):
        yield Use(label(name), used.get(name, 0), level.promised.get(name), level.limit.get(name))
    on_flavors = {flavor.name: amounts_of(flavor.used) for flavor in queue.status.flavors or ()}
    for flavor in queue.spec.flavors or ():
        for name in sorted({*(flavor.guaranteed or ()), *(flavor.limit or ())}):
            key, there = flavor_key(name, pool_of(flavor.node_selector)), on_flavors.get(flavor.name, {})
            title = f"{label(name)} on {flavor.name}"
            yield Use(title, there.get(name, 0), level.guaranteed.get(key), level.limit.get(key))


def _settings(spec: QueueSpec) -> Iterator[str]:
    if spec.state is QueueState.CLOSED:
        yield "Closed"
    if spec.weight != 1:
        yield f"Weight {spec.weight}"
    if spec.eviction_mode is not EvictionMode.AUTOMATIC:
        yield f"Evictions: {spec.eviction_mode}"
    for window in spec.borrowing_windows or ():
        days = f" on {', '.join(window.days)}" if window.days else ""
        hours = "all day" if (window.from_, window.to) in _WHOLE_DAY else f"{window.from_} to {window.to}"
        yield f"Borrows {hours}{days} ({window.time_zone})"


def _without_queue(snapshot: Snapshot, stored: Mapping[str, Queue]) -> Iterator[Row]:
    """The implied default queue and other schedulers' queues have no status, so their gangs are counted."""
    running, waiting, gpus = Counter[str](), Counter[str](), defaultdict[str, float](float)
    for group in snapshot.groups:
        name, phase = group.queue, group.status.phase
        if name not in stored and (phase in ACTIVE or phase is Phase.PENDING):
            (running if phase in ACTIVE else waiting)[name] += 1
            gpus[name] += group.status.usage.gpus
    for name, held in gpus.items():
        uses = [Use("GPUs", round(held * 1000), None, None)]
        yield Row((name,), running[name], waiting[name], uses, settings=("No Queue has this name",))
