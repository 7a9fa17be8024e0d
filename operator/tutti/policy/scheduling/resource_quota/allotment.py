"""One review of one namespace: who is allotted the quota, who yields, and who is resumed."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.gang_status import QuotaYield
from tutti.model.phases import Phase, Reason
from tutti.model.quantity import format_quantity
from tutti.policy.quota_ledger import Charges, Limit
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import rank_of
from tutti.policy.scheduling.resource_quota.charges import GangCharges, basis_of
from tutti.policy.scheduling.resource_quota.ordinary_pods import OrdinaryPods
from tutti.policy.scheduling.resource_quota.outlook import Outlook, outlook_without_pods
from tutti.policy.verdicts import QuotaVerdict
from tutti.policy.world import World

# Each delay lets controllers and watches catch up, and is short because a refused controller backs off.
_NEEDED_SECONDS = 2.0
_PARTIAL_SECONDS = 10.0
# How long a gang with all its pods waits before it gives way, unless its grace period is shorter.
_PATIENCE_SECONDS = 30.0
_MOST_TIMES_PASSED = 3
# A gang that can never start leaves alone a quota of which so many times its share is free.
_AMPLE = 10
# Templates may mislead, so a gang that could never start is tried with real pods again after this long.
_RETRY_SECONDS = 1800.0


@dataclass(eq=False)
class Claimant:
    """A gang that holds quota for waiting pods, or needs more."""

    gang: Gang
    charges: GangCharges
    starting: bool
    """It is admitted, or about to be."""
    stalled: bool = False
    """It has had room for long, and has created nothing."""

    @property
    def yielded(self) -> bool:
        """Its workload is stopped, by a yield or for another cause."""
        return not self.starting and bool(self.gang.status.stopped or self.gang.status.release)

    @property
    def expects_room(self) -> bool:
        """Victims are leaving for it, or nodes are on their way."""
        status, order = self.gang.status, self.gang.status.provisioning
        return status.reason == Reason.WAITING_FOR_PREEMPTION or bool(order and order.expects_nodes)

    @cached_property
    def stoppable(self) -> bool:
        """False if its pods, once deleted, would not come back, or would come back at once."""
        gang, record = self.gang, self.gang.status.quota_yield
        if gang.workload and gang.roles:
            return gang.workload.stoppable
        return all(pod.owner for pod in gang.waiting) and (record is None or record.resumed)

    @cached_property
    def can_yield(self) -> bool:
        """A gang that cannot be stopped yields only to end a deadlock: if it is incomplete, and late."""
        if self.starting or self.yielded or self.expects_room:
            return False
        return self.stoppable or bool(self.charges.held and self.charges.lacking)

    @cached_property
    def releasable(self) -> Charges:
        return self.charges.held if self.can_yield or self.yielded else Counter()

    @cached_property
    def wanted(self) -> Charges:
        """What it must be allotted. An elastic gang's controller keeps the pods beyond its minimum."""
        if self.yielded:
            return self.charges.need
        return self.charges.need | self.charges.held if self.can_yield else self.charges.lacking

    @cached_property
    def to_create(self) -> Charges:
        return self.charges.need if self.yielded else self.charges.lacking


class Allotment:
    def __init__(
        self,
        world: World,
        configs: QueueConfigs,
        namespace: str,
        outlook: Callable[[Gang], Outlook],
        now: float,
    ) -> None:
        self._world, self._configs, self._outlook, self._now = world, configs, outlook, now
        self._hard, self._free = world.quota_ledger.hard(namespace), world.quota_ledger.free(namespace)
        self._left = world.quota_ledger.left(namespace)

    def decide(self, claimants: Iterable[Claimant], ordinary: OrdinaryPods) -> dict[str, QuotaVerdict]:
        """By UID, the verdicts on the gangs that the quota holds back or that must yield."""
        line = sorted(claimants, key=self._order)
        contended = not _total(each.to_create for each in line) <= self._free
        hopeless = {each for each in line if self._is_hopeless(each, contended)}
        asking = [each for each in line if each not in hopeless and not self._is_backing_off(each)]
        allotted = self._allot(line, asking) if contended else asking
        verdicts = self._ask_to_yield(line, allotted, hopeless)
        verdicts |= self._make_room_for(ordinary, line, verdicts)
        free = self._free - _total(each.to_create for each in allotted if not each.yielded)
        chosen = set(allotted)
        for each in line:
            uid, lacking = each.gang.uid, each.to_create
            if uid in verdicts or each.starting:
                continue
            room = free - ordinary.recent if self._priority(each) <= 0 else free
            if each.yielded and each in chosen and lacking <= room:
                free -= lacking
            elif each.yielded:
                verdicts[uid] = QuotaVerdict(self._why_stopped(each, each in hopeless, room))
            elif each.gang.status.phase is Phase.PENDING and not lacking <= self._free:
                willing = each.can_yield and each.stoppable
                partial = willing and each not in chosen and each.charges.held
                verdict = QuotaVerdict(self._why_short(each, self._free), can_yield=willing)
                verdicts[uid] = (
                    self._yielding(each, verdict.message, _PARTIAL_SECONDS) if partial else verdict
                )
        return verdicts

    def _order(self, each: Claimant) -> tuple[object, ...]:
        first = each.starting or each.expects_room
        return each.stalled, not first, each.stoppable, rank_of(each.gang, self._priority(each))

    def _priority(self, each: Claimant) -> int:
        gang, queue = each.gang, self._configs.queue_of(each.gang)
        if gang.pods or gang.spec.priority_class_name:
            return self._configs.priority(gang, queue)
        record = gang.status.quota_yield
        value = max((role.template.priority for role in gang.roles), default=record.priority if record else 0)
        return value if queue.spec.max_priority is None else min(value, queue.spec.max_priority)

    def _allot(self, line: list[Claimant], asking: list[Claimant]) -> list[Claimant]:
        room = self._left.copy()
        room.update(_total(each.releasable for each in line))
        room = +room
        allotted: dict[Claimant, None] = {}
        for each in asking:
            if not each.wanted <= room and each.to_create and not each.stalled:
                for other in self._to_pass(each, list(allotted), room):
                    del allotted[other]
                    room += other.wanted
            if each.wanted <= room:
                allotted[each] = None
                room -= each.wanted
        return list(allotted)

    def _to_pass(self, each: Claimant, allotted: list[Claimant], room: Charges) -> list[Claimant]:
        """The gangs ahead whose allotments this one gets, because it could start now and they cannot."""
        passed, lacking = [], each.wanted - room
        for other in reversed(allotted):
            if not lacking or self._priority(other) > self._priority(each):
                break
            if other.wanted & lacking and self._may_be_passed(other):
                passed.append(other)
                lacking -= other.wanted
        return passed if not lacking and self._outlook(each.gang) is Outlook.NOW else []

    def _may_be_passed(self, each: Claimant) -> bool:
        record = each.gang.status.quota_yield
        if record and record.count >= _MOST_TIMES_PASSED:
            return False
        waits = each.yielded or (each.can_yield and each.stoppable and self._has_waited(each))
        return waits and self._outlook(each.gang) is not Outlook.NOW

    def _has_waited(self, each: Claimant) -> bool:
        since = max((pod.created for pod in each.gang.waiting), default=each.gang.group.created)
        return self._now >= since + min(_PATIENCE_SECONDS, parse_duration(each.gang.spec.grace_period))

    def _is_backing_off(self, each: Claimant) -> bool:
        status = each.gang.status
        return status.release is not None or (status.retry_at is not None and status.retry_at > self._now)

    def _is_hopeless(self, each: Claimant, contended: bool) -> bool:
        """Whether the gang can never start. That takes a search, so it is asked only where it matters."""
        gang, record = each.gang, each.gang.status.quota_yield
        if each.yielded:
            if not record or not record.never_starts or self._now >= record.since + _RETRY_SECONDS:
                return False
            if not record.shown_by_templates:
                return record.basis == basis_of(self._world, gang)
            return self._outlook(gang) is Outlook.NEVER
        if not each.can_yield or not each.charges.held:
            return False
        matters = contended or (self._holds_much(each) and self._has_waited(each))
        return matters and self._outlook(gang) is Outlook.NEVER

    def _holds_much(self, each: Claimant) -> bool:
        return any(amount * _AMPLE > self._free[limit] for limit, amount in each.charges.held.items())

    def _ask_to_yield(
        self, line: list[Claimant], allotted: list[Claimant], hopeless: set[Claimant]
    ) -> dict[str, QuotaVerdict]:
        verdicts, chosen = {}, set(allotted)
        coming = _total(each.charges.held for each in line if each.yielded)
        deficit = _total(each.to_create for each in allotted)
        deficit.subtract({limit: self._left[limit] + coming[limit] for limit in deficit})
        deficit = +deficit
        holders = (each for each in reversed(line) if each.can_yield and each not in chosen)
        for each in sorted(holders, key=lambda each: each not in hopeless):
            held, never = each.charges.held, each in hopeless
            if needed := held & deficit:
                limit = min(needed)
                other = next(other.gang.group.name for other in allotted if other.to_create[limit])
                message = f"Gang {other} needs the {_named(limit)} that this gang's waiting pods hold."
                deficit -= held
            elif never and each.stoppable and self._holds_much(each) and self._has_waited(each):
                limit = min(held, key=lambda limit: self._free[limit] / held[limit])
                message = f"Its waiting pods hold {format_quantity(held[limit])} {_named(limit)}."
            else:
                continue
            verdicts[each.gang.uid] = self._yielding(each, message, _NEEDED_SECONDS, never=never)
        return verdicts

    def _make_room_for(
        self, ordinary: OrdinaryPods, line: list[Claimant], asked: dict[str, QuotaVerdict]
    ) -> dict[str, QuotaVerdict]:
        """A refused pod's priority is unknown, and is taken to be 0."""
        leaving = _total(each.charges.held for each in line if each.yielded or each.gang.uid in asked)
        lacking, verdicts = ordinary.unmet - self._free - leaving, {}
        for each in reversed(line):
            needed = each.releasable & lacking if each.can_yield else None
            if (
                needed
                and each.gang.uid not in asked
                and self._priority(each) <= 0
                and self._may_be_passed(each)
            ):
                message = (
                    f"{ordinary.subject} needs the {_named(min(needed))} that this gang's waiting pods hold."
                )
                verdicts[each.gang.uid] = self._yielding(each, message, _NEEDED_SECONDS)
                lacking -= needed
        return {} if lacking else verdicts

    def _yielding(self, each: Claimant, message: str, delay: float, *, never: bool = False) -> QuotaVerdict:
        gang, earlier = each.gang, each.gang.status.quota_yield
        complete = not each.charges.lacking
        record = QuotaYield(
            since=0,
            count=(earlier.count if earlier else 0) + (complete and not never),
            needs={
                "/".join(limit): format_quantity(amount)
                for limit, amount in sorted(each.charges.need.items())
            },
            priority=self._priority(each),
            basis=basis_of(self._world, gang),
            never_starts=never,
            shown_by_templates=never
            and outlook_without_pods(self._world, self._configs, gang) is Outlook.NEVER,
        )
        return QuotaVerdict(message, record, delay if each.stoppable else math.inf, each.stoppable)

    def _why_stopped(self, each: Claimant, hopeless: bool, free: Charges) -> str:
        record = each.gang.status.quota_yield
        if hopeless:
            cause = f" {record.cause}" if record and record.cause else ""
            return f"It cannot start as things are, so it has no pods, which would hold ResourceQuota.{cause}"
        if each.to_create <= free:
            return "Its pods are created once the gangs before it have their share of the ResourceQuota."
        return f"{self._why_short(each, free)} Its pods are created once all of them fit."

    def _why_short(self, each: Claimant, free: Charges) -> str:
        need = each.charges.need
        limit = min(need - self._hard or each.to_create - free)
        return shortage(limit, need[limit], self._hard[limit])


def shortage(limit: Limit, need: int, hard: int) -> str:
    """Says that a gang does not fit a quota. It has no figure that changes with each pod of the namespace."""
    asked, allowed = f"It needs {format_quantity(need)} {limit.resource}", format_quantity(hard)
    if need > hard:
        return f"{asked}, and ResourceQuota {limit.quota} allows only {allowed}."
    return f"{asked}, and other pods leave too little of ResourceQuota {limit.quota}'s {allowed}."


def _named(limit: Limit) -> str:
    return f"{limit.resource} of ResourceQuota {limit.quota}"


def _total(parts: Iterable[Charges]) -> Charges:
    total: Charges = Counter()
    for part in parts:
        total.update(part)
    return total
