"""The conditions in the status of a Queue or a Reservation."""

from tutti.model.queue import Queue
from tutti.model.reservation import Reservation
from tutti.model.schema import Condition


def condition(owner: Queue | Reservation, kind: str, reason: str, problem: str, now: float) -> Condition:
    """It is False if there is a `problem`, and keeps the stored time while its status stays the same."""
    status = "False" if problem else "True"
    old = next((c for c in owner.status.conditions if (c.type, c.status) == (kind, status)), None)
    return Condition(
        type=kind,
        status=status,
        reason=reason,
        message=problem,
        last_transition_time=old.last_transition_time if old else float(int(now)),
        observed_generation=owner.generation,
    )
