"""The scheduler: it follows the gangs that changed, and plans a round when that could alter a decision."""

import math
from dataclasses import dataclass
from itertools import count

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Phase
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling.attempt import Admitter
from tutti.policy.scheduling.backfill.check import Reservations
from tutti.policy.scheduling.backfill.reservation import Reservation
from tutti.policy.scheduling.context import CycleContext, Epoch, QueuedGang
from tutti.policy.scheduling.cycle import Cycle, fault
from tutti.policy.scheduling.delays import PendingPods
from tutti.policy.scheduling.pending import PendingGangs
from tutti.policy.scheduling.preemption.notices import Notices
from tutti.policy.scheduling.preemption.preemptor import Evictions
from tutti.policy.scheduling.quota.fair_share import Shares
from tutti.policy.scheduling.quota.guaranteed_pools import PromisedPools
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.queue_status import QueueReporter
from tutti.policy.scheduling.quota.usage import QueueUsage, is_ending
from tutti.policy.scheduling.requests.held_capacity import HeldCapacity
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import Purpose, Request, is_in_play, rank_of, request_of
from tutti.policy.scheduling.search_throttle import SearchThrottle
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Plan, Wait
from tutti.policy.world import World

# Room that is taken admits nobody; it only changes the figures in messages.
_REWORDING_SECONDS = 1.0
# A round looks at every entry, so behind a long line the pods that end in quick succession share one.
_SHORT_LINE = 200
_REST_PER_ENTRY = 1e-4


class Scheduler:
    """It remembers only what it can find again from the world, which it must always be given the same of."""

    def __init__(self, salt: str) -> None:
        """`salt` differs between processes, and makes the IDs of placements and notices unique."""
        self._salt = salt
        self._planner: _SchedulerState | None = None

    def plan(self, world: World, changed: set[str], now: float) -> Plan:
        """`changed` are the UIDs of the gangs that came, changed or went since the last call."""
        if self._planner is None or self._planner.world is not world:
            self._salt += "" if self._planner is None else "r"
            self._planner = _SchedulerState(world, self._salt, now)
            changed = set(world.gangs)
        return self._planner.plan(changed, now)


@dataclass
class _Seen:
    room: int = -1
    taken: int = -1
    budgets: object = None
    rules_version: int = -1


class _SchedulerState:
    def __init__(self, world: World, salt: str, now: float) -> None:
        self.world = world
        numbers = count(1)
        self._new_id = lambda: f"{salt}{next(numbers):x}"
        self._rules = QueueConfigs(world)
        self._bulletin = VerdictThrottle()
        self._waiting = PendingGangs()
        self._kept = HeldCapacity(world.simulator)
        self._ledger = QueueUsage(world, self._rules, self._kept)
        self._notices = Notices(self._bulletin, self._new_id)
        self._evictions = Evictions(self._notices, self._bulletin)
        self._pacing = SearchThrottle()
        self._pending_pods = PendingPods(world)
        self._reporter = QueueReporter(world, self._rules, self._ledger)
        self._reservations: dict[str, Reservation] = {}
        self._standings: dict[str, object] = {}
        self._seen, self._epoch = _Seen(), Epoch()
        self._round_at: float | None = None
        self._rested_at, self._outdated_at = now, math.inf
        for gang in world.gangs.values():
            dry = self._rules.queue_of(gang).spec.eviction_mode is EvictionMode.DRY_RUN
            self._notices.recall(gang, dry, now)

    def plan(self, changed: set[str], now: float) -> Plan:
        plan, world = Plan(), self.world
        if affected := self._rules.refresh(world):
            changed = changed | affected
            self._advance(now, room=1, turns=1)
        for uid in changed:
            try:
                self._follow(uid, world.gangs.get(uid), now)
            except Exception as error:  # one gang must never stop the others
                plan.errors.append((world.gangs[uid].key if uid in world.gangs else uid, error))
                self._stop_waiting(uid, fault(error), now)
        self._close_idle_cases(now)
        self._notice_the_cluster(now)
        if self._round_at is not None and self._round_at <= now:
            self._round_at = self._round(plan, now) if self._waiting.entries else None
        self._seen.room, self._seen.taken = world.simulator.room_version, world.simulator.taken_version
        for uid in (uid for uid in changed if uid not in world.gangs):
            self._bulletin.drop(uid)
        plan.verdicts = self._bulletin.publish(now)
        plan.queues = self._reporter.report(now, self._epoch.room)
        times = (self._round_at, self._bulletin.next_due(), self._reporter.next_due(), self._outdated_at)
        plan.wake_at = min((at for at in times if at is not None and at < math.inf), default=None)
        return plan

    def _round(self, plan: Plan, now: float) -> float | None:
        """Returns when the next one is due."""
        world, ledger = self.world, self._ledger
        quota = Quota(world.simulator, self._rules, ledger)
        pools = PromisedPools(world.simulator, self._rules, ledger, quota)
        shares = Shares(self._rules, ledger, quota, lambda: self._waiting.wanted(world.simulator))
        context = CycleContext(world, self._rules, ledger, self._kept, quota, pools, shares, self._epoch, now)
        with self._kept.in_force(now, self._epoch.room, world.in_flight) as reseated:
            for uid in reseated:
                ledger.touch(uid)
            ledger.settle()
            ledger.forget_deleted_queues()
            alone = len(self._waiting.entries) == 1
            admitter = Admitter(
                context, Reservations(context, self._reservations), self._pending_pods, self._new_id, alone
            )
            Cycle(admitter, self._waiting, self._notices, self._evictions, self._bulletin, self._pacing).run(
                plan
            )
        self._rested_at = now + (len(self._waiting.entries) - _SHORT_LINE) * _REST_PER_ENTRY
        if plan.admissions:
            self._epoch = self._epoch._replace(taken=self._epoch.taken + 1, turns=self._epoch.turns + 1)
            if self._waiting.entries:
                context.wake(now + _REWORDING_SECONDS)
        for uid in self._reservations.keys() - self._waiting.entries.keys():
            del self._reservations[uid]
        ends = (each.outdated_at for each in self._reservations.values())
        self._outdated_at = min((at for at in ends if at > now), default=math.inf)
        return context.wake_at

    def _advance(self, at: float, *, room: int = 0, taken: int = 0, turns: int = 0) -> None:
        """Something has changed that a round must look at by then."""
        old = self._epoch
        self._epoch = Epoch(old.room + room, old.taken + taken, old.turns + turns)
        self._round_at = at if self._round_at is None else min(at, self._round_at)

    def _notice_the_cluster(self, now: float) -> None:
        world, seen = self.world, self._seen
        if world.simulator.room_version != seen.room:
            self._advance(max(now, self._rested_at), room=1)
        if world.simulator.taken_version != seen.taken and self._waiting.entries:
            self._advance(now + _REWORDING_SECONDS, taken=1)
        if self._outdated_at <= now:
            self._outdated_at = math.inf
            self._advance(now, turns=1)
        if self._pending_pods.have_moved():
            self._advance(now, turns=1)
        if world.rules_version != seen.rules_version:
            seen.rules_version = world.rules_version
            if seen.budgets != world.budgets:
                seen.budgets = dict(world.budgets)
                self._advance(now, turns=1)

    def _follow(self, uid: str, gang: Gang | None, now: float) -> None:
        self._ledger.touch(uid)
        self._reporter.follow(uid, gang)
        self._evictions.follow(uid, gang)
        if uid in self._notices.warned:
            self._notices.follow(uid, gang, now)
            self._advance(now, turns=1)
        if gang is None:
            self._standings.pop(uid, None)
            self._advance(now, room=self._kept.drop(uid), turns=1)
            self._stop_waiting(uid, None, now)
            return
        flight = self.world.in_flight.get(uid)
        if self._standings.get(uid) != (standing := _standing(gang, flight is not None)):
            self._standings[uid] = standing
            if gang.status.phase is not Phase.PENDING or uid in self._ledger.holders:
                self._advance(now, turns=1)
        if flight:
            if self._waiting.remove(uid) or gang.status.phase is not Phase.PENDING:
                self._bulletin.post_wait(uid, None, now)
            return
        if self._kept.follow(gang, self._rules.queue_of(gang)):
            self._advance(now, room=1)
        self._follow_request(gang, now)

    def _follow_request(self, gang: Gang, now: float) -> None:
        uid, entry = gang.uid, self._waiting.entries.get(gang.uid)
        request = request_of(self.world, self._rules, gang) if is_in_play(gang) else None
        if not isinstance(request, Request):
            self._stop_waiting(uid, request, now)
        elif any(pod.placement for pod in gang.waiting):
            # An earlier hold is being undone. The verdict stands, and so does a claim to freed room.
            self._waiting.remove(uid)
        elif entry and entry.signature == request.signature():
            entry.request = request
            if entry.rank != (rank := rank_of(gang, request.priority)):
                self._waiting.remove(uid)
                entry.rank = rank
                self._waiting.add(entry)
        else:
            if request.purpose in (Purpose.CONTINUE, Purpose.GROW):
                self._notices.close(uid)
            self._waiting.add(QueuedGang(request))
            self._pacing.stirred(now)
            self._advance(now, turns=1)

    def _stop_waiting(self, uid: str, wait: Wait | None, now: float) -> None:
        if self._waiting.remove(uid) or uid in self._notices.cases:
            self._advance(now, turns=1)
        self._notices.close(uid)
        self._evictions.forget(uid)
        self._bulletin.post_wait(uid, wait, now)

    def _close_idle_cases(self, now: float) -> None:
        """After a restart a notice may be for a gang that is gone."""
        for uid in [uid for uid in self._notices.cases if uid not in self.world.gangs]:
            self._notices.close(uid)
            self._advance(now, turns=1)


def _standing(gang: Gang, in_flight: bool) -> object:
    """What the decisions about other gangs take from this one, apart from the room that it holds."""
    status = gang.status
    phase = Phase.ADMITTED if status.phase in ACTIVE else status.phase
    approval = gang.group.annotations.get(names.APPROVAL)
    return (phase, gang.group.generation, in_flight, is_ending(gang), status.backfill, approval)
