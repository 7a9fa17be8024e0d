"""A Reservation wants its nodes clear of other queues' gangs at its start."""

import math
from collections.abc import Iterator

from tutti.model.phases import Cause
from tutti.model.raw import format_time
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.deadlines.base import Deadline, DeadlineSource
from tutti.policy.scheduling.requests.endings import notice_seconds
from tutti.policy.scheduling.requests.reserved_nodes import (
    admits,
    describe,
    is_reclaimable_for,
    unknown_queues,
)
from tutti.policy.world import World


class ReservationDeadlines(DeadlineSource):
    def is_configured(self, world: World) -> bool:
        return bool(world.reservations.by_name)

    def deadlines(self, context: CycleContext, horizon: float) -> Iterator[Deadline]:
        index, queues = context.world.reservations, context.configs.queues
        near = [
            each
            for each in index.unended(context.now)
            if each.spec.start <= horizon and not unknown_queues(each, queues)
        ]
        reserved = index.nodes_of_all(near)
        holders = [h for h in context.queue_usage.preemptible.values() if not reserved.isdisjoint(h.nodes)]
        for reservation in near:
            spec, nodes = reservation.spec, index.nodes_of(reservation)
            rule = f"Its nodes are reserved {describe(reservation)} from {format_time(spec.start)}."
            for holder in (holder for holder in holders if not nodes.isdisjoint(holder.nodes)):
                gang, queue = holder.gang, holder.queue
                if not (gang and queue and is_reclaimable_for(reservation, queue)) or admits(
                    reservation, queue
                ):
                    continue
                # An eviction that came after the Reservation's end would be in vain.
                if not gang.status.notice and spec.end <= context.now + notice_seconds(queue):
                    continue
                if pods := tuple(pod for pod in gang.placed if pod.occupies in nodes):
                    yield Deadline(gang, spec.start, Cause.RESERVED, rule, pods)

    def next_after(self, context: CycleContext, horizon: float) -> float:
        starts = (each.spec.start for each in context.world.reservations.unended(context.now))
        return min((start for start in starts if start > horizon), default=math.inf)
