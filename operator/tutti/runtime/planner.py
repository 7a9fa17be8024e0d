"""One pass of planning, on a worker thread so that a hard search never delays a webhook or the Lease."""

import heapq
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import structlog

from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.phases import ACTIVE
from tutti.model.placement import Placement
from tutti.model.pods import Pod
from tutti.policy.lifecycle.lifecycle import Lifecycle
from tutti.policy.lifecycle.steps import Step
from tutti.policy.scheduling.scheduler import Scheduler
from tutti.policy.verdicts import Admission, Plan, Verdict, Wait
from tutti.policy.world import World
from tutti.runtime.settings import Settings

log = structlog.get_logger()

_AFTER_FAILURE_SECONDS = 5.0
_NO_VERDICT = Verdict()


class Repair(Enum):
    """What an interrupted admission needs."""

    UNDO = auto()
    CARRY_THROUGH = auto()


@dataclass
class Inbox:
    """What has happened since the last pass."""

    changes: list[tuple[object, object] | Callable[["Planner"], None]] = field(default_factory=list)
    """Changes to the cluster as (old, new), and the runtime's own, in order."""
    questions: list[Callable[["Planner"], None]] = field(default_factory=list)
    """Asked once the world is up to date."""


@dataclass
class Outcome:
    plan: Plan = field(default_factory=Plan)
    admissions: list[tuple[Admission, Gang]] = field(default_factory=list)
    """Each with the gang as it was planned for."""
    steps: list[tuple[Gang, Step]] = field(default_factory=list)
    repairs: list[tuple[Repair, Gang, Placement]] = field(default_factory=list)
    """Each with the empty placement that keeps the scheduler off the gang meanwhile."""
    removed: list[Gang] = field(default_factory=list)
    wake_at: float | None = None


class Planner:
    def __init__(self, settings: Settings, draft_of: Callable[[PodGroup], PodGroupStatus | None]) -> None:
        self.world = World()
        self.obstacles: dict[str, Wait] = {}
        """By gang UID: why its placements keep failing."""
        self.paused: set[str] = set()
        """Gangs that are in flight only to keep them from being placed again at once."""
        self._scheduler = Scheduler(secrets.token_hex(3))
        self.lifecycle = Lifecycle(settings.restarts_per_minute, settings.backstop_seconds)
        self._draft_of = draft_of
        self._verdicts: dict[str, Verdict] = {}
        self._known: dict[str, Gang] = {}
        self._due: set[str] = set()
        self._alarms: list[tuple[float, str]] = []
        self._alarm_of: dict[str, float] = {}
        self._first_pass = True

    def wake(self, uid: str, at: float) -> None:
        """Give the gang a turn at this time, if it has none before."""
        if at < self._alarm_of.get(uid, float("inf")):
            self._alarm_of[uid] = at
            heapq.heappush(self._alarms, (at, uid))

    def held_pods(self, pods: tuple[Pod, ...] | list[Pod]) -> list[Pod]:
        """Those of these gated pods for which something is held."""

        def is_held(pod: Pod) -> bool:
            if pod.placement or pod.pinned or pod.nominated:
                return True
            claims = self.world.claims_of(pod) if pod.needs.claims else ()
            return any(user.uid == pod.uid for claim in claims for user in claim.reserved_for)

        return [pod for pod in pods if pod.gated and not pod.deleting and is_held(pod)]

    def run(self, inbox: Inbox, busy: frozenset[str], now: float) -> Outcome:
        """`busy` are the gangs whose last step is still being carried out."""
        outcome = Outcome()
        changed = self._take_in(inbox, outcome)
        for uid in changed:
            if (gang := self.world.gangs.get(uid)) and uid not in self.world.in_flight:
                self._look_for_interruption(gang, outcome, now)
        try:
            outcome.plan = self._scheduler.plan(self.world, changed, now)
        except Exception:
            log.exception("scheduling pass failed")
            outcome.plan.wake_at = now + _AFTER_FAILURE_SECONDS
        outcome.admissions = [(a, self.world.gangs[a.placement.gang_uid]) for a in outcome.plan.admissions]
        for key, error in outcome.plan.errors:
            log.error("gang cannot be planned", gang=key, exc_info=error)
        self._verdicts.update((u, v) for u, v in outcome.plan.verdicts.items() if u in self.world.gangs)
        self._due |= changed | outcome.plan.verdicts.keys() | self._ring_alarms(now)
        self._take_turns(busy, outcome, now)
        times = [outcome.plan.wake_at, self._alarms[0][0] if self._alarms else None]
        outcome.wake_at = min((at for at in times if at is not None), default=None)
        self._first_pass = False
        return outcome

    def _take_in(self, inbox: Inbox, outcome: Outcome) -> set[str]:
        for change in inbox.changes:
            try:
                self.world.update(*change) if isinstance(change, tuple) else change(self)
            except Exception:
                log.exception("change cannot be taken in")
        changed = self.world.refresh()
        for uid in changed:
            if gang := self.world.gangs.get(uid):
                self._known[uid] = gang
            elif gone := self._known.pop(uid, None):
                outcome.removed.append(gone)
                self.lifecycle.forget(uid)
                for index in (self._verdicts, self._alarm_of, self.obstacles):
                    index.pop(uid, None)
        for question in inbox.questions:
            question(self)
        return changed

    def _look_for_interruption(self, gang: Gang, outcome: Outcome, now: float) -> None:
        """Holds without a commit are undone, and holds with one are carried through."""
        if gang.status.phase in ACTIVE and any(pod.gated for pod in gang.placed):
            repair = Repair.CARRY_THROUGH
            if self._first_pass:
                self.lifecycle.restart_grace_period(gang, now)
        elif self.held_pods(gang.waiting):
            repair = Repair.UNDO
        else:
            return
        marker = Placement(f"repair-{gang.uid}", gang.uid, ())
        self.world.begin(marker)
        outcome.repairs.append((repair, gang, marker))

    def _ring_alarms(self, now: float) -> set[str]:
        rung = set()
        while self._alarms and self._alarms[0][0] <= now:
            at, uid = heapq.heappop(self._alarms)
            if self._alarm_of.get(uid) == at:
                del self._alarm_of[uid]
                rung.add(uid)
        return rung

    def _take_turns(self, busy: frozenset[str], outcome: Outcome, now: float) -> None:
        due, self._due = self._due - busy, self._due & busy
        for uid in due:
            gang = self.world.gangs.get(uid)
            # The end of a placement gives its gang a turn.
            if gang is None or (uid in self.world.in_flight and uid not in self.paused):
                continue
            verdict = self._verdicts.get(uid, _NO_VERDICT)
            if uid in self.obstacles and (uid in self.paused or verdict.wait is None):
                verdict = replace(verdict, wait=self.obstacles[uid])
            try:
                step = self.lifecycle.step(self.world, gang, verdict, now, self._draft_of(gang.group))
            except Exception:
                log.exception("gang cannot be stepped", gang=gang.key)
                self.wake(uid, now + _AFTER_FAILURE_SECONDS)
                continue
            if step.wake_at is not None:
                self.wake(uid, step.wake_at)
            if step.effects or step.write_within is not None:
                outcome.steps.append((gang, step))
