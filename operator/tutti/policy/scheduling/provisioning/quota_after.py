"""What the queues would allow once the ordered nodes have come.

Only a preemptible gang may borrow what is guaranteed to others, and how much that leaves depends on the
cluster's size. Judged by the present size, a gang could order nodes that then serve another queue's
guarantee, or be refused nodes that would be all its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tutti.policy.scheduling.amounts import Amounts, Pool, total
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.quota.limits import Quota


class Growth(NamedTuple):
    """The least that one order adds to the cluster."""

    amounts: Amounts
    labels: Mapping[str, str]
    """What its nodes are known to have."""


class _GrownQuota(Quota):
    def __init__(self, context: CycleContext, growth: Sequence[Growth]) -> None:
        super().__init__(context.world.simulator, context.configs, context.queue_usage)
        self._present, self._growth = context.quota, growth

    def capacity(self, pool: Pool) -> Amounts:
        added = (each.amounts for each in self._growth if dict(pool).items() <= each.labels.items())
        return total([self._present.capacity(pool), *added])


def after(context: CycleContext, growth: Sequence[Growth]) -> CycleContext:
    """The same context, in which the quota is that of the grown cluster."""
    return replace(context, quota=_GrownQuota(context, growth))
