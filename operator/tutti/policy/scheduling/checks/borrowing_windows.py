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
from tutti.policy.scheduling.amounts import Amounts, describe, main_resources, total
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


class WindowExcess(NamedTuple):
    queue: str
    resource: str
    asked: int
    left: int
    guaranteed: int
    is_open: bool
    opens_at: float | None
    """When a window opens in which the gang may borrow. None if it is not to be had in any."""

    @property
    def ever(self) -> bool:
        return self.asked <= self.guaranteed

    def wait(self, request: Request) -> Wait:
        left, most = format_quantity(max(0, self.left)), format_quantity(self.guaranteed)
        has = f"has {left} left of its guarantee of {most}" if self.guaranteed else "is guaranteed none"
        message = f"It needs {describe(self.resource, self.asked)}, and queue {self.queue} {has}. "
        message += _why_not(request, self.is_open, self.opens_at)
        return Wait(Reason.QUOTA_EXCEEDED, message + part_of(request.queue, self.queue), until=self.opens_at)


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
                    wait = _only_off_flavor(context, request, level)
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
        return next((Rejection(_only_off_flavor(context, request, level)) for level in off), None)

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
            yield WindowExcess(level.queue, name, need[name], left, most, *_outlook(context, request, level))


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


def _outlook(context: CycleContext, request: Request, level: Level) -> tuple[bool, float | None]:
    """Whether a window of the level is open, and when the next one opens that the gang could use."""
    spans, now = context.windows.spans(level), context.now
    usable = (span.start for span in spans if span.start > now and _is_gone_by(request, *span))
    return context.windows.open_until(level, now) > now, next(usable, None)


def _why_not(request: Request, is_open: bool, opens_at: float | None) -> str:
    if opens_at is not None:
        now = "The open borrowing window closes too soon" if is_open else "It may borrow only in a window"
        return f"{now}, and the next opens at {format_time(opens_at)}."
    if request.unreclaimable:
        who = "a preemptible gang" if request.queue.spec.reclaimable else "a gang of a reclaimable queue"
        return f"Only {who} may borrow in its windows, or one whose maxRuntime ends before they close."
    return "Its borrowing windows are too short for the notice that the gang would get."


def _only_off_flavor(context: CycleContext, request: Request, level: Level) -> Wait:
    is_open, opens_at = _outlook(context, request, level)
    message = (
        f"It fits only outside the flavors that queue {level.queue} is guaranteed. "
        f"{_why_not(request, is_open, opens_at)}{part_of(request.queue, level.queue)}"
    )
    return Wait(Reason.QUOTA_EXCEEDED, message, until=opens_at)
