"""A queue with borrowing windows may pass its guarantee only with gangs that will be gone when they close.

Those are gangs that can still be evicted in time, with notice, and gangs whose maxRuntime ends by then.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tutti.model.phases import Reason
from tutti.model.quantity import format_quantity
from tutti.model.raw import format_time
from tutti.model.selectors import LabelSelector, NodeSelector, NodeTerm
from tutti.policy.scheduling.amounts import Amounts, describe, is_flavor_key, main_resources, total
from tutti.policy.scheduling.checks.base import AssignmentCheck, NodeRestriction, Proposal, UsageLimit
from tutti.policy.scheduling.checks.flavors import off_flavor, outside_unaffordable_flavors
from tutti.policy.scheduling.context import CycleContext, Exclusion
from tutti.policy.scheduling.queued_gang import Rejection, worst
from tutti.policy.scheduling.quota.limits import part_of
from tutti.policy.scheduling.quota.windows import borrowed, is_off_flavor
from tutti.policy.scheduling.requests.endings import limited_to, notice_due
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.verdicts import Wait


class Outlook(NamedTuple):
    """When a gang may borrow, by the windows of all the levels in which it would."""

    queues: tuple[str, ...]
    overlap: bool
    """False if those windows are never all open."""
    is_open: bool
    opens_at: float | None
    """When they next open for long enough. None if they never do."""

    def why_not(self, request: Request) -> str:
        shared = f"the borrowing windows of queues {' and '.join(self.queues)}"
        if not self.overlap:
            return f"It may borrow only where {shared} overlap, and they do not."
        if self.opens_at is None and request.unreclaimable:
            who = "a preemptible gang" if request.queue.spec.reclaimable else "a gang of a reclaimable queue"
            return f"Only {who} may borrow in its windows, or one whose maxRuntime ends before they close."
        if self.opens_at is None:
            return "Its borrowing windows are too short for the notice that the gang would get."
        at = format_time(self.opens_at)
        if self.is_open:
            return f"The open borrowing window closes too soon, and the next opens at {at}."
        if self.queues[1:]:
            return f"It may borrow only where {shared} overlap, which is next at {at}."
        return f"It may borrow only in a window, and the next opens at {at}."


class WindowExcess(NamedTuple):
    queue: str
    resource: str
    asked: int
    left: int
    guaranteed: int
    omits_preemptible: bool
    """True if `left` is more than the Queue shows, as gangs that can be evicted in time do not count."""
    outlook: Outlook

    @property
    def ever(self) -> bool:
        return self.asked <= self.guaranteed

    def wait(self, request: Request) -> Wait:
        left, most = format_quantity(max(0, self.left)), format_quantity(self.guaranteed)
        has = f"has {left} left of its guarantee of {most}" if self.guaranteed else "is guaranteed none"
        if self.guaranteed and self.omits_preemptible:
            has += ", not counting its preemptible gangs"
        message = f"It needs {describe(self.resource, self.asked)}, and queue {self.queue} {has}. "
        message += self.outlook.why_not(request)
        if self.ever:
            message += " It needs no window once enough of that queue's pods end."
        message += part_of(request.queue, self.queue)
        return Wait(Reason.QUOTA_EXCEEDED, message, until=self.outlook.opens_at)


class BorrowingWindowsCheck(UsageLimit, NodeRestriction, AssignmentCheck):
    def is_configured(self, context: CycleContext) -> bool:
        return bool(context.configs.levels.with_windows)

    def excess(self, context: CycleContext, request: Request, usage: Amounts) -> WindowExcess | None:
        if not request.queue.has_windows:
            return None
        return worst(_excesses(context, request, usage, context.now))

    def applies_to(self, context: CycleContext, request: Request) -> bool:
        return request.queue.has_windows and any(level.guaranteed_flavors for level in request.queue.levels)

    def exclusion(
        self, context: CycleContext, request: Request, assignment: GangAssignment
    ) -> Exclusion | None:
        if not self.applies_to(context, request):
            return None
        simulator = context.world.simulator
        for level, _ in _closed_levels(context, request, context.now):
            if is_off_flavor(level, assignment.usage):
                allowed = frozenset[str]().union(
                    *(simulator.nodes_in(dict(f)) for f in level.guaranteed_flavors)
                )
                if not assignment.nodes <= allowed:
                    wait = _only_off_flavor(context, request, level, assignment.usage)
                    return Exclusion(frozenset(simulator.nodes) - allowed, wait)
        excesses = _excesses(context, request, assignment.usage, context.now)
        return off_flavor(context, request, assignment, excesses)

    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        """Nobody is evicted for a borrower whose window closes too soon after the victims have gone."""
        request, usage = proposal.request, proposal.assignment.usage
        if not (proposal.victims and request.queue.has_windows):
            return None
        start = proposal.worthwhile_from(context.now)
        if excess := worst(_excesses(context, request, usage, start)):
            return Rejection(excess.wait(request))
        off = (level for level, _ in _closed_levels(context, request, start) if is_off_flavor(level, usage))
        return next((Rejection(_only_off_flavor(context, request, x, usage)) for x in off), None)

    def for_new_nodes(self, context: CycleContext, request: Request, need: Amounts) -> Iterator[NodeSelector]:
        if not self.applies_to(context, request):
            return
        for level, _ in _closed_levels(context, request, context.now):
            if is_off_flavor(level, need):
                flavors = (LabelSelector.of(dict(each)) for each in sorted(level.guaranteed_flavors))
                yield NodeSelector(tuple(NodeTerm(each.requirements) for each in flavors))
        excesses = partial(_excesses, context, request, start=context.now)
        yield from outside_unaffordable_flavors(context, need, excesses)


def _excesses(
    context: CycleContext, request: Request, usage: Amounts, start: float
) -> Iterator[WindowExcess]:
    for level, held in _closed_levels(context, request, start):
        need = context.queue_usage.added_by(request, usage)
        for name in sorted(borrowed(level, total([held, need]), need), key=main_resources(need).count)[::-1]:
            most = level.promised.get(name, 0)
            left = most - held.get(name, 0)
            omits_preemptible = held.get(name, 0) < context.queue_usage.used[level.name].get(name, 0)
            outlook = _outlook(context, request, need, is_placed=any(map(is_flavor_key, need)))
            yield WindowExcess(level.queue, name, need[name], left, most, omits_preemptible, outlook)


def _closed_levels(context: CycleContext, request: Request, start: float) -> Iterator[tuple[Level, Amounts]]:
    """The levels in which the gang may not borrow at `start`, each with what counts on its guarantee."""
    usage, now = context.queue_usage, context.now
    for level in request.queue.levels if request.purpose >= Purpose.START else ():
        closes = context.windows.open_until(level, now)
        if level.windows and not _is_gone_by(request, start, closes):
            # Other borrowers can still be evicted in time, and leave the guarantee to this gang.
            is_early = start < notice_due(request.gang, request.queue, closes)
            yield level, (usage.unreclaimable if is_early else usage.used)[level.name]


def _is_gone_by(request: Request, start: float, closes: float) -> bool:
    """Whether the gang, if it starts then, has ended or can be evicted by the time that a window closes."""
    if limited_to(request.gang, request.queue, start) <= closes:
        return True
    if request.unreclaimable:
        return False
    is_short = request.duration is not None and start + request.duration <= closes
    return is_short or start < notice_due(request.gang, request.queue, closes)


def _outlook(context: CycleContext, request: Request, need: Amounts, *, is_placed: bool) -> Outlook:
    """`is_placed` says that the flavors of `need` are known, so that it can lie outside a guaranteed one."""
    used, now = context.queue_usage.used, context.now
    levels = [
        level
        for level in request.queue.levels
        if level.windows
        and (
            borrowed(level, total([used[level.name], need]), need)
            or (is_placed and is_off_flavor(level, need))
        )
    ]
    spans = context.windows.shared_spans(levels)
    usable = (span.start for span in spans if span.start > now and _is_gone_by(request, *span))
    is_open = any(span.start <= now for span in spans)
    return Outlook(tuple(level.queue for level in levels), bool(spans), is_open, next(usable, None))


def _only_off_flavor(context: CycleContext, request: Request, level: Level, usage: Amounts) -> Wait:
    outlook = _outlook(context, request, usage, is_placed=True)
    message = (
        f"It fits only outside the flavors that queue {level.queue} is guaranteed. "
        f"{outlook.why_not(request)}{part_of(request.queue, level.queue)}"
    )
    return Wait(Reason.QUOTA_EXCEEDED, message, until=outlook.opens_at)
