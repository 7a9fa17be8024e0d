"""The rule of Reservations: on which nodes a gang may start pods, and from which it may be evicted.

A Reservation leaves alone the gangs of its own queues, and those that are sure to end before it starts. Any
other gang is in its way. Such a gang may use the nodes only while it could still be evicted in time, and then
only if it fits nowhere else. One that is there already, and stays, still gets the members that it lacks.
"""

import math
from collections.abc import Container
from functools import cached_property

from tutti.model.duration import format_duration
from tutti.model.gang import Gang
from tutti.model.queue import EvictionMode
from tutti.model.raw import format_time
from tutti.model.reservation import Reservation
from tutti.policy.scheduling.requests.endings import ends_by, notice_due
from tutti.policy.scheduling.requests.queue_config import QueueConfig, expected_duration
from tutti.policy.scheduling.requests.stages import lacking_now
from tutti.policy.world import World


class ReservedNodes:
    """What the Reservations mean for pods of one gang that would be placed at one time."""

    def __init__(self, world: World, gang: Gang, queue: QueueConfig, at: float) -> None:
        self._index, self._gang, self._queue, self._at = world.reservations, gang, queue, at

    @cached_property
    def closing(self) -> list[Reservation]:
        """The Reservations whose nodes the gang must keep off, the earliest first."""
        return [
            each
            for each in self._in_the_way
            if not (self._can_leave_for(each) or self._is_completed_on(each))
        ]

    @property
    def closed(self) -> frozenset[str]:
        return self._index.nodes_of_all(self.closing)

    @property
    def avoided(self) -> frozenset[str]:
        """The nodes from which the gang would be evicted, and those that are closed."""
        return self._index.nodes_of_all(self._in_the_way)

    @property
    def own(self) -> frozenset[str]:
        """The nodes that are reserved for the gang's queue now, and so of no use to other queues."""
        active = (each for each in self._index.unended(self._at) if each.spec.start <= self._at)
        return self._index.nodes_of_all(each for each in active if admits(each, self._queue))

    def closes_next_at(self) -> float:
        """When the next Reservation closes its nodes to the gang, if that still waits then."""
        times = (
            max(self._in_the_way_from(each), each.spec.start + 1 - self._lead(each))
            for each in self._index.unended(self._at)
            if not admits(each, self._queue)
        )
        return min((at for at in times if at > self._at), default=math.inf)

    def first_closing(self, nodes: frozenset[str]) -> Reservation | None:
        """The earliest Reservation that closes any of these nodes to the gang."""
        return next((each for each in self.closing if not nodes.isdisjoint(self._index.nodes_of(each))), None)

    def why_closed(self, reservation: Reservation) -> str:
        """Why the gang cannot use that Reservation's nodes, as the end of a sentence on "nodes that are"."""
        spec, gang = reservation.spec, self._gang
        opening = f"reserved {describe(reservation)}"
        if spec.start <= self._at:
            return f"{opening} until {format_time(spec.end)}."
        if self._ends < math.inf:
            duration = "it would not end in time"
            if gang.status.admitted_at is None and (seconds := expected_duration(gang)):
                duration += f", as it expects to run for {format_duration(seconds)}"
        elif expected_duration(gang):
            duration = "it has outrun its expected duration"
        else:
            duration = "it gives no expected duration"
        stays = why_it_stays(gang, self._queue, reservation) or "it is too late to give it notice"
        return (
            f"{opening} from {format_time(spec.start)} until {format_time(spec.end)}. "
            f"It cannot use them before that: {duration}, and {stays}."
        )

    @cached_property
    def _ends(self) -> float:
        return ends_by(self._gang, self._queue, self._at)

    @cached_property
    def _in_the_way(self) -> list[Reservation]:
        unended = self._index.unended(self._at)
        return [each for each in unended if each.spec.start < self._ends and not admits(each, self._queue)]

    @cached_property
    def _eviction_seconds(self) -> float:
        return -notice_due(self._gang, self._queue, 0)

    def _in_the_way_from(self, reservation: Reservation) -> float:
        """From when pods that are placed would not be sure to end by the start."""
        start = reservation.spec.start
        if self._ends <= start and ends_by(self._gang, self._queue, self._at + 1) == self._ends:
            return self._ends + 1  # The end of a running gang stays put, until the gang outruns it.
        return start + 1 - (self._ends - self._at)

    def _lead(self, reservation: Reservation) -> float:
        """How long before the start the gang would have to get notice. Infinite if it cannot be evicted."""
        return math.inf if why_it_stays(self._gang, self._queue, reservation) else self._eviction_seconds

    def _can_leave_for(self, reservation: Reservation) -> bool:
        return self._at + self._lead(reservation) < reservation.spec.start

    def _is_completed_on(self, reservation: Reservation) -> bool:
        """Whether the gang needs more members, and is in the way before the start with or without them."""
        gang = self._gang
        if not gang.placed or reservation.spec.start <= self._at or self._lead(reservation) < math.inf:
            return False
        is_there = not self._index.nodes_of(reservation).isdisjoint(pod.occupies for pod in gang.placed)
        return is_there and bool(gang.status.reserved or lacking_now(gang).size)


def admits(reservation: Reservation, queue: QueueConfig) -> bool:
    """Whether the nodes are reserved for the queue, or for one of its ancestors."""
    return any(name in queue.path for name in reservation.spec.queues or ())


def is_reclaimable_for(reservation: Reservation, queue: QueueConfig) -> bool:
    """A queue that gives up nothing for other queues still does so for maintenance."""
    return queue.spec.reclaimable or not reservation.spec.queues


def why_it_stays(gang: Gang, queue: QueueConfig, reservation: Reservation) -> str:
    """A clause on what keeps the gang from being evicted for the Reservation. Empty if nothing does."""
    if not gang.spec.preemptible:
        return "it is not preemptible"
    if not queue.has_known_rules:
        return f"its queue, {queue.name}, {'is not valid' if queue.exists else 'has been deleted'}"
    if not is_reclaimable_for(reservation, queue):
        return f"queue {queue.name} is not reclaimable"
    if queue.paused_itself:
        return f"failed checkpoints have paused queue {queue.name}"
    if (mode := queue.spec.eviction_mode) in (EvictionMode.DRY_RUN, EvictionMode.PAUSED):
        return f"queue {queue.name}'s evictionMode is {mode}"
    return ""


def unknown_queues(reservation: Reservation, known: Container[str]) -> list[str]:
    return [name for name in reservation.spec.queues or () if name not in known]


def describe(reservation: Reservation) -> str:
    """The words that follow "reserved": for whom, by which Reservation and why."""
    queues, reason = reservation.spec.queues or (), " ".join((reservation.spec.reason or "").split())
    whom = "maintenance" if not queues else "other queues" if queues[1:] else f"queue {queues[0]}"
    return f"for {whom} (Reservation {reservation.name}{f': {reason}' if reason else ''})"
