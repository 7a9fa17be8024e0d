"""When each namespace with a ResourceQuota is reviewed, and the verdicts that stand."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from tutti.fit.budget import Slice
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, BEING_CREATED, Phase
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.resource_quota.allotment import Allotment, Claimant
from tutti.policy.scheduling.resource_quota.charges import GangCharges, charges_of
from tutti.policy.scheduling.resource_quota.ordinary_pods import refused_in
from tutti.policy.scheduling.resource_quota.outlook import Outlook, outlook_of
from tutti.policy.verdicts import QuotaVerdict
from tutti.policy.world import World

_AFTER_CHANGE_SECONDS = 1.0
_IDLE_SECONDS = 5.0
# The Job controller tries a refused pod again within a minute.
_STALLED_SECONDS = 90.0
_SEARCHES_PER_REVIEW = 20
_STEPS_PER_PASS = 30_000


@dataclass
class _Known:
    """What is cached for one gang."""

    gang: Gang
    settings: int
    charges: GangCharges
    outlook: Outlook = Outlook.LATER
    outlook_at: float = -math.inf
    outlook_inputs: object = None
    room_since: float = math.inf
    """Since when the quota has had room for what the gang lacks, with the gang's charges unchanged."""
    stalled: bool = False


@dataclass
class _Schedule:
    reviewed_at: float = -math.inf
    due_at: float = -math.inf
    known: dict[str, _Known] = field(default_factory=dict)


class QuotaReviewer:
    """Belongs to one `World`."""

    def __init__(self, world: World) -> None:
        self._world, self._configs = world, QueueConfigs(world)
        self._schedules: dict[str, _Schedule] = {}
        self._searches_left, self._slice = 0, Slice(0)
        self.verdicts: dict[str, QuotaVerdict] = {}
        """By gang UID. A gang without one is not held back by a ResourceQuota."""

    @property
    def wake_at(self) -> float:
        return min((schedule.due_at for schedule in self._schedules.values()), default=math.inf)

    def review(self, changed: set[str], now: float, errors: list[tuple[str, Exception]]) -> set[str]:
        """Review the namespaces that are due. Returns the UIDs of the gangs whose verdicts changed."""
        world, quotas = self._world, self._world.quota_ledger.quotas
        if not quotas and not self._schedules:
            return set()
        for namespace in quotas.keys() - self._schedules.keys():
            self._schedules[namespace] = _Schedule()
        touched = {gang.group.namespace for uid in changed if (gang := world.gangs.get(uid))}
        for namespace in (touched | world.quota_ledger.take_changed()) & self._schedules.keys():
            schedule = self._schedules[namespace]
            schedule.due_at = min(schedule.due_at, schedule.reviewed_at + _AFTER_CHANGE_SECONDS)
        due = {name: each for name, each in self._schedules.items() if each.due_at <= now}
        if not due:
            return set()
        self._configs.refresh(world)
        self._slice = Slice(_STEPS_PER_PASS)
        gangs = defaultdict(list)
        for gang in world.gangs.values():
            if gang.group.namespace in due and gang.group.namespace in quotas and _is_open(gang):
                gangs[gang.group.namespace].append(gang)
        before = self.verdicts
        self.verdicts = dict(before)
        for namespace, schedule in due.items():
            for uid in schedule.known:
                self.verdicts.pop(uid, None)
            schedule.reviewed_at, schedule.due_at = now, now + _IDLE_SECONDS
            try:
                self.verdicts |= self._review(namespace, schedule, gangs[namespace], now)
            except Exception as error:  # one namespace must never stop the others
                errors.append((f"ResourceQuota in {namespace}", error))
            if namespace not in quotas:
                del self._schedules[namespace]
        return {
            uid for uid in before.keys() | self.verdicts.keys() if before.get(uid) != self.verdicts.get(uid)
        }

    def _review(
        self, namespace: str, schedule: _Schedule, gangs: list[Gang], now: float
    ) -> dict[str, QuotaVerdict]:
        known = schedule.known = {
            gang.uid: self._refreshed(schedule.known.get(gang.uid), gang) for gang in gangs
        }
        claimants = [self._claimant(each, now) for each in known.values()]
        claimants = [each for each in claimants if each.charges.need or each.yielded]
        if not claimants:
            schedule.due_at = math.inf
            return {}
        retries = (each.gang.status.retry_at for each in claimants)
        schedule.due_at = min([schedule.due_at, *(at for at in retries if at is not None and at > now)])
        self._searches_left = _SEARCHES_PER_REVIEW
        allotment = Allotment(
            self._world, self._configs, namespace, lambda gang: self._outlook(known[gang.uid], now), now
        )
        return allotment.decide(claimants, refused_in(self._world, namespace, gangs, now))

    def _refreshed(self, known: _Known | None, gang: Gang) -> _Known:
        settings = self._world.quota_ledger.settings_version
        if known and known.gang is gang and known.settings == settings:
            return known
        charges = charges_of(self._world, gang)
        if not known or known.charges != charges or known.gang.status.stopped != gang.status.stopped:
            return _Known(gang, settings, charges)
        known.gang, known.settings = gang, settings
        return known

    def _claimant(self, known: _Known, now: float) -> Claimant:
        gang = known.gang
        starting = gang.status.phase in ACTIVE or gang.uid in self._world.busy
        claimant, lacking = Claimant(gang, known.charges, starting), known.charges.lacking
        overdue = lacking and not claimant.yielded and not gang.status.reserved
        has_room = overdue and lacking <= self._world.quota_ledger.free(gang.group.namespace)
        known.room_since = min(known.room_since, now) if has_room else math.inf
        # A waiting gang lacks its later stages by design.
        if now >= known.room_since + _STALLED_SECONDS and (starting or gang.status.reason in BEING_CREATED):
            known.stalled = True
        claimant.stalled = known.stalled
        return claimant

    def _outlook(self, known: _Known, now: float) -> Outlook:
        world, simulator = self._world, self._world.simulator
        inputs = (
            known.gang.spec,
            known.gang.roles,
            world.config_version,
            simulator.room_version,
            simulator.taken_version,
        )
        if inputs == known.outlook_inputs or now < known.outlook_at + _AFTER_CHANGE_SECONDS:
            return known.outlook
        if self._searches_left <= 0 and now < known.outlook_at + _STALLED_SECONDS:
            return known.outlook
        self._searches_left -= 1
        with simulator.meter.within(self._slice):
            known.outlook = outlook_of(world, self._configs, known.gang)
        known.outlook_at, known.outlook_inputs = now, inputs
        return known.outlook


def _is_open(gang: Gang) -> bool:
    """Whether the gang runs or is to run, rather than being ended, deleted or suspended by its user."""
    status, workload = gang.status, gang.workload
    if gang.being_removed or (workload and workload.finished):
        return False
    if workload and workload.suspended and not (workload.stopped_by_tutti or status.stopped):
        return False
    then = status.release.then if status.release else status.phase
    return then is Phase.PENDING or then in ACTIVE
