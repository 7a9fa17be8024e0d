"""The smallest changes after which no Reservation would hold a gang back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tutti.model.duration import format_duration
from tutti.model.phases import Phase, Reason
from tutti.model.reservation import Reservation
from tutti.model.updates import updated
from tutti.policy.explaining.what_if import Change, Suggestion, WhatIf, with_spec
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.reserved_nodes import ReservedNodes
from tutti.policy.scheduling.subsets import shortest_prefix

# Left for the user to make the change in, so that a suggested duration does not expire as it is read.
_MARGIN_SECONDS = 60
_MOST_PRUNED = 8


def lift_reservations(what_if: WhatIf) -> Iterator[Suggestion]:
    """For a gang that waits as Reserved: first what its owner can change, then what an administrator can."""
    world, gang, now = what_if.world, what_if.gang, what_if.now
    queue = QueueConfigs(world).queue_of(gang)
    closing = ReservedNodes(world, gang, queue, now).closing

    def lifts(change: Change) -> bool:
        wait = what_if.outcome(change).wait
        return wait is None or wait.reason is not Reason.RESERVED

    if gang.status.phase is Phase.PENDING:
        minutes = {int(each.spec.start - now - _MARGIN_SECONDS) // 60 for each in closing}
        durations = [format_duration(60 * count) for count in sorted(minutes, reverse=True) if count > 0]
        changes = [with_spec(gang, updated(gang.spec, expected_duration=text)) for text in durations]
        if tried := shortest_prefix(changes, lambda some: bool(some) and lifts(some[-1]), 1):
            yield Suggestion("ShorterDuration", {"duration": durations[len(tried) - 1]}, tried[-1])
    if not gang.spec.preemptible and lifts(change := with_spec(gang, updated(gang.spec, preemptible=True))):
        yield Suggestion("PreemptibleForReservation", {}, change)

    by_end = sorted(closing, key=lambda each: each.spec.end)
    needed = shortest_prefix(by_end, lambda some: lifts(_ended(some)), 1) or []
    for reservation in needed[-2::-1][:_MOST_PRUNED]:
        if lifts(_ended(rest := [other for other in needed if other is not reservation])):
            needed = rest
    names = [each.name for each in needed]
    if needed and all(each.spec.queues for each in needed):
        yield Suggestion(
            "JoinReservation", {"reservations": names, "queue": queue.name}, _joined(needed, queue.name)
        )
    if needed:
        facts = {"reservations": names, "expectedAt": needed[-1].spec.end}
        yield Suggestion("ReservationEnds", facts, _ended(needed))


def _ended(reservations: Sequence[Reservation]) -> Change:
    return [(each, None) for each in reservations]


def _joined(reservations: Sequence[Reservation], queue: str) -> Change:
    return [
        (each, replace(each, spec=updated(each.spec, queues=(*(each.spec.queues or ()), queue))))
        for each in reservations
    ]
