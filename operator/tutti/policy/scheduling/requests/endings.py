"""By when a gang will have ended by itself, and how long it takes to evict one."""

import math
from collections.abc import Iterable

from tutti.model.gang import Gang
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.policy.lifecycle.notices import LEAST_NOTICE_SECONDS
from tutti.policy.lifecycle.releasing import CONTROLLER_SECONDS
from tutti.policy.scheduling.requests.queue_config import QueueConfig, expected_duration

# A longer terminationGracePeriodSeconds counts as this.
MAX_TERMINATION_SECONDS = 3600.0


def ends_by(gang: Gang, queue: QueueConfig, now: float) -> float:
    """When the gang will be gone, by its expected duration or its maxRuntime. Infinite if neither says.

    A gang that waits is taken to start now. An expected duration that has run out says nothing any more.
    """
    status, duration = gang.status, expected_duration(gang)
    expected = math.inf if duration is None else (status.admitted_at or now) + duration
    return min(expected if expected >= now else math.inf, limited_to(gang, queue, now))


def limited_to(gang: Gang, queue: QueueConfig, now: float) -> float:
    """When the gang's maxRuntime will have stopped its pods, if it runs from now. Infinite without one."""
    if (limit := queue.spec.runtime_limit(gang.spec.max_runtime)) is None:
        return math.inf
    status = gang.status
    counted_at = (status.usage.counted_at or now) if status.phase is Phase.RUNNING else now
    stopped_at = max(now, counted_at + limit - status.runtime_seconds)
    for notice in status.stop_notices:
        stopped_at = max(stopped_at, notice.stop_at)  # one that is past a lowered limit gets the whole notice
    return stopped_at + stopping_seconds(gang.live)


def stopping_seconds(pods: Iterable[Pod]) -> float:
    """How long it may take from an eviction until these pods have gone."""
    grace = max((pod.termination_seconds for pod in pods), default=0)
    return CONTROLLER_SECONDS + min(grace, MAX_TERMINATION_SECONDS)


def notice_seconds(queue: QueueConfig) -> float:
    return max(queue.spec.notice_seconds, LEAST_NOTICE_SECONDS)


def notice_due(gang: Gang, queue: QueueConfig, gone_by: float) -> float:
    """The last moment for a notice, if the gang is to be gone by that time."""
    return gone_by - stopping_seconds(gang.live) - notice_seconds(queue)
