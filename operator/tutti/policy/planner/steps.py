"""When each gang is stepped, and which part of a step has not been done already."""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus
from tutti.model.phases import Phase
from tutti.policy.lifecycle.lifecycle import Lifecycle
from tutti.policy.lifecycle.steps import AnnotatePods, DeletePods, Effect, PreemptPods, Step, StopOwners
from tutti.policy.planner.actions import CarryOutStep, DeferStatus
from tutti.policy.planner.events import StepEnded, StepResult
from tutti.policy.verdicts import Verdict
from tutti.policy.world import World

# An effect is asked for until the watch shows its result, and is repeated only after this long.
REPEAT_SECONDS = 10.0
# How many gangs of the backlog one pass steps.
_BACKLOG_PER_PASS = 64
_RETRY_SECONDS = {
    StepResult.STALE: 0.0,
    StepResult.CONFLICT: 0.2,
    StepResult.UNAVAILABLE: 1.0,
    StepResult.FAILED: REPEAT_SECONDS,
}


class Steps:
    """A gang has at most one step running. If it falls due meanwhile, it is stepped when that one ends."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle
        self.due: set[str] = set()
        self.backlog: dict[str, None] = {}
        """The gangs that are due only because the scheduler is new. They are stepped a few at a time, so
        that admissions do not wait for all of them."""
        self._running: dict[str, CarryOutStep] = {}
        self._timers: list[tuple[float, str]] = []
        self._timer_of: dict[str, float] = {}
        self._deferred: dict[str, tuple[int, PodGroupStatus]] = {}
        """By gang UID: a status that is not stored yet, with the version of the PodGroup that it follows."""
        self._repeat_at: dict[str, dict[Hashable, float]] = {}
        """By gang UID, then by effect: when an effect that was applied may be applied again."""

    @property
    def wake_at(self) -> float:
        while self._timers and self._timer_of.get(self._timers[0][1]) != self._timers[0][0]:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else math.inf

    def set_timer(self, uid: str, at: float) -> None:
        """Step the gang at this time, unless an earlier timer is set."""
        if at < self._timer_of.get(uid, math.inf):
            self._timer_of[uid] = at
            heapq.heappush(self._timers, (at, uid))

    def renew_timer(self, uid: str, now: float) -> None:
        """Step the gang now in place of later, so that a deadline which has moved wakes nobody."""
        self.due.add(uid)
        # A step does not set the timer for repeating an effect again.
        if all(at <= now for at in self._repeat_at.get(uid, {}).values()):
            self._timer_of.pop(uid, None)

    def ready(self, now: float) -> list[str]:
        """The gangs to step in this pass. They stay due until `finish_pass`."""
        while self._timers and self._timers[0][0] <= now:
            at, uid = heapq.heappop(self._timers)
            if self._timer_of.get(uid) == at:
                del self._timer_of[uid]
                self.due.add(uid)
        self.due.update(islice(self.backlog, _BACKLOG_PER_PASS))
        for uid in self.due if self.backlog else ():
            self.backlog.pop(uid, None)
        return sorted(self.due - self._running.keys())

    def put_off(self, gangs: Iterable[Gang]) -> None:
        """Add the gangs to the backlog. Waiting ones come last, as a verdict will make them due anyway."""
        ordered = sorted(gangs, key=lambda gang: (gang.status.phase is Phase.PENDING, gang.uid))
        self.backlog.update(dict.fromkeys(gang.uid for gang in ordered))

    def finish_pass(self) -> None:
        self.due &= self._running.keys()

    def decide(
        self, world: World, gang: Gang, verdict: Verdict, now: float
    ) -> list[DeferStatus | CarryOutStep]:
        version, deferred = self._deferred.get(gang.uid, (None, None))
        if version != gang.group.version:
            self._deferred.pop(gang.uid, None)
            deferred = None
        step = self._lifecycle.step(world, gang, verdict, now, deferred)
        if step.wake_at is not None:
            self.set_timer(gang.uid, step.wake_at)
        actions: list[DeferStatus | CarryOutStep] = []
        if step.write_within:
            actions.append(DeferStatus(gang, step, step.write_within))
        if (effects := self._outstanding(gang, step, now)) or step.write_within == 0:
            actions.append(CarryOutStep(gang, step, effects))
        return actions

    def started(self, action: DeferStatus | CarryOutStep) -> None:
        uid = action.gang.uid
        if isinstance(action, DeferStatus):
            self._deferred[uid] = action.gang.group.version, action.step.status
        else:
            self._running[uid] = action

    def ended(self, event: StepEnded, now: float) -> None:
        uid, action = event.gang_uid, self._running.pop(event.gang_uid, None)
        if action is None:
            return  # The gang has been deleted.
        for effect in event.applied:
            # A user who resumes a stopped workload is not overruled.
            again = math.inf if isinstance(effect, StopOwners) else now + REPEAT_SECONDS
            self._repeat_at.setdefault(uid, {}).update(dict.fromkeys(_keys(action.gang, effect), again))
        if event.result is not StepResult.DONE:
            self.set_timer(uid, now + _RETRY_SECONDS[event.result])
        elif action.effects:
            self.set_timer(uid, now + REPEAT_SECONDS)
        if event.failed_owner:
            self._lifecycle.note_failed_owner(action.gang, event.failed_owner)

    def forget(self, uid: str) -> None:
        for index in (self.backlog, self._running, self._timer_of, self._deferred, self._repeat_at):
            index.pop(uid, None)
        self._lifecycle.forget(uid)

    def _outstanding(self, gang: Gang, step: Step, now: float) -> tuple[Effect, ...]:
        if not step.effects and step.write_within is not None:
            self._repeat_at.pop(gang.uid, None)
        repeat_at = self._repeat_at.get(gang.uid)
        if not repeat_at:
            return tuple(step.effects)
        found: list[Effect] = []
        for effect in step.effects:
            due = [repeat_at.get(key, now) <= now for key in _keys(gang, effect)]
            if any(due) and isinstance(effect, DeletePods | PreemptPods | AnnotatePods):
                pods = tuple(pod for pod, is_due in zip(effect.pods, due, strict=True) if is_due)
                found.append(replace(effect, pods=pods))
            elif any(due):
                found.append(effect)
        return tuple(found)


def _keys(gang: Gang, effect: Effect) -> Iterator[Hashable]:
    """One key for each pod that the effect acts on, or else one for the whole effect."""
    match effect:
        case DeletePods(pods) | PreemptPods(pods):
            yield from (("delete", pod.uid) for pod in pods)
        case AnnotatePods(pods, key, value):
            yield from (("annotate", pod.uid, key, value) for pod in pods)
        case _:
            release = gang.status.release
            yield (effect, gang.status.attempt, release and release.since)
