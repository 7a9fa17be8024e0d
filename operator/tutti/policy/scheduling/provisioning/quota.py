"""Whether a gang's queue would admit it once the ordered nodes have come.

Only a preemptible gang may borrow what is guaranteed to others, and how much that leaves depends on the
cluster's size. Judged by the present size, a gang could order nodes that then serve another queue's
guarantee, or be refused nodes that would be all its own.

Quota that the gang may take back by eviction counts as free. The nodes are ordered first, since an eviction
would be in vain if they did not come.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tutti.policy.scheduling.amounts import Amounts, Pool, beyond, total, without_flavors
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.checks.base import Proposal
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.provisioning.kept import Kept
from tutti.policy.scheduling.provisioning.pod_sets import Wanted
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.verdicts import Wait

Evictable = Callable[[], Sequence[Holder]]
"""Gives the gangs that could be evicted for one gang."""


class OrderQuota:
    """Made for one cycle."""

    def __init__(
        self, context: CycleContext, protections: Protections, checks: AdmissionChecks, kept: Kept
    ) -> None:
        self._context, self._protections, self._checks, self._kept = context, protections, checks, kept
        self._growth: list[_Growth] = []
        self._unhelped: set[str] = set()
        """The queues in which evictions would free too little quota for a gang. Those behind it wait too."""

    def add(self, wanted: Wanted) -> None:
        """Count an order's nodes for the gangs behind it."""
        if self._context.configs.levels.promised:
            self._growth.append(self._growth_by(wanted))

    def grown(self, wanted: Wanted) -> CycleContext:
        """The context as it will be once these nodes have come, and those of the orders before them."""
        if not self._context.configs.levels.promised:
            return self._context
        quota = _GrownQuota(self._context, [*self._growth, self._growth_by(wanted)])
        return replace(self._context, quota=quota)

    def refusal(self, queued: QueuedGang, wanted: Wanted, evictable: Evictable) -> Wait | None:
        """Why the gang would not be admitted even with nodes of its own. None if it would."""
        refusal, queue = self._check(queued, wanted), queued.request.queue.name
        if not (refusal and queued.excess and queued.excess.ever) or queue in self._unhelped:
            return refusal
        if victims := evictable():
            with self._context.queue_usage.uncharged(victims):
                if not self._check(queued, wanted):
                    return None
            self._unhelped.add(queue)
        return refusal

    def _check(self, queued: QueuedGang, wanted: Wanted) -> Wait | None:
        grown, request = self.grown(wanted), queued.request
        with self._kept.with_unserved():
            excess = grown.excess(request, wanted.need)
        if excess:
            wait, note = excess.wait(request), self._kept.quota_note(queued, with_unserved=True)
            return replace(wait, message=f"{wait.message} {note}".rstrip())
        nowhere = Proposal(request, GangAssignment((), wanted.need), self._protections)
        if rejection := self._checks.evaluate(grown, nowhere).rejection:
            message = rejection.wait.message.replace("It fits, but", "With more nodes it", 1)
            return replace(rejection.wait, message=message)
        return None

    def _growth_by(self, wanted: Wanted) -> "_Growth":
        lacking = beyond(without_flavors(wanted.need), self._context.world.simulator.free(wanted.labels))
        levels = self._context.configs.levels
        flavors = (each for each in levels.flavor_keys if dict(each).items() <= wanted.labels.items())
        return _Growth(levels.on_flavors(lacking, flavors), wanted.labels)


class _Growth(NamedTuple):
    """The least that one order adds to the cluster."""

    amounts: Amounts
    labels: Mapping[str, str]
    """What its nodes are known to have."""


class _GrownQuota(Quota):
    def __init__(self, context: CycleContext, growth: Sequence[_Growth]) -> None:
        super().__init__(context.world.simulator, context.configs, context.queue_usage)
        self._present, self._growth = context.quota, growth

    def capacity(self, pool: Pool) -> Amounts:
        added = (each.amounts for each in self._growth if dict(pool).items() <= each.labels.items())
        return total([self._present.capacity(pool), *added])
