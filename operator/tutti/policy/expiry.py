"""When a finished gang's PodGroup may be deleted under `ttlSecondsAfterFinished`."""

from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.phases import FINISHED
from tutti.policy.lifecycle.user_requests import open_request

# How long a controller that Tutti could not stop may take to create pods again.
_POD_RECREATION_SECONDS = 30


def earliest_expiry(group: PodGroup) -> float | None:
    """When the time to live ends. None if there is none, or the gang has not finished."""
    seconds = group.spec.ttl_seconds_after_finished
    if seconds is None or group.status.phase not in FINISHED or group.deleting:
        return None
    return _finished_at(group) + seconds


def expires_at(gang: Gang) -> float | None:
    """When the PodGroup may be deleted. None while it is still needed."""
    group, workload, status = gang.group, gang.workload, gang.status
    deadline = earliest_expiry(group)
    if deadline is None or open_request(group) or gang.being_removed:
        return None
    if workload and workload.finished:
        return deadline
    if gang.waiting:
        # Gated pods need their PodGroup: it says why they wait, and `tutti retry` starts them.
        return None
    if workload and not workload.stoppable and status.reason and not status.stopped:
        return max(deadline, _finished_at(group) + _POD_RECREATION_SECONDS)
    return deadline


def _finished_at(group: PodGroup) -> float:
    return group.status.finished_at or group.created
