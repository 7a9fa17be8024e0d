"""Gives notice ahead of each deadline, evicts when it ends, and withdraws what is no longer wanted."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from tutti.model.gang import Gang
from tutti.model.gang_status import Notice
from tutti.model.phases import ACTIVE
from tutti.model.queue import EvictionMode
from tutti.model.updates import updated
from tutti.policy.lifecycle.notices import end_of_notice, has_saved, pods_under
from tutti.policy.lifecycle.releasing import CONTROLLER_SECONDS
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.deadlines import registry
from tutti.policy.scheduling.deadlines.base import Deadline
from tutti.policy.scheduling.deadlines.victims import Budgets, as_surplus, may_be_evicted
from tutti.policy.scheduling.queued_gang import Versions
from tutti.policy.scheduling.quota.holders import is_ending
from tutti.policy.scheduling.requests.endings import MAX_TERMINATION_SECONDS, notice_seconds, stopping_seconds
from tutti.policy.scheduling.requests.eviction_modes import is_allowed
from tutti.policy.scheduling.requests.queue_config import QueueConfigs, expected_end
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.world import World

# An eviction that needs approval is proposed this long before its notice is due.
PROPOSAL_SECONDS = 3600.0


class DeadlineEvictions:
    """Outlives the cycles, and is reviewed whether or not any gang waits."""

    def __init__(self, world: World, verdicts: VerdictThrottle, new_id: Callable[[], str]) -> None:
        self._world, self._verdicts, self._new_id = world, verdicts, new_id
        self._sources = [source() for source in registry.SOURCES]
        self._notices: dict[str, Notice] = {
            uid: notice
            for uid, gang in world.gangs.items()
            if (notice := gang.status.notice) and not notice.for_uid
        }
        self._evicting: set[str] = set()
        self._seen: Versions | None = None
        self._reviewed_at = -math.inf
        self.due_at = math.inf
        """When `review` is to be called next."""

    def observe(self, changed: set[str], versions: Versions, now: float) -> None:
        """Bring the next review forward, if anything has changed that could alter it."""
        if not self._notices.keys().isdisjoint(changed):
            self.due_at = now
        if versions != self._seen and (
            self._notices or any(source.is_configured(self._world) for source in self._sources)
        ):
            # An eviction that is under way must rest on the latest view.
            pause = 0 if self._evicting else tuning.DEADLINE_REVIEW_SECONDS
            self.due_at = min(self.due_at, max(now, self._reviewed_at + pause))
        self._seen = versions

    def review(self, context: CycleContext) -> None:
        """`context` is made for this call, as its `wake_at` becomes the time of the next."""
        earlier, notices = self._notices, dict[str, Notice]()
        self.due_at = context.now + tuning.ERROR_RETRY_SECONDS  # if this raises
        budgets = Budgets(self._world.disruption_budgets.values())
        by_gang = self._deadlines(context)
        # A gang that has notice keeps its part of a disruption budget.
        for uid in sorted(by_gang, key=lambda uid: (uid not in earlier, by_gang[uid][0].gone_by, uid)):
            if notice := self._notice(context, by_gang[uid], earlier.get(uid), budgets):
                notices[uid] = notice
        self._notices = notices
        self._evicting = {
            uid for uid, notice in notices.items() if _has_expired(context, by_gang[uid][0], notice)
        }
        for uid, notice in notices.items():
            self._verdicts.set_deadline_notice(uid, notice, evict=uid in self._evicting)
        for uid in (earlier.keys() - self._notices.keys()) & self._world.gangs.keys():
            self._verdicts.set_deadline_notice(uid, None)
        self._reviewed_at = context.now
        self.due_at = math.inf if context.wake_at is None else context.wake_at

    def _deadlines(self, context: CycleContext) -> dict[str, list[Deadline]]:
        """By gang UID, the earliest first: the deadlines that are near enough for a notice to be due."""
        lead = PROPOSAL_SECONDS + longest_eviction(context.configs)
        # The further second keeps a deadline from lying just beyond the horizon when its time comes.
        horizon, found = context.now + lead + 1, list[Deadline]()
        for source in self._sources:
            if source.is_configured(self._world):
                found += source.deadlines(context, horizon)
                context.wake(source.next_after(context, horizon) - lead)
        by_gang = defaultdict[str, list[Deadline]](list)
        for deadline in sorted(found, key=lambda each: (each.gone_by, each.rule)):
            by_gang[deadline.gang.uid].append(deadline)
        return by_gang

    def _notice(
        self, context: CycleContext, deadlines: Sequence[Deadline], old: Notice | None, budgets: Budgets
    ) -> Notice | None:
        """The gang's notice. None if it is too early for one, or the gang may not be evicted."""
        first, now = deadlines[0], context.now
        gang, queue = first.gang, context.configs.queue_of(first.gang)
        mode, seconds = queue.spec.eviction_mode, notice_seconds(queue)
        if not may_be_evicted(gang, queue):
            return None
        if gang.status.phase not in ACTIVE or is_ending(gang):
            return None
        if old and old.id == gang.status.handled_eviction:
            if pods_under(old, gang.placed):
                return old
            old = None
        leave_at = _leave_at(gang, first.gone_by)
        shown_at = leave_at - seconds
        if mode is EvictionMode.APPROVAL:
            shown_at = _proposed_at(gang, first.gone_by, shown_at)
        # A notice that runs is not withdrawn merely because the queue's notice has been shortened.
        if now < shown_at and not (old and old.evict_at and leave_at <= old.evict_at):
            context.wake(shown_at)
            return None
        # Deadlines that follow too closely for a notice of their own share this one.
        together = [each for each in deadlines if each.gone_by <= max(first.gone_by, now) + seconds]
        surplus = as_surplus(
            self._world, gang, (pod for each in together for pod in each.pods or gang.placed)
        )
        names = tuple(sorted(pod.name for pod in surplus)) if surplus else None
        if not (old and old.cause is first.cause and _covers(old, names)):
            old = Notice(id=self._new_id(), cause=first.cause, for_gang="", for_uid="", since=now)
        notice = updated(old, pods=names, rule=first.rule, queue_generation=queue.generation)
        if budgets.take(pods_under(notice, gang.placed)):
            return None
        if not is_allowed(queue, gang, notice.id):
            return updated(notice, notified_at=None, evict_at=None)
        if notice.evict_at is None or notice.evict_at < leave_at or now < (notice.notified_at or now):
            begins = max(now, leave_at - seconds)
            notice = updated(notice, notified_at=begins, evict_at=max(leave_at, begins + seconds))
        return notice


def _leave_at(gang: Gang, gone_by: float) -> float:
    """When to evict the gang. One that should end by itself just in time is left to do so."""
    leave_at, ends = gone_by - stopping_seconds(gang.placed), expected_end(gang)
    return math.floor(ends + 1 if ends is not None and leave_at <= ends <= gone_by else leave_at)


def _proposed_at(gang: Gang, gone_by: float, notice_at: float) -> float:
    """When to ask for approval. Nobody is asked early about a gang that should end in time."""
    ends = expected_end(gang)
    overdue_at = ends if ends is not None and ends <= gone_by else -math.inf
    return min(notice_at, max(overdue_at, notice_at - PROPOSAL_SECONDS))


def longest_eviction(configs: QueueConfigs) -> float:
    """The most seconds from any gang's notice until it is gone."""
    return max(map(notice_seconds, configs.queues.values())) + CONTROLLER_SECONDS + MAX_TERMINATION_SECONDS


def _covers(notice: Notice, names: tuple[str, ...] | None) -> bool:
    return notice.pods is None or (names is not None and set(names) <= set(notice.pods))


def _has_expired(context: CycleContext, deadline: Deadline, notice: Notice) -> bool:
    """A notice runs only once it is stored, so that a crash cannot hide it."""
    gang, stored = deadline.gang, deadline.gang.status.notice
    if stored is None or stored.id != notice.id or stored.evict_at is None:
        return False
    if notice.notified_at is None or notice.evict_at is None:
        return False
    saved = has_saved(gang, notice.notified_at)
    ends = end_of_notice(context.world.outages, notice.notified_at, notice.evict_at, saved=saved)
    if context.now < (ends := max(ends, _leave_at(gang, deadline.gone_by))):
        context.wake(ends)
    return context.now >= ends
