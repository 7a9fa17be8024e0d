"""A gang is admitted only if its namespace's ResourceQuota has room for every later stage."""

from collections import Counter
from typing import NamedTuple

from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Reason
from tutti.policy.quota_ledger import Charges, Limit
from tutti.policy.scheduling.amounts import Amounts
from tutti.policy.scheduling.checks.base import UsageLimit
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.requests.request import Purpose, Request
from tutti.policy.scheduling.resource_quota.allotment import shortage
from tutti.policy.scheduling.resource_quota.charges import charges_of
from tutti.policy.verdicts import Wait
from tutti.policy.world import World


class ResourceQuotaExcess(NamedTuple):
    limit: Limit
    need: int
    hard: int

    @property
    def ever(self) -> bool:
        return self.need <= self.hard

    def wait(self, request: Request) -> Wait:
        return Wait(Reason.RESOURCE_QUOTA_EXCEEDED, shortage(*self))


class ResourceQuotaCheck(UsageLimit):
    """Pods that exist are charged already. This is about those that a gang creates once it runs."""

    def __init__(self) -> None:
        self._version = 0
        self._promised: dict[str, Charges] = {}
        self._promised_at: object = None

    def has_changed(self, world: World, now: float) -> bool:
        seen, self._version = self._version, world.quota_ledger.version
        return seen != self._version

    def is_configured(self, context: CycleContext) -> bool:
        return bool(context.world.quota_ledger.quotas)

    def excess(self, context: CycleContext, request: Request, usage: Amounts) -> ResourceQuotaExcess | None:
        world, gang, namespace = context.world, request.gang, request.gang.group.namespace
        if request.purpose is not Purpose.START or namespace not in world.quota_ledger.quotas:
            return None
        # `tutti fit` imagines a gang, whose pods no quota has admitted.
        imagined = gang.group.version == 0
        promised = self._promised_in(context, namespace)
        if not (promised or imagined or _has_stages(gang)):
            return None
        charges, left = charges_of(world, gang), world.quota_ledger.left(namespace)
        hard, lacking = world.quota_ledger.hard(namespace), charges.lacking
        found = (
            ResourceQuotaExcess(limit, need, hard[limit])
            for limit, need in sorted(charges.need.items())
            if (imagined or lacking[limit] or promised[limit])
            and lacking[limit] + promised[limit] > left[limit]
        )
        return min(found, key=lambda excess: excess.ever, default=None)

    def _promised_in(self, context: CycleContext, namespace: str) -> Charges:
        """What the later stages of admitted gangs will be charged."""
        world = context.world
        if self._promised_at != (moment := (context.now, context.versions, len(world.in_flight))):
            self._promised_at, self._promised = moment, {}
            for gang in world.gangs.values():
                admitted = gang.uid in world.in_flight or (
                    gang.status.phase in ACTIVE and gang.status.reserved
                )
                if admitted and gang.group.namespace in world.quota_ledger.quotas and _has_stages(gang):
                    total = self._promised.setdefault(gang.group.namespace, Counter())
                    total.update(charges_of(world, gang).lacking)
        return self._promised.get(namespace, Counter())


def _has_stages(gang: Gang) -> bool:
    return any(role.upfront < role.count for role in gang.roles)
